"""The preconditioners of a solve's Krylov steps, from the cheapest to the strongest, and when to climb."""

from __future__ import annotations

import math
from functools import partial

from bellwright.linear.preconditioners import ELIMINATION, INCOMPLETE, MULTILEVEL, Preconditioners
from bellwright.operators import Bellman, Preconditioner
from bellwright.runtime.arrays import Vector
from bellwright.solvers.methods.start import Techniques

PROBE, RUNS = "probe", "runs of sweeps"  # the same preconditioner, with little patience and with no end of it
SWEEPS, GPU_SWEEPS = 4, 16  # in one Krylov step, whose own arithmetic costs one or two more, or on a GPU five
# How many Krylov steps a tenfold gain may take, on each rung, before the next is tried.
STEPS_PER_DIGIT = {PROBE: 3, INCOMPLETE: 6, MULTILEVEL: 14, ELIMINATION: 4}
HEAVY_DISCOUNT = 0.95  # up to here sweeps converge sooner than anything can be set up
# If rows are short, incomplete factors are worth a try from the first of these on, and coarser levels from the second.
FACTORED_DISCOUNT, MODERATE_DISCOUNT = 0.985, 0.996
SHORT_ROW = 16  # entries
RETREATS = 2  # from elimination to the rung below, which one poor early policy should not rule out for good
WASTED_SWEEPS = 3000  # what a round of failed steps costs


class Ladder:
    """It stays on the rung that it has reached for the policies that follow."""

    def __init__(self, chain: Bellman, techniques: Techniques) -> None:
        self._techniques, self._preconditioners, self._rungs = techniques, Preconditioners(), rungs_for(chain)
        self.height = self._failures = self._retreats = 0
        self._made: tuple[Bellman, str, Preconditioner] | None = None

    @property
    def rung(self) -> str:
        return self._rungs[self.height]

    @property
    def steps_per_digit(self) -> float:
        """The slowest pace that is good enough on this rung."""
        return math.inf if self._is_at_top else STEPS_PER_DIGIT.get(self.rung, math.inf)

    def preconditioner(self, chain: Bellman, values: Vector) -> Preconditioner:
        """That of the present rung. One that this chain cannot have is struck off."""
        while self._made is None or self._made[:2] != (chain, self.rung):
            self._made = None  # so that the next can take its memory
            if made := self._make(chain, values):
                self._made = chain, self.rung, made
            else:
                del self._rungs[self.height]
                if len(self._rungs) == 1:
                    self._rungs.append(RUNS)
                self.height = min(self.height, len(self._rungs) - 1)
        self._techniques.add(RUNS if self.rung == PROBE else self.rung)
        return self._made[2]

    def move(self, was_quick: bool) -> None:
        """Choose the next rung, after steps on this one."""
        if self.rung == ELIMINATION and self._retreats < RETREATS:
            self.height, self._retreats = self.height - 1, self._retreats + 1
        elif not (was_quick or self._is_at_top):
            self.height += 1

    def note_failure(self) -> None:
        """An elimination that was too costly at first becomes worth it once as much has been wasted."""
        self._failures += 1
        if self._failures.bit_count() == 1 and ELIMINATION not in self._rungs:
            self._preconditioners.elimination_sweeps += self._failures * WASTED_SWEEPS
            self._rungs.append(ELIMINATION)

    @property
    def _is_at_top(self) -> bool:
        return self.height + 1 == len(self._rungs)

    def _make(self, chain: Bellman, values: Vector) -> Preconditioner | None:
        if self.rung in (PROBE, RUNS):
            return partial(_neumann, chain, SWEEPS if chain.can_precondition else GPU_SWEEPS)
        return chain.preconditioner(partial(self._preconditioners.make, self.rung), values)


def rungs_for(chain: Bellman) -> list[str]:
    """The preconditioners that can pay on such a chain. Sweeps use all cores, and the others only one."""
    if chain.discount <= HEAVY_DISCOUNT:
        return [RUNS]
    if chain.discount <= MODERATE_DISCOUNT and chain.entries < SHORT_ROW * chain.space.size:
        return [PROBE, INCOMPLETE, RUNS] if chain.discount > FACTORED_DISCOUNT else [PROBE, RUNS]
    return [PROBE, INCOMPLETE, MULTILEVEL, ELIMINATION]


def _neumann(chain: Bellman, terms: int, residual: Vector) -> Vector:
    """The first terms of `r + discount * P r + ...`. With the step's own product, that is as many sweeps."""
    return chain.with_rewards(residual).advance(residual, terms - 1)
