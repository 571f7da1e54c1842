"""The distribution after a number of steps."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from bellwright.certify.tolerance import RELATIVE_WIDTH, USELESS_WIDTH
from bellwright.chains.enclosure import TINY, Enclosure
from bellwright.chains.inflow import ROUNDINGS, Inflow
from bellwright.chains.recurrent import stationary_probabilities
from bellwright.chains.results import NEGLIGIBLE, StateValues
from bellwright.chains.structure import Classes, classes, rows_of, start_of
from bellwright.model import Model
from bellwright.model.errors import check_count
from bellwright.runtime.arrays import Vector, offsets_of, owners, positions
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers.errors import ConvergenceError

# Work is counted in entries of a sparse step.
STEP_OVERHEAD = 2000
PRODUCT_COST = 0.05  # a multiply-add in a dense product
PATIENCE = 2e9  # with more work than this ahead, it pays to look whether the chain has settled
MOST_SQUARED = 4000  # states: dense powers of a larger chain take too much memory
FIRST_STEPS = 64


def distribution(model: Model, steps: int, start: Any = None) -> StateValues:
    """Find the probability of each state of a chain after this many `steps`, with proven bounds.

    `start` is a state, a dict of probabilities or one probability per state, and by default `model.start`.
    Once the chain has settled, further steps cost nothing, so `steps` may be as large as 1e300.

    It raises `ModelError` if the model has actions to choose from or a start is missing, and `ConvergenceError` if
    rounding would swamp the result before the chain settles.
    """
    steps = check_count(steps, "steps", 0, 1e300)
    walk, left = _Walk(model, start), steps
    while left and (walk.cost(left) > PATIENCE or 2 * UNIT_ROUNDOFF * walk.roundings_after(left) > RELATIVE_WIDTH):
        stride = min(left, max(FIRST_STEPS, steps - left))
        if 2 * UNIT_ROUNDOFF * walk.roundings_after(stride) > USELESS_WIDTH:
            raise ConvergenceError(
                f"the chain has not settled after {steps - left:,} steps, and rounding would swamp more of them. "
                "Ask for fewer steps, or use long_run.",
                StateValues.of("probability", model.states, Enclosure.unknown(model.n_states).capped()),
            )
        walk.advance(stride)
        left -= stride
        if left and (limit := walk.limit(left)) is not None:
            return StateValues.of("probability", model.states, limit)
    walk.advance(left)
    return StateValues.of("probability", model.states, walk.enclosure())


class _Walk:
    """A distribution that moves by sparse steps or by dense squares. Only non-negative numbers are ever added."""

    def __init__(self, model: Model, start: Any) -> None:
        self.model, self.inflow = model, Inflow(rows_of(model))
        self.values = start_of(model, start).values
        self.least_start = self.values[self.values > 0].min()
        self.roundings, self.taken = float(np.count_nonzero(self.values) + 1), 0

    def cost(self, steps: int) -> float:
        return min(self._sparse_cost(steps), self._dense_cost(steps))

    def roundings_after(self, steps: int) -> float:
        # Squaring doubles the roundings so far and adds those of a sum over all states.
        each = ROUNDINGS + (2 * self.inflow.size + self.model.dynamics.longest_row if self._squares(steps) else 0)
        return self.roundings + float(steps) * each

    def advance(self, steps: int) -> None:
        self.roundings, self.taken = self.roundings_after(steps), self.taken + steps
        if not self._squares(steps):
            self.values = self.inflow(self.values, steps)
            return
        n, (offsets, sources, weights) = self.inflow.size, self.inflow.columns
        power = np.bincount(sources * np.int64(n) + owners(offsets), weights, n * n).reshape(n, n)
        while steps:
            if steps & 1:
                self.values = self.values @ power
            if steps := steps >> 1:
                power = power @ power

    def enclosure(self) -> Enclosure:
        may_underflow = self.least_start * self.inflow.columns.probabilities.min() ** float(self.taken) < TINY
        underflow = TINY * self.taken * (self.inflow.entries + self.inflow.size**2) * may_underflow
        return Enclosure.around(self.values, underflow).rounded(self.roundings).capped()

    def limit(self, steps: int) -> Enclosure | None:
        """The distribution `steps` steps on, if the present one is close to one that only goes round in cycles.

        Steps keep order and mass. So if the two are now within a ratio, but for a little mass, they stay so for ever.
        """
        found, now = self._classes, self.enclosure()
        states = positions(found.recurrent_states)
        number, depth = found.of_state[states], found.depths[states]
        first, period = offsets_of(found.periods)[number], found.periods[number]
        masses = np.bincount(first + depth % period, now.values[states], int(found.periods.sum()))

        def cycled(steps: int) -> Enclosure:
            lengths, which = np.unique(period, return_inverse=True)
            turn = np.array([steps % length for length in lengths.tolist()])[which]
            scale = Enclosure.exact(period * masses[first + (depth - turn) % period]).rounded(1)
            result = Enclosure.exact(np.zeros(len(now.values)))
            result.put(states, self._stationary.take(states).times(scale))
            return result

        near = cycled(0)
        noise = float((now.upper - now.lower).sum() + (near.upper - near.lower).sum())
        if not 5 * noise <= USELESS_WIDTH:
            return None
        least, most = np.array([1 - 2 * noise]), np.array([1 + 2 * noise])
        excess = _beyond(now.upper, near.times(Enclosure.exact(most)).lower)
        deficit = _beyond(near.times(Enclosure.exact(least)).upper, now.lower)
        # No number of steps mends what the limit's own bounds leave open.
        if excess + deficit > NEGLIGIBLE / 2 + 2 * _beyond(near.upper, near.lower * most):
            return None
        values, lower, upper = cycled(steps).times(Enclosure(np.ones(1), least, most))
        return Enclosure(values, lower - deficit, upper + excess).rounded(1).capped()

    @cached_property
    def _classes(self) -> Classes:
        return classes(self.model)

    @cached_property
    def _stationary(self) -> Enclosure:
        return stationary_probabilities(self._classes, self._classes.is_recurrent)

    def _squares(self, steps: int) -> bool:
        return self._dense_cost(steps) < self._sparse_cost(steps)

    def _sparse_cost(self, steps: int) -> float:
        return float(steps) * (self.inflow.entries + STEP_OVERHEAD)

    def _dense_cost(self, steps: int) -> float:
        n = self.inflow.size
        return steps.bit_length() * (PRODUCT_COST * n**3 + n**2 + STEP_OVERHEAD) if n <= MOST_SQUARED else np.inf


def _beyond(mass: Vector, limit: Vector) -> float:
    """At least the total by which `mass` exceeds `limit`."""
    return float(np.maximum(mass - limit, 0).sum()) * (1 + RELATIVE_WIDTH)
