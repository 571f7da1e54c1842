"""The best mixture of the policies found so far: a linear program with a row for each budget.

It is solved exactly, in whole numbers. A floating-point solver has absolute tolerances, so beside one policy with a
huge penalty it would take all the others to be within the budgets, and equally good.
"""

from __future__ import annotations

from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bellwright.runtime.arrays import Vector
from bellwright.runtime.limits import UNLIMITED, Limits

Integers: TypeAlias = np.ndarray[Any, np.dtype[np.object_]]
MISS = 0  # the variable that makes up for what a mixture lacks. Those of the slacks follow, and then the shares


class Mixture(NamedTuple):
    shares: Vector  # of each policy
    prices: Vector  # of each budget
    miss: float  # in sizes of the budgets. If above 0 it is the least possible, and the prices are in its terms
    simplex: Simplex  # to go on from, once there are more policies


def best_mixture(
    values: Vector, surpluses: Vector, sizes: Vector, last: Mixture | None = None, limits: Limits = UNLIMITED
) -> Mixture:
    """The mixture of most value with no surplus below 0, or else the one that comes nearest to the budgets.

    If the time runs out, it is the best so far, and its prices are of no use.
    """
    count, budgets = surpluses.shape
    matrix, scales = np.zeros((budgets + 1, 1 + budgets + count), object), []
    for k in range(budgets):
        row, scale = _whole(-np.append(sizes[k], surpluses[:, k]))
        matrix[k, MISS], matrix[k, 1 + k], matrix[k, -count:] = row[0], 1, row[1:]
        scales.append(scale)
    matrix[-1, -count:] = 1

    simplex, costs, unit = Simplex(matrix, last.simplex if last else None), np.zeros(matrix.shape[1], object), 1
    if MISS in simplex.basis:
        costs[MISS] = -1
        duals = simplex.maximize(costs, limits)
    if MISS not in simplex.basis:
        costs[-count:], unit = _whole(values)
        duals = simplex.maximize(costs, limits)

    solved = np.zeros(len(costs))
    solved[simplex.basis] = [
        level / simplex.divisor if variable == MISS or variable > budgets else 0.0
        for variable, level in zip(simplex.basis, simplex.inverse[:, -1], strict=True)
    ]
    prices = [dual * scale / (unit * simplex.divisor) for dual, scale in zip(duals[:-1], scales, strict=True)]
    return Mixture(solved[-count:], np.array(prices), float(solved[MISS]), simplex)


class Simplex:
    """The revised simplex method for `matrix x = (0, ..., 0, 1)`, with Edmonds's pivots, which need no fractions."""

    basis: list[int]
    inverse: Integers  # of the basis, times the divisor
    divisor: int

    def __init__(self, matrix: Integers, last: Simplex | None) -> None:
        """Start from the last basis if it still stands, or else from the newest policy and what that misses."""
        self.matrix, budgets = matrix, len(matrix) - 1
        if last and np.array_equal(last.matrix[:, last.basis], matrix[:, last.basis]):
            self.basis, self.inverse, self.divisor = last.basis.copy(), last.inverse, last.divisor
            return
        self.basis, self.inverse, self.divisor = list(range(1, budgets + 2)), np.identity(budgets + 1, object), 1
        self.pivot(budgets, matrix.shape[1] - 1)
        misses = [Fraction(self.inverse[k, -1], matrix[k, MISS]) for k in range(budgets)]
        if max(misses) > 0:
            self.pivot(misses.index(max(misses)), MISS)

    def pivot(self, row: int, entering: int) -> None:
        column, kept = self.inverse @ self.matrix[:, entering], self.inverse[row]
        sign = 1 if column[row] > 0 else -1
        self.inverse = (column[row] * self.inverse - np.outer(column, kept)) // (sign * self.divisor)
        self.inverse[row], self.divisor, self.basis[row] = sign * kept, sign * column[row], entering

    def maximize(self, costs: Integers, limits: Limits) -> Integers:
        """Returns the duals, times the divisor. `MISS` leaves the basis once it is 0, and never comes back."""
        is_stuck = False
        while True:
            duals = costs[self.basis] @ self.inverse
            gains = costs[1:] * self.divisor - duals @ self.matrix[:, 1:]
            if gains.max() <= 0 or not limits.seconds_left():
                return duals  # type: ignore[no-any-return]
            entering = 1 + int((gains > 0 if is_stuck else gains).argmax())  # Bland's rule cannot cycle
            column, levels = self.inverse @ self.matrix[:, entering], self.inverse[:, -1]
            row, *others = np.flatnonzero(column > 0).tolist()
            for i in others:
                if (levels[i] * column[row], self.basis[i]) < (levels[row] * column[i], self.basis[row]):
                    row = i
            is_stuck = levels[row] == 0
            self.pivot(row, entering)


def _whole(numbers: Vector) -> tuple[list[int], int]:
    """The numbers times the power of 2 that makes them all whole, and that power."""
    ratios = [number.as_integer_ratio() for number in numbers.tolist()]
    scale = max(below for _, below in ratios)
    return [above * (scale // below) for above, below in ratios], scale
