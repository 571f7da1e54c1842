"""`bellwright fit-rates`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import bellwright as bw
from bellwright.cli import output
from bellwright.cli.log_options import LogFile, LogOptions
from bellwright.cli.options import Confidence, option
from bellwright.cli.progress import working
from bellwright.cli.result_options import ResultOptions
from bellwright.cli.table_options import TableOptions

if TYPE_CHECKING:
    import pandas as pd

    from bellwright.experience import RateFit

_ALLOWED = "A transition that can happen directly. Repeatable. Default: those seen."
_OBSERVED = "What the times are of: visits, between which anything may have happened, or events."


def fit_rates(
    file: LogFile,
    *,
    allowed: Annotated[list[str] | None, option(None, "FROM:TO", _ALLOWED)] = None,
    observed: Annotated[str | None, option(None, "WHAT", _OBSERVED)] = None,
    exact: Annotated[list[str] | None, option(None, "STATE", "An end state with exact times. Repeatable.")] = None,
    unit: Annotated[str | None, option(None, "UNIT", "For dates: years, months, weeks, days or hours.")] = None,
    confidence: Confidence = 0.95,
    result: ResultOptions,
    table: TableOptions,
    layout: LogOptions,
) -> None:
    """Estimate rates in continuous time from visits at any times, or from dated events, with intervals."""
    log = layout.read(file, table)
    options: dict[str, Any] = {"observed": observed, "exact": exact or (), "unit": unit}
    with working("Fitting"):
        fitted = bw.fit_rates(log, allowed=[_ends(text, log) for text in allowed] if allowed else None, **options)
        rates = fitted.table(confidence)
    output.notes(fitted.notes)
    result.deliver(
        text=partial(_print, fitted, rates, confidence),
        json=lambda: {"rates": rates, "log_likelihood": fitted.log_likelihood, "notes": list(fitted.notes)},
        file=lambda out: output.save(fitted.model_table(confidence), out),
    )


def _ends(text: str, log: "bw.Log") -> tuple[str, str]:
    """A label may have a colon of its own."""
    known = set(map(str, log.states))
    cuts = [(text[:i].strip(), text[i + 1 :].strip()) for i, sign in enumerate(text) if sign == ":"]
    if not cuts:
        raise bw.ModelError(f"--allowed takes two states with a colon between them, not {text!r}.")
    return max(cuts, key=lambda ends: len(known.intersection(ends)))


def _print(fitted: "RateFit", rates: "pd.DataFrame", confidence: float, rows: int) -> None:
    output.say(f"{fitted.summary}, with {100 * confidence:g}% intervals", "bold")
    output.table(rates.assign(**{name: rates[name].map("{:.4g}".format) for name in ("rate", "lower", "upper")}), rows)
    output.say(f"-2 log-likelihood: {-2 * fitted.log_likelihood:.3f}")
