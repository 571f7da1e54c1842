"""Communicating classes and their periods."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from bellwright.certify import Interval
from bellwright.certify.reductions import EquivalentRates, uniformized_roundings
from bellwright.chains.results import Estimate, Listed
from bellwright.display.text import SHOWN_ROWS, TextTable
from bellwright.graph.components import strong_components
from bellwright.graph.search import breadth_first, periods_of
from bellwright.model import Model, ModelError, Rows
from bellwright.model.model import check_model
from bellwright.model.per_state import distribution_over
from bellwright.model.timed import TimedModel
from bellwright.runtime.arrays import Index, Mask, frozen, offsets_of, positions
from bellwright.runtime.messages import Option
from bellwright.runtime.rounding import SMALLEST_NORMAL

if TYPE_CHECKING:
    import pandas as pd

NAMED_STATES = 6  # a table lists no more of a class's states


class CommunicatingClass(NamedTuple):
    """States that can all reach each other.

    `states` holds their labels, and `is_recurrent` says whether the chain never leaves them. Every return takes a
    multiple of `period` steps; it is 0 if there is no way to return, and None with rates or durations.
    """

    states: list[Any]
    is_recurrent: bool
    period: int | None


@dataclass(frozen=True, eq=False, repr=False)
class Classes(Listed, Sequence[CommunicatingClass]):
    """The communicating classes of a chain: a sequence of `CommunicatingClass`, in the order of their first states.

    For a large chain, read the arrays. `of_state` gives the number of each state's class, and `is_recurrent`, `sizes`,
    `periods` and `first_state` (a position in `model.states`) have one entry for each class.
    """

    model: Model
    rows: Rows  # of each state
    of_state: Index  # the class of each state
    first_state: Index
    is_recurrent: Mask
    step: float = 1.0  # with rates or durations, the rows are those of uniformised steps that take this long
    rounding: float = 0.0  # by how many roundings that can change a probability or a time

    @property
    def recurrent(self) -> list[CommunicatingClass]:
        """The classes that are never left."""
        return [self[number] for number in positions(self.is_recurrent).tolist()]

    @property
    def transient(self) -> list[CommunicatingClass]:
        """The classes that are left in the end."""
        return [self[number] for number in positions(~self.is_recurrent).tolist()]

    @property
    def is_irreducible(self) -> bool:
        """Whether every state can reach every other."""
        return len(self) == 1

    @property
    def is_aperiodic(self) -> bool:
        """Whether every recurrent class has period 1, so that the distribution settles from any start."""
        return self.model.time == "rates" or bool((self.periods[self.is_recurrent] == 1).all())

    @property
    def has_periods(self) -> bool:
        """Only a chain that moves in steps has."""
        return self.model.time == "steps"

    @cached_property
    def sizes(self) -> Index:
        """How many states each class has."""
        return frozen(np.bincount(self.of_state))

    @cached_property
    def periods(self) -> Index:
        """The period of each class, or 0 for a single state that cannot return."""
        check_model(self.model)
        return frozen(periods_of(self.rows, self.of_state, self.depths, len(self)))

    @cached_property
    def depths(self) -> Index:
        """The fewest steps to each state from the first of its class."""
        return breadth_first(self.rows, self.first_state, self.of_state)[1]

    @cached_property
    def recurrent_states(self) -> Mask:
        """A mask of the states that are in recurrent classes."""
        return frozen(self.is_recurrent[self.of_state])

    def of(self, state: Hashable) -> CommunicatingClass:
        """The class of the state with this label. An unknown one is a `ModelError`."""
        return self[int(self.of_state[self.model.states.index(state)])]

    def members(self, number: int) -> Index:
        """The positions in `model.states` of the states of the class with this number."""
        order, offsets = self._grouped
        return order[offsets[number] : offsets[number + 1]]

    def in_time(self, found: Estimate, *, are_steps: bool = False) -> Estimate:
        """Probabilities or numbers of steps that were found from the rows, for the model's own time."""
        if not self.rounding:
            return found
        scale, (lower, upper) = self.step if are_steps else 1.0, found.bounds
        scaled = Interval(lower * scale, upper * scale).rounded(self.rounding, upper > 0)
        is_certain = (lower == upper) & np.isin(lower, (np.inf,) if are_steps else (1,))  # as the graph alone shows
        bounds = Interval(np.where(is_certain, lower, scaled.lower), np.where(is_certain, upper, scaled.upper))
        return Estimate(found.values * scale, bounds if are_steps else bounds.capped())

    def columns(self) -> dict[str, Any]:
        """The columns of `table`, as arrays by name."""
        states = self.model.states.take(np.arange(self.model.n_states))
        periods = {"period": self.periods[self.of_state]} if self.has_periods else {}
        return {"state": states, "class": self.of_state, "recurrent": self.recurrent_states, **periods}

    def table(self) -> pd.DataFrame:
        """A DataFrame with a row for each state: its class, whether that is recurrent, and its period."""
        import pandas as pd

        return pd.DataFrame(self.columns())

    @property
    def summary(self) -> str:
        """The classes in a few words, such as "3 classes: 2 recurrent and 1 transient"."""
        if self.is_irreducible and not self.has_periods:
            return "one class: irreducible"
        if self.is_irreducible:
            return f"one class: irreducible, {'aperiodic' if self.is_aperiodic else f'of period {self.periods[0]}'}"
        recurrent = int(self.is_recurrent.sum())
        return f"{len(self):,} classes: {recurrent:,} recurrent and {len(self) - recurrent:,} transient"

    def listing(self, rows: int = SHOWN_ROWS) -> TextTable:
        kinds = np.array(["transient", "recurrent"], object)[self.is_recurrent.astype(np.intp)]
        periods = {"period": self.periods} if self.has_periods else {}
        columns = {"kind": kinds, **periods, "size": self.sizes, "states": _Names(self)}
        return TextTable.of({"class": range(len(self)), **columns}, rows)

    @cached_property
    def _grouped(self) -> tuple[Index, Index]:
        return np.argsort(self.of_state, kind="stable"), offsets_of(self.sizes)

    @overload
    def __getitem__(self, number: int) -> CommunicatingClass: ...
    @overload
    def __getitem__(self, number: slice) -> list[CommunicatingClass]: ...
    def __getitem__(self, number: int | slice) -> Any:
        if isinstance(number, slice):
            return [self[each] for each in range(len(self))[number]]
        number = range(len(self))[number]
        states = self.model.states.take(self.members(number)).tolist()
        period = int(self.periods[number]) if self.has_periods else None
        return CommunicatingClass(states, bool(self.is_recurrent[number]), period)

    def __len__(self) -> int:
        return len(self.first_state)


