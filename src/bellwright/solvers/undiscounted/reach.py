"""The probability of reaching a target. The graph decides where it is 0 or 1, and the rest is a shortest path."""

from __future__ import annotations

import numpy as np

from bellwright.certify import Certificate, InputError, Interval
from bellwright.certify.acyclic import Induction
from bellwright.graph.end_components import EndComponents, almost_sure_reach, end_components
from bellwright.graph.quotient import OPEN, SINK, quotient
from bellwright.graph.reachability import Attractor, Graph
from bellwright.model import Reach
from bellwright.runtime.arrays import Index, Mask, mask_of, positions
from bellwright.runtime.threads import gather
from bellwright.solvers.problem import Answer, Problem
from bellwright.solvers.undiscounted.answers import answer_from, stored_process
from bellwright.solvers.undiscounted.methods import METHODS
from bellwright.solvers.undiscounted.reduction import ShortestPath
from bellwright.solvers.undiscounted.shortest_path import solve_acyclic, solve_shortest_path

LIVE_SHARE = 0.5  # of the states: if fewer may arrive, copying them costs less than passing over the others each time
DESCENTS, DESCENT_SHARE = 2000, 1 / 64  # and of the states: more would cost more than to find those that may arrive


def solve_reach(objective: Reach, problem: Problem) -> Answer:
    process = stored_process(problem, METHODS)
    target, ended = objective.ends(process.model)
    descents = DESCENTS + DESCENT_SHARE * len(target)
    return answer_from(problem, *_arrival(problem, Graph(process.dynamics), target, ended, descents), ended)


def _arrival(
    problem: Problem, graph: Graph, target: Mask, ended: Mask, descents: float = np.inf
) -> tuple[Certificate, bool]:
    error, known = InputError(problem.stored.error.rows), np.where(target, problem.sign, 0.0)
    if found := solve_acyclic(problem, Induction(graph.dynamics, None, error, ~ended, known, 0.0, descents=descents)):
        return found, True
    going, is_avoided = graph.pairs_at(~ended), problem.sign < 0 or not problem.stored.has_choices
    may = graph.forced_towards(target, going) if is_avoided else graph.reaching(target, going)
    n_live = len(may.order) - np.count_nonzero(target)
    if problem.is_plain and n_live < LIVE_SHARE * len(target) - 2:
        certificate, is_accurate = _among_live_states(problem, graph, target, may.states)
        choice = np.maximum(certificate.choice, graph.first_of(may.clear)) if is_avoided else certificate.choice
        return Certificate(certificate.interval, graph.or_first(choice)), is_accurate
    if is_avoided:
        must, choice = under_every_policy(graph, may, going)
        merged = EndComponents.none(graph)  # whoever could stay in one for ever would never arrive
    else:
        must, choice, riskless = under_some_policy(graph, target, may, going)
        merged = end_components(graph, riskless & graph.pairs_at(~must))
    path = ShortestPath(
        graph=graph,
        error=error,
        is_open=may.states & ~must,
        kept=going,
        merged=merged,
        known=np.where(must, problem.sign, 0.0),
        choice=graph.or_first(choice),
    )
    return solve_shortest_path(problem, path)


def _among_live_states(problem: Problem, graph: Graph, target: Mask, may: Mask) -> tuple[Certificate, bool]:
    """The same problem with one state for the target, and one for all that may not arrive. Those get NO_PAIR."""
    live, node = positions(may & ~target), target.astype(np.int32)
    node[live] = OPEN
    smaller = quotient(graph, node, live, EndComponents.none(graph), np.ones(graph.dynamics.n_pairs, np.bool_))
    nodes = np.arange(smaller.dynamics.n_states)
    arrived = mask_of(smaller.node[target][:1], len(nodes))
    subproblem = problem.subproblem(tolerance=problem.tolerance)
    (interval, choice), is_accurate = _arrival(subproblem, Graph(smaller.dynamics), arrived, arrived | (nodes == SINK))
    lifted = Interval(*(gather(bounds, smaller.node) for bounds in interval))
    return Certificate(lifted, smaller.lift(choice)), is_accurate


def under_some_policy(graph: Graph, target: Mask, may: Attractor, going: Mask) -> tuple[Mask, Index, Mask]:
    """Where some policy must arrive (Prob1E), that policy, and the pairs that always leave a chance.

    `may` is the search for the states `reaching` the target.
    """
    if may.states.all():
        return may.states, graph.attractor_policy(may, going), going
    riskless = graph.forced_towards(~may.states, going & graph.pairs_at(may.states)).clear
    sure, safe = almost_sure_reach(graph, target, riskless)
    return sure.states, graph.attractor_policy(sure, safe), riskless


def under_every_policy(graph: Graph, forced: Attractor, going: Mask) -> tuple[Mask, Index]:
    """Where every policy must arrive (Prob1A), and a policy that may miss from everywhere else.

    `forced` is the search for the states `forced_towards` the target.
    """
    if forced.states.all():
        return forced.states, forced.via
    risky = graph.reaching(~forced.states, going)
    return ~risky.states, np.where(forced.states, risky.via, graph.first_of(forced.clear))
