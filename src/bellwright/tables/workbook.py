"""Excel workbooks to grids."""

from __future__ import annotations

import io
import re
import warnings
import zipfile
from collections.abc import Iterable
from typing import Any

import numpy as np

from bellwright.model import Labels, ModelError
from bellwright.runtime.extras import require
from bellwright.tables.grid import FREE_SIZE, Grid, check_expansion, columns_of
from bellwright.tables.spelling import tidy

EXCEL_ROWS = 1_048_576
_UNCALCULATED = re.compile(rb'<c (?![^<>]*t="str")[^<>]*><f[^<>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
# XML cannot hold a control character, so Excel writes _x000D_ and the like.
_ESCAPED = re.compile("_x(00[01][0-9A-Fa-f]|005[Ff]|FFF[EF])_")


def read_workbook(data: bytes, origin: str, sheet: str | None, skipped: Iterable[str] = ()) -> list[Grid]:
    """The worksheet of this name, or else all that are visible and not skipped. Formulas have their last values."""
    openpyxl = require("openpyxl", "excel", "Reading an Excel file")
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        unpacked = sum(member.file_size for member in archive.infolist())
        check_expansion(len(data), unpacked, "bytes", origin)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which do not matter here
            # A formula that has no value would pass for an empty cell. As text, it is refused where it matters.
            parts = (archive.read(name) for name in set(archive.namelist()) if "/worksheets/" in name)
            has_values = not any(b"</f>" in part and _UNCALCULATED.search(part) for part in parts)
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=has_values, keep_links=False)
            chosen = _chosen(book.worksheets, sheet, skipped, origin)
            origins = [f"{origin}, sheet {each.title!r}" if len(book.worksheets) > 1 else origin for each in chosen]
            limit = (FREE_SIZE + unpacked) // max(len(chosen), 1)
            return [_grid(each, place, limit) for each, place in zip(chosen, origins, strict=True)]
    except ModelError:
        raise
    except Exception as error:  # openpyxl reports damage with whatever its zip, XML or number parsing raised
        raise ModelError(f"{origin}: this is not a sound Excel (.xlsx) file ({error}).") from None


def _chosen(worksheets: list[Any], sheet: str | None, skipped: Iterable[str], origin: str) -> list[Any]:
    if sheet is not None:
        return [_named(worksheets, sheet, origin)]
    unwanted = [_named(worksheets, name, origin) for name in skipped]
    return [each for each in worksheets if each.sheet_state == "visible" and each not in unwanted]


def _named(worksheets: list[Any], sheet: str, origin: str) -> Any:
    if not (named := [each for each in worksheets if tidy(each.title).casefold() == tidy(str(sheet)).casefold()]):
        titles = Labels([each.title for each in worksheets])
        raise ModelError(f"{origin}: there is no sheet {sheet!r}. The sheets are {titles}.")
    return named[0]


def _grid(worksheet: Any, origin: str, limit: int) -> Grid:
    worksheet.reset_dimensions()  # some programs state them wrongly
    records, numbers, cells = [], [], 0
    for number, row in enumerate(worksheet.iter_rows(values_only=True), 1):
        cells += len(row)
        if number > EXCEL_ROWS or cells > limit:
            raise ModelError(f"{origin}: the cells are spread over far more rows or columns than they fill.")
        if row.count(None) < len(row):
            records.append([_unescaped(cell) if isinstance(cell, str) and "_x" in cell else cell for cell in row])
            numbers.append(number)
    return Grid(columns_of(records, origin), np.array(numbers, np.int64), origin, "row", tidy(worksheet.title))


def _unescaped(text: str) -> str:
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), text)
