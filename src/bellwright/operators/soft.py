"""`T v = t log sum over actions of exp((r + discount * P v) / t)`: a soft maximum at the temperature `t`.

Like the plain operator it is monotone, and adding a constant to `v` adds the discount times that to `T v`. The bounds
rest on nothing else. docs/soft-methods.md derives the rounding error.
"""

from __future__ import annotations

import math

import numpy as np

from bellwright.model import Dynamics, Rows
from bellwright.model.mixing import mixed
from bellwright.operators.cpu import CpuBellman
from bellwright.operators.cpu.bellman import merged
from bellwright.operators.cpu.sweeps import NO_RANGES, Ranges, row_dot, widened
from bellwright.operators.protocol import Backup, Backups, Operator, Range, Rounding
from bellwright.runtime.arrays import Index, Vector, frozen, positions
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.rounding import SMALLEST_FLOAT, roundings
from bellwright.runtime.threads import even_blocks, in_parallel

LIBRARY_ROUNDINGS = 8  # exp, log and log1p are taken to be right to 4 units in the last place
EXP_COST = 8  # of an exponential, in entries of a sweep
UNDERFLOW = -746.0  # below this an exponential is 0, which the library is slow to find
NEGLIGIBLE = 1e-20  # an action that is rarer changes no digit of its state's value, and is left out of a chain


class SoftBellman(Operator):
    """The soft maximum over the pairs of `hard`."""

    def __init__(self, hard: CpuBellman, temperature: float) -> None:
        self.hard, self.temperature = hard, temperature
        self.space, self.discount = hard.space, hard.discount
        self.entries = hard.entries + EXP_COST * len(hard.rewards)
        self._blocks = even_blocks(self.space.size, EXP_COST * len(hard.rewards))
        self._latest: Backup | None = None
        first_pair, (relative, underflow, *_) = hard.dynamics.first_pair, hard.rounding
        most_actions = int((first_pair[1:] - first_pair[:-1]).max())
        self._most_bonus = temperature * math.log(most_actions)  # over the hard maximum
        of_sum = temperature * roundings(most_actions + LIBRARY_ROUNDINGS)
        of_bonus = self._most_bonus * (roundings(LIBRARY_ROUNDINGS + 12) + relative)
        self._rounding = Rounding(relative + roundings(2), underflow, absolute=of_sum + of_bonus + 4 * SMALLEST_FLOAT)

    @property
    def rounding(self) -> Rounding:
        return self._rounding

    @property
    def reward_range(self) -> Range:
        low, high = self.hard.reward_range
        return Range(low, high + self._most_bonus)

    @property
    def smallest_reward(self) -> float:
        return min(self.hard.smallest_reward, self.temperature)

    def backup(self, values: Vector) -> Backup:
        hard, values = self.hard, frozen(values)
        logs, image, choice = hard.expect(values), np.empty(len(values)), np.empty(len(values), np.int32)
        problem = hard.dynamics.first_pair, hard.rewards, self.discount, self.temperature
        parts = in_parallel(_soft_sweep, self._blocks, *problem, values, logs, image, choice)
        self._latest = Backup(values, image, *merged(parts), choice, logs)
        return self._latest

    def backups(self, values: Vector, count: int) -> Backups | None:
        if len(self._blocks) > 1:
            return None
        dynamics, each = self.hard.dynamics, np.empty((count + 1, len(values)))
        each[0], ranges, offsets = values, np.empty((count, 4)), np.empty((count, len(values)), np.int32)
        problem = dynamics.first_pair, dynamics.pair_row, dynamics.rows, self.hard.rewards, self.discount
        _sweep_repeatedly.for_work(count * self.entries)(*problem, self.temperature, each, ranges, offsets)
        return Backups(each[-1], ranges, offsets, each[:-1])

    def linearize(self, values: Vector, choice: Index) -> CpuBellman:
        """The chain of the logit policy at these values, with its entropy among the rewards."""
        latest = self._latest
        logs = (latest if latest is not None and latest.values is values else self.backup(values)).log_weights
        assert logs is not None
        weights = np.exp(logs)
        chain, pairs, per_state = mixture(self.hard.dynamics, weights)
        earned = weights[pairs] * (self.hard.rewards[pairs] - self.temperature * logs[pairs])
        return CpuBellman(chain, np.add.reduceat(earned, per_state[:-1]), self.discount)

    def shifted(self, base: Vector) -> tuple[SoftBellman, float]:
        hard = self.hard.with_rewards(self.hard.advantages(base))
        return SoftBellman(hard, self.temperature), hard.advantage_rounding(self.space.range(base).magnitude)


