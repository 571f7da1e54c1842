"""What any table, be it a model or a log, may leave open."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any

from bellwright.cli.options import option, stated

PANEL = "Reading a table"


@dataclass(frozen=True)
class FileOptions:
    """How to find the table in a file."""

    ignore: Annotated[
        list[str] | None, option(PANEL, "NAME", "Leave out a column, sheet or table, or a role in a log. Repeatable.")
    ] = None
    sheet: Annotated[str | None, option(PANEL, "NAME", "The sheet of a workbook.")] = None
    encoding: Annotated[str | None, option(PANEL, "NAME", "Such as cp1252 or gbk.")] = None
    delimiter: Annotated[str | None, option(PANEL, "CHAR", "What separates the columns, such as ; or tab.")] = None
    decimal: Annotated[str | None, option(PANEL, "CHAR", "The decimal mark, . or ,")] = None

    def opening_keywords(self) -> dict[str, Any]:
        return stated(
            ignore=self.ignore, sheet=self.sheet, encoding=self.encoding, delimiter=self.delimiter, decimal=self.decimal
        )


@dataclass(frozen=True)
class TableOptions(FileOptions):
    """An option that names a column is the reader's keyword with `-column` after it."""

    terminal: Annotated[list[str] | None, option(None, "STATE", "A state where the process ends. Repeatable.")] = None
    state_column: Annotated[
        list[str] | None, option(PANEL, "NAME", "The column of states, or each of a wide log's.")
    ] = None
    action_column: Annotated[list[str] | None, option(PANEL, "NAME", "The column of actions.")] = None
    next_state_column: Annotated[str | None, option(PANEL, "NAME", "The column of next states.")] = None
    reward_column: Annotated[list[str] | None, option(PANEL, "NAME", "A column of rewards. Repeatable.")] = None
    cost_column: Annotated[list[str] | None, option(PANEL, "NAME", "A column of costs. Repeatable.")] = None

    def table_keywords(self) -> dict[str, Any]:
        """For a reader."""
        return self.opening_keywords() | stated(
            terminal=self.terminal,
            state=_one_or_all(self.state_column),
            action=_one_or_all(self.action_column),
            next_state=self.next_state_column,
            reward=_one_or_all(self.reward_column),
            cost=_one_or_all(self.cost_column),
        )


def _one_or_all(names: list[str] | None) -> str | list[str] | None:
    return names[0] if names and len(names) == 1 else names
