"""Proposing values for a soft maximum. Evaluating the logit policy of the last values is a step of Newton's method."""

from __future__ import annotations

import math
from collections.abc import Generator
from dataclasses import replace
from functools import partial

import numpy as np

from bellwright.linear.accelerator import Accelerator
from bellwright.linear.dense import DENSE_STATES, SMALL_ROUNDS, factor_in_place, substitute_in_place, write_mixture
from bellwright.linear.solver import ChainSolver
from bellwright.linear.systems import centred, less_common_part
from bellwright.model import ModelError, Rows
from bellwright.operators import Operator, Rounding
from bellwright.operators.cpu.sweeps import NO_RANGES, widened
from bellwright.operators.protocol import rounding_at
from bellwright.operators.soft import SoftBellman, expect_pairs, soft_maximum
from bellwright.runtime.arrays import Index, Vector, frozen
from bellwright.runtime.jit import kernel
from bellwright.solvers import methods
from bellwright.solvers.driver import Proposal, Proposals
from bellwright.solvers.methods.automatic import Opening


def soft_method(name: str) -> methods.Method:
    """The method of this name, if it can do a soft maximum."""
    if name in METHODS:
        return METHODS[name]
    method = methods.named(name)
    if isinstance(name, str):
        raise ModelError(f"the method {name!r} cannot take a temperature. Choose one of {', '.join(METHODS)}.")
    return method


def newton(operator: Operator, start: methods.Start) -> Proposals:
    """Soft policy iteration. The probabilities never stop changing, so only the driver ends it."""
    values, solver = start.first_values(operator), ChainSolver(start.techniques, start.limits)
    while True:
        backup = operator.backup(values)
        yield Proposal(backup, is_relative=True)
        values = solver.to_precision(operator.linearize(backup.values, backup.choice), backup.image)
        values = less_common_part(operator, values, operator.space.range(values))


def _in_one_call(operator: Operator, start: methods.Start) -> Generator[Proposal, float, methods.Start]:
    """Newton's method down to rounding, for a model so small that calls are all that it costs."""
    assert isinstance(operator, SoftBellman)
    dynamics, size = operator.hard.dynamics, operator.space.size
    problem = dynamics.first_pair, dynamics.pair_row, dynamics.rows, operator.hard.rewards, operator.discount
    iterate = _iterate.for_work(size**3 // 10 + 10 * operator.entries)
    values = iterate(*problem, operator.temperature, operator.rounding, frozen(start.first_values(operator)))
    backup = operator.backup(values)
    yield Proposal(backup, is_relative=True)
    return start._replace(values=centred(operator, backup))


@kernel
def _iterate(
    first_pair: Index,
    pair_row: Index,
    rows: Rows,
    rewards: Vector,
    discount: float,
    temperature: float,
    rounding: Rounding,
    start: Vector,
) -> Vector:
    """The values, less a common part. Each step solves for a correction, which has less rounding than they would."""
    size = len(start)
    values, step, matrix = start.copy(), np.empty(size), np.empty((size, size))
    expected, weights = np.empty(len(rows.offsets) - 1), np.empty(len(rewards))
    for _ in range(SMALL_ROUNDS):
        expect_pairs(pair_row, rows, values, expected, weights)
        ranges = NO_RANGES
        for state in range(size):
            first, stop = np.uint64(first_pair[state]), np.uint64(first_pair[state + 1])
            image, _ = soft_maximum(first, stop, rewards, discount, temperature, weights)
            step[state], ranges = image - values[state], widened(ranges, values[state], image)
        low, high, least, most = ranges
        if not high - low > 2 * rounding_at(rounding, max(most, -least) + max(high, -low), 0.0):
            break
        for pair in range(len(weights)):
            weights[pair] = math.exp(weights[pair])
        write_mixture(matrix, first_pair, pair_row, rows, weights, discount)
        factor_in_place(matrix)
        for state in range(size):
            step[state] -= low / 2 + high / 2
        substitute_in_place(matrix, step, 0)
        ranges = NO_RANGES
        for state in range(size):
            step[state] += values[state]
            ranges = widened(ranges, values[state], step[state])
        _, change, least, most = ranges
        if change == np.inf:  # the discount is too close to 1 for these factors
            break
        middle = least / 2 + most / 2
        for state in range(size):
            values[state] = step[state] - (middle if abs(middle) > most - least else 0.0)
    return values


# A logit policy's chain has the rows of all actions, so a backup costs little more than a sweep of it.
_SETTINGS = methods.AutoSettings().changing("value iteration", applies=lambda operator: True)
_NEWTON: Opening = Accelerator("Newton's method", lambda operator: operator.space.size <= DENSE_STATES, _in_one_call)
METHODS: dict[str, methods.Method] = {
    "auto": partial(methods.auto, settings=replace(_SETTINGS, openings=(_NEWTON, *_SETTINGS.openings))),
    "policy_iteration": newton,
    **{name: methods.METHODS[name] for name in ("value_iteration", "modified_policy_iteration", "iteration")},
}
