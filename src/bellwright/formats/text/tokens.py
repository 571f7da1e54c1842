"""A piece of a text file as arrays of tokens, so that a reader treats all of its lines at once."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bellwright.formats.text.scanner import DECIMAL, WHOLE, Syntax, scan
from bellwright.model import ModelError
from bellwright.runtime.arrays import Index, Mask, Vector, positions

QUOTED_CHARACTERS = 80  # of a faulty line


class NameColumn(NamedTuple):
    """Many things that each have one of a few names."""

    names: list[Any]
    which: Index  # a position in `names`, or -1 for none


class Tokens:
    """The numbers and words of some whole lines. Methods take and give tokens by position."""

    def __init__(self, path: Path, piece: bytes, syntax: Syntax, lines_before: int) -> None:
        self.path, self._piece, self._syntax, self._lines_before = path, piece, syntax, lines_before
        self.numbers, self.codes, self._line_ends, self._word_tokens, words = scan(piece, syntax)
        try:
            self.words = [word.decode() for word in words]
        except UnicodeDecodeError as error:
            token = np.argmax(self.codes == words.index(error.object))
            raise encoding_error(path, self.line_of(token), error) from None
        self._code_of = {word: code for code, word in enumerate(self.words)}
        self.define({})

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def lines(self) -> tuple[Index, Index]:
        """The first token and the number of tokens of each line that has any."""
        lengths = np.diff(self._line_ends, prepend=0)
        firsts, filled = self._line_ends - lengths, lengths > 0
        return (firsts, lengths) if filled.all() else (firsts[filled], lengths[filled])

    def code(self, word: str) -> int:
        """The code of a word, or one that no token has."""
        return self._code_of.get(word, len(self.words))

    def are(self, tokens: Index, word: str) -> Mask:
        """Which of these tokens are this word. Those past the end count as the last one."""
        matches: Mask = self.codes.take(tokens, mode="clip") == self.code(word)
        return matches

    def are_whole(self, tokens: Index, numbers: Index) -> Mask:
        """Which of these tokens are these whole numbers, one for each."""
        matches: Mask = (self.codes[tokens] == WHOLE) & (self.numbers[tokens] == numbers)
        return matches

    def word(self, token: int) -> str:
        """The word that a token is, or nothing if it is a number."""
        return self.words[self.codes[token]] if self.codes[token] >= 0 else ""

    def rewritten(self, pattern: re.Pattern[bytes], replacement: bytes) -> Tokens:
        """The tokens of the same lines after a substitution, for a rare form that the syntax does not cover."""
        return Tokens(self.path, pattern.sub(replacement, self._piece), self._syntax, self._lines_before)

    def join_signs(self) -> None:
        """Make one token of a number and a sign that stands apart before it."""
        if "-" in self._code_of or "+" in self._code_of:
            signs = positions(np.isin(self.codes[:-1], [self.code("-"), self.code("+")]) & (self.numbers[1:] >= 0))
            self.numbers[signs[self.are(signs, "-")] + 1] *= -1
            self.numbers, self.codes = np.delete(self.numbers, signs), np.delete(self.codes, signs)
            self._line_ends = self._line_ends - signs.searchsorted(self._line_ends)
            self._word_tokens = positions(self.codes >= 0)

    def define(self, values: Mapping[str, float]) -> None:
        """Let some words stand for numbers. Any other is the number that it spells, or NaN."""
        spelled = np.array([values[word] if word in values else number_in(word) for word in self.words])
        self.numbers[self._word_tokens] = spelled[self.codes[self._word_tokens]]

    def floats(self, tokens: Index, what: str) -> Vector:
        """The numbers that these tokens spell."""
        numbers = self.numbers.take(tokens)
        self.refuse(np.isnan(numbers), tokens, f"{what} must be a number.")
        return numbers

    def indices(self, tokens: Index, count: int, what: str) -> Index:
        """The numbers from 0 to below `count` that these tokens spell."""
        numbers = self.numbers.take(tokens)
        with np.errstate(invalid="ignore"):
            indices = numbers.astype(np.int32)
        faulty = (indices != numbers) | (indices.view(np.uint32) >= min(count, 2**31))
        self.refuse(faulty, tokens, f"{what} must be a whole number from 0 to {count - 1}.")
        return indices

    def names(self, tokens: Index, where: Mask | None = None) -> NameColumn:
        """What these tokens name, for the things that `where` marks. A number names itself."""
        codes = self.codes.take(tokens)
        used = np.flatnonzero(np.bincount(codes - DECIMAL)[-DECIMAL:])  # the words; numbers have negative codes
        names: list[Any] = [self.words[code].strip('"') for code in used.tolist()]
        position = np.zeros(len(self.words) + 1, np.int32)
        position[used] = np.arange(len(used))
        which = position.take(codes, mode="clip")
        for code, kind in ((WHOLE, int), (DECIMAL, float)):
            if len(numbered := np.flatnonzero(codes == code)):
                numbers = self.numbers[tokens[numbered]]
                distinct = np.unique(numbers)
                which[numbered] = len(names) + distinct.searchsorted(numbers)
                names += map(kind, distinct.tolist())
        if where is None:
            return NameColumn(names, which)
        spread = np.full(len(where), -1, np.int32)
        spread[where] = which
        return NameColumn(names, spread)

    def line_of(self, tokens: Any) -> Any:
        """The line of the file that each token is on, counted from 1."""
        return self._lines_before + 1 + self._line_ends.searchsorted(tokens, "right")

    def error(self, token: int, cause: str) -> ModelError:
        """An error that quotes the line of a token."""
        return line_error(self.path, self.line_of(min(token, len(self) - 1)), cause)

    def refuse(self, faulty: Mask, tokens: Index, cause: str) -> None:
        """Raise an error for the first faulty one of these tokens, if there is one."""
        if faulty.any():
            raise self.error(tokens[faulty].min(), cause)


def number_in(word: str) -> float:
    """The number or fraction that a word spells, or NaN."""
    if word[:1].isalpha() and word.lower() not in ("inf", "infinity"):
        return np.nan  # most words are names, and an exception is slow
    numerator, slash, denominator = word.partition("/")
    try:
        return int(numerator) / int(denominator) if slash else float(word)
    except (ValueError, ArithmeticError):
        return np.nan


def lines_in(path: Path) -> Iterator[bytes]:
    """The lines of a file with their ends, which may be those of any system."""
    with path.open("rb") as file:
        for line in file:
            yield from line.splitlines(keepends=True)


def line_error(path: Path, line: int, cause: str) -> ModelError:
    """An error that quotes a line, which is counted from 1."""
    try:
        text = next(islice(lines_in(path), line - 1, None), b"").decode("utf-8-sig").strip()[:QUOTED_CHARACTERS]
    except UnicodeDecodeError as error:
        return encoding_error(path, line, error)
    return ModelError(f"{path}, line {line}: {cause}" + (f"\nThe line reads {text!r}." if text else ""))


def decoded(path: Path, line: int, content: bytes) -> str:
    """The text of a line, which is counted from 1."""
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise encoding_error(path, line, error) from None


def encoding_error(path: Path, line: int, error: UnicodeDecodeError) -> ModelError:
    """The refusal of a line's bytes. They are never guessed at, since a name would come out as another."""
    return ModelError(
        f"{path}, line {line}: the byte 0x{error.object[error.start]:02X} is not UTF-8 text.\n"
        "If the file has another encoding, such as UTF-16, save it again as UTF-8. If it is compressed, unpack it."
    )
