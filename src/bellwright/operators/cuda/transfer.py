"""Moving large arrays to and from the GPU, which can take longer than solving the model.

The bus is several times as fast as one thread can copy, so each thread passes its share through a pinned buffer.
"""

from __future__ import annotations

import functools
import threading
from typing import Any

import cupy
import cupyx
import numpy as np
from numpy.typing import NDArray

from bellwright.runtime.threads import in_parallel, thread_count

CHUNK_BYTES = 1 << 22  # large enough to hide the cost of a call, small enough to stay in the cache
MOST_THREADS = 12  # more than fill the bus

_buffers_in_use = threading.Lock()


def upload(array: NDArray[Any]) -> Any:
    """A copy on the GPU."""
    array = np.ascontiguousarray(array)
    copy = cupy.empty(array.shape, array.dtype)
    if array.nbytes > CHUNK_BYTES:
        _transfer(array, copy, is_upload=True)
    else:
        copy.set(array)
    return copy


def download(array: Any) -> NDArray[Any]:
    """A copy in main memory."""
    if array.nbytes <= CHUNK_BYTES:
        return array.get()  # type: ignore[no-any-return]
    copy = np.empty(array.shape, array.dtype)
    _transfer(copy, cupy.ascontiguousarray(array), is_upload=False)
    return copy


def _transfer(host: NDArray[Any], device: Any, is_upload: bool) -> None:
    cupy.cuda.get_current_stream().synchronize()
    threads = min(thread_count(), MOST_THREADS, host.nbytes // CHUNK_BYTES)
    with _buffers_in_use:
        shares = [(thread, threads) for thread in range(threads)]
        in_parallel(_transfer_share, shares, host.reshape(-1).view(np.uint8), device, is_upload)


def _transfer_share(thread: int, threads: int, host: NDArray[np.uint8], device: Any, is_upload: bool) -> None:
    with device.device:
        buffer, stream = _staging(thread, device.device.id)
        for start in range(len(host) * thread // threads, stop := len(host) * (thread + 1) // threads, CHUNK_BYTES):
            size, there = min(CHUNK_BYTES, stop - start), device.data + start
            if is_upload:
                buffer[:size] = host[start : start + size]
                there.copy_from_host_async(buffer.ctypes.data, size, stream)
                stream.synchronize()
            else:
                there.copy_to_host_async(buffer.ctypes.data, size, stream)
                stream.synchronize()
                host[start : start + size] = buffer[:size]


@functools.cache
def _staging(thread: int, device: int) -> tuple[NDArray[np.uint8], Any]:
    return cupyx.empty_pinned(CHUNK_BYTES, np.uint8), cupy.cuda.Stream(non_blocking=True)
