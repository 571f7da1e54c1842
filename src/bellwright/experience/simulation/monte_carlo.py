"""The value of a policy by simulation."""

from __future__ import annotations

import math
import time
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bellwright.experience.arguments import Seed, key_of
from bellwright.experience.estimate import Estimate
from bellwright.experience.simulation import in_time
from bellwright.experience.simulation.sampler import LANES, Sampler, Tables, advance, fetch_ahead, uniform
from bellwright.experience.simulation.unrolling import unroll_for
from bellwright.graph.components import strong_components
from bellwright.graph.reachability import Graph
from bellwright.model import (
    Average,
    Discounted,
    Horizon,
    Model,
    ModelError,
    Objective,
    PolicyLike,
    Reach,
    Reward,
    Total,
    Until,
)
from bellwright.model.errors import check_count
from bellwright.model.model import check_model
from bellwright.model.objectives import RewardObjective
from bellwright.model.per_state import mask_over
from bellwright.model.rewards import RewardLike
from bellwright.model.timed import TimedModel
from bellwright.runtime.arrays import Index, Mask, Vector, mask_of
from bellwright.runtime.jit import kernel, prefetch
from bellwright.runtime.splitmix import Bits, random_bits
from bellwright.runtime.threads import WORK_PER_THREAD, even_blocks, in_parallel

BURN_IN_STEPS = 100_000  # the walk that finds a much-visited state of a class: longer finds one more surely
ROULETTE_WEIGHT = 0.01  # below this weight, stopping at random replaces discounting: lower is slower and less noisy
LONGEST_EPISODE = 500_000_000  # some seconds' worth of steps, after which an episode is taken to be hopeless
RETURNS_PER_BLOCK = 2**20  # how many returns are held at once; fixed, so that sums round alike on every machine
SECONDS_PER_CALL = 0.05  # Ctrl-C is noticed between calls of the kernel


def monte_carlo(
    model: Model,
    objective: Objective,
    policy: PolicyLike = None,
    *,
    episodes: int = 1000,
    seed: Seed = None,
    states: Any = None,
) -> Estimate:
    """Estimate a policy's values by simulating the `model`. The `Estimate` has their standard errors.

    - `objective`, `policy`: as for `evaluate`.
    - `episodes`: how many to run from each state. For `Average`, an episode is a round trip from one state back to it.
    - `seed`: a number or a NumPy generator. A seed gives the same result at any number of threads.
    - `states`: estimate only these, given as a set's name, a mask, a state or a list. The others are NaN.

    No episode is cut short. A discounted one ends at random, in a way that leaves its mean unchanged. So this raises
    `ModelError` under `Total` if rewards may go on for ever, and if an episode has not ended after 500 million steps.
    A model with durations takes no bound on time.
    """
    if isinstance(model, TimedModel) and isinstance(objective, Objective):
        return _in_time(model, objective, policy, states, check_count(episodes, "episodes"), key_of(seed))
    if isinstance(objective, Objective) and objective.n_steps is not None:
        check_model(model, objective.n_steps)
        if not (model.is_stationary and objective.is_stationary):
            return _by_step(model, objective, policy, states, {"episodes": episodes, "seed": seed})
    check_model(model, timed=True)
    if not isinstance(objective, Objective):
        raise ModelError(f"monte_carlo needs an objective, such as Discounted(0.9), not {objective!r}.")
    episodes, key = check_count(episodes, "episodes"), key_of(seed)
    chosen = np.ones(model.n_states, np.bool_) if states is None else mask_over(model.states, states, model.sets)
    steps = objective.steps if isinstance(objective, Horizon) else getattr(objective, "within", None)
    origins = None if isinstance(objective, Average) else partial(np.flatnonzero, chosen)
    model, policy = model.following(policy, origins, math.inf if steps is None else steps)
    sampler = Sampler.of(model, policy, steps)
    values, errors = np.full((2, model.n_states), np.nan)
    if isinstance(objective, Average):
        earned, lengths = model.reward(objective.reward), Reward(np.ones(model.n_pairs))
        values[chosen], errors[chosen] = _gains(sampler, earned, lengths, chosen, episodes, key)
    else:
        rules = _rules(sampler, objective, chosen)
        if not isinstance(objective, Reach):
            sampler = sampler.paying(model.reward(objective.reward))  # type: ignore[attr-defined]
        decided = chosen & rules.ends
        values[decided], errors[decided] = rules.final[decided], 0
        starts = np.flatnonzero(chosen & ~decided)
        values[starts], errors[starts] = _mean_returns(sampler, rules, starts, episodes, key)
    return Estimate(model.states, values, errors, model.start)


