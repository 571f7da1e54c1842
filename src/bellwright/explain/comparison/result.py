"""What `compare` returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bellwright.display.digits import MOST_DIGITS, percent
from bellwright.display.sections import Section, as_html, as_text
from bellwright.display.text import Bounded, Numerals, TextTable, label_text, sentence
from bellwright.explain.comparison.attribution import Attribution, attribute
from bellwright.explain.losses import losses
from bellwright.explain.start import start_bounds, start_mean
from bellwright.model import ModelError, Policy, Schedule
from bellwright.model.by_step import actions_of, recoded
from bellwright.model.start import start_phrase
from bellwright.runtime.arrays import Index, Mask, Vector, positions
from bellwright.solvers import Solution
from bellwright.solvers.display import REPR_ROWS, decisions, objective_text, value_name
from bellwright.solvers.driver import Run

if TYPE_CHECKING:
    import pandas as pd

BEST = "best"


@dataclass(frozen=True, eq=False, repr=False)
class Alternative:
    """One policy beside the best."""

    solution: Solution  # its own values and bounds
    best: Solution  # those of the best policy
    _known: Attribution | None = None  # or else it is worked out when it is first needed

    @property
    def value(self) -> float:
        """What the policy is worth from the start."""
        return start_mean(self.best.model, self.solution.values)

    @property
    def gap(self) -> float:
        """How much better the best policy does from the start."""
        return max(start_mean(self.best.model, losses(self.best, self.solution)), 0.0) if self.differs.any() else 0.0

    @property
    def differs(self) -> Mask:
        """For each state, whether the policy does something else there than the best one."""
        return self._attribution.differs

    @property
    def contributions(self) -> Vector:
        """How much of the gap each state accounts for: how often the policy is there, times what it loses each time.

        They add up to the gap, to the accuracy of the values, and have no bounds of their own.
        """
        return self._attribution.contributions

    def differences(self) -> pd.DataFrame:
        """A row for each state in which the policy differs, the costliest first.

        It has the `action` (of a stochastic policy the likeliest, with its `probability`), the `best_action`, the
        state's `contribution` and its `share` of the gap. Under a horizon, `step` is the first at which it differs.
        """
        import pandas as pd

        states, steps = self._ranking()
        columns: dict[str, Any] = {"state": self.best.model.states.take(states)}
        if steps is not None:
            columns["step"] = steps
        columns |= _choices(self.solution.policy, states, steps)
        columns["best_action"] = _choices(self.best.policy, states, steps)["action"]
        return pd.DataFrame(columns | {"contribution": self.contributions[states], "share": self._shares(states)})

    @cached_property
    def _attribution(self) -> Attribution:
        return self._known or attribute(self.best, self.solution, Run())

    def _ranking(self, most: int | None = None) -> tuple[Index, Index | None]:
        """The states that differ, the costliest first, and under a horizon the first step at which each does."""
        states, steps = positions(self.differs), self._attribution.steps
        states = states[np.argsort(-self.contributions[states], kind="stable")[:most]]
        return states, None if steps is None else steps[states]

    def _shares(self, states: Index) -> Vector:
        total = self.contributions.sum()
        return self.contributions[states] / total if 0 < total < np.inf else np.full(len(states), total and np.nan)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The best policy, and each of the others beside it."""

    best: Solution  # the best policy, with its values and bounds
    alternatives: Mapping[str, Alternative]  # the others, by name

    @property
    def best_value(self) -> float:
        """What the best policy is worth from the start."""
        return start_mean(self.best.model, self.best.values)

    def summary(self) -> pd.DataFrame:
        """A row for each policy: its value from the start, its gap, and in how many states it differs."""
        import pandas as pd

        return pd.DataFrame(self._summary())

    def table(self) -> pd.DataFrame:
        """A row for each state, with each policy's action, its value, and its `gap`: what the best one gains there.

        Of a stochastic policy it has the likeliest action.
        """
        import pandas as pd

        states = np.arange(self.best.model.n_states)
        columns = {"state": self.best.model.states.take(states)}
        for name, solution in self._solutions().items():
            own = _choices(solution.policy, states, None) | {"value": solution.values}
            if name != BEST:
                own["gap"] = np.maximum(losses(self.best, solution), 0)
            columns |= {f"{name}_{part}": column for part, column in own.items()}
        return pd.DataFrame({name: pd.Series(column, dtype=column.dtype) for name, column in columns.items()})

    def differences(self, name: str | None = None) -> pd.DataFrame:
        """`Alternative.differences` of the policy of this name, which may be left out if there is only one."""
        return self.alternatives[chosen_name(self, name)].differences()

    def sections(self, rows: int = REPR_ROWS, digits: int = MOST_DIGITS) -> list[Section]:
        """The comparison as it prints: pairs of a heading and a table, each cut to `rows` rows unless that is 0.

        Values have at most `digits` digits, all of them proven.
        """
        model, solutions = self.best.model, self._solutions()
        unit, summary = value_name(self.best), self._summary()
        lower, upper = np.transpose([start_bounds(one) for one in solutions.values()])
        totals = {
            "policy": summary["policy"],
            unit: Bounded(lower, upper, digits),
            "worse by": summary["gap"],
            "states that differ": summary["differing_states"],
        }
        heading = f"{sentence(objective_text(self.best))}, {start_phrase(model)}"
        sections = [Section(heading, TextTable.of(totals, 0))]
        for name, one in self.alternatives.items():
            if count := int(np.count_nonzero(one.differs)):
                table = replace(TextTable.of(costliest(one, rows or None), 0), n_rows=count)
                sections.append(Section(f"Where {label_text(name)} differs", table))
        by_state: dict[str, Any] = {"state": model.states}
        for name, solution in solutions.items():
            by_state[f"{name}: action"] = decisions(solution.policy)
            by_state[f"{name}: {unit}"] = Bounded(solution.lower, solution.upper, digits)
        return [*sections, Section("From each state", TextTable.of(by_state, rows))]

    def _solutions(self) -> dict[str, Solution]:
        return {BEST: self.best} | {name: one.solution for name, one in self.alternatives.items()}

    def _summary(self) -> dict[str, list[Any]]:
        others = self.alternatives.values()
        return {
            "policy": [BEST, *self.alternatives],
            "value": [self.best_value, *(one.value for one in others)],
            "gap": [0.0, *(one.gap for one in others)],
            "differing_states": [0, *(int(np.count_nonzero(one.differs)) for one in others)],
        }

    def __repr__(self) -> str:
        return as_text(self.sections())

    def _repr_html_(self) -> str:
        return as_html(self.sections())


