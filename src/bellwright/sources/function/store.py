"""From the blocks of a search to a model, in little more memory than the model takes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from bellwright.model import Draft, Labels, Model, ModelError, Reward, Rows, assemble
from bellwright.model.assemble import rescaled, rescaling_notes, sound_dynamics
from bellwright.runtime.arrays import LARGEST_INDEX, Index, Vector, frozen, mask_of, offsets_of, owners
from bellwright.runtime.jit import kernel
from bellwright.runtime.memory import Growing, available_bytes
from bellwright.runtime.threads import in_parallel
from bellwright.sources.function import merging
from bellwright.sources.function.functions import (
    PROBABILITY,
    REWARDS,
    SUCCESSOR,
    UNNAMED,
    Block,
    Functions,
    Outcomes,
    Search,
)
from bellwright.sources.function.search import not_deterministic
from bellwright.sources.function.unmoved import Unmoved

SMALL_MODEL = 1_000_000  # outcomes: up to here each keeps its own reward, which may take several times the memory
CHECKED_BYTES = 2**26  # the free memory is looked up whenever the model has grown by so much
MISJUDGED_SIZE = 4  # the first states may take so many times the room of the others
STORED_SHARE = 0.6  # of the memory: a solve needs the rest
# With at least so many actions in a state, a policy is so small a part of the rows that more bytes are not worth it.
WORTH_STORING = (8, 2**29), (64, 2**25)
TELLING_STATES, LEAST_PAIR_BYTES = 256, 20  # so many states show how large a model is at least, before any is stored


class Declined(Exception):
    """The rows would not fit, or storing them would not pay."""


class Rewards(dict[str, Growing]):
    """Columns of equal length. A reward is 0 wherever it was not given."""

    length = 0

    def extend(self, parts: Sequence[dict[str, Vector]], lengths: Sequence[int]) -> None:
        for name in (name for part in parts for name in part if name not in self):
            self[name] = Growing(np.float64)
            self[name].extend([np.zeros(self.length)])
        for name, column in self.items():
            column.extend([part[name] if name in part else np.zeros(n) for part, n in zip(parts, lengths, strict=True)])
        self.length += sum(lengths)


class Store:
    """Takes the blocks of a search in order.

    A small model goes through `assemble` whole. A large one is checked and merged block by block, and keeps only the
    mean of each pair's reward. One with rates is merged block by block, and then goes through `assemble`.
    """

    def __init__(self, functions: Functions, search: Search, *, may_decline: bool = False) -> None:
        self.search, self.explored, self.n_pairs = search, 0, 0
        self._may_decline, self._is_compiled = may_decline, False
        self.has_dropped_outcomes = False
        self._has_decisions, self._normalize = functions.after is not None, functions.normalize
        self._sorts_actions, self._has_rates = functions.vectorized, functions.rates
        self._held: list[Outcomes] | None = []  # until the model proves large
        self._outcomes = self._rescaled = self._checked_bytes = 0
        self._ends: list[Index] = [np.empty(0, np.int64)]
        self._counts, self._pair_action, self._pair_row = (Growing(np.int32) for _ in range(3))
        self._lengths, self._successors, self._probabilities = Growing(np.int32), Growing(np.int32), Growing(np.float64)
        self._decision_rewards, self._row_rewards = Rewards(), Rewards()
        self._is_sound, self._unmoved = True, Unmoved(functions, search)

    def skim(self) -> bool:
        """Whether it has taken further states without their outcomes, as a `Survey` can."""
        return False

    def add(self, blocks: Sequence[Block]) -> None:
        self._unmoved.check(self.explored, blocks)
        blocks = [self._with_resting_pairs(block) for block in blocks]
        self._is_compiled = blocks[0].is_compiled
        self.n_pairs += sum(len(block.actions) for block in blocks)
        self._outcomes += sum(len(block.outcomes.records) + len(block.rows.records) for block in blocks)
        self._counts.extend([block.counts for block in blocks])
        self._pair_action.extend([block.actions for block in blocks])
        if self._has_decisions:
            decisions = [block.outcomes for block in blocks]
            self._pair_row.extend([one.records[:, SUCCESSOR] for one in decisions])
            earned = [{name: one.reward(name) for name in one.rewards} for one in decisions]
            self._decision_rewards.extend(earned, [len(one.records) for one in decisions])
        rows = [block.rows if self._has_decisions else block.outcomes for block in blocks]
        if self._has_rates:
            self._extend(_each(partial(merging.by_reward, always_sort=False), rows))
            self._check_room()
            return
        if self._held is not None:
            if self.explored >= TELLING_STATES:
                self._check_worth(self.n_pairs * LEAST_PAIR_BYTES)
            self._held += rows
            if self._outcomes <= SMALL_MODEL:
                return
            rows, self._held = self._held, None
        self._extend(_each(partial(merging.by_successor, normalize=self._normalize), rows))
        if not self._is_sound:
            self.model("reward", ())
        self._check_room()

    def _with_resting_pairs(self, block: Block) -> Block:
        first, self.explored = self.explored, self.explored + len(block.counts)
        if block.counts.all():
            return block
        self._ends.append(first + np.flatnonzero(block.counts == 0))
        # Where pairs share rows, those of terminal states are added last.
        return block.resting(lambda ends: np.full(len(ends), -1) if self._has_decisions else first + ends)

    @property
    def _is_small(self) -> bool:
        return self._held is not None

    def _extend(self, merged: Sequence[merging.Merged]) -> None:
        self._lengths.extend([np.diff(one.rows.offsets) for one in merged])
        self._successors.extend([one.rows.successors for one in merged])
        self._probabilities.extend([one.rows.probabilities for one in merged])
        lengths = [len(one.rows.successors) if self._is_small else one.rows.n_rows for one in merged]
        self._row_rewards.extend([one.rewards for one in merged], lengths)
        self._is_sound &= all(one.is_sound for one in merged)
        self._rescaled += sum(one.rescaled for one in merged)
        self.has_dropped_outcomes |= not self._has_decisions and any(one.rewards_vary for one in merged)

    def _check_worth(self, size: int) -> None:
        """Decline a model that is quicker without rows, going by the bytes that those so far take."""
        if self._may_decline and self._is_compiled and not self._has_decisions:
            actions, needed = self.n_pairs / self.explored, size * len(self.search.states) / self.explored
            if any(actions >= least and needed > most for least, most in WORTH_STORING):
                raise Declined

    def _check_room(self) -> None:
        """Refuse a model that will not fit while there is still room to say so."""
        found = len(self.search.states)
        if self.n_pairs + found > LARGEST_INDEX:
            self._refuse(f"a stored model can have at most {LARGEST_INDEX:,} states and pairs, and this one has more.")
        columns = [self._counts, self._pair_action, self._pair_row, self._lengths, self._successors]
        columns += [self._probabilities, *self._decision_rewards.values(), *self._row_rewards.values()]
        size = sum(column.nbytes for column in columns)
        needed = size * found / self.explored
        self._check_worth(size)
        if size < self._checked_bytes + CHECKED_BYTES:
            return
        self._checked_bytes, free = size, available_bytes()
        if self._may_decline and needed > STORED_SHARE * (size + free):
            raise Declined
        if needed - size > free and (needed - size > MISJUDGED_SIZE * free or free < 4 * CHECKED_BYTES):
            self._refuse(
                f"the model needs about {needed / 1e9:.3g} GB, and {(size + free) / 1e9:.3g} GB are free: the first "
                f"{self.explored:,} of the {found:,} states known so far take {size / 1e9:.3g} GB."
            )

    def _refuse(self, cause: str) -> NoReturn:
        if self._may_decline:
            raise Declined
        if self._has_rates:
            raise ModelError(f"{cause}\nUse fewer states.")
        raise ModelError(
            f"{cause}\nPass store=False, which calls the functions again instead, or name the state after each "
            "decision with after=, so that pairs share rows."
        )

    def model(self, unnamed: str, costs: Collection[str] | None) -> Model:
        """The model, with this name for a reward that has none. With `costs=None`, all rewards are costs."""
        if self._held:
            self._extend([merging.by_reward(_joined(self._held), always_sort=False)])
        states, actions = self.search.states.labels("state"), self.search.actions.labels("action")
        first_pair, pair_action = offsets_of(self._counts.array()), self._pair_action.array()
        ends = np.concatenate(self._ends)
        if self._sorts_actions:
            actions, rank = sorted_actions(actions)
            for part in _parts(len(pair_action)) if (np.diff(rank[:-1]) < 0).any() else ():
                pair_action[part] = rank[pair_action[part]]
        rows, shared_row, earned = self._rows(first_pair, ends)
        earned = named_rewards(earned, unnamed)
        costs = earned if costs is None else costs
        is_by_entry = self._is_small and not self._has_decisions
        # States that a fault has kept from being explored have no pairs, which is not to be held against them.
        terminal = frozen(mask_of(ends, len(states)) | (np.arange(len(states)) >= self.explored))
        is_checked = self._is_sound and not self._is_small and _offers_once(first_pair, pair_action, len(actions))
        if is_checked and (shared_row is None or all(np.isfinite(one.sum()) for one in earned.values())):
            dynamics = sound_dynamics(first_pair, rows, shared_row)
            assert dynamics is not None
            rewards = {name: Reward(frozen(one), None, name in costs) for name, one in earned.items()}
            notes = rescaling_notes(self._rescaled)
            return Model(states, actions, dynamics, frozen(pair_action), rewards, terminal, notes=notes)
        draft = Draft(
            states=states,
            actions=actions,
            pair_state=owners(first_pair),
            pair_action=pair_action,
            rows=rows,
            shared_row=shared_row,
            rates=self._has_rates,
            costs=costs,
            terminal=terminal if terminal.any() else (),
        )
        draft = replace(draft, entry_rewards=earned) if is_by_entry else replace(draft, pair_rewards=earned)
        return assemble(draft, normalize=self._normalize)

    def _rows(self, first_pair: Index, ends: Index) -> tuple[Rows, Index | None, dict[str, Vector]]:
        """The rows, the row of each pair if they share them, and what each pair or each entry earns."""
        n_rows = len(self._lengths)
        if self._has_decisions:
            self._lengths.extend([np.ones(len(ends))])
            self._successors.extend([ends])
            self._probabilities.extend([np.ones(len(ends))])
        rows = Rows.of(offsets_of(self._lengths.array()), self._successors.array(), self._probabilities.array())
        if not self._has_decisions:
            return rows, None, {name: column.array() for name, column in self._row_rewards.items()}
        pair_row = self._pair_row.array()
        pair_row[first_pair[ends]] = n_rows + np.arange(len(ends))
        earned = {name: column.array() for name, column in self._decision_rewards.items()}
        for name, column in self._row_rewards.items():
            means = np.concatenate([column.array(), np.zeros(len(ends))])
            with np.errstate(all="ignore"):  # whatever is not finite is refused by name
                if self._is_small:
                    means = rows.sums(rows.probabilities * means) / rows.sums(rows.probabilities)
                total = earned.setdefault(name, np.zeros(len(pair_row)))
                for part in _parts(len(pair_row)):
                    total[part] += means[pair_row[part]]
        return rows, pair_row, earned or {UNNAMED: np.zeros(len(pair_row))}


def with_outcomes(model: Model, search: Search) -> Model:
    """A large model with an entry for each next state and reward, from a new search with the functions that made it."""
    lengths, successors, probabilities, earned = Growing(np.int32), Growing(np.int32), Growing(np.float64), Rewards()
    explored = 0
    while blocks := search.advance():
        outcomes = []
        for block in blocks:
            outcomes.append(block.resting(partial(np.add, explored)).outcomes)
            explored += len(block.counts)
        for merged in _each(partial(merging.by_reward, always_sort=True), outcomes):
            rows, _ = rescaled(merged.rows, merged.rows.sums(merged.rows.probabilities))
            rewards = {name: merged.rewards.get(name, merged.rewards.get(UNNAMED)) for name in model.rewards}
            given = {name: one for name, one in rewards.items() if one is not None}
            if not _are_like(model, len(lengths), rows, given):
                raise not_deterministic("another model")
            lengths.extend([np.diff(rows.offsets)])
            successors.extend([rows.successors])
            probabilities.extend([rows.probabilities])
            earned.extend([given], [len(rows.successors)])
    rows = Rows.of(offsets_of(lengths.array()), successors.array(), probabilities.array())
    dynamics = sound_dynamics(model.dynamics.first_pair, rows, None, may_share=False)
    if dynamics is None or rows.n_rows != model.n_pairs:
        raise not_deterministic("another model")
    by_entry = {name: replace(one, per_entry=frozen(earned[name].array())) for name, one in model.rewards.items()}
    return replace(model, dynamics=dynamics, rewards=by_entry)


def _are_like(model: Model, first: int, rows: Rows, earned: dict[str, Vector]) -> bool:
    """Whether these rows lead and earn on average as the model's pairs from the `first` on do, but for rounding."""
    pairs = np.arange(first, first + rows.n_rows)
    if first + rows.n_rows > model.n_pairs:
        return False
    own = model.dynamics.rows.take(pairs if model.dynamics.shared_row is None else model.dynamics.shared_row[pairs])
    expected = [(rows.successors, own.sums(own.probabilities * own.successors))]
    expected += [(per_entry, model.rewards[name].per_pair[pairs]) for name, per_entry in earned.items()]
    return all(
        np.allclose(rows.sums(rows.probabilities * per_entry), means, rtol=0, atol=1e-12 * np.abs(per_entry).max())
        for per_entry, means in expected
    )


