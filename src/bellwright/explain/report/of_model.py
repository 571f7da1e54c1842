"""The report on a model."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bellwright.display.digits import number, proven
from bellwright.display.text import counted, label_text, sentence
from bellwright.explain import plots
from bellwright.explain.comparison import Comparison
from bellwright.explain.comparison.result import Alternative
from bellwright.explain.gradients import gradient
from bellwright.explain.plots.diagrams import MOST_STATES
from bellwright.explain.plots.layouts import directions, find_grid
from bellwright.explain.plots.lines import telling_bias
from bellwright.explain.report.certainty import add_certainty
from bellwright.explain.report.of_strategies import add_own_uncertainty
from bellwright.explain.report.page import Drawing, Page
from bellwright.explain.report.words import grouped, instructions
from bellwright.explain.start import start_bounds
from bellwright.model import ModelError, Schedule
from bellwright.model.display import facts
from bellwright.model.start import start_phrase, start_weights
from bellwright.solvers import ConvergenceError, Interrupted, Solution
from bellwright.solvers.display import objective_text, solution_table, value_name

TABLE_ROWS = 500  # a page is for reading; files have room for the rest
DIFFERENCE_ROWS = 12
SPOKEN_DIGITS = 6  # more would not be read out at a meeting
COHORT_STEPS = 40
COHORT_ENTRIES = 2_000_000  # following a cohort through a larger model would take longer than the rest
RANKED_INPUTS = 8
GRADIENT_ENTRIES = 5_000_000  # over all steps: more would take longer than the rest
STEP_ENTRIES = 1000  # what a step costs however small the model


def add_model(page: Page, best: Solution, comparison: Comparison | None, gloss: str | None, options: Any) -> None:
    """The decision first, then what it rests on. `gloss` describes a policy that the user did not name."""
    model = best.model
    known = facts(model)
    page.aside(f"A {known['kind']} of {counted(model.n_states, 'state')} and {known['transitions']} transitions.")
    with page.section("The decision" if model.has_choices else "The result", "decision"):
        _add_decision(page, best, comparison, gloss)
    with page.section("The policy" if model.has_choices else "The values"):
        table = solution_table(best, TABLE_ROWS, digits=SPOKEN_DIGITS)
        if "runner-up" in table.header:
            page.paragraph("The runner-up is the next best action, with what it would lose if it were taken once.")
        page.table(table, "solve")
    if comparison is not None:
        with page.section("Compared with other policies"):
            _add_comparison(page, comparison)
    _add_inputs(page, best)
    add_own_uncertainty(page, best, options)
    with page.section("Pictures"):
        page.figures(_pictures(best))
    with page.section("How sure this is"):
        add_certainty(page, best, options)


def _add_decision(page: Page, best: Solution, comparison: Comparison | None, gloss: str | None) -> None:
    model, measured = best.model, objective_text(best)
    if model.has_choices:
        aim = "lowest" if best.objective.minimizes(model) else "highest"
        when = ", begin as follows (later steps may differ)" if isinstance(best.policy, Schedule) else ", choose"
        page.paragraph(f"For the {aim} {measured}{when}:")
        page.bullets(instructions(best.policy))
    lower, upper = start_bounds(best)
    if np.isnan(lower):
        page.paragraph(f"The {measured} is plus infinity from some states and minus infinity from others.")
        return
    value = grouped(proven(lower, upper, SPOKEN_DIGITS))
    subject = "that gives" if model.has_choices else f"the {measured} is"
    page.paragraph(f"{sentence(start_phrase(model))}, {subject} {value}.")
    for name, other in comparison.alternatives.items() if comparison else ():
        outcome = _outcome(other) if other.gap else "does as well"
        subject = f"A {name} policy, one that {gloss}," if gloss else f"The policy \u201c{label_text(name)}\u201d"
        page.paragraph(f"{subject} {outcome}.")


def _outcome(other: Alternative) -> str:
    """What a worse policy gives, and what leaving it is worth. A share makes sense only between amounts of one sign."""
    best = other.best
    verb = "saves" if best.objective.minimizes(best.model) else "gains"
    has_share = 0 < other.value < np.inf and other.gap < np.inf and start_bounds(best)[0] >= 0
    share = f", or {number(100 * other.gap / other.value, 3)}%" if has_share else ""
    return grouped(f"gives {number(other.value)}, so the best policy {verb} {number(other.gap)}{share}")


def _add_comparison(page: Page, comparison: Comparison) -> None:
    for heading, table in comparison.sections(DIFFERENCE_ROWS, SPOKEN_DIGITS)[:-1]:
        page.paragraph(f"{heading}:")
        page.table(table, "compare")
    caption = "A state\u2019s part of the gap is how often the policy is there, times what it loses each time."
    # The table says it as well as a picture of one or two bars.
    others = comparison.alternatives.items()
    losing = [name for name, other in others if 0 < other.gap < np.inf and np.count_nonzero(other.differs) > 2]
    page.figures((partial(plots.comparison, comparison, name), caption) for name in losing)


def _add_inputs(page: Page, best: Solution) -> None:
    """The inputs that matter most, if the result has a gradient that is quick to find."""
    model, steps = best.model, best.objective.n_steps or 1
    if not model.is_stationary or steps * (model.dynamics.n_transitions + STEP_ENTRIES) > GRADIENT_ENTRIES:
        return
    try:
        ranking = gradient(best, start_weights(model)).ranking(RANKED_INPUTS)
    except Interrupted:
        raise
    except (ModelError, ConvergenceError):
        return
    if ranking.rows:
        with page.section("The inputs that matter most"):
            page.paragraph(
                f"The effect is how the {value_name(best)} {start_phrase(model)} changes, to first order and with the "
                "same policy, if an amount or the odds of a transition are 1% larger."
            )
            page.table(ranking, "solve")


def _pictures(best: Solution) -> Iterator[Drawing]:
    model, name = best.model, value_name(best)
    if (cells := find_grid(model)) is None:
        name = name if telling_bias(best) is None else "total beyond the average"
        yield partial(plots.line, best), f"The {name} from each state{', and its best action' * model.has_choices}."
    else:
        yield partial(plots.grid, best), f"The {name} from each state."
        if model.has_choices and directions(model, cells) is None:
            yield partial(plots.grid, best, color="action"), "Where each action is best."
    if model.n_states <= MOST_STATES:
        yield partial(plots.diagram, best), "Where each state leads, and how likely that is."
    steps = min(COHORT_STEPS, len(best.policy.steps)) if isinstance(best.policy, Schedule) else COHORT_STEPS
    if steps and len(model.dynamics.rows.successors) <= COHORT_ENTRIES:
        origin = (
            "spread evenly over the states" if model.start is None else start_phrase(model).replace("from", "in", 1)
        )
        caption = f"A cohort that begins {origin}{' and follows the best policy' * model.has_choices}."
        yield partial(plots.cohort, best, steps, start=start_weights(model)), caption
