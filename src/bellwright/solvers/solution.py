"""What a solve returns."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, cast

import numpy as np

from bellwright.certify import widths
from bellwright.display.digits import at_most
from bellwright.model import Model, ModelError, Objective, Policy
from bellwright.runtime.arrays import Vector
from bellwright.runtime.messages import Option
from bellwright.runtime.rounding import SMALLEST_FLOAT, UNIT_ROUNDOFF
from bellwright.solvers import display
from bellwright.solvers.lookahead import Lookahead, QValues

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")


class Deferred(Generic[T]):
    """A field that takes a value, or a function to call when the value is first read. It defaults to None."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, instance: Any, value: T | Callable[[], T]) -> None:
        instance.__dict__[self._name] = value

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        value = None if instance is None else instance.__dict__.get(self._name)
        if callable(value):
            value = instance.__dict__[self._name] = value()
        return cast("T", value)


class Round(NamedTuple):
    """One round of a traced solve: the method's own `values` and `policy`, and `lower` and `upper` on the answer.

    The values may still lie outside those bounds.
    """

    values: Vector
    policy: Policy
    lower: Vector
    upper: Vector

    def __repr__(self) -> str:
        values = np.array2string(self.values, 200, 4, separator=", ", threshold=8)
        gap = at_most(float(widths(self.lower, self.upper).max(initial=0)), 2)
        return f"<Round: values {values}, bounds at most {gap} apart>"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution:
    """Values with proven bounds, in the order of `model.states`, and the policy that earns them.

    - `lower` and `upper` are arrays between which the true values lie, and `values` is their midpoint.
    - `policy` is a `Policy`, or a `Schedule` where the objective has a number of steps.
    - `model` and `objective` are what was solved, `method` says what was run or chosen, and `rounds` counts its rounds.
    - `trace` has a `Round` for each of those, if the solve had `trace=True`.
    - Under `Average`, `values` is the gain and `bias` each state's head start. `bias_bounds` is a pair of arrays
      between which the bias lies. Where they are too wide to be of use, `bias` is NaN.
    """

    model: Model
    objective: Objective
    values: Vector
    lower: Vector
    upper: Vector
    policy: Policy
    method: str
    rounds: int
    loss: float | Callable[[], float]  # read it as `policy_loss`
    lookahead: Deferred[Lookahead | None] = Deferred()  # what Q-values are made from
    bias: Deferred[Vector | None] = Deferred()
    bias_bounds: Deferred[tuple[Vector, Vector] | None] = Deferred()
    trace: tuple[Round, ...] = ()
    case: str | None = None  # "worst" or "best", where the probabilities are uncertain
    temperature: float = 0.0  # of a soft maximum

    @cached_property
    def policy_loss(self) -> float:
        """A proven bound on how much the best policy can beat this one by, from any state."""
        return self.loss() if callable(self.loss) else self.loss

    @property
    def gap(self) -> float:
        """The width of the widest bounds."""
        return float(widths(self.lower, self.upper).max(initial=0))

    def value(self, state: Hashable) -> float:
        """The value of one state."""
        return float(self.values[self.model.states.index(state)])

    @property
    def start_value(self) -> float:
        """The value under `model.start`."""
        return float(total_under(self._start(), self.values))

    @property
    def start_bounds(self) -> tuple[float, float]:
        """Proven bounds on `start_value`."""
        lower, upper = bounds_under(self._start(), self.lower, self.upper)
        return float(lower), float(upper)

    @cached_property
    def q_values(self) -> QValues:
        """What each action is worth if it is taken once, and the policy followed from then on."""
        if self.lookahead is None:
            raise ModelError(f"this solution of {self.objective} has no Q-values.")
        return QValues.of(self.model, self.lookahead)

    def tied_actions(self, state: Hashable) -> list[Any]:
        """The actions of a state that the bounds cannot tell from the best."""
        return self.q_values.tied(state)

    def table(self) -> pd.DataFrame:
        """A DataFrame of each state's action, value and bounds, its runner-up, and what choosing that once would lose.

        Of a stochastic policy it shows the likeliest action with its probability. `policy.table()` has them all.
        """
        import pandas as pd

        model = self.model
        columns: dict[str, Any] = {}
        if len(model.actions):
            columns["action"] = self.policy.actions
        if self.policy.weights is not None:
            columns["probability"] = self.policy.weights[self.policy.choice]
        columns |= {"value": self.values, "lower": self.lower, "upper": self.upper}
        if self.bias is not None:
            columns["bias"] = self.bias
        if model.has_choices and self.lookahead is not None:
            columns["runner_up"], columns["loss"] = self.q_values.runners_up(self.policy)
        if self.case is not None:
            columns["case"] = np.full(model.n_states, self.case, object)
        if self.temperature:
            columns["temperature"] = np.full(model.n_states, self.temperature)
        columns = model.states.before(columns, np.arange(model.n_states))
        # Left to itself, pandas would turn a missing action into NaN.
        return pd.DataFrame({name: pd.Series(column, dtype=column.dtype) for name, column in columns.items()})

    def _start(self) -> Vector:
        if self.model.start is None:
            raise ModelError(
                "the model has no start. Give it one with " + Option("start", python="model.starting_at(state)") + "."
            )
        return self.model.start

    def __getstate__(self) -> dict[str, Any]:
        """What was put off is worked out now, since the functions that would do it cannot be pickled."""
        return vars(self) | {name: getattr(self, name) for name in ("lookahead", "bias", "bias_bounds")}

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)


def total_under(start: Vector, numbers: Vector) -> Vector:
    """Their sum over the last axis, which is the state, weighted by a start."""
    if start.ndim == 1 and len(support := np.flatnonzero(start > 0)) == 1:
        start, numbers = start[support], numbers[..., support]
    with np.errstate(invalid="ignore"):
        terms = np.where(start > 0, start * numbers, 0.0)
        total: Vector = terms.sum(axis=-1)
    if np.isnan(total).any() and (mixes := (terms == np.inf).any(-1) & (terms == -np.inf).any(-1)).any():
        whose = f" of draw {mixes.argmax()}" if mixes.ndim else ""
        raise ModelError(f"the start{whose} mixes states worth plus and minus infinity, so it has no value.")
    return total


def bounds_under(start: Vector, lower: Vector, upper: Vector) -> tuple[Vector, Vector]:
    """Proven bounds on such a sum."""
    terms = np.count_nonzero(start, axis=-1)
    size = total_under(start, np.maximum(*(np.nan_to_num(np.abs(bound), posinf=0) for bound in (lower, upper))))
    error = np.where(terms == 1, 0.0, (2 * terms + 4) * (UNIT_ROUNDOFF * size + SMALLEST_FLOAT))
    return total_under(start, lower) - error, total_under(start, upper) + error
