"""Where a policy spends its time, closely enough to add up rewards by."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from bellwright.chains import visits
from bellwright.linear.krylov import bicgstab
from bellwright.model import Dynamics, Model, Policy, Schedule
from bellwright.operators.cpu.space import HostSpace
from bellwright.runtime.arrays import Vector

if TYPE_CHECKING:
    from scipy.sparse import csc_array

PROVEN_ENTRIES = 30_000  # in a smaller chain, `visits` and its proofs take no time
KRYLOV_STEPS = 30  # between two looks at the true errors
SLOW = 0.02  # a chain in which these steps leave more of the errors than this is better left to `visits`


def runs_of(policy: Policy, n_steps: int) -> Iterator[tuple[range, Policy]]:
    """Each stretch of steps with one policy: all of them, unless this is a schedule."""
    return policy.runs() if isinstance(policy, Schedule) else iter([(range(n_steps), policy)])


def arrivals(dynamics: Dynamics) -> csc_array:
    """The matrix that takes the mass on each row to the states that it leads to. It shares the model's memory."""
    from scipy.sparse import csc_array

    offsets, successors, probabilities = dynamics.rows
    return csc_array((probabilities, successors, offsets), (dynamics.n_states, dynamics.rows.n_rows))


def visit_counts(chain: Model, start: Vector, discount: float, rewards: Sequence[Vector], accuracy: float) -> Vector:
    """The expected discounted visits to each state, such that each reward's total is off by that share at most.

    `visits` proves the digits of every count, however tiny, which on a large chain can take dozens of solves. Here the
    errors of all counts add up to at most those of the balance equations over `1 - discount`, and that is enough.
    """
    dynamics = chain.dynamics
    if discount == 1 or len(dynamics.rows.successors) + chain.n_states <= PROVEN_ENTRIES:
        return visits(chain, start, discount=discount).values
    matrix, sizes = arrivals(dynamics), [np.abs(reward) for reward in rewards if reward.any()]

    def net_outflow(mass: Vector) -> Vector:
        on_rows = mass if dynamics.shared_row is None else np.bincount(dynamics.shared_row, mass, matrix.shape[1])
        return mass - discount * (matrix @ on_rows)  # type: ignore[no-any-return]

    counts, space = start / (1 - discount), HostSpace(chain.n_states)  # the right sum, which is slowest to find
    error = math.inf
    while True:
        allowed = accuracy * (1 - discount) * min((space.dot(counts, size) / size.max() for size in sizes), default=1)
        imbalance, before, last_error = start - net_outflow(counts), counts, error
        if (error := float(np.abs(imbalance).sum())) <= allowed:
            return np.maximum(counts, 0)
        if not error < SLOW * last_error:
            return visits(chain, start, discount=discount).values
        for correction, left in islice(bicgstab(space, net_outflow, lambda vector: vector, imbalance), KRYLOV_STEPS):
            counts = before + correction
            if np.abs(left).sum() <= allowed / 2:
                break
