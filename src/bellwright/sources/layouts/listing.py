"""A table's transitions, one entry each, before they are grouped into rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from bellwright.model import NO_ACTION, Labels, ModelError
from bellwright.model.diagnose import NEAR
from bellwright.model.per_state import mask_over
from bellwright.runtime.arrays import Index, Mask, Vector, combined, sums_by
from bellwright.runtime.messages import Option
from bellwright.sources.layouts.names import Earning
from bellwright.sources.layouts.spreads import Spreads
from bellwright.tables import match_labels

_COLUMNS = "state", "action", "successor", "weights", "durations", "seen", "ends", "steps"


class Complaint(NamedTuple):
    """Faults of one kind. A huge table may have millions, so each is put into words only if it is shown."""

    rows: Index
    describe: Callable[[int], str]
    states: Index | None  # for each, the state whose being terminal would excuse it


class Heading(NamedTuple):
    """What announced a reward, and what its numbers go by, if the layout shows that."""

    text: str
    by: Literal["state", "transition"] | None = None


@dataclass(kw_only=True)
class Listing:
    """Parallel arrays with an element for each transition. A number is NaN where one of its `problems` says why."""

    states: Labels
    actions: Labels
    state: Index
    action: Index  # NO_ACTION where there is none
    successor: Index
    weights: Vector  # probabilities, percentages, counts or rates
    are_counts: bool | None  # None where only the numbers can tell
    rewards: dict[Earning, Vector] = field(default_factory=dict)
    spreads: Spreads = Spreads()  # of the rewards
    seen: Vector | None = None  # counts that stand beside probabilities
    headings: dict[Earning, list[Heading]] = field(default_factory=dict)
    are_rates: bool = False
    may_be_rates: bool = False  # since neither the table nor the user says what its numbers are
    durations: Vector | None = None
    period: str | None = None  # the unit of time of either, if the table names it
    ends: Mask | None = None  # the transitions after which nothing is earned
    steps: Vector | None = None  # the step or age at which each holds, or NaN for all
    step_name: str = ""
    terminal: Mask | None = None  # these four are what the table's optional columns declare
    sets: dict[str, Mask] = field(default_factory=dict)
    start: Vector | None = None
    discount: float | None = None
    complaints: list[Complaint] = field(default_factory=list)
    weight_name: str = ""  # the heading of the weights in a list
    has_percent_signs: bool = False
    is_matrix: bool = False
    unread: Sequence[str] = ()  # the columns of numbers that got no role
    notes: tuple[str, ...] = ()
    origin: str = ""
    locate: Callable[[Index], str]

    @property
    def is_timed(self) -> bool:
        return self.are_rates or self.durations is not None

    def place(self, entry: int | None = None) -> str:
        """The opening of a message about the table, or about one transition."""
        place = ", ".join(filter(None, (self.origin, "" if entry is None else self.locate(np.array([entry])))))
        return f"{place}: " if place else ""

    def take(self, entries: Index) -> Listing:
        """The listing of these transitions alone. The faults of all must have been reported."""
        columns = {name: getattr(self, name) for name in _COLUMNS}
        return replace(
            self,
            **{name: column[entries] for name, column in columns.items() if column is not None},
            rewards={earning: numbers[entries] for earning, numbers in self.rewards.items()},
            spreads=self.spreads.taken(entries),
            complaints=[],
            locate=lambda own: self.locate(entries[own]),
        )

    def complain(self, faulty: Mask, describe: Callable[[int], str], states: Index | None = None) -> None:
        """Note the rows at fault, so that they are reported along with all other problems."""
        if len(rows := np.flatnonzero(faulty)):
            self.complaints.append(Complaint(rows, describe, None if states is None else states[rows]))

    def problems(self, terminal: Mask) -> Iterator[str]:
        """The faults, but for those in the rows of terminal states."""
        for rows, describe, states in self.complaints:
            yield from map(describe, rows if states is None else rows[~terminal[states]])

    def terminal_states(self, given: Any) -> Mask:
        """The states that the table declares terminal, and those that the user does."""
        mask = np.zeros(len(self.states), np.bool_) if self.terminal is None else self.terminal
        if given is None or (isinstance(given, tuple) and not given):  # a look-up would index all the labels
            return mask
        return mask | mask_over(self.states, self.states_named(given))

    def states_named(self, given: Any) -> Any:
        """One state, several, or a dict of them, in which "3" becomes the label 3. Anything else stays as it is."""
        if isinstance(given, Mapping):
            return dict(zip(self._respelled(list(given)), given.values(), strict=True))
        if isinstance(given, str | int):
            return self._respelled([given])[0]
        if isinstance(given, list | tuple | set) and all(type(name) in (str, int) for name in given):
            respelled = self._respelled(list(given))
            return given if given in self.states or any(name not in self.states for name in respelled) else respelled
        return given

    def _respelled(self, names: list[Any]) -> list[Any]:
        found = match_labels(self.states, names)
        return [name if at < 0 else self.states[at] for name, at in zip(names, found, strict=True)]

    def pairs(self) -> Index:
        """A number for each transition's state and action."""
        keys: Index = self.state * np.int64(len(self.actions) + 1)
        keys += self.action + 1
        return keys

    def pair_numbers(self) -> Index:
        """The same, counting from 0 without gaps."""
        return combined(self.state, self.action)

    def row_sums(self) -> Vector:
        """The sum of the weights of each pair, in the order of `pair_numbers`."""
        return sums_by(self.pair_numbers(), np.nan_to_num(self.weights))

    def name(self, state: int, action: int) -> str:
        """A pair as messages name it."""
        name = f"state {self.states[state]!r}"
        return name if action == NO_ACTION else f"{name}, action {self.actions[action]!r}"


