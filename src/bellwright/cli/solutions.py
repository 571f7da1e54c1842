"""Delivering a solution as text, as JSON or to a file, also when it was cut short."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import bellwright as bw
from bellwright.cli import output
from bellwright.cli.result_options import ResultOptions
from bellwright.cli.solver_options import SolverOptions
from bellwright.cli.trace import print_trace, trace_fields
from bellwright.display.digits import at_most
from bellwright.display.text import counted, sentence

if TYPE_CHECKING:
    from bellwright.display.sections import Section


class Addendum(NamedTuple):
    """What a variant of a solve adds to the title, to the JSON object, and below the table."""

    qualifier: str = ""
    fields: Mapping[str, Any] = {}
    sections: Callable[[int], list[Section]] | None = None  # cut to so many rows


def deliver_solution(
    solve: Callable[..., bw.Solution],
    solver: SolverOptions,
    result: ResultOptions,
    addendum: Callable[[bw.Solution], Addendum] | None,
    *,
    is_given: bool = False,
) -> bw.Solution:
    """Deliver what `solve` returns, or the bounds so far if it stops early. `is_given`: it only evaluates a policy."""

    def deliver(solution: bw.Solution, is_finished: bool, may_save: bool) -> None:
        more = addendum(solution) if addendum else Addendum()
        result.deliver(
            text=partial(_print, solution, more, is_given, is_finished),
            json=lambda: (
                solution_fields(solution, is_given)
                | {**more.fields, **trace_fields(solution), "converged": is_finished}
            ),
            file=partial(bw.write_solution, solution) if may_save else None,
        )

    try:
        with solver.running() as options:
            solution = solve(**options)
    except bw.ConvergenceError as error:
        # Ctrl-C may well mean "not that file", and a finished result is worth more than the bounds so far.
        is_kept = isinstance(error, KeyboardInterrupt) and result.out is not None and result.out.exists()
        deliver(error.solution, is_finished=False, may_save=not is_kept)
        raise
    deliver(solution, is_finished=True, may_save=True)
    return solution


def solution_fields(solution: bw.Solution, is_given: bool = False) -> dict[str, Any]:
    """A solution for `--json`."""
    from bellwright.solvers.display import objective_text, start_text

    model, policy = solution.model, solution.policy
    fields: dict[str, Any] = {
        "states": model.states,
        "values": solution.values,
        "lower": solution.lower,
        "upper": solution.upper,
        "policy": policy.actions,
    }
    if solution.bias is not None:
        fields["bias"] = solution.bias
    if solution.temperature:
        fields["temperature"] = solution.temperature
    if policy.weights is not None:
        fields["policy_table"] = policy.table()
    if start_text(solution):
        lower, upper = solution.start_bounds
        fields |= {"start_value": solution.start_value, "start_lower": lower, "start_upper": upper}
    if not is_given:
        fields["policy_loss"] = solution.policy_loss
    return fields | {
        "objective": objective_text(solution),
        "minimize": solution.objective.minimizes(model),
        "method": solution.method,
        "rounds": solution.rounds,
        "notes": list(model.notes),
    }


def _print(solution: bw.Solution, more: Addendum, is_given: bool, is_finished: bool, rows: int) -> None:
    from bellwright.solvers.display import objective_text, solution_table, start_text

    model = solution.model
    measured = objective_text(solution)
    chooses = model.has_choices and not is_given
    if chooses:
        measured = f"{'lowest' if solution.objective.minimizes(model) else 'highest'} {measured}"
    title = f"{measured}{', under the given policy' * (is_given and model.has_choices)}{more.qualifier}"
    output.say(sentence(title) if is_finished else f"Bounds so far on the {title}", "bold")
    output.say()
    output.table(solution_table(solution, rows, alternatives=chooses and is_finished))
    if solution.trace:
        print_trace(solution, rows)
    for heading, table in more.sections(rows) if more.sections else ():
        output.heading(heading)
        output.table(table)
    output.say()
    if start := start_text(solution):
        output.say(start, "bold")
    proof = f"Every digit shown is proven: the bounds are at most {at_most(solution.gap, 2)} apart."
    output.say(proof if solution.gap else "The values are exact.")
    if chooses:
        loss = solution.policy_loss
        output.say(f"No policy does better by more than {at_most(loss, 2)}." if loss else "No policy does better.")
    method = solution.method.replace("_", " ")
    output.say(f"{counted(model.n_states, 'state')}; {method}, {counted(solution.rounds, 'round')}", "dim")
