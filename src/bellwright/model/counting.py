"""Within-cycle correction: how much of a step's reward is counted at the step's start, and how much at its end."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from bellwright.model.by_step import recoded
from bellwright.model.errors import ModelError
from bellwright.model.model import Model
from bellwright.model.rewards import Reward
from bellwright.runtime.arrays import Index, Vector

if TYPE_CHECKING:
    from bellwright.model.objectives import Objective

RewardIn = Callable[[Model], Reward]

PARTS = 24  # of a step's reward: every rule's weights are whole numbers of these
AT_END = {"start": (0, 0), "end": (24, 24), "trapezoid": (12, 12), "simpson": (16, 8)}  # in even and in odd steps
THREE_EIGHTHS = np.array([9, 12, 15])  # the same for the last step, and the two before it, of Simpson's odd numbers
COUNTED_ROUNDINGS = 3  # of a counted reward, against the size of its two terms: the weight, the product and the sum


def check_counting(counting: object) -> str:
    if not (isinstance(counting, str) and counting in AT_END):
        raise ModelError(f"counting must be one of {', '.join(map(repr, AT_END))}, not {counting!r}.")
    return counting


def counting_weights(counting: str, steps: int, times: Index | None = None) -> tuple[Vector, Vector]:
    """At each of these times, or from 0 to `steps`: the weight of the step that starts, and of the one that ends.

    Their sum is the rule's weight for that time, such as 1/3, 4/3, 1/3. Each step's own two add up to 1, so a reward
    that only some steps have is counted in full. Each is rounded once. Simpson's rule for one step is the trapezoid.
    """
    times = np.arange(steps + 1) if times is None else times
    step = np.array([times, times - 1])
    at_end = np.array(AT_END["trapezoid" if (counting, steps) == ("simpson", 1) else counting])[step % 2]
    if counting == "simpson" and steps % 2 and steps > 1:
        at_end = np.where(step < steps - 3, at_end, THREE_EIGHTHS.take(steps - 1 - step, mode="clip"))
    return (PARTS - at_end[0]) * (times < steps) / PARTS, at_end[1] * (times > 0) / PARTS


def _carried_over(rewards: Vector, before: Model, now: Model, own: Vector) -> Vector:
    """What the step before would pay for each pair of this one, given its `rewards`.

    That is the reward of the same action, or of the state's only one. Any other action is counted at its `own`.
    """
    if before is now or not (before.has_choices or now.has_choices) or before.has_same_pairs(now):
        return rewards
    states, first_pair = now.dynamics.pair_state, before.dynamics.first_pair
    codes = recoded(now.pair_action, now.actions, before.actions)
    pairs = np.where(np.diff(first_pair)[states] == 1, first_pair[states], before.find_pairs(states, codes))
    return np.where(pairs < 0, own, rewards[pairs])


def step_rewards(model: Model, reward_in: RewardIn, times: Index, *, with_earlier: bool) -> tuple[Vector, Vector]:
    """For the pairs of these consecutive times: the reward of the step that starts, and of the one that ends.

    Unless `with_earlier` asks for the second, it may be the first again.
    """
    if model.is_stationary:
        rewards = np.tile(reward_in(model).per_pair, len(times))
        return rewards, rewards
    models = [model.at(time) for time in times.tolist()]
    own = [reward_in(now).per_pair for now in models]
    rewards = np.concatenate(own)
    if not with_earlier:
        return rewards, rewards
    first = model.at(max(int(times[0]) - 1, 0))
    earlier = map(_carried_over, [reward_in(first).per_pair, *own], [first, *models], models, own)
    return rewards, np.concatenate(list(earlier))


def counted_terms(model: Model, objective: Objective, times: Index) -> tuple[Vector, Vector]:
    """The same two with the objective's weights. Their sum is what is counted for each pair."""
    starting, ending = objective.weights(times)
    sizes = model.n_pairs if model.is_stationary else [model.at(time).n_pairs for time in times.tolist()]
    own, earlier = step_rewards(model, objective.reward_in, times, with_earlier=bool(ending.any()))
    return starting.repeat(sizes) * own, ending.repeat(sizes) * earlier
