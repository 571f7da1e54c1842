"""In-place sweeps, for models in which value or a change of policy has a long way to travel."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from bellwright.graph.components import Components, strong_components
from bellwright.graph.reachability import Graph
from bellwright.linear.accelerator import Techniques
from bellwright.model import Dynamics
from bellwright.operators import Backup, Operator
from bellwright.operators.cpu import CpuBellman
from bellwright.operators.cpu.gauss_seidel import SWEEPS, topological_gauss_seidel
from bellwright.operators.cpu.ordering import flow_order
from bellwright.operators.cpu.prioritised import prioritised_backups, sweep_both_ways
from bellwright.runtime.arrays import Index, Mask, Vector, positions
from bellwright.runtime.limits import UNLIMITED, Limits
from bellwright.runtime.rounding import UNIT_ROUNDOFF

GAUSS_SEIDEL = "topological Gauss-Seidel"
FRONT_SWEEPS = 30  # about the cost of the evaluation that follows them
SMALL_SHARE = 0.1  # of the states
RESOLVED_SHARE = 1e-12  # of each value: the change at which it has its digits
LEAST_RISE = 1e-3  # of the residual: a smaller rise is not followed up


class OrderedSweeps:
    """Each takes a backup and returns better values, which like its own are right only up to a constant."""

    def __init__(self, bellman: CpuBellman, techniques: Techniques, limits: Limits = UNLIMITED) -> None:
        self._bellman, self._techniques, self._limits = bellman, techniques, limits
        self._graph = Graph(bellman.dynamics)
        self._renumbered: tuple[Index, Dynamics, Vector] | None = None

    @classmethod
    def of(cls, operator: Operator, techniques: Techniques, limits: Limits = UNLIMITED) -> OrderedSweeps | None:
        """None where they do not apply. A shared row would have to be read again for each of its pairs."""
        bellman = operator.explicit
        if bellman and bellman.discount < 1 and bellman.dynamics.shared_row is None:
            return cls(bellman, techniques, limits)
        return None

    def has_exits(self) -> bool:
        """Whether most states are left for good, so that sweeps from the exits converge whatever the discount."""
        return bool(2 * self._components.sizes[self._components.is_closed].sum() < self._bellman.space.size)

    def has_small_components(self) -> bool:
        """Whether, beyond that, each sweep is over a small part of the states."""
        return self.has_exits() and bool(self._components.sizes.max() <= SMALL_SHARE * self._bellman.space.size)

    def to_goal(self, backup: Backup, goal: float, sweeps: int = SWEEPS) -> Vector:
        """Sweep component after component, nearest to the best state first, until the goal or the budget is met."""
        return self._sweep(backup.image, self._gain(backup), 4 * UNIT_ROUNDOFF, goal / 2, sweeps)

    def resolve(self, values: Vector) -> Vector:
        """From true values, not shifted ones, sweep until even the smallest has its digits."""
        return self._sweep(values, 0.0, RESOLVED_SHARE, 0.0, SWEEPS)

    def advance(self, backup: Backup, goal: float) -> Vector:
        """A few such sweeps, to move a whole front of changes a long way."""
        return self.to_goal(backup, goal, FRONT_SWEEPS)

    def both_ways(self, backup: Backup, changed: Mask, goal: float) -> Vector:
        """Follow up changes of action along the states' own numbers, which needs no set-up and suits a stock."""
        bellman, values = self._bellman, backup.image.copy()
        equation = bellman.dynamics.first_pair, bellman.dynamics.rows, bellman.rewards, bellman.discount
        sweep_both_ways(equation, values, changed, self._gain(backup), max(goal, backup.residual.span * LEAST_RISE))
        return values

    def follow(self, backup: Backup, changed: Mask, goal: float) -> Vector:
        """Follow up a few changes of action through their predecessors only."""
        problem = self._graph, self._bellman.rewards, self._bellman.discount
        least = max(goal, backup.residual.span * LEAST_RISE)
        return prioritised_backups(*problem, backup.image, positions(changed), self._gain(backup), least)

    def _sweep(self, start: Vector, gain: float, share: float, allowed: float, sweeps: int) -> Vector:
        bellman = self._bellman
        self._techniques.add(GAUSS_SEIDEL)
        if self._renumbered is None:
            order = flow_order(bellman.dynamics, self._components, start)
            rewards = bellman.rewards.take(bellman.dynamics.pairs_of(order))
            self._renumbered = order, bellman.dynamics.restrict(order), rewards
        order, dynamics, rewards = self._renumbered
        values = np.empty(len(order))
        values[order], _ = topological_gauss_seidel(
            dynamics,
            rewards - gain,
            start.take(order),
            share,
            np.full(len(order), allowed),
            discount=bellman.discount,
            sweeps=sweeps,
            limits=self._limits,
        )
        return values

    def _gain(self, backup: Backup) -> float:
        """With this taken off every reward, the image is MacQueen's lower bound, from which sweeps only rise."""
        return self._bellman.discount * backup.residual.low

    @cached_property
    def _components(self) -> Components:
        return strong_components(self._bellman.dynamics)
