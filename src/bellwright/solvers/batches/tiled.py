"""`Discounted` and `Horizon` for small draws that lie side by side. A draw that is not proven here is solved alone."""

from __future__ import annotations

import math
from functools import lru_cache, partial, singledispatch
from typing import NamedTuple

import numpy as np

from bellwright.certify.tiled import Proven, Terms, prove_discounted, prove_horizon
from bellwright.linear.tiled import iterate_policies, work_space
from bellwright.model import Discounted, Horizon, Objective, Policy, PolicyLike, Schedule
from bellwright.model.batch import Batch, tiled_entries
from bellwright.model.discounts import LARGEST_WEIGHT
from bellwright.model.schedule import schedule_for
from bellwright.model.tiles import Tiles, Untiled, deterministic, stretches
from bellwright.operators.cpu.tiled import TiledRows, back_up_steps, tiled_rows
from bellwright.operators.protocol import row_rounding
from bellwright.runtime.arrays import Index, Mask, Vector, frozen
from bellwright.runtime.lanes import LANE_COST, alike, empty_tiles, tile_count, untiled
from bellwright.runtime.threads import even_blocks, in_parallel
from bellwright.solvers.process import zero_value_states

ELIMINATED_STATES = 300  # beyond this, the factors of a tile fall out of the caches, and iteration is quicker
MOST_SWEEPS = 8  # between two policies: more seldom save an elimination
LONGEST_HORIZON = 20_000  # steps: beyond this, a single solve's leap over those that have settled saves more
TILE_WORK = 500_000_000  # steps times entries: one tile of more would hold up a limit or Ctrl-C for a second
PROOF_COST = 20  # of one draw's bounds, in entries of a sweep


class Task(NamedTuple):
    """One chunk, and where its results go."""

    batch: Batch
    is_evaluation: bool
    policy: PolicyLike
    tol: float | None
    proven: Proven


def solve_tiled(objective: Objective, task: Task) -> Index | None:
    """Prove what can be, and give the pairs that are chosen first, by draw and state, or by state alone."""
    try:
        return _solved(objective, task)
    except Untiled:
        return None


@singledispatch
def _solved(objective: Objective, task: Task) -> Index:
    raise Untiled


