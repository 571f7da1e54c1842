"""A solve round by round, for `--trace`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import bellwright as bw
from bellwright.cli import output
from bellwright.cli.options import flag
from bellwright.display.digits import number
from bellwright.display.text import label_text

if TYPE_CHECKING:
    from bellwright.solvers.solution import Round

SHOWN_ROUNDS = 8  # more would not fit side by side

Trace = Annotated[bool, flag("Solver", "--trace", "Show each round's actions and values.")]


def print_trace(solution: bw.Solution, rows: int) -> None:
    """A column for each of the first rounds, and for the last."""
    model, trace = solution.model, solution.trace
    columns: dict[str, Any] = {"state": model.states}
    for i in sorted({*range(min(len(trace), SHOWN_ROUNDS - 1)), len(trace) - 1}):
        columns[f"round {i + 1}"] = _Cells(trace[i], trace[max(i - 1, 0)])
    output.heading(f"Each round's {'action and ' * model.has_choices}value{' (* is a new action)' * model.has_choices}")
    output.table(columns, rows)


def trace_fields(solution: bw.Solution) -> dict[str, Any]:
    """Every round, for `--json`."""
    rounds = [one._asdict() | {"policy": one.policy.actions} for one in solution.trace]
    return {"trace": rounds} if rounds else {}


class _Cells:
    """One round's column, worded only for the states that are shown."""

    def __init__(self, now: Round, before: Round) -> None:
        self._values, self._actions = now.values, now.policy.actions
        self._is_new = now.policy.choice != before.policy.choice

    def __getitem__(self, state: int) -> str:
        action, value = self._actions[state], number(self._values[state], 4)
        return value if action is None else f"{label_text(action)}{'*' if self._is_new[state] else ' '} {value}"
