"""Saving a long run's progress, and resuming from it."""

from __future__ import annotations

from numbers import Real

import numpy as np

from bellwright.model import ModelError, Schedule
from bellwright.runtime.files import PathLike
from bellwright.solvers.checkpoints.checkpoint import Checkpoint, policy_from
from bellwright.solvers.checkpoints.fingerprints import problem_of
from bellwright.solvers.problem import Problem

__all__ = ["Checkpoint", "open_checkpoint"]


def open_checkpoint(problem: Problem, path: PathLike, every: float) -> None:
    """Have the run save to this file, and start from what is already there in place of any other start."""
    if not (isinstance(every, float | Real) and float(every) >= 0):
        raise ModelError(f"checkpoint_every must be a number of seconds, not {every!r}.")
    run, model = problem.run, problem.process.model
    schedule = problem.given if isinstance(problem.given, Schedule) else None
    facts = problem_of(model, problem.objective, schedule, run.ranks)
    run.checkpoint = Checkpoint(path, every, facts, model.n_states, run.ranks.team)
    if (saved := run.checkpoint.resumed) and "choices" in saved.arrays:
        problem.start_values = problem.sign * np.nan_to_num(saved.arrays["values"], posinf=0, neginf=0)
        problem.start_choice = policy_from(model, saved.arrays["choices"]).choice
