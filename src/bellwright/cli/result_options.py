"""Where a command's result goes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from bellwright.cli import output
from bellwright.cli.destination import check_extension
from bellwright.cli.options import flag, option
from bellwright.display.text import SHOWN_ROWS

RESULT_FILES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".json")
_PANEL = "Output"

Json = Annotated[bool, flag(_PANEL, "--json", "Print one JSON object instead of text.")]


@dataclass(frozen=True)
class ResultOptions:
    """As text or as JSON, and perhaps to a file as well."""

    as_json: Json = False
    out: Annotated[Path | None, option(_PANEL, "FILE", "Save the whole result: .csv, .xlsx, .parquet or .json.")] = None
    rows: Annotated[int, option(_PANEL, "N", f"Print at most N rows (default {SHOWN_ROWS}), or all for 0.", min=0)] = (
        SHOWN_ROWS
    )

    def __post_init__(self) -> None:
        check_extension(self.out, RESULT_FILES)

    def deliver(
        self, *, text: Callable[[int], None], json: Callable[[], Mapping[str, Any]], file: Callable[[Path], None] | None
    ) -> None:
        """Save and print, so that neither a file that cannot be written nor a closed pipe loses the other.

        Each form is only made if it is wanted. `text` takes the number of rows.
        """
        out = self.out if file else None
        try:
            if file and out:
                file(out)
        finally:
            if self.as_json:
                output.json(json())
            else:
                text(self.rows)
        if out:
            output.wrote(out)
