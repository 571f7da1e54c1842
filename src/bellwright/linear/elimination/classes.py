"""Stationary distributions of recurrent classes that need no plan: small ones, and trees. Neither subtracts.

docs/elimination.md counts the roundings.
"""

from __future__ import annotations

import math

import numpy as np

from bellwright.graph.search import breadth_first
from bellwright.model import Rows
from bellwright.runtime.arrays import Index, Mask, Vector, frozen
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.rounding import roundings, two_sum

SMALL_CLASS = 200  # states: up to here, even a full matrix takes less than a millisecond
LEAST, MOST = 1e-100, 1e100  # within these, no product or quotient of three numbers can under- or overflow


def solve_small_classes(rows: Rows, of_state: Index, wanted: Mask) -> tuple[Vector, Vector, Mask]:
    """Each state's probability within its class, by dense elimination, and the relative error of that.

    One call serves all classes, since planning for each would take longer than solving it. The last result marks the
    wanted classes that were too large or too extreme, and got 0.
    """
    (values, errors), is_left = np.zeros((2, len(of_state))), wanted.copy()
    work = len(of_state) * min(len(of_state), SMALL_CLASS) ** 2 // 10
    _solve.for_work(work)(rows, frozen(of_state), SMALL_CLASS, is_left, values, errors)
    return values, errors, is_left


def weights_of_tree(rows: Rows) -> Vector | None:
    """A multiple of the distribution of an irreducible chain, or None unless it is a tree, as births and deaths are.

    Such a chain is reversible, so each state's probability is its parent's times a ratio. With exponents kept apart,
    this holds however deep the valleys between its likely states are.
    """
    n = rows.n_rows
    if len(rows.successors) > 4 * n:  # a tree has three a state, but for repeats
        return None
    fractions, exponents = np.ones(n), np.zeros(n, np.int64)
    if not _multiply_ratios(rows, *breadth_first(rows, np.zeros(1, np.int32)), fractions, exponents):
        return None
    weights: Vector = np.ldexp(fractions, np.maximum(exponents - exponents.max(), -1100).astype(np.int32))
    return weights


@kernel
def _solve(rows: Rows, of_state: Index, most: int, is_left: Mask, values: Vector, errors: Vector) -> None:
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
        share = roundings(16 * size * size + 6 * entries) if size > 1 else 0.0
        for i in range(size):
            values[states[i]], errors[states[i]] = weights[i] / total, share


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


@kernel
def _multiply_ratios(rows: Rows, order: Index, depth: Index, fractions: Vector, exponents: Index) -> bool:
    """Each state's weight as a fraction and a power of 2. It fails at the first transition outside the tree."""
    parent, down, totals = np.full(len(order), -1, np.int32), np.zeros(len(order)), np.zeros(len(order))
    for state in order:
        up = 0.0
        for k in range(rows.offsets[state], rows.offsets[state + 1]):
            successor = rows.successors[k]
            totals[state] += rows.probabilities[k]
            if successor == parent[state]:
                up += rows.probabilities[k]
            elif depth[successor] > depth[state] and (parent[successor] < 0 or parent[successor] == state):
                parent[successor] = state
                down[successor] += rows.probabilities[k]
            elif successor != state:
                return False
        if parent[state] >= 0:
            (forth, forth_exponent), (back, back_exponent) = math.frexp(down[state]), math.frexp(up)
            fractions[state], exponent = math.frexp(fractions[parent[state]] * forth / back)
            exponents[state] = exponents[parent[state]] + exponent + forth_exponent - back_exponent
    fractions *= totals  # as if each row had been scaled to sum to 1
    return True
