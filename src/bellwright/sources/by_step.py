"""`by_step`: a model that changes with the step, from a model for each step or from a function that makes them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from operator import itemgetter
from typing import Any, overload

import numpy as np

from bellwright.model import Model, ModelError, Reward
from bellwright.model.batch import Batch, Stepped
from bellwright.model.by_step import MOST_STEPS, ByStep, KeptSteps, Steps, outline_of
from bellwright.model.errors import check_count
from bellwright.model.model import needs_steps
from bellwright.runtime.arrays import frozen
from bellwright.solvers.fingerprint import numbers_hash

KEPT_ENTRIES = 10_000_000  # over all steps, at 12 bytes each: more are made again whenever they are needed


@overload
def by_step(models: Iterable[Model] | Callable[[int], Model], steps: int | None = None) -> ByStep: ...  # type: ignore[overload-overlap]
@overload
def by_step(models: Iterable[Model | Batch] | Callable[[int], Model | Batch], steps: int | None = None) -> Batch: ...
def by_step(models: Any, steps: int | None = None) -> ByStep | Batch:
    """A model that changes with the step, such as one whose probabilities depend on age.

    `models` is a list with the model of each step, or a function from a step (0, 1, ...) to its model, with the number
    of `steps`. The models have the same states, sets and rewards by name, but may offer different actions. The start is
    that of the first. For a table with a column of steps or ages, use `from_table` or `read`.

    Where a step is a `Batch`, so is the result: a model by step for each draw. A step that is one model holds for all.

    A function's models are kept if they have 10 million transitions in all, or fewer. Otherwise each is made again
    when it is needed, so the function must always answer alike, and a state that is terminal at step 0 must stay so.
    Raises `ModelError`, with the step, if the models do not fit together or the function answers differently.
    """
    if callable(models):
        if steps is None:
            raise ModelError("a function of the step needs their number, as in by_step(function, steps=75).")
        return _from_function(models, check_count(steps, "steps", 1, MOST_STEPS))
    if isinstance(models, Model | Mapping | str) or not isinstance(models, Iterable):
        raise TypeError(f"by_step takes a list of models or a function of the step, not a {type(models).__name__}.")
    if not (models := list(models)):
        raise ModelError("by_step needs a model for one step at least.")
    if steps not in (None, len(models)):
        raise ModelError(f"there are {len(models):,} models for steps={steps!r}. With a list, leave out steps.")
    if any(isinstance(model, Batch) for model in models):
        return _of_draws(models)
    fitted = dict[int, Model]()  # a model that is listed many times stays one
    for step, model in enumerate(models):
        if id(model) not in fitted:
            fitted[id(model)] = _fitted(model, models[0], step)
    return ByStep.of(KeptSteps([fitted[id(model)] for model in models]))


def _of_draws(steps: list[Model | Batch]) -> Batch:
    """The first draw shows whether the steps fit together."""
    outline = by_step([step.outline if isinstance(step, Batch) else step for step in steps])
    batches = {id(step): Batch.of(step if isinstance(step, Batch) else [step]) for step in steps}
    count = max(map(len, batches.values()))
    for number, batch in enumerate(batches[id(step)] for step in steps):
        if len(batch) not in (1, count):
            raise ModelError(f"step {number} has {len(batch):,} draws, but another has {count:,}. All need as many.")
        if batch.states != outline.states:
            raise ModelError(f"step {number} has its states in another order than step 0. Draws need one order.")
    return Stepped([batches[id(step)] for step in steps], outline)


def _from_function(function: Callable[[int], Any], count: int) -> ByStep | Batch:
    """Small steps are all made at once, before anything that the function reads can change."""
    kept, entries = list[Model](), 0
    for step in range(count):
        if isinstance(model := function(step), Batch):
            return _of_draws([*kept, model, *map(function, range(step + 1, count))])
        kept.append(_fitted(model, kept[0] if kept else model, step))
        if not step or kept[-1] is not kept[-2]:
            entries += model.n_stored
        if entries * count > KEPT_ENTRIES * len(kept) and len(kept) < count:
            return ByStep.of(RemadeSteps(function, count, kept))
    return ByStep.of(KeptSteps(kept))


class RemadeSteps(Steps):
    """Steps that a function makes whenever they are needed. Only the latest two are kept."""

    def __init__(self, function: Callable[[int], Model], count: int, first: list[Model]) -> None:
        self._function, self.count, self.turns, self.outline = function, count, range(count), outline_of(first[0])
        self._hashes = {step: _hash(model) for step, model in enumerate(first)}
        self._chooses = {step: model.has_choices for step, model in enumerate(first)}
        self._latest: dict[int, Model] = {}  # the first are asked for again, which shows if the function has changed

    def at(self, step: int) -> Model:
        model = self._latest.pop(step, None)
        self._latest = dict(list(self._latest.items())[-1:])
        self._latest[step] = model = model or self._made(step)
        return model

    @property
    def has_choices(self) -> bool:
        unseen = (step for step in self.turns if step not in self._chooses)
        return any(self._chooses.values()) or any(self.at(step).has_choices for step in unseen)

    def _made(self, step: int) -> Model:
        model = _fitted(self._function(step), self.outline, step)
        if (moves := self.outline.terminal & ~model.terminal).any():
            raise ModelError(
                f"state {model.states[int(moves.argmax())]!r} is terminal at step 0, but not at step {step}. "
                "Let it stay put at step 0 without being terminal, or give by_step a list of the models."
            )
        if self._hashes.setdefault(step, made := _hash(model)) != made:
            raise ModelError(
                f"the function gave another model for step {step} than it did before. It must depend on the step "
                "alone: seed any random numbers, and bind variables that change, as with functools.partial."
            )
        self._chooses[step] = model.has_choices
        return model


def _hash(model: Model) -> str:
    return model.digest or numbers_hash(model, [reward.per_pair for reward in model.rewards.values()])


def _fitted(model: object, first: Model, step: int) -> Model:
    """The model of a step with its states in the order of the first's, if it fits that one."""
    if not isinstance(model, Model):
        raise TypeError(f"step {step} is a {type(model).__name__}, not a Model. Make one with bw.from_arrays.")
    if not model.is_stationary or model.is_part:
        raise ModelError(f"the model of step {step} must be a whole one that does not itself change with the step.")
    if model.time != "steps":
        raise ModelError(f"at step {step}, {needs_steps(model.time)}")
    if model.states != first.states:
        model = _reordered(model, first, step)
    if _kinds(model) != _kinds(first):
        raise ModelError(
            f"step {step} has {_rewards_text(model)}, but step 0 has {_rewards_text(first)}. "
            "Give every step the same ones, with 0 where nothing is paid."
        )
    for name, members in model.sets.items():
        if name not in first.sets or not np.array_equal(members, first.sets[name]):
            raise ModelError(f"the set {name!r} has other states at step {step} than at step 0. Sets cannot change.")
    if model.discount not in (None, first.discount):
        raise ModelError(
            f"step {step} suggests the discount {model.discount}, and step 0 suggests {first.discount}. "
            "Leave them out of the models, and give Horizon a list with the discount of each step."
        )
    return model


