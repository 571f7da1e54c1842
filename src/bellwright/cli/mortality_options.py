"""A life table, and how it applies to the model."""

from dataclasses import dataclass, fields
from typing import Annotated

import bellwright as bw
from bellwright.cli.files import file_and_sheet
from bellwright.cli.options import by_name, fraction, option
from bellwright.cli.states import label_named

_PANEL = "Background mortality"


@dataclass(frozen=True, kw_only=True)
class MortalityOptions:
    """The arguments of `bw.with_mortality`."""

    life_table: Annotated[str | None, option(_PANEL, "FILE", "Ages with qx or mx: a file or book.xlsx:SHEET.")] = None
    age: Annotated[float | None, option(_PANEL, "YEARS", "The cohort's age at the start.")] = None
    cycle_length: Annotated[str | None, option(_PANEL, "YEARS", "Of one step, such as 1/12. Default: 1.")] = None
    hazard_ratio: Annotated[list[str] | None, option(_PANEL, "STATE=RATIO", "Against the table. Repeatable.")] = None
    dead: Annotated[str | None, option(_PANEL, "STATE", "That of the dead, unless it is called so.")] = None
    on_death: Annotated[list[str] | None, option(_PANEL, "NAME=AMOUNT", "A one-off cost or reward. Repeatable.")] = None
    death_probability: Annotated[str | None, option(_PANEL, "NAME", "The column of yearly probabilities.")] = None
    death_rate: Annotated[str | None, option(_PANEL, "NAME", "The column of yearly rates.")] = None

    @property
    def has_mortality(self) -> bool:
        return any(getattr(self, field.name) not in (None, []) for field in fields(MortalityOptions))

    def with_mortality(self, model: "bw.Model") -> "bw.Model":
        if not self.has_mortality:
            return model
        if self.life_table is None or self.age is None:
            raise bw.ModelError("background mortality needs both --life-table and --age.")
        file, sheet = file_and_sheet(self.life_table)
        ratios = by_name(self.hazard_ratio, "--hazard-ratio")
        return bw.with_mortality(
            model,
            file,
            sheet=sheet,
            age=self.age,
            cycle_length=fraction(self.cycle_length or "1", "--cycle-length"),
            hazard_ratios={label_named(model.states, state): ratio for state, ratio in ratios.items()},
            dead=self.dead and label_named(model.states, self.dead),
            on_death=by_name(self.on_death, "--on-death"),
            death_probability=self.death_probability,
            death_rate=self.death_rate,
        )
