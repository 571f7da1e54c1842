"""Numbering the words of states and actions, in a hash table that kernels can use."""

from __future__ import annotations

import sys
from typing import NamedTuple

import numpy as np

from bellwright.model import Labels
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import helper, kernel
from bellwright.sources.function.compiled.forms import CodedNames, Form
from bellwright.sources.function.compiled.frame import TALLY, Workspace
from bellwright.sources.function.compiled.program import Program
from bellwright.sources.function.functions import PROBABILITY, REWARDS, SUCCESSOR, Offers
from bellwright.sources.function.numbering import too_many_states


class Keys(NamedTuple):
    """A hash table with open addressing."""

    words: Vector  # of each label in order, with room for more
    slots: Index  # int32: a label's number, or -1; at most half are in use
    size: Index  # one element: how many labels there are


class WordNumbering:
    """Numbers rows of words in the order in which they turn up."""

    def __init__(self, program: Program, form: Form, limit: int = sys.maxsize) -> None:
        self._program, self._form, self._limit = program, form, limit
        self.keys = Keys(np.empty((0, form.width)), np.full(2, -1, np.int32), np.zeros(1, np.int64))

    def __len__(self) -> int:
        return int(self.keys.size[0])

    def look_up(self, records: Vector, column: int) -> int:
        """Give their numbers to the records whose words, from this column on, have one. Return how many have none."""
        return _look_up(self.keys, records, column)

    def add(self, records: Vector, column: int, lacking: int) -> None:
        """Number the records that still lack a number, of which there are at most so many."""
        if lacking:
            self.reserve(lacking)
            _add(self.keys, records, column)
            self.check_limit()

    def add_runs(self, listed: Workspace, column: int) -> Offers:
        """Number the actions that the consumer `Runs` has listed, whose words start at this column."""
        sizes = np.diff(listed.records[:, PROBABILITY].astype(np.int64), append=listed.frame[TALLY])
        self.reserve(int(sizes.max(initial=0)))
        while not (found := _add_runs(self.keys, listed.offsets, listed.records[:, column:], sizes))[0]:
            self.reserve(len(self.keys.words))
        return Offers(*found[1:])

    def reserve(self, more: int) -> None:
        words, _, count = self.keys
        if (needed := len(self) + more) > len(words):
            room = 1 << needed.bit_length()
            self.keys = Keys(np.empty((room, words.shape[1])), np.full(2 * room, -1, np.int32), count)
            self.keys.words[: len(self)] = words[: len(self)]
            _fill(self.keys)

    def check_limit(self) -> None:
        if len(self) > self._limit:
            raise too_many_states(self._limit, self._program.decode(self.keys.words[self._limit :][:1], self._form)[0])

    def labels(self, kind: str) -> Labels:
        names = CodedNames(self.keys.words[: len(self)].copy(), self._form, self._program.codec.symbols.names)
        return Labels(names if kind == "state" else list(names), kind)


