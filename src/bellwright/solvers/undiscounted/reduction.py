"""A stochastic shortest path problem on the model's own states, and the way to its equation and back."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bellwright.certify import Certificate, Equation, InputError, Interval
from bellwright.certify.acyclic import Induction
from bellwright.certify.shortest_path import by_signs
from bellwright.graph.components import Components, strong_components
from bellwright.graph.end_components import EndComponents, end_components
from bellwright.graph.quotient import OPEN, SINK, STOP, quotient
from bellwright.graph.reachability import Graph
from bellwright.operators.cpu.ordering import SMALL_COMPONENT
from bellwright.runtime.arrays import Index, Mask, Vector, frozen, owners
from bellwright.runtime.jit import kernel
from bellwright.runtime.threads import gather

SAMPLED_PAIRS = 1000
TWO_WAY = 0.2  # of the transitions: if more lead backwards in depth-first order, that order is no use


@dataclass(frozen=True, eq=False, kw_only=True)
class ShortestPath:
    """Gather the most reward before a state whose value is known. With `merged` collapsed, every cycle must lose."""

    graph: Graph
    rewards: Vector | None = None  # None if steps earn exactly nothing
    error: InputError  # of the rows and of those rewards
    is_open: Mask  # the states to solve for
    kept: Mask  # the pairs that they may take, none of which leads to an infinite value
    merged: EndComponents  # in each of these, a policy moves about for free by kept pairs
    known: Vector  # the value of each other state, and what stopping earns
    choice: Index  # the pair of each other state
    may_stop: Mask | None = None  # the open states that may stop

    @cached_property
    def open_pairs(self) -> Mask:
        return self.kept & self.graph.pairs_at(self.is_open)

    @cached_property
    def components(self) -> Components:
        return strong_components(self.graph.dynamics, self.open_pairs)

    @cached_property
    def n_cycles(self) -> int:
        """How many components take more than one sweep."""
        return int(np.count_nonzero(self.components.sizes > 1))

    @property
    def is_acyclic(self) -> bool:
        """Whether backward induction solves it as it stands."""
        return not self.n_cycles and (self.may_stop is None or not (self.may_stop & self.is_open).any())

    def induction(self) -> Induction:
        dynamics, order = self.graph.dynamics, self.components.order
        return Induction(dynamics, self.rewards, self.error, self.is_open, self.known, -np.inf, self.kept, order)


class Reduction:
    """The equation of a shortest path problem, with its nodes in the order in which their values can be found."""

    def __init__(self, path: ShortestPath) -> None:
        self.path = path
        self.quotient = quotient(
            path.graph, _given_nodes(path), _order(path), path.merged, path.open_pairs, path.may_stop
        )

        dynamics, origin = self.quotient.dynamics, self.quotient.origin
        stops = (origin == STOP).nonzero()[0]
        endings = path.known[self.quotient.member[dynamics.first_pair.searchsorted(stops.astype(np.int32))]]
        endings[SINK] = 0
        rewards, error, may_gain, may_lose = np.zeros(len(origin)), InputError(path.error.rows), False, False
        if path.rewards is not None:
            rewards = gather(path.rewards, origin)
            rewards[stops] = 0
            if (errors := path.error.of_each(path.rewards)) is not None:
                error = InputError.of_pairs(error.rows, np.where(origin == STOP, 0.0, gather(errors, origin)))
            may_gain, may_lose = (bool(pairs.any()) for pairs in error.signs(rewards))
        rewards[stops] = endings
        self.equation = Equation.undiscounted(dynamics, rewards, error)
        self.extent = by_signs(may_gain, may_lose, endings)

    def per_node(self, numbers: Vector) -> Vector:
        gathered = gather(numbers, self.quotient.member)
        gathered[SINK] = 0
        return gathered

    def per_state(self, numbers: Vector) -> Vector:
        return _per_state(frozen(numbers), self.quotient.node, frozen(self.path.is_open), frozen(self.path.known))

    def lift(self, certificate: Certificate) -> Certificate:
        (lower, upper), choice = certificate
        choice = np.where(self.path.is_open, self.quotient.lift(choice), self.path.choice)
        return Certificate(Interval(self.per_state(lower), self.per_state(upper)), choice)

    def project(self, choice: Index) -> Index:
        """A policy of the quotient that takes the given pairs where it has them."""
        origin, graph = self.quotient.origin, Graph(self.quotient.dynamics)
        is_taken = (origin != STOP) & (choice[self.path.graph.dynamics.pair_state[origin]] == origin)
        return graph.or_first(graph.first_of(is_taken))


def collapsed(equation: Equation, groups: Components) -> tuple[ShortestPath, Index] | None:
    """The problem with each group of nodes made one, and where each went. It is None if a cycle might then gain.

    That gives every policy more freedom and none less, so its values are upper bounds whatever the groups.
    """
    dynamics, nodes = equation.dynamics, np.arange(equation.dynamics.n_states)
    all_pairs = np.ones(dynamics.n_pairs, np.bool_)
    merged = EndComponents(groups.of_state, ~all_pairs, len(groups))
    smaller = quotient(Graph(dynamics), np.where(nodes == SINK, SINK, OPEN), nodes, merged, all_pairs)
    graph, kept, size = Graph(smaller.dynamics), smaller.origin != STOP, smaller.dynamics.n_states
    rewards, error = equation.rewards[smaller.origin], equation.error.take(smaller.origin)
    may_gain, may_lose = error.signs(rewards)
    if (may_gain & end_components(graph, kept).inner).any():
        return None
    path = ShortestPath(
        graph=graph,
        rewards=rewards,
        error=error,
        is_open=np.arange(size) != SINK,
        kept=kept,
        merged=end_components(graph, kept & ~may_gain & ~may_lose),
        known=np.zeros(size),
        choice=smaller.dynamics.first_pair[:-1],
    )
    return path, smaller.node


def _given_nodes(path: ShortestPath) -> Index:
    """States that are known to have the same value share a node."""
    is_paid = ~path.is_open & np.isfinite(path.known) & (path.known != 0)
    node: Index = is_paid.astype(np.int32) + np.int32(OPEN) * path.is_open
    values = path.known[is_paid]
    if len(values) and (values != values[0]).any():
        node[is_paid] += np.unique(values, return_inverse=True)[1]
    return node


def _order(path: ShortestPath) -> Index:
    """Successors first, or nearest the end first in a search for the cheapest way where moves can be undone."""
    dynamics, rewards, kept, components = path.graph.dynamics, path.rewards, path.open_pairs, path.components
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
    near = path.graph.reaching(~path.is_open, kept).order
    order = np.concatenate([near, np.setdiff1d(components.order, near, assume_unique=True)])
    return order[np.argsort(components.of_state[order], kind="stable")]


@kernel
def _per_state(per_node: Vector, node: Index, is_open: Mask, known: Vector) -> Vector:
    numbers = np.empty(len(node))
    for state in range(len(node)):
        numbers[state] = per_node[np.uint32(node[state])] if is_open[state] else known[state]
    return numbers
