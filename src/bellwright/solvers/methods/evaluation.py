"""Evaluating a policy approximately, by whatever is cheapest on this chain."""

from __future__ import annotations

import math

from bellwright.linear.core import core_of
from bellwright.linear.direct import DENSE_STATES, solve_densely
from bellwright.linear.krylov import bicgstab
from bellwright.linear.paths import along_paths
from bellwright.operators import Backup, Bellman, Operator, Preconditioner, Range, Sweep
from bellwright.operators.cpu import CpuBellman
from bellwright.operators.vectors import combine
from bellwright.runtime.arrays import Vector
from bellwright.solvers.methods.ladder import RUNS, Ladder
from bellwright.solvers.methods.start import Techniques, most_sweeps

SWEEPS_PER_CHECK = 8  # at most
SLOW_CONTRACTION = 0.7  # per sweep: beyond this, Krylov steps repay their greater cost
CORE_STATES, CORE_ROW_LENGTH = 10_000, 4  # a smaller chain, or one with longer rows, is not searched for a core
KRYLOV_STEPS = 300  # in one round, when there is nothing stronger to try
CORRECTIONS = 3  # by path doubling, in one evaluation
EXACT_ROUNDS = 6  # an evaluation that is not exact by then goes back to the driver, which may have to stop


class Evaluator:
    """Climbs from plain sweeps to ever stronger Krylov steps, and stays there for the policies that follow."""

    def __init__(self, techniques: Techniques) -> None:
        self.techniques = techniques
        self._ladder: Ladder | None = None  # made once plain sweeps have proved slow
        self._may_have_core = True

    @property
    def effort(self) -> int:
        """In sweeps of the chain, about a quarter of what an evaluation costs beyond the first rung."""
        return 25 * self._ladder.height if self._ladder and not self.has_only_sweeps else 0

    @property
    def has_only_sweeps(self) -> bool:
        """Whether sweeps are slow, and yet nothing else pays."""
        return self._ladder is not None and self._ladder.rung == RUNS

    def cheaply(self, chain: Bellman, values: Vector, goal: float) -> Sweep:
        """Work towards a residual whose span is within `goal`, for as long as what needs no set-up is quick."""
        if chain.explicit and chain.longest_row == 1 and chain.discount < 1:
            self.techniques.add("path doubling")
            return _by_doubling(chain.explicit, values, goal)
        if self._may_have_core and (solved := self._through_core(chain, values)):
            return solved
        sweep, count = chain.sweep(values), 2
        while self._ladder is None and not is_within(chain, sweep, goal):
            before, sweep = sweep, chain.sweep(sweep.image, count)
            if not is_within(chain, sweep, goal):
                rate = (sweep.residual.span / before.residual.span) ** (1 / count)
                if rate < SLOW_CONTRACTION:
                    count = math.ceil(min(SWEEPS_PER_CHECK, math.log(max(goal / sweep.residual.span, 1e-9), rate)))
                else:
                    self._ladder = Ladder(chain, self.techniques)
        if self._ladder and self._ladder.height == 0 and not is_within(chain, sweep, goal):
            sweep = self._step(chain, sweep, goal, self._ladder)
        return sweep

    def thoroughly(self, chain: Bellman, sweep: Sweep, goal: float) -> Sweep:
        """Go on from `cheaply`. Where even the last rung fails, this makes plain sweeps, which always converge."""
        if is_within(chain, sweep, goal):
            return sweep
        first, ladder = sweep, self._ladder or Ladder(chain, self.techniques)
        self._ladder, rung = ladder, None
        while rung != ladder.rung and not is_within(chain, sweep, goal):
            rung, sweep = ladder.rung, self._step(chain, sweep, goal, ladder)
        if is_within(chain, sweep, max(goal, first.residual.span / 2)):
            return sweep
        ladder.note_failure()
        return chain.sweep(sweep.image, min(KRYLOV_STEPS, most_sweeps(chain)))

    def _through_core(self, chain: Bellman, start: Vector) -> Sweep | None:
        """Solve for the few states that are ever entered, if they are few. It is not tried again once they are not."""
        is_thin = CORE_STATES <= chain.space.size >= chain.entries / CORE_ROW_LENGTH and chain.discount < 1
        if not (chain.explicit and is_thin and (found := core_of(chain.explicit))):
            self._may_have_core = False
            return None
        self.techniques.add("entered states first")
        (states, core), values = found, chain.space.zeros()
        solved = Evaluator(self.techniques).exactly(core, start[states])
        values[states] = solved - solved[0]
        return chain.sweep(values, 2)

    def _step(self, chain: Bellman, sweep: Sweep, goal: float, ladder: Ladder) -> Sweep:
        """Krylov steps on the present rung. If they are too slow, the next call is one rung higher."""
        self.techniques.add("BiCGStab")
        precondition, goal = ladder.preconditioner(chain, sweep.values), max(goal, 2 * chain.rounding.of(sweep))
        correction, was_quick = _krylov(chain, precondition, sweep, goal, ladder.steps_per_digit)
        ladder.move(was_quick)
        correction += sweep.values
        corrected = chain.sweep(correction)
        return corrected if corrected.residual.span < sweep.residual.span else sweep

    def exactly(self, chain: Bellman, values: Vector) -> Vector:
        """The values of a discounted chain, as nearly as rounding allows."""
        if chain.explicit and chain.space.size <= DENSE_STATES:
            return solve_densely(chain.explicit, chain.explicit.dynamics.first_pair[:-1])
        sweep = chain.sweep(values)
        for _ in range(EXACT_ROUNDS):
            if is_within(chain, sweep, 0.0):
                break
            sweep = self.thoroughly(chain, self.cheaply(chain, centred(chain, sweep), 0.0), 0.0)
        return sweep.image + sweep.residual.middle * chain.discount / (1 - chain.discount)


