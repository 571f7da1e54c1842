"""Eliminating the chains of one policy after another."""

from __future__ import annotations

from bellwright.linear.elimination.factors import Factors, factorize, plan_elimination
from bellwright.linear.elimination.fronts import Plan
from bellwright.model import Dynamics, Rows
from bellwright.runtime.arrays import Index, Mask
from bellwright.runtime.limits import UNLIMITED, Limits

OWN_PLANS = 3  # after this many policies, it is worth looking for a plan that serves them all
COMMON_SWEEPS = 100  # what following such a plan may cost: beyond this, the arithmetic outweighs the planning anyway
COMMON_FILL = 3  # times the entries of a policy's own factors: more would cost what planning for each does


class PolicyEliminator:
    """Planning takes longer than the arithmetic on thin chains, and a plan for all pairs at once suits every policy."""

    def __init__(self, dynamics: Dynamics, absorbing: Mask | None, limits: Limits = UNLIMITED) -> None:
        self._dynamics, self._absorbing, self._limits = dynamics, absorbing, limits
        self._common: Plan | None = None
        self._planned = 0

    def eliminate(self, choice: Index, discount: float = 1.0, *, may_kill: bool = False) -> Factors | None:
        """As the function `eliminate`, for the chain that takes these pairs."""
        dynamics = self._dynamics
        rows = (dynamics if dynamics.n_pairs == dynamics.n_states else dynamics.select(choice)).pair_rows()
        if (plan := self._common) is None:
            if (plan := plan_elimination(rows, self._absorbing, limits=self._limits)) is None:
                return None
            self._planned += 1
            if self._planned == OWN_PLANS and dynamics.shared_row is None:
                self._common = self._plan_for_all(COMMON_FILL * (plan.entries + rows.n_rows))
        return factorize(plan, rows, discount, may_kill=may_kill, limits=self._limits)

    def _plan_for_all(self, most_entries: int) -> Plan | None:
        offsets, successors, probabilities = self._dynamics.rows
        merged = Rows.of(offsets[self._dynamics.first_pair], successors, probabilities)
        plan = plan_elimination(merged, self._absorbing, COMMON_SWEEPS, limits=self._limits)
        return plan if plan is not None and plan.entries <= most_entries else None
