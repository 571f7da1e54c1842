"""The errors for a solve that ended short of the accuracy asked for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from bellwright.runtime.messages import options_in

T = TypeVar("T")


class ConvergenceError(RuntimeError):
    """The bounds did not close as far as was asked. Those of `solution`, the result so far, still hold."""

    def __init__(self, message: str, solution: Any) -> None:
        super().__init__(message, solution)
        self.solution, self.options = solution, options_in(message)

    def __str__(self) -> str:
        message: str = self.args[0]
        return message


class Interrupted(ConvergenceError, KeyboardInterrupt):
    """Ctrl-C ended the solve."""


def best_effort(solver: Callable[..., T], *problem: Any, **options: Any) -> T:
    """The solution of an inner problem, whose bounds hold even if they are wider than was asked for."""
    try:
        return solver(*problem, **options)
    except Interrupted:
        raise KeyboardInterrupt from None  # its solution would pass for that of the user's problem
    except ConvergenceError as error:
        solution: T = error.solution
        return solution
