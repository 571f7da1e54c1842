"""Writing a table as CSV, TSV, Excel or Parquet."""

from __future__ import annotations

import io
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from html import escape
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np

from bellwright.model import Labels, ModelError
from bellwright.model.spelling import spell, spellings
from bellwright.runtime.extras import require
from bellwright.runtime.files import PathLike, atomic_write
from bellwright.runtime.threads import in_batches
from bellwright.tables.cells import Coded, distinct, is_blank
from bellwright.tables.spelling import as_arrow, guarded
from bellwright.tables.workbook import EXCEL_ROWS

DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
BATCH_ROWS = 100_000  # turned into text at a time
_QUOTED = '",;|\t\r\n'  # a text with any of these needs quotes
MOST_CHARACTERS = 32_767  # that Excel holds in a cell
LARGEST_LABEL = 1e15  # Excel keeps 15 digits of a number
MOST_BYTES = 2**31 - 1  # of a worksheet's XML; more would need a kind of archive that not every spreadsheet opens
COLUMN_WIDTHS = 14, 60  # characters: the least shows a number to the cent, and the most still fits a screen
MEASURED_LABELS = 1_000  # of a column, for its width
_UNWRITABLE = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_SPECIAL = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff&<>]|_x")
_TEXT = ' t="inlineStr"><is><t xml:space="preserve">', "</t></is></c>"

Columns = Mapping[str, "Coded | np.ndarray[Any, Any]"]


