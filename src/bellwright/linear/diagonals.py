"""Sweeps of a chain whose neighbouring states move alike, as on a grid, at a fraction of their usual cost.

The states are cut into runs of `LANES`. A run's entries that move by the same offset make one diagonal, which is one
vector of weights and needs no successors. All is in single precision, so this serves only for corrections.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bellwright.model.dynamics import ONE, Dynamics, Rows
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.lanes import LANES, add_product, empty_tiles, load_from, store_at
from bellwright.runtime.rounding import SMALLEST_FLOAT
from bellwright.runtime.threads import even_blocks, in_parallel, thread_count

LEAST_FILL = 0.25  # of the lanes: with fewer in use, a sweep by diagonals saves too little
SAMPLED_SHARE = 64  # one run in so many is counted first, so that a chain without diagonals is told cheaply
TABLE = 1024  # offsets that a run remembers; of two that collide, one may get several diagonals
CACHED_DIAGONALS = 16_000  # so many, with their vectors, stay in the cache
WAVE = 128  # runs that one sweep advances before the next follows it
OVERLAP = 0.25  # the share of a thread's runs that another may sweep again as its margin
USUAL_SWEEPS = 64  # of one series
NEGLIGIBLE = 1e-20  # is added to a residual of size 1, and dropped as a weight: some processors crawl on subnormals

Singles: TypeAlias = NDArray[np.float32]


class Matrix(NamedTuple):
    first: Index  # diagonal of each run
    starts: Index  # where each diagonal's values begin, in a vector with one run of padding at either end
    weights: Singles  # `LANES` for each diagonal, with the discount


class Diagonals:
    """`discount * P`, whose diagonals lead no more than `reach` runs away."""

    def __init__(self, matrix: Matrix, size: int, reach: int) -> None:
        self._matrix, self._size, self._reach = matrix, size, reach
        self._runs, diagonals = len(matrix.first) - 1, len(matrix.starts)
        # The sweeps of one pass, as far as the cache and the threads' margins allow.
        cached = size if diagonals <= CACHED_DIAGONALS else 1 + CACHED_DIAGONALS * self._runs // (diagonals * reach)
        shared = min(cached, 1 + int(OVERLAP * self._runs / (thread_count() * reach)))
        self._blocks = even_blocks(self._runs, diagonals * min(shared, USUAL_SWEEPS))
        self._depth = cached if len(self._blocks) == 1 else shared

    @classmethod
    def of(cls, chain: Dynamics, discount: float) -> Diagonals | None:
        """None if too few of the states move alike."""
        rows, pair_row, runs = chain.rows, chain.pair_row, -(-chain.n_states // LANES)
        first = np.zeros(runs + 1, np.int64)
        for stride in (SAMPLED_SHARE, 1):
            blocks = even_blocks(runs, len(rows.successors) // stride)
            entries = sum(in_parallel(_count, blocks, stride, rows, pair_row, first[1:]))
            if entries < LEAST_FILL * LANES * first.sum():
                return None
        np.cumsum(first, out=first)
        matrix = Matrix(first, np.empty(first[-1], np.uint32), _empty_singles(first[-1]))
        return cls(matrix, chain.n_states, max(in_parallel(_fill, blocks, rows, pair_row, discount, matrix)))

    def neumann(self, terms: int, residual: Vector) -> Vector:
        """The first terms of `r + A r + ...`."""
        scale = max(residual.max(), -residual.min(), SMALLEST_FLOAT)
        b, *spares = _empty_singles(3 * (self._runs + 2)).reshape(3, -1)
        for vector in (b, *spares):
            vector[:LANES] = vector[-2 * LANES :] = 0
        total = b
        _narrow(residual, scale, b[LANES:])
        for done in range(1, terms, self._depth):
            depth = min(self._depth, terms - done)
            in_parallel(_sweep_in_waves, self._blocks, self._matrix, self._reach, depth, b, total, spares[0])
            total, spares = spares[0], spares[::-1]
        return np.multiply(total[LANES : LANES + self._size], scale, dtype=np.float64)


def _empty_singles(runs: int) -> Singles:
    return empty_tiles(1, (runs + 1) // 2).ravel().view(np.float32)[: runs * LANES]


@kernel
def _narrow(residual: Vector, scale: float, b: Singles) -> None:
    for state in range(len(residual)):
        b[state] = residual[state] / scale + NEGLIGIBLE


@kernel
def _count(start: int, stop: int, stride: int, rows: Rows, pair_row: Index, counts: Index) -> int:
    """Write down the diagonals of every so many runs, and return their entries."""
    seen, entries = np.full(TABLE, -1, np.int64), 0
    for run in range(start + min(stride, stop - start) // 2, stop, stride):
        count = 0
        for state in range(run * LANES, min((run + 1) * LANES, len(pair_row))):
            row = np.uint64(pair_row[np.uint64(state)])
            k, last = np.uint64(rows.offsets[row]), np.uint64(rows.offsets[row + ONE])
            entries += int(np.int64(last - k))
            while k < last:
                slot, key = _place(run, state, rows.successors[k])
                count += int(seen[slot] != key)
                seen[slot], k = key, k + ONE
        counts[run] = count
    return entries


@kernel
def _fill(start: int, stop: int, rows: Rows, pair_row: Index, discount: float, matrix: Matrix) -> int:
    """Return how many runs away a diagonal reaches."""
    first, starts, weights = matrix
    seen, diagonal, furthest = np.full(TABLE, -1, np.int64), np.empty(TABLE, np.uint64), 0
    for run in range(start, stop):
        free = np.uint64(first[run])
        for at in range(np.uint64(first[run] * LANES), np.uint64(first[run + 1] * LANES)):
            weights[at] = 0
        for state in range(run * LANES, min((run + 1) * LANES, len(pair_row))):
            row, lane = np.uint64(pair_row[np.uint64(state)]), state - run * LANES
            k, last = np.uint64(rows.offsets[row]), np.uint64(rows.offsets[row + ONE])
            while k < last:
                successor = np.int64(rows.successors[k])
                slot, key = _place(run, state, rows.successors[k])
                if seen[slot] != key:
                    seen[slot], diagonal[slot], starts[free] = key, free, successor - lane + LANES
                    free, furthest = free + ONE, max(furthest, int(abs(successor - state)))
                weight = discount * rows.probabilities[k] if rows.probabilities[k] > NEGLIGIBLE else 0.0
                weights[diagonal[slot] * np.uint64(LANES) + np.uint64(lane)] += weight
                k += ONE
    return 1 + furthest // LANES


@helper
def _place(run: int, state: int, successor: int) -> tuple[np.uint64, np.int64]:
    """The slot of an entry's offset in the table, and what tells its diagonal from all others."""
    offset = np.int64(successor) - state
    return np.uint64((offset + 37 * (offset >> 10)) & (TABLE - 1)), (np.int64(run + 1) << 32) + offset


