"""The one model type: a chain, a reward process or a decision process."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np

from bellwright.model.dynamics import Dynamics, Time
from bellwright.model.errors import ModelError
from bellwright.model.labels import Labels
from bellwright.model.per_state import distribution_over
from bellwright.model.rewards import Reward, RewardLike, checked_weights, sum_name, weighted_sum
from bellwright.runtime.arrays import Index, Mask, Vector, frozen
from bellwright.runtime.messages import Option

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from bellwright.model.policy import PolicyLike
    from bellwright.model.uncertainty import Uncertainty

NO_ACTION = -1  # the action of the only pair of a terminal state, or of a state of a chain
CHANGES_WITH_STEP = (
    "this needs a model that is the same at every step, and this one changes with the step (by_step). It can be "
    "solved, evaluated, compared and simulated over a horizon, or followed as a cohort. One step is model.at(step)."
)


class Source(Protocol):
    """The functions that a model was made from."""

    def with_parameters(self, parameters: Any) -> Model:
        """What they make of other parameters."""

    def with_outcomes(self, model: Model) -> Model:
        """The model that they made, with each outcome's own reward."""

    def restarted(self, start: Any) -> Source:
        """The same, for models that are then given this start."""


class Arrays(NamedTuple):
    """A model as `from_pairs` takes it: pair `i` is `action[i]` in `state[i]`, earns `R[i]` and leads on by `P[i]`.

    `P` is a SciPy `csr_array`. `state` and `action` are positions in the model's labels, and -1 stands for no action.
    """

    P: csr_array
    R: Vector | None
    state: Index
    action: Index


