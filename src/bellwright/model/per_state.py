"""The ways in which a user can give a number or a flag for each state."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from bellwright.model.errors import ModelError
from bellwright.model.inputs import as_numpy, is_array, is_keyed, on_host
from bellwright.model.labels import Labels
from bellwright.model.sums import NEGATIVE_ROUNDING, is_rounded_distribution
from bellwright.runtime.arrays import Mask, Vector, frozen, mask_of


def numbers_over(states: Labels, given: Any, what: str) -> Vector:
    """Finite numbers from an array in the order of the states, or from a dict or Series (0 where left out)."""
    try:
        if is_keyed(given):
            given = dict(given.items())
            numbers = np.zeros(len(states))
            numbers[states.indices(given)] = list(map(on_host, given.values()))
        else:
            numbers = as_numpy(given, "it").astype(np.float64)
    except ModelError as error:
        raise ModelError(f"{what}: {error}") from None
    except (TypeError, ValueError) as error:
        raise ModelError(f"{what} must give one number for each state: {error}") from None
    if numbers.shape != (len(states),):
        raise ModelError(f"{what} must give one number for each of {len(states)} states, not shape {numbers.shape}.")
    if not (finite := np.isfinite(numbers)).all():
        first = int(finite.argmin())
        raise ModelError(f"{what} must be finite, not {numbers[first]} for state {states[first]!r}.")
    return numbers


def distribution_over(states: Labels, given: Any, what: str = "the start") -> Vector:
    """A distribution from one state, or from probabilities or head counts in any form that `numbers_over` takes."""
    given = on_host(given)
    if given in states or isinstance(given, str) or not isinstance(given, Iterable):
        given = {given: 1.0}
    weights = numbers_over(states, given, what)
    if weights.min() < -NEGATIVE_ROUNDING:
        raise ModelError(f"{what} gives state {states[int(weights.argmin())]!r} the probability {weights.min():g}.")
    weights = np.maximum(weights, 0)
    if not is_rounded_distribution(weights) and not _are_amounts(states, given, weights):
        raise ModelError(f"the probabilities of {what} sum to {weights.sum():.7g}, not 1.")
    weights /= weights.sum()
    return frozen(weights)


def head_count(states: Labels, given: Any) -> float:
    """The sum of the head counts that `distribution_over` has taken, or 1 if it was given none."""
    given = on_host(given)
    if given in states or isinstance(given, str) or not isinstance(given, Iterable):
        return 1.0
    weights = np.maximum(numbers_over(states, given, "the start"), 0)
    return 1.0 if is_rounded_distribution(weights) else float(weights.sum())


def _are_amounts(states: Labels, given: Any, weights: Vector) -> bool:
    """Whether these are head counts or the like, and neither faulty probabilities nor a list of all the states."""
    if not 0 < weights.sum() < np.inf or (not is_keyed(given) and set(weights.tolist()) == set(states)):
        return False
    return bool(weights.max() >= 2 or (weights == np.rint(weights)).all())


def mask_over(states: Labels, given: Any, sets: Mapping[str, Mask] | None = None) -> Mask:
    """A mask from the name of one of `sets`, a mask, a state or a collection of states."""
    given = on_host(given)
    if isinstance(given, str) and sets:
        if given in sets:
            return sets[given]
        if given not in states:
            names = ", ".join(map(repr, sets))
            raise ModelError(f"there is no set or state {given!r}.{states.suggestion(given)} The sets are {names}.")
    if given in states or isinstance(given, str) or not isinstance(given, Iterable):
        given = {given} if isinstance(given, bool | np.bool_) else [given]
    is_set, given = isinstance(given, Set), np.asarray(given) if is_array(given) else list(given)
    if len(given) and isinstance(given[0], bool | np.bool_) and not (is_set or _are_states(states, given)):
        if np.shape(given) != (len(states),):
            raise ModelError(f"a mask needs one flag for each of {len(states)} states, not shape {np.shape(given)}.")
        return frozen(np.array(given, np.bool_))
    return frozen(mask_of(states.indices(given), len(states)))


def _are_states(states: Labels, flags: Any) -> bool:
    """Whether a list of True and False names states that are themselves called so."""
    if not isinstance(flags, list) or not all(flag in states and states[states.find(flag)] is flag for flag in flags):
        return False
    if len(flags) == len(states):
        raise ModelError(f"{flags} could be a mask or a list of states. Give a mask as an array, or states as a set.")
    return True
