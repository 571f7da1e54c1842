"""`bellwright report`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import bellwright as bw
from bellwright.cli import output
from bellwright.cli.destination import check_extension
from bellwright.cli.log_options import PANEL, AdviceOptions, LogOptions
from bellwright.cli.model_options import ModelOptions
from bellwright.cli.objective_options import ObjectiveOptions
from bellwright.cli.options import UnitNames, flag, option, read_units
from bellwright.cli.policies import PolicyNames, read_policies
from bellwright.cli.progress import working
from bellwright.cli.solver_options import SolverOptions


def report(
    *,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The page to write.")] = Path("report.html"),
    title: Annotated[str | None, option(None, "TEXT", "The page's heading.")] = None,
    units: UnitNames = None,
    policy: PolicyNames = None,
    objective: ObjectiveOptions,
    source: ModelOptions,
    is_log: Annotated[bool, flag(PANEL, "--log", "The file is a log, whatever its columns.")] = False,
    layout: LogOptions,
    advice: AdviceOptions,
    solver: SolverOptions,
) -> None:
    """Write one HTML page that explains the decision, for a model or a log."""
    from bellwright.explain.report.api import EXTENSIONS

    check_extension(out, EXTENSIONS)
    page: dict[str, Any] = {"title": title or f"Report on {Path(source.model).name}", "units": read_units(units)}
    model = None if is_log or (layout, advice) != (LogOptions(), AdviceOptions()) else _model_in(source)
    if model is None:
        if source.has_mortality:
            raise bw.ModelError("a life table goes with a model, and not with a log.")
        log = layout.read(Path(source.model), source)
        goal, keywords = advice.of(log, objective, source.start)
        output.notes(log.notes)
        with working("Weighing the evidence"):
            bw.report(log, goal, out, policies=policy or None, **page, **keywords)
    else:
        goal, policies = objective.of(model), read_policies(policy, model) if policy else None
        with solver.running() as options:
            bw.report(model, goal, out, policies=policies, **page, **options)
    output.wrote(out)


def _model_in(source: ModelOptions) -> "bw.Model | None":
    from bellwright.sources.layouts.recognize import NoProbabilitiesError

    try:
        return source.read()
    except NoProbabilitiesError:
        output.notes(
            [f"{source.model} is read as a log. If it has probabilities, name them with --probability-column."]
        )
        return None
