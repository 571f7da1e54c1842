"""`sensitivity`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from bellwright.experience.arguments import check_confidence
from bellwright.explain.probabilistic.calling import Called
from bellwright.explain.probabilistic.parameters import DRAWS, Parameters
from bellwright.explain.probabilistic.result import Sensitivity
from bellwright.explain.probabilistic.study import Study, steps_needed
from bellwright.explain.probabilistic.tally import tally
from bellwright.explain.strategies.outcomes import check_thresholds
from bellwright.explain.strategies.valuing import Valuer, named_strategies
from bellwright.model import ModelError, Objective
from bellwright.model.errors import check_count
from bellwright.solvers.api import Options, check_objective

MOST_DRAWS = 10**8  # each takes some tens of bytes for every parameter and strategy


def sensitivity(
    build: Any,
    parameters: Any = None,
    objective: Any = None,
    *,
    cost: Objective | None = None,
    effect: Objective | None = None,
    draws: int | None = None,
    seed: int | None = 0,
    policies: Any = None,
    threshold: float | None = None,
    nominal: Mapping[str, Any] | None = None,
    confidence: float = 0.95,
    **options: Unpack[Options],
) -> Sensitivity:
    """Probabilistic sensitivity analysis: how values and decisions fare over draws of the uncertain inputs.

    - `build` returns a model, or a dict of models by strategy. It takes the parameters as keywords, or as one argument
      with an attribute for each. If it also turns arrays of draws into batches, it gets them all at once, and some of
      its results are checked against single calls.
    - `parameters` is a dict of SciPy distributions and constants, or a frame with a row for each draw.
    - `objective` is one objective, or a pair of a cost and an effect, which may also be given as `cost` and `effect`.
    - `draws` is their number, 1,000 by default. `seed` decides them, and None takes a new one.
    - `policies` and `threshold` are as in `cost_effectiveness`. Under one objective, a model with choices and no policy
      follows the one that is best at the nominal values.
    - `nominal` gives parameters' base-case values, where those are not their means, or for whole numbers their medians.
    - `confidence` is the share of the draws that each interval and one-way range holds.
    - `options` are those of `solve`, with `time_limit` for the whole analysis.

    With no function, as in `sensitivity(model, objective)`, a model that was read from counts or fitted to a log draws
    each row from a Dirichlet distribution, and a reward with a spread beside it in the table is drawn too. The model
    may be a `Fit`, a `Log`, or strategies as `cost_effectiveness` takes them.

    Raises `ModelError`, with the draw's number and its parameters, if a draw makes no model or has no finite value.
    """
    if not callable(build) and objective is None:
        parameters, objective = None, parameters
    objectives = _objectives(objective, cost, effect)
    draws = None if draws is None else check_count(draws, "the number of draws", 2, MOST_DRAWS)
    seed = int(np.random.default_rng().integers(2**32)) if seed is None else check_count(seed, "the seed", 0)
    confidence, by_action = check_confidence(confidence), len(objectives) == 2
    if threshold is not None:
        (threshold,) = check_thresholds(threshold).tolist()
    if callable(build):
        study: Study = Called(build, Parameters.of(parameters, draws, seed, confidence, nominal), policies, by_action)
    elif parameters is not None or nominal is not None:
        raise ModelError("parameters need a function that makes the model from them. A model has its own inputs.")
    else:
        from bellwright.explain.probabilistic.own_inputs import OwnInputs

        strategies = named_strategies(_fitted(build, objectives[0]), policies, by_action=by_action)
        steps = steps_needed((one.models for one in strategies.values()), objectives)
        study = OwnInputs(strategies, steps, draws or DRAWS, seed, confidence)
    valuer = Valuer.of(study.nominal, objectives, options)
    base_case = valuer({name: one.models for name, one in study.nominal.items()}, 1)
    if threshold is not None:
        base_case.benefits(threshold)  # which refuses it under one objective
    drawn = tally(study, valuer, optimizes=not by_action and all(one.policy is None for one in study.nominal.values()))
    return Sensitivity(study, valuer.without_limits(), base_case, drawn, seed, confidence, threshold)


def _objectives(objective: Any, cost: Objective | None, effect: Objective | None) -> list[Objective]:
    if isinstance(objective, Mapping) and objective.keys() == {"cost", "effect"}:
        objective = objective["cost"], objective["effect"]
    given = list(objective) if isinstance(objective, tuple | list) else [] if objective is None else [objective]
    paired = [one for one in (cost, effect) if one is not None]
    if (len(given), len(paired)) not in ((1, 0), (2, 0), (0, 2)):
        raise ModelError("give one objective, or else both a cost and an effect.")
    for one in given or paired:
        check_objective(one)
    return given or paired


def _fitted(given: Any, objective: Objective) -> Any:
    from bellwright.experience import Log
    from bellwright.experience.fitting import model_for

    if isinstance(given, dict):
        return {name: _fitted(one, objective) for name, one in given.items()}
    return model_for(given, objective) if isinstance(given, Log) else given
