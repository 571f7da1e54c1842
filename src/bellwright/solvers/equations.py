"""The equation of each step of a horizon, and the best values that backward induction leaves after each."""

from __future__ import annotations

from collections.abc import Iterator

from bellwright.certify import Equation
from bellwright.runtime.arrays import Vector
from bellwright.runtime.limits import Limits
from bellwright.solvers.process import Process, turn_before

STORED_VALUES = 20_000_000  # a longer horizon's values are worked out again in halves instead of being kept


class Equations:
    """The latest is kept for as long as the steps that are asked for have the same one."""

    def __init__(self, process: Process, discount: float, steps: int) -> None:
        self._process, self._discount, self.turns = process, discount, process.turns(steps)
        self._kept: tuple[int, Equation] | None = None

    def at(self, step: int) -> Equation:
        turn = turn_before(self.turns, step)
        if self._kept is None or self._kept[0] != turn:
            self._kept = turn, self._process.equation(self._discount, step)
        return self._kept[1]

    def values_ahead(self, last: Vector, steps: range, limits: Limits) -> Iterator[Vector]:
        """The best values after each of these steps, from the first step on. It ends early if the time is up.

        Induction goes the other way. So if they are too many to keep, each half is worked out again from its end.
        """
        is_kept = len(steps) * len(last) <= STORED_VALUES or len(steps) == 1
        half = 1 if is_kept else len(steps) // 2
        values = [last]
        for step in reversed(steps[half:]):
            if not limits.seconds_left():
                return
            values.append(self.at(step).operator.backup(values[-1] if is_kept else values.pop()).image)
        if is_kept:
            yield from reversed(values[: len(steps)])
        else:
            yield from self.values_ahead(values.pop(), steps[:half], limits)
            yield from self.values_ahead(last, steps[half:], limits)