@_solved.register
def _discounted(objective: Discounted, task: Task) -> Index:
    batch, model = task.batch, task.batch.outline
    if model.n_states > ELIMINATED_STATES or (tiles := batch.tiles(0)) is None:
        raise Untiled
    given = deterministic(Policy.of(model, task.policy)) if task.is_evaluation else None
    sign, size, pattern = objective.sign(model), model.n_states, tiles.pattern
    rows, rewards = tiled_rows(tiles, given), _maximised(tiles, objective, sign)
    values, image, choice = (empty_tiles(tile_count(len(batch)), size) for _ in range(3))
    rounding = row_rounding(pattern.longest_row, pattern.row_error, objective.step_discount)
    terms = Terms(objective.step_discount, rounding, _worthless(tiles, rewards, given), sign, float(task.tol or 0))
    entries, elimination = len(rows.successors), size**3 // 3
    chooses = given is None and model.has_choices
    sweeps = min(1 + elimination // entries, MOST_SWEEPS) if chooses else 0
    work = LANE_COST * len(values) * (elimination + (sweeps + 2) * entries) * (3 if chooses else 1)
    iterate, prove = iterate_policies.for_work(work // LANE_COST), prove_discounted.for_work(_proof_work(task))
    discounts = frozen(np.full((1, 1), objective.step_discount))

    def solve(start: int, stop: int) -> None:
        iterate(start, stop, rows, rewards, discounts, sweeps, values, image, choice, *work_space(size))
        prove(start, stop, terms, rewards, values, image, task.proven)

    in_parallel(solve, even_blocks(len(values), work + _proof_work(task)))
    return _chosen(choice, len(batch)) if chooses else rows.first


@_solved.register
def _horizon(objective: Horizon, task: Task) -> Index:
    batch, model, decisions = task.batch, task.batch.outline, objective.n_decisions
    entries = tiled_entries(model.at(0))
    if not (entries and 0 < decisions <= min(LONGEST_HORIZON, TILE_WORK // entries)):
        raise Untiled
    every, sign, last = np.arange(decisions), objective.sign(model), objective.last_values(model)
    weights, discounts = frozen(np.column_stack(objective.weights(every))), frozen(objective.discounts(model, every))
    largest = float(discounts.max())
    if largest > 1 and decisions * math.log(largest) > math.log(LARGEST_WEIGHT):
        raise Untiled
    n_tiles, size = tile_count(len(batch)), model.n_states
    values, choice = alike(sign * last + 0.0, n_tiles), empty_tiles(n_tiles, size)
    extremes = alike(np.array([(sign * last).min(), (sign * last).max(), np.inf, -np.inf]), n_tiles)
    longest_row, row_error, is_terminal = 1, 0.0, np.ones(size, np.bool_)
    back_up = back_up_steps.for_work(n_tiles * decisions * (entries + 3 * size))

    earned = lru_cache(maxsize=2)(partial(_maximised, objective=objective, sign=sign))
    is_counted = decisions != objective.steps

    def induce(start: int, stop: int, rows: TiledRows, rewards: Vector, earlier: Vector, times: slice) -> None:
        room = empty_tiles(3, size), empty_tiles(1, rewards.shape[1])
        back_up(start, stop, rows, rewards, earlier, weights[times], discounts[times], values, choice, extremes, *room)

    options = {"at_end": is_counted, "with_earlier": is_counted, "is_backwards": True}
    for times, tiles, earlier, rule in stretches(batch, objective.steps, _schedule(objective, task), **options):
        rows = tiled_rows(tiles, rule, is_still=times.start == objective.steps)
        is_terminal &= tiles.like.terminal
        longest_row, row_error = max(longest_row, tiles.pattern.longest_row), max(row_error, tiles.pattern.row_error)
        work = LANE_COST * n_tiles * (times.stop - times.start) * len(rows.successors)
        in_parallel(induce, even_blocks(n_tiles, work), rows, earned(tiles), earned(earlier), times)
    is_zero = frozen(is_terminal & (last == 0))
    terms = Terms(largest, row_rounding(longest_row, row_error, largest), is_zero, sign, float(task.tol or 0))
    proof = terms, decisions, is_counted, values, extremes, task.proven
    in_parallel(prove_horizon.for_work(_proof_work(task)), even_blocks(n_tiles, _proof_work(task)), *proof)
    return _chosen(choice, len(batch)) if model.at(0).has_choices else model.dynamics.first_pair[:-1]


def _schedule(objective: Horizon, task: Task) -> Schedule | None:
    """The rules to follow, unless the best are wanted or there is nothing to choose."""
    model, policy, steps = task.batch.outline, task.policy, objective.steps
    if not task.is_evaluation or (policy is None and not model.has_choices):
        return None
    if isinstance(policy, Schedule) and len(policy.steps) not in (steps, objective.n_decisions):
        raise Untiled  # a draw alone says what is wrong
    return schedule_for(model, policy, steps, at_end=objective.n_decisions != steps)


def _maximised(tiles: Tiles, objective: Discounted | Horizon, sign: float) -> Vector:
    rewards = tiles.earned(objective.reward)
    return frozen(np.ascontiguousarray(rewards if sign > 0 else 0.0 - rewards))


def _worthless(tiles: Tiles, rewards: Vector, given: Policy | None) -> Mask:
    """The states from which no draw can reach a reward."""
    earns = rewards[0, :, 0] != 0
    earns[~earns] = rewards[:, ~earns].any(axis=(0, 2))
    if given is None:
        return frozen(zero_value_states(tiles.pattern, earns.astype(np.float64)))
    return frozen(zero_value_states(tiles.pattern.select(given.choice), earns[given.choice].astype(np.float64)))


def _chosen(choice: Vector, count: int) -> Index:
    return untiled(choice, count).astype(np.intp)


def _proof_work(task: Task) -> int:
    return task.proven.values.size + PROOF_COST * len(task.batch)
