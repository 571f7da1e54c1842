"""An approximate inverse of `I - discount * P`: a multigrid, with ILU(0) in its diagonal form as its smoother.

ILU removes the error that differs between neighbours. What it leaves is nearly equal over a group of states, so a
chain of groups, a quarter of the size, can remove that. This is Notay's aggregation-based algebraic multigrid.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from bellwright.graph.predecessors import transpose
from bellwright.linear.dense import factor_in_place, substitute_in_place
from bellwright.model.dynamics import ONE, Rows
from bellwright.runtime.arrays import Index, Vector, frozen, owners
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.rounding import SMALLEST_FLOAT

STRONG_SHARE = 0.25  # of a state's heaviest edge: a lighter one does not make two states a pair
LEAST_EXIT = 1e-8  # with a smaller chance of stopping, the rounding of a closed class swamps the corrections
LEAST_COARSENING = 0.7  # a level that keeps more of the states than this is not worth having
SEARCHED_EDGES = 8  # looking through more for the way back costs more than it gains
REVISITED_SHARE = 0.45  # a level with less than this share of the last one's edges is visited twice in a cycle

RESTRICT, SOLVE, PROLONG, SMOOTH = range(4)  # the moves of a cycle


class Level(NamedTuple):
    """The equations `diagonal * x = b + weights @ x`, with the edges to earlier states first in each row."""

    offsets: Index
    splits: Index  # where the edges to later states begin
    ends: Index
    weights: Vector
    exits: Vector  # the diagonal less the weights, kept apart since subtracting would lose it
    diagonal: Vector

    @classmethod
    def of(cls, rows: Rows, discount: float, rank: Index, size: int) -> Level:
        """`I - discount * P` with the states renumbered. Those of rank -1 are held at 0."""
        exits = np.full(len(rank), max(1 - discount, LEAST_EXIT))
        offsets = rows.offsets.astype(np.int64)
        return cls(*_merge(offsets, rows.successors, rows.probabilities, exits, discount, rank, size))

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
        """The same matrix read by columns. The exits stay those of its rows."""
        size = len(self.exits)
        offsets, ends, weights = transpose(self.offsets, self.ends, size, self.weights)
        row = owners(offsets)
        splits = offsets[:-1] + np.bincount(row[ends < row], minlength=size)
        return self._replace(offsets=offsets, splits=splits, ends=ends, weights=weights)

    def halved(self) -> tuple[Index, Level]:
        """The group of each state, mostly a pair, and the groups' equations. A state without edges needs no group."""
        groups, count = _pair(self)
        merged = _merge(self.offsets, frozen(self.ends), frozen(self.weights), self.exits, 1.0, groups, count)
        return groups, Level(*merged)


@kernel
def _pair(level: Level) -> tuple[Index, int]:
    """Pair each state with the free one that it most often moves to, or else let it join the pair of its favourite."""
    n, count = len(level.exits), 0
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
    offsets: Index, ends: Index, weights: Vector, exits: Vector, scale: float, groups: Index, count: int
) -> tuple[Index, Index, Index, Vector, Vector, Vector]:
    """The sum of each group's equations, with weights times `scale`. An edge to no group becomes an exit."""
    heads, nexts = np.full(count, -1, np.int32), np.empty(len(groups), np.int32)
    for state in range(len(groups)):
        if groups[state] >= 0:
            nexts[state], heads[groups[state]] = heads[groups[state]], state
    new_offsets, splits = np.zeros(count + 1, np.int64), np.empty(count, np.int64)
    new_ends, new_weights = np.empty(len(ends), np.int32), np.empty(len(ends))
    new_exits, diagonal = np.empty(count), np.empty(count)
    sums, touched, size = np.zeros(count), np.empty(count + 1, np.int32), np.uint64(0)
    for group in range(count):
        state, leaving, width = heads[group], 0.0, np.uint64(0)
        while state >= 0:
            leaving += exits[state]
            for k in range(np.uint64(offsets[state]), np.uint64(offsets[state + 1])):
                end = groups[np.uint32(ends[k])]
                if end < 0:
                    leaving += scale * weights[k]
                    continue
                touched[width] = end  # kept only if it is new, with no branch to mispredict
                width += np.uint64(sums[np.uint32(end)] == 0)
                sums[np.uint32(end)] += max(weights[k], SMALLEST_FLOAT)  # 0 would mean untouched
            state = nexts[state]
        last = size + width - np.uint64(sums[group] != 0)
        low, high, total = size, last, leaving
        for i in range(width):
            end = np.uint32(touched[i])
            weight, sums[end] = scale * sums[end], 0.0
            if end != group:
                at = low if end < group else high - ONE
                low, high = low + np.uint64(end < group), high - np.uint64(end > group)
                new_ends[at], new_weights[at], total = end, weight, total + weight
        splits[group], new_offsets[group + 1] = low, last
        new_exits[group], diagonal[group] = leaving, total
        size = last
    return new_offsets, splits, new_ends[:size], new_weights[:size], new_exits, diagonal


