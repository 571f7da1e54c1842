"""`report`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bellwright.experience import Log
from bellwright.experience.fitting import model_for
from bellwright.explain.comparison import compare
from bellwright.explain.report.naive import naive_comparison
from bellwright.explain.report.page import Page
from bellwright.explain.units import Units, UnitsLike
from bellwright.model import Model, ModelError, Objective, check_model
from bellwright.runtime.extras import require
from bellwright.runtime.files import PathLike, atomic_write
from bellwright.runtime.messages import Option
from bellwright.solvers import solve
from bellwright.solvers.api import check_objective

EXTENSIONS = (".html", ".htm")
LIMITS = ("max_rounds", "time_limit", "progress")


def report(
    source: Model | Log,
    objective: Objective,
    path: PathLike,
    *,
    policies: Any = None,
    title: str = "Decision report",
    units: Mapping[str, str] | None = None,
    **options: Any,
) -> None:
    """Write one HTML page that explains a decision: in words, as a table, beside other policies, and how sure it is.

    `source` is a `Model`, which is solved for `objective`, or a `Log`, for which a policy is recommended. A log without
    actions gets the report of its fitted model. `path` ends in `.html`. The page has no script and needs no network.

    `policies` are set beside a model's best policy, as in `compare`; the default is a short-sighted or a random one.
    `title` is the page's heading. `units` names the unit of each reward and of time, as in `{"cost": "$", "qaly":
    "QALYs", "time": "year"}`. `options` are those of `solve` for a model, and of `recommend` for a log.

    It needs Matplotlib, and raises what `solve`, `compare` or `recommend` would.
    """
    _check_possible(path)
    from bellwright.explain.report.of_log import add_log
    from bellwright.explain.report.of_model import add_model

    page = Page(title)
    if isinstance(source, Log):
        if policies is not None:
            raise ModelError("a log is compared with its own policy, or with " + Option("baseline") + ".")
        if source.action is not None:
            add_log(page, source, objective, units, options)
            return _write(page, path)
        # Without actions there is nothing to recommend, but the estimated process has values.
        source, start = model_for(source, objective, options.get("order", 1)), options.get("start")
        source, options = source if start is None else source.starting_at(start), {}
    check_model(source, 0, timed=True)
    check_objective(objective)
    words = Units.of(units, source.rewards)
    if policies is None:
        comparison, gloss = naive_comparison(source, objective, options)
    else:
        comparison, gloss = compare(source, objective, policies, **options), None
    best = solve(source, objective, **options) if comparison is None else comparison.best
    add_model(page, best, words, comparison, gloss, {name: options[name] for name in LIMITS if name in options})
    return _write(page, path)


def report_result(result: Any, path: PathLike, title: str, units: UnitsLike) -> None:
    """The page of what `cost_effectiveness` or `sensitivity` returned."""
    _check_possible(path)
    from bellwright.explain.report.of_strategies import add_result

    add_result(page := Page(title), result, units)
    _write(page, path)


def _check_possible(path: PathLike) -> None:
    if Path(path).suffix.lower() not in EXTENSIONS:
        raise ModelError(f"{path}: a report is a web page, so its name must end in .html.")
    require("matplotlib", "plot", "A report")


def _write(page: Page, path: PathLike) -> None:
    with atomic_write(path) as temporary:
        temporary.write_text(page.html(), "utf-8")
