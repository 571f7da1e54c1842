"""Where a policy can stay for ever, and from where it can be sure to arrive.

Both are found by splitting the states into blocks and dropping the pairs that cross between blocks, round after round.
A sequence of small closed sets would lose only one a round, so each round also searches a little way forward from every
state that lost a pair, further in later rounds (after Chatterjee and Henzinger).
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellwright.graph.components import strong_components
from bellwright.graph.groups import OUTSIDE, ranges_by
from bellwright.graph.predecessors import Predecessors, begin_walk, pairs_into
from bellwright.graph.reachability import NO_PAIR, Attractor, Graph
from bellwright.model.dynamics import Rows
from bellwright.runtime.arrays import Index, Mask, Vector, frozen
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.threads import gather

PLAIN_ROUNDS = 3  # most models are done by then, and searching would only slow them


class EndComponents(NamedTuple):
    """The largest sets of states in which a policy can stay for ever and visit every state."""

    of_state: Index  # int32, or OUTSIDE
    inner: Mask  # the pairs that stay in their state's component
    size: int  # how many components there are

    @classmethod
    def none(cls, graph: Graph) -> EndComponents:
        dynamics = graph.dynamics
        return cls(np.full(dynamics.n_states, OUTSIDE, np.int32), np.zeros(dynamics.n_pairs, np.bool_), 0)

    def holding(self, states: Mask) -> Mask:
        """Which components hold one of these states."""
        found = np.zeros(self.size + 1, np.bool_)
        found[self.of_state[states]] = True
        return found[:-1]

    def spread(self, per_component: NDArray[Any]) -> NDArray[Any]:
        """For each state, the entry of its component, or 0 if it is in none."""
        return gather(np.append(per_component, per_component.dtype.type(0)), self.of_state)

    def ranges(self, numbers: Vector) -> tuple[Vector, Vector]:
        """The least and the greatest number among the states of each component."""
        return ranges_by(self.of_state, self.size, numbers)

    @property
    def states(self) -> Mask:
        """The states that are in a component."""
        return np.not_equal(self.of_state, OUTSIDE)


def end_components(graph: Graph, allowed: Mask | None = None) -> EndComponents:
    """The maximal end components that the allowed pairs form."""
    n_states = graph.dynamics.n_states
    inner = np.ones(graph.dynamics.n_pairs, np.bool_) if allowed is None else allowed.copy()
    no_goal = np.zeros(n_states, np.bool_)
    if inner.any() and not inner.all():  # dead ends are cheaper to peel off than to search
        moves, _ = _drop_crossing(graph, inner, np.zeros(n_states, np.int32))
        _drop_entering(graph, inner, no_goal, moves, moves == 0, 0)
    if not inner.any():
        return EndComponents.none(graph)
    for limit in _search_limits(graph):
        components = strong_components(graph.dynamics, None if inner.all() else inner)
        if components.is_closed.all():
            break
        _cut(graph, inner, components.of_state, no_goal, limit)
    is_end = graph.first_of(inner)[components.order[components.offsets[:-1]]] != NO_PAIR
    numbers = np.where(is_end, np.cumsum(is_end, dtype=np.int32) - 1, OUTSIDE)
    return EndComponents(gather(numbers, components.of_state), inner, int(is_end.sum()))


def almost_sure_reach(graph: Graph, goal: Mask, allowed: Mask) -> tuple[Attractor, Mask]:
    """The states from which `via` reaches the goal with probability 1, and the pairs that stay among them."""
    safe = allowed.copy()
    for limit in _search_limits(graph):
        attractor = graph.reaching(goal, safe)
        if attractor.states.all() or not _cut(graph, safe, attractor.states.astype(np.int32) - 1, goal, limit):
            break
    return attractor, safe


def pairs_within(graph: Graph, states: Mask) -> Mask:
    """The pairs, of any state, whose successors all lie among these states."""
    rows = graph.dynamics.rows
    return gather(np.logical_and.reduceat(gather(states, rows.successors), rows.offsets[:-1]), graph.dynamics.pair_row)


def _search_limits(graph: Graph) -> Iterator[int]:
    """How many steps each round may look ahead."""
    yield from [0] * PLAIN_ROUNDS
    limit, most = 4, math.isqrt(graph.dynamics.n_pairs + len(graph.dynamics.rows.successors)) + 16
    while True:
        yield (limit := min(2 * limit, most))


def _cut(graph: Graph, kept: Mask, block: Index, goal: Mask, limit: int) -> bool:
    """Drop the pairs that leave their block or enter a closed set that has no goal. Say whether a block lost any."""
    moves, has_lost = _drop_crossing(graph, kept, block)
    if not has_lost.any():
        return False
    _drop_entering(graph, kept, goal, moves, has_lost if limit else has_lost & (moves == 0), limit)
    return True


def _drop_crossing(graph: Graph, kept: Mask, block: Index) -> tuple[Index, Mask]:
    """Return how many pairs each state keeps that do more than stay put, and whether it lost any."""
    return _keep_within(graph.dynamics.first_pair, graph.dynamics.pair_row, graph.dynamics.rows, frozen(block), kept)


def _drop_entering(graph: Graph, kept: Mask, goal: Mask, moves: Index, suspects: Mask, limit: int) -> None:
    """No pair that enters a closed set from outside can be on a cycle, nor lead to a goal that the set lacks."""
    if suspects.any():
        forward = graph.dynamics.first_pair, graph.dynamics.pair_row, graph.dynamics.rows
        _isolate_closed_sets(*forward, graph.predecessors, kept, frozen(goal), moves, suspects, limit)


@helper
def _block_of(rows: Rows, row: np.uint32, block: Index) -> int:
    """The block that holds all of a row's successors, or OUTSIDE."""
    first = np.uint64(rows.offsets[row])
    found: int = block[np.uint32(rows.successors[first])]
    for k in range(first + np.uint64(1), np.uint64(rows.offsets[row + 1])):
        if block[np.uint32(rows.successors[k])] != found:
            return OUTSIDE
    return found


