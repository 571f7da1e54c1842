"""The rows of a model's pairs, got by calling its functions again."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from bellwright.model import Dynamics, ModelError, Reward, Rows
from bellwright.model.assemble import rescaled
from bellwright.model.validate import survey_rows
from bellwright.runtime.arrays import Index, Mask, Vector, frozen, offsets_of, spans
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.limits import UNLIMITED, Limits, OutOfTime
from bellwright.runtime.memory import Growing
from bellwright.runtime.threads import in_parallel, thread_count
from bellwright.sources.function import merging
from bellwright.sources.function.functions import PROBABILITY, REWARDS, SUCCESSOR, UNNAMED, Outcomes
from bellwright.sources.function.implicit.facts import Extent, Tallied
from bellwright.sources.function.implicit.pairs import Selection
from bellwright.sources.function.interpreter import interpret
from bellwright.sources.function.store import Rewards, named_rewards, sorted_actions

if TYPE_CHECKING:
    from bellwright.sources.function.implicit.survey import Survey

R = TypeVar("R")

CHUNK = 2**17  # outcomes for one thread at a time: more would leave the cache, and fewer wait for Python more often
FOLDED_CHUNK = 2**22  # a fold needs no cache for them, and takes a few milliseconds
LEAST_CHUNK = 2**14  # fewer are not worth a thread
INTERPRETED_CHUNK = 2**14  # Python takes a hundredth of a second over these
CHUNKS_AT_ONCE = 12  # for each thread: more would even out their work better, and delay a time limit
PAIR_BYTES, ENTRY_BYTES, REWARD_BYTES = 12, 12, 8


class Table:
    """What a survey has found, and the means to get any row again.

    A row must be what it was then. Compiled code holds a copy of all that it refers to, and has no source of chance.
    Python's functions are not so, and each state that they are called for is held against its hash.
    """

    def __init__(self, survey: Survey, unnamed: str) -> None:
        self.functions, search = survey.functions, survey.search
        self.pairs, terminal, self.digests, self._row_lengths, self._is_compiled = survey.results()
        self.facts, self.row_facts, self._columns = survey.facts, survey.row_facts, survey.rewards
        self.states, self.actions = search.states.labels("state"), search.actions.labels("action")
        self.terminal, self.resting = frozen(terminal), np.flatnonzero(terminal)
        self.is_compiled = bool(self._is_compiled.mean() > 0.5)
        self.recall, self._folding = search.recall(), survey.folding
        self.rank = np.append(np.arange(len(self.actions)), -1)  # of each action among the labels, and of none
        if self.functions.vectorized:
            self.actions, self.rank = sorted_actions(self.actions)
        self.decided: Rows | None = None  # the rows after a decision, and then one for each terminal state
        self._arrivals, self._row_rewards = self.states, dict[str, Vector]()
        if self.functions.after is not None:
            self._arrivals, self.decided = (
                search.decided.labels("state"),
                Rows.of(*survey.rows().with_loops(self.resting)),
            )
            self._row_rewards = {
                name: np.pad(one.array(), (0, len(self.resting))) for name, one in survey.row_rewards.items()
            }
        given = [*self.facts.extents, *self.row_facts.extents] or [UNNAMED] * (self.decided is not None)
        sizes = {name: np.array(self._extent(name)[:2]) for name in given}
        self.rewards = {name: name if name in given else UNNAMED for name in named_rewards(sizes, unnamed)}

    def extent(self, reward: str) -> Extent:
        """That of one of the model's rewards."""
        return self._extent(self.rewards[reward])

    def _extent(self, name: str) -> Extent:
        own, later = (facts.extents.get(name, Extent()) for facts in (self.facts, self.row_facts))
        return Extent(own.gain + later.gain, own.loss + later.loss, min(own.smallest, later.smallest))

    def row_reward(self, weights: dict[str, float]) -> Vector | float:
        """A sum of the model's rewards, for each row after a decision."""
        return sum(weight * self._row_rewards.get(self.rewards[name], 0.0) for name, weight in weights.items())

    def stored_bytes(self, pairs: int, *, by_outcome: bool = False) -> float:
        """About what `rows` takes for so many pairs."""
        share, rewards = pairs / int(self.pairs.first_pair[-1]), REWARD_BYTES * len(self.rewards)
        entries = self.facts.outcomes * (ENTRY_BYTES + rewards) if by_outcome else self.facts.entries * ENTRY_BYTES
        return pairs * (PAIR_BYTES + rewards) + (share * entries if self.decided is None else 0)

    def best(
        self, selection: Selection, weights: dict[str, float], ahead: Vector, limits: Limits = UNLIMITED
    ) -> tuple[Vector, Index, Vector]:
        """For each listed state, the most that a selected pair is worth, its place among them, and the second most.

        A pair is worth the mean over its outcomes of these rewards and of `ahead` where they lead.
        """
        by_column = {self.rewards[name]: weight for name, weight in weights.items()}
        terms = [(REWARDS + i, by_column[name]) for i, name in enumerate(self._columns) if name in by_column]
        columns, factors = map(np.array, zip(*terms or [(PROBABILITY, 0.0)], strict=True))
        size = len(selection.states)
        best, places, second = np.empty(size), np.empty(size, np.int64), np.empty(size)

        def work(part: slice, outcomes: Outcomes) -> bool:
            rows = selection.counts[part], outcomes.offsets, outcomes.records
            _best(*rows, columns, factors, ahead, best[part], places[part], second[part])
            return True

        def fold(part: slice) -> bool:
            assert self._folding is not None
            every = [by_column.get(name, 0.0) for name in self._columns]
            if (found := self._folding.best(self.pairs, selection.at(part), every, ahead)) is None:
                raise self._changed(selection.states[part.start], "or one soon after it ")
            best[part], places[part], second[part] = found
            return True

        ahead = np.ascontiguousarray(ahead, np.float64)
        for _ in self._each(selection, work, fold if self._folding and self._folding.ranking else None):
            if not limits.seconds_left():
                raise OutOfTime
        if self._folding and len(self.resting):
            best = np.where(self.terminal[selection.states], ahead[selection.states], best)
        return best, places, second

    def rows(
        self, selection: Selection, first_pair: Index, *, by_outcome: bool = False
    ) -> tuple[Dynamics, dict[str, Reward]]:
        """The selected pairs as a model stores them, as those of the states that `first_pair` gives them to."""
        lengths, successors, probabilities = Growing(np.int32), Growing(np.int32), Growing(np.float64)
        means, each = Rewards(), Rewards()
        by_outcome = by_outcome and self.decided is None

        def work(_: slice, outcomes: Outcomes) -> tuple[merging.Merged, merging.Merged]:
            merged = merging.by_successor(outcomes, normalize=True)
            if not by_outcome:
                return merged, merged
            apart = merging.by_reward(outcomes, always_sort=True)
            return merged, apart._replace(rows=rescaled(apart.rows, apart.rows.sums(apart.rows.probabilities))[0])

        for batch in self._each(selection, work):
            kept = [one.rows for _, one in batch]
            lengths.extend([np.diff(rows.offsets) for rows in kept])
            successors.extend([rows.successors for rows in kept])
            probabilities.extend([rows.probabilities for rows in kept])
            means.extend([one.rewards for one, _ in batch], [rows.n_rows for rows in kept])
            if by_outcome:
                each.extend([one.rewards for _, one in batch], [len(rows.successors) for rows in kept])
        rows, shared_row = self.decided, frozen(successors.array())
        if rows is None:
            rows = Rows.of(offsets_of(lengths.array()), successors.array(), probabilities.array())
        rewards = {}
        for name, given in self.rewards.items():
            mean = means[given].array() if given in means else np.zeros(len(lengths))
            mean = mean + self._row_rewards[given][shared_row] if given in self._row_rewards else mean
            rewards[name] = Reward(frozen(mean), frozen(each[given].array()) if given in each else None)
        _, longest, miss = survey_rows(rows, len(self.states))
        first_pair = frozen(first_pair.astype(np.int32, copy=False))
        return Dynamics(first_pair, rows, None if self.decided is None else shared_row, longest, miss), rewards

    def strides(self) -> list[int]:
        """How far apart actions lie that differ in one part, as they would in a product of ranges."""
        assert self.recall is not None
        words = self.recall.action_words
        return sorted({1, *(words != words[0]).argmax(axis=0).tolist()} - {0}, reverse=True)

    def work_up_to(self, selection: Selection) -> Vector:
        """About how many outcomes the listed states have, up to and with each."""
        return _work(selection, self._row_lengths, self._is_compiled)[0]

    def _each(
        self, selection: Selection, work: Callable[[slice, Outcomes], R], fold: Callable[[slice], R] | None = None
    ) -> Iterator[list[R]]:
        """`work` on the outcomes of one part of the selection after another, on all cores, in batches.

        `fold` does the same for compiled states without their outcomes.
        """
        if not len(selection.states):
            return
        done, turns = _work(selection, self._row_lengths, self._is_compiled)
        most = (FOLDED_CHUNK if fold else CHUNK) * thread_count()
        size = max(done[-1] / math.ceil(done[-1] / most) / thread_count(), LEAST_CHUNK)
        size = size if self.is_compiled else INTERPRETED_CHUNK
        cuts = {0, len(done), *turns.tolist(), *done.searchsorted(np.arange(size, done[-1] - 1, size)).tolist()}
        parts = list(pairwise(sorted(cuts)))

        def compiled(start: int, stop: int) -> R | None:
            if not self._is_compiled[selection.states[start]]:
                return None
            if fold:
                return fold(slice(start, stop))
            expected = int(done[stop - 1] - (done[start - 1] if start else 0))
            return work(slice(start, stop), self._compiled(selection.at(slice(start, stop)), expected))

        at_once = CHUNKS_AT_ONCE * thread_count() if self.is_compiled else 1
        for first in range(0, len(parts), at_once):
            batch = parts[first : first + at_once]
            yield [
                work(slice(*part), self._interpreted(selection.at(slice(*part)))) if result is None else result
                for part, result in zip(batch, in_parallel(compiled, batch), strict=True)
            ]

    def _compiled(self, selection: Selection, expected: int) -> Outcomes:
        assert self.recall is not None
        ends = np.flatnonzero(self.terminal[selection.states]) if len(self.resting) else self.resting
        live = selection.at(~self.terminal[selection.states]) if len(ends) else selection
        words = self.pairs.words(live, self.recall.state_words(live.states), self.recall.action_words)
        if (outcomes := self.recall.outcomes(words, expected)) is None:
            raise self._changed(live.states[0], "or one soon after it ")
        return self._with_resting(self.functions.in_range(outcomes), selection, ends)

    def _interpreted(self, selection: Selection) -> Outcomes:
        ends = np.flatnonzero(self.terminal[selection.states])
        states = np.unique(selection.states)
        block, interpreter = interpret(self.functions, self.states.take(states).tolist())
        outcomes = self.functions.in_range(block.outcomes)
        if self.decided is not None or self.functions.grid is None:
            met = (interpreter.states if self.decided is None else interpreter.decided).names
            numbers, possible = np.array([*map(self._arrivals.find, met), 0]), outcomes.records[:, PROBABILITY] > 0
            successors = np.where(possible, outcomes.records[:, SUCCESSOR], -1).astype(np.int64)
            outcomes = outcomes._replace(records=outcomes.records.copy())
            outcomes.records[:, SUCCESSOR] = numbers[successors]
        if any(outcomes.reward(name).any() for name in outcomes.rewards if name not in self._columns):
            raise self._changed(states[0], "or one soon after it ")
        outcomes = outcomes.with_rewards(self._columns)
        counts = self.pairs.all_of(states).counts - self.terminal[states]
        if (
            differs := (block.counts != counts) | (Tallied.of(block.counts, outcomes).digests != self.digests[states])
        ).any():
            raise self._changed(states[differs.argmax()])
        live = selection.at(~self.terminal[selection.states])
        calls = live.within(offsets_of(block.counts)[states.searchsorted(live.states)])
        offsets = offsets_of(np.diff(outcomes.offsets)[calls]).astype(np.int64)
        chosen = Outcomes(offsets, outcomes.records[spans(outcomes.offsets, calls)], self._columns)
        return self._with_resting(chosen, selection, ends)

    def _with_resting(self, outcomes: Outcomes, selection: Selection, ends: Index) -> Outcomes:
        """With the pair of each terminal state, which are at these places of the selection."""
        if not len(ends):
            return outcomes
        states, before = selection.states[ends], selection.counts.cumsum()[ends] - 1 - np.arange(len(ends))
        loops = states if self.decided is None else len(self._arrivals) + self.resting.searchsorted(states)
        return outcomes.with_certain(before, loops)

    def _changed(self, state: int, nearby: str = "") -> ModelError:
        return ModelError(
            f"the functions now give other outcomes for state {self.states[int(state)]!r} {nearby}than when the model "
            "was made. Its rows are not stored, so they must be deterministic, and what they refer to must not change."
            "\nPass what changes as parameters=, or pass store=True."
        )


