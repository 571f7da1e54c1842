"""A chain's linear equations, and ever coarser ones for groups of its states."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.model.dynamics import ONE, Rows
from bellwright.runtime.arrays import Index, Vector, frozen, owners
from bellwright.runtime.jit import kernel
from bellwright.runtime.rounding import SMALLEST_FLOAT

STRONG_SHARE = 0.25  # of a state's heaviest edge: a lighter one does not make two states a pair
LEAST_LEAK = 1e-8  # with less, the rounding of a closed class swamps the corrections


class Level(NamedTuple):
    """The equations `diagonal * x = b + weights @ x`, with the edges to earlier states first in each row."""

    offsets: Index
    splits: Index  # where the edges to later states begin
    ends: Index
    weights: Vector
    leaks: Vector  # the diagonal less the weights, kept apart since subtracting would lose it
    diagonal: Vector

    @classmethod
    def of(cls, rows: Rows, discount: float, rank: Index, size: int) -> Level:
        """`I - discount * P` with the states renumbered. Those of rank -1 are held at 0."""
        leaks = np.full(len(rank), max(1 - discount, LEAST_LEAK))
        return cls(
            *_merge(rows.offsets.astype(np.int64), rows.successors, rows.probabilities, leaks, discount, rank, size)
        )

    @classmethod
    def joined(cls, levels: list[Level]) -> Level:
        """The equations of several levels, one after another, with their states numbered on."""
        if len(levels) == 1:
            return levels[0]
        states, edges = (np.cumsum([0, *(len(level[field]) for level in levels)]).tolist() for field in (1, 2))
        shifted = [
            level._replace(offsets=level.offsets[:-1] + edge, splits=level.splits + edge, ends=level.ends + state)
            for level, state, edge in zip(levels, states, edges, strict=False)
        ]
        joined = cls(*map(np.concatenate, zip(*shifted, strict=True)))
        return joined._replace(offsets=np.append(joined.offsets, edges[-1]))

    def transposed(self) -> Level:
        """The same matrix read by columns. The leaks stay those of its rows."""
        from scipy.sparse import csr_array

        size = len(self.leaks)
        matrix = csr_array((self.weights, self.ends, self.offsets), (size, size)).T.tocsr()
        offsets = matrix.indptr.astype(np.int64)
        row = owners(offsets)
        splits = offsets[:-1] + np.bincount(row[matrix.indices < row], minlength=size)
        return self._replace(offsets=offsets, splits=splits, ends=matrix.indices.astype(np.int32), weights=matrix.data)

    def halved(self) -> tuple[Index, Level]:
        """The group of each state, mostly a pair, and the groups' equations. A state without edges needs no group."""
        groups, count = _pair(self)
        return groups, Level(
            *_merge(self.offsets, frozen(self.ends), frozen(self.weights), self.leaks, 1.0, groups, count)
        )


@kernel
def _pair(level: Level) -> tuple[Index, int]:
    """Pair each state with the free one that it most often moves to, or else let it join the pair of its favourite."""
    n, count = len(level.leaks), 0
    groups, is_founder = np.full(n, -1, np.int32), np.zeros(n, np.bool_)
    for state in range(n):
        if groups[state] >= 0 or level.offsets[state] == level.offsets[state + 1]:
            continue
        favourite, heaviest, partner, weight = state, 0.0, state, 0.0
        for k in range(level.offsets[state], level.offsets[state + 1]):
            end = level.ends[k]
            if level.offsets[end] == level.offsets[end + 1]:
                continue
            if level.weights[k] > heaviest:
                favourite, heaviest = end, level.weights[k]
            if level.weights[k] > weight and groups[end] < 0:
                partner, weight = end, level.weights[k]
        if weight < STRONG_SHARE * heaviest:
            partner = state
        if partner == state and is_founder[favourite]:
            groups[state] = groups[favourite]
        else:
            groups[state] = groups[partner] = count
            is_founder[state] = is_founder[partner] = True
            count += 1
    return groups, count


@kernel
def _merge(
    offsets: Index, ends: Index, weights: Vector, leaks: Vector, scale: float, groups: Index, count: int
) -> tuple[Index, Index, Index, Vector, Vector, Vector]:
    """The sum of each group's equations, with weights times `scale`. An edge to no group becomes a leak."""
    heads, nexts = np.full(count, -1, np.int32), np.empty(len(groups), np.int32)
    for state in range(len(groups)):
        if groups[state] >= 0:
            nexts[state], heads[groups[state]] = heads[groups[state]], state
    new_offsets, splits = np.zeros(count + 1, np.int64), np.empty(count, np.int64)
    new_ends, new_weights = np.empty(len(ends), np.int32), np.empty(len(ends))
    new_leaks, diagonal = np.empty(count), np.empty(count)
    sums, touched, size = np.zeros(count), np.empty(count + 1, np.int32), np.uint64(0)
    for group in range(count):
        state, leak, width = heads[group], 0.0, np.uint64(0)
        while state >= 0:
            leak += leaks[state]
            for k in range(np.uint64(offsets[state]), np.uint64(offsets[state + 1])):
                end = groups[np.uint32(ends[k])]
                if end < 0:
                    leak += scale * weights[k]
                    continue
                touched[width] = end  # kept only if it is new, with no branch to mispredict
                width += np.uint64(sums[np.uint32(end)] == 0)
                sums[np.uint32(end)] += max(weights[k], SMALLEST_FLOAT)  # 0 would mean untouched
            state = nexts[state]
        last = size + width - np.uint64(sums[group] != 0)
        low, high, total = size, last, leak
        for i in range(width):
            end = np.uint32(touched[i])
            weight, sums[end] = scale * sums[end], 0.0
            if end != group:
                at = low if end < group else high - ONE
                low, high = low + np.uint64(end < group), high - np.uint64(end > group)
                new_ends[at], new_weights[at], total = end, weight, total + weight
        splits[group], new_offsets[group + 1], new_leaks[group], diagonal[group], size = low, last, leak, total, last
    return new_offsets, splits, new_ends[:size], new_weights[:size], new_leaks, diagonal
