"""Backups whose discount differs by state, and those of many small steps in one call."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.model import Dynamics, Rows
from bellwright.operators.cpu import CpuBellman
from bellwright.operators.cpu.sweeps import NO_RANGES, best_pair, widened
from bellwright.operators.protocol import Backup, Bellman, Operator, Range, Rounding, row_rounding
from bellwright.runtime.arrays import Index, Vector, first_greatest, frozen
from bellwright.runtime.jit import kernel


class StateDiscounted(Operator):
    """`T v(s) = max of r + discounts[s] * P v`, for backward induction alone.

    Its `discount` is the largest, so adding `c` to `v` adds no more than `discount * c`, but may add less.
    """

    def __init__(self, bellman: CpuBellman, discounts: Vector) -> None:
        self.bellman, self._discounts = bellman, discounts[bellman.dynamics.pair_state]
        self.space, self.entries, self.discount = bellman.space, bellman.entries, float(discounts.max())

    @property
    def rounding(self) -> Rounding:
        return row_rounding(self.bellman.longest_row, self.bellman.row_error, self.discount)

    @property
    def reward_range(self) -> Range:
        return self.bellman.reward_range

    @property
    def smallest_reward(self) -> float:
        return self.bellman.smallest_reward

    def backup(self, values: Vector) -> Backup:
        bellman, space = self.bellman, self.space
        q = bellman.rewards + self._discounts * bellman.expect(values)
        choice = first_greatest(bellman.dynamics.first_pair, q)
        return Backup(values, q[choice], space.range(q[choice] - values), space.range(q[choice]), choice)

    def linearize(self, values: Vector, choice: Index) -> Bellman:
        raise TypeError("a discount by state leaves no chain with one discount")


class Stack(NamedTuple):
    """Consecutive steps of a small model, unrolled."""

    dynamics: Dynamics
    rewards: Vector  # for each pair of the steps: minus infinity bars one
    discounts: Vector  # by step and state

    def backups(self, values: Vector) -> tuple[Vector, Vector, Index]:
        """The values before the first step, and a row of ranges and of offsets of choices for each, the last first."""
        count, n_states = self.discounts.shape
        every, ranges = np.empty((count + 1) * n_states), np.empty((count, 4))
        every[-n_states:], offsets = values, np.empty((count, n_states), np.int32)
        storage = self.dynamics.first_pair, self.dynamics.rows
        _sweep_backwards(*storage, frozen(self.rewards), self.discounts.flatten(), every, ranges, offsets)
        return every[:n_states].copy(), ranges, offsets


@kernel
def _sweep_backwards(
    first_pair: Index,
    rows: Rows,
    rewards: Vector,
    discounts: Vector,
    values: Vector,
    each_ranges: Vector,
    offsets: Index,
) -> None:
    count, n_states = offsets.shape
    for done in range(count):
        ranges, first = NO_RANGES, (count - 1 - done) * n_states
        for state in range(first, first + n_states):
            best, chosen = best_pair(np.uint64(state), first_pair, None, rows, rewards, discounts[state], values, None)
            values[state], offsets[done, state - first] = best, np.int64(chosen) - first_pair[state]
            ranges = widened(ranges, values[state + n_states], best)
        for i in range(4):
            each_ranges[done, i] = ranges[i]
