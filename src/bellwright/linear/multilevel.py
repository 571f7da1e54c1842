"""Approximate inverses of `I - discount * P`: incomplete factors, alone or corrected on ever coarser levels.

Incomplete factors remove the error that differs between neighbours. What they leave is nearly equal over a group of
states, so a chain of groups, a quarter of the size, can remove that. This is Notay's aggregation multigrid.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from bellwright.linear.levels import Level
from bellwright.model.dynamics import ONE, Rows
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import helper, kernel, summing_helper

COARSEST_STATES = 100  # from here down a dense inverse is quickest
LEAST_COARSENING = 0.7  # a level that keeps more of the states than this is not worth having
SEARCHED_EDGES = 8  # looking through more for the way back costs more than it gains
REVISITED_SHARE = 0.45  # a level with less than this share of the last one's edges is visited twice in a cycle

RESTRICT, INVERT, PROLONG, SMOOTH = range(4)  # the moves of a cycle


class Multilevel:
    """Call it on a residual. States that are left out of `order` get no correction.

    The levels lie end to end, as one set of equations, so that a whole cycle over them is one compiled call.
    """

    def __init__(self, rows: Rows, discount: float, order: Index, is_deep: bool, is_transposed: bool = False) -> None:
        self._order, self._rank = order, np.full(rows.n_rows, -1, np.int32)
        self._rank[order] = np.arange(len(order), dtype=np.int32)
        levels, groups = [Level.of(rows, discount, self._rank, len(order))], [np.zeros(0, np.int32)]
        starts = [0, len(order)]
        while is_deep and len(levels[-1].leaks) > COARSEST_STATES:
            first, halved = levels[-1].halved()
            second, coarse = halved.halved()
            if not 0 < len(coarse.leaks) <= LEAST_COARSENING * len(first):
                break
            group = np.where(first < 0, first, second[first])
            groups.append(np.where(group < 0, group, group + np.int32(starts[-1])))
            levels.append(coarse)
            starts.append(starts[-1] + len(coarse.leaks))
        scales = np.concatenate([_incomplete_factors(level) for level in levels])
        if is_transposed:
            levels = [level.transposed() for level in levels]
        is_inverted = len(levels) > 1 and len(levels[-1].leaks) <= COARSEST_STATES
        inverse = _inverse(levels[-1]) if is_inverted else np.zeros((0, 0))
        moves = np.array(_moves([len(level.ends) for level in levels], 0, True, is_inverted))
        self._hierarchy = Level.joined(levels), scales, np.array(starts), np.concatenate(groups), inverse, moves
        self._right, self._step = np.empty(starts[-1]), np.empty(starts[-1])

    def __call__(self, residual: Vector) -> Vector:
        solution = np.zeros(len(self._right) + 1)  # the last entry is what rank -1 reads
        residual.take(self._order, out=self._right[: len(self._order)], mode="clip")
        _cycle(*self._hierarchy, self._right, self._step, solution)
        return solution.take(self._rank)


def _moves(edges: list[int], depth: int, is_zero: bool, is_inverted: bool) -> list[tuple[int, int, bool]]:
    """A cycle from this depth: first on the coarser levels, twice if those are cheap, and then on this one.

    Each move has its depth, and whether the solution there is still 0.
    """
    if depth + 1 == len(edges):
        return [(INVERT if is_inverted else SMOOTH, depth, is_zero)]
    coarser = _moves(edges, depth + 1, True, is_inverted)
    if REVISITED_SHARE * edges[depth] > edges[depth + 1] and coarser[0][0] != INVERT:
        coarser += _moves(edges, depth + 1, False, is_inverted)
    return [(RESTRICT, depth, is_zero), *coarser, (PROLONG, depth, False), (SMOOTH, depth, False)]


@kernel
def _cycle(
    level: Level,
    scales: Vector,
    starts: Index,
    groups: Index,
    inverse: Vector,
    moves: Index,
    right: Vector,
    step: Vector,
    solution: Vector,
) -> None:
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
        elif kind == INVERT:
            for i in range(start, stop):
                solution[i] = _dot(inverse, i - start, right, start)
        else:
            _smooth(level, scales, start, stop, is_zero, right, step, solution)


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


@summing_helper
def _dot(matrix: Vector, row: Any, vector: Vector, start: np.uint64) -> float:
    total = 0.0
    for j in range(np.uint64(len(matrix))):
        total += matrix[row, j] * vector[start + np.uint64(j)]
    return total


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
    scales = np.empty(len(level.leaks))
    for i in range(len(scales)):
        pivot = level.diagonal[i]
        for k in range(level.offsets[i], min(level.splits[i], level.offsets[i] + SEARCHED_EDGES)):
            earlier = level.ends[k]
            if level.offsets[earlier + 1] - level.splits[earlier] <= SEARCHED_EDGES:
                for back in range(level.splits[earlier], level.offsets[earlier + 1]):
                    pivot -= (level.ends[back] == i) * level.weights[k] * scales[earlier] * level.weights[back]
        scales[i] = 1 / max(pivot, level.leaks[i])
    return scales


@kernel
def _inverse(level: Level) -> Vector:
    """By Gauss-Jordan elimination in place. LAPACK's threads would take far longer to wake on a busy machine."""
    size = len(level.leaks)
    matrix = np.zeros((size, size))
    for i in range(size):
        matrix[i, i] = level.diagonal[i]
        for k in range(level.offsets[i], level.offsets[i + 1]):
            matrix[i, level.ends[k]] -= level.weights[k]
    for pivot in range(size):
        scale, matrix[pivot, pivot] = 1 / matrix[pivot, pivot], 1.0
        row = matrix[pivot] * scale
        for i in range(size):
            factor, matrix[i, pivot] = matrix[i, pivot], 0.0
            for j in range(size if factor else 0):
                matrix[i, j] -= factor * row[j]
        for j in range(size):
            matrix[pivot, j] = row[j]
    return matrix
