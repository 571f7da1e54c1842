"""Episodes of a model with rates or durations: a draw from its jump chain, and the time that this takes."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bellwright.experience.logs.log import MOST_ROWS
from bellwright.experience.simulation.sampler import Alias, Sampler, Tables, advance, draw, uniform
from bellwright.model import Model, Policy, PolicyLike, Reward
from bellwright.model.timed import TimedModel
from bellwright.runtime.arrays import Index, Mask, Vector, owners
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.splitmix import Bits, random_bits


class Clock(NamedTuple):
    """For each entry of the jump chain: how long it takes, and what it earns."""

    lengths: Vector  # with rates the mean, which is infinite where nothing ever happens
    once: Vector
    per_time: Vector
    has_rates: bool

    @classmethod
    def of(cls, model: TimedModel, reward: Reward | None) -> Clock:
        rows, pair = model.jumps.rows, owners(model.jumps.rows.offsets)
        lengths = model.holding_times[pair] if model.durations is None else model.durations.copy()
        once = np.zeros(len(pair)) if reward is None else reward.of_outcomes(rows).copy()
        per_time = np.zeros(len(pair)) if reward is None or reward.per_time is None else reward.per_time[pair]
        return cls(lengths, once, per_time, model.durations is None)


class Stretch(NamedTuple):
    """What an episode's return is. Time after `weighted` is not discounted further, but may end at the same rate."""

    ends: Mask  # the states that end it
    final: Vector  # what the state that it ends in is worth
    clock: Clock
    horizon: float
    rate: float
    weighted: float


def followed(model: TimedModel, policy: PolicyLike) -> tuple[TimedModel, Policy]:
    """The model to draw from, and the policy on its jump chain. With rates, a stochastic policy mixes its actions."""
    policy = Policy.of(model, policy)
    if model.rates is not None and policy.weights is not None:
        model = model.under(policy)
        policy = Policy.of(model, None)
    return model, replace(policy, model=model.jump_chain())


def entry_sampler(policy: Policy) -> Sampler:
    """One whose reward for a step is the position of its entry."""
    entries = np.arange(len(policy.model.dynamics.rows.successors), dtype=np.float64)
    return Sampler.of(policy.model, policy).paying(Reward(np.zeros(policy.model.n_pairs), entries))


def in_mean_times(jumps: Model, clock: Clock) -> tuple[Reward, Reward]:
    """What each transition earns and takes on average. Where nothing ever happens, it takes 1."""
    rows, lengths = jumps.dynamics.rows, np.where(np.isinf(clock.lengths), 1, clock.lengths)
    return Reward.of_entries(rows, clock.once + clock.per_time * lengths, False), Reward.of_entries(
        rows, lengths, False
    )


@helper
def _event(tables: Tables, clock: Clock, state: int, step: int, stream: Bits) -> tuple[int, float, int]:
    """The entry that is drawn, the time that it takes, and the next state."""
    _, drawn, successor = advance(tables, state, step, stream)
    length = clock.lengths[int(drawn)]
    if clock.has_rates:
        length *= -math.log(uniform(random_bits(~stream, step)))
    return int(drawn), length, successor


class Events(NamedTuple):
    """The log being written, with the entry that each row drew. The columns are empty while it is only measured."""

    offsets: Index
    states: Index
    entries: Index
    times: Vector
    rewards: Vector


@kernel
def write_events(
    start: int,
    stop: int,
    tables: Tables,
    clock: Clock,
    origins: Alias,
    key: Bits,
    limits: tuple[Mask, int, float],
    log: Events,
) -> None:
    """Write some episodes or, if there are no columns yet, put the length of each in the offset after its own."""
    (terminal, steps, horizon), is_written, room = limits, len(log.states) > 0, MOST_ROWS
    for episode in range(start, stop):
        stream, first = random_bits(key, episode), log.offsets[episode] if is_written else 0
        state, step, now = draw(origins.offsets, origins.slots, 0, random_bits(stream, 0))[0], 0, 0.0
        while step < min(steps, room) and now < horizon and not terminal[state]:
            entry, length, successor = _event(tables, clock, state, step, stream)
            then, is_cut = min(now + length, horizon), now + length > horizon
            if then == np.inf:
                break
            if is_written:
                once = 0.0 if is_cut and clock.has_rates else clock.once[entry]
                log.states[first + step], log.entries[first + step], log.times[first + step] = state, entry, now
                log.rewards[first + step] = once + clock.per_time[entry] * (horizon - now if is_cut else length)
            state, step, now = state if is_cut else successor, step + 1, then
        if is_written:
            log.states[first + step], log.entries[first + step] = state, -1
            log.times[first + step], log.rewards[first + step] = now, np.nan
        else:
            log.offsets[episode + 1], room = step + 1, room - step


@helper
def _weight(rules: Stretch, time: float) -> float:
    return math.exp(-rules.rate * min(time, rules.weighted))


@helper
def _weighted_length(rules: Stretch, time: float, length: float) -> float:
    """The integral of the weight over a stretch of time."""
    if rules.rate == 0:
        return length
    early = min(length, max(rules.weighted - time, 0.0))
    falling = -math.expm1(-rules.rate * early) / rules.rate
    return _weight(rules, time) * falling + _weight(rules, time + early) * (length - early)


@kernel
def timed_returns(
    start: int,
    stop: int,
    tables: Tables,
    rules: Stretch,
    starts: Index,
    episodes: int,
    key: Bits,
    skipped: int,
    longest: int,
    returns: Vector,
) -> int:
    """Fill in the returns. The result is the start of an episode that would not end, or -1."""
    clock = rules.clock
    for job in range(start, stop):
        state = origin = starts[(skipped + job) // episodes]
        stream, horizon = random_bits(random_bits(key, origin), (skipped + job) % episodes), rules.horizon
        if horizon == np.inf:
            horizon = rules.weighted - math.log(uniform(random_bits(stream, 0))) / rules.rate
        step, now, total = 0, 0.0, 0.0
        while now < horizon and not rules.ends[state]:
            if step == longest:
                return int(origin)
            entry, length, successor = _event(tables, clock, state, step, stream)
            total += clock.per_time[entry] * _weighted_length(rules, now, min(length, horizon - now))
            if not clock.has_rates:
                total += _weight(rules, now) * clock.once[entry]
            if now + length > horizon:
                break
            now, state, step = now + length, successor, step + 1
            if clock.has_rates:
                total += _weight(rules, now) * clock.once[entry]
        returns[job] = total + _weight(rules, horizon) * rules.final[state]
    return -1
