"""The problems that a sweep goes through: one for each value of its parameter."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from bellwright.model import Model, ModelError, Objective, Reward
from bellwright.model.per_state import mask_over
from bellwright.runtime.arrays import Mask, Vector, frozen
from bellwright.runtime.messages import Option

CHANGES = {"set": "{}", "add": "change in the {}", "scale": "factor on the {}"}
SAME_REWARD = 1e-12  # averaging a row's outcomes leaves rewards that were typed alike about this far apart
CLOSEST_DISCOUNT = 1e-3  # of the way from 1 to the lowest discount: where a grid that ends at 1 has its last inner step


class RewardLine(NamedTuple):
    """Rewards for each pair that are `base + parameter * direction`."""

    base: Vector
    direction: Vector


class Family(NamedTuple):
    name: str  # of the parameter
    grid: Sequence[Any]
    problem: Callable[[Any], tuple[Model, Objective]]
    line: RewardLine | None = None  # where each stationary policy's values are linear in the parameter

    @property
    def is_linear(self) -> bool:
        return self.line is not None

    @property
    def is_whole(self) -> bool:
        """Whether there is nothing between the points of the grid."""
        return isinstance(self.grid, range)


def even_grid(between: Any, points: int) -> Sequence[Any]:
    """A range as it is, or else evenly spaced values from the lower of two to the higher."""
    if isinstance(between, range) and between and between.step > 0:
        return between
    try:
        low, high = map(float, [] if isinstance(between, range) else between)
    except (TypeError, ValueError):
        low = high = math.nan
    if not 0 < high - low < math.inf:
        raise ModelError(f"a sweep needs a lower and a higher finite value, such as (500, 2500), not {between!r}.")
    if not isinstance(points, Integral) or points < 2:
        raise ModelError(f"a sweep needs at least 2 points, not {points!r}.")
    return np.unique(np.linspace(low, high, points)).tolist()


def whole_grid(low: float, high: float) -> range:
    """The whole numbers from one to the other."""
    if not (low < high and low % 1 == high % 1 == 0):
        raise ModelError(f"this sweep needs a lower and a higher whole number, not {low:g} and {high:g}.")
    return range(int(low), int(high) + 1)


def over_discounts(model: Model, objective: Objective, grid: Sequence[Any]) -> Family:
    """Up to 1, the grid is respaced evenly in the logarithm of 1 / (1 - discount), as most happens close to 1."""
    low, high = float(grid[0]), float(grid[-1])
    for end in (low, high):
        objective.with_discount(end)  # so that a wrong one is refused at once
    if high <= 1:
        inner = 1 - np.geomspace(1 - low, (1 - high) or (1 - low) * CLOSEST_DISCOUNT, len(grid))[1:-1]
        grid = sorted({low, *inner.clip(low, high).tolist(), high})
    return Family("discount", list(grid), lambda discount: (model, objective.with_discount(discount)))


def over_horizons(model: Model, objective: Objective, grid: Sequence[Any]) -> Family:
    objective.with_steps(1)  # so that an objective without steps is refused at once
    grid = grid if isinstance(grid, range) else whole_grid(grid[0], grid[-1])
    return Family("horizon", grid, lambda steps: (model, objective.with_steps(steps)))


def over_rewards(
    model: Model, objective: Objective, grid: Sequence[Any], action: Hashable, states: Any, change: str
) -> Family:
    """Set, add to or scale the reward of one action, in all states or in some."""
    if not objective.adds_rewards:
        raise ModelError(f"{objective!r} does not depend on the reward of an action.")
    if change not in CHANGES:
        raise ModelError(f"change must be 'set', 'add' or 'scale', not {change!r}.")
    ((name, reward),) = objective.named_reward(model).items()
    is_varied = model.pair_action == model.actions.index(action)
    if states is not None:
        is_varied &= mask_over(model.states, states, model.sets)[model.dynamics.pair_state]
    accrues = _accrues(model, reward, is_varied)
    amounts = reward.per_time if accrues else reward.per_pair
    amounts = np.zeros(model.n_pairs) if amounts is None else amounts
    now = amounts[is_varied]
    if not len(now):
        raise ModelError(f"none of these states offers the action {action!r}.")
    if change == "set" and np.ptp(now) > SAME_REWARD * np.abs(now).max():
        raise ModelError(
            f"the {name} of {action!r} runs from {now.min():g} to {now.max():g} over the states, so one number cannot "
            "stand for it. Name a state with " + Option("states") + ", or set " + Option("change") + " to add or scale."
        )

    base = amounts if change == "add" else np.where(is_varied, 0.0, amounts)
    line = RewardLine(base, np.where(is_varied, amounts if change == "scale" else 1.0, 0.0))
    objective = replace(objective, reward=name)  # type: ignore[call-arg]

    def problem(parameter: float) -> tuple[Model, Objective]:
        varied = {"per_time" if accrues else "per_pair": frozen(line.base + parameter * line.direction)}
        return replace(model, rewards={name: replace(reward, per_entry=None, **varied)}), objective  # type: ignore[arg-type]

    subject = CHANGES[change].format(f"{name}{' per unit of time' * accrues} of {action}")
    return Family(subject, grid, problem, line if objective.time_bound is None else None)


def _accrues(model: Model, reward: Reward, pairs: Mask) -> bool:
    """Whether any of what these pairs earn goes by the time. If they earn nothing, it does with rates."""
    by_time = reward.per_time is not None and bool(reward.per_time[pairs].any())
    return by_time or (model.time == "rates" and not reward.per_pair[pairs].any())


def over_argument(model: Any, objective: Any, grid: Sequence[Any], argument: str | None) -> Family:
    """The model, the objective or both are functions of the parameter: of their first argument, or the one named."""

    def at(parameter: Any, part: Any) -> Any:
        if not callable(part):
            return part
        return part(parameter) if argument is None else part(**{argument: parameter})

    function = model if callable(model) else objective
    name = argument or next(iter(inspect.signature(function).parameters), "parameter")
    return Family(name, grid, lambda parameter: (at(parameter, model), at(parameter, objective)))
