"""Reading and writing files. The extension names the format, whose module is imported on first use."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bellwright.formats.programs import refuse_program
from bellwright.model import Model, ModelError, check_model
from bellwright.model.batch import Batch
from bellwright.runtime.files import PathLike, stamp

if TYPE_CHECKING:
    from bellwright.formats.results import read_policy, read_solution, write_policy, write_solution

__all__ = ["read", "read_policy", "read_solution", "write", "write_policy", "write_solution"]

_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")
_READERS = {
    **dict.fromkeys((*_TABLES, ".xlsm"), "tables.read_table"),
    ".npz": "native.read_native",
    ".drn": "drn.read_drn",
    ".umb": "umb.read_umb",
    ".tra": "prism_reader.read_prism",
    **dict.fromkeys((".mdp", ".pomdp"), "cassandra.read_cassandra"),
}
_WRITERS = {
    **dict.fromkeys(_TABLES, "tables.write_table"),
    ".npz": "native.write_native",
    ".drn": "drn.write_drn",
    ".umb": "umb.write_umb",
    ".tra": "prism_writer.write_prism",
    ".mdp": "cassandra.write_cassandra",
}


def read(path: PathLike, **options: Any) -> Model:
    """Read a model from a file, whose extension names the format. Nothing in a file is ever executed.

    | extension | format | `options` |
    |---|---|---|
    | `.csv` `.tsv` `.txt` `.xlsx` `.xlsm` `.parquet` | a table | those of `from_table` |
    | `.npz` | the native format, as `write` saves it | `memory_map` |
    | `.umb`, `.drn` | the binary format of PRISM and Storm, and Storm's text format | `normalize`, `fully_observed` |
    | `.tra` | PRISM's explicit files, with the `.lab`, `.sta`, `.srew` and `.trew` beside it | the same, `rates` |
    | `.mdp` `.pomdp` | Cassandra's format | `normalize`, `fully_observed` |

    - `normalize=True` rescales rows that do not sum to 1.
    - `fully_observed=True` reads a POMDP as if its state could be seen, which gives only a bound on its value.
    - `rates=True` says that a `.tra` file holds rates, where it does not say so itself.
    - `memory_map=True` leaves the arrays in the file, which then must not be overwritten while the model is in use.

    A model checker's labels become `model.sets`. `model.notes` lists what the file has and the model does not.

    Raises `ModelError`, with the file and where it can the line, if the file is missing, damaged or past a size limit,
    if its format has no such option, or for an interval or parametric model, a Markov automaton, a game or a POMDP.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"read takes the path of a file, not a {type(path).__name__}. For a frame, use from_table.")
    path = Path(path).expanduser()
    if not path.exists():
        raise ModelError(f"{path}: there is no such file.")
    refuse_program(path)
    reader = _function_for(path, _READERS, "read")
    _check_options(reader, path, options)
    try:
        before = stamp(path)
        model: Model = reader(path, **options)
        if path.is_file() and stamp(path) != before:  # the model may be part old and part new
            raise ModelError(f"{path}: the file changed while it was being read. Read it again.")
    except OSError as error:
        raise ModelError(f"{error.filename or path}: the file cannot be read: {error.strerror or error}.") from None
    return model


def write(model: Model, path: PathLike) -> None:
    """Write a model to a file, whose extension names the format. The file is replaced whole or not at all.

    `.npz` holds everything that a model has, and is the quickest. `.csv`, `.tsv`, `.txt`, `.xlsx` and `.parquet` are
    tables of transitions. `.umb`, `.drn`, `.tra` (with files of the same name beside it) and `.mdp` are for Storm,
    PRISM and pomdp-solve. `read` gives back a model with the same answers from each.

    Raises `ModelError`, and writes nothing, if the extension is unknown or the format would lose something that changes
    an answer, and `OSError` if the file cannot be written.
    """
    if isinstance(model, Batch):
        check_model(model)
    if not isinstance(model, Model):
        raise TypeError(f"write takes a model and then a path, but its first argument is a {type(model).__name__}.")
    check_model(model, timed=True)
    writer_for(path)(model.with_outcomes(), Path(path).expanduser())


def writer_for(path: PathLike) -> Callable[[Model, Path], None]:
    """The writer that an extension names, for refusing a name before there is a model to write."""
    return _function_for(Path(path), _WRITERS, "written")


def files_of(path: PathLike) -> list[Path]:
    """The files that make up the model at this path."""
    path = Path(path).expanduser()
    if path.suffix.lower() != ".tra" or not path.parent.is_dir():
        return [path]
    from bellwright.formats.prism_files import SideFiles

    return [path, *SideFiles.of(path).found.values()]


def _function_for(path: Path, functions: dict[str, str], done: str) -> Callable[..., Any]:
    if (extension := path.suffix.lower()) not in functions:
        cause = f"{extension} files cannot be {done}" if extension else "the name has no extension to tell the format"
        raise ModelError(f"{path}: {cause}. These can be {done}: {' '.join(functions)}")
    module, name = functions[extension].rsplit(".", 1)
    function: Callable[..., Any] = getattr(import_module(f"{__name__}.{module}"), name)
    return function


def _check_options(reader: Callable[..., Any], path: Path, options: dict[str, Any]) -> None:
    _, *taken = inspect.signature(reader).parameters
    if unknown := [option for option in options if option not in taken]:
        others = f"They take {', '.join(map(repr, taken))}." if taken else "They take none."
        raise ModelError(f"{path}: {path.suffix.lower()} files do not take the option {unknown[0]!r}. {others}")


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module(f"{__name__}.results"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
