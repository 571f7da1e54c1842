"""A stopping problem on the model's own states, and the way to its equation and back."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bellwright.graph.components import Components, strong_components
from bellwright.graph.end_components import EndComponents
from bellwright.graph.quotient import OPEN, SINK, STOP, quotient
from bellwright.graph.reachability import Graph
from bellwright.operators import Range
from bellwright.operators.cpu.ordering import SMALL_COMPONENT
from bellwright.runtime.arrays import Index, Mask, Vector, frozen, owners
from bellwright.runtime.jit import kernel
from bellwright.runtime.threads import gather
from bellwright.solvers.undiscounted.equation import Equation
from bellwright.solvers.undiscounted.job import Bounds

SAMPLED_PAIRS = 1000
TWO_WAY = 0.2  # of the transitions: if more lead backwards in depth-first order, that order is no use


@dataclass(frozen=True, eq=False, kw_only=True)
class Stopping:
    """Gather the most reward before a state whose value is known. With `merged` collapsed, every cycle must lose."""

    graph: Graph
    rewards: Vector | None = None  # None if steps earn nothing
    reward_error: Vector | None = None  # how far each exact reward may be from the stored one
    is_open: Mask  # the states to solve for
    kept: Mask  # the pairs that they may take, none of which leads to an infinite value
    merged: EndComponents  # in each of these, a policy moves about for free
    known: Vector  # the value of each other state, and what stopping earns
    choice: Index  # the pair of each other state
    may_stop: Mask | None = None  # the open states that may stop


class Reduction:
    """The equation of a stopping problem, with its nodes in the order in which their values can be found."""

    def __init__(self, problem: Stopping, row_error: float) -> None:
        graph, self.problem = problem.graph, problem
        kept = problem.kept & graph.pairs_at(problem.is_open)
        components = strong_components(graph.dynamics, kept)
        order = _order(problem, kept, components)
        self.quotient = quotient(graph, _given_nodes(problem), order, problem.merged, kept, problem.may_stop)
        self.n_cycles = int(np.count_nonzero(components.sizes > 1))  # components that take more than one sweep

        dynamics, origin = self.quotient.dynamics, self.quotient.origin
        stops = (origin == STOP).nonzero()[0]
        rewards = np.zeros(len(origin)) if problem.rewards is None else gather(problem.rewards, origin)
        errors = None if problem.reward_error is None else gather(problem.reward_error, origin)
        endings = problem.known[self.quotient.member[dynamics.first_pair.searchsorted(stops.astype(np.int32))]]
        rewards[stops] = endings[SINK] = 0
        steps = Range(0.0, 0.0) if problem.rewards is None else Range(rewards.min(), rewards.max())
        rewards[stops] = endings
        if errors is not None:
            errors[stops], steps = 0, Range(-math.inf, math.inf)
        self.equation = Equation(dynamics, frozen(rewards), errors, row_error)
        # What the signs of the rewards alone say of the value of any policy.
        self.extent = Range(
            -math.inf if steps.low < 0 else float(endings.min()), math.inf if steps.high > 0 else float(endings.max())
        )

    def per_node(self, numbers: Vector) -> Vector:
        gathered = gather(numbers, self.quotient.member)
        gathered[SINK] = 0
        return gathered

    def per_state(self, numbers: Vector) -> Vector:
        return _per_state(frozen(numbers), self.quotient.node, frozen(self.problem.is_open), frozen(self.problem.known))

    def lift(self, bounds: Bounds) -> Bounds:
        choice = np.where(self.problem.is_open, self.quotient.lift(bounds.choice), self.problem.choice)
        return Bounds(self.per_state(bounds.lower), self.per_state(bounds.upper), choice)

    def project(self, choice: Index) -> Index:
        """A policy of the quotient that takes the given pairs where it has them."""
        origin, graph = self.quotient.origin, Graph(self.quotient.dynamics)
        is_taken = (origin != STOP) & (choice[self.problem.graph.dynamics.pair_state[origin]] == origin)
        return graph.or_first(graph.first_of(is_taken))


def _given_nodes(problem: Stopping) -> Index:
    """States that are known to have the same value share a node."""
    is_paid = ~problem.is_open & np.isfinite(problem.known) & (problem.known != 0)
    node: Index = is_paid.astype(np.int32) + np.int32(OPEN) * problem.is_open
    if len(values := problem.known[is_paid]) and (values != values[0]).any():
        node[is_paid] += np.unique(values, return_inverse=True)[1]
    return node


def _order(problem: Stopping, kept: Mask, components: Components) -> Index:
    """Successors first, or nearest the end first in a search for the cheapest way where moves can be undone."""
    dynamics, rewards = problem.graph.dynamics, problem.rewards
    is_chain = dynamics.n_pairs == dynamics.n_states
    if is_chain or rewards is None or components.sizes.max() <= SMALL_COMPONENT or rewards.min() >= 0:
        return components.order
    rank = np.empty_like(components.order)
    rank[components.order] = np.arange(len(rank), dtype=np.int32)
    sample = np.random.default_rng(0).integers(len(kept), size=SAMPLED_PAIRS)
    rows = dynamics.rows.take(sample if dynamics.shared_row is None else dynamics.shared_row[sample])
    is_back = rank[rows.successors] > rank[dynamics.pair_state[sample]][owners(rows.offsets)]
    if is_back.mean() < TWO_WAY:
        return components.order
    near = problem.graph.reaching(~problem.is_open, kept).order
    order = np.concatenate([near, np.setdiff1d(components.order, near, assume_unique=True)])
    return order[np.argsort(components.of_state[order], kind="stable")]


@kernel
def _per_state(per_node: Vector, node: Index, is_open: Mask, known: Vector) -> Vector:
    numbers = np.empty(len(node))
    for state in range(len(node)):
        numbers[state] = per_node[np.uint32(node[state])] if is_open[state] else known[state]
    return numbers
