"""A model whose rows are only written out if something needs them."""

from __future__ import annotations

import math
import weakref
import zlib
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, TypeAlias

import numpy as np

from bellwright.model import Dynamics, Labels, Model, ModelError, Policy, PolicyLike, Reward, Rows, Schedule
from bellwright.model.exogenous import Exogenous
from bellwright.model.per_state import distribution_over
from bellwright.model.rewards import RewardLike
from bellwright.model.schedule import ListedRuns
from bellwright.model.sharing import share_rows
from bellwright.runtime.arrays import LARGEST_INDEX, Index, Mask, frozen, mask_of, offsets_of, spans
from bellwright.runtime.memory import available_bytes
from bellwright.solvers.fingerprint import numbers_hash
from bellwright.sources.function.implicit.table import Table

MULTIPLYING_BYTES = 48  # for each transition, while an exogenous matrix is multiplied out
UNCHECKED_BYTES = 2**20  # so few are taken without a look at the free memory
STATE_ENTRIES = 4  # what a table holds for each state, in the size of stored transitions
KEPT_MODELS = 2  # keep the rows that they wrote out, so that a walk through many steps does not keep them all
SEARCHED_STEPS = 200  # a simulation that may get further gets the rows of all states, which is then quicker

Stored: TypeAlias = tuple[Dynamics, Mapping[str, Reward]]


class Factors(ABC):
    """The transitions `P Q` of a model, as its endogenous rows `P` and an exogenous matrix `Q`, which may be `I`."""

    table: Table | None = None  # where the rows come from, if they are not stored
    _writers: ClassVar[deque[weakref.ref[Factors]]] = deque()

    def __init__(self, outline: Model, exogenous: Exogenous) -> None:
        """The outline has all that is not by pair."""
        self.outline, self.exogenous, self.resting = outline, exogenous, np.flatnonzero(outline.terminal)
        self.first_pair = outline.dynamics.first_pair
        self._written: dict[str, Stored] = {}

    @abstractmethod
    def rows(self, pairs: Index | None, first_pair: Index, *, by_outcome: bool = False) -> Stored:
        """The endogenous rows of these pairs, which are in order, or of all. `first_pair` gives them to states."""

    @abstractmethod
    def actions(self, pairs: Index | None) -> Index: ...

    @abstractmethod
    def digest(self) -> str: ...

    @abstractmethod
    def entries(self) -> int:
        """How many transitions the endogenous rows have, at most."""

    def endogenous(self) -> Stored:
        return self._once("endogenous", lambda: self.rows(None, self.first_pair))

    def whole(self, *, by_outcome: bool = False) -> Stored:
        """All rows, multiplied out."""
        if by_outcome:
            return self._once("outcomes", lambda: self.product(self.rows(None, self.first_pair, by_outcome=True)))
        return self._once("whole", lambda: self.product(self.endogenous()))

    def whole_if_within(self, most_bytes: float) -> Dynamics | None:
        needed = MULTIPLYING_BYTES * self.entries() * self.exogenous.outcomes
        return self.whole()[0] if "whole" in self._written or needed < min(most_bytes, available_bytes()) else None

    def product(self, stored: Stored, resting: Mask | None = None) -> Stored:
        """Endogenous rows times the exogenous matrix. The terminal states stay put, or else the `resting` ones."""
        dynamics, rewards = stored
        if not self.exogenous:
            return stored
        is_by_pair = dynamics.shared_row is None and all(one.per_entry is None for one in rewards.values())
        if is_by_pair and (shared := share_rows(dynamics.rows)):
            dynamics = replace(dynamics, rows=shared[0], shared_row=frozen(shared[1]))
        check_room(MULTIPLYING_BYTES * len(dynamics.rows.successors) * self.exogenous.outcomes, "multiplied out")
        dynamics, origins = self.exogenous.multiplied_out(
            dynamics, self.outline.terminal if resting is None else resting
        )
        return dynamics, {
            name: one if one.per_entry is None else replace(one, per_entry=frozen(one.per_entry[origins]))
            for name, one in rewards.items()
        }

    def _once(self, name: str, write: Callable[[], Stored]) -> Stored:
        if name not in self._written:
            if (own := weakref.ref(self)) not in self._writers:
                self._writers.append(own)
            while len(self._writers) > KEPT_MODELS:
                if (earlier := self._writers.popleft()()) is not None:
                    earlier._written = {}
            stored = write()
            self._written[name] = stored
        return self._written[name]


