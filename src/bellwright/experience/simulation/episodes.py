"""The agent-world loop."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bellwright.experience.arguments import Seed, key_of
from bellwright.experience.logs.log import MOST_ROWS, Log
from bellwright.experience.simulation.in_time import Clock, Events, entry_sampler, followed, write_events
from bellwright.experience.simulation.sampler import (
    CACHED_SLOTS,
    LANES,
    Alias,
    Sampler,
    Tables,
    advance,
    draw,
    fetch_ahead,
    outcome_bits,
    start_of,
)
from bellwright.experience.simulation.unrolling import unroll
from bellwright.model import NO_ACTION, Model, ModelError, PolicyLike, Reward
from bellwright.model.by_step import ByStep
from bellwright.model.discounts import check_length
from bellwright.model.errors import check_count
from bellwright.model.model import check_model
from bellwright.model.rewards import RewardLike
from bellwright.model.timed import TimedModel
from bellwright.runtime.arrays import Index, Mask, Vector, owners
from bellwright.runtime.jit import helper, kernel
from bellwright.runtime.messages import Option
from bellwright.runtime.splitmix import Bits, random_bits
from bellwright.runtime.threads import even_blocks, in_parallel

CACHED_LANES = 16  # for each thread, where no lane waits for memory: more would only scatter the writes
SHORTEST_LANE = 2048  # rows: mending a lane costs as much as writing about this many
EVENTS_ARE_NO_STEPS = (
    "this log was simulated in time, so its rows are no steps of one length. To estimate rates, use fit_rates. "
    "To count each row as one step, read it again with read_log(log.table(), as_steps=True)."
)


class Setting(NamedTuple):
    """All that decides the episodes."""

    tables: Tables
    origins: Alias
    key: Bits


class Columns(NamedTuple):
    """The log being written. Its actions or rewards are empty if it has none."""

    offsets: Index
    states: Index
    actions: Index
    rewards: Vector
    pair_action: Index


def simulate(
    model: Model,
    policy: PolicyLike = None,
    *,
    episodes: int = 1,
    steps: int | None = None,
    time: float | None = None,
    seed: Seed = None,
    start: Any = None,
    reward: RewardLike = None,
) -> Log:
    """A `Log` of `episodes` episodes of the `model`, each until a terminal state or for `steps` steps.

    With rates or durations, each row is a transition with its `time`, and the reward is all that is earned until the
    next. With rates, a stochastic policy mixes its actions, so none is logged.

    - `time`: with rates or durations, cut an episode off then, with a last row that repeats the state. Give this,
      `steps` or both.
    - `policy`: anything that `evaluate` takes, a `Schedule` included. A model without choices needs none.
    - `seed`: a number or a NumPy generator. A seed gives the same log at any number of threads, and more episodes or
      steps only add to it.
    - `start`: a state or a distribution. By default the model's own, or else an even chance of each state that is not
      terminal.
    - `reward`: which of the model's rewards to log, as for an objective.

    Raises `ModelError` for a policy that does not fit the model, and for a log of over 2,147,483,647 rows.
    """
    if isinstance(model, TimedModel):
        return _in_time(model, policy, check_count(episodes, "episodes"), (steps, time), key_of(seed), start, reward)
    if time is not None or steps is None:
        check_model(model, 0)
        raise ModelError("this model moves in steps. Say for how many with " + Option("steps") + ", and give no time.")
    if isinstance(model, ByStep):
        return _by_step(model, policy, steps, start, reward, {"episodes": episodes, "seed": seed})
    check_model(model)
    episodes, steps = check_count(episodes, "episodes"), check_count(steps, "steps", 0)
    origins, key = Alias.over(start_of(model, start)), key_of(seed)
    model, policy = model.following(policy, lambda: _first_states(origins, key, _check_size(episodes)), steps)
    sampler = Sampler.of(model, policy, steps)
    paid = model.reward(reward) if model.rewards or reward is not None else None
    sampler = sampler if paid is None else sampler.paying(paid)
    setting = Setting(sampler.tables, origins, key)
    work = 10 * episodes * steps

    _check_size(episodes if model.terminal.any() else episodes * (steps + 1))
    offsets = np.arange(episodes + 1) * min(steps + 1, MOST_ROWS)
    if model.terminal.any():
        # Running twice costs less than holding room for episodes that end early.
        blocks = even_blocks(episodes, episodes * steps)
        in_parallel(_measure.for_work(work), blocks, setting, model.terminal.copy(), steps, offsets[1:])
        offsets = np.cumsum(offsets)
    rows = _check_size(int(offsets[-1]))
    state, action = np.empty(rows, np.int32), np.empty(rows if len(model.actions) else 0, np.int32)
    rewards = np.empty(0 if paid is None else rows)
    _fill(setting, Columns(offsets, state, action, rewards, model.pair_action[sampler.pairs]))
    return Log(
        states=model.states,
        actions=model.actions,
        offsets=offsets,
        state=state,
        action=action if len(action) else None,
        reward=rewards if len(rewards) else None,
        terminal=model.terminal,
        is_cost=paid is not None and paid.is_cost,
    )


def _by_step(model: ByStep, policy: PolicyLike, steps: int, start: Any, reward: RewardLike, options: Any) -> Log:
    model.check_steps(steps := check_count(steps, "steps", 0))

    def paid(time: int, now: Model) -> Reward:
        return now.reward(reward)

    whole, rules = unroll(model, policy, max(steps, 1), paid if model.rewards or reward is not None else None)
    first = np.pad(start_of(model, start), (0, whole.n_states - model.n_states))
    log = simulate(replace(whole, start=first), rules, steps=steps, **options)
    return replace(log, states=model.states, state=log.state % model.n_states, terminal=model.terminal)


def _in_time(
    model: TimedModel,
    policy: PolicyLike,
    episodes: int,
    cut: tuple[Any, Any],
    key: Bits,
    start: Any,
    reward: RewardLike,
) -> Log:
    steps, time = cut
    if steps is None and time is None:
        raise ModelError("say when to cut an episode off, with " + Option("time") + " or " + Option("steps") + ".")
    steps = MOST_ROWS if steps is None else min(check_count(steps, "steps", 0), MOST_ROWS)
    limits = model.terminal.copy(), steps, np.inf if time is None else float(check_length(time, "the time"))
    model, rule = followed(model, policy)
    paid = model.reward(reward) if model.rewards or reward is not None else None
    setting = entry_sampler(rule).tables, Clock.of(model, paid), Alias.over(start_of(model, start)), key, limits

    def run(offsets: Index, rows: int) -> Events:
        log = Events(offsets, np.empty(rows, np.int32), np.empty(rows, np.int64), np.empty(rows), np.empty(rows))
        work = rows or episodes * steps
        in_parallel(write_events.for_work(30 * work), even_blocks(episodes, work), *setting, log)
        return log

    offsets = np.cumsum(run(np.zeros(_check_size(episodes) + 1, np.int64), 0).offsets)
    log = run(offsets, _check_size(int(offsets[-1])))
    actions = np.append(model.pair_action[owners(model.jumps.rows.offsets)], np.int32(NO_ACTION))
    return Log(
        states=model.states,
        actions=model.actions,
        offsets=offsets,
        state=log.states,
        action=actions[log.entries] if len(model.actions) else None,
        reward=None if paid is None else log.rewards,
        terminal=model.terminal,
        is_cost=paid is not None and paid.is_cost,
        time=log.times,
        unequal_steps=EVENTS_ARE_NO_STEPS,
        has_event_times=True,
    )


def _check_size(rows: int) -> int:
    if rows > MOST_ROWS:
        raise ModelError(f"a log holds at most {MOST_ROWS:,} rows. Ask for fewer episodes or steps.")
    return rows


def _fill(setting: Setting, columns: Columns) -> None:
    """Write the rows in many lanes at once, even those of a single episode.

    A lane that begins within an episode guesses its state. Each step has its own random numbers, so the guessed path
    and the true one are the same from where they first meet, and only the rows before that are written again.
    """
    rows = len(columns.states)
    lanes = len(even_blocks(rows)) * (LANES if len(setting.tables.slots) > CACHED_SLOTS else CACHED_LANES)
    length = max(-(-rows // lanes), SHORTEST_LANE) | 1  # odd, so that the lanes do not compete for one set of the cache
    run = _run.for_work(10 * rows)
    n_lanes = -(-rows // length)
    episode = columns.offsets.searchsorted(np.arange(n_lanes) * length, "right") - 1
    entering = np.full(n_lanes + 1, -1)
    in_parallel(run, even_blocks(n_lanes, rows), setting, columns, length, episode, entering, False)
    for lane in range(1, n_lanes):
        run(lane, lane + 1, setting, columns, length, episode, entering, True)


@helper
def _begin(setting: Setting, episode: int) -> tuple[int, Bits]:
    return _first_state(setting.origins, setting.key, episode)


@helper
def _first_state(origins: Alias, key: Bits, episode: int) -> tuple[int, Bits]:
    stream = random_bits(key, episode)
    return draw(origins.offsets, origins.slots, 0, random_bits(stream, 0))[0], stream


@kernel
def _first_states(origins: Alias, key: Bits, episodes: int) -> Index:
    states = np.empty(episodes, np.int32)
    for episode in range(episodes):
        states[episode] = _first_state(origins, key, episode)[0]
    return states


@helper
def _steps_left(last: Index, row: int, length: int) -> int:
    """How many steps all lanes can take before one comes to the last row of an episode. The first is at `row`."""
    steps = last[0] - row
    for lane in range(1, len(last)):
        steps = min(steps, last[lane] - row - lane * length)
    return int(steps)


@helper
def _walk(tables: Tables, states: Index, row: int, length: int, steps: int, lanes: tuple[Index, ...]) -> None:
    """Advance the lanes of a bare chain within their episodes, with none of the tests that other steps need."""
    state, first, stream, bits = lanes
    for i in range(steps):
        for lane in range(np.uint64(len(state))):  # apart from the draws, this loop takes vector instructions
            bits[lane] = outcome_bits(stream[lane], row + np.int64(lane) * length + i - first[lane])
        for lane in range(np.uint64(len(state))):
            states[np.uint64(row + np.int64(lane) * length + i)] = state[lane]
            state[lane] = draw(tables.offsets, tables.slots, state[lane], bits[lane])[0]


@kernel
def _measure(start: int, stop: int, setting: Setting, terminal: Mask, steps: int, lengths: Index) -> None:
    room = MOST_ROWS
    for episode in range(start, stop):
        (state, stream), step = _begin(setting, episode), 0
        while step < min(steps, room) and not terminal[np.uint64(state)]:
            state, step = advance(setting.tables, state, step, stream)[2], step + 1
        lengths[episode], room = step + 1, room - step


@kernel
def _run(
    start: int, stop: int, setting: Setting, columns: Columns, length: int, episodes: Index, entering: Index, mend: bool
) -> None:
    """Advance some lanes in turn, and note the state in which each enters the next. Or mend one lane's guess."""
    offsets, states, actions, rewards, pair_action = columns
    count, tables = stop - start, setting.tables
    episode, state, first, last, step, pairs = np.empty((6, count), np.int64)
    stream, bits = np.empty(count, np.uint64), np.empty(count, np.uint64)
    for k in range(count):
        episode[k] = episodes[start + k]
        state[k], stream[k] = _begin(setting, episode[k])
        first[k], last[k] = offsets[episode[k]], offsets[episode[k] + 1] - 1
    state[0] = entering[start] if mend else state[0]
    is_bare = len(actions) + len(rewards) + len(tables.pair_row) == 0 and len(tables.slots) <= CACHED_SLOTS
    may_walk = is_bare and not mend and len(states) > count * len(offsets)  # in short episodes, some lane always stops
    i = 0
    while i < length:
        ahead = min(length - i, _steps_left(last, start * length + i, length)) if may_walk else 0
        if ahead > 0:
            _walk(tables, states, start * length + i, length, ahead, (state, first, stream, bits))
            i += ahead
            continue
        if mend and (start * length + i == len(states) or states[start * length + i] == state[0]):
            return
        if len(tables.slots) > CACHED_SLOTS:
            for k in range(count):
                step[k] = max(min((start + k) * length + i, last[k] - 1) - first[k], 0)
            fetch_ahead(tables, count, state, step, stream, pairs)
        for lane in range(np.uint64(count - ((stop - 1) * length + i >= len(states)))):
            row = (start + np.int64(lane)) * length + i
            states[np.uint64(row)] = state[lane]
            action, reward = NO_ACTION, np.nan
            if row < last[lane]:
                pair, reward, state[lane] = advance(tables, state[lane], row - first[lane], stream[lane])
                action = pair_action[np.uint64(pair)]
            elif row + 1 < len(states):
                episode[lane] += 1
                state[lane], stream[lane] = _begin(setting, episode[lane])
                first[lane], last[lane] = row + 1, offsets[episode[lane] + 1] - 1
            if len(actions):
                actions[np.uint64(row)] = action
            if len(rewards):
                rewards[np.uint64(row)] = reward
        i += 1
    for k in range(count):
        entering[start + k + 1] = state[k]
