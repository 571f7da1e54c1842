"""Cutting a sheet into rectangles, once and before anything is known of the model. Others say what each one holds."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bellwright.model import ModelError
from bellwright.model.spelling import spellings
from bellwright.runtime.arrays import Index, Mask, positions
from bellwright.sources.layouts import names
from bellwright.sources.layouts.names import Named, earning_in, title_in
from bellwright.tables.cells import Column, filled, is_blank
from bellwright.tables.grid import Grid
from bellwright.tables.numbers import is_number
from bellwright.tables.sheet import is_total
from bellwright.tables.spelling import key, label_in, labels_in, whole_numbers

LABEL_COLUMNS = 4  # a column of labels that its name does not give away is looked for among so many
SEARCHED_ROWS = 5_000  # of one table are looked at one by one; any more belong to it
FIRST_ROWS = 3  # of a matrix show one of the states of its header
MOST_REGIONS = 2_000  # in a sheet, since each costs a millisecond or so
_ADDED_BY_HEADER = re.compile(r"^(?:to|from)[ _]+|(?<=\d)\.0$|^\[,?(?=\d+,?\]$)|(?<=\d),?\]$")
_DIGITS = re.compile(r"[-+]?[.,]?[0-9][0-9.,/]*(?:e[-+]?[0-9]+)?%?")

Row = Sequence[Any]


@dataclass(frozen=True, eq=False)
class Region:
    """A rectangle of cells: the rows of one table, and those above them that may be its titles, header and units."""

    heading: list[Row]
    heading_lines: Index
    body: Grid

    @property
    def first_line(self) -> int:
        """Where the table begins, below its titles."""
        lines = (line for row, line in zip(self.heading, self.heading_lines, strict=False) if len(filled(row)) > 1)
        return int(max(lines, default=self.body.row_numbers[0]))

    def leave_heading(self, but: int | None = None) -> None:
        """Enter in the account that the heading got no role, but for its row at this position."""
        lines = self.heading_lines[np.arange(len(self.heading_lines)) != but]
        self.body.account.leave_lines(self.body.origin, self.body.unit, lines)

    def leave(self) -> None:
        self.leave_heading()
        self.body.leave_rows(slice(None))

    def with_tail_apart(self, own_rows: Callable[[], Mask]) -> list[Region]:
        """What follows the table's own rows after an empty one, such as a list of settings, is a region of its own."""
        gaps = positions(_follow_gaps(self.body))
        own = positions(own_rows()) if len(gaps) else gaps
        gaps = gaps[gaps > own[-1]] if len(own) else own
        if not len(gaps):
            return [self]
        tail = Region([], self.heading_lines[:0], self.body.take(slice(gaps[0], None)))
        return [replace(self, body=self.body.take(slice(gaps[0]))), tail]


def cut(grid: Grid, named: Named) -> list[Region]:
    """The regions that empty columns, headers and titles set apart, but for those that the user leaves out by title."""
    if grid.header is not None:
        return [Region([grid.header], grid.row_numbers[:0], grid)]
    regions = [region for strip in _side_by_side(grid, named) for region in _Strip(strip, named).regions()]
    ignored = grid.account.ignored
    return [region for region in regions if not ignored(list(map(title_in, region.heading)))]


def folded(cell: Any) -> str:
    """A label without what a header adds to it: capitals, "to", the ".0" of pandas, or the brackets of R's [,1]."""
    return _ADDED_BY_HEADER.sub("", (label_in(cell) or "").casefold())


def labels_of(column: Column) -> tuple[Index, list[str]]:
    """Each cell's position among the column's folded labels."""
    codes, values = column.encoded()
    texts = [text or "" for text in labels_in(spellings(values.values()))]
    return codes, [_ADDED_BY_HEADER.sub("", text.casefold()) for text in texts]


def counts_up(cells: Row) -> bool:
    """Whether these are 0, 1, 2 and so on, or 1, 2, 3."""
    numbers = whole_numbers(list(map(folded, cells)))
    return numbers in (list(range(len(cells))), list(range(1, len(cells) + 1)))


