"""The stationary distribution of each recurrent class, by the quickest method that proves its accuracy."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from bellwright.certify import Interval
from bellwright.certify import stationary as certify
from bellwright.certify.stationary import NOISE, flow_residual, imbalance_of
from bellwright.certify.tolerance import RELATIVE_WIDTH
from bellwright.chains.results import ENDLESS, Estimate, first_accurate
from bellwright.chains.structure import Classes
from bellwright.linear.elimination import SWEEPS, factorize, plan_elimination
from bellwright.linear.preconditioners import MULTIGRID, multigrid
from bellwright.linear.solver import ChainSettings, ChainSolver
from bellwright.linear.systems import System
from bellwright.model import Rows
from bellwright.operators import Preconditioner
from bellwright.operators.cpu.space import HostSpace
from bellwright.operators.cpu.transposed import TransposedChain
from bellwright.operators.protocol import PreconditionerFactory
from bellwright.runtime.arrays import Mask, Vector, positions
from bellwright.runtime.limits import UNLIMITED, Limits
from bellwright.runtime.rounding import SMALLEST_NORMAL
from bellwright.solvers.driver import Run

PATIENT_DISCOUNT = 1 - 1e-15  # sees where a chain lingers, and yet no number of steps can overflow
ROOTS = 3  # a guess, where the chain lingers, and the likeliest state
RARE = RELATIVE_WIDTH / ENDLESS  # a width that not even a return time notices
DAMPING = 0.1  # the share of a vector that a sweep keeps: more damps a periodic chain, and slows any other
SWEEPS_PER_CHECK = 6
SLOW_CONTRACTION = 0.6  # from one check to the next: sweeps that do worse give way to elimination
SLOW_CHECKS = 3  # how often that is forgiven, since a residual first has to spread
LAST_RESORT_CHECKS = 300  # enough for sweeps to cross a chain whose drift is so strong that it breaks Krylov steps
RESTARTS = 12  # each scales the equations afresh
REGULARISATION = 1e-7  # makes the preconditioner invertible: less suits slower chains, but stalls those with a drift
REDUCTION = 1e-9  # of the residual, by one run of Krylov steps: beyond this, the recurrence drifts from the truth
# Flows below these shares of the mean are bounded only in absolute terms. Krylov steps cannot resolve what sweeps can.
LEAST_SWEPT, LEAST_KRYLOV = 1e-250, 1e-7
LEAST_FLOW = 1e-290  # its rounding is still a normal number
LEAST_UNIT = 1e-30  # keeps the squares of scaled residuals finite

# Sweeps have been tried by then. ILU is a multigrid with no coarse level, and far the quicker on a ring.
ILU = replace(MULTIGRID, name="ILU", run=partial(multigrid, coarsest=sys.maxsize), step=5)
KRYLOV = ChainSettings(krylov_steps=1000, stages=(ILU, MULTIGRID))

Goal = Callable[[Vector], Vector]  # for an iterate, how large each entry of its residual may be
Method = Callable[[Vector, Vector | float, Goal], tuple[Vector, bool]]  # the last iterate, and whether to use it


def stationary_probabilities(found: Classes, wanted: Mask, run: Run) -> Estimate:
    """Each state's probability within its class, for the `wanted` classes, which are recurrent. Elsewhere it is 0."""
    values, bounds, is_left = certify.of_small_classes(found.rows, found.of_state, wanted)
    result, chain = Estimate(values, bounds), found.rows.as_chain()
    for number in positions(is_left):
        states = found.members(number)
        rows = found.rows if found.is_irreducible else chain.restrict(states).rows
        result.put(states, first_accurate(_attempts(rows, run), Estimate.unknown(len(states), 1), run))
    return found.in_time(result)


def _attempts(rows: Rows, limits: Limits) -> Iterator[Estimate | None]:
    if tree := certify.of_tree(rows):
        yield Estimate(*tree)
    solver = StationarySolver(rows, limits)
    yield solver.by_sweeps()
    yield solver.by_elimination(SWEEPS)
    yield from solver.by_slower_methods()
    yield solver.by_elimination(np.inf)


