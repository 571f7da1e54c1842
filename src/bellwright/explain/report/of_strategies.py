"""The report on strategies, and on uncertain inputs."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bellwright.display.digits import at_most, percent
from bellwright.display.text import Numerals, counted, label_text, sentence
from bellwright.experience.fitting import LogNote
from bellwright.explain import plots
from bellwright.explain.plots.style import numeral
from bellwright.explain.probabilistic import Sensitivity, sensitivity
from bellwright.explain.probabilistic.study import steps_needed
from bellwright.explain.report.page import TABLE_ROWS, Column, Drawing, Page
from bellwright.explain.report.words import counting_note, memory_warning
from bellwright.explain.report.work import entries
from bellwright.explain.strategies import CostEffectiveness
from bellwright.explain.strategies.outcomes import Outcomes
from bellwright.explain.units import SHARE, Measure, Units, UnitsLike, per
from bellwright.model import ModelError
from bellwright.solvers import Solution

DRAWN_ENTRIES = 20_000  # over all its steps: the inputs of a larger model are not drawn unasked
TORNADO_ROWS = 8


def add_result(page: Page, result: CostEffectiveness | Sensitivity, units: UnitsLike) -> None:
    outcomes = result._outcomes if isinstance(result, CostEffectiveness) else result._base_case
    measures = outcomes.measures(units)
    analysis = result if isinstance(result, CostEffectiveness) else result.has_effects and result.cost_effectiveness
    with page.section("The decision" if len(outcomes.names) > 1 else "The result", "decision"):
        _warn_of_memory(page, outcomes)
        if analysis:
            _add_decision(page, analysis, *measures)
        if isinstance(result, Sensitivity):
            _add_findings(page, result, measures)
    if analysis:
        page.figures(_pictures(analysis, measures[0].units))
        with page.section("Costs and effects"):
            page.paragraph(f"Each strategy is followed {outcomes.start}.")
            page.bullets([("Cost:", f"the {measures[0].phrase}."), ("Effect:", f"the {measures[1].phrase}.")])
            if isinstance(result, Sensitivity):
                _add_frontier(page, result.base_case, measures, "With each input at its nominal value:")
            means = f"The means of {counted(analysis.n_draws, 'draw')} of the inputs:" * (analysis.n_draws > 1)
            _add_frontier(page, analysis, measures, means)
            page.aside(f"An ICER is the extra cost {_per(measures[1])}, against the next cheaper one on the frontier.")
    if isinstance(result, Sensitivity):
        with page.section("Uncertain inputs"):
            _add_sensitivity(page, result, measures)
    for _, note in counting_note(measures[0].objective):
        page.aside(note)


def add_own_uncertainty(page: Page, best: Solution, units: Units, options: Any) -> None:
    """A section for a model that came with counts or spreads."""
    model = best.model
    if model.time != "steps" or best.temperature or entries(model) > DRAWN_ENTRIES:
        return
    steps = [model.at(step) for step in model.turns(steps_needed([model], [best.objective]))]
    if any(one.uncertainty for one in steps) and sum(map(entries, steps)) <= DRAWN_ENTRIES:
        with page.section("Uncertain inputs"):
            try:
                result = sensitivity(model, best.objective, **options)
                _add_sensitivity(page, result, result._base_case.measures(units))
            except ModelError as error:
                page.paragraph(f"They could not be drawn: {error}")


def _warn_of_memory(page: Page, outcomes: Outcomes) -> None:
    tests = {
        one.markov_test: name for name, notes in outcomes.notes.items() for one in notes if isinstance(one, LogNote)
    }
    for run, name in tests.items():
        if (test := run()).has_memory:
            page.warning(memory_warning(test, f"The log behind {label_text(name)}" if len(tests) > 1 else "The log"))


def _per(effect: Measure) -> str:
    return per(effect.unit, "unit of effect") + " averted" * effect.objective.minimizes(effect.model)


def _add_decision(page: Page, analysis: CostEffectiveness, cost: Measure, effect: Measure) -> None:
    amount = cost.unit.amount
    if analysis.threshold is not None:
        page.paragraph(f"At {amount(analysis.threshold)} {_per(effect)}, choose {label_text(analysis.best())}.")
    page.paragraph(f"Which strategy is best depends on the willingness to pay {_per(effect)}:")
    switches, lines = analysis.switches(), []
    ends = [amount(at) if analysis.n_draws == 1 else f"about {cost.unit.about(at, 2)}" for at in switches["threshold"]]
    for position, name in enumerate([analysis.frontier[0], *switches["above"]]):
        limits = [f"from {end}" for end in ends[:position][-1:]] + [f"up to {end}" for end in ends[position:][:1]]
        lines.append((label_text(name), f"is best {' '.join(limits) or 'whatever that is'}."))
    for row in analysis.table().query("dominated").itertuples():
        better = f"a mixture of {row.dominated_by}" if row.dominance == "extended" else row.dominated_by
        lines.append((label_text(row.strategy), f"is never best: {better} gives as much or more for no more cost."))
    page.bullets(lines)


def _add_findings(page: Page, result: Sensitivity, measures: list[Measure]) -> None:
    """What the draws come to, in a sentence or two."""
    outcomes, amount = result._tally.outcomes, measures[0].unit.about
    if not result.has_effects:
        best = result.table().iloc[0 if result.compares_actions else outcomes.benefits(None).ranking()[0]]
        whose = f" under {'the ' * result.compares_actions}{label_text(best['strategy'])}" * (len(outcomes.names) > 1)
        page.paragraph(
            f"{sentence(outcomes.start)}, the {measures[0].phrase}{whose} is {amount(best['mean'])} on average. "
            f"It is {amount(best['low'])} to {amount(best['high'])} in {percent(result.confidence)} of the draws."
        )
    if result.is_ranked and len(outcomes.names) > 1:
        position = 0 if result.compares_actions else outcomes.benefits(result.threshold).ranking()[0]
        name, share = label_text(outcomes.names[position]), percent(result.strategies()["probability"][position], 2)
        worth = f"{'at most' if result.compares_actions else 'about'} {amount(result.evpi().value, 2)}"
        page.paragraph(
            f"{'The ' * result.compares_actions}{name} is best in {share} of the {result.n_draws:,} draws of the "
            f"uncertain inputs. Knowing them before choosing would be worth {worth} (the EVPI)."
        )


def _add_frontier(page: Page, analysis: CostEffectiveness, measures: list[Measure], opening: str) -> None:
    (cost, effect), table, money = measures, analysis.table(), measures[0].unit
    columns: list[Column] = [("strategy", table["strategy"])]
    for name, measure in (("cost", cost), ("effect", effect)):
        columns.append((measure.heading, measure.unit.column(table[f"{name}_lower"], table[f"{name}_upper"])))
    ratios = zip(money.column(table["icer_lower"], table["icer_upper"]), table["dominated"], strict=True)
    columns.append((money.heading("ICER"), Numerals("dominated" if is_out else icer for icer, is_out in ratios)))
    if analysis.threshold is not None:
        columns.append((money.heading("net benefit"), money.column(table["net_benefit"])))
    if opening:
        page.paragraph(opening)
    page.table(columns)
    if analysis.n_draws > 1:
        errors = {"a cost": (money, "cost"), "an effect": (effect.unit, "effect"), "an ICER": (money, "icer")}
        parts = [
            f"{unit.about(float(at_most(error, 2)))} for {words}"
            for words, (unit, name) in errors.items()
            if not np.isnan(error := table[f"{name}_error"].max())
        ]
        page.aside(f"Their Monte Carlo standard errors are up to {', '.join(parts)}.")


def _pictures(analysis: CostEffectiveness, units: Units) -> Iterator[Drawing]:
    caption = "Further right is more effect, and higher is dearer. The line joins the strategies that can be best."
    yield partial(plots.plane, analysis, units=units), caption
    if analysis.n_draws > 1 and len(analysis._outcomes.names) > 1:
        yield partial(plots.acceptability, analysis, units=units), "The share of the draws in which each is best."


def _add_sensitivity(page: Page, result: Sensitivity, measures: list[Measure]) -> None:
    table, names = result.table(), result._tally.outcomes.names
    page.paragraph(f"What {percent(result.confidence)} of the draws lie between, {result._base_case.start}:")
    columns: list[Column] = [("strategy", names if len(names) > 1 else [""])]
    for position, measure in enumerate(measures):
        rows = table[position * len(names) :][: len(names)]
        ends = measure.unit.column([*rows["low"], *rows["high"]])
        columns.append((measure.heading, Numerals(map("{} to {}".format, ends[: len(names)], ends[len(names) :]))))
    if result.is_ranked and len(names) > 1:
        columns.append(("best in", SHARE.column(result.strategies()["probability"])))
    page.table(columns)
    if result.compares_actions and len(doubts := result.actions().query("probability < 1")):
        rows = doubts[:TABLE_ROWS]
        page.paragraph("Where the best action is in doubt:")
        columns = [("state", rows["state"]), ("action", rows["action"]), ("best in", SHARE.column(rows["probability"]))]
        page.table(columns, len(doubts), "sensitivity")
    if result.shows_tornado and (moving := _count_moving(result.tornado())):
        draw = partial(plots.tornado, result, most=min(moving, TORNADO_ROWS), units=measures[0].units)
        page.figures([(draw, "Each input over its range, with the others at their nominal values.")])
        _add_reversals(page, result)
    page.aside(" ".join([f"{counted(result.n_draws, 'draw')}, seed {result.seed}.", *result.notes]))


def _count_moving(tornado: Any) -> int:
    """How many inputs move the result by more than rounding does."""
    return int((tornado["swing"] > 1e-6 * max(tornado["swing"].max(), abs(tornado.attrs["nominal"]))).sum())


def _add_reversals(page: Page, result: Sensitivity) -> None:
    """The inputs that can change the decision on their own."""
    if "best_at_low" not in (tornado := result.tornado()):
        return
    chosen = result._base_case.names[result._base_case.benefits(result.threshold).ranking()[0]]
    lines = [
        (label_text(row["parameter"]), f"at {numeral(row[end])}: choose {label_text(row[f'best_at_{end}'])}.")
        for row in tornado.to_dict("records")
        for end in ("low", "high")
        if not np.isnan(row[f"at_{end}"]) and row[f"best_at_{end}"] != chosen
    ]
    page.paragraph("These can change the decision on their own:" if lines else "None alone changes the decision.")
    page.bullets(lines[:TORNADO_ROWS])
