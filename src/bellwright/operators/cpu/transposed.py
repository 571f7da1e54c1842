"""Multiplying a row vector by a chain's matrix, with a rounding error that does not grow with the rows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bellwright.graph.predecessors import transpose
from bellwright.model import Dynamics, Rows
from bellwright.runtime.arrays import Vector, frozen, sums_by
from bellwright.runtime.jit import kernel
from bellwright.runtime.rounding import two_sum
from bellwright.runtime.threads import balanced_blocks, in_parallel

ROUNDINGS = 8  # of each term of a product: the row's sum (3), the division, the multiplication, the column's sum (3)


class TransposedChain:
    """`x P`, with rows scaled to sum to exactly 1. For the `jumps`, staying put is left out before that scaling.

    The count of `ROUNDINGS`, and the jumps, are only for a chain whose states each have a row of their own.
    """

    def __init__(self, dynamics: Dynamics, *, jumps: bool = False) -> None:
        rows, self._shared_row = dynamics.rows, dynamics.shared_row
        self.size, self.entries, self._n_rows = dynamics.n_states, len(rows.successors), rows.n_rows
        weights, self.moving = _scaled(rows, jumps)  # `moving` is the share of each row that was kept
        self.columns = Rows(*map(frozen, transpose(rows.offsets, rows.successors, self.size, weights)))
        self._blocks = balanced_blocks(self.columns.offsets)

    def __call__(self, x: Vector, steps: int = 1) -> Vector:
        """The product with the matrix to the power of `steps`."""
        gather = _gather.for_work(steps * self.entries)
        for _ in range(steps):
            x = self._arrivals(gather, x if self._shared_row is None else sums_by(self._shared_row, x, self._n_rows))
        return x

    def onwards(self, first: Vector) -> Vector:
        """The mass that passes each state of an unrolled chain, from this mass in the states of its first step."""
        mass = np.zeros(self.size)
        mass[: len(first)] = first
        # Each state's sources come before it, but for the last step's own loops, which are still empty when read.
        _gather(len(first), self.size, self.columns, frozen(mass), mass)
        return mass

    def from_rows(self, mass: Vector) -> Vector:
        """Where the mass on each row, shared or not, arrives."""
        return self._arrivals(_gather, mass)

    def _arrivals(self, gather: Callable[..., None], mass: Vector) -> Vector:
        arrived = np.empty(self.size)
        in_parallel(gather, self._blocks, self.columns, frozen(mass), arrived)
        return arrived


@kernel
def _scaled(rows: Rows, jumps: bool) -> tuple[Vector, Vector]:
    offsets, successors, probabilities = rows
    weights, moving = np.empty(len(successors)), np.empty(len(offsets) - 1)
    for state in range(len(moving)):
        total = lost = staying = staying_lost = 0.0
        for k in range(np.uint64(offsets[state]), np.uint64(offsets[state + 1])):
            if jumps and successors[k] == state:
                staying, error = two_sum(staying, probabilities[k])
                staying_lost += error
            else:
                total, error = two_sum(total, probabilities[k])
                lost += error
        total += lost
        moving[state] = total / (total + (staying + staying_lost))
        for k in range(np.uint64(offsets[state]), np.uint64(offsets[state + 1])):
            weights[k] = 0.0 if jumps and successors[k] == state else probabilities[k] / total
    return weights, moving


@kernel
def _gather(start: int, stop: int, columns: Rows, x: Vector, out: Vector) -> None:
    offsets, sources, weights = columns
    for state in range(start, stop):
        total = lost = 0.0
        for k in range(np.uint64(offsets[state]), np.uint64(offsets[state + 1])):
            total, error = two_sum(total, weights[k] * x[np.uint32(sources[k])])
            lost += error
        out[state] = total + lost
