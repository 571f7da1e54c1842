"""Small models with the same pairs, side by side: each draw on a lane of its own."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bellwright.model.batch import TILED_ENTRIES, Batch, tiled_entries
from bellwright.model.dynamics import Dynamics, Rows
from bellwright.model.model import Model
from bellwright.model.policy import Policy
from bellwright.model.rewards import Reward, RewardLike, weighted_sum
from bellwright.model.schedule import Schedule
from bellwright.model.validate import survey_rows
from bellwright.runtime.arrays import Index, Vector, frozen, offsets_of, owners
from bellwright.runtime.jit import kernel
from bellwright.runtime.lanes import (
    LANES,
    alike,
    empty_tiles,
    filled,
    larger,
    load,
    magnitude,
    smaller,
    store,
    tile_count,
)
from bellwright.runtime.threads import even_blocks, in_parallel

NO_ROWS = frozen(np.zeros(1, np.int32))


@dataclass(frozen=True, eq=False, repr=False)
class Tiles(Batch):
    """Every array of numbers is tiled, and has one tile only if all draws share it. Spare lanes repeat a draw."""

    like: Model  # has the labels and the pairs of every draw
    n_draws: int
    pattern: Dynamics  # a row for each pair, with an entry wherever some draw has one; its probabilities mean nothing
    probabilities: Vector  # for those entries
    rewards: Mapping[str, Reward]
    start: Vector | None  # not tiled: a row for each draw, or one for all

    def __len__(self) -> int:
        return self.n_draws

    @property
    def outline(self) -> Model:
        return self.like

    def model(self, draw: int) -> Model:
        def own(tiles: Vector) -> Vector:
            return tiles[min(draw // LANES, len(tiles) - 1), :, draw % LANES].copy()

        (offsets, successors, _), probabilities = self.pattern.rows, own(self.probabilities)
        kept = probabilities > 0
        rows = Rows.of(offsets_of(kept.view(np.int8))[offsets], successors[kept], probabilities[kept])
        survey = survey_rows(rows, self.like.n_states)
        rewards = {
            name: Reward(
                frozen(own(r.per_pair)), None if r.per_entry is None else frozen(own(r.per_entry)[kept]), r.is_cost
            )
            for name, r in self.rewards.items()
        }
        dynamics = Dynamics(self.pattern.first_pair, rows, None, survey.longest_row, survey.row_miss)
        start = None if self.start is None else self.start[min(draw, len(self.start) - 1)]
        return replace(self.like, dynamics=dynamics, rewards=rewards, start=start)

    def part(self, start: int, stop: int) -> Tiles:
        def own(tiles: Vector) -> Vector:
            return tiles if len(tiles) == 1 else tiles[start // LANES : tile_count(stop)]

        rewards = {
            name: Reward(own(r.per_pair), None if r.per_entry is None else own(r.per_entry), r.is_cost)
            for name, r in self.rewards.items()
        }
        starts = self.start if self.start is None or len(self.start) == 1 else self.start[start:stop]
        return Tiles(self.like, stop - start, self.pattern, own(self.probabilities), rewards, starts)

    def tiles(self, step: int) -> Tiles:
        return self

    def starts(self) -> Vector | None:
        return self.start

    def earned(self, which: RewardLike) -> Vector:
        """For each pair, the reward that an objective's `reward=` names, summed just as each draw's model does."""
        own = self.like.reward(which)
        if isinstance(which, Mapping):
            means = {name: replace(reward, per_entry=None) for name, reward in self.rewards.items()}
            return weighted_sum(means, which, self.pattern.rows).per_pair
        return frozen(alike(own.per_pair)) if which == 1 else self.rewards[self.like.reward_name(which)].per_pair


class Untiled(Exception):
    """These draws cannot be taken side by side, and are left to be taken one by one."""


class Stretch(NamedTuple):
    """Consecutive times that have the same models and the same rule."""

    times: slice
    tiles: Tiles
    earlier: Tiles  # those of the step before, if that was asked for
    rule: Policy | None


def stretches(
    batch: Batch, steps: int, schedule: Schedule | None, *, at_end: bool, with_earlier: bool, is_backwards: bool = False
) -> Iterator[Stretch]:
    """Those that cover the steps, with one more for the time `at_end`. Each has the pairs of the batch's outline."""
    turns = batch.turns(steps + at_end)
    cuts = {*turns, *(() if schedule is None else schedule.turns()), steps, steps + at_end}
    spans = list(pairwise(sorted(cuts | {turn + 1 for turn in turns if turn and with_earlier})))

    @lru_cache(maxsize=2)
    def of_turn(turn: int) -> Tiles:
        if (tiles := batch.tiles(turns[turn])) is None:
            raise Untiled
        return tiles

    for start, stop in reversed(spans) if is_backwards else spans:
        tiles = of_turn(bisect_right(turns, start) - 1)
        earlier = of_turn(bisect_right(turns, start - 1) - 1) if with_earlier and start else tiles
        like, has_choices = tiles.like, tiles.like.has_choices or earlier.like.has_choices
        others = batch.outline.at(start), earlier.like if has_choices else like
        if not all(like is other or like.has_same_pairs(other) for other in others):
            raise Untiled
        yield Stretch(
            slice(start, stop), tiles, earlier, None if schedule is None else deterministic(schedule.at(start))
        )


