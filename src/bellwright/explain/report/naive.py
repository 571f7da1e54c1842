"""What to compare the best policy with where the user names nothing."""

from __future__ import annotations

from typing import Any

import numpy as np

from bellwright.explain.comparison import Comparison, compare
from bellwright.explain.report.work import optional
from bellwright.model import Model, Objective, Policy
from bellwright.runtime.arrays import first_greatest


def naive_comparison(model: Model, objective: Objective, options: Any) -> tuple[Comparison | None, str | None]:
    """The best policy beside what someone might do without solving, and what that is in words."""
    if not (model.has_choices and model.is_stationary and model.is_stored) or options.get("temperature"):
        return None, None
    if objective.adds_rewards and model.time == "steps" and _rewards_tell_actions_apart(model, objective):
        rewards = objective.sign(model) * objective.reward_in(model).per_pair
        name, policy = "short-sighted", Policy(model, first_greatest(model.dynamics.first_pair, rewards))
        gloss = "takes whatever is best for the present step alone"
    else:
        name, policy, gloss = "random", Policy.uniform(model), "takes each action equally often"
    # A naive policy may have no value where the best has one. If the fault is the model's, `solve` names it.
    with optional():
        comparison = compare(model, objective, {name: policy}, **options)
        comparison.summary()  # takes further solves, which may fail too
        return comparison, gloss
    return None, None


def _rewards_tell_actions_apart(model: Model, objective: Objective) -> bool:
    """Whether they do in most states. Where they do not, looking at one step would be an arbitrary choice."""
    rewards, first_pair = objective.reward_in(model).per_pair, model.dynamics.first_pair
    differ = np.maximum.reduceat(rewards, first_pair[:-1]) > np.minimum.reduceat(rewards, first_pair[:-1])
    return bool(differ[np.diff(first_pair) > 1].mean() >= 0.5)
