"""Making lines of text from arrays, with Arrow. A float gets the fewest digits that read back as the same float."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bellwright.runtime.arrays import Index, Mask
from bellwright.runtime.threads import in_batches

Texts: TypeAlias = Any  # an Arrow array of strings
LINES_AT_ONCE = 50_000  # fewer stay in the cache, and more spend less time in Python
_STRING = pa.large_string()


def texts(strings: list[str]) -> Texts:
    """These ASCII strings as an array."""
    ends = np.cumsum([0, *map(len, strings)], dtype=np.int64)
    return _from_buffers(ends, pa.py_buffer("".join(strings).encode("ascii")))


def joined(*parts: str | Index | Texts) -> Texts:
    """One string for each element, joined from fixed text and arrays of numbers or strings."""
    return pc.binary_join_element_wise(*map(_as_text, (*parts, "")))


def pick(strings: Texts, positions: Index) -> Texts:
    """The strings at these positions."""
    return strings.take(_as_arrow(positions))


def where(mask: Mask, string: str) -> Texts:
    """This string where the mask is true, and nothing elsewhere."""
    return pick(texts(["", string]), mask.view(np.int8))


def placed(strings: Texts, positions: Index, count: int) -> Texts:
    """`count` strings, which are empty but for these at their rising positions. One before position 0 is left out."""
    ends, content = _buffers(strings)
    return _from_buffers(np.repeat(ends, np.diff(positions.clip(-1), prepend=-1, append=count)), content)


def write_lines(path: Path, header: Iterable[str], count: int, lines: Callable[[int, int], Texts]) -> None:
    """Write a header, and then `lines(start, stop)` for ranges that cover `count` things, made on all cores."""
    with path.open("wb") as file:
        file.write("".join(f"{line}\n" for line in header).encode())
        for strings in filter(len, in_batches(lines, count, LINES_AT_ONCE)):
            ends, content = _buffers(strings)
            file.write(memoryview(content)[ends[0] : ends[-1]])


def _as_text(part: str | Index | Texts) -> Any:
    if isinstance(part, str):
        return texts([part])[0]
    return _as_arrow(part).cast(_STRING) if isinstance(part, np.ndarray) else part


def _as_arrow(numbers: Index) -> Any:
    """Unlike `pyarrow.array`, this does not import pandas."""
    buffer = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, buffer])


def _buffers(strings: Texts) -> tuple[Index, Any]:
    """Where each string starts and the last one ends, and their bytes."""
    _, ends, content = strings.buffers()
    return np.frombuffer(ends, np.int64, len(strings) + 1, 8 * strings.offset), content


def _from_buffers(ends: Index, content: Any) -> Texts:
    return pa.Array.from_buffers(_STRING, len(ends) - 1, [None, pa.py_buffer(ends), content])