def _each(merge: Callable[[Outcomes], merging.Merged], parts: Sequence[Outcomes]) -> list[merging.Merged]:
    return in_parallel(lambda i, _: merge(parts[i]), [(i, i + 1) for i in range(len(parts))])


def _joined(parts: Sequence[Outcomes]) -> Outcomes:
    if len(parts) == 1:
        return parts[0]
    names = tuple({name: None for part in parts for name in part.rewards})
    lengths = np.concatenate([np.diff(part.offsets) for part in parts])
    records = np.empty((lengths.sum(), REWARDS + len(names)))
    for column in (PROBABILITY, SUCCESSOR):
        np.concatenate([part.records[:, column] for part in parts], out=records[:, column])
    for column, name in enumerate(names, REWARDS):
        np.concatenate([part.reward(name) for part in parts], out=records[:, column])
    return Outcomes(offsets_of(lengths), records, names)


def named_rewards(earned: dict[str, Vector], unnamed: str) -> dict[str, Vector]:
    """Beside named rewards, a plain 0 stands for none of them."""
    if list(earned) == [UNNAMED]:
        return {unnamed: earned[UNNAMED]}
    names = [name for name in earned if name != UNNAMED]
    if UNNAMED in earned and earned[UNNAMED].any():
        raise ModelError(f"some rewards have names, {names}, and others are plain numbers. Give each as a dict.")
    return {name: earned[name] for name in names}


def sorted_actions(actions: Labels) -> tuple[Labels, Index]:
    """The actions in rising order, and the new position of each, and of none."""
    names: list[Any] = list(actions)
    order = sorted(range(len(names)), key=names.__getitem__)
    return Labels([names[i] for i in order], "action"), np.append(np.argsort(order), -1)


def _parts(length: int) -> list[slice]:
    """Stretches that are short enough for NumPy's temporary arrays not to matter."""
    return [slice(start, start + SMALL_MODEL) for start in range(0, length, SMALL_MODEL)]


@kernel
def _offers_once(first_pair: Index, pair_action: Index, n_actions: int) -> bool:
    """Whether no state offers an action twice."""
    offered_by = np.full(n_actions + 1, -1, np.int32)
    for state in range(len(first_pair) - 1):
        for pair in range(first_pair[state], first_pair[state + 1]):
            if offered_by[pair_action[pair] + 1] == state:
                return False
            offered_by[pair_action[pair] + 1] = state
    return True
