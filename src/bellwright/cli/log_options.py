"""Which log to work on, how to read it, and what a recommendation from it takes."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import bellwright as bw
from bellwright.cli.objective_options import ObjectiveOptions
from bellwright.cli.options import Confidence, Order, Seed, flag, option, stated
from bellwright.cli.policies import read_policy
from bellwright.cli.progress import working
from bellwright.cli.states import start_named
from bellwright.cli.table_options import TableOptions

if TYPE_CHECKING:
    from bellwright.experience import Log
    from bellwright.model import Objective

PANEL = "Reading a log"
OPTIONAL_COLUMNS = ("episode", "time", "action", "reward", "cost", "next_state", "done", "weight")
_ENDED = "Which episodes that stop in no terminal state have ended: all, early (before the log's last time) or none."

LogFile = Annotated[Path, typer.Argument(metavar="LOG", help="A CSV, TSV, Excel or Parquet file.", show_default=False)]
DayFirst = Annotated[bool | None, flag(PANEL, "--day-first/--month-first", "How to read 01/02/2024.")]
MatchCase = Annotated[bool | None, flag(PANEL, "--match-case/--ignore-case", "Whether Worn and worn differ.")]


def decline_roles(keywords: dict[str, Any], roles: tuple[str, ...]) -> None:
    """`--ignore` with one of these roles says that no column has it."""
    for name in keywords.pop("ignore", ()):
        role = name.replace("-", "_")
        if role in roles and role not in keywords:
            keywords[role] = False
        else:
            keywords.setdefault("ignore", []).append(name)


@dataclass(frozen=True)
class LogOptions:
    """What a log may leave open beyond what any table may."""

    episode_column: Annotated[
        list[str] | None, option(PANEL, "NAME", "Whose step it is, such as a customer's. Repeatable.")
    ] = None
    time_column: Annotated[
        list[str] | None, option(PANEL, "NAME", "When, as a number or a date. Repeatable, largest unit first.")
    ] = None
    done_column: Annotated[str | None, option(PANEL, "NAME", "Whether the step ended its episode.")] = None
    path_column: Annotated[str | None, option(PANEL, "NAME", "Whole episodes, written as a > b > c.")] = None
    weight_column: Annotated[
        list[str] | None,
        option(PANEL, "[END=]NAME", "How many episodes each stands for, or how many paths went on to END."),
    ] = None
    ended: Annotated[str | None, option(PANEL, "WHICH", _ENDED)] = None
    wide: Annotated[bool, flag(PANEL, "--wide", "Each row is an individual, with a state per column.")] = False
    split_gaps: Annotated[bool, flag(PANEL, "--split-gaps", "Start anew after a missing state or a long gap.")] = False
    as_steps: Annotated[bool, flag(PANEL, "--as-steps", "Each row is one step, whatever its time.")] = False
    day_first: DayFirst = None
    match_case: MatchCase = None

    def read(self, file: Path, table: TableOptions) -> "Log":
        """The log. Its notes reach the user with the result."""
        keywords: dict[str, Any] = table.table_keywords() | stated(
            episode=self.episode_column,
            time=self.time_column,
            done=self.done_column,
            path=self.path_column,
            weight=self._weight(),
            ended=self.ended,
            wide=self.wide,
            split_gaps=self.split_gaps,
            as_steps=self.as_steps,
        )
        decline_roles(keywords, OPTIONAL_COLUMNS)
        with working("Reading"):
            return bw.read_log(file, day_first=self.day_first, match_case=self.match_case, **keywords)

    def for_counts(self) -> dict[str, Any]:
        """The keywords for a table of counts, to which few of these options apply."""
        for name, given in vars(self).items():
            if given not in (getattr(LogOptions, name), []) and name != "weight_column":
                raise bw.ModelError(f"--{name.replace('_', '-')} is for a log, and has no use with --counts.")
        return stated(probability=self._weight())

    def _weight(self) -> Any:
        parts = [text.rpartition("=") for text in self.weight_column or ()]
        if all(end for end, _, _ in parts):
            return {end: column for end, _, column in parts} or None
        if len(parts) > 1:
            raise bw.ModelError("give --weight-column one name, or END=NAME for each way in which paths end.")
        return parts[0][2]


@dataclass(frozen=True)
class AdviceOptions:
    """What `bw.recommend` takes besides the log and the objective."""

    baseline: Annotated[str | None, option(None, "POLICY", "The present policy, if it is not the logged one.")] = None
    confidence: Confidence = 0.95
    order: Order = 1
    seed: Seed = 0

    def of(self, log: "Log", objective: ObjectiveOptions, start: str | None) -> tuple["Objective", dict[str, Any]]:
        """The objective and the keywords, with what was typed looked up among the log's states and actions."""
        from bellwright.experience.skeleton import log_skeleton

        if not objective.kinds:
            raise bw.ModelError("give an objective: --discount 0.99, --total, --reach STATE or --until STATE.")
        if objective.reward not in (None, "1"):
            raise bw.ModelError("a log has one reward. Name its column with --reward-column or --cost-column.")
        skeleton = log_skeleton(log)
        return objective.of(skeleton), vars(self) | {
            "baseline": read_policy(self.baseline, skeleton, "--baseline") if self.baseline else None,
            "start": None if start is None else start_named(skeleton, start),
        }
