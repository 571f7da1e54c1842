"""All that a method or a certifier may know of `T v = max over actions of (r + discount * P v)`.

An `Operator` is any such map that is monotone, and for which adding `c` to `v` adds `discount * c` to `T v`. A
`Bellman` also has a reward and a row for each pair. Whatever goes beyond that is an ability, which may be None.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bellwright.model import Dynamics
from bellwright.runtime.arrays import Index, Mask, Vector
from bellwright.runtime.jit import helper
from bellwright.runtime.rounding import SMALLEST_FLOAT, UNIT_ROUNDOFF, padded

if TYPE_CHECKING:
    from bellwright.operators.cpu import CpuBellman

Preconditioner: TypeAlias = Callable[[Vector], Vector]
# From a chain, its discount, its rough values and the states that get no correction. None if it would be too costly.
PreconditionerFactory: TypeAlias = Callable[[Dynamics, float, Vector, Mask | None], Preconditioner | None]


class Range(NamedTuple):
    """The least and the greatest entry of a vector."""

    low: float
    high: float

    @classmethod
    def around(cls, ranges: Iterable[tuple[float, float]]) -> Range:
        lows, highs = zip(*ranges, strict=True)
        return cls(min(lows), max(highs))

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    def middle(self) -> float:
        return self.low / 2 + self.high / 2

    @property
    def magnitude(self) -> float:
        return max(self.high, -self.low)


class Sweep(NamedTuple):
    """One application of the operator. Nobody may change its arrays."""

    values: Vector  # v
    image: Vector  # T v
    residual: Range  # of T v - v
    extent: Range  # of T v


class Backup(NamedTuple):
    """A sweep that also says which pair is best in each state: the first, among equals."""

    values: Vector
    image: Vector
    residual: Range
    extent: Range
    choice: Index
    log_weights: Vector | None = None  # of each pair's probability, where a soft maximum chooses at random


class Backups(NamedTuple):
    """Several backups in a row, with a row of each matrix for each."""

    image: Vector  # of the last
    ranges: Vector  # the ends of the residual, and then those of the image
    offsets: Index  # of the best pairs, among each state's own
    values: Vector | None = None  # that were backed up, where the best pairs do not tell the policy


class Rounding(NamedTuple):
    """How far an operator's computed image, and residual, can be from the exact one.

    Where only the first two are above 0, `relative` also holds state by state, for the terms of that state's backup.
    """

    relative: float  # times the size of the values and their image
    underflow: float
    spread: float = 0.0  # times the span of the values
    absolute: float = 0.0

    def of(self, sweep: Sweep | Backup) -> float:
        """The bound for every entry of this sweep.

        Rewards do not enter it: `q + u|q|` rises with `q`, so the rounding of a poor action cannot reach the maximum.
        """
        return sweep_rounding(self, sweep.residual, sweep.extent)


@helper
def sweep_rounding(rounding: Rounding, residual: Range, extent: Range) -> float:
    (least, most), (low, high) = extent, residual
    return rounding_at(rounding, max(most, -least) + max(high, -low), (most - least) + (high - low))


@helper
def rounding_at(rounding: Rounding, size: float, span: float) -> float:
    """The bound for a sweep whose values and image are up to this size, and whose values have this span at most."""
    error = rounding.relative * size + (rounding.underflow if size else 0.0) + rounding.absolute
    return error + rounding.spread * span if rounding.spread else error


class Space(Protocol):
    """Where vectors live. Their arithmetic is NumPy's, but whatever looks at all states at once goes through here."""

    @property
    def size(self) -> int:
        """The number of states."""

    def zeros(self) -> Vector: ...

    def range(self, vector: Vector) -> Range: ...

    def sum(self, vector: Vector) -> float: ...

    def dot(self, one: Vector, other: Vector) -> float: ...

    def put(self, array: NDArray[Any]) -> NDArray[Any]:
        """A NumPy array as a vector of this space."""

    def get(self, vector: NDArray[Any]) -> NDArray[Any]:
        """A vector of this space as a NumPy array."""


