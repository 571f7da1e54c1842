"""Refusing an `--out` that cannot work or would destroy an input, before the work is done."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import bellwright as bw
from bellwright.cli.builders import literal
from bellwright.cli.files import file_and_sheet, is_same_file
from bellwright.runtime.extras import require

DESTINATIONS = "out", "policy_out", "report"


def check_destination(arguments: Mapping[str, Any]) -> None:
    """Hold each file that is to be written against the file system and the other arguments."""
    if not (names := [name for name in DESTINATIONS if arguments.get(name) is not None]):
        return
    if not arguments.get("mpi"):
        _check_all(names, arguments)
        return
    from bellwright.operators.mpi import Team

    # Only rank 0 writes, and the others may not see its disk. All must hear of a refusal, or they would wait for ever.
    with (team := Team()).together():
        if team.rank == 0:
            _check_all(names, arguments)


def _check_all(names: list[str], arguments: Mapping[str, Any]) -> None:
    if len({os.path.realpath(arguments[name]) for name in names}) < len(names):
        raise bw.ModelError("two results would be written to one file. Name another for one of them.")
    for name in names:
        _check(Path(arguments[name]), arguments)


def _check(out: Path, arguments: Mapping[str, Any]) -> None:
    if out.is_dir():
        raise bw.ModelError(f"{out} is a folder. Give the name of a file to write.")
    if not out.parent.is_dir():
        raise bw.ModelError(f"{out}: there is no folder {out.parent} to write it in.")
    if out.suffix.lower() == ".xlsx":
        require("openpyxl", "excel", "Writing an Excel file")
    for written in _files_of(out):
        if any(is_same_file(written, file) for file in _inputs(arguments)):
            raise _refusal(written)
    if arguments.get("checkpoint") and os.path.realpath(out) == os.path.realpath(arguments["checkpoint"]):
        raise _refusal(out)


def _refusal(out: Path) -> bw.ModelError:
    return bw.ModelError(f"{out} is an input of this command, which writing would replace. Name another file.")


def _inputs(arguments: Mapping[str, Any]) -> Iterator[Path]:
    """Whatever in the arguments may be the name of a file, with the files that are read along with it."""
    settings = [literal(text.partition("=")[2]) for text in arguments.get("settings") or ()]
    for text in _texts([settings, [given for name, given in arguments.items() if name not in DESTINATIONS]]):
        for name in {text, text.rpartition(":")[0], file_and_sheet(text)[0]}:  # also model.py:name, book.xlsx:SHEET
            yield from _files_of(Path(os.path.expanduser(name)))


def _texts(given: Any) -> Iterator[str]:
    if isinstance(given, str | Path):
        yield str(given)
    elif isinstance(given, list | tuple | set | dict):
        for part in given.values() if isinstance(given, dict) else given:
            yield from _texts(part)


def _files_of(path: Path) -> list[Path]:
    if path.suffix.lower() != ".tra":  # the only model of several files, and the library takes time to import
        return [path]
    from bellwright.formats import files_of

    return files_of(path)


@contextmanager
def unread_destination(arguments: Mapping[str, Any]) -> Iterator[None]:
    """Refuse a destination as soon as the user's own code opens it, since no argument names what that reads."""
    outs = [out for out in map(arguments.get, DESTINATIONS) if out is not None and os.path.isfile(out)]
    is_watching = bool(outs) and ".py:" in str(arguments.get("model")).lower()

    def watch(event: str, details: tuple[Any, ...]) -> None:
        if is_watching and event == "open" and isinstance(details[0], str | os.PathLike):
            for out in outs:
                if is_same_file(details[0], out):
                    raise _refusal(out)

    if is_watching:
        sys.addaudithook(watch)
    try:
        yield
    finally:
        is_watching = False  # a hook cannot be removed


def check_extension(out: Path | None, extensions: tuple[str, ...]) -> None:
    """Refuse a kind of file that the command cannot write."""
    if out is not None and out.suffix.lower() not in extensions:
        raise bw.ModelError(f"{out}: the extension tells the format, and this command can write {' '.join(extensions)}")
