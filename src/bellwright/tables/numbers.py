"""Numbers as people type them: 85%, 1/3, 0,25, $1,200.50, (300)."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import date, time
from decimal import Decimal
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bellwright.runtime.arrays import Vector
from bellwright.runtime.messages import Option
from bellwright.tables.cells import Column, Unreadable, is_blank

if TYPE_CHECKING:
    from bellwright.tables.grid import Grid

LONGEST_NUMBER = 400  # characters; the patterns below need not be quick on anything longer
_CODES = r"USD|EUR|GBP|CHF|JPY|CNY|RMB|CAD|AUD|INR|SEK|NOK|DKK|PLN|BRL|kr\.?|zł"
_CURRENCY = rf"(?:(?:US|AU?|CA?|NZ|HK|R|S)?\$|[¢-¥\u20a0-\u20c0元円원]|{_CODES})"
_FORMATTED_NUMBER = re.compile(
    rf"(?P<sign>[-+]?) ?{_CURRENCY}? ?(?P<open>\(?) ?{_CURRENCY}? ?(?P<inner>[-+]?)"
    r"(?P<digits>[0-9.,](?:[0-9.,' ]*[0-9.,])?)(?P<exponent>[eE][-+]?[0-9]{1,4})?"
    rf" ?(?P<percent>%?) ?{_CURRENCY}? ?(?P<close>\)?)"
)
_GROUPED = r"[1-9][0-9]{0,2}(?:[G' ][0-9]{3})+|[1-9][0-9]?(?:G[0-9]{2})+G[0-9]{3}"  # the second as in India: 1,00,000
_DIGITS = {
    mark: re.compile(rf"(?=.*[0-9])([0-9]*|{_GROUPED.replace('G', other)})(?:[{mark}]([0-9]*))?")
    for mark, other in ((".", ","), (",", r"\."))
}
_PLAIN = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2019\u2044", "--'/", "\0\u200b\u200e\u200f\ufeff")
_ERRORS = ("#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "####")  # as a spreadsheet exports them
_WORDS = {"inf": math.inf, "+inf": math.inf, "-inf": -math.inf, "infinity": math.inf, "-infinity": -math.inf}


class Parsed(NamedTuple):
    """A column as numbers, with NaN wherever a cell is blank or at fault."""

    numbers: Vector
    cause: Callable[[int], str | None]  # what is wrong with a row that has NaN, or None for a blank


def parse_numbers(cells: Column, grid: Grid) -> Parsed:
    """Read a column with the decimal mark that was given, or else the one that it shows, or else its grid's."""
    decimal, likely = grid.decimal, grid.likely_decimal
    # Semicolons suggest a decimal comma, and so does a "1.200" that a spreadsheet has not taken for a number.
    is_point_in_doubt = grid.delimiter == ";" or (grid.is_typed and not grid.delimiter)
    usual = decimal or likely or (None if is_point_in_doubt else ".")
    numbers, rows = cells.plain_numbers(usual)
    codes, others = (cells if len(rows) == len(numbers) else cells.take(rows)).encoded()
    values = others.values()
    texts = [value for value in values if isinstance(value, str)]
    marks = {decimal} if decimal else decimal_marks(texts)
    if marks - {usual} and len(rows) < len(numbers):  # the plain cells may have been read with the wrong mark
        return parse_numbers(Column(cells.values()), grid)
    if len(marks) == 1:
        mark: str | None = marks.pop()
    elif marks:
        mark = likely or ("," if grid.delimiter == ";" else ".")
    else:
        mark = likely if any("," in text for text in texts) else usual
    read = [_read(value, mark) for value in values]
    numbers[rows] = np.array([number if isinstance(number, float) else np.nan for number in read])[codes]
    return Parsed(numbers, lambda row: cause if isinstance(cause := _read(cells[row], mark), str) else None)


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """The decimal marks that these texts prove, each by being a number with that mark only."""
    marks = set()
    for text in texts:
        for mark, other in (".,", ",."):
            unproven = mark not in marks and (mark in text or text.count(other) > 1)
            if unproven and number_in(text, mark) is not None and number_in(text, other) is None:
                marks.add(mark)
    return marks


def is_number(cell: Any) -> bool:
    """Whether a cell holds a number with either decimal mark, or a formula or an error in place of one."""
    if not isinstance(cell, str):
        return isinstance(cell, Real | Decimal) and not is_blank(cell)
    if isinstance(cell, Unreadable) or cell.startswith(("=", *_ERRORS)):
        return True
    return any(number_in(cell, mark) is not None for mark in ".,")


def number_in(text: str, mark: str) -> float | None:
    """The number that a text spells with this decimal mark, or None."""
    if len(text) > LONGEST_NUMBER:
        return None
    if mark == "." and _PLAIN.fullmatch(text):
        return float(text)
    # Superscripts and mixed fractions would run into the digits before them.
    if any(unicodedata.category(character) == "No" for character in text.strip()[1:]):
        return None
    text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY).strip()
    if text.count("/") == 1:
        top, bottom = (number_in(part, mark) if " " not in part.strip() else None for part in text.split("/"))
        return top / bottom if top is not None and bottom else None
    parts = _FORMATTED_NUMBER.fullmatch(text)
    if not parts or not (digits := _DIGITS[mark].fullmatch(parts["digits"])):
        return _WORDS.get(text.lower())
    signs = parts["sign"] + parts["open"] + parts["inner"]
    if len(signs) > 1 or bool(parts["open"]) != bool(parts["close"]):
        return None
    exponent = int((parts["exponent"] or "e0")[1:]) - 2 * bool(parts["percent"])
    return float(f"{'-' * (signs in ('-', '('))}0{re.sub('[^0-9]', '', digits[1])}.{digits[2] or 0}e{exponent}")


def _read(cell: Any, mark: str | None) -> float | str | None:
    """A number, what is wrong with the cell, or None for a blank."""
    if isinstance(cell, float) and cell != cell:
        return "empty or NaN, not a number"
    if is_blank(cell):
        return None
    if isinstance(cell, Real | Decimal):
        try:
            return float(cell)
        except (OverflowError, ValueError):
            return "too large"
    if isinstance(cell, date | time):
        return f"the date {cell}, not a number. Excel turns a typed 1/3 into a date: type =1/3"
    if isinstance(cell, Unreadable):
        return cell.cause
    text = str(cell)
    readings = {number_in(text, each) for each in mark or ".,"} - {None}
    if len(readings) == 1:
        return readings.pop()
    shown = repr(text.strip()[:40])
    if text.startswith("="):
        return f"the formula {shown}, whose value was not saved. Open the file in a spreadsheet and save it again"
    if readings:
        return (
            f"{shown}, which is {number_in(text, '.'):.10g} with a decimal point but {number_in(text, ','):.10g} "
            "with a decimal comma. Pass " + Option("decimal", ".") + " or " + Option("decimal", ",")
        )
    if mark and number_in(text, "," if mark == "." else ".") is not None:
        return f"{shown}, but the decimal mark here is {mark!r}. Use one decimal mark throughout"
    return f"{shown}, which is not a number"
