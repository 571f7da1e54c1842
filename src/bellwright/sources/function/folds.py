"""What is worked out from a state's outcomes as they come, so that none has to be kept.

Kernels take these steps over records, and compiled functions take them in place of writing records.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.runtime.jit import helper

_MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd, so that multiplying by it loses no bit


class Counts(NamedTuple):
    """Of a state's outcomes so far."""

    outcomes: int = 0
    entries: int = 0  # at most, once those of a pair that have one successor are merged
    longest: int = 1  # row
    start: int = 0  # of the present row
    previous: int = -1  # successor in it


class Sums(NamedTuple):
    """Of a pair's outcomes so far, for one reward. The compiler knows that starting from -0 adds nothing."""

    total: float = -0.0  # of the probabilities
    gain: float = -0.0
    loss: float = -0.0


class Extremes(NamedTuple):
    """Of a state's pairs so far, for one reward."""

    least_sum: float = 1.0
    most_sum: float = 1.0
    gain: float = 0.0  # the greatest mean of the reward's positive part
    loss: float = 0.0  # and of its negative part; infinite for NaN
    smallest: float = np.inf  # the least size of a mean that is not 0


@helper
def with_outcome(counts: Counts, successor: int) -> Counts:
    outcomes, entries, longest, start, previous = counts
    return Counts(outcomes + 1, entries + int(successor != previous), longest, start, successor)


@helper
def with_row(counts: Counts) -> Counts:
    outcomes, entries, longest, start, _ = counts
    return Counts(outcomes, entries, max(longest, outcomes - start), outcomes, -1)


@helper
def with_term(sums: Sums, probability: float, earned: float) -> Sums:
    term = probability * earned
    gained = term if term > 0 else 0.0
    return Sums(sums.total + probability, sums.gain + gained, sums.loss + (gained - term))


@helper
def with_sums(extremes: Extremes, sums: Sums) -> Extremes:
    (least_sum, most_sum, gain, loss, smallest), (total, gained, lost) = extremes, sums
    if total != 1:
        least_sum, most_sum = min(least_sum, total), max(most_sum, total)
        gained, lost = (gained / total, lost / total) if total else (0.0, 0.0)
    lost, size = lost if lost < np.inf else np.inf, abs(gained - lost)
    return Extremes(
        least_sum,
        most_sum,
        gained if gained > gain else gain,
        lost if lost > loss else loss,
        size if size < smallest and size else smallest,
    )


@helper
def hashed(digest: np.uint64, reward: int, probability: float, successor: int, earned: float) -> np.uint64:
    """A state's hash for one reward, after another outcome. That of a later reward stays 0 as long as the reward does.

    Round numbers differ only in their top bits, so those of the reward are turned away from the probability's.
    """
    word = _rotated(np.float64(earned + 0.0).view(np.uint64), 32)  # -0 is 0
    if reward == 0:
        word += (np.float64(probability).view(np.uint64) ^ np.uint64(successor)) * _MIXER
    return _rotated((digest ^ word) * _MIXER, 29)


@helper
def hashed_row(digest: np.uint64, reward: int) -> np.uint64:
    """The same after the end of a row."""
    return digest + np.uint64(reward == 0)


@helper
def _rotated(word: np.uint64, bits: int) -> np.uint64:
    return (word << np.uint64(bits)) | (word >> np.uint64(64 - bits))
