"""The search for states with compiled functions, on all cores and in the interpreter's order.

Threads call the functions on consecutive states and look the successors up. Then one numbers those that were new.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from bellwright.model import NO_ACTION
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import kernel
from bellwright.runtime.memory import keep_freed_memory
from bellwright.runtime.threads import even_blocks, in_parallel, thread_count
from bellwright.sources.function.compiled.consumers import Runs
from bellwright.sources.function.compiled.forms import WORD
from bellwright.sources.function.compiled.frame import Workspace, run
from bellwright.sources.function.compiled.numbering import Keys, WordNumbering, look_up_actions, number_records
from bellwright.sources.function.compiled.program import Program
from bellwright.sources.function.functions import REWARDS, SUCCESSOR, Block, Obstacle, Offers, Outcomes
from bellwright.sources.function.numbering import GridNumbering

R = TypeVar("R")

BLOCK = 2**17  # outcomes for one thread at a time: more would leave the cache, and fewer wait for Python more often
SKIMMED = 2**23  # outcomes for one thread at a time, where none is kept: more would keep Ctrl-C waiting
FIRST_SKIM, SKIM_GROWTH = 256, 32  # states, and then times those so far, since later ones may have far more outcomes
NARROW = 2**13  # with fewer outcomes waiting, a round of Python costs more than calling the functions twice
CHECKING_SHARE = 0.03  # of the time goes to holding compiled code against the interpreter
CHECKING_SECONDS = 0.005  # and this much besides for new machine code
FIRST_CHECKS = 4  # of new machine code, however long they take
MOST_HANDOVERS = 50  # after so many blocks, the interpreter does the whole search if it does half of them anyway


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
        lacking = look_up_actions(self.actions.keys, offered.records, column, numbers) if self.program.actions else 0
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
        if not self._is_checked:
            return
        now = time.monotonic()
        credit = min(CompiledSearch._credit + CHECKING_SHARE * (now - self._checked), CHECKING_SECONDS)
        at_start = FIRST_CHECKS if self._is_new else 1
        least = 0 if first else at_start
        for done in range(min(max(least, most), stop - first)):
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


@kernel
def _grid_words(shape: Index, states: Index) -> Vector:
    words = np.empty((len(states), len(shape)))
    for i in range(len(states)):
        rest = np.uint32(states[i])
        for k in range(len(shape) - 1, -1, -1):
            words[i, k], rest = rest % np.uint32(shape[k]), np.uint32(rest // np.uint32(shape[k]))
    return words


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
            number_records(decided, decisions.records, count, decisions.records.shape[1] - stride)
            inputs = np.int64(decided.words.ctypes.data) + WORD * stride * before
            count = count if count < 0 else decided.size[0] - before
        if count > 0:
            count = run(step, outcomes.frame, inputs, stride, count)
            number_records(states, outcomes.records, count, outcomes.records.shape[1] - states.words.shape[1])
        if count < 0:
            break
    return state
