"""The preconditioners of a solve's Krylov steps, from the cheapest to the strongest, and when to move on."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from bellwright.graph.components import strong_components
from bellwright.linear.accelerator import Accelerator, Techniques, always, sweeps_per_digit
from bellwright.linear.systems import System, absorbing
from bellwright.model import Dynamics
from bellwright.operators import Preconditioner
from bellwright.operators.cpu.ordering import flow_order
from bellwright.runtime.arrays import Index, Mask, Vector
from bellwright.runtime.limits import Limits

TERMS, GPU_TERMS = 4, 16  # sweeps in one Krylov step, whose own arithmetic costs one or two more, or on a GPU five
DIAGONAL_TERMS = 64  # the same for sweeps by diagonals, of which six cost as much as one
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
        worst = sweeps_per_digit(system.discount)
        self._stages = [stages[0], *(stage for stage in stages[1:] if stage.is_due(worst) and stage.applies(system))]
        self.has_moved = False  # on from the first stage, if only to come back
        self.coarsens = True  # or else the multigrid is its smoother alone
        self._has_diverged = False  # whether the last steps were on multigrid, and got nowhere
        self.number = self._failures = self._retreats = 0
        self.elimination_sweeps = ELIMINATION_SWEEPS
        self._made: tuple[System, Stage, Preconditioner] | None = None
        self._order: Index | None = None

    @property
    def stage(self) -> Stage:
        return self._stages[self.number]

    def sweeping(self, count: int) -> Stage | None:
        """The stage that makes so many sweeps most cheaply, unless one of another kind is set up for less."""
        best = min((one for one in self._stages if one.terms), key=lambda one: one.step / one.terms, default=None)
        if best is None or any(one.is_due(count * best.step / best.terms) for one in self._stages if not one.terms):
            return None
        return best

    def is_slow(self, steps: float) -> bool:
        """Whether so many steps for a digit make the next stage worth its set-up."""
        return not self._is_last and self._stages[self.number + 1].is_due(steps * self.stage.step)

    def preconditioner(self, system: System, values: Vector) -> Preconditioner:
        """That of the present stage, or of the last before it that this chain can have."""
        while (made := self.made(self.stage, system, values)) is None:
            pass
        return made

    def made(self, stage: Stage, system: System, values: Vector) -> Preconditioner | None:
        """A stage's preconditioner. One that this chain cannot have is struck off."""
        if self._made is None or self._made[0] is not system or self._made[1] is not stage:
            self._made = None  # so that the next can take its memory
            if (made := stage.run(self, system, values)) is None:
                if self._stages.index(stage) <= self.number:
                    self.number -= 1
                    self.coarsens &= not self._has_diverged
                self._stages.remove(stage)
                return None
            self._made = system, stage, made
        self._techniques.add(stage.name)
        return self._made[2]

    def forget_preconditioner(self) -> None:
        self._made = None

    def move(self, *, was_quick: bool, has_stalled: bool) -> None:
        """Choose the next stage, after steps on this one."""
        self._has_diverged = has_stalled and self.stage.name == MULTIGRID.name
        if self.stage.name == ELIMINATION.name and self._retreats < RETREATS:
            self.number -= 1
            self._retreats += 1
        elif not (was_quick or self._is_last):
            self.number, self.has_moved = self.number + 1, True
        elif not was_quick and self.stage.name == MULTIGRID.name and (has_stalled or not self.coarsens):
            # Coarse corrections can diverge on a ring that is gone round quickly, which ILU alone solves well.
            self.coarsens, self._made = not self.coarsens, None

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


def polynomial(schedule: Schedule, system: System, values: Vector) -> Preconditioner:
    return partial(system.neumann, TERMS if system.can_precondition else GPU_TERMS)


def diagonals(schedule: Schedule, system: System, values: Vector) -> Preconditioner | None:
    from bellwright.linear.diagonals import Diagonals

    chain = system.stored
    matrix = None if chain is None or _is_too_shared(chain) else Diagonals.of(chain, system.discount)
    return None if matrix is None else partial(matrix.neumann, DIAGONAL_TERMS)


def multigrid(
    schedule: Schedule, system: System, values: Vector, coarsest: int = COARSEST_STATES
) -> Preconditioner | None:
    from bellwright.linear.multigrid import Multigrid  # a small solve starts sooner without it

    def make(chain: Dynamics, discount: float, values: Vector, held: Mask | None) -> Preconditioner | None:
        if _is_too_shared(chain):
            return None
        order, held = schedule.order(chain, values), absorbing(chain) if discount == 1 else held
        order = order if held is None else order[~held[order]]
        most = coarsest if schedule.coarsens else len(order)
        return Multigrid(chain.pair_rows(), discount, order, coarsest=most, transposed=system.is_transposed)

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


POLYNOMIAL: Stage = Accelerator("Neumann series", always, polynomial, setup=6.5, step=5, terms=TERMS)
DIAGONALS: Stage = Accelerator("sweeps by diagonals", always, diagonals, setup=15, step=14, terms=DIAGONAL_TERMS)
MULTIGRID: Stage = Accelerator("multigrid", always, multigrid, setup=100, step=14)
ELIMINATION: Stage = Accelerator("elimination", always, elimination, setup=200, step=20)
