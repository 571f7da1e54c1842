"""The search for states with compiled functions, on all cores and in the interpreter's order.

Threads call the functions on consecutive states and look the successors up. Then one numbers those that were new.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from bellwright.model import NO_ACTION, Labels
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.memory import keep_freed_memory
from bellwright.runtime.threads import even_blocks, in_parallel, thread_count
from bellwright.sources.function.compiled.consumers import Runs
from bellwright.sources.function.compiled.forms import WORD, CodedNames, Form
from bellwright.sources.function.compiled.frame import TALLY, Workspace, run
from bellwright.sources.function.compiled.program import Program
from bellwright.sources.function.functions import PROBABILITY, REWARDS, SUCCESSOR, Block, Obstacle, Offers, Outcomes
from bellwright.sources.function.numbering import GridNumbering, too_many_states

R = TypeVar("R")

BLOCK = 2**17  # outcomes for one thread at a time: more would leave the cache, and fewer wait for Python more often
SKIMMED = 2**23  # outcomes for one thread at a time, where none is kept: more would keep Ctrl-C waiting
FIRST_SKIM, SKIM_GROWTH = 256, 32  # states, and then times those so far, since later ones may have far more outcomes
NARROW = 2**13  # with fewer outcomes waiting, a round of Python costs more than calling the functions twice
CHECKING_SHARE = 0.03  # of the time goes to holding compiled code against the interpreter
CHECKING_SECONDS = 0.005  # and this much besides for new machine code
FIRST_CHECKS = 4  # of new machine code, however long they take
MOST_HANDOVERS = 50  # after so many blocks, the interpreter does the whole search if it does half of them anyway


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


class CompiledSearch:
    """Explores one block of states for each thread at a time."""

    _credit = 0.0  # seconds for checks, which a run of short searches shares

    def __init__(self, program: Program, start: Sequence[Any], max_states: int, before: Program | None = None) -> None:
        """The program of a search `before` is not checked again, since what its functions refer to may have changed.

        One with the same machine code is checked less.
        """
        keep_freed_memory()
        self.program, grid = program, program.functions.grid
        self._found = WordNumbering(program, program.state, max_states)
        self.states = GridNumbering(grid) if grid else self._found
        self.actions, self.decided = WordNumbering(program, program.action), WordNumbering(program, program.decided)
        if not grid:
            heads = np.tile([1.0, -1.0], (len(start), 1))
            self._found.add(np.hstack([heads, program.encode(start, program.state)]), REWARDS, len(start))
        self._explored = self._scouted = self._stepped = 0  # the last counts states after a decision
        self._pairs = self._outcomes = self._row_outcomes = BLOCK / 16  # of a state or a row, lately
        self._pieces = BLOCK / FIRST_SKIM  # of a state's actions, lately
        self._blocks = self._handovers = 0
        self._is_checked, self._is_new = program is not before, before is None or before.code != program.code
        self._random, self._checked = np.random.default_rng(0), time.monotonic()
        if self._is_new:
            CompiledSearch._credit = CHECKING_SECONDS

    def advance(self) -> list[Block]:
        first, wanted = self._explored, thread_count() * max(int(BLOCK / self._outcomes), 1)
        is_narrow = 0 < (len(self.states) - first) * self._outcomes < NARROW
        if is_narrow and first >= self._scouted and not self.program.functions.grid:
            self._scout(first + wanted)
        self._explored = min(first + wanted, len(self.states))
        if self._explored == first:
            return []
        blocks = self._on_threads(self._pairs_of, first, self._explored, self._outcomes, self._block)
        self._check(self.program.check_state, self._state_words, first, self._explored)
        count = self._explored - first
        self._pairs = sum(len(block.actions) for block in blocks) / count
        outcomes = sum(len(block.outcomes.records) for block in blocks) / count
        self._outcomes = max(outcomes, self._outcomes / 8, 1)  # the next states may have many more
        if self.program.after is None:
            return blocks
        last = max(block.outcomes.records[:, SUCCESSOR].max(initial=-1) for block in blocks)
        nothing = Block(np.empty(0, np.int64), np.empty(0, np.int32), Outcomes.none(), Outcomes.none())
        return blocks + [nothing._replace(rows=rows) for rows in self._rows_to(int(last) + 1)]

    def recall(self) -> CompiledSearch:
        return self

    def offers(self) -> tuple[int, Offers | None]:
        """Where a long stretch of the next states ends, and their actions unless the interpreter is needed.

        It takes `skip` to go past them.
        """
        assert self.program.actions is not None
        first, listing = self._explored, self.program.actions.into(Runs)
        each = min(SKIMMED / self._outcomes, BLOCK / self._pieces, max(SKIM_GROWTH * first, FIRST_SKIM))
        stop = min(first + thread_count() * max(int(each), 1), len(self.states))

        def listed(start: int, stop: int) -> Workspace | None:
            return listing.filled(self._state_words(start, stop), int((stop - start) * self._pieces))

        parts = in_parallel(
            listed, [(first + a, first + b) for a, b in even_blocks(stop - first, int((stop - first) * self._pairs))]
        )
        if any(part is None for part in parts):
            return stop, None
        found = [self.actions.add_runs(part, listing.first_word) for part in parts if part]
        self._pieces = max(sum(len(part.records) for part in parts if part) / (stop - first), 1)
        return stop, Offers(*map(np.concatenate, zip(*found, strict=True)))

    def skip(self, stop: int, pairs: int, outcomes: int) -> None:
        """Go on from this state. Those that are passed over have so many pairs and outcomes."""
        first, self._explored = self._explored, stop
        self._check(self.program.check_state, self._state_words, first, stop, outcomes // BLOCK + 1)
        self._pairs, self._outcomes = pairs / (stop - first), max(outcomes / (stop - first), 1)

    @property
    def row_length(self) -> int:
        """About how many outcomes a pair has had lately."""
        return int(self._outcomes / max(self._pairs, 1)) + 1

    @property
    def action_words(self) -> Vector:
        """A row for each action by its number."""
        return np.zeros((1, 0)) if self.program.actions is None else self.actions.keys.words[: len(self.actions)]

    def state_words(self, states: Index) -> Vector:
        grid = self.program.functions.grid
        return _grid_words(np.array(grid.shape), states) if grid else self._found.keys.words[states]

    def outcomes(self, pairs: Vector, expected: int) -> Outcomes | None:
        found = self.program.outcomes(pairs, expected)
        looked = found and self._arrivals(found)
        return None if looked is None or looked.lacking else looked.outcomes

    def _on_threads(
        self, work: Callable[[int, int], Any], first: int, stop: int, size: float, finish: Callable[[int, int, Any], R]
    ) -> list[R]:
        """Do the `work` on stretches of things of this size in parallel, and then `finish` each in order."""
        threads = min(thread_count(), int((stop - first) * size / NARROW) + 1)
        stretches = list(pairwise(sorted({first + (stop - first) * i // threads for i in range(threads + 1)})))
        results = in_parallel(work, stretches)
        self._blocks += len(results)
        self._handovers += results.count(None)
        if self._handovers > max(MOST_HANDOVERS, self._blocks / 2):
            raise Obstacle("they often need what only Python has, such as whole numbers past 2**53 or negative powers")
        return [finish(*stretch, result) for stretch, result in zip(stretches, results, strict=True)]

    def _state_words(self, start: int, stop: int) -> Vector:
        return (
            self.state_words(np.arange(start, stop))
            if self.program.functions.grid
            else self._found.keys.words[start:stop]
        )

    def _decided_words(self, start: int, stop: int) -> Vector:
        return self.decided.keys.words[start:stop]

    def _pairs_of(self, start: int, stop: int) -> tuple[_Offered, _Looked] | None:
        count = stop - start
        found = self.program.pairs(
            self._state_words(start, stop), int(count * self._pairs), int(count * self._outcomes)
        )
        return found and self._looked_up(*found)

    def _looked_up(self, offered: Outcomes, outcomes: Outcomes) -> tuple[_Offered, _Looked]:
        numbers, column = np.full(len(offered.records), NO_ACTION, np.int32), REWARDS + self.program.state.width
        lacking = _look_up_actions(self.actions.keys, offered.records, column, numbers) if self.program.actions else 0
        new = offered.records[np.flatnonzero(numbers < 0) if lacking else []]
        return _Offered(np.diff(offered.offsets), numbers, new), self._arrivals(outcomes)

    def _arrivals(self, outcomes: Outcomes) -> _Looked:
        """Where pairs lead: to states, or to states after a decision."""
        after = self.program.after
        return self._successors(outcomes) if after is None else _Looked.of(outcomes, self.decided, after.first_word)

    def _successors(self, outcomes: Outcomes) -> _Looked:
        return _Looked.of(outcomes, None if self.program.functions.grid else self._found, self.program.step.first_word)

    def _block(self, start: int, stop: int, found: tuple[_Offered, _Looked] | None) -> Block:
        is_compiled = found is not None
        found = found or self._looked_up(*self.program.interpreted_pairs(self._state_words(start, stop)))
        (counts, actions, new), outcomes = found
        if len(new):
            self.actions.add(new, REWARDS + self.program.state.width, len(new))
            actions[actions < 0] = new[:, SUCCESSOR]
        return Block(counts, actions, outcomes.numbered(), Outcomes.none(), is_compiled)

    def _rows_to(self, stop: int) -> list[Outcomes]:
        """The rows of the states after a decision that have come up."""

        def work(start: int, stop: int) -> _Looked | None:
            found = self.program.rows(self._decided_words(start, stop), int((stop - start) * self._row_outcomes))
            return found and self._successors(found)

        def finish(start: int, stop: int, found: _Looked | None) -> Outcomes:
            return (
                found or self._successors(self.program.interpreted_rows(self._decided_words(start, stop)))
            ).numbered()

        rows: list[Outcomes] = []
        while (first := self._stepped) < stop:
            self._stepped = min(first + thread_count() * max(int(BLOCK / self._row_outcomes), 1), stop)
            latest = self._on_threads(work, first, self._stepped, self._row_outcomes, finish)
            self._check(self.program.check_row, self._decided_words, first, self._stepped)
            self._row_outcomes = sum(len(one.records) for one in latest) / (self._stepped - first)
            rows += latest
        return rows

    def _check(
        self, check: Callable[[Vector], None], words: Callable[[int, int], Vector], first: int, stop: int, most: int = 1
    ) -> None:
        """Hold so many of these against the interpreter, as far as the time allows.

        They have been visited, or a name or an error might be met out of turn.
        """
        now = time.monotonic()
        credit = min(CompiledSearch._credit + CHECKING_SHARE * (now - self._checked), CHECKING_SECONDS)
        least = 0 if first else FIRST_CHECKS if self._is_new else 1
        for done in range(min(max(least, most), stop - first) if self._is_checked else 0):
            if done >= least and time.monotonic() - now >= credit:
                break
            chosen = int(self._random.integers(first, stop))
            check(words(chosen, chosen + 1))
        self._checked = time.monotonic()
        CompiledSearch._credit = credit - (self._checked - now)

    def _scout(self, wanted: int) -> None:
        """Find states until there are so many, keeping nothing else. A long, thin model has few waiting at a time."""
        program = self.program
        stages = [stage or program.step for stage in (program.actions, program.after, program.step)]
        self._found.reserve(wanted - len(self._found) + NARROW)
        self.decided.reserve(2 * wanted - 2 * self._explored + NARROW if program.after else 0)
        self._scouted = _scout(
            (stages[0].code, stages[1].code, stages[2].code),
            tuple(stage.workspace(NARROW, NARROW) for stage in stages),
            (program.actions is not None, program.after is not None),
            (self._found.keys, self.decided.keys),
            (self._explored, wanted),
        )
        self._found.check_limit()


class _Offered(NamedTuple):
    """Some states' actions."""

    counts: Index
    numbers: Index  # -1 for one that has none yet
    new: Vector  # the records of those


