"""A list of transitions: a row for each state, action and next state."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from bellwright.model import NO_ACTION, Labels, ModelError
from bellwright.model.errors import refuse
from bellwright.model.objectives import LIKELY_RATE
from bellwright.runtime.arrays import Index, Mask, Vector, combined, mask_of, positions, sums_by
from bellwright.runtime.messages import ColumnOption, Option
from bellwright.sources.layouts import names
from bellwright.sources.layouts.listing import Heading, Listing, unit_of
from bellwright.sources.layouts.names import Earning, Named, earning_in, refuse_time
from bellwright.sources.layouts.spreads import SpreadColumns, columns_in, positions_in, read_spreads, spread_columns
from bellwright.sources.layouts.steps import has_steps, repeating_step, steps_in
from bellwright.sources.layouts.timing import (
    duration_column,
    heed_titles,
    holds_times,
    refuse_derived_durations,
    refuse_other_weights,
    refuse_rivals,
)
from bellwright.tables import Sheet
from bellwright.tables.account import several
from bellwright.tables.cells import Column, code_labels, filled
from bellwright.tables.grid import HEAD_ROWS
from bellwright.tables.numbers import is_number
from bellwright.tables.spelling import key, words

SEARCHED_STATES, SEARCHED_ROWS = 1_000, 200_000  # show whether a column that was not read holds the actions
_REMARK = re.compile(r"^\s*[#*]|: |(?: \S+){3}")  # what a label that was cut short does not look like
_PROBABILITY = names.keys(names.PROBABILITY)
ESTIMATED = (
    "These probabilities were estimated from counts. "
    "The bounds are numerical, not statistical: they say nothing about sampling error."
)


Taken = Index | slice  # the row of each transition


def read_list(sheet: Sheet, named: Named, titles: Sequence[Sequence[Any]]) -> Listing:
    """The transitions of a table with the columns state, action, next_state, probability and reward or cost."""
    source, target, weight = (named.find(sheet, role) or sheet.require([role]) for role in names.NEEDED)
    decision, flag, start = named.find(sheet, "action"), sheet.find(names.ENDS), sheet.find(names.START)
    # Beside a "discount factor", a "discount" is one on a price.
    discount = sheet.find(names.DISCOUNT[::-1])
    sets = [column for column in sheet.columns if column.lower().startswith(names.SET_PREFIX)]
    sheet = _without_asides(sheet, source, target, weight, flag)
    (state, successor), states = sheet.labels(source, target, blank=True)
    if decision is None:
        action, actions = np.full(len(sheet), NO_ACTION, np.int32), Labels(0, "action")
    else:
        (action,), actions = sheet.labels(decision, kind="action", blank=True)

    ends = np.zeros(len(sheet), np.bool_) if flag is None else sheet.flags(flag)
    resting = ends & (successor < 0) & (state >= 0)
    # A state with nothing to choose needs no action.
    lacking = action < 0 if len(actions) else np.zeros(len(sheet), np.bool_)
    if lacking.any():
        lacking &= np.isin(state, state[action >= 0]) & ~resting
    unnamed = [(source, state < 0), (target, (successor < 0) & ~resting & (state >= 0)), (decision, lacking)]
    faulty = unnamed[0][1] | unnamed[1][1] | lacking
    rows = positions(~dropped) if (dropped := faulty | resting).any() else slice(None)
    body = sheet.take(rows)

    earnings, spreads = earning_columns(body, named, {source, target, weight, decision, named.duration, *sets})
    read: list[Any] = [source, target, weight, decision, flag, start, discount, *sets, *earnings.values()]
    read += positions_in(sheet, spreads)
    # Under a heading that says nothing, the numbers show what they are.
    are_counts = True if key(weight) in names.COUNT else False if key(weight) in _PROBABILITY else None
    if named.step is None and not are_counts:
        step = repeating_step(body, sheet.unread(read), weight, state[rows], action[rows])
    else:
        step = sheet.require((), named.step) if named.step else None
    duration = duration_column(sheet, named, sheet.unread(read), are_counts=bool(are_counts))
    read += [step, duration]
    members = ((name, state[sheet.flags(name)]) for name in sets)
    listing = Listing(
        states=states,
        actions=actions,
        state=state[rows],
        action=action[rows],
        successor=successor[rows],
        weights=np.zeros(0),
        are_counts=are_counts,
        ends=ends[rows] if ends[rows].any() else None,
        steps=None if step is None else steps_in(body, step),
        step_name=step or "",
        terminal=mask_of(state[resting], len(states)) if resting.any() else None,
        sets={name[len(names.SET_PREFIX) :].strip(): mask_of(own[own >= 0], len(states)) for name, own in members},
        start=None if start is None else start_in(sheet, start, state, len(states)),
        discount=None if discount is None else _discount(sheet, discount),
        spreads=read_spreads(body, spreads, {column: earning.name for earning, column in earnings.items()}),
        seen=body.parse(count).numbers if (count := sheet.find(["count"])) and count != weight else None,
        weight_name=weight,
        has_percent_signs="%" in str(sheet.take(slice(HEAD_ROWS)).values(weight)),
        unread=leave_others(sheet, read, are_beside=True),
        notes=(ESTIMATED,) if are_counts or count else (),
        origin=sheet.origin,
        locate=body.lines,
    )
    for column, blank in unnamed:
        listing.complain(blank, partial(sheet.fault, column=column or "", cause=None))
    listing.weights = _numbers(listing, sheet, weight, rows, resting)
    add_durations(listing, sheet, named, duration, rows)
    heed_titles(listing, [*titles, [weight]], sheet.grid.name, named)
    if listing.is_timed:
        refuse_rivals(body, sheet.unread(read), duration or weight)
    add_earnings(listing, sheet, earnings, rows, resting)
    for column in filter(None, sheet.unread(read)):
        _refuse_groups(listing, body, column, may_be_step=named.step is None)
        if flag is None and not names.ENDING_WORDS.isdisjoint(words(column)) and sheet.holds_flags(column):
            raise ModelError(
                f"{sheet.place()}the column {column!r} may say where the process ends.\nIf it marks the transitions "
                "after which it does, head it 'terminal'. If not, pass " + Option("ignore", column) + "."
            )
    if listing.are_rates:
        refuse_other_weights(listing, body, is_guess=named.rates is None)
    return listing


def leave_others(
    sheet: Sheet, read: Iterable[Any], harmless: Collection[str] = (), *, are_beside: bool = False
) -> list[str]:
    """Enter the columns other than these in the account, and return those that hold numbers."""
    unread = sheet.unread(read)
    numeric = [name for name in unread if name and sheet.take(slice(HEAD_ROWS)).has_numbers(name)]
    for name in unread:
        if names.time_in(name) and key(name) not in harmless and holds_times(sheet, name):
            refuse_time(sheet.place(), [name], are_beside=are_beside)
    sheet.leave_columns(unread)
    return [name for name in numeric if not names.is_summary(name)]


def add_durations(listing: Listing, sheet: Sheet, named: Named, column: str | None, rows: Taken) -> None:
    """Give each transition the duration in its row."""
    if column is not None:
        listing.durations = _numbers(listing, sheet, column, rows, np.zeros(len(sheet), np.bool_))
        listing.period = names.unit_in(column)
        if named.duration is None:
            refuse_derived_durations(listing, column)
        if key(column) != "duration":
            listing.notes += (f"Each transition is taken to last exactly its {column!r}.",)


def add_earnings(
    listing: Listing, sheet: Sheet, earnings: dict[Earning, str], rows: Index | slice, is_idle: Mask
) -> None:
    """Give each transition the rewards in its row. One in a row that has no transition would never be earned."""
    for earning, column in earnings.items():
        listing.rewards[earning] = _numbers(listing, sheet, column, rows, is_idle)
        listing.headings[earning] = [Heading(column, "state" if listing.is_matrix else None)]
        if is_idle.any():
            lost = is_idle & (np.nan_to_num(sheet.parse(column).numbers) != 0)
            cause = "not 0, but its row leads nowhere. Give it a next state, which may be terminal, or clear the cell"
            listing.complain(lost, partial(sheet.fault, column=column, cause=cause))


def _numbers(listing: Listing, sheet: Sheet, column: str, rows: Taken, is_idle: Mask) -> Vector:
    """A number for each transition, from its row. The faults go to the listing."""
    numbers, cause = sheet.parse(column)
    numbers[is_idle] = 0

    def describe(entry: int) -> str:
        row = entry if isinstance(rows, slice) else int(rows[entry])
        return sheet.fault(row, column, cause(row), listing.name(listing.state[entry], listing.action[entry]))

    listing.complain(np.isnan(numbers[rows]), describe, listing.state)
    return numbers[rows]


def earning_columns(sheet: Sheet, named: Named, taken: Collection[Any]) -> tuple[dict[Earning, str], SpreadColumns]:
    """The columns of rewards and costs, which the user named or whose names say so, and those of their spreads."""
    found = [
        (Earning(column, is_cost), column)
        for is_cost, wanted in ((False, named.reward), (True, named.cost))
        for column in (sheet.require((), name) for name in several(wanted))
    ]
    given = [column for _, column in found]
    if not found:
        found = [(earning, name) for name in sheet.columns if name not in taken and (earning := earning_in(name))]
        found = [(earning, name) for earning, name in found if earning.name != name or _holds_amounts(sheet, name)]
    free = [name for name in sheet.columns if name not in taken and name not in given]
    spreads = spread_columns(sheet, [column for _, column in found], free)
    found = [(earning, column) for earning, column in found if column not in columns_in(spreads)]
    if len({earning.name for earning, _ in found}) < len(found):
        columns = [column for _, column in found]
        raise ModelError(
            f"{sheet.place()}two of the columns {columns} mean the same. "
            "Rename one, or leave an empty column between two tables."
        )
    return dict(found), spreads


def _holds_amounts(sheet: Sheet, column: str) -> bool:
    """A "repair cost" has to, whatever its cells say. "Cost notes" or a "cost per unit" do if a cell looks like one."""
    if words(column)[-1] in names.EARNING_WORDS:
        return key(column) in ("reward", "cost") or not sheet.blanks(column).all()
    cells = sheet.take(positions(~sheet.blanks(column))[:HEAD_ROWS]).values(column)
    return not names.is_remark(column) and any(is_number(cell) or re.match(r"#|\W*\d", str(cell)) for cell in cells)


def _refuse_groups(listing: Listing, sheet: Sheet, column: str, *, may_be_step: bool) -> None:
    """A column that tells a state's rows apart, as its actions would, must not be summed or averaged over."""
    rows = positions(listing.state < SEARCHED_STATES)[:SEARCHED_ROWS]
    sample, weights, successor = sheet.take(rows), np.nan_to_num(listing.weights[rows]), listing.successor[rows]
    (value,), values = code_labels([Column(sample.values(column))], "value", sheet.grid.is_typed)
    pair = combined(listing.state[rows], listing.action[rows])
    if listing.steps is not None:
        pair = combined(pair, np.unique(listing.steps[rows], return_inverse=True)[1])
    group, sums = combined(pair, value), sums_by(pair, weights)
    if group.max(initial=0) == pair.max(initial=0):
        return
    are_shares = not listing.are_counts and not listing.are_rates
    unit, is_whole = (unit_of(sums_by(group, weights)), unit_of(sums)) if are_shares else (None, None)
    splits_outcomes = combined(group, successor).max() > combined(pair, successor).max()
    if unit and sums.max() > 1.5 * unit:
        is_pooling_sound = False
    elif listing.are_rates and splits_outcomes and key(column) not in names.EVENT_KEYS:
        is_pooling_sound = key(column) not in names.STEP_KEYS
    elif is_whole or listing.are_rates or len(listing.actions) or names.is_remark(column) or len(values) == len(rows):
        return
    else:
        numbers = sample.parse(column).numbers
        names_successors = combined(successor, value).max() < len(np.unique(successor))
        is_category = np.isnan(numbers).all() and value.min() >= 0 and 2 * len(values) <= len(rows)
        if (numbers % 1 > 0).any() or not (splits_outcomes or (is_category and not names_successors)):
            return
        is_pooling_sound = True
    remedy = "Keep the rows of just one of them."
    if not len(listing.actions):
        remedy = "If they are the actions, pass " + ColumnOption("action", column) + ". If not, keep the rows of one."
    if is_pooling_sound and listing.are_rates:
        remedy += " If they are separate events, whose rates add up, pass " + Option("ignore", column) + "."
    elif is_pooling_sound and not are_shares:
        remedy += " To add all up, pass " + Option("ignore", column) + "."
    elif is_pooling_sound:
        remedy += " If they are parts of one probability, pass " + Option("ignore", column) + "."
    if may_be_step and listing.steps is None and not listing.is_timed and has_steps(sample, column):
        remedy += " If they are steps or ages, pass " + ColumnOption("step", column) + "."
    raise ModelError(f"{sheet.place()}the column {column!r} tells a state's rows apart, as {values}.\n" + remedy)


