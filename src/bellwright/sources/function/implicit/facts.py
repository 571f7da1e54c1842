"""What is kept of rows that are not stored: the sizes that rounding and memory depend on, and a hash."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.model.assemble import NOTED_MISS
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import kernel
from bellwright.sources.function import merging
from bellwright.sources.function.folds import (
    Counts,
    Extremes,
    Sums,
    hashed,
    hashed_row,
    with_outcome,
    with_row,
    with_sums,
    with_term,
)
from bellwright.sources.function.functions import PROBABILITY, REWARDS, SUCCESSOR, Outcomes

_NONE, _NO_PAIRS, _NO_TERMS = Counts(), Extremes(), Sums()


class Extent(NamedTuple):
    """How large one reward gets, over some rows."""

    gain: float = 0.0  # the greatest mean of its positive part
    loss: float = 0.0  # and of its negative part
    smallest: float = np.inf  # the least size of a mean that is not 0

    def joined(self, other: Extent) -> Extent:
        return Extent(max(self.gain, other.gain), max(self.loss, other.loss), min(self.smallest, other.smallest))


class Facts(NamedTuple):
    """What rounding and memory depend on, of some rows."""

    outcomes: int = 0
    entries: int = 0  # at most, once outcomes with one successor are merged
    longest: int = 1  # in outcomes
    least_sum: float = 1.0
    rescaled: int = 0
    extents: dict[str, Extent] = {}  # noqa: RUF012

    def joined(self, other: Facts) -> Facts:
        extents = {name: one.joined(self.extents.get(name, Extent())) for name, one in other.extents.items()}
        return Facts(
            outcomes=self.outcomes + other.outcomes,
            entries=self.entries + other.entries,
            longest=max(self.longest, other.longest),
            least_sum=min(self.least_sum, other.least_sum),
            rescaled=self.rescaled + other.rescaled,
            extents=self.extents | extents,
        )


class Tallied(NamedTuple):
    """What is worked out from the outcomes of some states."""

    hashes: Index  # [state, reward]
    counts: Index  # [state, field of `Counts`]
    extremes: Vector  # [state, reward, field of `Extremes`], with one reward of 0 if there is none

    @classmethod
    def of(cls, pairs: Index, outcomes: Outcomes) -> Tallied:
        """For states with so many pairs each."""
        size, rewards = len(pairs), len(outcomes.rewards)
        counts, extremes = np.empty((size, len(_NONE)), np.int64), np.empty((size, max(rewards, 1), len(_NO_PAIRS)))
        tallied = cls(np.empty(extremes.shape[:2], np.uint64), counts, extremes)
        _tally(pairs, outcomes.offsets, outcomes.records, rewards, *tallied)
        return tallied

    @property
    def digests(self) -> Index:
        """A hash for each state, which further rewards that are all 0 do not change."""
        return self.hashes @ np.arange(1, 2 * self.hashes.shape[1], 2, dtype=np.uint64)

    @property
    def outcomes(self) -> Index:
        return self.counts[:, 0]

    def facts(self, rewards: tuple[str, ...], outcomes: Outcomes | None = None, *, normalize: bool) -> Facts | None:
        """None if a row is at fault, or if it would take the outcomes to tell."""
        counts, each = Counts(*self.counts.T), Extremes(*self.extremes.T)
        least, most, rescaled = float(np.min(each.least_sum)), float(np.max(each.most_sum)), 0
        extents = np.max(each.gain, axis=1), np.max(each.loss, axis=1), np.min(each.smallest, axis=1)
        if not np.isfinite(extents[:2]).all():
            return None
        if max(1 - least, most - 1) > NOTED_MISS:
            if outcomes is None or not (merged := merging.by_successor(outcomes, normalize=normalize)).is_sound:
                return None
            rescaled = merged.rescaled
        by_name = {name: Extent(*extent) for name, extent in zip(rewards, np.transpose(extents).tolist(), strict=False)}
        sizes = int(np.sum(counts.outcomes)), int(np.sum(counts.entries)), int(np.max(counts.longest))
        return Facts(*sizes, least, rescaled, by_name)


@kernel
def _tally(
    pairs: Index, calls: Index, records: Vector, rewards: int, hashes: Index, all_counts: Index, all_extremes: Vector
) -> None:
    for reward in range(all_extremes.shape[1]):
        pair, column = np.uint64(0), np.uint64(REWARDS + reward)
        for state in range(len(pairs)):
            counts, extremes, digest = _NONE, _NO_PAIRS, np.uint64(0)
            for _ in range(pairs[state]):
                sums, start, pair = _NO_TERMS, calls[pair], pair + np.uint64(1)
                for k in range(np.uint64(start), np.uint64(calls[pair])):
                    probability, successor = records[k, PROBABILITY], int(records[k, SUCCESSOR])
                    earned = records[k, column] if rewards else 0.0
                    digest = hashed(digest, reward, probability, successor, earned)
                    counts, sums = with_outcome(counts, successor), with_term(sums, probability, earned)
                counts, extremes, digest = with_row(counts), with_sums(extremes, sums), hashed_row(digest, reward)
            hashes[state, reward] = digest
            for field in range(len(counts)):
                all_counts[state, field] = counts[field]
            for field in range(len(extremes)):
                all_extremes[state, reward, field] = extremes[field]
