"""What `auto` does on a GPU or on several ranks, where sweeps are what runs fastest.

It is modified policy iteration with Anderson's acceleration. While the policy stays the same, that is a Krylov method
whose preconditioner is a run of sweeps, so the host waits for the GPU only once in many of them.
"""

from __future__ import annotations

import math
from collections.abc import Generator

import numpy as np

from bellwright.linear.systems import is_within
from bellwright.operators import Operator, Space
from bellwright.runtime.arrays import Vector
from bellwright.solvers.driver import Proposal
from bellwright.solvers.methods.start import Start

FIRST_SWEEPS = 4  # doubled for as long as a round's sweeps gain less than a digit
MOST_SWEEPS = 64  # of one policy: enough to dwarf the cost of choosing it
MEMORY = 3  # earlier rounds to extrapolate from: more are misled by changes of policy
SETBACK = 1.2  # an extrapolation that makes the step this much longer than the shortest so far is undone
SLOW_ROUND = 0.7  # the share of the residual that a round leaves: from here on, preconditioners repay their set-up
SETTLED = 0.002  # the share of the states that may still change their action then
TRIAL_ROUNDS = 32  # in which the residual has to reach a new low


def sweeping(bellman: Operator, start: Start, may_give_up: bool = False) -> Generator[Proposal, float, Start]:
    """If it may, it returns its progress once evaluation has become the slow part, for a preconditioner to take on."""
    start.techniques.add("modified policy iteration")
    space, values, count = bellman.space, start.first_values(bellman), FIRST_SWEEPS
    chain, choice, anderson, trial = bellman, None, Anderson(bellman.space), Trial(bellman.discount**MOST_SWEEPS)
    while True:
        backup = bellman.backup(values)
        goal = yield Proposal(backup, is_relative=True)
        changes = space.size if choice is None else space.sum(backup.choice != choice)
        if changes or not bellman.tabular:
            chain, choice = bellman, backup.choice  # lets go of the old rows first
            chain = bellman.linearize(values, choice)
        sweep = chain.sweep(backup.image, count)
        # A constant changes no discounted bound, and is the slowest of all to settle.
        image = sweep.image - space.sum(sweep.image) / space.size if bellman.discount < 1 else sweep.image
        is_slow = sweep.residual.span > SLOW_ROUND * backup.residual.span
        if count < MOST_SWEEPS:
            values = image
            if not is_within(chain, sweep, max(goal, backup.residual.span / 10)):
                count *= 2
        elif may_give_up and is_slow and changes <= SETTLED * space.size:
            return start._replace(values=image, choice=None)
        elif trial.allows(backup.residual.span):
            start.techniques.add("Anderson")
            values = anderson.extrapolated(values, image)
        else:
            values, anderson = image, Anderson(space)


class Anderson:
    """The combination of the last few images whose step would be shortest if the map were linear."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._forget()

    def _forget(self) -> None:
        self._steps: list[Vector] = []
        self._images: list[Vector] = []
        self._products, self._shortest = np.zeros((0, 0)), math.inf

    def extrapolated(self, values: Vector, image: Vector) -> Vector:
        step = image - values
        products = [self._space.dot(step, other) for other in (*self._steps, step)]
        if not 0 < products[-1] <= SETBACK**2 * self._shortest or products[-1] == math.inf:
            image = self._images[-1] if len(self._images) > 1 else image
            self._forget()
            return image
        self._steps, self._images = [*self._steps, step], [*self._images, image]
        self._products, self._shortest = np.pad(self._products, (0, 1)), min(self._shortest, products[-1])
        self._products[-1] = self._products[:, -1] = products

        lengths = np.sqrt(self._products.diagonal())
        cosines = self._products / lengths / lengths[:, None] + 1e-10 * np.eye(len(lengths))
        weights = np.linalg.solve(cosines, 1 / lengths) / lengths
        mixed = image.copy()
        for weight, earlier in zip((weights / weights.sum()).tolist(), self._images[:-1], strict=False):
            mixed += weight * (earlier - image)
        if len(self._steps) > MEMORY:
            del self._steps[0], self._images[0]
            self._products = self._products[1:, 1:]
        return mixed


class Trial:
    """Extrapolation may stall, so each spell without progress earns a longer rest. Plain rounds always converge."""

    def __init__(self, progress: float) -> None:
        self._progress, self._lowest, self._idle, self._rest = progress, math.inf, 0, TRIAL_ROUNDS // 4

    def allows(self, span: float) -> bool:
        self._idle += 1
        if span < self._progress * self._lowest:
            self._lowest, self._idle = span, 0
        elif self._idle == TRIAL_ROUNDS + self._rest:
            self._idle, self._rest = 0, 2 * self._rest
        return self._idle < TRIAL_ROUNDS
