"""Proposing prices and a policy from the linear program over occupancies (Altman), solved by HiGHS.

HiGHS has absolute tolerances and proves nothing. The search checks its proposal as it would any other, and goes on.
"""

from __future__ import annotations

import time
from typing import Any

import numpy as np

from bellwright.linear.highs import solve_program
from bellwright.runtime.arrays import Vector
from bellwright.runtime.limits import Limits
from bellwright.solvers.constrained.pricing import Hint, Pricing, Program, usual_size
from bellwright.solvers.driver import Run

TOLERANCE = 1e-10  # the least that HiGHS takes
MASS = 1024.0  # at the start, in place of 1: it keeps that tolerance well under the leeway of a budget
LEAST_SECONDS = 5.0  # that HiGHS may take
SOLVED, INFEASIBLE = 0, 2  # SciPy's codes


class Allowance:
    """The run's limits, but no more time than the search has taken so far: it may yet be the quicker one."""

    def __init__(self, run: Run) -> None:
        now = time.monotonic()
        self._run, self._deadline = run, now + max(now - run.started, LEAST_SECONDS)

    def seconds_left(self) -> float:
        return min(self._run.seconds_left(), max(self._deadline - time.monotonic(), 0.0))


def hint_from_program(pricing: Pricing) -> Hint | None:
    """None if HiGHS fails or takes too long."""
    program, limits = pricing.program(), Allowance(pricing.run)
    units = np.array([usual_size(row) for row in np.split(program.totals.data, program.totals.indptr[1:-1])])
    result = _solved(program, pricing.needs, units, limits, may_miss=False)
    is_feasible = result is None or result.status != INFEASIBLE
    if not is_feasible:
        result = _solved(program, pricing.needs, units, limits, may_miss=True)
    if result is None or result.status != SOLVED:
        return None
    prices = np.maximum(-result.ineqlin.marginals, 0) / units[1:]
    weights = np.append(1.0, prices * units[0]) if is_feasible else np.append(0.0, prices)
    return Hint(weights, np.maximum(result.x[:-1], 0) / MASS, -result.fun * units[0] / MASS if is_feasible else 0.0)


def _solved(program: Program, needs: Vector, units: Vector, limits: Limits, *, may_miss: bool) -> Any:
    """The last variable is by how much all budgets are missed. If it `may_miss`, that is minimised instead."""
    from scipy import sparse

    totals, count = sparse.diags_array(1 / units) @ program.totals, program.flow.shape[1]
    costs = np.append(np.zeros(count), 1.0) if may_miss else np.append(-totals[:1].toarray().ravel(), 0.0)
    misses = sparse.csr_array(np.full((len(units) - 1, 1), float(may_miss)))
    arguments = {
        "A_ub": -sparse.hstack([totals[1:], misses]),
        "b_ub": -MASS * needs / units[1:],
        "A_eq": sparse.hstack([program.flow, sparse.csr_array((len(program.inflow), 1))]),
        "b_eq": MASS * program.inflow,
        "options": {"primal_feasibility_tolerance": TOLERANCE, "dual_feasibility_tolerance": TOLERANCE},
    }
    return solve_program(limits, c=costs, **arguments)
