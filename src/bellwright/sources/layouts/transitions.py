"""A list of transitions: a row for each state, action and next state."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from bellwright.model import NO_ACTION, Labels, ModelError
from bellwright.model.errors import refuse
from bellwright.runtime.arrays import Index, Mask, Vector, positions
from bellwright.sources.layouts import names
from bellwright.sources.layouts.listing import Listing
from bellwright.sources.layouts.names import Earning, Named, earning_in, several
from bellwright.tables import Sheet
from bellwright.tables.spelling import key

_REMARK = re.compile(r"^\s*[#*]|: |(?: \S+){3}")  # what a label that was cut short does not look like
ESTIMATED = (
    "These probabilities were estimated from counts. "
    "The bounds are numerical, not statistical: they say nothing about sampling error."
)


def read_list(sheet: Sheet, named: Named) -> Listing:
    """The transitions of a table with the columns state, action, next_state, probability and reward or cost."""
    source, target = sheet.require(names.STATE, named.state), sheet.require(names.NEXT_STATE, named.next_state)
    weight = sheet.require(names.NEEDED["probability"], named.probability)
    decision, flag = sheet.find(names.ACTION, named.action), sheet.find(names.ENDS)
    if _starts_with_units(sheet, source, target, weight):
        sheet = sheet.take(slice(1, None))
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
    if remarks := _remarks(sheet, state, successor):
        return read_list(sheet.take(np.delete(np.arange(len(sheet)), remarks)), named)
    faulty = unnamed[0][1] | unnamed[1][1] | lacking
    rows = positions(~dropped) if (dropped := faulty | resting).any() else slice(None)
    body = sheet.take(rows)

    are_counts = key(weight) in names.COUNT
    listing = Listing(
        states=states,
        actions=actions,
        state=state[rows],
        action=action[rows],
        successor=successor[rows],
        weights=np.zeros(0),
        are_counts=are_counts,
        ends=ends[rows] if ends[rows].any() else None,
        terminal=_mask(state[resting], len(states)) if resting.any() else None,
        sets=_sets(sheet, state, len(states)),
        start=_start(sheet, state, len(states)),
        discount=_discount(sheet),
        notes=sheet.notes + ((ESTIMATED,) if are_counts or sheet.find(["count"]) else ()),
        origin=sheet.origin,
        locate=body.lines,
    )
    for column, blank in unnamed:
        listing.complain(blank, partial(sheet.fault, column=column or "", cause=None))
    listing.weights = numbers_of(body, weight, listing, listing.state, listing.action)
    earnings = earning_columns(body, named, {source, target, weight, decision})
    for earning, column in earnings.items():
        listing.rewards[earning] = numbers_of(body, column, listing, listing.state, listing.action)
        complain_of_earnings(sheet, column, listing, resting)
    read = names.keys([source, target, weight, decision or ""], earnings.values(), names.OPTIONAL)
    listing.unread = [name for name in sheet.columns if key(name) not in read and not name.startswith(names.SET_PREFIX)]
    return listing


def complain_of_earnings(sheet: Sheet, column: str, listing: Listing, idle: Mask) -> None:
    """A reward in a row that has no transition would never be earned."""
    if idle.any():
        lost = idle & (np.nan_to_num(sheet.parse(column).numbers) != 0)
        cause = "not 0, but its row leads nowhere. Give the row a next state, which may be terminal, or clear the cell"
        listing.complain(lost, partial(sheet.fault, column=column, cause=cause))


def earning_columns(sheet: Sheet, named: Named, taken: Collection[Any]) -> dict[Earning, str]:
    """The columns of rewards and costs: those that the user named, or else those whose names say so."""
    found = [
        (Earning(column, is_cost), column)
        for is_cost, given in ((False, named.reward), (True, named.cost))
        for column in (sheet.require((), name) for name in several(given))
    ]
    if not found:
        found = [(earning, name) for name in sheet.columns if name not in taken and (earning := earning_in(name))]
        # A column such as "cost notes" is not a cost.
        found = [
            (e, name)
            for e, name in found
            if e.name != name or key(name) in ("reward", "cost") or sheet.has_numbers(name)
        ]
    if len({earning.name for earning, _ in found}) < len(found):
        columns = [column for _, column in found]
        raise ModelError(
            f"{sheet.place()}two of the columns {columns} mean the same. "
            "Rename one, or leave an empty column between two tables."
        )
    return dict(found)


def numbers_of(sheet: Sheet, column: str | int, listing: Listing, state: Index, action: Index) -> Vector:
    """A column with a number for each of these pairs. Its faults go to the listing."""
    numbers, cause = sheet.parse(column)
    listing.complain(
        np.isnan(numbers),
        lambda row: sheet.fault(row, column, cause(row), listing.name(state[row], action[row])),
        state,
    )
    return numbers


def _starts_with_units(sheet: Sheet, source: str, target: str, weight: str) -> bool:
    first = sheet.take(slice(1))
    is_unnamed = all(first.blanks(column)[0] for column in (source, target))
    return len(sheet) > 1 and is_unnamed and not first.has_numbers(weight)


def _remarks(sheet: Sheet, state: Index, successor: Index) -> list[int]:
    """The rows that hold only a comment or a footnote."""
    lone = positions(successor < 0)
    if not 0 < len(lone) < len(sheet):
        return []
    rows = sheet.take(lone)
    is_lone = rows.has_one_cell() & ~np.isin(state[lone], successor[successor >= 0])
    return [
        row for row, text, ok in zip(lone, rows.values(0), is_lone, strict=True) if ok and _REMARK.search(str(text))
    ]


def _sets(sheet: Sheet, state: Index, n_states: int) -> dict[str, Mask]:
    columns = (column for column in sheet.columns if column.lower().startswith(names.SET_PREFIX))
    return {column[len(names.SET_PREFIX) :].strip(): _mask(state[sheet.flags(column)], n_states) for column in columns}


def _start(sheet: Sheet, state: Index, n_states: int) -> Vector | None:
    column = sheet.find(names.START)
    return None if column is None else _one_each(sheet, column, state, n_states, "a state has one start probability")


def _discount(sheet: Sheet) -> float | None:
    # Beside a "discount factor", a "discount" is one on a price.
    if (column := sheet.find(names.DISCOUNT[::-1])) is None or sheet.blanks(column).all():
        return None
    rule = "a model has one discount. If the column means something else, rename it"
    return float(_one_each(sheet, column, np.zeros(len(sheet), np.int32), 1, rule)[0])


def _mask(members: Index, n_states: int) -> Mask:
    return np.bincount(members[members >= 0], minlength=n_states) > 0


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
