"""The numbers of the elimination. Apart from the exact correction of a sum, nothing here subtracts."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.linear.elimination.fronts import Fronts, Plan
from bellwright.model import Rows
from bellwright.runtime.arrays import Index, Mask, Vector
from bellwright.runtime.jit import allocating_helper, helper, kernel
from bellwright.runtime.rounding import two_sum

PANEL = 48  # pivots that are applied to the rest of a front at once: more speed up that product but slow the panel
MATRIX_PRODUCT = 4_000  # with fewer multiply-adds than this, calling BLAS costs more than it saves
# A tile of that product stays in the cache, and is too small for BLAS to wake threads that would then spin.
TILE_ROWS, TILE_COLUMNS = 20, 256


class Weights(NamedTuple):
    """Discounted probabilities between places, listed under one of their two ends."""

    offsets: Index
    other_end: Index  # where a transition goes to, or `~place` for one that comes from there
    weights: Vector


@kernel
def split_transitions(
    rows: Rows, absorbing: Mask, discount: float, component: Index, place: Index
) -> tuple[Weights, Weights, Vector]:
    """Transitions within components under their earlier end, the others under their source, and each place's exit.

    The exit is the probability of leaving the component or of stopping. Staying put is left out.
    """
    offsets, successors, probabilities = rows
    n = len(place)
    inner, outer, exits = np.zeros(n + 2, np.int64), np.zeros(n + 2, np.int64), np.ones(n)
    for i in range(n):
        for k in range(offsets[i], offsets[i] if absorbing[i] else offsets[i + 1]):
            if component[successors[k]] != component[i]:
                outer[place[i] + 2] += 1
            elif successors[k] != i:
                inner[min(place[i], place[successors[k]]) + 2] += 1
    for i in range(n):
        inner[i + 2] += inner[i + 1]
        outer[i + 2] += outer[i + 1]
    within = Weights(inner[:-1], np.empty(inner[-1], np.int32), np.empty(inner[-1]))
    across = Weights(outer[:-1], np.empty(outer[-1], np.int32), np.empty(outer[-1]))
    for i in range(n):
        if absorbing[i]:
            continue
        total, leaving, source = 0.0, 1 - discount, place[i]
        for k in range(offsets[i], offsets[i + 1]):
            total += probabilities[k]
        for k in range(offsets[i], offsets[i + 1]):
            weight, target = discount * probabilities[k] / total, place[successors[k]]
            if component[successors[k]] != component[i]:
                across.other_end[outer[source + 1]], across.weights[outer[source + 1]] = target, weight
                outer[source + 1] += 1
                leaving += weight
            elif target != source:
                end, other_end = min(source, target) + 1, target if source < target else ~source
                within.other_end[inner[end]], within.weights[inner[end]] = other_end, weight
                inner[end] += 1
        exits[source] = leaving
    return within, across, exits


@kernel
def fill_factors(
    plan: Plan, within: Weights, exits: Vector, lower: Vector, upper: Vector, pivots: Vector, halt: Mask
) -> bool:
    """Fill in what enters and what leaves each place when its turn comes, and the sum of the latter with its exit.

    It fails if nothing leaves some place, or once it is told to `halt`.
    """
    first, offsets, members, n_children = plan.fronts
    width = plan.widest + 1
    matrix, columns, scaled = np.empty(width * width), np.empty(PANEL * width), np.empty(PANEL * width)
    local, waiting, pending = np.empty(len(exits), np.int64), np.empty(len(exits), np.int32), np.empty(plan.pending)
    stored = depth = top = 0
    for front in range(len(n_children)):
        count, size = int(first[front + 1] - first[front]), offsets[front + 1] - offsets[front]
        width = size + 1  # the last column holds the exits
        for k in range(size):
            local[members[offsets[front] + k]] = k
        for entry in range(np.uint64(size * width)):
            matrix[entry] = 0.0
        for k in range(count):
            place = first[front] + k
            matrix[k * width + size] = exits[place]
            for i in range(within.offsets[place], within.offsets[place + 1]):
                other = within.other_end[i]
                matrix[k * width + local[other] if other >= 0 else local[~other] * width + k] += within.weights[i]
        for _ in range(n_children[front]):
            depth -= 1
            top = _add_child(plan.fronts, waiting[depth], pending, top, matrix, local, size)

        for start in range(0, count, PANEL):
            if halt[0]:
                return False
            stop = min(start + PANEL, count)
            for k in range(start, stop):
                row, slot, rest = k * width + k + 1, (k - start) * width + k + 1, size - k - 1
                for i in range(rest):
                    columns[slot + i] = matrix[row - 1 + (i + 1) * width]
                for earlier in range(k + 1, slot, width):
                    _add_multiple(matrix, row, columns[earlier - 1], scaled, earlier, rest + 1)
                    _add_multiple(columns, slot, scaled[earlier - 1], columns, earlier, rest)
                pivot = pivots[first[front] + k] = _compensated_sum(matrix, row, row + rest + 1)
                if pivot == 0:
                    return False
                for i in range(rest + 1):
                    scaled[np.uint64(slot + i)] = matrix[np.uint64(row + i)] / pivot
                _copy(upper, stored, matrix, row, rest)
                _copy(lower, stored, columns, slot, rest)
                stored += rest
            _apply_panel(matrix, columns, scaled, stop - start, stop, size)

        if size > count:
            waiting[depth], depth = front, depth + 1
            for k in range(count, size):
                _copy(pending, top, matrix, k * width + count, width - count)
                top += width - count
    return True


@helper
def _add_child(fronts: Fronts, child: int, pending: Vector, top: int, matrix: Vector, local: Index, size: int) -> int:
    """Move what remains of a child from the top of `pending` into its parent's matrix, and return the new top."""
    start, stop = fronts.offsets[child] + fronts.first[child + 1] - fronts.first[child], fronts.offsets[child + 1]
    for i in range(stop - 1, start - 1, -1):
        row = local[fronts.members[i]] * (size + 1)
        matrix[row + size] += pending[top - 1]
        top -= stop - start + 1
        for j in range(stop - start):
            column = local[np.uint32(fronts.members[np.uint64(start + j)])]
            matrix[np.uint64(row + column)] += pending[np.uint64(top + j)]
    return top


