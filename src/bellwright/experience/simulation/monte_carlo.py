"""The value of a policy by simulation."""

from __future__ import annotations

from typing import Any

import numpy as np

from bellwright.experience.arguments import Seed, key_of
from bellwright.experience.estimate import Estimate
from bellwright.experience.simulation.rollouts import Rules, mean_returns
from bellwright.experience.simulation.sampler import Sampler
from bellwright.graph.components import strong_components
from bellwright.graph.reachability import Graph
from bellwright.model import (
    Average,
    Discounted,
    Horizon,
    Model,
    ModelError,
    Objective,
    PolicyLike,
    Reach,
    Reward,
    Total,
    Until,
)
from bellwright.model.errors import check_count
from bellwright.model.model import check_model
from bellwright.model.per_state import mask_over
from bellwright.model.rewards import RewardLike
from bellwright.runtime.arrays import Index, Mask, Vector, mask_of
from bellwright.runtime.splitmix import Bits

SETTLING_STEPS = 100_000  # the walk that finds a much-visited state of a class: longer finds one more surely


def monte_carlo(
    model: Model,
    objective: Objective,
    policy: PolicyLike = None,
    *,
    episodes: int = 1000,
    seed: Seed = None,
    states: Any = None,
) -> Estimate:
    """Estimate a policy's values by simulating the `model`. The `Estimate` has their standard errors.

    - `objective`, `policy`: as for `evaluate`.
    - `episodes`: how many to run from each state. For `Average`, an episode is a round trip from one state back to it.
    - `seed`: a number or a NumPy generator. A seed gives the same result at any number of threads.
    - `states`: estimate only these, given as a set's name, a mask, a state or a list. The others are NaN.

    No episode is cut short. A discounted one ends at random, in a way that leaves its mean unchanged. So this raises
    `ModelError` under `Total` if rewards may go on for ever, and if an episode has not ended after 500 million steps.
    """
    check_model(model)
    episodes, key = check_count(episodes, "episodes"), key_of(seed)
    chosen = np.ones(model.n_states, np.bool_) if states is None else mask_over(model.states, states, model.sets)
    steps = objective.steps if isinstance(objective, Horizon) else getattr(objective, "within", None)
    sampler = Sampler.of(model, policy, steps)
    values, errors = np.full((2, model.n_states), np.nan)
    if isinstance(objective, Average):
        values[chosen], errors[chosen] = _gains(sampler, model.reward(objective.reward), chosen, episodes, key)
    else:
        rules = _rules(sampler, objective, chosen)
        if not isinstance(objective, Reach):
            sampler = sampler.paying(model.reward(objective.reward))  # type: ignore[attr-defined]
        decided = chosen & rules.ends
        values[decided], errors[decided] = rules.final[decided], 0
        starts = np.flatnonzero(chosen & ~decided)
        values[starts], errors[starts] = mean_returns(sampler, rules, starts, episodes, key)
    return Estimate(model.states, values, errors, model.start)


def _rules(sampler: Sampler, objective: Objective, chosen: Mask) -> Rules:
    """Episodes end where the graph shows that nothing more can change their return."""
    model, zeros = sampler.model, np.zeros(sampler.model.n_states)
    graph, allowed = Graph(model.dynamics), _allowed(sampler)

    def reaching(goal: Mask, barred: Mask | None = None) -> Mask:
        return graph.reaching(goal, allowed if barred is None else allowed & ~graph.pairs_at(barred)).states

    def spent(reward: RewardLike) -> Mask:
        """The states from which nothing more can be earned."""
        earning = graph.states_with(allowed & (model.reward(reward).per_pair != 0))
        return ~(earning if (earning | model.terminal).all() else reaching(earning))

    match objective:
        case Horizon(steps, discount):
            final = objective.last_values(model)
            return Rules(model.terminal & (final == 0), final, discount, int(steps))
        case Discounted(discount):
            return Rules(spent(objective.reward), zeros, discount)
        case Total():
            ends = spent(objective.reward)
            if (endless := chosen & reaching(~reaching(ends))).any():
                raise ModelError(
                    f"monte_carlo cannot estimate Total: from state {model.states[int(endless.argmax())]!r} the "
                    "rewards may go on for ever. Use evaluate, a discount, a Horizon or Average."
                )
            return Rules(ends, zeros)
        case Reach(within=within):
            goal, barred = objective.ends(model)
            limit = -1 if within is None else int(within)
            return Rules(goal | ~reaching(goal, barred), zeros + goal, limit=limit)
        case Until(target):
            goal = mask_over(model.states, target, model.sets)
            may_miss = reaching(~reaching(goal), goal)
            return Rules(goal | may_miss, np.where(may_miss, np.inf, 0.0))
    raise ModelError(f"monte_carlo needs an objective, such as Discounted(0.9), not {objective!r}.")


def _gains(sampler: Sampler, reward: Reward, chosen: Mask, episodes: int, key: Bits) -> tuple[Vector, Vector]:
    """Each closed class's reward per step over round trips, which unlike one long run has no start-up bias."""
    n_states, zeros = sampler.model.n_states, np.zeros(sampler.model.n_states)
    classes = strong_components(sampler.model.dynamics, _allowed(sampler))
    recurrent, roots = classes.is_closed[classes.of_state], classes.order[classes.offsets[:-1][classes.is_closed]]
    settling = Rules(classes.sizes[classes.of_state] == 1, np.arange(n_states, dtype=np.float64))
    settling = settling._replace(limit=SETTLING_STEPS // len(roots) + 100)
    anchors: Index = mean_returns(sampler, settling, roots, 1, ~key)[0].astype(np.int64)
    round_trip = Rules(np.isin(np.arange(n_states), anchors), zeros, least=1)

    def over_trips(paid: Reward) -> tuple[Vector, Vector]:
        by_class = np.zeros((2, len(classes)))
        by_class[:, classes.is_closed] = mean_returns(sampler.paying(paid), round_trip, anchors, episodes, key)
        return by_class[0, classes.of_state], by_class[1, classes.of_state]

    length = np.maximum(over_trips(Reward(np.ones(sampler.model.n_pairs)))[0], 1)
    gain = over_trips(reward)[0] / length
    error = over_trips(_less(sampler.model, reward, gain))[1] / length
    if len(anchors) == 1:
        return np.full(chosen.sum(), gain[anchors[0]]), np.full(chosen.sum(), error[anchors[0]])
    starts = np.flatnonzero(chosen & ~recurrent)
    gain[starts], own = mean_returns(sampler, Rules(recurrent, gain), starts, episodes, key)
    inherited = mean_returns(sampler, Rules(recurrent, error), starts, episodes, key)[0] if episodes > 1 else own
    error[starts] = np.hypot(own, inherited)
    return gain[chosen], error[chosen]


def _less(model: Model, reward: Reward, per_state: Vector) -> Reward:
    """The reward less a number for each state."""
    per_pair = per_state[model.dynamics.pair_state]
    if reward.per_entry is None:
        return Reward(reward.per_pair - per_pair)
    per_entry = np.repeat(per_pair, np.diff(model.dynamics.rows.offsets))
    return Reward(reward.per_pair - per_pair, reward.per_entry - per_entry)


def _allowed(sampler: Sampler) -> Mask:
    """The pairs that the policy takes."""
    return mask_of(sampler.pairs, sampler.model.n_pairs)
