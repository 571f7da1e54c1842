"""The cells of a file or a worksheet as they lie, before a header is found."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np

from bellwright.model import ModelError
from bellwright.runtime.arrays import Index
from bellwright.tables.account import Account, describe_lines
from bellwright.tables.cells import Column, filled
from bellwright.tables.numbers import decimal_marks
from bellwright.tables.spelling import key

HEAD_ROWS = 60  # the header is looked for among so many rows
FREE_SIZE = 20_000_000  # bytes or cells that any file may unpack to
EXPANSION = 200  # beyond that, how many per byte of the file; real tables stay under 50
MOST_COLUMNS = 20_000  # more than Excel has; each costs time even if it is empty
PADDING = 20  # how many cells a table may have for each that is written, beyond a million


@dataclass(frozen=True, eq=False)
class Grid:
    """Columns of equal length, and where each row was written."""

    cells: list[Column]
    row_numbers: Index
    origin: str = ""  # the file, and the worksheet if it has several
    unit: str = "line"
    name: str = ""  # of the worksheet
    header: Sequence[Any] | None = None  # where it is known, and is not one of the rows
    delimiter: str = ""
    decimal: str | None = None  # the mark that the user gave
    likely_decimal: str | None = None  # for a column that does not show its own
    notes: tuple[str, ...] = ()
    account: Account = field(default_factory=Account)

    def __len__(self) -> int:
        return len(self.row_numbers)

    @property
    def is_typed(self) -> bool:
        """Whether a person may have typed the cells. Those of a frame or a Parquet file are taken as they are."""
        return self.header is None or bool(self.delimiter)

    def take(self, rows: Index | slice) -> Grid:
        """These rows, which are in rising order."""
        if not isinstance(rows, slice) and len(rows) and rows[-1] - rows[0] == len(rows) - 1:
            rows = slice(int(rows[0]), int(rows[-1]) + 1)
        return replace(self, cells=[cells.take(rows) for cells in self.cells], row_numbers=self.row_numbers[rows])

    def without_blank_rows(self) -> Grid:
        if not self.cells:
            return self.take(slice(0))
        first, *others = sorted(self.cells, key=lambda cells: cells.holds_text)  # numbers are quickest
        blank = np.flatnonzero(first.blanks())
        for cells in others:
            blank = blank[cells.take(blank).blanks()] if len(blank) else blank
        return self.take(np.delete(np.arange(len(self)), blank)) if len(blank) else self

    def row(self, row: int) -> list[Any]:
        return [cells[row] for cells in self.cells]

    @cached_property
    def head(self) -> list[tuple[Any, ...]]:
        """The first rows."""
        return list(zip(*(cells.take(slice(HEAD_ROWS)).values() for cells in self.cells), strict=True))

    @cached_property
    def widths(self) -> list[int]:
        """How many cells each of the first rows has filled."""
        return [len(filled(row)) for row in self.head]

    def with_decimal(self, given: str | None, label_columns: Collection[str]) -> Grid:
        """With the decimal mark that was given, and the one that the first rows show. A label "1,2" shows none."""
        texts: set[str] = set()
        for i, column in enumerate(zip(*self.head, strict=True)):
            words = {cell for cell in column if isinstance(cell, str)}
            names = [self.header[i]] if self.header else (word for word in words if not word[:1].isdigit())
            if not any(key(name) in label_columns for name in names):
                texts |= words
        marks = decimal_marks(texts)
        return replace(self, decimal=given, likely_decimal=marks.pop() if len(marks) == 1 else None)

    def lines(self, rows: Any) -> str:
        """Where these rows were written, such as "lines 12-14"."""
        return describe_lines(self.row_numbers[np.atleast_1d(rows)], self.unit)

    def leave_rows(self, rows: Index | slice) -> None:
        """Enter in the account that these rows got no role."""
        self.account.leave_lines(self.origin, self.unit, self.row_numbers[rows])

    def place(self, rows: Any = None) -> str:
        """The opening of a message about these rows, such as "plant.csv, lines 12-14: "."""
        place = ", ".join(filter(None, (self.origin, "" if rows is None else self.lines(rows))))
        return f"{place}: " if place else ""


def columns_of(records: Sequence[Sequence[Any]], origin: str) -> list[Column]:
    """Rows of any lengths as columns, with None where a row stops short."""
    lengths = list(map(len, records))
    check_padding(len(records), max(lengths, default=0), sum(lengths), origin)
    return list(map(Column, zip_longest(*records)))


def check_padding(rows: int, width: int, written: int, origin: str) -> None:
    """Refuse a table that is too wide, or whose few long rows would make a huge rectangle."""
    if width > MOST_COLUMNS:
        raise ModelError(
            f"{origin}: a row has {width:,} cells, past the limit of {MOST_COLUMNS:,}. "
            "Write a row for each transition or step."
        )
    if rows * width > 1_000_000 + PADDING * written:
        raise ModelError(f"{origin}: a row has {width:,} cells, far more than the others. Delete the stray cells.")


def check_expansion(packed: int, unpacked: int, what: str, origin: str) -> None:
    """Refuse a compressed file that would unpack to far more than any real table does."""
    if unpacked > max(FREE_SIZE, EXPANSION * packed):
        raise ModelError(
            f"{origin}: these {packed:,} bytes would unpack to {unpacked:,} {what}, past the limit of {EXPANSION} "
            "for each byte. If the file is sound, save it as CSV."
        )
