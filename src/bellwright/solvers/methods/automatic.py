"""The default method: it watches how the model behaves, and chooses."""

from __future__ import annotations

import math
from collections.abc import Generator

from bellwright.linear.direct import DENSE_STATES, solve_small
from bellwright.operators import Operator
from bellwright.runtime.arrays import Vector
from bellwright.solvers.driver import Proposal, Proposals
from bellwright.solvers.methods.evaluation import SLOW_CONTRACTION, Evaluator, centred, is_within, less_common_part
from bellwright.solvers.methods.ladder import MODERATE_DISCOUNT
from bellwright.solvers.methods.ordered import OrderedSweeps
from bellwright.solvers.methods.pace import Pace
from bellwright.solvers.methods.start import Start
from bellwright.solvers.methods.sweeping import sweeping

COPIED_ENTRIES = 100_000_000  # a policy with more takes gigabytes to copy, so that is put off until it is needed
MOVING_SWEEPS = 0.3  # of a policy that is still moving, for each of 1 / (1 - discount),
SWEEPS_PER_BACKUP = 3  # but at least this many times the work of choosing it


def auto(bellman: Operator, start: Start) -> Proposals:
    """Begin in the way that suits the device and the size. Inexact policy iteration does whatever is left."""
    if start.values is not None:
        start = start._replace(values=less_common_part(bellman, start.values, bellman.space.range(start.values)))
    explicit = bellman.explicit
    if not bellman.is_local:
        start = yield from sweeping(bellman, start, may_give_up=bellman.can_precondition)
    elif explicit and bellman.space.size <= DENSE_STATES and bellman.discount < 1:
        start.techniques.add("policy iteration")
        backup = bellman.backup(solve_small(explicit, start.choice))
        yield Proposal(backup)
        start = start._replace(values=centred(bellman, backup))
    elif explicit and bellman.entries * bellman.space.size > COPIED_ENTRIES * len(explicit.rewards):
        start.techniques.add("value iteration")
        start = start._replace(values=(yield from _while_contracting(bellman, start)))
    start.techniques.add("modified policy iteration")
    yield from _inexact_policy_iteration(bellman, start)


def _while_contracting(bellman: Operator, start: Start) -> Generator[Proposal, float, Vector]:
    """Value iteration, which copies no rows, for as long as it is quick."""
    values, span = start.first_values(bellman), math.inf
    while True:
        backup = bellman.backup(values)
        yield Proposal(backup, is_relative=True)
        values, span, before = centred(bellman, backup), backup.residual.span, span
        if not span < SLOW_CONTRACTION * before:
            return values


def _inexact_policy_iteration(bellman: Operator, start: Start) -> Proposals:
    """Evaluate each policy just well enough, and sweep in place where improving one step at a time would be slow."""
    evaluator, ordered = Evaluator(start.techniques), OrderedSweeps.of(bellman, start.techniques)
    values, pace, chain, has_settled = start.first_values(bellman), Pace(bellman.space), None, False
    while True:
        backup = bellman.backup(values)
        goal = yield Proposal(backup, is_relative=True)
        pace.observe(backup)
        if ordered and pace.is_creeping:
            backup = pace.adopt(bellman.backup(ordered.follow(backup, pace.changed, goal)), backup)
        elif ordered and pace.is_idle:
            backup = pace.adopt(bellman.backup(ordered.advance(backup, goal)), backup)
        if chain is None or pace.changes:
            chain = None  # so that the next can take its memory
            chain = bellman.linearize(backup.values, backup.choice)
        if evaluator.has_only_sweeps and pace.is_moving and bellman.discount <= MODERATE_DISCOUNT:
            # Krylov steps would cost far more than these, and bring the best policy no nearer.
            count = max(MOVING_SWEEPS / (1 - bellman.discount), SWEEPS_PER_BACKUP * bellman.entries / chain.entries)
            values = centred(bellman, chain.sweep(backup.image, round(count)))
            continue
        tolerance = max(goal / 2, pace.tolerance)
        sweep = evaluator.cheaply(chain, backup.image, tolerance)
        if ordered and not has_settled and not is_within(chain, sweep, tolerance) and ordered.would_settle:
            values, has_settled = ordered.settle(backup, goal), True
        else:
            sweep = evaluator.thoroughly(chain, sweep, tolerance)
            if pace.is_unsettled and evaluator.effort:
                sweep = bellman.sweep(sweep.image, 1 + evaluator.effort * chain.entries // bellman.entries)
            values = centred(bellman, sweep)
