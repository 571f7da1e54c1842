"""Going through the draws, and keeping only what the results need of each."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bellwright.explain.probabilistic.study import Chunk, Study, naming_draws
from bellwright.explain.strategies.outcomes import Outcomes
from bellwright.explain.strategies.valuing import Valuer, outline
from bellwright.model import NO_ACTION, Model
from bellwright.runtime.arrays import Vector

KEPT_VALUES = 50_000_000  # over all draws, states and strategies; past that, only those from the start are kept
NOMINAL, BEST = "nominal policy", "best in each draw"


class Choices(NamedTuple):
    """For the states of a model with choices."""

    nominal: Any  # the action at the nominal values
    wins: dict[Any, Vector]  # for each action, in how many draws it is best


@dataclass(frozen=True)
class Tally:
    outcomes: Outcomes
    by_state: dict[Any, list[Vector]] | None  # for each strategy and quantity, the values by draw and state
    models: dict[Any, Model]
    choices: Choices | None  # if one model was solved again in each draw, whose strategies are NOMINAL and BEST


def tally(study: Study, valuer: Valuer, optimizes: bool) -> Tally:
    """With `optimizes`, a lone model with choices is also solved in each draw, as if its inputs were known."""
    models = {name: outline(one.models) for name, one in study.nominal.items()}
    (first, model), *others = models.items()
    choices = None
    if optimizes and not others and model.has_choices:
        models = {NOMINAL: model, BEST: model}
        choices = Choices(None, defaultdict(lambda: np.zeros(model.n_states)))
    size = study.count * len(valuer.kinds) * sum(one.n_states for one in models.values())
    by_state = None
    if size <= KEPT_VALUES:
        by_state = {name: [np.empty((study.count, one.n_states)) for _ in valuer.kinds] for name, one in models.items()}
    parts, done = [], 0
    for chunk in study.chunks(valuer):
        draws = range(done, done := done + chunk.outcomes.n_draws)
        if choices is not None:
            with naming_draws(draws, study.place):
                (best,) = replace(valuer, optimizes=True).solutions(chunk.models)[first]
                solutions = {NOMINAL: chunk.solutions[first], BEST: [best]}
                chunk = Chunk(chunk.models, solutions, valuer.outcomes(solutions, len(draws)))
            choices = choices._replace(nominal=_count_wins(choices.wins, solutions[NOMINAL][0], best))
        for name, kept in (by_state or {}).items():
            for values, solution in zip(kept, chunk.solutions[name], strict=True):
                values[draws.start : draws.stop] = solution.values
        parts.append(chunk.outcomes)
    outcomes = replace(Outcomes.joined(parts), names=list(models))
    return Tally(outcomes, by_state, models, choices and choices._replace(wins=dict(choices.wins)))


def _count_wins(wins: dict[Any, Vector], followed: Any, best: Any) -> Any:
    """A tie goes to the nominal action, so that rounding makes no doubt of it. It returns the nominal actions."""
    is_as_good = followed.lower <= best.upper if best.minimizes else followed.upper >= best.lower
    for solution, counts in ((followed, is_as_good), (best, ~is_as_good)):
        codes, n_states = solution.choices, len(solution.states)
        cells = (codes * np.int64(n_states) + np.arange(n_states))[counts & (codes != NO_ACTION)]
        times = np.bincount(cells, minlength=len(solution.action_labels) * n_states).reshape(-1, n_states)
        for code in np.flatnonzero(times.any(axis=1)).tolist():
            wins[solution.action_labels[code]] += times[code]
    return followed.action_labels.take(followed.choices[0])
