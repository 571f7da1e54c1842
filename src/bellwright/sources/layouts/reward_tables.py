"""Finding the tables of rewards among the cells that are not transitions, by the labels that they share with them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from bellwright.model import Labels
from bellwright.model.labels import SEARCHED_LABELS
from bellwright.runtime.arrays import Index, positions
from bellwright.sources.layouts import names
from bellwright.sources.layouts.names import earning_in, title_in
from bellwright.tables import Sheet
from bellwright.tables.cells import Column, filled, is_blank
from bellwright.tables.grid import HEAD_ROWS, Grid
from bellwright.tables.numbers import is_number
from bellwright.tables.sheet import is_total
from bellwright.tables.spelling import Spellings, key, spell, without_unit

SEARCHED_ROWS = 5_000  # are looked at one by one; any more belong to the last table
LABEL_COLUMNS = 4  # a column of labels that its name does not give away is looked for among so many
_NAMES = names.keys(names.STATE, names.ACTION, names.NEXT_STATE) - {"s", "a"}
_FILLERS = {*names.EARNING_WORDS, "", "-", "\u2013", "of", "to", "for", "per", "under", "p", "transition",
            "transitions", "matrix", "probabilities"}  # fmt: skip

Row = Sequence[Any]


class Known:
    """The model's states or actions, to be found in a table of rewards however that spells them."""

    def __init__(self, labels: Labels) -> None:
        self.labels, self._spellings = labels, Spellings(labels)

    def find(self, cells: Sequence[Any]) -> Index:
        """The position of each cell, or -1. "Repair ($)" and "cost of repair" find "repair", unless that is there."""
        found = self._spellings.find(cells)
        if len(missing := positions(found < 0)) and self._by_core:
            exact = set(found.tolist())
            for i in missing[:SEARCHED_LABELS]:
                position = self._by_core.get(_core(cells[i]), -1)
                found[i] = -1 if position in exact else position
        return found

    def count(self, cells: Sequence[Any]) -> int:
        """How many of the labels these cells name."""
        return len(set(self.find(cells).tolist()) - {-1})

    def __contains__(self, cell: Any) -> bool:
        return bool(self.find([cell])[0] >= 0)

    @cached_property
    def _by_core(self) -> dict[str, int]:
        cores = [_core(label) for label in self.labels] if len(self.labels) <= SEARCHED_LABELS else []
        counts = Counter(cores)
        return {core: position for position, core in enumerate(cores) if len(core) > 1 and counts[core] == 1}


class RewardTable(NamedTuple):
    """A table with whatever may say what it holds."""

    sheet: Sheet
    titles: list[str]  # the nearest first: its top left cell, the lines above it, its worksheet


def find_tables(grid: Grid, states: Known, actions: Known) -> list[RewardTable]:
    """The tables that lie one below the other in a grid, but for legends, which have no numbers."""
    if grid.header is not None:
        return [_table(Sheet(grid, grid.header), [], states, actions)]
    tables = [_headed(body, above, states, actions) for body, above in _bodies(_labels_first(grid), states, actions)]
    return [table for table in tables if not _is_legend(table.sheet)]


def _labels_first(grid: Grid) -> Grid:
    """Without empty columns, and with the one called "state" or "action" first if the numbers come before it."""
    columns = [cells for cells in grid.cells if filled(cells.take(slice(SEARCHED_ROWS)).values())]
    heads = (filled(cells.take(slice(HEAD_ROWS)).values()) for cells in columns)
    first = next(heads)
    if 2 * sum(map(is_number, first)) >= len(first) and _NAMES.isdisjoint(map(key, first[:3])):
        named = (i for i, head in enumerate(heads, 1) if not _NAMES.isdisjoint(map(key, head[:2])) and len(head) > 2)
        columns.insert(0, columns.pop(next(named, 0)))
    return replace(grid, cells=columns)


def _bodies(grid: Grid, states: Known, actions: Known) -> Iterator[tuple[Grid, list[Row]]]:
    """The rows of numbers of each table, and the rows without any above them."""
    above: list[Row] = []  # since the last row of numbers
    heading: list[Row] = []
    start = stop = 0
    for i, row in enumerate(zip(*(cells.take(slice(SEARCHED_ROWS)).values() for cells in grid.cells), strict=True)):
        is_adjacent = i > 0 and grid.row_numbers[i] == grid.row_numbers[i - 1] + 1
        is_inside = is_adjacent and (not above or bool(filled(above[-1][1:])))
        # A bare number right below a header has lost its label. Further down it is a total.
        is_bare = is_inside and above and is_blank(row[0]) and list(map(is_number, filled(row))) == [True]
        if not (is_bare or _is_data(row, states, actions, is_inside, is_first=start == stop)):
            above.append(row)
            continue
        is_apart = not (is_adjacent or is_total(row[0]) or row[0] in states or row[0] in actions)
        if start == stop or is_apart or any(_opens_table(line, states, actions) for line in above):
            if start < stop:
                yield grid.take(slice(start, stop)), heading
            heading, start = above, i
        above, stop = [], i + 1
    if start < stop:
        yield grid.take(slice(start, stop if len(grid) <= SEARCHED_ROWS else None)), heading


