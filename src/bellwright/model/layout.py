"""The ways in which arrays can give a model's rewards: by state, by pair or by transition."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from bellwright.model.errors import ModelError
from bellwright.model.inputs import is_keyed, is_pandas_frame, is_pandas_series, is_sparse
from bellwright.model.labels import Labels
from bellwright.model.matrices import checked
from bellwright.model.model import Model, check_model
from bellwright.model.per_state import numbers_over
from bellwright.model.rewards import Reward
from bellwright.model.spelling import spellings
from bellwright.model.stack import ACTION_FIRST, Axes, Stack, gathered, parse_axes, shape_of
from bellwright.model.validate import are_finite
from bellwright.runtime.arrays import Index, Vector, frozen, owners

SQUARE: Axes = ("state", "next")  # the axes of a chain's matrix


class Layout(NamedTuple):
    """How the arrays of a model with these labels are laid out."""

    states: Labels
    actions: Labels
    axes: Axes | None  # of its probabilities, or None where an array's shape has to tell

    @classmethod
    def of(cls, model: Model, axes: str | None = None) -> Layout:
        known = model.axes if len(model.actions) else SQUARE
        return cls(model.states, model.actions, known if axes is None else parse_axes(axes))

    def rewards(self, given: Any, what: str, n_pairs: int | None = None) -> Vector | Stack:
        """Rewards by state and action, or a stack of them by transition. Given `n_pairs`, a vector of them may do."""
        states, n_axes = self.states, len(self.axes or ACTION_FIRST)
        by_pair = n_states, n_actions = len(states), max(1, len(self.actions))
        if is_pandas_frame(given) and n_axes == 3:
            given = _aligned(given, states, self.actions, what)
        elif is_keyed(given) and not _is_numbered(given, states):
            given = numbers_over(states, given, what)
        array = gathered(without_frames(given, states)[0], what)
        shape = shape_of(array)
        if len(shape) == n_axes and shape[-1] > 1:
            rewards = Stack.of(array, self.axes, what)
            if (rewards.n_states, rewards.n_actions) == by_pair:
                return rewards
        elif len(shape) < 3 or shape == (1, n_actions, 1) or shape == (n_actions, 1, 1):
            numbers = checked(array, what).toarray() if is_sparse(array) else np.asarray(array)
            if shape in ((), by_pair[:1], (n_states, 1)):
                return np.broadcast_to(numbers.reshape(-1, 1), by_pair)
            if shape == by_pair or (len(shape) == 3 and n_states == 1):
                return numbers.reshape(by_pair)
            if shape == by_pair[::-1] and self.axes == ACTION_FIRST:
                return numbers.T
            if shape == (n_pairs,):
                return numbers
        raise ModelError(
            f"{what} has shape {shape}, but needs {by_pair[:1]} for one per state, {by_pair} for one per state and "
            "action, or the shape of P for one per transition."
        )


def with_rewards(model: Model, R: Any, costs: Any, axes: str | None) -> Model:
    """See `Model.with_rewards`."""
    check_model(model)
    named_rewards, named_costs = named_as_before(model, R, costs)
    layout, dynamics, rewards = Layout.of(model, axes), model.dynamics, {}
    for name, given in joined(named_rewards, named_costs).items():
        laid_out = layout.rewards(given, f"the {name}", model.n_pairs)
        if isinstance(laid_out, Stack):
            rows = model.dynamics.pair_rows()
            numbers = _earned(model, laid_out.at(*places_of(model), rows, name), owners(rows.offsets), name)
            rewards[name] = Reward.of_entries(rows, numbers, name in named_costs)
            if rewards[name].per_entry is not None:  # outcomes that earn their own need rows of their own
                dynamics = replace(dynamics, rows=rows, shared_row=None)
        else:
            numbers = _earned(model, of_pairs(model, laid_out), None, name)
            rewards[name] = Reward(frozen(numbers), None, name in named_costs)
    return replace(model, dynamics=dynamics, rewards=rewards)


def places_of(model: Model) -> tuple[Index, Index]:
    """Where each pair is in an array by state and action. One without an action is in the first column."""
    return model.dynamics.pair_state.astype(np.int64), np.maximum(model.pair_action, 0, dtype=np.int64)


def of_pairs(model: Model, numbers: Vector) -> Vector:
    """A new vector of the numbers of the model's pairs, from an array by state and action or from such a vector."""
    return numbers.copy() if numbers.ndim == 1 else numbers[places_of(model)]


