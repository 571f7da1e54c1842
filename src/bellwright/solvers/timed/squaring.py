"""The matrix exponential of a small chain's rates, by scaling and squaring with no subtraction.

One added state takes what is killed, so that each row can be scaled to sum to 1 after each product. Rounding then grows
only as the root of the time: see `reweighting`.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from bellwright.certify.poisson import LOST, Enclosure, Passed, Poisson, reweighting
from bellwright.certify.tolerance import USELESS_WIDTH
from bellwright.model import Rows
from bellwright.runtime.arrays import Vector, owners, sums_by
from bellwright.runtime.rounding import SMALLEST_NORMAL, padded, roundings
from bellwright.solvers.driver import Run

BASE_MEAN, BASE_TERMS = 8.0, 80  # of the steps in the matrix that is squared first, and about the terms that it takes
SPARSE_BASE = 200  # states from which the import of SciPy's sparse product pays
PRODUCT_COST, CALL_COST = 0.1, 5000  # a multiply-add in a dense product, and a call, in entries of a sparse step


class Exponential(NamedTuple):
    """For one length of time. The integral is applied to some seeds: none, one vector, or each state."""

    power: Vector
    integral: Vector
    relative: float
    absolute: float
    time: float

    def applied_to(self, x: Vector) -> Passed:
        """`x` has a norm of 1 at most, and is the seed if there is only one."""
        whole, relative = np.append(x, 0.0), self.relative + roundings(len(x) + 4)
        integral = self.integral @ whole if self.integral.shape == self.power.shape else self.integral.sum(axis=1)
        instant = Enclosure((self.power @ whole)[:-1], relative, self.absolute)
        underflow = len(x) * SMALLEST_NORMAL  # of a very short time, which a large `x` would magnify
        return Passed(instant, Enclosure(integral[:-1], relative, self.absolute * self.time + underflow))


class Squaring:
    """The arguments are those of a `Flow`. Paths with a chance below `truncation` may be left out."""

    def __init__(self, moves: Rows, killing: Vector, rounding: float, *, forward: bool, truncation: float) -> None:
        self._moves, self._killing, self._forward, self._truncation = moves, killing, forward, truncation
        self._leaving, self.size = moves.sums(moves.probabilities) + killing, moves.n_rows + 1
        self._rate = 2 * float(self._leaving.max())  # so staying has a chance of a half or more, and all its digits
        self._entry_error = rounding + roundings(int(np.diff(moves.offsets).max()) + 6)

    def cost(self, time: float) -> float:
        """In entries of a sparse step."""
        size, entries = self.size, len(self._moves.successors) + self.size
        product = PRODUCT_COST * size**3 + 4 * size**2 + CALL_COST
        term = product if size < SPARSE_BASE else min(product, size * (entries + 8 * size))
        return self._squarings(time) * product + BASE_TERMS * term

    def exponential(self, time: float, seeds: Vector, run: Run) -> Exponential | None:
        """It is None if the run is over, or if rounding would swamp it."""
        squarings, truncation = self._squarings(time), self._truncation
        mean = math.ldexp(self._rate * time, -squarings)
        power, sums, own, shared = self._base(mean, seeds, math.ldexp(truncation, -squarings))
        relative = own + shared + reweighting(2 * own, 2.0**squarings, truncation)
        for level in range(squarings):
            relative += reweighting(roundings(4 * self.size + 12), 2.0**level, truncation) + roundings(
                2 * self.size + 4
            )
        if relative > USELESS_WIDTH:
            return None
        for _ in range(squarings):
            run.rounds += 1
            if not run.seconds_left() or run.is_over():
                return None
            sums += power @ sums
            power = self._normalized(power @ power)
        absolute = 4 * (squarings + 2) * truncation + LOST / max(mean, LOST)
        return Exponential(power, sums / self._rate, padded(math.expm1(relative)), absolute, time)

    def _squarings(self, time: float) -> int:
        return math.ceil(math.log2(max(self._rate * time / BASE_MEAN, 1)))

    def _base(self, mean: float, seeds: Vector, tail: float) -> tuple[Vector, Vector, float, float]:
        """The matrix for a short time by Horner's rule, its integral in steps times the seeds, and two errors.

        The second is what all weights share, which cancels when rows are scaled, and counts once in the integral.
        """
        step, size, poisson = self._step(), self.size, Poisson(mean)
        each = self._entry_error + roundings(int(np.count_nonzero(step, axis=1).max()) + 1)
        product: Any = step
        if size > SPARSE_BASE and len(self._moves.successors) < PRODUCT_COST * size**2 / 4:
            from scipy.sparse import csr_array

            product = csr_array(step)
        weights = poisson.weights(0, poisson.stop)
        left_out = np.cumsum(weights[::-1].sum(axis=1))[::-1]
        weights = weights[left_out > tail * min(mean, 1)]
        power, sums = np.zeros((size, size)), np.zeros(seeds.shape)
        for chance, beyond in weights[::-1].tolist():
            power, sums = product @ power, product @ sums + beyond * seeds
            power.flat[:: size + 1] += chance
        own = len(weights) * (each + roundings(2)) + roundings(size + 1)
        return self._normalized(power), sums, padded(own), poisson.rounding

    def _step(self) -> Vector:
        """The uniformised matrix, laid out to multiply a column."""
        (offsets, successors, rates), last = self._moves, self.size - 1
        cells = owners(offsets).astype(np.int64) * self.size + successors
        step = sums_by(cells, rates / self._rate, self.size**2).reshape(self.size, self.size)
        step[:last, last] = self._killing / self._rate
        np.fill_diagonal(step, np.append(1 - self._leaving / self._rate, 1.0))
        return step.T if self._forward else step

    def _normalized(self, power: Vector) -> Vector:
        power /= power.sum(axis=0 if self._forward else 1, keepdims=True)
        power[power < math.sqrt(LOST)] = 0  # or else products would be subnormal, and slow
        return power
