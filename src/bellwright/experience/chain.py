"""Expected sums along an estimated chain."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from bellwright.chains import visits
from bellwright.graph.reachability import Graph
from bellwright.linear.solver import ChainSettings, ChainSolver
from bellwright.linear.systems import Visits, is_within
from bellwright.model import NO_ACTION, Discounted, Draft, Dynamics, Labels, Model, Rows, assemble
from bellwright.operators.cpu import CpuBellman
from bellwright.runtime.arrays import Mask, Vector
from bellwright.solvers import evaluate
from bellwright.solvers.errors import best_effort

DENSE_STATES = 400  # up to here a dense solve is the quickest, and compiles nothing
RESIDUAL = 1e-10  # of the rewards or the start: far below the error of any estimate


class Chain:
    """A sparse matrix of probabilities, in which nothing more counts from the states marked in `ends`.

    No bounds are needed, so `evaluate` and `visits` only take over where the chain solver stalls.
    """

    def __init__(self, matrix: Any, ends: Mask, discount: float) -> None:
        self._matrix, self._ends, self._discount = matrix, ends, discount
        self._solver = ChainSolver(settings=ChainSettings(dense_states=DENSE_STATES))

    def endless(self) -> Mask:
        """The states that have no value: those that cannot reach an end, if there is no discount."""
        if self._discount < 1:
            return np.zeros_like(self._ends)
        return ~Graph(self._dynamics).reaching(self._ends).states

    def values(self, rewards: Vector) -> Vector:
        """The expected discounted sum of these rewards from each state."""
        rewards = rewards * ~self._ends
        chain, goal = CpuBellman(self._dynamics, rewards, self._discount), RESIDUAL * np.abs(rewards).max()
        values = self._solver.to_precision(chain, chain.space.zeros(), goal)
        if len(values) <= DENSE_STATES or is_within(chain, chain.sweep(values), 2 * goal):
            return np.where(self._ends, 0, values)
        return best_effort(evaluate, self._model(reward=rewards), Discounted(self._discount)).values

    def visits(self, start: Vector) -> Vector:
        """The expected discounted visits to each state before an end."""
        system = Visits(CpuBellman(self._dynamics, start, self._discount), start)
        counts = self._solver.densely(system)
        if counts is None:
            sweep = self._solver.solve_system(system, system.guess(), RESIDUAL)
            is_solved = system.is_within(sweep, RESIDUAL)
            counts = sweep.image if is_solved else visits(self._model(), start, discount=self._discount).values
        return np.where(self._ends, 0, np.maximum(counts, 0))

    @cached_property
    def _dynamics(self) -> Dynamics:
        return self._model().dynamics

    def _model(self, **rewards: Vector) -> Model:
        size, matrix = len(self._ends), self._matrix
        draft = Draft(
            states=Labels(size),
            actions=Labels(0, "action"),
            pair_state=np.arange(size),
            pair_action=np.full(size, NO_ACTION),
            rows=Rows.of(matrix.indptr, matrix.indices, matrix.data),
            pair_rewards=rewards,
            terminal=self._ends,
        )
        return assemble(draft)
