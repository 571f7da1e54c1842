"""Dense LU factors of `I - discount * P`. Its diagonal dominates, so they need no pivoting.

Kernels use ours, since LAPACK's threads can take longer to wake than such a solve takes. All else uses LAPACK's.
"""

from __future__ import annotations

import numpy as np

from bellwright.model import Dynamics, Rows
from bellwright.operators.cpu.bellman import CpuBellman
from bellwright.operators.cpu.sweeps import row_dot
from bellwright.runtime.arrays import Index, Vector, frozen
from bellwright.runtime.jit import helper, kernel, summing_helper
from bellwright.runtime.limits import UNLIMITED, Limits

DENSE_STATES = 150  # up to here, factorising a dense matrix is quicker than any iteration
BLOCK = 1000  # states that LAPACK gets at once: more are quicker, but hold up a limit or Ctrl-C for longer
SMALL_ROUNDS = 200  # a policy iteration that is not done by then is cycling on rounding, and is left to the caller
RARE = 1e-100  # a rarer action is left out, since numbers that underflow slow a processor down
TIE = 1e-14  # an action has to beat the incumbent by this share


def dense_matrix(bellman: CpuBellman, choice: Index | None = None) -> Vector:
    """`I - discount * P` for a chain, or for the policy that takes these pairs."""
    dynamics = bellman.dynamics
    rows = dynamics.pair_row if choice is None else dynamics.pair_row[choice]
    return _dense_matrix(dynamics.rows, rows.astype(np.int32), bellman.discount)


def solve_densely(matrix: Vector, b: Vector, limits: Limits = UNLIMITED) -> Vector | None:
    """The solution of `matrix @ x = b`, or None if time runs out. A large matrix is overwritten."""
    if len(b) <= BLOCK:
        return np.linalg.solve(matrix, b).astype(np.float64, copy=False)
    x, blocks = b.copy(), [slice(start, start + BLOCK) for start in range(0, len(b), BLOCK)]
    for number, pivots in enumerate(blocks):
        later = slice(pivots.stop, None)
        solved = np.linalg.solve(matrix[pivots, pivots], np.column_stack([matrix[pivots, later], x[pivots]]))
        matrix[pivots, later], x[pivots] = solved[:, :-1], solved[:, -1]
        for rows in blocks[number + 1 :]:
            if not limits.seconds_left():
                return None
            update = matrix[rows, pivots] @ solved
            matrix[rows, later] -= update[:, :-1]
            x[rows] -= update[:, -1]
    for pivots in reversed(blocks):
        x[pivots] -= matrix[pivots, pivots.stop :] @ x[pivots.stop :]
    return x


