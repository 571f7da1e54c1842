"""Excel workbooks to grids."""

from __future__ import annotations

import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from bellwright.model import Labels, ModelError
from bellwright.runtime.extras import require
from bellwright.tables.account import Account
from bellwright.tables.cells import Unreadable, filled
from bellwright.tables.grid import FREE_SIZE, Grid, check_expansion, columns_of
from bellwright.tables.numbers import is_number
from bellwright.tables.spelling import tidy

EXCEL_ROWS = 1_048_576
# XML cannot hold a control character, so Excel writes _x000D_ and the like.
_ESCAPED = re.compile("_x(00[01][0-9A-Fa-f]|005[Ff]|FFF[EF])_")
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+[0-9]+:[A-Z]+[0-9]+)"')  # which openpyxl does not stream
_STALE = re.compile(rb'fullCalcOnLoad="(?:1|true)"')  # from a program that cannot compute, and saves 0 in its place
_COVERED = Unreadable("#MERGED", "merged with the number to its left, which may hold for each or for all. Unmerge them")


def read_workbook(data: bytes, origin: str, sheet: str | None, skipped: Iterable[str], account: Account) -> list[Grid]:
    """The worksheet of this name, or else all that are visible and not left out. Formulas have their saved values."""
    openpyxl = require("openpyxl", "excel", "Reading an Excel file")
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        unpacked = sum(member.file_size for member in archive.infolist())
        check_expansion(len(data), unpacked, "bytes", origin)
        is_stale = any(_STALE.search(archive.read(n)) for n in archive.namelist() if n.endswith("workbook.xml"))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which do not matter here
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
            chosen, grids, written = _chosen(book.worksheets, sheet, skipped, account, origin), [], None
            for worksheet in chosen:
                place = f"{origin}, sheet {worksheet.title!r}" if len(book.worksheets) > 1 else origin
                xml, limit = archive.read(worksheet._worksheet_path), (FREE_SIZE + unpacked) // len(chosen)
                rows = {n: list(map(_value, cells)) for n, cells in _rows(worksheet, place, limit)}
                if _FORMULA.search(xml):
                    written = written or openpyxl.load_workbook(io.BytesIO(data), read_only=True, keep_links=False)
                    _mark_uncomputed(rows, _rows(written[worksheet.title], place, limit), is_stale)
                _unmerge(rows, (openpyxl.utils.range_boundaries(r.decode()) for r in _MERGED.findall(xml)), limit)
                columns = columns_of(list(rows.values()), place)
                grids.append(Grid(columns, np.array(list(rows), np.int64), place, "row", tidy(worksheet.title)))
            return grids
    except ModelError:
        raise
    except Exception as error:  # openpyxl reports damage with whatever its zip, XML or number parsing raised
        raise ModelError(f"{origin}: this is not a sound Excel (.xlsx) file ({error}).") from None


def _chosen(sheets: list[Any], sheet: str | None, skipped: Iterable[str], account: Account, origin: str) -> list[Any]:
    unwanted = [_named(sheets, name, origin) for name in skipped]
    unwanted += [sheets[i] for i in account.ignored([each.title for each in sheets] if len(sheets) > 1 else [])]
    if sheet is not None:
        return [_named(sheets, sheet, origin)]
    for each in sheets:
        if each.sheet_state != "visible" and each not in unwanted:
            account.leave_table(f"{origin}, hidden sheet {each.title!r}")
    return [each for each in sheets if each.sheet_state == "visible" and each not in unwanted]


def _named(worksheets: list[Any], sheet: str, origin: str) -> Any:
    if not (named := [each for each in worksheets if tidy(each.title).casefold() == tidy(str(sheet)).casefold()]):
        titles = Labels([each.title for each in worksheets])
        raise ModelError(f"{origin}: there is no sheet {sheet!r}. The sheets are {titles}.")
    return named[0]


def _rows(worksheet: Any, origin: str, limit: int) -> Iterator[tuple[int, Any]]:
    """The number and the cells of each row that has any."""
    worksheet.reset_dimensions()  # some programs state them wrongly
    count = 0
    for number, cells in enumerate(worksheet.iter_rows(), 1):
        count += len(cells)
        if number > EXCEL_ROWS or count > limit:
            raise ModelError(f"{origin}: the cells are spread over far more rows or columns than they fill.")
        if cells:
            yield number, cells


def _value(cell: Any) -> Any:
    value = cell.value
    if not isinstance(value, str):
        return "" if value is None and cell.data_type == "str" else value  # a formula that gave an empty text
    if cell.data_type == "e" and value != "#N/A":  # which is also how people mark a missing value
        return Unreadable(value, f"the error {value}. Correct its formula")
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), value) if "_x" in value else value


def _mark_uncomputed(rows: dict[int, list[Any]], written: Iterator[tuple[int, Any]], is_stale: bool) -> None:
    """A formula that was never computed would pass for an empty cell, or for 0."""
    for number, cells in written:
        for i, cell in enumerate(cells):
            if cell.data_type == "f" and (rows[number][i] is None or (is_stale and rows[number][i] == 0)):
                text = str(getattr(cell.value, "text", cell.value))
                remedy = "Open the file in a spreadsheet, recalculate it and save it again"
                rows[number][i] = Unreadable(text, f"the formula {text[:40]!r}, whose value was not saved. {remedy}")


def _unmerge(rows: dict[int, list[Any]], ranges: Iterable[tuple[int, int, int, int]], limit: int) -> None:
    """A merged cell holds for each of its rows that says anything else. Across columns, only a heading is clear."""
    for left, top, right, bottom in ranges:
        limit -= (bottom - top + 1) * right
        if limit < 0:
            raise ValueError("its merged cells overlap, or cover far more than it fills")
        first = rows.get(top, [])[left - 1 : left]
        for row in (rows.get(number, []) for number in range(top, bottom + 1) if filled(first)):
            if filled(row[: left - 1] + row[right:]):
                row += [None] * (right - len(row))
                row[left - 1 : right] = first + [_COVERED if is_number(first[0]) else None] * (right - left)
