"""The forward search, and the periods that its depths give."""

from __future__ import annotations

import numpy as np

from bellwright.model import Rows
from bellwright.runtime.arrays import Index, Mask, frozen
from bellwright.runtime.jit import kernel


def breadth_first(
    rows: Rows, seeds: Index, group: Index | None = None, stops: Mask | None = None
) -> tuple[Index, Index]:
    """The states that the seeds reach, nearest first, and each state's depth or -1.

    The search leaves neither a seed's `group` nor any of the `stops`.
    """
    group = np.zeros(rows.n_rows, np.int32) if group is None else group
    stops = np.zeros(rows.n_rows, np.bool_) if stops is None else stops
    return _breadth_first(rows, frozen(seeds.astype(np.int32)), frozen(group), frozen(stops))


@kernel
def _breadth_first(rows: Rows, seeds: Index, group: Index, stops: Mask) -> tuple[Index, Index]:
    order, depth = np.empty(len(group), np.int32), np.full(len(group), -1, np.int32)
    head, count = 0, len(seeds)
    for i in range(count):
        order[i], depth[seeds[i]] = seeds[i], 0
    while head < count and count < len(group):
        state, head = order[head], head + 1
        for k in range(rows.offsets[state], rows.offsets[state if stops[state] else state + 1]):
            successor = rows.successors[k]
            if depth[successor] < 0 and group[successor] == group[state]:
                order[count], depth[successor] = successor, depth[state] + 1
                count += 1
    return order[:count], depth


@kernel
def periods_of(rows: Rows, of_state: Index, depth: Index, count: int) -> Index:
    """The greatest common divisor of what each transition within a class falls short of one level deeper."""
    periods = np.zeros(count, np.int64)
    for state in range(len(of_state)):
        period = periods[of_state[state]]
        for k in range(rows.offsets[state], rows.offsets[state if period == 1 else state + 1]):
            if of_state[rows.successors[k]] == of_state[state]:
                other = np.int64(depth[state]) + 1 - depth[rows.successors[k]]
                while other:
                    period, other = other, period % other
        periods[of_state[state]] = period
    return periods
