"""An order of elimination that creates few new transitions: leaves first, then approximate minimum degree.

An eliminated state joins its neighbours into a clique. A clique is kept as a list of members under that state's
number, and states with the same neighbours merge into one of a larger size. See Amestoy, Davis and Duff, An
Approximate Minimum Degree Ordering Algorithm (1996).
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from bellwright.runtime.arrays import Index, Mask
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.limits import Limits, stoppably

HUB_DEGREE = 10  # times the root of the number of states: a state with more neighbours goes last, unexamined
SCAN_COST = 6.0  # what following one link costs, in entries of a sweep
PRODUCT_COST = 0.1  # and a multiply-add within a front
LONG_SEARCH = 30_000  # links: with fewer, the search is over before anyone could want to stop it
NONE = -1


class CliqueGraph(NamedTuple):
    """What is left to eliminate. The links of state `i` start at `offsets[i]`: first cliques, and then states."""

    offsets: Index
    links: Index
    n_cliques: Index
    n_links: Index
    size: Index  # how many states this one stands for; 0 once it is merged or eliminated
    ring: Index  # the next of the states that were merged together
    weight: Index  # of a clique: the sum of its members' sizes; 0 once a later clique covers it
    mark: Index  # the last clique that the state joined
    outside: Index  # of a clique: its weight outside the clique in `mark`
    degree: Index


class Buckets(NamedTuple):
    """Doubly linked lists of the states of each degree."""

    head: Index
    after: Index
    before: Index


@kernel
def neighbours(offsets: Index, successors: Index, component: Index, absorbing: Index) -> tuple[Index, Index]:
    """The undirected graph of the transitions within components, without loops or repeats."""
    n = len(component)
    starts = np.zeros(n + 2, np.int64)
    for i in range(n):
        for k in range(offsets[i], offsets[i] if absorbing[i] else offsets[i + 1]):
            j = successors[k]
            if j != i and component[j] == component[i]:
                starts[i + 2] += 1
                starts[j + 2] += 1
    for i in range(n):
        starts[i + 2] += starts[i + 1]
    links = np.empty(starts[n + 1], np.int32)
    for i in range(n):
        for k in range(offsets[i], offsets[i] if absorbing[i] else offsets[i + 1]):
            j = successors[k]
            if j != i and component[j] == component[i]:
                links[starts[i + 1]], links[starts[j + 1]] = j, i
                starts[i + 1] += 1
                starts[j + 1] += 1
    seen, first, count = np.zeros(n, np.int32), 0, 0
    for i in range(n):
        for k in range(first, starts[i + 1]):
            if seen[links[k]] != i + 1:
                seen[links[k]], links[count] = i + 1, links[k]
                count += 1
        first, starts[i + 1] = starts[i + 1], count
    return starts[: n + 1], links[:count]


@kernel
def peel_leaves(offsets: Index, links: Index, degree: Index, order: Index) -> int:
    """Start `order` with the states that go without any fill, and return how many. Their degrees fall below 2."""
    count = 0
    for origin in range(len(degree)):
        state = origin
        while 0 <= degree[state] <= 1:
            order[count], degree[state] = state, NONE
            count += 1
            for k in range(offsets[state], offsets[state + 1]):
                if degree[links[k]] > 0:
                    state = links[k]
                    degree[state] -= 1
                    break
    return count


def minimum_degree(offsets: Index, links: Index, budget: float, limits: Limits) -> Index | None:
    """The states in order, or None once time runs out, or the search and the products it implies pass `budget`."""
    n = len(offsets) - 1
    order, n_links = np.empty(n, np.int32), np.diff(offsets).astype(np.int32)
    degree = n_links.copy()
    placed = peel_leaves(offsets, links, degree, order)
    is_hub = degree > HUB_DEGREE * (n - placed) ** 0.5
    hubs = np.flatnonzero(is_hub)
    order[n - len(hubs) :] = hubs
    if placed + len(hubs) == n:
        return order
    size = ((degree > 0) & ~is_hub).astype(np.int32)
    n_cliques, weight, outside = np.zeros((3, n), np.int32)
    mark, after, before, head = np.full((4, n), NONE, np.int32)
    ring = np.arange(n, dtype=np.int32)
    graph = CliqueGraph(offsets, links.copy(), n_cliques, n_links, size, ring, weight, mark, outside, degree)
    search = partial(_search, graph, Buckets(head, after, before), order[placed : n - len(hubs)], budget)
    return order if stoppably(search, limits, is_long=len(links) > LONG_SEARCH) else None


@kernel
def _search(graph: CliqueGraph, buckets: Buckets, order: Index, budget: float, stop: Mask) -> bool:
    size, degree = graph.size, graph.degree
    n, placed, least, used = len(size), 0, 0, 0
    members, spans = np.empty(len(graph.links) + n, np.int32), np.empty((n, 2), np.int64)
    by_hash, hashes, seen = np.full(n, NONE, np.int32), np.empty(n, np.int32), np.zeros(n, np.bool_)
    for state in range(n):
        if size[state]:
            _insert(buckets, state, degree[state])
    while placed < len(order):
        while buckets.head[least] == NONE:
            least += 1
        pivot, already = buckets.head[least], placed
        if used + n > len(members):
            members = np.concatenate((members, np.empty(len(members), np.int32)))
        _remove(buckets, pivot, least)
        placed = _place(graph, pivot, order, placed)
        clique = members[used : _gather(graph, pivot, members, spans, used)]
        for state in clique:
            _remove(buckets, state, degree[state])
            _discount_cliques(graph, state, pivot)
            budget -= SCAN_COST * graph.n_links[state]
        for state in clique:
            hashes[state] = _prune(graph, state, pivot) % n
            if graph.n_links[state] == 1:
                placed = _place(graph, state, order, placed)
            else:
                buckets.after[state], by_hash[hashes[state]] = by_hash[hashes[state]], state
        weight = 0
        for state in clique:
            _merge_twins(graph, by_hash[hashes[state]], buckets.after, seen)
            by_hash[hashes[state]] = NONE
            weight += int(size[state])
        graph.weight[pivot], spans[pivot, 0] = weight, used
        for state in clique:
            if size[state]:
                degree[state] = min(int(degree[state]) + weight, len(order) - placed) - size[state]
                _insert(buckets, state, degree[state])
                members[used], least, used = state, min(least, int(degree[state])), used + 1
        spans[pivot, 1] = used
        budget -= PRODUCT_COST * (placed - already) * float(weight) ** 2
        # No state that is left has a lower degree, so this much work is all but certain.
        if PRODUCT_COST * (len(order) - placed) * float(least) ** 2 / 3 > budget or stop[0]:
            return False
    return True


@helper
def _insert(buckets: Buckets, state: int, degree: int) -> None:
    after = buckets.head[degree]
    buckets.head[degree], buckets.after[state], buckets.before[state] = state, after, NONE
    if after != NONE:
        buckets.before[after] = state


@helper
def _remove(buckets: Buckets, state: int, degree: int) -> None:
    before, after = buckets.before[state], buckets.after[state]
    if after != NONE:
        buckets.before[after] = before
    if before != NONE:
        buckets.after[before] = after
    else:
        buckets.head[degree] = after


@helper
def _place(graph: CliqueGraph, state: int, order: Index, placed: int) -> int:
    """Append a state to the order, with all that were merged into it."""
    stop, graph.size[state] = placed + int(graph.size[state]), 0
    for k in range(placed, stop):
        order[k], state = state, graph.ring[state]
    return stop


@helper
def _gather(graph: CliqueGraph, pivot: int, members: Index, spans: Index, used: int) -> int:
    """Append the pivot's neighbours to `members`. They form a clique that covers all the pivot's own."""
    first = graph.offsets[pivot]
    for k in range(first, first + graph.n_links[pivot]):
        link, is_clique = graph.links[k], k < first + graph.n_cliques[pivot]
        if is_clique and not graph.weight[link]:
            continue
        start, stop = (spans[link, 0], spans[link, 1]) if is_clique else (k, k + 1)
        for i in range(start, stop):
            state = members[i] if is_clique else link
            if graph.size[state] and graph.mark[state] != pivot:
                graph.mark[state], members[used], used = pivot, state, used + 1
        if is_clique:
            graph.weight[link] = 0
    return used


@helper
def _discount_cliques(graph: CliqueGraph, state: int, pivot: int) -> None:
    for k in range(graph.offsets[state], graph.offsets[state] + graph.n_cliques[state]):
        clique = graph.links[k]
        if graph.mark[clique] != pivot:
            graph.mark[clique], graph.outside[clique] = pivot, graph.weight[clique]
        graph.outside[clique] -= graph.size[state]


@helper
def _prune(graph: CliqueGraph, state: int, pivot: int) -> int:
    """Replace the links that the pivot's clique covers with one to it, and return a hash of the others."""
    links, first = graph.links, graph.offsets[state]
    kept, degree, total, split = first, 0, 0, first + graph.n_cliques[state]
    for k in range(first, split):
        link = links[k]
        if graph.weight[link] and graph.outside[link] > 0:
            links[kept] = link
            kept += 1
            degree += int(graph.outside[link])
            total += int(link)
        else:
            graph.weight[link] = 0
    cliques = kept
    for k in range(split, first + graph.n_links[state]):
        link = links[k]
        if graph.size[link] and graph.mark[link] != pivot:
            links[kept] = link
            kept += 1
            degree += int(graph.size[link])
            total += int(link)
    # There is room, since the link that led here from the pivot has gone.
    links[kept] = links[cliques]
    links[cliques] = pivot
    graph.n_cliques[state], graph.n_links[state] = cliques - first + 1, kept - first + 1
    graph.degree[state] = min(int(graph.degree[state]), degree)
    return total


@helper
def _merge_twins(graph: CliqueGraph, state: int, after: Index, seen: Index) -> None:
    """Merge the states with equal links in the list that starts at `state`."""
    while state != NONE and after[state] != NONE:
        first, count, other = graph.offsets[state], graph.n_links[state], after[state]
        for k in range(first, first + count):
            seen[graph.links[k]] = True
        while other != NONE and graph.size[state]:
            is_twin = graph.size[other] > 0 and graph.n_links[other] == count
            for k in range(graph.offsets[other], graph.offsets[other] + count * is_twin):
                is_twin &= seen[graph.links[k]]
            if is_twin:
                graph.size[state], graph.size[other] = graph.size[state] + graph.size[other], 0
                graph.ring[state], graph.ring[other] = graph.ring[other], graph.ring[state]
            other = after[other]
        for k in range(first, first + count):
            seen[graph.links[k]] = False
        state = after[state]