class _Strip:
    """Columns that no empty one sets apart, in which tables lie one below the other."""

    def __init__(self, grid: Grid, named: Named) -> None:
        self._grid, self._named, self._follows_gap = grid, named, _follow_gaps(grid)
        self._labels: dict[int, tuple[Index, dict[str, list[int]]]] = {}

    def regions(self) -> Iterator[Region]:
        grid, top = self._grid, 0
        for _ in range(MOST_REGIONS):
            heading = list(self._heading(top))
            start = stop = top + self._end_of_empty_table(heading, top)
            if start == top:
                start += len(heading)
                stop = self._end(start, next((row for row in reversed(heading) if len(filled(row)) > 1), ()))
            yield Region(heading[: start - top], grid.row_numbers[top:start], grid.take(slice(start, stop)))
            if stop == len(grid):
                return
            top = stop
        raise ModelError(f"{grid.place(top)}a sheet can have {MOST_REGIONS:,} tables at most. Use a column 'action'.")

    def _heading(self, top: int) -> Iterator[Row]:
        """The rows from this one on that come before a table's first row of numbers, or of what stands for them."""
        has_header = False
        for row in range(top, min(top + SEARCHED_ROWS, len(self._grid))):
            cells = self._row(row)
            if self._named.heads_list(cells):
                yield cells
                return
            has_numbers, is_lone = any(map(is_number, cells)), len(filled(cells)) == 1
            if has_numbers and is_lone:
                is_size = folded(cells[0]) == str(len(cells))  # as programs write above a bare square
                is_heading = not has_header and (is_size or is_blank(cells[0]) or self._starts_with_header(row + 1))
            elif has_numbers:
                is_second_line = is_blank(cells[0]) and counts_up(cells[1:])
                is_heading = self._is_header(cells) and (not has_header or is_second_line)
            else:
                is_heading = is_lone or not has_header or is_blank(cells[0]) or self._is_header(cells)
            if not is_heading:
                return
            has_header |= not is_lone and (is_blank(cells[0]) or self._is_header(cells))
            yield cells

    def _end_of_empty_table(self, heading: list[Row], top: int) -> int:
        """How many of these rows are a table with no numbers, which an empty row sets apart from the next; or 0."""
        wide = [i for i, row in enumerate(heading) if len(filled(row)) > 1]
        headers = [i for i in wide[:-1] if self._is_header(heading[i])]
        return next((i for i in range(headers[0] + 1, wide[-1] + 1) if self._follows_gap[top + i]), 0) if headers else 0

    def _end(self, start: int, header: Row) -> int:
        """Where the next table's heading starts."""
        if self._named.heads_list(header):  # which may be huge, so only an empty row can end it
            gaps = positions(self._follows_gap[start + 1 :])[:SEARCHED_ROWS] + start + 1
            return next((row for row in gaps.tolist() if self._ends_list(row)), len(self._grid))
        states = set(map(folded, header[1:])) - {""}
        is_state = self._rows_of({name for name in states if not is_total(name)}, header, start)
        is_plain = is_state | self._starts_with_digits
        takes_titles = not header or not self._is_header(header) or is_state.any()
        for row in (positions(~is_plain[start + 1 :])[:SEARCHED_ROWS] + start + 1).tolist():
            cells, top = self._row(row), row
            while top > start + 1 and len(filled(self._row(top - 1))) == 1 and not is_state[top - 1]:
                top -= 1
            if len(filled(cells)) == 1:
                title = title_in(cells)
                is_title = title and not is_number(title) and not title.startswith("#")
                opens = bool(is_title and (takes_titles or earning_in(title)))
            elif len(states) > 1 and set(map(folded, cells[1:])) - {""} == states:
                opens = True
            elif any(map(is_number, cells)):
                opens = (top < row or self._follows_gap[row] or not header) and self._is_header(cells)
            else:
                opens = top < row or self._follows_gap[row] or self._is_header(cells)
            if opens:
                return int(top)
        return len(self._grid)

    def _ends_list(self, row: int) -> bool:
        """One cell may also be a footnote, or a remark above more transitions."""
        cells, below = self._row(row), self._row(row + 1) if row + 1 < len(self._grid) else []
        if len(filled(cells)) == len(filled(cells[:2])) == 2 and len(filled(below)) <= 2:
            return not is_number(cells[0])  # settings, which are too narrow for transitions
        if len(filled(cells)) > 1:
            return names.has_column_word(cells) and self._is_header(cells)
        if earning_in(title_in(cells)) and (len(filled(below)) == 2 or not any(map(is_number, below))):
            return True
        return self._named.heads_list(below) or (names.has_column_word(below) and self._is_header(below))

    def _is_header(self, cells: Row) -> bool:
        """Whether a row names columns, or mostly repeats the labels of rows. Numbers may be labels too."""
        across, numbers = filled(cells[1:]), list(filter(is_number, cells))
        if is_number(cells[0]) or len(set(numbers)) < len(numbers) or (numbers and len(across) < 2):
            return False
        if not numbers and names.has_column_word(cells):
            return True
        if 2 * len({label for label in map(folded, across) if label in self._labels_in(0)[1]}) > len(across):
            return True
        if len(numbers) < 2 or whole_numbers(list(map(folded, numbers))) is None:
            return False
        if earning_in(cells[0]):
            return counts_up(numbers)
        return key(cells[0]) in names.LABEL_WORDS or len(filled(cells)) == len(across) == len(numbers)

    def _starts_with_header(self, row: int) -> bool:
        return row < len(self._grid) and (self._is_header(self._row(row)) or not any(map(is_number, self._row(row))))

    def _rows_of(self, states: set[str], header: Row, start: int) -> Mask:
        """The rows that start with one of the states of a matrix's header, and so need no closer look."""
        first_rows = map(self._row, range(start, min(start + FIRST_ROWS, len(self._grid))))
        rows = [row for row in first_rows if len(filled(row)) > 1]
        for column, name in enumerate(header[:LABEL_COLUMNS]):
            own = states - {folded(name)}
            if not is_number(name) and not names.is_action(name) and any(folded(row[column]) in own for row in rows):
                codes, labels = self._labels_in(column)
                return np.isin(codes, [code for state in own for code in labels.get(state, ())])
        return np.zeros(len(self._grid), np.bool_)

    @cached_property
    def _starts_with_digits(self) -> Mask:
        """No header does, and a bare square has no other sign of its rows."""
        codes, values = self._grid.cells[0].encoded()
        are_digits: Mask = np.array([bool(_DIGITS.fullmatch(text)) for text in spellings(values.values())])[codes]
        return are_digits

    def _labels_in(self, column: int) -> tuple[Index, dict[str, list[int]]]:
        """A column's codes, and those of each folded label."""
        if column not in self._labels:
            (codes, labels), own = labels_of(self._grid.cells[column]), defaultdict(list)
            for code, label in enumerate(labels):
                own[label].append(code)
            self._labels[column] = codes, own
        return self._labels[column]

    def _row(self, row: int) -> Row:
        return self._grid.head[row] if row < len(self._grid.head) else self._grid.row(row)


