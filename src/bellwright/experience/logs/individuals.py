"""Signs that a log which names no episodes holds several individuals."""

from __future__ import annotations

import re
from collections.abc import Collection

import numpy as np

from bellwright.model import ModelError
from bellwright.runtime.messages import ColumnOption
from bellwright.tables import Sheet

SEARCHED_ROWS, GLANCED_ROWS = 100_000, 100  # for values that repeat, and for what kind they are
MANY_NAMES = 30  # a column of text with fewer values is taken for a trait, such as a region
_ID_HEADING = re.compile(r"(?i:(^|[\W_])(id|no|nr|number|key)\.?$)|[a-z]I[Dd]$")


def refuse_unnamed_individuals(sheet: Sheet, used: Collection[str], has_times: bool) -> None:
    """Read as one episode, each one's last step would lead to the next one's first, and nobody would ever leave."""
    unused = [name for name in sheet.columns if name and name not in used]
    if not unused:
        return
    rows = sheet.take(np.arange(min(len(sheet), SEARCHED_ROWS)))
    if found := [name for name in unused if _may_name_individuals(rows, name, has_times)]:
        raise ModelError(
            f"{sheet.place()}no column of episodes is named, yet {' or '.join(map(repr, found))} may tell individuals "
            "apart.\nName theirs with "
            + ColumnOption("episode")
            + ". If all rows are one episode, pass "
            + ColumnOption("episode", False)
            + "."
        )


def _may_name_individuals(rows: Sheet, column: str, has_times: bool) -> bool:
    """Its values repeat, and it is headed like an id, has many names, or has each value in one run of rows."""
    first = rows.take(np.arange(min(len(rows), GLANCED_ROWS)))
    numbers = first.parse(column)[0]
    if (numbers[np.isfinite(numbers)] % 1).any():
        return False
    _, codes = np.unique([*map(str, rows.values(column))], return_inverse=True)
    if not 1 < (count := int(codes.max(initial=0)) + 1) <= len(codes) / 2:
        return False
    is_text = (np.isnan(numbers) & ~first.blanks(column)).any()
    is_in_runs = not has_times and np.count_nonzero(np.diff(codes)) == count - 1  # with times, it may be the year
    return bool(_ID_HEADING.search(column) or (is_text and count >= MANY_NAMES) or is_in_runs)