class StoredFactors(Factors):
    """The outline is the whole endogenous model."""

    def rows(self, pairs: Index | None, first_pair: Index, *, by_outcome: bool = False) -> Stored:
        model = self.outline.with_outcomes() if by_outcome else self.outline
        if pairs is None:
            return model.dynamics, model.rewards
        rewards = {}
        for name, one in model.rewards.items():
            each = (
                one.per_entry[model.dynamics.rows.entries(pairs)] if by_outcome and one.per_entry is not None else None
            )
            rewards[name] = Reward(frozen(one.per_pair[pairs]), None if each is None else frozen(each), one.is_cost)
        return model.dynamics.select(pairs, first_pair), rewards

    def actions(self, pairs: Index | None) -> Index:
        return self.outline.pair_action if pairs is None else self.outline.pair_action[pairs]

    def digest(self) -> str:
        return numbers_hash(self.outline, [one.per_pair for one in self.outline.rewards.values()])

    def entries(self) -> int:
        return len(self.outline.dynamics.rows.successors)


class CalledFactors(Factors):
    """The endogenous rows come from calling the functions."""

    table: Table

    def __init__(self, outline: Model, table: Table, *, may_store: bool) -> None:
        super().__init__(outline, table.functions.exogenous)
        self.table, self.may_store = table, may_store  # the latter says whether a solve may, to save time

    def rows(self, pairs: Index | None, first_pair: Index, *, by_outcome: bool = False) -> Stored:
        table, count = self.table, int(first_pair[-1])
        if count > LARGEST_INDEX:
            raise _no_room(f"{count:,} pairs are more than the {LARGEST_INDEX:,} that can be stored")
        check_room(table.stored_bytes(count, by_outcome=by_outcome), "stored")
        selection = table.pairs.all_of(np.arange(len(table.states))) if pairs is None else table.pairs.selection(pairs)
        dynamics, rewards = table.rows(selection, first_pair, by_outcome=by_outcome)
        return dynamics, {
            name: replace(one, is_cost=self.outline.rewards[name].is_cost) for name, one in rewards.items()
        }

    def actions(self, pairs: Index | None) -> Index:
        table = self.table
        if pairs is None:
            check_room(4 * int(self.first_pair[-1]), "stored")
        found = table.pairs.all_actions() if pairs is None else table.pairs.actions(pairs)
        return table.rank.astype(np.int32)[found] if table.functions.vectorized else found

    def digest(self) -> str:
        table = self.table
        later = [*(table.decided or ()), *(np.atleast_1d(table.row_reward({name: 1})) for name in table.rewards)]
        return "".join(f"{zlib.crc32(array.data):08x}" for array in [table.digests, self.first_pair, *later])

    def entries(self) -> int:
        return self.table.facts.entries + self.table.row_facts.entries + len(self.resting)


def check_room(needed: float, how: str) -> None:
    if needed > UNCHECKED_BYTES and needed > (free := available_bytes()):
        raise _no_room(f"{how}, they would take about {needed / 1e9:.3g} GB, and {free / 1e9:.3g} GB are free")


def _no_room(cause: str) -> ModelError:
    return ModelError(
        f"this needs the model's rows, but {cause}.\n"
        "Solving and evaluating under Discounted or Horizon need only the rows of one policy, as does Average where "
        "all states have one gain."
    )


# Whatever copies a dataclass with other fields calls its class. For the three below, that gives an ordinary one.


class LazyDynamics(Dynamics):
    """Says which pairs each state has at once, and writes the rows out when they are asked for."""

    _factors: Factors

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return Dynamics(*args, **kwargs)

    @classmethod
    def of(cls, factors: Factors) -> LazyDynamics:
        dynamics = object.__new__(cls)
        vars(dynamics).update(first_pair=factors.first_pair, _factors=factors)
        return dynamics

    @property
    def n_pairs(self) -> int:
        return int(self.first_pair[-1])

    @property
    def pair_row(self) -> Index:
        return self._factors.whole()[0].pair_row

    @cached_property
    def pair_state(self) -> Index:
        check_room(4 * self.n_pairs, "stored")
        return super().pair_state

    def __getattr__(self, name: str) -> Any:
        if name not in Dynamics.__annotations__:
            raise AttributeError(name)
        return getattr(self._factors.whole()[0], name)

    def __reduce__(self) -> Any:
        return Dynamics, tuple(getattr(self, field.name) for field in fields(Dynamics))


