"""A model from arrays of probabilities and rewards."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypeGuard, overload

import numpy as np

from bellwright.model import NO_ACTION, Draft, Labels, Model, ModelError
from bellwright.model.batch import Batch
from bellwright.model.inputs import as_numpy
from bellwright.model.layout import SQUARE, Layout, joined, named, without_frames
from bellwright.model.stack import ACTION_FIRST, Axes, Stack, gathered, parse_axes, shape_of
from bellwright.runtime.arrays import Mask
from bellwright.sources.convert import assemble_summed

DrawAxes = Literal["draw,state,next", "draw,state,action,next", "draw,action,state,next"]


@overload
def from_arrays(P: Any, R: Any = None, *, axes: DrawAxes, **options: Any) -> Batch: ...
@overload
def from_arrays(P: Any, R: Any = None, *, axes: str | None = None, **options: Any) -> Model: ...
def from_arrays(  # type: ignore[misc]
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
) -> Model | Batch:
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

    With `axes="draw,state,action,next"` or `"draw,state,next"` the result is a `Batch`, with a model for each draw.
    `P`, each reward and cost, and `start` then have the draw as their first axis, or lack it and are shared.

    With `copy=False` the model may keep the memory of `P`, which must then never change.

    >>> from_arrays([[[0.9, 0.1], [0, 1]], [[1, 0], [1, 0]], [[0, 1], [0, 1]]], costs=[0, 5])
    <Model: a decision process of 2 states, 3 actions, 6 pairs, 7 transitions; cost>
    """
    if has_draws(axes):
        from bellwright.sources.draws import from_draws

        shared = {"states": states, "actions": actions, "available": available, "terminal": terminal, "sets": sets}
        return from_draws(partial(from_arrays, copy=copy), shared, P, R, costs, start, axes=axes, normalize=normalize)
    order = None if axes is None else parse_axes(axes)
    draft, read_as = draft_of(P, R, costs, order=order, states=states, actions=actions, available=available, copy=copy)
    draft = replace(draft, terminal=terminal, start=start, sets=sets or {})
    return replace(assemble_summed(draft, normalize), axes=read_as)


def has_draws(axes: object) -> TypeGuard[str]:
    return axes is not None and "draw" in str(axes).lower()


def draft_of(
    P: Any,
    R: Any,
    costs: Any,
    *,
    order: Axes | None,
    states: Iterable[Hashable] | None,
    actions: Iterable[Hashable] | None,
    available: Any,
    copy: bool,
) -> tuple[Draft, Axes | None]:
    """What the arrays say, and the axes that they were read by."""
    if isinstance(P, Mapping):
        actions, order = list(P if actions is None else actions), order or ACTION_FIRST
        if set(actions) != set(P):
            raise ModelError(f"P has matrices for the actions {list(P)}, not for {actions}.")
        P = {action: P[action] for action in actions}
    P, states = without_frames(P, None if states is None else Labels(states))
    array = gathered(P, "P")
    stack, is_chain = Stack.of(array, order, "P"), len(shape_of(array)) == 2 and actions is None
    state_labels = Labels.checked(states, stack.n_states)
    action_labels = Labels.checked(actions, 0 if is_chain else stack.n_actions, "action")

    named_rewards, named_costs = named(R, "reward"), named(costs, "cost")
    layout = Layout(state_labels, action_labels, stack.axes if len(shape_of(array)) == 3 else SQUARE)
    rewards = {name: layout.rewards(given, f"the {name}") for name, given in joined(named_rewards, named_costs).items()}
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
        form="array",
    )
    return draft, layout.axes


def _offered(available: Any, stack: Stack) -> Mask:
    shape = (stack.n_states, stack.n_actions)
    offered = np.ones(shape, np.bool_) if available is None else as_numpy(available, "available").astype(np.bool_)
    if offered.shape != shape:
        raise ModelError(f"available needs a flag for each state and action, shape {shape}, not {offered.shape}.")
    return offered
