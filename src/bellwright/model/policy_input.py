"""From the ways in which users write a policy to the probability of each pair."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bellwright.model.dynamics import Rows
from bellwright.model.errors import ModelError, refuse
from bellwright.model.inputs import as_floats, is_array, is_frame, is_keyed, on_host
from bellwright.model.model import Model
from bellwright.model.sums import NEGATIVE_ROUNDING, unexplained_misses
from bellwright.runtime.arrays import Index, Mask, Vector, positions, spans, sums_by

Triples = tuple[Index, Index, Vector]  # state, action and probability


def certain_pairs(model: Model, states: Index, actions: Index, probabilities: Vector) -> Index | None:
    """The pair of each state, if the policy gives one action wherever there is a choice. Nothing is held by pair."""
    first_pair = model.dynamics.first_pair
    mentions = np.bincount(states, minlength=model.n_states)
    if not (probabilities == 1).all() or mentions.max() > 1 or (np.diff(first_pair)[mentions == 0] > 1).any():
        return None
    stated, choice = model.action_codes(first_pair[states]) >= 0, first_pair[:-1].copy()
    choice[states[stated]] = _pairs(model, states[stated], actions[stated])
    return choice


def weights_of(model: Model, states: Index, actions: Index, probabilities: Vector) -> Vector:
    """The probability of each pair, from the positions of states and actions with the probability of each."""
    refuse(
        f"the policy gives state {model.states[states[i]]!r}, action {model.actions[actions[i]]!r} "
        f"the probability {probabilities[i]}."
        for i in np.flatnonzero(~(probabilities >= -NEGATIVE_ROUNDING))
    )
    first_pair = model.dynamics.first_pair
    # Tables of probabilities usually have rows for terminal states too, where they mean nothing.
    stated = (probabilities > 0) & (model.pair_action[first_pair[states]] >= 0)
    states, actions, probabilities = states[stated], actions[stated], probabilities[stated]
    weights = sums_by(_pairs(model, states, actions), probabilities, model.n_pairs)
    totals = np.add.reduceat(weights, first_pair[:-1])
    implied = totals == 0
    if len(open_states := positions(implied & (np.diff(first_pair) > 1))):
        implied[open_states] = _are_indifferent(model, open_states)
    weights[first_pair[:-1][implied]] = totals[implied] = 1
    misses = unexplained_misses(Rows.of(first_pair, model.pair_action, weights), totals)
    refuse(_describe_miss(model, s, totals[s]) for s in positions(misses))
    scaled: Vector = weights / totals[model.dynamics.pair_state]
    return scaled


def _are_indifferent(model: Model, states: Index) -> Mask:
    """Whether all actions of each state are alike, as in the end states of an array with every action everywhere."""
    dynamics, rows = model.transitions, model.transitions.rows
    pairs, counts = spans(dynamics.first_pair, states), np.diff(dynamics.first_pair)[states]
    firsts = np.repeat(dynamics.first_pair[states], counts)
    own, first = dynamics.pair_row[pairs], dynamics.pair_row[firsts]
    lengths = np.diff(rows.offsets)
    differs = lengths[own] != lengths[first]
    for reward in model.rewards.values():
        for amounts in (reward.per_pair, reward.per_time):
            differs |= amounts is not None and amounts[pairs] != amounts[firsts]
    compared = positions(~differs & (own != first))
    ours, theirs = rows.entries(own[compared]), rows.entries(first[compared])
    by_entry = rows.successors, rows.probabilities, *model.timings
    unlike = np.any([numbers[ours] != numbers[theirs] for numbers in by_entry], axis=0)
    differs[np.repeat(compared, lengths[own[compared]])[unlike]] = True
    alike = np.ones(len(states), np.bool_)
    alike[np.repeat(np.arange(len(states)), counts)[differs]] = False
    return alike


def triples_of(model: Model, policy: Any) -> Triples:
    """What a policy states, that is given as `Policy.of` describes."""
    policy = on_host(policy)
    if is_frame(policy):
        return _from_frame(model, policy)
    if is_keyed(policy):
        policy = dict(policy.items())
        return _from_decisions(model, model.states.indices(policy), list(map(on_host, policy.values())))
    if callable(policy):
        deciding = positions(np.diff(model.dynamics.first_pair) > 1)
        return _from_decisions(model, deciding, [on_host(policy(model.states[state])) for state in deciding.tolist()])
    if hasattr(policy, "policy"):
        raise ModelError(f"a policy is needed, not a {type(policy).__name__}. Pass its .policy.")
    if isinstance(policy, str) or not isinstance(policy, Iterable):
        raise ModelError(f"a policy is a dict from states to actions or one action per state, not {policy!r}.")
    decisions = np.asarray(policy) if is_array(policy) else list(map(on_host, policy))
    if len(decisions) != model.n_states:
        raise ModelError(f"the policy has {len(decisions)} entries, but the model has {model.n_states} states.")
    if isinstance(decisions[0], list | np.ndarray):
        return _from_matrix(model, decisions)
    return _from_decisions(model, np.arange(model.n_states), decisions)


def _from_frame(model: Model, frame: Any) -> Triples:
    if not {"state", "action"} <= set(frame.columns):
        raise ModelError("a table of a policy needs the columns state and action, and may have probability.")
    stated = np.array([action is not None and action == action for action in frame["action"].to_list()], np.bool_)
    weights = np.asarray(frame["probability"], np.float64) if "probability" in frame.columns else np.ones(len(stated))
    states, actions = (np.fromiter(frame[name].to_list(), object)[stated] for name in ("state", "action"))
    return model.states.indices(states), model.actions.indices(actions), weights[stated]


def _from_matrix(model: Model, table: Any) -> Triples:
    matrix = as_floats(table, "the policy")
    if matrix.shape != (shape := (model.n_states, len(model.actions))):
        raise ModelError(f"a policy's probabilities by state and action need shape {shape}, not {matrix.shape}.")
    states, actions = np.nonzero(matrix)
    return states, actions, matrix[states, actions]


def _from_decisions(model: Model, states: Index, decisions: Any) -> Triples:
    """Each decision is an action, a dict of probabilities, or None for no choice."""
    numeric = isinstance(decisions, np.ndarray) and decisions.dtype.kind != "O"
    if numeric or not any(decision is None or isinstance(decision, Mapping) for decision in decisions):
        return states, _positions(model, decisions), np.ones(len(states))
    spreads = [d if isinstance(d, Mapping) else {} if d is None else {d: 1.0} for d in decisions]
    try:
        probabilities = np.array([on_host(p) for spread in spreads for p in spread.values()], np.float64)
    except (TypeError, ValueError) as error:
        raise ModelError(f"a probability in the policy is not a number: {error}") from None
    actions = _positions(model, [action for spread in spreads for action in spread])
    return np.repeat(states, [len(spread) for spread in spreads]), actions, probabilities


def _positions(model: Model, actions: Any) -> Index:
    try:
        return model.actions.indices(actions)
    except ModelError as error:
        raise ModelError(f"in the policy: {error} The actions are {model.actions}.") from None


def _pairs(model: Model, states: Index, actions: Index) -> Index:
    pairs = model.find_pairs(states, actions)
    refuse(
        f"the policy takes action {model.actions[actions[i]]!r} in state {model.states[states[i]]!r}, "
        f"which offers only {model.actions_at(model.states[states[i]])[:10]}."
        for i in positions(pairs < 0)
    )
    return pairs


def _describe_miss(model: Model, position: int, total: float) -> str:
    state = model.states[position]
    if total == 0:
        return f"the policy has no action for state {state!r}, which offers {model.actions_at(state)[:10]}."
    return f"the policy's probabilities in state {state!r} sum to {total:.7g}, not 1."
