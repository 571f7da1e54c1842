"""The Bellman residual `r + P v - v` of each pair of an undiscounted equation, with a bound on its error.

It is summed from differences between values, so that its rounding goes with those and not with the values.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.graph.quotient import SINK
from bellwright.model import Dynamics, Rows
from bellwright.runtime.arrays import Index, Vector, frozen
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.rounding import SMALLEST_NORMAL, UNIT_ROUNDOFF, padded
from bellwright.runtime.threads import balanced_blocks, in_parallel

NO_NUMBERS, NO_INDICES = frozen(np.empty(0)), frozen(np.empty(0, np.int32))


class Residuals(NamedTuple):
    """Of each pair. Only the first two are trusted."""

    estimate: Vector
    abs_error: Vector  # with room for adding the two
    size: Vector  # how much it could change if each reward and value changed by its own size
    choice: Index  # the pair of each state whose residual is proven to be highest
    largest: float  # the largest share of its size by which that of a chosen pair is proven to differ from 0


class Terms(NamedTuple):
    """An equation as the kernel reads it."""

    first_pair: Index
    shared_row: Index  # empty if no row is shared
    rows: Rows
    rewards: Vector
    reward_errors: Vector  # empty if there are none
    rel_error: float  # of a row's weighted sum

    @classmethod
    def of(cls, dynamics: Dynamics, rewards: Vector, row_error: float, reward_errors: Vector | None) -> Terms:
        return cls(
            first_pair=dynamics.first_pair,
            shared_row=NO_INDICES if dynamics.shared_row is None else dynamics.shared_row,
            rows=dynamics.rows,
            rewards=frozen(rewards),
            reward_errors=NO_NUMBERS if reward_errors is None else frozen(reward_errors),
            rel_error=padded((dynamics.longest_row + 2) * UNIT_ROUNDOFF + dynamics.row_error + 2 * row_error),
        )

    def residuals(self, values: Vector) -> Residuals:
        n_pairs = len(self.rewards)
        out = np.empty(n_pairs), np.empty(n_pairs), np.empty(n_pairs), np.empty(len(values), np.int32)
        return Residuals(*out, max(largest for largest, _ in self._compare(values, out)))

    def are_all_negative(self, values: Vector) -> bool:
        out = np.empty(0), np.empty(0), np.empty(0), np.empty(0, np.int32)
        return not any(unproven for _, unproven in self._compare(values, out))

    def _compare(self, values: Vector, out: tuple[Vector, Vector, Vector, Index]) -> list[tuple[float, int]]:
        blocks = [(0, len(values))] if len(self.shared_row) else balanced_blocks(self.rows.offsets, self.first_pair)
        return in_parallel(_compare, blocks, self, frozen(values), out)


@kernel
def _compare(
    start: int, stop: int, terms: Terms, values: Vector, out: tuple[Vector, Vector, Vector, Index]
) -> tuple[float, int]:
    """Fill in `out`, unless its arrays are empty.

    Return `Residuals.largest`, and how many pairs outside the sink are not proven to have a residual below 0.
    """
    first_pair, shared_row, rows, rewards, reward_errors, rel_error = terms
    estimate, abs_error, size, choice = out
    n_shared = len(rows.offsets) - 1 if len(shared_row) else 0
    centres, sums = np.empty(n_shared, np.uint32), np.empty((n_shared, 3))
    for row in range(n_shared):
        centres[row], sums[row, 0], sums[row, 1], sums[row, 2] = _around_likeliest(rows, np.uint64(row), values)
    largest, unproven = 0.0, 0
    for state in range(np.uint32(start), np.uint32(stop)):
        best, chosen = -np.inf, np.uint32(first_pair[state])
        for pair in range(np.uint32(first_pair[state]), np.uint32(first_pair[state + 1])):
            if n_shared:
                row = shared_row[pair]
                centre, drift, spread, weight = centres[row], sums[row, 0], sums[row, 1], sums[row, 2]
            else:
                centre, drift, spread, weight = _around_likeliest(rows, np.uint64(pair), values)
            step, reward = values[centre] - values[state], rewards[pair]
            residual = (reward + step) + drift
            error = rel_error * spread + 8 * UNIT_ROUNDOFF * (abs(reward) + abs(step) + spread) + SMALLEST_NORMAL
            if len(reward_errors):
                error += padded(reward_errors[pair])
            unproven += int(state != SINK and not residual + error < 0)
            if len(choice):
                weight += abs(reward) + (0.0 if centre == state else abs(values[centre]) + abs(values[state]))
                estimate[pair], abs_error[pair], size[pair] = residual, error, weight
                chosen = np.uint32(pair) if residual - error > best else chosen
                best = max(best, residual - error)
        if len(choice):
            choice[state] = chosen
            miss = abs(estimate[chosen]) - abs_error[chosen]
            if miss > largest * size[chosen]:
                largest = miss / size[chosen]
    return largest, unproven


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
            spread += max(probability, SMALLEST_NORMAL) * abs(rise)  # a smaller one errs by as much, if it is inexact
            weight += probability * (abs(values[successor]) + abs(values[centre]))
    return centre, drift, spread, weight
