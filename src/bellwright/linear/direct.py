"""Exact discounted values, by factorising `I - discount * P`."""

from __future__ import annotations

import numpy as np

from bellwright.model import Rows
from bellwright.operators.cpu.bellman import CpuBellman
from bellwright.operators.cpu.sweeps import row_dot
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import helper, kernel

DENSE_STATES = 150  # up to here, factorising a dense matrix is quicker than any iteration
SMALL_ROUNDS = 200  # a policy iteration that is not done by then is cycling on rounding, and is left to the caller
TIE = 1e-14  # an action has to beat the incumbent by this share


def solve_densely(bellman: CpuBellman, choice: Index) -> Vector:
    """The values of a policy, from LAPACK."""
    dynamics = bellman.dynamics
    rows = choice if dynamics.shared_row is None else dynamics.shared_row[choice]
    matrix = _dense_system(dynamics.rows, rows.astype(np.int32), bellman.discount)
    values: Vector = np.linalg.solve(matrix, bellman.rewards[choice])
    return values


def solve_small(bellman: CpuBellman, choice: Index | None) -> Vector:
    """The best values, by a whole policy iteration in one call. Calls are all that so small a model costs."""
    dynamics, size = bellman.dynamics, bellman.space.size
    choice = np.full(size, -1, np.int32) if choice is None else choice.copy()
    iterate = _iterate_policies.for_work(size**3 // 10)
    return iterate(dynamics.first_pair, dynamics.pair_row, dynamics.rows, bellman.rewards, bellman.discount, choice)


@kernel
def _iterate_policies(
    first_pair: Index, pair_row: Index, rows: Rows, rewards: Vector, discount: float, choice: Index
) -> Vector:
    size = len(choice)
    values, matrix, expected = np.zeros(size), np.empty((size, size + 1)), np.zeros(len(rows.offsets) - 1)
    for round_ in range(SMALL_ROUNDS):
        is_stable = round_ > 0
        for state in range(size if round_ or choice[0] < 0 else 0):
            best = -np.inf if choice[state] < 0 else values[state] + TIE * abs(values[state])
            for pair in range(first_pair[state], first_pair[state + 1]):
                q = rewards[pair] + discount * expected[pair_row[pair]]
                if q > best:
                    best, is_stable, choice[state] = q, is_stable and pair == choice[state], pair
        if is_stable:
            break
        for state in range(size):
            _write_equation(matrix, state, rows, pair_row[choice[state]], discount)
            matrix[state, size] = rewards[choice[state]]
        _solve_dominant(matrix, values)
        for row in range(len(expected)):
            expected[row] = row_dot(rows, np.uint64(row), values)
    return values


@helper
def _solve_dominant(matrix: Vector, values: Vector) -> None:
    """Gaussian elimination, with the right-hand side as the last column. A dominant diagonal needs no pivoting."""
    size = len(values)
    for pivot in range(size):
        for i in range(pivot + 1, size):
            factor = matrix[i, pivot] / matrix[pivot, pivot]
            if factor != 0:
                for j in range(np.uint64(pivot + 1), np.uint64(size + 1)):
                    matrix[i, j] -= factor * matrix[pivot, j]
    for i in range(size - 1, -1, -1):
        total = matrix[i, size]
        for j in range(np.uint64(i + 1), np.uint64(size)):
            total -= matrix[i, j] * values[j]
        values[i] = total / matrix[i, i]


@kernel
def _dense_system(rows: Rows, taken: Index, discount: float) -> Vector:
    matrix = np.empty((len(taken), len(taken)))
    for state in range(len(taken)):
        _write_equation(matrix, state, rows, taken[state], discount)
    return matrix


@helper
def _write_equation(matrix: Vector, state: int, rows: Rows, row: int, discount: float) -> None:
    for j in range(matrix.shape[1]):
        matrix[state, j] = j == state
    for k in range(rows.offsets[row], rows.offsets[row + 1]):
        matrix[state, rows.successors[k]] -= discount * rows.probabilities[k]
