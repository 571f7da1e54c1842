"""`bellwright fit`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

import bellwright as bw
from bellwright.cli import output
from bellwright.cli.log_options import PANEL, LogFile, LogOptions
from bellwright.cli.options import Confidence, Order, flag
from bellwright.cli.progress import working
from bellwright.cli.result_options import ResultOptions
from bellwright.cli.table_options import TableOptions

if TYPE_CHECKING:
    import pandas as pd

    from bellwright.experience import Fit

DECIMALS = 4


def fit(
    file: LogFile,
    *,
    order: Order = 1,
    prior: Annotated[float, typer.Option(metavar="COUNT", help="Add this count to every transition.")] = 0.0,
    confidence: Confidence = 0.95,
    result: ResultOptions,
    table: TableOptions,
    layout: LogOptions,
    counts: Annotated[bool, flag(PANEL, "--counts", "The file holds counts, not a log.")] = False,
) -> None:
    """Estimate transition probabilities from a log, with exact intervals. To choose a policy, use recommend."""
    data, keywords = (file, layout.for_counts() | table.table_keywords()) if counts else (layout.read(file, table), {})
    with working("Fitting"):
        fitted = bw.fit(data, order=order, prior=prior, **keywords)
        transitions = fitted.table(confidence)
    output.notes(fitted.notes)
    result.deliver(
        text=partial(_print, fitted, transitions, confidence),
        json=partial(_fields, fitted, transitions),
        file=lambda out: output.save(fitted.model_table(confidence), out),
    )


def _fields(fitted: "Fit", transitions: "pd.DataFrame") -> dict[str, Any]:
    found = {"transitions": transitions, "logged_policy": fitted.logged_policy.table(), "rare": fitted.rare()}
    return {"order": fitted.order, **found, "unknown": fitted.unknown, "notes": list(fitted.notes)}


def _print(fitted: "Fit", transitions: "pd.DataFrame", confidence: float, rows: int) -> None:
    output.say(f"{fitted.summary}, with {100 * confidence:g}% intervals", "bold")
    output.table(transitions.drop(columns="terminal", errors="ignore").round(DECIMALS), rows)
    if fitted.logged_policy.model.has_choices:
        output.heading("The logged policy")
        output.table(fitted.logged_policy.table().dropna().round(DECIMALS), rows)
    if len(rare := fitted.rare()):
        output.heading("Seen rarely or never")
        output.table(rare, rows)
