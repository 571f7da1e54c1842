"""Every analysis that applies to a chain, side by side."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from bellwright.chains.equilibrium import UNBOUNDED, long_run_of, return_times_of, stationary_of
from bellwright.chains.evolution import distribution_of
from bellwright.chains.passage import TransientAnalysis
from bellwright.chains.results import StateValues, checked
from bellwright.chains.structure import Classes, classes
from bellwright.chains.transient import SHOWN_CLASSES, Absorption, endings_of, visits_of
from bellwright.model import Model
from bellwright.solvers.driver import Run
from bellwright.solvers.errors import ConvergenceError, Interrupted


@dataclass
class Overview:
    """Results by name. One that could not be bounded closely is kept with its wide bounds, and its error too."""

    classes: Classes
    by_state: dict[str, StateValues] = field(default_factory=dict)
    absorption: dict[str, StateValues] = field(default_factory=dict)  # by state, for chains with transient states
    ends: StateValues | None = None  # the probability of each recurrent class from the start, if there are several
    failures: list[ConvergenceError] = field(default_factory=list)

    def attempt(self, analysis: Callable[[], StateValues], *, is_essential: bool = True) -> StateValues:
        try:
            return analysis()
        except Interrupted:
            raise
        except ConvergenceError as error:
            if is_essential:
                self.failures.append(error)
            wide: StateValues = error.solution
            return wide


def overview(model: Model, steps: float | None, run: Run) -> Overview:
    """What can be said of a chain, from its own start where that matters, and after `steps` steps or time if given."""
    result = Overview(found := classes(model))
    later = (
        {}
        if steps is None
        else {
            f"after_{steps:.15g}" if model.time != "steps" else f"after_{steps}": result.attempt(
                partial(distribution_of, model, steps, None, run)
            )
        }
    )
    equilibrium, absorption = stationary_of(found, run), Absorption(found, lambda: run)
    within_class = result.attempt(partial(checked, equilibrium.within_class, UNBOUNDED, run))
    # The bounds on the return times of very rare states can be wide while all else is well.
    return_times = result.attempt(partial(return_times_of, equilibrium, run), is_essential=False)
    result.by_state = {"stationary": within_class, "return_time": return_times}
    n_ends = int(found.is_recurrent.sum())
    from_start = None if model.start is None else TransientAnalysis(found, None, run)
    if from_start is not None and n_ends > 1:
        result.by_state["long_run"] = result.attempt(partial(long_run_of, equilibrium, from_start.endings, run))
        result.ends = result.attempt(partial(endings_of, absorption, from_start))
    result.by_state |= later
    if not found.is_recurrent.all():
        result.absorption[absorption.unit] = result.attempt(lambda: absorption.steps)
        if from_start is not None:
            result.absorption["visits" if found.has_periods else "time_in_state"] = result.attempt(
                partial(visits_of, from_start)
            )
        if 1 < n_ends <= SHOWN_CLASSES:
            result.absorption |= {f"to {end}": result.attempt(partial(absorption.into, end)) for end in absorption.ends}
    return result
