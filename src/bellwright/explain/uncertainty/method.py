"""Proposing values for the interval operator, by solving plain models at corners of the intervals.

Newton's method fixes both the actions and the corner, and evaluates that chain. It is quick, but it can cycle when the
probabilities are hostile. Hoffman and Karp fix only the corner and solve the whole model there, which always converges.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress

from bellwright.operators import Backup
from bellwright.operators.cpu import CpuBellman
from bellwright.operators.intervals import IntervalBellman
from bellwright.solvers import methods
from bellwright.solvers.driver import Proposal, Proposals
from bellwright.solvers.methods.evaluation import centred, less_common_part

NEWTON_GAIN = 0.5  # a round of Newton's method that leaves more of the residual than this is its last
NEWTON_ACCURACY = 0.02  # of the residual: how closely a chain is evaluated
NEWTON_STEPS = 4  # a chain that needs more rounds than this is slow, and better left to the ordinary solver
STALE = 0.1  # a corner is kept until the residual there is this share of the true one
COMMON_PART = 100  # values that are this many times their spread lose digits, and are shifted


def corner_iteration(bellman: IntervalBellman, start: methods.Start) -> Proposals:
    backup = bellman.backup(bellman.space.zeros() if start.values is None else start.values)
    goal = yield Proposal(backup, is_relative=True)
    start.techniques.add("Newton's method")
    last = math.inf
    while backup.residual.span < NEWTON_GAIN * last:
        last, wanted = backup.residual.span, max(goal / 2, NEWTON_ACCURACY * backup.residual.span)
        steps = _steps(bellman.at_corner(backup.values, backup.choice), backup, wanted, start.techniques)
        for number, step in enumerate(steps, 1):
            if step.residual.span <= wanted or number == NEWTON_STEPS:
                break
        backup = bellman.backup(centred(bellman, step))
        goal = yield Proposal(backup, is_relative=True)

    start.techniques.add("Hoffman-Karp")
    least, stale = math.inf, STALE
    while True:
        for step in _steps(bellman.at_corner(backup.values), backup, goal / 2, start.techniques):
            backup = bellman.backup(less_common_part(bellman, step.values, bellman.space.range(step.values)))
            goal = yield Proposal(backup, is_relative=True)
            if step.residual.span <= stale * backup.residual.span:
                break
        # Only exact solves are sure to converge, so each setback makes them more so.
        least, stale = min(least, backup.residual.span), stale if backup.residual.span < least else stale / 2


def _steps(plain: CpuBellman, known: Backup, goal: float, techniques: methods.Techniques) -> Iterator[Backup]:
    """The ordinary solver's proposals from these values on, of which there is one at least."""
    gain = known.residual.middle
    if abs(gain) > COMMON_PART * (1 - plain.discount) * known.extent.span:
        plain = plain.with_rewards(plain.rewards - gain)
    proposals = methods.auto(plain, methods.Start(known.image - gain, None, techniques))
    yield next(proposals).backup
    with suppress(StopIteration):
        while True:
            yield proposals.send(goal).backup
