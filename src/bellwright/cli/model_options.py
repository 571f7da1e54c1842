"""Which model to work on, and how to read it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import bellwright as bw
from bellwright.cli import output
from bellwright.cli.builders import Builder, find_builder, parse_settings
from bellwright.cli.files import file_and_sheet, is_same_file
from bellwright.cli.mortality_options import MortalityOptions
from bellwright.cli.options import Start, flag, option, stated
from bellwright.cli.progress import working
from bellwright.cli.states import start_named
from bellwright.cli.table_options import PANEL, TableOptions
from bellwright.cli.wording import SEE_CHECK

_FILES = "Reading other formats"
_BY_STATE = "by state, or by state and action. Repeatable."

ModelName = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="A file, model.py:name, an example's name or a Gymnasium id.", show_default=False
    ),
]


@dataclass(frozen=True, kw_only=True)
class ModelOptions(MortalityOptions, TableOptions):
    """The MODEL argument, with the options for reading it."""

    model: ModelName
    start: Start = None
    settings: Annotated[
        list[str] | None, option(None, "NAME=VALUE", "An argument of an example or function. Repeatable.", "--set")
    ] = None
    probability_column: Annotated[str | None, option(PANEL, "NAME", "The column of probabilities.")] = None
    rate_column: Annotated[str | None, option(PANEL, "NAME", "The column of rates, in their place.")] = None
    duration_column: Annotated[str | None, option(PANEL, "NAME", "The column of durations.")] = None
    rates: Annotated[bool | None, flag(PANEL, "--rates/--no-rates", "Whether a table or .tra file holds rates.")] = None
    paid: Annotated[str | None, option(PANEL, "WHEN", "When rewards are paid: once or 'per time'.")] = None
    spread: Annotated[list[str] | None, option(PANEL, "STATE", "Share out a state such as NR. Repeatable.")] = None
    step_column: Annotated[str | None, option(PANEL, "NAME", "The column of steps or ages.")] = None
    first_step: Annotated[float | None, option(PANEL, "AGE", "The value of that column to begin at.")] = None
    step_size: Annotated[float | None, option(PANEL, "N", "By how much one step advances that column.")] = None
    reward_table: Annotated[list[Path] | None, option(PANEL, "FILE", f"Rewards {_BY_STATE}")] = None
    cost_table: Annotated[list[Path] | None, option(PANEL, "FILE", f"Costs {_BY_STATE}")] = None
    skip_sheet: Annotated[list[str] | None, option(PANEL, "NAME", "Like --ignore, for a sheet alone. Repeatable.")] = (
        None
    )
    normalize: Annotated[bool, flag(PANEL, "--normalize", "Rescale rows that do not sum to 1.")] = False
    fully_observed: Annotated[
        bool, flag(_FILES, "--fully-observed", "Read a POMDP as if its state could be seen, which gives only a bound.")
    ] = False
    memory_map: Annotated[bool, flag(_FILES, "--memory-map", "Leave a .npz file's arrays in the file.")] = False

    def read(self) -> bw.Model:
        """The model. Its notes are passed on to the user."""
        with working("Reading"):
            try:
                builder = self.builder()
                model = bw.read(self.model, **self.file_keywords()) if builder is None else builder()
            except bw.ModelError as error:
                error.add_note(SEE_CHECK)
                raise
            model = self.applied_to(model)
        output.notes(model.notes)
        return model

    def builder(self) -> Builder | None:
        """The function that makes the model, with `--set` applied, or None for a file."""
        builder = find_builder(self.model)
        if builder is None:
            if self.settings:
                raise bw.ModelError(f"--set is for an example or for model.py:name, but {self.model} is a file.")
            return None
        if unused := self.file_keywords():
            way_out = " Pass normalize=True where its code builds the model." * bool(self.normalize and builder.script)
            raise bw.ModelError(
                f"{self.model} is not read from a table, so {', '.join(unused)} cannot be given.{way_out}"
            )
        return builder.given(parse_settings(self.settings or []))

    def applied_to(self, model: bw.Model) -> bw.Model:
        """The model with its `--start` and its life table."""
        return self.with_mortality(model if self.start is None else model.starting_at(start_named(model, self.start)))

    def file_keywords(self) -> dict[str, Any]:
        """For `bw.read`. The sheets that hold the start and the life table are no part of the model."""
        others = (file_and_sheet(text) for text in (self.start, self.life_table) if text)
        taken = [sheet for file, sheet in others if sheet and is_same_file(file, self.model)]
        given = stated(
            skip_sheet=[*(self.skip_sheet or ()), *taken],
            normalize=self.normalize,
            fully_observed=self.fully_observed,
            memory_map=self.memory_map,
            probability=self.probability_column,
            rate=self.rate_column,
            duration=self.duration_column,
            paid=self.paid,
            spread=self.spread,
            step=self.step_column,
            first_step=self.first_step,
            step_size=self.step_size,
            reward_table=self.reward_table,
            cost_table=self.cost_table,
        )
        return self.table_keywords() | given | ({} if self.rates is None else {"rates": self.rates})
