"""Which states can, or must, lead to a set of states."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bellwright.graph.predecessors import Predecessors, begin_walk, pairs_into
from bellwright.model.dynamics import ONE, Dynamics, Rows
from bellwright.runtime.arrays import Index, Mask, frozen, mask_of, owners
from bellwright.runtime.jit import helper, kernel, prefetch
from bellwright.runtime.threads import balanced_blocks, gather, in_parallel

NO_PAIR = -1
STATES_AHEAD = 8  # in the queue of a search: their predecessors are fetched while it works on the earlier ones


class Attractor(NamedTuple):
    """The outcome of a backward search from some seeds."""

    states: Mask  # the seeds included
    order: Index  # those states as they were found, nearest first
    via: Index  # for each of them but the seeds, a pair that may lead to an earlier one; elsewhere NO_PAIR
    found_by: Index  # how many had been found by each round of the search, of which the seeds are round 0
    clear: Mask  # of the other states' allowed pairs, those that have no successor among these states

    @property
    def steps(self) -> Index:
        """The round in which each of the states was found."""
        steps = np.zeros(len(self.states), np.int32)
        steps[self.order] = owners(np.append(0, self.found_by))
        return steps


@dataclass(frozen=True, eq=False)
class Graph:
    """Backward searches, each in linear time. `allowed` is a mask of pairs, and all of them by default."""

    dynamics: Dynamics

    @cached_property
    def predecessors(self) -> Predecessors:
        return Predecessors.of(self.dynamics)

    def pairs_at(self, states: Mask) -> Mask:
        """The pairs of these states."""
        return gather(states, self.dynamics.pair_state)

    def first_of(self, pairs: Mask) -> Index:
        """The first of these pairs in each state, or NO_PAIR."""
        return _first_of(self.dynamics.pair_state, frozen(pairs), self.dynamics.n_states)

    def or_first(self, choice: Index) -> Index:
        """These pairs, and a state's first one in place of NO_PAIR."""
        return np.maximum(choice, self.dynamics.first_pair[:-1])

    def pairs_among(self, choice: Index) -> Mask:
        """The pairs of a policy, as a mask."""
        return mask_of(choice, self.dynamics.n_pairs)

    def states_with(self, pairs: Mask) -> Mask:
        """The states that have one of these pairs."""
        return self.first_of(pairs) != NO_PAIR  # type: ignore[no-any-return]

    def reaching(self, seeds: Mask, allowed: Mask | None = None) -> Attractor:
        """The states from which some policy of allowed pairs may reach a seed."""
        return self._search(seeds, allowed, np.empty(0, np.int32))

    def forced_towards(self, seeds: Mask, allowed: Mask | None = None) -> Attractor:
        """The states from which every policy may reach a seed by allowed pairs."""
        return self._search(seeds, allowed, self.dynamics.first_pair[1:] - self.dynamics.first_pair[:-1])

    def attractor_policy(self, attractor: Attractor, allowed: Mask) -> Index:
        """Of each state's pairs that may lead to an earlier state of the attractor, the one with most mean progress.

        Any of those pairs arrives in the end, but one that mostly drifts away can take astronomically long.
        """
        dynamics, choice = self.dynamics, attractor.via.copy()
        if dynamics.n_pairs == dynamics.n_states:
            return choice
        first_pair, rows, rank = dynamics.first_pair, dynamics.rows, _ranks(attractor.order, dynamics.n_states)
        blocks = balanced_blocks(rows.offsets, first_pair) if dynamics.shared_row is None else [(0, len(choice))]
        in_parallel(_most_progress, blocks, first_pair, dynamics.shared_row, rows, frozen(allowed), rank, choice)
        return choice

    def _search(self, seeds: Mask, allowed: Mask | None, needed: Index) -> Attractor:
        clear = np.ones(self.dynamics.n_pairs, np.bool_) if allowed is None else allowed.copy()
        states = seeds.copy()
        return Attractor(states, *_spread(self.predecessors, states, clear, needed), clear)


