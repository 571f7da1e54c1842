"""The one row for each state that a stochastic policy leaves."""

from __future__ import annotations

import numpy as np

from bellwright.model.dynamics import Dynamics, Rows
from bellwright.runtime.arrays import Index, Vector, frozen, offsets_of
from bellwright.runtime.jit import kernel
from bellwright.runtime.rounding import SMALLEST_FLOAT, UNIT_ROUNDOFF, two_product, two_sum

SMALLEST_SPLIT, LARGEST_SPLIT = 1e-280, 1e299  # outside these, the error-free product under- or overflows


def mixed(dynamics: Dynamics, pairs: Index, weights: Vector, per_state: Index) -> Dynamics:
    """Each state's rows laid end to end and weighted, so that every outcome can keep its own reward.

    Shared rows are added up instead, since written out they could be thousands of times the size of the model.
    """
    if dynamics.shared_row is None:
        taken = dynamics.rows.take(pairs)
        offsets, successors = taken.offsets[per_state], taken.successors
        probabilities = taken.probabilities * np.repeat(weights, np.diff(taken.offsets))
    else:
        mixture = dynamics.rows, dynamics.shared_row[pairs], weights, per_state
        lengths = np.empty(dynamics.n_states, np.int64)
        _add_up(*mixture, lengths, np.empty(0, np.int32), np.empty(0))
        offsets = offsets_of(lengths)
        successors, probabilities = np.empty(offsets[-1], np.int32), np.zeros(offsets[-1])
        _add_up(*mixture, lengths, successors, probabilities)
    # A product that underflows must stay positive, or the graph would lose an edge.
    rows = Rows.of(offsets, successors, np.maximum(probabilities, SMALLEST_FLOAT, out=probabilities))
    miss = float(np.abs(rows.sums(rows.probabilities) - 1).max()) + UNIT_ROUNDOFF
    first_pair = frozen(np.arange(len(per_state), dtype=np.int32))
    return Dynamics(first_pair, rows, None, int(np.diff(rows.offsets).max()), miss)


def mixed_rewards(rewards: Vector, pairs: Index, weights: Vector, per_state: Index) -> Vector:
    """Each state's mean reward, summed in twice the working precision. It is 0 only if it is exactly 0."""
    return frozen(_weighted_sums(rewards.take(pairs), weights, per_state))


def mixing_error(dynamics: Dynamics) -> float:
    """By what share of itself a mixed probability can differ from that of the exact mixture."""
    terms = int(np.diff(dynamics.first_pair).max()) * (1 if dynamics.shared_row is None else dynamics.longest_row)
    return 2 * ((2 * terms + 8) * UNIT_ROUNDOFF + dynamics.row_error)


def reward_mixing_error(dynamics: Dynamics, rewards: Vector, weights: Vector) -> tuple[float, float, float]:
    """By how much a mixed reward can differ from that under the weights scaled to sum to exactly 1.

    That is the most for any state, and then a share of the state's own mixed reward with an amount to add to it.
    """
    first_pair, taken = dynamics.first_pair, np.where(weights > 0, rewards, 0.0)
    if not taken.any():
        return 0.0, 0.0, 0.0
    terms = int(np.diff(first_pair).max()) + 2
    share = 2 * terms * UNIT_ROUNDOFF + np.abs(np.add.reduceat(weights, first_pair[:-1]) - 1).max()
    means, sizes = _weighted_sums(taken, weights.copy(), first_pair.copy()), np.abs(taken).max()
    # Products too large or too small to split are merely rounded.
    unsplit = UNIT_ROUNDOFF * (sizes if sizes >= LARGEST_SPLIT else min(sizes, SMALLEST_SPLIT)) + SMALLEST_FLOAT
    share, residue = float(1.01 * share), float((2 * terms * UNIT_ROUNDOFF) ** 2 * sizes + terms * unsplit)
    return share * float(np.abs(means).max()) + residue, share, residue


@kernel
def _weighted_sums(rewards: Vector, weights: Vector, per_state: Index) -> Vector:
    sums = np.empty(len(per_state) - 1)
    for state in range(len(sums)):
        head, tail, is_exact = 0.0, 0.0, True
        for i in range(per_state[state], per_state[state + 1]):
            product, product_tail = two_product(weights[i], rewards[i])
            if rewards[i] != 0 and not (abs(product) > SMALLEST_SPLIT and abs(rewards[i]) < LARGEST_SPLIT):
                product_tail, is_exact = 0.0, False
            head, lost = two_sum(head, product)
            tail, first_slip = two_sum(tail, lost)
            tail, second_slip = two_sum(tail, product_tail)
            is_exact &= first_slip == 0 and second_slip == 0
        sums[state] = head + tail if head + tail != 0 or is_exact else SMALLEST_FLOAT
    return sums


@kernel
def _add_up(
    rows: Rows, taken: Index, weights: Vector, per_state: Index, lengths: Index, successors: Index, sums: Vector
) -> None:
    """Count each state's successors, and if there is room for them, write them too."""
    slot, size = np.full(rows.successors.max() + 1, -1, np.int64), 0
    for state in range(len(lengths)):
        first = size
        for i in range(per_state[state], per_state[state + 1]):
            for k in range(np.uint64(rows.offsets[taken[i]]), np.uint64(rows.offsets[taken[i] + 1])):
                successor = np.uint32(rows.successors[k])
                if slot[successor] < first:
                    slot[successor], size = size, size + 1
                if len(sums):
                    successors[np.uint64(slot[successor])] = successor
                    sums[np.uint64(slot[successor])] += weights[i] * rows.probabilities[k]
        lengths[state] = size - first
