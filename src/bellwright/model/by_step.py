"""Models that change with the step, and a run of steps laid end to end as one model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import ClassVar, NamedTuple

import numpy as np

from bellwright.display.text import counted
from bellwright.model.dynamics import Dynamics, Rows
from bellwright.model.errors import ModelError, check_count, placed
from bellwright.model.labels import Labels
from bellwright.model.model import CHANGES_WITH_STEP, NO_ACTION, Model
from bellwright.model.outline import PairsOnly
from bellwright.model.policy import Policy, PolicyLike
from bellwright.model.rewards import Reward
from bellwright.runtime.arrays import LARGEST_INDEX, Index, frozen, offsets_of

MOST_STEPS = 1_000_000
SMALL_STEP = 10_000  # transitions: copying more would cost more than a call of its own does
UNROLLED_ENTRIES, UNROLLED_STEPS = 200_000, 5000  # in one call: more would fall out of the cache, or delay Ctrl-C


class Clock(NamedTuple):
    """What a table calls the steps, such as ages from 25 on."""

    name: str
    first: float
    stride: float


class Steps(ABC):
    """The model of each step. All have the same states, in one order, and the same rewards by name."""

    count: int
    turns: Sequence[int]  # the steps whose model is not that of the step before
    outline: Model  # the first step without its rows, and with what holds for all steps

    @abstractmethod
    def at(self, step: int) -> Model: ...

    @property
    def has_choices(self) -> bool:
        return any(self.at(step).has_choices for step in self.turns)


class KeptSteps(Steps):
    """Steps that are all in memory."""

    def __init__(self, models: Sequence[Model]) -> None:
        self._models, self.count = models, len(models)
        self.turns = [step for step, model in enumerate(models) if not step or model is not models[step - 1]]
        distinct = [models[step] for step in self.turns]
        self.outline = replace(
            outline_of(models[0]),
            actions=all_actions(distinct),
            terminal=frozen(np.all([model.terminal for model in distinct], axis=0)),
            notes=tuple(dict.fromkeys(note for model in distinct for note in model.notes)),
        )

    def at(self, step: int) -> Model:
        return self._models[step]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ByStep(Model):
    """A model for each of `n_steps` steps, on the same states. Make one with `by_step`.

    It serves `Horizon`, `Reach` with `within`, `simulate` and `cohort`. `at(step)` is the model of one step. Its own
    start, pairs and `rewards`, which a solution's table and Q-values show, are those of the first.
    """

    is_stationary: ClassVar[bool] = False
    steps: Steps
    clock: Clock | None = None

    @classmethod
    def of(cls, steps: Steps) -> ByStep:
        shown = {field.name: getattr(steps.outline, field.name) for field in fields(Model) if field.init}
        return cls(**shown, steps=steps)

    def __post_init__(self) -> None:
        """A copy with other numbers would still follow the steps that it has."""
        own = self.steps.outline
        if not (self.dynamics is own.dynamics and self.rewards is own.rewards and self.terminal is own.terminal):
            raise ModelError(CHANGES_WITH_STEP)

    @property
    def n_steps(self) -> int:
        """The number of steps."""
        return self.steps.count

    @property
    def has_choices(self) -> bool:
        """Whether some state offers more than one action at some step."""
        return self.steps.has_choices

    def at(self, step: int) -> Model:
        """The model that holds once `step` steps have been taken. At the very end that is still the last step's."""
        if check_count(step, "the step", 0) > self.n_steps:
            raise ModelError(f"this model has steps 0 to {self.n_steps - 1}, not step {step}.")
        return self.steps.at(min(int(step), self.n_steps - 1))

    def turns(self, steps: int) -> Sequence[int]:
        return [step for step in self.steps.turns if step < steps]

    def check_steps(self, steps: int) -> None:
        if steps > self.n_steps:
            raise ModelError(
                f"the model has {counted(self.n_steps, 'step')}, and {steps:,} are asked for. "
                "Ask for fewer, or give it more, such as its last one again."
            )

    def under(self, policy: PolicyLike) -> ByStep:
        """The reward process that a policy or a `Schedule` leaves at each step."""
        from bellwright.model.schedule import schedule_for

        rules = schedule_for(self, policy, self.n_steps).steps
        models = [self.at(step).under(rules[step]) for step in range(self.n_steps)]
        return replace(ByStep.of(KeptSteps(models)), start=self.start, clock=self.clock)

    def _sum(self, weights: dict[str, float]) -> Reward:
        return self.at(0).reward(weights)

    def __repr__(self) -> str:
        rewards = f"; {', '.join(self.rewards)}" if self.rewards else ""
        return f"<Model: {counted(self.n_steps, 'step')} on {counted(self.n_states, 'state')}{rewards}>"


def outline_of(model: Model) -> Model:
    """What a `ByStep` shows of its first step."""
    return Model(
        states=model.states,
        actions=model.actions,
        dynamics=PairsOnly(model.dynamics.first_pair, CHANGES_WITH_STEP),
        pair_action=model.pair_action,
        rewards={name: replace(one, per_entry=None) if model.is_stored else one for name, one in model.rewards.items()},
        terminal=model.terminal,
        start=model.start,
        sets=model.sets,
        discount=model.discount,
        notes=model.notes,
    )