@kernel
def _spread(back: Predecessors, found: Mask, clear: Mask, needed: Index) -> tuple[Index, Index, Index]:
    """A state is found once one of its `clear` pairs, or as many as are `needed`, have a successor that was found."""
    order, via = np.empty(len(found) + 1, np.int32), np.full(len(found), NO_PAIR, np.int32)
    found_by, (listed, is_read) = np.empty(len(found) + 1, np.int32), begin_walk(back)
    count = head = rounds = round_end = 0
    for seed in range(len(found)):
        order[np.uint32(count)] = seed
        count += int(found[seed])
    found_by[0] = count
    while head < count and count < len(found):
        if head + 2 * STATES_AHEAD < count:
            prefetch(back.row_offsets, order[np.uint32(head + 2 * STATES_AHEAD)])
            prefetch(back.rows, back.row_offsets[np.uint32(order[np.uint32(head + STATES_AHEAD)])])
        if head == round_end:
            rounds, round_end = rounds + 1, count
        first, last = pairs_into(back, np.uint32(order[np.uint32(head)]), listed, is_read)
        for k in range(first, last):
            pair = np.uint32(listed[k])
            state = np.uint32(back.pair_state[pair])
            if found[state] or not clear[pair]:
                continue
            if len(needed):
                clear[pair] = False
                needed[state] -= 1
                if needed[state]:
                    continue
            found[state], via[state] = True, pair
            order[np.uint32(count)], count = state, count + 1
        found_by[rounds], head = count, head + 1
    return order[:count], via, found_by[: rounds + 1]


@kernel
def _first_of(pair_state: Index, marked: Mask, n_states: int) -> Index:
    first = np.full(n_states, NO_PAIR, np.int32)
    for pair in range(len(marked) - 1, -1, -1):
        if marked[np.uint32(pair)]:
            first[np.uint32(pair_state[np.uint32(pair)])] = pair
    return first


@kernel
def _ranks(order: Index, n_states: int) -> Index:
    rank = np.full(n_states, len(order), np.int32)
    for i in range(len(order)):
        rank[np.uint32(order[i])] = i
    return rank


@kernel
def _most_progress(
    start: int,
    stop: int,
    first_pair: Index,
    shared_row: Index | None,
    rows: Rows,
    allowed: Mask,
    rank: Index,
    via: Index,
) -> None:
    ahead = np.empty((0 if shared_row is None else len(rows.offsets) - 1, 2))
    for row in range(len(ahead)):
        ahead[row, 0], ahead[row, 1] = _ranks_ahead(rows, np.uint64(row), rank)
    for state in range(np.uint32(start), np.uint32(stop)):
        if via[state] == NO_PAIR or first_pair[state + 1] - first_pair[state] == 1:
            continue
        best, chosen = np.inf, np.uint32(via[state])
        for pair in range(np.uint32(first_pair[state]), np.uint32(first_pair[state + 1])):
            if shared_row is None:
                nearest, mean = _ranks_ahead(rows, np.uint64(pair), rank)
            else:
                nearest, mean = ahead[shared_row[pair], 0], ahead[shared_row[pair], 1]
            mean = mean if allowed[pair] & (nearest < rank[state]) else np.inf
            best, chosen = min(best, mean), np.uint32(pair) if mean < best else chosen
        via[state] = chosen


@helper
def _ranks_ahead(rows: Rows, row: np.uint64, rank: Index) -> tuple[float, float]:
    """The least and the mean rank of a row's successors."""
    nearest, mean, k = np.inf, 0.0, np.uint64(rows.offsets[row])
    while k < np.uint64(rows.offsets[row + ONE]):
        ahead = float(rank[np.uint32(rows.successors[k])])
        nearest, mean, k = min(nearest, ahead), mean + rows.probabilities[k] * ahead, k + ONE
    return nearest, mean
