"""What is worked out from a state's outcomes as they come, so that none has to be kept.

Kernels take these steps over records, and compiled functions take them in place of writing records.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bellwright.runtime.jit import helper

_SALT_STEP = np.uint64(0x3C6EF372FE94F82A)  # even, as is the next, so that every salt is odd and loses no bit
_REWARD_SALT = np.uint64(0xBB67AE8584CAA73A)


class Row(NamedTuple):
    """A pair's outcomes so far, for one reward. Sums start from -0, since the compiler knows that adding it is idle."""

    total: float = -0.0  # of the probabilities
    gain: float = -0.0
    loss: float = -0.0
    length: float = 0.0
    entries: float = 0.0
    previous: float = -1.0  # successor


class Tally(NamedTuple):
    """A state's pairs so far, for one reward."""

    outcomes: float = 0.0
    entries: float = 0.0  # at most, once outcomes with one successor are merged
    longest: float = 1.0
    least_sum: float = 1.0
    most_sum: float = 1.0
    gain: float = 0.0  # the greatest mean of the reward's positive part
    loss: float = 0.0  # and of its negative part; infinite for NaN
    smallest: float = np.inf  # the least size of a mean that is not 0


@helper
def with_outcome(row: Row, probability: float, successor: int, earned: float) -> Row:
    total, gain, loss, length, entries, previous = row
    term = probability * earned
    gained = term if term > 0 else 0.0
    is_new = length == 0 or successor != previous
    return Row(
        total + probability, gain + gained, loss + (gained - term), length + 1, entries + is_new, float(successor)
    )


@helper
def with_row(tally: Tally, row: Row) -> Tally:
    outcomes, entries, longest, least_sum, most_sum, gain, loss, smallest = tally
    total, gained, lost = row.total, row.gain, row.loss
    if total != 1:
        least_sum, most_sum = min(least_sum, total), max(most_sum, total)
        gained, lost = (gained / total, lost / total) if total else (0.0, 0.0)
    lost, size = lost if lost < np.inf else np.inf, abs(gained - lost)
    return Tally(
        outcomes + row.length,
        entries + row.entries,
        row.length if row.length > longest else longest,
        least_sum,
        most_sum,
        gained if gained > gain else gain,
        lost if lost > loss else loss,
        size if size < smallest and size else smallest,
    )


@helper
def hashed(place: np.uint64, reward: np.uint64, probability: float, successor: int, earned: float) -> np.uint64:
    """What the outcome at this place adds to its state's hash for one reward. A later reward of 0 adds nothing.

    A sum of products has no chain of multiplications to wait for.
    """
    word = np.float64(earned + 0.0).view(np.uint64)  # -0 is 0
    if reward == 0:
        word += (np.float64(probability).view(np.uint64) ^ np.uint64(successor)) * np.uint64(0x9E3779B97F4A7C15)
    return (word ^ (word >> np.uint64(31))) * (np.uint64(1) + place * _SALT_STEP + reward * _REWARD_SALT)