def _reordered(model: Model, first: Model, step: int) -> Model:
    for ours, theirs, verb in (model, first, "has"), (first, model, "lacks"):
        for state in ours.states:
            if state not in theirs.states:
                raise ModelError(f"step {step} {verb} the state {state!r}, unlike step 0. All need the same states.")
    order = model.states.indices(first.states)
    pairs = model.dynamics.pairs_of(order)

    def moved(reward: Reward) -> Reward:
        outcomes = None if reward.per_entry is None else frozen(reward.per_entry[model.dynamics.rows.entries(pairs)])
        return Reward(frozen(reward.per_pair[pairs]), outcomes, reward.is_cost)

    known = model.uncertainty and model.uncertainty.moved(itemgetter(model.dynamics.pair_rows().entries(pairs)))
    return replace(
        model,
        states=first.states,
        dynamics=model.dynamics.restrict(order),
        pair_action=frozen(model.pair_action[pairs]),
        rewards={name: moved(reward) for name, reward in model.rewards.items()},
        terminal=frozen(model.terminal[order]),
        start=None if model.start is None else frozen(model.start[order]),
        sets={name: frozen(members[order]) for name, members in model.sets.items()},
    ).known_to(known)


def _kinds(model: Model) -> dict[str, bool]:
    return {name: reward.is_cost for name, reward in model.rewards.items()}


def _rewards_text(model: Model) -> str:
    named = [f"the {'cost' if is_cost else 'reward'} {name!r}" for name, is_cost in _kinds(model).items()]
    return " and ".join(named) or "no rewards"
