"""`T v = max over actions of (r + min over each row's intervals of P (extra + discount * v))`, or the same with max.

Like the plain operator it is monotone, and adding a constant to `v` adds the discount times that to `T v`. The bounds
rest on nothing else. docs/what-if-methods.md derives the rounding error.
"""

from __future__ import annotations

from copy import copy

import numpy as np

from bellwright.model import Dynamics, Policy, Rows
from bellwright.operators.cpu import CpuBellman
from bellwright.operators.intervals.vertices import (
    LEAST_PROBABILITY,
    Intervals,
    Outlook,
    choose_at_vertices,
    expect_at_vertices,
)
from bellwright.operators.protocol import Backup, Operator, Range, Rounding, row_rounding
from bellwright.runtime.arrays import Index, Vector, frozen, offsets_of, sums_by
from bellwright.runtime.rounding import SMALLEST_FLOAT, UNIT_ROUNDOFF, padded, roundings
from bellwright.runtime.threads import balanced_blocks, even_blocks, in_parallel

ROW_COST = 8  # finding a row's vertex takes about as long as this many plain passes over it
SAMPLED_STATES = 200  # enough to tell how close the runners-up usually are


class IntervalBellman(Operator):
    """The rows of `dynamics` lie within the intervals."""

    def __init__(
        self, dynamics: Dynamics, rewards: Vector, discount: float, intervals: Intervals, *, is_pessimistic: bool
    ) -> None:
        self.central = CpuBellman(dynamics, rewards, discount)
        self.dynamics, self.intervals, self.is_pessimistic = dynamics, intervals, is_pessimistic
        self.space, self.discount, self.rewards = self.central.space, self.central.discount, self.central.rewards
        self.entries = ROW_COST * self.central.entries
        self.policy: Policy | None = None
        self.longest_row = longest = dynamics.longest_row
        self.largest_extra = self.space.range(intervals.extras).magnitude if len(intervals.extras) else 0.0
        self._movable = min(1.0, longest * min(float(intervals.above.max()), float(intervals.below.max())))
        self._estimates = self.space.zeros(), np.zeros(len(rewards)), 0.0
        self.row_error = 4 * dynamics.row_error + 8 * UNIT_ROUNDOFF
        self.span_error = padded(2 * dynamics.row_error + (10 * longest + 16) * UNIT_ROUNDOFF)
        self.reward_error = self._error_of_extras()

    @property
    def rounding(self) -> Rounding:
        plain = row_rounding(self.longest_row, self.row_error, self.discount)
        return plain._replace(spread=max(self.discount, 1.0) * self.span_error, absolute=self.reward_error)

    @property
    def reward_range(self) -> Range:
        low, high = self.central.reward_range
        return Range(low - self.largest_extra, high + self.largest_extra)

    @property
    def smallest_reward(self) -> float:
        return self.central.with_rewards(self.earnings).smallest_reward

    @property
    def earnings(self) -> Vector:
        """For each pair, a number that is 0 only if none of its outcomes earns anything."""
        if not len(self.intervals.extras):
            return self.rewards
        return np.abs(self.rewards) + self.dynamics.rows.sums(np.abs(self.intervals.extras))

    def linearize(self, values: Vector, choice: Index) -> CpuBellman:
        return self.at_vertex(values, choice)

    def under(self, policy: Policy | None) -> IntervalBellman:
        """The operator that does not choose actions, but takes or mixes those of a policy."""
        if policy is None:
            return self
        fixed = copy(self)
        fixed.policy = policy
        if self.largest_extra:
            fixed.largest_extra = float(self.largest_extras()[policy.support()[0]].max())
            fixed.reward_error = fixed._error_of_extras()
        if policy.weights is not None:
            first_pair = self.dynamics.first_pair
            actions = int(np.diff(first_pair).max())
            miss = float(np.abs(np.add.reduceat(policy.weights, first_pair[:-1]) - 1).max())
            mixing = (2 * actions + 8) * UNIT_ROUNDOFF + padded(miss)
            fixed.row_error += mixing
            fixed.reward_error += (mixing + 2 * self.span_error) * fixed.largest_reward
            if self.rewards.any():  # their products with the weights may underflow, even where all values are 0
                fixed.reward_error += actions * SMALLEST_FLOAT
        return fixed

    def earning(self, rewards: Vector, extras: Vector) -> IntervalBellman:
        """The same operator with other rewards. Under each central row, the `extras` have the mean 0."""
        intervals = self.intervals._replace(extras=extras)
        other = IntervalBellman(self.dynamics, rewards, self.discount, intervals, is_pessimistic=self.is_pessimistic)
        return other.under(self.policy)

    def shifted(self, base: Vector) -> tuple[IntervalBellman, float]:
        """What the base adds to a row's mean goes to the reward, precisely, and the rest to its outcomes.

        So the rounding is in proportion to how far apart a row's successors are, however large the values.
        """
        rows = self.dynamics.rows
        lengths, ahead = np.diff(rows.offsets), base[rows.successors]
        ahead -= np.repeat(ahead[rows.offsets[:-1]], lengths)
        extras = self.discount * (ahead - np.repeat(rows.sums(rows.probabilities * ahead), lengths))
        if len(self.intervals.extras):
            extras += self.intervals.extras
        shifted = self.earning(self.central.advantages(base), frozen(extras))
        error = self.reward_error + self.central.advantage_rounding(self.space.range(base).magnitude)
        error += self.span_error * float(np.abs(ahead).max()) + roundings(4) * shifted.largest_reward
        return shifted, error

    @property
    def largest_reward(self) -> float:
        """A bound on the size of `T 0`."""
        if self.policy is None:
            best = np.maximum.reduceat(self.rewards, self.dynamics.first_pair[:-1])
        else:
            pairs, weights = self.policy.support()
            best = np.bincount(self.dynamics.pair_state[pairs], weights * np.abs(self.rewards[pairs]))
        return self.space.range(best).magnitude + self.largest_extra

    def backup(self, values: Vector) -> Backup:
        """Apply the operator once."""
        dynamics = self.dynamics
        if self.policy is not None:
            pairs, weights = self.policy.support()
            q = weights * (self.rewards[pairs] + self._expect(values, dynamics.pair_row[pairs]))
            image = sums_by(dynamics.pair_state[pairs], q)
            change = np.nan_to_num(image - values, nan=np.inf, posinf=np.inf, neginf=np.inf)
            return Backup(values, image, self.space.range(change), self.space.range(image), self.policy.choice)
        if dynamics.shared_row is None:
            estimates, headroom = self._ceilings(values)
            blocks = balanced_blocks(dynamics.rows.offsets, dynamics.first_pair)
        else:
            estimates, headroom, blocks = self.expect(values), np.nan, balanced_blocks(dynamics.first_pair)
        image, choice = np.empty(len(values)), np.empty(len(values), np.int32)
        problem = dynamics.rows, self.intervals, self._outlook(values), dynamics.first_pair, self.rewards
        parts = in_parallel(choose_at_vertices, blocks, *problem, estimates, headroom, image, choice)
        residual, extent = Range.around(part[:2] for part in parts), Range.around(part[2:] for part in parts)
        return Backup(values, image, Range(*map(float, residual)), Range(*map(float, extent)), choice)

    def expect(self, values: Vector) -> Vector:
        """What each pair is worth beyond its mean reward."""
        expected, shared_row = self._expect(values, np.arange(self.dynamics.rows.n_rows)), self.dynamics.shared_row
        return expected if shared_row is None else expected[shared_row]

    def at_vertex(self, values: Vector, choice: Index | None = None) -> CpuBellman:
        """The plain operator with the probabilities that these values call for: of these pairs, or of all."""
        dynamics, pairs, weights = self.dynamics, choice, None
        if self.policy is not None:
            pairs, weights = self.policy.support()
        taken, shared_row = np.arange(dynamics.rows.n_rows), dynamics.shared_row
        if pairs is not None:
            taken, shared_row = dynamics.pair_row[pairs], None
        offsets = offsets_of(dynamics.rows.offsets[taken + 1] - dynamics.rows.offsets[taken])
        vertex = Rows(offsets, np.empty(offsets[-1], np.int32), np.empty(offsets[-1]))
        self._expect(values, taken, vertex)
        rewards = self.rewards if pairs is None else self.rewards[pairs]
        if len(self.intervals.extras):
            rewards = rewards + vertex.sums(vertex.probabilities * self.intervals.extras[dynamics.rows.entries(taken)])
        first_pair = dynamics.first_pair if pairs is None else frozen(np.arange(self.space.size + 1, dtype=np.int32))
        if pairs is not None and weights is not None and len(pairs) > self.space.size:
            states = dynamics.pair_state[pairs]
            probabilities = np.maximum(vertex.probabilities * np.repeat(weights, np.diff(offsets)), LEAST_PROBABILITY)
            vertex = Rows(offsets[offsets_of(np.bincount(states))], vertex.successors, probabilities)
            rewards = sums_by(states, weights * rewards)
        longest = int(np.diff(vertex.offsets).max())
        return CpuBellman(
            Dynamics(first_pair, Rows.of(*vertex), shared_row, longest, self.row_error), rewards, self.discount
        )

    def _error_of_extras(self) -> float:
        """It holds even where all values are 0, and the plain rounding allows for no underflow."""
        underflow = self.longest_row * SMALLEST_FLOAT if self.largest_extra else 0.0
        return 6 * self.span_error * self.largest_extra + underflow

    def _ceilings(self, values: Vector) -> tuple[Vector, float]:
        """An estimate for each pair, and how far above it the pair's expected worth can be.

        The estimates are those of the central rows, at earlier values for as long as that lets few more pairs through.
        """
        ahead, (before, estimates, tolerance) = self.discount * values, self._estimates
        extent, change = self.space.range(ahead), self.space.range(ahead - before)
        if not change.span <= tolerance:
            before, estimates, change = ahead, self.central.expect(ahead), Range(0.0, 0.0)
            self._estimates = before, estimates, self._close_margin(estimates)
        luck = 0.0 if self.is_pessimistic else padded(self._movable * (extent.span + 2 * self.largest_extra))
        rounding = 2 * self.row_error * (extent.magnitude + change.magnitude)
        return estimates, change.high + luck + rounding

    def _close_margin(self, estimates: Vector) -> float:
        """So few pairs trail their state's best by less than this that their vertices cost less than a plain sweep."""
        first_pair = self.dynamics.first_pair[self.space.size // 2 :][: SAMPLED_STATES + 1]
        q = self.rewards[first_pair[0] : first_pair[-1]] + estimates[first_pair[0] : first_pair[-1]]
        margins = np.repeat(np.maximum.reduceat(q, first_pair[:-1] - first_pair[0]), np.diff(first_pair)) - q
        rank = len(first_pair) - 1 + len(q) // (2 * ROW_COST)
        return float(np.partition(margins, rank)[rank]) if rank < len(q) else np.inf

    def largest_extras(self) -> Vector:
        """How far from its mean reward the outcomes of each pair earn."""
        if not len(self.intervals.extras):
            return np.zeros(len(self.rewards))
        return np.maximum.reduceat(np.abs(self.intervals.extras), self.dynamics.rows.offsets[:-1])

    def _outlook(self, values: Vector) -> Outlook:
        return Outlook(frozen(values), self.discount, 1.0 if self.is_pessimistic else -1.0, int(self.longest_row))

    def _expect(self, values: Vector, taken: Index, vertex: Rows | None = None) -> Vector:
        rows, expected = self.dynamics.rows, np.empty(len(taken))
        vertex = vertex or Rows(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))
        blocks = even_blocks(len(taken), ROW_COST * len(taken) * len(rows.successors) // rows.n_rows)
        taken = frozen(taken.astype(np.int32, copy=False))
        in_parallel(expect_at_vertices, blocks, rows, self.intervals, self._outlook(values), taken, expected, vertex)
        return expected
