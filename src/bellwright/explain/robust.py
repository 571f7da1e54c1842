"""`worst_case` and `best_case`, with the limits of the probabilities read from a table or a `Fit`."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real
from typing import Any, Unpack

import numpy as np

from bellwright import experience
from bellwright.model import NO_ACTION, Labels, Model, ModelError, Objective, PolicyLike
from bellwright.model.errors import refuse
from bellwright.runtime.arrays import Index, owners, positions
from bellwright.runtime.messages import Option
from bellwright.solvers.api import Options, check_types
from bellwright.solvers.robust import ExtremeSolution, Limits, pair_name, solve_robust

MOST_CELLS = 20_000_000  # a fit's intervals cover every pair and state, at about 100 bytes each while they are made


def worst_case(
    model: Model,
    objective: Objective,
    policy: PolicyLike = None,
    *,
    radius: float | None = None,
    intervals: Any = None,
    confidence: float | None = None,
    **options: Unpack[Options],
) -> ExtremeSolution:
    """The best policy and values if uncertain probabilities turn out as badly as they can, with proven bounds.

    Given a `policy`, it finds the worst values of that one. `objective` is `Discounted` or `Horizon`. Give one of:

    - `radius`: each of the model's probabilities may be off by this much. What is impossible stays so.
    - `intervals`: a frame or a file with the columns state, action, next_state, lower and upper. Transitions that it
      leaves out keep their probability. Or the result of `fit`, whose intervals are taken at `confidence` (0.95).

    Each row still sums to 1, and moves independently of the others. `options` are those of `solve`, but for `method`
    and `device`. Returns an `ExtremeSolution`. Raises `ModelError` if no probabilities fit the intervals, and
    `ConvergenceError` as `solve` does.
    """
    check_types(model, objective)
    return solve_robust(model, objective, policy, _uncertainty(model, radius, intervals, confidence), "worst", options)


def best_case(
    model: Model,
    objective: Objective,
    policy: PolicyLike = None,
    *,
    radius: float | None = None,
    intervals: Any = None,
    confidence: float | None = None,
    **options: Unpack[Options],
) -> ExtremeSolution:
    """The best policy and values if uncertain probabilities turn out as well as they can, with proven bounds.

    Given a `policy`, it finds the best values of that one. The arguments, the `ExtremeSolution` that it returns and the
    errors are those of `worst_case`.
    """
    check_types(model, objective)
    return solve_robust(model, objective, policy, _uncertainty(model, radius, intervals, confidence), "best", options)


def _uncertainty(model: Model, radius: float | None, intervals: Any, confidence: float | None) -> float | Limits:
    """The radius, or the limits as they stand now."""
    if (radius is None) == (intervals is None):
        choices = Option("radius") + " or " + Option("intervals")
        raise ModelError("say how uncertain the probabilities are: give either " + choices + ".")
    if intervals is not None and isinstance(intervals, experience.Fit):
        return _limits_of_fit(model, intervals, 0.95 if confidence is None else confidence)
    if confidence is not None:
        raise ModelError("confidence= applies only where intervals= is the result of bw.fit.")
    if intervals is not None:
        return _limits_in_table(model, intervals)
    if not isinstance(radius, Real) or not 0 <= float(radius) <= 1:
        raise ModelError(f"the radius must be a number from 0 to 1, such as 0.005, not {radius!r}.")
    return float(radius)


def _limits_of_fit(model: Model, fit: experience.Fit, confidence: float) -> Limits:
    """A transition that was never seen has an interval too, and leaving it out would feign certainty."""
    own = fit.logged_policy.model  # it has any unknown states too, whose intervals allow everything
    if own.n_pairs * own.n_states > MOST_CELLS:
        raise ModelError(
            f"this fit has {own.n_pairs * own.n_states:,} intervals, and the limit is {MOST_CELLS:,}. "
            "Pass intervals=fit.table() to take the transitions that were never seen as impossible."
        )
    rows, (seen_lower, seen_upper, unseen) = own.dynamics.pair_rows(), fit.limits(confidence)
    lower, upper = np.zeros((own.n_pairs, own.n_states)), np.repeat(unseen[:, None], own.n_states, axis=1)
    seen = owners(rows.offsets), rows.successors
    lower[seen], upper[seen] = seen_lower, seen_upper
    moving, states = positions(~own.terminal[own.dynamics.pair_state]), model.states.indices(own.states)
    actions = np.append(model.actions.indices(own.actions), NO_ACTION)[own.pair_action[moving]]
    pairs = _pairs(model, states[own.dynamics.pair_state[moving]], actions, lambda _: "the fit: ")
    return Limits(
        np.repeat(pairs, len(states)), np.tile(states, len(pairs)), lower[moving].ravel(), upper[moving].ravel()
    )


def _limits_in_table(model: Model, source: Any) -> Limits:
    """From a frame or a file with a row for each transition that may move."""
    from bellwright.formats.policies import matched_labels
    from bellwright.tables import open_sheet

    sheet = open_sheet(source, hints=["state", "action", "next_state", "lower", "upper"])

    def column(*synonyms: str) -> str:
        if (name := sheet.find(synonyms, None)) is None:
            raise ModelError(
                f"{sheet.place()}the intervals have no column {synonyms[0]!r} among {Labels(sheet.columns)}. "
                "They need state, action, next_state, lower and upper."
            )
        return name

    lower, upper = sheet.numbers(column("lower", "low", "min")), sheet.numbers(column("upper", "high", "max"))
    states = matched_labels(sheet, column("state", "from"), model.states)
    successors = matched_labels(sheet, column("next_state", "next", "to"), model.states)
    actions = (
        matched_labels(sheet, column("action"), model.actions) if model.actions else np.full(len(sheet), NO_ACTION)
    )
    pairs = _pairs(model, states, actions, sheet.place)
    refuse(
        f"{sheet.place(row)}the interval from {lower[row]:g} to {upper[row]:g} must rise, and lie between 0 and 1."
        for row in positions(~((lower >= 0) & (lower <= upper) & (upper <= 1))).tolist()
    )
    is_repeat = np.ones(len(pairs), np.bool_)
    is_repeat[np.unique(pairs * np.int64(model.n_states) + successors, return_index=True)[1]] = False
    refuse(
        f"{sheet.place(row)}{pair_name(model, pairs[row])} has a second interval for {model.states[successors[row]]!r}."
        for row in positions(is_repeat).tolist()
    )
    return Limits(pairs, successors, lower, upper)


def _pairs(model: Model, states: Index, actions: Index, place: Callable[[int], str]) -> Index:
    refuse(
        f"{place(row)}state {model.states[states[row]]!r} is terminal, so it has no probabilities."
        for row in positions(model.terminal[states]).tolist()
    )
    pairs = model.find_pairs(states, actions)
    refuse(
        f"{place(row)}state {model.states[states[row]]!r} does not offer {[*model.actions, None][actions[row]]!r}."
        for row in positions(pairs < 0).tolist()
    )
    return pairs
