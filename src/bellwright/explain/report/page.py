"""Writing the page. Every text is escaped here, and nowhere else is markup made."""

from __future__ import annotations

import base64
import html
import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bellwright.display.text import Numerals, TextTable, counted, label_text, printable

# The page needs no script and no network, so the browser is told to allow neither.
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
FIGURE_SIZE = (4.8, 3.7)  # inches: small, so that the text is still legible in a narrow window
TABLE_ROWS = 500  # a page is for reading; files have room for the rest
UNSCROLLED_ROWS = 15  # as many as page.css shows at once
RASTER_DPI = 150  # of the parts of a picture that are pixels

Drawing = tuple[Callable[..., object], str]  # a function that takes `ax`, and its caption
Column = tuple[str, Iterable[Any]]  # a heading, and labels or `Numerals`


class Page:
    """A page that grows from the top down."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._parts = [_element("h1", title)]

    @contextmanager
    def section(self, heading: str, kind: str = "part") -> Iterator[None]:
        """What is added in the block goes under this heading."""
        self._parts += [f'<section class="{kind}">', _element("h2", heading)]
        yield
        self._parts.append("</section>")

    def paragraph(self, text: str) -> None:
        self._parts.append(_element("p", text))

    def aside(self, text: str) -> None:
        """A paragraph in small print."""
        self._parts.append(f'<p class="aside">{_escaped(text)}</p>')

    def warning(self, text: str) -> None:
        """A paragraph that nobody should miss."""
        self._parts.append(f'<p class="warning">{_escaped(text)}</p>')

    def bullets(self, items: Iterable[tuple[str, str]]) -> None:
        """A list whose items each open with some words in bold."""
        lines = "".join(f"<li>{_element('strong', bold)} {_escaped(rest)}</li>" for bold, rest in items)
        self._parts.append(f"<ul>{lines}</ul>" if lines else "")

    def table(self, columns: Iterable[Column], n_rows: int = 0, command: str = "") -> None:
        """Empty columns are left out. If these are the first of `n_rows` rows, the `command` gives them all."""
        texts = [(heading, list(map(label_text, cells)), isinstance(cells, Numerals)) for heading, cells in columns]
        if not (kept := [column for column in texts if any(column[1])]):
            return
        header, cells, is_numeric = map(list, zip(*kept, strict=True))
        rows = [list(row) for row in zip(*cells, strict=True)]
        table = TextTable(list(map(label_text, header)), rows, is_numeric, len(rows))
        self._parts.append(f'<div class="table">{table.html()}</div>')
        if n_rows > len(rows):
            self.aside(f"{len(rows):,} of {n_rows:,} rows: \u201cbellwright {command}\u201d can save them all.")
        elif len(rows) > UNSCROLLED_ROWS:
            self.aside(f"The table scrolls through {counted(len(rows), 'row')}.")

    def figures(self, drawings: Iterable[Drawing]) -> None:
        """Pictures side by side."""
        figures = ""
        for draw, caption in drawings:
            image = f'<img alt="{_escaped(caption)}" src="data:image/svg+xml;base64,{_svg(draw)}">'
            figures += f"<figure>{image}{_element('figcaption', caption)}</figure>\n"
        self._parts.append(f'<div class="figures">\n{figures}</div>' if figures else "")

    def html(self) -> str:
        head = [
            '<meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            _element("title", self._title),
            f"<style>\n{Path(__file__).with_suffix('.css').read_text()}</style>",
        ]
        lines = [
            "<!doctype html>",
            '<html lang="en"><head>',
            *head,
            "</head><body>",
            *self._parts,
            "</body></html>",
            "",
        ]
        return "\n".join(lines)


def _escaped(text: str) -> str:
    return html.escape(printable(text.replace("\n", " ")))


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{_escaped(text)}</{tag}>"


def _svg(draw: Callable[..., object]) -> str:
    """Text stays text in the picture, so that the browser sets any script with its own fonts."""
    import matplotlib as mpl
    import matplotlib.style
    from matplotlib.figure import Figure

    saved = io.BytesIO()
    # The user's own style, a dark one perhaps, is not the page's. The salt makes the same picture the same bytes.
    with mpl.style.context(["default", {"svg.fonttype": "none", "svg.hashsalt": ""}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(FIGURE_SIZE, layout="constrained")
        draw(ax=figure.subplots())
        figure.savefig(saved, format="svg", dpi=RASTER_DPI, metadata={"Date": None}, bbox_inches="tight")
    return base64.b64encode(saved.getvalue()).decode()
