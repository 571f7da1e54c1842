"""Draws that need no function: Dirichlet rows from counts, and rewards from the spreads that stand beside them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bellwright.display.text import counted, label_text
from bellwright.experience.fitting import ESTIMATED
from bellwright.explain.probabilistic.laws import AmountLaws, RowLaws
from bellwright.explain.probabilistic.parameters import Array, Range, with_share
from bellwright.explain.probabilistic.study import CHUNK_NUMBERS, Chunk, Study, in_parts, naming_draws
from bellwright.explain.strategies.outcomes import Outcomes
from bellwright.explain.strategies.valuing import Models, Strategy, Valuer
from bellwright.model import NO_ACTION, Model, ModelError, Reward, Rows
from bellwright.model.errors import refuse
from bellwright.model.tiles import Tiles, pattern_of, tiled
from bellwright.model.uncertainty import Spread
from bellwright.runtime.arrays import Index, Vector, frozen, owners, positions
from bellwright.runtime.rounding import roundings
from bellwright.sources.by_step import by_step

EXACT = -1  # in place of the position of an input
COUNT_DECIMALS = 9  # counts that agree to these are the same
NOTHING_VARIES = (
    "no input is uncertain. Give the table counts in place of probabilities, or a column such as 'cost sd' beside a "
    "reward. Or pass a function with distributions for its parameters.\nCounts and spreads come with a model that is "
    "read from a table or fitted, and are lost when it is saved or changed."
)


class Leaf(NamedTuple):
    """A model that is the same at every step, with the input that each of its entries takes."""

    model: Model
    rows: Rows
    shares: Index
    scales: Vector  # of each share: the part of its row that was counted
    amounts: list[tuple[Spread, Index]]


class Origin(NamedTuple):
    """Where an input was first met."""

    model: Model
    pairs: Index
    successors: Index
    where: str  # its strategy and step
    reward: str = ""


class OwnInputs(Study):
    """Models that know their own uncertainty. What was typed alike in several places is one input."""

    def __init__(self, strategies: dict[Any, Strategy], steps: int, count: int, seed: int, confidence: float) -> None:
        self.nominal, self.count, self._seed, self._confidence, self._steps = strategies, count, seed, confidence, steps
        self._rows, self._amounts = RowLaws(), AmountLaws()
        self._row_origins, self._amount_origins, self._n_certain = list[Origin](), list[Origin](), 0
        self._leaves: dict[int, dict[int, Leaf]] = {}  # by a model's id and the step at which each takes over
        for name, (model, _) in strategies.items():
            if not isinstance(model, Model):
                raise ModelError("a batch has its draws already. Pass it to cost_effectiveness, solve or evaluate.")
            if model.time != "steps":
                raise ModelError("a model with rates or durations needs a function and distributions for its inputs.")
            if id(model) not in self._leaves:
                places = {step: f"{label_text(name)}, step {step}" for step in model.turns(steps)}
                self._leaves[id(model)] = {
                    step: self._leaf(model.at(step), label_text(name) if model.is_stationary else place)
                    for step, place in places.items()
                }
        if not self.n_ranges:
            raise ModelError(NOTHING_VARIES)
        self.notes = [*self._rows.notes(), *self._amounts.notes()]
        for model in (leaf.model for own in self._leaves.values() for leaf in own.values()):
            if model.uncertainty and model.uncertainty.is_from_log:  # whoever passed a log has not seen these
                self.notes += [note for note in model.notes if note != ESTIMATED and note not in self.notes]
        if self._n_certain:
            self.notes.append(f"In {counted(self._n_certain, 'row')} only one way on was seen, which is taken as sure.")

    def chunks(self, valuer: Valuer) -> Iterator[Chunk]:
        for draws, shares, amounts in self._draws():
            with naming_draws(draws, self.place):
                chunk = Chunk.of(valuer, self._models(shares, amounts), len(draws))
            yield chunk

    def place(self, draw: int) -> str:
        return f"draw {draw} (see that row of its inputs, with the same seed): "

    def columns(self) -> dict[str, Array]:
        numbers = np.vstack([np.hstack([shares, amounts]) for _, shares, amounts in self._draws()])
        return dict(zip(self._names, numbers.T, strict=True))

    @property
    def n_ranges(self) -> int:
        return len(self._rows) + len(self._amounts)

    def ranges(self) -> list[Range]:
        return [Range(name, *numbers) for name, numbers in zip(self._names, self._ranges.T.tolist(), strict=True)]

    def one_way(self, valuer: Valuer) -> Outcomes:
        nominal, ends, n_shares, parts = self._ranges[0], self._ranges[1:].T, len(self._rows), []
        for inputs in in_parts(self.n_ranges, self._chunk_size // 2):
            varied = np.tile(nominal, (len(inputs), 2, 1))
            for moved, which in zip(varied, inputs, strict=True):
                if which < n_shares:
                    row = self._rows.row_of(which)
                    moved[:, row] = with_share(nominal[row], which - row.start, ends[which])
                else:
                    moved[:, which] = ends[which]
            shares, amounts = np.hsplit(varied.reshape(-1, self.n_ranges), [n_shares])
            parts.append(valuer(self._models(shares, amounts), len(shares)))
        return Outcomes.joined(parts)

    @cached_property
    def _ranges(self) -> Vector:
        """The nominal value, the low end and the high end of each share and then of each amount."""
        tails = np.array([[1 - self._confidence], [1 + self._confidence]]) / 2
        return np.hstack([self._rows.ranges(tails), self._amounts.ranges(tails)])

    @cached_property
    def _chunk_size(self) -> int:
        leaves = [leaf for own in self._leaves.values() for leaf in own.values()]
        return max(CHUNK_NUMBERS // sum((2 + len(leaf.amounts)) * len(leaf.shares) for leaf in leaves), 2)

    def _draws(self) -> Iterator[tuple[range, Vector, Vector]]:
        for_rows, *for_amounts = np.random.default_rng(self._seed).spawn(4)
        for draws in in_parts(self.count, self._chunk_size):
            yield draws, self._rows.draw(len(draws), for_rows), self._amounts.draw(len(draws), *for_amounts)

    def _models(self, shares: Vector, amounts: Vector) -> Mapping[Any, Models]:
        batches: dict[int, Models] = {}
        for model in {id(one.models): one.models for one in self.nominal.values()}.values():
            assert isinstance(model, Model)
            own = {step: _batch(leaf, model.start, shares, amounts) for step, leaf in self._leaves[id(model)].items()}
            spans = pairwise([*own, self._steps])
            steps = [own[start] for start, stop in spans for _ in range(start, stop)] if len(own) > 1 else ()
            batches[id(model)] = by_step(steps) if steps else own[0]
        return {name: batches[id(one.models)] for name, one in self.nominal.items()}

    def _leaf(self, model: Model, where: str) -> Leaf:
        rows, known = model.dynamics.pair_rows(), model.uncertainty
        leaf = Leaf(model, rows, np.full(len(rows.successors), EXACT), np.ones(len(rows.successors)), [])
        if known is None:
            return leaf
        refuse(known.problems)
        if known.counts is not None:
            self._add_rows(leaf, known.counts, known.is_from_log, where)
        leaf.amounts.extend((one, self._add_amounts(leaf, one, known.is_from_log, where)) for one in known.spreads)
        return leaf

    def _add_rows(self, leaf: Leaf, counts: Vector, is_from_log: bool, where: str) -> None:
        model, (offsets, successors, probabilities), is_exact = leaf.model, leaf.rows, np.isnan(counts)
        is_counted, states = leaf.rows.sums(np.nan_to_num(counts)) > 0, model.dynamics.pair_state
        is_single = leaf.rows.sums(1.0 - is_exact) == 1
        self._n_certain += int(np.count_nonzero(is_counted & is_single & (successors[offsets[:-1]] != states)))
        labels = model.states.take(successors).tolist()
        for pair in positions(is_counted & ~is_single).tolist():
            row = np.arange(offsets[pair], offsets[pair + 1])
            if len(entries := row[~is_exact[row]]) < len(row):
                leaf.scales[entries] = probabilities[entries].sum()
            # Two tables may have their columns in different orders.
            entries = entries[sorted(range(len(entries)), key=lambda i: str(labels[entries[i]]))]
            typed = *(labels[entry] for entry in entries), counts[entries].round(COUNT_DECIMALS).tobytes()
            key = (id(model), pair) if is_from_log else (model.states[int(states[pair])], *typed)
            if key not in self._rows:
                self._row_origins.append(Origin(model, np.full(len(entries), pair), successors[entries], where))
            leaf.shares[entries] = self._rows.add(key, counts[entries]) + np.arange(len(entries))

    def _add_amounts(self, leaf: Leaf, spread: Spread, is_from_log: bool, where: str) -> Index:
        model, inputs = leaf.model, np.full(len(leaf.shares), EXACT)
        reward, pairs = model.rewards[spread.reward], owners(leaf.rows.offsets)
        earned = reward.of_outcomes(leaf.rows)
        is_utility = not reward.is_cost and earned.min() >= 0 and earned.max() <= 1
        uncertain = positions(~np.isnan(spread.amount))
        numbers = np.column_stack(spread[1:])[uncertain]
        if is_from_log:  # where a prior has made the reward that of the pair, so is its error
            groups = uncertain if reward.per_entry is not None else pairs[uncertain]
        else:
            groups = np.unique(np.nan_to_num(numbers, nan=np.inf), axis=0, return_inverse=True)[1].ravel()
        order = np.argsort(groups, kind="stable")
        for members in np.split(order, positions(np.diff(groups[order]) > 0) + 1) if len(order) else ():
            entries, own = uncertain[members], numbers[members[0]]
            key = spread.reward, (id(model), entries[0]) if is_from_log else own.tobytes()
            origin = Origin(model, pairs[entries], leaf.rows.successors[entries], where, spread.reward)
            if key not in self._amounts:
                self._amount_origins.append(origin)
            kind = "mean" if is_from_log else "cost" if reward.is_cost else "utility" if is_utility else "reward"
            try:
                inputs[entries] = self._amounts.add(key, own, kind)
            except ModelError as error:
                raise ModelError(f"the {_amount_name(origin)} {error}") from None
        return inputs

    @cached_property
    def _names(self) -> list[str]:
        named = [(name, origin.where) for origin in self._row_origins for name in _share_names(origin)]
        named += [(_amount_name(origin), origin.where) for origin in self._amount_origins]
        uses, seen, names = Counter(name for name, _ in named), Counter[str](), []
        for name, where in named:
            placed = name if uses[name] == 1 else f"{name} ({where})"
            seen[placed] += 1
            names.append(placed if seen[placed] == 1 else f"{placed} {seen[placed]}")
        return names


def _batch(leaf: Leaf, start: Vector | None, shares: Vector, amounts: Vector) -> Tiles:
    model, (offsets, successors, nominal) = leaf.model, leaf.rows
    probabilities = _filled(nominal, leaf.shares, shares) * leaf.scales
    rewards = {}
    for name, reward in model.rewards.items():
        earned = reward.of_outcomes(leaf.rows)[None]
        for spread, inputs in leaf.amounts:
            if spread.reward == name:
                typed = np.nan_to_num(spread.amount)
                earned = (earned - typed) + _filled(typed, inputs, amounts)
        means = earned[:, offsets[:-1]]
        if (earned != means.repeat(np.diff(offsets), axis=1)).any():
            means = np.add.reduceat(probabilities * earned, offsets[:-1], axis=1)
        rewards[name] = Reward(frozen(tiled(means)[0]), None, reward.is_cost)
    miss = model.dynamics.row_miss + roundings(3 * model.dynamics.longest_row + 5)
    pattern = pattern_of(model.dynamics.first_pair, offsets, successors, miss)
    like, starts = replace(model, start=start), None if start is None else start[None]
    return Tiles(like, len(shares), pattern, frozen(tiled(probabilities)[0]), rewards, starts)


def _filled(nominal: Vector, inputs: Index, draws: Vector) -> Vector:
    """A row for each draw, or one for all if no entry takes an input."""
    return nominal[None] if (inputs == EXACT).all() else np.where(inputs == EXACT, nominal, draws[:, inputs])


def _pair_name(model: Model, pair: int) -> str:
    state = label_text(model.states[int(model.dynamics.pair_state[pair])])
    return state if model.pair_action[pair] == NO_ACTION else f"{state}, {label_text(model.action_of(pair))}"


def _share_names(origin: Origin) -> list[str]:
    source = _pair_name(origin.model, origin.pairs[0])
    return [f"{source} \u2192 {label_text(label)}" for label in origin.model.states.take(origin.successors)]


def _amount_name(origin: Origin) -> str:
    """After what its transitions have in common."""
    model, pairs, successors, _, reward = origin
    states, actions = model.dynamics.pair_state[pairs], model.pair_action[pairs]
    is_whole = len(pairs) >= np.diff(model.dynamics.rows.offsets)[model.dynamics.pair_row[np.unique(pairs)]].sum()
    if not is_whole and np.ptp(successors) == 0:
        subject = _share_names(origin)[0] if len(pairs) == 1 else f"entering {label_text(model.states[successors[0]])}"
    elif np.ptp(pairs) == 0:
        subject = _pair_name(model, pairs[0])
    elif np.ptp(actions) == 0 and actions[0] != NO_ACTION:
        subject = label_text(model.action_of(pairs[0]))
    else:
        subject = label_text(model.states[int(states[0])]) + (" and others" if np.ptp(states) else "")
    return f"{label_text(reward)} of {subject}"
