"""A batch from arrays with a `draw` axis.

The first draw is read as a single model is, which settles the labels and the pairs. Small dense draws are then checked
side by side, and any that fails is read singly too, for its message.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bellwright.display.text import counted
from bellwright.model import Labels, Model, ModelError, Reward, Rows
from bellwright.model.assemble import NOTED_MISS, clean_miss
from bellwright.model.batch import TILED_ENTRIES, Batch, Listed, tiled_entries
from bellwright.model.diagnose import are_transposed
from bellwright.model.errors import placed
from bellwright.model.inputs import as_floats, is_array, is_frame, is_keyed, is_sparse, on_host
from bellwright.model.layout import SQUARE, Layout, joined, named, of_pairs, places_of
from bellwright.model.per_state import distribution_over
from bellwright.model.stack import Axes, Stack, parse_axes
from bellwright.model.sums import NEGATIVE_ROUNDING, ROUNDING_MISS, unexplained_misses
from bellwright.model.tiles import Tiles, Untiled, pattern_of, tiled
from bellwright.model.validate import are_finite
from bellwright.runtime.arrays import Index, Mask, Vector, frozen, offsets_of, owners, positions
from bellwright.runtime.jit import kernel
from bellwright.runtime.lanes import LANES, alike, untiled
from bellwright.runtime.rounding import SMALLEST_FLOAT, roundings
from bellwright.runtime.threads import even_blocks, in_parallel

TIDIED_AT_ONCE = 500_000  # entries: more would take more memory, and fewer more calls
NEARLY_FULL = 0.8  # of the entries: with more, leaving out the zeros saves less than looking for them costs


class Input(NamedTuple):
    """An array as it was given."""

    what: str
    given: Any
    draws: int | None  # None if all share it

    def at(self, draw: int) -> Any:
        if self.draws is None:
            return self.given
        if isinstance(self.given, Mapping):
            return {action: matrices[draw] for action, matrices in self.given.items()}
        return self.given[draw]

    @property
    def is_tileable(self) -> bool:
        return self.draws is None or isinstance(self.given, np.ndarray)


def from_draws(
    read: Callable[..., Any],
    shared: dict[str, Any],
    P: Any,
    R: Any,
    costs: Any,
    start: Any,
    *,
    axes: str,
    normalize: bool,
) -> Batch:
    """`read` makes a single model, as `from_arrays` does, with the options that are `shared` by all draws."""
    shared = {name: list(given) if isinstance(given, Iterator) else given for name, given in shared.items()}
    single = partial(read, **shared, normalize=normalize)
    order = _axes_of_a_draw(axes)
    if isinstance(P, Mapping) and order[0] != "action":
        raise ModelError('a dict of matrices by action needs axes="draw,action,state,next".')
    probabilities, shape = _probabilities(P, order)
    size, named_costs = dict(zip(order, shape, strict=True)), named(costs, "cost")
    layout = Layout(Labels(size["state"]), Labels(size.get("action", 0), "action"), order)
    given = joined(named(R, "reward"), named_costs)
    readings = {name: _readings(reward, f"the {name}", layout) for name, reward in given.items()}
    starts = _starts(start)
    count = _count([probabilities, starts, *(one[0] for one in readings.values() if len(one) == 1)])
    rewards = {name: _chosen(one, count) for name, one in readings.items()}
    arrays = Arrays(single, order, probabilities, rewards, set(named_costs), starts, count or 1, normalize)
    return arrays.side_by_side() or arrays.one_by_one()


def _axes_of_a_draw(axes: str) -> Axes:
    first, *others = re.findall(r"[a-z]+", re.sub(r"next[ _]state", "next", str(axes).lower()))
    if first != "draw" or not (tuple(others) == SQUARE or sorted(others) == ["action", "next", "state"]):
        raise ModelError(
            f'axes must start with draw, as in "draw,state,next" or "draw,state,action,next", not {axes!r}. '
            "numpy.moveaxis puts an axis first."
        )
    return SQUARE if len(others) == 2 else parse_axes(",".join(others))


def _dense_if_plain(given: Any, what: str) -> tuple[Any, tuple[int, ...]]:
    """One array of floats, unless the parts are sparse or labelled. And its shape."""
    given = part = on_host(given)
    lengths, is_plain = list[int](), True
    while isinstance(part, list | tuple | Mapping) and len(part):
        lengths.append(len(part))
        is_plain &= not isinstance(part, Mapping)
        part = on_host(next(iter(part.values() if isinstance(part, Mapping) else part)))
    if is_plain and not (is_sparse(part) or is_frame(part) or is_keyed(part)):
        given = as_floats(given, what)
        return given, given.shape
    return given, (*lengths, *getattr(part, "shape", ()))


def _drawn(what: str, given: Any, draws: int) -> Input:
    if not draws:
        raise ModelError(f"{what} has no draws, and a batch needs one at least.")
    drawn = Input(what, given, draws)
    return drawn if draws > 1 else Input(what, drawn.at(0), None)


def _probabilities(P: Any, order: Axes) -> tuple[Input, tuple[int, ...]]:
    """With the shape of one draw."""
    P, shape = _dense_if_plain(P, "P")
    if len(shape) == len(order):
        return Input("P", P, None), shape
    if len(shape) != len(order) + 1:
        raise ModelError(f"P has shape {shape}, but needs the axes draw,{','.join(order)}, or all but the first.")
    if not isinstance(P, Mapping):
        return _drawn("P", P, shape[0]), shape[1:]
    if len(counts := {len(matrices) for matrices in P.values()}) > 1:
        raise ModelError(f"the actions of P have {min(counts):,} to {max(counts):,} draws. All need as many.")
    return _drawn("P", P, shape[1]), (shape[0], *shape[2:])


def _readings(given: Any, what: str, layout: Layout) -> list[Input]:
    """What a reward's shape allows: that it has a draw axis, that it is shared, or both."""

    def fits(array: Any) -> bool:
        try:
            layout.rewards(array, what)
        except ModelError:
            return False
        return True

    given, shape = _dense_if_plain(given, what)
    shared = Input(what, given, None)
    if not isinstance(given, np.ndarray):
        has_axis = isinstance(given, list | tuple) and len(shape) > len(layout.axes or ())
        return [_drawn(what, given, len(given)) if has_axis else shared]
    if len(shape) < 2:
        return [shared]
    drawn = given[..., 0] if len(shape) > 2 and shape[-1] == 1 else given
    readings = [_drawn(what, drawn, len(drawn))] if not len(drawn) or fits(drawn[0]) else []
    if len(shape) <= len(layout.axes or ()) and fits(given):
        return [*readings, shared] if len(given) > 1 else [shared]
    if not readings:
        forms = f"({len(layout.states)},) by state" + (
            f", {len(layout.states), len(layout.actions)} by state and action" if layout.actions else ""
        )
        raise ModelError(
            f"{what} has shape {shape}, but needs {forms} or that of one draw of P by transition, "
            "after the draw axis if it has one."
        )
    return readings


