"""What each pair of a model with rates earns per unit of time."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from bellwright.model import Model, ModelError
from bellwright.runtime.arrays import Vector, frozen, positions
from bellwright.sources.function.functions import Functions
from bellwright.sources.function.interpreter import describe

if TYPE_CHECKING:
    from bellwright.sources.function.compiled.program import Program


def accruing(per_time: Callable[..., Any], model: Model, functions: Functions, program: Program | None) -> Vector:
    """The function's number for each pair, and 0 where the process has ended."""
    live = positions(~model.terminal[model.transitions.pair_state])
    states, actions = model.transitions.pair_state[live], model.pair_action[live]

    def interpreted(state: Any, action: Any) -> float:
        arguments = (state,) if functions.actions is None else (state, action)
        try:
            number = per_time(*arguments, *functions.last_arguments)
        except Exception as error:
            error.add_note(f"This happened in {describe('per_time', *arguments)}.")
            raise
        if not isinstance(number, float | int | np.number | np.bool_) and not hasattr(number, "numerator"):
            raise ModelError(
                f"{describe('per_time', *arguments)} gave {number!r}, not a number. "
                "For several rewards, make per_time a dict of functions."
            )
        if not np.isfinite(number := float(number)):
            raise ModelError(f"{describe('per_time', *arguments)} gave {number}, which must be a finite number.")
        return float(number)

    numbers = None if program is None else program.numbers(per_time, model.states, model.actions, states, actions)
    if numbers is not None:
        checked = [*range(0, len(live), len(live) // 100 + 1), int(numbers.argmax()), int(numbers.argmin())]
        expected = [interpreted(model.states[int(states[i])], model.action_of(live[i])) for i in checked]
        numbers = numbers if np.allclose(numbers[checked], expected, rtol=1e-12, atol=0) else None
    if numbers is None:
        pairs = model.states.take(states).tolist(), model.actions.take(actions).tolist()
        numbers = np.fromiter(map(interpreted, *pairs), np.float64, len(live))
    per_pair = np.zeros(model.n_pairs)
    per_pair[live] = numbers
    return frozen(per_pair)
