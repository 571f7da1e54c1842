"""What every method starts from."""

from __future__ import annotations

from typing import NamedTuple

from bellwright.model import ModelError
from bellwright.operators import Operator, Space
from bellwright.operators.cpu import CpuBellman
from bellwright.runtime.arrays import Index, Vector

ENTRIES_PER_ROUND = 30_000_000  # a round reads about this much at most, so that limits and progress stay prompt
ENTRIES_PER_CALL = 20  # what even the smallest sweep costs


class Techniques(dict[str, None]):
    """The techniques that a solve has used, in order."""

    def add(self, technique: str) -> None:
        self[technique] = None

    def describe(self, method: str) -> str:
        return f"{method} ({', '.join(self)})" if self else method


class Start(NamedTuple):
    values: Vector | None
    choice: Index | None
    techniques: Techniques

    @classmethod
    def on(cls, space: Space, values: Vector | None, choice: Index | None, techniques: Techniques) -> Start:
        """From arrays in main memory."""
        values, choice = (None if array is None else space.put(array) for array in (values, choice))
        return cls(values, choice, techniques)

    def afresh(self) -> Start:
        """For another equation of the same solve."""
        return Start(None, None, self.techniques)

    def first_values(self, bellman: Operator) -> Vector:
        """The given values, or else roughly those of the given policy, or else 0."""
        if self.values is not None:
            return self.values
        zeros = bellman.space.zeros()
        return zeros if self.choice is None else bellman.linearize(zeros, self.choice).sweep(zeros, 20).image


def most_sweeps(bellman: Operator) -> int:
    """How many sweeps fit in one round."""
    return max(1, ENTRIES_PER_ROUND // (bellman.entries + ENTRIES_PER_CALL))


def on_host(bellman: Operator, method: str) -> CpuBellman:
    """The operator of a method that needs the whole matrix in main memory."""
    if (explicit := bellman.explicit) is None:
        raise ModelError(f"the method {method!r} runs only on stored rows, in one process on the CPU. Use 'auto' here.")
    return explicit