def _starts(start: Any) -> Input:
    start = on_host(start)
    if isinstance(start, list) or is_array(start):
        first = next(iter(start), None) if isinstance(start, list) or start.ndim else None
        if isinstance(first, list) or (is_array(first) and np.ndim(on_host(first)) > 0):
            return _drawn("the start", as_floats(start, "the start"), len(start))
    return Input("the start", start, None)


def _count(inputs: list[Input]) -> int | None:
    drawn = [one for one in inputs if one.draws is not None]
    for one in drawn:
        if one.draws != drawn[0].draws:
            raise ModelError(f"{one.what} has {one.draws:,} draws, but {drawn[0].what} has {drawn[0].draws:,}.")
    return drawn[0].draws if drawn else None


def _chosen(readings: list[Input], count: int | None) -> Input:
    first, last = readings[0], readings[-1]
    if first is not last and count in (None, first.draws):
        raise ModelError(
            f"{last.what} has shape {last.given.shape}, which does not tell whether its first axis is the draw.\n"
            "If it is, add a last axis, as in R[..., None]. If all draws share it, add a first one, as in R[None]."
        )
    return last


@dataclass
class Arrays:
    """All that was given for a batch."""

    single: Callable[..., Model]
    order: Axes
    probabilities: Input
    rewards: dict[str, Input]
    costs: set[str]
    start: Input
    count: int
    normalize: bool

    def __post_init__(self) -> None:
        self.first = self.model(0)

    def model(self, draw: int) -> Model:
        axes = None if self.order == SQUARE else ",".join(self.order)
        R, costs = self._rewards_of(draw)
        try:
            return self.single(self.probabilities.at(draw), R, costs=costs, start=self.start.at(draw), axes=axes)
        except ModelError as error:
            raise placed(f"draw {draw}: ", error) from None

    def one_by_one(self) -> Batch:
        """Each draw shares all that it can with the first."""
        make = self.model
        if self.first.time == "steps":
            has_same_rows = self.probabilities.draws is None and self._has_same_pairs()
            make = self._with_own_rewards if has_same_rows else self._with_own_numbers
        return Listed((self.first, *map(make, range(1, self.count))))

    def side_by_side(self) -> Tiles | None:
        if not (self.probabilities.is_tileable and tiled_entries(self.first) and self._has_same_pairs()):
            return None
        try:
            offsets, successors, probabilities, miss, notes = self._tiled_rows()
            pattern = pattern_of(self.first.dynamics.first_pair, offsets, successors, miss)
            rewards = {name: self._tiled_reward(name, pattern.rows, probabilities) for name in self.rewards}
        except Untiled:
            return None
        return Tiles(replace(self.first, notes=notes), self.count, pattern, probabilities, rewards, self._all_starts())

    def _rewards_of(self, draw: int) -> tuple[dict[str, Any], dict[str, Any]]:
        """The rewards and the costs by name, with no bare number among them, which would make the names states."""
        given = {name: one.at(draw) for name, one in self.rewards.items()}
        return {n: r for n, r in given.items() if n not in self.costs}, {n: given[n] for n in given if n in self.costs}

    def _has_same_pairs(self) -> bool:
        """Whether the rewards are plain arrays that leave out the same actions in every draw."""
        if not all(one.is_tileable for one in self.rewards.values()):
            return False
        drawn = [one.given for one in self.rewards.values() if one.draws and self.order != SQUARE]
        barred = [array == infinity for array in drawn if np.isinf(array).any() for infinity in (np.inf, -np.inf)]
        return all((mask == mask[0]).all() for mask in barred)

    def _with_own_rewards(self, draw: int) -> Model:
        R, costs = self._rewards_of(draw)
        try:
            model = self.first.with_rewards(R, costs=costs)
            return model if self.start.draws is None else model.starting_at(self.start.at(draw))
        except ModelError:
            return self.model(draw)

    def _with_own_numbers(self, draw: int) -> Model:
        model, first = self.model(draw), self.first
        ours, theirs = model.dynamics.rows, first.dynamics.rows
        if model.states != first.states:
            raise ModelError(f"draw {draw} has the states {model.states}, but draw 0 has {first.states}. Pass states=.")
        if np.array_equal(ours.offsets, theirs.offsets) and np.array_equal(ours.successors, theirs.successors):
            ours = theirs._replace(probabilities=ours.probabilities)
        return replace(model, states=first.states, dynamics=replace(model.dynamics, rows=ours))

    def _refuse(self, is_faulty: Mask, draws: Index | None = None) -> None:
        """Raise the error of the first faulty draw."""
        if is_faulty.any():
            first = int(is_faulty.argmax())
            self.model(min(first if draws is None else int(draws[first]), self.count - 1))
            raise Untiled

    def _tiled_rows(self) -> tuple[Index, Index, Vector, float, tuple[str, ...]]:
        """Offsets, successors, tiled probabilities, the most by which a row then misses 1, and notes."""
        first, given = self.first, self.probabilities.given
        if self.probabilities.draws is None:
            offsets, successors, shared = first.dynamics.pair_rows()
            return offsets, successors, frozen(alike(shared)), first.dynamics.row_miss, first.notes
        numbers, (state, action) = frozen(np.ascontiguousarray(given).reshape(self.count, -1)), places_of(first)
        stack = Stack.of(np.arange(numbers.shape[1]).reshape(given.shape[1:]), self.order, "P")
        places, rests = stack.matrix[stack.row(state, action)], first.terminal[state]
        is_used = _ever_used(numbers)[places]
        places[rests], is_used[rests] = -1, False
        is_used[rests, state[rests]] = True
        offsets, successors = offsets_of(is_used.sum(axis=1)), is_used.nonzero()[1]
        if len(successors) > TILED_ENTRIES:
            raise Untiled
        tiles, survey = tiled(numbers, places[is_used], 1.0, offsets)
        longest = int(np.diff(offsets).max())
        allowed, misses = clean_miss(longest), survey[:, 0]
        if misses.max() <= allowed and survey[:, 1].min() >= 0:
            return offsets, successors, frozen(tiles), float(misses.max()), ()
        untidy = np.flatnonzero(~((misses <= allowed) & (survey[:, 1] >= 0)).all(axis=1))
        blocks = np.array_split(untidy, min(math.ceil(len(untidy) * tiles[0].size / TIDIED_AT_ONCE), len(untidy)))
        rescaled = sum(self._tidy(tiles, block, offsets, successors, allowed) for block in blocks)
        notes = (f"Rows of {counted(rescaled, 'draw')} were rescaled to sum to 1.",) if rescaled else ()
        return offsets, successors, frozen(tiles), allowed + roundings(longest), notes

    @np.errstate(all="ignore")
    def _tidy(self, tiles: Vector, block: Index, offsets: Index, successors: Index, allowed: float) -> int:
        """Refuse what `assemble` would in these tiles, rescale the rest, and count the draws in which that shows."""
        draws, given = (block[:, None] * LANES + np.arange(LANES)).ravel(), tiles[block]
        is_faulty = ~(given >= -NEGATIVE_ROUNDING).all(axis=1).ravel()
        np.maximum(given, 0, out=given)
        sums = np.add.reduceat(given, offsets[:-1], axis=1)
        misses = np.abs(sums - 1)
        is_faulty |= ~((sums > 0) & (sums < np.inf)).all(axis=1).ravel()
        if (misses > ROUNDING_MISS).any():
            entries = untiled(given, len(draws)).ravel()
            rows = Rows.of(offsets_of(np.tile(np.diff(offsets), len(draws))), np.tile(successors, len(draws)), entries)
            totals = untiled(sums, len(draws)).ravel()
            are_off = unexplained_misses(rows, totals)
            is_off = are_off.reshape(len(draws), -1).any(axis=1)
            if not self.normalize:
                is_faulty |= is_off
            elif is_off.any() and not is_faulty.any():  # rates and a transposed matrix are refused all the same
                self.model(min(int(draws[is_off.argmax()]), self.count - 1))
                each = len(self.first.actions) + 1
                matrix = (each * np.arange(len(draws))[:, None] + self.first.pair_action + 1).ravel()
                is_faulty[np.flatnonzero(are_transposed(matrix, rows, totals, are_off, 1)) // each] = True
        self._refuse(is_faulty, draws)
        scaled = given / np.repeat(np.where(misses > allowed, sums, 1), np.diff(offsets), axis=1)
        tiles[block] = np.where(given > 0, np.maximum(scaled, SMALLEST_FLOAT), 0)
        return int(((misses > NOTED_MISS).any(axis=1).ravel() & (draws < self.count)).sum())

    def _tiled_reward(self, name: str, rows: Rows, probabilities: Vector) -> Reward:
        first, (what, given, draws) = self.first, self.rewards[name]
        # A draw's places are laid out as its numbers would be, which shows where each pair finds its own.
        sample = given if draws is None else np.arange(given[0].size, dtype=np.float64).reshape(given.shape[1:])
        laid_out, rests = Layout.of(first).rewards(sample, what), first.terminal[first.dynamics.pair_state]
        if isinstance(laid_out, Stack):
            found, rests = laid_out.at(*places_of(first), rows, name), rests[owners(rows.offsets)]
        else:
            found = of_pairs(first, laid_out)
        if draws is None:
            tiles = alike(np.where(rests, 0.0, found))
        else:
            tiles, _ = tiled(given.reshape(draws, -1), np.where(rests, -1, found))
        if isinstance(laid_out, Stack):
            reward = _of_outcomes(rows.offsets, probabilities, tiles, name in self.costs)
        else:
            reward = Reward(frozen(tiles), None, name in self.costs)
        if not are_finite(reward.per_pair.ravel()):
            self._refuse(~np.isfinite(reward.per_pair).all(axis=1).ravel())
        return reward

    def _all_starts(self) -> Vector | None:
        if self.start.draws is None:
            return None if self.first.start is None else self.first.start[None]
        starts: Vector = self.start.given.copy()
        with np.errstate(all="ignore"):
            is_plain = (np.abs(starts.sum(axis=1) - 1) <= ROUNDING_MISS) & (starts.min(axis=1) >= 0)
        for draw in positions(~is_plain):
            try:
                starts[draw] = distribution_over(self.first.states, starts[draw])
            except ModelError as error:
                raise placed(f"draw {draw}: ", error) from None
        starts[is_plain] /= starts[is_plain].sum(axis=1, keepdims=True)
        return frozen(starts)


@np.errstate(all="ignore")
def _of_outcomes(offsets: Index, probabilities: Vector, earned: Vector, is_cost: bool) -> Reward:
    """As `Reward.of_entries`, for tiles, in which an entry may be impossible."""
    possible, firsts = probabilities > 0, offsets[:-1]
    low = np.minimum.reduceat(np.where(possible, earned, np.inf), firsts, axis=1)
    high = np.maximum.reduceat(np.where(possible, earned, -np.inf), firsts, axis=1)
    mean = np.add.reduceat(np.where(possible, probabilities * earned, 0), firsts, axis=1)
    return Reward(frozen(np.ascontiguousarray(np.where(low == high, low, mean))), frozen(earned), is_cost)


def _ever_used(numbers: Vector) -> Mask:
    """Which columns are not 0 in some draw. Where few are 0 in the first, it is not worth a pass to find out."""
    if np.count_nonzero(numbers[0]) > NEARLY_FULL * numbers.shape[1]:
        return np.ones(numbers.shape[1], np.bool_)
    used: Mask = np.any(in_parallel(_used_in, even_blocks(len(numbers), numbers.size), numbers), axis=0)
    return used


@kernel
def _used_in(start: int, stop: int, numbers: Vector) -> Mask:
    used = np.zeros(numbers.shape[1], np.bool_)
    for draw in range(np.uint64(start), np.uint64(stop)):
        for place in range(np.uint64(len(used))):
            used[place] |= numbers[draw, place] != 0
    return used
