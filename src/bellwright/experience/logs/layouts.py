"""The three ways in which a table holds episodes: a row for each step, for each individual or for each path."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace
from itertools import chain, pairwise, permutations
from typing import Any

import numpy as np

from bellwright.experience.logs.columns import (
    COUNTS,
    USUAL_NAMES,
    Request,
    Roles,
    amounts_in,
    first_cell,
    weights_in,
    with_month_numbers,
)
from bellwright.experience.logs.episodes import Records
from bellwright.experience.logs.paths import paths_in
from bellwright.model import Labels, ModelError
from bellwright.model.spelling import spell
from bellwright.runtime.messages import ColumnOption, Message, Option
from bellwright.tables import Sheet
from bellwright.tables.cells import Column
from bellwright.tables.numbers import is_number
from bellwright.tables.spelling import key

COMPARED_ROWS = 2000  # whose labels tell which columns hold the same kind of thing
TELLING_ROWS = 20  # in so many rows, a label that is alone in not recurring stands out as a heading


def records_in(sheet: Sheet, request: Request, wide: bool) -> tuple[Sheet, Roles, Records]:
    """The rows of a log, and the table and the columns that they came from."""
    wide = wide or isinstance(request.columns.get("state"), list | tuple)
    known = [*request.names(), *USUAL_NAMES["state"], *USUAL_NAMES["path"], *USUAL_NAMES["episode"]]
    is_known = not set(map(key, known)).isdisjoint(map(key, sheet.columns))
    if sheet.grid.is_typed and not is_known and (wide or len(sheet.columns) == 1):
        sheet = _with_first_row(sheet)
    sheet = without_total(sheet)
    if wide:
        return sheet, *_wide_records(sheet, request)
    if len(sheet.columns) == 1 and "state" not in request.columns and _has_paths(sheet):
        request = replace(request, columns={"path": sheet.columns[0]} | request.columns)
    has_paths = "path" in request.columns or (not request.find(sheet, "state") and request.find(sheet, "path"))
    return sheet, *(_path_records if has_paths else _long_records)(sheet, request)


def without_total(sheet: Sheet) -> Sheet:
    """Without a last row of totals."""
    corner = sheet.grid.row(len(sheet) - 1)[0]
    is_total = len(sheet) > 1 and len(sheet.columns) > 1 and key(corner) in ("total", "totals", "sum", "grandtotal")
    if is_total and sheet.values(0).count(corner) == 1:
        sheet.leave_rows(slice(-1, None))
        sheet = sheet.take(slice(-1))
    return sheet


def _long_records(sheet: Sheet, request: Request) -> tuple[Roles, Records]:
    """A row for each step."""
    single = ("state", "action", "reward", "cost", "next_state", "done", "weight")
    request.allow(sheet, "a table with a row for each step", single, ("episode", "time"))
    roles = {role: names for role in USUAL_NAMES if role != "path" and (names := request.find(sheet, role))}
    if len(sheet.columns) == 1:
        roles.setdefault("state", sheet.columns)
    if "state" not in roles:
        raise _no_states(sheet, roles)
    if "next_state" in roles and not roles.keys() & {"weight", "episode", "done"}:
        counts = [name for name in request.find(sheet, "weight", COUNTS) if key(name) != "weight"]
        roles |= {"weight": counts} if counts else {}
    codes, states = request.labels(sheet, roles["state"] + roles.get("next_state", []), "state")
    _check_heading(sheet, roles["state"][0], codes[0], states)
    columns: dict[str, Any] = dict(zip(["state", "next_state"], codes, strict=False))
    amount = _reward_or_cost(sheet, request, roles)
    records = Records(columns=columns, states=states, place=sheet.place, is_cost=amount == "cost")
    if "action" in roles:
        (columns["action"],), records.actions = request.labels(sheet, roles["action"], "action")
    if "episode" in roles:
        columns["episode"] = request.episodes(sheet, roles["episode"])
    if "time" in roles:
        columns.update([request.times(sheet, roles["time"])])
    if amount:
        columns["reward"] = amounts_in(sheet, roles[amount][0])
    if "weight" in roles:
        columns["weight"] = weights_in(sheet, roles["weight"][0])
    columns |= {role: sheet.flags(roles[role][0]) for role in ("done", "truncated") if role in roles}
    if "is_terminal" in roles:
        # Beside a next state, the flag is of that state, as in the table of a model.
        records.terminal[codes[-1][sheet.flags(roles["is_terminal"][0]) & (codes[-1] >= 0)]] = True
        records.marks_endings = True
    # Where only the order of the rows links the steps, an empty row among them is a missing state.
    lines = sheet.grid.row_numbers
    if not roles.keys() & {"episode", "time", "next_state"} and lines[-1] - lines[0] >= len(lines):
        records.add_rows_after(np.append(np.diff(lines) > 1, False), -1)
    return roles, records


def _wide_records(sheet: Sheet, request: Request) -> tuple[Roles, Records]:
    """A row for each individual, which may enter late or leave early."""
    lists = ("state", "action", "reward", "cost")
    request.allow(sheet, "a table with a row for each individual", ("weight",), (*lists, "episode"))
    roles = {role: request.find(sheet, role) for role in lists if request.columns.get(role)}
    individuals = [name for name in sheet.columns if key(name) in map(key, USUAL_NAMES["episode"])]
    roles["episode"] = request.find(sheet, "episode") if "episode" in request.columns else individuals
    roles["weight"] = request.find(sheet, "weight", USUAL_NAMES["weight"] + (() if roles["episode"] else COUNTS[:-1]))
    roles = {role: names for role, names in roles.items() if names}
    if "state" not in roles:
        roles["state"] = _state_columns(sheet, sheet.unread(name for names in roles.values() for name in names))
    width = len(roles["state"])
    if width < 2:
        raise ModelError(
            f"{sheet.place()}with a row for each individual, " + ColumnOption("state") + " lists two or more."
        )
    for role in lists:
        if role in roles and width - len(roles[role]) not in (0, 1):
            raise ModelError(f"with {width} columns of states, " + ColumnOption(role) + " lists as many, or one fewer.")
    codes, states = request.labels(sheet, roles["state"], "state")
    table = np.stack(codes, axis=1)
    is_inside = np.logical_or.accumulate(table >= 0, 1) & np.logical_or.accumulate(table[:, ::-1] >= 0, 1)[:, ::-1]
    sheet.leave_rows(np.flatnonzero(~is_inside.any(1)))

    def stacked(parts: list[Any], blank: Any) -> Any:
        return np.stack([*parts, np.full_like(parts[0], blank)][:width], axis=1)[is_inside]

    rows, time = np.nonzero(is_inside)
    columns = {"row": rows, "episode": rows, "time": time.astype(np.float64), "state": table[is_inside]}
    amount = _reward_or_cost(sheet, request, roles)
    records = Records(columns=columns, states=states, place=sheet.place, is_cost=amount == "cost")
    if "action" in roles:
        codes, records.actions = request.labels(sheet, roles["action"], "action")
        columns["action"] = stacked(codes, -1)
    if amount:
        columns["reward"] = stacked([amounts_in(sheet, name) for name in roles[amount]], np.nan)
    if "weight" in roles:
        columns["weight"] = weights_in(sheet, roles["weight"][0])[rows]
    return roles, records


def _path_records(sheet: Sheet, request: Request) -> tuple[Roles, Records]:
    """A row for each path, and an episode for each way in which it ended."""
    request.allow(sheet, "a table of paths", ("path",), ("weight",))
    given, roles = request.columns.get("weight"), {"path": request.find(sheet, "path")}
    if isinstance(given, dict):
        roles["weight"], ends = [sheet.require(["weight"], name) for name in given.values()], [[end] for end in given]
    else:
        request.allow(sheet, "a table of paths", ("path", "weight"), ())
        roles["weight"], ends = request.find(sheet, "weight", USUAL_NAMES["weight"] + COUNTS), [[]]
    heading = roles["path"][0]
    if is_path(heading):
        raise ModelError(f"{sheet.place()}the first row holds a path, {heading!r}. Put a header above it.")
    lengths, state, found = paths_in(sheet, heading, "state")
    if ends[0]:
        found = Labels(dict.fromkeys(chain(found, *ends)))
        state = np.concatenate([np.insert(state, np.cumsum(lengths), found.index(end)) for (end,) in ends])
        lengths = np.tile(lengths + 1, len(ends))
    (state,), states = request.sorted(sheet, [state], found)
    episode = np.repeat(np.arange(len(lengths)), lengths)
    columns: dict[str, Any] = {"row": episode % len(sheet), "episode": episode, "state": state}
    weights = np.concatenate([weights_in(sheet, name) for name in roles["weight"]] or [np.ones(1)])
    if (weights != 1).any():
        columns["weight"] = weights[episode]
    records = Records(columns=columns, states=states, place=sheet.place, marks_endings=isinstance(given, dict))
    records.terminal[states.indices([state for end in ends for state in end])] = True
    return {role: names for role, names in roles.items() if names}, records


def is_path(cell: Any) -> bool:
    """An arrow between two names tells a path from a label such as ">50" or "age>50"."""
    return bool(re.search(r"\S > \S|[^\W\d]=?>[^\W\d]|\w ?(?:-+>|→) ?\w", spell(cell)))


def _has_paths(sheet: Sheet) -> bool:
    return any(map(is_path, sheet.take(slice(COMPARED_ROWS)).values(0)))


def _with_first_row(sheet: Sheet) -> Sheet:
    """A table whose header has no known name, with that row among the others if it is sure to be data."""
    head, names = sheet.take(slice(COMPARED_ROWS)), [name for name in sheet.columns if name]
    cells = [spell(cell).strip() for i in range(len(sheet.columns)) for cell in head.values(i)]
    recurs = 2 * sum(name in cells for name in names) > len(names)
    if len(sheet.columns) > 1:
        # Times may be numbered as states are, but then mostly run through more numbers than the states do.
        are_numbered = len(set(names)) == len(names) and all(map(is_number, names))
        if not recurs or (are_numbered and not set(names) <= set(cells)):
            return sheet
    elif (recurs and names != ["0"]) or any(map(is_path, names)):  # pandas heads a nameless column "0"
        lines = np.append(sheet.grid.row_numbers[0] - 1, sheet.grid.row_numbers)
        return Sheet(replace(sheet.grid, cells=[Column([*sheet.header, *sheet.values(0)])], row_numbers=lines), [""])
    elif not any(map(is_number, names)):
        others_recur = len(cells) >= TELLING_ROWS and np.unique(cells, return_counts=True)[1].min() > 1
        if others_recur or is_number(first_cell(sheet, sheet.columns[0])) or _has_paths(sheet):
            return sheet
    message = f"{sheet.place()}the first row, {Labels(names)}, may be a header or hold states.\nIf it holds states, "
    message += "put a header above it. If it is the header, name the states' columns with " + ColumnOption("state")
    raise ModelError(message + ".")


def _check_heading(sheet: Sheet, heading: str, codes: Any, states: Labels) -> None:
    if not len(states):
        raise ModelError(f"{sheet.place()}the column of states, {heading!r}, is empty.")
    texts, names = list(map(spell, states)) if sheet.grid.is_typed else [], list(filter(None, sheet.columns))
    if heading not in texts or names == [str(i) for i in range(len(names))]:  # as pandas heads nameless columns
        return
    row = int(np.argmax(codes == texts.index(heading)))
    rows = sheet.take(np.union1d(np.arange(min(len(sheet), COMPARED_ROWS)), [row]))
    if 2 * sum(is_number(name) or name in map(spell, rows.values(name)) for name in names) > len(names):
        raise ModelError(
            f"{sheet.place(row)}the state {heading!r} is also the heading.\n"
            "If this line repeats the header, delete it. If the first line is no header, put one above it."
        )


def _state_columns(sheet: Sheet, others: list[str]) -> list[str]:
    """A series of headings such as y1, y2, y3, if no other column has its labels. Or else all, if they share labels."""
    head = sheet.take(slice(COMPARED_ROWS))
    labels = {name: {spell(cell).strip().removesuffix(".0") for cell in head.values(name)} - {""} for name in others}
    shapes: dict[str, dict[str, list[int]]] = defaultdict(dict)
    for name in others:
        text = with_month_numbers(name)
        if numbers := re.findall(r"\d+", text):
            shapes[re.sub(r"\d+", "#", text)][name] = list(map(int, numbers[:3]))
    series, second, *_ = sorted([*shapes.values(), {}, {}], key=len, reverse=True)
    if len(series) > 1:
        states = set().union(*(labels[name] for name in series))
        doubtful = [name for name, own in labels.items() if name not in series and 2 * len(own & states) > len(own)]
        doubtful += list(second) if len(second) > 1 and len(series) <= 2 * len(second) else []
        if not doubtful and not _rises(list(series.values())):
            message = f"{sheet.place()}the columns {Labels(series)} may be out of order. List them, earliest first, in "
            raise ModelError(message + ColumnOption("state") + ".")
        others = list(series)
    else:
        doubtful = [name for pair in pairwise(others) if labels[pair[0]].isdisjoint(labels[pair[1]]) for name in pair]
        if len(others) > 2 and all(is_number(label) for name in others for label in labels[name]):
            doubtful = others  # any trait may be coded by the numbers that the states are
    if doubtful:
        names = Labels(dict.fromkeys(doubtful))
        message = f"{sheet.place()}{names} may hold states, or something else.\nList the states' columns, earliest "
        raise ModelError(message + "first, in " + ColumnOption("state") + ".")
    return others


def _rises(numbers: list[list[int]]) -> bool:
    """Whether the numbers in some headings rise, whichever is the year, or are months that pass a new year."""
    table = np.array(numbers, object)
    if table.shape[1] == 1 and table.max() == 12 and (np.diff(table[:, 0]) % 12 == 1).all():
        return True
    orders = (list(map(tuple, table[:, order])) for order in permutations(range(table.shape[1])))
    return any(all(one < other for one, other in pairwise(rows)) for rows in orders)


def _no_states(sheet: Sheet, roles: Roles) -> ModelError:
    found = {*roles, "reward"} if "cost" in roles else {*roles}
    others = [ColumnOption(role) for role in ("action", "reward", "episode", "time") if role not in found]
    message = f"{sheet.place()}there is no column 'state' among {Labels(sheet.columns)}. Name it with "
    message += ColumnOption("state")
    if others:
        message += ", and any of these that the log has: " + Message(", ").join(others)
    message += ".\nFor a row per individual pass " + Option("wide", True) + ", and for paths such as a > b > c, "
    return ModelError(message + ColumnOption("path") + ".")


def _reward_or_cost(sheet: Sheet, request: Request, roles: Roles) -> str | None:
    """Which of "reward" and "cost" the log has. One that was named wins, and the other loses its role."""
    if "reward" in roles and "cost" in roles:
        if ("reward" in request.columns) == ("cost" in request.columns):
            message = f"{sheet.place()}a log has one reward or one cost. Choose with " + ColumnOption("reward")
            raise ModelError(message + " or " + ColumnOption("cost") + ".")
        del roles["cost" if "reward" in request.columns else "reward"]
    return next((role for role in ("reward", "cost") if role in roles), None)
