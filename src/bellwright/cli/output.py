"""What commands print. Results go to standard output, and everything else to standard error.

No text is ever read as markup, and control characters are spelled out, so labels need no escaping.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from bellwright.cli.wording import in_options
from bellwright.display.text import SHOWN_ROWS, TextTable, counted, printable
from bellwright.runtime.files import errors_naming

STANDARD_OUTPUT = "standard output"


def say(text: str = "", style: str = "") -> None:
    """Print part of the result, in a Rich style such as "bold" if that is a terminal."""
    with errors_naming(STANDARD_OUTPUT):
        _print(text, style, is_result=True)


def flush() -> None:
    """Send on the result so far."""
    with errors_naming(STANDARD_OUTPUT):
        sys.stdout.flush()


def heading(text: str) -> None:
    """Begin a section of the result."""
    say()
    say(text, "bold")


def tell(text: str) -> None:
    """Say what is happening."""
    _print(text, "dim", is_result=False)


def notes(texts: Iterable[str]) -> None:
    """Pass on what the user should know about the input."""
    for text in texts:
        _print("Note: " + text, "yellow", is_result=False)


def complain(kind: str, text: str) -> None:
    """Say what went wrong."""
    _print(f"{kind}: " + text, "red", is_result=False)


def table(columns: Mapping[Any, Any] | TextTable, rows: int = SHOWN_ROWS) -> None:
    """Print a frame or a dict of columns (see `TextTable.of`), cut short to `rows` unless that is 0."""
    shown = columns if isinstance(columns, TextTable) else TextTable.of(columns, rows)
    header, *lines = shown.lines()
    say(header, "bold")
    say("\n".join(lines))
    if shown.n_hidden:
        say(f"({counted(shown.n_hidden, 'more row')}; --out and --json have them all)", "dim")


def sections(parts: Iterable[tuple[str, TextTable]]) -> None:
    """Print tables under their headings."""
    for number, (title, shown) in enumerate(parts):
        say("\n" * (number > 0) + title, "bold")
        table(shown)


def json(fields: Mapping[str, Any]) -> None:
    """Print one JSON object. It may hold arrays, frames, labels and infinities."""
    from bellwright.formats.json_text import json_pieces

    worded = {name: list(map(in_options, fields[name])) for name in ("notes", "problems") if name in fields}
    with errors_naming(STANDARD_OUTPUT):
        sys.stdout.writelines(json_pieces({**fields, **worded}))
        sys.stdout.write("\n")


def save(columns: Mapping[Any, Any], out: Path) -> None:
    """Write a frame or a dict of columns."""
    if out.suffix.lower() == ".json":
        from bellwright.formats.json_text import write_json

        write_json(columns, out)
    else:
        from bellwright.tables import write_sheet

        write_sheet(columns, out)


def wrote(path: Path) -> None:
    """Say that a file was written."""
    tell(f"Wrote {path}")


def _print(text: str, style: str, *, is_result: bool) -> None:
    stream = sys.stdout if is_result else sys.stderr
    text = "\n".join(map(printable, in_options(text).split("\n")))
    # A console that cannot show a label gets its escapes instead of an error.
    text = text.encode(encoding := stream.encoding or "utf-8", "backslashreplace").decode(encoding)
    if not is_result:
        flush()  # keeps the order where both go to one file
    if style and stream.isatty():
        from rich.console import Console

        # Written through the stream, which a progress bar takes over so as to stay below what is printed.
        with (console := Console(file=stream, soft_wrap=True)).capture() as styled:
            console.out(text, style=style, highlight=False, end="")
        text = styled.get()
    print(text, file=stream)
