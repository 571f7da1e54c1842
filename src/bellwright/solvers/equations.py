"""The equation of each step of a horizon, and the best values that backward induction leaves after each."""

from __future__ import annotations

from collections.abc import Iterator

from bellwright.certify import Equation
from bellwright.runtime.arrays import Vector
from bellwright.runtime.limits import Limits
from bellwright.runtime.trail import Trail
from bellwright.solvers.process import Process, turn_before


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
        """The best values after each of these steps, from the first step on. There are none if the time is up."""

        def backed_up(left: int, values: Vector) -> Vector:
            return self.at(steps[-left]).operator.backup(values).image

        trail, values = Trail(backed_up, len(last)), last
        for left in range(len(steps)):
            if not limits.seconds_left():
                return iter(())
            values = backed_up(left, values) if left else last
            trail.append(values)
        return map(trail.__getitem__, reversed(range(len(trail))))
