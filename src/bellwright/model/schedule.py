"""Policies that change with the step."""

from __future__ import annotations

from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, overload

import numpy as np

from bellwright.model.errors import ModelError
from bellwright.model.model import Model
from bellwright.model.policy import Policy
from bellwright.runtime.arrays import Index, frozen


@dataclass(frozen=True, eq=False, repr=False)
class Schedule(Policy):
    """A policy for each step of a horizon, in `steps`. Used as a mapping, it answers for the first step."""

    is_stationary: ClassVar[bool] = False
    steps: Sequence[Policy] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.steps, Runs):
            object.__setattr__(self, "steps", tuple(self.steps))

    def at(self, step: int) -> Policy:
        """The policy to follow when `step` steps have been taken."""
        if not 0 <= step < len(self.steps):
            raise ModelError(f"this policy covers steps 0 to {len(self.steps) - 1}, not step {step}.")
        return self.steps[step]

    def runs(self) -> Iterator[tuple[range, Policy]]:
        """Each stretch of steps that has one policy, with that policy."""
        for start, stop in pairwise([*self.turns(), len(self.steps)]):
            yield range(start, stop), self.steps[start]

    def turns(self) -> list[int]:
        """The step at which each of the `runs` begins."""
        steps = self.steps
        if isinstance(steps, Runs):
            return steps.starts
        return [step for step, policy in enumerate(steps) if not step or policy is not steps[step - 1]]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Schedule):
            return super().__eq__(other)
        turns = {*self.turns(), *other.turns()}
        return len(self.steps) == len(other.steps) and all(self.steps[step] == other.steps[step] for step in turns)


class Runs(Sequence[Policy]):
    """The steps of a schedule, stored only where they change."""

    @property
    @abstractmethod
    def starts(self) -> list[int]:
        """The step at which each stored policy takes over."""

    @abstractmethod
    def at(self, step: int) -> Policy: ...

    @overload
    def __getitem__(self, step: int) -> Policy: ...
    @overload
    def __getitem__(self, step: slice) -> list[Policy]: ...
    def __getitem__(self, step: int | slice) -> Policy | list[Policy]:
        steps = range(len(self))[step]
        return [*map(self.at, steps)] if isinstance(steps, range) else self.at(steps)


class ListedRuns(Runs):
    """Policies that each hold from their start until the next one's. The last holds for one step."""

    def __init__(self, starts: list[int], policies: list[Policy]) -> None:
        self._starts, self._policies = starts, policies

    @property
    def starts(self) -> list[int]:
        return self._starts

    def at(self, step: int) -> Policy:
        return self._policies[bisect_right(self._starts, step) - 1]

    def __len__(self) -> int:
        return self._starts[-1] + 1


class Choices(Runs):
    """The deterministic steps of a schedule, recorded from the last backwards."""

    def __init__(self, model: Model, steps: int) -> None:
        self.model, self._steps = model, steps
        self.changes: list[int] = []  # how many steps are left at each record
        self._offsets: list[Index] = []  # among each state's own pairs, which usually fits a byte
        self._type = np.min_scalar_type(int(np.diff(model.dynamics.first_pair).max()))

    def record(self, steps_left: int, choice: Index) -> None:
        """Take these pairs when this many steps are left, and at every earlier step until the next record."""
        offsets = (choice - self.model.dynamics.first_pair[:-1]).astype(self._type)
        if not self._offsets or offsets.tobytes() != self._offsets[-1].tobytes():
            self.changes.append(steps_left)
            self._offsets.append(offsets)

    def record_each(self, steps_left: int, choices: Index) -> None:
        """Record the first row for this many steps left, the second for one more, and so on."""
        self.record(steps_left, choices[0])
        changed = 1 + np.flatnonzero((choices[1:] != choices[:-1]).any(axis=1))
        self.changes += (steps_left + changed).tolist()
        self._offsets += list((choices[changed] - self.model.dynamics.first_pair[:-1]).astype(self._type))

    @property
    def starts(self) -> list[int]:
        return [0, *(self._steps - left + 1 for left in reversed(self.changes) if left > 1)] if self._steps else []

    def at(self, step: int) -> Policy:
        offsets = self._offsets[bisect_right(self.changes, self._steps - step) - 1]
        return Policy(self.model, frozen(self.model.dynamics.first_pair[:-1] + offsets.astype(np.int32)))

    def __len__(self) -> int:
        return self._steps
