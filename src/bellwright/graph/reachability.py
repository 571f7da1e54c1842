"""Which states can, or must, lead to a set of states."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bellwright.graph.predecessors import Predecessors, begin_walk, pairs_into
from bellwright.model.dynamics import Dynamics, Rows
from bellwright.runtime.arrays import Index, Mask, frozen, mask_of
from bellwright.runtime.jit import kernel
from bellwright.runtime.threads import gather

NO_PAIR = -1


class Attractor(NamedTuple):
    """The outcome of a backward search from some seeds."""

    states: Mask  # the seeds included
    order: Index  # those states as they were found, nearest first
    via: Index  # for each of them but the seeds, a pair that may lead to an earlier one; elsewhere NO_PAIR
    steps: Index  # for each of them, how many rounds of the search it took
    clear: Mask  # the allowed pairs that have no successor among those states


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
        return _first_of(self.dynamics.first_pair, frozen(pairs))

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
        return self._search(seeds, allowed, np.ones(self.dynamics.n_states, np.int32))

    def forced_towards(self, seeds: Mask, allowed: Mask | None = None) -> Attractor:
        """The states from which every policy may reach a seed by allowed pairs."""
        return self._search(seeds, allowed, self.dynamics.first_pair[1:] - self.dynamics.first_pair[:-1])

    def attractor_policy(self, attractor: Attractor, allowed: Mask) -> Index:
        """Of each state's pairs that may lead to an earlier state of the attractor, the one with most mean progress.

        Any of those pairs arrives in the end, but one that mostly drifts away can take astronomically long.
        """
        dynamics = self.dynamics
        return _attractor_policy(
            dynamics.first_pair, dynamics.pair_row, dynamics.rows, frozen(allowed), attractor.order, attractor.via
        )

    def _search(self, seeds: Mask, allowed: Mask | None, needed: Index) -> Attractor:
        clear = np.ones(self.dynamics.n_pairs, np.bool_) if allowed is None else allowed.copy()
        states = seeds.copy()
        return Attractor(states, *_spread(self.predecessors, states, clear, needed), clear)


@kernel
def _spread(back: Predecessors, found: Mask, clear: Mask, needed: Index) -> tuple[Index, Index, Index]:
    """A state is found once `needed` of its pairs, which start out `clear`, have a successor that was found."""
    order, via = np.empty(len(found), np.int32), np.full(len(found), NO_PAIR, np.int32)
    steps, (listed, is_read) = np.zeros(len(found), np.int32), begin_walk(back)
    count = head = 0
    for seed in range(len(found)):
        if found[seed]:
            order[count] = seed
            count += 1
    while head < count:
        end, head = np.uint32(order[np.uint32(head)]), head + 1
        first, last = pairs_into(back, end, listed, is_read)
        for k in range(first, last):
            pair = np.uint32(listed[k])
            if clear[pair]:
                clear[pair] = False
                state = np.uint32(back.pair_state[pair])
                needed[state] -= 1
                if needed[state] == 0 and not found[state]:
                    found[state], via[state], steps[state] = True, pair, steps[end] + 1
                    order[np.uint32(count)], count = state, count + 1
    return order[:count], via, steps


@kernel
def _first_of(first_pair: Index, marked: Mask) -> Index:
    first = np.full(len(first_pair) - 1, NO_PAIR, np.int32)
    for state in range(len(first)):
        for pair in range(np.uint32(first_pair[state]), np.uint32(first_pair[state + 1])):
            if marked[pair]:
                first[state] = pair
                break
    return first


@kernel
def _attractor_policy(first_pair: Index, pair_row: Index, rows: Rows, allowed: Mask, order: Index, via: Index) -> Index:
    rank, choice = np.full(len(via), len(order), np.int32), via.copy()
    for i in range(len(order)):
        rank[order[i]] = i
    nearest, mean = np.full(len(rows.offsets) - 1, -1, np.int32), np.empty(len(rows.offsets) - 1)
    for state in range(len(via)):
        if via[state] == NO_PAIR or first_pair[state + 1] - first_pair[state] == 1:
            continue
        best = np.inf
        for pair in range(first_pair[state], first_pair[state + 1]):
            row = pair_row[pair]
            if allowed[pair] and nearest[row] < 0:
                nearest[row], mean[row] = len(order), 0.0
                for k in range(np.uint64(rows.offsets[row]), np.uint64(rows.offsets[row + 1])):
                    nearest[row] = min(nearest[row], rank[rows.successors[k]])
                    mean[row] += rows.probabilities[k] * rank[rows.successors[k]]
            if allowed[pair] and nearest[row] < rank[state] and mean[row] < best:
                best, choice[state] = mean[row], pair
    return choice
