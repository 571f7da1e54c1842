"""The methods for one pass on the gains. They only propose a bias, and `passes` checks it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bellwright.linear.elimination import PolicyEliminator
from bellwright.operators import Bellman
from bellwright.solvers.driver import Proposal, Proposals
from bellwright.solvers.methods import Start
from bellwright.solvers.methods.policy_iteration import direct, policy_iteration
from bellwright.solvers.undiscounted.stopping.search import while_quick

LEAKS = (2.0**-24, 2.0**-36, 2.0**-48)  # 1 - discount: a smaller one suits slower mixing, but costs each pass digits
CREEPING_ROUNDS = 8  # without halving the residual: then the best policy is being found one well at a time
STALLED_ROUNDS = 20  # without halving the residual: then only exact evaluation is sure to make progress
SWEEPS_PER_ROUND = 8  # of value iteration, between two of its half steps

Method = Callable[[Bellman, Start], Proposals]


def until_creeping(bellman: Bellman, start: Start) -> Proposals:
    """The discounted `auto`, for as long as it makes good progress."""
    yield from while_quick(bellman, start, CREEPING_ROUNDS)


def automatic(bellman: Bellman, start: Start) -> Proposals:
    """So close to a discount of 1, only elimination is sure to evaluate a policy well enough to improve it."""
    if bellman.discount <= 1 - LEAKS[0]:
        backup = yield from while_quick(bellman, start, STALLED_ROUNDS)
    else:
        backup = bellman.backup(bellman.space.zeros())
    choice, seen = backup.choice, set()
    eliminator = PolicyEliminator(bellman.explicit.dynamics, None) if bellman.explicit else None
    while eliminator and (factors := eliminator.eliminate(choice, bellman.discount)):
        chain = bellman.fix(choice)
        start.techniques.add("elimination")
        backup = bellman.backup(factors.solve(chain.rewards))
        yield Proposal(backup)
        seen.add(hash(choice.tobytes()))
        is_beaten = backup.image - chain.sweep(backup.values).image > 2 * bellman.rounding.of(backup)
        if hash((choice := np.where(is_beaten, backup.choice, choice)).tobytes()) in seen:
            return
    yield from policy_iteration(bellman, start._replace(values=backup.values, choice=choice))


def damped_sweeps(bellman: Bellman, start: Start, sweeps: int) -> Proposals:
    """This many sweeps of value iteration, with a half step now and then to damp a periodic chain."""
    values = bellman.space.zeros()
    for _ in range(sweeps // SWEEPS_PER_ROUND):
        yield Proposal(backup := bellman.backup(values))
        sweep = bellman.sweep(backup.image, SWEEPS_PER_ROUND - 1)
        values = (sweep.values + sweep.image) / 2


def _damped(bellman: Bellman, start: Start) -> Proposals:
    """Relative value iteration in half steps, since whole ones would oscillate on a periodic chain."""
    values = start.first_values(bellman)
    while True:
        backup = bellman.backup(values)
        yield Proposal(backup)
        values = (values + backup.image) / 2 - backup.residual.middle / 2


METHODS: dict[str, Method] = {
    "auto": automatic,
    "policy_iteration": policy_iteration,
    "value_iteration": _damped,
    "direct": direct,
    "iteration": _damped,
}
