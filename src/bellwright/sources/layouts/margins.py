"""The row and the column of totals that often border a matrix."""

from __future__ import annotations

import numpy as np

from bellwright.runtime.arrays import Vector, positions
from bellwright.tables import Sheet
from bellwright.tables.sheet import is_total
from bellwright.tables.spelling import key, label_in

ROUNDED_TOTAL = 0.03  # how far a typed total may be from the sum of rounded cells
_ASIDES = {"n", "check"}


def without_margins(sheet: Sheet, labels: int | None, across: list[int]) -> tuple[Sheet, list[int]]:
    """The rows and the columns of states alone. A state may be called "total", so the numbers have a say."""
    down = [] if labels is None else [label_in(cell) for cell in sheet.values(labels)]
    across = [i for i in across if sheet.columns[i] in down or key(sheet.columns[i]) not in _ASIDES or labels is None]
    for column in (across[-1], across[0]) if len(across) > 1 else ():
        others = [i for i in across if i != column]
        if _holds_totals(sheet, column, others, down):
            name, across = sheet.columns[column], others
            down = ["total" if label == name else label for label in down]
            break
    states = {sheet.columns[i] for i in across}
    are_totals = np.array([label not in states and is_total(label) for label in down], np.bool_)
    return sheet.take(positions(~are_totals)) if are_totals.any() else sheet, across


def _holds_totals(sheet: Sheet, column: int, others: list[int], down: list[str | None]) -> bool:
    def numbers(column: int) -> Vector:
        return np.nan_to_num(sheet.parse(column).numbers, posinf=0, neginf=0)

    name, totals = sheet.columns[column], numbers(column)
    is_own = np.array([label == name for label in down] or [False] * len(sheet))
    is_named = is_total(name)
    # Under any other name, such as pandas's "All", the row has to hold totals too.
    if not is_named and (len(others) < 2 or not is_own.any() or (totals[~is_own] < numbers(others[0])[~is_own]).any()):
        return False
    cells = np.column_stack([numbers(i) for i in others])
    with np.errstate(over="ignore", invalid="ignore"):
        if is_named:
            return bool(np.allclose(cells[~is_own].sum(1), totals[~is_own], ROUNDED_TOTAL, 0))
        return bool(np.allclose(cells.sum(1), totals) and np.allclose(cells[~is_own].sum(0), cells[is_own][0]))
