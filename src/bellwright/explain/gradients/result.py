"""A gradient in the user's terms."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bellwright.display.text import TextTable, html_paragraph
from bellwright.explain.gradients.adjoint import Adjoint, product
from bellwright.explain.gradients.arrays import ArrayGradients, centred, like_probabilities, like_rewards
from bellwright.model import Model, ModelError, Rows
from bellwright.model.errors import check_count
from bellwright.model.layout import Layout, has_names, joined, named_as_before
from bellwright.model.objectives import RewardObjective
from bellwright.operators.cpu import CpuBellman
from bellwright.runtime.arrays import Index, Mask, Vector, frozen, positions
from bellwright.runtime.jit import kernel
from bellwright.runtime.threads import balanced_blocks, in_parallel
from bellwright.solvers import Solution
from bellwright.solvers.display import objective_text

if TYPE_CHECKING:
    import pandas as pd

NUDGE = 0.01  # the share by which an input grows for its effect
SHOWN_INPUTS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Gradient:
    """Derivatives in the user's sign. Pairs go by state and then by action, and transitions by pair.

    Those of a terminal state are 0, since it neither earns nor moves whatever the model's source says.
    """

    solution: Solution
    _adjoint: Adjoint

    @cached_property
    def rewards(self) -> Vector:
        """With respect to each pair's reward or cost: the one that the objective adds up."""
        if not isinstance(self.solution.objective, RewardObjective):
            return frozen(np.zeros(self.solution.model.n_pairs))
        return frozen(np.where(self._is_input, self._adjoint.rewards, 0.0))

    @cached_property
    def by_reward(self) -> dict[str, Vector]:
        """The same for each of the model's named rewards and costs, which is 0 for those that the objective omits."""
        weights, nothing = self._weights, frozen(np.zeros(len(self.rewards)))
        names = self.solution.model.rewards
        return {name: frozen(weights[name] * self.rewards) if name in weights else nothing for name in names}

    @cached_property
    def probabilities(self) -> Vector:
        """With respect to each transition's probability, as if its row need not sum to 1.

        Only a change that keeps the sum has a meaning: the difference of two of a row's derivatives is what moving
        probability from one outcome to the other does.
        """
        return frozen(self._at(self._rows, self.solution.objective.reward_in(self._detailed).per_entry))

    @cached_property
    def centred(self) -> Vector:
        """The same less each row's mean: the derivative if the row is scaled back to 1 after the change."""
        return frozen(centred(self._rows, self.probabilities))

    @cached_property
    def discount(self) -> float | None:
        """With respect to the discount of a `Discounted` or a `Horizon`, or to an amount added to all of them."""
        if not self.solution.objective.is_weighted_sum:
            return None
        expect = CpuBellman(self.solution.model.dynamics, self.rewards, 1.0).expect
        return float(sum((move.mass * expect(move.ahead)).sum() for move in self._adjoint.moves()))

    @property
    def terminal_values(self) -> Vector | None:
        """With respect to those of a `Horizon`, for each state."""
        return self._adjoint.last_values if self.solution.objective.is_weighted_sum else None

    @cached_property
    def temperature(self) -> float | None:
        """With respect to that of a soft solution."""
        derivative = self._adjoint.temperature
        return derivative() if derivative and self.solution.temperature else None

    def arrays(
        self, P: Any, R: Any = None, *, costs: Any = None, axes: str | None = None, centred: bool = False
    ) -> ArrayGradients:
        """The derivatives with respect to the arguments of `from_arrays`, each in the form of that argument.

        A dense `P` gets one for every transition, also where its probability is 0, and a sparse one for each entry
        that it stores. Those depend on the rewards, which have to be given too. With `P=None` only the rewards' are
        found. `axes` is needed only for a model that was not made from these arrays.
        """
        model, layout = self.solution.model, Layout.of(self.solution.model, axes)
        named_rewards, named_costs = named_as_before(model, R, costs)
        given = joined(named_rewards, named_costs)
        for name in given:
            model.reward(name)
        if P is not None:
            for name in self._weights.keys() - given.keys():
                raise ModelError(f"the derivatives for P depend on the reward {name!r}. Give it as from_arrays had it.")
            earned = [(weight, given[name]) for name, weight in self._weights.items()]
            P = like_probabilities(model, layout, P, earned, self._at, is_centred=centred)

        def like(argument: Any, named: dict[str, Any]) -> Any:
            found = {name: like_rewards(model, layout, one, name, self.by_reward[name]) for name, one in named.items()}
            return found if has_names(argument) else next(iter(found.values()), None)

        return ArrayGradients(P, like(R, named_rewards), like(costs, named_costs))

    def table(self) -> pd.DataFrame:
        """A DataFrame of each reward and probability: its `value`, `derivative`, `centred` derivative and `effect`.

        The effect is what the result gains, to first order, if a reward or the odds of a transition grow by 1%.
        """
        return self._frame(np.arange(len(self._effects)))

    def ranked(self, count: int = SHOWN_INPUTS) -> pd.DataFrame:
        """So many rows of the table, with the largest effects first. Of two complementary outcomes it has the rarer."""
        return self._frame(self._largest(count))

    def ranking(self, count: int = SHOWN_INPUTS) -> TextTable:
        # The same as it is shown.
        columns = self._columns(self._largest(count))
        hidden = {"derivative", "centred"} if len(self.solution.model.actions) else {"derivative", "centred", "action"}
        shown = {name.replace("_", " "): column for name, column in columns.items() if name not in hidden}
        return TextTable.of(shown, count, digits=4)

    def _at(self, rows: Rows, earned: Vector | None) -> Vector:
        """The derivatives for any successors of each pair, given what each earns if rewards depend on it."""
        derivatives = np.zeros(len(rows.successors))
        if earned is not None:
            derivatives += product(self.rewards.repeat(np.diff(rows.offsets)), earned)
        for mass, discount, ahead in self._adjoint.moves():
            mass = np.where(self._is_input, discount * mass, 0.0)
            in_parallel(_add_ahead, balanced_blocks(rows.offsets), rows, mass, frozen(ahead), derivatives)
        return derivatives

    @cached_property
    def _weights(self) -> dict[str, float]:
        """Of each named reward in the objective's."""
        model, objective = self.solution.model, self.solution.objective
        if isinstance(objective, RewardObjective) and isinstance(objective.reward, Mapping):
            return {name: weight for name, weight in objective.reward.items() if weight}
        return dict.fromkeys(objective.named_reward(model), 1.0)

    @cached_property
    def _is_input(self) -> Mask:
        model = self.solution.model
        return ~model.terminal[model.dynamics.pair_state]

    @cached_property
    def _detailed(self) -> Model:
        return self.solution.model.with_outcomes()

    @cached_property
    def _rows(self) -> Rows:
        return self._detailed.dynamics.pair_rows()

    @cached_property
    def _effects(self) -> Vector:
        """Of all inputs: each of the objective's rewards for each pair, and then each transition."""
        rewards = self.solution.model.rewards
        scaled = [product(rewards[name].per_pair, self.by_reward[name]) for name in self._weights]
        return NUDGE * np.concatenate([*scaled, self._rows.probabilities * self.centred])

    def _largest(self, count: int) -> Index:
        count, sizes, rows = check_count(count, "count", 1), np.abs(self._effects), self._rows
        first = rows.offsets[:-1][np.diff(rows.offsets) == 2]
        likelier = first + (rows.probabilities[first + 1] >= rows.probabilities[first])
        sizes[len(sizes) - len(rows.successors) + likelier] = 0
        inputs = positions(sizes > 0)
        if len(inputs) > count:
            inputs = np.sort(inputs[np.argpartition(-sizes[inputs], count)[:count]])
        return inputs[np.argsort(-sizes[inputs], kind="stable")]

    def _columns(self, inputs: Index) -> dict[str, Any]:
        """Of these positions among the effects, but for those of terminal states."""
        model, rows, names = self.solution.model, self._rows, list(self._weights)
        kinds = np.minimum(inputs // model.n_pairs, len(names))
        places = inputs - kinds * model.n_pairs
        pairs = np.where(kinds < len(names), places, rows.offsets.searchsorted(places, "right") - 1)
        inputs, kinds, places, pairs = (each[self._is_input[pairs]] for each in (inputs, kinds, places, pairs))
        sources = [(model.rewards[name].per_pair, self.by_reward[name], self.by_reward[name]) for name in names]
        numbers = np.empty((3, len(inputs)))
        for kind, arrays in enumerate([*sources, (rows.probabilities, self.probabilities, self.centred)]):
            numbers[:, kinds == kind] = [array[places[kinds == kind]] for array in arrays]
        is_move, successors = kinds == len(names), np.full(len(inputs), None, object)
        successors[is_move] = model.states.take(rows.successors[places[is_move]])
        return {
            "input": np.array([*names, "probability"], object)[kinds],
            "state": model.states.take(model.dynamics.pair_state[pairs]),
            "action": model.actions.take(model.pair_action[pairs]),
            "next_state": successors,
            **dict(zip(("value", "derivative", "centred"), numbers, strict=True)),
            "effect": self._effects[inputs],
        }

    def _frame(self, inputs: Index) -> pd.DataFrame:
        import pandas as pd

        # Left to itself, pandas would turn a missing label into NaN.
        return pd.DataFrame({name: pd.Series(one, dtype=one.dtype) for name, one in self._columns(inputs).items()})

    @property
    def _heading(self) -> str:
        return f"Gradient, for the {objective_text(self.solution)}. The inputs with the largest effect if 1% larger:"

    def __repr__(self) -> str:
        return f"{self._heading}\n{self.ranking()}"

    def _repr_html_(self) -> str:
        return html_paragraph([self._heading]) + self.ranking().html()


@kernel
def _add_ahead(start: int, stop: int, rows: Rows, mass: Vector, ahead: Vector, derivatives: Vector) -> None:
    """Either factor may be infinite, and adds nothing where the other is 0."""
    for pair in range(start, stop):
        if mass[pair] != 0:
            for k in range(np.uint64(rows.offsets[pair]), np.uint64(rows.offsets[pair + 1])):
                worth = ahead[np.uint32(rows.successors[k])]
                derivatives[k] += mass[pair] * worth if worth != 0 else 0.0
