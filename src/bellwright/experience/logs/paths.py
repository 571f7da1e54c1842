"""A column of paths such as "a > b > c", cut into their steps."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from bellwright.model import Labels
from bellwright.model.errors import refuse
from bellwright.model.spelling import spell
from bellwright.runtime.arrays import Index, positions
from bellwright.tables import Sheet
from bellwright.tables.cells import Column, code_labels
from bellwright.tables.spelling import label_in

GLANCED_PATHS = 2000  # a plain ">" among so many settles which arrow is used
ARROWS = ("→", "-->", "->", "=>", ">>")


class Paths(NamedTuple):
    lengths: Index
    codes: Index  # of all steps, one path after another, with -1 for a blank
    labels: Labels


def paths_in(sheet: Sheet, column: str, kind: str, separator: str | None = None) -> Paths:
    """The labels are texts, and go by first appearance. A cell of a frame may be a list."""
    if not sheet.grid.delimiter and sheet.grid.is_typed:
        sheet.labels(column, kind="path")  # which refuses a worksheet's faulty formulas
    cells = sheet.grid.cells[sheet.columns.index(column)]
    refuse(sheet.fault(row, column, None) for row in positions(cells.blanks()))
    arrow = separator or _arrow(cells.take(slice(GLANCED_PATHS)))
    arrow = arrow if separator or arrow == ">" else _arrow(cells)
    lengths, pieces = cells.split(arrow)
    (codes,), found = code_labels([pieces], kind, are_typed=False)
    if not separator and any("→" in spell(piece) for piece in found):
        lengths, pieces = Column([spell(cell).replace("→", arrow) for cell in cells.values()]).split(arrow)
        (codes,), found = code_labels([pieces], kind, are_typed=False)
    refuse(sheet.fault(row, column, None) for row in positions(lengths == 0))
    names = list(map(label_in, found))
    position: dict[Any, int] = {name: i for i, name in enumerate(dict.fromkeys(filter(None, names)))}
    table = np.array([*(position.get(name, -1) for name in names), -1], np.int32)
    return Paths(lengths, table.take(codes), Labels(position, kind))


def _arrow(cells: Column) -> str:
    whole = "\n".join(map(spell, cells.values()))
    return next((arrow for arrow in ARROWS if ">" not in whole.replace(arrow, "")), ">")