@kernel
def _keep_within(first_pair: Index, pair_row: Index, rows: Rows, block: Index, kept: Mask) -> tuple[Index, Mask]:
    row_block = np.zeros(len(rows.offsets) - 1, np.int32)  # 2 more than `_block_of`, once a row has been read
    moves, has_lost = np.zeros(len(block), np.int32), np.zeros(len(block), np.bool_)
    for state in range(len(block)):
        for pair in range(np.uint32(first_pair[state]), np.uint32(first_pair[state + 1])):
            if kept[pair]:
                row = np.uint32(pair_row[pair])
                if block[state] != OUTSIDE and not row_block[row]:
                    row_block[row] = _block_of(rows, row, block) + 2
                if block[state] == OUTSIDE or row_block[row] != block[state] + 2:
                    kept[pair], has_lost[state] = False, block[state] != OUTSIDE
                elif rows.offsets[row + 1] - rows.offsets[row] > 1 or rows.successors[rows.offsets[row]] != state:
                    moves[state] += 1
    return moves, has_lost


@kernel
def _isolate_closed_sets(
    first_pair: Index,
    pair_row: Index,
    rows: Rows,
    back: Predecessors,
    kept: Mask,
    goal: Mask,
    moves: Index,
    is_waiting: Mask,
    limit: int,
) -> None:
    """Look up to `limit` steps ahead of each waiting state. One that loses a pair has to wait again."""
    waiting, head, tail = np.empty(len(goal) + 1, np.int32), 0, 0  # a ring
    members, is_member = np.empty(limit + 2, np.int32), np.zeros(len(goal), np.bool_)
    listed, is_read = begin_walk(back)
    for suspect in range(len(goal)):
        if is_waiting[suspect]:
            waiting[tail] = suspect
            tail += 1
    while head != tail:
        origin, head = np.uint32(waiting[head]), head + 1 if head < len(goal) else 0
        is_waiting[origin], members[0], is_member[origin] = False, origin, True
        size, is_closed = 1, not goal[origin]
        if moves[origin]:
            size, is_closed = _explore(first_pair, pair_row, rows, kept, goal, members, is_member, limit)
        for i in range(size if is_closed else 0):
            first, last = pairs_into(back, np.uint32(members[i]), listed, is_read)
            for k in range(first, last):
                pair = np.uint32(listed[k])
                if not kept[pair]:
                    continue
                state = np.uint32(back.pair_state[pair])
                if not is_member[state]:
                    kept[pair] = False
                    moves[state] -= 1
                    if (moves[state] == 0 or limit > 0) and not is_waiting[state]:
                        is_waiting[state], waiting[tail] = True, state
                        tail = tail + 1 if tail < len(goal) else 0
                elif len(is_read):  # a smaller closed set may yet drop this pair
                    is_read[pair_row[pair]] = False
        for i in range(size):
            is_member[members[i]] = False


@helper
def _explore(
    first_pair: Index, pair_row: Index, rows: Rows, kept: Mask, goal: Mask, members: Index, is_member: Mask, limit: int
) -> tuple[int, bool]:
    """List what `members[0]` leads to. Return how many, and whether that ended within `limit` steps and met no goal."""
    size, head = 1, 0
    while head < size:
        state = members[head]
        head += 1
        limit -= first_pair[state + 1] - first_pair[state]
        if goal[state] or limit < 0:
            return size, False
        for pair in range(first_pair[state], first_pair[state + 1]):
            if kept[pair]:
                first, last = rows.offsets[pair_row[pair]], rows.offsets[pair_row[pair] + 1]
                limit -= last - first
                if limit < 0:
                    return size, False
                for k in range(first, last):
                    successor = rows.successors[k]
                    if not is_member[successor]:
                        is_member[successor], members[size] = True, successor
                        size += 1
    return size, True
