"""A policy as a table: state and action, with a probability if it is stochastic and a step if it is a schedule."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bellwright.model import NO_ACTION, Labels, Model, ModelError, Policy, Schedule
from bellwright.model.by_step import actions_of, recoded, rule_at
from bellwright.model.errors import refuse
from bellwright.model.policy_input import weights_of
from bellwright.model.schedule import ListedRuns, at_each_step
from bellwright.runtime.arrays import Index, Mask, Vector, mask_of, positions
from bellwright.sources.layouts import names
from bellwright.tables import Coded, Sheet, match_labels
from bellwright.tables.cells import filled
from bellwright.tables.grid import HEAD_ROWS, Grid
from bellwright.tables.sheet import is_total
from bellwright.tables.spelling import key

ACTION = ("action", "policy", "best_action", "optimal_action", *names.ACTION)
STEP = ("step",)
HINTS = (*names.STATE, *ACTION, *names.PROBABILITY, *STEP)
LAST_STEP = 10**15  # a spreadsheet keeps 15 digits


class _Decisions(NamedTuple):
    """An element for each state and action that a table gives a probability."""

    row: Index
    state: Index
    action: Index
    probability: Vector

    def take(self, which: Index | Mask) -> _Decisions:
        return _Decisions(*(column[which] for column in self))


def policy_columns(policy: Policy) -> dict[str, Any]:
    """The columns of a policy's table. After its first step, a schedule has rows only for the states that change."""
    model, columns = policy.model, dict[str, Any]()
    if isinstance(policy, Schedule) and len(policy.steps):
        offered = actions_of(model)
        columns["step"], states, actions, weights = _changes(model, policy, offered)
    else:
        offered, (pairs, weights) = model.actions, policy.support()
        states, actions = model.dynamics.pair_state[pairs], model.pair_action[pairs]
    columns["state"], columns["action"] = Coded(states, model.states), Coded(actions, offered)
    return columns | ({} if (weights == 1).all() else {"probability": weights})


def policy_in(sheet: Sheet, model: Model) -> Policy:
    """The policy in a table as `policy_columns` makes it, or in one with a column of probabilities per action."""
    offered = actions_of(model)
    by_action = match_labels(offered, sheet.header)
    # An action may itself be called "a" or "step".
    taken = {key(name) for name, code in zip(sheet.columns, by_action, strict=True) if code >= 0}
    state_column, action_column, weight_column, step_column = (
        sheet.find([name for name in synonyms if key(name) not in taken or (name == synonyms[0] and len(taken) == 1)])
        for synonyms in (names.STATE, ACTION, names.PROBABILITY, STEP)
    )
    if action_column is None and not taken and len(sheet.columns) == 2 and lists_decisions(model, sheet.grid):
        is_swapped = _names(model.actions, [row[0] for row in sheet.grid.head])
        state_column, action_column = sheet.columns[::-1] if is_swapped else sheet.columns
    if action_column is None and not taken:
        raise ModelError(
            f"{sheet.place()}a policy needs the columns state and action, or a column of probabilities for each "
            f"action, but the columns are {Labels(sheet.columns)}."
        )
    if state_column is None and (by_action[0] >= 0 or sheet.columns[0] == action_column):
        raise ModelError(f"{sheet.place()}there is no column 'state' among {Labels(sheet.columns)}.")
    if action_column is not None:
        _refuse_second_policy(sheet, model, action_column)
    sheet = _without_totals(sheet, state_column or 0, model.states)
    states = matched_labels(sheet, state_column or 0, model.states)
    if action_column is None:
        columns = positions(by_action >= 0)
        rows, actions = np.tile(np.arange(len(sheet)), len(columns)), by_action[columns].repeat(len(sheet))
        weights = np.concatenate([sheet.numbers(int(column), blank=0) for column in columns])
    else:
        actions = matched_labels(sheet, action_column, offered, blank=True, free=model.terminal[states])
        rows = positions(actions != NO_ACTION)
        actions = actions[rows]
        weights = np.ones(len(rows)) if weight_column is None else sheet.take(rows).numbers(weight_column)
    read = positions(by_action >= 0).tolist() if action_column is None else [action_column, weight_column]
    sheet.leave_columns(sheet.unread([state_column or 0, step_column, *read]))
    decisions = _Decisions(rows, states[rows], actions, weights)
    is_stochastic = action_column is None or weight_column is not None
    if step_column is None:
        checked = _checked(sheet, model, decisions, is_stochastic)
        return at_each_step(model, partial(_policy_for, model, checked, offered, sheet.place()))
    return _schedule(sheet, model, decisions, is_stochastic, _steps(sheet, step_column))


def lists_decisions(model: Model, grid: Grid) -> bool:
    """Whether the cells, whatever their headings, are one column of the model's states and one of its actions."""
    columns = list(zip(*grid.head, strict=True))
    return all(sum(_names(known, cells) for cells in columns) == 1 for known in (model.states, model.actions))


def _refuse_second_policy(sheet: Sheet, model: Model, chosen: str) -> None:
    """As where the present action stands beside the best one."""
    for name in sheet.columns:
        is_policy = key(name) in names.keys(ACTION) and _names(model.actions, sheet.take(slice(HEAD_ROWS)).values(name))
        if name != chosen and is_policy and sheet.values(name) != sheet.values(chosen):
            raise ModelError(f"{sheet.place()}both {chosen!r} and {name!r} hold a policy. Rename the one not meant.")


def _without_totals(sheet: Sheet, column: str | int, states: Labels) -> Sheet:
    (last,) = sheet.take(slice(-1, None)).values(column)
    if len(sheet) == 1 or not is_total(last) or match_labels(states, [last])[0] >= 0:
        return sheet
    sheet.leave_rows(slice(-1, None))
    return sheet.take(slice(-1))


