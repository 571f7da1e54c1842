"""Gaussian elimination within a chain's envelope, for states that only move to nearby numbers, as a stock does.

It needs no ordering and no search, and takes a run of rows at a time on the vector lanes, so that a band of fifty
costs about ten sweeps. The matrix is diagonally dominant, so there is no pivoting either.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.model.dynamics import ONE, Dynamics, Rows
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import helper, kernel, summing_helper
from bellwright.runtime.lanes import LANES, add_product, empty_tiles, filled, load, store

PIVOT_COST = 4  # beyond its updates, and in as many of them
NEGLIGIBLE = 1e-100  # fill below this is dropped, since some processors crawl on subnormal numbers


class Envelope(NamedTuple):
    """Where the factors of a chain can have entries."""

    lowest: Index  # for each run of `LANES` rows, the first column that it needs
    offsets: Index  # of the rows of the upper factor, each of which starts just after the diagonal
    width: int  # the most columns that a run needs
    updates: int  # of all lanes at once: what the elimination costs

    @classmethod
    def of(cls, chain: Dynamics, most_updates: float) -> Envelope | None:
        """None as soon as it is plain that there would be more updates than this."""
        lowest, offsets = np.empty(-(-chain.n_states // LANES), np.int64), np.empty(chain.n_states + 1, np.int64)
        width, updates = _measure(chain.rows, chain.pair_row, float(most_updates), lowest, offsets)
        return cls(lowest, offsets, int(width), int(updates)) if updates <= most_updates else None


def solve_banded(chain: Dynamics, discount: float, envelope: Envelope, b: Vector) -> Vector:
    """The solution of `x = b + discount * P x`, for a discount below 1."""
    window, upper, solution = empty_tiles(1, envelope.width + 1), np.empty(envelope.offsets[-1]), b.copy()
    window[:] = 0
    solve = _solve.for_work(envelope.updates * LANES)
    solve(chain.rows, chain.pair_row, discount, envelope.lowest, envelope.offsets, window, upper, solution)
    return solution


@kernel
def _measure(rows: Rows, pair_row: Index, most_updates: float, lowest: Index, offsets: Index) -> tuple[int, int]:
    size, reach, width, updates = len(pair_row), 0, 0, 0
    offsets[0] = 0
    for first in range(0, size, LANES):
        low, last = first, min(first + LANES, size)
        for state in range(first, last):
            row = np.uint64(pair_row[state])
            least = most = np.int32(state)
            for k in range(np.uint64(rows.offsets[row]), np.uint64(rows.offsets[row + ONE])):
                least, most = min(least, rows.successors[k]), max(most, rows.successors[k])
            low, reach = min(low, int(least)), max(reach, int(most))
            offsets[state + 1] = offsets[state] + reach - state
        lowest[first // LANES], width = low, max(width, reach + 1 - low)
        updates += offsets[last] - offsets[low] + PIVOT_COST * (last - low)
        if updates > most_updates:
            break
    return width, updates


@kernel
def _solve(
    rows: Rows,
    pair_row: Index,
    discount: float,
    lowest: Index,
    offsets: Index,
    window: Vector,
    upper: Vector,
    solution: Vector,
) -> None:
    """The window holds a run of rows, one on each lane, with their right-hand sides in its last column.

    The earlier states are substituted out of them one by one. So are the run's own, each once its row has been copied
    to `upper`; what that does to the lanes that are finished does not matter.
    """
    size, right = len(solution), window.shape[1] - 1
    for first in range(0, size, LANES):
        low, last = lowest[first // LANES], min(first + LANES, size)
        for state in range(first, last):
            row, lane = np.uint64(pair_row[state]), np.uint64(state - first)
            for k in range(np.uint64(rows.offsets[row]), np.uint64(rows.offsets[row + ONE])):
                window[0, np.uint64(rows.successors[k] - low), lane] += discount * rows.probabilities[k]
            window[0, right, lane] = solution[state]
        for state in range(low, last):
            column, start, stop = np.uint64(state - low), np.uint64(offsets[state]), np.uint64(offsets[state + 1])
            if state >= first:
                lane = np.uint64(state - first)
                scale = 1 / (1 - window[0, column, lane])
                solution[state] = scale * window[0, right, lane]
                for k in range(start, stop):
                    weight = scale * window[0, column + ONE + (k - start), lane]
                    upper[k] = weight if weight > NEGLIGIBLE else 0.0
            weights = load(window, 0, column)
            for k in range(start, stop):
                _add(window, column + ONE + (k - start), weights, upper[k])
            _add(window, np.uint64(right), weights, solution[state])
        for used in range(np.uint64(last + offsets[last] - offsets[last - 1] - low)):
            store(window, 0, used, filled(0.0))
        store(window, 0, right, filled(0.0))
    for state in range(size - 2, -1, -1):
        solution[state] += _later(upper, np.uint64(offsets[state]), np.uint64(offsets[state + 1]), solution, state)


@helper
def _add(window: Vector, column: np.uint64, weights: Vector, scale: float) -> None:
    store(window, 0, column, add_product(load(window, 0, column), weights, filled(scale)))


@summing_helper
def _later(upper: Vector, start: np.uint64, stop: np.uint64, solution: Vector, state: int) -> float:
    total = 0.0
    for k in range(stop - start):
        total += upper[start + k] * solution[np.uint64(state + 1) + k]
    return total