def _in_time(
    model: TimedModel, objective: Objective, policy: PolicyLike, states: Any, episodes: int, key: Bits
) -> Estimate:
    """Times are drawn where the return depends on them. Elsewhere their means serve as well, with less noise."""
    chosen = np.ones(model.n_states, np.bool_) if states is None else mask_over(model.states, states, model.sets)
    rate, horizon = objective.discount_rate(model), objective.time_bound
    if horizon is not None and model.rates is None:
        raise ModelError("monte_carlo takes no bound on time for a model with durations. Use simulate with a time.")
    model, rule = in_time.followed(model, policy)
    clock = in_time.Clock.of(model, objective.reward_in(model) if isinstance(objective, RewardObjective) else None)
    values, errors = np.full((2, model.n_states), np.nan)
    if rate or horizon is not None:
        final = np.zeros(model.n_states) if horizon is None else objective.last_values(model)
        ends = (
            model.terminal | np.logical_or(*objective.ends(model)) if isinstance(objective, Reach) else model.terminal
        )
        weighted = -math.log(ROULETTE_WEIGHT) / rate if horizon is None else math.inf
        rules = in_time.Stretch(ends, final, clock, math.inf if horizon is None else horizon, rate, weighted)
        sampler, starts = in_time.entry_sampler(rule), np.flatnonzero(chosen)
        values[chosen], errors[chosen] = _mean_returns(sampler, rules, starts, episodes, key, in_time.timed_returns)
        return Estimate(model.states, values, errors, model.start)
    earned, lengths = in_time.in_mean_times(rule.model, clock)
    if isinstance(objective, Average):
        values[chosen], errors[chosen] = _gains(Sampler.of(rule.model, rule), earned, lengths, chosen, episodes, key)
        return Estimate(model.states, values, errors, model.start)
    jumps = replace(rule.model, rewards={"earned": earned})
    objective = replace(objective, reward=None) if isinstance(objective, RewardObjective) else objective
    return monte_carlo(jumps, objective, replace(rule, model=jumps), episodes=episodes, seed=int(key), states=chosen)


def _by_step(model: Model, objective: Objective, policy: PolicyLike, states: Any, options: Any) -> Estimate:
    chosen = np.ones(model.n_states, np.bool_) if states is None else mask_over(model.states, states, model.sets)
    if objective.n_steps:
        (whole, followed), alike = unroll_for(model, objective, policy)
        found = monte_carlo(whole, alike, followed, states=np.pad(chosen, (0, whole.n_states - len(chosen))), **options)
        values, errors = found.values[: len(chosen)].copy(), found.standard_error[: len(chosen)].copy()
    else:
        values, errors = (np.where(chosen, numbers, np.nan) for numbers in (objective.last_values(model), 0.0))
    return Estimate(model.states, values, errors, model.start)


def _rules(sampler: Sampler, objective: Objective, chosen: Mask) -> Rules:
    """Episodes end where the graph shows that nothing more can change their return."""
    model, zeros = sampler.model, np.zeros(sampler.model.n_states)
    graph, allowed = Graph(model.dynamics), _allowed(sampler)

    def reaching(goal: Mask, barred: Mask | None = None) -> Mask:
        return graph.reaching(goal, allowed if barred is None else allowed & ~graph.pairs_at(barred)).states

    def spent(reward: RewardLike) -> Mask:
        """The states from which nothing more can be earned."""
        earning = graph.states_with(allowed & (model.reward(reward).per_pair != 0))
        return ~(earning if (earning | model.terminal).all() else reaching(earning))

    match objective:
        case Horizon(steps):
            final = objective.last_values(model)
            return Rules(model.terminal & (final == 0), final, objective.step_discount, int(steps))
        case Discounted(discount):
            return Rules(spent(objective.reward), zeros, discount)
        case Total():
            ends = spent(objective.reward)
            if (endless := chosen & reaching(~reaching(ends))).any():
                raise ModelError(
                    f"monte_carlo cannot estimate Total: from state {model.states[int(endless.argmax())]!r} the "
                    "rewards may go on for ever. Use evaluate, a discount, a Horizon or Average."
                )
            return Rules(ends, zeros)
        case Reach(within=within):
            goal, barred = objective.ends(model)
            limit = -1 if within is None else int(within)
            return Rules(goal | ~reaching(goal, barred), zeros + goal, limit=limit)
        case Until(target):
            goal = mask_over(model.states, target, model.sets)
            may_miss = reaching(~reaching(goal), goal)
            return Rules(goal | may_miss, np.where(may_miss, np.inf, 0.0))
    raise ModelError(f"monte_carlo needs an objective, such as Discounted(0.9), not {objective!r}.")


