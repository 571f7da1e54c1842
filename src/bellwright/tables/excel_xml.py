"""Writing one worksheet. openpyxl makes the workbook around it, but would take minutes over a million rows."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterable, Sequence
from html import escape
from itertools import islice
from pathlib import Path
from typing import Any

from bellwright.model import ModelError
from bellwright.runtime.extras import require
from bellwright.tables.spelling import guarded

MOST_CHARACTERS = 32_767  # that Excel holds in a cell
LARGEST_LABEL = 1e15  # Excel keeps 15 digits of a number
MOST_BYTES = 2**31 - 1  # of a worksheet's XML; more would need a kind of archive that not every spreadsheet opens
COLUMN_WIDTHS = 14, 60  # characters: the least shows a number to the cent, and the most still fits a screen
MEASURED_LABELS = 1_000  # of a column, for its width
_UNWRITABLE = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_SPECIAL = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff&<>]|_x")
_TEXT = ' t="inlineStr"><is><t xml:space="preserve">', "</t></is></c>"


class Workbook:
    """A workbook in which no text is a formula and no number loses a digit."""

    def __init__(self, path: Path) -> None:
        openpyxl = require("openpyxl", "excel", "Writing an Excel file")
        self._path, self._book = path, openpyxl.Workbook()
        worksheet = self._book.active
        worksheet.title, worksheet.freeze_panes = "table", "A2"
        worksheet["A1"], worksheet["A1"].quotePrefix = 0, True  # a style that keeps a text text when someone edits it
        self._quoted = f'<c s="{worksheet["A1"].style_id}"'

    def label_cells(self, labels: Sequence[Any]) -> list[str]:
        """The cell of each label."""
        texts = guarded(labels, formulas=False)
        if max(map(len, texts), default=0) > MOST_CHARACTERS:
            raise ModelError(f"{self._path.name}: a label is too long for Excel. Write CSV or Parquet.")
        if _SPECIAL.search("".join(texts)):
            texts = [escape(_UNWRITABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", text), False) for text in texts]
        return [
            f"<c><v>{label!r}</v></c>"
            if type(label) in (int, float) and abs(label) < LARGEST_LABEL
            else f"{self._quoted if text.startswith(('=', '+', '-', '@')) else '<c'}{_TEXT[0]}{text}{_TEXT[1]}"
            for label, text in zip(labels, texts, strict=True)
        ]

    def fit_column(self, position: int, name: str, labels: Sequence[Any]) -> None:
        """Make a column wide enough for its name and its labels."""
        least, most = COLUMN_WIDTHS
        longest = max(len(str(label)) for label in [name, *islice(labels, MEASURED_LABELS)])
        letter = self._book.active.cell(1, position + 1).column_letter
        self._book.active.column_dimensions[letter].width = min(max(longest + 2, least), most)

    def save(self, header: Sequence[str], count: int, rows: Iterable[Any]) -> None:
        """Write the file, with `count` rows below the header, which come as batches of bytes."""
        last_cell = self._book.active.cell(count + 1, max(len(header), 1)).coordinate
        self._book.save(empty := io.BytesIO())
        options: dict[str, Any] = {"compression": zipfile.ZIP_DEFLATED, "compresslevel": 1}
        with zipfile.ZipFile(empty) as old, zipfile.ZipFile(self._path, "w", **options) as new:
            for name in old.namelist():
                if "/worksheets/" not in name:
                    new.writestr(name, old.read(name))
                    continue
                before, _, after = re.split("</?sheetData>", old.read(name).decode())
                before = re.sub('<dimension ref="[^"]*"', f'<dimension ref="A1:{last_cell}"', before)
                with new.open(name, "w") as part:
                    part.write(f"{before}<sheetData><row>{''.join(self.label_cells(header))}</row>".encode())
                    size = len(before + after) + MOST_CHARACTERS * len(header)
                    for batch in rows:
                        if (size := size + len(batch)) > MOST_BYTES:
                            raise ModelError(f"{self._path.name}: this is too much for Excel. Write CSV or Parquet.")
                        part.write(batch)
                    part.write(f"</sheetData>{after}".encode())


def cells(column: Any) -> Any:
    """The cells of an Arrow array of numbers or flags, or of what `label_cells` made. A null is an empty cell."""
    import pyarrow as pa
    import pyarrow.compute as pc

    def between(opening: str, values: Any, closing: str) -> Any:
        return pc.binary_join_element_wise(opening, values.cast("string"), closing, "")

    if pa.types.is_boolean(column.type):
        column = between('<c t="b"><v>', column.cast("int8"), "</v></c>")
    elif not pa.types.is_large_string(column.type):
        infinite, numbers = pc.is_inf(column), between("<c><v>", column, "</v></c>")
        column = (
            pc.if_else(infinite, between(f"<c{_TEXT[0]}", column, _TEXT[1]), numbers)
            if pc.any(infinite).as_py()
            else numbers
        )
    return column.fill_null("<c/>")
