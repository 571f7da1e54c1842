"""Where a policy spends its time, closely enough to add up rewards by."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from bellwright.chains import visits
from bellwright.linear.solver import ChainSolver
from bellwright.linear.systems import Visits
from bellwright.model import Model, Policy, Schedule
from bellwright.operators.cpu import CpuBellman
from bellwright.runtime.arrays import Vector

PROVEN_ENTRIES = 30_000  # in a smaller chain, `visits` and its proofs take no time
FIRST_RESIDUAL = 1e-4  # enough to tell the size of each reward's total, on which the accuracy needed depends


def runs_of(policy: Policy, n_steps: int) -> Iterator[tuple[range, Policy]]:
    """Each stretch of steps with one policy: all of them, unless this is a schedule."""
    return policy.runs() if isinstance(policy, Schedule) else iter([(range(n_steps), policy)])


def visit_counts(chain: Model, start: Vector, discount: float, rewards: Sequence[Vector], accuracy: float) -> Vector:
    """The expected discounted visits to each state, such that each reward's total is off by that share at most.

    `visits` proves the digits of every count, however tiny, which on a large chain can take dozens of solves. Here the
    errors of all counts add up to at most those of the balance equations over `1 - discount`, and that is enough.
    """
    dynamics = chain.dynamics
    if discount == 1 or len(dynamics.rows.successors) + chain.n_states <= PROVEN_ENTRIES:
        return visits(chain, start, discount=discount).values
    sizes = [np.abs(reward) for reward in rewards if reward.any()]

    def allowed(counts: Vector) -> float:
        least = min((float((counts * size).sum() / size.max()) for size in sizes), default=1.0)
        return accuracy * (1 - discount) * least

    system, solver = Visits(CpuBellman(dynamics, start, discount), start), ChainSolver()
    counts, goal = system.guess(), FIRST_RESIDUAL
    while True:
        sweep = solver.solve_system(system, counts, goal)
        counts, error = np.maximum(sweep.image, 0), max(system.error(sweep), system.floor(sweep))
        if error <= allowed(counts):
            return counts
        if not error <= goal:
            return visits(chain, start, discount=discount).values
        goal = min(goal, allowed(counts)) / 2
