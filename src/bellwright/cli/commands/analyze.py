"""`bellwright analyze`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bellwright.cli import output
from bellwright.cli.model_options import ModelOptions
from bellwright.cli.objective_options import steps_or_time
from bellwright.cli.policies import PolicyName, required_policy
from bellwright.cli.progress import solving
from bellwright.cli.result_options import ResultOptions
from bellwright.display.text import counted

if TYPE_CHECKING:
    from bellwright.chains.overview import Overview
    from bellwright.chains.results import StateValues

Steps = Annotated[int | None, typer.Option(metavar="N", min=0, help="Also give the distribution after N steps.")]
Time = Annotated[float | None, typer.Option(metavar="T", min=0, help="With rates: also give the distribution at T.")]
TimeLimit = Annotated[float | None, typer.Option(metavar="SECONDS", help="Stop then, with the bounds so far.")]


def analyze(
    *,
    policy: PolicyName = None,
    steps: Steps = None,
    time: Time = None,
    time_limit: TimeLimit = None,
    result: ResultOptions,
    source: ModelOptions,
) -> None:
    """Describe a chain: its classes and periods, its long run, and where it ends."""
    from bellwright.chains.overview import overview
    from bellwright.solvers.driver import Run

    model = source.read()
    given, length = required_policy(policy, model), steps_or_time(model, steps, time)
    with solving(doing="Analysing") as progress:
        found = overview(model.under(given), length, Run.within(time_limit, progress))
    result.deliver(text=partial(_print, found), json=partial(_fields, found), file=partial(_save, found))
    if found.failures:
        raise found.failures[0]


def _save(overview: "Overview", out: Path) -> None:
    columns = overview.by_state | overview.absorption
    output.save(overview.classes.columns() | {name: column.values for name, column in columns.items()}, out)


def _fields(overview: "Overview") -> dict[str, Any]:
    found, columns = overview.classes, overview.by_state | overview.absorption
    periods = {"period": found.periods} if found.has_periods else {}
    classes = {"recurrent": found.is_recurrent, **periods, "size": found.sizes}
    fields = {"states": found.model.states, "class": found.of_state, "classes": classes}
    ends = {} if overview.ends is None else {"ends": {"states": overview.ends.states, **_in_full(overview.ends)}}
    return fields | {name: _in_full(column) for name, column in columns.items()} | ends


def _in_full(column: "StateValues") -> dict[str, Any]:
    return {"values": column.values, "lower": column.lower, "upper": column.upper}


def _print(overview: "Overview", rows: int) -> None:
    found, states = overview.classes, overview.classes.model.states
    output.say(f"{counted(len(states), 'state')} in {found.summary}.")
    output.heading("Classes")
    output.table(found.listing(rows))
    title = "Long run" if found.has_periods else "Long-run shares of time"
    output.heading(f"{title}, within each recurrent class" if found.is_recurrent.sum() > 1 else title)
    columns = {name: column.bounded() for name, column in overview.by_state.items()}
    output.table({"state": states, **({} if found.is_irreducible else {"class": found.of_state}), **columns}, rows)
    if overview.absorption:
        output.heading("Until a recurrent class is reached")
        transient = (~found.recurrent_states).nonzero()[0]
        columns = {name: column.bounded(transient) for name, column in overview.absorption.items()}
        output.table({"state": states.take(transient), **columns}, rows)
    if overview.ends is not None:
        output.heading("Where it ends, from the start")
        output.table(overview.ends.listing(rows))
