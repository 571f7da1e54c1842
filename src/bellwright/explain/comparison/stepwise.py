"""What a policy loses in each state over a fixed number of steps.

Its distribution is followed forwards, against the best values for the steps that are left.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from bellwright.certify.tolerance import RELATIVE_WIDTH
from bellwright.explain.flow import runs_of
from bellwright.model import Model, Objective, Policy
from bellwright.model.start import start_weights
from bellwright.operators.cpu import CpuBellman
from bellwright.operators.cpu.transposed import TransposedChain
from bellwright.runtime.arrays import Mask, Vector, offsets_of, sums_by

STORED_VALUES = 20_000_000  # a longer horizon's values are worked out again in halves instead of being kept
SHORT_HORIZON = 1000  # up to so many steps, looking whether the values settle would not pay
SETTLED = 8  # times the rounding of a step: values whose changes differ by no more have settled
BATCHED_PAIRS = 30_000  # the steps of a smaller model are worked on together, which spares NumPy's overhead


class Walk:
    """A policy's distribution on its way through the steps, and what it has lost so far in each state."""

    def __init__(self, model: Model, objective: Objective, stopped: Mask) -> None:
        self._dynamics, self._stopped = model.dynamics, stopped
        self._bellman, self._last = _induction(model, objective)
        self._arrivals, self._mass, self._step = TransposedChain(model.dynamics), start_weights(model), 0
        self.contributions = np.zeros(model.n_states)
        self.first_steps = np.full(model.n_states, -1)  # at which the policy's action loses, or -1

    def follow(self, policy: Policy, n_steps: int, most_steps: int) -> bool:
        """Go to the end, unless more than `most_steps` would have to be worked out. Returns whether it got there."""
        unsettled, settled_values = n_steps, self._last
        if n_steps > SHORT_HORIZON:
            unsettled, settled_values = self._settle(min(n_steps, most_steps + 1))
        if unsettled > most_steps:
            return False
        # Before this step the best values only differ by constants, so an action loses the same each time.
        turn, values_ahead = n_steps - unsettled, _backwards(self._back_up, self._last, unsettled)
        batch = max(BATCHED_PAIRS // self._dynamics.n_pairs, 1)
        for steps, now in runs_of(policy, n_steps):
            while (left := min(steps.stop, turn) - self._step) > 0:
                if most_steps <= 0:
                    return False
                count = min(batch, left)
                regrets, drift = self._advance(now, [settled_values] * count)
                most_steps, left = most_steps - count, left - count
                if drift * left <= RELATIVE_WIDTH * self._mass.sum():
                    self._leap(left, regrets)
            while (left := steps.stop - self._step) > 0:
                self._advance(now, list(islice(values_ahead, min(batch, left))))
        return True

    def _advance(self, policy: Policy, values_ahead: list[Vector]) -> tuple[Vector, float]:
        """Take a step for each of these best values. Returns the last step's regrets, and how far it moved the mass."""
        bellman, dynamics, moving = self._bellman, self._dynamics, ~self._stopped
        pairs, weights = policy.support()
        states, rows = dynamics.pair_state[pairs], dynamics.pair_row[pairs]
        leaving, masses = bellman.discount * weights * moving[states], []
        for _ in values_ahead:
            masses.append(self._mass)
            self._mass = self._arrivals.from_rows(sums_by(rows, self._mass[states] * leaving, dynamics.rows.n_rows))
        q = bellman.rewards + bellman.discount * np.array(list(map(bellman.expect, values_ahead)))  # by step and pair
        top = np.maximum.reduceat(q, dynamics.first_pair[:-1], axis=1)
        slips = weights * (top[:, states] - q[:, pairs])
        regrets = np.add.reduceat(slips, offsets_of(np.bincount(states))[:-1], axis=1)
        loses = moving & (regrets > 4 * bellman.rounding.relative * np.abs(top))
        self.contributions += (np.array(masses) * regrets).sum(axis=0, where=loses)
        is_first = (self.first_steps < 0) & loses.any(axis=0)
        self.first_steps[is_first] = self._step + loses[:, is_first].argmax(axis=0)
        self._step += len(masses)
        return np.where(loses[-1], regrets[-1], 0), float(np.abs(self._mass - bellman.discount * masses[-1]).sum())

    def _leap(self, count: int, regrets: Vector) -> None:
        """Over steps in which neither the distribution nor the regrets change."""
        discount = self._bellman.discount
        weight = count if discount == 1 else (1 - discount**count) / (1 - discount)
        self.contributions += weight * self._mass * regrets
        self._mass, self._step = self._mass * discount**count, self._step + count

    def _settle(self, most_steps: int) -> tuple[int, Vector]:
        """With how many steps left, up to so many, one more adds the same to every best value. And the values then."""
        values = self._last
        for count in range(most_steps):
            before, values = values, self._back_up(values)
            change, sizes = values - before, np.abs(values)
            if (np.abs(change - change[sizes.argmin()]) <= SETTLED * self._bellman.rounding.relative * sizes).all():
                return count, before
        return most_steps, values

    def _back_up(self, values: Vector) -> Vector:
        return np.where(self._stopped, self._last, self._bellman.sweep(values).image)


def _induction(model: Model, objective: Objective) -> tuple[CpuBellman, Vector]:
    """The operator to maximise, and the values with no step left."""
    sign = objective.sign(model)
    bellman = CpuBellman(model.dynamics, sign * objective.reward_in(model).per_pair, objective.step_discount)
    return bellman, sign * objective.last_values(model)


def _backwards(back_up: Callable[[Vector], Vector], first: Vector, count: int) -> Iterator[Vector]:
    """The first `count` iterates of `back_up`, the last one first."""
    if count * len(first) <= STORED_VALUES or count == 1:
        iterates = [first] * min(count, 1)
        while len(iterates) < count:
            iterates.append(back_up(iterates[-1]))
        yield from reversed(iterates)
        return
    middle = first
    for _ in range(count // 2):
        middle = back_up(middle)
    yield from _backwards(back_up, middle, count - count // 2)
    yield from _backwards(back_up, first, count // 2)
