"""Multiplying a row vector by a chain's matrix, with a rounding error that does not grow with the rows."""

from __future__ import annotations

import numpy as np

from bellwright.chains.enclosure import TINY
from bellwright.model import Rows
from bellwright.runtime.arrays import Vector, frozen
from bellwright.runtime.jit import kernel
from bellwright.runtime.rounding import UNIT_ROUNDOFF, two_product, two_sum
from bellwright.runtime.threads import balanced_blocks, in_parallel

ROUNDINGS = 8  # of each term of a product: the row's sum (3), the division, the multiplication, the column's sum (3)


class Inflow:
    """`x P`, with rows scaled to sum to exactly 1. For the `jumps`, staying put is left out before that scaling."""

    def __init__(self, rows: Rows, *, jumps: bool = False) -> None:
        self.size, self.entries = rows.n_rows, len(rows.successors)
        *columns, self.moving = _transpose(rows, jumps)  # `moving` is the share of each row that was kept
        self.columns = Rows(*map(frozen, columns))
        self._blocks = balanced_blocks(self.columns.offsets)

    def __call__(self, x: Vector, steps: int = 1) -> Vector:
        """The product with the matrix to the power of `steps`."""
        gather, x = _gather.for_work(steps * self.entries), np.require(x, requirements="W")
        for _ in range(steps):
            x, previous = np.empty(self.size), x
            in_parallel(gather, self._blocks, self.columns, previous, x)
        return x


@kernel
def precise_residual(rows: Rows, flows: Vector) -> tuple[Vector, Vector]:
    """`f J - f` in twice the working precision, and its error, for an `f` within four roundings of `flows`.

    Each transition carries its probability times one number for its row, and so exactly as much out as in.
    """
    offsets, successors, probabilities = rows
    n = len(flows)
    heads, tails, sizes, terms = np.zeros(n), np.zeros(n), np.zeros(n), np.zeros(n)
    for state in range(n):
        total = lost = 0.0
        for k in range(offsets[state], offsets[state + 1]):
            total, error = two_sum(total, probabilities[k] if successors[k] != state else 0.0)
            lost += error
        for k in range(offsets[state], offsets[state + 1]):
            if successors[k] != state:
                carried, carried_tail = two_product(flows[state] / (total + lost), probabilities[k])
                for end, sign in ((np.int64(state), -1.0), (np.int64(successors[k]), 1.0)):
                    heads[end], error = two_sum(heads[end], sign * carried)
                    tails[end] += error + sign * carried_tail
                    sizes[end] += carried
                    terms[end] += 1
    for state in range(n):
        heads[state] += tails[state]
        rounding = 2 * ((terms[state] + 2) * UNIT_ROUNDOFF) ** 2 * sizes[state] + terms[state] * TINY
        tails[state] = rounding + 2 * UNIT_ROUNDOFF * abs(heads[state])
    return heads, tails


@kernel
def _transpose(rows: Rows, jumps: bool) -> tuple[Vector, Vector, Vector, Vector]:
    offsets, successors, probabilities = rows
    n = len(offsets) - 1
    starts, moving = np.zeros(n + 2, offsets.dtype), np.empty(n)
    for state in range(n):
        for k in range(offsets[state], offsets[state + 1]):
            starts[successors[k] + 2] += not (jumps and successors[k] == state)
    for state in range(n):
        starts[state + 2] += starts[state + 1]
    sources, weights = np.empty(starts[-1], np.int32), np.empty(starts[-1])
    for state in range(n):
        total = lost = staying = staying_lost = 0.0
        for k in range(offsets[state], offsets[state + 1]):
            if jumps and successors[k] == state:
                staying, error = two_sum(staying, probabilities[k])
                staying_lost += error
            else:
                total, error = two_sum(total, probabilities[k])
                lost += error
        total += lost
        moving[state] = total / (total + (staying + staying_lost))
        for k in range(offsets[state], offsets[state + 1]):
            if not (jumps and successors[k] == state):
                slot = starts[successors[k] + 1]
                sources[slot], weights[slot], starts[successors[k] + 1] = state, probabilities[k] / total, slot + 1
    return starts[:-1], sources, weights, moving


@kernel
def _gather(start: int, stop: int, columns: Rows, x: Vector, out: Vector) -> None:
    offsets, sources, weights = columns
    for state in range(start, stop):
        total = lost = 0.0
        for k in range(np.uint64(offsets[state]), np.uint64(offsets[state + 1])):
            total, error = two_sum(total, weights[k] * x[np.uint32(sources[k])])
            lost += error
        out[state] = total + lost