def _names(known: Labels, cells: Sequence[Any]) -> bool:
    """Whether most of these cells are among the labels. A number is no sign of an action, since it may be an amount."""
    cells = filled(cells)
    found = match_labels(known, cells)
    return 2 * sum(at >= 0 and (known.kind == "state" or isinstance(known[at], str)) for at in found) >= len(cells) > 0


def _changes(model: Model, schedule: Schedule, offered: Labels) -> list[Index]:
    """The step, state, action and probability of each row. The last step has one at least, to show the length."""
    steps, now = schedule.steps, model.at(0)
    before, found = np.zeros(now.n_pairs), []
    for step in sorted({*schedule.turns(), len(steps) - 1}):
        earlier, now = now, model.at(step)
        if not (now is earlier or now.has_same_pairs(earlier)):
            before = np.zeros(now.n_pairs)
        pair_state, (pairs, weights) = now.dynamics.pair_state, rule_at(model, step, steps[step]).support()
        is_changed = mask_of(pair_state[pairs[before[pairs] != weights]], model.n_states)
        is_changed[0] |= step == len(steps) - 1 and not is_changed.any()
        listed = is_changed[pair_state[pairs]]
        actions = recoded(now.pair_action[pairs[listed]], now.actions, offered)
        found.append((np.full(listed.sum(), step), pair_state[pairs[listed]], actions, weights[listed]))
        before[:] = 0
        before[pairs] = weights
    return list(map(np.concatenate, zip(*found, strict=True)))


def matched_labels(sheet: Sheet, column: str | int, known: Labels, blank: bool = False, free: Any = False) -> Index:
    """The position of each cell's label among the model's. Rows marked `free` may say anything, such as "-"."""
    if sheet.lists(column, known):
        return np.arange(len(known))
    (codes,), labels = sheet.labels(column, kind=known.kind, blank=blank)
    found: Index = np.append(match_labels(known, labels), NO_ACTION)[codes]
    unknown = positions((found < 0) & (codes >= 0) & np.logical_not(free))
    refuse(
        f"{sheet.place(row)}the model has no {known.kind} {labels[codes[row]]!r}."
        + (known.suggestion(labels[codes[row]]) if count < 5 else "")
        for count, row in enumerate(unknown)
    )
    return found


def _steps(sheet: Sheet, column: str) -> Index:
    steps = sheet.numbers(column)
    faulty = ~((steps == np.rint(steps)) & (steps >= 0) & (steps <= LAST_STEP))
    refuse(sheet.fault(row, column, f"not a whole number from 0 to {LAST_STEP:.0e}") for row in positions(faulty))
    if steps.min() > 0:
        raise ModelError(f"{sheet.place()}the steps of a policy count from 0, but the first here is {steps.min():g}.")
    return steps.astype(np.int64)


def _schedule(sheet: Sheet, model: Model, decisions: _Decisions, is_stochastic: bool, steps: Index) -> Schedule:
    """A state that a step does not list keeps its decision of the step before."""
    starts = np.union1d(steps, model.turns(int(steps.max()) + 1))
    order, offered = np.argsort(steps[decisions.row], kind="stable"), actions_of(model)
    parts = np.split(order, steps[decisions.row[order]].searchsorted(starts[1:]))
    current, policies = decisions.take(order[:0]), []
    for step, part in zip(starts, parts, strict=True):
        new = _checked(sheet, model, decisions.take(part), is_stochastic)
        kept = current.take(~np.isin(current.state, new.state))
        current = _Decisions(*map(np.concatenate, zip(kept, new, strict=True)))
        policies.append(_policy_for(model, current, offered, f"{sheet.place()}at step {step}, ", model.at(int(step))))
    return Schedule(model, policies[0].choice, policies[0].weights, ListedRuns(starts.tolist(), policies))


def _checked(sheet: Sheet, model: Model, decisions: _Decisions, is_stochastic: bool) -> _Decisions:
    """Percentages are told by their sums. Without probabilities, a state can have only one action."""
    rows, states, actions, weights = decisions
    if is_stochastic:
        sums = np.bincount(states, weights)
        are_percentages = (np.abs(sums - 100) < 1).sum() > (np.abs(sums - 1) < 0.01).sum()
        return decisions._replace(probability=weights / 100) if are_percentages else decisions
    if (states[1:] > states[:-1]).all():
        return decisions
    _, first, owner = np.unique(states, return_index=True, return_inverse=True)
    refuse(
        f"{sheet.place(rows[[first[owner[i]], i]])}state {model.states[states[i]]!r} has two actions. "
        "Keep one, or add a column 'probability' for a stochastic policy or 'step' for a schedule."
        for i in positions(actions != actions[first[owner]])
    )
    return decisions.take(first)


def _policy_for(model: Model, decisions: _Decisions, offered: Labels, place: str, now: Model) -> Policy:
    """For one of the model's steps. If they differ, a decision lapses in a state that has no choice `now`."""
    if now is model:
        return _policy(model, decisions, place)
    decisions = decisions.take(np.diff(now.dynamics.first_pair)[decisions.state] > 1)
    actions = recoded(decisions.action, offered, now.actions)
    refuse(f"{place}there is no action {offered[action]!r}." for action in decisions.action[actions < 0].tolist())
    return _policy(now, decisions._replace(action=actions), place)


def _policy(model: Model, decisions: _Decisions, place: str) -> Policy:
    try:
        return Policy.from_weights(model, weights_of(model, decisions.state, decisions.action, decisions.probability))
    except ModelError as error:
        raise ModelError(*(place + problem for problem in error.problems)) from None