def mixture(dynamics: Dynamics, weights: Vector) -> tuple[Dynamics, Index, Index]:
    """The chain that takes each pair with this probability, the pairs that count, and where each state's start."""
    pairs = positions(weights > NEGLIGIBLE).astype(np.int32)
    per_state = pairs.searchsorted(dynamics.first_pair).astype(np.int32)
    return mixed(dynamics, pairs, weights[pairs], per_state), pairs, per_state


@helper
def expect_pairs(pair_row: Index, rows: Rows, values: Vector, of_rows: Vector, of_pairs: Vector) -> None:
    """Write the expected next value of each row, and of each pair."""
    for row in range(len(of_rows)):
        of_rows[row] = row_dot(rows, np.uint64(row), values)
    for pair in range(len(of_pairs)):
        of_pairs[pair] = of_rows[pair_row[pair]]


@helper
def soft_maximum(
    first: np.uint64, stop: np.uint64, rewards: Vector, discount: float, temperature: float, logs: Vector
) -> tuple[float, np.uint64]:
    """That of one state's pairs, and the best of them. Their expected values in `logs` become log probabilities."""
    best, chosen = -np.inf, first
    for pair in range(first, stop):
        q = logs[pair] = rewards[pair] + discount * logs[pair]
        chosen = np.uint64(pair) if q > best else chosen
        best = q if q > best else best
    others = 0.0  # without the best pair's 1, which would round a tiny sum away
    for pair in range(first, stop):
        gap = logs[pair] = (logs[pair] - best) / temperature
        if pair != chosen and gap > UNDERFLOW:
            others += math.exp(gap)
    log_sum = math.log1p(others)
    for pair in range(first, stop):
        logs[pair] -= log_sum
    return best + temperature * log_sum, chosen


@kernel
def _soft_sweep(
    start: int,
    stop: int,
    first_pair: Index,
    rewards: Vector,
    discount: float,
    temperature: float,
    values: Vector,
    logs: Vector,
    image: Vector,
    choice: Index,
) -> Ranges:
    ranges = NO_RANGES
    for state in range(start, stop):
        first, last = np.uint64(first_pair[state]), np.uint64(first_pair[state + 1])
        image[state], choice[state] = soft_maximum(first, last, rewards, discount, temperature, logs)
        ranges = widened(ranges, values[state], image[state])
    return ranges


@kernel
def _sweep_repeatedly(
    first_pair: Index,
    pair_row: Index,
    rows: Rows,
    rewards: Vector,
    discount: float,
    temperature: float,
    each: Vector,
    each_ranges: Vector,
    offsets: Index,
) -> None:
    """Make each row of `each` the image of the one before."""
    expected, logs = np.empty(len(rows.offsets) - 1), np.empty(len(rewards))
    for sweep in range(len(each_ranges)):
        values, image, ranges = each[sweep], each[sweep + 1], NO_RANGES
        expect_pairs(pair_row, rows, values, expected, logs)
        for state in range(len(values)):
            first, stop = np.uint64(first_pair[state]), np.uint64(first_pair[state + 1])
            image[state], chosen = soft_maximum(first, stop, rewards, discount, temperature, logs)
            offsets[sweep, state], ranges = chosen - first, widened(ranges, values[state], image[state])
        for i in range(4):
            each_ranges[sweep, i] = ranges[i]
