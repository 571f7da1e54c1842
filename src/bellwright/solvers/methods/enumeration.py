"""Trying every deterministic policy."""

from __future__ import annotations

import math
from itertools import pairwise, product

import numpy as np

from bellwright.linear.dense import DENSE_STATES, dense_matrix
from bellwright.linear.solver import ChainSolver
from bellwright.model import ModelError
from bellwright.operators import Operator
from bellwright.operators.cpu import CpuBellman
from bellwright.solvers.driver import Proposal, Proposals
from bellwright.solvers.methods.start import Start, on_host

MOST_POLICIES = 1_000_000
POLICIES_PER_ROUND = 10_000_000  # divided by the square of the states, so that a round stays short


def enumeration(operator: Operator, start: Start) -> Proposals:
    """Evaluate each policy. One is best in every state at once, so it is the one with the greatest sum of values."""
    bellman = on_host(operator, "enumeration")
    count, size = _count_policies(bellman), bellman.space.size
    start.techniques.add(f"{count:,} {'policy' if count == 1 else 'policies'}")
    solver, per_round = ChainSolver(start.techniques, start.limits), max(1, POLICIES_PER_ROUND // (size + 30) ** 2)
    best, best_choice, best_total = bellman.space.zeros(), None, -math.inf
    options = (range(*ends) for ends in pairwise(bellman.dynamics.first_pair.tolist()))
    for tried, pairs in enumerate(product(*options), 1):
        choice = np.array(pairs, np.int32)
        if size <= DENSE_STATES:  # copying the rows of each policy would cost as much again
            values = np.linalg.solve(dense_matrix(bellman, choice), bellman.rewards[choice]).astype(np.float64)
        else:
            values = solver.to_precision(bellman.fix(choice), best)
        if (total := values.sum()) > best_total:
            best, best_choice, best_total = values, choice, total
        if tried % per_round == 0 or tried == count:
            yield Proposal(bellman.backup(best), best_choice)


def _count_policies(bellman: CpuBellman) -> int:
    actions = np.diff(bellman.dynamics.first_pair)
    digits = float(np.log10(actions).sum())
    count = math.prod(actions[actions > 1].tolist()) if digits < 18 else None
    if count is None or count > MOST_POLICIES:
        shown = f"about {10 ** (digits % 1):.1f}e{int(digits)}" if count is None else f"{count:,}"
        raise ModelError(
            f"this model has {shown} deterministic policies, and enumeration tries at most {MOST_POLICIES:,}. "
            "The method 'auto' finds the same best one."
        )
    return count
