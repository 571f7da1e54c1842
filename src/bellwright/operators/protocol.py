"""All that a method or a certifier may know of `T v = max over actions of (r + discount * P v)`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol, TypeAlias

from numpy.typing import NDArray

from bellwright.model import Dynamics
from bellwright.runtime.arrays import Index, Mask, Vector
from bellwright.runtime.jit import helper
from bellwright.runtime.rounding import SMALLEST_FLOAT, UNIT_ROUNDOFF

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


class Operator(Protocol):
    """The operator of one model, one reward to maximise and one discount from 0 to 1, as a certifier sees it."""

    space: Space
    discount: float
    rewards: Vector  # per pair
    longest_row: int
    row_error: float  # no row's exact sum is further from 1

    def backup(self, values: Vector) -> Backup:
        """Apply the operator once. A `NaN` among the values makes the residual infinite."""


class Bellman(Operator, Protocol):
    """An operator with fixed probabilities, as a method sees it."""

    entries: int  # how many numbers a sweep reads
    is_on_gpu: bool

    def advance(self, values: Vector, count: int) -> Vector:
        """Apply the operator `count` times."""

    def sweep(self, values: Vector, count: int = 1) -> Sweep:
        """Apply the operator `count` times, and describe the last of them."""

    def expect(self, values: Vector) -> Vector:
        """`P v`: the expected next value of each pair."""

    def advantages(self, values: Vector) -> Vector:
        """`r + discount * P v - v` for each pair, with rows scaled to 1, in twice the working precision."""

    def fix(self, choice: Index) -> Bellman:
        """The operator of a chain: the one that takes these pairs."""

    def with_rewards(self, rewards: Vector) -> Bellman:
        """The same operator with other rewards."""

    def preconditioner(self, make: PreconditionerFactory, values: Vector) -> Preconditioner | None:
        """For a chain: what `make` builds from the rows in main memory, or None if they are not there."""


def rounding(bellman: Operator, sweep: Sweep | Backup) -> float:
    """A bound on the error of every entry of the image, and of the residual, of a sweep.

    Rewards do not enter it: `q + u|q|` rises with `q`, so the rounding of a poor action cannot reach the maximum.
    """
    size = sweep.extent.magnitude + sweep.residual.magnitude
    return rounding_at(size, relative_rounding(bellman), bellman.longest_row)


@helper
def rounding_at(size: float, relative: float, longest_row: float) -> float:
    """The same for a sweep of values up to this size, underflow included."""
    return relative * size + ((longest_row + 2) * SMALLEST_FLOAT if size else 0.0)


def relative_rounding(bellman: Operator) -> float:
    """The error of one pair's backup as a share of the numbers in it, summed in any order, with its row scaled to 1.

    Of the five beyond the row's length, the discount, the reward and the residual take one each. The other two are for
    rewards that are themselves `advantages`.
    """
    return 1.01 * ((bellman.longest_row + 5) * UNIT_ROUNDOFF + bellman.row_error)


def advantage_rounding(bellman: Bellman, magnitude: float) -> float:
    """The error of `advantages` for values up to this size, beyond two roundings of each result."""
    terms = bellman.longest_row + 4
    return 8 * (terms * UNIT_ROUNDOFF + bellman.row_error) ** 2 * magnitude + 16 * terms * SMALLEST_FLOAT
