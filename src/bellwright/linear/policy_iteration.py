"""Howard's policy iteration, for any objective and any kind of number, and the rules that keep it from cycling."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from bellwright.operators import Space
from bellwright.runtime.arrays import Index, Vector

P = TypeVar("P")  # a policy
E = TypeVar("E")  # its evaluation


def policy_iteration(
    policy: P, evaluate: Callable[[P], E], improve: Callable[[P, E], P | None]
) -> Iterator[tuple[P, E]]:
    """Evaluate the policy, then improve it, until `improve` finds nothing better."""
    while True:
        evaluation = evaluate(policy)
        yield policy, evaluation
        improved = improve(policy, evaluation)
        if improved is None:
            return
        policy = improved


def keep_ties(
    choice: Index, greedy: Index, gain: Vector, noise: Vector | float, space: Space | None = None
) -> Index | None:
    """Take the greedy pairs where their `gain` over the incumbents is more than `noise`. None if that is nowhere.

    Without that margin, rounding makes policies alternate. Vectors that are spread over ranks need their `space`.
    """
    is_beaten: Index = gain > noise
    count = np.count_nonzero(is_beaten) if space is None else space.sum(is_beaten)
    return np.where(is_beaten, greedy, choice) if count else None


def never_twice(improve: Callable[[Index, E], Index | None]) -> Callable[[Index, E], Index | None]:
    """The same rule, but it ends at a policy that it has met before. Each rank would judge by its own part."""
    seen: set[int] = set()

    def improve_once(choice: Index, evaluation: E) -> Index | None:
        seen.add(hash(choice.tobytes()))
        improved = improve(choice, evaluation)
        return None if improved is None or hash(improved.tobytes()) in seen else improved

    return improve_once