def _without_asides(sheet: Sheet, source: str, target: str, weight: str, flag: str | None) -> Sheet:
    """Without the rows of units, comments and totals, none of which has a next state."""
    unnamed = positions(sheet.blanks(target))
    if flag is not None:
        unnamed = unnamed[sheet.take(unnamed).blanks(flag)]
    asides = []
    for row in unnamed[:SEARCHED_STATES].tolist():
        first, *others = filled(sheet.grid.row(row)) or [""]
        own = sheet.take(slice(row, row + 1))
        is_units = row == 0 and own.blanks(source)[0] and not own.has_numbers(weight)
        if is_units or names.is_summary(first) or (not others and _REMARK.search(str(first))):
            asides.append(row)
    if not 0 < len(asides) < len(sheet):
        return sheet
    sheet.leave_rows(np.array(asides))
    return sheet.take(np.delete(np.arange(len(sheet)), asides))


def start_in(sheet: Sheet, column: str, state: Index, n_states: int) -> Vector:
    """The start that a column gives, on any one row of each state."""
    return _one_each(sheet, column, state, n_states, "a state has one start probability")


def _discount(sheet: Sheet, column: str) -> float | None:
    if sheet.blanks(column).all():
        return None
    rule = "a model has one discount. If the column means something else, rename it"
    discount = float(_one_each(sheet, column, np.zeros(len(sheet), np.int32), 1, rule)[0])
    if 0 < discount < LIKELY_RATE and key(column) == "discount":
        raise ModelError(
            f"{sheet.place()}the {column!r} is {discount:g}. For that rate of interest, put "
            f"{1 / (1 + discount):.6g}.\nIf the next step does count so little, head the column 'discount factor'."
        )
    return discount


def _one_each(sheet: Sheet, column: str, owner: Index, count: int, rule: str) -> Vector:
    """The number of each owner. One of its rows is enough to give it, and the others must agree."""
    given = sheet.numbers(column, blank=np.nan)
    rows = positions(~np.isnan(given) & (owner >= 0))
    numbers = np.zeros(count)
    numbers[owner[rows[::-1]]] = given[rows[::-1]]
    refuse(
        sheet.fault(row, column, f"{given[row]:g} here and {numbers[owner[row]]:g} above, but {rule}")
        for row in rows[numbers[owner[rows]] != given[rows]][:1]
    )
    return numbers
