"""Policies: what to do in each state."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np

from bellwright.model.errors import ModelError
from bellwright.model.labels import Labels
from bellwright.model.mixing import mixed, mixed_rewards
from bellwright.model.model import NO_ACTION, Model
from bellwright.model.policy_input import certain_pairs, triples_of, weights_of
from bellwright.model.rewards import Reward
from bellwright.model.validate import are_own_pairs
from bellwright.runtime.arrays import Index, Vector, first_greatest, frozen, offsets_of, sums_by

if TYPE_CHECKING:
    import pandas as pd

PolicyLike: TypeAlias = (
    "Policy | Mapping[Any, Any] | Sequence[Any] | np.ndarray[Any, Any] | Callable[[Any], Any] | None"
)


@dataclass(frozen=True, eq=False, repr=False)
class Policy(Mapping[Any, Any]):
    """An action, or a distribution over actions, for each state of a model.

    `policy[state]` is the action: the likeliest one if the policy is random, and None in a terminal state.
    """

    is_stationary: ClassVar[bool] = True
    model: Model
    choice: Index  # of the type of `first_pair`: the likeliest pair of each state
    weights: Vector | None = None  # the probability of each pair, unless the policy is deterministic
    notes: tuple[str, ...] = field(default=(), kw_only=True)  # on how it was read from a table

    def __post_init__(self) -> None:
        """Kernels trust these arrays."""
        first_pair, choice, weights = self.model.dynamics.first_pair, self.choice, self.weights
        is_sound = getattr(choice, "shape", None) == (len(first_pair) - 1,) and choice.dtype.kind == "i"
        is_sound = is_sound and are_own_pairs(first_pair, frozen(choice))
        if is_sound and weights is not None:
            is_sound = weights.shape == (self.model.n_pairs,) and bool(weights.min() >= 0)
            is_sound = is_sound and bool(np.abs(np.add.reduceat(weights, first_pair[:-1]) - 1).max() < 1e-9)
        if not is_sound:
            raise ModelError(
                "these are not pairs of this model. To give a policy by actions, use Policy.of(model, ...)."
            )
        for name, array in (("choice", choice), ("weights", weights)):
            if array is not None and array.flags.writeable:  # so the caller may yet change it
                object.__setattr__(self, name, frozen(array.copy()))

    @classmethod
    def unchecked(cls, model: Model, choice: Index, log_weights: Vector | None = None) -> Policy:
        """The policy of pairs that one of the model's own operators chose, or weighted."""
        policy = cls.__new__(cls)
        choice = choice.astype(model.dynamics.first_pair.dtype, copy=False)
        policy.__dict__.update(model=model, choice=frozen(choice), weights=None)
        if log_weights is not None:
            policy.__dict__.update(weights=frozen(np.exp(log_weights)), log_weights=frozen(log_weights))
        return policy

    @classmethod
    def of(cls, model: Model, policy: PolicyLike) -> Policy:
        """Read a policy for this model.

        It is a dict or a function from each state to an action or to {action: probability}, one action per state, a
        table of probabilities by state and action, or a `Policy` of a model with the same labels. States with only one
        action, or whose actions are all alike, may be left out.
        """
        if not model.is_stationary:
            from bellwright.model.schedule import Schedule, at_each_step, reader_of

            return policy if isinstance(policy, Schedule) else at_each_step(model, reader_of(policy))
        if isinstance(policy, Policy):
            if not policy.is_stationary:
                raise ModelError("this policy changes with the step, so it needs a Horizon. Or pick one: policy.at(0).")
            if policy.model is model:
                return policy
            if model.has_same_pairs(policy.model):
                return cls(model, policy.choice, policy.weights)
            policy = {state: policy.probabilities(state) for state in policy if state in model.states}
        if policy is None:
            if model.has_choices:
                raise ModelError("this model has actions to choose from, so it needs a policy.")
            return cls(model, model.dynamics.first_pair[:-1])
        stated = triples_of(model, policy)
        if (choice := certain_pairs(model, *stated)) is not None:
            return cls(model, frozen(choice))
        return cls.from_weights(model, weights_of(model, *stated))

    @classmethod
    def from_weights(cls, model: Model, weights: Vector) -> Policy:
        """The policy that takes each pair with this probability."""
        taken = np.flatnonzero(weights).astype(np.int32)
        if len(taken) == model.n_states:
            return cls(model, frozen(taken))
        return cls(model, frozen(first_greatest(model.dynamics.first_pair, weights)), weights)

    @classmethod
    def uniform(cls, model: Model) -> Policy:
        """The policy that takes each of a state's actions equally often."""
        if not model.is_stationary:
            from bellwright.model.schedule import at_each_step

            return at_each_step(model, cls.uniform)
        return cls.from_weights(model, (1 / np.diff(model.dynamics.first_pair))[model.dynamics.pair_state])

    @property
    def actions(self) -> np.ndarray[Any, Any]:
        """The action of each state, in the order of the states."""
        return self.model.actions.take(self.model.action_codes(self.choice))

    @property
    def per_pair(self) -> Vector:
        """The probability of each pair, also for a deterministic policy."""
        return sums_by(self.choice, None, self.model.n_pairs) if self.weights is None else self.weights

    @cached_property
    def log_weights(self) -> Vector:
        """The logarithm of each pair's probability. A logit policy knows it even where the probability underflows."""
        with np.errstate(divide="ignore"):
            return frozen(np.log(self.per_pair))

    @property
    def entropies(self) -> Vector:
        """The entropy of each state's choice, in nats."""
        weights, states = self.per_pair, self.model.dynamics.pair_state
        weights = weights / sums_by(states, weights)[states]
        return sums_by(states, -weights * np.log(np.where(weights > 0, weights, 1.0)))

    def probabilities(self, state: Hashable) -> dict[Any, float]:
        """How likely each action is in this state."""
        position = self.model.states.index(state)
        if self.weights is None:
            taken = {int(self.choice[position]): 1.0}
        else:
            pairs = self.model.pairs_of(position)
            taken = dict(enumerate(self.weights[pairs].tolist(), pairs.start))
        codes = zip(self.model.action_codes(np.array(list(taken))).tolist(), taken.values(), strict=True)
        return {self.model.actions[code]: weight for code, weight in codes if weight and code != NO_ACTION}

    def support(self) -> tuple[Index, Vector]:
        """The pairs that the policy takes, in order, and the probability of each."""
        if self.weights is None:
            return self.choice, np.ones(len(self.choice))
        pairs = np.flatnonzero(self.weights)
        return pairs, self.weights[pairs]

    def table(self) -> pd.DataFrame:
        """A DataFrame of each state and action that the policy takes, with its probability."""
        import pandas as pd

        model = self.model
        pairs, weights = self.support()
        columns = {"action": model.actions.take(model.action_codes(pairs)), "probability": weights}
        states = np.arange(len(self)) if self.weights is None else model.dynamics.pair_state[pairs]
        return pd.DataFrame(model.states.before(columns, states))

    def reward_process(self, rewards: Mapping[str, Reward] | None = None, with_outcomes: bool = True) -> Model:
        """The model with this policy's choices made. It has these `rewards` of the model, by default all.

        Only a simulation needs what each outcome earns, which `with_outcomes=False` leaves out.
        """
        model = self.model
        if not model.has_choices:
            return model
        pairs, weights = self.support()
        given = model.rewards if rewards is None else rewards
        if self.weights is None:
            dynamics, means = model.dynamics.select(pairs), [reward.per_pair[pairs] for reward in given.values()]
        else:
            per_state = offsets_of(np.bincount(model.dynamics.pair_state[pairs]))
            dynamics = mixed(model.dynamics, pairs, weights, per_state)
            means = [mixed_rewards(reward.per_pair, pairs, weights, per_state) for reward in given.values()]
        rewards = {
            name: Reward(frozen(mean), self._outcomes(reward, pairs) if with_outcomes else None, reward.is_cost)
            for (name, reward), mean in zip(given.items(), means, strict=True)
        }
        no_actions = frozen(np.full(model.n_states, NO_ACTION, np.int32))
        return replace(model, actions=Labels(0, "action"), dynamics=dynamics, pair_action=no_actions, rewards=rewards)

    def _outcomes(self, reward: Reward, pairs: Index) -> Vector | None:
        """What each entry of the reward process earns, unless that is the same within each row or rows are merged."""
        dynamics = self.model.dynamics
        if reward.per_entry is not None:
            return frozen(reward.per_entry[dynamics.rows.entries(pairs)])
        if self.weights is None or dynamics.shared_row is not None:
            return None
        return frozen(np.repeat(reward.per_pair[pairs], np.diff(dynamics.rows.offsets)[pairs]))

    def __getitem__(self, state: Hashable) -> Any:
        if (position := self.model.states.find(state)) < 0:
            raise KeyError(state)
        return self.model.action_of(int(self.choice[position]))

    def __iter__(self) -> Iterator[Any]:
        return iter(self.model.states)

    def __len__(self) -> int:
        return len(self.choice)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Policy) and (self.model is other.model or self.model.has_same_pairs(other.model)):
            return all(map(np.array_equal, self.support(), other.support()))
        if isinstance(other, Policy) and (self.weights is not None or other.weights is not None):
            return self.keys() == other.keys() and all(self.probabilities(s) == other.probabilities(s) for s in self)
        return super().__eq__(other)

    def __repr__(self) -> str:
        describe = self.__getitem__ if self.weights is None else self.probabilities
        shown = ", ".join(f"{state!r}: {describe(state)!r}" for state in self.model.states[:8])
        return f"{type(self).__name__}({{{shown}{', ...' * (len(self) > 8)}}})"
