"""The stationary distributions of small classes, by dense elimination without subtraction.

One call serves them all, since planning for each would take longer than solving it. docs/elimination.md counts the
roundings.
"""

from __future__ import annotations

import numpy as np

from bellwright.chains.enclosure import Enclosure
from bellwright.chains.structure import Classes
from bellwright.model import Rows
from bellwright.runtime.arrays import Index, Mask, Vector, frozen
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.rounding import UNIT_ROUNDOFF, two_sum

SMALL_CLASS = 200  # states: up to here, even a full matrix takes less than a millisecond
LEAST, MOST = 1e-100, 1e100  # within these, no product or quotient of three numbers can under- or overflow


def solve_small_classes(found: Classes, wanted: Mask) -> tuple[Enclosure, Mask]:
    """Each state's probability within its class, and which wanted classes were too large or too extreme, and got 0."""
    result, is_left = Enclosure(*np.zeros((3, len(found.of_state)))), wanted.copy()
    work = len(found.of_state) * min(len(found.of_state), SMALL_CLASS) ** 2 // 10
    _solve.for_work(work)(found.rows, frozen(found.of_state), SMALL_CLASS, is_left, *result)
    return result, is_left


@kernel
def _solve(rows: Rows, of_state: Index, most: int, is_left: Mask, values: Vector, lower: Vector, upper: Vector) -> None:
    sizes, place = np.zeros(len(is_left), np.int32), np.empty(len(of_state), np.int32)
    last, before = np.empty(len(is_left), np.int32), np.empty(len(of_state), np.int32)  # link each class's states
    for state in range(len(of_state)):
        number = of_state[state]
        place[state], before[state], last[number] = sizes[number], last[number], state
        sizes[number] += 1
    most = min(most, len(of_state))
    matrix, weights, totals, states = np.empty((most, most)), np.empty(most), np.empty(most), np.empty(most, np.int32)
    for number in range(len(is_left)):
        size, state, entries = int(sizes[number]), last[number], 0
        if size > most or not is_left[number]:
            continue
        for i in range(size - 1, -1, -1):
            states[i], totals[i] = state, 0.0
            for j in range(size):
                matrix[i, j] = 0.0
            for k in range(rows.offsets[state], rows.offsets[state + 1]):
                matrix[i, place[rows.successors[k]]] += rows.probabilities[k]
                totals[i], entries = totals[i] + rows.probabilities[k], entries + 1
            state = before[state]
        if not _balance(matrix, size, weights):
            continue
        total, is_left[number] = 0.0, False
        for i in range(size):
            weights[i] *= totals[i]  # as if each row had been scaled to sum to 1
            total += weights[i]
        share = 1.01 * UNIT_ROUNDOFF * (16 * size * size + 6 * entries) if size > 1 else 0.0
        for i in range(size):
            value = values[states[i]] = weights[i] / total
            lower[states[i]], upper[states[i]] = value * (1 - share), min(value * (1 + share), 1.0)


@helper
def _balance(matrix: Vector, size: int, weights: Vector) -> bool:
    """The method of Grassmann, Taksar and Heyman. It fails if a number is too small or too large."""
    for k in range(size - 1, 0, -1):
        moving = lost = 0.0
        for j in range(k):
            if 0 < matrix[k, j] < LEAST or 0 < matrix[j, k] < LEAST:
                return False
            moving, error = two_sum(moving, matrix[k, j])
            lost += error
        for i in range(k):
            if matrix[i, k]:
                matrix[i, k] = share = matrix[i, k] / (moving + lost)
                for end in range(np.uint64(k)):
                    matrix[i, end] += share * matrix[k, end]
    weights[0] = 1.0
    for k in range(1, size):
        weight = 0.0
        for i in range(k):
            weight += weights[i] * matrix[i, k]
        if not LEAST < weight < MOST:
            return False
        weights[k] = weight
    return True
