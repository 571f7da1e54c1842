"""Passes over the pairs of a grid in which compiled functions write no outcome down. Importing this loads Numba."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from bellwright.runtime.arrays import Index, Vector, offsets_of
from bellwright.runtime.jit import kernel
from bellwright.runtime.threads import balanced_blocks, in_parallel
from bellwright.sources.function.compiled.consumers import Best, Tallies
from bellwright.sources.function.compiled.forms import WORD
from bellwright.sources.function.compiled.frame import STATE, TALLY, Compiled, run
from bellwright.sources.function.compiled.search import CompiledSearch
from bellwright.sources.function.implicit.facts import Tallied
from bellwright.sources.function.implicit.pairs import Pairs, Selection, stretch_of


class Folding:
    """Each method gives None where the interpreter is needed."""

    def __init__(self, search: CompiledSearch) -> None:
        self.search = search

    @cached_property
    def _tallying(self) -> Compiled:
        return self.search.program.step.into(Tallies)

    @cached_property
    def ranking(self) -> Compiled:
        return self.search.program.step.into(Best)

    def tallies(self, first: int, pairs: Pairs) -> Tallied | None:
        """Those of the states from the `first` on, which have these pairs."""
        step, actions = self._tallying, self.search.action_words

        def work(start: int, stop: int) -> Index | None:
            own = np.arange(start, stop)
            words = self.search.state_words(first + own)
            return _folded(step, step.consumer.start(), pairs, pairs.all_of(own), words, actions)

        parts = in_parallel(work, balanced_blocks(offsets_of(np.diff(pairs.first_pair) * self.search.row_length)))
        return None if any(part is None for part in parts) else Tallied(*step.consumer.read(np.concatenate(parts)))  # type: ignore[arg-type]

    def best(
        self, pairs: Pairs, selection: Selection, weights: list[float], ahead: Vector
    ) -> tuple[Vector, Index, Vector] | None:
        """As `Table.best`, with a weight for each of the functions' rewards."""
        words, start = self.search.state_words(selection.states), self.ranking.consumer.start(weights, ahead)
        tallies = _folded(self.ranking, start, pairs, selection, words, self.search.action_words)
        return None if tallies is None else self.ranking.consumer.read(tallies)


def _folded(
    step: Compiled, start: Index, pairs: Pairs, selection: Selection, states: Vector, actions: Vector
) -> Index | None:
    tallies = np.empty((len(states), len(start)), np.int64)
    is_done = _fold(step.code, step.workspace().frame, start, pairs, selection, (states, actions), tallies)
    return tallies if is_done else None


@kernel
def _fold(
    step: Any,
    frame: Index,
    start: Index,
    pairs: Pairs,
    selection: Selection,
    words: tuple[Vector, Vector],
    tallies: Index,
) -> bool:
    states, actions = words
    for i in range(len(states)):
        frame[STATE] = np.int64(states.ctypes.data) + WORD * states.shape[1] * i
        for k in range(len(start)):
            frame[TALLY + k] = start[k]
        place, stride, left = pairs.first_run[selection.states[i]], selection.stride[i], selection.counts[i]
        pair = pairs.first_pair[selection.states[i]] + selection.first[i]
        while left:
            place, action, count = stretch_of(pairs, place, pair, stride, left)
            first = np.int64(actions.ctypes.data) + WORD * actions.shape[1] * action
            if action >= 0 and run(step, frame, first, stride * actions.shape[1], count) < 0:
                return False
            pair, left = pair + count * stride, left - count
        for k in range(len(start)):
            tallies[i, k] = frame[TALLY + k]
    return True