class StationarySolver:
    """The ways to solve an irreducible chain. Each gives the distribution, or None if it can prove no bounds.

    The iterations solve `x - x J = source` for the chain of jumps `J`: with no source for the flow out of each state,
    and with one for the cover that proves it.
    """

    def __init__(self, rows: Rows, limits: Limits = UNLIMITED) -> None:
        self.rows, self.jump = rows, TransposedChain(rows.as_chain(), jumps=True)
        self.space, self._limits = HostSpace(rows.n_rows), limits
        self.flows = np.ones(rows.n_rows)  # the best so far, from which a later method goes on
        self._solver = ChainSolver(limits=limits, settings=KRYLOV)
        self._preconditioner: Preconditioner | None = None

    def by_sweeps(self, patience: int = SLOW_CHECKS) -> Estimate | None:
        """It gives up soon after it is plain that the chain mixes slowly."""
        return self._by(partial(self._sweep, patience), LEAST_SWEPT)

    def by_slower_methods(self) -> Iterator[Estimate | None]:
        """Attempts for a chain that quick sweeps cannot solve."""
        yield self._by(self._krylov, LEAST_KRYLOV)
        yield self.by_refinement()
        self.flows = np.ones(self.jump.size)
        yield self.by_sweeps(LAST_RESORT_CHECKS)

    def by_refinement(self) -> Estimate | None:
        """Krylov steps for a correction to the flows, whose rounding no longer counts, for parts that hardly meet."""
        residual, error = certify.precise_residual(self.rows, self.flows)
        floor = REDUCTION * (self.flows + LEAST_KRYLOV * self.jump.moving) + LEAST_FLOW
        correction, _ = self._krylov(self.space.zeros(), residual, lambda x: NOISE * (np.abs(x) + floor))
        imbalance = imbalance_of(self.jump, correction, residual) + error + NOISE * floor
        return self._proven(self.flows + correction, imbalance, self._krylov)

    def by_elimination(self, sweeps: float) -> Estimate | None:
        """Count the visits to each state between two visits to a root.

        A root that is hardly ever visited makes the counts overflow, or their error swamp the rare states. The next
        root is then where the chain lingers longest, or the likeliest state if the counts tell it.
        """
        rows, limits, root, result = self.rows, self._limits, int(self.flows.argmax()), None
        for _ in range(ROOTS):
            is_root = np.arange(rows.n_rows) == root
            if (plan := plan_elimination(rows, is_root, sweeps, limits=limits)) is None:
                break
            if factors := factorize(plan, rows, limits=limits):
                visits, bounds = certify.of_cycles(factors, root)
                result = _normalized(visits, bounds)
                if bounds.relative_width(RARE) <= RELATIVE_WIDTH:
                    break
            elif factors := factorize(plan, rows, PATIENT_DISCOUNT, limits=limits):
                visits = factors.solve_transposed(np.ones(rows.n_rows)) * ~is_root
            else:
                break
            del factors  # two at once could exhaust the memory
            root, tried = int(visits.argmax()), root
            if root == tried:
                break
        return result

    def preconditioner(self, make: PreconditionerFactory) -> Preconditioner | None:
        """One for the chain of jumps, which serves every scaling of it. Multigrid ignores staying put."""
        if self._preconditioner is None:
            offsets, successors, probabilities = self.rows
            moving = np.repeat(np.maximum(self.jump.moving, SMALLEST_NORMAL), np.diff(offsets))
            jumps = Rows.of(offsets, successors, probabilities / moving).as_chain()
            self._preconditioner = make(jumps, 1 - REGULARISATION, self.flows, None)
        return self._preconditioner

    def _by(self, method: Method, least: float) -> Estimate | None:
        floor = least * self.jump.moving + LEAST_FLOW
        flows, is_usable = method(self.flows, 0.0, lambda x: NOISE * (np.abs(x) + floor))
        self.flows = np.fmax(flows, 0)
        if not is_usable:
            return None
        return self._proven(self.flows, imbalance_of(self.jump, self.flows, 0.0) + NOISE * floor, method)

    def _proven(self, flows: Vector, imbalance: Vector, method: Method) -> Estimate | None:
        # Whatever must be fed in to cover the imbalance is drained at the busiest state.
        root, source = int(flows.argmax()), 1.5 * imbalance
        source[root] -= source.sum()
        allowed = imbalance / 3
        allowed[root] = -source[root]
        cover, _ = method(self.space.zeros(), source, lambda _: allowed)
        bounds = certify.of_flows(self.jump, flows, base=self.flows, imbalance=imbalance, root=root, cover=cover)
        return None if bounds is None else _normalized(np.maximum(flows, 0) / self.jump.moving, bounds)

    def _sweep(self, patience: int, x: Vector, source: Vector | float, goal: Goal) -> tuple[Vector, bool]:
        best, slow = np.inf, 0
        while slow < patience and self._limits.seconds_left():
            for _ in range(SWEEPS_PER_CHECK):
                residual = flow_residual(self.jump, x, source)
                x, last = x + (1 - DAMPING) * residual, x
            if (np.abs(residual) <= goal(last)).all():
                return last, True
            size = self.space.dot(residual, residual)
            if not size < SLOW_CONTRACTION**2 * best:
                slow += 1
            best = min(best, size)
        return x, False

    def _krylov(self, x: Vector, source: Vector | float, goal: Goal) -> tuple[Vector, bool]:
        stalls = 0
        for _ in range(RESTARTS):
            residual, allowed = flow_residual(self.jump, x, source), goal(x)
            if (np.abs(residual) <= allowed).all() or not self._limits.seconds_left():
                break
            # Rounding leaves a little of the residual outside the range of the equations.
            residual -= allowed * (residual.sum() / allowed.sum())
            system = _Scaled(self, residual, np.maximum(allowed, allowed.max() * LEAST_UNIT))
            first = system.norm(system.b)
            correction = self._solver.correction(system, system.b, aim := max(REDUCTION * first, 0.5))
            if correction.error > aim:
                self._preconditioner = None  # the solver may move on to another
            stalls = 0 if correction.error < first / 2 else stalls + 1
            if stalls == len(KRYLOV.stages):
                break
            x = x + correction.solution * system.unit
            if not np.any(source):  # any multiple is a solution too, and a correction can bring a negative one
                x *= len(x) / (x.sum() or 1)
        return x, True


class _Scaled(System):
    """The equations of a correction, in units of what each state is allowed, so that rare states count as much."""

    is_transposed, discount = True, 1.0

    def __init__(self, solver: StationarySolver, residual: Vector, unit: Vector) -> None:
        self._solver, self.space, self.entries = solver, solver.space, solver.jump.entries
        self.b, self.unit = residual / unit, unit

    def product(self, vector: Vector) -> Vector:
        return self._in_units(self._solver.jump, vector)

    def preconditioner(self, make: PreconditionerFactory, values: Vector) -> Preconditioner | None:
        made = self._solver.preconditioner(make)
        return None if made is None else partial(self._in_units, made)

    def _in_units(self, linear: Preconditioner, vector: Vector) -> Vector:
        result = linear(vector * self.unit)
        result /= self.unit
        return result


def _normalized(weights: Vector, bounds: Interval) -> Estimate:
    with np.errstate(all="ignore"):
        return Estimate(weights / weights.sum(), bounds)
