"""The report on strategies, and on uncertain inputs."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from bellwright.display.digits import number
from bellwright.display.text import label_text
from bellwright.explain import plots
from bellwright.explain.probabilistic import Sensitivity, sensitivity
from bellwright.explain.probabilistic.study import steps_needed
from bellwright.explain.report.page import Drawing, Page
from bellwright.explain.report.words import grouped
from bellwright.explain.strategies import CostEffectiveness
from bellwright.model import ModelError
from bellwright.solvers import Solution

DRAWN_ENTRIES = 20_000  # over all its steps: the inputs of a larger model are not drawn unasked
TABLE_ROWS = 15


def add_result(page: Page, result: CostEffectiveness | Sensitivity) -> None:
    if isinstance(result, CostEffectiveness):
        _add_economics(page, result)
        return
    if result.has_effects:
        _add_economics(page, result.cost_effectiveness)
    with page.section("Uncertain inputs"):
        _add_sensitivity(page, result)


def add_own_uncertainty(page: Page, best: Solution, options: Any) -> None:
    """A section for a model that came with counts or spreads."""
    model = best.model
    steps = [model.at(step) for step in model.turns(steps_needed([model], [best.objective]))]
    if any(one.uncertainty for one in steps) and sum(one.transitions.n_transitions for one in steps) <= DRAWN_ENTRIES:
        with page.section("Uncertain inputs"):
            try:
                _add_sensitivity(page, sensitivity(model, best.objective, **options))
            except ModelError as error:
                page.paragraph(f"They could not be drawn: {error}")


def _add_economics(page: Page, analysis: CostEffectiveness) -> None:
    with page.section("The decision", "decision"):
        page.paragraph("Which strategy is best depends on the willingness to pay for one unit of effect:")
        page.bullets(_ranges(analysis))
        if analysis.threshold is not None:
            page.paragraph(grouped(f"At {number(analysis.threshold)}, choose ") + f"{label_text(analysis.best())}.")
    with page.section("Costs and effects"):
        for heading, table in analysis.sections():
            page.paragraph(f"{heading}:")
            page.table(table, "cost-effectiveness")
        page.figures(_pictures(analysis))


def _ranges(analysis: CostEffectiveness) -> Iterator[tuple[str, str]]:
    switches = analysis.switches()
    ends = [number(at, 4) for at in switches["threshold"]]
    for position, name in enumerate([analysis.frontier[0], *switches["above"]]):
        limits = [f"from {end}" for end in ends[:position][-1:]] + [f"up to {end}" for end in ends[position:][:1]]
        yield label_text(name), grouped(f"is best {' '.join(limits) or 'at any'}.")
    for row in analysis.table().query("dominated").itertuples():
        better = f"a mixture of {row.dominated_by}" if row.dominance == "extended" else row.dominated_by
        yield label_text(row.strategy), f"is never best: {better} gives as much or more for no more cost."


def _pictures(analysis: CostEffectiveness) -> Iterator[Drawing]:
    yield partial(plots.plane, analysis), "The cost-effectiveness plane. The slope of each edge is an ICER."
    if analysis.n_draws > 1:
        yield partial(plots.acceptability, analysis), "The share of the draws in which each strategy is best."


def _add_sensitivity(page: Page, result: Sensitivity) -> None:
    for heading, table in result.sections(TABLE_ROWS, with_means=False):
        page.paragraph(f"{heading}:")
        page.table(table, "sensitivity")
    if result.shows_tornado:
        page.figures([(partial(plots.tornado, result), "Each input over its range, with the others at nominal.")])
    for note in result.footnotes():
        page.aside(note)