@helper
def _slot(keys: Keys, rows: Vector, row: int, column: int) -> np.uint64:
    """The slot that holds the words of a row, or that would."""
    words, slots, at, first = keys.words, keys.slots, np.uint64(row), np.uint64(column)
    width, mask, mixed = np.uint64(words.shape[1]), np.uint64(len(slots) - 1), np.uint64(0)
    for k in range(width):
        mixed += np.float64(rows[at, first + k]).view(np.uint64)
        mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    slot = ((mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(32)) & mask
    while slots[slot] >= 0:
        same = np.uint64(0)
        while same < width and words[np.uint32(slots[slot]), same] == rows[at, first + same]:
            same += np.uint64(1)
        if same == width:
            break
        slot = (slot + np.uint64(1)) & mask
    return slot


@helper
def _is_like_previous(records: Vector, row: int, column: int) -> bool:
    k, width = np.uint64(column), np.uint64(records.shape[1])
    while k < width and records[np.uint64(row), k] == records[np.uint64(row - 1), k]:
        k += np.uint64(1)
    return bool(k == width)


@kernel
def _look_up(keys: Keys, records: Vector, column: int) -> int:
    lacking, number, previous = 0, -1, -2
    for row in range(len(records)):
        if records[row, SUCCESSOR] < 0:
            if previous != row - 1 or not _is_like_previous(records, row, column):
                number = keys.slots[_slot(keys, records, row, column)]
            records[row, SUCCESSOR], previous = number, row
            lacking += number < 0
    return lacking


@kernel
def look_up_actions(keys: Keys, records: Vector, column: int, numbers: Index) -> int:
    """Return how many are lacking. Most have the number after that of the one before, which takes no hashing."""
    words, known, first = keys.words, np.uint64(keys.size[0]), np.uint64(column)
    number, width, lacking = np.uint64(0), np.uint64(words.shape[1]), 0
    for row in range(np.uint64(len(records))):
        same = np.uint64(0)
        while number < known and same < width and words[number, same] == records[row, first + same]:
            same += np.uint64(1)
        if same < width or number >= known:
            found = keys.slots[_slot(keys, records, row, column)]
            if found < 0:
                lacking += 1
                continue
            number = np.uint64(found)
        numbers[row] = number
        number += np.uint64(1)
    return lacking


@helper
def number_records(keys: Keys, records: Vector, count: int, column: int) -> None:
    for row in range(count):
        if records[row, SUCCESSOR] < 0:
            slot = _slot(keys, records, row, column)
            if keys.slots[slot] < 0:
                keys.slots[slot] = keys.size[0]
                for k in range(keys.words.shape[1]):
                    keys.words[keys.size[0], k] = records[row, column + k]
                keys.size[0] += 1
            records[row, SUCCESSOR] = keys.slots[slot]


@kernel
def _add(keys: Keys, records: Vector, column: int) -> None:
    number_records(keys, records, len(records), column)


@helper
def _follows(words: Vector, number: int) -> bool:
    """Whether a label is the one before but for 1 more in its last word."""
    last, follows = words.shape[1] - 1, number > 0 and words.shape[1] > 0
    for k in range(last + 1 if follows else 0):
        follows &= words[number, k] == words[number - 1, k] + (k == last)
    return follows


@kernel
def _add_runs(keys: Keys, offsets: Index, heads: Vector, sizes: Index) -> tuple[bool, Index, Index, Index]:
    """Whether there was room, and the fields of `Offers`. A run of known actions takes one look into the table."""
    pieces, lengths, firsts = (
        np.zeros(len(offsets) - 1, np.int64),
        np.empty(sizes.sum(), np.int32),
        np.empty(sizes.sum(), np.int32),
    )
    chain = np.empty(len(keys.words), np.int32)  # labels with the same entry count up by 1
    record, chained, found = np.empty((1, REWARDS + heads.shape[1])), 0, 0
    for state in range(len(pieces)):
        for head in range(offsets[state], offsets[state + 1]):
            left = sizes[head]
            for k in range(heads.shape[1]):
                record[0, REWARDS + k] = heads[head, k]
            while left:
                if keys.size[0] == len(keys.words):
                    return False, pieces, lengths, firsts
                record[0, SUCCESSOR] = -1
                number_records(keys, record, 1, REWARDS)
                while chained < keys.size[0]:
                    chain[chained] = chain[chained - 1] if _follows(keys.words, chained) else chained
                    chained += 1
                first = int(record[0, SUCCESSOR])
                length = min(left, chained - first)
                while chain[first + length - 1] != chain[first]:
                    length //= 2
                lengths[found], firsts[found], pieces[state], found = length, first, pieces[state] + 1, found + 1
                record[0, -1], left = record[0, -1] + length, left - length
    return True, pieces, lengths[:found], firsts[:found]


@kernel
def _fill(keys: Keys) -> None:
    for number in range(keys.size[0]):
        keys.slots[_slot(keys, keys.words, number, 0)] = number
