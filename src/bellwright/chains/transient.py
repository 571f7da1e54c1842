"""What a chain does before it settles, and where it settles."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bellwright.certify import Interval
from bellwright.certify.reductions import EquivalentRates
from bellwright.certify.tolerance import RELATIVE_WIDTH
from bellwright.certify.transient import until_absorbed
from bellwright.chains.passage import TOO_SLOW, TransientAnalysis, visits_until
from bellwright.chains.results import ENDLESS, NEGLIGIBLE, Estimate, Listed, Reporter, StateValues, checked, stopped
from bellwright.chains.structure import Classes, check_chain, classes, rows_of, start_of
from bellwright.display.text import SHOWN_ROWS, TextTable
from bellwright.graph.reachability import Graph
from bellwright.linear.elimination import Factors, eliminate
from bellwright.model import Discounted, Labels, Model, ModelError, Reach, Total, Until
from bellwright.model.discounts import check_discount
from bellwright.model.timed import TimedModel
from bellwright.runtime.arrays import Mask, Vector, positions
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers import evaluate
from bellwright.solvers.driver import Run
from bellwright.solvers.errors import ConvergenceError, Interrupted

if TYPE_CHECKING:
    import pandas as pd

MOST_CELLS = 250_000_000  # 2 GB: a larger table of states by classes is refused
SHOWN_CLASSES = 8
ELIMINATION_SWEEPS = 100  # for each recurrent class, since one factorisation then saves as many solves
ENDLESS_PART = (
    "part of the chain takes over 1e250 steps to leave, which floating point cannot follow. Make it absorbing."
)


@dataclass(frozen=True, eq=False, repr=False)
class Absorption(Listed):
    """Which of its recurrent `classes` a chain ends in, and after how many steps.

    `result[state]` gives the probability of each of `ends` from one state. `np.asarray(result)` has a row for each
    state and a column for each of `ends`, and raises `ModelError` beyond 250 million cells. Each part is computed when
    it is first read, and raises `ConvergenceError` if it cannot be bounded to three digits.
    """

    classes: Classes
    _new_run: Callable[[], Run] = Run
    _factors: list[Factors | None] = field(default_factory=list, init=False)  # once they have been tried

    @cached_property
    def ends(self) -> Labels:
        """The recurrent classes, each named by its first state."""
        firsts = self.classes.first_state[self.classes.is_recurrent]
        return Labels(self.classes.model.states.take(firsts), "recurrent class")

    def into(self, state: Hashable) -> StateValues:
        """From each state, the probability of ending in the class of `state`. A transient one is a `ModelError`."""
        return self._into(state, self._new_run())

    def _into(self, state: Hashable, run: Run) -> StateValues:
        found, model = self.classes, self.classes.model
        number = found.of_state[model.states.index(state)]
        if not found.is_recurrent[number]:
            raise ModelError(
                f"the chain never ends in state {state!r}. Use Reach for the chance of passing through it."
            )
        target = found.of_state == number
        possible = self._graph.reaching(target).states
        certain = ~self._graph.reaching(~possible).states
        known = Interval(certain.astype(float), possible.astype(float))
        return self._solve("probability", target, Reach(target), known, run)

    @cached_property
    def steps(self) -> StateValues:
        """From each state, the expected number of steps, or time, until the chain is in a recurrent class."""
        transient = ~self.classes.recurrent_states
        known = Interval(np.zeros(len(transient)), np.where(transient, np.inf, 0))
        return self._solve(self.unit, transient, Until(~transient, reward=1), known, self._new_run())

    @property
    def unit(self) -> str:
        """What `steps` counts: "steps", or with rates or durations "time"."""
        return "steps" if self.classes.model.time == "steps" else "time"

    def starting_at(self, start: Any = None) -> StateValues:
        """The probability of each of `ends` from `start`: a state, a distribution, or by default `model.start`."""
        return endings_of(self, TransientAnalysis(self.classes, start, self._new_run()))

    def table(self) -> pd.DataFrame:
        """A DataFrame with a row for each state: the expected steps, and a column for each of `ends`."""
        import pandas as pd

        table = pd.DataFrame(np.asarray(self), columns=[f"to {end}" for end in self.ends])
        table.insert(0, self.unit, self.steps.values)
        table.insert(0, "state", self.classes.model.states.take(np.arange(len(table))))
        return table

    @cached_property
    def _graph(self) -> Graph:
        return Graph(self.classes.model.transitions)

    def _factorized(self, run: Run) -> Factors | None:
        if not self._factors:
            found, sweeps = self.classes, ELIMINATION_SWEEPS * len(self.ends)
            factors = eliminate(found.rows, found.recurrent_states, sweeps=sweeps, may_kill=True, limits=run)
            if factors is None and run.is_over():
                return None
            self._factors.append(factors)
        return self._factors[0]

    def _solve(self, name: str, paid: Mask, objective: Reach | Until, known: Interval, run: Run) -> StateValues:
        """The expected visits to the states that are `paid`: the value of `objective`, which lies in `known`."""
        result = partial(StateValues.of, name, self.classes.model.states)
        is_open = known.lower < known.upper
        best = Estimate(np.where(is_open, np.nan, known.lower), known)
        if not is_open.any():
            return result(best)
        with run.interruptible():
            if not run.is_over() and (factors := self._factorized(run)):
                values, bounds = until_absorbed(factors, paid, known)
                best = Estimate(np.where(bounds.lower > ENDLESS, np.inf, values) if factors.killing else values, bounds)
                best = self.classes.in_time(best, are_steps=name == self.unit)
                if factors.killing:
                    return checked(result(best), ENDLESS_PART, run)
                if best.bounds.relative_width(NEGLIGIBLE) <= RELATIVE_WIDTH:
                    return result(best)
        if not (seconds := run.seconds_left()):
            raise stopped(result(best), run)
        try:
            solution = evaluate(self.classes.model, objective, time_limit=seconds, progress=run.progress)
        except ConvergenceError as error:
            wide = error.solution
            so_far = result(Estimate(wide.values, best.bounds.intersection(Interval(wide.lower, wide.upper))))
            if isinstance(error, Interrupted):
                run.interrupt()
            raise (stopped(so_far, run) if run.is_over() else ConvergenceError(error.args[0], so_far)) from None
        return result(Estimate(solution.values, known.intersection(Interval(solution.lower, solution.upper))))

    def __getitem__(self, state: Hashable) -> StateValues:
        return self.starting_at({state: 1.0})

    def __iter__(self) -> Iterator[Vector]:
        return iter(np.asarray(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Vector:
        check_cells(self.classes.model.n_states, len(self.ends), "Read one part with .into(state) or [state].")
        table = np.empty((len(self.ends), self.classes.model.n_states), dtype)
        run = self._new_run()
        for row, end in zip(table, self.ends, strict=True):
            row[:] = self._into(end, run).values
        return table.T

    def listing(self, rows: int = SHOWN_ROWS) -> TextTable:
        ends = {f"to {end}": self.into(end).bounded() for end in self.ends[:SHOWN_CLASSES]}
        more = {"...": self.classes.model.n_states * ["..."]} if len(self.ends) > SHOWN_CLASSES else {}
        return TextTable.of({"state": self.classes.model.states, self.unit: self.steps.bounded(), **ends, **more}, rows)


def absorption(model: Model, *, time_limit: float | None = None, progress: Reporter | None = None) -> Absorption:
    """Find the probability that a chain ends in each recurrent class, and the expected steps until then.

    A model with actions to choose from is a `ModelError`: pass `model.under(policy)`. For the chance of reaching any
    other set of states, or the time that takes, use `evaluate` with `Reach` or `Until`.
    `time_limit` and `progress` are as in `stationary`, and apply to each part of the result when it is read.
    """
    Run.within(time_limit, progress)  # a bad limit is refused now, not when a part is read
    return Absorption(classes(model), partial(Run.within, time_limit, progress))


def visits(
    model: Model,
    start: Any = None,
    *,
    discount: float = 1.0,
    rate: float | None = None,
    time_limit: float | None = None,
    progress: Reporter | None = None,
) -> StateValues:
    """Find the expected number of visits to each state of a chain, the start included, with proven bounds.

    `start` is a state, a dict of probabilities or one probability per state, and by default `model.start`.
    With a `discount`, a visit at step `t` counts `discount ** t`. Without one, the number is infinite in each recurrent
    class that can be reached.

    With rates or durations it is the expected time in each state, which may be discounted as by `Discounted`, with a
    `rate`. For the number of arrivals, pass `model.jump_chain()`.

    It raises `ModelError` if the model has actions to choose from or a start is missing, and `ConvergenceError` if some
    number cannot be bounded to three digits. `time_limit` and `progress` are as in `stationary`.
    """
    run, discount = Run.within(time_limit, progress), check_discount(discount)
    check_chain(model)
    objective = Discounted(discount) if rate is None else Discounted(None if discount == 1 else discount, rate=rate)  # type: ignore[arg-type]
    if isinstance(objective, Total):
        return visits_of(TransientAnalysis(classes(model), start, run))
    if isinstance(model, TimedModel):
        times = _discounted_times(model, start_of(model, start), objective.discount_rate(model), run)
        return checked(StateValues.of("time", model.states, times), TOO_SLOW, run)
    discount = objective.step_discount
    rows = rows_of(model)
    counts = visits_until(rows, np.zeros(rows.n_rows, np.bool_), start_of(model, start), discount, run)
    return checked(StateValues.of("visits", model.states, counts), TOO_SLOW, run)


def _discounted_times(model: TimedModel, start: Estimate, rate: float, run: Run) -> Estimate:
    """The arrivals before discounting ends the run, times the discounted length of a stay."""
    (dynamics, times, share, _), size = EquivalentRates.of(model, rate).jumps(), model.n_states
    padded_start = Estimate.exact(np.append(start.values, 0.0))
    arrivals = visits_until(dynamics.rows, np.arange(size + 1) == size, padded_start, 1.0, run).take(np.arange(size))
    # By the lemma of docs/elimination.md, the error of a row counts about four times for each state.
    stays = Interval.exact(times).rounded(5 * (size + 1) * share / UNIT_ROUNDOFF)
    return Estimate(arrivals.values * times, arrivals.bounds.times(stays))


def visits_of(analysis: TransientAnalysis) -> StateValues:
    model = analysis.classes.model
    name = "visits" if model.time == "steps" else "time"
    return checked(StateValues.of(name, model.states, analysis.visits), TOO_SLOW, analysis.run)


def endings_of(absorption: Absorption, analysis: TransientAnalysis) -> StateValues:
    chances = analysis.endings.take(positions(analysis.classes.is_recurrent))
    return checked(StateValues.of("probability", absorption.ends, chances), TOO_SLOW, analysis.run)


def check_cells(n_states: int, n_classes: int, remedy: str) -> None:
    if n_states * n_classes > MOST_CELLS:
        raise ModelError(f"a table of {n_states:,} states by {n_classes:,} recurrent classes is too large. {remedy}")