def all_actions(models: Iterable[Model]) -> Labels:
    """Those of any of these models. The first one's keep their positions."""
    return Labels(dict.fromkeys(action for model in models for action in model.actions), "action")


def actions_of(model: Model) -> Labels:
    """Those of any of its steps."""
    return all_actions(map(model.at, model.steps.turns)) if isinstance(model, ByStep) else model.actions


def recoded(codes: Index, actions: Labels, others: Labels) -> Index:
    """Positions among `actions` as positions among `others`, with NO_ACTION for any that is not there."""
    if actions is others:
        return codes
    found: Index = np.array([*map(others.find, actions), NO_ACTION], np.int32)[codes]
    return found


def rule_at(model: Model, step: int, policy: PolicyLike) -> Policy:
    """A policy as one of this step's own model."""
    return made_at(model, step, lambda now: Policy.of(now, policy))


def made_at(model: Model, step: int, make: Callable[[Model], Policy]) -> Policy:
    """What a function makes of this step's model. Among several, one with nothing to choose takes any policy."""
    now = model.at(step)
    if now is model:
        return make(model)
    try:
        return make(now) if now.has_choices else Policy.of(now, None)
    except ModelError as error:
        raise placed(f"at step {step}, ", error) from None


def dynamics_at(model: Model, time: int, steps: int | None) -> Dynamics:
    """Those of the step from this time. At the end of all `steps` an action can still be chosen, but nothing moves."""
    dynamics = model.at(time).dynamics
    return dynamics if time != steps else Dynamics(dynamics.first_pair, _staying(dynamics.pair_state), None, 1, 0.0)


def small_steps(steps: Iterable[Dynamics]) -> list[Dynamics]:
    """As many of the first as are worth unrolling for one call."""
    taken, entries = list[Dynamics](), 0
    for step in steps:
        if (size := step.n_transitions) > SMALL_STEP:
            break
        taken.append(step)
        if (entries := entries + size) > UNROLLED_ENTRIES or len(taken) >= UNROLLED_STEPS:
            break
    return taken


def unrolled(steps: Sequence[Dynamics]) -> Dynamics:
    """The dynamics in which `step * n_states + state` is that state at that step. After the last, all stay put."""
    n_states = steps[0].n_states
    rows = [*(step.pair_rows() for step in steps), _staying(np.arange(n_states))]
    first_pairs = [*(step.first_pair for step in steps), np.arange(n_states + 1)]
    if (len(steps) + 1) * n_states > LARGEST_INDEX or sum(one.n_rows for one in rows) > LARGEST_INDEX:
        raise ModelError(f"{len(steps):,} steps of {n_states:,} states are too many to hold at once. Ask for fewer.")
    arrivals = np.minimum(np.arange(1, len(rows) + 1, dtype=np.int32), len(steps)) * n_states
    successors = np.concatenate([one.successors for one in rows])
    successors += arrivals.repeat([len(one.successors) for one in rows])
    probabilities = np.concatenate([one.probabilities for one in rows])
    joined = Rows.of(_joined([one.offsets for one in rows]), successors, probabilities)
    longest, miss = max(step.longest_row for step in steps), max(step.row_miss for step in steps)
    return Dynamics(frozen(_joined(first_pairs)), joined, None, longest, miss)


def unrolled_policy(steps: Sequence[Dynamics], rules: Sequence[Policy] | None) -> Policy:
    """A rule for each of these steps, or none if they offer no choice, as one policy of a model that unrolls them.

    That model has numbered states, and no actions or rewards.
    """
    dynamics = unrolled(steps)
    no_actions, nowhere = np.full(dynamics.n_pairs, NO_ACTION, np.int32), np.zeros(dynamics.n_states, np.bool_)
    model = Model(Labels(dynamics.n_states), Labels(0, "action"), dynamics, frozen(no_actions), {}, frozen(nowhere))
    if rules is None:
        return Policy.unchecked(model, dynamics.first_pair[:-1])
    n_states = steps[0].n_states
    choice = np.array([*(rule.choice for rule in rules), np.arange(n_states)])
    choice += dynamics.first_pair[:-1:n_states, None]
    if all(rule.weights is None for rule in rules):
        return Policy.unchecked(model, choice.ravel())
    weights = [np.bincount(*rule.support(), step.n_pairs) for rule, step in zip(rules, steps, strict=True)]
    return Policy(model, choice.ravel().astype(np.int32), np.concatenate([*weights, np.ones(n_states)]))


def _staying(states: Index) -> Rows:
    """A row for each of these states, which leads to it."""
    return Rows.of(np.arange(len(states) + 1), states, np.ones(len(states)))


def _joined(offsets: Sequence[Index]) -> Index:
    """The offsets of segments that are laid end to end."""
    lengths = np.diff(np.concatenate(offsets))
    return offsets_of(lengths[lengths > 0])  # no segment is empty, and each array starts again from 0