class Multigrid:
    """Call it on a residual. States that are left out of `order` get no correction.

    Levels are added down to `coarsest` states.
    The levels lie end to end, as one set of equations, so that a whole cycle over them is one compiled call.
    """

    def __init__(self, rows: Rows, discount: float, order: Index, *, coarsest: int, transposed: bool = False) -> None:
        self._rank = np.full(rows.n_rows, -1, np.int32)
        self._rank[order] = np.arange(len(order), dtype=np.int32)
        levels, groups = [Level.of(rows, discount, self._rank, len(order))], [np.zeros(0, np.int32)]
        starts = [0, len(order)]
        while len(levels[-1].exits) > coarsest:
            first, halved = levels[-1].halved()
            second, coarse = halved.halved()
            if not 0 < len(coarse.exits) <= LEAST_COARSENING * len(first):
                break
            group = np.where(first < 0, first, second[first])
            groups.append(np.where(group < 0, group, group + np.int32(starts[-1])))
            levels.append(coarse)
            starts.append(starts[-1] + len(coarse.exits))
        scales = np.concatenate([_incomplete_factors(level) for level in levels])
        if transposed:
            levels = [level.transposed() for level in levels]
        is_factored = len(levels) > 1 and len(levels[-1].exits) <= coarsest
        factors = _dense_factors(levels[-1]) if is_factored else np.zeros((0, 0))
        moves = np.array(_moves([len(level.ends) for level in levels], 0, True, is_factored))
        self._hierarchy = Level.joined(levels), scales, np.array(starts), np.concatenate(groups), factors, moves
        self._right, self._step = np.empty(starts[-1]), np.empty(starts[-1])

    def __call__(self, residual: Vector) -> Vector:
        return _cycle(*self._hierarchy, self._rank, self._right, self._step, frozen(residual))


def _moves(edges: list[int], depth: int, is_zero: bool, is_factored: bool) -> list[tuple[int, int, bool]]:
    """A cycle from this depth: first on the coarser levels, twice if those are cheap, and then on this one.

    Each move has its depth, and whether the solution there is still 0.
    """
    if depth + 1 == len(edges):
        return [(SOLVE if is_factored else SMOOTH, depth, is_zero)]
    coarser = _moves(edges, depth + 1, True, is_factored)
    if REVISITED_SHARE * edges[depth] > edges[depth + 1] and coarser[0][0] != SOLVE:
        coarser += _moves(edges, depth + 1, False, is_factored)
    return [(RESTRICT, depth, is_zero), *coarser, (PROLONG, depth, False), (SMOOTH, depth, False)]


