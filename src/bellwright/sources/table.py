"""A model from a table: a list of transitions, or from/to matrices."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from bellwright.model import Model, ModelError
from bellwright.sources.layouts.grouping import listed_model
from bellwright.sources.layouts.listing import Listing
from bellwright.sources.layouts.names import Named, earning_in, several
from bellwright.sources.layouts.recognize import read_grids
from bellwright.sources.layouts.regions import side_by_side
from bellwright.sources.layouts.rewards import Rest
from bellwright.tables import open_grids


def from_table(
    frame: Any,
    *,
    terminal: Any = (),
    start: Any = None,
    normalize: bool = False,
    state: str | None = None,
    action: str | None = None,
    next_state: str | None = None,
    probability: str | None = None,
    reward: str | list[str] | None = None,
    cost: str | list[str] | None = None,
    reward_table: Any = None,
    cost_table: Any = None,
    sheet: str | None = None,
    skip_sheet: str | list[str] | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
) -> Model:
    """A model from a table: a pandas or polars frame, a dict of columns, or a CSV, TSV, Excel or Parquet file.

    `frame` lists transitions in the columns `state`, `action`, `next_state`, `probability` (or `count`) and `reward`
    or `cost`. Or it is a from/to matrix of probabilities, percentages or counts, with a block or a worksheet for each
    action. Rewards and costs may also stand in tables of their own, on another worksheet or set apart by an empty row
    or column. Each column or table of them becomes one of `model.rewards`, except that a table of costs by state and
    one by action add up. `model.notes` says what was assumed or not read.

    - `terminal`: the states in which the process ends.
    - `start`: a state, or a dict of probabilities.
    - `normalize`: rescale rows that miss 1 by more than their rounding explains.
    - `state`, `action`, `next_state`, `probability`, `reward`, `cost`: the name of that column, if it is not a common
      synonym. The last two may be lists.
    - `reward_table`, `cost_table`: a further file or frame of rewards or costs by state, by action, by both or by
      transition; a dict or Series by state or by action; or a list of these.
    - `sheet`: read only this worksheet, instead of all visible ones.
    - `skip_sheet`: a worksheet that is no part of the model, or a list of them.
    - `encoding`, `delimiter`, `decimal`: settle what a file leaves open, as with `"cp1251"`, `";"` and `","`.

    Raises `ModelError`, whose `problems` give the line, the cause and the way out for up to 100 faults.

    >>> from_table({"from": ["dry", "dry", "wet"], "to": ["dry", "wet", "dry"], "prob": ["2/3", "1/3", "100%"]})
    <Model: a chain of 2 states, 3 transitions>
    """
    named = Named(state, action, next_state, probability, reward, cost)
    rests = [
        rest
        for title, tables in (("reward", reward_table), ("cost", cost_table))
        for table in _each(tables)
        for rest in _rests(table, title, encoding=encoding, decimal=decimal)
    ]
    dialect = {"encoding": encoding, "delimiter": delimiter, "decimal": decimal}
    listing = read_listing(frame, named, rests, sheet=sheet, skipped=several(skip_sheet), **dialect)
    return listed_model(listing, terminal, start, normalize)


def read_listing(source: Any, named: Named | None = None, rewards: Iterable[Rest] = (), **options: Any) -> Listing:
    """The transitions of a table as they are written, such as its raw counts. The caller reports its `problems`."""
    named = named or Named()
    return read_grids(open_grids(source, hints=named.hints(), numbers=named.numbers(), **options), named, rewards)


def _each(tables: Any) -> list[Any]:
    """None, one table or several as a list. Dicts with the same keys are the rows of one table."""
    if not isinstance(tables, list | tuple):
        return [] if tables is None else [tables]
    are_rows = len(tables) > 1 and all(isinstance(row, Mapping) and row.keys() == tables[0].keys() for row in tables)
    return [tables] if are_rows else list(tables)


def _rests(source: Any, title: str, **options: Any) -> list[Rest]:
    """The cells of a table of rewards. Of several worksheets, those count that say what they hold."""
    is_series = hasattr(source, "iloc") and source.ndim == 1
    if is_series or (isinstance(source, Mapping) and not any(map(_is_column, source.values()))):
        source = {"": list(source.keys()), title: [number for _, number in source.items()]}
    named = Named()
    grids = open_grids(source, hints=named.hints(), **options)
    if len(grids) > 1:
        grids = [grid for grid in grids if any(map(earning_in, [grid.name, *chain(*grid.head)]))]
        if not grids:
            raise ModelError(f"{Path(source).name} has several sheets. Call the one with the {title}s '{title}s'.")
    stem = Path(source).stem if isinstance(source, str | os.PathLike) else ""
    return [
        Rest(replace(part, name=part.name if len(grids) > 1 else stem), title)
        for grid in grids
        for part in side_by_side(grid, named)
    ]


def _is_column(cells: Any) -> bool:
    return hasattr(cells, "__len__") and not isinstance(cells, str)
