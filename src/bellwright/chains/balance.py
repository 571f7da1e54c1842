"""The stationary distribution of an irreducible chain by iteration, and the proof of its bounds.

The unknowns are the flows `f` out of each state, which satisfy `f = f J` for the chain of jumps `J`.
docs/chain-methods.md has the argument.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import islice

import numpy as np

from bellwright.chains.enclosure import TINY, Enclosure
from bellwright.chains.inflow import ROUNDINGS, Inflow, precise_residual
from bellwright.chains.structure import breadth_first
from bellwright.linear.krylov import bicgstab
from bellwright.linear.multigrid import Multigrid
from bellwright.model import Rows
from bellwright.operators.cpu.space import HostSpace
from bellwright.runtime.arrays import Vector
from bellwright.runtime.rounding import UNIT_ROUNDOFF

NOISE = (ROUNDINGS + 4) * UNIT_ROUNDOFF  # bounds the error of a residual, as a share of the terms in it
DAMPING = 0.1  # the share of a vector that a sweep keeps: more damps a periodic chain, and slows any other
SWEEPS_PER_CHECK = 6
SLOW_CONTRACTION = 0.6  # from one check to the next: sweeps that do worse give way to elimination
SLOW_CHECKS = 3  # how often that is forgiven, since a residual first has to spread
LAST_RESORT_CHECKS = 300  # enough for sweeps to cross a chain whose drift is so strong that it breaks Krylov steps
RESTARTS = 12
LEAK = 1e-7  # makes the preconditioner invertible: less suits slower chains, but stalls those with a drift
KRYLOV_STEPS = 1000
KRYLOV_PATIENCE = 150  # steps without a new best residual that end a run
KRYLOV_REDUCTION = 1e-9  # beyond this, the recurrence's residual drifts from the true one
# Flows below these shares of the mean are bounded only in absolute terms. Krylov steps cannot resolve what sweeps can.
LEAST_SWEPT, LEAST_KRYLOV = 1e-250, 1e-7
LEAST_UNIT = 1e-30  # keeps the squares of scaled residuals finite
REFINEMENT = 1e-9  # how much smaller refinement tries to make the residual

Goal = Callable[[Vector], Vector]  # for an iterate, how large each entry of its residual may be
Method = Callable[[Vector, Vector | float, Goal], tuple[Vector, bool]]  # the last iterate, and whether to use it


class Balance:
    """The equations `x - x J = source`, and the ways to solve them."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.jump = rows, Inflow(rows, jumps=True)
        self.space = HostSpace(rows.n_rows)
        self.flows = np.ones(rows.n_rows)  # the best so far, from which a later method goes on

    def by_sweeps(self, patience: int = SLOW_CHECKS) -> Enclosure | None:
        """The distribution, or None soon after it is plain that the chain mixes slowly."""
        return self._by(partial(self._sweep, patience), LEAST_SWEPT)

    def by_slower_methods(self) -> Iterator[Enclosure | None]:
        """Attempts for a chain that quick sweeps cannot solve."""
        yield self.by_krylov()
        yield self.by_refinement()
        self.flows = np.ones(self.jump.size)
        yield self.by_sweeps(LAST_RESORT_CHECKS)

    def by_krylov(self) -> Enclosure | None:
        """The distribution, or None if no bounds can be proven."""
        return self._by(self._krylov, LEAST_KRYLOV)

    def by_refinement(self) -> Enclosure | None:
        """The same with a correction to the flows, whose rounding no longer counts, for parts that hardly meet."""
        residual, error = precise_residual(self.rows, self.flows)
        floor = REFINEMENT * (self.flows + LEAST_KRYLOV * self.jump.moving) + TINY
        correction, _ = self._krylov(self.space.zeros(), residual, lambda x: NOISE * (np.abs(x) + floor))
        imbalance = self._imbalance(correction, residual) + error + NOISE * floor
        return self._enclose(self.flows + correction, imbalance, self._krylov)

    def _by(self, method: Method, least: float) -> Enclosure | None:
        floor = least * self.jump.moving + TINY
        flows, is_usable = method(self.flows, 0.0, lambda x: NOISE * (np.abs(x) + floor))
        self.flows = np.maximum(flows, 0)
        if not is_usable:
            return None
        return self._enclose(self.flows, self._imbalance(self.flows, 0.0) + NOISE * floor, method)

    def _imbalance(self, x: Vector, source: Vector | float) -> Vector:
        """A bound on the size of each entry of the exact residual."""
        computed, size = np.abs(self._residual(x, source)), np.abs(x)
        underflow = self.jump.entries * TINY * (1 + size.max())
        bound: Vector = computed + NOISE * (computed + self.jump(size) + np.abs(source)) + underflow
        return bound

    def _enclose(self, flows: Vector, imbalance: Vector, method: Method) -> Enclosure | None:
        """Bounds from flows whose residual, but for a few roundings of the flows themselves, is within `imbalance`."""
        jump = self.jump
        # Whatever must be fed in to cover the imbalance is drained at the busiest state.
        root, source = int(flows.argmax()), 1.5 * imbalance
        source[root] -= source.sum()
        slack = imbalance / 3
        slack[root] = -source[root]
        cover, _ = method(self.space.zeros(), source, lambda _: slack)
        size = np.abs(cover)
        is_covered = cover - jump(cover) - NOISE * (size + jump(size)) >= imbalance
        is_covered[root] = True
        size += NOISE * (np.abs(flows) + self.flows)
        if not (is_covered.all() and size[root] < flows[root] / 2 and size.sum() < flows.sum()):
            return None
        # The exact flows, scaled to agree at the root, are within `size` plus this share of themselves.
        share = Enclosure.around(np.ones(1), size[root] / flows[root])
        flow = Enclosure.around(np.maximum(flows, 0), size).over(share)
        weights = flow.over(Enclosure.exact(jump.moving).rounded(ROUNDINGS))
        return weights.normalized() if weights.upper.max() < 1 / TINY else None

    def _sweep(self, patience: int, x: Vector, source: Vector | float, goal: Goal) -> tuple[Vector, bool]:
        best, slow = np.inf, 0
        while slow < patience:
            for _ in range(SWEEPS_PER_CHECK):
                residual = self._residual(x, source)
                x, last = x + (1 - DAMPING) * residual, x
            if (np.abs(residual) <= goal(last)).all():
                return last, True
            size = self.space.dot(residual, residual)
            best, slow = min(best, size), slow + (not size < SLOW_CONTRACTION**2 * best)
        return x, False

    def _krylov(self, x: Vector, source: Vector | float, goal: Goal) -> tuple[Vector, bool]:
        for _ in range(RESTARTS):
            residual, allowed = self._residual(x, source), goal(x)
            if (np.abs(residual) <= allowed).all():
                break
            # Rounding leaves a little of the residual outside the range of the equations.
            residual -= allowed * (residual.sum() / allowed.sum())
            correction = self._correction(residual, allowed)
            if correction is None:
                break
            x = x + correction
            if not np.any(source):  # any multiple is a solution too, and a correction can bring a negative one
                x *= len(x) / (x.sum() or 1)
        return x, True

    def _correction(self, residual: Vector, allowed: Vector) -> Vector | None:
        """One run of BiCGStab, in units of what each state is allowed, so that rare states count as much as others."""
        space, unit = self.space, np.maximum(allowed, allowed.max() * LEAST_UNIT)

        def apply(scaled: Vector) -> Vector:
            inflow = self.jump(scaled * unit)
            inflow /= unit
            return np.subtract(scaled, inflow, out=inflow)

        def precondition(scaled: Vector) -> Vector:
            step = self._multilevel(scaled * unit)
            step /= unit
            return step

        scaled = residual / unit
        first = least = space.dot(scaled, scaled)
        best, since = scaled, 0
        for correction, rest in islice(bicgstab(space, apply, precondition, scaled), KRYLOV_STEPS):
            since += 1
            if (size := space.dot(rest, rest)) < least:
                best, least, since = correction, size, 0
                if size < KRYLOV_REDUCTION**2 * first or space.range(rest).magnitude < 0.5:
                    break
            if since > KRYLOV_PATIENCE:
                break
        return best * unit if least < first / 4 else None

    @cached_property
    def _multilevel(self) -> Multigrid:
        offsets, successors, probabilities = self.rows
        jumps = np.maximum(probabilities / np.repeat(np.maximum(self.jump.moving, TINY), np.diff(offsets)), TINY)
        order, _ = breadth_first(self.rows, np.array([self.flows.argmax()]))
        return Multigrid(Rows.of(offsets, successors, jumps), 1 - LEAK, order, transposed=True)

    def _residual(self, x: Vector, source: Vector | float) -> Vector:
        residual = self.jump(x)
        residual -= x
        residual += source
        return residual
