"""Refining values only where given trajectories go."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from bellwright.certify import Interval
from bellwright.certify.discounted import macqueen
from bellwright.model import Discounted, Model, ModelError, Objective, PolicyLike
from bellwright.model.errors import placed
from bellwright.solvers.api import PolicyLoss, check_types, follow, problem_for
from bellwright.solvers.methods.start import on_host
from bellwright.solvers.solution import Solution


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
    check_types(model, objective)
    if not isinstance(objective, Discounted):
        raise ModelError(f"backups along tracks need a discount below 1, not {objective}. Use evaluate or solve.")
    problem = problem_for(model, objective, warm_start=values)
    if policy is not None:
        follow(problem, policy)
    equation = problem.process.stored("backup_along").equation(objective.discount)
    bellman = on_host(equation.operator, "backup_along")
    start = bellman.space.zeros() if problem.start_values is None else problem.start_values
    refined = bellman.in_place(start, np.concatenate([np.zeros(0, np.int32), *_visits(model, tracks)]))
    verdict = macqueen(equation, problem.tolerance, bellman.backup(refined))
    (lower, upper), choice = verdict.certificate()
    interval = Interval(np.minimum(lower, refined), np.maximum(upper, refined))
    shown = interval.signed(problem.sign)
    return Solution(
        model=model,
        objective=objective,
        values=problem.sign * refined + 0.0,
        lower=shown.lower,
        upper=shown.upper,
        policy=problem.policy(choice) if problem.given is None else problem.given,
        method="backups along tracks",
        rounds=1,
        loss=verdict.gap if problem.process.has_choices else PolicyLoss(model, objective, shown),
        lookahead=problem.lookahead(interval),
    )


def _visits(model: Model, tracks: Iterable[Iterable[Hashable]]) -> Iterable[Any]:
    for number, track in enumerate(tracks):
        if isinstance(track, str) or not isinstance(track, Iterable):
            raise ModelError(f"track {number} is {track!r}, not a sequence of states. For one track, pass [track].")
        try:
            yield model.states.indices(track)
        except ModelError as error:
            raise placed(f"track {number}: ", error) from None
