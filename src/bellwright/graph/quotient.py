"""Merging each end component into one state, and carrying a policy back."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bellwright.graph.end_components import EndComponents
from bellwright.graph.groups import OUTSIDE
from bellwright.graph.reachability import NO_PAIR, Graph
from bellwright.model.dynamics import ONE, ROWS_AHEAD, Dynamics, Rows, fetch_row
from bellwright.runtime.arrays import Index, Mask, frozen, index_type
from bellwright.runtime.jit import kernel
from bellwright.runtime.threads import balanced_blocks, gather, in_parallel

SINK = 0  # the node of a quotient in which everything ends
OPEN = -1  # in place of a node: the state keeps its pairs, and is yet to be numbered
STOP = NO_PAIR  # the origin of a pair that was added to lead to the sink


@dataclass(frozen=True, eq=False)
class Quotient:
    """Smaller dynamics, whose states are called nodes here. Every probability keeps its bits."""

    dynamics: Dynamics
    node: Index  # of each original state
    member: Index  # an original state of each node but the sink
    origin: Index  # the original of each pair, or STOP
    graph: Graph  # of the original
    merged: EndComponents

    def lift(self, choice: Index) -> Index:
        """An original pair for each state, given a pair for each node.

        The states of a merged component walk to the one that has its chosen exit, or stay inside if it stops. Any
        other state that stops, or that has no pairs of its own in the quotient, gets NO_PAIR.
        """
        chosen = gather(self.origin, choice)
        if not self.merged.size:
            return gather(chosen, self.node)
        graph, inner = self.graph, self.merged.inner
        has_exit = np.zeros(len(self.node), np.bool_)
        has_exit[gather(graph.dynamics.pair_state, chosen[chosen != STOP])] = True
        walk = graph.attractor_policy(graph.reaching(has_exit & self.merged.states, inner), inner)
        lifted = np.where(walk == NO_PAIR, graph.first_of(inner), walk)
        return np.where(has_exit | ~self.merged.states, gather(chosen, self.node), lifted)


def quotient(
    graph: Graph, node: Index, order: Index, merged: EndComponents, kept: Mask, can_stop: Mask | None = None
) -> Quotient:
    """Make a node of each state whose `node` is OPEN, in this `order`, but only one of each component of `merged`.

    Such a node has the `kept` pairs of its states, less the inner ones. Before those it has a pair that leads straight
    to the sink if one of its states `can_stop`. Other states go to the node given, which can only stop.
    """
    dynamics, node = graph.dynamics, node.astype(np.int32)
    can_stop = np.zeros(len(node), np.bool_) if can_stop is None else can_stop.copy()
    kept = frozen(kept & ~merged.inner if merged.size else kept)
    order = frozen(order.astype(np.int32, copy=False))
    member, first_pair, origin = _number(dynamics.first_pair, node, order, merged.of_state, merged.size, kept, can_stop)
    taken, shared_row = origin, None
    if dynamics.shared_row is not None:
        pair_row = np.where(origin == STOP, 0, dynamics.shared_row[origin] + 1)
        is_used = np.zeros(dynamics.rows.n_rows + 1, np.bool_)
        is_used[pair_row] = True
        taken = np.flatnonzero(is_used).astype(np.int32) - 1
        shared_row = frozen((np.cumsum(is_used, dtype=np.int32) - 1)[pair_row])
    rows = _rows_between_nodes(dynamics.rows, taken, node)
    smaller = Dynamics(frozen(first_pair), rows, shared_row, dynamics.longest_row, dynamics.row_miss)
    return Quotient(smaller, node, member, origin, graph, merged)


def _rows_between_nodes(rows: Rows, taken: Index, node: Index) -> Rows:
    offsets = np.empty(len(taken) + 1, index_type(len(rows.successors) + len(taken)))
    _find_offsets(rows.offsets, taken, offsets)
    successors, probabilities = np.empty(offsets[-1], np.int32), np.empty(offsets[-1])
    in_parallel(_copy_rows, balanced_blocks(offsets), rows, taken, node, offsets, successors, probabilities)
    return Rows.of(offsets, successors, probabilities)


@kernel
def _number(
    first_pair: Index, node: Index, order: Index, component: Index, n_components: int, kept: Mask, can_stop: Mask
) -> tuple[Index, Index, Index]:
    """Fill in `node`. Return a member of each node, the first pair of each node and the origin of each pair."""
    member, n_given = np.zeros(len(node) + 1, np.int32), 1
    for state in range(len(node)):
        if node[state] > SINK:
            member[node[state]], n_given = state, max(n_given, int(node[state]) + 1)
    leader, n_nodes = np.full(n_components, OUTSIDE, np.int32), n_given
    follower = np.full(len(node) if n_components else 0, OUTSIDE, np.int32)  # links each component's states
    for i in range(len(order)):
        at = np.uint32(order[i])
        if node[at] != OPEN:
            continue
        inside = component[at] if n_components else OUTSIDE
        if inside == OUTSIDE or leader[inside] == OUTSIDE:
            node[at], member[np.uint32(n_nodes)], n_nodes = n_nodes, at, n_nodes + 1
            if inside != OUTSIDE:
                leader[inside] = at
        else:
            first = leader[inside]
            node[at], follower[at], follower[first] = node[first], follower[first], at
            can_stop[first] |= can_stop[at]
    starts, origin, count = np.zeros(n_nodes + 1, np.int32), np.empty(len(kept) + n_nodes + 1, np.int32), 0
    for i in range(n_nodes):
        state = member[i] if i >= n_given else OUTSIDE
        origin[np.uint32(count)] = STOP
        count += int(i < n_given or can_stop[np.uint32(state)])
        while state != OUTSIDE:
            for pair in range(np.uint32(first_pair[np.uint32(state)]), np.uint32(first_pair[np.uint32(state + 1)])):
                origin[np.uint32(count)] = pair
                count += int(kept[pair])
            state = follower[state] if n_components else OUTSIDE
        starts[i + 1] = count
    return member[:n_nodes], starts, origin[:count]


@kernel
def _find_offsets(offsets: Index, taken: Index, found: Index) -> None:
    total = found[0] = 0
    for i in range(len(taken)):
        row = np.uint64(max(taken[i], 0))
        total += 1 if taken[i] == STOP else int(offsets[row + ONE] - offsets[row])
        found[i + 1] = total


@kernel
def _copy_rows(
    start: int, stop: int, rows: Rows, taken: Index, node: Index, offsets: Index, ends: Index, probabilities: Index
) -> None:
    for i in range(start, stop):
        fetch_row(rows, max(taken[np.uint64(min(i + ROWS_AHEAD, stop - 1))], 0))
        target = np.uint64(offsets[i])
        if taken[i] == STOP:
            ends[target], probabilities[target] = SINK, 1.0
            continue
        source = np.uint64(rows.offsets[np.uint32(taken[i])])
        while target < np.uint64(offsets[i + 1]):
            ends[target], probabilities[target] = node[np.uint32(rows.successors[source])], rows.probabilities[source]
            source, target = source + ONE, target + ONE