@kernel
def _work(selection: Selection, row_lengths: Vector, is_compiled: Mask) -> tuple[Vector, Index]:
    """The running total, and the places at which compiled code and the interpreter take turns."""
    done, turns = np.empty(len(selection.states)), np.empty(len(selection.states), np.int64)
    total, found, was_compiled = 0.0, 0, True
    for i, state in enumerate(selection.states):
        done[i] = total = total + selection.counts[i] * (row_lengths[state] + 1.0)
        if is_compiled[state] != was_compiled:
            turns[found], found, was_compiled = i, found + 1, is_compiled[state]
    return done, turns[:found]


@helper
def _worth(start: int, stop: int, records: Vector, columns: Index, weights: Vector, ahead: Vector) -> float:
    total, q, column, weight = 0.0, 0.0, np.uint64(columns[0]), weights[0]
    for k in range(np.uint64(start), np.uint64(stop)):
        q += records[k, PROBABILITY] * (weight * records[k, column] + ahead[np.uint32(records[k, SUCCESSOR])])
        total += records[k, PROBABILITY]
    for other in range(1, len(columns)):
        for k in range(np.uint64(start), np.uint64(stop)):
            q += records[k, PROBABILITY] * (weights[other] * records[k, columns[other]])
    return q if total == 1 else q / total


@kernel
def _best(
    counts: Index,
    calls: Index,
    records: Vector,
    columns: Index,
    weights: Vector,
    ahead: Vector,
    best: Vector,
    places: Index,
    second: Vector,
) -> None:
    pair, column, weight = 0, np.uint64(columns[0]), weights[0]
    is_certain = len(records) == len(calls) - 1 and len(columns) == 1  # no call is without an outcome
    for state in range(len(counts)):
        most, next_most, chosen = -np.inf, -np.inf, 0
        for place in range(counts[state]):
            if is_certain:
                q = weight * records[np.uint64(pair), column] + ahead[np.uint32(records[np.uint64(pair), SUCCESSOR])]
            else:
                q = _worth(calls[np.uint64(pair)], calls[np.uint64(pair + 1)], records, columns, weights, ahead)
            pair += 1
            if q > most:
                most, next_most, chosen = q, most, place
            elif q > next_most:
                next_most = q
        best[state], places[state], second[state] = most, chosen, next_most
