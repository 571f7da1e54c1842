"""Policies that change with the step."""

from __future__ import annotations

from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import ClassVar, overload

import numpy as np

from bellwright.model.by_step import ByStep, made_at, rule_at
from bellwright.model.errors import ModelError
from bellwright.model.model import Model
from bellwright.model.policy import Policy, PolicyLike
from bellwright.model.policy_input import weights_of
from bellwright.runtime.arrays import Index, Vector


@dataclass(frozen=True, eq=False, repr=False)
class Schedule(Policy):
    """A policy for each step of a horizon, in `steps`. Used as a mapping, it answers for the first step."""

    is_stationary: ClassVar[bool] = False
    steps: Sequence[Policy] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.steps, Runs):
            object.__setattr__(self, "steps", tuple(self.steps))

    @classmethod
    def from_steps(cls, model: Model, policies: Iterable[PolicyLike]) -> Schedule:
        """The schedule that follows these policies in turn. Each is anything that `Policy.of` takes."""
        steps = [rule_at(model, step, policy) for step, policy in enumerate(policies)]
        if not steps:
            raise ModelError("a schedule needs a policy for one step at least.")
        return cls(model, steps[0].choice, steps[0].weights, steps)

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


class Standing(Runs):
    """One rule for all steps, which a function makes of a step's own model when that step is asked for."""

    def __init__(self, model: Model, make: Callable[[Model], Policy], steps: int) -> None:
        self._model, self._make, self._steps = model, make, steps
        self._latest: Policy | None = None

    @property
    def starts(self) -> list[int]:
        return list(self._model.turns(self._steps))

    def at(self, step: int) -> Policy:
        latest, now = self._latest, self._model.at(step)
        if latest is None or not (latest.model is now or latest.model.has_same_pairs(now)):
            self._latest = latest = made_at(self._model, step, self._make)
        return latest if latest.model is now else Policy(now, latest.choice, latest.weights)

    def __len__(self) -> int:
        return self._steps


class Prolonged(Runs):
    """The rules of a schedule, each for its step's own model, of which the last holds on."""

    def __init__(self, model: Model, schedule: Schedule, steps: int) -> None:
        self._model, self._schedule, self._steps = model, schedule, steps

    @property
    def starts(self) -> list[int]:
        return sorted({*self._model.turns(self._steps), *(s for s in self._schedule.turns() if s < self._steps)})

    def at(self, step: int) -> Policy:
        rules = self._schedule.steps
        return rule_at(
            self._model, step, rules[min(step, len(rules) - 1)] if rules else Policy.uniform(self._model.at(0))
        )

    def __len__(self) -> int:
        return self._steps


def schedule_for(model: Model, policy: PolicyLike, steps: int, at_end: bool = False) -> Schedule:
    """A rule for each of so many steps, and one more if a decision is due `at_end`, from a policy or a schedule."""
    if not isinstance(policy, Schedule):
        return _scheduled(model, Standing(model, reader_of(policy), steps + at_end))
    if len(policy.steps) < steps:
        raise ModelError(f"the policy has a rule for {len(policy.steps)} steps, not for {steps}.")
    return _scheduled(model, Prolonged(model, policy, steps + at_end))


def at_each_step(model: Model, make: Callable[[Model], Policy]) -> Policy:
    """What a function makes of the model, or of each of its steps if they differ."""
    return _scheduled(model, Standing(model, make, model.n_steps)) if isinstance(model, ByStep) else make(model)


def always(model: Model, action: object) -> Policy:
    """This action, in every state that offers it."""

    def rule(now: Model) -> Policy:
        code = now.actions.find(action)
        states = now.dynamics.pair_state[(now.pair_action == code) & (code >= 0)]
        return Policy.from_weights(now, weights_of(now, states, np.full(len(states), code), np.ones(len(states))))

    return at_each_step(model, rule)


def reader_of(policy: PolicyLike) -> Callable[[Model], Policy]:
    """Later steps are read later, by when the caller may have changed a dict or an array."""
    return partial(Policy.of, policy=copy(policy) if isinstance(policy, dict | list | np.ndarray) else policy)


def _scheduled(model: Model, rules: Runs) -> Schedule:
    first = rules.at(0)
    return Schedule(model, first.choice, first.weights, rules)


class Choices(Runs):
    """The deterministic steps of a schedule, recorded from the last backwards."""

    def __init__(self, model: Model, steps: int) -> None:
        self.model, self._steps = model, steps
        self.changes: list[int] = []  # how many steps are left at each record
        self._offsets: list[Index] = []  # among each state's own pairs, which usually fits a byte

    def record(self, steps_left: int, choice: Index, values: Vector | None = None) -> None:
        """Take these pairs when this many steps are left, and at every earlier step until the next record.

        The `values` that follow the step are for a schedule that the pairs do not tell.
        """
        self._append(steps_left, _narrowed(choice - self.model.at(self._steps - steps_left).dynamics.first_pair[:-1]))

    def _append(self, steps_left: int, offsets: Index) -> None:
        if not self._offsets or offsets.tobytes() != self._offsets[-1].tobytes():
            self.changes.append(steps_left)
            self._offsets.append(offsets)

    def record_each(self, steps_left: int, offsets: Index, values: Vector | None = None) -> None:
        """Record the first row of offsets for this many steps left, the second for one more, and so on."""
        self._append(steps_left, _narrowed(offsets[0]))
        changed = 1 + np.flatnonzero((offsets[1:] != offsets[:-1]).any(axis=1))
        self.changes += (steps_left + changed).tolist()
        self._offsets += list(_narrowed(offsets[changed]))

    @property
    def starts(self) -> list[int]:
        return sorted({*self.model.turns(self._steps), *(self._steps - left + 1 for left in self.changes if left > 1)})

    def at(self, step: int) -> Policy:
        offsets = self._offsets[bisect_right(self.changes, self._steps - step) - 1]
        model = self.model.at(step)
        first_pair = model.dynamics.first_pair
        # A solve that was cut short leaves its earliest steps with the offsets of one that may offer more.
        return Policy.unchecked(model, np.minimum(first_pair[:-1] + offsets, first_pair[1:] - 1))

    def __len__(self) -> int:
        return self._steps


def _narrowed(offsets: Index) -> Index:
    return offsets.astype(np.min_scalar_type(int(offsets.max(initial=0))))
