"""A model's functions, and the blocks of numbers that calling them gives, whether compiled or interpreted."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from bellwright.model import NO_ACTION, Grid, Labels
from bellwright.model.exogenous import Exogenous
from bellwright.model.sums import ROUNDING_MISS
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.rounding import SMALLEST_FLOAT

if TYPE_CHECKING:
    from bellwright.sources.function.compiled.search import CompiledSearch

PROBABILITY, SUCCESSOR, REWARDS = range(3)  # the columns of an outcome; the last is the first of any rewards
UNNAMED = ""  # the name of a reward that is given as a plain number
CANCELLATION = 1e-14  # `1 - p - q` can fall this far below 0 where it stands for 0
WEIGHT_BITS = 20  # a row of weights is left as it is while its largest is within so many powers of 2 of 1


@dataclass(frozen=True, kw_only=True)
class Functions:
    """What the user wrote. A chain has no `actions`."""

    actions: Callable[..., Iterable[Any]] | None
    step: Callable[..., Iterable[Any]]
    after: Callable[..., tuple[Any, Any]] | None
    last_arguments: tuple[Any, ...]  # the parameters, if there are any
    grid: Grid | None
    vectorized: bool
    normalize: bool
    rates: bool  # whether they stand in place of the probabilities
    exogenous: Exogenous

    @property
    def largest_probability(self) -> float:
        return float(np.finfo(float).max) if self.normalize or self.rates else 1 + ROUNDING_MISS

    @property
    def exogenous_parts(self) -> tuple[int, ...]:
        """Their places in a state."""
        names = {one.name for one in self.exogenous.components}
        return tuple(i for i, name in enumerate(self.grid.counts if self.grid else ()) if name in names)

    @property
    def can_fold(self) -> bool:
        """Whether an outcome's successor and probability are final as they come, once the functions are compiled."""
        return bool(self.grid and self.actions and not self.after and not self.normalize)

    def in_range(self, outcomes: Outcomes) -> Outcomes:
        """With rows of huge or tiny weights scaled exactly, so that their products with rewards stay in range."""
        if not self.normalize:
            return outcomes
        weights, lengths = outcomes.records[:, PROBABILITY], np.diff(outcomes.offsets)
        exponents = np.frexp(np.maximum.reduceat(weights, outcomes.offsets[:-1][lengths > 0]))[1]
        exponents[np.abs(exponents) <= WEIGHT_BITS] = 0
        if not exponents.any():
            return outcomes
        records, scaled = outcomes.records.copy(), np.ldexp(weights, -exponents.repeat(lengths[lengths > 0]))
        records[:, PROBABILITY] = np.where(weights > 0, np.maximum(scaled, SMALLEST_FLOAT), 0.0)
        return outcomes._replace(records=records)


class Outcomes(NamedTuple):
    """What some calls gave, in order and not merged. An outcome of probability 0 has 0 in its other columns too."""

    offsets: Index  # int64: call `i` gave `records[offsets[i]:offsets[i + 1]]`
    records: Vector  # [outcome, column]; any columns past the rewards mean nothing
    rewards: tuple[str, ...]

    @classmethod
    def none(cls) -> Outcomes:
        return cls(np.zeros(1, np.int64), np.empty((0, REWARDS)), ())

    def reward(self, name: str) -> Vector:
        """What each outcome earns."""
        if name not in self.rewards:
            return np.zeros(len(self.records))
        return self.records[:, REWARDS + self.rewards.index(name)]

    def with_rewards(self, names: tuple[str, ...]) -> Outcomes:
        """With a column for each of these rewards, in this order."""
        if names == self.rewards:
            return self
        return Outcomes(self.offsets, np.column_stack([self.records[:, :REWARDS], *map(self.reward, names)]), names)

    def agrees_with(self, other: Outcomes, tolerance: float) -> bool:
        """Whether the probabilities and rewards are the same, to this share of the largest of their kind."""
        if not np.array_equal(self.offsets, other.offsets):
            return False
        columns = [(self.reward(name), other.reward(name)) for name in {*self.rewards, *other.rewards}]
        for one, two in [(self.records[:, PROBABILITY], other.records[:, PROBABILITY]), *columns]:
            if not (one == two).all():
                largest = np.abs(one[np.isfinite(one)]).max(initial=0)
                if not np.allclose(one, two, rtol=0, atol=tolerance * largest, equal_nan=True):
                    return False
        return True

    def with_certain(self, before: Index, successors: Index) -> Outcomes:
        """With further calls before those at these positions, each of which gives one successor and earns nothing."""
        added = np.zeros((len(before), self.records.shape[1]))
        added[:, PROBABILITY], added[:, SUCCESSOR] = 1, successors
        offsets = np.concatenate([[0], np.insert(np.diff(self.offsets), before, 1).cumsum()])
        return Outcomes(offsets, np.insert(self.records, self.offsets[before], added, axis=0), self.rewards)


class Offers(NamedTuple):
    """The actions of some consecutive states, in pieces of consecutive numbers."""

    pieces: Index  # how many each state has: none where the process ends
    sizes: Index
    firsts: Index


class Block(NamedTuple):
    """The pairs of some consecutive states."""

    counts: Index  # of each state's pairs: none where the process ends
    actions: Index  # int32: the number of each pair's
    outcomes: Outcomes  # of each pair: what `step` gives, or the one state after the decision with its reward
    rows: Outcomes  # what `step` gives for the next states after a decision, in the order of their numbers
    is_compiled: bool = False  # whether compiled code gave the outcomes

    @property
    def offers(self) -> Offers:
        return Offers(self.counts, np.ones(len(self.actions), np.int32), self.actions)

    def resting(self, successors: Callable[[Index], Index]) -> Block:
        """With a pair for each state that has none. It leads to `successors` of that state's place in the block."""
        ends = np.flatnonzero(self.counts == 0)
        if not len(ends):
            return self
        before = self.counts.cumsum()[ends]
        outcomes = self.outcomes.with_certain(before, successors(ends))
        actions = np.insert(self.actions, before, NO_ACTION)
        return self._replace(counts=np.maximum(self.counts, 1), actions=actions, outcomes=outcomes)


class Numbered(Protocol):
    """States or actions, in the order in which they were found."""

    def __len__(self) -> int: ...

    def labels(self, kind: str) -> Labels: ...


class Search(Protocol):
    """A breadth-first search through the states."""

    @property
    def states(self) -> Numbered: ...

    @property
    def actions(self) -> Numbered: ...

    @property
    def decided(self) -> Numbered:
        """The states after a decision."""

    def recall(self) -> CompiledSearch | None:
        """Itself if it is compiled, and so can give the outcomes of the pairs that it has found."""

    def advance(self) -> list[Block]:
        """The next states' pairs, or nothing once all states have been explored."""


class Obstacle(Exception):
    """What keeps the functions from being compiled, and where."""
