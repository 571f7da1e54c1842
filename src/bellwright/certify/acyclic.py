"""Backward induction where no state can be left and entered again. docs/undiscounted-proofs.md has the argument.

One pass over the model's own rows finds the values and their bounds. It trusts no order, and needs none.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.certify.equation import InputError
from bellwright.certify.interval import Certificate, Interval
from bellwright.certify.shortest_path import Outward, pair_bounds
from bellwright.certify.tolerance import LARGEST_VALUE
from bellwright.model.dynamics import ONE, Dynamics
from bellwright.runtime.arrays import Index, Mask, Vector, frozen
from bellwright.runtime.jit import helper, kernel

_ALL_PAIRS: Mask = np.empty(0, np.bool_)
_LAST_FIRST: Index = np.empty(0, np.int32)


class Induction(NamedTuple):
    """Gather the most reward before a state whose value is known. Infinite values must all have one sign."""

    dynamics: Dynamics
    rewards: Vector | None  # None if steps earn exactly nothing
    error: InputError
    is_open: Mask  # the states to solve for
    known: Vector  # the value of each other state
    idling: float  # what it is worth to stay put for ever at no reward
    kept: Mask = _ALL_PAIRS  # the pairs that may be taken
    order: Index = _LAST_FIRST  # of the states: it is quickest if successors come first
    descents: float = np.inf  # it gives up once more states than this had to wait for a successor


def by_backward_induction(induction: Induction) -> Certificate | None:
    """None if the open states have a cycle, or one may stay put and gain. The other states get their first pairs."""
    dynamics, rewards, error, is_open, known, idling, kept, order, descents = induction
    if (terms := Outward.of(dynamics, rewards, error)) is None:
        return None
    lower, upper, choice = np.where(is_open, np.nan, known), known.copy(), dynamics.first_pair[:-1].copy()
    if not _induce(terms, frozen(kept), float(idling), frozen(order), float(descents), lower, upper, choice):
        return None
    return Certificate(Interval(lower, upper), choice)


@kernel
def _induce(
    terms: Outward,
    kept: Mask,
    idling: float,
    order: Index,
    descents: float,
    lower: Vector,
    upper: Vector,
    choice: Index,
) -> bool:
    """A depth-first search, in which `lower` is NaN until a state is done.

    Without an order it begins at the last state, since models are mostly numbered as they were found.
    """
    first_pair, rows = terms.first_pair, terms.rows
    stack, is_entered = np.empty(len(rows.successors) + 1, np.int32), np.zeros(len(lower), np.bool_)
    for i in range(len(lower)):
        stack[0], depth = order[i] if len(order) else len(lower) - 1 - i, 1
        while depth:
            state = np.uint64(np.uint32(stack[np.uint64(depth - 1)]))
            if not np.isnan(lower[state]) or _back_up(terms, kept, idling, state, lower, upper, choice):
                depth -= 1
                continue
            if is_entered[state] or descents < 1:
                return False
            is_entered[state], descents = True, descents - 1
            for pair in range(np.uint64(first_pair[state]), np.uint64(first_pair[state + ONE])):
                if not len(kept) or kept[pair]:
                    for k in range(np.uint64(rows.offsets[pair]), np.uint64(rows.offsets[np.uint64(pair) + ONE])):
                        end = np.uint32(rows.successors[k])
                        stack[np.uint64(depth)] = end
                        depth += int(np.isnan(lower[end]) & (end != state))
    return not (len(order) and np.isnan(lower).any())


@helper
def _back_up(
    terms: Outward, kept: Mask, idling: float, state: np.uint64, lower: Vector, upper: Vector, choice: Index
) -> bool:
    """Give the state its bounds and its pair, unless those of some pair cannot be had."""
    best_low, best_high, chosen = -np.inf, -np.inf, np.uint64(choice[state])
    for pair in range(np.uint64(terms.first_pair[state]), np.uint64(terms.first_pair[state + ONE])):
        if not len(kept) or kept[pair]:
            low, high = _worth(terms, idling, state, np.uint64(pair), lower, upper)
            if np.isnan(low):
                return False
            chosen = np.uint64(pair) if low > best_low else chosen
            best_low, best_high = max(best_low, low), max(best_high, high)
    lower[state], upper[state], choice[state] = best_low, best_high, chosen
    return True


@helper
def _worth(
    terms: Outward, idling: float, state: np.uint64, pair: np.uint64, lower: Vector, upper: Vector
) -> tuple[float, float]:
    """Bounds on what a pair earns if it is repeated until it leaves its state, or NaN."""
    rows, reward = terms.rows, terms.rewards[pair] if len(terms.rewards) else 0.0
    error = terms.reward_errors[pair] if len(terms.reward_errors) else 0.0
    is_free = reward == 0 and error == 0
    first, last = np.uint64(rows.offsets[pair]), np.uint64(rows.offsets[pair + ONE])
    end = np.uint32(rows.successors[first])
    if is_free and last == first + ONE and end != state:  # most rows of a protocol
        return lower[end], upper[end]
    least, most = np.inf, -np.inf  # of the successors
    for k in range(first, last):
        end = np.uint32(rows.successors[k])
        if end != state:
            if np.isnan(lower[end]):
                return np.nan, np.nan
            least, most = min(least, lower[end]), max(most, upper[end])
    if least > most:  # it has none
        staying = idling if is_free or idling == np.inf else -np.inf if reward < -error else np.nan
        return staying, staying
    if is_free and least == most:
        return least, most
    if least == -np.inf or most == np.inf:
        infinity = least if least == -np.inf else most
        return infinity, infinity
    low, high, _ = pair_bounds(terms, state, pair, lower, upper)
    if not (abs(low) < LARGEST_VALUE and abs(high) < LARGEST_VALUE):
        return np.nan, np.nan
    return (max(low, least), min(high, most)) if is_free else (low, high)
