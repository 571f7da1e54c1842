"""The report on a log."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from bellwright.display.digits import at_least, percent
from bellwright.display.text import Numerals, counted, label_text, sentence
from bellwright.experience import Fit, Log, Recommendation, fit, recommend
from bellwright.explain.report import pictures
from bellwright.explain.report.page import TABLE_ROWS, Column, Page
from bellwright.explain.report.words import MOST_ACTIONS, action_name, markov_note, memory_warning
from bellwright.explain.units import SHARE, Measure, Unit, Units, UnitsLike
from bellwright.model import Objective


def add_log(page: Page, log: Log, objective: Objective, units: UnitsLike, options: dict[str, Any]) -> None:
    """What the log supports, and no more: the best policy of the fitted model is left out on purpose."""
    advice = recommend(log, objective, **options)
    # This is only for showing. `recommend` has checked the endings, and the page names the unknown states.
    fitted = fit(replace(log, may_have_ended=None), order=advice.order, unknown="stay")
    model, policy = fitted.model, fitted.logged_policy
    measure, table = Measure(objective, model, Units.of(units, model.rewards)), advice.table()
    sizes = f"{counted(log.n_episodes, 'episode')}, {counted(log.n_steps, 'step')}, {counted(len(log.states), 'state')}"
    page.aside(f"A log of {sizes}.")
    with page.section("The decision", "decision"):
        if advice.markov_test.has_memory:
            page.warning(memory_warning(advice.markov_test))
        _add_decision(page, advice, measure)
    with page.section("State by state"):
        rows = table[:TABLE_ROWS]
        # Where a mix of actions is kept, its likeliest one is no advice.
        is_kept = (rows["advice"] == "keep") & (rows["present_share"] < 1)
        columns: list[Column] = [("state", rows["state"]), ("advice", rows["advice"].mask(is_kept, "keep the mix"))]
        columns += [("action", rows["action"]), ("taken now", SHARE.column(rows["present_share"]))]
        page.table([*columns, ("times seen", Unit().column(rows["count"]))], len(table), "recommend")
    with page.section("What the log shows"):
        drawings = [*pictures.transitions(model, policy, measure.units)]
        drawings += pictures.cohort(model, policy, None, measure.units)
        page.figures((draw, f"{caption} Actions are taken as in the log.") for draw, caption in drawings)
        _add_transitions(page, fitted, advice.confidence, measure.units)
    with page.section("How sure this is"):
        sampling = "All figures are estimates from a sample. The bound allows for the policy being chosen from it too."
        points = [
            ("Sampling.", sampling),
            ("Assumptions.", advice.assumption),
            markov_note(advice.markov_test),
        ]
        page.bullets([*points, *(("Note.", note) for note in advice.notes)])


def _add_decision(page: Page, advice: Recommendation, measure: Measure) -> None:
    amount, sureness = measure.unit.about, f"{percent(advice.confidence)} confidence"
    if advice.policy is advice.baseline:
        page.paragraph(f"Keep the present policy. The log does not show, with {sureness}, that any other is better.")
    else:
        changes = advice.table().query("advice == 'change'").sort_values("count", ascending=False, kind="stable")
        page.paragraph(f"Change the policy in {counted(len(changes), 'state')}:")
        page.bullets(
            (action_name(action), f"in state {label_text(state)}, where that is now done {share:.0%} of the time.")
            for state, action, share in changes[["state", "action", "present_share"]].to_numpy()[:MOST_ACTIONS]
        )
        verb = "saves" if measure.objective.minimizes(measure.model) else "gains"
        least = amount(float(at_least(advice.gain_lower, 3)))
        page.paragraph(f"That {verb} about {amount(advice.gain)} an episode, and at least {least} with {sureness}.")
    present = "unknown" if math.isnan(advice.baseline_value) else f"about {amount(advice.baseline_value)}"
    page.paragraph(f"Under the present policy, the {measure.phrase} is {present}.")
    if measure.definition:
        page.aside(f"{sentence(measure.definition)}.")


def _add_transitions(page: Page, fitted: Fit, confidence: float, units: Units) -> None:
    model, table = fitted.model, fitted.table(confidence)
    rows = table[:TABLE_ROWS]
    page.paragraph(f"Each move that was seen, with an exact {percent(confidence)} interval for its probability:")
    intervals = Numerals(f"{percent(low)} to {percent(high)}" for low, high in rows[["lower", "upper"]].to_numpy())
    columns: list[Column] = [("from", rows["state"]), ("action", rows["action"]), ("to", rows["next_state"])]
    columns += [("times seen", Unit().column(rows["count"])), ("share", SHARE.column(rows["probability"]))]
    columns.append(("interval", intervals))
    for name in model.rewards:
        unit = units.unit(model, name)
        columns.append((unit.heading(name), unit.column(rows[name])))
    page.table(columns, len(table), "fit")