@kernel
def _cycle(
    level: Level,
    scales: Vector,
    starts: Index,
    groups: Index,
    factors: Vector,
    moves: Index,
    rank: Index,
    right: Vector,
    step: Vector,
    residual: Vector,
) -> Vector:
    solution, correction = np.zeros(len(right) + 1), np.empty(len(rank))  # the last entry is what rank -1 reads
    for state in range(len(rank)):
        if rank[state] >= 0:
            right[np.uint32(rank[state])] = residual[state]
    for move in range(len(moves)):
        kind, depth, is_zero = moves[move, 0], moves[move, 1], moves[move, 2] != 0
        start, stop = np.uint64(starts[depth]), np.uint64(starts[depth + 1])
        if kind == RESTRICT:
            for i in range(stop, np.uint64(starts[depth + 2])):
                right[i] = solution[i] = 0.0
            for i in range(start, stop):
                if groups[i] >= 0:
                    right[np.uint32(groups[i])] += right[i] if is_zero else _residual(level, i, right, solution)
        elif kind == PROLONG:
            for i in range(start, stop):
                solution[i] += solution[groups[i]]
        elif kind == SOLVE:
            for i in range(start, stop):
                solution[i] = right[i]
            substitute_in_place(factors, solution, starts[depth])
        else:
            _smooth(level, scales, start, stop, is_zero, right, step, solution)
    for state in range(len(rank)):
        correction[state] = solution[rank[state]]
    return correction


@helper
def _smooth(
    level: Level,
    scales: Vector,
    start: np.uint64,
    stop: np.uint64,
    is_zero: bool,
    right: Vector,
    step: Vector,
    solution: Vector,
) -> None:
    """Add what the incomplete factors make of the residual. In place, the first pass finds that residual as it goes."""
    for i in range(start, stop):
        if is_zero:
            step[i] = (right[i] + _pull(level, level.offsets[i], level.splits[i], solution)) * scales[i]
        else:
            step[i] = _residual(level, i, right, solution) * scales[i]
        solution[i] += step[i]
    for i in range(stop - start):
        j = stop - ONE - np.uint64(i)
        later = _pull(level, level.splits[j], level.offsets[j + ONE], step) * scales[j]
        step[j] += later
        solution[j] += later


@helper
def _pull(level: Level, start: int, stop: int, solution: Vector) -> float:
    total, k = 0.0, np.uint64(start)
    while k < np.uint64(stop):
        total += level.weights[k] * solution[np.uint32(level.ends[k])]
        k += ONE
    return total


@helper
def _residual(level: Level, i: Any, right: Vector, solution: Vector) -> float:
    pulled = _pull(level, level.offsets[i], level.offsets[np.uint64(i) + ONE], solution)
    return right[i] - level.diagonal[i] * solution[i] + pulled  # type: ignore[no-any-return]


@kernel
def _incomplete_factors(level: Level) -> Vector:
    """The reciprocal pivots of an LU factorisation that changes only the diagonal. It is exact on paths and trees."""
    scales = np.empty(len(level.exits))
    for i in range(len(scales)):
        pivot = level.diagonal[i]
        for k in range(level.offsets[i], min(level.splits[i], level.offsets[i] + SEARCHED_EDGES)):
            earlier = level.ends[k]
            if level.offsets[earlier + 1] - level.splits[earlier] <= SEARCHED_EDGES:
                for back in range(level.splits[earlier], level.offsets[earlier + 1]):
                    pivot -= (level.ends[back] == i) * level.weights[k] * scales[earlier] * level.weights[back]
        scales[i] = 1 / max(pivot, level.exits[i])
    return scales


@kernel
def _dense_factors(level: Level) -> Vector:
    size = len(level.exits)
    matrix = np.zeros((size, size))
    for i in range(size):
        matrix[i, i] = level.diagonal[i]
        for k in range(level.offsets[i], level.offsets[i + 1]):
            matrix[i, level.ends[k]] -= level.weights[k]
    factor_in_place(matrix)
    return matrix
