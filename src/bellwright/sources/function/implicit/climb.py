"""Hill climbing through the actions of many states at once."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bellwright.runtime.arrays import Index, Mask, Vector
from bellwright.runtime.jit import kernel
from bellwright.sources.function.implicit.pairs import Selection

WINDOW_SHARE, WIDEST_WINDOW = 0.01, 6  # of its actions, and at most, that a state ends by trying on each side

Found = tuple[Vector, Index, Vector]  # the most that a selected pair is worth, its place, and the second most


class Climb(NamedTuple):
    """Where each of some states has got to."""

    states: Index
    last: Index  # the offset of its last pair
    offsets: Index  # that of its best so far
    best: Vector
    second: Vector

    @classmethod
    def of(cls, states: Index, counts: Index, offsets: Index, worth: Vector) -> Climb:
        """From one of each state's pairs."""
        return cls(states, counts.astype(np.int64) - 1, offsets.astype(np.int64), worth, np.full(len(states), -np.inf))

    def gallop(self, stride: int, call: Callable[[Selection], Found]) -> None:
        """Try a pair on either side: twice as far away after a move, and otherwise half as far."""
        climbing = np.flatnonzero(self.last)
        reach = np.ones(len(climbing), np.int64)
        while len(climbing):
            tried = _around(self, climbing, reach, stride, False)
            left = _going_on(self, climbing, reach, _move(self, climbing, tried, call(tried)))
            climbing, reach = climbing[:left], reach[:left]

    def look_around(self, call: Callable[[Selection], Found]) -> None:
        """Try all pairs in a window, until none is better."""
        window = np.minimum(WINDOW_SHARE * self.last, WIDEST_WINDOW).astype(np.int64)
        climbing = np.flatnonzero(window > 1)
        while len(climbing):
            tried = _around(self, climbing, window[climbing], 1, True)
            climbing = climbing[_move(self, climbing, tried, call(tried))]


@kernel
def _around(climb: Climb, places: Index, reach: Index, stride: int, is_whole: bool) -> Selection:
    """The two pairs that lie so many strides from each best one, or else all up to them."""
    states, first, counts, strides = [np.empty(len(places), np.int64) for _ in range(4)]
    for i, place in enumerate(places):
        low = max(climb.offsets[place] - stride * reach[i], 0)
        high = min(climb.offsets[place] + stride * reach[i], climb.last[place])
        states[i], first[i] = climb.states[place], low
        counts[i], strides[i] = (high - low + 1, 1) if is_whole else (2, high - low)
    return Selection(states, first, counts, strides)


@kernel
def _move(climb: Climb, places: Index, tried: Selection, found: Found) -> Mask:
    """Move these states to the best of those pairs if it is better, and say which moved."""
    moves, (worth, chosen, runner_up) = np.empty(len(places), np.bool_), found
    for i, place in enumerate(places):
        offset = tried.first[i] + chosen[i] * tried.stride[i]
        is_other = offset != climb.offsets[place]
        climb.second[place] = max(climb.second[place], min(worth[i], climb.best[place]) if is_other else runner_up[i])
        moves[i] = is_other and worth[i] > climb.best[place]
        if moves[i]:
            climb.best[place], climb.offsets[place] = worth[i], offset
    return moves


@kernel
def _going_on(climb: Climb, places: Index, reach: Index, moves: Mask) -> int:
    """Bring to the front those that have a reach left, with that reach, and count them."""
    left = 0
    for i in range(len(places)):
        places[left], reach[left] = places[i], min(2 * reach[i], climb.last[places[i]]) if moves[i] else reach[i] // 2
        left += int(reach[left] > 0)
    return left
