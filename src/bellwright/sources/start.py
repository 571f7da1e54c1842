"""Where a process starts, from a table of how many are in each state."""

from __future__ import annotations

from typing import Any

import numpy as np

from bellwright.model import Labels, ModelError
from bellwright.model.errors import refuse
from bellwright.runtime.arrays import Vector, positions
from bellwright.sources.layouts import names
from bellwright.tables import match_labels, open_sheet
from bellwright.tables.sheet import is_total


def read_start(source: Any, states: Labels, sheet: str | None = None) -> Vector:
    """The share of each state in a table of two columns: states, and amounts in any unit. A total is passed over."""
    table = open_sheet(source, hints=names.STATE, sheet=sheet)
    if len(table.header) != 2 or match_labels(states, table.header[:1])[0] >= 0:
        raise ModelError(
            f"{table.place()}a start needs two columns with headings, the states and how many begin in each, "
            f"but the headings are {table.columns}."
        )
    (codes,), labels = table.labels(0)
    found, amounts = match_labels(states, labels)[codes], table.numbers(1)
    refuse(
        f"{table.place(row)}the model has no state {label!r}.{states.suggestion(label)}"
        for row in positions(found < 0)
        if not is_total(label := labels[codes[row]])
    )
    refuse(table.fault(row, 1, "negative") for row in positions(amounts < 0))
    weights = np.bincount(found[found >= 0], amounts[found >= 0], len(states))
    if not 0 < (total := weights.sum()) < np.inf:
        raise ModelError(f"{table.place()}the amounts of a start cannot sum to {total:g}.")
    shares: Vector = weights / total
    return shares
