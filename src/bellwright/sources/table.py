"""A model from a table: a list of transitions, or from/to matrices."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from bellwright.model import Model, ModelError
from bellwright.model.errors import refuse
from bellwright.model.inputs import is_keyed
from bellwright.runtime.messages import ColumnOption, Option
from bellwright.sources.layouts.grouping import listed_model
from bellwright.sources.layouts.listing import Listing
from bellwright.sources.layouts.misspellings import misspellings
from bellwright.sources.layouts.names import ONCE, PER_TIME, ROLES, Named, earning_in
from bellwright.sources.layouts.recognize import read_grids
from bellwright.sources.layouts.regions import cut
from bellwright.sources.layouts.rewards import RewardRegion
from bellwright.sources.layouts.steps import refuse_other_clocks, stepwise_model
from bellwright.sources.layouts.timing import has_both_parts
from bellwright.sources.layouts.withdrawals import spread_over_others
from bellwright.tables import Account, open_grids
from bellwright.tables.account import several
from bellwright.tables.opening import check_dialect


def from_table(
    frame: Any,
    *,
    terminal: Any = (),
    start: Any = None,
    normalize: bool = False,
    spread: Any = None,
    state: str | None = None,
    action: str | None = None,
    next_state: str | None = None,
    probability: str | None = None,
    reward: str | list[str] | None = None,
    cost: str | list[str] | None = None,
    rate: str | None = None,
    duration: str | None = None,
    rates: bool | None = None,
    paid: Literal["once", "per time"] | None = None,
    step: str | None = None,
    first_step: float | None = None,
    step_size: float | None = None,
    reward_table: Any = None,
    cost_table: Any = None,
    ignore: Any = None,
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

    A column `rate` in place of `probability`, a generator, or a matrix titled "rates" makes a model in continuous
    time. A column `duration` beside the probabilities makes a semi-Markov one.

    - `terminal`: the states in which the process ends.
    - `start`: a state, or a dict of probabilities or head counts.
    - `normalize`: rescale rows that miss 1 by more than their rounding explains. Rows that look like rates, merged
      actions or a transposed matrix are refused even so.
    - `spread`: a state such as "NR" for those lost from sight. Its share of each row goes to the others in proportion.
    - `state`, `action`, `next_state`, `probability`, `rate`, `duration`, `reward`, `cost`: the name of that column, if
      it is not a common synonym. The last two may be lists.
    - `rates`: whether the numbers are rates in continuous time, where the table leaves that in doubt.
    - `paid`: with rates or durations, whether a reward is paid `"once"` for each transition or accrues `"per time"`,
      unless its heading says so, as "cost per hour" and "cost per failure" do.
    - `step`: the column of steps or ages, which makes a model as `by_step` does. One called `step`, `cycle`, `age`,
      `year` or the like is found by itself, and so are tables titled "Age 60". A row of a list that leaves it empty
      holds at every step.
    - `first_step`: the value of that column at step 0, by default its least.
    - `step_size`: by how much a step advances it, unless it counts up by 1. Rows then hold until the next value.
    - `reward_table`, `cost_table`: a further file or frame of rewards or costs by state, by action, by both or by
      transition; a dict or Series by state or by action; or a list of these.
    - `ignore`: what is no part of the model, or a list of such: a column, a worksheet, a table by its title, or a state
      of a matrix.
    - `sheet`: read only this worksheet, instead of all visible ones.
    - `skip_sheet`: like `ignore`, for a worksheet alone, where a column or a table has the same name.
    - `encoding`, `delimiter`, `decimal`: settle what a file leaves open, as with `"cp1251"`, `";"` and `","`.

    Raises `ModelError`, whose `problems` give the line, the cause and the way out for up to 100 faults.

    >>> from_table({"from": ["dry", "dry", "wet"], "to": ["dry", "wet", "dry"], "prob": ["2/3", "1/3", "100%"]})
    <Model: a chain of 2 states, 3 transitions>
    """
    columns = {"state": state, "action": action, "next_state": next_state, "probability": probability, "step": step}
    amounts = {"reward": reward, "cost": cost, "reward_table": reward_table, "cost_table": cost_table}
    dialect = {"encoding": encoding, "delimiter": delimiter, "decimal": decimal}
    left_out = {"ignore": ignore, "sheet": sheet, "skip_sheet": skip_sheet}
    if rate is not None and (probability is not None or rates is False):
        raise ModelError(ColumnOption("rate") + " names a column of rates, which takes the place of probabilities.")
    if paid not in (None, ONCE, PER_TIME):
        raise ModelError(Option("paid") + f' must be "{ONCE}" or "{PER_TIME}", not {paid!r}.')
    times = {"duration": duration} | ({"rates": rates} if rate is None else {"rates": True, "probability": rate})
    rowless = terminal if spread is None else [*several(terminal), *several(spread)]
    listing = read_listing(frame, terminal=rowless, **columns | times, **amounts, **left_out, **dialect)
    if spread is not None:
        listing = spread_over_others(listing, spread, terminal)
    if paid is not None and not listing.is_timed:
        raise ModelError(f"{listing.place()}there are no rates or durations, so " + Option("paid") + " has no use.")
    if listing.steps is not None:
        build = partial(listed_model, terminal=terminal, start=start, normalize=normalize)
        model = stepwise_model(listing, build, terminal, first_step, step_size)
        if step is None:
            refuse_other_clocks(listing, model)
        return model
    if step is not None or first_step is not None or step_size is not None:
        raise ModelError(
            f"{listing.origin or 'the table'} has no column of steps. Name one with " + ColumnOption("step") + "."
        )
    return listed_model(listing, terminal, start, normalize, paid)


