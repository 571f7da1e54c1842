"""The distribution after a number of steps."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any, overload

import numpy as np

from bellwright.certify import Interval
from bellwright.certify import transient as certify
from bellwright.certify.tolerance import RELATIVE_WIDTH, USELESS_WIDTH
from bellwright.chains.balance import stationary_probabilities
from bellwright.chains.continuous import Distributions, distributions_at
from bellwright.chains.results import NEGLIGIBLE, Estimate, Reporter, StateValues, stopped
from bellwright.chains.structure import Classes, check_chain, classes, rows_of, start_of
from bellwright.model import Model
from bellwright.model.errors import check_count
from bellwright.operators.cpu.transposed import TransposedChain
from bellwright.runtime.arrays import offsets_of, owners, positions
from bellwright.runtime.limits import most_sweeps
from bellwright.runtime.rounding import roundings
from bellwright.solvers.driver import Run
from bellwright.solvers.errors import ConvergenceError

# Work is counted in entries of a sparse step.
STEP_OVERHEAD = 2000
PRODUCT_COST = 0.05  # a multiply-add in a dense product
PATIENCE = 2e9  # with more work than this ahead, it pays to look whether the chain has settled
MOST_SQUARED = 4000  # states: dense powers of a larger chain take too much memory
SQUARED_ROWS = 500  # of a dense power, between two looks at the limits
FIRST_STEPS = 64  # before the first look whether it has settled


@overload
def distribution(
    model: Model, steps: float, start: Any = None, *, time_limit: float | None = None, progress: Reporter | None = None
) -> StateValues: ...
@overload
def distribution(
    model: Model,
    steps: Iterable[float],
    start: Any = None,
    *,
    time_limit: float | None = None,
    progress: Reporter | None = None,
) -> Distributions: ...
def distribution(
    model: Model, steps: Any, start: Any = None, *, time_limit: float | None = None, progress: Reporter | None = None
) -> StateValues | Distributions:
    """Find the probability of each state of a chain after this many `steps`, with proven bounds.

    `start` is a state, a dict of probabilities or one probability per state, and by default `model.start`.
    Once the chain has settled, further steps cost nothing, so `steps` may be as large as 1e300.

    With rates, `steps` is a time. It may also be a list of times, which gives a sequence with a result for each.

    It raises `ModelError` if the model has actions to choose from or a start is missing, and `ConvergenceError` if
    rounding would swamp the result before the chain settles. `time_limit` and `progress` are as in `stationary`.
    """
    run = Run.within(time_limit, progress)
    check_chain(model)
    if model.time == "rates" and isinstance(steps, Iterable) and getattr(steps, "shape", None) != ():
        return distributions_at(model, steps, start, run)
    return distribution_of(model, steps, start, run)


def distribution_of(model: Model, steps: float, start: Any, run: Run) -> StateValues:
    if model.time != "steps":
        try:
            return distributions_at(model, [steps], start, run)[0]
        except ConvergenceError as error:
            raise type(error)(error.args[0], error.solution[0]) from None
    steps = check_count(steps, "steps", 0, 1e300)
    walk, found = _Walk(model, start, run), None
    with run.interruptible():
        found = walk.through(steps)
    result = StateValues.of("probability", model.states, found or Estimate.unknown(model.n_states, 1))
    if run.was_interrupted or (found is None and run.stopped):
        raise stopped(result, run)
    if found is None:
        raise ConvergenceError(
            f"the chain has not settled after {walk.taken:,} steps, and rounding would swamp more of them. "
            "Ask for fewer steps, or use long_run.",
            result,
        )
    return result


class _Walk:
    """A distribution that moves by sparse steps or by dense squares."""

    def __init__(self, model: Model, start: Any, run: Run) -> None:
        self.model, self.run, self.chain = model, run, TransposedChain(rows_of(model).as_chain())
        self.values = start_of(model, start).values
        self.least_start = self.values[self.values > 0].min()
        self.roundings, self.taken = float(np.count_nonzero(self.values) + 1), 0

    def through(self, steps: int) -> Estimate | None:
        """The distribution after so many steps, or None if time runs out or rounding would swamp it."""
        left = steps
        while left and (self._cost(left) > PATIENCE or self._width(left) > RELATIVE_WIDTH):
            stride = min(left, max(FIRST_STEPS, self.taken))
            if self._width(stride) > USELESS_WIDTH or not self._advance(stride):
                return None
            left -= stride
            if left and (limit := self._limit(left)):
                return limit
        return Estimate(self.values, self._bounds()) if self._advance(left) else None

    def _advance(self, steps: int) -> bool:
        """Whether there was time for it."""
        self.roundings, self.taken = self._roundings_after(steps), self.taken + steps
        self.run.rounds += 1
        if self._squares(steps):
            return self._by_squaring(steps)
        at_once = most_sweeps(self.chain.entries + STEP_OVERHEAD)
        for done in range(0, steps, at_once):
            if not self.run.seconds_left():
                return False
            self.values = self.chain(self.values, min(at_once, steps - done))
        return True

    def _by_squaring(self, steps: int) -> bool:
        n, (offsets, sources, weights) = self.chain.size, self.chain.columns
        power = np.bincount(sources * np.int64(n) + owners(offsets), weights, n * n).reshape(n, n)
        square = np.empty_like(power)
        while steps:
            if steps & 1:
                self.values = self.values @ power
            steps >>= 1
            for first in range(0, n if steps else 0, SQUARED_ROWS):
                if not self.run.seconds_left():
                    return False
                np.matmul(power[first : first + SQUARED_ROWS], power, out=square[first : first + SQUARED_ROWS])
            power, square = square, power
        return True

    def _bounds(self) -> Interval:
        return certify.after_steps(
            self.chain, self.values, least_start=self.least_start, steps=self.taken, count=self.roundings
        )

    def _limit(self, steps: int) -> Estimate | None:
        """The distribution `steps` steps on, if the present one is close to one that only goes round in cycles."""
        near, later = self._cycled(0), self._cycled(steps)
        bounds = certify.once_settled(self._bounds(), near.bounds, later.bounds, NEGLIGIBLE)
        return None if bounds is None else Estimate(later.values, bounds)

    def _cycled(self, steps: int) -> Estimate:
        """The limit that has the present mass in each phase of each recurrent class, `steps` steps on."""
        found = self._classes
        states = positions(found.recurrent_states)
        number, depth = found.of_state[states], found.depths[states]
        first, period = offsets_of(found.periods)[number], found.periods[number]
        masses = np.bincount(first + depth % period, self.values[states], int(found.periods.sum()))
        lengths, which = np.unique(period, return_inverse=True)
        turn = np.array([steps % length for length in lengths.tolist()])[which]
        scale = period * masses[first + (depth - turn) % period]
        values, bounds = self._stationary.take(states)
        result = Estimate.exact(np.zeros(len(self.values)))
        result.put(states, Estimate(values * scale, bounds.times(Interval.exact(scale).rounded(1))))
        return result

    @cached_property
    def _classes(self) -> Classes:
        return classes(self.model)

    @cached_property
    def _stationary(self) -> Estimate:
        return stationary_probabilities(self._classes, self._classes.is_recurrent, self.run)

    def _width(self, steps: int) -> float:
        """The relative width of the bounds after so many more."""
        return 2 * roundings(self._roundings_after(steps))

    def _roundings_after(self, steps: int) -> float:
        longest_row = self.model.dynamics.longest_row
        each = certify.roundings_per_step(self.chain.size, longest_row, by_squaring=self._squares(steps))
        return self.roundings + float(steps) * each

    def _cost(self, steps: int) -> float:
        return min(self._sparse_cost(steps), self._dense_cost(steps))

    def _squares(self, steps: int) -> bool:
        return self._dense_cost(steps) < self._sparse_cost(steps)

    def _sparse_cost(self, steps: int) -> float:
        return float(steps) * (self.chain.entries + STEP_OVERHEAD)

    def _dense_cost(self, steps: int) -> float:
        n = self.chain.size
        return steps.bit_length() * (PRODUCT_COST * n**3 + n**2 + STEP_OVERHEAD) if n <= MOST_SQUARED else np.inf
