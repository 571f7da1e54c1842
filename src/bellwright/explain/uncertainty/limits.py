"""Reading the limits of probabilities from a table or a `Fit`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bellwright import experience
from bellwright.model import NO_ACTION, Labels, Model, ModelError
from bellwright.model.errors import refuse
from bellwright.runtime.arrays import Index, Vector, owners, positions

MOST_CELLS = 20_000_000  # a fit's intervals cover every pair and state, at about 100 bytes each while they are made


class Limits(NamedTuple):
    """The intervals that were given."""

    pairs: Index
    successors: Index
    lower: Vector
    upper: Vector


def limits_of_fit(model: Model, fit: experience.Fit, confidence: float) -> Limits:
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


def limits_in_table(model: Model, source: Any) -> Limits:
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


def pair_name(model: Model, pair: int) -> str:
    """A pair as messages name it."""
    state, action = f"state {model.states[model.dynamics.pair_state[pair]]!r}", model.action_of(pair)
    return state if action is None else f"{state}, action {action!r}"