@dataclass(frozen=True)
class _Names:
    """A column of each class's first few states, made only for the rows that are shown."""

    classes: Classes

    def __getitem__(self, number: int) -> str:
        members = self.classes.members(number)
        named = ", ".join(str(self.classes.model.states[int(state)]) for state in members[:NAMED_STATES])
        return named if len(members) <= NAMED_STATES else f"{named}, ..."


def classes(model: Model) -> Classes:
    """Find the communicating classes of a chain: which states reach each other, which recur, and with what period.

    `model` is a chain, a reward process or `model.under(policy)`. One with actions to choose from is a `ModelError`.
    """
    check_chain(model)
    dynamics, step, rounding = model.dynamics, 1.0, 0.0
    if isinstance(model, TimedModel):
        dynamics, times, *_ = EquivalentRates.of(model).uniformized()
        step, rounding = float(times[0]), uniformized_roundings(model)
        if dynamics.rows.probabilities.min() < SMALLEST_NORMAL:
            raise ModelError(
                "the durations are too far apart to analyse: some transition is over 1e307 times as rare as the "
                "quickest. Fold the quickest states into the transitions that follow them."
            )
    components = strong_components(dynamics)
    first = np.minimum.reduceat(components.order, components.offsets[:-1])
    order = np.argsort(first)
    number = np.empty(len(order), np.int32)
    number[order] = np.arange(len(order))
    of_state, first, is_recurrent = map(
        frozen, (number[components.of_state], first[order], components.is_closed[order])
    )
    return Classes(model, dynamics.pair_rows(), of_state, first, is_recurrent, step, rounding)


def rows_of(model: Model) -> Rows:
    """The row of each state of a model in steps that has no choices."""
    check_chain(model)
    return model.dynamics.pair_rows()


def check_chain(model: Model) -> None:
    check_model(model, timed=True)
    if model.has_choices:
        raise ModelError(
            "this model has actions to choose from. Fix them first with "
            + Option("policy", python="model.under(policy)")
            + "."
        )


def start_of(model: Model, start: Any) -> Estimate:
    """The given start or the model's own, with the rounding of scaling it to sum to 1."""
    weights = model.start if start is None else distribution_over(model.states, start)
    if weights is None:
        raise ModelError("the model has no start. Pass " + Option("start") + ": a state, or a dict of probabilities.")
    terms = int(np.count_nonzero(weights))
    return (
        Estimate.exact(weights) if terms == 1 else Estimate(weights.copy(), Interval.exact(weights).rounded(terms + 1))
    )
