"""A solution in words and as a table, for the terminal, the notebook and the report."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from bellwright.display.digits import at_most, percent, proven
from bellwright.display.text import (
    SHOWN_ROWS,
    Bounded,
    TextTable,
    counted,
    html_paragraph,
    label_text,
    printable,
    sentence,
    shown_rows,
)
from bellwright.model import NO_ACTION, Policy, Schedule
from bellwright.model.start import start_phrase

if TYPE_CHECKING:
    from bellwright.solvers.solution import Solution

REPR_ROWS = 20
LOSS_DIGITS = 4
MIXED_ACTIONS = 4  # of a random policy in one cell


def value_name(solution: Solution) -> str:
    """What to call its values at the head of a column or on an axis."""
    return in_its_case(solution, solution.objective.value_name(solution.model))


def objective_text(solution: Solution) -> str:
    """What it measures, such as "worst-case expected cost at discount 0.99"."""
    text = solution.objective.describe(solution.model)
    return at_temperature(text, solution.temperature) if solution.temperature else in_its_case(solution, text)


def at_temperature(text: str, temperature: float) -> str:
    return f"soft {text} (temperature {temperature:.15g})" if temperature else text


def in_its_case(solution: Solution, text: str) -> str:
    if solution.temperature:
        return f"soft {text}"
    return text if solution.case is None else f"{solution.case}-case {text}"


def start_text(solution: Solution) -> str | None:
    """The value from the start, if the model has a start and that has a value."""
    model = solution.model
    if model.start is None or {-np.inf, np.inf} <= {*solution.lower[model.start > 0], *solution.upper[model.start > 0]}:
        return None
    return f"{sentence(start_phrase(model))}: {proven(*solution.start_bounds)}"


def decisions(policy: Policy) -> Any:
    """A column with what the policy does in each state."""
    return policy.actions if policy.weights is None else _Mixtures(policy)


def solution_table(solution: Solution, rows: int = SHOWN_ROWS, *, alternatives: bool = True) -> TextTable:
    """Each state's action and value, and the best other action with what taking it once would lose."""
    model, policy = solution.model, solution.policy
    columns: dict[str, Any] = {"state": model.states}
    if model.has_choices:
        columns["first action" if isinstance(policy, Schedule) else "action"] = decisions(policy)
    columns[value_name(solution)] = Bounded(solution.lower, solution.upper)
    if alternatives and model.has_choices and solution.lookahead is not None and policy.weights is None:
        shown = [state for part in shown_rows(model.n_states, rows) for state in part]
        actions, loss, error = solution.q_values.shown_runners_up(policy, np.array(shown))
        columns["runner-up"], *bounds = (
            dict(zip(shown, one, strict=True)) for one in (actions, loss - error, loss + error)
        )
        columns["would lose"] = Bounded(bounds[0], bounds[1], LOSS_DIGITS)
    return TextTable.of(columns, rows)


def as_text(solution: Solution) -> str:
    """What a terminal shows of a solution."""
    return "\n".join([*_summary(solution), str(solution_table(solution, REPR_ROWS)), *_notes(solution)])


def as_html(solution: Solution) -> str:
    """What a notebook shows of a solution."""
    before, after = html_paragraph(_summary(solution)), html_paragraph(_notes(solution))
    return f"{before}{solution_table(solution, REPR_ROWS).html()}{after}"


def _notes(solution: Solution) -> list[str]:
    return [f"Note: {printable(note)}" for note in solution.model.notes]


def _summary(solution: Solution) -> list[str]:
    measured = objective_text(solution)
    size = counted(solution.model.n_states, "state")
    head = f"Solution: {measured}, for {size}. The bounds are at most {at_most(solution.gap, 2)} apart."
    return [head, *filter(None, [start_text(solution)])]


class _Mixtures:
    """The decisions of a random policy, worded only for the rows that are shown."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def __getitem__(self, position: int) -> str:
        model, weights = self._policy.model, self._policy.weights
        assert weights is not None
        pairs = model.pairs_of(position)
        taken = pairs.start + np.flatnonzero((weights[pairs] > 0) & (model.pair_action[pairs] != NO_ACTION))
        shown = taken[np.argsort(-weights[taken], kind="stable")[:MIXED_ACTIONS]].tolist()
        if len(taken) == 1:
            return label_text(model.action_of(shown[0]))
        parts = [f"{label_text(model.action_of(pair))} {percent(weights[pair])}" for pair in shown]
        return ", ".join([*parts, "..."] if len(taken) > MIXED_ACTIONS else parts)