DISCRETIZE = Option("discretize", python="bw.discretize(model, step)")


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An immutable, labelled, sparse Markov model. Make one with `read` or one of the `from_...` functions.

    A reward process has one pair per state, and a chain has no rewards either. A terminal state has one pair, which
    has no action, earns nothing and stays put.

    - `states` and `actions` are sequences of labels, in the source's order. `states.index(label)` is a state's position
      in every array of values.
    - `rewards` has each reward and cost by its name, and `sets` a mask of states for each name.
    - `terminal` is a mask, and `start` a probability for each state, or None.
    - `discount` is the one that the source suggests, or None.
    - `notes` has what whoever solves the model should be told, such as that rows were rescaled.
    """

    is_part: ClassVar[bool] = False  # whether it is one rank's block of a larger model
    is_stationary: ClassVar[bool] = True  # whether it is the same at every step
    is_stored: ClassVar[bool] = True  # whether its rows are at hand, or have to be written out when they are read
    states: Labels
    actions: Labels
    dynamics: Dynamics
    pair_action: Index  # int32 positions in `actions`, or NO_ACTION
    rewards: Mapping[str, Reward]
    terminal: Mask
    start: Vector | None = None
    sets: Mapping[str, Mask] = field(default_factory=dict)
    discount: float | None = None
    notes: tuple[str, ...] = ()
    axes: tuple[str, ...] | None = None  # of the array that it was made from, if any
    source: Source | None = field(default=None, init=False)  # `replace` drops it, as it no longer makes that model
    uncertainty: Uncertainty | None = field(default=None, init=False)  # and this, which is about those very numbers

    @property
    def n_states(self) -> int:
        """The number of states."""
        return self.dynamics.n_states

    @property
    def n_pairs(self) -> int:
        """The number of state-action pairs."""
        return self.dynamics.n_pairs

    @property
    def has_choices(self) -> bool:
        """Whether some state offers more than one action."""
        return self.n_pairs > self.n_states

    @property
    def time(self) -> Time:
        """How time passes in it: in "steps", by "rates" or by "durations"."""
        return "steps"

    @property
    def transitions(self) -> Dynamics:
        """Where each pair can lead, whatever time that takes. Only `dynamics` is sure to be one step."""
        return self.dynamics

    @property
    def timings(self) -> list[Vector]:
        """The rate or the duration of each entry of `transitions`, if they have one."""
        return []

    def at(self, step: int) -> Model:
        """The model that holds once `step` steps have been taken: itself, unless it comes from `by_step`."""
        return self

    def turns(self, steps: int) -> Sequence[int]:
        """The steps among the first `steps` at which another model takes over."""
        return range(min(steps, 1))

    def check_steps(self, steps: int) -> None:
        """Raise `ModelError` if it has fewer steps."""

    def actions_at(self, state: Hashable) -> list[Any]:
        """The actions that a state offers."""
        pairs = self.pairs_of(self.states.index(state))
        codes = self.action_codes(np.arange(pairs.start, pairs.stop))
        return [self.actions[code] for code in codes.tolist() if code != NO_ACTION]

    def pairs_of(self, position: int) -> slice:
        """The pairs of the state at this position."""
        return slice(*self.dynamics.first_pair[position : position + 2].tolist())

    def action_codes(self, pairs: Index) -> Index:
        """`pair_action[pairs]`, also where there is no room for all of that."""
        return self.pair_action[pairs]

    def find_pairs(self, states: Index, actions: Index) -> Index:
        """The pair at each position of a state and of an action (or NO_ACTION), and -1 where it is not offered."""
        width = np.int64(len(self.actions) + 1)
        keys, wanted = self.dynamics.pair_state * width + self.pair_action, states * width + actions
        order = np.argsort(keys, kind="stable")
        pairs = order[np.minimum(keys[order].searchsorted(wanted), len(keys) - 1)]
        return np.where(keys[pairs] == wanted, pairs, -1)

    def has_same_pairs(self, other: Model) -> bool:
        """Whether the other model has the same states with the same actions, in the same order."""
        return (
            self.states == other.states
            and self.actions == other.actions
            and np.array_equal(self.dynamics.first_pair, other.dynamics.first_pair)
            and np.array_equal(self.pair_action, other.pair_action)
        )

    def action_of(self, pair: int) -> Any:
        """The label of a pair's action, or None."""
        code = int(self.action_codes(np.array([pair]))[0])
        return None if code == NO_ACTION else self.actions[code]

    def reward(self, which: RewardLike = None) -> Reward:
        """The reward that an objective's `reward=` names. Its `per_pair` is what each pair earns on average."""
        if which is None and len(self.rewards) == 1:
            return next(iter(self.rewards.values()))
        if isinstance(which, Mapping):
            return self._sum(checked_weights(which))
        if isinstance(which, str) and which in self.rewards:
            return self.rewards[which]
        if which == 1:
            return Reward(frozen(np.where(self.terminal[self.dynamics.pair_state], 0.0, 1.0)))
        if not self.rewards:
            raise ModelError(
                "the model has no rewards or costs. Give it some, or pass " + Option("reward", 1) + " to count steps."
            )
        cause = "the model has several rewards" if which is None else f"the model has no reward {which!r}"
        remedy = f"Choose one of {', '.join(map(repr, self.rewards))} with " + Option("reward")
        if which is None:
            are_costs = all(reward.is_cost for reward in self.rewards.values())
            by_kind = sorted(self.rewards, key=lambda name: self.rewards[name].is_cost)
            net = {name: -1 if self.rewards[name].is_cost and not are_costs else 1 for name in by_kind}
            remedy += ", or add them up with " + Option("reward", net)
        raise ModelError(f"{cause}. " + remedy + ".")

    def reward_name(self, which: RewardLike = None) -> str:
        """What that reward is called."""
        if isinstance(which, Mapping):
            return sum_name(which)
        self.reward(which)
        return which if isinstance(which, str) else "number of steps" if which == 1 else next(iter(self.rewards))

    def _sum(self, weights: dict[str, float]) -> Reward:
        if self.rewards.keys() == {name := sum_name(weights)}:  # a reward process that was made for this sum
            return self.rewards[name]
        # One solve asks several times, and a sweep over weights must not keep them all.
        last: tuple[str, Reward] | None = self.__dict__.get("_last_sum")
        if last is None or last[0] != repr(weights):
            named = {name: self.reward(str(name)) for name in weights}
            last = self.__dict__["_last_sum"] = repr(weights), weighted_sum(named, weights, self.transitions.rows)
        return last[1]

    def starting_at(self, start: Any) -> Model:
        """The same model with another start: a state, a dict of probabilities, or one probability per state."""
        restarted = replace(self, start=distribution_over(self.states, start)).known_to(self.uncertainty)
        return restarted.made_by(self.source and self.source.restarted(start))

    def known_to(self, uncertainty: Uncertainty | None) -> Model:
        object.__setattr__(self, "uncertainty", uncertainty)
        return self

    def made_by(self, source: Source | None) -> Model:
        object.__setattr__(self, "source", source)
        return self

    def with_parameters(self, parameters: Any) -> Model:
        """The model that the same functions give for other `parameters`, with no new compilation."""
        if self.source is None:
            raise ModelError("with_parameters needs a model that from_function(..., parameters=...) made here.")
        return self.source.with_parameters(parameters)

    def with_outcomes(self) -> Model:
        """The same model with what each outcome earns, where a large one from functions holds only each pair's mean."""
        return self if self.source is None else self.source.with_outcomes(self)

    def following(
        self, policy: PolicyLike, origins: Callable[[], Index] | None = None, steps: float = math.inf
    ) -> tuple[Model, PolicyLike]:
        """A model `with_outcomes` in which to simulate a policy for so many steps from these states, and that policy.

        It may lack all that such episodes cannot meet.
        """
        return self.with_outcomes(), policy

    @property
    def n_stored(self) -> int:
        """About how much memory it holds, in transitions."""
        return len(self.dynamics.rows.successors) + self.n_pairs

    @property
    def digest(self) -> str | None:
        """A hash of its transitions and rewards, if they are not stored."""
        return None

    def counted_transitions(self) -> tuple[int, str]:
        """How many it has, and what to call them."""
        return self.transitions.n_transitions, "transitions"

    def to_arrays(self, reward: RewardLike = None) -> Arrays:
        """A copy of the transition matrix, with a row for each pair, and each pair's mean reward, state and action."""
        earned = self.reward(reward).per_pair.copy() if self.rewards or reward is not None else None
        matrix = self.dynamics.pair_rows().matrix(self.n_states)
        return Arrays(matrix, earned, self.dynamics.pair_state.copy(), self.pair_action.copy())

    def with_rewards(self, R: Any = None, *, costs: Any = None, axes: str | None = None) -> Model:
        """The same transitions, neither copied nor checked again, with these rewards and costs in place of all its own.

        They take the forms of `from_arrays`, or have one number for each pair, in the order of `reward().per_pair`.
        Those of terminal states, and of actions that are not offered, are ignored. A single reward or cost keeps its
        name. `axes` is for rewards by transition, unless they are laid out like the `P` that the model was made from.
        """
        from bellwright.model.layout import with_rewards

        return with_rewards(self, R, costs, axes)

    def under(self, policy: PolicyLike) -> Model:
        """The reward process that a policy leaves."""
        from bellwright.model.policy import Policy

        return Policy.of(self.with_outcomes(), policy).reward_process()

    def __deepcopy__(self, memo: object) -> Model:
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Functions can seldom be pickled, so what only they know is worked out now."""
        return vars(self.with_outcomes()) | {"source": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickled arrays come back writable."""
        self.__dict__.update(state)
        fields = [field for part in (self, self.dynamics, *self.rewards.values()) for field in vars(part).values()]
        for array in [*fields, *vars(self.dynamics).get("rows", ()), *self.sets.values()]:
            if isinstance(array, np.ndarray):
                array.setflags(write=False)

    def _repr_html_(self) -> str:
        from bellwright.model.display import as_html

        return as_html(self)

    def __repr__(self) -> str:
        kind = "decision process" if self.has_choices else "reward process" if self.rewards else "chain"
        sizes = [f"{self.n_states:,} states", "{:,} {}".format(*self.counted_transitions())]
        if self.has_choices:
            sizes.insert(1, f"{len(self.actions):,} actions, {self.n_pairs:,} pairs")
        if self.time != "steps":
            sizes[-1] += f" with {self.time}"
        rewards = f"; {', '.join(self.rewards)}" if self.rewards else ""
        return f"<Model: a {kind} of {', '.join(sizes)}{rewards}>"


