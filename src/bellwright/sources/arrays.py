"""A model from arrays of probabilities and rewards."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from bellwright.model import NO_ACTION, Draft, Labels, Model, ModelError
from bellwright.model.inputs import as_numpy, is_keyed, is_pandas_frame, is_pandas_series, is_sparse
from bellwright.model.per_state import numbers_over
from bellwright.model.spelling import spellings
from bellwright.runtime.arrays import Mask, Vector
from bellwright.sources.convert import assemble_summed, checked, joined
from bellwright.sources.stack import ACTION_FIRST, Stack, gathered, parse_axes, shape_of


def from_arrays(
    P: Any,
    R: Any = None,
    *,
    axes: str | None = None,
    states: Iterable[Hashable] | None = None,
    actions: Iterable[Hashable] | None = None,
    costs: Any = None,
    available: Any = None,
    terminal: Any = (),
    start: Any = None,
    sets: Mapping[str, Any] | None = None,
    normalize: bool = False,
    copy: bool = True,
) -> Model:
    """A model from NumPy, SciPy sparse, pandas, torch or CuPy arrays, or of nested lists.

    `P` is a square matrix for a chain or a reward process. For a decision process it has three axes, or is a list or
    dict of one matrix per action. Where its shape does not tell the order of the axes, pass `axes="state,action,next"`
    or `"action,state,next"`.

    `R` has one reward per state, per pair as `R[state, action]`, or per transition, laid out like `P`. A dict of
    these gives several named rewards, and `costs` takes the same forms. An action is left out of a state where its
    reward is -inf, its cost is inf, or `available[state, action]` is false.

    `states` and `actions` give labels in place of numbers. `terminal` is a mask or states, which then earn nothing and
    stay put, and `sets` gives names to more of those. `start` is a state, a dict of probabilities or one for each
    state, or head counts in their place. `normalize=True` rescales rows that do not sum to 1, which are otherwise a
    `ModelError`. It does not rescale a matrix whose columns sum to 1.

    With `copy=False` the model may keep the memory of `P`, which must then never change.

    >>> from_arrays([[[0.9, 0.1], [0, 1]], [[1, 0], [1, 0]], [[0, 1], [0, 1]]], costs=[0, 5])
    <Model: a decision process of 2 states, 3 actions, 6 pairs, 7 transitions; cost>
    """
    order = None if axes is None else parse_axes(axes)
    if isinstance(P, Mapping):
        actions, order = list(P if actions is None else actions), order or ACTION_FIRST
        if set(actions) != set(P):
            raise ModelError(f"P has matrices for the actions {list(P)}, not for {actions}.")
        P = {action: P[action] for action in actions}
    P, states = _without_frames(P, None if states is None else Labels(states))
    array = gathered(P, "P")
    stack, is_chain = Stack.of(array, order, "P"), len(shape_of(array)) == 2 and actions is None
    state_labels = Labels.checked(states, stack.n_states)
    action_labels = Labels.checked(actions, 0 if is_chain else stack.n_actions, "action")

    named_rewards, named_costs = _named(R, "reward"), _named(costs, "cost")
    rewards = {
        name: _laid_out(given, f"the {name}", stack, len(shape_of(array)), state_labels, action_labels)
        for name, given in joined(named_rewards, named_costs).items()
    }
    offered = _offered(available, stack)
    for name, reward in rewards.items():
        if not isinstance(reward, Stack) and not is_chain:
            offered &= reward != (np.inf if name in named_costs else -np.inf)

    state, action = np.nonzero(offered)
    rows = stack.rows(state, action, copy)
    draft = Draft(
        states=state_labels,
        actions=action_labels,
        pair_state=state,
        pair_action=np.full(len(state), NO_ACTION) if is_chain else action,
        rows=rows,
        pair_rewards={name: r[offered] for name, r in rewards.items() if not isinstance(r, Stack)},
        entry_rewards={name: r.at(state, action, rows, name) for name, r in rewards.items() if isinstance(r, Stack)},
        costs=named_costs.keys(),
        terminal=terminal,
        start=start,
        sets=sets or {},
        form="array",
    )
    return assemble_summed(draft, normalize)


def _named(rewards: Any, default: str) -> dict[str, Any]:
    """A dict of numbers goes by state. A dict of anything else goes by the reward's name."""
    if isinstance(rewards, Mapping) and not any(isinstance(reward, Real) for reward in rewards.values()):
        return {str(name): reward for name, reward in rewards.items()}
    return {} if rewards is None else {default: rewards}


def _laid_out(given: Any, what: str, stack: Stack, n_axes: int, states: Labels, actions: Labels) -> Vector | Stack:
    """Rewards by state and action, or a stack of them by transition."""
    by_pair = (stack.n_states, stack.n_actions)
    if is_pandas_frame(given) and n_axes == 3:
        given = _aligned(given, states, actions, what)
    elif is_keyed(given) and not _is_numbered(given, states):
        given = numbers_over(states, given, what)
    array = gathered(_without_frames(given, states)[0], what)
    shape = shape_of(array)
    if len(shape) == n_axes and shape[-1] > 1:
        rewards = Stack.of(array, stack.axes, what)
        if (rewards.n_states, rewards.n_actions) == by_pair:
            return rewards
    elif len(shape) < 3 or shape == (1, stack.n_actions, 1) or shape == (stack.n_actions, 1, 1):
        numbers = checked(array, what).toarray() if is_sparse(array) else np.asarray(array)
        if shape in ((), by_pair[:1], (stack.n_states, 1)):
            return np.broadcast_to(numbers.reshape(-1, 1), by_pair)
        if shape == by_pair or (len(shape) == 3 and stack.n_states == 1):
            return numbers.reshape(by_pair)
        if shape == by_pair[::-1] and stack.axes == ACTION_FIRST:
            return numbers.T
    raise ModelError(
        f"{what} has shape {shape}, but needs {by_pair[:1]} for one per state, {by_pair} for one per state and "
        "action, or the shape of P for one per transition."
    )


def _offered(available: Any, stack: Stack) -> Mask:
    shape = (stack.n_states, stack.n_actions)
    offered = np.ones(shape, np.bool_) if available is None else as_numpy(available, "available").astype(np.bool_)
    if offered.shape != shape:
        raise ModelError(f"available needs a flag for each state and action, shape {shape}, not {offered.shape}.")
    return offered


def _is_numbered(series: Any, labels: Labels) -> bool:
    """Whether a pandas Series has only its default index, which then names nothing."""
    return is_pandas_series(series) and _positions(series.index, labels, "") is None


def _without_frames(array: Any, states: Labels | None) -> tuple[Any, Labels | None]:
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
