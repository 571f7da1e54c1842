"""Tables for people to read: cut short, with proven digits, and with labels that stay text."""

from __future__ import annotations

import html
import operator
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

from bellwright.display.digits import MOST_DIGITS, number, proven

SHOWN_ROWS = 50  # about one screen
LONGEST_LABEL = 200  # characters
CUT = "..."
_NO_MATH = 'class="tex2jax_ignore mathjax_ignore"'  # or a notebook typesets whatever lies between two dollar signs
# Control characters, which a terminal would obey; marks that reorder the text around them; halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    r"""One line in which control characters are spelled out, as `\x1b`."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def label_text(label: Any, longest: int = LONGEST_LABEL) -> str:
    """A label as one printable line. A long one loses its middle, since labels tend to differ at their ends."""
    text = "" if label is None else printable(str(label))
    if len(text) <= longest:
        return text
    return f"{text[: longest // 2]}\u2026{text[longest // 2 + 1 - longest :]}"


def counted(count: int, noun: str) -> str:
    """Such as "1 state" or "1,200 states"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def sentence(text: str) -> str:
    """With a capital first."""
    return text[:1].upper() + text[1:]


def html_paragraph(lines: Sequence[str]) -> str:
    """A paragraph for a notebook, in which every line is escaped."""
    return f"<p {_NO_MATH}>{'<br>'.join(map(html.escape, lines))}</p>"


class Bounded(NamedTuple):
    """A column of numbers that are known to lie between bounds."""

    lower: Any
    upper: Any
    digits: int = MOST_DIGITS


class Numerals(list[str]):
    """A column of numbers that are text already."""


@dataclass(frozen=True)
class TextTable:
    """The cells that are shown of a table, as text."""

    header: list[str]
    rows: list[list[str]]
    is_numeric: list[bool]
    n_rows: int  # before it was cut short
    has_gap: bool = False  # one of the rows only marks where others were cut

    @classmethod
    def of(cls, columns: Mapping[Any, Any], most_rows: int = SHOWN_ROWS, digits: int = 6) -> TextTable:
        """From a frame or a dict of labels, numbers and `Bounded`.

        Past `most_rows`, unless that is 0, only the first and last rows are kept, or ever looked at.
        """
        named = {label_text(name): getattr(column, "iloc", column) for name, column in columns.items()}
        first: Any = next((column for _, column in columns.items()), ())
        n_rows = len(first.lower if isinstance(first, Bounded) else first)
        has_gap, (head, tail) = 0 < most_rows < n_rows, shown_rows(n_rows, most_rows)
        cells = [_cells(column, [*head, *tail], digits) for column in named.values()]
        rows = [list(row) for row in zip(*cells, strict=True)]
        if has_gap:
            rows.insert(len(head), [CUT] * len(cells))
        return cls(list(named), rows, [isinstance(column, Numerals) for column in cells], n_rows, has_gap)

    @property
    def n_hidden(self) -> int:
        """How many rows were cut."""
        return self.n_rows - len(self.rows) + self.has_gap

    def lines(self) -> list[str]:
        """The header and the rows, with numbers aligned on the decimal point."""
        columns = []
        for i, name in enumerate(self.header):
            cells = [row[i] for row in self.rows]
            cells = [name, *(_on_point(cells) if self.is_numeric[i] else cells)]
            widths = list(map(_width, cells))
            widest = max(widths)
            padding = [" " * (widest - width) for width in widths]
            left, right = (padding, cells) if self.is_numeric[i] else (cells, padding)
            columns.append(map(operator.add, left, right))
        return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]

    def html(self) -> str:
        """A table element in which every cell is escaped."""
        aligned = [f' style="text-align:{"right" if numeric else "left"}"' for numeric in self.is_numeric]

        def row(tag: str, cells: Sequence[str]) -> str:
            parts = (f"<{tag}{align}>{html.escape(cell)}</{tag}>" for align, cell in zip(aligned, cells, strict=True))
            return f"<tr>{''.join(parts)}</tr>"

        body = "\n".join(row("td", cells) for cells in self.rows)
        return f"<table {_NO_MATH}><thead>{row('th', self.header)}</thead><tbody>\n{body}\n</tbody></table>"

    def __str__(self) -> str:
        return "\n".join(self.lines())


def shown_rows(n_rows: int, most_rows: int) -> tuple[range, range]:
    """The first rows of a table and the last, which are all that is shown past `most_rows`, unless that is 0."""
    head, tail = (most_rows - most_rows // 4, most_rows // 4) if 0 < most_rows < n_rows else (n_rows, 0)
    return range(head), range(n_rows - tail, n_rows)


def _cells(column: Any, shown: list[int], digits: int) -> list[str]:
    """These rows of a column as text, which is `Numerals` if they are numbers."""
    if isinstance(column, Bounded):
        return Numerals(proven(float(column.lower[i]), float(column.upper[i]), column.digits) for i in shown)
    cells = [column[i] for i in shown]
    if isinstance(column, Numerals):
        return Numerals(cells)
    if any(isinstance(cell, float) for cell in cells) and all(isinstance(cell, float | int | None) for cell in cells):
        return Numerals("" if cell is None else number(cell, digits) for cell in cells)
    texts = ["" if isinstance(cell, float) and cell != cell else label_text(cell) for cell in cells]
    filled = [cell for cell in cells if cell is not None]
    return Numerals(texts) if filled and all(isinstance(cell, Integral) for cell in filled) else texts


def _on_point(cells: list[str]) -> list[str]:
    """Numbers padded so that equally much follows their whole digits. Ranges and the mark of a gap are left alone."""
    tails = [len(cell) - len(re.split("[.e]", cell)[0]) if " " not in cell and cell != CUT else None for cell in cells]
    longest = max(filter(None, tails), default=0)
    return [cell if tail is None else cell + " " * (longest - tail) for cell, tail in zip(cells, tails, strict=True)]


def _width(text: str) -> int:
    """In a terminal's columns."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
