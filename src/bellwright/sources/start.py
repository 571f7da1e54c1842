"""Where a process starts, from a table of how many are in each state."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from bellwright.model import Labels, ModelError
from bellwright.model.errors import refuse
from bellwright.runtime.arrays import Vector, positions
from bellwright.sources.layouts import names
from bellwright.tables import Sheet, match_labels, open_grids, open_sheet
from bellwright.tables.cells import is_blank
from bellwright.tables.numbers import is_number
from bellwright.tables.sheet import is_total


def read_amounts(source: Any, states: Labels, sheet: str | None = None) -> tuple[Vector, tuple[str, ...]]:
    """The amount of each state in a table of states and amounts in any unit, and the notes on what was not read."""
    table = open_sheet(source, hints=names.STATE, sheet=sheet)
    if _is_data(table.header, states):
        (grid,) = (
            grid for grid in open_grids(source, sheet=sheet, account=table.grid.account) if grid.origin == table.origin
        )
        table = Sheet(grid.take(slice(len(grid) - len(table) - 1, None)), [None] * len(grid.cells)).trimmed()
    numeric = [i for i in range(1, len(table.header)) if table.has_numbers(i)]
    if len(numeric) != 1 and len(table.header) != 2:
        raise ModelError(
            f"{table.place()}a start needs a column of states, and one of how many begin in each, "
            f"but the headings are {table.columns}."
        )
    column = numeric[0] if numeric else 1
    (codes,), labels = table.labels(0)
    found, amounts = match_labels(states, labels)[codes], table.numbers(column)
    refuse(
        f"{table.place(row)}the model has no state {label!r}.{states.suggestion(label)}"
        for row in positions(found < 0)
        if not is_total(label := labels[codes[row]])
    )
    refuse(table.fault(row, column, "negative") for row in positions(amounts < 0))
    weights = np.bincount(found[found >= 0], amounts[found >= 0], len(states))
    if not 0 < (total := weights.sum()) < np.inf:
        raise ModelError(f"{table.place()}the amounts of a start cannot sum to {total:g}.")
    table.leave_rows(positions(found < 0))
    table.leave_columns(table.unread([0, column]))
    return weights.astype(np.float64), table.notes


def _is_data(header: Sequence[Any], states: Labels) -> bool:
    """Whether the first row is a state and its amount. The only number that heads a column is a year."""
    if len(header) < 2 or not is_number(header[-1]) or is_blank(header[0]):
        return False
    return bool(match_labels(states, header[:1])[0] >= 0) or not re.fullmatch(r"(19|20)\d\d", str(header[-1]).strip())
