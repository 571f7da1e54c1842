"""The equation `v = max over actions of (r + P v)`, and how far a vector is from solving it, pair by pair."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bellwright.certify import tolerance
from bellwright.graph.quotient import SINK
from bellwright.model import Dynamics, Rows
from bellwright.operators.cpu import CpuBellman
from bellwright.runtime.arrays import Index, Vector, frozen
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.runtime.threads import balanced_blocks, in_parallel

UNDERFLOW = 2.0**-1022  # more than all the products of a row can lose to it
VANISHING = 1e-280  # a value this close to underflow needs no digits of its own


class Advantages(NamedTuple):
    """`r + P v - v` for each pair."""

    estimate: Vector
    doubt: Vector  # a bound on its error, with room for adding the two
    size: Vector  # how much it could change if each reward and value changed by its own size
    choice: Index  # the pair of each state that is proven to gain most
    residual: float  # the largest share of its size by which a chosen pair is proven to gain or lose


class Equation(NamedTuple):
    """The exact rewards and probabilities may differ from the stored ones by the errors given."""

    dynamics: Dynamics
    rewards: Vector
    reward_error: Vector | None = None
    row_error: float = 0.0  # of each probability, as a share of itself

    @property
    def is_chain(self) -> bool:
        return self.dynamics.n_pairs == self.dynamics.n_states

    @property
    def is_exact(self) -> bool:
        return self.reward_error is None and not self.row_error

    @property
    def elimination_error(self) -> float:
        """By what share `row_error` can change the expected visits to a state: see the lemma in docs/elimination.md."""
        return math.expm1(4.1 * self.dynamics.n_states * self.row_error)

    def remainder(self, values: Vector) -> Equation:
        """The equation of what these values lack. Its rewards are their advantages, in twice the precision."""
        gain, doubt, *_ = self.advantages(values)
        if self.is_exact:
            bellman = CpuBellman(self.dynamics, self.rewards, 1.0)
            finer = bellman.advantages(values)
            finer_doubt = 4 * UNIT_ROUNDOFF * np.abs(finer) + bellman.advantage_rounding(np.abs(values).max())
            gain, doubt = np.where(finer_doubt < doubt, finer, gain), np.fmin(finer_doubt, doubt)
        return self._replace(rewards=gain, reward_error=doubt)

    def advantages(self, values: Vector) -> Advantages:
        """Sums of differences between values, so that the rounding goes with those and not with the values."""
        estimate, doubt, size = (np.empty(len(self.rewards)) for _ in range(3))
        choice = np.empty(len(values), np.int32)
        return Advantages(estimate, doubt, size, choice, self._compare(values, estimate, doubt, size, choice)[0])

    def loses_everywhere(self, values: Vector) -> bool:
        """Whether `r + P v < v` is proven for every pair but the sink's."""
        nothing = np.empty(0)
        return self._compare(values, nothing, nothing, nothing, np.empty(0, np.int32))[1] == 0

    def _compare(self, values: Vector, *out: Index) -> tuple[float, int]:
        dynamics, rows, shared_row = self.dynamics, self.dynamics.rows, self.dynamics.shared_row
        share = 1.01 * ((dynamics.longest_row + 2) * UNIT_ROUNDOFF + dynamics.row_error + 2 * self.row_error)
        errors = np.empty(0) if self.reward_error is None else self.reward_error
        blocks = [(0, len(values))]
        if shared_row is None:
            blocks, shared_row = balanced_blocks(rows.offsets, dynamics.first_pair), frozen(np.empty(0, np.int32))
        given = dynamics.first_pair, shared_row, rows, frozen(self.rewards), frozen(errors), share, frozen(values)
        residuals, unproven = zip(*in_parallel(_compare, blocks, *given, *out), strict=True)
        return max(residuals), sum(unproven)


def check_size(values: Vector) -> None:
    """Refuse values so large that the next step could overflow."""
    tolerance.check_size(np.abs(values).max())


@kernel
def _compare(
    start: int,
    stop: int,
    first_pair: Index,
    shared_row: Index,
    rows: Rows,
    rewards: Vector,
    reward_error: Vector,
    share: float,
    values: Vector,
    estimate: Vector,
    doubt: Vector,
    size: Vector,
    choice: Index,
) -> tuple[float, int]:
    """Fills in the last four arrays unless they are empty."""
    n_shared = len(rows.offsets) - 1 if len(shared_row) else 0
    centres, sums = np.empty(n_shared, np.uint32), np.empty((n_shared, 3))
    for row in range(n_shared):
        centres[row], sums[row, 0], sums[row, 1], sums[row, 2] = _around_likeliest(rows, np.uint64(row), values)
    residual, unproven = 0.0, 0
    for state in range(np.uint32(start), np.uint32(stop)):
        best, chosen = -np.inf, np.uint32(first_pair[state])
        for pair in range(np.uint32(first_pair[state]), np.uint32(first_pair[state + 1])):
            if n_shared:
                row = shared_row[pair]
                centre, drift, spread, weight = centres[row], sums[row, 0], sums[row, 1], sums[row, 2]
            else:
                centre, drift, spread, weight = _around_likeliest(rows, np.uint64(pair), values)
            step, reward = values[centre] - values[state], rewards[pair]
            gain = (reward + step) + drift
            error = share * spread + 8 * UNIT_ROUNDOFF * (abs(reward) + abs(step) + spread) + UNDERFLOW
            if len(reward_error):
                error += 1.01 * reward_error[pair]
            unproven += int(state != SINK and not gain + error < 0)
            if len(choice):
                weight += abs(reward) + (0.0 if centre == state else abs(values[centre]) + abs(values[state]))
                estimate[pair], doubt[pair], size[pair] = gain, error, weight
                chosen, best = np.uint32(pair) if gain - error > best else chosen, max(best, gain - error)
        if len(choice):
            choice[state], miss = chosen, abs(estimate[chosen]) - doubt[chosen]
            if miss > residual * size[chosen]:
                residual = miss / size[chosen]
    return residual, unproven


@helper
def _around_likeliest(rows: Rows, row: np.uint64, values: Vector) -> tuple[np.uint32, float, float, float]:
    """The likeliest successor, worth `c`, and the weighted sums over the others of `v - c`, `|v - c|`, `|v| + |c|`."""
    first, last = np.uint64(rows.offsets[row]), np.uint64(rows.offsets[row + np.uint64(1)])
    likeliest = first
    for k in range(first + np.uint64(1), last):
        likeliest = np.uint64(k) if rows.probabilities[k] > rows.probabilities[likeliest] else likeliest
    centre = np.uint32(rows.successors[likeliest])
    drift = spread = weight = 0.0
    for k in range(first, last):
        successor = np.uint32(rows.successors[k])
        if successor != centre:
            probability, rise = rows.probabilities[k], values[successor] - values[centre]
            drift += probability * rise
            spread += max(probability, UNDERFLOW) * abs(rise)  # a smaller one errs by as much, if it was mixed
            weight += probability * (abs(values[successor]) + abs(values[centre]))
    return centre, drift, spread, weight
