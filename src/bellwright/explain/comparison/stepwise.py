"""What a policy loses in each state over a fixed number of steps.

Its distribution is followed forwards, against the best values for the steps that are left.
"""

from __future__ import annotations

from itertools import islice

import numpy as np

from bellwright.certify.tolerance import RELATIVE_WIDTH
from bellwright.explain.flow import runs_of
from bellwright.model import Policy
from bellwright.model.start import start_weights
from bellwright.operators.cpu import CpuBellman
from bellwright.operators.cpu.stepwise import StateDiscounted
from bellwright.operators.cpu.transposed import TransposedChain
from bellwright.runtime.arrays import Mask, Vector, offsets_of
from bellwright.runtime.limits import Limits
from bellwright.solvers import Solution
from bellwright.solvers.equations import Equations
from bellwright.solvers.methods.start import on_host
from bellwright.solvers.stepwise import process_for

BATCHED_PAIRS = 30_000  # the steps of a smaller model are worked on together, which spares NumPy's overhead


class Walk:
    """A policy's distribution on its way through the steps, and what it has lost so far in each state."""

    def __init__(self, best: Solution, stopped: Mask, limits: Limits) -> None:
        model, objective, self._limits = best.model, best.objective, limits
        process = process_for(model, objective)
        if stopped.any():
            process = process.stopped_in(stopped, objective)
        self._model, self._objective, self._n_steps = model, objective, objective.n_decisions or 0
        discount = objective.step_discount if objective.is_stationary else 1.0  # or else the process has its own
        self._equations = Equations(process, discount, self._n_steps)
        is_stationary = self._equations.turns is None
        self._last = objective.sign(model) * objective.last_values(model)
        # The solver ends early once the best values only differ by constants. Before that step, regrets do not change.
        self._unsettled_from = max(self._n_steps - best.rounds, 0) if is_stationary else 0
        self._batch = max(BATCHED_PAIRS // model.n_pairs, 1) if is_stationary else 1
        self._transposed: tuple[CpuBellman, TransposedChain] | None = None
        self._mass, self._step = np.where(stopped, 0.0, start_weights(model)), 0
        self._is_moving = ~stopped
        self.contributions = np.zeros(model.n_states)
        self.first_steps = np.full(model.n_states, -1)  # at which the policy's action loses, or -1

    def follow(self, policy: Policy, most_steps: int) -> bool:
        """Go to the end, unless time runs out or over `most_steps` settled ones are needed. Returns whether it did."""
        turn = self._unsettled_from
        ahead = self._equations.values_ahead(self._last, range(max(turn - 1, 0), self._n_steps), self._limits)
        settled = list(islice(ahead, 1 if turn else 0))
        for steps, now in runs_of(policy, self._n_steps):
            while self._step < min(steps.stop, turn):
                if most_steps <= 0 or not self._limits.seconds_left():
                    return False
                count = min(self._batch, min(steps.stop, turn) - self._step)
                regrets, drift = self._advance(now, settled * count)
                most_steps, left = most_steps - count, min(steps.stop, turn) - self._step
                if drift * left <= RELATIVE_WIDTH * self._mass.sum():
                    self._leap(left, regrets)
            while self._step < steps.stop:
                values = list(islice(ahead, min(self._batch, steps.stop - self._step)))
                if not self._limits.seconds_left():
                    return False
                self._advance(now, values)
        return True

    def _advance(self, policy: Policy, values_ahead: list[Vector]) -> tuple[Vector, float]:
        """Take a step for each of these best values. Returns the last step's regrets, and how far it moved the mass."""
        operator = self._equations.at(self._step).operator
        bellman = operator.bellman if isinstance(operator, StateDiscounted) else on_host(operator, "compare")
        discounts = np.broadcast_to(self._objective.discounts(self._model, np.array([self._step]))[0], len(self._mass))
        if self._transposed is None or self._transposed[0] is not bellman:
            self._transposed = bellman, bellman.transposed()
        dynamics, (pairs, weights) = bellman.dynamics, policy.support()
        states, flow, masses = dynamics.pair_state[pairs], np.zeros(dynamics.n_pairs), []
        leaving = weights * (discounts * self._is_moving)[states]
        for _ in values_ahead:
            masses.append(self._mass)
            flow[pairs] = self._mass[states] * leaving
            self._mass = self._transposed[1](flow)
        expected = np.array(list(map(bellman.expect, values_ahead)))  # by step and pair
        q = bellman.rewards + discounts[dynamics.pair_state] * expected
        top = np.maximum.reduceat(q, dynamics.first_pair[:-1], axis=1)
        slips = weights * (top[:, states] - q[:, pairs])
        regrets = np.add.reduceat(slips, offsets_of(np.bincount(states))[:-1], axis=1)
        loses = regrets > 4 * bellman.rounding.relative * np.abs(top)
        self.contributions += (np.array(masses) * regrets).sum(axis=0, where=loses)
        is_first = (self.first_steps < 0) & loses.any(axis=0)
        self.first_steps[is_first] = self._step + loses[:, is_first].argmax(axis=0)
        self._step += len(masses)
        return np.where(loses[-1], regrets[-1], 0), float(np.abs(self._mass - discounts * masses[-1]).sum())

    def _leap(self, count: int, regrets: Vector) -> None:
        """Over steps in which neither the distribution nor the regrets change."""
        discount = self._objective.step_discount
        weight = count if discount == 1 else (1 - discount**count) / (1 - discount)
        self.contributions += weight * self._mass * regrets
        self._mass, self._step = self._mass * discount**count, self._step + count
