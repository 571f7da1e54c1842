"""A model written as Python functions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, KeysView, Mapping, Sequence, ValuesView
from enum import EnumType
from numbers import Real
from typing import Any

import numpy as np

from bellwright.model import Grid, Model, ModelError
from bellwright.model.exogenous import Exogenous
from bellwright.model.sums import ROUNDING_MISS
from bellwright.runtime.arrays import Vector
from bellwright.sources.function.functions import UNNAMED, Functions
from bellwright.sources.function.interpreter import UNHASHABLE, is_hashable
from bellwright.sources.function.recipe import Recipe, snapshot

MAX_STATES = 2_000_000  # a model that never ends gets this far in seconds, before it fills the memory


def from_function(
    start: Any,
    actions: Callable[..., Iterable[Any]] | Iterable[Any] | None,
    step: Callable[..., Iterable[Any]],
    *,
    after: Callable[..., tuple[Any, Any]] | None = None,
    vectorized: bool = False,
    exogenous: Mapping[str, Any] | None = None,
    rates: bool = False,
    per_time: Callable[..., float] | Mapping[str, Callable[..., float]] | None = None,
    costs: bool | str | Collection[str] = False,
    sets: Mapping[str, Any] | None = None,
    parameters: Any = None,
    normalize: bool = False,
    max_states: int = MAX_STATES,
    compile: bool | None = None,
    store: bool | None = None,
) -> Model:
    """A model of the states that can be reached from `start`, in the order in which they are found.

    `start` is a state, a list, range or iterator of equally likely states, a dict of probabilities, or a `Grid` of all
    the states. States and actions are anything hashable, such as numbers, text, tuples or frozen dataclasses.

    `actions(state)` gives the actions of a state, and none where the process ends. A list serves for every state.
    `step(state, action)` yields `(probability, next state, reward)`; with `costs=True` the last is a cost. For a chain
    or a reward process, `actions` is None and `step(state)` takes no action. The reward may be left out, or be a dict
    of named rewards, of which `costs` then names those that are costs.

    For a large model, `after(state, action)` returns `(state after the decision, reward)`, and `step` then takes only
    that state. Its outcomes are stored once, however many pairs lead there. With `vectorized=True`, `after` gets all of
    a state's actions as one array, and returns arrays.

    On a `Grid`, `exogenous={"income": Q}` moves that part by the matrix `Q` after each step, whatever else happens.
    `step` leaves the part as it is.

    With `rates=True` the model is in continuous time: `step` yields `(rate, next state, reward)`, whose reward is paid
    once whenever that happens. `per_time(state, action)` gives what accrues per unit of time, or is a dict of such
    functions by name. In a chain it takes no action.

    `sets` names lists of states or tests of a state, such as `{"empty": lambda stock: stock == 0}`. `normalize` takes
    the probabilities as weights. Repeated outcomes add up, and one of probability 0 is ignored. A copy of any
    `parameters` is passed to each function as its last argument, and `model.with_parameters` tries others.

    The functions are compiled, and run on all cores, once the search proves long enough to repay that. `compile=False`
    forbids it, and `compile=True` insists. They must be deterministic. Where the rows would not fit in memory, or
    storing them would not pay, the model keeps none and calls the functions again. `store=True` or `False` insists.

    Raises `ModelError` for a faulty outcome, when more than `max_states` states can be reached, or when rows that
    must be stored would not fit. An error in one of your functions keeps its type, and gains a note with the arguments
    of the call.

    >>> def step(stock, order):
    ...     for demand, probability in enumerate([0.3, 0.5, 0.2]):
    ...         sold = min(stock + order, demand)
    ...         yield probability, stock + order - sold, 5 * sold - 2 * order
    >>> from_function(0, lambda stock: range(4 - stock), step)
    <Model: a decision process of 4 states, 4 actions, 10 pairs, 26 transitions; reward>
    """
    if vectorized and after is None:
        raise ModelError("vectorized=True applies to after=, the function that gives the state after the decision.")
    if after is not None and actions is None:
        raise ModelError("after= gives the state after a decision, so it needs actions.")
    if rates and (after is not None or normalize):
        raise ModelError("rates=True goes with neither after= nor normalize=True, which are for probabilities.")
    accruals = dict(per_time) if isinstance(per_time, Mapping) else {} if per_time is None else {UNNAMED: per_time}
    if accruals and not (rates and all(map(callable, accruals.values()))):
        raise ModelError("per_time must be a function or a dict of functions, and needs rates=True.")
    if not callable(step):
        raise ModelError(f"step must be a function that yields (probability, next state, reward), not {step!r}.")
    if not isinstance(sets, Mapping | None):
        raise ModelError(f"sets must be a dict that names each set, such as {{'goal': [...]}}, not {sets!r}.")
    for name, choice in ("compile", compile), ("store", store):
        if choice not in (None, True, False):
            raise ModelError(f"{name} must be True, False or None, not {choice!r}.")
    grid = start if isinstance(start, Grid) else None
    moves = Exogenous.of(grid, exogenous, normalize=normalize)
    if rates and (moves or not (store is None or store)):
        raise ModelError("rates=True goes with neither exogenous= nor store=False, which are for models in steps.")
    functions = Functions(
        actions=_as_function(actions),
        step=step,
        after=after,
        last_arguments=() if parameters is None else (snapshot(parameters),),
        grid=grid,
        vectorized=vectorized,
        normalize=normalize,
        rates=bool(rates),
        exogenous=moves,
    )
    first, weights = (start, None) if isinstance(start, Grid) else _weighted(start)
    recipe = Recipe(
        functions=functions,
        first=first,
        weights=weights,
        costs=(costs,) if isinstance(costs, str) else tuple(costs) if isinstance(costs, Iterable) else bool(costs),
        sets={name: list(given) if isinstance(given, Iterator) else given for name, given in (sets or {}).items()},
        per_time=accruals,
        max_states=max_states,
        compile=None if compile is None else bool(compile),
        store=True if rates else None if store is None else bool(store),
    )
    return recipe.build()


def _as_function(actions: Any) -> Callable[..., Iterable[Any]] | None:
    if actions is None or (callable(actions) and not isinstance(actions, EnumType)):
        return actions
    if isinstance(actions, str) or not isinstance(actions, Iterable):
        raise ModelError(f"actions must be a function of the state, a list of actions or None, not {actions!r}.")
    if isinstance(actions, Mapping):
        raise ModelError(
            "actions is a dict. Pass actions.get for the actions of each state, or list(actions) for its keys."
        )
    everywhere = actions.copy() if isinstance(actions, np.ndarray) else list(actions)

    def same_actions(state: Any, parameters: Any = None) -> Iterable[Any]:
        return everywhere

    return same_actions


def _weighted(start: Any) -> tuple[Sequence[Any], Vector | None]:
    """The distinct states of a start, and their probabilities unless those are equal."""
    if isinstance(start, range) and start:
        return start, None
    if isinstance(start, Mapping):
        for state, probability in start.items():
            if not (isinstance(probability, float | Real) and 0 <= float(probability) <= 1 + ROUNDING_MISS):
                raise ModelError(
                    f"the start gives {state!r} the probability {probability!r}. A dict is read as a distribution; "
                    "a state with several parts is a tuple or a @dataclass(frozen=True)."
                )
        states = list(start)
    elif isinstance(start, list | range | set | np.ndarray | Iterator | KeysView | ValuesView | EnumType):
        states = start.tolist() if isinstance(start, np.ndarray) else list(start)
    else:
        states = [start]
    if not states:
        raise ModelError("the start is empty, and a model needs at least one state.")
    if isinstance(start, Mapping):
        return states, np.array(list(start.values()), np.float64)
    try:
        counts = Counter(states)
    except TypeError:
        raise ModelError(f"the start {next(one for one in states if not is_hashable(one))!r} {UNHASHABLE}.") from None
    return list(counts), None if len(counts) == len(states) else np.array(list(counts.values())) / len(states)
