"""Transitions read backwards."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.model.dynamics import Dynamics
from bellwright.runtime.arrays import Index, Mask, Vector, frozen
from bellwright.runtime.jit import allocating_helper, helper, kernel

_NOTHING: Index = np.empty(0, np.int32)


class Predecessors(NamedTuple):
    """From a state to the rows that name it, and from a shared row to its pairs."""

    row_offsets: Index
    rows: Index
    pair_offsets: Index  # these two are empty unless rows are shared
    pairs: Index
    pair_state: Index

    @classmethod
    def of(cls, dynamics: Dynamics) -> Predecessors:
        rows, users = dynamics.rows, (_NOTHING, _NOTHING)
        if dynamics.shared_row is not None:
            one_each = frozen(np.arange(dynamics.n_pairs + 1, dtype=np.int32))
            users = transpose(one_each, dynamics.shared_row, rows.n_rows, None)[:2]
        offsets, sources, _ = transpose(rows.offsets, rows.successors, dynamics.n_states, None)
        return cls(offsets, sources, *users, dynamics.pair_state)


@allocating_helper
def begin_walk(back: Predecessors) -> tuple[Index, Mask]:
    """The `listed` and `is_read` that `pairs_into` needs. Rows that are not shared already list their pairs."""
    listed = np.empty(len(back.pairs), np.int32) if len(back.pairs) else back.rows
    return listed, np.zeros(len(back.pair_offsets), np.bool_)


@helper
def pairs_into(back: Predecessors, state: np.uint32, listed: Index, is_read: Mask) -> tuple[np.uint64, np.uint64]:
    """The range of `listed` that holds the pairs that may lead to a state.

    The pairs of a shared row come only for the first of its successors, or a walk would cost as much as unshared rows.
    """
    first, last = np.uint64(back.row_offsets[state]), np.uint64(back.row_offsets[state + np.uint32(1)])
    if not len(back.pairs):
        return first, last
    count = 0
    for k in range(first, last):
        row = back.rows[k]
        if not is_read[row]:
            is_read[row] = True
            for position in range(back.pair_offsets[row], back.pair_offsets[row + 1]):
                listed[count] = back.pairs[position]
                count += 1
    return np.uint64(0), np.uint64(count)


@kernel
def transpose(offsets: Index, ends: Index, n_ends: int, weights: Vector | None) -> tuple[Index, Index, Vector]:
    """Compressed rows as compressed columns, each in rising order. Of any `weights`, those that are 0 are left out."""
    starts = np.zeros(n_ends + 2, offsets.dtype)
    for k in range(len(ends)):
        starts[np.uint32(ends[k] + 2)] += 1 if weights is None else int(weights[k] != 0)
    for end in range(n_ends):
        starts[end + 2] += starts[end + 1]
    sources, moved = np.empty(starts[-1], np.int32), np.empty(0 if weights is None else starts[-1])
    for source in range(len(offsets) - 1):
        for k in range(np.uint64(offsets[source]), np.uint64(offsets[source + 1])):
            slot = np.uint32(ends[k] + 1)
            if weights is not None:
                if weights[k] == 0:
                    continue
                moved[np.uint64(starts[slot])] = weights[k]
            sources[np.uint64(starts[slot])] = source
            starts[slot] += 1
    return starts[:-1], sources, moved
