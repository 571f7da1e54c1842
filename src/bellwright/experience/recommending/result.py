"""What `recommend` returns."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bellwright.display.digits import at_least
from bellwright.display.text import counted
from bellwright.experience.logs.history import recent
from bellwright.experience.markov.result import MarkovTest
from bellwright.model import Policy
from bellwright.runtime.arrays import Vector, sums_by

if TYPE_CHECKING:
    import pandas as pd

CHANGE, KEEP = "change the policy", "not enough data: keep the present policy"
ASSUMPTION = (
    "This assumes that nothing unlogged drove the logged actions, that the state holds all that matters for what comes "
    "next, and that no outcome is worse than the worst in the log."
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Recommendation:
    """A policy that a log supports, and what it gains over the baseline. Under costs, the gain is the saving."""

    policy: Policy  # the baseline itself where the data support no change; its action is None where none is known
    baseline: Policy  # the present policy
    gain: float  # an estimate of what `policy` earns beyond `baseline` from the start, and 0 if it is the baseline
    gain_lower: float  # the true gain is at least this, with probability `confidence`
    confidence: float  # as it was asked for
    baseline_value: float  # an estimate of what `baseline` earns, or NaN if over 5% of that rests on unseen steps
    order: int = 1  # how many of the last steps make up a state of the two policies
    notes: tuple[str, ...] = ()  # what whoever acts on it should be told
    assumption: str = ASSUMPTION  # what the bound rests on, in words
    _visits: Vector
    _test: Callable[[], MarkovTest]

    @property
    def verdict(self) -> str:
        """Either "change the policy" or "not enough data: keep the present policy"."""
        return KEEP if self.policy is self.baseline else CHANGE

    @property
    def summary(self) -> str:
        """The verdict in words."""
        if self.verdict == KEEP:
            return f"{KEEP.capitalize()}. The log shows no gain at {100 * self.confidence:g}% confidence."
        present = "" if math.isnan(self.baseline_value) else f" on the present {_figure(self.baseline_value)}"
        return (
            f"Change the policy in {counted(int(self._changed().sum()), 'state')}. That gains about "
            f"{_figure(self.gain)}{present}, and at least {_figure(float(at_least(self.gain_lower, 3)))} at "
            f"{100 * self.confidence:g}% confidence."
        )

    @cached_property
    def markov_test(self) -> MarkovTest:
        """The test of the same log at the same order, which is run when this is first read."""
        return self._test()

    @property
    def warning(self) -> str | None:
        """A sentence that says so if the log fails the `markov_test`, on which the bound rests. Otherwise None."""
        if not self.markov_test.has_memory:
            return None
        return "The log fails the Markov test, so the bound may not hold. " + self.markov_test.summary

    def action_after(self, history: Sequence[Any]) -> Any:
        """The action after a `history` of `[state, action, state, ...]`, or None if the log has no such history."""
        return self.policy.get(recent(history, self.order, True))

    def table(self) -> pd.DataFrame:
        """A frame with a row for each state that has an action.

        `advice` is "change" or "keep", `present_share` is how often the baseline takes the `action`, and `count` is how
        often the log does.
        """
        import pandas as pd

        model, choice = self.policy.model, self.policy.choice
        states = np.flatnonzero(model.pair_action[choice] >= 0)
        columns = {
            "state": model.states.take(states),
            "advice": np.where(self._changed()[states], "change", "keep"),
            "action": model.actions.take(model.pair_action[choice[states]]),
            "present_share": _weights(self.baseline)[choice[states]],
            "count": self._visits[choice[states]].astype(np.int64),
        }
        return pd.DataFrame(columns)

    def _changed(self) -> np.ndarray[Any, Any]:
        differs = _weights(self.policy) != _weights(self.baseline)
        return np.logical_or.reduceat(differs, self.policy.model.dynamics.first_pair[:-1])

    def __repr__(self) -> str:
        return "\n".join(filter(None, [self.summary, self.warning, self.assumption, *self.notes]))


def _weights(policy: Policy) -> Vector:
    return sums_by(*policy.support(), policy.model.n_pairs)


def _figure(estimate: float) -> str:
    return f"{estimate:,.0f}" if 100 <= abs(estimate) < 1e15 else f"{estimate:.3g}"
