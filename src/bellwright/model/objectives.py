"""What is optimised."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Set
from dataclasses import KW_ONLY, MISSING, dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bellwright.display.text import counted
from bellwright.model.counting import check_counting, counting_weights
from bellwright.model.discounts import (
    LARGEST_RATE,
    check_discount,
    check_length,
    check_rate,
    checked_discounts,
    discount_table,
)
from bellwright.model.errors import ModelError, check_count
from bellwright.model.inputs import is_keyed, on_host
from bellwright.model.model import Model
from bellwright.model.per_state import mask_over, numbers_over
from bellwright.model.rewards import Reward, RewardLike, checked_weights
from bellwright.model.wording import TERSE, Wording
from bellwright.runtime.arrays import Index, Mask, Vector, frozen
from bellwright.runtime.messages import Option

NEEDS_TIME = (
    "a rate of discounting needs a model with rates or durations, and this one moves in steps. "
    "For a rate r per step, use the discount exp(-r), or 1 / (1 + r) for interest."
)
LIKELY_RATE = 0.2  # a discount below this is more often an interest rate than meant
NAMED_STATES = 3  # of a target: more are only counted


@dataclass(frozen=True, repr=False)
class Objective:
    """What to optimise. Unless `minimize` says otherwise, a cost is minimised and anything else maximised."""

    is_per_step: ClassVar[bool] = False  # whether its values are long-run rates, which no passing state affects
    _: KW_ONLY
    minimize: bool | None = None

    def minimizes(self, model: Model) -> bool:
        """Whether less is better in this model."""
        return bool(self.minimize)

    def sign(self, model: Model) -> float:
        """The factor that turns its values into ones to maximise."""
        return -1.0 if self.minimizes(model) else 1.0

    @property
    def n_steps(self) -> int | None:
        """After how many steps it ends, if it does."""
        return None

    @property
    def step_discount(self) -> float:
        """The weight of each step against the one before."""
        return 1.0

    @property
    def time_bound(self) -> float | None:
        """At what time it ends in a model with rates, if it does."""
        return None

    def discount_rate(self, model: Model) -> float:
        """In a model with rates or durations, time `t` has the weight `exp(-rate * t)`. A misfit is a `ModelError`."""
        return 0.0

    @property
    def is_stationary(self) -> bool:
        """Whether each step and state is weighed alike, by `step_discount`."""
        return True

    @property
    def n_decisions(self) -> int | None:
        """At how many times an action is chosen, if it ends."""
        return self.n_steps

    def discounts(self, model: Model, times: Index) -> Vector:
        """The discount of the step from each of these times: a row for each, with one column or one for each state."""
        return np.full((len(times), 1), self.step_discount)

    def weights(self, times: Index) -> tuple[Vector, Vector]:
        """At each of these times, the weight of the reward of the step that starts, and of the one that ends."""
        return np.ones(len(times)), np.zeros(len(times))

    @property
    def is_discounted(self) -> bool:
        """Whether it goes on for ever, with a discount below 1."""
        return self.n_steps is None and self.step_discount < 1

    @property
    def is_weighted_sum(self) -> bool:
        """Whether it adds up rewards over steps whose weights have a finite sum, so that the graph does not matter."""
        return False

    @property
    def adds_rewards(self) -> bool:
        """Whether it depends on the model's own rewards."""
        return False

    def for_reward(self, name: str) -> Objective:
        """The same kind of total of another reward, with nothing at the end, to be maximised."""
        raise ModelError(f"{self!r} adds up no reward.")

    def defaulting_to(self, name: str) -> Objective:
        """The same with this reward, if it takes one and names none."""
        return self

    def with_discount(self, discount: float) -> Objective:
        raise ModelError(f"{self!r} has no discount to vary. Use Discounted or Horizon.")

    def with_steps(self, steps: int) -> Objective:
        raise ModelError(f"{self!r} has no horizon to vary. Use Horizon.")

    def describe(self, model: Model, words: Wording = TERSE) -> str:
        """What is measured, such as "expected cost at discount 0.99"."""
        raise NotImplementedError

    def value_name(self, model: Model) -> str:
        """What to call a value at the head of a column or on an axis."""
        return "value"

    def reward_in(self, model: Model) -> Reward:
        """What each step earns."""
        return Reward(frozen(np.zeros(model.n_pairs)))

    def named_reward(self, model: Model) -> dict[str, Reward]:
        """The same by its name, if it is made of the model's own rewards."""
        return {}

    def lookahead_reward(self, model: Model) -> RewardLike | Vector:
        """The same as the model would be asked for it, or else for each pair."""
        return self.reward_in(model).per_pair

    def ends(self, model: Model) -> tuple[Mask, Mask]:
        """The target, and all the states in which the outcome is decided. Most objectives have neither."""
        nowhere = frozen(np.zeros(model.n_states, np.bool_))
        return nowhere, nowhere

    def last_values(self, model: Model) -> Vector:
        """What each state is worth with no step left."""
        return np.zeros(model.n_states)

    def _keep_own(self, *names: str) -> None:
        """Parts of a solution are worked out when they are read, by which time the caller's list may have changed."""
        for name in names:
            object.__setattr__(self, name, _own_copy(getattr(self, name)))

    def __repr__(self) -> str:
        """As it would be typed."""
        return f"{type(self).__name__}({', '.join(self._arguments())})"

    def _arguments(self) -> list[str]:
        given = [(one, getattr(self, one.name)) for one in sorted(fields(self), key=lambda one: one.kw_only is True)]
        return [
            repr(value) if field.default is MISSING else f"{field.name}={value!r}"
            for field, value in given
            if value is not field.default and not (isinstance(value, float | str) and value == field.default)
        ]