def _is_legend(sheet: Sheet) -> bool:
    has_numbers = any(is_number(cell) for row in sheet.grid.head for cell in row[1:])
    return not has_numbers and not any(map(earning_in, sheet.columns))


def _core(label: Any) -> str:
    """What "Cost of repair ($)" and "Transition matrix - Repair" have in common."""
    words = re.split(r"[\s_:]+", without_unit(spell(label)[:200]).casefold())
    return " ".join(word for word in words if word not in _FILLERS)


def _is_data(row: Row, states: Known, actions: Known, is_inside: bool, is_first: bool) -> bool:
    """Whether a row holds numbers, or should. `is_inside` says that the line above is a header or such a row."""
    first, *others = filled(row)
    if not others:
        return False
    is_labelled = not is_blank(row[0]) and (first in states or first in actions)
    if not any(map(is_number, others)):
        return is_labelled and (is_inside or any(re.match(r"\W*\d", spell(cell)) for cell in others[-1:]))
    if not is_labelled and key(first) in _NAMES:  # above columns such as years, or else beside the first label
        return not is_number(others[0]) and (others[0] in states or others[0] in actions)
    if is_labelled or not (is_first or is_blank(row[0])):
        return True
    # Numbered states or actions make a header of numbers.
    numbers = list(filter(is_number, filled(row)))
    is_header = len(set(numbers)) == len(numbers) > 1 and any((k.find(numbers) >= 0).all() for k in (states, actions))
    return not is_header


def _expected(row: Row, states: Known, actions: Known) -> int:
    """How many cells of a row could head a column."""
    cells = filled(row)
    labels = (states.find(cells) >= 0) | (actions.find(cells) >= 0)
    return sum(
        bool(label or key(cell) in _NAMES or earning_in(cell)) for cell, label in zip(cells, labels, strict=True)
    )


def _opens_table(row: Row, states: Known, actions: Known) -> bool:
    """Whether a row is a header or a title, and not a remark among the rows of one table."""
    if len(cells := filled(row)) > 1:
        return _expected(row[1:], states, actions) > 0 or key(cells[0]) in _NAMES
    return earning_in(cells[0]) is not None


def _headed(body: Grid, above: list[Row], states: Known, actions: Known) -> RewardTable:
    """The last two rows above a table may share its header, as where "Action" spans the actions, or units follow."""
    last = [row for row in above[-2:] if len(filled(row)) > 1 or is_blank(row[0])]
    best = max(reversed(last), key=lambda row: _expected(row, states, actions), default=[None] * len(body.cells))
    header = [next(iter(filled([cell, *(row[i] for row in last)])), None) for i, cell in enumerate(best)]
    spanning = [spell(cell) for row in last if row is not best for cell in filled(row)]
    lines = [title_in(row) for row in reversed(above) if row is not best]
    return _table(Sheet(body, header), [*spanning, *lines], states, actions)


def _table(sheet: Sheet, lines: list[str], states: Known, actions: Known) -> RewardTable:
    sheet, corner = sheet.trimmed(), title_in(sheet.header[:1])
    heads = max(states.count(sheet.header), actions.count(sheet.header))
    sides = [cell for row in sheet.grid.head for cell in row[:LABEL_COLUMNS] if cell is row[0] or not is_number(cell)]
    if len(sheet) == 1 and heads == len(sheet.header) and is_number(sides[0]):
        sheet = _transposed(sheet, has_corner=False)
    elif heads > 1 and not (states.count(sides) or actions.count(sides)):
        sheet = _transposed(sheet, has_corner=True)
    is_title = earning_in(corner) is not None or corner in actions
    return RewardTable(sheet, list(filter(None, [corner * is_title, *lines, sheet.grid.name])))


def _transposed(sheet: Sheet, has_corner: bool) -> Sheet:
    """A table with its labels along the top, as one with them down the side."""
    rows = [sheet.header, *sheet.grid.head]
    cells = [Column(row[has_corner:]) for row in rows]
    grid = replace(sheet.grid, cells=cells, row_numbers=sheet.grid.row_numbers[:1].repeat(len(cells[0])))
    return Sheet(grid, [row[0] if has_corner else None for row in rows])
