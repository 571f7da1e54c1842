"""Which pictures say something about a model."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from bellwright import chains
from bellwright.explain import plots
from bellwright.explain.plots.layouts import directions, find_grid, parts_of, positions_on_line
from bellwright.explain.plots.lines import settled, telling_bias
from bellwright.explain.plots.matrices import chain_matrix
from bellwright.explain.plots.style import COLORS, spread
from bellwright.explain.report.page import Drawing
from bellwright.explain.report.work import optional, work
from bellwright.explain.units import Measure, Units
from bellwright.model import Model, Policy, Reach, Schedule
from bellwright.model.start import start_phrase
from bellwright.solvers import Solution

DIAGRAM_STATES, DIAGRAM_ARROWS = 6, 12  # more would tangle, so they get a heat map
MATRIX_STATES = 40  # a larger matrix shows a pattern, but no states
COHORT_WORK = 200_000_000  # steps times transitions: following a cohort further would take longer than the rest
COHORT_SHARES = 20_000_000  # steps times states, which are all kept
OPEN_STEPS = 10, 20, 40, 100, 200, 400  # without a horizon, a cohort is followed for the first of these that settles it
SETTLED = 0.02  # the share of a cohort that may still move
COHORT_TIMES = 100  # with rates
MOST_REWARDS = 4  # that get a picture each


def pictures(best: Solution, measure: Measure) -> Iterator[Drawing]:
    model, objective, units = best.model, best.objective, measure.units
    if model.has_choices and best.temperature:
        yield partial(plots.choices, best), "The probability of each choice, by state."
    elif model.has_choices and (model.n_states <= MATRIX_STATES or positions_on_line(model)) and _changes(best.policy):
        yield partial(plots.schedule, best, units=units), "The best action changes with the time."
    is_quick = work(model, objective.time_bound if model.time == "steps" else COHORT_TIMES) <= COHORT_WORK / 10
    has_curves = model.start is not None or np.count_nonzero(~settled(best)) <= len(COLORS)
    if isinstance(objective, Reach) and objective.within and has_curves and is_quick and not model.has_choices:
        yield partial(plots.reach, model, objective, units=units), "How the probability builds up."
    else:
        yield from _values(best, measure)
    yield from transitions(model, best.policy, units)
    if not isinstance(objective, Reach) or not objective.within:
        yield from cohort(model, best.policy, objective.time_bound, units)


def transitions(model: Model, policy: Policy, units: Units) -> Iterator[Drawing]:
    if not (1 < model.n_states <= MATRIX_STATES and model.at(0).is_stored):
        return
    cells, how = chain_matrix(model, policy), "at what rate" if model.time == "rates" else "how likely that is"
    arrows = np.count_nonzero(cells) - np.count_nonzero(cells.diagonal())
    if arrows and model.n_states <= DIAGRAM_STATES and arrows <= DIAGRAM_ARROWS and policy.weights is None:
        yield partial(plots.diagram, model, policy, units=units), f"Where each state leads, and {how}."
    elif arrows:
        yield partial(plots.matrix, model, policy, units=units), f"Where the state of each row leads, and {how}."


def cohort(model: Model, policy: Policy, horizon: float | None, units: Units) -> Iterator[Drawing]:
    """Where a cohort is over the whole horizon, and what it earns. One that hardly moves gets no picture."""
    if model.start is None or model.time == "durations" or horizon == 0 or (horizon is None and model.time == "rates"):
        return
    longest = min(COHORT_WORK / work(model), COHORT_SHARES // model.n_states)
    found = None
    if horizon is not None and model.time == "rates" and longest >= COHORT_TIMES:
        with optional():
            found = chains.cohort(model, np.linspace(0, horizon, COHORT_TIMES), policy)
    elif horizon is not None and model.time == "steps" and horizon <= longest:
        found = chains.cohort(model, int(horizon), policy)
    elif horizon is None:
        for steps in (steps for steps in OPEN_STEPS if steps <= longest):
            found = chains.cohort(model, steps, policy)
            if np.abs(found.shares[-1] - found.shares[steps * 2 // 3]).sum() / 2 < SETTLED:
                break
    if found is None:
        return
    if np.abs(found.shares - found.shares[0]).sum(axis=1).max() / 2 >= SETTLED and not _is_scattered(model):
        yield partial(plots.cohort, found, units=units), f"How a cohort moves on {start_phrase(model, units)}."
    for name in list(model.rewards)[: MOST_REWARDS if horizon and len(model.rewards) > 1 else 0]:
        if found.rewards[name].any():
            yield partial(plots.rewards, found, name, units=units), "The mean over all who began."


def _values(best: Solution, measure: Measure) -> Iterator[Drawing]:
    model, units = best.model, measure.units
    is_level = telling_bias(best) is not None
    if (cells := find_grid(model)) is not None and model.has_choices and directions(model, cells) is None:
        yield partial(plots.grid, best, color="action", units=units), "The best action in each state."
        if is_level:
            return
    # A head start that is only relative needs explaining, and is worth that only where it explains the choices.
    if (is_level and not model.has_choices) or np.count_nonzero(~settled(best)) < 2:
        return
    is_sure = model.has_choices and not best.temperature
    caption = f"What to expect from each state{', and the best action there' * is_sure}."
    if is_level:
        caption = "What starting in each state adds in all, beyond the long-run average."
    if cells is not None:
        yield partial(plots.grid, best, units=units), caption
    elif not _is_scattered(model):
        yield partial(plots.line, best, units=units), caption


def _is_scattered(model: Model) -> bool:
    """Whether there are many states with several parts, so that no one axis puts them in order."""
    return model.n_states > MATRIX_STATES and len(parts_of(model)) > 2


def _changes(policy: Policy) -> bool:
    if not (isinstance(policy, Schedule) and policy.steps):
        return False
    turns = policy.turns()
    rules = (policy.steps[turns[turn]] for turn in spread(len(turns), 300).tolist())
    return any((rule.actions != policy.steps[0].actions).any() for rule in rules)
