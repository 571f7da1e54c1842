"""Proposing prices and a policy from the states near the start, where those are all that a discount lets matter."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bellwright.certify.tolerance import RELATIVE_WIDTH
from bellwright.graph.search import breadth_first
from bellwright.model import Labels, Model, Policy, Reward, Rows
from bellwright.model.start import start_weights
from bellwright.runtime.arrays import Index, Mask, frozen, offsets_of, owners, positions
from bellwright.solvers.constrained.generation import FINER, Generation
from bellwright.solvers.constrained.pricing import Hint
from bellwright.solvers.constrained.result import InfeasibleError
from bellwright.solvers.constrained.stationary import StationaryPricing

FEWEST_STATES, GROWTH = 1000, 2  # of the neighbourhoods that are tried
LARGEST_SHARE = 1 / 4  # of all states: searching a larger one in vain would be felt
ESCAPING = 1e-11  # of the occupancy: with no more at the edge, what lies beyond it cannot change a total


def hint_from_neighbourhood(pricing: StationaryPricing, tol: float | None) -> Hint | None:
    """Solve the problem on ever more of the nearest states, until its policy stays away from their edge."""
    model, dynamics = pricing.model, pricing.model.dynamics
    seeds, most = positions(pricing.start > 0), LARGEST_SHARE * model.n_states
    size = max(FEWEST_STATES, GROWTH * len(seeds))
    if size > most or dynamics.shared_row is not None or not pricing.objective.is_discounted:
        return None
    nearest, _ = breadth_first(
        dynamics.rows._replace(offsets=frozen(dynamics.rows.offsets[dynamics.first_pair])), seeds
    )
    while size <= most and not pricing.run.is_over():
        states = np.sort(nearest[:size])
        part, pairs, is_edge = _part(model, states)
        local = StationaryPricing(part, pricing.objective, pricing.constraints, pricing.run, pricing.options)
        size *= GROWTH
        free = local.best(np.append(1.0, np.zeros(len(local.needs))), None).policy
        if _escapes(local, Policy(part, free.choice), is_edge):
            continue
        try:
            outcome = Generation(local, tol and FINER * tol, FINER * RELATIVE_WIDTH).solve()
        except InfeasibleError:
            return None
        occupancy = np.zeros(model.n_pairs)
        occupancy[pairs] = own = outcome.occupancy(local)
        if own[is_edge].sum() <= ESCAPING * own.sum():
            return Hint(np.append(1.0, outcome.prices), occupancy, float(outcome.totals[0]))
    return None


def _escapes(local: StationaryPricing, policy: Policy, is_edge: Mask) -> bool:
    occupancy = local.occupancy(policy)
    return bool(occupancy[is_edge].sum() > ESCAPING * occupancy.sum())


def _part(model: Model, states: Index) -> tuple[Model, Index, Mask]:
    """A model of these states, its pairs in the whole one, and which of them lead outside: they stay put instead."""
    first_pair, pairs = model.dynamics.first_pair, model.dynamics.pairs_of(states)
    kept = model.dynamics.select(pairs, offsets_of(first_pair[states + 1] - first_pair[states]))
    number = np.full(model.n_states, -1, np.int32)
    number[states] = np.arange(len(states))
    offsets, successors, probabilities = kept.rows
    successors, pair_of = number[successors], owners(offsets)
    is_edge = np.bincount(pair_of, successors < 0) > 0
    rows = Rows.of(offsets, np.where(successors < 0, kept.pair_state[pair_of], successors), probabilities)
    part = Model(
        states=Labels(len(states)),
        actions=model.actions,
        dynamics=replace(kept, rows=rows),
        pair_action=frozen(model.pair_action[pairs]),
        rewards={name: Reward(frozen(one.per_pair[pairs]), None, one.is_cost) for name, one in model.rewards.items()},
        terminal=frozen(model.terminal[states]),
        start=frozen(start_weights(model)[states]),
    )
    return part, pairs, is_edge