def write_sheet(table: Any, path: PathLike) -> None:
    """Write a pandas frame or a dict of columns, in the format of the path's extension, whole or not at all.

    A column holds numbers, with NaN for a blank, or labels, with None for a blank, or is `Coded`. Numbers keep every
    digit. Texts cannot become formulas, and `open_sheet` reads them back the same.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (*DELIMITERS, ".xlsx", ".parquet"):
        raise ModelError(f"{Path(path).name}: a table is written as .csv, .tsv, .txt, .xlsx or .parquet.")
    columns = {spell(name): _column(column, name) for name, column in table.items()}
    with atomic_write(path) as temporary:
        if suffix in DELIMITERS:
            _write_text(columns, temporary, DELIMITERS[suffix])
        elif suffix == ".xlsx":
            _write_excel(columns, temporary)
        else:
            _write_parquet(columns, temporary)


def _column(column: Any, name: str) -> Coded | np.ndarray[Any, Any]:
    if not isinstance(column, Coded):
        if getattr(column, "dtype", np.dtype("O")).kind in "biuf" and np.asarray(column).dtype.kind != "O":
            return np.asarray(column)
        codes, values = distinct(column.tolist() if hasattr(column, "tolist") else list(column))
        kept = np.array([not _is_missing(value) for value in values], np.bool_)
        column = Coded(np.where(kept, kept.cumsum() - 1, -1)[codes], list(compress(values, kept)))
    labels = column.values
    # Distinct labels of one of these types are spelled differently.
    if _types(labels) not in ({str}, {int}) and len(counts := Counter(spellings(labels))) < len(labels):
        raise ModelError(f"two values of {name!r} would both be written as {counts.most_common(1)[0][0]!r}.")
    return Coded(np.asarray(column.codes), labels)


def _types(labels: Sequence[Any]) -> set[type]:
    return {int} if isinstance(labels, Labels) and labels.are_numbers else set(map(type, labels))


def _is_missing(value: Any) -> bool:
    """The last two are what pandas puts for a missing value."""
    return not isinstance(value, str) and (is_blank(value) or type(value).__name__ in ("NAType", "NaTType"))


def _length(columns: Columns) -> int:
    return max((len(column.codes if isinstance(column, Coded) else column) for column in columns.values()), default=0)


def _arrow(column: Coded | np.ndarray[Any, Any], values: Any, rows: slice) -> Any:
    """Some rows of a column, with null for a blank. `values` stand for those of a coded one."""
    import pyarrow as pa

    if isinstance(column, Coded):
        return values.take(pa.array(column.codes[rows], mask=column.codes[rows] < 0))
    return pa.array(column[rows], from_pandas=True)


def _batches(count: int, cells: Callable[[slice], list[Any]], delimiter: str, end: str) -> Iterator[Any]:
    """The bytes of `count` rows, made on all cores from the Arrow columns that `cells` gives for some of them."""
    import pyarrow as pa
    import pyarrow.compute as pc

    def batch(start: int, stop: int) -> Any:
        texts = [column.cast("large_string") for column in cells(slice(start, stop))]
        between, last, nothing = pa.array([delimiter, end, ""], "large_string")
        texts[-1] = pc.binary_join_element_wise(texts[-1], last, nothing, null_handling="replace")
        lines = pc.binary_join_element_wise(*texts, between, null_handling="replace")
        return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]

    return in_batches(batch, count, BATCH_ROWS)


def _write_text(columns: Columns, path: Path, delimiter: str) -> None:
    import pyarrow.compute as pc

    header = delimiter.join(_fields([name])[0] for name in columns) + "\n"
    values = {name: as_arrow(column.values, _fields) for name, column in columns.items() if isinstance(column, Coded)}

    def cells(rows: slice) -> list[Any]:
        return [_arrow(column, values.get(name), rows) for name, column in columns.items()]

    # Without a byte-order mark, Excel misreads anything but ASCII.
    is_ascii = header.isascii() and all(pc.all(pc.string_is_ascii(v), min_count=0).as_py() for v in values.values())
    with path.open("wb") as file:
        file.write(header.encode("utf-8" if is_ascii else "utf-8-sig"))
        file.writelines(_batches(_length(columns), cells, delimiter, "\n"))


def _fields(labels: Sequence[Any]) -> list[str]:
    texts = guarded(labels)
    whole = "".join(texts)
    if not any(sign in whole for sign in _QUOTED):
        return texts
    needs_quotes = re.compile(f"[{_QUOTED}]").search
    return ['"' + text.replace('"', '""') + '"' if needs_quotes(text) else text for text in texts]


def _write_excel(columns: Columns, path: Path) -> None:
    if (count := _length(columns)) >= EXCEL_ROWS:
        raise ModelError(f"{path.name}: Excel holds {EXCEL_ROWS:,} rows, too few for this. Write CSV or Parquet.")
    import pyarrow as pa

    book = _Workbook(path)
    coded = {name: column for name, column in columns.items() if isinstance(column, Coded)}
    values = {name: pa.array(book.label_cells(column.values), "large_string") for name, column in coded.items()}
    for position, name in enumerate(columns):
        book.fit_column(position, name, coded[name].values if name in coded else ())

    def cells(rows: slice) -> list[Any]:
        opening = pa.repeat("<row>", rows.stop - rows.start)
        return [opening, *(_excel_cells(_arrow(column, values.get(name), rows)) for name, column in columns.items())]

    book.save(list(columns), count, _batches(count, cells, "", "</row>"))


class _Workbook:
    """A workbook in which no text is a formula and no number loses a digit.

    openpyxl makes all but the rows. It and XlsxWriter would take over ten times as long for those, and keep 16 digits.
    """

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


def _excel_cells(column: Any) -> Any:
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


def _write_parquet(columns: Columns, path: Path) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    arrays = {}
    for name, column in columns.items():
        labels = column.values if isinstance(column, Coded) else []
        are_numbers = _types(labels) in ({int}, {float}) and max(map(abs, labels), default=0) < 2**63
        values = pa.array(list(labels)) if are_numbers else as_arrow(labels, spellings)
        arrays[name] = _arrow(column, values, slice(None))
    # A dictionary pays only for labels that repeat.
    repeating = [n for n, c in columns.items() if isinstance(c, Coded) and 2 * len(c.values) <= len(c.codes)]
    parquet.write_table(pa.table(arrays), path, use_dictionary=repeating)
