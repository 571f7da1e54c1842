"""Transitions that go by step or age: finding those in a table, and making a model for each step."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from bellwright.model import NO_ACTION, Labels, Model, ModelError
from bellwright.model.by_step import MOST_STEPS, ByStep, Clock
from bellwright.model.errors import refuse
from bellwright.model.labels import SEARCHED_LABELS
from bellwright.model.spelling import spell
from bellwright.runtime.arrays import Index, Vector, combined, mask_of, positions, sums_by
from bellwright.runtime.messages import ColumnOption, Option
from bellwright.sources.layouts import names
from bellwright.sources.layouts.listing import Listing, unit_of
from bellwright.sources.layouts.timing import YEARS
from bellwright.tables import Sheet
from bellwright.tables.spelling import key, words

SLACK = 1e-3  # of a step: ages by the month are typed with a few decimals
NEAR_SQUARE = 0.25  # a second matrix this much nearer to the square of the first than to the first is for two steps
ROUNDED_CHANGE = 1e-4
_NEXT_WORDS = {"next", "new", "to", "after", "2"}
_RENEWAL = re.compile(r"replace|renew|overhaul|reset|\bnew\b|\bcut\b|harvest", re.IGNORECASE)
_STEP = r"(\d{1,9})(?:\s*(?:[-\u2013]|to)\s*\d+|\s*\+)?"  # 60, 60-64 or 85+
_TITLE = re.compile(rf"(?:(age|year|cycle|step|month|quarter|week)s?[\s_:=]*)?{_STEP}", re.IGNORECASE)


def repeating_step(sheet: Sheet, others: Iterable[str], weight: str, state: Index, action: Index) -> str | None:
    """One of the `others` that is named like a step, if a state's probabilities are given again for each number."""
    others = list(filter(None, others))
    for column in (name for name in others if key(name) in names.STEP_KEYS and has_steps(sheet, name)):
        steps, weights = _parsed(sheet, column), np.nan_to_num(sheet.parse(weight).numbers)
        is_dated = ~np.isnan(steps)
        pair, values = combined(state, action), np.unique(steps[is_dated], return_inverse=True)[1]
        always, group = sums_by(pair, weights * ~is_dated), combined(pair[is_dated], values)
        sums = sums_by(group, weights[is_dated]) + sums_by(group, always[pair[is_dated]]) / sums_by(group, None)
        if not unit_of(sums):
            continue
        if group.max() >= len(np.unique(pair[is_dated])):
            _refuse_next_steps(sheet, column, others, steps)
            return column
        is_split = combined(state[is_dated], values).max() >= len(np.unique(state[is_dated]))
        if is_split and steps[is_dated].max() < YEARS[0]:  # a year is more likely that of a source
            raise ModelError(
                f"{sheet.place()}the actions of a state differ in their {column!r}.\nIf each is on offer only then, "
                "pass " + ColumnOption("step", column) + ". If not, pass " + Option("ignore", column) + "."
            )  # fmt: skip
    return None


def _refuse_next_steps(sheet: Sheet, column: str, others: list[str], steps: Vector) -> None:
    """Time cannot stand still or go back, whereas the age of a machine does when that is replaced."""
    for name in others:
        is_next = key(name) != key(column) and set(words(name)) - _NEXT_WORDS == set(words(column))
        if is_next and (_parsed(sheet, name) <= steps).any():
            raise ModelError(
                f"{sheet.place()}{name!r} is not always above {column!r}, so that is part of the state, and no step.\n"
                f"Put it into the labels of the states and the next states, as in 'good, {column} 3'."
            )


def has_steps(sheet: Sheet, column: str) -> bool:
    """Whether a column has any number, or band of ages."""
    return not np.isnan(_parsed(sheet, column)).all()


def steps_in(sheet: Sheet, column: str) -> Vector:
    """The step at which each row starts to hold, or NaN if it always does."""
    steps, cause = _parsed(sheet, column), sheet.parse(column).cause
    faulty = positions(~np.isfinite(steps) & ~sheet.blanks(column))
    refuse(sheet.fault(row, column, cause(row) or "infinite") for row in faulty)
    return steps


def _parsed(sheet: Sheet, column: str) -> Vector:
    numbers = sheet.parse(column).numbers
    if len(rows := positions(np.isnan(numbers) & ~sheet.blanks(column))):
        (codes,), texts = sheet.take(rows).labels(column)
        bands = (re.fullmatch(_STEP, spell(text)) for text in texts)
        numbers[rows] = np.array([float(band[1]) if band else np.nan for band in bands])[codes]
    return numbers


def steps_among(titles: Sequence[Any]) -> tuple[str, Vector] | None:
    """What tables go by, and the step of each, if their titles are all such as "Age 60", or are years."""
    matches = [match for title in titles if (match := _TITLE.fullmatch(spell(title).strip()))]
    name, *others = {(match[1] or ("year" if int(match[2]) in YEARS else "")).lower() for match in matches} or {""}
    if not name or others or len(matches) < len(titles):
        return None
    return name, np.array([float(match[2]) for match in matches])


def with_actions_as_steps(listing: Listing, name: str, steps: Vector) -> Listing:
    """Matrices by age are laid out just as those by action are. `steps` has the age that each action stands for."""
    none = np.full(len(listing.action), NO_ACTION, np.int32)
    return replace(listing, actions=Labels(0, "action"), action=none, steps=steps[listing.action], step_name=name)


