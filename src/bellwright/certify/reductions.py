"""Rates and durations as steps with the same values, and by how much rounding makes the two differ.

Each number is a sum or a quotient of the user's numbers with no subtraction, so its error is a share of its size.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bellwright.certify.tolerance import check_size
from bellwright.model import Dynamics, Reward, Rows
from bellwright.model.timed import TimedModel
from bellwright.runtime.arrays import Index, Vector, frozen
from bellwright.runtime.jit import kernel
from bellwright.runtime.rounding import SMALLEST_FLOAT, SMALLEST_NORMAL, UNIT_ROUNDOFF, padded, roundings

EXP_ROUNDINGS = 8  # allowed for exp, expm1 and log, whose implementations promise 2 at most
LAST_EXPONENT = 746.0  # exp(-x) is 0 beyond it
HEADROOM = 1 / 16  # of a discounted step's rate over the fastest: more slows the methods, less costs staying its digits


class Stepped(NamedTuple):
    """Pairs in steps that stand for those of a timed model, one for one."""

    dynamics: Dynamics
    times: Vector  # that each pair's step stands for, on average and discounted
    share: float  # of itself, by which each probability or time may be off
    discount: float = 1.0


class EquivalentRates(NamedTuple):
    """A timed model, discounted at a `rate`, as the rates `rows * scales` that give it the same values.

    Those of durations are `probability / mean duration`, both discounted, which is Schweitzer's transformation.
    """

    model: TimedModel
    rate: float
    rows: Rows
    scales: Vector  # for each pair
    exits: Vector  # the sum of each pair's rates
    share: float  # of itself, by which each of these may be off

    @classmethod
    def of(cls, model: TimedModel, rate: float = 0.0) -> EquivalentRates:
        rows, share = model.jumps.rows, _share(model)
        if model.durations is None:
            return cls(model, rate, model.rate_rows(), np.ones(model.n_pairs), model.exit_rates, share)
        times = model.holding_times
        if rate:
            with np.errstate(over="ignore"):
                exponents = rate * model.durations
            times = rows.sums(rows.probabilities * -np.expm1(-exponents)) / rate
            rows = rows._replace(
                probabilities=frozen(np.maximum(rows.probabilities * np.exp(-exponents), SMALLEST_FLOAT))
            )
            # An error in an exponent is one in the result, and the rate may be a rounded logarithm.
            share += roundings((EXP_ROUNDINGS + 2) * (2 + min(float(exponents.max()), LAST_EXPONENT)))
        return cls(model, rate, rows, 1 / times, rows.sums(rows.probabilities) / times, 2 * share)

    @property
    def times(self) -> Vector:
        """Until each pair's next transition, discounted. What is never left stays put for a unit of time."""
        if self.model.rates is None:
            return 1 / self.scales
        speeds = self.exits + self.rate
        return 1 / np.where(speeds > 0, speeds, 1.0)

    def jumps(self) -> Stepped:
        """A step for each transition, however long that takes.

        Discounting becomes the chance of going to one added state, the last, whose one pair stays put.
        """
        model, times, share = self.model, self.times, 2 * self.share
        if not self.rate:
            return Stepped(model.jumps, times, share)
        sink = np.full(model.n_pairs, model.n_states, np.int32)
        steps = self._steps(self.scales * times, sink, self.rate * times)
        first_pair = frozen(np.append(steps.first_pair, model.n_pairs + 1).astype(np.int32))
        rows = Rows.of(*steps.rows.with_loops(sink[:1]))
        return Stepped(replace(steps, first_pair=first_pair, rows=rows), times, share)

    def uniformized(self) -> Stepped:
        """Steps of one length, of which each state waits for what it does not need."""
        fastest, discount, share = float(self.exits.max()), 1.0, 2 * self.share
        if self.rate:
            # The discount is what is exact, and the step is whatever gives it.
            speed = (1 + HEADROOM) * max(fastest, HEADROOM * self.rate)
            discount, share = speed / (speed + self.rate), share / HEADROOM
            step, time = (1 - discount) / (discount * self.rate), (1 - discount) / self.rate
        else:
            # A power of 2 scales exactly, and staying has a chance of a half or more, so that it has all its digits.
            step = time = math.ldexp(1.0, -1 - math.frexp(fastest)[1])
        steps = self._steps(self.scales * step, self.model.jumps.pair_state, np.empty(0))
        return Stepped(steps, np.full(len(self.exits), time), share, discount)

    def reward_rates(self, reward: Reward) -> tuple[Vector, Vector]:
        """What each pair gains per unit of time, and what it loses. Neither is negative, nor 0 unless exactly so."""
        rows, has_rates, sides = self.rows, self.model.rates is not None, []
        accruing = np.zeros(len(self.exits)) if reward.per_time is None else reward.per_time
        by_entry, frequencies = has_rates and reward.per_entry is not None, self.exits if has_rates else self.scales
        paid = reward.of_outcomes(rows) if by_entry else reward.per_pair
        for per_time, once in zip(_parts(accruing), _parts(paid), strict=True):
            if once.any():
                with np.errstate(over="ignore"):
                    terms = _product(once, rows.probabilities if by_entry else frequencies)
                    per_time += rows.sums(terms) if by_entry else terms
            check_size(float(per_time.max()))
            sides.append(per_time)
        return sides[0], sides[1]

    def rewards(self, reward: Reward, times: Vector | None = None) -> tuple[Vector, Vector | None]:
        """What each pair earns in these times, or else per unit of time, and the error of that if it has any."""
        if times is None and reward.per_entry is None and not reward.per_pair.any():
            return reward.per_pair if reward.per_time is None else reward.per_time, None
        gains, losses = self.reward_rates(reward)
        underflow: Vector | float = SMALLEST_NORMAL
        if times is not None:
            underflow = SMALLEST_NORMAL * (1 + times)  # a long time magnifies what a reward rate has lost
            with np.errstate(over="ignore"):
                gains, losses = _product(gains, times), _product(losses, times)
        sizes = gains + losses
        check_size(float(sizes.max()))
        return frozen(gains - losses), np.where(sizes > 0, 3 * self.share * sizes + underflow, 0.0)

    def jump_rewards(self, reward: Reward) -> tuple[Vector, Vector | None]:
        """The same until each pair's next transition."""
        if self.model.rates is None and reward.per_time is None:
            return reward.per_pair, None
        return self.rewards(reward, self.times)

    def _steps(self, scales: Vector, last: Index, chances: Vector) -> Dynamics:
        jumps = self.model.jumps
        offsets, successors, probabilities, miss = _scaled(self.rows, frozen(scales), frozen(last), frozen(chances))
        rows = Rows.of(offsets, successors, probabilities)
        return Dynamics(jumps.first_pair, rows, None, jumps.longest_row + 1, miss + UNIT_ROUNDOFF)