class Operator(ABC):
    """The operator of one model, one reward to maximise and one discount."""

    space: Space
    discount: float
    entries: int  # what a sweep costs, in numbers read
    is_local = True  # whether its vectors are in this process's main memory, so that a look at one costs no wait
    can_precondition = True  # whether the chains that it leaves can have a `preconditioner`

    @property
    @abstractmethod
    def rounding(self) -> Rounding: ...

    @property
    @abstractmethod
    def reward_range(self) -> Range:
        """No reward lies outside it."""

    @property
    @abstractmethod
    def smallest_reward(self) -> float:
        """The size of the smallest reward that is not 0, or infinity. It only decides how many digits are wanted."""

    @abstractmethod
    def backup(self, values: Vector) -> Backup:
        """Apply the operator once. A `NaN` among the values makes the residual infinite."""

    @abstractmethod
    def linearize(self, values: Vector, choice: Index) -> Bellman:
        """The chain that is left by deciding at these values, for these pairs. Its solution is a Newton step."""

    def advance(self, values: Vector, count: int) -> Vector:
        """Apply the operator `count` times."""
        for _ in range(count):
            values = self.backup(values).image
        return values

    def sweep(self, values: Vector, count: int = 1) -> Sweep:
        """Apply the operator `count` times, and describe the last of them."""
        return Sweep(*self.backup(self.advance(values, count - 1))[:4])

    def backups(self, values: Vector, count: int) -> Backups | None:
        """So many backups in one call, if the model is so small that calls are most of what they cost."""
        return None

    def shifted(self, base: Vector) -> tuple[Operator, float] | None:
        """The operator `v -> T(base + v) - base`, and how far it may be from that beyond its own rounding."""
        return None

    def local_search(self) -> Operator | None:
        """A far cheaper operator, whose backup may miss the best pairs. It serves for proposals only."""
        return None

    @property
    def tabular(self) -> Bellman | None:
        """Itself, if it has a reward and a row for each pair."""
        return None

    @property
    def explicit(self) -> CpuBellman | None:
        """Itself, if it has them all in this process's main memory."""
        return None


class Bellman(Operator):
    """An operator with a reward and a row of fixed probabilities for each pair."""

    rewards: Vector
    is_chain: bool
    longest_row: int
    row_error: float  # no row's exact sum is further from 1

    @abstractmethod
    def expect(self, values: Vector) -> Vector:
        """`P v`: the expected next value of each pair."""

    @abstractmethod
    def advantages(self, values: Vector) -> Vector:
        """`r + discount * P v - v` for each pair, with rows scaled to 1, in twice the working precision."""

    @abstractmethod
    def fix(self, choice: Index) -> Bellman:
        """The operator of a chain: the one that takes these pairs."""

    @abstractmethod
    def with_rewards(self, rewards: Vector) -> Bellman:
        """The same operator with other rewards."""

    @abstractmethod
    def preconditioner(self, make: PreconditionerFactory, values: Vector) -> Preconditioner | None:
        """For a chain: what `make` builds from the rows in main memory, or None if they are not there."""

    @property
    def rounding(self) -> Rounding:
        return row_rounding(self.longest_row, self.row_error, self.discount)

    def advantage_rounding(self, magnitude: float) -> float:
        """The error of `advantages` for values up to this size, beyond two roundings of each result."""
        terms = self.longest_row + 4
        return 8 * (terms * UNIT_ROUNDOFF + self.row_error) ** 2 * magnitude + 16 * terms * SMALLEST_FLOAT

    @property
    def reward_range(self) -> Range:
        return self.space.range(self.rewards)

    @property
    def smallest_reward(self) -> float:
        sizes = np.abs(self.rewards)
        return self.space.range(np.where(sizes > 0, sizes, np.inf)).low

    def linearize(self, values: Vector, choice: Index) -> Bellman:
        return self.fix(choice)

    def shifted(self, base: Vector) -> tuple[Bellman, float]:
        return self.with_rewards(self.advantages(base)), self.advantage_rounding(self.space.range(base).magnitude)

    @property
    def tabular(self) -> Bellman:
        return self


def row_rounding(longest_row: int, row_error: float, discount: float) -> Rounding:
    """That of `r + discount * P v`, summed in any order, against the same with each row scaled to sum to 1.

    Of the five roundings beyond the row's length, the discount, the reward and the residual take one each. The other
    two are for rewards that are themselves `advantages`.
    """
    relative = padded((longest_row + 5) * UNIT_ROUNDOFF + row_error)
    growth = max(discount, 1.0)
    return Rounding(growth * relative, growth * (longest_row + 2) * SMALLEST_FLOAT)
