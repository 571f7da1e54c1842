"""A result as headed tables, for the terminal and the notebook."""

from __future__ import annotations

from typing import NamedTuple

from bellwright.display.text import TextTable, html_paragraph


class Section(NamedTuple):
    """A table under its heading."""

    heading: str
    table: TextTable


def as_text(sections: list[Section]) -> str:
    return "\n\n".join(f"{heading}\n{table}" for heading, table in sections)


def as_html(sections: list[Section]) -> str:
    return "".join(html_paragraph([heading]) + table.html() for heading, table in sections)
