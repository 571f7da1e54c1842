"""The one solver of a chain's equations: sweeps, then BiCGStab with ever stronger preconditioners, up to elimination.

Its results are proposals. No bound rests on them.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from bellwright.linear import krylov
from bellwright.linear.accelerator import Accelerator, Techniques, always, sweeps_per_digit
from bellwright.linear.banded import Envelope, solve_banded
from bellwright.linear.dense import DENSE_STATES, solve_densely
from bellwright.linear.preconditioners import DIAGONALS, ELIMINATION, MULTIGRID, POLYNOMIAL, Schedule, Stage
from bellwright.linear.stagnation import Stagnation
from bellwright.linear.systems import System, Values, Visits, centred, is_within, less_common_part
from bellwright.operators import Bellman, Sweep
from bellwright.operators.cpu import CpuBellman
from bellwright.operators.vectors import combine
from bellwright.runtime.arrays import Index, Mask, Vector, positions
from bellwright.runtime.jit import kernel
from bellwright.runtime.limits import UNLIMITED, Limits, most_sweeps
from bellwright.runtime.rounding import UNIT_ROUNDOFF
from bellwright.runtime.threads import even_blocks, in_parallel

__all__ = ["ChainSettings", "ChainSolver", "centred", "is_within", "less_common_part"]

SWEEPS_PER_CHECK = 8  # at most
ROUNDS = 4  # in which the error has to halve
CORRECTIONS = 3  # by pointer jumping, in one evaluation
THIN_STATES, THIN_ROW = 10_000, 4  # a smaller chain, or one with longer rows, is not searched for its entered states
ENTERED_SHARE = 0.25  # a larger part of the states is not worth copying
BAND_SWEEPS = 40  # about what Krylov steps take for a policy: an elimination within the band may cost as much
ENTRIES_PER_UPDATE = 3  # of a sweep, which take as long as one update of that elimination

# From a chain, values to start from and a goal. One that gives None is not asked again.
Shortcut: TypeAlias = Accelerator[CpuBellman, Callable[["ChainSolver", CpuBellman, Vector, float], Sweep | None]]


def by_pointer_jumping(solver: ChainSolver, chain: CpuBellman, values: Vector, goal: float) -> Sweep:
    """Solve a chain without chance for a correction, which has less rounding than the values themselves would.

    Near discount 1 its common part can still drown the differences between actions, so another may have to follow.
    """
    sweep = chain.sweep(values)
    for _ in range(CORRECTIONS):
        residual = combine(-1.0, sweep.values, sweep.image, -sweep.residual.middle)
        sweep = chain.sweep(sweep.values + _along_paths(chain, residual))
        if sweep.residual.span > goal:
            sweep = chain.sweep(centred(chain, sweep))
        if is_within(chain, sweep, goal):
            break
    return sweep


def by_entered_states(
    solver: ChainSolver, chain: CpuBellman, values: Vector, goal: float, most: float = ENTERED_SHARE
) -> Sweep | None:
    """Solve for the states with predecessors, if they are few, as under a policy that renews. The rest follow."""
    is_entered = np.zeros(chain.space.size, np.bool_)
    _mark(chain.dynamics.rows.successors, is_entered)
    if np.count_nonzero(is_entered) > most * len(is_entered):
        return None
    states = positions(is_entered)
    part = CpuBellman(chain.dynamics.restrict(states), chain.rewards[states], chain.discount)
    solved = ChainSolver(solver.techniques, solver.limits, solver.settings).to_precision(part, values[states])
    values = chain.space.zeros()
    values[states] = solved - solved[0]
    return chain.sweep(values, 2)


def by_band(solver: ChainSolver, chain: CpuBellman, values: Vector, goal: float) -> Sweep | None:
    """Solve for a correction by elimination, if states only move to nearby numbers."""
    sweeps = min(BAND_SWEEPS, 2 * sweeps_per_digit(chain.discount))
    if (envelope := Envelope.of(chain.dynamics, sweeps * chain.entries / ENTRIES_PER_UPDATE)) is None:
        return None
    sweep = chain.sweep(values)
    residual = combine(-1.0, sweep.values, sweep.image, -sweep.residual.middle)
    correction = solve_banded(chain.dynamics, chain.discount, envelope, residual)
    values = sweep.values + correction
    return chain.sweep(less_common_part(chain, values, chain.space.range(values)))


def _has_no_chance(chain: CpuBellman) -> bool:
    return chain.longest_row == 1


def _is_large_and_thin(chain: CpuBellman) -> bool:
    return chain.space.size >= THIN_STATES and chain.entries <= THIN_ROW * chain.space.size


POINTER_JUMPING: Shortcut = Accelerator("pointer jumping", _has_no_chance, by_pointer_jumping)
ENTERED_STATES: Shortcut = Accelerator("entered states first", _is_large_and_thin, by_entered_states)
BAND: Shortcut = Accelerator("banded elimination", always, by_band, setup=6.5)


@dataclass(frozen=True)
class ChainSettings:
    dense_states: int = DENSE_STATES  # up to here, a solve to full precision factorises a dense matrix
    krylov_steps: int = 300  # in one round, when there is nothing stronger to try
    shortcuts: tuple[Shortcut, ...] = (POINTER_JUMPING, ENTERED_STATES, BAND)  # for discounted values of stored rows
    stages: tuple[Stage, ...] = (POLYNOMIAL, DIAGONALS, MULTIGRID, ELIMINATION)  # the first must need no stored rows


DEFAULT = ChainSettings()


class ChainSolver:
    """It remembers how far it had to go, and starts there for the chains that follow."""

    def __init__(
        self, techniques: Techniques | None = None, limits: Limits = UNLIMITED, settings: ChainSettings = DEFAULT
    ) -> None:
        self.techniques = Techniques() if techniques is None else techniques
        self.limits, self.settings = limits, settings
        self._per_digit = 0.0  # the sweeps that plain sweeps take, once they have proved slow
        self._shortcuts = list(settings.shortcuts)
        self._schedule: Schedule | None = None  # made once plain sweeps have proved slow
        self._latest: Values | None = None

    @property
    def setup(self) -> float:
        """What the stage that it has reached costs to set up, in sweeps."""
        return self._schedule.stage.setup if self._schedule and self._schedule.number else 0.0

    def solve(self, chain: Bellman, values: Vector, goal: float) -> Sweep:
        """One round from these values towards a residual whose span is within `goal`."""
        return self.by_krylov(chain, self.by_sweeps(chain, values, goal), goal)

    def by_sweeps(self, chain: Bellman, values: Vector, goal: float) -> Sweep:
        """The first half of `solve`: what needs no set-up, for as long as it is quick."""
        if sweep := self._by_shortcut(chain, values, goal):
            return sweep
        system, were_slow = self._values_of(chain), self._schedule is not None
        sweep = self._while_quick(system, values, goal)
        if self._schedule and not were_slow and (solved := self._by_shortcut(chain, sweep.image, goal)):
            return solved
        return self._at_first_stage(system, sweep, goal)

    def by_krylov(self, chain: Bellman, sweep: Sweep, goal: float) -> Sweep:
        """The second half."""
        return self._with_setup(self._values_of(chain), sweep, goal)

    def relaxed(self, chain: Bellman, sweep: Sweep, count: int) -> Sweep | None:
        """In place of the second half, about so many more sweeps. None if a stronger stage is set up for less."""
        system, schedule = self._values_of(chain), self._schedule
        while schedule and (stage := schedule.sweeping(count)):
            if stage is self.settings.stages[0]:
                return chain.sweep(sweep.image, count)
            if series := schedule.made(stage, system, sweep.values):
                first = sweep
                for _ in range(math.ceil(count / stage.terms)):
                    sweep = chain.sweep(sweep.values + series(system.residual(sweep)))
                return sweep if system.error(sweep) < system.error(first) else None
        return None

    def to_precision(self, chain: Bellman, values: Vector, goal: float = 0.0) -> Vector:
        """The values of a chain, as nearly as rounding allows or up to a residual whose span is within `goal`.

        Without a discount, absorbing states must be worth 0.
        """
        system = self._values_of(chain)
        if (solved := self.densely(system)) is not None:
            return solved
        sweep = self._in_rounds(system, values, goal, lambda sweep: self.solve(chain, centred(chain, sweep), goal))
        if chain.discount == 1:
            return sweep.image
        return sweep.image + sweep.residual.middle * chain.discount / (1 - chain.discount)

    def solve_transposed(self, chain: CpuBellman, start: Vector, goal: float = 0.0) -> Vector:
        """The discounted visits from `start`, of any signs, with a residual whose sizes add up to `goal` or less."""
        system = Visits(chain, start)
        return self.solve_system(system, system.guess(), goal).image

    def solve_system(self, system: System, values: Vector, goal: float) -> Sweep:
        """Go on until the error is within the goal or down to rounding, or several rounds have not halved it."""
        if (solved := self.densely(system)) is not None:
            return system.sweep(solved)

        def one_round(sweep: Sweep) -> Sweep:
            sweep = self._at_first_stage(system, self._while_quick(system, sweep.image, goal), goal)
            return self._with_setup(system, sweep, goal)

        return self._in_rounds(system, values, goal, one_round)

    def correction(
        self, system: System, residual: Vector, goal: float, near: Vector | None = None
    ) -> krylov.Correction:
        """One run of Krylov steps with the present preconditioner. If they are too slow, the next run has the next one.

        Values `near` the solution help to order the states.
        """
        schedule = self._schedule = self._schedule or self._schedule_for(system)
        self.techniques.add("BiCGStab")
        found = krylov.correction(
            system,
            schedule.preconditioner(system, system.b if near is None else near),
            residual,
            goal=goal,
            is_slow=schedule.is_slow,
            most_steps=self.settings.krylov_steps,
            limits=self.limits if system.is_local else UNLIMITED,
        )
        schedule.move(was_quick=found.error <= goal, has_stalled=not found.error < system.norm(residual) / 2)
        return found

    def _in_rounds(self, system: System, values: Vector, goal: float, one_round: Callable[[Sweep], Sweep]) -> Sweep:
        sweep, stagnation = system.sweep(values), Stagnation()
        while not system.is_within(sweep, goal) and self._has_time(system):
            if stagnation.observe(system.error(sweep)) >= ROUNDS:
                break
            sweep = one_round(sweep)
        return sweep

    def densely(self, system: System) -> Vector | None:
        """The solution of a small system whose matrix is at hand."""
        matrix = system.dense() if system.space.size <= self.settings.dense_states else None
        return None if matrix is None else solve_densely(matrix, system.b)

    def _by_shortcut(self, chain: Bellman, values: Vector, goal: float) -> Sweep | None:
        if chain.explicit and chain.discount < 1:
            for shortcut in tuple(self._shortcuts):
                if not (shortcut.is_due(self._per_digit) and shortcut.applies(chain.explicit)):
                    continue
                if sweep := shortcut.run(self, chain.explicit, values, goal):
                    self.techniques.add(shortcut.name)
                    return sweep
                if not shortcut.setup:
                    self._shortcuts.remove(shortcut)
        return None

    def _while_quick(self, system: System, values: Vector, goal: float) -> Sweep:
        sweep, count = system.sweep(values), 2
        while self._schedule is None and not system.is_within(sweep, goal) and self._has_time(system):
            before, sweep = system.error(sweep), system.sweep(sweep.image, count)
            if system.is_within(sweep, goal):
                break
            error = system.error(sweep)
            per_digit = count / math.log10(before / error) if error < before else math.inf
            if self.settings.stages[0].is_due(per_digit):
                self._per_digit, self._schedule = per_digit, self._schedule_for(system)
            else:
                digits_left = math.log10(error / goal) if goal > 0 else math.inf
                count = max(1, math.ceil(min(SWEEPS_PER_CHECK, digits_left * per_digit)))
        return sweep

    def _at_first_stage(self, system: System, sweep: Sweep, goal: float) -> Sweep:
        if self._schedule and not self._schedule.has_moved and not system.is_within(sweep, goal):
            sweep = self._krylov(system, sweep, goal)
        return sweep

    def _with_setup(self, system: System, sweep: Sweep, goal: float) -> Sweep:
        """Where even the last stage fails, this makes plain sweeps, which always converge."""
        if system.is_within(sweep, goal):
            return sweep
        schedule = self._schedule = self._schedule or self._schedule_for(system)
        halved, stage = system.error(sweep) / 2, None
        while stage is not schedule.stage and not system.is_within(sweep, goal) and self._has_time(system):
            schedule.preconditioner(system, sweep.values)  # which may strike the stage off
            stage = schedule.stage
            sweep = self._krylov(system, sweep, goal)
        if system.is_within(sweep, max(goal, halved)) or not self._has_time(system):
            return sweep
        schedule.note_failure()
        return system.sweep(sweep.image, min(self.settings.krylov_steps, most_sweeps(system.entries)))

    def _krylov(self, system: System, sweep: Sweep, goal: float) -> Sweep:
        values, _ = self.correction(system, system.residual(sweep), max(goal, system.floor(sweep)), sweep.values)
        values += sweep.values
        corrected = system.sweep(values)
        return corrected if system.error(corrected) < system.error(sweep) else sweep

    def _schedule_for(self, system: System) -> Schedule:
        return Schedule(self.settings.stages, system, self.techniques, self.limits)

    def _has_time(self, system: System) -> bool:
        """Ranks have to stop together, so they leave that to the driver."""
        return not system.is_local or self.limits.seconds_left() > 0

    def _values_of(self, chain: Bellman) -> Values:
        """The same object for the same chain, so that its preconditioner is kept."""
        if self._latest is None or self._latest.chain is not chain:
            self._latest = Values(chain)
        return self._latest

    def forget_chain(self) -> None:
        """Let go of the last chain and its preconditioner, so that the next can take their memory."""
        self._latest = None
        if self._schedule:
            self._schedule.forget_preconditioner()


def _along_paths(chain: CpuBellman, rewards: Vector) -> Vector:
    """`k` doublings of every state's path do the work of `2 ** k` sweeps."""
    ends = chain.dynamics.pair_rows().successors.copy()
    sums, weight = rewards.copy(), chain.discount
    further, longer = np.empty_like(ends), np.empty_like(sums)
    while weight > UNIT_ROUNDOFF:
        in_parallel(_double, even_blocks(len(ends), 2 * len(ends)), weight, ends, sums, further, longer)
        ends, further = further, ends
        sums, longer = longer, sums
        weight *= weight
    return sums


@kernel
def _double(start: int, stop: int, weight: float, ends: Index, sums: Vector, further: Index, longer: Vector) -> None:
    for state in range(np.uint64(start), np.uint64(stop)):
        end = np.uint32(ends[state])
        further[state], longer[state] = ends[end], sums[state] + weight * sums[end]


@kernel
def _mark(successors: Index, is_entered: Mask) -> None:
    for k in range(len(successors)):
        is_entered[np.uint32(successors[k])] = True
