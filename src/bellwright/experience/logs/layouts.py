"""The three ways in which a table holds episodes: a row for each step, for each individual or for each path."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bellwright.experience.logs.columns import amounts_in, in_order, labels_in, lookalikes, weights_in
from bellwright.experience.logs.individuals import refuse_unnamed_individuals
from bellwright.experience.logs.records import Records
from bellwright.model import Labels, ModelError
from bellwright.runtime.messages import ColumnOption, Message, Option
from bellwright.tables import Sheet

_INDIVIDUALS = ("trajectory", "customer", "patient", "user", "machine", "subject", "session")
USUAL_NAMES = {
    "episode": ("episode", "episode_id", "id", *_INDIVIDUALS, *(f"{name}_id" for name in _INDIVIDUALS)),
    "time": ("time", "step", "t", "timestep", "timestamp", "date", "period", "day", "week", "month", "year"),
    "state": ("state", "observation", "status"),
    "action": ("action", "decision"),
    "reward": ("reward",),
    "cost": ("cost",),
    "next_state": ("next_state", "next_observation"),
    "done": ("done", "terminated"),
    "path": ("path",),
    "weight": ("episode_weight",),  # not "weight", which a log of patients may well have
}


class NamedColumns(NamedTuple):
    """The columns that the user named."""

    episode: Any
    time: Any
    state: Any
    action: Any
    reward: Any
    cost: Any
    next_state: Any
    done: Any
    path: Any
    weight: Any

    @property
    def is_wide(self) -> bool:
        return isinstance(self.state, list | tuple)

    def hints(self) -> list[Any]:
        given = [name for names in self for name in (names if isinstance(names, list | tuple) else [names])]
        return [name for name in given if isinstance(name, str)] + [n for names in USUAL_NAMES.values() for n in names]

    def amounts(self) -> list[str]:
        """The columns that hold rewards or costs, if there are any."""
        return [given or role for role in ("reward", "cost") if isinstance(given := getattr(self, role), str | None)]

    def column(self, sheet: Sheet, role: str) -> str | None:
        """The column that plays this role, unless the user gave it another."""
        if (given := getattr(self, role)) is False:
            return None
        if given is not None:
            return sheet.find([role], given)
        taken = {sheet.find([], name) for name in self if isinstance(name, str)}
        found = [name for usual in USUAL_NAMES[role] if (name := sheet.find([usual])) and name not in taken]
        if len(found) > 1 and found[0] != sheet.find([role]):
            raise ModelError(
                f"{sheet.place()}any of {found} may be the {role}. Choose one with " + ColumnOption(role) + "."
            )
        return found[0] if found else None

    def path_in(self, sheet: Sheet) -> str | None:
        """The column of paths, if the table is one of paths."""
        return self.column(sheet, "path") if self.path is not None or not self.column(sheet, "state") else None


def long_records(sheet: Sheet, named: NamedColumns, day_first: bool | None) -> Records:
    """A row for each step."""
    names = {role: name for role in USUAL_NAMES if role != "path" and (name := named.column(sheet, role))}
    if "state" not in names and len(sheet.columns) > 1:
        found = {*names, "reward"} if "cost" in names else {*names}
        others = [ColumnOption(role) for role in ("action", "reward", "episode", "time") if role not in found]
        raise ModelError(
            f"{sheet.place()}there is no column 'state' among {Labels(sheet.columns)}. "
            "Name it with "
            + ColumnOption("state")
            + (", and any of these that the log has: " + Message(", ").join(others) if others else "")
            + ".\n"
            "For a row per individual pass "
            + Option("wide", True)
            + ", and for paths such as a > b > c, "
            + ColumnOption("path")
            + "."
        )
    amount = _reward_or_cost(sheet, named, names.get("reward"), names.get("cost"))
    codes, states = labels_in(sheet, [names.get("state", 0), *filter(None, [names.get("next_state")])], "state")
    if len(sheet) and not len(states):
        raise ModelError(f"{sheet.place()}the column of states, {names.get('state', sheet.columns[0])!r}, is empty.")
    columns: dict[str, Any] = dict(zip(["state", "next_state"], codes, strict=False))
    actions, individuals = Labels(0, "action"), Labels(0, "episode")
    if "action" in names:
        (columns["action"],), actions = labels_in(sheet, [names["action"]], "action")
    if "episode" in names:
        (columns["episode"],), individuals = labels_in(sheet, [names["episode"]], "episode")
    if "time" in names:
        columns["time"] = sheet.times(names["time"], day_first=day_first)
    if amount:
        columns["reward"] = amounts_in(sheet, names[amount])
    if "done" in names:
        columns["done"] = sheet.flags(names["done"])
    if truncated := sheet.find(["truncated"]):
        columns["opens"] = np.roll(sheet.flags(truncated), 1) & ("time" not in names and "episode" not in names)
    if "weight" in names:
        columns["weight"] = weights_in(sheet, names["weight"])
    records = _records(sheet, columns, states, actions, amount == "cost")
    records.notes += lookalikes(individuals)
    if flagged := sheet.find(["is_terminal"]):
        records.terminal[codes[0][sheet.flags(flagged) & (codes[0] >= 0)]] = True
    if named.episode is None and not (truncated or flagged or {"episode", "next_state", "done"} & names.keys()):
        refuse_unnamed_individuals(sheet, [names.get("state", sheet.columns[0]), *names.values()], "time" in names)
    if not {"episode", "time", "next_state"} & names.keys():
        # Only the order of the rows links the steps, so an empty row among them is a missing state.
        if (lines := sheet.grid.row_numbers)[-1] - lines[0] >= len(lines):
            records.add_rows_after(np.append(np.diff(lines) > 1, False), -1)
        if len(sheet.columns) > len(names):
            records.notes.append(
                "The rows were read as one episode. If they are several, name " + ColumnOption("episode") + "."
            )
    return records


def wide_records(sheet: Sheet, named: NamedColumns) -> Records:
    """A row for each individual, which may enter late or leave early."""
    weight = named.column(sheet, "weight")
    others = [name for name in sheet.columns if name and name not in (named.column(sheet, "episode"), weight)]
    times = [sheet.find([], name) for name in named.state] if named.is_wide else others
    codes, states = labels_in(sheet, times, "state")
    table, actions = np.stack(codes, axis=1), Labels(0, "action")
    is_inside = np.logical_or.accumulate(table >= 0, 1) & np.logical_or.accumulate(table[:, ::-1] >= 0, 1)[:, ::-1]

    def listed(role: str) -> list[Any]:
        given = getattr(named, role) or []
        if given and (isinstance(given, str) or len(times) - len(given) not in (0, 1)):
            raise ModelError(f"with {len(times)} columns of states, {role}= must list as many columns, or one fewer.")
        return [sheet.find([], name) for name in given]

    def stacked(parts: list[Any], blank: Any) -> Any:
        return np.stack([*parts, np.full_like(parts[0], blank)][: len(times)], axis=1)[is_inside]

    rows, time = np.nonzero(is_inside)
    columns = {"episode": rows, "time": time, "state": table[is_inside]}
    if listed("action"):
        codes, actions = labels_in(sheet, listed("action"), "action")
        columns["action"] = stacked(codes, -1)
    if amount := _reward_or_cost(sheet, named, listed("reward"), listed("cost")):
        columns["reward"] = stacked([amounts_in(sheet, name) for name in listed(amount)], np.nan)
    if weight:
        columns["weight"] = weights_in(sheet, weight)[rows]
    return _records(sheet, {"row": rows, **columns}, states, actions, amount == "cost")


def path_records(sheet: Sheet, named: NamedColumns) -> Records:
    """A row for each path, and an episode for each way in which it ended."""
    (codes,), texts = sheet.labels(named.path_in(sheet) or 0, kind="path")
    paths = [[part.strip() or None for part in str(text).split(">")] for text in texts]
    if isinstance(named.weight, Mapping):
        endings = [([end], weights_in(sheet, sheet.find([], name))) for end, name in named.weight.items()]
    else:
        column = named.column(sheet, "weight") or sheet.find(["weight", "count"])
        endings = [([], weights_in(sheet, column) if column else np.ones(len(sheet)))]
    episodes = [paths[code] + end for end, _ in endings for code in codes.tolist()]
    states = in_order({state for path in paths for state in path if state} | {s for end, _ in endings for s in end})
    position = {state: i for i, state in enumerate(states)}
    episode = np.repeat(np.arange(len(episodes)), list(map(len, episodes)))
    columns = {"episode": episode, "state": np.array([position.get(s, -1) for e in episodes for s in e], np.int32)}
    if ((weights := np.concatenate([weights for _, weights in endings])) != 1).any():
        columns["weight"] = weights[episode]
    records = _records(sheet, {"row": episode % len(sheet), **columns}, Labels(states), Labels(0, "action"), False)
    records.terminal[[position[state] for end, _ in endings for state in end]] = True
    return records


def _records(sheet: Sheet, columns: Any, states: Labels, actions: Labels, is_cost: bool) -> Records:
    return Records(
        columns=columns,
        states=states,
        actions=actions,
        terminal=np.zeros(len(states), np.bool_),
        place=sheet.place,
        is_cost=is_cost,
        notes=[*sheet.notes, *lookalikes(states), *lookalikes(actions)],
    )


def _reward_or_cost(sheet: Sheet, named: NamedColumns, reward: Any, cost: Any) -> str | None:
    """Which of "reward" and "cost" the log has. One that was named wins over one that was found."""
    if reward and cost and (named.reward is None) == (named.cost is None):
        raise ModelError(
            f"{sheet.place()}a log has one reward or one cost. "
            "Choose with " + ColumnOption("reward") + " or " + ColumnOption("cost") + "."
        )
    return "cost" if cost and (named.cost or not reward) else "reward" if reward else None