def unit_of(sums: Vector) -> int | None:
    """1 or 100, if most of the rows that are not empty sum to about that."""
    with np.errstate(all="ignore"):
        fits = (unit for unit in (1, 100) if 2 * np.sum(np.abs(sums / unit - 1) <= NEAR) > np.count_nonzero(sums))
        return next(fits, None)


def joined(parts: Sequence[Listing], titles: Sequence[Any], origin: str) -> Listing:
    """Several blocks or sheets as one listing, in which each part's title is its action."""
    states = Labels([])
    for part in sorted(parts, key=lambda part: -len(part.states)):
        unseen = np.flatnonzero(match_labels(states, part.states) < 0)
        states = Labels([*states, *part.states.take(unseen).tolist()]) if len(unseen) else states
    codes = [match_labels(states, part.states) for part in parts]
    sizes = [len(part.state) for part in parts]
    ends = np.cumsum(sizes)

    def locate(entries: Index) -> str:
        i = int(ends.searchsorted(entries[0], "right"))
        lines = parts[i].locate(entries[entries < ends[i]] - (ends[i] - sizes[i]))
        return ", ".join(filter(None, (parts[i].origin.removeprefix(origin).removeprefix(", "), lines)))

    whole = Listing(
        states=states,
        actions=Labels(titles, "action"),
        state=np.concatenate([code[part.state] for code, part in zip(codes, parts, strict=True)]),
        action=np.repeat(np.arange(len(parts)), sizes),
        successor=np.concatenate([code[part.successor] for code, part in zip(codes, parts, strict=True)]),
        weights=np.concatenate([part.weights for part in parts]),
        are_counts=parts[0].are_counts,
        may_be_rates=all(part.may_be_rates for part in parts),
        has_percent_signs=parts[0].has_percent_signs,
        is_matrix=parts[0].is_matrix,
        unread=parts[0].unread,
        notes=parts[0].notes,
        origin=origin,
        locate=locate,
    )
    _join_times(whole, parts)
    if any(part.steps is not None for part in parts):
        steps = (np.full(len(part.state), np.nan) if part.steps is None else part.steps for part in parts)
        whole.steps, whole.step_name = np.concatenate(list(steps)), max(part.step_name for part in parts)
    if all(part.seen is not None for part in parts):
        whole.seen = np.concatenate([part.seen for part in parts if part.seen is not None])
    for part, size, end in zip(parts, sizes, ends, strict=True):
        own = np.arange(ends[-1] if part.spreads.parts else 0) - (end - size)
        whole.spreads = whole.spreads.plus(part.spreads.taken(np.where((own >= 0) & (own < size), own, -1)))
    for code, part in zip(codes, parts, strict=True):
        whole.complaints += [f if f.states is None else f._replace(states=code[f.states]) for f in part.complaints]
    for earning in dict.fromkeys(earning for part in parts for earning in part.rewards):
        whole.rewards[earning] = np.concatenate(
            [part.rewards.get(earning, np.full(size, np.nan)) for part, size in zip(parts, sizes, strict=True)]
        )
        whole.headings[earning] = [heading for part in parts for heading in part.headings.get(earning, ())]
        lacking = np.array([earning not in part.rewards for part in parts])
        whole.complain(lacking, partial(_describe_lack, whole, earning))
    return whole


def _join_times(whole: Listing, parts: Sequence[Listing]) -> None:
    whole.are_rates = parts[0].are_rates
    if any(part.are_rates != whole.are_rates for part in parts):
        message = f"{whole.place()}some of the tables seem to hold rates, and others not. If all do, pass "
        raise ModelError(message + Option("rates", True) + ".")
    durations = [part.durations for part in parts if part.durations is not None]
    if 0 < len(durations) < len(parts):
        raise ModelError(f"{whole.place()}only some of the tables have durations. Give each a column of them.")
    periods = sorted({part.period for part in parts if part.period})
    if len(periods) > 1:
        raise ModelError(f"{whole.place()}the tables have time in {'s and in '.join(periods)}s. Use one unit.")
    whole.durations, whole.period = np.concatenate(durations) if durations else None, next(iter(periods), None)


def _describe_lack(listing: Listing, earning: Earning, action: int) -> str:
    name = f"action {listing.actions[action]!r}"
    return f"{listing.origin}: {name} has no {earning.name!r} column, as the others do. Add one, if only of 0."
