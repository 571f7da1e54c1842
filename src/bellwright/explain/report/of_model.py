"""The report on a model."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from bellwright.chains import long_run
from bellwright.display.digits import percent
from bellwright.display.text import Numerals, counted, label_text, sentence
from bellwright.experience.fitting import log_note
from bellwright.explain.comparison import Comparison
from bellwright.explain.comparison.result import BEST, Alternative, costliest
from bellwright.explain.gradients import gradient
from bellwright.explain.plots.layouts import UNNAMED, parts_of
from bellwright.explain.plots.lines import settled, telling_bias
from bellwright.explain.report.certainty import add_certainty
from bellwright.explain.report.of_strategies import add_own_uncertainty
from bellwright.explain.report.page import TABLE_ROWS, UNSCROLLED_ROWS, Column, Page
from bellwright.explain.report.pictures import pictures
from bellwright.explain.report.words import action_name, chances, instructions, joined, memory_warning
from bellwright.explain.report.work import entries, optional, work
from bellwright.explain.start import start_bounds
from bellwright.explain.units import SHARE, Measure, Unit, Units
from bellwright.model import Model, Schedule
from bellwright.model.start import start_phrase, start_weights
from bellwright.runtime.arrays import Index
from bellwright.solvers import Solution, evaluate
from bellwright.solvers.display import decisions

DIFFERENCE_ROWS = 8
MOST_IN_ORDER = 100  # states: of more, a long-run table would open with those that are never met
RANKED_INPUTS = 6
RARE = 1e-4  # a smaller share of the time is not spelled out in a long table
GRADIENT_ENTRIES = 5_000_000  # over all steps: more would take longer than the rest
KINDS = {"steps": "Markov {}", "rates": "continuous-time Markov {}", "durations": "semi-Markov {}"}


def add_model(
    page: Page, best: Solution, units: Units, comparison: Comparison | None, gloss: str | None, options: Any
) -> None:
    """The decision first, then what it rests on. `gloss` describes a policy that the user did not name."""
    model, measure = best.model, Measure.of(best, units)
    test = note.markov_test() if (note := log_note(model)) else None
    kind = KINDS[model.time].format("decision process" if model.has_choices else "chain")
    origin = "" if test is None else ", estimated from a log. The figures have sampling error"
    page.aside(f"A {kind} of {counted(model.n_states, 'state')}{origin}.")
    others = comparison.alternatives if comparison else {}
    with page.section("The decision" if model.has_choices else "The result", "decision"):
        if test is not None and test.has_memory:
            page.warning(memory_warning(test))
        _add_decision(page, best, measure)
        for name, other in others.items():
            subject = f"A {name} policy, one that {gloss}," if gloss else f"The policy \u201c{label_text(name)}\u201d"
            page.paragraph(f"{subject} {_outcome(other, measure.unit)}.")
    page.figures(pictures(best, measure))
    if best.objective.adds_rewards and len(model.rewards) > 1:
        with page.section("Each amount apart"):
            _add_rewards(page, {BEST: best} | {name: one.solution for name, one in others.items()}, units, options)
    with page.section("State by state"):
        _add_states(page, best, measure)
    if comparison is not None and any(one.gap for one in others.values()):
        with page.section("Compared with other policies"):
            _add_comparison(page, comparison, measure)
    _add_inputs(page, best, measure)
    add_own_uncertainty(page, best, units, options)
    with page.section("How sure this is"):
        add_certainty(page, best, measure, test, options)


def _add_decision(page: Page, best: Solution, measure: Measure) -> None:
    model = best.model
    if model.has_choices and best.temperature:
        page.paragraph("Each action is taken with a probability that rises with its worth (a logit choice):")
        page.bullets(chances(best.policy))
    elif model.has_choices:
        aim = "lowest" if best.objective.minimizes(model) else "highest"
        when = "begin with" if isinstance(best.policy, Schedule) else "choose"
        page.paragraph(f"For the {aim} {measure.phrase}, {when}:")
        page.bullets(instructions(best.policy))
    is_named = model.has_choices and not best.temperature
    page.paragraph(sentence(_result(best, "that gives" if is_named else f"the {measure.phrase} is", measure.unit)))
    if measure.definition:
        page.aside(f"{sentence(measure.definition)}.")


def _result(best: Solution, subject: str, unit: Unit) -> str:
    """The value from the start. Without a start, a mean over the states would be nobody's, so it is their range."""
    model, (lower, upper) = best.model, start_bounds(best)
    if model.start is not None and not np.isnan(lower) and telling_bias(best) is None:
        return f"{start_phrase(model, Units())}, {subject} {unit.amount(lower, upper)}."
    states = np.flatnonzero(~settled(best))
    ends = states[[best.values[states].argmin(), best.values[states].argmax()]].tolist()
    least, most = (unit.amount(best.lower[state], best.upper[state]) for state in ends)
    if least == most:
        return f"{subject} {most}."
    first, last = (Units().state(model.states[state]) for state in ends)
    return f"{subject} between {least} (from state {first}) and {most} (from state {last})."


