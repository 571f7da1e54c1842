"""Keeping the rounding of one state's huge reward out of the others' bounds, when a random policy is evaluated.

The exact values solve the stored equation once each reward is moved by its own error, and by that of its row applied
to the values. Values rise with rewards, so the least and the greatest such rewards give bounds.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bellwright.model import Discounted, Reward
from bellwright.operators.cpu import CpuBellman
from bellwright.runtime.arrays import frozen
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers.accuracy import wanted_widths
from bellwright.solvers.discounted import solve_discounted
from bellwright.solvers.task import Answer, Blur, Task


def unblurred(task: Task, objective: Discounted, answer: Answer) -> Answer:
    """The answer with bounds that two more solves have narrowed."""
    process, rewards = task.model, task.model.reward(objective.reward).per_pair
    ahead = CpuBellman(process.dynamics, rewards, 1.0).expect(np.maximum(-answer.lower, answer.upper))
    own = task.blur.of_each(rewards)
    error = (0.0 if own is None else own) + 2.02 * task.blur.rows * ahead + 4 * UNIT_ROUNDOFF * np.abs(rewards)

    def solved(sign: float) -> Answer:
        moved = replace(process, rewards={"": Reward(frozen(rewards + sign * error))})
        exact = replace(task, model=moved, blur=Blur(), tol=task.tol and task.tol / 4, method="auto")
        return solve_discounted(exact, Discounted(objective.discount))

    # These solves are of other equations, which neither the trace nor a checkpoint may take for this one.
    run, kept = task.run, (task.run.trace, task.run.checkpoint)
    run.trace = run.checkpoint = None
    lower, upper = answer.lower, answer.upper
    try:
        lower = np.maximum(lower, solved(-1).lower)
        upper = upper if run.is_over() else np.minimum(upper, solved(1).upper)
    except KeyboardInterrupt:  # between rounds, where the driver does not catch it
        run.stopped, run.was_interrupted = "interrupted", True
    run.trace, run.checkpoint = kept
    is_accurate = bool((upper - lower <= wanted_widths(lower, upper, task.tol)).all())
    lookahead = answer.lookahead._replace(lower=lower, upper=upper)  # type: ignore[union-attr]
    return answer._replace(lower=lower, upper=upper, is_accurate=is_accurate, lookahead=lookahead)
