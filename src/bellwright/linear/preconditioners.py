"""The preconditioners of a solve's Krylov steps, from the cheapest to the strongest, and when to move on."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import TypeAlias

from bellwright.graph.components import strong_components
from bellwright.linear.accelerator import Accelerator, Techniques
from bellwright.linear.systems import System, absorbing
from bellwright.model import Dynamics
from bellwright.operators import Preconditioner
from bellwright.operators.cpu.ordering import flow_order
from bellwright.runtime.arrays import Index, Mask, Vector
from bellwright.runtime.limits import Limits

TERMS, GPU_TERMS = 4, 16  # sweeps in one Krylov step, whose own arithmetic costs one or two more, or on a GPU five
HEAVY_DISCOUNT = 0.95  # up to here sweeps converge sooner than anything can be set up
# Sweeps use all cores and the others only one, so on short rows ILU and multigrid each need a lighter discount still.
ILU_DISCOUNT, MODERATE_DISCOUNT = 0.985, 0.996
SHORT_ROW = 16  # entries
COARSEST_STATES = 100  # of a multigrid: from here down dense factors are quickest
WRITTEN_OUT = 8  # shared rows are written out only if that makes them no more than this many times as large
STEADY_SHARE = 0.5  # an order is kept for the next policy if one component has this share of the states
ELIMINATION_SWEEPS = 1000  # what a round of slow multigrid steps costs: an elimination that costs more is given up
WASTED_SWEEPS = 3000  # what a round of failed steps costs
RETREATS = 2  # from elimination to the stage before, which one poor early policy should not rule out for good

Stage: TypeAlias = Accelerator[System, Callable[["Schedule", System, Vector], Preconditioner | None]]


class Schedule:
    """The stage that a solve has reached. It stays there for the policies that follow."""

    def __init__(self, stages: tuple[Stage, ...], system: System, techniques: Techniques, limits: Limits) -> None:
        self.limits, self._techniques, self._all = limits, techniques, stages
        self._stages = list(takewhile(lambda stage: stage.applies(system), stages))
        if len(self._stages) < len(stages):
            self._stages.append(self._falling_back(stages[len(self._stages)].setup))
        self.number = self._failures = self._retreats = 0
        self.elimination_sweeps = ELIMINATION_SWEEPS
        self._made: tuple[System, Stage, Preconditioner] | None = None
        self._order: Index | None = None

    @property
    def stage(self) -> Stage:
        return self._stages[self.number]

    @property
    def has_fallen_back(self) -> bool:
        """Whether nothing that has to be set up pays."""
        return self.stage.step == 0

    def is_slow(self, steps: float) -> bool:
        """Whether so many steps for a digit make the next stage worth its set-up."""
        return not self._is_last and self._stages[self.number + 1].is_due(steps * self.stage.step)

    def preconditioner(self, system: System, values: Vector) -> Preconditioner:
        """That of the present stage. One that this chain cannot have is struck off."""
        while self._made is None or self._made[0] is not system or self._made[1] is not self.stage:
            self._made = None  # so that the next can take its memory
            if made := self.stage.run(self, system, values):
                self._made = system, self.stage, made
                continue
            struck = self._stages.pop(self.number)
            if len(self._stages) == 1:
                self._stages.append(self._falling_back(struck.setup))
            self.number = min(self.number, len(self._stages) - 1)
        self._techniques.add(self.stage.name)
        return self._made[2]

    def forget_preconditioner(self) -> None:
        self._made = None

    def move(self, was_quick: bool) -> None:
        """Choose the next stage, after steps on this one."""
        if self.stage.name == ELIMINATION.name and self._retreats < RETREATS:
            self.number -= 1
            self._retreats += 1
        elif not (was_quick or self._is_last):
            self.number += 1

    def note_failure(self) -> None:
        """An elimination that was too costly at first becomes worth it once as much has been wasted."""
        self._failures += 1
        strongest = self._all[-1]
        if self._failures.bit_count() == 1 and strongest.name == ELIMINATION.name and strongest not in self._stages:
            self.elimination_sweeps += self._failures * WASTED_SWEEPS
            self._stages.append(strongest)

    def order(self, chain: Dynamics, values: Vector) -> Index:
        """The states in the order in which value flows through them."""
        if self._order is not None:
            return self._order
        components = strong_components(chain)
        order = flow_order(chain, components, values)
        self._order = order if components.sizes.max() >= STEADY_SHARE * chain.n_states else None
        return order

    @property
    def _is_last(self) -> bool:
        return self.number + 1 == len(self._stages)

    def _falling_back(self, setup: float) -> Stage:
        """The first stage again, in place of one that cannot be had. Its steps count for nothing, so it goes on."""
        return replace(self._all[0], setup=setup, step=0)


def polynomial(schedule: Schedule, system: System, values: Vector) -> Preconditioner:
    return partial(system.neumann, TERMS if system.can_precondition else GPU_TERMS)


def multigrid(
    schedule: Schedule, system: System, values: Vector, coarsest: float = COARSEST_STATES
) -> Preconditioner | None:
    from bellwright.linear.multigrid import Multigrid  # a small solve starts sooner without it

    def make(chain: Dynamics, discount: float, values: Vector, held: Mask | None) -> Preconditioner | None:
        if _is_too_shared(chain):
            return None
        order, held = schedule.order(chain, values), absorbing(chain) if discount == 1 else held
        order = order if held is None else order[~held[order]]
        return Multigrid(chain.pair_rows(), discount, order, coarsest=coarsest, transposed=system.is_transposed)

    return system.preconditioner(make, values)


def elimination(schedule: Schedule, system: System, values: Vector) -> Preconditioner | None:
    from bellwright.linear.elimination import eliminate

    def make(chain: Dynamics, discount: float, values: Vector, held: Mask | None) -> Preconditioner | None:
        if _is_too_shared(chain):
            return None
        held, sweeps = absorbing(chain) if discount == 1 else held, schedule.elimination_sweeps
        factors = eliminate(chain.pair_rows(), held, discount, sweeps=sweeps, limits=schedule.limits)
        if factors is None:
            return None
        return factors.solve_transposed if system.is_transposed else factors.solve

    return system.preconditioner(make, values)


def _is_too_shared(chain: Dynamics) -> bool:
    return chain.n_transitions > WRITTEN_OUT * (len(chain.rows.successors) + chain.n_states)


def _beyond(discount_on_short_rows: float, system: System) -> bool:
    has_short_rows = system.entries < SHORT_ROW * system.space.size
    return system.discount > (discount_on_short_rows if has_short_rows else HEAVY_DISCOUNT)


POLYNOMIAL: Stage = Accelerator("Neumann series", partial(_beyond, HEAVY_DISCOUNT), polynomial, setup=6.5, step=5)
ILU: Stage = Accelerator("ILU", partial(_beyond, ILU_DISCOUNT), partial(multigrid, coarsest=math.inf), setup=15, step=4)
MULTIGRID: Stage = Accelerator("multigrid", partial(_beyond, MODERATE_DISCOUNT), multigrid, setup=24, step=7)
ELIMINATION: Stage = Accelerator("elimination", partial(_beyond, MODERATE_DISCOUNT), elimination, setup=100, step=10)
