"""The probability of reaching a target. The graph decides where it is 0 or 1, and the rest is a shortest path."""

from __future__ import annotations

import numpy as np

from bellwright.certify import InputError
from bellwright.graph.end_components import EndComponents, almost_sure_reach, end_components
from bellwright.graph.reachability import Graph
from bellwright.model import Reach
from bellwright.runtime.arrays import Index, Mask
from bellwright.solvers.problem import Answer, Problem
from bellwright.solvers.undiscounted.answers import answer_from, stored_process
from bellwright.solvers.undiscounted.methods import METHODS
from bellwright.solvers.undiscounted.reduction import ShortestPath
from bellwright.solvers.undiscounted.shortest_path import solve_shortest_path


def solve_reach(objective: Reach, problem: Problem) -> Answer:
    process = stored_process(problem, METHODS)
    graph, (target, ended) = Graph(process.dynamics), objective.ends(process.model)
    going = graph.pairs_at(~ended)
    if problem.sign < 0 or not process.has_choices:
        may, must, choice = under_every_policy(graph, target, going)
        merged = EndComponents.none(graph)  # whoever could stay in one for ever would never arrive
    else:
        may, must, choice, riskless = under_some_policy(graph, target, going)
        merged = end_components(graph, riskless & graph.pairs_at(~must))
    path = ShortestPath(
        graph=graph,
        error=InputError(process.error.rows),
        is_open=may & ~must,
        kept=going,
        merged=merged,
        known=np.where(must, problem.sign, 0.0),
        choice=graph.or_first(choice),
    )
    return answer_from(problem, *solve_shortest_path(problem, path), ended)


def under_some_policy(graph: Graph, target: Mask, going: Mask) -> tuple[Mask, Mask, Index, Mask]:
    """Where some policy may arrive, where one must (Prob1E), that policy, and the pairs that always leave a chance."""
    may = graph.reaching(target, going).states
    riskless = going if may.all() else graph.forced_towards(~may, going).clear
    sure, safe = almost_sure_reach(graph, target, riskless)
    return may, sure.states, graph.attractor_policy(sure, safe), riskless


def under_every_policy(graph: Graph, target: Mask, going: Mask) -> tuple[Mask, Mask, Index]:
    """Where every policy may arrive, where every one must (Prob1A), and a policy that may miss from everywhere else."""
    forced = graph.forced_towards(target, going)
    risky = graph.reaching(~forced.states, going)
    return forced.states, ~risky.states, np.where(forced.states, risky.via, graph.first_of(forced.clear))
