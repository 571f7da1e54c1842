"""The report on a log."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from bellwright.display.digits import at_least, number
from bellwright.display.text import Numerals, TextTable, counted, label_text
from bellwright.experience import Fit, Log, Recommendation, fit, recommend
from bellwright.explain import plots
from bellwright.explain.plots.diagrams import MOST_STATES
from bellwright.explain.report.of_model import COHORT_ENTRIES, COHORT_STEPS, TABLE_ROWS
from bellwright.explain.report.page import Drawing, Page
from bellwright.explain.report.words import MOST_ACTIONS, action_name
from bellwright.model import Model, Objective


def add_log(page: Page, log: Log, objective: Objective, options: dict[str, Any]) -> None:
    """What the log supports, and no more: the best policy of the fitted model is left out on purpose."""
    advice = recommend(log, objective, **options)
    # This is only for the pictures. `recommend` has checked the endings, and the page names the unknown states.
    fitted = fit(replace(log, may_have_ended=None), order=advice.order, unknown="stay")
    model = fitted.model
    table = advice.table()
    sizes = f"{counted(log.n_episodes, 'episode')}, {counted(log.n_steps, 'step')}, {counted(len(log.states), 'state')}"
    page.aside(f"A log of {sizes}.")
    with page.section("The decision", "decision"):
        page.paragraph(advice.summary)
        changes = table[table["advice"] == "change"].sort_values("count", ascending=False, kind="stable")
        page.bullets(
            (action_name(action), f"in state {label_text(state)}, where that is now done {share:.0%} of the time.")
            for state, action, share in changes[["state", "action", "present_share"]].to_numpy()[:MOST_ACTIONS]
        )
        if advice.warning:
            page.paragraph(advice.warning)
    with page.section("The policy"):
        shares = Numerals(f"{share:.0%}" for share in table["present_share"])
        columns = {name: table[name] for name in ("state", "advice", "action")}
        page.table(TextTable.of(columns | {"taken now": shares, "times seen": table["count"]}, TABLE_ROWS), "recommend")
    with page.section("Compared with the present policy"):
        _add_comparison(page, advice, model, objective)
    with page.section("What the log shows"):
        page.figures(_pictures(fitted, model))
        page.paragraph(f"Each transition, with an exact {100 * advice.confidence:g}% interval for its probability:")
        estimates = fitted.table(advice.confidence).rename(columns=lambda name: name.replace("_", " "))
        page.table(TextTable.of(estimates, TABLE_ROWS, digits=3), "fit")
    with page.section("How sure this is"):
        sampling = "All figures are estimates from a sample. The bound allows for the policy being chosen from it too."
        points = [
            ("Sampling.", sampling),
            ("Assumptions.", advice.assumption),
            ("Markov test.", advice.markov_test.summary),
        ]
        page.bullets([*points, *(("Note.", note) for note in advice.notes)])


def _add_comparison(page: Page, advice: Recommendation, model: Model, objective: Objective) -> None:
    page.paragraph(f"Estimates of the {objective.describe(model)}:")
    figures = {"under the present policy": number(advice.baseline_value, 4) or "unknown"}
    if advice.policy is not advice.baseline:
        figures["gain of the change"] = number(advice.gain, 4)
        figures[f"least gain, at {100 * advice.confidence:g}% confidence"] = at_least(advice.gain_lower, 4)
    page.table(TextTable.of({"from the start": list(figures), "": Numerals(figures.values())}), "recommend")


def _pictures(fitted: Fit, model: Model) -> Iterator[Drawing]:
    part = "" if model.n_states <= MOST_STATES else ", near the start"
    yield partial(plots.diagram, model), f"Where each state and action led, and how often{part}."
    if len(model.dynamics.rows.successors) <= COHORT_ENTRIES:
        caption = "A cohort under the logged policy, in the model that the log suggests."
        yield partial(plots.cohort, model, COHORT_STEPS, fitted.logged_policy), caption
