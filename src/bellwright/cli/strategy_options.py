"""Strategies as they are typed, and the cost and the effect to compare them by."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import bellwright as bw
from bellwright.cli import output
from bellwright.cli.destination import check_extension
from bellwright.cli.files import file_and_sheet
from bellwright.cli.model_options import ModelOptions
from bellwright.cli.objective_options import ObjectiveOptions, factor
from bellwright.cli.options import UnitNames, option, read_units, stated

if TYPE_CHECKING:
    from bellwright.model import Objective

_PANEL = "Costs and effects"

OtherModels = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[MODEL]...", help="Further strategies, each a file or book.xlsx:SHEET.", show_default=False
    ),
]


@dataclass(frozen=True)
class EconomicOptions:
    """The objective's own options hold for both the cost and the effect."""

    cost: Annotated[str | None, option(_PANEL, "NAME", "Which of several costs, or a sum of them.")] = None
    effect: Annotated[str | None, option(_PANEL, "NAME", "Which of several rewards, or 1 for the steps lived.")] = None
    effect_discount: Annotated[
        float | None, option(_PANEL, "D", "The discount of effects, if it is not --discount.", parser=factor)
    ] = None
    threshold: Annotated[
        float | None, option(_PANEL, "AMOUNT", "The willingness to pay for one unit of effect.", min=0)
    ] = None

    @property
    def are_given(self) -> bool:
        return self != EconomicOptions()

    def apply_to(self, model: bw.Model) -> bool:
        """Whether there is a cost and an effect to compare."""
        return len({reward.is_cost for reward in model.rewards.values()}) > (0 if self.are_given else 1)

    def keywords(self, objective: ObjectiveOptions, model: bw.Model) -> dict[str, Any]:
        """For `bw.cost_effectiveness` or `bw.sensitivity`. `--minimize` is about the effect."""
        if objective.reward is not None or objective.reach:
            raise bw.ModelError("name what to add up with --cost and --effect, and not with --reward or --reach.")
        if self.effect_discount is not None and (objective.total or objective.average or objective.until):
            raise bw.ModelError("--effect-discount goes with --discount or --horizon.")
        costs = [name for name, reward in model.rewards.items() if reward.is_cost]
        paid = self.cost or _only(costs, "--cost", "Head a column 'cost', or name one with --cost-column.")
        remedy = "Head a column 'utility' or 'qaly', name one with --reward-column, or count steps with --effect 1."
        gained = self.effect or _only([name for name in model.rewards if name not in costs], "--effect", remedy)
        cost: Objective = replace(objective, reward=paid, minimize=None).of(model)
        effect = replace(objective, reward=gained, **stated(discount=self.effect_discount)).of(model)
        return {"cost": cost, "effect": effect, "threshold": self.threshold}


@dataclass(frozen=True)
class PageOption:
    """A report beside the result."""

    report: Annotated[Path | None, option("Output", "FILE", "Also write an HTML page, with the pictures.")] = None
    units: UnitNames = None

    def __post_init__(self) -> None:
        check_extension(self.report, (".html", ".htm"))
        if read_units(self.units) and self.report is None:
            raise bw.ModelError("--units are those of the page. Name one with --report.")

    def write(self, result: Any) -> None:
        if self.report is not None:
            result.report(self.report, units=read_units(self.units))
            output.wrote(self.report)


def _only(names: list[str], flag: str, remedy: str) -> str:
    if len(names) != 1:
        remedy = f"Choose one of {', '.join(map(repr, names))} with {flag}." if names else remedy
        raise bw.ModelError(f"the model has {'several' if names else 'nothing'} to take as its {flag[2:]}. {remedy}")
    return names[0]


def read_strategies(source: ModelOptions, others: list[str] | None, economics: EconomicOptions | None) -> Any:
    """One model, or several by name. Without `economics`, a workbook is one model, as for any other command."""
    texts = [source.model, *(others or ())]
    if len(texts) > 1:
        names = [sheet or _stem(file) for file, sheet in map(file_and_sheet, texts)]
        names = [name if names.count(name) == 1 else text for name, text in zip(names, texts, strict=True)]
        return {name: _part(source, text).read() for name, text in zip(names, texts, strict=True)}
    if not (economics and (sheets := _whole_sheets(source, economics))):
        return _part(source, source.model).read()
    models = {name: source.applied_to(model) for name, model in sheets.items()}
    output.notes(dict.fromkeys(note for model in models.values() for note in model.notes))
    return models


def first_model(strategies: Any) -> bw.Model:
    model: bw.Model = next(iter(strategies.values())) if isinstance(strategies, dict) else strategies
    return model


def _stem(text: str) -> str:
    return text.rpartition(":")[2] if ".py:" in text.lower() else Path(text).stem


def _part(source: ModelOptions, text: str) -> ModelOptions:
    file, sheet = file_and_sheet(text)
    return replace(source, model=file, sheet=sheet or source.sheet)


def _whole_sheets(source: ModelOptions, economics: EconomicOptions) -> dict[str, bw.Model] | None:
    """The worksheets of a workbook, if each is a model with a cost, an effect and no choices."""
    path = Path(source.model)
    if path.suffix.lower() not in (".xlsx", ".xlsm") or source.sheet or not path.is_file():
        return None
    from bellwright.tables import open_grids

    with suppress(bw.ModelError):
        sheets = [grid.name for grid in open_grids(path, skipped=source.file_keywords().get("skip_sheet", ()))]
        names = [name for name in sheets if name not in (source.ignore or ())]
        ignored = [name for name in source.ignore or () if name not in sheets]
        models = {name: bw.read(path, **replace(source, sheet=name, ignore=ignored).file_keywords()) for name in names}
        if len(models) > 1 and all(economics.apply_to(model) and not model.has_choices for model in models.values()):
            return models
    return None