def needs_steps(time: Time) -> str:
    """The refusal of whatever knows only of steps."""
    remedy = " To get one, use " + DISCRETIZE + "." if time == "rates" else ""
    return f"this needs a model that moves in equal steps, and this one has {time}." + remedy


def check_model(model: object, steps: int | None = None, *, timed: bool = False) -> None:
    """Refuse anything else that is passed for a model, and say how to get one from it.

    Only a caller that follows it for so many `steps`, each by its own model, gets one that changes with the step.
    Only one that says it knows of `timed` models gets one with rates or durations.
    """
    if not isinstance(model, Model):
        kind = type(model).__name__
        remedies = {"Fit": "Pass its .model.", "Log": "To choose a policy from a log, use bw.recommend."}
        remedy = remedies.get(kind, "Make one with bw.read or bw.from_arrays.")
        if hasattr(model, "tiles"):
            kind, remedy = "a Batch", "Only solve, evaluate and cohort take all its draws at once. One is batch[draw]."
        raise TypeError(f"a Model is needed, not {kind}. {remedy}")
    if model.time != "steps" and not timed:
        raise ModelError(needs_steps(model.time))
    if steps is not None:
        model.check_steps(steps)
    elif not model.is_stationary:
        raise ModelError(CHANGES_WITH_STEP)
