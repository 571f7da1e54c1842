"""Looking one step ahead: Q-values, ties, runners-up and greedy improvement."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import singledispatch
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bellwright.certify import Interval, widths
from bellwright.model import (
    NO_ACTION,
    Discounted,
    Horizon,
    Model,
    ModelError,
    Objective,
    Policy,
    PolicyLike,
    Total,
    check_model,
)
from bellwright.model.per_state import numbers_over
from bellwright.model.rewards import RewardLike
from bellwright.operators.cpu import CpuBellman
from bellwright.runtime.arrays import Index, Mask, Vector, frozen, positions
from bellwright.runtime.jit import kernel
from bellwright.runtime.rounding import UNIT_ROUNDOFF, padded

if TYPE_CHECKING:
    import pandas as pd


class Lookahead(NamedTuple):
    """Q-values are `reward + discount * P next`, for a `next` that lies between these bounds."""

    reward: RewardLike | Vector  # which of the model's rewards, or one number per pair
    discount: float | Vector  # or one for each state
    lower: Vector
    upper: Vector
    minimize: bool
    ended: Mask | None = None  # states where the objective is over, so that every action is worth the state's value
    # With rates or durations `reward` is what each pair earns until its next transition, whose time is discounted:
    rate: float | None = None
    reward_error: Vector | None = None  # of each pair, if it is not the model's own


@dataclass(frozen=True, eq=False, repr=False)
class QValues(Mapping[Any, dict[Any, float]]):
    """The worth of each action in each state: `q[state][action]`.

    `numpy.asarray(q)` is a matrix by state and action, with NaN where an action is not offered. `per_pair` has the
    same numbers in the order of the model's pairs, and `error` a proven bound on how far each may be off. That is
    infinite where a solve stopped before it had bounded the values that follow.
    """

    model: Model
    per_pair: Vector
    error: Vector
    minimize: bool
    case: str | None = None  # as in the solution

    @classmethod
    def of(cls, model: Model, ahead: Lookahead) -> QValues:
        return q_values_of(model.at(0), model, ahead)

    def tied(self, state: Hashable) -> list[Any]:
        """The actions that may be best in this state."""
        pairs = self.model.pairs_of(self.model.states.index(state))
        worth, error = self._worth(pairs), self.error[pairs]
        codes = self.model.pair_action[pairs][worth + error >= (worth - error).max()]
        return [self.model.actions[code] for code in codes.tolist() if code != NO_ACTION]

    def greedy(self, incumbent: Policy | None = None) -> Policy:
        """The policy that takes the best action everywhere, and keeps the incumbent's unless that is surely worse."""
        worth = self._worth()
        best = self._first_best(worth)
        if incumbent is not None:
            kept = incumbent.choice
            best = np.where(worth[kept] + self.error[kept] >= worth[best] - self.error[best], kept, best)
        return Policy(self.model, frozen(best.astype(np.int32, copy=False)))

    def runners_up(self, policy: Policy) -> tuple[np.ndarray[Any, Any], Vector]:
        """The best action besides the policy's in each state, and what taking it once would lose."""
        model, worth = self.model, self._worth()
        chosen, worth[policy.choice] = worth[policy.choice], np.nan
        second = self._first_best(worth)
        codes = np.where(second == policy.choice, NO_ACTION, model.pair_action[second])
        loss = widths(worth[second], chosen)
        loss[np.abs(loss) <= self.error[second] + self.error[policy.choice]] = 0
        return model.actions.take(codes), loss

    def shown_runners_up(self, policy: Policy, states: Index) -> tuple[np.ndarray[Any, Any], Vector, Vector]:
        """The same for these states, which are in order, with how far each loss may be off."""
        actions, loss = self.runners_up(policy)
        error = self.error[policy.choice] + np.maximum.reduceat(self.error, self.model.dynamics.first_pair[:-1])
        return actions[states], loss[states], np.where(loss == 0, 0.0, error)[states]

    def table(self) -> pd.DataFrame:
        """A DataFrame with a row for each state and action."""
        import pandas as pd

        model = self.model
        pairs = positions(model.pair_action != NO_ACTION)
        states, actions = model.dynamics.pair_state[pairs], model.pair_action[pairs]
        columns = {"action": model.actions.take(actions), "value": self.per_pair[pairs]}
        table = pd.DataFrame(model.states.before(columns, states))
        return table if self.case is None else table.assign(case=self.case)

    def _worth(self, pairs: slice = slice(None)) -> Vector:
        """Q-values to maximise. One that mixes both infinities is no choice at all."""
        worth = self.per_pair[pairs] * (-1 if self.minimize else 1)
        return np.where(np.isnan(worth), -np.inf, worth)

    def _first_best(self, worth: Vector) -> Index:
        return _first_best(self.model.dynamics.first_pair, worth)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Vector:
        model = self.model
        matrix = np.full((model.n_states, len(model.actions)), np.nan, dtype)
        pairs = positions(model.pair_action != NO_ACTION)
        matrix[model.dynamics.pair_state[pairs], model.pair_action[pairs]] = self.per_pair[pairs]
        return matrix

    def __getitem__(self, state: Hashable) -> dict[Any, float]:
        if (position := self.model.states.find(state)) < 0:
            raise KeyError(state)
        worth = self.per_pair[self.model.pairs_of(position)].tolist()
        return dict(zip(self.model.actions_at(state), worth, strict=False))

    def __iter__(self) -> Iterator[Any]:
        return iter(self.model.states)

    def __len__(self) -> int:
        return self.model.n_states

    def __repr__(self) -> str:
        return str(self.table().to_string(index=False, max_rows=20))


