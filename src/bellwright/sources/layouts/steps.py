"""A list of transitions with a column of steps or ages, as a model for each step."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from bellwright.model import Model, ModelError
from bellwright.model.by_step import MOST_STEPS, ByStep, Clock
from bellwright.model.errors import refuse
from bellwright.runtime.arrays import Index, Vector, mask_of, positions
from bellwright.runtime.messages import Option
from bellwright.sources.by_step import by_step
from bellwright.sources.layouts.listing import Listing

SLACK = 1e-3  # of a step: ages by the month are typed with a few decimals


def stepwise_model(listing: Listing, build: Callable[[Listing], Model], terminal: Any, first: Any, size: Any) -> ByStep:
    """Steps of this `size` from the `first` on. A row with no step holds at all of them."""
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