@dataclass(frozen=True, repr=False)
class RewardObjective(Objective):
    """An objective that adds up a reward.

    `reward` is the name of one of the model's rewards or costs, and may be left out if there is only one. A dict of
    names to weights, such as `{"revenue": 1, "cost": -1}`, adds several up: that is a cost if those with a positive
    weight are. `reward=1` counts the steps until a terminal state, or with rates or durations the time.
    """

    _: KW_ONLY
    reward: RewardLike = None

    def __post_init__(self) -> None:
        if self.reward is not None and isinstance(self.reward, Mapping):
            object.__setattr__(self, "reward", checked_weights(self.reward))

    def minimizes(self, model: Model) -> bool:
        return model.reward(self.reward).is_cost if self.minimize is None else self.minimize

    @property
    def adds_rewards(self) -> bool:
        return self.reward != 1

    def for_reward(self, name: str) -> Objective:
        return replace(self, reward=name, minimize=False)

    def defaulting_to(self, name: str) -> Objective:
        return replace(self, reward=name) if self.reward is None else self

    def value_name(self, model: Model) -> str:
        if not self.adds_rewards:
            return "steps" if model.time == "steps" else "time"
        if not self.reward_in(model).is_cost:
            return "value"
        # Beside a cost called so, "cost" would name the wrong one.
        return self.reward if isinstance(self.reward, str) and "cost" in model.rewards else "cost"

    def reward_in(self, model: Model) -> Reward:
        return model.reward(self.reward)

    def named_reward(self, model: Model) -> dict[str, Reward]:
        return {} if self.reward == 1 else {model.reward_name(self.reward): model.reward(self.reward)}

    def lookahead_reward(self, model: Model) -> RewardLike | Vector:
        return self.reward


@dataclass(frozen=True, repr=False)
class Total(RewardObjective):
    """The expected sum of all rewards, undiscounted, over all policies. Values may be infinite."""

    def with_discount(self, discount: float) -> Objective:
        return Discounted(discount, minimize=self.minimize, reward=self.reward)

    def describe(self, model: Model, words: Wording = TERSE) -> str:
        return f"expected total {words.reward(model, self.reward)}"


@dataclass(frozen=True, repr=False)
class Discounted(RewardObjective):
    """The expected sum of rewards, each weighted by `discount` to the power of its step. At 1 this is `Total()`.

    A model with rates takes `Discounted(rate=0.05)` instead, which weighs time `t` by `exp(-rate * t)`. One with
    durations takes either, and raises `discount` to the power of the time.
    """

    discount: float

    def __new__(cls, discount: float | None = None, **options: Any) -> Any:
        if "rate" not in options:
            return Total(**options) if discount is not None and check_discount(discount) == 1 else super().__new__(cls)
        if discount is not None:
            raise ModelError("give a discount per step or a rate per unit of time, not both.")
        rate = check_rate(options.pop("rate"))
        return DiscountedAtRate(rate=rate, **options) if rate else Total(**options)

    if TYPE_CHECKING:

        def __init__(
            self, discount: float = ..., *, rate: float = ..., reward: RewardLike = None, minimize: bool | None = None
        ) -> None: ...

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "discount", check_discount(self.discount))

    def discount_rate(self, model: Model) -> float:
        if model.time == "rates":
            raise _per_step_error(self.discount)
        return -math.log(self.discount) if self.discount else 1e3 * LARGEST_RATE**4  # nothing outlasts any time

    @property
    def step_discount(self) -> float:
        return self.discount

    @property
    def is_weighted_sum(self) -> bool:
        return True

    def with_discount(self, discount: float) -> Objective:
        return Discounted(discount, minimize=self.minimize, reward=self.reward)

    def describe(self, model: Model, words: Wording = TERSE) -> str:
        return f"expected {words.reward(model, self.reward)}{words.discount(model, self.discount)}"


