"""Episodes, whether read or simulated."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bellwright.display.text import counted
from bellwright.model import Labels, ModelError
from bellwright.model.rewards import RewardLike
from bellwright.runtime.arrays import Index, Mask, Vector, positions_within
from bellwright.runtime.messages import ColumnOption

if TYPE_CHECKING:
    import pandas as pd

    from bellwright.runtime.files import PathLike

MOST_ROWS = 2**31 - 1  # rows are numbered with 32 bits


class Stops(NamedTuple):
    """When episodes stop, where the user has not said which of them ended."""

    is_early: Mask  # for each episode: it stops before the log does, and nothing in the log says why
    has_closing_time: bool  # the others pile up at the log's last time


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """Episodes laid end to end. Make one with `read_log` or `simulate`.

    A row holds a state, the action taken there and the reward for it. The last row of an episode says where it
    stopped: in a terminal state, or else it was cut off. Every other row is a step, which leads to the next row.
    `len(log)` is the number of rows, `states` and `actions` are the labels, and `notes` has what whoever uses the log
    should be told, such as that its times are uneven.
    """

    states: Labels
    actions: Labels
    offsets: Index  # episode `e` has the rows `offsets[e]:offsets[e + 1]`, one at least
    state: Index  # the state of each row, as a position in `states`
    action: Index | None  # the action of each row, as a position in `actions` or -1; None if the log has none
    reward: Vector | None  # the reward or cost of each row, which may be NaN in a last row; None if the log has none
    terminal: Mask  # which of `states` are terminal
    is_cost: bool = False  # whether `reward` holds costs
    weights: Vector | None = None  # how many episodes each stands for, or None for one each
    notes: tuple[str, ...] = ()
    _stops: Stops | None = None

    def __len__(self) -> int:
        return len(self.state)

    @property
    def n_episodes(self) -> int:
        """The number of episodes."""
        return len(self.offsets) - 1

    @property
    def n_steps(self) -> int:
        """The number of steps from one state to the next."""
        return len(self) - self.n_episodes

    @cached_property
    def lengths(self) -> Index:
        """The number of rows of each episode."""
        return np.diff(self.offsets)

    @cached_property
    def last_rows(self) -> Index:
        """The last row of each episode."""
        rows: Index = self.offsets[1:] - 1
        return rows

    @property
    def ended(self) -> Mask:
        """Which episodes reached a terminal state. The others were cut off."""
        ended: Mask = self.terminal[self.state[self.last_rows]]
        return ended

    @property
    def reward_name(self) -> str:
        """Either "reward" or "cost"."""
        return "cost" if self.is_cost else "reward"

    @property
    def summary(self) -> str:
        """The log's size in words."""
        sizes = [f"{counted(self.n_episodes, 'episode')} ({self.ended.sum():,} ended)", counted(self.n_steps, "step")]
        sizes.append(counted(len(self.states), "state"))
        if self.action is not None:
            sizes.append(counted(len(self.actions), "action"))
        return ", ".join(sizes) + f"; {self.reward_name}" * (self.reward is not None)

    def table(self) -> pd.DataFrame:
        """The rows as a pandas frame, which `read_log` reads back."""
        import pandas as pd

        columns = {
            name: c.copy() if labels is None else labels.take(c) for name, (c, labels) in self._columns().items()
        }
        return pd.DataFrame({name: pd.Series(c, dtype=c.dtype, copy=False) for name, c in columns.items()}, copy=False)

    def write(self, path: PathLike) -> None:
        """Write the rows to `path` as CSV, TSV, Excel or Parquet, by its extension. `read_log` reads them back."""
        from bellwright.tables import Coded, write_sheet

        columns = self._columns().items()
        write_sheet({name: c if labels is None else Coded(c, labels) for name, (c, labels) in columns}, path)

    def _columns(self) -> dict[str, tuple[np.ndarray[Any, Any], Labels | None]]:
        episode = np.repeat(np.arange(self.n_episodes), self.lengths)
        columns = {
            "episode": (episode, None),
            "step": (positions_within(self.offsets), None),
            "state": (self.state, self.states),
            "action": (self.action, self.actions),
            self.reward_name: (self.reward, None),
            "is_terminal": (self.terminal[self.state] if self.terminal.any() else None, None),
            "episode_weight": (None if self.weights is None else self.weights[episode], None),
        }
        return {name: (column, labels) for name, (column, labels) in columns.items() if column is not None}

    def __repr__(self) -> str:
        return "\n".join([f"<Log: {self.summary}>", *self.notes])


def check_log(log: object) -> Log:
    """Refuse anything but a log with at least one step."""
    if not isinstance(log, Log):
        raise TypeError(f"a Log is needed, not {type(log).__name__}. Make one with bw.read_log or bw.simulate.")
    if not log.n_steps:
        raise ModelError("the log has no step from one state to another.")
    return log


def start_of_log(log: Log) -> Vector:
    """The share of the episodes that start in each state."""
    starts = np.bincount(log.state[log.offsets[:-1]], log.weights, len(log.states))
    shares: Vector = starts / starts.sum()
    return shares


def rewards_of(log: Log, name: RewardLike) -> Vector:
    """The reward of each row that an objective asks for: the log's own, or 1 to count steps."""
    if name == 1:
        return np.ones(len(log))
    if log.reward is None:
        raise ModelError(
            "the log has no rewards. Name their column with "
            + ColumnOption("reward")
            + " or "
            + ColumnOption("cost")
            + "."
        )
    if name not in (None, log.reward_name):
        raise ModelError(f"a log has one reward, and {name!r} is not it. Choose its column in read_log, with reward=.")
    return log.reward
