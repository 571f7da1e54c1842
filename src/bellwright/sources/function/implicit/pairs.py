"""Which pairs a model has, in memory that grows with its states, and ways to name some of them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.model import NO_ACTION
from bellwright.runtime.arrays import Index, Vector, offsets_of, ranges
from bellwright.runtime.jit import helper, kernel
from bellwright.sources.function.functions import Offers


class Selection(NamedTuple):
    """Of each listed state's pairs, `counts` that lie `stride` apart, from its `first`. A state may be listed again.

    All four are int64, and the states are in order.
    """

    states: Index
    first: Index
    counts: Index
    stride: Index

    @classmethod
    def one_each(cls, states: Index, offsets: Index) -> Selection:
        ones = np.ones(len(states), np.int64)
        return cls(states.astype(np.int64, copy=False), offsets.astype(np.int64, copy=False), ones, ones)

    def at(self, places: Index | slice) -> Selection:
        return Selection(self.states[places], self.first[places], self.counts[places], self.stride[places])

    def within(self, starts: Index) -> Index:
        """Its pairs, if those of each listed state are numbered from these starts."""
        steps = ranges(np.zeros_like(self.counts), self.counts)
        pairs: Index = np.repeat(starts + self.first, self.counts) + steps * np.repeat(self.stride, self.counts)
        return pairs


class Pairs(NamedTuple):
    """Actions are numbered as they turn up, so a state's are mostly one run of consecutive numbers.

    Run `i` has the pairs `run_pair[i]:run_pair[i + 1]`, whose actions count up from `run_action[i]`.
    """

    first_pair: Index  # int32, or int64 for more pairs than that counts
    first_run: Index
    run_pair: Index
    run_action: Index

    def all_of(self, states: Index) -> Selection:
        counts = self.first_pair[states + 1] - self.first_pair[states]
        return Selection.one_each(states, np.zeros(len(states), np.int64))._replace(counts=counts.astype(np.int64))

    def selection(self, pairs: Index) -> Selection:
        """That of these pairs, which are in order."""
        firsts, stops = self.first_pair[:-1], self.first_pair[1:]
        if len(pairs) == len(firsts) and ((firsts <= pairs) & (pairs < stops)).all():  # a policy
            return Selection.one_each(np.arange(len(pairs)), pairs - firsts)
        states = self.first_pair.searchsorted(pairs.astype(self.first_pair.dtype, copy=False), "right") - 1
        starts = np.flatnonzero((np.diff(states, prepend=-1) > 0) | (np.diff(pairs, prepend=-1) > 1))
        each = Selection.one_each(states[starts], pairs[starts] - self.first_pair[states[starts]])
        return each._replace(counts=np.diff(starts, append=len(pairs)))

    def actions(self, pairs: Index) -> Index:
        """The number of each pair's action."""
        runs = self.run_pair.searchsorted(pairs, "right") - 1
        actions: Index = (self.run_action[runs] + (pairs - self.run_pair[runs])).astype(np.int32)
        return actions

    def all_actions(self) -> Index:
        actions = np.ones(self.first_pair[-1], np.int32)
        lasts = self.run_action + (np.diff(self.run_pair) - 1)
        actions[self.run_pair[:-1]] = self.run_action - np.append(0, lasts[:-1])
        return actions.cumsum(out=actions)

    def find(self, states: Index, actions: Index) -> Index:
        """The pair of each state and action, or -1."""
        return _find(self, states.astype(np.int64), actions.astype(np.int64))

    def words(self, selection: Selection, states: Vector, actions: Vector) -> Vector:
        """A row for each selected pair, from one for each listed state and one for each action."""
        words = np.empty((selection.counts.sum(), states.shape[1] + actions.shape[1]))
        _fill_words(self, selection, states, actions, words)
        return words


class Runs(NamedTuple):
    """The actions of some consecutive states. A terminal state has one pair, with no action."""

    counts: Index  # of each state's pairs
    runs: Index
    lengths: Index
    firsts: Index  # the first action of each run

    @classmethod
    def of(cls, offers: Offers) -> Runs | None:
        """None if a state has an action twice."""
        *columns, are_distinct = _joined(*offers)
        return cls(*columns) if are_distinct else None

    def pairs(self) -> Pairs:
        first_run, run_pair = (offsets_of(one).astype(np.int64) for one in (self.runs, self.lengths))
        return Pairs(offsets_of(self.counts), first_run, run_pair, self.firsts)


@kernel
def _joined(pieces: Index, sizes: Index, actions: Index) -> tuple[Index, Index, Index, Index, bool]:
    counts, runs = np.zeros(len(pieces), np.int32), np.zeros(len(pieces), np.int32)
    lengths, firsts = np.empty(len(actions) + len(pieces), np.int32), np.empty(len(actions) + len(pieces), np.int32)
    offered_by, piece, found, are_distinct = np.empty(0, np.int32), 0, 0, True
    for state in range(len(pieces)):
        stop, first_run = piece + pieces[state], found
        if piece == stop:
            lengths[found], firsts[found], counts[state], found = 1, NO_ACTION, 1, found + 1
        while piece < stop:
            first, length = actions[piece], 0
            while piece < stop and actions[np.uint64(piece)] == first + length:
                piece, length = piece + 1, length + sizes[np.uint64(piece)]
            lengths[found], firsts[found], counts[state], found = length, first, counts[state] + length, found + 1
        runs[state] = found - first_run
        if runs[state] > 1:
            if not len(offered_by):
                offered_by = np.full((actions + sizes).max(), -1, np.int32)
            for run in range(first_run, found):
                for action in range(firsts[run], firsts[run] + lengths[run]):
                    are_distinct &= offered_by[action] != state
                    offered_by[action] = state
    return counts, runs, lengths[:found], firsts[:found], bool(are_distinct)


@kernel
def _find(pairs: Pairs, states: Index, actions: Index) -> Index:
    found = np.full(len(states), -1, np.int64)
    for i in range(len(states)):
        for run in range(pairs.first_run[states[i]], pairs.first_run[states[i] + 1]):
            pair = pairs.run_pair[run] + actions[i] - pairs.run_action[run]
            if pairs.run_pair[run] <= pair < pairs.run_pair[run + 1]:
                found[i] = pair
    return found


@helper
def stretch_of(pairs: Pairs, run: int, pair: int, stride: int, count: int) -> tuple[int, int, int]:
    """A pair's run, which is this one or later, and its action, and how many of the pairs from it lie in that run."""
    while pairs.run_pair[run + 1] <= pair:
        run += 1
    if pair + (count - 1) * stride >= pairs.run_pair[run + 1]:
        count = (pairs.run_pair[run + 1] - pair - 1) // stride + 1
    return run, pairs.run_action[run] + pair - pairs.run_pair[run], count


@kernel
def _fill_words(pairs: Pairs, selection: Selection, states: Vector, actions: Vector, words: Vector) -> None:
    row, width = 0, np.uint64(states.shape[1])
    for i in range(len(states)):
        run, stride, stop = pairs.first_run[selection.states[i]], selection.stride[i], row + selection.counts[i]
        pair = pairs.first_pair[selection.states[i]] + selection.first[i]
        for k in range(width):
            word = states[i, k]
            for one in range(np.uint64(row), np.uint64(stop)):
                words[one, k] = word
        while row < stop:
            run, action, count = stretch_of(pairs, run, pair, stride, stop - row)
            for k in range(np.uint64(actions.shape[1])):
                for step in range(count):
                    words[np.uint64(row + step), width + k] = actions[np.uint64(action + step * stride), k]
            row, pair = row + count, pair + count * stride
