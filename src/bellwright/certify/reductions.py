"""Rates and durations as steps with the same values, and by how much rounding makes the two differ.

Each number is a sum or a quotient of the user's numbers with no subtraction, so its error is a share of its size.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bellwright.certify.equation import InputError
from bellwright.certify.tolerance import check_size
from bellwright.model import Dynamics, Reward, Rows
from bellwright.model.timed import TimedModel
from bellwright.runtime.arrays import Index, Mask, Vector, frozen, owners
from bellwright.runtime.rounding import SMALLEST_FLOAT, SMALLEST_NORMAL, UNIT_ROUNDOFF, padded, roundings

EXP_ROUNDINGS = 8  # allowed for exp, expm1 and log, whose implementations promise 2 at most
LAST_EXPONENT = 746.0  # exp(-x) is 0 beyond it


class Stepped(NamedTuple):
    """Pairs in steps that stand for those of a timed model, one for one."""

    dynamics: Dynamics
    times: Vector  # that each pair's step stands for, on average and discounted
    share: float  # of itself, by which each probability or time may be off

    def error(self, reward_errors: Vector | None) -> InputError:
        return InputError.of_pairs(self.share, reward_errors)


def jump_steps(model: TimedModel, rate: float = 0.0) -> Stepped:
    """A step for each transition, however long that takes. What is never left stays put for a unit of time.

    Discounting at a `rate` becomes the chance of going to one added state, the last, whose one pair stays put.
    """
    jumps, share = model.jumps, _share(model)
    if not rate:
        return Stepped(jumps, np.where(np.isinf(model.holding_times), 1.0, model.holding_times), share)
    rows, lengths = jumps.rows, np.diff(jumps.rows.offsets)
    if model.rates is not None:
        times = 1 / (model.exit_rates + rate)
        going, ending = model.rates * np.repeat(times, lengths), rate * times
    else:
        assert model.durations is not None
        exponents = rate * model.durations
        going, ending = rows.probabilities * np.exp(-exponents), rows.sums(rows.probabilities * -np.expm1(-exponents))
        # An error in an exponent is one in the result, and the rate may be a rounded logarithm.
        share += roundings((EXP_ROUNDINGS + 2) * (2 + min(float(exponents.max()), LAST_EXPONENT)))
        times = ending / rate
    is_kept = np.ones(len(going), np.bool_) if model.rates is None else model.rates > 0
    rows = _with_last(rows._replace(probabilities=going), is_kept, np.full(model.n_pairs, model.n_states), ending)
    rows = Rows.of(*rows.with_loops(np.array([model.n_states])))
    first_pair = frozen(np.append(jumps.first_pair, model.n_pairs + 1).astype(np.int32))
    return Stepped(_dynamics(first_pair, rows), times, share)


def jump_rewards(model: TimedModel, reward: Reward, steps: Stepped) -> tuple[Vector, Vector | None]:
    """What each pair earns in its step of `jump_steps`, and the error of that."""
    if model.rates is not None:
        gains, losses = reward_rates(model, reward)
        return _net(gains * steps.times, losses * steps.times, 2 * steps.share, (gains > 0) | (losses > 0))
    if reward.per_time is None:
        return reward.per_pair, None
    gains, losses = _parts(reward.per_pair)
    more, less = _parts(reward.per_time)
    earns = (reward.per_pair != 0) | (reward.per_time != 0)
    return _net(gains + more * steps.times, losses + less * steps.times, 2 * steps.share, earns)


def uniformized(model: TimedModel) -> Stepped:
    """Steps of one length, a power of 2, with the same shares of time in the long run: the rest of a step is waiting.

    Durations become the rates `probability / mean duration`, which is Schweitzer's transformation.
    """
    jumps, rows = model.jumps, model.jumps.rows
    entry_pair = owners(rows.offsets)
    rates = rows.probabilities / model.holding_times[entry_pair] if model.rates is None else model.rates
    moves = (rows.successors != jumps.pair_state[entry_pair]) & (rows.probabilities > 0)
    leaving = rows.sums(np.where(moves, rates, 0.0))
    # Staying has a chance of a half or more, so that it has all its digits.
    step = math.ldexp(1.0, -1 - math.frexp(float(leaving.max()))[1])
    rows = _with_last(rows._replace(probabilities=rates * step), moves, jumps.pair_state, 1 - leaving * step)
    return Stepped(_dynamics(jumps.first_pair, rows), np.full(model.n_pairs, step), _share(model))


def uniformized_roundings(model: TimedModel) -> float:
    """Those by which `uniformized` can change a probability or an expected time that has no time limit.

    An error that a whole row shares only scales the time in its state. Rates have no other, since the step is a power
    of 2. With durations each entry has one rounding of its own, which the lemma of docs/elimination.md covers.
    """
    return 4 * _share(model) / UNIT_ROUNDOFF + (0 if model.rates is not None else 5 * model.n_states)


def uniform_rewards(model: TimedModel, reward: Reward) -> tuple[Vector, Vector | None]:
    """What each pair earns per unit of time, on average, and the error of that."""
    if reward.per_entry is None and not reward.per_pair.any():
        return reward.per_pair if reward.per_time is None else reward.per_time, None
    gains, losses = reward_rates(model, reward)
    return _net(gains, losses, 2 * _share(model), (gains > 0) | (losses > 0))


def reward_rates(model: TimedModel, reward: Reward) -> tuple[Vector, Vector]:
    """What each pair gains per unit of time, and what it loses. Neither is negative, nor 0 unless it is exactly 0."""
    rows, sides = model.jumps.rows, []
    accruing = np.zeros(model.n_pairs) if reward.per_time is None else reward.per_time
    by_entry = model.rates is not None and reward.per_entry is not None
    for per_time, once in zip(
        _parts(accruing), _parts(reward.of_outcomes(rows) if by_entry else reward.per_pair), strict=True
    ):
        with np.errstate(over="ignore"):
            if model.rates is None:
                paid, pays = once / model.holding_times, once > 0
            elif by_entry:
                paid, pays = rows.sums(model.rates * once), rows.sums(once * (model.rates > 0)) > 0
            else:
                paid, pays = model.exit_rates * once, (once > 0) & (model.exit_rates > 0)
            sides.append(per_time + np.where(pays, np.maximum(paid, SMALLEST_FLOAT), 0.0))
        check_size(float(sides[-1].max()))
    return sides[0], sides[1]


def _share(model: TimedModel) -> float:
    """Room for three sums over a row, for its miss of 1, and for a few products and quotients."""
    return padded(model.jumps.row_error) + roundings(2 * model.jumps.longest_row + 6)


def _parts(numbers: Vector) -> tuple[Vector, Vector]:
    return np.maximum(numbers, 0), np.maximum(-numbers, 0)


def _net(gains: Vector, losses: Vector, share: float, earns: Mask) -> tuple[Vector, Vector]:
    sizes = gains + losses
    check_size(float(sizes.max()))
    return frozen(gains - losses), np.where(earns, share * sizes + SMALLEST_NORMAL, 0.0)


def _with_last(rows: Rows, is_kept: Mask, successors: Index, probabilities: Vector) -> Rows:
    """The kept entries of each row, and then one more. What underflows stays positive, or an edge would be lost."""
    kept = np.flatnonzero(is_kept)
    ends = kept.searchsorted(rows.offsets)
    numbers = np.maximum(np.insert(rows.probabilities[kept], ends[1:], probabilities), SMALLEST_FLOAT)
    return Rows.of(ends + np.arange(len(ends)), np.insert(rows.successors[kept], ends[1:], successors), numbers)


def _dynamics(first_pair: Index, rows: Rows) -> Dynamics:
    miss = float(np.abs(rows.sums(rows.probabilities) - 1).max())
    return Dynamics(first_pair, rows, None, int(np.diff(rows.offsets).max()), miss + roundings(1))
