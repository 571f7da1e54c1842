"""What a model's source says about how sure its numbers are. `sensitivity` reads it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bellwright.model.dynamics import Dynamics
from bellwright.runtime.arrays import Mask, Vector


class Spread(NamedTuple):
    """A part of one reward, for each transition. Where its `amount` is NaN, that transition has no uncertain part."""

    reward: str
    amount: Vector
    deviation: Vector  # NaN where there is a range instead
    low: Vector
    high: Vector

    @classmethod
    def of_deviations(cls, reward: str, amount: Vector, deviation: Vector) -> Spread:
        nothing = np.full(len(amount), np.nan)
        return cls(reward, np.where(deviation > 0, amount, np.nan), deviation, nothing, nothing)

    def moved(self, move: Callable[[Vector], Vector]) -> Spread:
        return Spread(self.reward, *map(move, self[1:]))


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Its arrays have a number for each entry of the rows of the model's pairs."""

    counts: Vector | None = None  # how often each transition was seen, with any prior; NaN where it is exact
    spreads: tuple[Spread, ...] = ()
    is_from_log: bool = False  # so that equal numbers are a coincidence, and not one input that was typed twice
    problems: tuple[str, ...] = ()  # with its spreads, which hold up nothing but an analysis of them

    def outside(self, exact: Mask, dynamics: Dynamics) -> Uncertainty:
        """From numbers for all states but the `exact` ones, those for all."""
        transitions = np.repeat(~exact[dynamics.pair_state], np.diff(dynamics.rows.offsets)[dynamics.pair_row])

        def placed(numbers: Vector) -> Vector:
            spaced = np.full(len(transitions), np.nan)
            spaced[transitions] = numbers
            return spaced

        return self.moved(placed)

    def moved(self, move: Callable[[Vector], Vector]) -> Uncertainty:
        """The same, once the transitions have been selected or reordered."""
        counts = None if self.counts is None else move(self.counts)
        return replace(self, counts=counts, spreads=tuple(spread.moved(move) for spread in self.spreads))
