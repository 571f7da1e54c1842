"""What is worked out from a state's outcomes as they come, so that none has to be kept.

Kernels take these steps over records, and compiled functions take them in place of writing records.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.runtime.jit import helper

_SALT_STEP = np.uint64(0x3C6EF372FE94F82A)  # even, as are the next two, so that every salt is odd and loses no bit
_REWARD_SALT, _ROW_SALT = np.uint64(0xBB67AE8584CAA73A), np.uint64(0xA54FF53A5F1D36F2)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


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
def hashed(counts: Counts, reward: int, probability: float, successor: int, earned: float) -> np.uint64:
    """What the outcome after these adds to its state's hash for one reward. A later reward of 0 adds nothing.

    A sum has no chain of multiplications to wait for. Each term is mixed after it is salted, or 5, 0, 0, 5 would add up
    to what 0, 5, 5, 0 does.
    """
    word = np.float64(earned + 0.0).view(np.uint64)  # -0 is 0
    if reward == 0:
        word += (np.float64(probability).view(np.uint64) ^ np.uint64(successor)) * _MIXER
    salt = np.uint64(1) + np.uint64(reward) * _REWARD_SALT + np.uint64(counts.start) * _ROW_SALT
    word = (word ^ (word >> np.uint64(31))) * (salt + np.uint64(counts.outcomes) * _SALT_STEP)
    word = (word ^ (word >> np.uint64(29))) * _MIXER
    return word ^ (word >> np.uint64(32))
