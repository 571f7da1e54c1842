"""`cost_effectiveness`."""

from __future__ import annotations

from typing import Any, Unpack

from bellwright.explain.strategies.outcomes import check_thresholds
from bellwright.explain.strategies.result import CostEffectiveness
from bellwright.explain.strategies.valuing import Valuer, count_draws, named_strategies
from bellwright.model import Objective
from bellwright.solvers.api import Options


def cost_effectiveness(
    strategies: Any,
    *,
    cost: Objective,
    effect: Objective,
    policies: Any = None,
    threshold: float | None = None,
    **options: Unpack[Options],
) -> CostEffectiveness:
    """Set strategies' costs and effects side by side, with dominance, ICERs, the frontier and net benefit.

    - `strategies` is a dict by name. Each is a model with a start, a batch of draws, a `Policy`, a `Solution`, or a
      pair of a model and a policy. Or it is one model or batch, whose strategies are `policies`.
    - `policies` is a dict by name of what `evaluate` takes, or of one action for all states that offer it. By default
      each of the model's actions is a strategy.
    - `cost` and `effect` are objectives, each with its own reward and discount. One that names no reward takes the
      model's only cost, or its only reward. An effect that is minimised, such as infections, counts as averted.
    - `threshold` is the willingness to pay for one unit of effect, which adds net benefit to the table.
    - `options` are those of `evaluate`, with `time_limit` for the whole analysis.

    Nothing is optimised or mixed: only the strategies that are given are compared. Batches are compared by their means.

    Raises `ModelError`, with the strategy's name, if one lacks a start or a policy, or has an infinite cost or effect.
    """
    if threshold is not None:
        (threshold,) = check_thresholds(threshold).tolist()
    named = named_strategies(strategies, policies, by_action=True)
    valuer = Valuer.of(named, [cost, effect], options)
    models = {name: one.models for name, one in named.items()}
    return CostEffectiveness(valuer(models, count_draws(models)), threshold)