def _by_doubling(chain: CpuBellman, values: Vector, goal: float) -> Sweep:
    """Solve for a correction, which has less rounding than the values themselves would.

    Near discount 1 its common part can still drown the differences between actions, so another may have to follow.
    """
    sweep = chain.sweep(values)
    for _ in range(CORRECTIONS):
        residual = combine(-1.0, sweep.values, sweep.image, -sweep.residual.middle)
        sweep = chain.sweep(sweep.values + along_paths(chain, residual))
        if sweep.residual.span > goal:
            sweep = chain.sweep(centred(chain, sweep))
        if is_within(chain, sweep, goal):
            break
    return sweep


def _krylov(
    chain: Bellman, precondition: Preconditioner, sweep: Sweep, goal: float, steps_per_digit: float
) -> tuple[Vector, bool]:
    """The best correction to the values of a sweep, and whether it reached the goal at the pace asked for."""
    space, discount = chain.space, chain.discount

    def deflated(scale: float, vector: Vector, other: Vector) -> Vector:
        """`scale * vector + other` less its mean: a constant changes no discounted bound, and is slowest to remove."""
        mean = (scale * space.sum(vector) + space.sum(other)) / space.size if discount < 1 else 0.0
        return combine(scale, vector, other, -mean)

    def apply(vector: Vector) -> Vector:
        return deflated(-discount, chain.expect(vector), vector)

    best, best_span = space.zeros(), sweep.residual.span
    for step, (solution, residual) in enumerate(
        bicgstab(space, apply, precondition, deflated(-1.0, sweep.values, sweep.image)), 1
    ):
        if (span := space.range(residual).span) < best_span:
            best, best_span = solution, span
        digits = math.log10(sweep.residual.span / max(best_span, goal))
        if best_span <= goal or step > min(steps_per_digit * (digits + 1), KRYLOV_STEPS):
            break
    return best, best_span <= goal


def is_within(chain: Operator, sweep: Sweep, goal: float) -> bool:
    """Whether the span of the residual is within the goal, or down to rounding."""
    return sweep.residual.span <= max(goal, 2 * chain.rounding.of(sweep))


def centred(bellman: Operator, sweep: Sweep | Backup) -> Vector:
    """The image of a sweep, less any large common part."""
    return less_common_part(bellman, sweep.image, sweep.extent)


def less_common_part(bellman: Operator, values: Vector, extent: Range) -> Vector:
    """It changes no discounted bound, but would add to the rounding."""
    return values - extent.middle if bellman.discount < 1 and abs(extent.middle) > extent.span else values
