"""The factors of `I - discount * P`, and the error of the solutions that they give."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bellwright.linear.elimination.arithmetic import Weights, fill_factors, split_transitions, substitute
from bellwright.linear.elimination.fronts import Plan, make_plan
from bellwright.model import Rows
from bellwright.runtime.arrays import Mask, Vector, frozen
from bellwright.runtime.rounding import UNIT_ROUNDOFF

SWEEPS = 2000  # enough for a grid of a million states; a larger default would take longer to give up
FREE_WORK = 2e6  # entries of a sweep that pass unnoticed
LEAK = 1e-250  # a chance of giving up in each step that keeps every count of steps within floating point
SMALLEST = 2.0**-1022  # no underflow loses more, even where subnormal results are flushed to zero


@dataclass(frozen=True, eq=False)
class Factors:
    """Solves `x = b + discount * P x`, where absorbing states have empty rows and the others sum to exactly 1."""

    plan: Plan
    across: Weights
    lower: Vector
    upper: Vector
    pivots: Vector
    n_transitions: int
    leak: float  # what was added to the diagonal

    def solve(self, b: Vector) -> Vector:
        """The expected discounted sum of `b` along the path from each state, up to and including an absorbing one."""
        return self._substitute(b, self.lower, self.upper, is_transposed=False)

    def solve_transposed(self, b: Vector) -> Vector:
        """The expected discounted visits to each state from the start `b`. An absorbing state has one at most."""
        return self._substitute(b, self.upper, self.lower, is_transposed=True)

    def error(self, x: Vector, *, transposed: bool = False) -> Vector:
        """How far each entry of `x`, the result for some `b >= 0`, can be from the exact one.

        For `b` of both signs, pass the result for `abs(b)`. It is infinite if `x` overflowed.
        """
        with np.errstate(over="ignore"):
            size = float(x.sum() if transposed else x.max())
        if not size < np.inf:
            return np.full(len(x), np.inf)
        return self.relative_error * x + self.underflow_error * (1 + size)

    @property
    def relative_error(self) -> float:
        """The share of each entry that rounding can change, with room for forming `x - error` and `x + error`."""
        roundings = 16 * self.plan.entries + 8 * self.n_transitions + 24 * len(self.pivots)
        return 1.01 * roundings * UNIT_ROUNDOFF

    @cached_property
    def underflow_error(self) -> float:
        """What underflow can add to the error of an entry, for each unit of the size of the result."""
        operations = (self.plan.widest + 8) * (self.plan.entries + self.n_transitions + len(self.pivots))
        return 64 * operations * SMALLEST * float(self.steps.max())

    @cached_property
    def steps(self) -> Vector:
        """The result for `b = 1`."""
        return frozen(self.solve(np.ones(len(self.pivots))))

    def _substitute(self, b: Vector, forward: Vector, backward: Vector, is_transposed: bool) -> Vector:
        x = np.asarray(b, np.float64).take(self.plan.order)
        substitute(self.plan.fronts, self.across, forward, backward, self.pivots, x, is_transposed)
        return x.take(self.plan.place)


def eliminate(
    rows: Rows, absorbing: Mask | None = None, discount: float = 1.0, *, sweeps: float = SWEEPS, may_leak: bool = False
) -> Factors | None:
    """Factorise the chain that has one of `rows` for each state, and that stops in the `absorbing` states.

    The result is None if that would take longer than about `sweeps` passes over the rows or more than 2 GB. It is also
    None if some state never stops, or takes so many steps (about 1e280) that underflow could matter, unless the chain
    `may_leak`: then the factors are those of a chain that gives up with the chance `LEAK` in each step.
    """
    plan = plan_elimination(rows, absorbing, sweeps)
    return None if plan is None else factorize(plan, rows, discount, may_leak=may_leak)


def plan_elimination(rows: Rows, absorbing: Mask | None, sweeps: float = SWEEPS) -> Plan | None:
    """The half of `eliminate` that depends only on where the transitions are. None means that it costs too much."""
    absorbing = frozen(np.zeros(rows.n_rows, np.bool_) if absorbing is None else absorbing)
    return make_plan(rows, absorbing, FREE_WORK + sweeps * (len(rows.successors) + rows.n_rows))


def factorize(plan: Plan, rows: Rows, discount: float = 1.0, *, may_leak: bool = False) -> Factors | None:
    """The other half, for rows with some or all of the planned transitions. None means that stopping takes too long."""
    return _factorize(plan, rows, discount, 0.0) or (_factorize(plan, rows, discount, LEAK) if may_leak else None)


def _factorize(plan: Plan, rows: Rows, discount: float, leak: float) -> Factors | None:
    within, across, exits = split_transitions(rows, plan.absorbing, float(discount), plan.component, plan.place)
    exits += leak
    lower, upper, pivots = np.empty(plan.entries), np.empty(plan.entries), np.empty(rows.n_rows)
    if not fill_factors.for_work(rows.n_rows + plan.entries * plan.widest // 5)(
        plan, within, exits, lower, upper, pivots
    ):
        return None
    factors = Factors(plan, across, lower, upper, pivots, len(rows.successors), leak)
    return factors if factors.underflow_error < UNIT_ROUNDOFF else None
