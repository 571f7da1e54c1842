"""Finding the from/to matrices in a grid, and the tables between them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np

from bellwright.model import ModelError
from bellwright.sources.layouts import names
from bellwright.sources.layouts.names import title_in
from bellwright.tables import Sheet
from bellwright.tables.cells import filled, is_blank
from bellwright.tables.grid import Grid
from bellwright.tables.numbers import is_number
from bellwright.tables.sheet import header_row, is_total
from bellwright.tables.spelling import key, label_in, spell

LABEL_COLUMNS = 4  # the rows' labels are looked for in so many columns
SEARCHED_ROWS = 50_000  # and in so many rows, which is more than a matrix has columns
MOST_BLOCKS = 2_000  # each costs a millisecond or so; a list of transitions has no such limit


@dataclass(frozen=True, eq=False)
class Block:
    """A table that has a row for each state."""

    sheet: Sheet
    labels: int | None  # the column that names the rows; without one they follow the order of the columns
    title: str  # from the line above, or else ""
    rows: range  # of the grid, the header included

    @property
    def corner(self) -> str:
        """The top left cell, if that may be a title."""
        return "" if self.labels is None else title_in([self.sheet.header[self.labels]])


def find_blocks(grid: Grid) -> list[Block]:
    """The blocks of a grid from its first from/to matrix on, or nothing."""
    if bare := _unlabelled(grid):
        return [bare]
    if not (found := _first_header(grid) or _first_header(grid := _last_column_first(grid))):
        return []
    row, column = found
    down = {text for text in map(label_in, grid.cells[column].encoded()[1].values()) if text}
    blocks = (
        _split(grid, row, column) if row >= 0 else [Block(Sheet(grid, grid.header or ()), column, "", range(len(grid)))]
    )
    return [replace(block, sheet=_in_the_case_of(down, block.sheet)) for block in blocks]


def _unlabelled(grid: Grid) -> Block | None:
    """A square of numbers, with or without the states above it."""
    row = header_row(grid, ())
    header = grid.row(row) if row >= 0 else list(grid.header or ())
    named = filled(header)
    below = len(grid) - row - 1
    if is_blank(header[0]) or not all(is_blank(line[0]) or is_number(line[0]) for line in grid.head[row + 1 :]):
        return None
    if row >= 0 and below + 1 == len(named) == len(header) and all(map(is_number, named)):
        return Block(
            Sheet(grid.take(np.arange(row, len(grid))), range(len(named))), None, "", range(max(row, 0), len(grid))
        )
    states = [cell for cell in named if not is_total(cell) and not _is_earning(cell)]
    if below != len(states) or len(set(states)) < below or key(header[0]) in names.AXES | {"action"}:
        return None
    if all(map(is_number, states)) and not all(spell(cell).strip().lstrip("-").isdigit() for cell in states):
        return None  # these are probabilities rather than labels, so there is a row too many
    return Block(Sheet.below(grid, row), None, "", range(max(row, 0), len(grid)))


def _is_earning(cell: Any) -> bool:
    return len(key(cell)) > 1 and names.earning_in(cell) is not None


def _folded(cell: Any) -> str:
    """A header often has capitals, or "to", where the rows' labels do not."""
    return re.sub("^(?:to|from)[ _]+", "", (label_in(cell) or "").casefold())


def _is_action(name: str) -> bool:
    return len(name) > 1 and key(name) in names.ACTION


def _in_the_case_of(labels: set[str], sheet: Sheet) -> Sheet:
    """The sheet with the states in its header spelled as its rows spell them."""
    if len(set(map(_folded, sheet.header)) - {""}) < sum(map(bool, sheet.columns)):
        return sheet
    spelled = {_folded(label): label for label in sorted(labels)}
    pairs = zip(sheet.header, sheet.columns, strict=True)
    return Sheet(sheet.grid, [cell if name in labels else spelled.get(_folded(name), cell) for cell, name in pairs])


def _last_column_first(grid: Grid) -> Grid:
    last = max((i for row in grid.head for i, cell in enumerate(row) if not is_blank(cell)), default=0)
    order = [last, *range(last), *range(last + 1, len(grid.cells))]
    return replace(grid, cells=[grid.cells[i] for i in order], header=grid.header and [grid.header[i] for i in order])


def _first_header(grid: Grid) -> tuple[int, int] | None:
    """The first row that mostly repeats labels from a column to its left, and that column."""
    last_rows = []
    for cells in grid.cells[:LABEL_COLUMNS]:
        codes, values = cells.take(slice(SEARCHED_ROWS)).encoded()
        last = np.zeros(len(values), np.int64)
        last[codes] = np.arange(len(codes))
        last_rows.append(dict(zip(map(_folded, values.values()), last.tolist(), strict=True)))
    for row, cells in [(-1, grid.header)] if grid.header is not None else enumerate(grid.head):
        texts = list(map(_folded, cells))
        for column, last_row in enumerate(last_rows):
            across = {text for text in texts[column + 1 :] if text}
            known = {text for text in across if last_row.get(text, -1) > row}
            # Neither numbers nor a run of "n/a" make a header.
            if not known or any(map(is_number, cells[: column + 1])) or known == {texts[column]}:
                continue
            if _is_action(texts[column]) and texts[column + 1] not in known:
                continue
            others = [text for text in across - known if not is_total(text) and not _is_earning(text)]
            # A sheet may hold the rows of only those states that offer its action.
            below = [text for text, last in last_row.items() if text and last > row]
            fits = len(known) >= len(others) or (len(known) == len(below) and key(texts[column]) in names.AXES | {""})
            if fits and (row < 0 or _is_followed_by(known, grid.head[row + 1 :], column)):
                return row, column
    return None


def _is_followed_by(labels: set[str], rows: Sequence[Sequence[Any]], column: int) -> bool:
    """Whether the table that starts in these rows has one of the labels, rather than some table further down."""
    has_begun = False
    for row in rows:
        if any(map(is_number, filled(row[column + 1 :]))):
            if _folded(row[column]) in labels and not is_total(row[column]):
                return True
            has_begun = True
        elif has_begun and len(filled(row)) > 1:
            return False
    return True


def _split(grid: Grid, first: int, column: int) -> Iterator[Block]:
    """Cut the grid at each title and each header. Only rows that do not start with a state can be either."""
    header = grid.row(first)
    states = set(map(_folded, header[column + 1 :])) - {""}
    codes, values = grid.cells[column].encoded()
    is_state = np.array([_folded(value) in states for value in values.values()])[codes]
    above = takewhile(lambda row: len(filled(row)) < 2 or not any(map(is_number, row)), reversed(grid.head[:first]))
    title, top = next(filter(None, map(title_in, above)), ""), first
    start = below_header = first + 1
    others = np.flatnonzero(~is_state[start:]) + start
    if len(others) > 2 * MOST_BLOCKS:
        raise ModelError(
            f"{grid.place(others[:3])}{len(others):,} rows of this matrix do not start with a state from its header. "
            f"It can have {MOST_BLOCKS:,} blocks at most."
        )
    for row in [*others.tolist(), len(grid)]:
        cells = grid.row(row) if row < len(grid) else []
        across = filled(cells[column + 1 :])
        if any(map(is_number, across)) and not (len(across) == len(states) and set(map(_folded, across)) == states):
            continue
        if start < row:
            yield Block(Sheet(grid.take(slice(start, row)), header), column, title, range(top, row))
            title, top = "", row
        if len(filled(cells)) < 2:
            title = title_in(cells) or title
        elif row != below_header:  # which would be a row of units
            header, below_header, top = cells, row + 1, row
        start = row + 1
