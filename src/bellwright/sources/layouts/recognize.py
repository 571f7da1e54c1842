"""Telling what the regions of a source hold, and reading them as one listing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from bellwright.model import Labels, ModelError
from bellwright.runtime.messages import ColumnOption, Message, Option
from bellwright.sources.layouts import names
from bellwright.sources.layouts.listing import Listing, joined
from bellwright.sources.layouts.matrix import Matrix, matrix_in, read_matrix
from bellwright.sources.layouts.names import Named, earning_in, title_in
from bellwright.sources.layouts.regions import Region, cut, folded
from bellwright.sources.layouts.rewards import RewardRegion, TableLocation, add_rewards
from bellwright.sources.layouts.steps import steps_among, with_actions_as_steps
from bellwright.sources.layouts.transitions import read_list
from bellwright.tables import Sheet
from bellwright.tables.cells import Column, code_labels, filled
from bellwright.tables.grid import Grid
from bellwright.tables.sheet import header_row
from bellwright.tables.spelling import key


class NoProbabilitiesError(ModelError):
    """A table has no probabilities or counts, so it may be a log rather than a model."""


@np.errstate(over="ignore", invalid="ignore")  # what is not finite is refused by name
def read_grids(grids: list[Grid], named: Named, rewards: Iterable[RewardRegion] = ()) -> Listing:
    """The transitions in these grids, with the rewards from any table that stands among them or in `rewards`."""
    lists, squares, others = _classified([region for grid in grids for region in cut(grid, named)], named)
    matrices = _transitions_among(squares, has_list=bool(lists))
    if not lists and not matrices:
        raise _not_a_model(grids[0], named)
    others += [square.region for square in squares if square not in matrices]
    others.sort(key=lambda region: [grid.origin for grid in grids].index(region.body.origin))

    regions, parts = [*lists, *(matrix.region for matrix in matrices)], []
    for region in lists:
        parts.append(
            read_list(Sheet.of(region.body, region.heading[-1], region.heading_lines), named, region.heading[:-1])
        )
    for matrix in matrices:
        parts.append(read_matrix(matrix, named, has_siblings=len(regions) > 1))
    timetable = None
    if len(parts) > 1:
        titles = _titles(lists, [_title(region.heading[:-1]) for region in lists], [""] * len(lists))
        listing = _by_action(parts, titles + _matrix_titles(matrices), is_mixed=bool(lists and matrices))
        if named.step is False or listing.steps is not None or not (timetable := steps_among(listing.actions)):
            listing.notes += (f"Each table in {listing.origin} was read as an action: {listing.actions}.",)
        locations = [TableLocation(region.body.name, region.first_line) for region in regions]
    else:
        listing, locations = parts[0], []
        regions[0].leave_heading(but=len(lists[0].heading) - 1 if lists else matrices[0].header_row)
    add_rewards(listing, [*map(RewardRegion, others), *rewards], locations)
    return listing if timetable is None else with_actions_as_steps(listing, *timetable)


def _classified(regions: list[Region], named: Named) -> tuple[list[Region], list[Matrix], list[Region]]:
    """The lists of transitions, the matrices and the rest."""
    lists, matrices, others = list[Region](), list[Matrix](), list[Region]()
    above = None
    for region in regions:
        if region.heading and named.heads_list(region.heading[-1]):
            lists.append(region)
        elif matrix := matrix_in(region, above):
            matrix, tail = matrix.with_tail_apart()
            above = matrix if matrix.header_row < len(region.heading) else above
            matrices.append(matrix)
            others += tail
        else:
            others.append(region)
    # Any small table of numbers may be square, so one that lacks labels has to have the states of the others.
    known = [matrix for matrix in matrices if matrix.is_labelled] or ([] if lists else matrices[:1])
    states = {folded(name) for matrix in known for name in matrix.sheet.header}
    strays = [
        matrix
        for matrix in matrices
        if matrix not in known
        if {*map(folded, filled(matrix.sheet.header))} - states or (matrix.labels is not None and known[0].is_labelled)
    ]
    return lists, [m for m in matrices if m not in strays], others + [matrix.region for matrix in strays]


def _transitions_among(matrices: list[Matrix], has_list: bool) -> list[Matrix]:
    """The matrices that hold transitions and not rewards."""
    if len(matrices) + has_list < 2:
        return matrices
    squares = [matrix for matrix in matrices if not _plainly_earns(matrix.title, matrix.corner)]
    # A worksheet called "Costs" may hold the whole model.
    squares = [m for m in squares if not _plainly_earns(m.sheet.grid.name)] or ([] if has_list else squares)
    # An action may be called "cut costs", and a table "costs of moving", so the numbers have a say.
    titles = _matrix_titles(squares)
    doubtful = [
        matrix
        for matrix, title in zip(squares, titles, strict=True)
        if any(len(key(text)) > 1 and earning_in(text) for text in (title, matrix.title)) and not matrix.has_shares()
    ]
    others = [matrix for matrix in squares if matrix not in doubtful]
    if not doubtful or has_list or any(matrix.has_shares() for matrix in others):
        return others or ([] if has_list else matrices[:1])
    for matrix, title in zip(squares, titles, strict=True):
        if len(squares) > 1 and matrix in doubtful and earning_in(title):
            raise ModelError(
                f"{matrix.sheet.place(0)}the table {title!r} may hold rewards, or the counts of an action.\n"
                "Call it just 'rewards' or 'costs', or else rename the action."
            )
    return squares


def _plainly_earns(*titles: str) -> bool:
    earnings = [(title, earning_in(title)) for title in titles if len(key(title)) > 1]
    return any(earning and (earning.name != title or key(title) in names.EARNING_WORDS) for title, earning in earnings)


def _title(rows: Sequence[Any]) -> str:
    return next(filter(None, map(title_in, reversed(rows))), "")


def _matrix_titles(matrices: list[Matrix]) -> list[str]:
    return _titles([m.region for m in matrices], [m.title for m in matrices], [m.corner for m in matrices])


def _titles(regions: list[Region], lines: list[str], corners: list[str]) -> list[str]:
    """What each table is called: after its worksheet if it is alone there, or else its corner or the line above."""
    neighbours = defaultdict(list)
    for i, region in enumerate(regions):
        neighbours[region.body.name].append(i)
    titles = []
    for worksheet, own in neighbours.items():
        has_corners = len({corners[i] for i in own} - {""}) == len(own)
        titles += [worksheet] if len(own) == 1 else [(corners if has_corners else lines)[i] for i in own]
    return titles


def _by_action(parts: Sequence[Listing], titles: list[Any], is_mixed: bool) -> Listing:
    origin = parts[0].origin.split(", sheet ")[0]
    if is_mixed or any(map(_is_whole, parts)):
        raise ModelError(
            f"{origin} holds several models: {Labels(dict.fromkeys(titles))}. Choose a sheet with "
            + Option("sheet")
            + ", or leave out a sheet or a table by its title with "
            + Option("ignore")
            + "."
        )
    (codes,), actions = code_labels([Column(titles)], "action", are_typed=True)
    if len(actions) < len(codes):
        raise ModelError(
            f"{origin} has {len(parts)} tables of transitions, but not each has a name of its own.\n"
            "Put its action alone on the line above it, or in its top left cell. "
            "A table beside it needs a column of labels of its own, after an empty column."
        )
    return joined(parts, list(actions), origin)


def _is_whole(part: Listing) -> bool:
    """Whether a table says more than the transitions of one action."""
    declared = (part.ends, part.terminal, part.start, part.discount)
    return bool(len(part.actions) or part.sets or any(each is not None for each in declared))


def _not_a_model(grid: Grid, named: Named) -> ModelError:
    sheet = Sheet.below(grid, header_row(grid, named.hints()))
    missing = [role for role in names.NEEDED if named.find(sheet, role) is None]
    rates = [name for name in sheet.columns if names.time_in_title(name) == "rate" or names.time_in(name) == "rate"]
    if rates and "probability" in missing and len(missing) < len(names.NEEDED):
        given = [ColumnOption("rate", rates[0]) if role == "probability" else ColumnOption(role) for role in missing]
        return ModelError(
            f"{sheet.place()}if {rates[0]!r} holds rates in continuous time, name the columns with "
            + Message(", ").join(given) + ".\nIf it is the share that moves in one step, head it 'probability', and "
            "give each state its chance of staying."
        )  # fmt: skip
    if not missing:
        return ModelError(f"{sheet.place()}the header of these transitions needs an empty row above it.")
    message = (
        f"{sheet.place()}there is no column {' or '.join(map(repr, missing))} among {Labels(sheet.columns)}, "
        "and this is not a from/to matrix, whose header repeats the labels of its rows.\n"
        "Add a header or rename the columns, or name them with " + Message(", ").join(map(ColumnOption, missing)) + "."
    )
    if "probability" in missing:
        remedy = " If this is a log of what happened, use `bellwright recommend` (read_log)."
        return NoProbabilitiesError(message + remedy)
    return ModelError(message)
