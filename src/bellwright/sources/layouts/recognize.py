"""Telling what the sheets and blocks of a source are, and reading them as one listing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from bellwright.model import Labels, ModelError
from bellwright.runtime.messages import ColumnOption, Message, Option
from bellwright.sources.layouts import names
from bellwright.sources.layouts.blocks import Block, find_blocks
from bellwright.sources.layouts.grouping import NEAR
from bellwright.sources.layouts.listing import Listing, joined
from bellwright.sources.layouts.matrix import read_matrix
from bellwright.sources.layouts.names import Named, earning_in
from bellwright.sources.layouts.regions import end_of_list, side_by_side
from bellwright.sources.layouts.rewards import Home, Rest, add_rewards
from bellwright.sources.layouts.transitions import read_list
from bellwright.tables import Sheet, match_labels
from bellwright.tables.cells import Column, code_labels
from bellwright.tables.grid import HEAD_ROWS, Grid
from bellwright.tables.sheet import header_row, is_total
from bellwright.tables.spelling import key


class NoProbabilitiesError(ModelError):
    """A table has no probabilities or counts, so it may be a log rather than a model."""


def read_grids(grids: list[Grid], named: Named, rewards: Iterable[Rest] = ()) -> Listing:
    """The transitions in these grids, with the rewards from any table that stands among them or in `rewards`."""
    lists: list[Sheet] = []
    blocks: dict[Grid, list[Block]] = {}
    rests: list[Grid] = []
    for grid in (part for whole in grids for part in side_by_side(whole, named)):
        row = header_row(grid, named.hints())
        if named.roles_in(grid.head[row] if row >= 0 else grid.header or ()) >= names.NEEDED.keys():
            end = end_of_list(grid, row)
            lists.append(Sheet.below(grid.take(slice(end)), row))
            rests += _outside(grid, [range(max(row, 0), end)])
        else:
            blocks[grid] = find_blocks(grid)
    matrices = _matrices([block for found in blocks.values() for block in found], has_list=bool(lists))
    if not lists and not matrices:
        raise _not_a_model(grids[0], named)
    for grid, found in blocks.items():
        rests += _outside(grid, [block.rows for block in found if block in matrices])

    parts = [read_list(sheet, named) for sheet in lists]
    parts += [read_matrix(block, named, has_siblings=len(matrices) > 1) for block in matrices]
    listing, homes = parts[0], []
    if len(parts) > 1:
        titles = [sheet.grid.name for sheet in lists] + _titles(matrices)
        listing = _by_action(parts, titles, is_mixed=bool(lists and matrices))
        sheets = lists + [block.sheet for block in matrices]
        homes = [Home(sheet.grid.name, sheet.grid.row_numbers[0]) for sheet in sheets]
    add_rewards(listing, [*map(Rest, rests), *rewards], homes)
    return listing


def _outside(grid: Grid, tables: list[range]) -> list[Grid]:
    """The stretches of rows above, between and below these."""
    starts, stops = [0, *(rows.stop for rows in tables)], [*(rows.start for rows in tables), len(grid)]
    return [grid.take(slice(start, stop)) for start, stop in zip(starts, stops, strict=True) if start < stop]


def _matrices(blocks: list[Block], has_list: bool) -> list[Block]:
    """The blocks that hold transitions and not rewards."""
    if len(blocks) + has_list < 2:
        return blocks
    squares = [block for block in blocks if _is_square(block) and not _plainly_earns(block.title, block.corner)]
    # A worksheet called "Costs" may hold the whole model.
    squares = [block for block in squares if not _plainly_earns(block.sheet.grid.name)] or ([] if has_list else squares)
    # An action may be called "cut costs", and a table "costs of moving", so the numbers have a say.
    titles = _titles(squares)
    doubtful = [
        block
        for block, title in zip(squares, titles, strict=True)
        if any(len(key(text)) > 1 and earning_in(text) for text in (title, block.title)) and not _has_shares(block)
    ]
    others = [block for block in squares if block not in doubtful]
    if not doubtful or has_list or any(map(_has_shares, others)):
        return others or ([] if has_list else list(filter(_is_square, blocks))[:1])
    for block, title in zip(squares, titles, strict=True):
        if len(squares) > 1 and block in doubtful and earning_in(title):
            raise ModelError(
                f"{block.sheet.place(0)}the table {title!r} may hold rewards, or the counts of an action.\n"
                "Call it just 'rewards' or 'costs', or else rename the action."
            )
    return squares


def _plainly_earns(*titles: str) -> bool:
    earnings = [(title, earning_in(title)) for title in titles if len(key(title)) > 1]
    return any(earning and (earning.name != title or key(title) in names.EARNING_WORDS) for title, earning in earnings)


def _is_square(block: Block) -> bool:
    """Whether the header repeats labels of the rows."""
    if block.labels is None:
        return True
    down = Labels(block.sheet.values(block.labels))
    return bool((match_labels(down, block.sheet.header[block.labels + 1 :]) >= 0).any())


def _has_shares(block: Block) -> bool:
    """Whether most rows sum to 1 or to 100."""
    sheet = block.sheet.take(slice(HEAD_ROWS))
    across = [
        i for i, name in enumerate(sheet.columns) if i != block.labels and not (is_total(name) or earning_in(name))
    ]
    with np.errstate(all="ignore"):
        sums = np.nansum([np.zeros(len(sheet)), *(sheet.parse(i).numbers for i in across)], axis=0)
    return bool(2 * np.isclose(sums[:, None], [1, 100], NEAR, 0).sum() > np.count_nonzero(sums))


def _titles(matrices: list[Block]) -> list[str]:
    """What each matrix is called: after its worksheet if it is alone there, or else its corner or the line above."""
    neighbours = defaultdict(list)
    for block in matrices:
        neighbours[block.sheet.grid.name].append(block)
    titles = []
    for worksheet, own in neighbours.items():
        corners = [block.corner for block in own]
        has_corners = len(set(corners) - {""}) == len(own)
        titles += [worksheet] if len(own) == 1 else corners if has_corners else [block.title for block in own]
    return titles


def _by_action(parts: Sequence[Listing], titles: list[Any], is_mixed: bool) -> Listing:
    origin = parts[0].origin.split(", sheet ")[0]
    if is_mixed or any(map(_is_whole, parts)):
        sheets = Labels(dict.fromkeys(titles))
        raise ModelError(f"{origin} holds several models: {sheets}. Choose a sheet with " + Option("sheet") + ".")
    (codes,), actions = code_labels([Column(titles)], "action", are_typed=True)
    if len(actions) < len(codes):
        raise ModelError(
            f"{origin} has {len(parts)} matrices, but not each has a name of its own.\n"
            "Put its action alone on the line above it, or in its top left cell. "
            "A table beside it needs a column of labels of its own, after an empty column."
        )
    listing = joined(parts, list(actions), origin)
    listing.notes += (f"Each table in {origin} was read as an action: {actions}.",)
    return listing


def _is_whole(part: Listing) -> bool:
    """Whether a table says more than the transitions of one action."""
    declared = (part.ends, part.terminal, part.start, part.discount)
    return bool(len(part.actions) or part.sets or any(each is not None for each in declared))


def _not_a_model(grid: Grid, named: Named) -> ModelError:
    sheet = Sheet.below(grid, header_row(grid, named.hints()))
    missing = [role for role, synonyms in names.NEEDED.items() if sheet.find(synonyms, getattr(named, role)) is None]
    options = Message(", ").join(map(ColumnOption, missing))
    may_be_log = "probability" in missing
    return (NoProbabilitiesError if may_be_log else ModelError)(
        f"{sheet.place()}there is no column {' or '.join(map(repr, missing))} among {Labels(sheet.columns)}, "
        "and this is not a from/to matrix, whose header repeats the labels of its rows.\n"
        "Add a header or rename the columns, or name them with "
        + options
        + "."
        + " If this is a log of what happened, use `bellwright recommend` (read_log)." * may_be_log
    )
