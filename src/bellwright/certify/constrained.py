"""Bounds for a problem with budgets: maximise `total[0]` over the policies with `total[i] >= needs[i]`.

For any prices of 0 or more, such a policy has `total[0] <= total[0] + sum of prices * (totals - needs)`. The right side
is the value of one plain problem less a constant, so that problem's upper bound is one for every policy within the
budgets, however it randomises or remembers. That is weak Lagrangian duality. With no weight on `total[0]`, a bound
below 0 proves that there is no such policy.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bellwright.certify.interval import Interval
from bellwright.model import Dynamics
from bellwright.operators.cpu.transposed import ROUNDINGS
from bellwright.runtime.arrays import Vector
from bellwright.runtime.rounding import SMALLEST_NORMAL, padded, roundings


def raised(rewards: Vector) -> Vector:
    """Each row, raised by more than a sum of the rows with weights of 0 or more can round down."""
    higher: Vector = rewards + roundings(len(rewards) + 4) * np.abs(rewards)
    return higher


def sum_above(weights: Vector, rewards: Vector, errors: Vector) -> Vector:
    """A sum of the rows of `rewards`, rounded upwards. Each weight is 0 or more, and off by its error at most."""
    slack = padded(errors + roundings(len(weights) + 4) * weights)
    total: Vector = np.einsum("i,ij->j", weights, rewards) + np.einsum("i,ij->j", slack, np.abs(rewards))
    return total


def lagrangian_bound(priced_upper: float, prices: Vector, needs: Vector) -> float:
    """From an upper bound on the best value of the priced rewards, rounded upwards."""
    if not (prices >= 0).all():
        return np.inf
    needed = prices * needs
    rounding = roundings(len(needs) + 4) * (abs(priced_upper) + np.abs(needed).sum())
    underflow = np.count_nonzero(prices) * SMALLEST_NORMAL
    return float(priced_upper - needed.sum() + (rounding + underflow))


def compounded(discounts: Vector) -> tuple[Vector, Vector]:
    """The weight of each step and of the end, and how far each may be off, even once it is added to a price."""
    weights = np.cumprod(np.append(1.0, discounts))
    errors = roundings(1) * (4 + np.arange(len(weights))) * weights
    underflow = 0.0
    for step, discount in enumerate(discounts.tolist(), 1):  # later growth magnifies what has been lost
        underflow = discount * underflow + (SMALLEST_NORMAL if discount and weights[step] < SMALLEST_NORMAL else 0.0)
        errors[step] += underflow
    return weights, errors


def spending_by_step(amounts: Vector, sizes: Vector, steps: Sequence[Dynamics], largest: float) -> Interval:
    """Bounds on what each step spends, from the sums of the computed flow times each amount and times its size.

    `largest` is the greatest size of any amount. No flow is negative, so its relative errors only add up.
    """
    counts = {dynamics: _flow_roundings(dynamics) for dynamics in set(steps)}
    carried = np.cumsum([counts[dynamics] for dynamics in steps])
    # Scaling the start to sum to 1 takes a rounding for each state, and a step's sum one for each pair.
    own = np.array([dynamics.n_states + dynamics.n_pairs + 4 for dynamics in steps])
    error = roundings(1) * (carried + own) * sizes + SMALLEST_NORMAL * (1 + largest)
    return Interval(amounts - error, amounts + error)


def _flow_roundings(dynamics: Dynamics) -> int:
    """In splitting a distribution among actions, whose weights miss 1 by their own rounding, and moving it on."""
    actions = int(np.diff(dynamics.first_pair).max())
    sharing = 0 if dynamics.shared_row is None else int(np.bincount(dynamics.shared_row).max())
    return 2 * actions + sharing + ROUNDINGS + 4
