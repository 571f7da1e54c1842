"""Adding up the outcomes of a row that are alike."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.model import Rows
from bellwright.model.assemble import rescaled
from bellwright.model.sums import unexplained_misses
from bellwright.runtime.arrays import Index, Vector, offsets_of, owners
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.rounding import UNIT_ROUNDOFF, two_sum
from bellwright.sources.function.functions import PROBABILITY, REWARDS, SUCCESSOR, Outcomes


class Merged(NamedTuple):
    rows: Rows
    rewards: dict[str, Vector]  # of each entry if merged by reward, and otherwise the mean of each row
    is_sound: bool = True  # if not, the rows are left as they came, for `assemble` to name the fault
    rescaled: int = 0  # rows, by enough to tell of
    rewards_vary: bool = False  # within some row


def by_reward(outcomes: Outcomes, *, always_sort: bool) -> Merged:
    """An entry for each next state and reward, as a simulation needs. Nothing is checked."""
    possible = np.flatnonzero(outcomes.records[:, PROBABILITY])
    row, probabilities = owners(outcomes.offsets)[possible], outcomes.records[possible, PROBABILITY]
    successors = outcomes.records[possible, SUCCESSOR].astype(np.int32)
    rewards = [outcomes.reward(name)[possible] for name in outcomes.rewards]
    keys = (row.astype(np.int64) << 32) + successors
    order = np.argsort(keys, kind="stable")
    if always_sort or not np.diff(keys[order]).all():
        if _changes(order, keys).sum() < _changes(order, keys, *rewards).sum():
            order = np.lexsort((*rewards, keys))
        starts = np.flatnonzero(_changes(order, keys, *rewards))
        kept, probabilities = order[starts], np.add.reduceat(probabilities[order], starts)
        row, successors, rewards = row[kept], successors[kept], [reward[kept] for reward in rewards]
    offsets = offsets_of(np.bincount(row, minlength=len(outcomes.offsets) - 1))
    return Merged(Rows(offsets, successors, probabilities), dict(zip(outcomes.rewards, rewards, strict=True)))


def _changes(order: Index, *columns: Index) -> Index:
    """Where any of the columns, in this order, differs from the entry before."""
    changed: Index = np.arange(len(order)) == 0
    for column in columns:
        changed[1:] |= column[order[1:]] != column[order[:-1]]
    return changed


def by_successor(outcomes: Outcomes, *, normalize: bool) -> Merged:
    """An entry for each next state, and the mean of each reward. Rows are checked, and rescaled to sum to 1."""
    n_rows, size = len(outcomes.offsets) - 1, len(outcomes.records)
    offsets, successors, probabilities = np.empty(n_rows + 1, np.int32), np.empty(size, np.int32), np.empty(size)
    sums, means = np.empty(n_rows), np.empty((len(outcomes.rewards), n_rows))
    miss = _merge(outcomes.offsets, outcomes.records, offsets, successors, probabilities, sums)
    are_finite, vary = _means(outcomes.offsets, outcomes.records, sums, means)
    rows = Rows(offsets, successors[: offsets[-1]], probabilities[: offsets[-1]])
    merged = Merged(rows, dict(zip(outcomes.rewards, means, strict=True)), are_finite, rewards_vary=vary)
    if miss <= 4 * UNIT_ROUNDOFF or not are_finite:
        return merged
    if not ((sums > 0) & (sums < np.inf)).all() or (not normalize and unexplained_misses(rows, sums).any()):
        return merged._replace(is_sound=False)
    rows, count = rescaled(rows, sums)
    return merged._replace(rows=rows, rescaled=count)


@kernel
def _merge(
    calls: Index, records: Vector, offsets: Index, successors: Index, probabilities: Vector, sums: Vector
) -> float:
    """Fill in the rows and their sums, and return the most by which a sum misses 1. All sums are compensated."""
    longest, slots = 0, 16
    for row in range(len(sums)):
        longest = max(longest, calls[row + 1] - calls[row])
    while slots < 4 * longest:
        slots *= 2
    seen = np.full(slots, -1, np.int32)  # entries by their successors' hashes; those of earlier rows count as empty
    lost = np.empty(longest)
    count, miss = 0, 0.0
    offsets[0] = 0
    for row in range(len(sums)):
        first, entry, previous = count, 0, -1
        for k in range(np.uint64(calls[row]), np.uint64(calls[row + 1])):
            probability, successor = records[k, PROBABILITY], int(records[k, SUCCESSOR])
            if probability == 0:
                continue
            if successor != previous:
                previous, slot = successor, _slot(seen, successors, first, successor)
                entry = seen[slot]
                if entry < first:
                    entry = seen[slot] = count
                    successors[np.uint64(entry)], probabilities[np.uint64(entry)] = successor, probability
                    lost[np.uint64(entry - first)] = 0
                    count += 1
                    continue
            probabilities[np.uint64(entry)], error = two_sum(probabilities[np.uint64(entry)], probability)
            lost[np.uint64(entry - first)] += error
        total = total_lost = 0.0
        for k in range(np.uint64(first), np.uint64(count)):
            probabilities[k] += lost[k - np.uint64(first)]
            total, error = two_sum(total, probabilities[k])
            total_lost += error
        offsets[row + 1], sums[row] = count, total + total_lost
        miss = max(miss, abs(sums[row] - 1) if sums[row] < np.inf else np.inf)
    return miss


@helper
def _slot(seen: Index, successors: Index, first: int, successor: int) -> np.uint64:
    mask = np.uint64(len(seen) - 1)
    slot = np.uint64((successor * 2654435761) >> 19) & mask
    while seen[slot] >= first and successors[np.uint64(seen[slot])] != successor:
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def _means(calls: Index, records: Vector, sums: Vector, means: Vector) -> tuple[bool, bool]:
    """Fill in each row's mean of each reward. Return whether all are finite, and whether any varies within a row."""
    are_finite, vary = True, False
    for reward in range(len(means)):
        column = np.uint64(REWARDS + reward)
        for row in range(len(sums)):
            total, lost, least, most = 0.0, 0.0, np.inf, -np.inf
            for k in range(np.uint64(calls[row]), np.uint64(calls[row + 1])):
                if records[k, PROBABILITY] > 0:
                    earned = records[k, column]
                    total, error = two_sum(total, records[k, PROBABILITY] * earned)
                    lost, least, most = lost + error, min(least, earned), max(most, earned)
            mean = (total + lost) / sums[row] if sums[row] > 0 else 0.0
            are_finite &= abs(mean) < np.inf
            vary |= least < most
            # A reward that is the same for every outcome is kept as typed, not as a rounded mean.
            if least == most and abs(mean) < np.inf:
                mean = least
            means[reward, row] = mean if abs(total) < np.inf else total
    return bool(are_finite), bool(vary)