@allocating_helper
def _apply_panel(matrix: Vector, columns: Vector, scaled: Vector, count: int, start: int, size: int) -> None:
    """Add the paths through `count` pivots to the rows and columns from `start` on. The diagonal is never read."""
    width, rest = size + 1, size + 1 - start
    if count < 4 or count * rest * rest < MATRIX_PRODUCT:
        for i in range(start, size):
            for k in range(count):
                _add_multiple(matrix, i * width + start, columns[k * width + i], scaled, k * width + start, rest)
        return
    left = np.empty((size - start, count))
    for i in range(size - start):
        for k in range(count):
            left[i, k] = columns[np.uint64(k * width + start + i)]
    for column in range(start, width, TILE_COLUMNS):
        right = np.empty((count, min(TILE_COLUMNS, width - column)))
        length = right.shape[1]
        for k in range(count):
            _copy(right[k], 0, scaled, k * width + column, length)
        for row in range(start, size, TILE_ROWS):
            product = np.dot(left[row - start : row - start + TILE_ROWS], right).ravel()
            for i in range(min(TILE_ROWS, size - row)):
                _add_multiple(matrix, (row + i) * width + column, 1.0, product, i * length, length)


@helper
def _add_multiple(target: Vector, at: int, factor: float, source: Vector, start: int, count: int) -> None:
    for k in range(np.uint64(count if factor else 0)):
        target[np.uint64(at) + np.uint64(k)] += factor * source[np.uint64(start) + np.uint64(k)]


@helper
def _copy(target: Vector, at: int, source: Vector, start: int, count: int) -> None:
    for k in range(count):
        target[np.uint64(at + k)] = source[np.uint64(start + k)]


@helper
def _compensated_sum(numbers: Vector, start: int, stop: int) -> float:
    """Within two roundings of the exact sum, however many numbers there are (Ogita, Rump and Oishi)."""
    total = lost = 0.0
    for k in range(np.uint64(start), np.uint64(stop)):
        total, error = two_sum(total, numbers[k])
        lost += error
    return total + lost


@kernel
def substitute(
    fronts: Fronts, across: Weights, lower: Vector, upper: Vector, pivots: Vector, x: Vector, is_transposed: bool
) -> None:
    """Overwrite `x` with the solution, one component after another. For the transpose, swap `lower` and `upper`."""
    first, offsets, members, _ = fronts
    n_fronts, done, stored = len(first) - 1, 0, len(lower) if is_transposed else 0
    while done < n_fronts:
        # The last front of a component is the one that eliminates all its members.
        low = high = n_fronts - done - 1 if is_transposed else done
        while is_transposed and low > 0 and not _is_last(fronts, low - 1):
            low -= 1
        while not _is_last(fronts, high):
            high += 1
        entries = 0
        for front in range(low, high + 1):
            count = int(first[front + 1] - first[front])
            entries += count * (2 * (offsets[front + 1] - offsets[front]) - count - 1) // 2
        at = stored - entries if is_transposed else stored
        for front in range(low, high + 1):
            for place in range(first[front], first[front + 1]):
                for k in range(across.offsets[place], 0 if is_transposed else across.offsets[place + 1]):
                    x[place] += across.weights[k] * x[across.other_end[k]]
                x[place] = value = x[place] / pivots[place]
                for k in range(offsets[front] + place - first[front] + 1, offsets[front + 1]):
                    x[np.uint32(members[np.uint64(k)])] += lower[np.uint64(at)] * value
                    at += 1
        for front in range(high, low - 1, -1):
            for place in range(first[front + 1] - 1, first[front] - 1, -1):
                total = 0.0
                for k in range(offsets[front + 1] - 1, offsets[front] + place - first[front], -1):
                    at -= 1
                    total += upper[np.uint64(at)] * x[np.uint32(members[np.uint64(k)])]
                x[place] += total / pivots[place]
                for k in range(across.offsets[place], across.offsets[place + 1] if is_transposed else 0):
                    x[across.other_end[k]] += across.weights[k] * x[place]
        done, stored = done + high - low + 1, stored - entries if is_transposed else stored + entries


@helper
def _is_last(fronts: Fronts, front: int) -> bool:
    return bool(fronts.offsets[front + 1] - fronts.offsets[front] == fronts.first[front + 1] - fronts.first[front])
