"""What a solve with a temperature returns."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bellwright.model import NO_ACTION, Model, ModelError, Policy, Schedule
from bellwright.model.inputs import as_floats, is_pandas_frame
from bellwright.model.validate import are_finite
from bellwright.runtime.arrays import Index, Vector, frozen
from bellwright.solvers.solution import Solution

MOST_CELLS = 500_000_000  # of an array of choice probabilities


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SoftSolution(Solution):
    """A `Solution` at a `temperature`. Its values, Q-values and `policy_loss` count the entropy of each choice.

    The policy that `solve` finds is the logit policy, with probabilities in proportion to `exp(q / temperature)`.
    """

    @cached_property
    def choice_probabilities(self) -> Vector:
        """An array by state and action, or for a `Horizon` by step, state and action.

        It is 0 where an action is not offered, as in a terminal state.
        """
        return self._by_action(lambda policy: policy.per_pair, 0.0)

    @cached_property
    def log_choice_probabilities(self) -> Vector:
        """Their logarithms, which keep their digits where the probabilities underflow."""
        return self._by_action(lambda policy: policy.log_weights, -np.inf)

    def log_likelihood(self, choices: Any) -> float:
        """The sum of the log choice probabilities, each weighted by `choices`.

        That is an array of the same shape, such as how often each action was seen in each state. Under `Discounted`
        it may be a DataFrame with some states down and some actions across, as from `pandas.crosstab`.
        """
        total = 0.0
        for policy, counts in self.counted(choices):
            is_seen = counts != 0
            total += float((counts[is_seen] * policy.log_weights[is_seen]).sum())
        return total

    def counted(self, choices: Any) -> Iterator[tuple[Policy, Vector]]:
        # Each step's policy, with the weight that `choices` gives each of its pairs.
        model, table = self.model, self._checked(choices)
        for step, (policy, pairs, cells) in enumerate(self._steps()):
            given, counts = table[step], np.zeros(policy.model.n_pairs)
            counts[pairs] = given[cells]
            if np.count_nonzero(counts) < np.count_nonzero(given):
                state, action = divmod(int(np.setdiff1d(given.nonzero(), cells)[0]), len(model.actions))
                raise ModelError(
                    f"choices counts the action {model.actions[action]!r} in state {model.states[state]!r}, "
                    "which does not offer it."
                )
            yield policy, counts

    def _checked(self, choices: Any) -> Vector:
        """A row for each step, with a column for each state and action."""
        model, shape = self.model, self._shape
        if is_pandas_frame(choices) and len(shape) == 2:
            places = np.ix_(model.states.indices(choices.index), model.actions.indices(choices.columns))
            choices, listed = np.zeros(shape), as_floats(choices, "choices")
            np.add.at(choices, places, listed)
        table = as_floats(choices, "choices")
        if table.shape != shape:
            axes = "state and action" if len(shape) == 2 else "step, state and action"
            raise ModelError(f"choices needs a number for each {axes}, shape {shape}, not {table.shape}.")
        if not are_finite(frozen(table.ravel())):
            raise ModelError("choices must be finite. Put 0 for an action that was not seen.")
        return table.reshape(math.prod(shape[:-2]), shape[-2] * shape[-1])

    def _by_action(self, of_pairs: Callable[[Policy], Vector], absent: float) -> Vector:
        if math.prod(shape := self._shape) > MOST_CELLS:
            raise ModelError(f"an array of shape {shape} is too large. Read policy.table(), or one step's policy.")
        table = np.full((math.prod(shape[:-2]), shape[-2] * shape[-1]), absent)
        for step, (policy, pairs, cells) in enumerate(self._steps()):
            table[step, cells] = of_pairs(policy)[pairs]
        return frozen(table.reshape(shape))

    @property
    def _shape(self) -> tuple[int, ...]:
        steps = () if self.objective.n_steps is None else (self.objective.n_steps,)
        return *steps, self.model.n_states, len(self.model.actions)

    def _steps(self) -> Iterator[tuple[Policy, Index, Index]]:
        """Each step's policy, its pairs that have an action, and where they are in a flat array by state and action."""
        model: Model | None = None
        for step in range(1 if self.objective.n_steps is None else self.objective.n_steps):
            policy = self.policy.at(step) if isinstance(self.policy, Schedule) else self.policy
            if policy.model is not model:
                model = policy.model
                (pairs,) = (model.pair_action != NO_ACTION).nonzero()
                cells = (model.dynamics.pair_state * np.int64(len(model.actions)) + model.pair_action)[pairs]
            yield policy, pairs, cells
