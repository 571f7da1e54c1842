"""Models as CSV, TSV, Excel and Parquet tables."""

from __future__ import annotations

from typing import Any

import numpy as np

from bellwright.model import Model, ModelError, Reward, Rows
from bellwright.model.objectives import LIKELY_RATE
from bellwright.model.timed import TimedModel
from bellwright.runtime.arrays import Index, Mask, Vector, owners
from bellwright.runtime.files import PathLike
from bellwright.sources.layouts import names
from bellwright.sources.layouts.timing import may_be_shares
from bellwright.sources.table import from_table
from bellwright.tables import Coded, write_sheet
from bellwright.tables.spelling import tidy

MOST_ROWS = 200_000_000  # shared rows are written out, so a model that fits in memory may not fit as a table

read_table = from_table


def write_table(model: Model, path: PathLike) -> None:
    """Write a row for each transition, with further columns for whatever else the model has."""
    write_sheet(columns_of(model, path), path)


def columns_of(model: Model, path: PathLike) -> dict[str, Any]:
    """The columns of a model's table."""
    dynamics = model.transitions
    if (count := dynamics.n_transitions) > MOST_ROWS:
        raise ModelError(f"{path}: this would be {count:,} rows, past the limit of {MOST_ROWS:,}. Write .npz instead.")
    rows = dynamics.pair_rows()
    pair = owners(rows.offsets)
    state = dynamics.pair_state[pair]
    # A terminal state has one row, which says only that.
    rests = model.terminal[state]
    columns: dict[str, Any] = {"state": Coded(state, model.states)}
    if (model.pair_action >= 0).any():
        columns["action"] = Coded(model.pair_action[pair], model.actions)
    columns["next_state"] = Coded(np.where(rests, -1, rows.successors), model.states)
    numbers = _weights(model, rows, pair, rows.successors == state)
    for name, reward in model.rewards.items():
        kind = "cost" if reward.is_cost else "reward"
        heading = kind if name == kind else _prefixed(f"{kind}:", name, path)
        numbers |= {heading: reward.of_outcomes(rows)} if model.time == "steps" else _parts(heading, reward, rows, pair)
    columns |= {heading: np.where(rests, np.nan, column) for heading, column in numbers.items()}

    first_rows = rows.offsets[dynamics.first_pair[:-1]]
    if model.terminal.any():
        columns[names.ENDS[0]] = _flags(model.terminal, first_rows, count)
    if model.start is not None:
        columns[names.START[0]] = np.full(count, np.nan)
        columns[names.START[0]][first_rows[model.start > 0]] = model.start[model.start > 0]
    for name, members in model.sets.items():
        columns[_prefixed(names.SET_PREFIX, name, path)] = _flags(members, first_rows, count)
    if model.discount is not None:
        heading = "discount_factor" if model.discount < LIKELY_RATE else "discount"
        columns[heading] = np.append(model.discount, np.full(count - 1, np.nan))
    return columns


def _weights(model: Model, rows: Rows, pair: Index, is_own: Mask) -> dict[str, Vector]:
    if isinstance(model, TimedModel) and model.rates is not None:
        return {"intensity" if may_be_shares(pair, is_own, model.rates) else "rate": model.rates}
    if isinstance(model, TimedModel) and model.durations is not None:
        return {"probability": rows.probabilities, "duration": model.durations}
    return {"probability": rows.probabilities}


def _parts(heading: str, reward: Reward, rows: Rows, pair: Index) -> dict[str, Vector]:
    """What accrues and what is paid once, under headings that say so."""
    once = reward.of_outcomes(rows)
    parts = {} if reward.per_time is None else {f"{heading} {names.PER_TIME}": reward.per_time[pair]}
    return parts | {f"{heading} {names.ONCE}": once} if once.any() or not parts else parts


def _prefixed(prefix: str, name: str, path: PathLike) -> str:
    if tidy(name) != name:
        raise ModelError(f"{path}: a column's name cannot keep the spaces or loose accents of {name!r}. Write .npz.")
    return prefix + name


def _flags(members: Mask, first_rows: Index, count: int) -> Coded:
    codes = np.full(count, -1, np.int8)
    codes[first_rows[members]] = 0
    return Coded(codes, ["yes"])
