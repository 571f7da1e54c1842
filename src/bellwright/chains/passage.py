"""The expected visits to each state before a chain stops or settles, and so where it ends."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from bellwright.certify import transient as certify
from bellwright.chains.balance import StationarySolver
from bellwright.chains.results import NEGLIGIBLE, Estimate, first_accurate
from bellwright.chains.structure import Classes, start_of
from bellwright.graph.search import breadth_first
from bellwright.linear.elimination import SWEEPS, eliminate
from bellwright.model import Rows
from bellwright.operators.cpu.transposed import TransposedChain
from bellwright.runtime.arrays import Index, Mask, Vector, positions, sums_by
from bellwright.runtime.limits import Limits
from bellwright.solvers.driver import Run

SMALL_CHAIN = 30_000  # entries: up to here elimination goes first, since even giving up takes no time
SERIES_STEPS = 1000  # a discount that leaves nothing after so many makes plain steps the quickest of the slow methods
TOO_SLOW = (
    "the visits cannot be bounded: the chain takes too many steps to settle for iteration, and is too large or too "
    "extreme for elimination. Merge states that are almost never left."
)


class TransientAnalysis:
    """What a chain does from one start until it settles. Where it ends and what it visits come from one solve."""

    def __init__(self, found: Classes, start: Any, run: Run) -> None:
        self.classes, self.run, self._start = found, run, start_of(found.model, start)

    @cached_property
    def endings(self) -> Estimate:
        """The probability of ending in each class."""
        found = self.classes
        is_possible = np.zeros(len(found), np.bool_)
        is_possible[found.of_state[self._recurring]] = True
        if is_possible.sum() == 1:
            return Estimate.exact(is_possible.astype(np.float64))
        states = positions(found.recurrent_states)
        (values, bounds), number = self._until_settled.take(states), found.of_state[states]
        return found.in_time(Estimate(sums_by(number, values, len(found)), bounds.sums(number, len(found)).capped()))

    @property
    def visits(self) -> Estimate:
        """The expected visits to each state, or with rates or durations the time in it."""
        counts = self.classes.in_time(self._until_settled, are_steps=True).copy()
        counts.put(self._recurring, np.inf)
        return counts

    @cached_property
    def _recurring(self) -> Index:
        """The recurrent states that can be reached."""
        reached: Index = breadth_first(self.classes.rows, positions(self._start.values > 0))[0]
        return reached[self.classes.recurrent_states[reached]]

    @cached_property
    def _until_settled(self) -> Estimate:
        return visits_until(self.classes.rows, self.classes.recurrent_states, self._start, 1.0, self.run)


def visits_until(rows: Rows, stops: Mask, start: Estimate, discount: float, run: Run) -> Estimate:
    """Expected discounted visits. Each state in `stops` gets the probability that the chain stops there.

    At discount 1, every state must be able to reach one of those.
    """
    support = positions(start.values > 0)
    if discount == 0 or stops[support].all():
        return start.copy()
    states = positions(breadth_first(rows, support, stops=stops)[1] >= 0)
    attempts = _attempts(rows, stops, start.values, discount, states=states, limits=run)
    result = Estimate.exact(np.zeros(rows.n_rows))
    result.put(states, first_accurate(attempts, Estimate.unknown(len(states)), run))
    # The rounding of the start, and of scaling it in the chain that restarts.
    return Estimate(result.values, result.bounds.rounded(2 * len(support) + 2))


def _attempts(
    rows: Rows, stops: Mask, start: Vector, discount: float, *, states: Index, limits: Limits
) -> Iterator[Estimate | None]:
    """The visits to `states`, which are all that the start leads to."""
    idle = np.ones(len(stops), np.bool_)
    idle[states] = stops[states]

    def by_elimination(sweeps: float) -> Estimate | None:
        if (factors := eliminate(rows, idle, discount, sweeps=sweeps, limits=limits)) is None:
            return None
        return Estimate(*certify.by_elimination(factors, start, transposed=True)).take(states)

    def per_run(shares: Estimate | None) -> Estimate | None:
        if shares is None:
            return None
        with np.errstate(all="ignore"):
            return Estimate(shares.values[:-1] / shares.values[-1], certify.visits_per_run(shares.bounds, restarting))

    if len(rows.successors) <= SMALL_CHAIN:
        yield by_elimination(SWEEPS)
    restarting = certify.restarting_chain(rows, stops, start, discount)
    is_whole = len(states) == rows.n_rows
    entered = restarting if is_whole else restarting.as_chain().restrict(np.append(states, rows.n_rows)).rows
    solver = StationarySolver(entered, limits)
    yield per_run(solver.by_sweeps())
    if discount**SERIES_STEPS < NEGLIGIBLE * (1 - discount) / 2 and not stops.any():
        yield _by_series(rows, start, discount, limits).take(states)
    if len(rows.successors) > SMALL_CHAIN:
        yield by_elimination(SWEEPS)
    yield from map(per_run, solver.by_slower_methods())
    yield by_elimination(np.inf)


def _by_series(rows: Rows, start: Vector, discount: float, limits: Limits) -> Estimate:
    """Add up the discounted distributions, until all later ones are negligible together."""
    needed = math.ceil(math.log(NEGLIGIBLE * (1 - discount) / 4, discount))
    chain, term, total, steps = TransposedChain(rows.as_chain()), start, start.copy(), 0
    while steps < needed and limits.seconds_left():
        term = chain(term)
        term *= discount
        total += term
        steps += 1
    return Estimate(total, certify.of_series(total, discount, steps))
