"""Cutting a sheet where one table ends and another begins."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bellwright.runtime.arrays import positions
from bellwright.sources.layouts import names
from bellwright.sources.layouts.names import Named, earning_in
from bellwright.tables.cells import filled
from bellwright.tables.grid import Grid
from bellwright.tables.numbers import is_number
from bellwright.tables.spelling import key

SEARCHED_GAPS = 1000  # a list with more empty rows than this is spaced out, and has no table below it
_REMARKS = {"note", "notes", "remark", "remarks", "comment", "comments", "description"}


def side_by_side(grid: Grid, named: Named) -> list[Grid]:
    """The tables that empty columns set apart. Each has labels and then numbers, or else it is part of a wider one."""
    if grid.header is not None:
        return [grid]
    columns = list(zip(*grid.head, strict=True))
    used = [i for i, column in enumerate(columns) if filled(column)]
    cuts = [0]
    for place, i in enumerate(used[:-1]):
        if place and used[place - 1] < i - 1 and _holds_labels(columns[i], columns[used[place + 1]]):
            left, right = ([columns[j] for j in part if j >= cuts[-1]] for part in (used[:place], used[place:]))
            if _is_table(left) and _is_table(right) and not _are_one_list(left, right, named):
                cuts.append(i)
    if len(cuts) == 1:
        return [grid]
    ends = [*cuts[1:], len(columns)]
    return [replace(grid, cells=grid.cells[a:b]).without_blank_rows() for a, b in zip(cuts, ends, strict=True)]


def end_of_list(grid: Grid, header: int) -> int:
    """Where a table of rewards starts below a list of transitions, after an empty row; or else the end of the grid."""
    lines = grid.row_numbers
    if grid.header is None and lines[-1] - lines[header] >= len(grid) - header:
        for row in (positions(lines[header + 1 :] - lines[header:-1] > 1)[:SEARCHED_GAPS] + header + 1).tolist():
            cells, below = filled(grid.row(row)), filled(grid.row(row + 1)) if row + 1 < len(grid) else []
            # One cell may also be a footnote, or a remark above more transitions.
            is_heading = len(cells) > 1 or len(below) == 2 or (below and not any(map(is_number, below)))
            if (
                row > header + 1
                and is_heading
                and not any(map(is_number, cells))
                and any(map(earning_in, cells + below))
            ):
                return int(row)
    return len(grid)


def _holds_labels(column: Sequence[Any], following: Sequence[Any]) -> bool:
    cells = filled(column)
    if not _REMARKS.isdisjoint(map(key, cells[:2])):
        return False
    is_named = not names.keys(names.STATE[:1], names.ACTION[:2]).isdisjoint(map(key, cells[:3]))
    has_empty_corner = column.index(cells[0]) > following.index(filled(following)[0])
    return is_named or has_empty_corner or 2 * sum(map(is_number, cells)) < len(cells) - 1


def _is_table(columns: list[tuple[Any, ...]]) -> bool:
    return len(columns) > 1 and any(is_number(cell) for column in columns for cell in filled(column))


def _are_one_list(left: list[tuple[Any, ...]], right: list[tuple[Any, ...]], named: Named) -> bool:
    """Whether a list of transitions would lose one of its columns by this cut."""
    for one, other in zip(zip(*left, strict=True), zip(*right, strict=True), strict=True):
        if (whole := named.roles_in(one + other)) >= names.NEEDED.keys():
            return whole not in (named.roles_in(one), named.roles_in(other))
    return False
