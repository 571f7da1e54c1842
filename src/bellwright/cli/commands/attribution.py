"""`bellwright attribution`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import bellwright as bw
from bellwright.cli import output
from bellwright.cli.log_options import PANEL, DayFirst, MatchCase, decline_roles
from bellwright.cli.options import Confidence, option, stated
from bellwright.cli.progress import working
from bellwright.cli.result_options import ResultOptions
from bellwright.cli.table_options import FileOptions

_FILE = "A CSV, TSV, Excel or Parquet file with a row for each path, or for each touch."


@dataclass(frozen=True)
class JourneyOptions:
    """The columns, where their names are unusual."""

    path_column: Annotated[str | None, option(PANEL, "NAME", "Paths, written as a > b > c.")] = None
    conversions_column: Annotated[str | None, option(PANEL, "NAME", "How many converted, or whether.")] = None
    revenue_column: Annotated[str | None, option(PANEL, "NAME", "What a row's conversions are worth in all.")] = None
    nulls_column: Annotated[str | None, option(PANEL, "NAME", "How many took the path and did not convert.")] = None
    weight_column: Annotated[str | None, option(PANEL, "NAME", "How many took the path in all.")] = None
    channel_column: Annotated[str | None, option(PANEL, "NAME", "The channel of each touch.")] = None
    episode_column: Annotated[list[str] | None, option(PANEL, "NAME", "Whose touch it is. Repeatable.")] = None
    time_column: Annotated[list[str] | None, option(PANEL, "NAME", "When it was. Repeatable.")] = None
    separator: Annotated[str | None, option(PANEL, "TEXT", "What stands between two channels of a path.")] = None
    goal: Annotated[str | None, option(PANEL, "LABEL", "The event or channel that is a conversion.")] = None


def attribution(
    file: Annotated[Path, typer.Argument(metavar="TABLE", help=_FILE, show_default=False)],
    *,
    order: Annotated[int, typer.Option(metavar="K", min=1, help="The last K touches decide what comes next.")] = 1,
    confidence: Confidence = 0.95,
    result: ResultOptions,
    layout: JourneyOptions,
    day_first: DayFirst = None,
    match_case: MatchCase = None,
    table: FileOptions,
) -> None:
    """Credit marketing channels with conversions and revenue, by exact removal effects, with intervals."""
    keywords: dict[str, Any] = {name.removesuffix("_column"): given for name, given in stated(**vars(layout)).items()}
    keywords |= table.opening_keywords() | {"day_first": day_first, "match_case": match_case}
    decline_roles(keywords, ("revenue", "nulls", "weight", "time"))
    with working("Attributing"):
        found = bw.attribution(file, order=order, confidence=confidence, **keywords)
    output.notes(found.notes)
    result.deliver(
        text=lambda rows: output.sections(found.sections(rows)),
        json=lambda: {"order": order, "confidence": confidence, "channels": found.table(), "notes": list(found.notes)},
        file=lambda out: output.save(found.columns(), out),
    )
