"""A cohort in every draw of a batch: side by side where that can be, and otherwise one draw at a time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bellwright.certify.cohorts import Amounts, Drift, running_totals
from bellwright.chains.cohorts import Cohort, check_shares, discounts_by_reward
from bellwright.display.text import TextTable, counted, html_paragraph
from bellwright.model import Horizon, Labels, Model, ModelError, PolicyLike
from bellwright.model.batch import Batch, ByDraw, as_draws, chunks
from bellwright.model.counting import counting_weights
from bellwright.model.errors import placed
from bellwright.model.labels import unused_label
from bellwright.model.schedule import schedule_for
from bellwright.model.tiles import Stretch, Untiled, stretches, tiled
from bellwright.operators.cpu.tiled import move_on, tiled_rows
from bellwright.runtime.arrays import Index, Vector, frozen
from bellwright.runtime.lanes import LANE_COST, LANES, alike, empty_tiles, tile_count
from bellwright.runtime.rounding import padded, roundings
from bellwright.runtime.threads import even_blocks, in_batches, in_parallel

if TYPE_CHECKING:
    import pandas as pd

SUMMED_AT_ONCE = 30_000  # draws times steps: more would fall out of the cache, and fewer take more calls


@dataclass(frozen=True, eq=False, repr=False)
class BatchCohort(ByDraw[Cohort]):
    """A cohort in every draw of a batch. It has what a `Cohort` has, with the draw as the first axis of each array.

    So it has `shares[draw, step, state]`, with `lower`, `upper` and `counts`, and `rewards[name][draw, step]` and
    `totals[name][draw, step]`, with `reward_bounds` and `total_bounds`. `result[draw]` is one draw as a `Cohort`.
    """

    _all: Cohort  # with the first draw's model
    _models: Batch | None

    @property
    def states(self) -> Labels:
        return self._all.states

    @property
    def size(self) -> float:
        return self._all.size

    @property
    def times(self) -> Vector | None:
        return self._all.times

    @property
    def shares(self) -> Vector:
        return self._all.shares

    @property
    def lower(self) -> Vector:
        return self._all.lower

    @property
    def upper(self) -> Vector:
        return self._all.upper

    @property
    def counts(self) -> Vector:
        return self._all.counts

    @property
    def rewards(self) -> dict[str, Vector]:
        return self._all.rewards

    @property
    def totals(self) -> dict[str, Vector]:
        return self._all.totals

    @property
    def reward_bounds(self) -> dict[str, tuple[Vector, Vector]]:
        return self._all.reward_bounds

    @property
    def total_bounds(self) -> dict[str, tuple[Vector, Vector]]:
        return self._all.total_bounds

    def grouped(self, by: Any = None) -> BatchCohort:
        """The same with groups in place of the states, as for a `Cohort`."""
        return replace(self, _all=self._all.grouped(by))

    def table(self) -> pd.DataFrame:
        """A DataFrame with a row for each draw and step: the `counts`, and each reward with its running total."""
        import pandas as pd

        shape, by_step = self.shares.shape[:2], self._all.columns()
        columns: dict[Hashable, Any] = {unused_label("draw", by_step): np.arange(len(self))[:, None], **by_step}
        return pd.DataFrame({name: np.broadcast_to(column, shape).ravel() for name, column in columns.items()})

    def __len__(self) -> int:
        return len(self.shares)

    def _draw(self, draw: int) -> Cohort:
        if self._models is None:
            raise ModelError("the models of a generator are not kept. Pass a list, or read shares[draw].")
        model, every = self._models.model(draw), self._all
        states = model.states if every.states is every.model.states else every.states
        rewards, totals = (
            {name: Amounts(values[draw], errors[draw]) for name, (values, errors) in named.items()}
            for named in every.amounts
        )
        return Cohort(model, states, self.size, self.shares[draw], every.drift, rewards, totals, times=every.times)

    def _means(self) -> tuple[str, TextTable]:
        means = {name: one.mean(axis=0) if one.ndim > 1 else one for name, one in self._all.columns().items()}
        return f"The mean of {counted(len(self), 'draw')}:", TextTable.of(means)

    def __repr__(self) -> str:
        return "\n".join(map(str, self._means()))

    def _repr_html_(self) -> str:
        heading, table = self._means()
        return html_paragraph([heading]) + table.html()


class _Piece(NamedTuple):
    """Some draws. What they earn takes many passes over the steps, and so is put off."""

    shares: Vector
    drift: Drift
    earned: Callable[[str], Iterator[tuple[Amounts, Amounts]]]  # a reward and its totals, some draws at a time


class _Earnings:
    """The rewards and the totals of all draws, each worked out when it is first read."""

    def __init__(self, pieces: list[_Piece], names: list[str]) -> None:
        self._earned, self.names = [piece.earned for piece in pieces], names

    @cached_property
    def both(self) -> dict[str, list[Amounts]]:
        def joined(name: str) -> list[Amounts]:
            blocks = [block for earned in self._earned for block in earned(name)]
            parts = (zip(*kind, strict=True) for kind in zip(*blocks, strict=True))
            return [Amounts(frozen(np.concatenate(values)), np.concatenate(errors)) for values, errors in parts]

        both = {name: joined(name) for name in self.names}
        self._earned = []
        return both


@dataclass(frozen=True, eq=False)
class _ByName(Mapping[str, Amounts]):
    earnings: _Earnings
    which: int

    def __getitem__(self, name: str) -> Amounts:
        return self.earnings.both[name][self.which]

    def __iter__(self) -> Iterator[str]:
        return iter(self.earnings.names)

    def __len__(self) -> int:
        return len(self.earnings.names)

    def __reduce__(self) -> tuple[Any, ...]:
        """The functions that would work it out cannot be pickled."""
        return dict, (dict(self),)


class Following(NamedTuple):
    """A call of `cohort`, but for its model."""

    single: Callable[[Model], Cohort]
    steps: int
    policy: PolicyLike
    has_own_start: bool
    discount: Any
    counting: str

    def of(self, models: Any) -> BatchCohort:
        draws, pieces, done, first = as_draws(models), list[_Piece](), 0, None
        for chunk in chunks(draws, Horizon(self.steps)):
            check_shares(
                self.steps, chunk.outline.n_states, len(draws) if isinstance(draws, Batch) else done + len(chunk)
            )
            # One draw alone checks the arguments, and shows how they were read.
            sample = self._alone(chunk.model(0), done, first)
            first = sample if first is None else first
            try:
                pieces.append(self._side_by_side(chunk, sample))
            except Untiled:
                others = (self._alone(chunk.model(draw), done + draw, first) for draw in range(1, len(chunk)))
                pieces += map(_piece_of, chain([sample], others))
            done += len(chunk)
        assert first is not None
        shares = pieces[0].shares if len(pieces) == 1 else np.concatenate([piece.shares for piece in pieces])
        relative, underflow = zip(*(piece.drift for piece in pieces), strict=True)
        drift, earnings = Drift(np.max(relative, axis=0), max(underflow)), _Earnings(pieces, list(first.model.rewards))
        rewards, totals = _ByName(earnings, 0), _ByName(earnings, 1)
        every = replace(first, shares=frozen(shares), drift=drift, _rewards=rewards, _totals=totals)
        return BatchCohort(every, draws if isinstance(draws, Batch) else None)

    def _alone(self, model: Model, draw: int, first: Cohort | None) -> Cohort:
        if first is not None and model.rewards.keys() != first.model.rewards.keys():
            ours, theirs = Labels(model.rewards), Labels(first.model.rewards)
            raise ModelError(f"draw {draw} has the rewards {ours}, but draw 0 has {theirs}. All need the same ones.")
        if first is not None and model.time != first.model.time:
            raise ModelError(f"draw {draw} has {model.time}, but draw 0 has {first.model.time}. All need the same.")
        try:
            return self.single(model)
        except ModelError as error:
            raise placed(f"draw {draw}: ", error) from None

    def _side_by_side(self, batch: Batch, sample: Cohort) -> _Piece:
        model, steps, names = batch.outline, self.steps, list(sample.model.rewards)
        if not steps or sample.times is not None:
            raise Untiled
        if (starts := sample.shares[:1] if self.has_own_start else batch.starts()) is None:
            raise Untiled
        n_tiles, size = tile_count(len(batch)), model.n_states
        schedule = schedule_for(model, self.policy, steps, at_end=True) if model.has_choices else None
        with_earlier = self.counting != "start" and len(batch.turns(steps + 1)) > 1
        now = alike(starts[0], n_tiles) if len(starts) == 1 else tiled(starts)[0]
        shares = np.empty((len(batch), steps + 1, size))
        # By reward, for its own step and any one before: the sum, and the sum of the sizes, by draw and time.
        sums = np.empty((len(names), 1 + with_earlier, 2, len(batch), steps + 1))
        errors, largest = np.full(steps + 1, roundings(size + 1)), dict.fromkeys(names, 0.0)
        for stretch in stretches(batch, steps, schedule, at_end=True, with_earlier=with_earlier):
            rows, pattern = tiled_rows(stretch.tiles, stretch.rule), stretch.tiles.pattern
            rewards = _rewards_taken(stretch, rows.first, names, with_earlier, largest)
            times, flat = stretch.times, sums.reshape(-1, *sums.shape[3:])
            work = LANE_COST * n_tiles * (times.stop - times.start) * (len(rows.successors) + size * (1 + len(flat)))
            moved = rows, rewards, times.start, times.stop, now, shares, flat
            in_parallel(
                partial(_move_on, move_on.for_work(work // LANE_COST), size), even_blocks(n_tiles, work), *moved
            )
            arrivals = int(np.bincount(rows.successors).max())
            errors[times.start + 1 : times.stop + 1] = roundings(arrivals + 1) + padded(pattern.row_error)
        drift, weights = Drift.of(errors, may_underflow=True), counting_weights(self.counting, steps)
        discounts, count = discounts_by_reward(model, steps, self.discount), len(batch)

        def earned(name: str) -> Iterator[tuple[Amounts, Amounts]]:
            def block(start: int, stop: int) -> tuple[Amounts, Amounts]:
                amounts = partial(drift.amounts, terms=size + 2, largest=largest[name], scale=sample.size)
                both = [amounts(*one) for one in sums[names.index(name), :, :, start:stop]]
                return both[0], running_totals(both[0], both[-1], weights, discounts[name])

            return in_batches(block, count, max(SUMMED_AT_ONCE // (steps + 1), 1))

        return _Piece(shares, drift, earned)


def _move_on(kernel: Callable[..., None], size: int, start: int, stop: int, *arguments: Any) -> None:
    kernel(start, stop, *arguments, empty_tiles(2, size))


def _rewards_taken(
    stretch: Stretch, pairs: Index, names: list[str], with_earlier: bool, largest: dict[str, float]
) -> Vector:
    """The rewards of these pairs, one reward after another, in tiles. It raises each one's `largest` to its size."""
    taken = [np.zeros((1, 0, LANES))]
    for name in names:
        for tiles in (stretch.tiles, stretch.earlier)[: 1 + with_earlier]:
            taken.append(tiles.rewards[name].per_pair[:, pairs])
            largest[name] = max(largest[name], float(taken[-1].max()), -float(taken[-1].min()))
    n_tiles = max(map(len, taken))
    return np.ascontiguousarray(
        np.concatenate([np.broadcast_to(one, (n_tiles, *one.shape[1:])) for one in taken], axis=1)
    )


def _piece_of(one: Cohort) -> _Piece:
    rewards, totals = (
        {name: Amounts(values[None], errors[None]) for name, (values, errors) in named.items()} for named in one.amounts
    )
    return _Piece(one.shares[None], one.drift, lambda name: iter([(rewards[name], totals[name])]))
