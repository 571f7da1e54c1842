"""What every method starts from."""

from __future__ import annotations

from typing import NamedTuple

from bellwright.linear.accelerator import Techniques
from bellwright.model import ModelError
from bellwright.operators import Operator, Space
from bellwright.operators.cpu import CpuBellman
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.limits import UNLIMITED, Limits


class Start(NamedTuple):
    values: Vector | None
    choice: Index | None
    techniques: Techniques
    limits: Limits = UNLIMITED

    @classmethod
    def on(
        cls,
        space: Space,
        values: Vector | None,
        choice: Index | None,
        techniques: Techniques,
        limits: Limits = UNLIMITED,
    ) -> Start:
        """From arrays in main memory."""
        values = None if values is None else space.put(values)
        choice = None if choice is None else space.put(choice)
        return cls(values, choice, techniques, limits)

    def afresh(self) -> Start:
        """For another equation of the same solve."""
        return Start(None, None, self.techniques, self.limits)

    def first_values(self, bellman: Operator) -> Vector:
        """The given values, or else roughly those of the given policy, or else 0."""
        if self.values is not None:
            return self.values
        zeros = bellman.space.zeros()
        return zeros if self.choice is None else bellman.linearize(zeros, self.choice).sweep(zeros, 20).image


def on_host(bellman: Operator, method: str) -> CpuBellman:
    """The operator of a method that needs the whole matrix in main memory."""
    if (explicit := bellman.explicit) is None:
        raise ModelError(f"the method {method!r} runs only on stored rows, in one process on the CPU. Use 'auto' here.")
    return explicit