@dataclass(frozen=True, repr=False, kw_only=True)
class DiscountedAtRate(RewardObjective):
    """What `Discounted(rate=...)` gives. It is no `Discounted`, so that nothing can take it for one by steps."""

    rate: float

    @property
    def n_steps(self) -> int | None:
        raise ModelError(NEEDS_TIME)

    @property
    def step_discount(self) -> float:
        raise ModelError(NEEDS_TIME)

    @property
    def is_discounted(self) -> bool:
        return True

    def discount_rate(self, model: Model) -> float:
        return self.rate

    def describe(self, model: Model, words: Wording = TERSE) -> str:
        return f"expected {words.reward(model, self.reward)}{words.rate(model, self.rate)}"

    def __repr__(self) -> str:
        return f"Discounted(rate={self.rate!r}{''.join(', ' + part for part in self._arguments()[:-1])})"


@dataclass(frozen=True, repr=False)
class Horizon(RewardObjective):
    """The expected sum of the rewards of `steps` steps, each weighted by `discount` to the power of its step.

    `terminal_values`, a dict or a number for each state, is what ending there is worth. The policy is a `Schedule`.
    The discount may be up to 2, for amounts that grow faster than interest. It may also be a list with one for each
    step, a dict with one for each state, or a matrix by step and state.

    `counting` says in which state a step's reward is counted: that at its "start", that at its "end", half in each
    ("trapezoid", the half-cycle correction), or by Simpson's rule ("simpson"). All but the first count a reward at the
    very end too, so their schedule has one more rule. Terminal values come on top, in full.

    For a chain with rates, `steps` is a time, and `rate` discounts time `t` by `exp(-rate * t)`.
    """

    steps: Any  # an int, unless it can only be a time
    discount: Any = 1.0
    terminal_values: Any = None
    _: KW_ONLY
    counting: str = "start"
    rate: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "steps", check_length(self.steps, "the horizon"))
        object.__setattr__(self, "rate", None if self.rate is None else check_rate(self.rate))
        object.__setattr__(self, "discount", checked_discounts(self.discount, self.steps))
        check_counting(self.counting)
        self._keep_own("terminal_values")

    @property
    def n_steps(self) -> int:
        if self.rate is not None:
            raise ModelError(NEEDS_TIME)
        return check_count(self.steps, "in a model that moves in steps, the horizon", 0)

    @property
    def time_bound(self) -> float:
        return float(self.steps)

    def discount_rate(self, model: Model) -> float:
        if self.counting != "start":
            raise ModelError("with rates, rewards are counted as they accrue. Leave out " + Option("counting") + ".")
        if not isinstance(self.discount, float) or self.discount != 1:
            raise _per_step_error(self.discount)
        return self.rate or 0.0

    @property
    def step_discount(self) -> float:
        """Whatever knows of only one weight for all steps gets an error, and no false answer."""
        if self.rate is not None:
            raise ModelError(NEEDS_TIME)
        if self.counting != "start":
            raise ModelError("this counts each step at its start. Leave out " + Option("counting") + ".")
        if not isinstance(self.discount, float):
            raise ModelError("this needs one discount for all steps and states.")
        return self.discount

    @property
    def is_stationary(self) -> bool:
        return self.counting == "start" and isinstance(self.discount, float)

    @property
    def n_decisions(self) -> int:
        return self.n_steps + (self.counting != "start" and self.steps > 0)

    def discounts(self, model: Model, times: Index) -> Vector:
        table = discount_table(self.discount, model.states)
        # No time passes after the last decision.
        return np.where(times[:, None] < self.steps, table.take(times, axis=0, mode="clip"), 1.0)

    def weights(self, times: Index) -> tuple[Vector, Vector]:
        return counting_weights(self.counting, self.steps, times)

    @property
    def is_weighted_sum(self) -> bool:
        return True

    def for_reward(self, name: str) -> Objective:
        return replace(self, terminal_values=None, reward=name, minimize=False)

    def with_discount(self, discount: float) -> Objective:
        return replace(self, discount=discount)

    def with_steps(self, steps: int) -> Objective:
        return replace(self, steps=steps)

    def describe(self, model: Model, words: Wording = TERSE) -> str:
        text = f"expected {words.reward(model, self.reward)} over {words.length(model, self.steps)}"
        if self.rate:
            text += words.rate(model, self.rate)
        if not isinstance(self.discount, float):
            text += words.discount(model, None)
        elif self.discount != 1:
            text += words.discount(model, self.discount)
        return text + words.counting(self.counting)

    def lookahead_reward(self, model: Model) -> RewardLike | Vector:
        if self.counting == "start":
            return self.reward
        return frozen(self.weights(np.zeros(1, np.int64))[0] * self.reward_in(model).per_pair)

    def last_values(self, model: Model) -> Vector:
        if self.terminal_values is None:
            return super().last_values(model)
        return numbers_over(model.states, self.terminal_values, "the terminal values")


