"""A text file of a short header, which is read by line, and a long body, which is read in pieces on all cores."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from bellwright.formats.text.scanner import Syntax
from bellwright.formats.text.tokens import NameColumn, Tokens, decoded, line_error, lines_in
from bellwright.model import ModelError
from bellwright.runtime.arrays import Index
from bellwright.runtime.threads import in_parallel, thread_count

R = TypeVar("R")

PIECE_BYTES = 1 << 20  # smaller pieces stay in the cache, and larger ones spend less time in Python
PEEKED_BYTES = 1 << 18  # enough for thousands of lines, and searched in a millisecond or two


class TextFile:
    """A UTF-8 file. Each piece of its body but the first starts with a line that matches `opening`."""

    def __init__(self, path: Path, syntax: Syntax, opening: bytes = b"") -> None:
        self.path, self._syntax, self._cut = path, syntax, re.compile(rb"\n(?=%s)" % opening)
        self._body_start = self.header_lines = 0

    def header(self, opening: bytes = b"") -> Iterator[str]:
        """The next lines, for as long as they match `opening`. The body starts after the last one that is taken."""
        for line in islice(lines_in(self.path), self.header_lines, None):
            if not re.match(opening, line):
                return
            self._body_start += len(line)
            self.header_lines += 1
            yield decoded(self.path, self.header_lines, line).rstrip("\r\n")

    def peek(self) -> bytes:
        """The beginning of the body."""
        with self.path.open("rb") as file:
            file.seek(self._body_start)
            return file.read(PEEKED_BYTES)

    def pieces(self, parse: Callable[[Tokens], R]) -> Iterator[R]:
        """What `parse` makes of each piece of the body, in order. There is one at least."""

        def parse_piece(position: int, _: int) -> R:
            text, lines_before = batch[position]
            return parse(Tokens(self.path, text, self._syntax, lines_before))

        texts = self._texts()
        while batch := list(islice(texts, thread_count())):
            yield from in_parallel(parse_piece, [(position, position + 1) for position in range(len(batch))])

    def columns(self, parse: Callable[[Tokens], Sequence[Index | NameColumn]]) -> list[Any]:
        """The arrays that `parse` makes of each piece, joined."""
        return join(self.pieces(parse))

    def items(self, tokens: Tokens) -> Index:
        """The first token of each of the things that `locate` and `error` count, which are lines unless overridden."""
        return tokens.lines[0]

    def locate(self, items: Index) -> str:
        """Where some items are, such as "lines 12-14"."""
        return line_range(self._item_lines.take(items, mode="clip")) if len(self._item_lines) else ""

    def error(self, item: int, cause: str) -> ModelError:
        """An error that quotes the line of an item."""
        return line_error(self.path, self._item_lines[item], cause)

    @cached_property
    def _item_lines(self) -> Index:
        """Only an error needs these, so the file is read a second time for them."""
        lines: Index = self.columns(lambda tokens: [tokens.line_of(self.items(tokens))])[0]
        return lines

    def _texts(self) -> Iterator[tuple[bytes, int]]:
        """The bytes of each piece, and how many lines come before it."""
        held: list[bytes | memoryview] = []
        lines_before = self.header_lines
        with self.path.open("rb") as file:
            mark = codecs.BOM_UTF8 if file.peek().startswith(codecs.BOM_UTF8) else b""
            file.seek(max(self._body_start, len(mark)))
            while block := file.read(PIECE_BYTES):
                if not (held and (cut := self._cut.search(block))):
                    held.append(block)
                    continue
                text, held = b"".join([*held, block[: cut.end()]]), [memoryview(block)[cut.end() :]]
                yield text, lines_before
                lines_before += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
        yield b"".join(held), lines_before


def line_range(lines: Index) -> str:
    """Such as "line 3" or "lines 12-14"."""
    first, last = lines.min(), lines.max()
    return f"line {first}" if first == last else f"lines {first}-{last}"


def join(pieces: Iterable[Sequence[Index | NameColumn]]) -> list[Any]:
    """Join the first arrays of all pieces, the second ones, and so on. They grow in place, so none is held twice."""
    buffers: dict[int, bytearray] = {}
    positions: dict[int, dict[Any, int]] = {}
    types = {}
    for piece in pieces:
        for column, array in enumerate(piece):
            if isinstance(array, NameColumn):
                known = positions.setdefault(column, {})
                renumbered = np.array([*(known.setdefault(name, len(known)) for name in array.names), -1], np.int32)
                array = renumbered[array.which]
            types[column] = array.dtype
            buffers.setdefault(column, bytearray()).extend(np.ascontiguousarray(array).data)
    arrays = [np.frombuffer(buffer, types[column]) for column, buffer in buffers.items()]
    return [NameColumn(list(positions[i]), array) if i in positions else array for i, array in enumerate(arrays)]
