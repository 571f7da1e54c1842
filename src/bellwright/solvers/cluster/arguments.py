"""The arguments of a solve on several ranks: checking that all have the same, and cutting them down to one block."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bellwright.model import Average, Discounted, Horizon, Model, ModelError, Objective, Policy, Schedule
from bellwright.model.per_state import numbers_over
from bellwright.operators.mpi import Team
from bellwright.runtime.arrays import frozen
from bellwright.solvers.cluster.joining import combined_schedule
from bellwright.solvers.cluster.parts import Part
from bellwright.solvers.fingerprint import fingerprint
from bellwright.solvers.problem import starting_values
from bellwright.solvers.solution import Solution

_SAME_VALUE = "method", "tol", "max_rounds", "time_limit", "trace"
_GIVEN_BY_ALL_OR_NONE = "warm_start", "initial_policy", "seed", "checkpoint"
_ROUNDED_APART = "\nIf unlike processors round a formula differently, build the model once and read it from a file."


def check_alike(team: Team, model: Model, objective: Objective, options: dict[str, Any]) -> None:
    """Refuse an objective that ranks cannot solve, and ranks that would not solve the same problem in the same way."""
    solvable = Discounted | Horizon if model.is_stored else Discounted | Horizon | Average
    if not isinstance(objective, solvable):
        raise ModelError(
            f"{type(objective).__name__} needs the whole graph in one process, so it cannot be solved "
            "on several ranks. Discounted and Horizon can."
        )
    if not (model.is_stationary and objective.is_stationary):
        raise ModelError("several ranks need one model and one discount for all steps, each counted at its start.")
    facts = {
        "model": len(model.whole.states) if isinstance(model, Part) else _fingerprint(model),
        "objective": replace(objective, terminal_values=None) if isinstance(objective, Horizon) else objective,
        **{name: options.get(name) for name in _SAME_VALUE},
        **{name: options.get(name) is None for name in _GIVEN_BY_ALL_OR_NONE},
    }
    first, *others = team.share(facts)
    for rank, theirs in enumerate(others, 1):
        if differing := next((name for name in facts if theirs[name] != first[name]), None):
            remedy = _ROUNDED_APART if differing == "model" and not isinstance(model, Part) else ""
            raise ModelError(f"rank {rank} has another {differing} than rank 0. All ranks must solve the same.{remedy}")


def cut_to_block(model: Model, part: Part, objective: Objective, options: dict[str, Any]) -> tuple[Objective, Any]:
    """The objective and the options, with whatever is given by state cut down to the part's states.

    Where the user's `model` is itself the part, such things may also be given for its own states alone.
    """

    def own_numbers(given: Any, read: Any) -> Any:
        numbers = given.values if isinstance(given, Solution) and isinstance(given.model, Part) else given
        if model is part and isinstance(numbers, np.ndarray | list) and len(numbers) == part.n_states:
            return numbers
        return read(part.whole.states, given)[part.own.start : part.own.stop]

    options = dict(options)
    if isinstance(objective, Horizon) and objective.terminal_values is not None:
        last = own_numbers(objective.terminal_values, partial(numbers_over, what="the terminal values"))
        objective = replace(objective, terminal_values=last)
    if options.get("warm_start") is not None:
        options["warm_start"] = own_numbers(options["warm_start"], starting_values)
    for name in "policy", "initial_policy":
        if (policy := options.get(name)) is not None and part.n_states:
            is_for_all_parts = model is part and isinstance(policy, Policy) and policy.model.states == part.whole.states
            options[name] = _cut_policy(part, policy if is_for_all_parts else _policy_of(model, policy))
    return objective, options


def _fingerprint(model: Model) -> str:
    return model.digest or fingerprint(model, [reward.per_pair for reward in model.rewards.values()]).numbers


def _policy_of(model: Model, given: Any) -> Policy:
    """`Policy.of`, for a schedule too."""
    if not isinstance(given, Schedule):
        return Policy.of(model, given)
    return given if given.model is model else combined_schedule(model, [given], lambda one: Policy.of(model, one[0]))


def _cut_policy(part: Part, policy: Policy) -> Policy:
    """A policy of the part or of the whole model, as one of the part's block."""
    if isinstance(policy, Schedule):
        return combined_schedule(part.block, [policy], lambda one: _cut_policy(part, one[0]))
    theirs = policy.model
    own = range(part.n_states) if isinstance(theirs, Part) else part.own
    first_pair = theirs.dynamics.first_pair[own.start : own.stop + 1]
    pairs = slice(first_pair[0], first_pair[-1])
    if not (
        theirs.actions == part.actions
        and np.array_equal(first_pair - pairs.start, part.dynamics.first_pair)
        and np.array_equal(theirs.pair_action[pairs], part.pair_action)
    ):
        raise ModelError("the policy is for a model whose states offer other actions.")
    weights = None if policy.weights is None else policy.weights[pairs]
    return Policy(part.block, frozen(policy.choice[own.start : own.stop] - pairs.start), weights)