def uniformized_roundings(model: TimedModel) -> float:
    """Those by which undiscounted uniformisation can change a probability or an expected time that has no time limit.

    An error that a whole row shares only scales the time in its state. Rates have no other, since the step is a power
    of 2. With durations each entry has one rounding of its own, which the lemma of docs/elimination.md covers.
    """
    return 4 * _share(model) / UNIT_ROUNDOFF + (0 if model.rates is not None else 5 * model.n_states)


def _share(model: TimedModel) -> float:
    """Room for three sums over a row, for its miss of 1, and for a few products and quotients."""
    return padded(model.jumps.row_error) + roundings(2 * model.jumps.longest_row + 6)


def _parts(numbers: Vector) -> tuple[Vector, Vector]:
    return np.maximum(numbers, 0), np.maximum(-numbers, 0)


def _product(one: Vector, other: Vector) -> Vector:
    """Of numbers that are not negative. What underflows stays positive."""
    return np.where((one > 0) & (other > 0), np.maximum(one * other, SMALLEST_FLOAT), 0.0)


@kernel
def _scaled(rows: Rows, scales: Vector, last: Index, chances: Vector) -> tuple[Index, Index, Vector, float]:
    """Each row times its scale, ending in one entry that leads to its `last`, and by how much any misses 1.

    That entry has its given chance, or without `chances` the rest of the row. What underflows stays positive.
    """
    room = len(rows.successors) + len(scales)
    offsets, successors, probabilities = np.zeros(len(scales) + 1, np.int64), np.empty(room, np.int32), np.empty(room)
    size, miss = 0, 0.0
    for row in range(len(scales)):
        total = 0.0
        for k in range(np.uint64(rows.offsets[row]), np.uint64(rows.offsets[row + 1])):
            if rows.probabilities[k] > 0 and rows.successors[k] != last[row]:
                chance = max(rows.probabilities[k] * scales[row], SMALLEST_FLOAT)
                successors[np.uint64(size)], probabilities[np.uint64(size)] = rows.successors[k], chance
                total, size = total + chance, size + 1
        chance = max(chances[row], SMALLEST_FLOAT) if len(chances) else 1 - total
        successors[size], probabilities[size] = last[row], chance
        miss, size = max(miss, abs(total + chance - 1)), size + 1
        offsets[row + 1] = size
    return offsets, successors[:size], probabilities[:size], miss
