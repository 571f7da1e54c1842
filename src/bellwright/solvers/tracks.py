"""Refining values only where given trajectories go."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from bellwright.model import Discounted, Model, ModelError, Objective, Policy, PolicyLike
from bellwright.model.errors import placed
from bellwright.model.per_state import numbers_over
from bellwright.operators.cpu import CpuBellman
from bellwright.runtime.arrays import frozen
from bellwright.solvers.api import loss_of
from bellwright.solvers.lookahead import Lookahead
from bellwright.solvers.macqueen import MacQueen
from bellwright.solvers.solution import Solution
from bellwright.solvers.task import Blur, process_of, signed
from bellwright.solvers.worthless import Worthless


def backup_along(
    model: Model,
    objective: Objective,
    tracks: Iterable[Iterable[Hashable]],
    policy: PolicyLike = None,
    *,
    values: Any = None,
) -> Solution:
    """Set `V(s) = R(s) + discount * sum of P(s, s') V(s')` in place, for each state that each track visits in turn.

    `values` is where to start: an array, a dict or an earlier solution, or else 0. Without a policy, each backup takes
    the best action. The solution's values are the result as it stands, and its bounds hold both that and the truth.
    """
    if not isinstance(objective, Discounted):
        raise ModelError(f"backups along tracks need a discount below 1, not {objective}. Use evaluate or solve.")
    given = None if policy is None else Policy.of(model, policy)
    process, blur = (model, Blur()) if given is None else process_of(given, objective)
    minimize, rewards = objective.minimizes(model), process.reward(objective.reward).per_pair
    sign = -1.0 if minimize else 1.0
    values = values.values if isinstance(values, Solution) else values
    start = np.zeros(model.n_states) if values is None else numbers_over(model.states, values, "the values")

    bellman = CpuBellman(process.dynamics, sign * rewards, objective.discount)
    refined = bellman.in_place(sign * start, np.concatenate([np.zeros(0, np.int32), *_visits(model, tracks)]))
    certify = MacQueen(bellman, None, Worthless(process.dynamics, rewards), None, blur.rewards, blur.rows)
    certificate = certify(bellman.backup(refined))
    lower, upper, choice = certificate.bounds()
    lower, upper = signed(np.minimum(lower, refined), np.maximum(upper, refined), minimize)
    return Solution(
        model=model,
        objective=objective,
        values=sign * refined + 0.0,
        lower=lower,
        upper=upper,
        policy=Policy(model, frozen(choice)) if given is None else given,
        method="backups along tracks",
        rounds=1,
        loss=loss_of(model, objective, lower, upper) if given is not None or not model.has_choices else certificate.gap,
        lookahead=Lookahead(objective.reward, objective.discount, lower, upper, minimize),
    )


def _visits(model: Model, tracks: Iterable[Iterable[Hashable]]) -> Iterable[Any]:
    for number, track in enumerate(tracks):
        if isinstance(track, str) or not isinstance(track, Iterable):
            raise ModelError(f"track {number} is {track!r}, not a sequence of states. For one track, pass [track].")
        try:
            yield model.states.indices(track)
        except ModelError as error:
            raise placed(f"track {number}: ", error) from None