def _follow_gaps(grid: Grid) -> Mask:
    """Which rows come after an empty one, unless every row does."""
    steps = np.diff(grid.row_numbers)
    return np.append(False, steps > (steps.min() if len(steps) > 1 else 1))[: len(grid)]


def _side_by_side(grid: Grid, named: Named) -> list[Grid]:
    """The strips that empty columns set apart. Each has labels and then numbers, or else it is part of a wider one."""
    columns = list(zip(*grid.head, strict=True))
    used = [i for i, column in enumerate(columns) if filled(column)]
    cuts = [0]
    for place, i in enumerate(used[:-1]):
        if place and used[place - 1] < i - 1 and _holds_labels(columns[i], columns[used[place + 1]]):
            left, right = ([columns[j] for j in part if j >= cuts[-1]] for part in (used[:place], used[place:]))
            if _is_table(left) and _is_table(right) and not _are_one_list(left, right, named):
                cuts.append(i)
    strips = []
    for start, stop in zip(cuts, [*cuts[1:], len(columns)], strict=True):
        cells = [grid.cells[i] for i in range(start, stop) if filled(columns[i]) or not grid.cells[i].blanks().all()]
        strips.append(replace(grid, cells=cells))
    return [strip.without_blank_rows() for strip in strips] if len(strips) > 1 else strips


def _holds_labels(column: Row, following: Row) -> bool:
    cells = filled(column)
    if any(key(cell) in names.REMARK_WORDS - {"source"} for cell in cells[:2]):
        return False
    is_named = not names.keys(names.STATE[:1], names.ACTION[:2]).isdisjoint(map(key, cells[:3]))
    has_empty_corner = column.index(cells[0]) > following.index(filled(following)[0])
    return is_named or has_empty_corner or 2 * sum(map(is_number, cells)) < len(cells) - 1


def _is_table(columns: list[tuple[Any, ...]]) -> bool:
    return len(columns) > 1 and any(is_number(cell) for column in columns for cell in filled(column))


def _are_one_list(left: list[tuple[Any, ...]], right: list[tuple[Any, ...]], named: Named) -> bool:
    """Whether a list of transitions would lose one of its columns by this cut."""
    for one, other in zip(zip(*left, strict=True), zip(*right, strict=True), strict=True):
        if named.heads_list(one + other):
            return named.roles_in(one + other) not in (named.roles_in(one), named.roles_in(other))
    return False
