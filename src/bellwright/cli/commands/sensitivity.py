"""`bellwright sensitivity`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import bellwright as bw
from bellwright.cli import output
from bellwright.cli.builders import find_builder
from bellwright.cli.log_options import PANEL, LogOptions
from bellwright.cli.model_options import ModelOptions
from bellwright.cli.objective_options import ObjectiveOptions
from bellwright.cli.options import flag, option, stated
from bellwright.cli.policies import PolicyNames, read_policies
from bellwright.cli.result_options import ResultOptions
from bellwright.cli.solver_options import SolverOptions
from bellwright.cli.strategy_options import EconomicOptions, OtherModels, PageOption, first_model, read_strategies

if TYPE_CHECKING:
    from bellwright.explain import Sensitivity

_PANEL = "Draws"


@dataclass(frozen=True)
class DrawOptions:
    """What to draw, and how often."""

    parameters: Annotated[
        str | None, option(_PANEL, "SOURCE", "For model.py:function: model.py:distributions, or a table of draws.")
    ] = None
    draws: Annotated[int | None, option(_PANEL, "N", "Default: 1,000.", min=2)] = None
    seed: Annotated[int | None, option(_PANEL, "N", "Decides the draws. Default: 0.", min=0)] = None
    confidence: Annotated[float | None, option(_PANEL, "P", "The share that an interval holds. Default: 0.95.")] = None


def sensitivity(
    *,
    source: ModelOptions,
    others: OtherModels = None,
    policy: PolicyNames = None,
    drawing: DrawOptions,
    economics: EconomicOptions,
    objective: ObjectiveOptions,
    result: ResultOptions,
    page: PageOption,
    is_log: Annotated[bool, flag(PANEL, "--log", "The file is a log, to which a model is fitted.")] = False,
    layout: LogOptions,
    solver: SolverOptions,
) -> None:
    """Draw the uncertain inputs, for intervals, acceptability curves and a tornado.

    A table's counts and its columns such as 'cost sd' are drawn by themselves. So is a log.
    """
    parameters = None
    if drawing.parameters is not None:
        build, parameters, sample = _function(source, drawing.parameters, others)
    elif is_log or layout != LogOptions():
        build = sample = _fitted(source, layout, objective, others)
    else:
        build = sample = read_strategies(source, others, None if policy else economics)
    model = first_model(sample)
    policies = read_policies(policy, model) if policy else None
    if economics.are_given or (economics.apply_to(model) and objective.reward is None and not objective.reach):
        keywords = economics.keywords(objective, model)
    else:
        keywords = {"objective": objective.of(model)}
    keywords |= stated(draws=drawing.draws, seed=drawing.seed, confidence=drawing.confidence)
    with solver.running() as options:
        analysis = bw.sensitivity(build, parameters, policies=policies, **keywords, **options)
    result.deliver(
        text=lambda rows: _show(analysis, rows),
        json=lambda: _fields(analysis),
        file=lambda out: output.save(analysis.draws(), out),
    )
    page.write(analysis)


def _function(source: ModelOptions, text: str, others: list[str] | None) -> tuple[Any, Any, Any]:
    """The user's function with `--start` applied, its parameters, and what it makes of their nominal values."""
    from bellwright.explain.probabilistic.calling import Called, with_one_argument
    from bellwright.explain.probabilistic.parameters import Parameters

    if others or (builder := source.builder()) is None:
        raise bw.ModelError("--parameters goes with one function, as in model.py:build. A table has its own inputs.")
    if ".py:" in text.lower() and (holder := find_builder(text)):
        with holder.running():
            parameters = holder.function()
    else:
        parameters = _table_of_draws(Path(text))
    drawn = Parameters.of(parameters, 2 if isinstance(parameters, dict) else None, 0, 0.5, None)
    call = with_one_argument(builder.function, {*drawn.one(0), *builder.settings})

    def build(_values: dict[str, Any]) -> Any:
        with builder.running():
            built = call({**_values, **builder.settings})
        if source.start is None and not source.has_mortality:
            return built
        return {name: started(one) for name, one in built.items()} if isinstance(built, dict) else started(built)

    def started(built: Any) -> bw.Model:
        (model,) = [built] if isinstance(built, bw.Model) else built  # so a batch is then made a draw at a time
        return source.applied_to(model)

    nominal = Called(build, drawn, policies=None, by_action=False).nominal
    return build, parameters, {name: one.models for name, one in nominal.items()}


def _table_of_draws(path: Path) -> Any:
    import pandas as pd

    from bellwright.tables import open_sheet

    sheet = open_sheet(path)
    sheet.leave_columns(name for name in sheet.unread(()) if not name)
    columns = {name: sheet.numbers(name) for name in sheet.columns if name}
    output.notes(sheet.notes)
    return pd.DataFrame(
        {name: column if (column % 1).any() else column.astype(int) for name, column in columns.items()}
    )


def _fitted(
    source: ModelOptions, layout: LogOptions, objective: ObjectiveOptions, others: list[str] | None
) -> "bw.Model":
    from bellwright.experience.fitting import model_for
    from bellwright.experience.skeleton import log_skeleton

    if others:
        raise bw.ModelError("give one log. To compare several, save each as a model with `bellwright fit --out`.")
    log = layout.read(Path(source.model), source)
    model = model_for(log, objective.of(log_skeleton(log)))
    return source.applied_to(model)


def _show(analysis: "Sensitivity", rows: int) -> None:
    output.sections(analysis.sections(rows))
    output.say("\n".join(["", *analysis.footnotes()]), "dim")


def _fields(analysis: "Sensitivity") -> dict[str, Any]:
    fields: dict[str, Any] = {"draws": analysis.n_draws, "seed": analysis.seed, "values": analysis.table()}
    if analysis.has_effects:
        fields["cost_effectiveness"] = analysis.cost_effectiveness.table()
        fields |= {"switches": analysis.switches(), "acceptability": analysis.acceptability()}
    if analysis.is_ranked:
        fields["strategies"] = analysis.strategies()
        fields |= {"regret": analysis.regret()._asdict(), "evpi": analysis.evpi()._asdict()}
    if analysis.compares_actions:
        fields["actions"] = analysis.actions()
    if analysis.shows_tornado:
        fields["tornado"] = analysis.tornado()
    return fields | {"notes": analysis.notes}
