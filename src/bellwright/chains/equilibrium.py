"""The long run of a chain."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from bellwright.certify import Interval
from bellwright.chains.balance import stationary_probabilities
from bellwright.chains.passage import TOO_SLOW, TransientAnalysis
from bellwright.chains.results import Estimate, Listed, Reporter, StateValues, checked
from bellwright.chains.structure import Classes, classes
from bellwright.chains.transient import check_cells
from bellwright.display.text import SHOWN_ROWS, TextTable
from bellwright.model import Model, ModelError
from bellwright.model.timed import TimedModel
from bellwright.runtime.arrays import Index, Vector, owners, positions
from bellwright.solvers.driver import Run

if TYPE_CHECKING:
    import pandas as pd

TOO_RARE = "some states are too rare for their return times to be bounded closely."
UNBOUNDED = (
    "the stationary distribution cannot be bounded: the chain mixes too slowly for iteration, and is too large or too "
    "extreme for elimination. Analyse the parts that it hardly ever moves between on their own."
)


@dataclass(frozen=True, eq=False, repr=False)
class Stationary(Listed):
    """One stationary distribution for each recurrent class. Every other one is a mixture of these.

    It is a sequence of `StateValues`, in the order of `classes.recurrent`. `np.asarray` makes a row of each, and raises
    `ModelError` beyond 250 million cells. As no two share a state, `within_class` holds them all in one vector.
    """

    classes: Classes
    within_class: StateValues

    def return_times(self) -> StateValues:
        """As the function `return_times`, without solving again."""
        return return_times_of(self, Run())

    def long_run(
        self, start: Any = None, *, time_limit: float | None = None, progress: Reporter | None = None
    ) -> StateValues:
        """As the function `long_run`, with its `start`, `time_limit` and `progress`, but without solving again."""
        run = Run.within(time_limit, progress)
        return long_run_of(self, _shares(self.classes, start, run), run)

    def table(self) -> pd.DataFrame:
        """A DataFrame with a row for each recurrent state: its class, its probability within that, and the bounds."""
        table = self.within_class.table()
        table.insert(1, "class", self.classes.of_state)
        return table[self.classes.recurrent_states].reset_index(drop=True)

    @cached_property
    def _recurrent(self) -> Index:
        return positions(self.classes.is_recurrent)

    def __getitem__(self, number: Hashable) -> Any:
        """The distribution at this position. If there is only one, any label but a whole number reads from it."""
        if not isinstance(number, Integral):
            if len(self) == 1:
                return self.within_class[number]
            raise ModelError(
                f"there is a stationary distribution for each recurrent class, so pick one first: "
                f"stationary(model)[0][{number!r}]. Or use long_run(model)[{number!r}]."
            )
        if not -len(self) <= int(number) < len(self):
            raise IndexError(
                f"a whole number picks a distribution, and the chain has {len(self):,}. "
                f"For state {number}, use stationary(model)[0][{number}] or long_run(model)[{number}]."
            )
        is_member = self.classes.of_state == self._recurrent[int(number)]
        numbers = Estimate.of(self.within_class).copy()
        numbers.put(~is_member, 0.0)
        return StateValues.of("probability", self.within_class.states, numbers)

    def __len__(self) -> int:
        return len(self._recurrent)

    def __iter__(self) -> Iterator[StateValues]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Vector:
        check_cells(len(self.within_class), len(self), "They are all in .within_class and .table().")
        return np.asarray(self.within_class.values * (self.classes.of_state == self._recurrent[:, None]), dtype)

    def listing(self, rows: int = SHOWN_ROWS) -> TextTable:
        numbers = {"class": self.classes.of_state} if len(self) > 1 else {}
        return TextTable.of(
            {"state": self.within_class.states, **numbers, "probability": self.within_class.bounded()}, rows
        )


def stationary(model: Model, *, time_limit: float | None = None, progress: Reporter | None = None) -> Stationary:
    """Find the stationary distributions of a chain, one for each recurrent class, with proven bounds.

    The result is always a sequence, so write `(pi,) = stationary(model)` where there must be only one. A model with
    actions to choose from is a `ModelError`: pass `model.under(policy)`. If some probability cannot be bounded to three
    digits, `ConvergenceError` is raised, and its `.solution` has the bounds. So it is after `time_limit` seconds,
    or on Ctrl-C. `progress` is called as in `solve`, and its `gap` is the greatest width as a share of its value.

    >>> import bellwright as bw
    >>> (weather,) = stationary(bw.from_arrays([[0.9, 0.1], [0.3, 0.7]], states=["dry", "wet"]))
    >>> round(weather["wet"], 6)
    0.25
    """
    run = Run.within(time_limit, progress)
    result = stationary_of(classes(model), run)
    checked(result.within_class, UNBOUNDED, run)
    return result


def stationary_of(found: Classes, run: Run) -> Stationary:
    """The same, however wide its bounds are."""
    probabilities = stationary_probabilities(found, found.is_recurrent, run)
    return Stationary(found, StateValues.of("probability", found.model.states, probabilities))


def long_run(
    model: Model, start: Any = None, *, time_limit: float | None = None, progress: Reporter | None = None
) -> StateValues:
    """Find the share of the time that a chain spends in each state in the long run, with proven bounds.

    This is an average over time, so it exists for a periodic chain too.
    `start` is a state, a dict of probabilities or one probability per state, and by default `model.start`.
    With one recurrent class, none is needed.

    It raises `ModelError` if the model has actions to choose from or a start is missing, and `ConvergenceError` as
    `stationary` does. `time_limit` and `progress` are as there too.
    """
    run = Run.within(time_limit, progress)
    found = classes(model)
    shares = _shares(found, start, run)
    return _mixed(found, shares, stationary_probabilities(found, shares.upper > 0, run), run)


def long_run_from(model: Model, start: Any, run: Run) -> Estimate:
    """The same, however wide its bounds are."""
    found = classes(model)
    shares = _shares(found, start, run)
    return _mixture(found, shares, stationary_probabilities(found, shares.upper > 0, run))


def return_times(model: Model, *, time_limit: float | None = None, progress: Reporter | None = None) -> StateValues:
    """Find the mean number of steps, or time, from entering each state to entering it again, with proven bounds.

    It is infinite for a transient state, and with rates for one that is never left. `time_limit`, `progress` and the
    errors are those of `stationary`, but a very rare state can also raise `ConvergenceError` here alone.
    """
    run = Run.within(time_limit, progress)
    return return_times_of(stationary_of(classes(model), run), run)


def return_times_of(equilibrium: Stationary, run: Run) -> StateValues:
    within = equilibrium.within_class
    with np.errstate(all="ignore"):
        times = Estimate(1 / within.values, Interval.exact(np.ones(len(within))).over(Estimate.of(within).bounds))
    times.put(within.lower == 1, 1.0)
    if isinstance(model := equilibrium.classes.model, TimedModel):
        stays = _stays(model)
        with np.errstate(all="ignore"):
            times = Estimate(times.values * stays.values, times.bounds.times(stays.bounds))
        times.put(np.isinf(stays.values), np.inf)
    times.put(~equilibrium.classes.recurrent_states, np.inf)
    cause = UNBOUNDED if np.isnan(times.values).any() else TOO_RARE
    return checked(StateValues.of("return_time", within.states, times), cause, run)


def _stays(model: TimedModel) -> Estimate:
    """How long a visit to each state lasts. With rates, it goes on through any events that lead back to the state."""
    times, rows = model.holding_times, model.jumps.rows
    if model.rates is not None:
        with np.errstate(divide="ignore"):
            times = 1 / rows.sums(model.rates * (rows.successors != owners(rows.offsets)))
    return Estimate(times, Interval.exact(times).rounded(4 * model.jumps.longest_row + 16))


def long_run_of(equilibrium: Stationary, endings: Estimate, run: Run) -> StateValues:
    """The stationary distributions, mixed by the probability of ending in each class."""
    return _mixed(equilibrium.classes, endings, Estimate.of(equilibrium.within_class), run)


def _shares(found: Classes, start: Any, run: Run) -> Estimate:
    """The probability of ending in each class."""
    if start is None and found.is_recurrent.sum() == 1:
        return Estimate.exact(found.is_recurrent.astype(np.float64))
    return TransientAnalysis(found, start, run).endings


def _mixture(found: Classes, shares: Estimate, within_class: Estimate) -> Estimate:
    values, bounds = shares.take(found.of_state)
    return Estimate(within_class.values * values, within_class.bounds.times(bounds).capped())


def _mixed(found: Classes, shares: Estimate, within_class: Estimate, run: Run) -> StateValues:
    mixture = _mixture(found, shares, within_class)
    cause = TOO_SLOW if np.isnan(shares.values).any() else UNBOUNDED
    return checked(StateValues.of("probability", found.model.states, mixture), cause, run)
