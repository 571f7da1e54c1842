"""How often each transition was seen, in a log or by a user who has counted already."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bellwright.experience.logs.log import Log, start_of_log
from bellwright.experience.logs.transitions import Transitions, numbered, reward_moments
from bellwright.graph.components import strong_components
from bellwright.graph.reachability import Graph
from bellwright.model import NO_ACTION, Draft, Labels, Model, ModelError, Rows, assemble
from bellwright.model.errors import refuse
from bellwright.model.stack import Stack, gathered, parse_axes, shape_of
from bellwright.model.uncertainty import Spread, Uncertainty
from bellwright.runtime.arrays import Index, Mask, Vector, offsets_of, owners, positions, sums_by
from bellwright.sources.layouts.listing import Listing

MOST_CELLS = 50_000_000  # the largest table of all pairs by all states that is written out
UNKEPT_SPREADS = "fit keeps counts, but not the spreads of rewards. Use read or from_table, which keep both."


@dataclass(frozen=True, eq=False, kw_only=True)
class Counts:
    """Transitions that were seen, sorted by pair, apart from any model estimated from them."""

    states: Labels
    actions: Labels
    terminal: Mask
    pair_state: Index
    pair_action: Index
    entry_pair: Index
    successors: Index
    seen: Vector  # how often, for each transition
    rewards: dict[str, Vector]  # the mean, for each transition
    variances: Vector | None = None  # of a log's one reward, likewise
    costs: frozenset[str] = frozenset()  # the rewards that are costs
    start: Vector | None = None
    notes: tuple[str, ...] = ()
    is_from_log: bool = False
    unkept: tuple[str, ...] = ()  # why `sensitivity` would not draw all that the table has
    open_endings: str | None = None  # what the user must say before these counts make a model

    @classmethod
    def of(cls, log: Log) -> Counts:
        """The counts of a log, without the states that it names but never visits."""
        found = Transitions.of(log, with_rows=log.weights is not None or log.reward is not None)
        seen, rewards, variances = found.seen.astype(np.float64), {}, None
        if len(found.entry):
            weights = None if log.weights is None else np.repeat(log.weights, log.lengths)
            paid = np.zeros(len(log)) if log.reward is None else log.reward
            seen, means, variances = reward_moments(found.entry, paid, len(seen), weights)
            rewards = {} if log.reward is None else {log.reward_name: means}
        start = start_of_log(log)
        visited = start > 0
        visited[found.successors] = True
        position = np.cumsum(visited) - 1
        return cls(
            states=log.states if visited.all() else Labels(log.states.take(np.flatnonzero(visited))),
            actions=log.actions,
            terminal=log.terminal[visited],
            pair_state=position[found.pair_state],
            pair_action=found.pair_action,
            entry_pair=found.entry_pair,
            successors=position[found.successors],
            seen=seen,
            rewards=rewards,
            variances=variances,
            costs=frozenset(["cost"] if log.is_cost else []),
            start=start[visited],
            notes=log.notes,
            is_from_log=True,
        )

    @cached_property
    def visits(self) -> Vector:
        """How often each pair was seen."""
        return sums_by(self.entry_pair, self.seen, len(self.pair_state))

    @cached_property
    def unknown(self) -> Mask:
        """The states that are not terminal, yet were never seen to lead anywhere."""
        unknown = ~self.terminal
        unknown[self.pair_state] = False
        return unknown

    def without_unknown(self) -> Counts:
        """As if each episode had been cut off before it entered the states that lead only to unknown ones."""
        if not self.unknown.any():
            return self
        dynamics, source = self.model(0.0, ()).dynamics, self.pair_state[self.entry_pair]
        components = strong_components(dynamics)
        goes_on = self.terminal | (components.sizes[components.of_state] > 1)
        goes_on[source[source == self.successors]] = True
        kept = Graph(dynamics).reaching(goes_on).states
        if not (entries := kept[self.successors]).any():
            raise ModelError("every step leads only to unknown states, so without them nothing is left to fit.")
        pairs, entry_pair = np.unique(self.entry_pair[entries], return_inverse=True)
        position, gone = np.cumsum(kept) - 1, Labels(self.states.take(np.flatnonzero(~kept)))
        note = (
            f"{self.seen[~entries].sum():,.0f} of the steps are left out: they led to {gone}, whose future is unknown."
        )
        return replace(
            self,
            states=Labels(self.states.take(np.flatnonzero(kept))),
            terminal=self.terminal[kept],
            pair_state=position[self.pair_state[pairs]],
            pair_action=self.pair_action[pairs],
            entry_pair=entry_pair,
            successors=position[self.successors[entries]],
            seen=self.seen[entries],
            rewards={name: means[entries] for name, means in self.rewards.items()},
            variances=None if self.variances is None else self.variances[entries],
            start=None if self.start is None else self.start[kept] / self.start[kept].sum(),
            notes=(*self.notes, note),
        )

    def matrix(self) -> Vector:
        """The counts by pair and next state."""
        matrix = np.zeros(checked_shape(len(self.pair_state), len(self.states)))
        matrix[self.entry_pair, self.successors] = self.seen
        return matrix

    def model(self, prior: float, notes: tuple[str, ...]) -> Model:
        """The estimated model. An unknown state has one pair, which has no action, stays put and earns nothing."""
        n_states, n_pairs, unknown = len(self.states), len(self.visits), np.flatnonzero(self.unknown)
        pair_rewards, entry_rewards, nothing = {}, {}, np.zeros(len(unknown))
        if prior:
            probabilities = shares(self.matrix() + prior).ravel()
            lengths, successors = np.full(n_pairs, n_states), np.tile(np.arange(n_states), n_pairs)
            for name, mean in self.rewards.items():
                pair_rewards[name] = np.append(np.bincount(self.entry_pair, self.seen * mean) / self.visits, nothing)
        else:
            probabilities = self.seen / self.visits[self.entry_pair]
            lengths, successors = np.bincount(self.entry_pair), self.successors
            entry_rewards = {name: np.append(mean, nothing) for name, mean in self.rewards.items()}
        draft = Draft(
            states=self.states,
            actions=self.actions,
            pair_state=np.append(self.pair_state, unknown),
            pair_action=np.append(self.pair_action, np.full(len(unknown), NO_ACTION)),
            rows=Rows.of(offsets_of(lengths), successors, probabilities).with_loops(unknown),
            pair_rewards=pair_rewards,
            entry_rewards=entry_rewards,
            costs=self.costs,
            terminal=self.terminal,
            start=self.start,
            sets={"unknown": self.unknown} if len(unknown) else {},
            notes=notes,
        )
        model = assemble(draft)
        return model.known_to(self._uncertainty(prior).outside(self.terminal | self.unknown, model.dynamics))

    def _uncertainty(self, prior: float) -> Uncertainty:
        """With a prior, each pair has an entry for every state, and one reward for all of them."""
        counts, spreads = (self.matrix() + prior).ravel() if prior else self.seen, []
        for name, means in self.rewards.items() if self.variances is not None else ():
            assert self.variances is not None
            errors = np.sqrt(self.variances / np.maximum(self.seen - 1, 1))
            if prior:
                pooled = sums_by(self.entry_pair, self.seen * means) / self.visits
                squares = self.seen * (self.variances + (means - pooled[self.entry_pair]) ** 2)
                errors = np.sqrt(sums_by(self.entry_pair, squares) / self.visits / np.maximum(self.visits - 1, 1))
                means, errors = pooled.repeat(len(self.states)), errors.repeat(len(self.states))
            spreads += [Spread.of_deviations(name, means, errors)] if errors.any() else []
        return Uncertainty(counts, tuple(spreads), self.is_from_log, self.unkept)


def shares(matrix: Vector) -> Vector:
    """Each row scaled to sum to 1."""
    scaled: Vector = matrix / matrix.sum(1, keepdims=True)
    return scaled


def checked_shape(rows: int, columns: int) -> tuple[int, int]:
    """The shape of a full table, unless that would be too large."""
    if rows * columns > MOST_CELLS:
        raise ModelError(
            f"this needs a full table of {rows:,} by {columns:,} cells, and the limit is {MOST_CELLS:,}. "
            "Without a prior, .model and .table() stay sparse."
        )
    return rows, columns


def given_counts(source: Any, *, terminal: Any = (), **options: Any) -> Counts:
    """Counts from an array, or from a table laid out in any way that `from_table` reads."""
    from bellwright.sources.table import read_listing

    is_table = isinstance(source, str | os.PathLike) or hasattr(source, "columns")
    is_table = is_table or (isinstance(source, Mapping) and ("state" in source or "state" in options))
    for name in options:
        if is_table == (name in ("states", "actions", "axes")):
            raise ModelError(f"counts in {'a table' if is_table else 'an array'} have no use for {name}=.")
    listing = read_listing(source, terminal=terminal, **options) if is_table else _listed(source, **options)
    if listing.is_timed:
        raise ModelError(f"{listing.place()}this table has rates or durations, not just counts. Read it as a model.")
    ends, weights = listing.terminal_states(terminal), listing.weights
    refuse(listing.problems(ends))
    place, live = f"{listing.origin}: " if listing.origin else "", ~ends[listing.state]
    refuse(
        f"{place}{listing.name(listing.state[i], listing.action[i])} has the count {weights[i]}, not 0 or more."
        for i in positions(live & ~((weights >= 0) & (weights < np.inf)))
    )
    kept = np.flatnonzero(live & (weights > 0))
    if not len(kept):
        raise ModelError(f"{place}every count is 0.")
    pair, pair_state, pair_action, _ = numbered(listing.state[kept], listing.action[kept])
    entry, entry_pair, successors, _ = numbered(pair, listing.successor[kept])
    seen = sums_by(entry, weights[kept])
    if (seen % 1).any() and (np.abs(np.bincount(entry_pair, seen) - 1) < 0.02).all():
        raise ModelError(f"{place}these are probabilities, not counts. Read them with from_table or from_arrays.")
    return Counts(
        states=listing.states,
        actions=listing.actions,
        terminal=ends,
        pair_state=pair_state,
        pair_action=pair_action,
        entry_pair=entry_pair,
        successors=successors,
        seen=seen,
        rewards={e.name: np.bincount(entry, (weights * r)[kept]) / seen for e, r in listing.rewards.items()},
        costs=frozenset(earning.name for earning in listing.rewards if earning.is_cost),
        start=listing.start,
        notes=listing.notes,
        unkept=(place + UNKEPT_SPREADS,) if listing.spreads.parts else (),
    )


def _listed(array: Any, states: Any = None, actions: Any = None, axes: str | None = None) -> Listing:
    array = gathered(array, "the counts")
    stack = Stack.of(array, None if axes is None else parse_axes(axes), "the array of counts")
    is_chain = len(shape_of(array)) == 2
    state, action = np.divmod(np.arange(stack.n_states * stack.n_actions), stack.n_actions)
    rows = stack.rows(state, action)
    pair = owners(rows.offsets)
    return Listing(
        states=Labels.checked(states, stack.n_states),
        actions=Labels.checked(actions, 0 if is_chain else stack.n_actions, "action"),
        state=state[pair],
        action=np.full(len(pair), NO_ACTION) if is_chain else action[pair],
        successor=rows.successors,
        weights=rows.probabilities,
        are_counts=True,
        locate=lambda entries: "",
    )
