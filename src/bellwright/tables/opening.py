"""From a path or a frame to the table in it."""

from __future__ import annotations

import mmap
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bellwright.model import Labels, ModelError
from bellwright.runtime.messages import Option
from bellwright.tables.account import Account
from bellwright.tables.frames import read_frame, read_parquet
from bellwright.tables.grid import Grid
from bellwright.tables.sheet import Sheet, header_row, named_columns
from bellwright.tables.spelling import key
from bellwright.tables.text import Bytes, is_large, read_text
from bellwright.tables.workbook import read_workbook

_OTHER_KINDS = {
    b"\xd0\xcf\x11\xe0": "an old (.xls) or password-protected Excel file. Save it as .xlsx or CSV",
    b"\x1f\x8b": "a compressed file. Unpack it first",
}


def open_sheet(
    source: Any,
    *,
    hints: Iterable[Any] = (),
    labels: Iterable[Any] = (),
    prefer: Callable[[Grid], bool] | None = None,
    ignore: Any = None,
    **options: Any,
) -> Sheet:
    """The table in a CSV, TSV, Excel or Parquet file, or in a frame, without its title and its empty rows.

    `hints` are names that its columns may have, which help to find the header and to choose among worksheets.
    `labels` may head columns too, but may as well fill a row, so they count only where the hints find no header. If
    some worksheets pass `prefer`, only those count, and `labels` do not. `ignore` names columns or worksheets that
    the table is to be without. The other options are those of `open_grids`.
    """
    keys = {key(hint) for hint in hints if hint is not None}
    all_keys = keys | set(map(key, labels))
    account = Account(ignore)
    grids = every = open_grids(source, hints=all_keys, account=account, **options)
    if prefer and (preferred := list(filter(prefer, grids))):
        grids = preferred
    elif all_keys != keys and not any(named_columns(row, keys) > 1 for grid in grids for row in grid.head):
        keys = all_keys
    scores = [max(named_columns(row, keys) for row in grid.head) for grid in grids] if len(grids) > 1 else [0]
    if scores.count(max(scores)) > 1:
        names = Labels([grid.name for grid in grids])
        raise ModelError(f"{Path(source).name} has the sheets {names}. Choose one with " + Option("sheet") + ".")
    grid = grids[scores.index(max(scores))]
    check_dialect([grid], options)
    row = header_row(grid, keys)
    table = Sheet.below(grid, row)
    account.check_ignored(table.place())
    grid.leave_rows(slice(max(row, 0)))
    for other in every:
        if other is not grid:
            account.leave_table(other.origin)
    return table


def open_grids(
    source: Any,
    *,
    hints: Iterable[str] = (),
    numbers: Iterable[str] = (),
    sheet: str | None = None,
    skipped: Sequence[str] = (),
    account: Account | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
) -> list[Grid]:
    """The filled rows of a file or a frame, with one grid for each worksheet that has any and is not `skipped`.

    `hints` are names that its columns may have. Those among them that are not `numbers` hold labels.
    """
    if decimal not in (None, ".", ","):
        raise ModelError(f'decimal must be "." or ",", not {decimal!r}.')
    account, hints = account or Account(), set(hints)
    labels = hints - set(map(key, numbers))
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    place = f"{path.name}: " if path else ""
    try:
        if path is None or path.suffix.lower() in (".parquet", ".pq"):
            grids = [read_parquet(path) if path else read_frame(source)]
        elif _is_workbook(path, data := _content(path)):
            grids = read_workbook(bytes(data), path.name, sheet, skipped, account)
        else:
            grids = [read_text(data, path.name, hints, labels, encoding, delimiter)]
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror or error}.") from None
    if (sheet is not None or skipped) and not all(grid.name for grid in grids):
        raise ModelError(f"{place}this is no workbook, so it has no sheet {sheet or skipped[0]!r}.")
    grids = [replace(grid, account=account).without_blank_rows().with_decimal(decimal, labels) for grid in grids]
    if not any(map(len, grids)):
        raise ModelError(f"{place}the table is empty.")
    return list(filter(len, grids))


def check_dialect(grids: Sequence[Grid], options: Mapping[str, Any]) -> None:
    """Refuse an option for text files if none of these is one."""
    for name in ("encoding", "delimiter"):
        if options.get(name) is not None and not any(grid.delimiter for grid in grids):
            raise ModelError(f"{grids[0].place()}this is no text file, so " + Option(name) + " has no use.")


def _is_workbook(path: Path, data: Bytes) -> bool:
    for signature, kind in _OTHER_KINDS.items():
        if data[:4].startswith(signature):
            raise ModelError(f"{path.name}: this is {kind}.")
    return (path.suffix.lower() in (".xlsx", ".xlsm") and len(data) > 0) or data[:4] == b"PK\3\4"


def _content(path: Path) -> Bytes:
    """A large file is mapped, since copying it would take a third as long as parsing it."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if is_large(size) else file.read()
