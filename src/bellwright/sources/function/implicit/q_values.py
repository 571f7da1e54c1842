"""Q-values state by state, from the rows of only the states that are asked for."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bellwright.certify import Interval
from bellwright.model import Labels, Model, Policy
from bellwright.model.outline import PairsOnly
from bellwright.operators.protocol import row_rounding
from bellwright.runtime.arrays import Index, Vector, frozen, offsets_of, spans
from bellwright.runtime.rounding import UNIT_ROUNDOFF, padded
from bellwright.solvers.lookahead import Lookahead, QValues, q_values_of
from bellwright.sources.function.implicit.model import ImplicitModel, check_room
from bellwright.sources.function.implicit.operator import expectation

ENTRIES_AT_ONCE = 2**22  # more would take memory, and fewer would leave cores idle


class ImplicitQValues(QValues):
    """`per_pair` and `error` are only worked out if they are read."""

    _ahead: Lookahead
    _first: ImplicitModel  # the model of the first step

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return QValues(*args, **kwargs)  # what `replace` makes of it

    @property
    def per_pair(self) -> Vector:
        return self._whole[0]

    @property
    def error(self) -> Vector:
        return self._whole[1]

    def __getitem__(self, state: Hashable) -> dict[Any, float]:
        if (position := self.model.states.find(state)) < 0:
            raise KeyError(state)
        return self._among(np.array([position]))[0]

    def tied(self, state: Hashable) -> list[Any]:
        return self._among(np.array([self.model.states.index(state)])).tied(0)

    def runners_up(self, policy: Policy) -> tuple[np.ndarray[Any, Any], Vector]:
        return self.shown_runners_up(policy, np.arange(self.model.n_states))[:2]

    def shown_runners_up(self, policy: Policy, states: Index) -> tuple[np.ndarray[Any, Any], Vector, Vector]:
        found = []
        for part in self._parts(states):
            among, offsets = self._among(part), policy.choice[part] - self.model.dynamics.first_pair[part]
            own = Policy.unchecked(among.model, among.model.dynamics.first_pair[:-1] + offsets)
            found.append(among.shown_runners_up(own, np.arange(len(part))))
        actions, loss, error = map(np.concatenate, zip(*found, strict=True))
        return actions, loss, error

    def __reduce__(self) -> Any:
        return QValues.of, (self.model, self._ahead)

    @cached_property
    def _whole(self) -> tuple[Vector, Vector]:
        check_room(16 * self.model.n_pairs, "with a Q-value for each pair")
        whole, first_pair = np.empty((2, self.model.n_pairs)), self.model.dynamics.first_pair
        for part in self._parts(np.arange(self.model.n_states)):
            among = self._among(part)
            whole[:, first_pair[part[0]] : first_pair[part[-1] + 1]] = among.per_pair, among.error
        return frozen(whole[0]), frozen(whole[1])

    def _parts(self, states: Index) -> Iterator[Index]:
        size = max(ENTRIES_AT_ONCE * self.model.n_states // max(self._first.factors.entries(), self.model.n_pairs), 1)
        return (states[start : start + size] for start in range(0, len(states), size))

    @cached_property
    def _following(self) -> tuple[Vector, Vector]:
        """The middle of what follows a step and its error, as they are and after the exogenous parts have moved."""
        interval, exogenous = Interval(self._ahead.lower, self._ahead.upper), self._first.factors.exogenous
        own = np.array([interval.middle, interval.widths / 2, np.abs(interval.middle)])
        return own, np.array([*map(exogenous.expect, own)]) if exogenous else own

    def _among(self, states: Index) -> QValues:
        """Those of these states, which are in order, as a model in which they are numbered from 0."""
        model, ahead, (own, moved) = self._first, self._ahead, self._following
        pairs, exogenous = spans(model.dynamics.first_pair, states), model.factors.exogenous
        first_pair = offsets_of(model.dynamics.first_pair[states + 1] - model.dynamics.first_pair[states])
        dynamics, rewards = model.factors.rows(pairs, first_pair)
        part = Model(
            Labels(len(states)), model.actions, dynamics, model.action_codes(pairs), rewards, model.terminal[states]
        )
        expected = np.array([expectation(dynamics.rows, one)[dynamics.pair_row] for one in moved])
        expected[:, first_pair[:-1][part.terminal]] = own[:, states[part.terminal]]
        values, errors, sizes = ahead.discount * expected
        q = part.reward(ahead.reward).per_pair + values  # type: ignore[arg-type]
        rounding = row_rounding(dynamics.longest_row + exogenous.terms, dynamics.row_error + exogenous.row_error, 1.0)
        error = padded(errors + rounding.relative * sizes) + 4 * UNIT_ROUNDOFF * np.abs(q) + 2 * rounding.underflow
        return QValues(replace(part, dynamics=PairsOnly(first_pair, "")), frozen(q), frozen(error), ahead.minimize)


@q_values_of.register(ImplicitModel)
def _q_values(first: ImplicitModel, model: Model, ahead: Lookahead) -> QValues:
    is_plain = not isinstance(ahead.reward, np.ndarray) and not isinstance(ahead.discount, np.ndarray)
    if not (is_plain and ahead.ended is None and np.isfinite(ahead.upper - ahead.lower).all()):
        return q_values_of.dispatch(Model)(first, model, ahead)
    q_values = object.__new__(ImplicitQValues)
    vars(q_values).update(model=model, minimize=ahead.minimize, _ahead=ahead, _first=first)
    return q_values
