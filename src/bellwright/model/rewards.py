"""A model's rewards and costs, and weighted sums of them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias

import numpy as np

from bellwright.model.dynamics import Rows
from bellwright.model.errors import ModelError
from bellwright.runtime.arrays import Vector, frozen

# A reward's name, names with their weights, 1 to count steps, or None for the only reward.
RewardLike: TypeAlias = str | Mapping[str, float] | int | None


@dataclass(frozen=True, eq=False)
class Reward:
    """One named reward or cost."""

    per_pair: Vector  # what a step earns on average
    per_entry: Vector | None = None  # what each outcome earns, kept for simulation where outcomes differ
    is_cost: bool = False
    per_time: Vector | None = None  # with rates or durations: what each pair earns besides, per unit of time

    @classmethod
    def of_entries(cls, rows: Rows, per_entry: Vector, is_cost: bool) -> Reward:
        """From what each entry earns, where each pair has a row of its own."""
        first = per_entry[rows.offsets[:-1]]
        varies = rows.sums((per_entry != np.repeat(first, np.diff(rows.offsets))).astype(np.float64)) > 0
        # A reward that is the same for every outcome is kept as typed, not as a rounded mean.
        mean = np.where(varies, rows.sums(rows.probabilities * per_entry), first)
        return cls(frozen(mean), frozen(per_entry) if varies.any() else None, is_cost)

    def of_outcomes(self, rows: Rows) -> Vector:
        """What each entry earns, where each pair has a row of its own."""
        return np.repeat(self.per_pair, np.diff(rows.offsets)) if self.per_entry is None else self.per_entry


def checked_weights(weights: Mapping[str, float]) -> dict[str, float]:
    """A copy of the weights of a sum of rewards, as floats."""
    for name, weight in weights.items():
        if not (isinstance(weight, Real) and math.isfinite(weight)):
            raise ModelError(f"the weight of the reward {name!r} must be a finite number, not {weight!r}.")
    if not weights:
        raise ModelError("a sum of rewards needs at least one, as in reward={'revenue': 1, 'cost': -1}.")
    return {name: float(weight) for name, weight in weights.items()}


def sum_name(weights: Mapping[str, float]) -> str:
    """A sum of rewards as it is written, such as "revenue - 0.5 * cost"."""
    text = ""
    for name, weight in weights.items():
        sign = (" - " if weight < 0 else " + ") if text else "-" * (weight < 0)
        text += f"{sign}{name}" if abs(weight) == 1 else f"{sign}{abs(weight):.15g} * {name}"
    return text


def weighted_sum(rewards: Mapping[str, Reward], weights: Mapping[str, float], rows: Rows) -> Reward:
    """The sum is a cost if what it adds are costs, or if it only takes rewards away."""
    terms = [(weight, rewards[name]) for name, weight in weights.items()]
    kinds = {r.is_cost for w, r in terms if w > 0} or {not r.is_cost for w, r in terms if w < 0}
    if len(kinds) > 1:
        raise ModelError(
            f"{sum_name(weights)} counts a cost and a reward with the same sign, so neither more nor less of it is "
            "better. For a profit, give each reward a positive weight and each cost a negative one."
        )
    with np.errstate(over="ignore", invalid="ignore"):
        per_pair = frozen(sum((w * r.per_pair for w, r in terms), np.zeros(1)))
        varies = any(r.per_entry is not None for _, r in terms)
        per_entry = frozen(sum((w * r.of_outcomes(rows) for w, r in terms), np.zeros(1))) if varies else None
        accruing = [w * r.per_time for w, r in terms if r.per_time is not None]
        per_time = frozen(sum(accruing, np.zeros(1))) if accruing else None
    if not all(np.isfinite(part).all() for part in (per_pair, per_entry, per_time) if part is not None):
        raise ModelError(f"{sum_name(weights)} is too large for floating point. Scale the weights down.")
    return Reward(per_pair, per_entry, True in kinds, per_time)
