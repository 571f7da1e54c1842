"""From a solver's answer to the solution, or to the error that carries it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bellwright.model import Model, Objective
from bellwright.runtime.arrays import Vector
from bellwright.runtime.threads import even_blocks, in_parallel
from bellwright.solvers.accuracy import shortfall, widths
from bellwright.solvers.errors import ConvergenceError, Interrupted
from bellwright.solvers.ranks import ALONE, Ranks
from bellwright.solvers.solution import Solution
from bellwright.solvers.task import Answer, Task


def solution_of(
    model: Model, objective: Objective, task: Task, answer: Answer, loss: float | Callable[[], float]
) -> Solution:
    return Solution(
        model=model,
        objective=objective,
        values=_midpoints(answer),
        lower=answer.lower,
        upper=answer.upper,
        policy=answer.policy,
        method=answer.method,
        rounds=task.run.rounds,
        loss=loss,
        lookahead=answer.lookahead,
        bias=answer.bias,
        bias_bounds=answer.bias_bounds,
        trace=tuple(task.run.trace or ()),
    )


def _midpoints(answer: Answer) -> Vector:
    """Where only one bound is finite so far, that one."""
    if answer.is_accurate:
        values = np.empty(len(answer.lower))
        in_parallel(_halfway, even_blocks(len(values)), answer.lower, answer.upper, values)
        return values
    lower, upper = answer.lower, answer.upper
    is_open_below, is_open_above = np.isinf(lower) & (lower < upper), np.isinf(upper) & (lower < upper)
    lower = np.where(is_open_below, np.where(is_open_above, 0.0, upper), lower)
    return (lower + np.where(is_open_above, lower, upper)) / 2


def _halfway(start: int, stop: int, lower: Vector, upper: Vector, values: Vector) -> None:
    sums = np.add(lower[start:stop], upper[start:stop], out=values[start:stop])
    sums /= 2


def checked(solution: Solution, task: Task, answer: Answer) -> Solution:
    run = task.run
    if answer.is_accurate and not run.was_interrupted:
        return solution
    lower, upper = _extremes(answer.lower, answer.upper, run.ranks)
    if run.stopped:
        gap = widths(lower, upper).max()
        message = run.stopped + f" after {run.rounds:,} rounds, with the bounds up to {gap:.3g} apart."
        raise (Interrupted if run.was_interrupted else ConvergenceError)(message, solution)
    if cause := shortfall(lower, upper, task.tol, answer.scale):
        raise ConvergenceError(cause, solution)
    return solution


def _extremes(lower: Vector, upper: Vector, ranks: Ranks) -> tuple[Vector, Vector]:
    """Each rank's widest and largest bounds, so that all ranks judge alike."""
    if ranks is ALONE:
        return lower, upper
    states = [widths(lower, upper).argmax(), np.maximum(-lower, upper).argmax()]
    return tuple(np.hstack(ranks.team.share((lower[states], upper[states]))))
