"""A model's dynamics and vectors in the GPU's memory, and how lanes are spread over them."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numba import cuda
from numpy.typing import NDArray

from bellwright.model import Dynamics, ModelError, Rows
from bellwright.operators.cuda import gpu
from bellwright.operators.cuda.kernels import LOADS, Kernel, Lanes, survey
from bellwright.operators.protocol import Range
from bellwright.runtime.arrays import Index, Vector

VECTORS = 20  # that a solve holds at once
WRITTEN_OUT = 8  # entries for each thread of the GPU: reading them is quicker than a second kernel for shared rows


@dataclass(frozen=True, eq=False)
class Storage:
    """The arrays of a `Dynamics`. A chain needs no `first_pair`, but it is kept so that its choices cost nothing."""

    first_pair: Index
    rows: Rows
    shared_row: Index | None
    longest_row: int
    row_error: float
    most_pairs: int  # of any state

    @classmethod
    def of(cls, dynamics: Dynamics) -> Storage:
        if (needed := bytes_needed(dynamics)) > (free := gpu.free_memory()):
            raise ModelError(
                f"this model needs about {needed / 1e9:.3g} GB on the GPU, which has {free / 1e9:.3g} GB free.\n"
                "Use a larger GPU, spread the model over several with MPI, or use the device 'cpu'."
            )
        first_pair = gpu.upload(dynamics.first_pair)
        shared_row = None if dynamics.shared_row is None else gpu.upload(dynamics.shared_row)
        rows, most_pairs = Rows(*map(gpu.upload, dynamics.rows)), int((first_pair[1:] - first_pair[:-1]).max())
        return cls(first_pair, rows, shared_row, dynamics.longest_row, dynamics.row_error, most_pairs)

    @functools.cached_property
    def row_lanes(self) -> int:
        return _lanes(self.rows.n_rows, len(self.rows.successors) / LOADS, self.longest_row / LOADS, gpu.WARP)

    @functools.cached_property
    def lanes(self) -> Lanes:
        """For a sweep. Shared rows are summed beforehand, so that all the lanes can go to the pairs."""
        n_pairs, per_row = (self.rows.n_rows, self.row_lanes) if self.shared_row is None else (len(self.shared_row), 1)
        return Lanes(_lanes(len(self.first_pair) - 1, n_pairs, self.most_pairs, gpu.WARP // per_row), per_row)

    def select(self, pairs: Index) -> Storage:
        """Keep one pair for each state. Copying its rows lets every later sweep read whole cache lines."""
        chain = replace(self, first_pair=gpu.xp.arange(len(pairs) + 1, dtype=np.int32), most_pairs=1)
        if self.shared_row is None:
            return replace(chain, rows=self._take(pairs))
        rows = self.shared_row.take(pairs)
        if len(pairs) * self.longest_row <= WRITTEN_OUT * gpu.resident_threads():
            return replace(chain, rows=self._take(rows), shared_row=None)
        if self.rows.n_rows <= len(pairs):
            return replace(chain, shared_row=rows)
        used = gpu.xp.zeros(self.rows.n_rows, np.bool_)
        used[rows] = True
        return replace(chain, rows=self._take(np.flatnonzero(used)), shared_row=used.cumsum(dtype=np.int32)[rows] - 1)

    def _take(self, rows: Index) -> Rows:
        old, count = self.rows, len(rows)
        offsets = gpu.xp.empty(count + 1, old.offsets.dtype)
        gpu.launch(_row_lengths, count, count, old.offsets, rows, offsets)
        offsets = offsets.cumsum(dtype=offsets.dtype)
        entries = int(offsets[-1])
        new = Rows(offsets, gpu.xp.empty(entries, np.int32), gpu.xp.empty(entries))
        lanes = _lanes(count, entries, self.longest_row, gpu.WARP)
        gpu.launch(_copy_rows(lanes), count * lanes, count, rows, *old, *new)
        return new


def bytes_needed(dynamics: Dynamics) -> int:
    """The model, the rows of one policy at the average length, the rewards, and the methods' vectors."""
    rows = sum(array.nbytes for array in dynamics.rows)
    policy = rows * min(1, dynamics.n_states / dynamics.rows.n_rows) if dynamics.n_pairs > dynamics.n_states else 0
    return (
        int(rows + policy)
        + (8 if dynamics.shared_row is None else 12) * dynamics.n_pairs
        + 8 * VECTORS * dynamics.n_states
    )


def _lanes(segments: int, steps: float, longest: float, most: int) -> int:
    """Enough lanes for the average segment, and so many that the GPU does not end up waiting for the longest."""
    wanted = max(steps / segments / 1.25, longest / max(steps / gpu.resident_threads(), 32))
    return next((1 << power for power in range(most.bit_length()) if 1 << power >= wanted), most)


def _row_lengths(count: int, offsets: Index, rows: Index, lengths: Index) -> None:
    for i in range(cuda.grid(1), count + 1, cuda.gridsize(1)):
        lengths[i] = offsets[rows[i - 1] + 1] - offsets[rows[i - 1]] if i else 0


@functools.cache
def _copy_rows(lanes: int) -> Kernel:
    def copy(
        count: int,
        rows: Index,
        offsets: Index,
        successors: Index,
        probabilities: Vector,
        new_offsets: Index,
        new_successors: Index,
        new_probabilities: Vector,
    ) -> None:
        for i in range(cuda.grid(1) // lanes, count, cuda.gridsize(1) // lanes):
            shift = offsets[rows[i]] - new_offsets[i]
            for k in range(new_offsets[i] + (cuda.threadIdx.x & (lanes - 1)), new_offsets[i + 1], lanes):
                new_successors[k], new_probabilities[k] = successors[k + shift], probabilities[k + shift]

    return copy


class CudaSpace:
    """The `Space` protocol on CuPy's arrays."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.reports = gpu.xp.empty(4 * gpu.resident_threads() // gpu.BLOCK)  # four numbers from each block

    def zeros(self) -> Vector:
        return gpu.xp.zeros(self.size)  # type: ignore[no-any-return]

    def range(self, vector: Vector) -> Range:
        low, high, _, squares = self._survey(vector, vector)
        return Range(math.nan, math.nan) if np.isnan(squares).any() else Range(float(low.min()), float(high.max()))

    def sum(self, vector: Vector) -> float:
        return sum(self._survey(vector, vector)[2].tolist(), 0.0)

    def dot(self, one: Vector, other: Vector) -> float:
        return sum(self._survey(one, other)[3].tolist(), 0.0)

    def put(self, array: NDArray[Any]) -> NDArray[Any]:
        return gpu.upload(array)  # type: ignore[no-any-return]

    def get(self, vector: NDArray[Any]) -> NDArray[Any]:
        return gpu.download(vector)

    def reported(self, blocks: int) -> Vector:
        """Wait for the last kernel, and fetch the four rows of what its blocks reported."""
        return gpu.download(self.reports[: 4 * blocks]).reshape(4, blocks)

    def _survey(self, one: Vector, other: Vector) -> Vector:
        return self.reported(gpu.launch(survey, len(one), len(one), packed(one), packed(other), self.reports))


def packed(vector: NDArray[Any]) -> Vector:
    """A vector as kernels expect it, since all that they are given is its address."""
    return vector if vector.dtype == np.float64 and vector.flags.c_contiguous else vector.astype(np.float64)