class _Looked(NamedTuple):
    """Records whose words have been looked up."""

    outcomes: Outcomes
    numbering: WordNumbering | None
    column: int
    lacking: int

    @classmethod
    def of(cls, outcomes: Outcomes, numbering: WordNumbering | None, column: int) -> _Looked:
        return cls(outcomes, numbering, column, 0 if numbering is None else numbering.look_up(outcomes.records, column))

    def numbered(self) -> Outcomes:
        if self.numbering is not None:
            self.numbering.add(self.outcomes.records, self.column, self.lacking)
        return self.outcomes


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
def _look_up_actions(keys: Keys, records: Vector, column: int, numbers: Index) -> int:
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


@kernel
def _grid_words(shape: Index, states: Index) -> Vector:
    words = np.empty((len(states), len(shape)))
    for i in range(len(states)):
        rest = np.uint32(states[i])
        for k in range(len(shape) - 1, -1, -1):
            words[i, k], rest = rest % np.uint32(shape[k]), np.uint32(rest // np.uint32(shape[k]))
    return words


@helper
def _number(keys: Keys, records: Vector, count: int, column: int) -> None:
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
    _number(keys, records, len(records), column)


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
                _number(keys, record, 1, REWARDS)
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


@kernel
def _scout(
    functions: tuple[Any, Any, Any],
    spaces: tuple[Workspace, ...],
    uses: tuple[bool, bool],
    tables: tuple[Keys, Keys],
    span: tuple[int, int],
) -> int:
    """Number the successors of one state after another. Return the first state that was not begun."""
    (actions, after, step), (pairs, decisions, outcomes), (has_actions, has_after) = functions, spaces, uses
    (states, decided), (state, wanted) = tables, span
    while state < states.size[0] < wanted:
        if has_after and decided.size[0] + len(decisions.records) > len(decided.words):
            break
        stride = states.words.shape[1]
        inputs, count = np.int64(states.words.ctypes.data) + WORD * stride * state, 1
        state += 1
        if has_actions:
            count = run(actions, pairs.frame, inputs, stride, count)
            inputs, stride = np.int64(pairs.records.ctypes.data) + WORD * REWARDS, pairs.records.shape[1]
        if has_after and count > 0:
            count, before = run(after, decisions.frame, inputs, stride, count), decided.size[0]
            stride = decided.words.shape[1]
            _number(decided, decisions.records, count, decisions.records.shape[1] - stride)
            inputs = np.int64(decided.words.ctypes.data) + WORD * stride * before
            count = count if count < 0 else decided.size[0] - before
        if count > 0:
            count = run(step, outcomes.frame, inputs, stride, count)
            _number(states, outcomes.records, count, outcomes.records.shape[1] - states.words.shape[1])
        if count < 0:
            break
    return state