def refuse_other_clocks(listing: Listing, model: ByStep) -> None:
    """What the user did not name may be the age of a machine, or the 1, 2 and 3 years of an agency's matrices."""
    name, clock = listing.step_name, model.clock
    renewals = [action for action in listing.actions[:SEARCHED_LABELS] if _RENEWAL.search(spell(action))]
    if renewals and "age" in words(name) and clock and clock.first <= 1:
        raise ModelError(
            f"{listing.place()}if {renewals[0]!r} sets {name!r} back, that is part of the state. Put it into the "
            "labels of the states and next states.\nIf every step advances it, pass " + ColumnOption("step", name) + "."
        )  # fmt: skip
    if len(listing.actions) or model.n_steps < 2 or clock != Clock(name, 1, 1):
        return
    one, two = (model.at(step).to_arrays().P for step in (0, 1))
    change = abs(two - one).sum()
    if change > ROUNDED_CHANGE and abs(two - one @ one).sum() < NEAR_SQUARE * change:
        raise ModelError(
            f"{listing.place()}the probabilities for {name} 2 are about those of two steps of {name} 1, so they may "
            f"be cumulative.\nIf they are, keep only those of {name} 1. If each is for one step, pass "
            + ColumnOption("step", name) + "."
        )  # fmt: skip


def stepwise_model(listing: Listing, build: Callable[[Listing], Model], terminal: Any, first: Any, size: Any) -> ByStep:
    """Steps of this `size` from the `first` on. A row with no step holds at all of them."""
    from bellwright.sources.by_step import by_step

    assert listing.steps is not None
    place, name, ends = listing.place(), listing.step_name, listing.terminal_states(terminal)
    if listing.is_timed:
        raise ModelError(f"{place}rates and durations cannot change with {name!r}. Give probabilities for each step.")
    refuse(listing.problems(ends))
    order = np.argsort(listing.steps, kind="stable")  # blanks come last
    order, always = np.split(order, [np.count_nonzero(~np.isnan(listing.steps))])
    listed, cuts = np.unique(listing.steps[order], return_index=True)
    if not len(listed):
        raise ModelError(f"{place}the column {name!r} has no steps.")
    clock, held = _timetable(listed, name, first, size, place)
    entries, has_rows = np.split(order, cuts[1:]), mask_of(listing.state, len(listing.states)) & ~ends
    models = {}
    for which in np.unique(held).tolist():
        part = listing.take(np.sort(np.append(entries[which], always)))
        refuse(
            f"{place}state {listing.states[state]!r} has no rows for {name} {listed[which]:g}. "
            f"Add them, or leave {name!r} empty in rows that hold at every step."
            for state in positions(has_rows & ~mask_of(part.state, len(listing.states))).tolist()
        )
        models[which] = build(part)
    model = by_step([models[which] for which in held.tolist()])
    if (name.casefold(), clock.first, clock.stride) == ("step", 0, 1):
        return model
    last = clock.first + clock.stride * (len(held) - 1)
    note = f"The model changes with {name!r}: steps 0 to {len(held) - 1:,} are {clock.first:g} to {last:g}."
    return replace(model, clock=clock, notes=(*model.notes, note))


def _timetable(listed: Vector, name: str, first: Any, size: Any, place: str) -> tuple[Clock, Index]:
    """Which listed value holds at each step: each until the next, and the last as long as the one before."""
    gaps = np.diff(listed)
    if size is None and len(uneven := positions(gaps != 1)):
        at = uneven[0]
        raise ModelError(
            f"{place}{name!r} goes from {listed[at]:g} to {listed[at + 1]:g}. If rows are missing, add them. "
            "If rows hold until the next that are listed, say by how much one step advances it: "
            + Option("step_size", 1)
            + " or, if the steps themselves are that long, "
            + Option("step_size", float(f"{gaps[at]:g}") if gaps[at] % 1 else int(gaps[at]))
            + "."
        )
    size, first = 1 if size is None else size, listed[0] if first is None else first
    if not (_is_number(size) and size > 0):
        raise ModelError(Option("step_size") + f" must be a number above 0, not {size!r}.")
    if len(short := positions(gaps < size * (1 - 2 * SLACK))):
        raise ModelError(
            f"{place}{name!r} goes from {listed[short[0]]:g} to {listed[short[0] + 1]:g}, which is less than a step of "
            f"{size:g}. Those rows would be passed over."
        )
    end = listed[-1] + (gaps[-1] if len(gaps) else size)
    if not (_is_number(first) and listed[0] <= first < end - SLACK * size):
        raise ModelError(
            place + Option("first_step") + f" must be from {listed[0]:g} to {listed[-1]:g}, not {first!r}."
        )
    if (count := np.ceil((end - first) / size - 2 * SLACK)) > MOST_STEPS:
        raise ModelError(f"{place}{name!r} makes {count:,.0f} steps, and a model can have {MOST_STEPS:,}.")
    held = listed.searchsorted(first + size * (np.arange(count) + SLACK), "right") - 1
    return Clock(name, *(float(number) if number % 1 else int(number) for number in (first, size))), held


def _is_number(given: object) -> bool:
    return isinstance(given, Real) and math.isfinite(given)