@dataclass(frozen=True, repr=False)
class Average(RewardObjective):
    """The reward per step, or unit of time, in the long run, also called the gain. The solution has a `bias` too."""

    is_per_step: ClassVar[bool] = True

    def describe(self, model: Model, words: Wording = TERSE) -> str:
        return f"average {words.reward(model, self.reward)} per {words.period(model)}"

    def value_name(self, model: Model) -> str:
        return f"{super().value_name(model).replace('value', 'reward')} per {TERSE.period(model)}"


@dataclass(frozen=True, repr=False)
class Reach(Objective):
    """The probability of reaching `target` without entering `avoid` first, in at most `within` steps if given.

    Each of the two is the name of one of the model's sets, a mask, a state or a list of states. For a chain with
    rates, `within` is a time.
    """

    target: Any
    avoid: Any = None
    within: float | None = None

    def __post_init__(self) -> None:
        if self.within is not None:
            object.__setattr__(self, "within", check_length(self.within, "within"))
        self._keep_own("target", "avoid")

    @property
    def n_steps(self) -> int | None:
        return None if self.within is None else check_count(self.within, "in a model that moves in steps, within", 0)

    @property
    def time_bound(self) -> float | None:
        return None if self.within is None else float(self.within)

    def describe(self, model: Model, words: Wording = TERSE) -> str:
        avoiding = "" if self.avoid is None else f" before {_states_text(model, self.avoid, words)}"
        within = "" if self.within is None else f" within {words.length(model, self.within)}"
        return f"probability of reaching {_states_text(model, self.target, words)}{avoiding}{within}"

    def value_name(self, model: Model) -> str:
        return "probability"

    def ends(self, model: Model) -> tuple[Mask, Mask]:
        """The target, and that with the states to avoid. As in `!avoid U target`, the target wins."""
        target = mask_over(model.states, self.target, model.sets)
        return target, target if self.avoid is None else target | mask_over(model.states, self.avoid, model.sets)

    def last_values(self, model: Model) -> Vector:
        return self.ends(model)[0].astype(np.float64)


@dataclass(frozen=True, repr=False)
class Until(RewardObjective):
    """The expected reward gathered before `target` is reached. It is infinite for a policy that may miss the target.

    `target` is given as for `Reach`.
    """

    target: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        self._keep_own("target")

    def describe(self, model: Model, words: Wording = TERSE) -> str:
        return f"expected {words.reward(model, self.reward)} before reaching {_states_text(model, self.target, words)}"

    def ends(self, model: Model) -> tuple[Mask, Mask]:
        target = mask_over(model.states, self.target, model.sets)
        return target, target


def _per_step_error(discount: Any) -> ModelError:
    rate = float(f"{-math.log(discount):.10g}") if isinstance(discount, float) and 0 < discount < 1 else None
    remedy = "Give a rate per unit of time with " if rate is None else f"For {discount:g} per unit of time, use "
    option = Option("rate") if rate is None else Option("rate", rate)
    return ModelError("this model has rates, so it has no steps to discount. " + remedy + option + " instead.")


def _states_text(model: Model, given: Any, words: Wording) -> str:
    if isinstance(given, str):
        return words.state(given)
    members = np.flatnonzero(mask_over(model.states, given, model.sets))
    if not 0 < len(members) <= NAMED_STATES:
        return f"one of {counted(len(members), 'state')}"
    return " or ".join(words.state(model.states[member]) for member in members.tolist())


def _own_copy(given: Any) -> Any:
    """States, a mask or numbers by state, in a copy that means the same."""
    given = on_host(given)
    if is_keyed(given):
        return dict(given.items()) if isinstance(given, Mapping) else given.copy()
    if getattr(given, "shape", ()):
        return frozen(np.array(given))
    if isinstance(given, Iterator) or (isinstance(given, Iterable) and not isinstance(given, Hashable)):
        return set(given) if isinstance(given, Set) else list(given)
    return given
