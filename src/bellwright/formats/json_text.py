"""JSON that any parser accepts. Arrow spells long arrays of floats, nine times as fast as `json` does."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bellwright.formats.document import Document
from bellwright.model import ModelError
from bellwright.model.inputs import is_frame
from bellwright.model.spelling import spell, spellings
from bellwright.runtime.files import PathLike, atomic_write
from bellwright.runtime.threads import in_batches

# JSON has no word for infinity. This is a valid number, and Python, JavaScript and R read it as infinite.
INFINITY = "1e999"
ARROW_NUMBERS = 100_000  # for fewer, importing Arrow takes longer than it saves
BATCH_NUMBERS = 100_000  # turned into text at a time
_PLAIN = {str, int, bool, type(None)}


def json_pieces(value: Any) -> Iterator[str]:
    """The ASCII text of dicts, frames, lists and arrays. NaN is null, and a tuple or other label is its spelling."""
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) in _PLAIN or isinstance(value, str):
        yield json.dumps(value)
    elif isinstance(value, float):
        yield _number(value)
    elif isinstance(value, Mapping) or is_frame(value):
        yield "{"
        for i, (name, part) in enumerate(value.items()):
            yield f"{', ' * (i > 0)}{json.dumps(spell(name))}: "
            yield from json_pieces(part)
        yield "}"
    elif hasattr(value, "__array__"):
        yield from _array(np.asarray(value))
    elif isinstance(value, Sequence) and not isinstance(value, tuple | bytes):
        yield from _list(list(value))
    else:
        yield json.dumps(spell(value))


def write_json(value: Any, path: PathLike) -> None:
    """Write what `json_pieces` takes, whole or not at all."""
    with atomic_write(path) as temporary, temporary.open("w", encoding="ascii") as file:
        file.writelines(json_pieces(value))
        file.write("\n")


def read_json(path: PathLike) -> Document:
    """The object in a file."""
    try:
        text = Path(path).read_bytes()
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror or error}.") from None
    return Document.parse(text, Path(path).name)


def _number(value: float) -> str:
    return repr(value) if math.isfinite(value) else "null" if math.isnan(value) else "-" * (value < 0) + INFINITY


def _list(items: list[Any]) -> Iterator[str]:
    kinds = set(map(type, items))
    if kinds <= _PLAIN:
        yield json.dumps(items)
    elif kinds == {tuple}:
        yield json.dumps(spellings(items))
    elif kinds <= _PLAIN | {tuple}:
        yield json.dumps([spell(item) if type(item) is tuple else item for item in items])
    elif kinds == {float}:
        yield f"[{', '.join(map(_number, items))}]"
    else:
        yield f"[{', '.join(''.join(json_pieces(item)) for item in items)}]"


def _array(array: np.ndarray[Any, Any]) -> Iterator[str]:
    if array.dtype != np.float64 or array.ndim != 1 or len(array) < ARROW_NUMBERS:
        yield from _list(array.tolist())
        return
    import pyarrow as pa
    import pyarrow.compute as pc

    def batch(start: int, stop: int) -> str:
        numbers = array[start:stop]
        texts = pa.array(numbers).cast(pa.string())
        joined: str = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), ", ")[0].as_py()
        return joined if np.isfinite(numbers).all() else joined.replace("inf", INFINITY).replace("nan", "null")

    for number, joined in enumerate(in_batches(batch, len(array), BATCH_NUMBERS)):
        yield from (", " if number else "[", joined)
    yield "]"
