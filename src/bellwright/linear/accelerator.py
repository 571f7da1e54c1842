"""A way to go faster, as data, and the one rule for taking it up."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

Subject = TypeVar("Subject")
Work = TypeVar("Work")


@dataclass(frozen=True)
class Accelerator(Generic[Subject, Work]):
    """No bound rests on one. Costs are in sweeps."""

    name: str
    applies: Callable[[Subject], bool]
    run: Work
    setup: float = 0.0
    step: float = 1.0  # for a preconditioner: one Krylov step with it
    terms: int = 0  # for one that is a run of sweeps: how many

    def is_due(self, sweeps: float) -> bool:
        """The rule: move on to it once the present way spends more sweeps on one digit than it costs to set up."""
        return sweeps >= self.setup


def sweeps_per_digit(discount: float) -> float:
    """What plain sweeps take at worst."""
    return math.log(10) / (1 - discount) if discount < 1 else math.inf


def always(subject: object) -> bool:
    """For one that applies to anything, or finds out for itself."""
    return True


class Techniques(dict[str, None]):
    """The techniques that a solve has used, in order."""

    def add(self, technique: str) -> None:
        self[technique] = None

    def describe(self, method: object) -> str:
        return f"{method} ({', '.join(self)})" if self else str(method)