def deterministic(policy: Policy) -> Policy:
    """A stochastic policy's rows would have to be mixed for each draw."""
    if policy.weights is not None:
        raise Untiled
    return policy


def pattern_of(first_pair: Index, offsets: Index, successors: Index, row_miss: float) -> Dynamics:
    rows = Rows.of(offsets, successors, np.ones(len(successors)))
    return Dynamics(first_pair, rows, None, int(np.diff(offsets).max()), row_miss)


def tiled(
    numbers: Vector, places: Index | None = None, rest: float = 0.0, rows: Index = NO_ROWS
) -> tuple[Vector, Vector]:
    """`numbers[draw, places]` in tiles, with `rest` for the place -1.

    Given the offsets of `rows`, the second array has two items for each draw: the most by which a row misses 1, which
    is NaN if one is not finite, and the least entry.
    """
    places = np.arange(numbers.shape[1]) if places is None else places
    tiles, survey = (empty_tiles(tile_count(len(numbers)), items) for items in (len(places), 2))
    given = frozen(np.ascontiguousarray(numbers)), frozen(places.astype(np.int64)), rest, frozen(rows.astype(np.int32))
    in_parallel(_tile.for_work(tiles.size), even_blocks(len(tiles), 2 * tiles.size), *given, tiles, survey)
    return tiles, survey


def side_by_side(models: Sequence[Model]) -> Tiles | None:
    """These models in tiles, for their expected rewards, unless they are large or differ in more than numbers."""
    first = models[0]
    if not all(map(tiled_entries, models)) or any(model.actions != first.actions for model in models):
        return None
    if len(set(map(_shape_of, models))) > 1:
        return None
    if (joined := _on_one_pattern([model.dynamics.pair_rows() for model in models], first.n_states)) is None:
        return None
    offsets, successors, probabilities = joined
    miss = max(model.dynamics.row_miss for model in models)
    rewards = {
        name: Reward(frozen(tiled(np.array([model.rewards[name].per_pair for model in models]))[0]), None, r.is_cost)
        for name, r in first.rewards.items()
    }
    pattern = pattern_of(first.dynamics.first_pair, offsets, successors, miss)
    return Tiles(first, len(models), pattern, frozen(tiled(probabilities)[0]), rewards, None)


def _shape_of(model: Model) -> tuple[object, ...]:
    kinds = [(name, reward.is_cost) for name, reward in model.rewards.items()]
    return model.dynamics.first_pair.tobytes(), model.pair_action.tobytes(), model.terminal.tobytes(), *kinds


def _on_one_pattern(each: list[Rows], n_states: int) -> tuple[Index, Index, Vector] | None:
    """Offsets and successors that serve all of these, and a row of probabilities for each."""
    if len({(rows.offsets.tobytes(), rows.successors.tobytes()) for rows in each}) == 1:
        return each[0].offsets, each[0].successors, np.array([rows.probabilities for rows in each])
    keys = np.concatenate([owners(rows.offsets) * np.int64(n_states) + rows.successors for rows in each])
    places, entry = np.unique(keys, return_inverse=True)
    if len(places) > min(TILED_ENTRIES, LANES * len(keys) // len(each)):  # mostly zeros, then
        return None
    probabilities = np.zeros((len(each), len(places)))
    draw = np.repeat(np.arange(len(each)), [len(rows.successors) for rows in each])
    probabilities[draw, entry] = np.concatenate([rows.probabilities for rows in each])
    if np.count_nonzero(probabilities) < len(keys):  # a row names a successor twice, and their sum would be rounded
        return None
    return offsets_of(np.bincount(places // n_states)), places % n_states, probabilities


@kernel
def _tile(
    start: int, stop: int, numbers: Vector, places: Index, rest: float, rows: Index, tiles: Vector, survey: Vector
) -> None:
    for tile in range(start, stop):
        first, last = tile * LANES, len(numbers) - 1
        for item in range(len(places)):
            if places[item] < 0:
                store(tiles, tile, item, filled(rest))
                continue
            place = np.uint64(places[item])
            for lane in range(LANES):
                tiles[np.uint64(tile), np.uint64(item), lane] = numbers[np.uint64(min(first + lane, last)), place]
        if len(rows) == 1:
            continue
        miss = least = poison = filled(0.0)
        for row in range(len(rows) - 1):
            total = filled(0.0)
            for item in range(rows[row], rows[row + 1]):
                entry = load(tiles, tile, item)
                total, least = total + entry, smaller(least, entry)
            miss, poison = larger(miss, magnitude(total - filled(1.0))), poison + (total - total)
        store(survey, tile, 0, miss + poison)
        store(survey, tile, 1, least)
