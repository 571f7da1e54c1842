"""A model as other tools need it: sorted rows, a row of its own for each pair, plain names, and an initial state."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from bellwright.formats.metadata import INITIAL, metadata_of
from bellwright.model import NO_ACTION, Labels, Model, ModelError, Reward, Rows
from bellwright.model.timed import TimedModel
from bellwright.runtime.arrays import Index, Mask, Vector, offsets_of, owners, positions_within

_underscored = partial(re.compile(r"\W+", re.ASCII).sub, "_")


class Span(NamedTuple):
    """Some consecutive entries of an export, and the pairs that they belong to."""

    pairs: slice
    state: Index  # of each pair
    choice: Index  # of each pair: its position within its state
    first_entry: Index  # of each pair, counted from the span's own first; negative if the pair began before
    entry_pair: Index  # counted from the first of `pairs`
    successors: Index
    probabilities: Vector


class Export:
    """What the writers of DRN, UMB, PRISM's and Cassandra's files share. No name is one of `reserved`."""

    def __init__(self, model: Model, reserved: Collection[str] = ()) -> None:
        self.has_rates = model.time == "rates"
        if isinstance(model, TimedModel):
            model = _with_rates_as_rows(model)
        self.model, self.first_pair, self._reserved = model, model.dynamics.first_pair, reserved
        self.is_chain = not model.has_choices and bool((model.pair_action == NO_ACTION).all())
        # An action that is its own position within its state needs no name, since that is how a nameless one is read.
        are_nameless = not self.is_chain and _are_positions(model)
        self.actions = None if are_nameless else identifiers(model.actions, "a", reserved)

        self._rows, rewards = _sorted_rows(model)
        self.rewards = dict(zip(identifiers(model.rewards, "r", reserved), rewards, strict=True))
        self.offsets = self._rows.offsets  # of each pair's entries in the file
        if (shared_row := model.dynamics.shared_row) is not None:
            self.offsets = offsets_of(np.diff(self._rows.offsets)[shared_row])
        self.n_entries = int(self.offsets[-1])

    @cached_property
    def sets(self) -> dict[str, Mask]:
        """The model checkers' labels: the initial states, and then the model's sets."""
        return {INITIAL: self._initial} | {name: self.model.sets[true] for name, true in self._set_names.items()}

    def metadata(self) -> str:
        """The metadata for a model checker's file."""
        model, start = self.model, self._initial / np.count_nonzero(self._initial)
        costs = [name for name, reward in model.rewards.items() if reward.is_cost]
        more: dict[str, Any] = {"sets": self._set_names, "costs": costs, "discount": model.discount}
        more |= {"time": "rates"} if self.has_rates else {}
        return metadata_of(model, self.actions, list(self.rewards), start, **more)

    def entries(self, start: int, stop: int) -> slice | Index:
        """Where these entries of the file are among the sorted rows. Shared rows are never all written out at once."""
        if (shared_row := self.model.dynamics.shared_row) is None:
            return slice(start, stop)
        pairs, entry_pair = _owners_between(self.offsets, start, stop)
        shifts: Index = self._rows.offsets[shared_row[pairs]] - self.offsets[pairs]
        return shifts[entry_pair] + np.arange(start, stop)

    def successors(self, start: int, stop: int) -> Index:
        return self._rows.successors[self.entries(start, stop)]

    def probabilities(self, start: int, stop: int) -> Vector:
        """One that rounding took past 1 is 1: pomdp-solve would refuse it, and PRISM would take it for a rate."""
        return np.minimum(self._rows.probabilities[self.entries(start, stop)], np.inf if self.has_rates else 1)

    @cached_property
    def exit_rates(self) -> Vector:
        """The sum of each state's rates, which `probabilities` gives if it has them."""
        return self._rows.sums(self._rows.probabilities)

    def of_states(self, reward: Reward) -> Vector:
        """What a chain's states earn: per unit of time with rates, and else in a step unless the successor matters."""
        is_by_state = self.is_chain and reward.per_entry is None and not self.has_rates
        earned = reward.per_pair if is_by_state else reward.per_time
        return np.zeros(self.model.n_states) if earned is None else earned

    def of_branches(self, reward: Reward) -> Vector | None:
        """What a chain's transitions earn besides."""
        return reward.of_outcomes(self._rows) if self.has_rates and reward.per_pair.any() else reward.per_entry

    def span(self, start: int, stop: int) -> Span:
        """These entries of the file."""
        pairs, entry_pair = _owners_between(self.offsets, start, stop)
        states, state = _owners_between(self.first_pair, pairs.start, pairs.stop)
        state += states.start
        choice, first_entry = np.arange(pairs.start, pairs.stop) - self.first_pair[state], self.offsets[pairs] - start
        outcomes = self.successors(start, stop), self.probabilities(start, stop)
        return Span(pairs, state, choice, first_entry, entry_pair, *outcomes)

    @cached_property
    def _initial(self) -> Mask:
        """The model checkers need an initial state, so a model without a start gets its first."""
        model = self.model
        initial: Mask = np.arange(model.n_states) == 0 if model.start is None else model.start > 0
        return initial

    @cached_property
    def _set_names(self) -> dict[str, str]:
        """The true name for each name in the file. A set may be called `init` only if it is the initial states."""
        sets, reserved = self.model.sets, {*self._reserved, INITIAL}
        is_initial = INITIAL in sets and np.array_equal(sets[INITIAL], self._initial)
        return dict(zip(identifiers(sets, "s", reserved - {INITIAL} if is_initial else reserved), sets, strict=True))