def named(rewards: Any, default: str) -> dict[str, Any]:
    """One reward or several, as a dict by name."""
    if has_names(rewards):
        return {str(name): reward for name, reward in rewards.items()}
    return {} if rewards is None else {default: rewards}


def joined(rewards: dict[str, Any], costs: dict[str, Any]) -> dict[str, Any]:
    """Named rewards and named costs as one dict."""
    if both := rewards.keys() & costs.keys():
        raise ModelError(f"{both.pop()!r} names both a reward and a cost.")
    return rewards | costs


def named_as_before(model: Model, R: Any, costs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Numbers without a name keep that of the one reward, or cost, that they replace. No cost becomes a reward."""
    old_rewards = [name for name, reward in model.rewards.items() if not reward.is_cost]
    old_costs = [name for name, reward in model.rewards.items() if reward.is_cost]
    if R is not None and not has_names(R) and costs is None and old_costs and not old_rewards:
        raise ModelError("the model has costs. Pass the new ones as costs=, or name a reward, as in {'profit': R}.")
    rewards = named(R, old_rewards[0] if len(old_rewards) == 1 else "reward")
    for name in rewards.keys() & old_costs:
        raise ModelError(f"{name!r} is a cost. Pass it in costs=, or give the reward another name.")
    return rewards, named(costs, old_costs[0] if len(old_costs) == 1 else "cost")


def has_names(rewards: Any) -> bool:
    """A dict of numbers goes by state. A dict of anything else goes by the reward's name."""
    return isinstance(rewards, Mapping) and not any(isinstance(reward, Real) for reward in rewards.values())


def _earned(model: Model, numbers: Vector, pairs: Index | None, name: str) -> Vector:
    """The numbers of these pairs, or of all, once they are known to be finite, with 0 in terminal states."""
    states = model.dynamics.pair_state if pairs is None else model.dynamics.pair_state[pairs]
    numbers[model.terminal[states]] = 0
    if not are_finite(frozen(numbers)):
        first = int(np.isfinite(numbers).argmin())
        action = model.action_of(first if pairs is None else pairs[first])
        place = f"state {model.states[states[first]]!r}" + ("" if action is None else f", action {action!r}")
        raise ModelError(f"the {name} of {place} is {numbers[first]}. To leave an action out, build the model anew.")
    return numbers


def _is_numbered(series: Any, labels: Labels) -> bool:
    """Whether a pandas Series has only its default index, which then names nothing."""
    return is_pandas_series(series) and _positions(series.index, labels, "") is None


def without_frames(array: Any, states: Labels | None) -> tuple[Any, Labels | None]:
    """Square pandas frames as arrays whose rows and columns both follow `states`, or else the first frame's index."""
    parts = (
        list(array.values()) if isinstance(array, Mapping) else array if isinstance(array, list | tuple) else [array]
    )
    frames = list(filter(is_pandas_frame, parts))
    if not frames or any(frame.shape[0] != frame.shape[1] for frame in frames):
        return array, states
    if states is None:
        first = frames[0]
        states = Labels(first.columns if Labels(first.index) == range(len(first)) else first.index)
    aligned = [_aligned(part, states, states, "a frame") if is_pandas_frame(part) else part for part in parts]
    return aligned[0] if is_pandas_frame(array) else aligned, states


def _aligned(frame: Any, down: Labels, across: Labels, what: str) -> Any:
    rows, columns = _positions(frame.index, down, what), _positions(frame.columns, across, what)
    return frame.to_numpy()[slice(None) if rows is None else rows][:, slice(None) if columns is None else columns]


def _positions(index: Any, labels: Labels, what: str) -> Any:
    """Where a pandas index has each label, or None for an index that only counts its rows."""
    names = Labels(index)
    if len(names) == len(labels) and set(names) == set(labels):
        return names.indices(labels)
    # A frame that was read from a file has its numbers as text in the header only.
    spelled, wanted = Labels(spellings(names)), spellings(labels)
    if sorted(spelled) == sorted(set(wanted)):
        return spelled.indices(wanted)
    if names == range(len(names)):
        return None
    raise ModelError(f"{what or 'a Series'} has the labels {names}, but the {labels.kind}s are {labels}.")
