"""Many products with one matrix that has no negative entry, as uniformisation takes them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.model import Rows
from bellwright.runtime.arrays import Index, Vector, frozen, offsets_of
from bellwright.runtime.jit import kernel
from bellwright.runtime.lanes import LANES, add_product, filled, load_from, look_up, store_at, where_above
from bellwright.runtime.threads import balanced_blocks, in_parallel

WINDOW = 2048  # rows are sorted by length within so many: more wastes less padding, and scatters neighbours further
SPEED = 4  # entries in the time of one of a plain sweep, by which the worth of another thread is judged
FLUSHED = 1e-290  # a smaller entry becomes 0, since subnormal numbers are slow


class Slices(NamedTuple):
    """Groups of `LANES` rows, each padded to its longest and stored by turns: the sliced ELLPACK format."""

    offsets: Index
    columns: Index
    weights: Vector
    diagonal: Vector


class Stepper:
    """`x <- (rows + diagonal) x`. Its vectors are padded and in an order of its own: see `put` and `get`."""

    def __init__(self, rows: Rows, diagonal: Vector) -> None:
        self.size, lengths = rows.n_rows, np.diff(rows.offsets)
        # Neighbours of equal length make the loops' ends predictable.
        order = np.argsort(np.arange(self.size) // WINDOW * np.int64(lengths.max() + 1) + lengths, kind="stable")
        self._place = np.empty(self.size, np.int32)
        self._place[order] = np.arange(self.size, dtype=np.int32)
        offsets = offsets_of(LANES * self.put(lengths).reshape(-1, LANES).max(axis=1)).astype(np.int64)
        columns, weights = np.zeros(offsets[-1], np.int32), np.zeros(offsets[-1])
        firsts = offsets[self._place // LANES] + self._place % LANES - LANES * rows.offsets[:-1].astype(np.int64)
        entries = np.repeat(firsts, lengths) + LANES * np.arange(len(rows.successors))
        columns[entries], weights[entries] = self._place[rows.successors], rows.probabilities
        self._slices = Slices(*map(frozen, (offsets, columns, weights, self.put(diagonal))))
        self._blocks, self.entries = balanced_blocks(offsets // SPEED), len(weights) + self.size

    def put(self, vector: Vector) -> Vector:
        placed = np.zeros(-(-self.size // LANES) * LANES, vector.dtype)
        placed[self._place] = vector
        return placed

    def get(self, vector: Vector) -> Vector:
        return vector[self._place]

    def advance(self, x: Vector, y: Vector, weights: Vector, sums: Vector) -> tuple[Vector, Vector]:
        """Take a step for each row of `weights`, which says how much of the vector before it each of `sums` gets.

        Both vectors are overwritten. The result is the latest, and then the one before it.
        """
        steps, weights = len(weights), frozen(np.ascontiguousarray(weights))
        advance = _advance.for_work(steps * self.entries)
        if len(self._blocks) == 1:
            advance(*self._blocks[0], self._slices, x, y, weights, sums)
            return (y, x) if steps % 2 else (x, y)
        for step in range(steps):
            in_parallel(advance, self._blocks, self._slices, x, y, weights[step : step + 1], sums)
            x, y = y, x
        return x, y


@kernel
def _advance(start: int, stop: int, slices: Slices, x: Vector, y: Vector, weights: Vector, sums: Vector) -> None:
    offsets, columns, entries, diagonal = slices
    for step in range(len(weights)):
        for group in range(start, stop):
            first = group * LANES
            own = load_from(x, first)
            for which in range(len(sums)):
                if weights[step, which] > FLUSHED:
                    total = sums[which]
                    store_at(total, first, add_product(load_from(total, first), filled(weights[step, which]), own))
            image = load_from(diagonal, first) * own
            for k in range(offsets[group], offsets[group + 1], LANES):
                image = add_product(image, load_from(entries, k), look_up(x, columns, k))
            store_at(y, first, where_above(image, filled(FLUSHED), image, filled(0.0)))
        x, y = y, x
