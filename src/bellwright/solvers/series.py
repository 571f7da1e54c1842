"""Several solves that answer one question, under one time limit and one display of progress."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Unpack

from bellwright.runtime.rounding import SMALLEST_NORMAL
from bellwright.solvers.api import Options, check_options
from bellwright.solvers.driver import Progress, Run
from bellwright.solvers.errors import ConvergenceError, Interrupted, best_effort
from bellwright.solvers.solution import Solution


def limits_within(run: Run) -> Any:
    """The `time_limit` and `progress` for a solve whose gap is not the run's, so that it only keeps the display alive.

    If no time is left, the solve still takes one round, and has bounds.
    """
    left = None if run.time_limit == math.inf else max(run.seconds_left(), SMALLEST_NORMAL)
    return {"time_limit": left, "progress": (lambda _: run.seconds_left()) if run.progress else None}


class Series:
    """`time_limit` and `progress` are for all of its solves together, and the other options for each."""

    def __init__(self, name: str, options: Options) -> None:
        check_options(options)
        self._name, self.options = name, options
        self.run = Run.within(options.get("time_limit"), options.get("progress"))

    def solve(self, solver: Callable[..., Solution], *problem: Any, **options: Unpack[Options]) -> Solution:
        """Call `solve` or `evaluate`, with these options in place of the user's."""
        run, rounds_before = self.run, self.run.rounds

        def show(progress: Progress) -> None:
            run.rounds = rounds_before + progress.rounds
            run.report(progress.gap)

        shared = limits_within(run) | {"progress": show if run.progress else None}
        try:
            solution = solver(*problem, **{**self.options, **options, **shared})
        except Interrupted:
            raise
        except ConvergenceError as error:
            self.check(error.solution)
            raise
        self.check(solution)
        return solution

    def attempt(self, solver: Callable[..., Solution], *problem: Any, **options: Unpack[Options]) -> Solution:
        """The same, where bounds that are wider than was asked for will do."""
        solution = best_effort(self.solve, solver, *problem, **options)
        self.check(solution)
        return solution

    def check(self, latest: Solution) -> None:
        """Raise `ConvergenceError`, with this solution, if the time is up."""
        if self.run.is_over() and self.run.stopped:
            raise ConvergenceError(self.run.stopped + f", before the {self._name} was done.", latest) from None