@singledispatch
def q_values_of(first: Model, model: Model, ahead: Lookahead) -> QValues:
    """Those of a model whose first step is this. A kind of model that is not stored rows registers its own."""
    q, error = looked_ahead(model, ahead)
    if ahead.ended is not None:
        pairs = positions(ahead.ended[model.dynamics.pair_state])
        own = Interval(ahead.lower, ahead.upper).take(model.dynamics.pair_state[pairs])
        q[pairs], error[pairs] = own.estimates, own.widths
    return QValues(model, frozen(q), frozen(error), ahead.minimize)


def looked_ahead(model: Model, ahead: Lookahead, pairs: Index | None = None) -> tuple[Vector, Vector]:
    """The Q-values of these pairs, or of all, and a bound on how far each may be off."""
    rewards = ahead.reward if isinstance(ahead.reward, np.ndarray) else model.reward(ahead.reward).per_pair
    if ahead.rate is not None:
        from bellwright.solvers.timed.process import looked_ahead_in_time

        q, error = looked_ahead_in_time(model, ahead)
        return (q, error) if pairs is None else (q[pairs], error[pairs])
    dynamics, discount = model.at(0).dynamics, ahead.discount
    if isinstance(discount, np.ndarray):
        discount = discount[dynamics.pair_state if pairs is None else dynamics.pair_state[pairs]]
    if pairs is not None:
        dynamics, rewards = dynamics.select(pairs), rewards[pairs]
    bellman, following = CpuBellman(dynamics, rewards, np.max(discount)), Interval(ahead.lower, ahead.upper)
    with np.errstate(invalid="ignore"):
        values = following.estimates
        value_errors = following.widths / 2 + bellman.rounding.relative * np.abs(values)
        q = rewards + discount * bellman.expect(values)
        # Beside its own rounding, there is room for the two of a counted reward.
        error = padded(discount * bellman.expect(value_errors)) + 4 * UNIT_ROUNDOFF * np.abs(q)
    if ahead.reward_error is not None:
        error += ahead.reward_error if pairs is None else ahead.reward_error[pairs]
    # A discount of 0 times an infinite error is NaN.
    return q, np.where(np.isfinite(q), np.fmin(error + bellman.rounding.underflow, np.inf), 0.0)


def q_values(model: Model, objective: Objective, values: Any) -> QValues:
    """Each action's reward plus the discounted `values` of where it leads.

    `values` is an array in the order of the states, or a dict. `objective` gives the discount and the reward, and is a
    `Discounted`, a `Horizon` or `Total`. For the Q-values of a solution, read its `q_values`.
    """
    return QValues.of(model, _lookahead(model, objective, values))


def improve(model: Model, objective: Objective, values: Any, policy: PolicyLike = None) -> Policy:
    """The policy that is greedy for `values`, which with `objective` are as for `q_values`.

    On ties it keeps the actions of `policy` if one is given, and otherwise takes the first.
    """
    ahead = _lookahead(model, objective, values)
    if policy is not None:
        return QValues.of(model, ahead).greedy(Policy.of(model, policy))
    rewards, values = objective.reward_in(model).per_pair, ahead.lower
    bellman = CpuBellman(model.dynamics, -rewards if ahead.minimize else rewards, objective.step_discount)
    return Policy(model, frozen(bellman.backup(-values if ahead.minimize else values).choice))


def _lookahead(model: Model, objective: Objective, values: Any) -> Lookahead:
    check_model(model)
    if not isinstance(objective, Discounted | Horizon | Total):
        raise ModelError(f"{type(objective).__name__} has no plain lookahead. Use the q_values of its solution.")
    ahead = numbers_over(model.states, values, "the values")
    return Lookahead(objective.reward, objective.step_discount, ahead, ahead, objective.minimizes(model))


@kernel
def _first_best(first_pair: Index, worth: Vector) -> Index:
    """The first of each state's best pairs. One whose worth is NaN is taken only if there is no other."""
    choice = np.empty(len(first_pair) - 1, np.int32)
    for state in range(len(choice)):
        best, chosen = np.nan, np.uint64(first_pair[state])
        for pair in range(chosen, np.uint64(first_pair[state + 1])):
            is_better = (not worth[pair] <= best) & (worth[pair] == worth[pair])
            best, chosen = worth[pair] if is_better else best, np.uint64(pair) if is_better else chosen
        choice[state] = chosen
    return choice
