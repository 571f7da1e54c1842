"""Where a chain spends its time, closely enough to add up rewards by."""

from __future__ import annotations

import numpy as np

from bellwright.linear.elimination import eliminate
from bellwright.linear.solver import ChainSolver
from bellwright.linear.systems import Visits
from bellwright.model import Dynamics
from bellwright.operators.cpu import CpuBellman
from bellwright.runtime.arrays import Vector
from bellwright.runtime.limits import UNLIMITED, Limits
from bellwright.runtime.rounding import UNIT_ROUNDOFF

TYPICAL = 0.1  # a first guess at a reward's mean size in the visited states, as a share of its greatest


def visits_for_totals(
    chain: Dynamics, start: Vector, discount: float, sizes: Vector, *, accuracy: float, limits: Limits = UNLIMITED
) -> Vector:
    """The discounted visits to each state, such that the total of each row of `sizes` is off by that share at most.

    The errors of all counts add up to the residual over `1 - discount` at most. That is enough unless the discount is
    very close to 1, or a rare state has a huge reward. Elimination then gives each count its own digits, if it can.
    """
    system, solver = Visits(CpuBellman(chain, start, discount), start), ChainSolver(limits=limits)
    sizes = sizes[sizes.max(axis=1) > 0]
    counts, goal = system.guess(), TYPICAL * accuracy
    while goal * (1 - discount) >= UNIT_ROUNDOFF:
        sweep = solver.solve_system(system, counts, goal)
        counts, error = np.maximum(sweep.image, 0), max(system.error(sweep), system.floor(sweep))
        typical = (1 - discount) * np.einsum("ij,j->i", sizes, counts) / sizes.max(axis=1)
        allowed = accuracy * float(typical.min(initial=1.0))
        if error <= allowed:
            return counts
        goal = allowed / 2 if error <= goal else 0.0
    if (factors := eliminate(chain.pair_rows(), None, discount, limits=limits)) is not None:
        return factors.solve_transposed(start)
    return np.maximum(solver.solve_system(system, counts, 0.0).image, 0)