def _gains(
    sampler: Sampler, reward: Reward, lengths: Reward, chosen: Mask, episodes: int, key: Bits
) -> tuple[Vector, Vector]:
    """Each closed class's reward per length over round trips, which unlike one long run has no start-up bias."""
    n_states, zeros = sampler.model.n_states, np.zeros(sampler.model.n_states)
    classes = strong_components(sampler.model.dynamics, _allowed(sampler))
    recurrent, roots = classes.is_closed[classes.of_state], classes.order[classes.offsets[:-1][classes.is_closed]]
    burn_in = Rules(classes.sizes[classes.of_state] == 1, np.arange(n_states, dtype=np.float64))
    burn_in = burn_in._replace(limit=BURN_IN_STEPS // len(roots) + 100)
    references: Index = _mean_returns(sampler, burn_in, roots, 1, ~key)[0].astype(np.int64)
    round_trip = Rules(np.isin(np.arange(n_states), references), zeros, least=1)

    def over_trips(paid: Reward) -> tuple[Vector, Vector]:
        by_class = np.zeros((2, len(classes)))
        by_class[:, classes.is_closed] = _mean_returns(sampler.paying(paid), round_trip, references, episodes, key)
        return by_class[0, classes.of_state], by_class[1, classes.of_state]

    length = np.where(recurrent, over_trips(lengths)[0], 1)
    gain = over_trips(reward)[0] / length
    error = over_trips(_less(sampler.model, reward, gain, lengths))[1] / length
    if len(references) == 1:
        return np.full(chosen.sum(), gain[references[0]]), np.full(chosen.sum(), error[references[0]])
    starts = np.flatnonzero(chosen & ~recurrent)
    gain[starts], own = _mean_returns(sampler, Rules(recurrent, gain), starts, episodes, key)
    inherited = _mean_returns(sampler, Rules(recurrent, error), starts, episodes, key)[0] if episodes > 1 else own
    error[starts] = np.hypot(own, inherited)
    return gain[chosen], error[chosen]


def _less(model: Model, reward: Reward, per_state: Vector, lengths: Reward) -> Reward:
    """The reward less a number for each state, times the length of the step."""
    rows, gains = model.dynamics.rows, per_state[model.dynamics.pair_state]
    per_pair = reward.per_pair - gains * lengths.per_pair
    if reward.per_entry is None and lengths.per_entry is None:
        return Reward(per_pair)
    return Reward(per_pair, reward.of_outcomes(rows) - Reward(gains).of_outcomes(rows) * lengths.of_outcomes(rows))


def _allowed(sampler: Sampler) -> Mask:
    """The pairs that the policy takes."""
    return mask_of(sampler.pairs, sampler.model.n_pairs)


class Rules(NamedTuple):
    """When an episode ends and what its return is."""

    ends: Mask  # the states that end it
    final: Vector  # what the state that it ends in is worth
    discount: float = 1.0
    limit: int = -1  # its greatest number of steps, or -1
    least: int = 0  # the steps that it takes before any state can end it


def _mean_returns(
    sampler: Sampler, rules: Rules | in_time.Stretch, starts: Index, episodes: int, key: Bits, run: Any = None
) -> tuple[Vector, Vector]:
    """The mean return from each start and its standard error. `run` is the kernel for rules in time."""
    rules = rules._replace(ends=rules.ends.copy(), final=rules.final.astype(np.float64))  # one type for the kernel
    starts = starts.astype(np.int64)
    first, sums, squares = np.zeros((3, len(starts)))
    total, size = len(starts) * episodes, 1
    for begin in range(0, total, RETURNS_PER_BLOCK):
        returns, done = np.empty(min(RETURNS_PER_BLOCK, total - begin)), 0
        while done < len(returns):
            part, started = returns[done : done + size], time.perf_counter()
            blocks = even_blocks(len(part), WORK_PER_THREAD * len(part))
            arguments = sampler.tables, rules, starts, episodes, key, begin + done, LONGEST_EPISODE, part
            if (endless := max(in_parallel((run or _run).compiled, blocks, *arguments))) >= 0:
                raise ModelError(
                    f"an episode from state {sampler.model.states[endless]!r} had not ended after {LONGEST_EPISODE:,} "
                    "steps, and cutting it short would bias the estimate. Use evaluate instead."
                )
            done += len(part)
            if time.perf_counter() - started < SECONDS_PER_CALL:
                size = min(4 * size, RETURNS_PER_BLOCK)
        owners = slice(begin // episodes, (begin + len(returns) - 1) // episodes + 1)
        cuts = np.arange(owners.start, owners.stop) * episodes - begin
        # Sums are taken around each start's first return, so that a large mean cannot swamp the variance.
        first[owners][cuts >= 0] = returns[cuts[cuts >= 0]]
        cuts[0] = 0
        returns -= np.repeat(first[owners], np.diff(cuts, append=len(returns)))
        sums[owners] += np.add.reduceat(returns, cuts)
        squares[owners] += np.add.reduceat(returns**2, cuts)
    if episodes == 1:
        return first, np.full(len(starts), np.inf)
    variance = np.maximum(squares - sums**2 / episodes, 0) / (episodes - 1)
    return first + sums / episodes, np.sqrt(variance / episodes)


@kernel
def _run(
    start: int,
    stop: int,
    tables: Tables,
    rules: Rules,
    starts: Index,
    episodes: int,
    key: Bits,
    skipped: int,
    longest: int,
    returns: Vector,
) -> int:
    """Fill in the returns, many episodes at a time. The result is the start of an episode that would not end, or -1."""
    ends, final, discount, limit, least = rules
    has_roulette = limit < 0 and discount < 1
    weighted = int(min(math.log(ROULETTE_WEIGHT) / np.log(discount), longest)) if has_roulette else longest
    job, state, step, last, pairs = np.empty((5, LANES), np.int64)
    weight, total = np.empty((2, LANES))
    stream, lanes, waiting = np.empty(LANES, np.uint64), 0, start
    while lanes or waiting < stop:
        while lanes < LANES and waiting < stop:
            k, origin = lanes, starts[(skipped + waiting) // episodes]
            job[k], state[k], step[k], weight[k], total[k] = waiting, origin, 0, 1.0, 0.0
            stream[k] = random_bits(random_bits(key, origin), (skipped + waiting) % episodes)
            last[k] = longest if limit < 0 else min(limit, longest)
            if has_roulette:
                # Going on with probability `discount` at a fixed weight has the same mean as discounting for ever.
                last[k] = int(
                    min(weighted + 1 + np.log(uniform(random_bits(stream[k], 0))) / np.log(discount), longest)
                )
            lanes, waiting = lanes + 1, waiting + 1
        for k in range(lanes - 1, -1, -1):
            if step[k] >= last[k] or (step[k] >= least and ends[np.uint64(state[k])]):
                if step[k] == longest:
                    return int(starts[(skipped + job[k]) // episodes])
                returns[job[k]], lanes = total[k] + weight[k] * final[state[k]], lanes - 1
                job[k], state[k], step[k], last[k] = job[lanes], state[lanes], step[lanes], last[lanes]
                weight[k], total[k], stream[k] = weight[lanes], total[lanes], stream[lanes]
        fetch_ahead(tables, lanes, state, step, stream, pairs)
        for lane in range(np.uint64(lanes)):
            _, reward, state[lane] = advance(tables, state[lane], step[lane], stream[lane])
            total[lane] += weight[lane] * reward
            weight[lane] *= discount if step[lane] < weighted else 1.0
            step[lane] += 1
            prefetch(ends, state[lane])
    return -1
