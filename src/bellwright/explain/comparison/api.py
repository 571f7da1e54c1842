"""`compare`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, Unpack

from bellwright.explain.comparison.attribution import Attribution, attribute
from bellwright.explain.comparison.result import BEST, Alternative, Comparison
from bellwright.model import Model, ModelError, Objective, Policy
from bellwright.model.errors import placed
from bellwright.solvers import ConvergenceError, Interrupted, Solution, evaluate, solve
from bellwright.solvers.api import Options, check_types
from bellwright.solvers.series import Series

UNNAMED = "current"
TELLING_ENTRIES = 100  # of a dict: enough to tell one policy from several


def compare(model: Model, objective: Objective, policies: Any, **options: Unpack[Options]) -> Comparison:
    """Set policies beside the best one: what each is worth, where it differs, and what that costs.

    `policies` is one policy, which is then named `"current"`, or a dict of them by name. A policy is anything that
    `evaluate` takes, or a `Solution`. `options` are those of `solve`, with `time_limit` for the whole comparison.
    Returns a `Comparison`, whose values and gaps are taken from `model.start`, or else averaged over the states that
    are not terminal.

    Raises `ModelError`, with the policy's name, if one does not fit the model, and `ConvergenceError` as `solve` does.
    """
    check_types(model, objective, timed=True)
    series, alternatives = Series("comparison", options), {}
    best = series.solve(solve, model, objective)
    for name, given in _named(model, policies).items():
        policy = given.policy if isinstance(given, Solution) else given
        try:
            solution = series.solve(evaluate, model, objective, policy, method="auto", warm_start=best)
        except ModelError as error:
            raise placed(f"policy {name!r}: ", error) from None
        alternatives[name] = Alternative(solution, best, _attribution(best, solution, series))
    return Comparison(best, alternatives)


def _attribution(best: Solution, other: Solution, series: Series) -> Attribution | None:
    """It is left until it is read, unless it would then escape a time limit or the display of progress."""
    if not (series.options.get("time_limit") or series.options.get("progress")):
        return None
    try:
        attribution = attribute(best, other, series.run)
    except Interrupted:
        raise KeyboardInterrupt from None  # its solution is that of a chain
    except ConvergenceError:
        series.check(best)
        return None  # the values stand, and whoever reads the contributions gets this error
    series.check(best)
    return attribution


def _named(model: Model, policies: Any) -> dict[str, Any]:
    if isinstance(policies, Policy) or not isinstance(policies, Mapping) or _is_one_policy(model, policies):
        return {UNNAMED: policies}
    if BEST in policies:
        raise ModelError(f"the name {BEST!r} is kept for the best policy. Give yours another.")
    return {str(name): policy for name, policy in policies.items()}


def _is_one_policy(model: Model, given: Mapping[Any, Any]) -> bool:
    """Whether a dict leads from states to decisions, and not from names to policies. A faulty one is judged too."""
    sample = dict(islice(given.items(), TELLING_ENTRIES))
    if all(key in model.states and _is_decision(model, value) for key, value in sample.items()):
        return True
    are_policies = [_could_be_policy(value) for value in sample.values()]
    return not any(are_policies) or (not all(are_policies) and any(key in model.states for key in sample))


def _could_be_policy(given: Any) -> bool:
    return callable(given) or (isinstance(given, Solution | Iterable) and not isinstance(given, str))


def _is_decision(model: Model, given: Any) -> bool:
    """Whether this is an action, a dict of actions' probabilities, or None."""
    actions = given if isinstance(given, Mapping) and not isinstance(given, Policy) else [given]
    return all(action is None or action in model.actions for action in actions)
