"""The equations `x = b + A x` of a chain, as the solver sees them: its values, or transposed, its visits."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from bellwright.linear.dense import dense_matrix
from bellwright.model import Dynamics
from bellwright.operators import Backup, Bellman, Operator, Preconditioner, Range, Space, Sweep
from bellwright.operators.cpu import CpuBellman
from bellwright.operators.cpu.transposed import ROUNDINGS, TransposedChain
from bellwright.operators.protocol import PreconditionerFactory
from bellwright.operators.vectors import combine
from bellwright.runtime.arrays import Mask, Vector
from bellwright.runtime.rounding import roundings


class System(ABC):
    """`A` need not be stored. It is `discount * P` for some chain, or the transpose of that."""

    space: Space
    discount: float
    entries: int  # what a product costs, in numbers read
    b: Vector
    is_transposed = False
    is_local = can_precondition = True  # as for an operator

    @abstractmethod
    def product(self, vector: Vector) -> Vector:
        """`A v`."""

    def preconditioner(self, make: PreconditionerFactory, values: Vector) -> Preconditioner | None:
        """An approximate inverse of `I - A`, from what `make` builds for the chain, if its rows are at hand."""
        return None

    @property
    def stored(self) -> Dynamics | None:
        """`P`, if `A` is not its transpose and all its rows are in this process's main memory."""
        return None

    def dense(self) -> Vector | None:
        """`I - A`, if it is at hand."""
        return None

    def norm(self, residual: Vector) -> float:
        return self.space.range(residual).magnitude

    def error(self, sweep: Sweep) -> float:
        """The norm of its residual."""
        return sweep.residual.magnitude

    def floor(self, sweep: Sweep) -> float:
        """An error that rounding alone may leave."""
        return roundings(2 * ROUNDINGS) * sweep.extent.magnitude

    def is_within(self, sweep: Sweep, goal: float) -> bool:
        return self.error(sweep) <= max(goal, self.floor(sweep))

    def sweep(self, values: Vector, count: int = 1) -> Sweep:
        """Apply `x -> b + A x` so many times, and describe the last of them."""
        image = values
        for _ in range(count):
            values, image = image, self.b + self.product(image)
        return Sweep(values, image, self.space.range(image - values), self.space.range(image))

    def residual(self, sweep: Sweep) -> Vector:
        return sweep.image - sweep.values

    def apply(self, vector: Vector) -> Vector:
        """`(I - A) v`."""
        return vector - self.product(vector)

    def neumann(self, terms: int, residual: Vector) -> Vector:
        """The first terms of `r + A r + ...`. With a Krylov step's own product, that is as many sweeps."""
        total = residual
        for _ in range(terms - 1):
            total = residual + self.product(total)
        return total


class Values(System):
    """`v = r + discount * P v`, on any device. Under a discount a constant changes no bound, so it is left open."""

    def __init__(self, chain: Bellman) -> None:
        self.chain, self.space, self.b = chain, chain.space, chain.rewards
        self.discount, self.entries = chain.discount, chain.entries
        self.is_local, self.can_precondition = chain.is_local, chain.can_precondition

    def product(self, vector: Vector) -> Vector:
        return self.discount * self.chain.expect(vector)

    def preconditioner(self, make: PreconditionerFactory, values: Vector) -> Preconditioner | None:
        return self.chain.preconditioner(make, values)

    @property
    def stored(self) -> Dynamics | None:
        return self.chain.explicit.dynamics if self.chain.explicit else None

    def dense(self) -> Vector | None:
        return _dense(self.chain.explicit) if self.chain.explicit else None

    def norm(self, residual: Vector) -> float:
        return self.space.range(residual).span

    def error(self, sweep: Sweep) -> float:
        return sweep.residual.span

    def floor(self, sweep: Sweep) -> float:
        return 2 * self.chain.rounding.of(sweep)

    def sweep(self, values: Vector, count: int = 1) -> Sweep:
        return self.chain.sweep(values, count)

    def residual(self, sweep: Sweep) -> Vector:
        return self._deflated(-1.0, sweep.values, sweep.image)

    def apply(self, vector: Vector) -> Vector:
        return self._deflated(-self.discount, self.chain.expect(vector), vector)

    def neumann(self, terms: int, residual: Vector) -> Vector:
        return self.chain.with_rewards(residual).advance(residual, terms - 1)

    def _deflated(self, scale: float, vector: Vector, other: Vector) -> Vector:
        """`scale * vector + other` less its mean, which is slowest to remove."""
        space = self.space
        mean = (scale * space.sum(vector) + space.sum(other)) / space.size if self.discount < 1 else 0.0
        return combine(scale, vector, other, -mean)


