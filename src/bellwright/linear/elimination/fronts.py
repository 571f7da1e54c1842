"""Which transitions elimination will create, found before any arithmetic.

States are renumbered by their place in the order, and runs of them that have nearly the same neighbours are
eliminated together in one dense matrix, a front. What remains of a front is added into a later one, its parent.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from bellwright.graph.components import strong_components
from bellwright.linear.elimination.ordering import NONE, PRODUCT_COST, minimum_degree, neighbours
from bellwright.model import Rows
from bellwright.runtime.arrays import Index, Mask, frozen
from bellwright.runtime.jit import kernel
from bellwright.runtime.limits import Limits

ENTRY_COST = 8.0  # what storing a pair of entries of the factors costs, in entries of a sweep
MOST_ENTRIES = 130_000_000  # pairs of entries, 2 GB: more would risk the machine's memory
DENSE_STATES = 64  # up to here, one front of all states is eliminated sooner than a plan is found
STORED_ZEROS = 0.1  # the share of zeros that a front may store, to be copied less often


class Fronts(NamedTuple):
    """Front `f` eliminates the places `first[f]:first[f + 1]`, and holds `members[offsets[f]:offsets[f + 1]]`."""

    first: Index
    offsets: Index
    members: Index  # places: those that the front eliminates, in order, and then the others
    n_children: Index


class Plan(NamedTuple):
    absorbing: Mask
    component: Index  # of each state
    order: Index  # the state in each place
    place: Index  # the place of each state
    fronts: Fronts
    entries: int  # in each triangular factor
    widest: int  # the most members of a front
    pending: int  # the most numbers that wait for their parent at one time


def make_plan(rows: Rows, absorbing: Mask, budget: float, limits: Limits) -> Plan | None:
    """How to eliminate each component in turn, or None if that would cost more than `budget` or time runs out."""
    n = rows.n_rows
    if n <= DENSE_STATES:
        return Plan(absorbing, *_one_front(n))
    components = strong_components(rows.as_chain(), ~absorbing)
    offsets, links = neighbours(rows.offsets, rows.successors, components.of_state, absorbing)
    order = minimum_degree(offsets, links, budget, limits)
    if order is None:
        return None
    order, place, n_children = _postorder(offsets, links, order, components.of_state, components.offsets)
    *fronts, entries, widest, pending = _find_fronts(offsets, links, order, place, n_children, budget)
    if not widest:
        return None
    return Plan(absorbing, components.of_state, order, place, Fronts(*fronts), entries, widest, pending)


@cache
def _one_front(n: int) -> tuple[Index, Index, Index, Fronts, int, int, int]:
    states = np.arange(n, dtype=np.int32)
    fronts = Fronts(np.array([0, n], np.int32), np.array([0, n], np.int64), states, np.zeros(1, np.int32))
    return frozen(np.zeros(n, np.int32)), states, states, fronts, n * (n - 1) // 2, n, 0


@kernel
def _postorder(
    offsets: Index, links: Index, order: Index, component: Index, component_offsets: Index
) -> tuple[Index, Index, Index]:
    """An order with the same fill in which each subtree of the elimination tree, and so each component, is a run."""
    n = len(order)
    place, parent, ancestor = np.full(n, n, np.int32), np.full(n, NONE, np.int32), np.full(n, NONE, np.int32)
    for k in range(n):
        place[order[k]] = k
        for link in range(offsets[order[k]], offsets[order[k] + 1]):
            i = place[links[link]]
            while i < k:
                above, ancestor[i] = ancestor[i], k
                if above == NONE:
                    parent[i], above = k, k
                i = above
    size, end = np.ones(n, np.int32), ancestor
    for k in range(n):
        if parent[k] != NONE:
            size[parent[k]] += size[k]
    new_order, n_children = np.empty(n, np.int32), np.zeros(n, np.int32)
    for k in range(n - 1, -1, -1):
        if parent[k] == NONE:
            end[k] = component_offsets[component[order[k]] + 1] - 1
        else:
            end[k] = end[parent[k]] - 1
            end[parent[k]] -= size[k]
            n_children[place[order[parent[k]]]] += 1
        place[order[k]], new_order[end[k]] = end[k], order[k]
    return new_order, place, n_children


@kernel
def _find_fronts(
    offsets: Index, links: Index, order: Index, place: Index, n_children: Index, budget: float
) -> tuple[Index, Index, Index, Index, int, int, int]:
    """The fields of `Fronts`, and the sizes of `Plan`. The widest front is 0 if the budget runs out."""
    n = len(order)
    first, starts, children = np.zeros(n + 1, np.int32), np.zeros(n + 1, np.int64), np.zeros(n, np.int32)
    members, waiting = np.empty(4 * n, np.int32), np.empty(n, np.int32)
    border, mark = np.empty(n, np.int32), np.full(n, NONE, np.int32)  # the open front's members, marked with its number
    k = front = depth = entries = widest = pending = most_pending = 0
    while k < n:
        count = zeros = 0
        while k < n and (count == 0 or n_children[k]):
            # The open front, if there is one, is the last child of place `k`. Any others are waiting.
            known, others = count, int(n_children[k]) - (count > 0)
            if count == 0:
                mark[k], border[0], count = front, k, 1
            for link in range(offsets[order[k]], offsets[order[k] + 1]):
                i = place[links[link]]
                if i > k and mark[i] != front:
                    mark[i], border[count], count = front, i, count + 1
            freed = 0
            for child in waiting[depth - others : depth]:
                rest = starts[child] + first[child + 1] - first[child]
                freed += (starts[child + 1] - rest) * (starts[child + 1] - rest + 1)
                for i in members[rest : starts[child + 1]]:
                    if mark[i] != front:
                        mark[i], border[count], count = front, i, count + 1
            pivots = k - int(first[front])
            zeros += pivots * (count - known)
            if zeros > STORED_ZEROS * pivots * count:
                for i in border[known:count]:
                    mark[i] = NONE
                count = known
                break
            children[front] += others
            k, depth, pending = k + 1, depth - others, pending - freed
        used, pivots = starts[front], k - int(first[front])
        if used + count > len(members):
            members = np.concatenate((members, np.empty(len(members), np.int32)))
        for j in range(first[front], k):
            members[used], used = j, used + 1
        for i in border[:count]:
            if i >= k:
                members[used], used = i, used + 1
        first[front + 1], starts[front + 1] = k, used
        if count > pivots:
            waiting[depth], depth, pending = front, depth + 1, pending + (count - pivots) * (count - pivots + 1)
        stored = pivots * (2 * count - pivots - 1) // 2
        budget -= ENTRY_COST * stored + PRODUCT_COST * (float(count) ** 3 - float(count - pivots) ** 3) / 3
        front += 1
        entries += stored
        widest, most_pending = max(widest, count), max(most_pending, pending)
        if budget < 0 or entries + (widest * widest + most_pending) // 2 > MOST_ENTRIES:
            widest = 0
            break
    used = starts[front]
    return first[: front + 1], starts[: front + 1], members[:used], children[:front], entries, widest, most_pending