def _outcome(other: Alternative, unit: Unit) -> str:
    """What another policy gives, and what leaving it is worth. A share makes sense only between amounts of one sign."""
    best = other.best
    if not other.gap:
        return "does as well"
    verb = "saves" if best.objective.minimizes(best.model) and not unit.is_share else "gains"
    has_share = 0 < other.value < np.inf and other.gap < np.inf and start_bounds(best)[0] >= 0 and not unit.is_share
    share = f", or {percent(other.gap / other.value)}" if has_share else ""
    where = " on average over the states" * (best.model.start is None and telling_bias(best) is None)
    gap = unit.amount(other.gap).replace("%", " percentage points") if unit.is_share else unit.amount(other.gap)
    return f"gives {unit.amount(other.value)}{where}, so the best policy {verb} {gap}{share}"


def _add_rewards(page: Page, solutions: dict[str, Solution], units: Units, options: Any) -> None:
    """A row for each of the model's rewards, and a column for each policy."""
    model, objective = solutions[BEST].model, solutions[BEST].objective
    measures = [Measure(objective.for_reward(name), model, units) for name in model.rewards]

    def amount(measure: Measure, solution: Solution) -> str:
        with optional():  # a reward that the objective ignores need not have a total
            return measure.unit.amount(*start_bounds(evaluate(model, measure.objective, solution.policy, **options)))
        return "not found"

    apart = ", without terminal values" * (getattr(objective, "terminal_values", None) is not None)
    if telling_bias(solutions[BEST]) is None:
        page.paragraph(f"{sentence(measures[0].start)}, and added up as above{apart}:")
    columns: list[Column] = [("", [one.name for one in measures])]
    for name, solution in solutions.items():
        heading = "amount" if not model.has_choices else "best policy" if name == BEST else name
        columns.append((heading, Numerals(amount(one, solution) for one in measures)))
    page.table(columns)


def _add_states(page: Page, best: Solution, measure: Measure) -> None:
    model, unit = best.model, measure.unit
    is_over = settled(best) & (not best.objective.is_per_step)
    rows = np.flatnonzero(~is_over)[:TABLE_ROWS]
    if (shares := _long_run(best)) is not None and model.n_states > MOST_IN_ORDER:
        page.paragraph("The commonest states come first.")
        rows = np.argsort(-shares, kind="stable")[:TABLE_ROWS]
    columns = _state_columns(model, rows)
    if model.has_choices:
        taken = decisions(best.policy)
        heading = "first action" if isinstance(best.policy, Schedule) else "action"
        columns.append((heading, [taken[state] for state in rows.tolist()]))
    if shares is not None:
        texts = zip(shares[rows], SHARE.column(shares[rows]), strict=True)
        floor = RARE * (model.n_states > UNSCROLLED_ROWS)  # in a small model, a rare state may be the point
        columns.append(
            ("share of the time", Numerals(f"< {percent(floor)}" if 0 < one < floor else text for one, text in texts))
        )
    if not best.objective.is_per_step or telling_bias(best) is None:
        heading = "expected " * (not unit.is_share and not best.objective.is_per_step) + measure.heading
        columns.append((heading, unit.column(best.lower[rows], best.upper[rows])))
    # With rates an action is not taken once, but held for a time.
    if model.time != "rates" and model.has_choices and best.lookahead is not None and best.policy.weights is None:
        in_order = np.sort(rows)
        found = best.q_values.shown_runners_up(best.policy, in_order)
        actions, loss, error = (column[in_order.searchsorted(rows)] for column in found)
        page.paragraph("The runner-up is the next best action, with what it would lose if it were taken once.")
        columns += [("runner-up", actions), (unit.heading("would lose"), unit.column(loss - error, loss + error))]
    page.table(columns, int(np.count_nonzero(~is_over)), "solve")
    if count := int(np.count_nonzero(is_over)):
        names = joined([label_text(state) for state in model.states.take(np.flatnonzero(is_over)[:3])])
        page.aside(f"Left out, since all is decided there: {names if count <= 3 else counted(count, 'state')}.")


