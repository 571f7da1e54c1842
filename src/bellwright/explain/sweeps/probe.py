"""One solved problem of a sweep, and how other policies fare in it."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bellwright.certify.tolerance import FLOAT_WIDTH, RELATIVE_WIDTH
from bellwright.explain.losses import is_surely_worse, losses
from bellwright.model import ModelError, Policy
from bellwright.runtime.arrays import Mask, Vector, frozen, positions
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers import Solution, evaluate, solve
from bellwright.solvers.lookahead import looked_ahead
from bellwright.solvers.series import Series

SHARP_WIDTH = 1e-10  # of the spread of the values: costs half as much again as the default accuracy
REFINED_ENTRIES = 100_000  # a larger model is not sharpened beyond the rounding of its sweeps, which takes ten solves
SAMPLED_STATES = 200  # of those in which two policies differ: enough to find a clear loss, if there are many
SWEEP_ROUNDINGS = 40  # for each entry of a row: about what the bounds of plain sweeps allow for


class Standing(NamedTuple):
    is_best: bool  # the bounds cannot tell the policy from the best in any state
    loss: float  # in the state where it is greatest, to steer the search


class Probe:
    """The solution at one value of the parameter."""

    def __init__(self, parameter: float, solution: Solution, series: Series, tol: float | None = None) -> None:
        self.parameter, self.solution, self._series = parameter, solution, series
        self._tol = tol or series.options.get("tol")
        self.policy = Policy(solution.model, solution.policy.choice)  # under a horizon, that of the first step
        self._standings: dict[bytes, Standing] = {}

    def sharpened(self) -> Probe:
        """With closer bounds: six digits of large values leave too few of the small differences between policies."""
        solution = self.solution
        if self._tol or not (tol := _sharp_width(solution)):
            return self
        if solution.gap > tol:
            solution = self._series.attempt(solve, solution.model, solution.objective, tol=tol, warm_start=solution)
        return Probe(self.parameter, solution, self._series, tol)

    def accepts(self, policy: Policy) -> bool:
        """Whether a policy from elsewhere along the sweep is best here too, as far as the bounds can tell."""
        return not self._has_a_worse_action(policy) and self._standing(policy).is_best

    def lead(self, policy: Policy, other: Policy) -> float:
        """How much better one policy does here than another."""
        return self._standing(other).loss - self._standing(policy).loss

    def best_near(self, incumbent: Policy) -> Policy:
        """A best policy that keeps the incumbent's actions on ties, so that no tie is reported as a change."""
        if (carried := self._carried(incumbent)) is None or self.solution.lookahead is None:
            return self.policy
        kept, best = carried.choice, self.policy.choice
        if np.count_nonzero(kept != best) == 1:
            return self.policy
        q = self.solution.q_values.per_pair
        is_tied = (self.margins[kept] == 0) | (q[kept] == q[best])
        near = Policy(self.solution.model, frozen(np.where(is_tied, kept, best)))
        return near if self.accepts(near) else self.policy

    def count_changes(self, before: Policy, after: Policy) -> int:
        """In how many states `after`, a policy of this probe, differs from one from elsewhere."""
        carried = self._carried(before)
        return 0 if carried is None else int(np.count_nonzero(carried.choice != after.choice))

    @cached_property
    def margins(self) -> Vector:
        """How far each pair trails the best of its state: 0 where the bounds cannot tell, and NaN for an infinity."""
        q, best = self.solution.q_values, self.policy.choice[self.solution.model.dynamics.pair_state]
        with np.errstate(invalid="ignore"):
            margins = np.abs(q.per_pair - q.per_pair[best])
        margins[margins <= q.error + q.error[best]] = 0
        margins[np.isinf(margins)] = np.nan
        return margins

    @cached_property
    def is_tied(self) -> Mask:
        """The pairs that share the first place in their state with another."""
        is_first, pair_state = self.margins == 0, self.solution.model.dynamics.pair_state
        return is_first & (np.bincount(pair_state, is_first) > 1)[pair_state]  # type: ignore[no-any-return]

    def _carried(self, policy: Policy) -> Policy | None:
        """The same policy on this probe's model, unless that has a state or lacks an action that rules it out."""
        try:
            return Policy.of(self.solution.model, policy)
        except ModelError:
            return None

    def _has_a_worse_action(self, policy: Policy) -> bool:
        """Whether the Q-values of a few states rule it out, which spares evaluating it."""
        best, carried = self.solution, self._carried(policy)
        if carried is None or best.lookahead is None or not best.objective.is_discounted:
            return False
        states = positions(carried.choice != self.policy.choice)[:SAMPLED_STATES]
        if not len(states):
            return False
        q, error = looked_ahead(best.model, best.lookahead, carried.choice[states])
        is_worse = q - error > best.upper[states] if best.lookahead.minimize else q + error < best.lower[states]
        return bool(is_worse.any())

    def _standing(self, policy: Policy) -> Standing:
        if (carried := self._carried(policy)) is None:
            return Standing(False, math.nan)
        if np.array_equal(carried.choice, self.policy.choice):
            return Standing(True, 0.0)
        key = carried.choice.tobytes()
        if key not in self._standings:
            self._standings[key] = self._judge(carried)
        return self._standings[key]

    def _judge(self, policy: Policy) -> Standing:
        best = self.solution
        if not best.policy.is_stationary:
            loss = 0.0 if best.lookahead is None else float(self.margins[policy.choice].max())
            return Standing(loss == 0, loss)
        try:
            other = self._series.attempt(
                evaluate, best.model, best.objective, policy, method="auto", tol=self._tol, warm_start=best
            )
        except ModelError:  # without a discount, a poor policy may have no value at all
            return Standing(False, math.nan)
        return Standing(not is_surely_worse(best, other).any(), float(losses(best, other).max()))


def _sharp_width(solution: Solution) -> float:
    """The width of bounds to ask for, or 0 where the default accuracy is the closer one, as beside a huge value."""
    objective, dynamics, is_finite = solution.objective, solution.model.transitions, np.isfinite(solution.values)
    if objective.time_bound is not None or not is_finite.any():  # backward induction is as close as it can be
        return 0.0
    values, is_large = solution.values[is_finite], len(dynamics.rows.successors) > REFINED_ENTRIES
    spread, size = np.ptp(values), np.abs(values).max()
    width = max(SHARP_WIDTH * spread, FLOAT_WIDTH * size) if objective.is_discounted else SHARP_WIDTH * size
    if is_large and objective.is_discounted and solution.model.time == "steps":
        rounding = SWEEP_ROUNDINGS * dynamics.longest_row * UNIT_ROUNDOFF
        width = max(width, rounding * (size + spread / (1 - objective.step_discount)))
    sizes = np.maximum(solution.lower, -solution.upper)
    return float(width) if width <= RELATIVE_WIDTH * sizes.min(where=sizes > 0, initial=np.inf) else 0.0