def identifiers(labels: Iterable[Any], prefix: str, reserved: Collection[str] = ()) -> list[str]:
    """Distinct names that any of the tools takes, each as near to its label as can be."""
    names = [name if name[:1].isalpha() else prefix + name for name in map(_underscored, map(str, labels))]
    if len({*names, *reserved}) == len(names) + len(reserved):
        return names
    taken, tried = set(reserved), dict[str, int]()
    for position, stem in enumerate(names):
        while names[position] in taken:
            tried[stem] = tried.get(stem, 1) + 1
            names[position] = f"{stem}_{tried[stem]}"
        taken.add(names[position])
    return names


def _with_rates_as_rows(model: TimedModel) -> Model:
    """The model checkers want a loop where a state has no rates."""
    if model.rates is None or model.has_choices:
        kind = "a decision process with rates" if model.rates is not None else "a model with durations"
        raise ModelError(f"this format cannot hold {kind}. Write it as .npz or as a table.")
    rows = model.jumps.rows._replace(probabilities=np.where(model.rates > 0, model.rates, 1.0))
    chain = replace(model.jump_chain(), actions=Labels(0, "action"), pair_action=np.full(model.n_states, NO_ACTION))
    return replace(chain, dynamics=rows.as_chain(), rewards=model.rewards, discount=model.discount, notes=model.notes)


def _are_positions(model: Model) -> bool:
    first_pair = model.dynamics.first_pair
    if not (model.actions.are_numbers and len(model.actions) == np.diff(first_pair).max()):
        return False
    expected = positions_within(first_pair)
    expected[first_pair[:-1][model.terminal]] = NO_ACTION
    return np.array_equal(model.pair_action, expected)


def _owners_between(offsets: Index, start: int, stop: int) -> tuple[slice, Index]:
    """The segments that hold the elements from `start` to before `stop`, and which of them holds each."""
    first, last = offsets.searchsorted(np.array([start, stop - 1], offsets.dtype), "right").tolist()
    return slice(first - 1, last), owners(offsets[first - 1 : last + 1].clip(start, stop))


def _sorted_rows(model: Model) -> tuple[Rows, list[Reward]]:
    """Outcomes with the same successor become one, with their mean reward."""
    offsets, successors, probabilities = rows = model.dynamics.rows
    rises = successors[1:] > successors[:-1]
    rises[offsets[1:-1] - 1] = True
    if rises.all():
        return rows, list(model.rewards.values())
    keys = owners(offsets).astype(np.int64) << 32 | successors
    order = np.argsort(keys, kind="stable")
    is_first = np.diff(keys[order], prepend=-1) != 0
    starts, probabilities = np.flatnonzero(is_first), probabilities[order]
    sums = np.add.reduceat(probabilities, starts)

    def mean(per_entry: Vector | None) -> Vector | None:
        if per_entry is None:
            return None
        return np.add.reduceat(probabilities / sums[np.cumsum(is_first) - 1] * per_entry[order], starts)

    rows = Rows.of(offsets_of(is_first.view(np.int8))[offsets], successors[order[starts]], sums)
    return rows, [replace(r, per_entry=mean(r.per_entry)) for r in model.rewards.values()]
