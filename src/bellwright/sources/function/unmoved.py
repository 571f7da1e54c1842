"""The check that the functions leave a state's exogenous parts to their matrices, which would move them twice."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bellwright.model import Labels, ModelError
from bellwright.runtime.arrays import Index, Vector, frozen, offsets_of
from bellwright.runtime.jit import kernel
from bellwright.sources.function.functions import PROBABILITY, SUCCESSOR, Block, Functions, Outcomes, Search

UNSEEN = -1


class Unmoved:
    """Takes the blocks of a search in order. A state after a decision has the levels of the states that lead to it."""

    def __init__(self, functions: Functions, search: Search) -> None:
        self._exogenous, self._search, self._has_decisions = functions.exogenous, search, functions.after is not None
        self._stepped = 0
        self._decided = np.empty(0, np.int32)

    def check(self, first: int, blocks: Sequence[Block]) -> None:
        """Those of the states from the `first` on."""
        if not self._exogenous:
            return
        for block in blocks:
            if self._has_decisions:
                self._check_decisions(first, block)
            elif not block.is_compiled:  # or it has seen to that itself
                self._check_pairs(first, block)
            first += len(block.counts)

    def _check_pairs(self, first: int, block: Block) -> None:
        levels = self._exogenous.levels
        place, successor = _moved(offsets_of(block.counts), block.outcomes, levels[first:], levels)
        if place >= 0:
            states = self._labels()
            raise self._refusal(f"step leads from {states[first + place]!r} to {states[successor]!r}")

    def _check_decisions(self, first: int, block: Block) -> None:
        levels, found = self._exogenous.levels, len(self._search.decided)
        if found > len(self._decided):
            self._decided = np.pad(self._decided, (0, found), constant_values=UNSEEN)
        place, decided = _moved(offsets_of(block.counts), block.outcomes, levels[first:], self._decided)
        if place >= 0:
            shared = self._search.decided.labels("state")[decided]
            raise self._refusal(
                f"after gives {shared!r} for {self._labels()[first + place]!r} and for other levels too"
            )
        rows = len(block.rows.offsets) - 1
        place, successor = _moved(
            offsets_of(np.ones(rows, np.int64)), block.rows, self._decided[self._stepped :], levels
        )
        if place >= 0:
            origin = self._search.decided.labels("state")[self._stepped + place]
            raise self._refusal(f"after and step lead by way of {origin!r} to {self._labels()[successor]!r}")
        self._stepped += rows

    def _labels(self) -> Labels:
        return self._search.states.labels("state")

    def _refusal(self, cause: str) -> ModelError:
        names = " and ".join(one.name for one in self._exogenous.components)
        return ModelError(
            f"{cause}, but must pass {names} on unchanged.\n"
            "An exogenous part is moved by its matrix after the step. If the step has to move it, it is not exogenous."
        )


def _moved(first_call: Index, outcomes: Outcomes, origins: Index, arrivals: Index) -> tuple[int, int]:
    return _first_moved(frozen(outcomes.offsets[first_call]), outcomes.records, origins, arrivals)


@kernel
def _first_moved(offsets: Index, records: Vector, origins: Index, arrivals: Index) -> tuple[int, int]:
    """The first origin with a successor of other levels, and that successor. An unseen one gets its origin's."""
    for origin in range(len(offsets) - 1):
        level = origins[origin]
        for k in range(np.uint64(offsets[origin]), np.uint64(offsets[origin + 1])):
            successor = np.uint32(records[k, SUCCESSOR])
            if records[k, PROBABILITY] > 0 and arrivals[successor] != level:
                if arrivals[successor] != UNSEEN:
                    return origin, int(successor)
                arrivals[successor] = level
    return -1, -1
