"""The factors of `I - discount * P`, and the error of the solutions that they give."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bellwright.linear.elimination.arithmetic import Weights, fill_factors, split_transitions, substitute
from bellwright.linear.elimination.check import FaultyElimination, check_solution
from bellwright.linear.elimination.fronts import Plan, make_plan
from bellwright.model import Rows
from bellwright.runtime.arrays import Index, Mask, Vector, frozen
from bellwright.runtime.limits import UNLIMITED, Limits, stoppably
from bellwright.runtime.rounding import SMALLEST_NORMAL, UNIT_ROUNDOFF, roundings

SWEEPS = 2000  # enough for a grid of a million states; a larger default would take longer to give up
FREE_WORK = 2e6  # entries of a sweep that pass unnoticed
KILLING_RATE = 1e-250  # a chance of giving up in each step that keeps every count of steps within floating point
LONG_WORK = 2_000_000  # with less, the factors are done before anyone could want to stop them
SHARED_PLANS = 4  # more would serve more policies, and hold more memory

_shared_plans: ContextVar[deque[tuple[tuple[Index, ...], float, Plan | None]] | None] = ContextVar(
    "plans", default=None
)


class Solved(NamedTuple):
    values: Vector
    error: Vector  # how far each can be from the exact one: infinite after an overflow
    sizes: Vector  # the result for `abs(b)`


@dataclass(frozen=True, eq=False)
class Factors:
    """Solves `x = b + discount * P x`, where absorbing states have empty rows and the others sum to exactly 1."""

    plan: Plan
    across: Weights
    lower: Vector
    upper: Vector
    pivots: Vector
    rows: Rows
    discount: float
    killing: float  # the rate that was added to the diagonal

    def bounded(self, b: Vector, *, transposed: bool = False) -> Solved:
        """A solve for a bound to rest on. Its error comes from the count of roundings, and it is checked for faults.

        Both checks follow from that error, so no correct solve fails them, however stiff the chain. They prove nothing.
        """
        b, solve = np.asarray(b, np.float64), self.solve_transposed if transposed else self.solve
        values = solve(b)
        sizes = values if b.min() >= 0 else 0.0 - values
        if b.min() < 0 < b.max():
            sizes = solve(np.abs(b))
        error = self.error(sizes, transposed=transposed)
        if error[0] != np.inf:
            equations = self.rows, self.plan.absorbing, self.discount, self._stopping
            check_solution(*equations, b=b, x=values, error=error, transposed=transposed)
            if not self._always_stops:
                raise FaultyElimination
        return Solved(values, error, sizes)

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
        return roundings(16 * self.plan.entries + 8 * len(self.rows.successors) + 24 * len(self.pivots))

    @cached_property
    def underflow_error(self) -> float:
        """What underflow can add to the error of an entry, for each unit of the size of the result."""
        operations = (self.plan.widest + 8) * (self.plan.entries + len(self.rows.successors) + len(self.pivots))
        return 64 * operations * SMALLEST_NORMAL * float(self.steps.max())

    @cached_property
    def steps(self) -> Vector:
        """The result for `b = 1`."""
        return frozen(self.solve(np.ones(len(self.pivots))))

    @property
    def _stopping(self) -> Vector:
        return np.where(self.plan.absorbing, 1.0, 1 - self.discount) + self.killing

    @cached_property
    def _always_stops(self) -> bool:
        """Whether the factors give each state the probability 1 of stopping, which tests them however stiff it is."""
        chance = self.solve(self._stopping)
        return bool(np.abs(chance - 1).max() <= 2 * (self.relative_error + UNIT_ROUNDOFF))

    def _substitute(self, b: Vector, forward: Vector, backward: Vector, is_transposed: bool) -> Vector:
        x = np.asarray(b, np.float64).take(self.plan.order)
        substitute(self.plan.fronts, self.across, forward, backward, self.pivots, x, is_transposed)
        return x.take(self.plan.place)


def eliminate(
    rows: Rows,
    absorbing: Mask | None = None,
    discount: float = 1.0,
    *,
    sweeps: float = SWEEPS,
    may_kill: bool = False,
    limits: Limits = UNLIMITED,
) -> Factors | None:
    """Factorise the chain that has one of `rows` for each state, and that stops in the `absorbing` states.

    The result is None if that would take longer than about `sweeps` passes over the rows, or more than 2 GB, or if time
    runs out. It is also None if some state never stops, or takes so many steps (about 1e280) that underflow could
    matter, unless it `may_kill` the chain: then the factors are those of one that is killed at the `KILLING_RATE`.
    """
    plan = plan_elimination(rows, absorbing, sweeps, limits=limits)
    return None if plan is None else factorize(plan, rows, discount, may_kill=may_kill, limits=limits)


def plan_elimination(
    rows: Rows, absorbing: Mask | None, sweeps: float = SWEEPS, *, limits: Limits = UNLIMITED
) -> Plan | None:
    """The half of `eliminate` that depends only on where the transitions are."""
    absorbing = frozen(np.zeros(rows.n_rows, np.bool_) if absorbing is None else absorbing)
    budget, pattern = FREE_WORK + sweeps * (len(rows.successors) + rows.n_rows), (*rows[:2], absorbing)
    for known, its_budget, plan in (shared := _shared_plans.get()) or ():
        if its_budget == budget and all(map(np.array_equal, known, pattern)):
            return plan
    plan = make_plan(rows, absorbing, budget, limits)
    if shared is not None and limits.seconds_left():
        shared.appendleft((pattern, budget, plan))
    return plan


@contextmanager
def sharing_plans() -> Iterator[None]:
    """Within the block, a chain that has the transitions of a recent one gets its plan, as draws of one model do."""
    token = _shared_plans.set(deque(maxlen=SHARED_PLANS))
    try:
        yield
    finally:
        _shared_plans.reset(token)


def factorize(
    plan: Plan, rows: Rows, discount: float = 1.0, *, may_kill: bool = False, limits: Limits = UNLIMITED
) -> Factors | None:
    """The other half, for rows with some or all of the planned transitions."""
    factors = _factorize(plan, rows, float(discount), 0.0, limits)
    return _factorize(plan, rows, float(discount), KILLING_RATE, limits) if factors is None and may_kill else factors


def _factorize(plan: Plan, rows: Rows, discount: float, killing: float, limits: Limits) -> Factors | None:
    within, across, exits = split_transitions(rows, plan.absorbing, discount, plan.component, plan.place)
    exits += killing
    lower, upper, pivots = np.empty(plan.entries), np.empty(plan.entries), np.empty(rows.n_rows)
    work = rows.n_rows + plan.entries * plan.widest // 5
    fill = partial(fill_factors.for_work(work), plan, within, exits, lower, upper, pivots)
    if not stoppably(fill, limits, is_long=work > LONG_WORK):
        return None
    factors = Factors(plan, across, lower, upper, pivots, rows, discount, killing)
    return factors if factors.underflow_error < UNIT_ROUNDOFF else None
