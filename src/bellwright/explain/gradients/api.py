"""`gradient`."""

from __future__ import annotations

from typing import Any

import numpy as np

from bellwright.explain.gradients.adjoint import Target, adjoint_of
from bellwright.explain.gradients.result import Gradient
from bellwright.model import ModelError, check_model
from bellwright.model.per_state import numbers_over
from bellwright.runtime.arrays import Vector
from bellwright.solvers import Solution
from bellwright.solvers.api import PolicyLoss
from bellwright.solvers.process import process_of
from bellwright.solvers.soft import SoftSolution


def gradient(solution: Solution, weights: Any = None, *, choices: Any = None) -> Gradient:
    """Differentiate the start value, or `weights @ solution.values`, with respect to every reward and probability.

    `solution` comes from `solve` or `evaluate`, and `weights` is an array or a dict by state. For a soft solution,
    `choices` adds `solution.log_likelihood(choices)`, and then the start value counts only through `weights`.

    Where actions tie, it is the gradient for the solution's own policy. The derivatives have no proven bounds.

    It raises `ModelError` for a worst case, a solution within budgets, an infinite value, a model that changes with
    the step, and under `Average` for a policy with several recurrent classes.
    """
    if not isinstance(solution, Solution):
        raise TypeError(f"a Solution is needed, not {type(solution).__name__}. Get one from bw.solve or bw.evaluate.")
    model = solution.model
    if type(solution) not in (Solution, SoftSolution):
        raise ModelError("a worst case, a best case or a solution within budgets has no gradient here.")
    if model.is_part:
        raise ModelError("a gradient needs the whole model in one process.")
    check_model(model)
    process_of(model, solution.objective).stored("a gradient")
    counts = None if choices is None else _counts(solution, choices)
    if weights is not None:
        weights = numbers_over(model.states, weights, "the weights")
    elif choices is not None:
        weights = np.zeros(model.n_states)
    elif (weights := model.start) is None:
        raise ModelError("the model has no start. Give it one with model.starting_at(state), or pass weights.")
    return Gradient(solution, adjoint_of(solution, Target(weights, counts)))


def _counts(solution: Solution, choices: Any) -> Vector:
    if not isinstance(solution, SoftSolution) or isinstance(solution.loss, PolicyLoss):
        raise ModelError("choices needs a solve with a temperature, whose choice probabilities move with the model.")
    return np.array([counts for _, counts in solution.counted(choices)])
