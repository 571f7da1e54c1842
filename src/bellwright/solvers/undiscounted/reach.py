"""The probability of reaching a target."""

from __future__ import annotations

import numpy as np

from bellwright.graph.end_components import EndComponents, almost_sure_reach, end_components
from bellwright.graph.reachability import Graph
from bellwright.runtime.arrays import Index, Mask
from bellwright.solvers.undiscounted.job import Job, Outcome
from bellwright.solvers.undiscounted.stopping.problem import Stopping
from bellwright.solvers.undiscounted.stopping.solver import solve_stopping


def solve_reach(job: Job, graph: Graph, target: Mask, ended: Mask) -> Outcome:
    going = graph.pairs_at(~ended)
    if job.sign < 0 or graph.dynamics.n_pairs == graph.dynamics.n_states:
        may, must, choice = whatever_the_policy(graph, target, going)
        merged = EndComponents.none(graph)  # whoever could stay in one for ever would never arrive
    else:
        may, must, choice, riskless = at_best(graph, target, going)
        merged = end_components(graph, riskless & graph.pairs_at(~must))
    problem = Stopping(
        graph=graph,
        is_open=may & ~must,
        kept=going,
        merged=merged,
        known=np.where(must, job.sign, 0.0),
        choice=graph.or_first(choice),
    )
    return solve_stopping(job, problem)


def at_best(graph: Graph, target: Mask, going: Mask) -> tuple[Mask, Mask, Index, Mask]:
    """Where some policy may arrive, where one must, that policy, and the pairs that always leave a chance."""
    may = graph.reaching(target, going).states
    riskless = going if may.all() else graph.forced_towards(~may, going).clear
    sure, safe = almost_sure_reach(graph, target, riskless)
    return may, sure.states, graph.attractor_policy(sure, safe), riskless


def whatever_the_policy(graph: Graph, target: Mask, going: Mask) -> tuple[Mask, Mask, Index]:
    """Where every policy may arrive, where every one must, and a policy that may miss from everywhere else."""
    forced = graph.forced_towards(target, going)
    risky = graph.reaching(~forced.states, going)
    return forced.states, ~risky.states, np.where(forced.states, risky.via, graph.first_of(forced.clear))
