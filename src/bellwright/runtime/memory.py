"""How much memory is free, and arrays that grow without being copied."""

from __future__ import annotations

import math
import mmap
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellwright.runtime.threads import CONTROL_GROUP, WORK_PER_THREAD, in_parallel

MAPPED_BYTES = 2**21  # a smaller array is quicker to copy than to map


def available_bytes() -> float:
    """What this process can still take, within its container's limit. It is infinite where Linux does not say."""
    free = math.inf
    with suppress(OSError, IndexError):
        free = 1024 * _entry(Path("/proc/meminfo"), "MemAvailable:")
    for folder, limit, used in [(".", "memory.max", "anon"), ("memory", "memory.limit_in_bytes", "total_rss")]:
        with suppress(OSError, IndexError, ValueError):
            group = CONTROL_GROUP / folder
            free = min(free, int((group / limit).read_text()) - _entry(group / "memory.stat", used))
    return free


def keep_freed_memory() -> None:
    """Spare blocks of a few megabytes their page faults: glibc keeps twice the largest that it has freed, to 32 MiB."""
    np.empty(2**25 - 2**16, np.uint8)


def _entry(file: Path, name: str) -> int:
    return int(re.findall(rf"^{name} +(\d+)", file.read_text(), re.MULTILINE)[0])


class Growing:
    """An array to append to. Room that is not yet used costs nothing, and on Linux growing moves no data."""

    def __init__(self, dtype: type[np.generic]) -> None:
        self._dtype = np.dtype(dtype)
        self._memory: bytearray | mmap.mmap = bytearray()
        self.nbytes = 0

    def __len__(self) -> int:
        return self.nbytes // self._dtype.itemsize

    def extend(self, parts: Sequence[NDArray[Any]]) -> None:
        """Append these arrays, on several threads if they are long."""
        cuts = list(accumulate(map(len, parts), initial=len(self)))
        if (needed := cuts[-1] * self._dtype.itemsize) > len(self._memory):
            self._reserve(2 * needed)
        self.nbytes = needed
        if len(parts) > 1 and cuts[-1] - cuts[0] >= WORK_PER_THREAD:
            in_parallel(lambda i, _: self._write(cuts[i], parts[i]), list(pairwise(range(len(cuts)))))
        else:
            for start, part in zip(cuts, parts, strict=False):
                self._write(start, part)

    def array(self) -> NDArray[Any]:
        """The elements so far, not copied."""
        return np.frombuffer(self._memory, self._dtype, len(self))

    def _write(self, start: int, part: NDArray[Any]) -> None:
        self.array()[start : start + len(part)] = part

    def _reserve(self, size: int) -> None:
        if isinstance(self._memory, mmap.mmap):
            with suppress(SystemError, OSError, BufferError, AttributeError, TypeError):  # not every system can
                self._memory.resize(size - size % -MAPPED_BYTES)
                return
        before = self.array()
        if size < MAPPED_BYTES:
            self._memory = bytearray(size)
        else:
            self._memory = _private_map(size - size % -MAPPED_BYTES)
        self._write(0, before)


def _private_map(size: int) -> mmap.mmap:
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) if hasattr(mmap, "MAP_PRIVATE") else mmap.mmap(-1, size)
    with suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)  # as NumPy does: filling and sweeping then take far fewer faults and misses
    return memory
