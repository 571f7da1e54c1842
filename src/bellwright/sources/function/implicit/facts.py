"""What is kept of rows that are not stored: the sizes that rounding and memory depend on, and a hash."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.model.assemble import NOTED_MISS
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import helper, kernel
from bellwright.sources.function import merging
from bellwright.sources.function.functions import PROBABILITY, REWARDS, SUCCESSOR, Outcomes

_SALT_STEP = np.uint64(0x3C6EF372FE94F82A)  # even, so that every salt is odd and loses no bit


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


def facts_of(outcomes: Outcomes, *, normalize: bool) -> Facts | None:
    """None if a row is at fault."""
    extents = np.empty((len(outcomes.rewards), 3))
    if len(outcomes.offsets) == len(outcomes.records) + 1 and _are_certain(outcomes.records, extents):
        entries, longest, least, most, are_finite = len(outcomes.records), 1, 1.0, 1.0, True
    else:
        entries, longest, least, most, are_finite = _facts(outcomes.offsets, outcomes.records, extents)
    rescaled, is_sound = 0, are_finite
    if max(1 - least, most - 1) > NOTED_MISS:
        merged = merging.by_successor(outcomes, normalize=normalize)
        rescaled, is_sound = merged.rescaled, is_sound and merged.is_sound
    by_name = {name: Extent(*extent) for name, extent in zip(outcomes.rewards, extents.tolist(), strict=True)}
    return (
        Facts(len(outcomes.records), int(entries), int(longest), float(least), rescaled, by_name) if is_sound else None
    )


def digests_of(counts: Index, outcomes: Outcomes) -> Index:
    """A hash of each state's outcomes. Further rewards that are all 0 change none."""
    return _digests(counts, outcomes.offsets, outcomes.records.view(np.uint64), len(outcomes.rewards))


@kernel
def _are_certain(records: Vector, extents: Vector) -> bool:
    """Whether all have the probability 1 and finite rewards. Fill in the extents, as of a row for each."""
    are_certain = len(extents) > 0
    for reward in range(len(extents)):
        column, gain, loss, smallest = np.uint64(REWARDS + reward), 0.0, 0.0, np.inf
        for k in range(np.uint64(len(records))):
            earned = records[k, column]
            are_certain &= (records[k, PROBABILITY] == 1) & (abs(earned) < np.inf)
            gain, loss = _higher(gain, earned), _higher(loss, -earned)
            if abs(earned) < smallest and earned:
                smallest = abs(earned)
        extents[reward, 0], extents[reward, 1], extents[reward, 2] = gain, loss, smallest
    return are_certain


@kernel
def _facts(calls: Index, records: Vector, extents: Vector) -> tuple[int, int, float, float, bool]:
    """Fill in the extents. Return the entries, the longest row, the range of the sums, and whether all is finite."""
    entries, longest, least, most, are_finite = 0, 1, 1.0, 1.0, True
    for reward in range(max(len(extents), 1)):
        column = np.uint64(REWARDS + reward if len(extents) else PROBABILITY)
        entries, most_gained, most_lost, smallest = 0, 0.0, 0.0, np.inf
        for row in range(np.uint64(len(calls) - 1)):
            start, stop = calls[row], calls[row + np.uint64(1)]
            total, gain, loss, previous = 0.0, 0.0, 0.0, -1.0
            for k in range(np.uint64(start), np.uint64(stop)):
                earned = records[k, PROBABILITY] * records[k, column]
                total += records[k, PROBABILITY]
                gain += earned if earned > 0 else 0.0
                loss -= 0.0 if earned > 0 else earned
                entries, previous = entries + int(records[k, SUCCESSOR] != previous), records[k, SUCCESSOR]
            if total != 1:
                least, most = min(least, total), max(most, total)
                gain, loss = gain / total if total else 0.0, loss / total if total else 0.0
            are_finite &= gain + loss < np.inf
            longest, most_gained, most_lost = (
                max(longest, stop - start),
                _higher(most_gained, gain),
                _higher(most_lost, loss),
            )
            if 0 < abs(gain - loss) < smallest:
                smallest = abs(gain - loss)
        if len(extents):
            extents[reward, 0], extents[reward, 1], extents[reward, 2] = most_gained, most_lost, smallest
    return entries, longest, least, most, bool(are_finite)


@helper
def _higher(one: float, other: float) -> float:
    """`max` without its care for NaN."""
    return other if other > one else one


@helper
def _turned(bits: np.uint64, by: int) -> np.uint64:
    return (bits << np.uint64(by)) | (bits >> np.uint64(64 - by))


@kernel
def _digests(counts: Index, calls: Index, bits: Index, n_rewards: int) -> Index:
    digests, pair = np.empty(len(counts), np.uint64), 0
    for state in range(len(counts)):
        start, stop = np.uint64(calls[pair]), np.uint64(calls[pair + counts[state]])
        digest, salt, pair = np.uint64(counts[state]), np.uint64(1), pair + counts[state]
        # A sum of products has no chain of multiplications to wait for.
        for k in range(start, stop):
            salt += _SALT_STEP
            word = bits[k, PROBABILITY] ^ _turned(bits[k, SUCCESSOR], 21)
            word += _turned(bits[k, REWARDS], 42) if n_rewards else np.uint64(0)
            digest += (word ^ (word >> np.uint64(31))) * salt
        for column in range(REWARDS + 1, REWARDS + n_rewards):
            for k in range(start, stop):
                salt += _SALT_STEP
                digest += (bits[k, column] ^ (bits[k, column] >> np.uint64(31))) * salt
        digests[state] = digest
    return digests
