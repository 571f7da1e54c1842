"""How sure a solution is: of its arithmetic, and of the probabilities and the discount that it was given."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bellwright.display.digits import at_least, at_most, number
from bellwright.display.text import counted
from bellwright.experience.markov import MarkovTest
from bellwright.explain import plots
from bellwright.explain.comparison.attribution import STEP_OVERHEAD
from bellwright.explain.report.page import Page
from bellwright.explain.report.words import counting_note, markov_note
from bellwright.explain.report.work import entries
from bellwright.explain.robust import best_case, worst_case
from bellwright.explain.start import start_mean
from bellwright.explain.sweeps import Sweep, sweep
from bellwright.explain.units import Measure, Unit, Units
from bellwright.model.start import start_phrase
from bellwright.solvers import Solution

ROUNDING = 0.005  # how far a probability that was typed with two decimals may be off
VARIED_ENTRIES = 500_000  # the probabilities of a larger model are not varied, since that takes several solves
VARIED_WORK = 100 * VARIED_ENTRIES  # nor those of a horizon whose steps read more entries in all
SWEPT_ENTRIES = 20_000  # and the discount is varied only up to here, since that takes dozens
SWEPT_BREAK_EVENS = 12
SMALLEST_SHARE = 1e-5  # of the largest value: a smaller error is rounded up, since no digit on the page shows it
PATIENCE_FACTOR = 3  # the discount is varied from a third of its time scale, 1 / (1 - discount), to three times


def add_certainty(page: Page, best: Solution, measure: Measure, test: MarkovTest | None, options: Any) -> None:
    """`options` are the solver's limits, which hold for the further solves too."""
    model, objective = best.model, best.objective
    points = [("Arithmetic.", _arithmetic(best, measure.unit)), *_ties(best)]
    can_vary = model.time == "steps" and model.is_stationary and objective.is_stationary and not best.temperature
    is_quick = (
        entries(model) <= VARIED_ENTRIES
        and (objective.time_bound or 0) * (entries(model) + STEP_OVERHEAD) <= VARIED_WORK
    )
    if can_vary and objective.is_weighted_sum and is_quick:
        points.append(("Probabilities.", _probabilities(best, measure.unit, options)))
    else:
        points.append(("Inputs.", "They are taken as exact. Any error in them comes on top of these bounds."))
    swept = None
    if can_vary and objective.is_discounted and model.has_choices and entries(model) <= SWEPT_ENTRIES:
        rest = 1 - objective.step_discount
        span = max(1 - rest * PATIENCE_FACTOR, 0), 1 - rest / PATIENCE_FACTOR
        swept = sweep(model, objective, span, vary="discount", max_break_evens=SWEPT_BREAK_EVENS, **options)
        points.append(("Discount.", _discounts(swept, objective.step_discount)))
    points += counting_note(objective)
    if test is not None:
        points.append(markov_note(test))
    page.bullets([*points, *(("Note.", note) for note in model.notes)])
    if swept is not None and swept.break_evens:
        page.figures([(partial(plots.sweep, swept), "The discounts at which the best policy changes.")])


def _arithmetic(best: Solution, unit: Unit) -> str:
    least = min(SMALLEST_SHARE * float(np.abs(best.values[np.isfinite(best.values)]).max(initial=0)), 0.01)

    def allowance(error: float) -> str:
        return unit.about(float(at_most(max(error, least), 1)))

    bounds = f"Each value is proven to within {allowance(best.gap)}." if best.gap else "Values are exact."
    if not best.model.has_choices:
        return bounds
    margin = f" by more than {allowance(best.policy_loss)}" if best.policy_loss else ""
    return f"{bounds} No policy does better{margin}, from any state."


def _ties(best: Solution) -> Iterator[tuple[str, str]]:
    if best.model.has_choices and best.model.at(0).is_stored and best.lookahead is not None:
        _, losses = best.q_values.runners_up(best.policy)
        if ties := int(np.count_nonzero(losses == 0)):
            yield "Ties.", f"In {counted(ties, 'state')}, the runner-up is as good as far as the bounds can tell."


def _probabilities(best: Solution, unit: Unit, options: Any) -> str:
    model = best.model
    policy = best.policy if model.has_choices else None
    cases = [case(model, best.objective, policy, radius=ROUNDING, **options) for case in (worst_case, best_case)]
    low = min(start_mean(model, case.lower) for case in cases)
    high = max(start_mean(model, case.upper) for case in cases)
    ends = unit.about(float(at_least(low, 3))), unit.about(float(at_most(high, 3)))
    return (
        f"If each one above 0 were off by up to {100 * ROUNDING:g} percentage points, the result "
        f"{start_phrase(model, Units())} could be anywhere from {' to '.join(ends)}."
    )


def _discounts(swept: Sweep, discount: float) -> str:
    digits = 3 + int(-np.log10(1 - discount))
    tried = f"from {number(swept.parameters[0], digits)} to {number(swept.parameters[-1], digits)}"
    if not swept.break_evens:
        return f"The same policy is best for every discount factor that was tried, {tried}."
    for low, high, _ in swept.segments:
        if low < discount < high:
            kept = f"from {number(low, digits)} to {number(high, digits)}"
            return f"Of the discount factors {tried}, the same policy is best for those {kept}."
    return f"The best policy changes near this discount, as the picture shows for those {tried}."