class LazyReward(Reward):
    """Says whether it is a cost at once, and works its numbers out when they are asked for."""

    _stored: Callable[[], Reward]

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return Reward(*args, **kwargs)

    @classmethod
    def of(cls, stored: Callable[[], Reward], *, is_cost: bool) -> LazyReward:
        reward = object.__new__(cls)
        vars(reward).update(is_cost=is_cost, _stored=stored)
        return reward

    per_pair = property(lambda self: self._stored().per_pair)
    per_entry = property(lambda self: self._stored().per_entry)

    def __reduce__(self) -> Any:
        return Reward, (self.per_pair, self.per_entry, self.is_cost)


@dataclass(frozen=True, eq=False, repr=False, init=False)
class ImplicitModel(Model):
    """A model from functions that holds no rows, or has exogenous parts that are not multiplied out.

    Whatever reads its `dynamics` or the numbers of its rewards gets them if they fit in memory, or a `ModelError`.
    """

    is_stored: ClassVar[bool] = False
    factors: ClassVar[Factors]

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return Model(*args, **kwargs)

    @classmethod
    def of(cls, factors: Factors, **given: Any) -> ImplicitModel:
        """With the outline's start, sets and notes, unless they are given."""
        model, outline = object.__new__(cls), factors.outline
        own = {field.name: getattr(outline, field.name) for field in fields(Model) if field.name != "pair_action"}
        rewards = {
            name: LazyReward.of(lambda name=name: factors.whole()[1][name], is_cost=one.is_cost)  # type: ignore[misc]
            for name, one in outline.rewards.items()
        }
        vars(model).update(
            own | given, dynamics=LazyDynamics.of(factors), rewards=rewards, factors=factors, source=None
        )
        return model

    def changed(self, **changes: Any) -> ImplicitModel:
        kept = {name: getattr(self, name) for name in ("start", "sets", "discount", "notes")}
        return ImplicitModel.of(self.factors, **kept | changes)

    @cached_property  # type: ignore[misc]
    def pair_action(self) -> Index:
        return frozen(self.factors.actions(None))

    def action_codes(self, pairs: Index) -> Index:
        return self.factors.actions(pairs)

    def find_pairs(self, states: Index, actions: Index) -> Index:
        if (table := self.factors.table) is None:
            return super().find_pairs(states, actions)
        return table.pairs.find(states, np.append(np.argsort(table.rank[:-1]), -1)[actions])

    def has_same_pairs(self, other: Model) -> bool:
        own, theirs = self.factors.table, other.factors.table if isinstance(other, ImplicitModel) else None
        if own is None or theirs is None:
            return super().has_same_pairs(other)
        are_alike = all(map(np.array_equal, (*own.pairs, own.rank), (*theirs.pairs, theirs.rank)))
        return are_alike and self.states == other.states and self.actions == other.actions

    @cached_property
    def digest(self) -> str:
        return f"{self.factors.digest()}{self.factors.exogenous.digest:08x}"

    @property
    def n_stored(self) -> int:
        return self.factors.outline.n_stored if self.factors.table is None else STATE_ENTRIES * self.n_states

    def counted_transitions(self) -> tuple[int, str]:
        table, names = self.factors.table, [one.name for one in self.factors.exogenous.components]
        before = f" before {' and '.join(names)} move{'s' * (len(names) == 1)}" if names else ""
        if table is None:
            return self.factors.outline.dynamics.n_transitions, f"transitions{before}"
        return table.facts.outcomes + table.row_facts.outcomes, f"outcomes{before} (not stored)"

    def reward(self, which: RewardLike = None) -> Reward:
        checked = self._one_pair.reward(which)
        if not isinstance(which, Mapping) and which != 1:
            return super().reward(which)
        return LazyReward.of(lambda: Model.reward(self, which), is_cost=checked.is_cost)

    @cached_property
    def _one_pair(self) -> Model:
        """A model with the same rewards by name and kind."""
        rewards = {name: Reward(np.zeros(1), None, one.is_cost) for name, one in self.rewards.items()}
        loop = Rows.of(np.arange(2), np.zeros(1), np.ones(1)).as_chain()
        return Model(Labels(1), Labels(0), loop, np.full(1, -1, np.int32), rewards, np.zeros(1, np.bool_))

    def starting_at(self, start: Any) -> Model:
        return self.changed(start=distribution_over(self.states, start)).made_by(
            self.source and self.source.restarted(start)
        )

    def with_outcomes(self) -> Model:
        return self.part(self.factors.whole(by_outcome=True), None)

    def under(self, policy: PolicyLike) -> Model:
        model, rule = self.following(Policy.of(self, policy))
        return replace(Policy.of(model, rule).reward_process(), actions=Labels(0, "action"), pair_action=_none(model))

    def part(self, stored: Stored, pairs: Index | None) -> Model:
        """The ordinary model that has these of the pairs, with these rows."""
        dynamics, rewards = stored
        shown = {name: getattr(self, name) for name in ("start", "sets", "discount", "notes")}
        actions = frozen(self.factors.actions(pairs))
        return Model(self.states, self.actions, dynamics, actions, rewards, self.terminal, **shown)

    def first_pair_among(self, pairs: Index) -> Index:
        """Where each state's pairs begin among these, which are in order."""
        return pairs.searchsorted(self.dynamics.first_pair).astype(np.int32)

    def following(
        self, policy: PolicyLike, origins: Callable[[], Index] | None = None, steps: float = math.inf
    ) -> tuple[Model, PolicyLike]:
        turns = policy.turns() if isinstance(policy, Schedule) else [0]
        rules = [Policy.of(self, policy.steps[turn] if isinstance(policy, Schedule) else policy) for turn in turns]
        pairs = rules[0].support()[0] if len(rules) == 1 else np.unique(np.hstack([one.support()[0] for one in rules]))
        first_pair = self.first_pair_among(pairs)
        reached = None if origins is None else self._reached(pairs, first_pair, origins(), steps)
        if reached is None:
            stored = self.factors.product(self.factors.rows(pairs, first_pair, by_outcome=True))
        else:
            stored = self._rows_within(reached, pairs, first_pair)
        model = self.part(stored, pairs)
        rules = [restricted(rule, model, pairs) for rule in rules]
        if not isinstance(policy, Schedule):
            return model, rules[0]
        runs = ListedRuns([*turns, len(policy.steps) - 1], [*rules, rules[-1]])
        return model, Schedule(model, rules[0].choice, rules[0].weights, runs)

    def _reached(self, pairs: Index, first_pair: Index, origins: Index, steps: float) -> Mask | None:
        """The states in which these pairs may be taken within so many steps, unless that is most or takes long."""
        if self.factors.exogenous:
            return None
        reached, latest = mask_of(origins, self.n_states), np.unique(origins)
        for step in range(1, SEARCHED_STEPS):
            if not len(latest) or step >= steps:
                return reached
            if np.count_nonzero(reached) > self.n_states / 2:
                break
            taken = pairs[spans(first_pair, latest)]
            dynamics, _ = self.factors.rows(taken, np.arange(len(taken) + 1))
            latest = np.flatnonzero(mask_of(dynamics.pair_rows().successors, self.n_states) & ~reached)
            reached[latest] = True
        return None

    def _rows_within(self, reached: Mask, pairs: Index, first_pair: Index) -> Stored:
        """The rows of these pairs, but that those of the other states stay put and earn nothing."""
        states = np.repeat(np.arange(self.n_states), np.diff(first_pair))
        is_kept = reached[states]
        known, rewards = self.factors.rows(pairs[is_kept], offsets_of(np.diff(first_pair) * reached), by_outcome=True)
        rows, order = Rows.of(*known.rows.with_loops(states[~is_kept])), np.empty(len(pairs), np.int32)
        order[is_kept], order[~is_kept] = known.pair_row, np.arange(known.rows.n_rows, rows.n_rows)

        def padded(reward: Reward) -> Reward:
            per_pair = np.zeros(len(pairs))
            per_pair[is_kept] = reward.per_pair
            each = reward.per_entry
            each = None if each is None else frozen(np.pad(each, (0, len(pairs)))[rows.entries(order)])
            return Reward(frozen(per_pair), each, reward.is_cost)

        dynamics = replace(known, first_pair=frozen(first_pair), rows=rows, shared_row=frozen(order))
        if known.shared_row is None:
            dynamics = replace(dynamics, rows=rows.take(order), shared_row=None)
        return dynamics, {name: padded(one) for name, one in rewards.items()}

    def __reduce__(self) -> Any:
        """Functions can seldom be pickled, so the rows are."""
        return object.__new__, (Model,), vars(self.with_outcomes())


def restricted(policy: Policy, model: Model, pairs: Index) -> Policy:
    """The same policy in a model that has only these of its pairs."""
    choice = np.arange(len(pairs)) if len(pairs) == model.n_states else pairs.searchsorted(policy.choice)
    return Policy(model, frozen(choice.astype(np.int32)), None if policy.weights is None else policy.weights[pairs])


def _none(model: Model) -> Index:
    return frozen(np.full(model.n_states, -1, np.int32))
