"""One solved problem of a sweep, and how other policies fare in it."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bellwright.certify.tolerance import FLOAT_WIDTH, RELATIVE_WIDTH
from bellwright.explain.losses import is_surely_worse, losses
from bellwright.model import Discounted, ModelError, Policy, Schedule
from bellwright.runtime.arrays import Mask, Vector, frozen
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers import Solution, evaluate, solve
from bellwright.solvers.api import Options
from bellwright.solvers.errors import best_effort

SHARP_WIDTH = 1e-10  # of the spread of the values: costs half as much again as the default accuracy
REFINED_ENTRIES = 100_000  # a larger model is not sharpened beyond the rounding of its sweeps, which takes ten solves
SWEEP_ROUNDINGS = 40  # for each entry of a row: about what the bounds of plain sweeps allow for


class Standing(NamedTuple):
    is_best: bool  # the bounds cannot tell the policy from the best in any state
    loss: float  # in the state where it is greatest, to steer the search


class Probe:
    """The solution at one value of the parameter."""

    def __init__(self, parameter: float, solution: Solution, options: Options) -> None:
        self.parameter, self.solution, self._options = parameter, solution, options
        self.policy = Policy(solution.model, solution.policy.choice)  # under a horizon, that of the first step
        self._standings: dict[bytes, Standing] = {}

    def sharpened(self) -> Probe:
        """With closer bounds: six digits of large values leave too few of the small differences between policies."""
        solution = self.solution
        if self._options.get("tol") or not (tol := _sharp_width(solution)):
            return self
        options = self._options | {"tol": tol}
        if solution.gap > tol:
            solution = best_effort(solve, solution.model, solution.objective, **(options | {"warm_start": solution}))
        return Probe(self.parameter, solution, options)

    def accepts(self, policy: Policy) -> bool:
        """Whether a policy from elsewhere along the sweep is best here too, as far as the bounds can tell."""
        return self._standing(policy).is_best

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
        if isinstance(best.policy, Schedule):
            loss = 0.0 if best.lookahead is None else float(self.margins[policy.choice].max())
            return Standing(loss == 0, loss)
        options = self._options | {"method": "auto", "warm_start": best}
        try:
            other = best_effort(evaluate, best.model, best.objective, policy, **options)
        except ModelError:  # without a discount, a poor policy may have no value at all
            return Standing(False, math.nan)
        return Standing(not is_surely_worse(best, other).any(), float(losses(best, other).max()))


def _sharp_width(solution: Solution) -> float:
    """The width of bounds to ask for, or 0 where the default accuracy is the closer one, as beside a huge value."""
    if not isinstance(solution.objective, Discounted):
        return 0.0
    dynamics, spread, size = solution.model.dynamics, np.ptp(solution.values), np.abs(solution.values).max()
    width = max(SHARP_WIDTH * spread, FLOAT_WIDTH * size)
    if len(dynamics.rows.successors) > REFINED_ENTRIES:
        rounding = SWEEP_ROUNDINGS * dynamics.longest_row * UNIT_ROUNDOFF
        width = max(width, rounding * (size + spread / (1 - solution.objective.discount)))
    sizes = np.maximum(solution.lower, -solution.upper)
    return float(width) if width <= RELATIVE_WIDTH * sizes.min(where=sizes > 0, initial=np.inf) else 0.0