@kernel
def _sweep_in_waves(
    start: int, stop: int, matrix: Matrix, reach: int, depth: int, b: Singles, values: Singles, image: Singles
) -> None:
    """Make `depth` sweeps in one pass, each `reach` runs behind the last, so that they share what is in the cache.

    The earlier ones also cover the margins that the later ones read, so no thread waits for another.
    """
    runs, margin = len(matrix.first) - 1, reach * (depth - 1)
    low, high = max(0, start - margin), min(runs, stop + margin)
    between = np.empty((2, LANES * (high - low + 2) if depth > 1 else 0), np.float32)
    between[:, :LANES] = between[:, -LANES:] = 0
    for front in range(low, stop + margin, WAVE):
        for sweep in range(depth):
            behind, left = reach * sweep, margin - reach * sweep
            first, last = max(front - behind, start - left, 0), min(front - behind + WAVE, stop + left, runs)
            if first < last:
                read, read_from = (values, 0) if sweep == 0 else (between[sweep % 2], low)
                written, written_from = (image, 0) if sweep == depth - 1 else (between[1 - sweep % 2], low)
                _sweep(first, last, matrix, b, read, read_from, written, written_from)


@helper
def _sweep(
    start: int,
    stop: int,
    matrix: Matrix,
    b: Singles,
    values: Singles,
    read_from: int,
    image: Singles,
    written_from: int,
) -> None:
    """The values and the image may each leave out so many runs at the beginning."""
    k = np.uint64(matrix.first[start])
    for run in range(start + 1, stop + 1):  # counting the padding
        total, last = load_from(b, LANES * run), np.uint64(matrix.first[np.uint64(run)])
        while k < last:
            ahead = load_from(values, np.int64(matrix.starts[k]) - LANES * read_from)
            total, k = add_product(total, load_from(matrix.weights, k * np.uint64(LANES)), ahead), k + ONE
        store_at(image, LANES * (run - written_from), total)