def _long_run(best: Solution) -> Any:
    model = best.model
    if best.objective.is_per_step and entries(model) <= GRADIENT_ENTRIES:
        with optional():
            return long_run(model.under(best.policy), start_weights(model)).values
    return None


def _state_columns(model: Model, rows: Index) -> list[Column]:
    """A column for each part, if the parts have names."""
    parts = parts_of(model)
    if not parts or parts[0].name == UNNAMED.format(1) or (parts[0].levels[rows] < 0).any():
        return [("state", model.states.take(rows))]
    return [(part.name, [part.labels[level] for level in part.levels[rows].tolist()]) for part in parts]


def _add_comparison(page: Page, comparison: Comparison, measure: Measure) -> None:
    page.paragraph("A state\u2019s part of the gap is how often the policy is there, times what it loses each time.")
    for name, other in comparison.alternatives.items():
        if not other.gap:
            continue
        count, top = int(np.count_nonzero(other.differs)), costliest(other, DIFFERENCE_ROWS)
        kept = np.flatnonzero(top["loses"])  # the policy never gets to the other states
        top["loses"] = measure.unit.column(top["loses"])
        page.paragraph(f"\u201c{label_text(name)}\u201d differs in {counted(count, 'state')}, and loses most in:")
        headings = {"loses": measure.unit.heading("loses"), "step": f"from {measure.units.period(measure.model)}"}
        kinds = {key: Numerals if isinstance(cells, Numerals) else list for key, cells in top.items()}
        page.table((headings.get(key, key), kinds[key](cells[row] for row in kept)) for key, cells in top.items())


def _add_inputs(page: Page, best: Solution, measure: Measure) -> None:
    """The inputs that matter most, if the result has a gradient that is quick to find."""
    model = best.model
    if not model.is_stationary or work(model, best.objective.time_bound) > GRADIENT_ENTRIES:
        return
    ranked: Any = ()
    with optional():
        ranked = gradient(best, start_weights(model)).ranked(RANKED_INPUTS)
    if len(ranked):
        names, values = zip(*_inputs(ranked, measure), strict=True)
        unit, scale = (Unit("percentage points"), 100) if measure.unit.is_share else (measure.unit, 1)
        effects = Numerals("+" * (one[0] != "-") + one for one in unit.column(scale * ranked["effect"]))
        with page.section("The inputs that matter most"):
            page.paragraph(
                f"How the {measure.name} {measure.start} changes if an amount, or the odds of a move, "
                f"are 1% larger{' and the policy stays the same' * model.has_choices}:"
            )
            page.table([("input", names), ("now", Numerals(values)), (unit.heading("change"), effects)])


def _inputs(ranked: Any, measure: Measure) -> Iterator[tuple[str, str]]:
    """Each input in words, and its value."""
    model, units = measure.model, measure.units
    for row in ranked.itertuples():
        state = label_text(row.state) if isinstance(row.state, str) else f"state {label_text(row.state)}"
        action = "" if row.action is None or not model.has_choices else f", under {action_name(row.action)}"
        if row.next_state is None:
            yield f"{units.reward(model, row.input)} in {state}{action}", units.unit(model, row.input).amount(row.value)
        elif row.next_state == row.state:
            yield f"staying in {state}{action}", percent(row.value)
        else:
            yield f"moving from {state} to {label_text(row.next_state)}{action}", percent(row.value)
