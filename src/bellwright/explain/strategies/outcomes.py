"""What each strategy is worth in each draw, and what follows from that alone: which is best, and what doubt costs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bellwright.certify import Interval
from bellwright.explain.units import Measure, Units, UnitsLike
from bellwright.model import ModelError
from bellwright.model.inputs import as_floats
from bellwright.runtime.arrays import Vector
from bellwright.runtime.messages import Option
from bellwright.runtime.rounding import roundings


class Mean(NamedTuple):
    """A mean over draws."""

    value: float
    error: float  # its Monte Carlo standard error, which more draws reduce


class Quantity(NamedTuple):
    """One objective's value from the start. Each array has a row for each strategy and a column for each draw."""

    name: str  # "cost", "effect", or what its objective calls a value
    measure: Measure
    sign: float  # -1 if less is better
    values: Vector
    lower: Vector
    upper: Vector

    @property
    def description(self) -> str:
        return self.measure.terse

    def mean_bounds(self) -> Interval:
        """Proven bounds on each strategy's mean over these draws."""
        count, sizes = self.values.shape[1], Interval(self.lower, self.upper).magnitudes.mean(axis=1)
        rounding = roundings(2 * count) * sizes if count > 1 else 0.0
        return Interval(self.lower.mean(axis=1) - rounding, self.upper.mean(axis=1) + rounding)

    def gains(self) -> tuple[Vector, Vector]:
        """The values signed so that more is better, and how far each may be off, with room for a few more roundings."""
        reach = np.maximum(self.upper - self.values, self.values - self.lower)
        return self.sign * self.values, reach + roundings(8) * (np.abs(self.values) + reach)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """One quantity, or a cost and an effect."""

    names: list[Any]
    quantities: list[Quantity]
    start: str  # in words
    notes: dict[Any, tuple[str, ...]]  # of each strategy's model

    @classmethod
    def joined(cls, parts: Sequence[Outcomes]) -> Outcomes:
        """The draws of all of these, in turn."""
        quantities = [
            Quantity(*alike[0][:3], *map(np.hstack, zip(*(one[3:] for one in alike), strict=True)))
            for alike in zip(*(part.quantities for part in parts), strict=True)
        ]
        return replace(parts[0], quantities=quantities)

    @property
    def n_draws(self) -> int:
        return int(self.quantities[0].values.shape[1])

    def measures(self, units: UnitsLike) -> list[Measure]:
        """Each quantity in these units, which may go by the names "cost" and "effect" whatever the rewards'."""
        plain = [one.measure for one in self.quantities]
        roles = dict(zip(("cost", "effect"), plain, strict=False)) if len(plain) == 2 else {}
        words = Units.of(units, plain[0].model.rewards, roles)
        named = {
            name: words.rewards[role]
            for role, one in roles.items()
            if role in words.rewards and role not in one.model.rewards
            for name in one.objective.named_reward(one.model)
        }
        return [one._replace(units=replace(words, rewards={**named, **words.rewards})) for one in plain]

    def position(self, name: Any) -> int:
        if name not in self.names:
            raise ModelError(f"there is no strategy {name!r}. The strategies are {', '.join(map(repr, self.names))}.")
        return self.names.index(name)

    def benefits(self, threshold: float | None) -> Benefits:
        """Net monetary benefit at this willingness to pay, or else the one quantity."""
        if len(self.quantities) == 1:
            if threshold is not None:
                raise ModelError(Option("threshold") + " weighs an effect against a cost, but there is one objective.")
            return Benefits(*self.quantities[0].gains())
        if threshold is None:
            raise ModelError("say what one unit of effect is worth, with " + Option("threshold") + ".")
        (benefits,) = self.along(check_thresholds(threshold))
        return benefits

    def along(self, thresholds: Vector) -> Iterator[Benefits]:
        """Net monetary benefit at each of these."""
        (saving, saving_slack), (effect, effect_slack) = (quantity.gains() for quantity in self.quantities)
        return (Benefits(price * effect + saving, price * effect_slack + saving_slack) for price in thresholds)


class Benefits(NamedTuple):
    """By strategy and draw, with more being better. No true benefit is further from its value than its `slack`."""

    values: Vector
    slack: Vector

    def wins(self) -> Vector:
        """1 for the best strategy of each draw, shared equally among those that the bounds cannot tell apart."""
        may_be_best = self.values + self.slack >= (self.values - self.slack).max(axis=0)
        shares: Vector = may_be_best / may_be_best.sum(axis=0)
        return shares

    def regrets(self, wins: Vector) -> Vector:
        """What each strategy loses to the best of each draw."""
        return np.where(wins > 0, 0.0, self.values.max(axis=0) - self.values)

    def ranking(self) -> list[int]:
        """The strategies by their mean, the best first. Of those that may be best, the one given first leads."""
        means = Benefits(self.values.mean(axis=1), self.slack.mean(axis=1))
        order: list[int] = np.argsort(means.regrets(means.wins()), kind="stable").tolist()
        return order

    def summary(self) -> dict[str, Vector]:
        """For each strategy: how often it is best and what it loses on average, each with its Monte Carlo error."""
        regrets = self.regrets(wins := self.wins())
        return {
            "probability": wins.mean(axis=1),
            "probability_error": standard_error(wins),
            "regret": regrets.mean(axis=1),
            "regret_error": standard_error(regrets),
        }

    def regret(self, strategy: int) -> Mean:
        regrets = self.regrets(self.wins())[strategy]
        return Mean(float(regrets.mean()), float(standard_error(regrets)))


def standard_error(draws: Vector) -> Vector:
    """Of the mean over the last axis. One draw has none."""
    count = draws.shape[-1]
    return draws.std(axis=-1, ddof=1) / math.sqrt(count) if count > 1 else np.full(draws.shape[:-1], np.nan)


def check_thresholds(given: Any) -> Vector:
    """One willingness to pay, or several."""
    thresholds = as_floats(given, "the threshold").ravel()
    if not (len(thresholds) and (np.isfinite(thresholds) & (thresholds >= 0)).all()):
        raise ModelError(f"a threshold is the price of one unit of effect: a finite number, 0 or more, not {given!r}.")
    return thresholds
