"""pandas, polars and Arrow frames, dicts of columns and Parquet files to a grid."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bellwright.model import ModelError
from bellwright.model.inputs import is_frame, is_lazy_frame, is_pandas_frame, on_host
from bellwright.model.spelling import spell
from bellwright.tables.cells import ArrowColumn, Column
from bellwright.tables.grid import Grid, check_expansion

BATCH_CELLS = 10_000_000  # unpacked between two checks of the size, in case the file understates it


def read_frame(frame: Any, origin: str = "") -> Grid:
    """The columns of a frame, mostly without a copy. Its rows count from 0."""
    if isinstance(frame, Sequence) and frame and all(isinstance(row, Mapping) for row in frame):
        frame = {name: [row.get(name) for row in frame] for name in {name: 0 for row in frame for name in row}}
    if is_lazy_frame(frame):
        frame = frame.collect()
    if is_pandas_frame(frame):
        columns = [*_index_columns(frame), *frame.items()]
    elif isinstance(frame, Mapping):
        columns = list(frame.items())
    elif hasattr(frame, "__arrow_c_stream__") and is_frame(frame):
        table = frame.to_arrow() if hasattr(frame, "to_arrow") else frame
        columns = _arrow_columns(table)
    else:
        raise ModelError(
            f"a table is a file, a pandas or polars frame or a dict of columns, not a {type(frame).__name__}."
        )
    cells = [_cells(on_host(column), name) for name, column in columns]
    if len(lengths := set(map(len, cells))) > 1:
        raise ModelError(f"the columns have different lengths: {sorted(lengths)}.")
    rows = np.arange(max(lengths, default=0))
    return Grid(cells, rows, origin, "row", header=[name for name, _ in columns])


def read_parquet(path: Path) -> Grid:
    """The columns of a Parquet file, but for those of lists, whose size it does not state."""
    import pyarrow as pa
    from pyarrow import parquet

    size = path.stat().st_size
    try:
        with path.open("rb") as file:
            about = parquet.read_metadata(file)
            # Asking Arrow for the sizes of single columns would abort the process where they are damaged.
            unpacked = sum(abs(about.row_group(i).total_byte_size) for i in range(about.num_row_groups))
            check_expansion(size, unpacked, "bytes", path.name)
            check_expansion(size, about.num_rows * about.num_columns, "cells", path.name)
            flat = [column for column in about.schema if not column.max_repetition_level]
            texts = [column.path for column in flat if column.physical_type == "BYTE_ARRAY"]  # stay stored once each
            reader, batches, cells = parquet.ParquetFile(file, read_dictionary=texts), [], 0
            for batch in reader.iter_batches(BATCH_CELLS // max(len(flat), 1) + 1, columns=[c.path for c in flat]):
                check_expansion(size, cells := cells + len(batch) * len(flat), "cells", path.name)
                batches.append(batch)
        table = pa.Table.from_batches(batches) if batches else pa.table({})
        table.validate(full=True)
        return read_frame(table.replace_schema_metadata(reader.schema_arrow.metadata), path.name)
    except ModelError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError, LookupError, TypeError) as error:
        raise ModelError(f"{path.name}: this is not a sound Parquet file ({error}).") from None


def _index_columns(frame: Any) -> list[tuple[Any, Any]]:
    """The levels of a pandas index that say something: the named ones, and those that hold a matrix's row labels."""
    levels = [frame.index.get_level_values(i) for i in range(frame.index.nlevels)]
    return [
        ("" if level.name is None else level.name, level)
        for level in levels
        if level.name not in frame.columns
        if level.name is not None or level.dtype.kind != "i" or _labels_rows(level, list(frame.columns))
    ]


def _arrow_columns(table: Any) -> list[tuple[Any, Any]]:
    """With the index of a pandas frame first, which Arrow puts last or, if it is a range, only describes."""
    columns, index = list(zip(table.column_names, table.columns, strict=True)), []
    for level in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(level, dict):
            numbers = range(level["start"], level["stop"], level["step"])
            if len(numbers) == len(table) and (level["name"] or _labels_rows(numbers, table.column_names)):
                index.append((level["name"] or "", np.array(numbers)))
    index += [("", cells) for name, cells in columns if name.startswith("__index_level_")]
    return index + [(name, cells) for name, cells in columns if not name.startswith("__index_level_")]


def _labels_rows(index: Any, names: list[Any]) -> bool:
    """Whether integers may be the states of a matrix, and not just the places that the rows have or once had."""
    if len(index) > 2 * len(names):
        return False
    if list(index) == list(range(len(index))):
        return all(number in names for number in index)
    return any(character.isdigit() for name in names[:2] for character in spell(name))


def _cells(column: Any, name: Any) -> Column:
    import pyarrow as pa

    if not isinstance(column, pa.ChunkedArray):
        if is_frame(column):
            raise ModelError(f"{name!r} is a whole table, not a column. For all sheets of a workbook, pass its path.")
        if isinstance(column, str) or not hasattr(column, "__len__"):
            raise ModelError(f"the column {name!r} must be a list or an array, not {column!r}.")
        is_untyped = getattr(column, "dtype", np.dtype("O")) == np.dtype("O") or getattr(column, "ndim", 1) > 1
        if is_untyped and set(map(type, column.tolist() if hasattr(column, "tolist") else column)) not in (
            {str},
            {int},
        ):
            return _objects(column)
        try:
            converted = column.to_arrow() if hasattr(column, "to_arrow") else pa.array(column, from_pandas=True)
        except (pa.ArrowException, UnicodeError, OverflowError):  # such as categories of mixed types
            return _objects(column)
    else:
        converted = column
    cells = converted if isinstance(converted, pa.ChunkedArray) else pa.chunked_array([converted])
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType) or pa.types.is_null(kind):
        return _objects(column.to_pylist() if column is cells else column)
    return ArrowColumn(cells.cast(pa.large_string()) if pa.types.is_string_view(cells.type) else cells)


def _objects(column: Any) -> Column:
    cells = column.tolist() if hasattr(column, "tolist") else list(column)
    if hasattr(column, "isna"):
        for row in np.flatnonzero(column.isna()):
            cells[row] = None
    if {list, dict, np.ndarray, set}.isdisjoint(map(type, cells)):
        return Column(cells)
    return Column(list(map(_hashable, cells)))


def _hashable(cell: Any) -> Any:
    """Frames turn tuples into lists and structs, which this undoes."""
    if isinstance(cell, set):
        return frozenset(cell)
    if isinstance(cell, dict | np.ndarray):
        cell = list(cell.values()) if isinstance(cell, dict) else cell.tolist()
    return tuple(map(_hashable, cell)) if isinstance(cell, list | tuple) else cell