def solve_small(bellman: CpuBellman, choice: Index | None) -> Vector:
    """The best values, by a whole policy iteration in one call. Calls are all that so small a model costs."""
    dynamics, size = bellman.dynamics, bellman.space.size
    iterate = _iterate_policies.for_work(size**3 // 10)
    return iterate(dynamics.first_pair, dynamics.pair_row, dynamics.rows, bellman.rewards, bellman.discount, choice)


def visits_densely(dynamics: Dynamics, weights: Vector, discount: float, start: Vector) -> Vector:
    """The discounted visits from `start`, in a small model whose pairs are taken with these probabilities."""
    solve = _solve_transposed.for_work(len(start) ** 3 // 10)
    return solve(dynamics.first_pair, dynamics.pair_row, dynamics.rows, frozen(weights), discount, frozen(start))


@helper
def write_mixture(
    matrix: Vector, first_pair: Index, pair_row: Index, rows: Rows, weights: Vector, discount: float
) -> None:
    """Overwrite it with `I - discount * P` for the policy that takes each pair with this probability."""
    for state in range(len(matrix)):
        for j in range(len(matrix)):
            matrix[state, j] = j == state
        for pair in range(first_pair[state], first_pair[state + 1]):
            if weights[pair] > RARE:
                _subtract_row(matrix, state, rows, pair_row[pair], discount * weights[pair])


@helper
def factor_in_place(matrix: Vector) -> None:
    """Leave the multipliers of Gaussian elimination below the diagonal, and the upper factor on and above it."""
    size = len(matrix)
    for pivot in range(size):
        end = size  # of what is not 0 in the pivot's row, which is soon where states only move up by a little
        while end > pivot + 1 and matrix[pivot, end - 1] == 0:
            end -= 1
        for i in range(pivot + 1, size):
            if matrix[i, pivot] != 0:
                factor = matrix[i, pivot] = matrix[i, pivot] / matrix[pivot, pivot]
                for j in range(np.uint64(pivot + 1), np.uint64(end)):
                    matrix[i, j] -= factor * matrix[pivot, j]


@helper
def substitute_in_place(factors: Vector, x: Vector, at: int) -> None:
    """Overwrite the right-hand side, which starts at `x[at]`, with the solution."""
    size = len(factors)
    for i in range(size):
        x[at + i] -= _dot(factors, i, 0, i, x, at)
    for i in range(size - 1, -1, -1):
        x[at + i] = (x[at + i] - _dot(factors, i, i + 1, size, x, at)) / factors[i, i]


@summing_helper
def _dot(matrix: Vector, row: int, start: int, stop: int, x: Vector, at: int) -> float:
    total = 0.0
    for j in range(np.uint64(start), np.uint64(stop)):
        total += matrix[row, j] * x[np.uint64(at) + np.uint64(j)]
    return total


@kernel
def _iterate_policies(
    first_pair: Index, pair_row: Index, rows: Rows, rewards: Vector, discount: float, given: Index | None
) -> Vector:
    size = len(first_pair) - 1
    choice = np.full(size, -1, np.int32) if given is None else given.astype(np.int32)
    values, matrix, expected = np.zeros(size), np.empty((size, size)), np.zeros(len(rows.offsets) - 1)
    for round_ in range(SMALL_ROUNDS):
        is_stable = round_ > 0
        for state in range(size if round_ or choice[0] < 0 else 0):
            best = -np.inf if choice[state] < 0 else values[state] + TIE * abs(values[state])
            for pair in range(first_pair[state], first_pair[state + 1]):
                q = rewards[pair] + discount * expected[pair_row[pair]]
                if q > best:
                    is_stable = is_stable and pair == choice[state]
                    best, choice[state] = q, pair
        if is_stable:
            break
        for state in range(size):
            for j in range(size):
                matrix[state, j] = j == state
            _subtract_row(matrix, state, rows, pair_row[choice[state]], discount)
            values[state] = rewards[choice[state]]
        factor_in_place(matrix)
        substitute_in_place(matrix, values, 0)
        for row in range(len(expected)):
            expected[row] = row_dot(rows, np.uint64(row), values)
    return values


@kernel
def _solve_transposed(
    first_pair: Index, pair_row: Index, rows: Rows, weights: Vector, discount: float, start: Vector
) -> Vector:
    size = len(start)
    factors, x = np.empty((size, size)), start.copy()
    write_mixture(factors, first_pair, pair_row, rows, weights, discount)
    factor_in_place(factors)
    for i in range(size):
        solved = x[i] = x[i] / factors[i, i]
        for j in range(np.uint64(i + 1), np.uint64(size)):
            x[j] -= solved * factors[i, j]
    for i in range(size - 1, 0, -1):
        solved = x[i]
        for j in range(np.uint64(i)):
            x[j] -= solved * factors[i, j]
    return x


@kernel
def _dense_matrix(rows: Rows, taken: Index, discount: float) -> Vector:
    matrix = np.eye(len(taken))
    for state in range(len(taken)):
        _subtract_row(matrix, state, rows, taken[state], discount)
    return matrix


@helper
def _subtract_row(matrix: Vector, state: int, rows: Rows, row: int, discount: float) -> None:
    for k in range(rows.offsets[row], rows.offsets[row + 1]):
        matrix[state, rows.successors[k]] -= discount * rows.probabilities[k]