def read_listing(source: Any, **options: Any) -> Listing:
    """The transitions of a table as they are written, such as its raw counts. The caller reports its `problems`.

    The options are those of `from_table`, but for `start`, `normalize`, `spread`, `rate`, `paid` and those of steps.
    """
    columns = {role: options.pop(role, None) for role in (*ROLES, "reward", "cost", "duration", "rates")}
    named = Named(**columns, step=options.pop("step", False), terminal=several(options.pop("terminal", None)))
    account, skipped = Account(options.pop("ignore", None)), several(options.pop("skip_sheet", None))
    shared = {"account": account, "encoding": options.get("encoding"), "decimal": options.get("decimal")}
    rewards = [
        region
        for kind in ("reward", "cost")
        for table in _each(options.pop(f"{kind}_table", None))
        for region in _reward_regions(table, kind, **shared)
    ]
    hints, numbers = named.hints(), named.numbers()
    grids = open_grids(source, hints=hints, numbers=numbers, skipped=skipped, account=account, **options)
    listing = read_grids(grids, named, rewards)
    account.check_ignored(grids[0].place())
    refuse(misspellings(listing))
    # Steps that all take 1 are what a model has anyway.
    is_unasked = named.duration is None and not has_both_parts(listing)
    if listing.durations is not None and is_unasked and (listing.durations == 1).all():
        listing.durations = None
    left_out = account.notes()
    if listing.unread and not listing.rewards:
        remedy = (
            " Name a column of rewards with " + ColumnOption("reward") + ", or of costs with " + ColumnOption("cost")
        )
        left_out = tuple(note + remedy + "." for note in left_out)
    read = [*grids, *(each.region.body for each in rewards)]
    check_dialect(read, options)
    listing.notes = (*dict.fromkeys(note for grid in read for note in grid.notes), *listing.notes, *left_out)
    return listing


def _each(tables: Any) -> list[Any]:
    """None, one table or several as a list. Dicts with the same keys are the rows of one table."""
    if not isinstance(tables, list | tuple):
        return [] if tables is None else [tables]
    are_rows = len(tables) > 1 and all(isinstance(row, Mapping) and row.keys() == tables[0].keys() for row in tables)
    return [tables] if are_rows else list(tables)


def _reward_regions(source: Any, kind: str, **options: Any) -> list[RewardRegion]:
    """The cells of a table of rewards. Of several worksheets, those count that say what they hold."""
    if is_keyed(source) and not any(_is_column(cells) for _, cells in source.items()):
        source = {"": list(source.keys()), kind: [number for _, number in source.items()]}
    named = Named()
    grids = open_grids(source, hints=named.hints(), **options)
    if len(grids) > 1:
        earning = [grid for grid in grids if any(map(earning_in, [grid.name, *chain(*grid.head)]))]
        if not earning:
            raise ModelError(f"{Path(source).name} has several sheets. Call the one with the {kind}s '{kind}s'.")
        for grid in (grid for grid in grids if grid not in earning):
            grid.account.leave_table(grid.origin)
        grids = earning
    stem = Path(source).stem if isinstance(source, str | os.PathLike) else ""
    grids = grids if len(grids) > 1 else [replace(grids[0], name=stem)]
    return [RewardRegion(region, kind) for grid in grids for region in cut(grid, named)]


def _is_column(cells: Any) -> bool:
    return hasattr(cells, "__len__") and not isinstance(cells, str)
