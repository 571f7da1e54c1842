"""A model as its source gives it, before any check."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from bellwright.model.dynamics import Rows
from bellwright.model.labels import Labels
from bellwright.model.model import NO_ACTION
from bellwright.runtime.arrays import Index, Vector


@dataclass(kw_only=True)
class Draft:
    """What a source hands to `assemble`. Pairs may come in any order, and no index or number is trusted."""

    states: Labels
    actions: Labels
    pair_state: Index
    pair_action: Index  # NO_ACTION throughout for a chain
    rows: Rows  # of any integer and float types; zeros are dropped
    shared_row: Index | None = None  # the row of each pair, unless pair `i` has row `i`
    pair_rewards: Mapping[str, Vector] = field(default_factory=dict)
    entry_rewards: Mapping[str, Vector] = field(default_factory=dict)  # added to a pair reward of the same name
    rates: bool = False  # whether the rows hold rates: then one may be empty, or have a generator's diagonal
    durations: Vector | None = None  # of each entry, beside its probability
    time_rewards: Mapping[str, Vector] = field(default_factory=dict)  # with either: each pair's, per unit of time
    costs: Collection[str] = ()  # the names of the rewards that are costs
    terminal: Any = ()  # a mask or states; any pairs that these have are dropped
    start: Any = None
    sets: Mapping[str, Any] = field(default_factory=dict)
    discount: float | None = None
    notes: tuple[str, ...] = ()
    form: Literal["table", "array"] | None = None  # these leave it to the user which numbers to put where
    total: int = 1  # what each row was written to sum to, such as 100 for percentages
    origin: str = ""  # the name of the file
    locate: Callable[[Index], str] | None = None  # where these entries were written, such as "lines 12-14"

    def name(self, pair: int) -> str:
        """A pair as messages name it."""
        state, action = f"state {self.states[int(self.pair_state[pair])]!r}", int(self.pair_action[pair])
        return state if action == NO_ACTION else f"{state}, action {self.actions[action]!r}"

    def place(self, entries: Index | None = None) -> str:
        """The opening of a message about these entries, such as "plant.csv, lines 12-14: "."""
        located = self.locate(entries) if self.locate and entries is not None and len(entries) else ""
        place = ", ".join(filter(None, (self.origin, located)))
        return f"{place}: " if place else ""
