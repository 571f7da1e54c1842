"""Episodes, whether read or simulated."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bellwright.display.text import counted
from bellwright.model import Labels, ModelError
from bellwright.model.rewards import RewardLike
from bellwright.runtime.arrays import Index, Mask, Vector, frozen, positions_within
from bellwright.runtime.messages import ColumnOption, Option

if TYPE_CHECKING:
    import pandas as pd

    from bellwright.runtime.files import PathLike

MOST_ROWS = 2**31 - 1  # rows are numbered with 32 bits
UNKNOWN_SHARE = 0.05  # how much of a value may rest on what the log does not show: more biases it more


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
    time: np.ndarray[Any, Any] | None = None  # of each row, as numbers or dates, or None; NaN where a step only led
    may_have_ended: Mask | None = None  # the episodes that stop before the log does, if nothing says which ended
    unequal_steps: str | None = None  # why its rows must not each count as a step, if their times are too uneven
    has_event_times: bool = False  # whether each row is known to be the moment at which its state was entered

    def __post_init__(self) -> None:
        # Fits and recommendations work some things out later, from these very arrays.
        for name, field in vars(self).items():
            if isinstance(field, np.ndarray):
                object.__setattr__(self, name, frozen(field))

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
    def dead_ends(self) -> Mask:
        """The states that are not terminal, and in which the log stops but takes no step."""
        stops = np.bincount(self.state[self.last_rows], minlength=len(self.states))
        found: Mask = (stops > 0) & (stops == np.bincount(self.state, minlength=len(stops))) & ~self.terminal
        return found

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
        return ", ".join(sizes) + ("" if self.reward is None else f"; {self.reward_name}")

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
        step, time = positions_within(self.offsets), self.time
        if time is not None and (np.isnan(time).any() or (time.dtype.kind != "M" and (time == step).all())):
            time = None
        # Even with no terminal state, the column says that the episodes which stop early were cut off.
        is_open = self.may_have_ended is not None and self.may_have_ended.any()
        says_endings = not is_open and (self.terminal.any() or time is not None or np.ptp(self.lengths) > 0)
        columns = {
            "episode": (episode, None),
            "step": (step, None),
            "time": (time.astype("M8[us]") if time is not None and time.dtype.kind == "M" else time, None),
            "state": (self.state, self.states),
            "action": (self.action, self.actions),
            self.reward_name: (self.reward, None),
            "is_terminal": (self.terminal[self.state] if says_endings else None, None),
            "episode_weight": (None if self.weights is None else self.weights[episode], None),
        }
        return {name: (column, labels) for name, (column, labels) in columns.items() if column is not None}

    def __repr__(self) -> str:
        return "\n".join([f"<Log: {self.summary}>", *self.notes])


def check_log(log: object, *, as_steps: bool = True) -> Log:
    """Refuse anything but a log with at least one step, and for work that counts steps, one whose steps are unequal."""
    if not isinstance(log, Log):
        raise TypeError(f"a Log is needed, not {type(log).__name__}. Make one with bw.read_log or bw.simulate.")
    if not log.n_steps:
        raise ModelError("the log has no step from one state to another.")
    if as_steps and log.unequal_steps:
        raise ModelError(log.unequal_steps)
    return log


def open_endings(log: Log, ends: Mask) -> str | None:
    """What the user must say, if episodes stop before the log does in other states than `ends`.

    No test can tell an ending from a cut-off, and taking one for the other credits a customer who left with the future
    of one who stayed.
    """
    last = log.state[log.last_rows]
    early = np.zeros(len(last), np.bool_) if log.may_have_ended is None else log.may_have_ended & ~ends[last]
    if not early.any():
        return None
    count = int(early.sum() if log.weights is None else np.ceil(log.weights[early].sum()))
    message = f"the log marks no endings, yet it goes on after the last row of {counted(count, 'episode')}.\n"
    if log.dead_ends[last[early]].all():
        names = log.states.take(np.unique(last[early])).tolist()
        message += "If they end in the state that they stop in, read the log with " + Option("terminal", names)
    else:
        message += "If they ended there, read the log with " + Option("ended", "early")
        message += ", or if the others ended too, with " + Option("ended", "all")
    return message + ". If they were only cut off, with " + Option("ended", "none") + "."


def check_endings(log: Log, ends: Mask) -> None:
    """Whatever computes a value calls this, with the states from which nothing more counts."""
    if message := open_endings(log, ends):
        raise ModelError(message)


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
