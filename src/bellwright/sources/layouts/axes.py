"""Whether a matrix is laid out by column. Probabilities show that by their sums, but counts and rates do not."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import chain

import numpy as np

from bellwright.model import ModelError
from bellwright.model.spelling import spell
from bellwright.runtime.arrays import sums_by
from bellwright.sources.layouts import names
from bellwright.sources.layouts.listing import Listing, unit_of
from bellwright.sources.layouts.regions import Row
from bellwright.tables import Sheet
from bellwright.tables.cells import filled
from bellwright.tables.spelling import key, words

_FROM = r"(?:from|current|present|origin|source|initial|before)"
_TO = r"(?:to|next|destination|target|final|after)"
_ARE = r"(?: ?[=:] ?| \(| are )(?:the )?"
_SAID = re.compile(
    rf"\bcol(?:umn)?s?{_ARE}{_FROM}\b|\brows?{_ARE}{_TO}\b"
    rf"|\b{_FROM}(?: state)?s? (?:in |\()col|\b{_TO}(?: state)?s? (?:in |\()row|\bby column\b"
)
_YEARS = re.compile(r"((?:19|20)\d\d)\s*[\\/]\s*((?:19|20)\d\d)")
_TO_KEYS = names.keys(names.NEXT_STATE) & names.AXES


def check_axes(listing: Listing, sheet: Sheet, labels: int, heading: Sequence[Row], header_row: int) -> None:
    """Refuse a matrix whose rows are, or may be, the next states. Its header is this row of the `heading`."""
    titles, header, below = heading[:header_row], heading[header_row : header_row + 1], heading[header_row + 1 :]
    corner = words(sheet.header[labels])
    above = {key(cell) for row in titles for cell in row}
    beside = {key(cell) for row in (sheet.header, *sheet.grid.head) for cell in row[: labels + 1]}
    headed_from = sum(words(cell)[:1] == ["from"] for row in header for cell in row[labels + 1 :])
    is_cornered = corner[:1] in (["to"], ["next"]) and "from" in corner
    if is_cornered or ("from" in above and "to" in beside - above) or headed_from > 1:
        raise ModelError(f"{sheet.place()}the rows of this matrix are the next states. Swap its rows and columns.")
    # pandas prints the name of the columns in the corner, and that of the rows below it.
    name = spell(next(chain(filled(row[0] for row in below), [sheet.header[labels]]))).strip()
    if words(name)[:1] == ["from"] or "from" in beside - above:
        return
    sign = _sign_in_words(name, titles, [row[labels] for row in sheet.grid.head]) or _sign_in_sums(listing)
    if sign and not unit_of(listing.row_sums()) and not (listing.weights < 0).any():  # a generator has sums too
        raise ModelError(
            f"{sheet.place()}{sign}, so the rows may be the next states.\nIf they are, swap rows and columns. "
            "If each row has the moves out of its state, head the column of labels 'from'."
        )


def _sign_in_words(name: str, titles: Sequence[Row], labels: Row) -> str | None:
    """In the `name` of the column of `labels`, in those, or in a title."""
    down, *across = re.split(r"[\\/]", name.casefold())
    years = _YEARS.fullmatch(name)
    if key(down) in _TO_KEYS or (across and re.search(r"t ?\+ ?1", down)) or (years and years[1] > years[2]):
        return f"the column of labels is headed {name!r}"
    for title in [name, *(",".join(map(spell, filled(row))) for row in titles)]:
        if _SAID.search(title[:400].casefold()):
            return f"it says {title[:100]!r}"
    if len(labels) > 1 and all(words(label)[:1] == ["to"] for label in labels):
        return "every row starts with 'to'"
    return None


def _sign_in_sums(listing: Listing) -> str | None:
    """As where the same number were followed from each state. Sums of 1 and 100 have a message of their own."""
    weights = np.nan_to_num(listing.weights)
    if len(listing.actions) or not len(weights):
        return None
    by_row, by_column = (sums_by(codes, weights) for codes in (listing.state, listing.successor))
    is_even = len(by_column) > 2 and np.ptp(by_column) == 0 and np.ptp(by_row) > 0
    return f"every column sums to {by_column[0]:g}" if is_even and 10 < by_column[0] != 100 else None