def chosen_name(comparison: Comparison, name: str | None) -> str:
    """The name of one of the policies, which may be left out if there is only one."""
    if name is None and len(comparison.alternatives) == 1:
        (name,) = comparison.alternatives
    if name is None or name not in comparison.alternatives:
        raise ModelError(f"name one of the policies: {', '.join(map(repr, comparison.alternatives))}.")
    return name


def costliest(one: Alternative, most: int | None) -> dict[str, Any]:
    """The first rows of `differences`, as columns for people to read."""
    states, steps = one._ranking(most)
    columns: dict[str, Any] = {"state": [one.best.model.states[state] for state in states.tolist()]}
    if steps is not None:
        columns["step"] = steps
    for name, policy in (("action", one.solution.policy), ("best action", one.best.policy)):
        columns[name] = words = np.empty(len(states), object)
        for now, rows in _by_step(policy, states, steps):
            worded = decisions(now)
            words[rows] = np.fromiter((worded[state] for state in states[rows].tolist()), object)
    shares = Numerals(map(percent, one._shares(states).round(9)))
    return columns | {"loses": one.contributions[states], "share of the gap": shares}


def _choices(policy: Policy, states: Index, steps: Index | None) -> dict[str, Index]:
    """The likeliest action in each of these states at its own step, and how likely that is unless all are sure."""
    labels = policy.model.actions if steps is None else actions_of(policy.model)
    codes, probabilities = np.empty(len(states), np.int32), np.ones(len(states))
    for now, rows in _by_step(policy, states, steps):
        pairs = now.choice[states[rows]]
        codes[rows] = recoded(now.model.pair_action[pairs], now.model.actions, labels)
        if now.weights is not None:
            probabilities[rows] = now.weights[pairs]
    actions = {"action": labels.take(codes)}
    return actions | {"probability": probabilities} if (probabilities < 1).any() else actions


def _by_step(policy: Policy, states: Index, steps: Index | None) -> Iterator[tuple[Policy, Index]]:
    """The policy of each step that occurs, with the rows of the states that have that step."""
    if steps is None or not isinstance(policy, Schedule):
        yield policy, np.arange(len(states))
        return
    for step in np.unique(steps).tolist():
        yield policy.at(step), positions(steps == step)
