"""What `sweep` returns."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bellwright.display.digits import number
from bellwright.display.sections import Section, as_html, as_text
from bellwright.display.text import Numerals, TextTable, counted, label_text
from bellwright.model import Labels, Policy
from bellwright.runtime.arrays import Index, Vector, positions
from bellwright.solvers.display import REPR_ROWS, decisions

if TYPE_CHECKING:
    import pandas as pd

PLACE_DIGITS = 6
REPR_CHANGES = 3


class Segment(NamedTuple):
    """A stretch of the parameter over which one policy is best."""

    low: float  # where it begins
    high: float  # where it ends
    policy: Policy  # the best one there; under a horizon, that of the first step


@dataclass(frozen=True, eq=False, repr=False)
class BreakEven:
    """A change of the best policy."""

    low: float  # the parameter just before the change
    high: float  # the parameter just after it, or the same where both policies were found to be best
    before: Policy  # the best policy at `low`
    after: Policy  # the best policy at `high`
    is_located: bool = True  # false if the search stopped short, so that there may be many changes in between

    @property
    def at(self) -> float:
        """The value of the parameter at which both policies are equally good: halfway from `low` to `high`."""
        return self.low / 2 + self.high / 2

    @cached_property
    def changes(self) -> dict[Any, tuple[Any, Any]]:
        """The old and the new action of each state whose action changes."""
        states, old, new = (column.tolist() for column in changed(self).values())
        return dict(zip(states, zip(old, new, strict=True), strict=True))

    @property
    def n_changes(self) -> int:
        """In how many states the action changes."""
        return len(self._states[1])

    @cached_property
    def _states(self) -> tuple[Index, Index]:
        """Where the states that change are in the model of `before`, and in that of `after`."""
        old, new = self.before.model, self.after.model
        if old.states == new.states:
            was = now = np.arange(new.n_states)
        else:
            was = np.fromiter(map(old.states.find, new.states), np.int64)
            was, now = was[was >= 0], positions(was >= 0)
        if old.actions == new.actions:
            differs = old.pair_action[self.before.choice[was]] != new.pair_action[self.after.choice[now]]
        else:
            differs = self.before.actions[was] != self.after.actions[now]
        return was[differs], now[differs]

    def __repr__(self) -> str:
        shown = zip(*(column.tolist() for column in changed(self, REPR_CHANGES).values()), strict=True)
        changes = ", ".join(f"{state!r}: {old!r} to {new!r}" for state, old, new in shown)
        return f"<BreakEven at {place(self)}; {changes}{', ...' if self.n_changes > REPR_CHANGES else ''}>"


class Point(NamedTuple):
    """A value of the parameter at which a search knows the best policy."""

    parameter: float
    policy: Policy
    values: Vector
    change: BreakEven | None = None  # the one that ends here


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sweep:
    """The best values and policies along one parameter."""

    name: str  # what is varied, such as "cost of repair"
    parameters: Vector  # its values at which the problem was solved, rising: the grid and the break-even points
    states: Labels  # the columns of `values`
    values: Vector  # the best values by parameter and state, and NaN where that parameter's model lacks the state
    start_values: Vector  # by parameter, the best value from `model.start`, or else averaged over the states
    segments: tuple[Segment, ...]  # the stretches with one best policy, in order
    break_evens: tuple[BreakEven, ...]  # the changes between them
    minimize: bool  # whether less is better

    def table(self) -> pd.DataFrame:
        """A row for each break-even point and each state whose action changes there."""
        import pandas as pd

        counts = [one.n_changes for one in self.break_evens]
        columns = {
            name: np.repeat([getattr(one, name) for one in self.break_evens], counts)
            for name in ("at", "low", "high", "is_located")
        }
        return pd.DataFrame(columns | _all_changed(list(self.break_evens)))

    def sections(self, rows: int = REPR_ROWS) -> list[Section]:
        """The sweep as it prints: pairs of a heading and a table, each cut to `rows` rows unless that is 0."""
        span = f"{label_text(self.name)} from {number(self.parameters[0])} to {number(self.parameters[-1])}"
        if not self.break_evens:
            policy = self.segments[0].policy
            table = TextTable.of({"state": policy.model.states, "action": decisions(policy)}, rows)
            return [Section(f"One policy is best for every {span}", table)]
        sections = []
        if located := [one for one in self.break_evens if one.is_located]:
            places = Numerals(text for one in located for text in [place(one)] * one.n_changes)
            table = TextTable.of({"at": places} | _all_changed(located), rows)
            sections.append(Section(f"{counted(len(located), 'break-even point')} for the {span}", table))
        if crowded := [one for one in self.break_evens if not one.is_located]:
            counts = {"range": list(map(place, crowded)), "states that change": [one.n_changes for one in crowded]}
            sections.append(
                Section(f"Ranges of the {span} with more changes than were located", TextTable.of(counts, rows))
            )
        return sections

    def __repr__(self) -> str:
        return as_text(self.sections())

    def _repr_html_(self) -> str:
        return as_html(self.sections())


def place(one: BreakEven) -> str:
    """The break-even point as text, or its range if the ends differ in the digits shown."""
    # Near 1, what tells discounts apart are the digits after the nines.
    digits = PLACE_DIGITS - int(math.log10(1 - one.at)) if 0.9 < one.at < 1 else PLACE_DIGITS
    is_point = one.high - one.low <= 10.0**-digits * abs(one.at)
    return number(one.at, digits) if is_point else f"{number(one.low, digits)} to {number(one.high, digits)}"


def changed(one: BreakEven, most: int | None = None) -> dict[str, Index]:
    """`one.changes`, or the first few of them, as columns of labels."""
    was, now = (states[:most] for states in one._states)
    old, new = one.before.model, one.after.model
    return {
        "state": new.states.take(now),
        "before": old.actions.take(old.pair_action[one.before.choice[was]]),
        "after": new.actions.take(new.pair_action[one.after.choice[now]]),
    }


def _all_changed(break_evens: list[BreakEven]) -> dict[str, Index]:
    parts = list(map(changed, break_evens))
    return {
        name: np.concatenate([part[name] for part in parts] or [np.empty(0)]) for name in ("state", "before", "after")
    }
