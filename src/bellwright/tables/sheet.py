"""A table with named columns, read as labels, numbers or times."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median_low
from typing import Any

import numpy as np

from bellwright.model import Labels, ModelError
from bellwright.model.errors import LISTED_PROBLEMS, refuse
from bellwright.model.spelling import spell, spellings
from bellwright.runtime.arrays import Index, Mask, Vector, positions
from bellwright.tables.cells import Column, Unreadable, code_labels, filled, is_blank
from bellwright.tables.grid import HEAD_ROWS, Grid
from bellwright.tables.numbers import Parsed, parse_numbers
from bellwright.tables.spelling import guarded, key, label_in, words
from bellwright.tables.times import parse_times

Heading = str | int  # a name, or a position
_TOTALS = {"total", "totals", "sum", "grandtotal", "subtotal", "rowsum", "rowtotal", "summe", "合计", "总计"}
_FLAGS = dict.fromkeys(["1", "true", "yes", "y", "t", "x"], True) | dict.fromkeys(["0", "false", "no", "n", "f"], False)


@dataclass(frozen=True, eq=False)
class Sheet:
    """The rows below a header. Every fault is a `ModelError` that names the file, the line and the column."""

    grid: Grid
    header: Sequence[Any]

    @classmethod
    def below(cls, grid: Grid, row: int) -> Sheet:
        """The table whose header is in this row of the grid, or is the grid's own for -1."""
        header = grid.row(row) if row >= 0 else grid.header or [None] * len(grid.cells)
        return cls.of(grid.take(slice(row + 1, None)), header, grid.row_numbers[: row + 1])

    @classmethod
    def of(cls, body: Grid, header: Sequence[Any], above: Index) -> Sheet:
        """The table of these rows, whose header is on the last of the lines `above`."""
        if not len(body):
            place = replace(body, row_numbers=above).place(-1 if len(above) else None)
            raise ModelError(f"{place}the table has a header but no rows below it.")
        sheet = cls(body, header).trimmed()
        if body.delimiter:
            refuse(sheet._overflows())
        return sheet.without_ignored()

    def __len__(self) -> int:
        return len(self.grid)

    @cached_property
    def columns(self) -> list[str]:
        """The names of the columns, with "" for one that has none."""
        return [label_in(name) or "" for name in self.header]

    @property
    def origin(self) -> str:
        """The name of the file, or "" for a frame."""
        return self.grid.origin

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should be told about how the file was read. Ask last, since it lists what was left out."""
        return self.grid.notes + self.grid.account.notes()

    def unread(self, read: Iterable[Heading | None]) -> list[str]:
        """The names of the columns other than these, but for those that are empty or only number the rows."""
        taken = {self.columns.index(column) if isinstance(column, str) else column for column in read}
        others = (i for i in range(len(self.header)) if i not in taken and not self.blanks(i).all())
        return [self.columns[i] for i in others if self.columns[i] or not self._numbers_rows(i)]

    def leave_columns(self, names: Iterable[str]) -> None:
        """Enter in the account that these columns got no role."""
        self.grid.account.leave_columns(self.origin, names)

    def leave_rows(self, rows: Index | slice) -> None:
        """Enter in the account that these rows got no role."""
        self.grid.leave_rows(rows)

    def lines(self, rows: Any) -> str:
        """Where these rows were written, such as "lines 12-14"."""
        return self.grid.lines(rows)

    def place(self, rows: Any = None) -> str:
        """The opening of a message about these rows, such as "plant.csv, lines 12-14: "."""
        return self.grid.place(rows)

    def take(self, rows: Index | slice) -> Sheet:
        """These rows, which are in rising order."""
        return Sheet(self.grid.take(rows), self.header)

    def trimmed(self) -> Sheet:
        """Without the columns that have neither a name nor a value."""
        return self.select([i for i, name in enumerate(self.header) if not is_blank(name) or not self.blanks(i).all()])

    def without_ignored(self) -> Sheet:
        """Without the columns that the user asked to leave out."""
        ignored = self.grid.account.ignored(self.header)
        return self.select([i for i in range(len(self.header)) if i not in ignored]) if ignored else self

    def select(self, kept: Sequence[int]) -> Sheet:
        """The columns at these positions."""
        return Sheet(replace(self.grid, cells=[self.grid.cells[i] for i in kept]), [self.header[i] for i in kept])

    def find(self, synonyms: Iterable[str], given: Any = None) -> str | None:
        """The column that the user named in `given`, or else the one with the earliest of these names, or None."""
        for wanted in synonyms if given is None else [given]:
            found = [name for name in self.columns if name == spell(wanted)] if given is not None else []
            found = found or [name for name, its in zip(self.columns, self._keys, strict=True) if its == key(wanted)]
            if len(found) > 1:
                raise ModelError(
                    f"{self.place()}{len(found)} columns are called {found[0]!r}. "
                    "Rename all but one, or leave an empty column between two tables."
                )
            if found:
                return found[0]
        if given is not None:
            names = Labels(self.columns)
            raise ModelError(
                f"{self.place()}there is no column {given!r}.{names.suggestion(given)} The columns are {names}."
            )
        return None

    def require(self, synonyms: Sequence[str], given: Any = None) -> str:
        """Like `find`, but a missing column is an error, which offers an option named after the first synonym."""
        if (name := self.find(synonyms, given)) is None:
            raise ModelError(
                f"{self.place()}there is no column {synonyms[0]!r} among {Labels(self.columns)}.\n"
                f"Rename the one that holds it, or name it with {synonyms[0]}=."
            )
        return name

    def values(self, column: Heading) -> list[Any]:
        """The cells as they are."""
        return self._cells(column).values()

    def blanks(self, column: Heading) -> Mask:
        """Which cells are empty."""
        return self._cells(column).blanks()

    def has_one_cell(self) -> Mask:
        """Which rows have a single cell filled, as a title or a footnote has."""
        return np.asarray(np.sum([~cells.blanks() for cells in self.grid.cells], axis=0) == 1)

    def has_numbers(self, column: Heading) -> bool:
        """Whether any cell of a column is a number."""
        return not np.isnan(self.parse(column).numbers).all()

    def labels(self, *columns: Heading, kind: str = "state", blank: bool = False) -> tuple[list[Index], Labels]:
        """The codes of each column among one set of labels, which go by first appearance, column after column.

        Labels stay as typed, and are integers only if all of them are spelled as integers print. An empty cell is an
        error, or has the code -1 if `blank` allows it.
        """
        if self.grid.is_typed and not self.grid.delimiter:  # a worksheet
            cells = ((row, column, cell) for column in columns for row, cell in enumerate(self.values(column)))
            refuse(self.fault(row, column, cell.cause) for row, column, cell in cells if isinstance(cell, Unreadable))
        codes, labels = code_labels([self._cells(column) for column in columns], kind, self.grid.is_typed)
        if not blank:
            refuse(
                self.fault(row, column, None)
                for column, coded in zip(columns, codes, strict=True)
                for row in positions(coded < 0)
            )
        return codes, labels

    def lists(self, column: Heading, labels: Labels) -> bool:
        """Whether a column is just these labels in order, as `write_sheet` writes them. That spares hashing them."""
        return self._cells(column).lists(labels, guarded if self.grid.is_typed else spellings)

    def numbers(self, column: Heading, *, blank: float | None = None) -> Vector:
        """A column of numbers, however they are formatted. An empty cell is an error, or else has the value `blank`."""
        numbers, cause = self.parse(column)
        missing = np.isnan(numbers)
        if not missing.any():
            return numbers
        faulty = missing if blank is None else missing & ~self.blanks(column)
        refuse(self.fault(row, column, cause(row)) for row in positions(faulty))
        return np.where(missing, np.nan if blank is None else blank, numbers)

    def parse(self, column: Heading) -> Parsed:
        """A column of numbers with NaN for every fault, for a caller that words its own messages."""
        return parse_numbers(self._cells(column), self.grid)

    def holds_flags(self, column: Heading) -> bool:
        """Whether a column has only yes and no, however they are spelled, and some yes."""
        meanings = {flag_in(cell) for cell in filled(self._cells(column).encoded()[1].values())}
        return True in meanings and None not in meanings

    def flags(self, column: Heading) -> Mask:
        """A column of yes and no, true and false, or 1 and 0. An empty cell is no."""
        (codes,), labels = self.labels(column, blank=True)
        meanings = [*map(flag_in, labels), False]
        unknown = np.array([meaning is None for meaning in meanings])[codes]
        refuse(self.fault(row, column, f"{labels[codes[row]]!r}, not yes or no") for row in positions(unknown))
        flags: Mask = np.array(meanings, np.bool_)[codes]
        return flags

    def times(self, column: Heading, *, day_first: bool | None = None) -> np.ndarray[Any, Any]:
        """A column of numbers as float64, or of dates as datetime64 in UTC. `day_first` settles 01/02/2024."""
        refuse(self.fault(row, column, None) for row in positions(self.blanks(column)))
        times, cause = parse_times(self._cells(column), lambda: self.parse(column), day_first)
        # A log repeats each date for every individual, and one mention of it is enough.
        first_rows = {cause(row): row for row in positions(np.isnan(times))[:LISTED_PROBLEMS][::-1]}
        refuse(self.fault(row, column, cause(row)) for row in sorted(first_rows.values()))
        return times

    def fault(self, row: int, column: Heading, cause: str | None, subject: str = "") -> str:
        """The message for a cell that is `cause`, or is empty."""
        name = column if isinstance(column, str) else self.columns[column]
        cell = f"the {name!r}" if name else "the cell in the unnamed column"
        message = f"{self.place(row)}{cell}{f' of {subject}' if subject else ''} is " + (cause or "empty") + "."
        cells = filled(self.grid.row(row))
        if cells and is_total(cells[0]):
            return message + "\nIf this is a row of totals, delete it."
        if cause is None and len(cells) > 1:
            return message + "\nFill it in, even where it repeats the cell above."
        return message

    @cached_property
    def _keys(self) -> list[str]:
        return list(map(key, self.columns))

    def _cells(self, column: Heading) -> Column:
        return self.grid.cells[self.columns.index(column) if isinstance(column, str) else column]

    def _numbers_rows(self, column: int) -> bool:
        """As the index does that pandas and R save."""
        numbers = self.parse(column).numbers
        return bool(numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())

    def _overflows(self) -> Iterator[str]:
        """Rows with a number beyond the header, which is what an unquoted 2,500 or 0,85 leaves."""
        named = max((i + 1 for i, name in enumerate(self.columns) if name), default=0)
        for cells in self.grid.cells[named : named + 1]:
            for row in positions(~cells.blanks()):
                if re.match(r"\s*[-+]?[0-9]", cells[row]):
                    yield (
                        f"{self.place(row)}this row has more cells than the header.\n"
                        f"Name every column, and put quotes around any cell that holds a {self.grid.delimiter!r}."
                    )


def flag_in(cell: Any) -> bool | None:
    return _FLAGS.get(spell(cell).strip().lower().removesuffix(".0"))


def is_total(name: Any) -> bool:
    """Whether a row or a column is called a total, as in "Sum" or "Total per month"."""
    return key(name) in _TOTALS or words(name)[:1] == ["total"]


def named_columns(row: Sequence[Any], keys: Collection[str]) -> int:
    """How many of the expected names a row has."""
    return len({key(cell) for cell in row[:HEAD_ROWS] if isinstance(cell, str)}.intersection(keys))


def header_row(grid: Grid, keys: Collection[str]) -> int:
    """The row with the most expected names, or else the first that is as wide as the table; -1 for a frame."""
    if grid.header is not None:
        return -1
    named = [named_columns(row, keys) for row in grid.head]
    widths = grid.widths
    usual = median_low(widths[len(widths) // 2 :])
    # A matrix's corner, or the name of an index, may be empty.
    first = next(i for i, row in enumerate(grid.head) if widths[i] + (widths[i] > 1 and is_blank(row[0])) >= usual)
    # A name of one letter, such as "s" or "p", may as well be a label, so it counts half.
    words = {name for name in keys if len(name) > 1}
    best = max(range(len(named)), key=lambda i: named[i] + (named[i] > 1 and named_columns(grid.head[i], words)))
    if named[best] > 1 or (named[best] == 1 and widths[best] >= usual and _is_lone(grid, best)):
        return best
    return first


def _is_lone(grid: Grid, row: int) -> bool:
    """Whether a row has only texts that no other row repeats, which tells a header from a label called "state"."""
    others = grid.head[:row] + grid.head[row + 1 :]
    return all(
        isinstance(cell, str) and not cell.strip()[0].isdigit() and all(other[i] != cell for other in others)
        for i, cell in enumerate(grid.head[row][:HEAD_ROWS])
        if not is_blank(cell)
    )
