"""Simulating what changes with the step, as an ordinary model whose states are pairs of a step and a state."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bellwright.model import NO_ACTION, Horizon, Model, ModelError, Objective, Policy, PolicyLike, Reach, Reward
from bellwright.model.by_step import all_actions, dynamics_at, recoded, unrolled_policy
from bellwright.model.counting import counted_terms
from bellwright.model.schedule import schedule_for
from bellwright.runtime.arrays import frozen, offsets_of

Paid = Callable[[int, Model], Reward]  # from a time, and the model of that time with its outcomes


class Unrolled(NamedTuple):
    """Only the pairs that the policy takes are kept. State `step * n_states + state` is that state at that step."""

    model: Model
    policy: Policy


def unroll(model: Model, policy: PolicyLike, steps: int, paid: Paid | None, at_end: bool = False) -> Unrolled:
    """So many steps, with the reward that is `paid` at each time, and a last decision if one is due `at_end`."""
    schedule = schedule_for(model, policy, steps, at_end)
    kept = [_taken(model, time, steps, schedule.steps[time], paid) for time in range(steps + at_end)]
    joined = unrolled_policy([rule.model.dynamics for rule in kept], kept)
    actions, n_states = all_actions([model, *(rule.model for rule in kept)]), model.n_states
    codes = [recoded(rule.model.pair_action, rule.model.actions, actions) for rule in kept]
    whole = replace(
        joined.model,
        actions=actions,
        pair_action=frozen(np.concatenate([*codes, np.full(n_states, NO_ACTION, np.int32)])),
        rewards={} if paid is None else {"paid": _joined([rule.model for rule in kept])},
        terminal=frozen(np.tile(model.terminal, len(kept) + 1)),
    )
    return Unrolled(whole, Policy(whole, joined.choice, joined.weights))


def unroll_for(model: Model, objective: Objective, policy: PolicyLike) -> tuple[Unrolled, Objective]:
    """The same for an objective with a step at least, which becomes one that weighs all steps alike."""
    steps, decisions = objective.n_steps, objective.n_decisions
    assert steps is not None
    assert decisions is not None
    if not objective.is_weighted_sum:
        target, ended = (np.tile(mask, steps + 1) for mask in objective.ends(model))
        return unroll(model, policy, steps, None), Reach(target, ended, within=steps)
    discounts = objective.discounts(model, np.arange(steps))
    if discounts.shape[1] > 1:
        raise ModelError("monte_carlo needs one discount for all states. Use evaluate.")
    powers, rules = np.cumprod(np.append(1.0, discounts)), schedule_for(model, policy, steps, decisions != steps).steps

    def paid(time: int, now: Model) -> Reward:
        if decisions != steps:
            counted = powers[time] * np.add(*counted_terms(model, objective, np.array([time])))
            return Reward(counted if now.n_pairs == len(counted) else counted[rules[time].support()[0]])
        reward = objective.reward_in(now)
        return Reward(
            powers[time] * reward.per_pair, None if reward.per_entry is None else powers[time] * reward.per_entry
        )

    last = np.pad(powers[-1] * objective.last_values(model), (decisions * model.n_states, 0))
    return unroll(model, policy, steps, paid, at_end=decisions != steps), Horizon(decisions, terminal_values=last)


def _taken(model: Model, time: int, steps: int, rule: Policy, paid: Paid | None) -> Policy:
    """A rule as the policy of a model that has no other pairs, so that a large step's other rows need not be held."""
    now, followed = model.at(time).following(rule)
    dynamics, (pairs, weights) = dynamics_at(now, time, steps), Policy.of(now, followed).support()
    rewards = {}
    if paid is not None:
        reward = paid(time, now)
        outcomes = None if reward.per_entry is None else reward.per_entry[dynamics.rows.entries(pairs)]
        rewards["paid"] = Reward(reward.per_pair[pairs], outcomes, reward.is_cost)
    kept = dynamics.select(pairs, offsets_of(np.bincount(dynamics.pair_state[pairs])))
    return Policy.from_weights(
        replace(now, dynamics=kept, pair_action=now.pair_action[pairs], rewards=rewards), weights
    )


def _joined(steps: list[Model]) -> Reward:
    """Their one reward, and nothing after the last."""
    rewards, nothing = [step.reward() for step in steps], np.zeros(steps[0].n_states)
    per_pair = frozen(np.concatenate([*(reward.per_pair for reward in rewards), nothing]))
    if all(reward.per_entry is None for reward in rewards):
        return Reward(per_pair, None, rewards[0].is_cost)
    outcomes = (step.reward().of_outcomes(step.dynamics.pair_rows()) for step in steps)
    return Reward(per_pair, frozen(np.concatenate([*outcomes, nothing])), rewards[0].is_cost)
