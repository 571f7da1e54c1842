"""CSV, TSV and their kin to a grid."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from bellwright.model import ModelError
from bellwright.runtime.messages import Option
from bellwright.runtime.threads import even_blocks, in_parallel
from bellwright.tables.bulk import Kind, is_huge, read_columns
from bellwright.tables.cells import filled, is_blank
from bellwright.tables.grid import HEAD_ROWS, Grid
from bellwright.tables.records import Bytes, as_lists, is_large, records, split_fields
from bellwright.tables.sheet import header_row, named_columns
from bellwright.tables.spelling import key

ENCODINGS = ["utf-8", "gb2312", "windows-1252", "gb18030"]  # strictest first, since the first that fits is taken
HEAD_BYTES = 100_000  # a delimiter that is not among these is not tried
DELIMITERS = "\t;,|"  # on a tie the earlier wins, as a comma may be a decimal mark
# Excel's marks of UTF-8 and of the delimiter.
_PREAMBLE = re.compile(rb'(?:\xef\xbb\xbf)?(?:"?sep=([ -~\t])"?(?=[\r\n]))?')


@dataclass(frozen=True)
class Dialect:
    """What the caller knows of a file. Both collections hold column names, as `key` gives them."""

    hints: set[str]
    numbers: set[str]
    encoding: str | None
    delimiter: str | None
    decimal: str | None

    def kind_of(self, column: str) -> Kind:
        return "number" if key(column) in self.numbers else "label" if key(column) in self.hints else "text"


def read_text(data: Bytes, origin: str, dialect: Dialect) -> Grid:
    """The cells of a delimited file."""
    hints, encoding, delimiter = dialect.hints, dialect.encoding, dialect.delimiter
    notes: tuple[str, ...] = ()
    if encoding or not _needs_no_decoding(data):
        data, used = _as_utf8(bytes(data), encoding, origin)
        if not (encoding or used.startswith("utf")):
            notes = (f"{origin} was read as {used}. If its labels look wrong, pass " + Option("encoding") + ".",)
    if (preamble := _PREAMBLE.match(data[:20])) and preamble[0]:
        data, delimiter = data[preamble.end() :], delimiter or (preamble[1] or b"").decode()
    delimiter = {"tab": "\t", "\\t": "\t"}.get(delimiter or "", delimiter) or _likely_delimiter(data, hints, origin)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise ModelError(f"{origin}: the delimiter must be one character, such as ';', not {delimiter!r}.")
    about: dict[str, Any] = {"origin": origin, "delimiter": delimiter, "notes": notes}
    if is_huge(len(data)) and dialect.numbers:
        head = Grid(*as_lists(list(islice(records(data, delimiter, origin), HEAD_ROWS)), origin), **about)
        if grid := _in_bulk(data, head.without_blank_rows(), dialect):
            return grid
    return Grid(*split_fields(data, delimiter, origin), **about)


def _in_bulk(data: Bytes, head: Grid, dialect: Dialect) -> Grid | None:
    """The table below the header, if the columns that must be numbers are plain ones."""
    if not any(named_columns(row, dialect.hints) >= 3 for row in head.head):
        return None
    head = head.with_decimal(dialect.decimal, dialect.hints - dialect.numbers)
    if len(head) < 2 or (head.decimal or head.likely_decimal or ("," if head.delimiter == ";" else ".")) != ".":
        return None
    row = header_row(head, dialect.hints)
    header = [name for name in head.head[row] if name is not None]
    kinds = [dialect.kind_of(name) for name in header]
    if "number" not in kinds or row + 1 == len(head):
        return None
    if any(len(filled(above)) > 1 for above in head.head[:row]) or any(map(is_blank, header[1:-1])):
        return None  # there may be a second table
    if not (body := read_columns(data, head.delimiter, int(head.row_numbers[row + 1]), kinds)):
        return None
    return replace(head, cells=body[0], row_numbers=body[1], header=header)


def _needs_no_decoding(data: Bytes) -> bool:
    """Whether the bytes can be parsed as they are, which spares a large file three copies."""
    if not is_large(len(data)):
        return bytes(data).isascii()
    return all(in_parallel(_is_utf8, even_blocks(len(data)), data))


def _is_utf8(start: int, stop: int, data: Bytes) -> bool:
    import pyarrow as pa

    # Both ends move on to the start of a line, so that no character is cut in two.
    cuts = [cut and (data.find(b"\n", cut) + 1 or len(data)) for cut in (start, stop)]
    ends = pa.py_buffer(np.array(cuts, np.int64))
    try:
        pa.LargeStringArray.from_buffers(1, ends, pa.py_buffer(data)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _as_utf8(data: bytes, encoding: str | None, origin: str) -> tuple[bytes, str]:
    try:
        if encoding:
            return data.decode(encoding).encode(), encoding
        from bs4.dammit import UnicodeDammit

        decoded = UnicodeDammit(data, user_encodings=ENCODINGS)
        return (decoded.unicode_markup or "").encode(), decoded.original_encoding or ""
    except (UnicodeError, LookupError) as error:
        raise ModelError(
            f"{origin}: this is not {encoding} text ({error}). Check " + Option("encoding") + "."
        ) from None


def _likely_delimiter(data: Bytes, hints: Collection[str], origin: str) -> str:
    """The one that shows the most expected column names, and then the most rows of one width."""
    scores: dict[str, tuple[int, int]] = {}
    for delimiter in DELIMITERS + " ":
        if data.find(delimiter.encode(), 0, HEAD_BYTES) < 0:
            continue
        try:
            rows = [fields for _, fields in islice(records(data, delimiter, origin), HEAD_ROWS)]
        except ModelError:
            continue
        widths = Counter(len(row) for row in rows if len(row) > 1)
        alike = max(widths.values(), default=0)
        named = max((named_columns(row, hints) for row in rows), default=0)
        if delimiter == " " and (scores or alike < len(rows)):  # labels have spaces too, so this is a last resort
            break
        if named > 1 or 2 * widths.total() >= len(rows):
            scores[delimiter] = (named if named > 1 else 0, alike)
    return max(scores, key=scores.__getitem__, default=",")
