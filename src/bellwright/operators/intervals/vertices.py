"""The distribution within a row's intervals that makes the expected worth least.

Every outcome gets its lower limit, and what is left over fills up the outcomes of least worth first. Only the worth at
which that runs out is needed, so a weighted selection takes the place of a sort.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.model.dynamics import ROWS_AHEAD, Rows, fetch_row
from bellwright.operators.cpu.sweeps import NO_RANGES, Ranges, widened
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import helper, kernel

GOLDEN = 0.6180339887498949  # its multiples pick pivots that no ordinary order of the outcomes defeats
LEAST_PROBABILITY = 1e-30  # stands for 0 in a vertex, since kernels trust the probabilities of rows to be positive
FEW = 12  # up to this many outcomes, comparing each with each is quicker than a selection that branches
WORTH, FLOOR, ROOM, KEPT_WORTH, KEPT_ROOM = range(5)  # the rows of the scratch space


class Intervals(NamedTuple):
    """How far each probability of some rows may fall (though not below 0) and rise. One number stands for all."""

    below: Vector
    above: Vector
    extras: Vector  # what each outcome earns beyond its row's mean, or empty


class Outlook(NamedTuple):
    """What makes an outcome worth `side * (extra + discount * value of the successor)`."""

    values: Vector
    discount: float
    side: float  # 1 where the probabilities turn against us, and -1 where they help
    longest_row: int


@helper
def _load(
    rows: Rows, intervals: Intervals, row: int | np.int64, outlook: Outlook, scratch: Vector
) -> tuple[int, float]:
    """The number of outcomes, and the probability that their lower limits leave over."""
    first, count = np.uint64(rows.offsets[row]), np.int64(rows.offsets[row + 1] - rows.offsets[row])
    stride, spare = np.uint64(len(intervals.below) > 1), 0.0
    for i in range(np.uint64(count)):
        k = first + np.uint64(i)
        worth = outlook.discount * outlook.values[np.uint32(rows.successors[k])]
        if len(intervals.extras):
            worth += intervals.extras[k]
        fall = min(rows.probabilities[k], intervals.below[k * stride])
        scratch[WORTH, i] = scratch[KEPT_WORTH, i] = outlook.side * worth
        scratch[FLOOR, i] = rows.probabilities[k] - fall
        scratch[ROOM, i] = scratch[KEPT_ROOM, i] = fall + intervals.above[k * stride]
        spare += fall
    return count, spare  # type: ignore[return-value]


@helper
def _threshold(scratch: Vector, count: int, spare: float) -> tuple[float, float]:
    """The worth at which the spare probability runs out, and how much is left for the outcomes of just that worth."""
    place = 0.5
    while count > FEW:
        pivot, under, level, has_more = scratch[KEPT_WORTH, np.uint64(place * count)], 0.0, 0.0, False
        for i in range(np.uint64(count)):
            under += scratch[KEPT_ROOM, i] * (scratch[KEPT_WORTH, i] < pivot)
            level += scratch[KEPT_ROOM, i] * (scratch[KEPT_WORTH, i] == pivot)
            has_more |= scratch[KEPT_WORTH, i] > pivot
        if under <= spare and (under + level >= spare or not has_more):
            return pivot, spare - under
        direction, kept = -1.0 if under > spare else 1.0, np.uint64(0)
        spare -= (under + level) * (under <= spare)
        for i in range(np.uint64(count)):
            worth = scratch[KEPT_WORTH, i]
            scratch[KEPT_WORTH, kept], scratch[KEPT_ROOM, kept] = worth, scratch[KEPT_ROOM, i]
            kept += np.uint64(direction * worth > direction * pivot)
        count, place = int(kept), place + GOLDEN - (place + GOLDEN >= 1)
    threshold, filled = -np.inf, 0.0
    for j in range(np.uint64(count)):
        pivot, under = scratch[KEPT_WORTH, j], 0.0
        for i in range(np.uint64(count)):
            under += scratch[KEPT_ROOM, i] * (scratch[KEPT_WORTH, i] < pivot)
        threshold = max(threshold, pivot if under <= spare else -np.inf)
        filled = max(filled, under * (under <= spare))
    return threshold, spare - filled


@helper
def _least(scratch: Vector, count: int, threshold: float) -> float:
    """The dual of the row's linear program at the threshold, so that no sum of probabilities has to be exactly 1."""
    total = 0.0
    for i in range(np.uint64(count)):
        excess = scratch[WORTH, i] - threshold
        total += (scratch[FLOOR, i] + scratch[ROOM, i] * (excess < 0)) * excess
    return threshold + total


@kernel
def expect_at_vertices(
    start: int,
    stop: int,
    rows: Rows,
    intervals: Intervals,
    outlook: Outlook,
    taken: Index,
    expected: Vector,
    vertex: Rows,
) -> None:
    """The expected worth of each row in `taken`. If `vertex` has any rows, the distributions go there."""
    scratch = np.empty((5, outlook.longest_row))
    for at in range(start, stop):
        fetch_row(rows, taken[min(at + ROWS_AHEAD, stop - 1)])
        count, spare = _load(rows, intervals, taken[at], outlook, scratch)
        threshold, left = _threshold(scratch, count, spare)
        expected[at] = outlook.side * _least(scratch, count, threshold)
        if len(vertex.probabilities):
            source, target = np.uint64(rows.offsets[taken[at]]), np.uint64(vertex.offsets[at])
            for i in range(np.uint64(count)):
                share = min(scratch[ROOM, i], left) * (scratch[WORTH, i] == threshold)
                left -= share
                share += scratch[FLOOR, i] + scratch[ROOM, i] * (scratch[WORTH, i] < threshold)
                vertex.successors[target + i] = rows.successors[source + i]
                vertex.probabilities[target + i] = max(share, LEAST_PROBABILITY)


@kernel
def choose_at_vertices(
    start: int,
    stop: int,
    rows: Rows,
    intervals: Intervals,
    outlook: Outlook,
    first_pair: Index,
    rewards: Vector,
    estimates: Vector,
    headroom: float,
    image: Vector,
    choice: Index,
) -> Ranges:
    """Back up each state, skipping the pairs that cannot be best.

    No pair's expected worth is more than `headroom` above its estimate. A headroom of NaN says that those are exact.
    """
    for state in range(start, stop):
        best, chosen = -np.inf, np.uint64(first_pair[state])
        for each in range(chosen, np.uint64(first_pair[state + 1])):
            q = rewards[each] + estimates[each]
            chosen, best = np.uint64(each) if q > best else chosen, q if q > best else best
        image[state], choice[state] = best, chosen
    scratch, ranges = np.empty((5, outlook.longest_row)), NO_RANGES
    for state in range(start, stop):
        if headroom == headroom:
            fetch_row(rows, choice[min(state + ROWS_AHEAD, stop - 1)])
            # The favourite goes first, so that most of the others fall short of its result.
            favourite, rival, last = np.int64(choice[state]), np.int64(first_pair[state]), first_pair[state + 1]
            pair, best = favourite, -np.inf
            while pair < last:
                count, spare = _load(rows, intervals, pair, outlook, scratch)
                q = rewards[pair] + outlook.side * _least(scratch, count, _threshold(scratch, count, spare)[0])
                if q > best:
                    best, choice[state] = q, pair
                while rival < last and (rival == favourite) | (rewards[rival] + (estimates[rival] + headroom) <= best):
                    rival += 1
                pair, rival = rival, rival + 1
            image[state] = best
        ranges = widened(ranges, outlook.values[state], image[state])
    return ranges
