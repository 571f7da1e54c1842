"""Methods: generators of candidate values. None of them is trusted, and none decides when to stop."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from bellwright.linear.accelerator import Techniques
from bellwright.model import ModelError
from bellwright.operators import Operator
from bellwright.solvers.driver import Proposals
from bellwright.solvers.methods.automatic import AutoSettings, auto
from bellwright.solvers.methods.enumeration import enumeration
from bellwright.solvers.methods.iteration import gauss_seidel, modified_policy_iteration, value_iteration
from bellwright.solvers.methods.linear_program import linear_program
from bellwright.solvers.methods.policy_iteration import direct, policy_iteration
from bellwright.solvers.methods.start import Start

__all__ = ["METHODS", "NEED_ROWS", "AutoSettings", "Method", "Start", "Techniques", "auto", "named"]

Method: TypeAlias = Callable[[Operator, Start], Proposals]

METHODS: dict[str, Method] = {
    "auto": auto,
    "policy_iteration": policy_iteration,
    "value_iteration": value_iteration,
    "modified_policy_iteration": modified_policy_iteration,
    "gauss_seidel": gauss_seidel,
    "linear_program": linear_program,
    "enumeration": enumeration,
    "direct": direct,
    "iteration": value_iteration,
}
NEED_ROWS = "gauss_seidel", "linear_program", "enumeration", "direct"  # in main memory


def named(name: str | AutoSettings) -> Method:
    """The method of this name, or `auto` with other settings."""
    if isinstance(name, AutoSettings):
        return partial(auto, settings=name)
    if name not in METHODS:
        cause = "is for a Horizon" if name == "backward_induction" else "does not exist"
        raise ModelError(f"the method {name!r} {cause}. Choose one of {', '.join(METHODS)}.")
    return METHODS[name]
