"""A solve as a differentiable function of PyTorch tensors. Only this module imports torch."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from bellwright.explain.gradients import gradient
from bellwright.model import Model, ModelError, Objective
from bellwright.model.inputs import on_host
from bellwright.runtime.extras import require
from bellwright.solvers import Solution
from bellwright.solvers import solve as solve_model
from bellwright.solvers.soft import SoftSolution
from bellwright.sources.arrays import from_arrays

__all__ = ["Solved", "solve"]

torch = require("torch", "torch", "bellwright.torch")

MODEL_OPTIONS = ("axes", "available", "terminal", "normalize")


class Solved(NamedTuple):
    """Tensors of the `values` and, with a temperature, the `log_choice_probabilities`, and the `solution` itself."""

    values: Any
    log_choice_probabilities: Any
    solution: Solution


def solve(P: Any, R: Any, objective: Objective, *, temperature: Any = 0.0, **options: Any) -> Solved:
    """Solve the model of these arrays, so that gradients flow back to each of `P`, `R` and `temperature`.

    `P` and `R` are tensors or arrays in the forms of `from_arrays`. `P` may also be a `Model`, which is then not built
    again. `options` are `axes`, `available`, `terminal` and `normalize` of `from_arrays`, and those of `bw.solve`.

    The solve runs on the CPU in double precision, and the results have the type and the device of `R`. The gradient
    for `P` is the centred one, since its rows are scaled to sum to 1. There are no second derivatives.
    """
    for name, given in ("P", P), ("R", R):
        _check(name, given)
    built = {name: options.pop(name) for name in MODEL_OPTIONS if name in options}
    model = P.with_rewards(R, **built) if isinstance(P, Model) else from_arrays(P, R, **built)
    solution = solve_model(model, objective, temperature=temperature, **options)
    values, logs = _Solve.apply(solution, built.get("axes"), P, R, temperature)
    return Solved(values, logs if isinstance(solution, SoftSolution) else None, solution)


def _check(name: str, given: Any) -> None:
    """Refuse a tensor that would silently get no gradient."""
    if torch.is_tensor(given):
        if given.requires_grad and given.layout != torch.strided:
            raise ModelError(f"{name} needs a gradient, so it must be dense. For a sparse one, use bw.gradient.")
    elif torch.is_grad_enabled() and _holds_variable(given):
        raise ModelError(f"{name} needs a gradient, so it must be one tensor. Join its parts with torch.stack.")


def _holds_variable(given: Any) -> bool:
    if isinstance(given, dict | list | tuple):
        return any(map(_holds_variable, given.values() if isinstance(given, dict) else given))
    return bool(getattr(given, "requires_grad", False))


class _Solve(torch.autograd.Function):  # type: ignore[name-defined, misc]
    """Ties a solution to the inputs that it came from."""

    @staticmethod
    def forward(context: Any, solution: Solution, axes: str | None, *inputs: Any) -> tuple[Any, Any]:
        context.solution, context.axes = solution, axes
        context.others = [None if torch.is_tensor(one) else one for one in inputs]
        context.save_for_backward(*(one if torch.is_tensor(one) else None for one in inputs))
        context.set_materialize_grads(False)
        floats = [one for one in inputs[1::-1] if torch.is_tensor(one) and one.is_floating_point()]
        like = floats[0] if floats else torch.zeros((), dtype=torch.float64)
        logs = solution.log_choice_probabilities if isinstance(solution, SoftSolution) else np.zeros(0)
        return _tensor(solution.values, like), _tensor(logs, like)

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, weights: Any, choices: Any) -> tuple[Any, ...]:
        solution, needs = context.solution, context.needs_input_grad[2:]
        saved = zip(context.saved_tensors, context.others, strict=True)
        inputs = [other if tensor is None else tensor for tensor, other in saved]
        if choices is not None:  # that of an action which is not offered is a constant
            choices = np.where(solution.log_choice_probabilities > -np.inf, on_host(choices), 0.0)
        found = gradient(solution, np.zeros(solution.model.n_states) if weights is None else weights, choices=choices)
        for_P, for_R, _ = found.arrays(inputs[0] if needs[0] else None, inputs[1], axes=context.axes, centred=True)
        derivatives = for_P, for_R, found.temperature if needs[2] else None
        tensors = (
            _tensor(derivative, like) if is_needed and derivative is not None else None
            for derivative, like, is_needed in zip(derivatives, inputs, needs, strict=True)
        )
        return None, None, *tensors


def _tensor(numbers: Any, like: Any) -> Any:
    return torch.tensor(numbers, dtype=like.dtype, device=like.device)
