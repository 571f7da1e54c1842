"""The stationary distribution of each recurrent class, by the quickest method that proves its accuracy."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bellwright.certify.tolerance import RELATIVE_WIDTH
from bellwright.chains.balance import Balance
from bellwright.chains.enclosure import Enclosure
from bellwright.chains.results import ENDLESS, first_accurate
from bellwright.chains.small import solve_small_classes
from bellwright.chains.structure import Classes, restricted
from bellwright.chains.trees import by_detailed_balance
from bellwright.linear.elimination import SWEEPS, factorize, plan_elimination
from bellwright.model import Rows
from bellwright.runtime.arrays import Mask, Vector, positions, sums_by

PATIENT_DISCOUNT = 1 - 1e-15  # sees where a chain lingers, and yet no number of steps can overflow
ROOTS = 3  # a guess, where the chain lingers, and the likeliest state
RARE = RELATIVE_WIDTH / ENDLESS  # a width that not even a return time notices


def stationary_probabilities(found: Classes, wanted: Mask) -> Enclosure:
    """Each state's probability within its class, for the `wanted` classes, which are recurrent. Elsewhere it is 0."""
    result, is_left = solve_small_classes(found, wanted)
    for number in positions(is_left):
        states = found.members(number)
        result.put(states, first_accurate(_attempts(restricted(found.rows, states)), len(states)).capped())
    return result


def _attempts(rows: Rows) -> Iterator[Enclosure | None]:
    yield by_detailed_balance(rows)
    balance = Balance(rows)
    yield balance.by_sweeps()
    yield _by_elimination(rows, SWEEPS, balance.flows)
    yield from balance.by_slower_methods()
    yield _by_elimination(rows, np.inf, balance.flows)


def _by_elimination(rows: Rows, sweeps: float, guess: Vector) -> Enclosure | None:
    """Count the visits to each state between two visits to a root.

    A root that is hardly ever visited makes the counts overflow, or their error swamp the rare states. The next root is
    then where the chain lingers longest, or the likeliest state if the counts tell it.
    """
    n, root, result = rows.n_rows, guess.argmax(), None
    for _ in range(ROOTS):
        is_root = np.arange(n) == root
        if (plan := plan_elimination(rows, is_root, sweeps)) is None:
            break
        if (factors := factorize(plan, rows)) is None:
            factors = factorize(plan, rows, PATIENT_DISCOUNT)
            assert factors is not None
            visits = factors.solve_transposed(np.ones(n)) * ~is_root
        else:
            _, successors, probabilities = rows.take(np.array([root]))
            visits = factors.solve_transposed(sums_by(successors, probabilities, n))
            # Rounding in the root's row is all in `bincount`: the row's scale cancels when the counts are normalised.
            counted = Enclosure.around(visits, factors.error(visits, transposed=True)).rounded(len(successors))
            result = counted.normalized()
            if result.looseness(RARE) <= RELATIVE_WIDTH:
                break
        del factors  # two at once could exhaust the memory
        root, tried = visits.argmax(), root
        if root == tried:
            break
    return result
