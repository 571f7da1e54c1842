"""The logit policy of each step of a horizon."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from bellwright.model import Policy
from bellwright.model.schedule import Choices
from bellwright.operators import Backup
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.trail import Trail
from bellwright.solvers.equations import Equations
from bellwright.solvers.process import Process

KEPT_PAIRS = 2_000_000  # of the policies that were read: with more, each is worked out whenever it is read


class LogitChoices(Choices):
    """It keeps the values that follow each step, which are fewer than its probabilities, and repeats the backup."""

    def __init__(self, process: Process, discount: float, steps: int) -> None:
        super().__init__(process.model, steps)
        self._process, self._discount = process, discount
        self._following = Trail(self._advanced, process.model.n_states)  # by the steps that are left after them
        self._read: dict[int, Policy] = {}

    def record(self, steps_left: int, choice: Index, values: Vector | None = None) -> None:
        assert values is not None
        self._following.append(values)

    def record_each(self, steps_left: int, offsets: Index, values: Vector | None = None) -> None:
        assert values is not None
        for row in values:
            self._following.append(row)

    @property
    def starts(self) -> list[int]:
        return sorted({*self.model.turns(self._steps), *range(self._steps - len(self._following) + 1, self._steps)})

    def at(self, step: int) -> Policy:
        """The steps before those that were worked out look ahead to the same values as the earliest of them."""
        if (policy := self._read.get(step)) is None:
            backup = self._backup(step, self._following[min(self._steps - step, len(self._following)) - 1])
            policy = Policy.unchecked(self.model.at(step), backup.choice, backup.log_weights)
            if len(self._read) * policy.model.n_pairs < KEPT_PAIRS:
                self._read[step] = policy
        return policy

    def _advanced(self, left: int, values: Vector) -> Vector:
        return self._backup(self._steps - left, values).image

    def _backup(self, step: int, values: Vector) -> Backup:
        return self._equations.at(step).operator.backup(values)

    @cached_property
    def _equations(self) -> Equations:
        return Equations(self._process, self._discount, self._steps)

    def __getstate__(self) -> dict[str, Any]:
        """An equation holds functions, which cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "_equations"}
