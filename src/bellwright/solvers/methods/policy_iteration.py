"""Policy iteration, and the direct solve of a chain."""

from __future__ import annotations

import numpy as np

from bellwright.linear.direct import DENSE_STATES, solve_densely
from bellwright.model import ModelError
from bellwright.operators import Backup, Bellman, Operator
from bellwright.operators.cpu import CpuBellman
from bellwright.runtime.arrays import Index, Vector
from bellwright.solvers.driver import Proposal, Proposals
from bellwright.solvers.methods.evaluation import Evaluator
from bellwright.solvers.methods.start import Start, on_host

DIRECT_SWEEPS, DIRECT_WORK = 2000, 3e10  # a sparse factorisation may cost this many sweeps, and entries beyond them
FILLED_STATES = 3000  # up to here it takes under a second, and beats a sparse factorisation that fills in


def policy_iteration(bellman: Operator, start: Start) -> Proposals:
    """Evaluate the policy, then act greedily on its values, until that changes nothing."""
    values = start.first_values(bellman)
    choice = bellman.backup(values).choice if start.choice is None else start.choice
    evaluator = Evaluator(start.techniques)
    while True:
        chain = bellman.linearize(values, choice)
        values = evaluator.exactly(chain, values)
        backup = bellman.backup(values)
        yield Proposal(backup, choice)
        if (improved := _improved(bellman, chain, choice, backup)) is None:
            return
        choice = improved


def _improved(bellman: Operator, chain: Bellman, choice: Index, backup: Backup) -> Index | None:
    """The incumbent is kept unless beaten by more than the noise in its values, or ties would make policies cycle."""
    incumbent = chain.sweep(backup.values)
    noise = 4 * (incumbent.residual.magnitude + bellman.rounding.of(backup))
    gain: Vector = backup.image - incumbent.image
    return np.where(gain > noise, backup.choice, choice) if bellman.space.range(gain).high > noise else None


def direct(operator: Operator, start: Start) -> Proposals:
    """Solve `(I - discount * P) v = r`, with a dense or a sparse factorisation as fits."""
    bellman = on_host(operator, "direct")
    if not bellman.is_chain:
        raise ModelError("the method 'direct' evaluates one policy. To find the best, use 'policy_iteration'.")
    size = bellman.space.size
    is_dense = size <= DENSE_STATES or bellman.entries >= size * (4 if size <= FILLED_STATES else size / 10)
    start.techniques.add("dense" if is_dense else "sparse")
    values = solve_densely(bellman, bellman.dynamics.first_pair[:-1]) if is_dense else _solve_sparsely(bellman)
    yield Proposal(bellman.backup(values))


def _solve_sparsely(chain: CpuBellman) -> Vector:
    from bellwright.linear.elimination import eliminate

    sweeps = DIRECT_SWEEPS + DIRECT_WORK / (chain.entries + chain.space.size)
    factors = eliminate(chain.dynamics.pair_rows(), None, chain.discount, sweeps=sweeps)
    if factors is None:
        raise ModelError(
            "a direct solve of this chain would fill in past the limits on memory (2 GB) or work. "
            "The method 'auto' gives the same values."
        )
    return factors.solve(chain.rewards)
