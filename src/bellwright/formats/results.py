"""Saving policies and solutions, and reading them again."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bellwright.formats.document import Document
from bellwright.formats.json_text import read_json, write_json
from bellwright.formats.policies import HINTS, lists_decisions, policy_columns, policy_in
from bellwright.model import Labels, Model, ModelError, Policy, Schedule
from bellwright.runtime.files import PathLike
from bellwright.tables import Coded, Sheet, open_sheet, write_sheet
from bellwright.tables.frames import read_frame

if TYPE_CHECKING:
    from bellwright.solvers import Solution


def read_policy(
    path: Any,
    model: Model,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
) -> Policy:
    """The `Policy` for `model` that a table or a JSON file holds, whether typed or saved by Bellwright.

    `path` is a CSV, TSV, Excel, Parquet or JSON file, or a frame. A table has the columns `state` and `action`, and
    `probability` if the policy is random; or `state` and a column of probabilities for each action. States with only
    one action may be left out. With a column `step`, from 0 to the last, the result is a `Schedule`, in which a state
    keeps its decision until a later step lists it again. JSON is a saved policy or solution, or maps each state to an
    action or to the probabilities of its actions. Labels are matched by their spelling, so `(0, 1)` finds a tuple.
    Two columns, of states and of named actions, may have any headings, and are found among a workbook's sheets.
    The policy's `notes` list the columns, rows and sheets that were not read.

    `sheet`, `encoding`, `delimiter` and `decimal` are as in `from_table`. Raises `ModelError`, with the line, for an
    unknown state or action, a state without a decision, or probabilities that do not sum to 1.
    """
    if _is_json(path):
        return _policy_in_json(read_json(path), model)
    options = {"sheet": sheet, "encoding": encoding, "delimiter": delimiter, "decimal": decimal}
    table = open_sheet(path, hints=HINTS, labels=model.actions[:100], prefer=partial(lists_decisions, model), **options)
    policy = policy_in(table, model)
    return replace(policy, notes=table.notes) if table.notes else policy


def write_policy(policy: Policy, path: PathLike) -> None:
    """Save a policy or a `Schedule` for `read_policy`, as `.csv`, `.tsv`, `.txt`, `.xlsx`, `.parquet` or `.json`.

    The columns are `state` and `action`, and `probability` if the policy is random. A schedule also has `step`: it
    lists all states at step 0, and after that those that change. The file at `path` is replaced whole or not at all.
    Raises `ModelError` for another extension, for more rows than Excel has, or for two labels with one spelling.
    """
    if not isinstance(policy, Policy):
        raise ModelError(
            f"write_policy takes a Policy, not a {type(policy).__name__}. "
            "Pass solution.policy, or Policy.of(model, ...)."
        )
    if _is_json(path):
        write_json({"policy_table": _policy_table(policy)}, path)
    else:
        write_sheet(policy_columns(policy), path)


def write_solution(solution: Solution, path: PathLike) -> None:
    """Save a solution as `.json`, or its table as `.csv`, `.tsv`, `.txt`, `.xlsx` or `.parquet`.

    JSON keeps all but the trace, and `read_solution` reads it. A table is `solution.table()`, for people and for
    `read_policy`: it has a row for each action of a stochastic policy, and only the first step of a schedule. The file
    at `path` is replaced whole or not at all. Raises `ModelError` as `write_policy` does.
    """
    from bellwright.formats.solutions import encode_solution

    if isinstance(solution, Sequence):
        raise TypeError(f"one Solution is needed, not a {type(solution).__name__}. Save result[draw], or its table().")
    model, policy = solution.model, solution.policy
    if _is_json(path):
        fields = {"states": model.states, "policy": policy.actions} | encode_solution(solution)
        is_plain = policy.weights is None and not isinstance(policy, Schedule)
        write_json(fields if is_plain else fields | {"policy_table": _policy_table(policy)}, path)
        return
    frame, first = solution.table(), policy_columns(Policy(model, policy.choice, policy.weights))
    if policy.weights is not None:
        frame = frame.drop(columns=["runner_up", "loss"], errors="ignore").iloc[first["state"].codes]
    columns = {name: first.get(name, column) for name, column in frame.items()}
    if "action" in columns and isinstance(policy, Schedule):
        columns["step"] = np.zeros(len(frame), np.int64)  # so that it cannot pass for the whole schedule
    write_sheet(columns, path)


def read_solution(path: PathLike, model: Model) -> Solution:
    """The `Solution` of `model` that `write_solution` saved at `path` as JSON.

    Its bounds hold for one model, so one with other numbers or labels is refused with a `ModelError`. So is a table, a
    damaged file, and a worst case, best case, soft solution or one within budgets, whose policy `read_policy` reads.
    """
    from bellwright.formats.solutions import decode_solution

    if not _is_json(path):
        raise ModelError(
            f"{path}: only a .json file holds a whole solution. For the policy in a table, use read_policy."
        )
    document = read_json(path)
    return decode_solution(document, model, lambda: _policy_in_json(document, model))


def _is_json(path: Any) -> bool:
    return isinstance(path, str | os.PathLike) and Path(path).suffix.lower() == ".json"


def _policy_table(policy: Policy) -> dict[str, Any]:
    return {
        name: Labels(column.values).take(column.codes) if isinstance(column, Coded) else column
        for name, column in policy_columns(policy).items()
    }


def _policy_in_json(document: Document, model: Model) -> Policy:
    fields = document.fields
    if "policy_table" in fields:
        table = document.part("policy_table")
        columns = {name: table.get(name, list) for name in table.fields}
    elif isinstance(fields.get("states"), list) and isinstance(fields.get("policy"), list):
        columns = {"state": fields["states"], "action": fields["policy"]}
    else:
        spreads = {state: d.items() if isinstance(d, dict) else [(d, 1)] for state, d in fields.items()}
        rows = [(state, action, weight) for state, spread in spreads.items() for action, weight in spread]
        columns = dict(zip(("state", "action", "probability"), map(list, zip(*rows, strict=True)), strict=False))
    if not any(columns.values()):
        raise ModelError(f"{document.place} holds no policy.")
    return policy_in(Sheet.below(read_frame(columns, document.place), -1), model)
