"""Where a chain with rates is at given times, and how long it has spent in each state by then."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from bellwright.certify import Interval
from bellwright.certify.cohorts import Amounts, Drift
from bellwright.certify.poisson import Enclosure, Passed
from bellwright.certify.tolerance import RELATIVE_WIDTH, USELESS_WIDTH, check_size
from bellwright.chains.equilibrium import long_run_from
from bellwright.chains.results import NEGLIGIBLE, SHOWN_DIGITS, Estimate, Listed, StateValues
from bellwright.chains.structure import start_of
from bellwright.display.text import SHOWN_ROWS, Bounded, TextTable
from bellwright.graph.search import breadth_first
from bellwright.model import Labels, Model, ModelError, Policy
from bellwright.model.discounts import check_length
from bellwright.model.labels import unused_label
from bellwright.model.timed import TimedModel
from bellwright.runtime.arrays import Vector, frozen, positions
from bellwright.runtime.rounding import SMALLEST_NORMAL, padded, roundings
from bellwright.solvers.driver import Run
from bellwright.solvers.errors import ConvergenceError, Interrupted
from bellwright.solvers.timed.bounded import RateChain
from bellwright.solvers.timed.flow import Goal

if TYPE_CHECKING:
    import pandas as pd

MOST_CELLS = 200_000_000  # times by states, at 24 bytes each
SHOWN_STATES = 8  # as columns, when several distributions are printed
SWAMPED = "the chain has not settled by then, and rounding would swamp so long a time. Ask for less, or use long_run."


@dataclass(frozen=True, eq=False, repr=False)
class Distributions(Listed, Sequence[StateValues]):
    """The distribution at each of `times`: a sequence of `StateValues`.

    `values`, `lower` and `upper` are matrices by time and state, and `np.asarray` gives the first.
    """

    times: Vector
    states: Labels
    values: Vector
    lower: Vector
    upper: Vector

    def table(self) -> pd.DataFrame:
        """A DataFrame with a row for each time, and a column for each state."""
        import pandas as pd

        by_state = dict(zip(self.states, self.values.T, strict=True))
        return pd.DataFrame({unused_label("time", by_state): self.times} | by_state)

    def listing(self, rows: int = SHOWN_ROWS) -> TextTable:
        shown = np.sort(np.argsort(-self.values.sum(axis=0), kind="stable")[:SHOWN_STATES]).tolist()
        columns: dict[Any, Any] = {
            self.states[i]: Bounded(self.lower[:, i], self.upper[:, i], SHOWN_DIGITS) for i in shown
        }
        if hidden := len(self.states) - len(shown):
            columns[f"({hidden:,} more)"] = ["..."] * len(self)
        return TextTable.of({unused_label("time", columns): [f"{time:.12g}" for time in self.times]} | columns, rows)

    @overload
    def __getitem__(self, number: int) -> StateValues: ...
    @overload
    def __getitem__(self, number: slice) -> list[StateValues]: ...
    def __getitem__(self, number: int | slice) -> Any:
        if isinstance(number, slice):
            return [self[each] for each in range(len(self))[number]]
        return StateValues("probability", self.states, self.values[number], self.lower[number], self.upper[number])

    def __len__(self) -> int:
        return len(self.times)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Vector:
        return np.array(self.values, dtype, copy=copy)


def distributions_at(model: Model, times: Iterable[float], start: Any, run: Run) -> Distributions:
    """The times may come in any order. Each distribution goes on from that of the time before."""
    given = checked_times(model, times)
    distinct, which = np.unique(given, return_inverse=True)
    shape = len(distinct), model.n_states
    values, lower, upper, done = np.full(shape, np.nan), np.zeros(shape), np.ones(shape), 0
    assert isinstance(model, TimedModel)
    course = Course(RateChain(model, Policy.of(model, None)), start_of(model, start).values, run)
    with run.interruptible():
        for now, _ in course.through(distinct):
            values[done] = lower[done] = upper[done] = 0
            values[done, course.states] = np.minimum(now.values, 1)
            lower[done, course.states], upper[done, course.states] = now.bounds.capped()
            done += 1
    result = Distributions(frozen(given), model.states, *(frozen(part[which]) for part in (values, lower, upper)))
    if done < len(distinct):
        message = run.stopped + f", before the time {distinct[done]:g}." if run.stopped else SWAMPED
        raise (Interrupted if run.was_interrupted else ConvergenceError)(message, result)
    return result


def followed(
    model: TimedModel, times: Vector, policy: Policy, start: Vector, rates: Mapping[str, float], size: float
) -> tuple[Vector, Drift, dict[str, Amounts], dict[str, Amounts]]:
    """The shares of a cohort and their error, and by reward what it earns per unit of time, and has earned so far."""
    chain = RateChain(model, policy)
    course = Course(chain, start, Run())
    by_name = {name: np.array(chain.reward_rates(reward))[:, course.states] for name, reward in model.rewards.items()}
    shares, errors = np.zeros((len(times), model.n_states)), np.zeros((2, len(times)))
    earning, earned = ({name: np.zeros((2, len(times))) for name in by_name} for _ in range(2))

    def amount(mass: Enclosure, name: str) -> Vector:
        largest = float(by_name[name].sum(axis=0).max())
        check_size(max(size, 1) * largest * float(mass.values.sum()))
        gains, losses = by_name[name] @ mass.values
        share = mass.relative + chain.rounding + roundings(len(mass.values) + 4)
        # The rewards may underflow, and so may their sums, and the products of those with the size.
        underflow = SMALLEST_NORMAL if largest else 0.0
        error = share * (gains + losses) + mass.absolute * largest + underflow * (1 + mass.bounds.upper.sum())
        return np.array([size * (gains - losses), padded(size * error) + underflow])

    for rate in {0.0, *rates.values()}:
        names, done = [name for name in rates if rates[name] == rate], 0
        for time, (now, total) in enumerate(course.through(times, rate, with_integral=bool(names))):
            for name in names:
                earned[name][:, time] = amount(total, name)
            if not rate:
                shares[time, course.states], errors[:, time] = now.values, now[1:]
                for name in by_name:
                    earning[name][:, time] = amount(now, name)
            done += 1
        if done < len(times):
            raise ModelError(SWAMPED)
    rewards, totals = ({name: Amounts(*frozen(both)) for name, both in one.items()} for one in (earning, earned))
    return frozen(shares), Drift(errors[0], float(errors[1].max())), rewards, totals


def checked_times(model: Model, times: Iterable[float]) -> Vector:
    if model.time != "rates":
        raise ModelError(
            "a model with durations has no distribution at a time, since its state alone does not say how long the "
            "present transition has left. Use long_run, or simulate."
        )
    given = np.array([float(check_length(time, "a time", "a finite number, 0 or more")) for time in times])
    if not 0 < len(given) <= MOST_CELLS // model.n_states:
        most = MOST_CELLS // model.n_states
        raise ModelError(f"{len(given):,} times are given, and this model can take from 1 to {most:,} at once.")
    return given


class Course:
    """What becomes of a start, among the `states` that it can reach."""

    def __init__(self, chain: RateChain, start: Vector, run: Run) -> None:
        self._chain, self._start, self._run = chain, start, run
        self.states = breadth_first(chain.rows, positions(start > 0))[1] >= 0

    def through(self, times: Vector, rate: float = 0.0, *, with_integral: bool = False) -> Iterator[Passed]:
        """The distribution at each of these rising times, and its integral from 0, both discounted at the `rate`.

        It ends early if the run is over, or if rounding would swamp the rest.
        """
        flow = self._chain.flow(self.states, rate, forward=True, negligible=NEGLIGIBLE / len(times))
        if not rate and not self._chain.model.has_choices:
            flow.limit = cache(self._limit)
        now = Enclosure(self._start[self.states], roundings(int(np.count_nonzero(self._start)) + 1))
        total, lengths = Enclosure(np.zeros(len(now.values))), np.diff(times, prepend=0.0).tolist()
        goal, repeats = Goal(True, with_integral, lambda _: RELATIVE_WIDTH / 4 / len(times)), Counter(lengths)
        for length in lengths:
            found = None if self._run.is_over() else flow.after(now, length, goal, self._run, repeats[length])
            if found is None or found.instant.relative > USELESS_WIDTH:
                return
            now, total = found.instant, total.plus(found.integral) if with_integral else total
            yield Passed(now, total)

    def _limit(self) -> Interval:
        limit: Estimate = long_run_from(self._chain.model, self._start, self._run)
        return limit.bounds.take(self.states)
