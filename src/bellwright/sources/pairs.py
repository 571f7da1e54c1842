"""A model from one row of probabilities for each feasible state-action pair."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bellwright.model import Draft, Labels, Model, ModelError
from bellwright.model.inputs import as_floats, as_numpy
from bellwright.model.layout import joined
from bellwright.model.matrices import as_rows
from bellwright.runtime.arrays import Index, Vector, positions
from bellwright.sources.convert import assemble_summed


def from_pairs(
    P: Any,
    R: Any,
    state: Any,
    action: Any,
    *,
    states: Iterable[Hashable] | None = None,
    actions: Iterable[Hashable] | None = None,
    costs: Any = None,
    terminal: Any = (),
    start: Any = None,
    sets: Mapping[str, Any] | None = None,
    normalize: bool = False,
    copy: bool = True,
) -> Model:
    """A model in which pair `i` is `action[i]` in `state[i]`, earns `R[i]` and leads on by row `i` of `P`.

    `P` is a dense or sparse matrix with a column for each state, and the pairs may come in any order. Whole numbers in
    `state` and `action` are positions, which `states` and `actions` can name; anything else is a label. `R` may be
    None or a dict of several named rewards, and `costs` takes the same forms. A pair is left out where its
    reward is -inf or its cost is inf. The other options are those of `from_arrays`.

    With `copy=False` the model keeps the arrays of `P` and `R` where it can. They must not change afterwards.

    >>> from_pairs([[0.5, 0.5], [0, 1], [0, 1]], [5, 10, -1], [0, 0, 1], ["stay", "leave", "stay"])
    <Model: a decision process of 2 states, 2 actions, 3 pairs, 4 transitions; reward>
    """
    rows, n_states = as_rows(P)
    state_labels = Labels.checked(states, n_states)
    pair_state, pair_action = _column(state, "state"), _column(action, "action")
    if pair_state.dtype.kind not in "iu":
        pair_state = state_labels.indices(pair_state)
    action_labels, pair_action = _coded_actions(pair_action, actions)
    named_rewards, named_costs = _named(R, "reward"), _named(costs, "cost")
    draft = Draft(
        states=state_labels,
        actions=action_labels,
        pair_state=pair_state,
        pair_action=pair_action,
        rows=rows,
        pair_rewards=joined(named_rewards, named_costs),
        costs=named_costs.keys(),
        terminal=terminal,
        start=start,
        sets=sets or {},
    )
    try:
        return assemble_summed(draft, normalize, copy)
    except ModelError:  # looking for infinities beforehand would slow every other model
        if (feasible := _feasible(draft)) is draft:
            raise
    return assemble_summed(feasible, normalize, copy)


def _feasible(draft: Draft) -> Draft:
    """The draft without the pairs that an infinite loss rules out."""
    rewards, count = draft.pair_rewards, draft.rows.n_rows
    ruled_out = [numbers == (np.inf if name in draft.costs else -np.inf) for name, numbers in rewards.items()]
    if any(len(each) != count for each in (draft.pair_state, draft.pair_action, *ruled_out)) or not np.any(ruled_out):
        return draft
    kept = positions(~np.any(ruled_out, axis=0))
    return replace(
        draft,
        pair_state=draft.pair_state[kept],
        pair_action=draft.pair_action[kept],
        rows=draft.rows.take(kept),
        pair_rewards={name: numbers[kept] for name, numbers in rewards.items()},
    )


def _column(given: Any, what: str) -> Index:
    if isinstance(given, list | tuple) and set(map(type, given)) - {int, np.int32, np.int64}:
        return np.fromiter(given, object, len(given))  # NumPy would split tuples and turn numbers into text
    column = as_numpy(given, what)
    if column.ndim != 1:
        raise ModelError(f"{what} needs one entry for each pair, not shape {column.shape}.")
    return column


def _coded_actions(action: Index, names: Iterable[Hashable] | None) -> tuple[Labels, Index]:
    are_positions = action.dtype.kind in "iu" and len(action) > 0
    # As unsigned, a negative number is huge, so one pass finds both kinds of number that are no position.
    count = int(action.view(action.dtype.str.replace("i", "u")).max()) + 1 if are_positions else 0
    if names is not None:
        labels = Labels(names)
        labels = Labels.checked(labels, len(labels), "action")
        return labels, action if are_positions and count <= len(labels) else labels.indices(action)
    if are_positions and count <= min(len(action), np.iinfo(action.dtype).max):
        return Labels(count, "action"), action
    if are_positions:
        numbers, codes = np.unique(action, return_inverse=True)
        return Labels(numbers, "action"), codes
    labels = Labels(dict.fromkeys(action.tolist()), "action")
    return labels, labels.indices(action)


def _named(rewards: Any, default: str) -> dict[str, Vector]:
    named = {} if rewards is None else rewards if isinstance(rewards, Mapping) else {default: rewards}
    vectors = {str(name): as_floats(numbers, f"the {name}") for name, numbers in named.items()}
    for name, vector in vectors.items():
        if vector.ndim != 1:
            raise ModelError(f"the {name} needs one number for each pair, not shape {vector.shape}.")
    return vectors
