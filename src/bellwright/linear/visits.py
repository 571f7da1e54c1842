"""Where a chain spends its time, closely enough to add up rewards by."""

from __future__ import annotations

import numpy as np

from bellwright.linear.elimination import eliminate
from bellwright.linear.solver import ChainSolver
from bellwright.model import Dynamics
from bellwright.operators.cpu import CpuBellman
from bellwright.runtime.arrays import Vector
from bellwright.runtime.limits import UNLIMITED, Limits
from bellwright.runtime.rounding import UNIT_ROUNDOFF

TYPICAL = 0.02  # of a reward's greatest size: if the visited states have less on average, small counts matter


def visits_for_totals(
    chain: Dynamics, start: Vector, discount: float, sizes: Vector, *, accuracy: float, limits: Limits = UNLIMITED
) -> Vector:
    """The discounted visits to each state, such that the total of each row of `sizes` is off by that share at most.

    The errors of all counts add up to the residual over `1 - discount` at most. That is enough unless the discount is
    very close to 1, or a rare state has a huge reward. Elimination then gives each count its own digits, if it can.
    """
    bellman, solver = CpuBellman(chain, np.zeros(chain.n_states), discount), ChainSolver(limits=limits)
    if TYPICAL * accuracy * (1 - discount) >= UNIT_ROUNDOFF:
        counts = np.maximum(solver.solve_transposed(bellman, start, TYPICAL * accuracy), 0)
        if ((1 - discount) * np.einsum("ij,j->i", sizes, counts) >= TYPICAL * sizes.max(axis=1)).all():
            return counts
    if (factors := eliminate(chain.pair_rows(), None, discount, limits=limits)) is not None:
        return factors.solve_transposed(start)
    return np.maximum(solver.solve_transposed(bellman, start), 0)
