"""Proposing values for the interval operator, by solving plain models at vertices of the intervals.

Newton's method fixes both the actions and the vertex, and evaluates that chain. It is quick, but in the worst case it
can cycle. Hoffman and Karp fix only the vertex and solve the whole model there, which always converges.
"""

from __future__ import annotations

import math
from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import islice

from bellwright.linear.solver import centred, is_within, less_common_part
from bellwright.linear.stagnation import Stagnation
from bellwright.operators import Backup, Operator
from bellwright.operators.cpu import CpuBellman
from bellwright.operators.intervals import IntervalBellman
from bellwright.solvers import methods
from bellwright.solvers.driver import Proposal, Proposals

NEWTON_GAIN = 0.5  # a round of Newton's method that leaves more of the residual than this is its last
NEWTON_ACCURACY = 0.02  # of the residual: how closely a chain is evaluated
NEWTON_STEPS = 4  # a chain that needs more rounds than this is slow, and better left to the ordinary solver
FORCING = 0.1  # a vertex is kept until the residual there is this share of the true one
NEAR_FLOOR = 1000  # times the rounding of a sweep: a residual that stagnates below this is as small as it gets
STALLED_ROUNDS = 5  # without halving, near that floor
COMMON_PART = 100  # values that are this many times their spread lose digits, and are shifted


def vertex_iteration(bellman: Operator, start: methods.Start) -> Proposals:
    """Newton's method for as long as it is quick, and then Hoffman and Karp's."""
    assert isinstance(bellman, IntervalBellman)
    backup, goal = yield from _newton(bellman, start)
    start.techniques.add("Hoffman-Karp")
    stagnation = Stagnation()
    while True:
        # Only exact solves are sure to converge, so each round without a gain makes them more so.
        forcing = FORCING * 0.5 ** stagnation.observe(backup.residual.span)
        for step in _steps(bellman.at_vertex(backup.values), backup, goal / 2, start):
            backup = bellman.backup(less_common_part(bellman, step.values, bellman.space.range(step.values)))
            goal = yield Proposal(backup, is_relative=True)
            if step.residual.span <= forcing * backup.residual.span:
                break


def _newton(bellman: IntervalBellman, start: methods.Start) -> Generator[Proposal, float, tuple[Backup, float]]:
    backup = bellman.backup(bellman.space.zeros() if start.values is None else start.values)
    goal = yield Proposal(backup, is_relative=True)
    start.techniques.add("Newton's method")
    last = math.inf
    while backup.residual.span < NEWTON_GAIN * last:
        last, wanted = backup.residual.span, max(goal / 2, NEWTON_ACCURACY * backup.residual.span)
        *_, step = islice(_steps(bellman.at_vertex(backup.values, backup.choice), backup, wanted, start), NEWTON_STEPS)
        backup = bellman.backup(centred(bellman, step))
        goal = yield Proposal(backup, is_relative=True)
    return backup, goal


def _steps(plain: CpuBellman, known: Backup, goal: float, start: methods.Start) -> Iterator[Backup]:
    """The ordinary solver's proposals from these values on, until one meets the goal or rounding stops them."""
    gain = known.residual.middle
    if abs(gain) > COMMON_PART * (1 - plain.discount) * known.extent.span:
        plain = plain.with_rewards(plain.rewards - gain)
    proposals = methods.auto(plain, start._replace(values=known.image - gain, choice=None))
    step, stagnation = next(proposals).backup, Stagnation()
    with suppress(StopIteration):
        while True:
            yield step
            idle = stagnation.observe(step.residual.span)
            is_stalled = idle >= STALLED_ROUNDS and step.residual.span <= NEAR_FLOOR * plain.rounding.of(step)
            if is_stalled or is_within(plain, step, goal):
                return
            step = proposals.send(goal).backup
