"""From strategies as they are given to what each is worth."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bellwright.explain.strategies.outcomes import Outcomes, Quantity
from bellwright.explain.units import Measure
from bellwright.model import Model, ModelError, Objective, Policy, check_model
from bellwright.model.batch import Batch, is_batch
from bellwright.model.errors import placed
from bellwright.model.schedule import always
from bellwright.model.start import start_phrase, start_weights
from bellwright.runtime.arrays import Vector
from bellwright.runtime.messages import Message, Option
from bellwright.solvers import Solution, evaluate, solve
from bellwright.solvers.api import Options, check_objective
from bellwright.solvers.series import Series
from bellwright.solvers.solution import bounds_under, total_under

UNNAMED = "model"
Models = Model | Batch


class Strategy(NamedTuple):
    models: Models
    policy: Any = None


def outline(models: Models) -> Model:
    return models if isinstance(models, Model) else models.outline


def named_strategies(given: Any, policies: Any = None, *, by_action: bool = False) -> dict[Any, Strategy]:
    """With `by_action`, the actions of one model are its strategies unless there are `policies`."""
    if isinstance(given, Mapping) and not isinstance(given, Policy):
        if policies is not None:
            raise ModelError(Option("policy", python="policies=") + " goes with one model, not with several.")
        named = {name: _strategy(one) for name, one in given.items()}
    else:
        models, policy = _strategy(given)
        if policies is None and by_action and policy is None and outline(models).has_choices:
            policies = list(outline(models).actions)
        if policies is None:
            return {UNNAMED: Strategy(models, policy)}
        if isinstance(policies, list | tuple) and all(isinstance(action, Hashable) for action in policies):
            policies = {action: action for action in policies}
        if not isinstance(policies, Mapping) or isinstance(policies, Policy):
            raise ModelError("policies must be a dict of them by name, such as {'current': policy}.")
        named = {name: Strategy(models, policy) for name, policy in policies.items()}
    if not named:
        raise ModelError("there are no strategies to compare.")
    return named


def _strategy(given: Any) -> Strategy:
    if isinstance(given, Solution | Policy):
        return Strategy(given.model, given)
    if isinstance(given, tuple) and len(given) == 2 and not isinstance(given[1], Model):
        return Strategy(_strategy(given[0]).models, given[1])
    if is_batch(given):
        return Strategy(Batch.of(given))
    if type(given).__name__ == "Fit":  # whose package takes time to import
        return Strategy(given.model)
    check_model(given, 0, timed=True)
    return Strategy(given)


def count_draws(models: Mapping[Any, Models]) -> int:
    """A single model, or a batch of one, holds in every draw."""
    counts = {name: len(one) for name, one in models.items() if isinstance(one, Batch) and len(one) > 1}
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{name!r} has {count:,}" for name, count in counts.items())
        raise ModelError(f"strategies are compared draw by draw, so all need as many draws, but {listed}.")
    return next(iter(counts.values()), 1)


@dataclass(frozen=True)
class Valuer:
    """Values the same strategies under the same objectives, whatever numbers their models have."""

    policies: dict[Any, Any]
    objectives: dict[Any, list[Objective]]  # for each strategy, since each may have its own name for a reward
    kinds: list[tuple[str, Measure, float]]  # the name, measure and sign of each quantity
    start: str
    notes: dict[Any, tuple[str, ...]]
    weights: Vector | None  # stand in for the start of a lone model that has none
    series: Series
    optimizes: bool = False  # whether each model gets its own best policy instead

    @classmethod
    def of(cls, strategies: Mapping[Any, Strategy], given: Sequence[Objective], options: Options) -> Valuer:
        """Under one objective, a model with choices and no policy gets the one that is best for it."""
        series, policies, objectives, signs = Series("analysis", options), {}, {}, set()
        for objective in given:
            check_objective(objective)
        for name, (models, policy) in strategies.items():
            with _naming(name):
                model = outline(models)
                if model.start is None and len(given) + len(strategies) > 2:
                    start = Option("start", python="model.starting_at(state)")
                    raise ModelError("the model has no start to compare from. Give it one with " + start + ".")
                objectives[name] = own = list(given) if len(given) == 1 else _cost_and_effect(model, *given)
                if policy is None and len(given) == 1 and model.has_choices:
                    policy = series.solve(solve, model, own[0])
                policies[name] = _policy(model, policy)
                signs.add(own[-1].sign(model))
        if len(signs) > 1:
            raise ModelError("the same amount is a cost in one strategy and a reward in another. Make them alike.")
        starts = {start_phrase(outline(one.models)) for one in strategies.values()}
        (sign,) = signs
        names = [(own[0].value_name(model), sign)] if len(given) == 1 else [("cost", -1.0), ("effect", sign)]
        kinds = [(name, Measure(objective, model), sign) for (name, sign), objective in zip(names, own, strict=True)]
        phrase = starts.pop() if len(starts) == 1 else "from each one's start"
        notes = {name: outline(one.models).notes for name, one in strategies.items()}
        weights = start_weights(model) if model.start is None else None
        return cls(policies, objectives, kinds, phrase, notes, weights, series)

    def without_limits(self) -> Valuer:
        """For work that is put off until the call, with its clock and its display, is over."""
        options: Options = {**self.series.options, "time_limit": None, "progress": None}
        return replace(self, series=Series("analysis", options))

    def __call__(self, models: Mapping[Any, Models], count: int) -> Outcomes:
        return self.outcomes(self.solutions(models), count)

    def solutions(self, models: Mapping[Any, Models]) -> dict[Any, list[Any]]:
        """For each strategy and objective, a `Solution` or a `BatchSolution`."""
        solutions = {}
        for name, policy in self.policies.items():
            with _naming(name):
                solutions[name] = [self._solution(models[name], one, policy) for one in self.objectives[name]]
        return solutions

    def _solution(self, models: Models, objective: Objective, policy: Any) -> Any:
        if self.optimizes:
            return self.series.solve(solve, models, objective)
        return self.series.solve(evaluate, models, objective, policy, method="auto")

    def outcomes(self, solutions: Mapping[Any, Sequence[Any]], count: int) -> Outcomes:
        quantities = []
        for which, kind in enumerate(self.kinds):
            numbers = np.empty((3, len(solutions), count))
            for row, (name, own) in enumerate(solutions.items()):
                with _naming(name):
                    numbers[:, row] = _from_start(own[which], self.weights, kind[1].terse)
            quantities.append(Quantity(*kind, *numbers))
        return Outcomes(list(solutions), quantities, self.start, self.notes)


def _cost_and_effect(model: Model, cost: Objective, effect: Objective) -> list[Objective]:
    costs = [name for name, reward in model.rewards.items() if reward.is_cost]
    others = [name for name in model.rewards if name not in costs]
    cost = cost.defaulting_to(costs[0]) if len(costs) == 1 else cost
    effect = effect.defaulting_to(others[0]) if len(others) == 1 else effect
    paid, gained = cost.named_reward(model), effect.named_reward(model)
    if paid and paid.keys() == gained.keys():
        raise ModelError(
            f"the cost and the effect are both {next(iter(paid))!r}. Give the model a reward for its effect, or count "
            "the steps that are lived with " + Option("effect", 1, python="reward=1") + "."
        )
    if paid.keys() & set(others) and gained.keys() & set(costs):
        raise ModelError(f"{next(iter(gained))!r} is a cost and {next(iter(paid))!r} is not. Swap cost and effect.")
    return [cost, effect]


def _policy(model: Model, given: Any) -> Any:
    if isinstance(given, Solution):
        return given.policy
    if given is None and model.has_choices:
        raise ModelError("this model has actions to choose from, so it needs a policy. Give it as (model, policy).")
    if isinstance(given, str) or (isinstance(given, int | tuple) and given in model.actions):
        model.actions.index(given)  # which suggests the nearest
        return always(model, given)
    return given


def _from_start(solution: Any, weights: Vector | None, description: str) -> Vector:
    """The value, the lower bound and the upper bound, each by draw."""
    is_single = isinstance(solution, Solution)
    start = solution.model.start if is_single else solution.starts
    start = weights if start is None else start
    if start is None:
        raise ModelError("some draws have no start.")
    numbers = np.array([total_under(start, solution.values), *bounds_under(start, solution.lower, solution.upper)])
    is_finite = np.isfinite(numbers).all(axis=0)
    if not is_finite.all():
        place = "" if is_single else f"draw {is_finite.argmin()}: "
        raise ModelError(f"{place}the {description} is infinite. Use a discount or a horizon.")
    return numbers.reshape(3, -1)


def apart_from_draw(problem: str) -> tuple[int | None, str]:
    """The number of the draw that a message begins with, if it does, and the rest."""
    first, *others = Message(problem).parts
    if not isinstance(first, str) or not (found := re.match(r"draw (\d+): ", first)):
        return None, problem
    return int(found[1]), Message(first[found.end() :], *others)


@contextmanager
def _naming(name: Any) -> Iterator[None]:
    """Name the strategy in an error, after its draw."""
    try:
        yield
    except ModelError as error:
        if name is UNNAMED:
            raise
        draws, problems = zip(*map(apart_from_draw, error.problems), strict=True)
        place = "" if draws[0] is None else f"draw {draws[0]}: "
        raise placed(f"{place}strategy {name!r}: ", ModelError(*problems)) from None
