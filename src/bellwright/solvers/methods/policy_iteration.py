"""Policy iteration, and the direct solve of a chain."""

from __future__ import annotations

from typing import NamedTuple

from bellwright.linear import policy_iteration as howard
from bellwright.linear.dense import DENSE_STATES, dense_matrix, solve_densely
from bellwright.linear.solver import ChainSolver
from bellwright.model import ModelError
from bellwright.operators import Backup, Bellman, Operator
from bellwright.operators.cpu import CpuBellman
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.limits import Limits
from bellwright.solvers.driver import Proposal, Proposals
from bellwright.solvers.methods.start import Start, on_host

DIRECT_SWEEPS, DIRECT_WORK = 2000, 3e10  # a sparse factorisation may cost this many sweeps, and entries beyond them
FILLED_STATES = 3000  # up to here a dense one takes under a second, and beats a sparse one that fills in


class Evaluation(NamedTuple):
    chain: Bellman
    backup: Backup  # of the chain's values


def policy_iteration(operator: Operator, start: Start) -> Proposals:
    """Evaluate the policy, then act greedily on its values, until that changes nothing."""
    values, solver = start.first_values(operator), ChainSolver(start.techniques, start.limits)

    def evaluate(choice: Index) -> Evaluation:
        nonlocal values
        chain = operator.linearize(values, choice)
        values = solver.to_precision(chain, values)
        return Evaluation(chain, operator.backup(values))

    def improve(choice: Index, evaluation: Evaluation) -> Index | None:
        chain, backup = evaluation
        incumbent = chain.sweep(backup.values)
        noise = 4 * (incumbent.residual.magnitude + operator.rounding.of(backup))
        return howard.keep_ties(choice, backup.choice, backup.image - incumbent.image, noise, operator.space)

    first = operator.backup(values).choice if start.choice is None else start.choice
    for choice, evaluation in howard.policy_iteration(first, evaluate, improve):
        yield Proposal(evaluation.backup, choice)


def direct(operator: Operator, start: Start) -> Proposals:
    """Solve `(I - discount * P) v = r`, with a dense or a sparse factorisation as fits."""
    chain = on_host(operator, "direct")
    if not chain.is_chain:
        raise ModelError("the method 'direct' evaluates one policy. To find the best, use 'policy_iteration'.")
    size = chain.space.size
    if size <= DENSE_STATES or chain.entries >= size * (4 if size <= FILLED_STATES else size / 10):
        start.techniques.add("dense")
        values = solve_densely(dense_matrix(chain), chain.rewards, start.limits)
    else:
        start.techniques.add("sparse")
        values = _solve_sparsely(chain, start.limits)
    yield Proposal(chain.backup(start.first_values(chain) if values is None else values))


def _solve_sparsely(chain: CpuBellman, limits: Limits) -> Vector | None:
    """None if time runs out."""
    from bellwright.linear.elimination import eliminate

    sweeps = DIRECT_SWEEPS + DIRECT_WORK / (chain.entries + chain.space.size)
    factors = eliminate(chain.dynamics.pair_rows(), None, chain.discount, sweeps=sweeps, limits=limits)
    if factors is not None:
        return factors.solve(chain.rewards)
    if limits.seconds_left():
        raise ModelError(
            "a direct solve of this chain would fill in past the limits on memory (2 GB) or work. "
            "The method 'auto' gives the same values."
        )
    return None
