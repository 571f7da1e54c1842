"""The certifier of a stopping problem. docs/undiscounted-proofs.md has the argument.

Where `bracket` fails, and given any `v`, it looks for a margin `w` such that `T(v + w) < v + w`, and
`T(v - w) > v - w` under one policy. Then that policy ends and earns at least `v - w`, and none that ends earns more
than `v + w`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bellwright.certify import Verdict
from bellwright.certify.tolerance import LARGEST_VALUE, RELATIVE_WIDTH, USELESS_WIDTH
from bellwright.graph.quotient import SINK
from bellwright.operators import Backup, Bellman
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import kernel
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.solvers.driver import PATIENCE, Run
from bellwright.solvers.undiscounted.equation import Advantages, Equation, check_size
from bellwright.solvers.undiscounted.job import Bounds
from bellwright.solvers.undiscounted.stopping.bracket import bracket
from bellwright.solvers.undiscounted.stopping.record import Record
from bellwright.solvers.undiscounted.stopping.search import FLOOR, SETTLED, Search

PROMISING = 1e-9  # a smaller residual is worth trying to prove something from
BRACKET_SLACK = 8  # times the change at which sweeps stopped: less takes more sweeps to prove, more widens the bounds
NEAR_CERTAINTY = RELATIVE_WIDTH / 3  # policies dawdle where they are all but sure to win, so guess that they do win
MARGIN_ROUNDS = 200  # the equation of a margin may have no solution if `v` is poor, so its search must end
MARGIN_ROUNDING = 2.0**-44  # of its size: what a method may leave of the margin's own residual


@dataclass
class Proof:
    """Adds to the record from each proposal that looks good enough. With a `base`, they are corrections to that."""

    equation: Equation
    bellman: Bellman
    search: Search
    record: Record
    run: Run
    base: Vector | None = None
    _threshold: float = PROMISING  # the residual from which to try a proof
    _milestone: float = math.inf
    _idle: int = 0  # attempts since the residual was last below half of the milestone
    _latest: Backup | None = None
    _is_tried: bool = False  # whether the latest proposal has been
    _may_bracket: bool = True

    def __call__(self, backup: Backup) -> Verdict:
        self._latest, self._is_tried = backup, False
        if self.search.factors is not None and self.base is None:  # a margin is about the residual times the steps
            self._threshold = max(FLOOR, min(self._threshold, RELATIVE_WIDTH / 16 / self.search.factors.steps.max()))
        largest, floor, is_at_floor = backup.residual.magnitude, 64 * self.bellman.rounding.of(backup), False
        if not largest > max(4 * self._threshold * backup.extent.magnitude, floor):
            residual, self._idle = self._attempt(self._threshold), self._idle + 1
            if residual < self._milestone / 2:
                self._milestone, self._idle = residual, 0
            is_at_floor = residual <= FLOOR or (largest <= floor and self._idle >= PATIENCE)
        goal = self._threshold * backup.extent.magnitude / 16
        record = self.record
        return Verdict(record.gap, goal, record.is_accurate, is_at_floor, False, lambda: self.bounds().certificate())

    def bounds(self) -> Bounds:
        """The record, once the latest proposal has had its chance however poor it is."""
        if not (self.record.is_accurate or self._is_tried or self.run.was_interrupted):
            self._attempt(math.inf)
        return self.record.bounds

    def values(self) -> Vector:
        """The latest proposal."""
        assert self._latest is not None
        values = _values(self.bellman, self._latest)
        return values if self.base is None else self.base + values

    def _attempt(self, threshold: float) -> float:
        """Return the residual, and try a proof unless that is above the threshold."""
        assert self._latest is not None
        record, search, values = self.record, self.search, _values(self.bellman, self._latest)
        if search.factors is not None and self.base is None and self.equation.is_chain:
            record.offer_policy(self.equation, record.bounds.choice, search.factors)
            if record.is_accurate:
                return 0.0
        if self.base is not None and not np.abs(values).max() < LARGEST_VALUE:
            self._is_tried = True  # this is rounding, multiplied by the steps
            return 0.0
        check_size(values)
        if self._is_bracketed(values):
            return 0.0
        advantages = self.equation.advantages(values)
        if advantages.residual <= threshold:
            self._is_tried, whole = True, self.values()
            ceiling = USELESS_WIDTH * np.abs(whole).max() if threshold < math.inf else math.inf
            for margin in self._margins(values, advantages, ceiling or math.inf):
                rounded = margin if self.base is None else margin + UNIT_ROUNDOFF * np.abs(whole)
                record.offer_around(whole, rounded, rounded, advantages.choice)
                if record.is_accurate:
                    break
            shortfall = 4 * min(max(record.excess, 1), 1e3)
            self._threshold = max(FLOOR, min(self._threshold, advantages.residual / shortfall))
        return advantages.residual

    def _is_bracketed(self, values: Vector) -> bool:
        """Try the quick proof, once, on values that sweeps could find."""
        search, is_first, self._may_bracket = self.search, self._may_bracket and self.base is None, False
        if not is_first or search.factors is not None or self.equation.dynamics.shared_row is not None:
            return False
        slack, most = BRACKET_SLACK * search.settled, self.record.extent.high
        for margin in (0.0, NEAR_CERTAINTY) if 0 < most < math.inf else (0.0,):
            if found := bracket(self.equation, values, margin, slack, most):
                self.record.offer(found)
                break
        return self.record.is_accurate

    def _margins(self, values: Vector, advantages: Advantages, ceiling: float) -> Iterator[Vector]:
        """Vectors that are checked to have `w > need + P w` for every pair, the cheapest first."""
        needs, doubt, padded, choice, residual = advantages
        share = min(max(residual, FLOOR), SETTLED)
        allowed, stretch = _pad(self.equation.rewards, choice, share, needs, doubt, padded)
        exact = self.equation._replace(rewards=needs, reward_error=None)
        # Where every step is paid for, the values themselves count the steps that are left.
        if stretch < RELATIVE_WIDTH / 2 and exact.loses_everywhere(margin := stretch * np.abs(values)):
            yield margin
        for attempt in range(3):
            padded[SINK] = 0
            margin, holds = self._solve(exact, exact._replace(rewards=padded), choice, allowed, ceiling)
            if not (holds or attempt) and self.base is not None and np.abs(margin).max() < min(ceiling, LARGEST_VALUE):
                # Past 1e15 steps, no single float is close enough to the margin's solution, but the sum of two is.
                remainders = exact.remainder(margin), exact._replace(rewards=padded).remainder(margin)
                correction, holds = self._solve(*remainders, choice, allowed, ceiling)
                margin = margin + correction if holds else margin
            if holds:
                yield margin
            if holds or self.run.is_over() or not np.abs(margin).max() < ceiling:
                return
            # The slack has to cover the rounding of the margin: first where it is, and failing that everywhere.
            sizes = np.full(len(needs), np.abs(margin).max()) if attempt else exact.advantages(margin).size
            padded, allowed = padded + MARGIN_ROUNDING * sizes, allowed + MARGIN_ROUNDING / 2 * sizes[choice]

    def _solve(
        self, exact: Equation, padded: Equation, choice: Index, allowed: Vector, ceiling: float
    ) -> tuple[Vector, bool]:
        """Any rough solution of the equation with slack is a margin for the one without."""
        bellman, goal, idle = self.search.bellman(padded), float(allowed[SINK + 1 :].min()), 0
        proposals = self.search.automatic(bellman, padded, None, choice, allowed)
        backup = next(proposals).backup
        with suppress(StopIteration):
            for _ in range(MARGIN_ROUNDS):
                margin = _values(bellman, backup)
                holds = exact.loses_everywhere(margin)
                idle += backup.residual.magnitude <= 4 * bellman.rounding.of(backup)
                if holds or idle > PATIENCE or not backup.extent.high < ceiling or self.run.is_over():
                    break
                backup = proposals.send(goal).backup
        return margin, holds


@kernel
def _pad(
    rewards: Vector, choice: Index, share: float, gain: Vector, doubt: Vector, size: Vector
) -> tuple[Vector, float]:
    """Turn `gain` into what the margin needs to cover, and `size` into that plus a slack.

    Return half the slack of each chosen pair, and twice the most that one of them needs for each unit of its reward.
    """
    allowed, stretch = np.empty(len(choice)), 0.0
    for state in range(len(choice)):
        pair = choice[state]
        gain[pair], allowed[state] = abs(gain[pair]), (share * size[pair] + 4 * doubt[pair]) / 2
        if state != SINK and 2 * (gain[pair] + doubt[pair]) > stretch * abs(rewards[pair]):
            stretch = 2 * (gain[pair] + doubt[pair]) / abs(rewards[pair]) if rewards[pair] else np.inf
    for pair in range(len(gain)):
        gain[pair] += doubt[pair]
        size[pair] = gain[pair] + (share * size[pair] + 4 * doubt[pair])
    return allowed, stretch


def _values(bellman: Bellman, backup: Backup) -> Vector:
    """A method may leave out a constant, which the sink's value of 0 gives back."""
    values = bellman.space.get(backup.values)
    return values - values[SINK] if values[SINK] else values