class Visits(System):
    """`y = b + discount * y P`. Without a discount, absorbing states count nothing.

    The norm is the sum of sizes: under a discount the errors of all visits add up to that over `1 - discount` at most.
    """

    is_transposed = True

    def __init__(self, chain: CpuBellman, start: Vector) -> None:
        self.chain, self.space, self.discount, self.entries = chain, chain.space, chain.discount, chain.entries
        self._kept: Vector | float = (
            chain.discount if chain.discount < 1 else np.where(absorbing(chain.dynamics), 0.0, 1.0)
        )
        self.b = start if chain.discount < 1 else start * self._kept

    def guess(self) -> Vector:
        """Under a discount this has the right sum, which is slowest to find."""
        return self.b / (1 - self.discount) if self.discount < 1 else self.b

    def product(self, vector: Vector) -> Vector:
        arrived = self._transposed(vector)
        arrived *= self._kept
        return arrived

    def preconditioner(self, make: PreconditionerFactory, values: Vector) -> Preconditioner | None:
        made = self.chain.preconditioner(make, values)
        if made is None or self.discount < 1:
            return made
        return lambda residual: made(residual) * self._kept

    def dense(self) -> Vector:
        matrix = _dense(self.chain)
        if self.discount == 1:
            ends = np.flatnonzero(absorbing(self.chain.dynamics))
            matrix[:, ends] = 0
            matrix[ends, ends] = 1
        return matrix.T

    def norm(self, residual: Vector) -> float:
        return self.space.sum(np.abs(residual))

    def error(self, sweep: Sweep) -> float:
        return self.norm(self.residual(sweep))

    def floor(self, sweep: Sweep) -> float:
        return roundings(2 * ROUNDINGS) * self.norm(sweep.image)

    @cached_property
    def _transposed(self) -> TransposedChain:
        return self.chain.transposed()


def absorbing(chain: Dynamics) -> Mask:
    """Without a discount, the values of these states are given, and there is no equation to solve for them."""
    offsets, rows = chain.rows.offsets, chain.pair_row
    is_own: Mask = chain.rows.successors[offsets[rows]] == np.arange(chain.n_states)
    is_single: Mask = offsets[rows + 1] - offsets[rows] == 1
    return is_own & is_single


def is_within(chain: Operator, sweep: Sweep | Backup, goal: float) -> bool:
    """Whether the span of the residual is within the goal, or down to rounding."""
    return sweep.residual.span <= max(goal, 2 * chain.rounding.of(sweep))


def centred(operator: Operator, sweep: Sweep | Backup) -> Vector:
    """The image of a sweep, less any large common part."""
    return less_common_part(operator, sweep.image, sweep.extent)


def less_common_part(operator: Operator, values: Vector, extent: Range) -> Vector:
    """It changes no discounted bound, but would add to the rounding."""
    return values - extent.middle if operator.discount < 1 and abs(extent.middle) > extent.span else values


def _dense(chain: CpuBellman) -> Vector:
    matrix = dense_matrix(chain)
    if chain.discount == 1:
        ends = np.flatnonzero(absorbing(chain.dynamics))
        matrix[ends, ends] = 1
    return matrix
