"""All that needs a real GPU: compiling and launching kernels, and moving arrays. Tests put a simulator in its place."""

from __future__ import annotations

import functools
import math
import threading
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar, cast

import cupy as xp
import cupyx
import numba
import numpy as np
from numba import cuda, types
from numpy.typing import NDArray

from bellwright.runtime import rounding
from bellwright.runtime.compiler import with_numbas_cache
from bellwright.runtime.threads import in_parallel, thread_count

__all__ = ["xp"]

F = TypeVar("F", bound=Callable[..., Any])

WARP = 32
BLOCK = 256
REGISTERS = 65_536  # of a multiprocessor, on every GPU that CUDA 13 supports
CHUNK_BYTES = 1 << 22  # large enough to hide the cost of a call, small enough to stay in the cache
MOST_THREADS = 12  # more than fill the bus

_buffers_in_use = threading.Lock()
# Kernels take helpers and constants from these, so a change to any must reach the cache.
_SOURCES = [path.read_bytes() for path in (*sorted(Path(__file__).parent.glob("*.py")), Path(rounding.__file__))]


def helper(function: F) -> F:
    """Mark a function that kernels call."""
    return cast("F", cuda.jit(device=True, forceinline=True)(function))


@helper
def swap(value: Any, distance: int) -> Any:
    """Trade a value with the lane at this distance. The whole warp must call it: a part would do so far more slowly."""
    return cuda.shfl_xor_sync(0xFFFFFFFF, value, distance)


@helper
def in_any_lane(is_so: Any) -> bool:
    return cuda.any_sync(0xFFFFFFFF, is_so)  # type: ignore[no-any-return]


@helper
def two_product(a: float, b: float) -> tuple[float, float]:
    """The rounded product, and exactly what the rounding lost."""
    product = cuda.libdevice.dmul_rn(a, b)  # a plain product could be fused into the sum that it enters next
    return product, cuda.fma(a, b, -product)


def resident_threads() -> int:
    """How many threads the GPU can hold at once."""
    return math.prod(_multiprocessors(xp.cuda.runtime.getDevice()))


def free_memory() -> int:
    return int(xp.cuda.runtime.memGetInfo()[0] + xp.get_default_memory_pool().free_bytes())


def launch(kernel: Callable[..., None], threads: int, *args: Any) -> int:
    """Start a kernel on at most this many threads, without waiting for it. Returns how many blocks it got.

    Arrays are passed as bare addresses: Numba would take longer to describe them than many a sweep takes.
    """
    kinds = tuple(arg.dtype.char if isinstance(arg, xp.ndarray) else isinstance(arg, float) for arg in args)
    device, stream = xp.cuda.runtime.getDevice(), xp.cuda.get_current_stream().ptr
    start, blocks = _configured(kernel, kinds, -(-threads // BLOCK), device, stream)
    start(*(arg.data.ptr if isinstance(arg, xp.ndarray) else arg for arg in args))
    return blocks


@functools.lru_cache(256)
def _configured(kernel: Any, kinds: tuple[str | bool, ...], blocks: int, device: int, stream: int) -> tuple[Any, int]:
    """No more blocks than fit at once, since a second wave would leave most of the GPU idle."""
    compiled, (multiprocessors, threads) = _compiled(kernel, kinds, device), _multiprocessors(device)
    registers = -(-compiled.get_regs_per_thread() // 8) * 8
    blocks = max(1, min(blocks, multiprocessors * (min(threads, REGISTERS // registers) // BLOCK)))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Grid size")  # a small model has no use for a large grid
        return compiled[blocks, BLOCK, cuda.external_stream(stream) if stream else 0], blocks


@functools.cache
def _compiled(kernel: Any, kinds: tuple[str | bool, ...], device: int) -> Any:
    scalars = {True: types.float64, False: types.int64}
    signature = [scalars[k] if isinstance(k, bool) else types.CPointer(numba.from_dtype(xp.dtype(k))) for k in kinds]
    runtime = xp.cuda.runtime
    versions = version("numba-cuda"), runtime.runtimeGetVersion(), runtime.driverGetVersion()
    facts = _SOURCES, versions, xp.cuda.Device(device).compute_capability
    return with_numbas_cache(cuda.jit, kernel, types.void(*signature), facts)


@functools.cache
def _multiprocessors(device: int) -> tuple[int, int]:
    """How many there are, and how many threads each holds."""
    attributes = xp.cuda.Device(device).attributes
    return attributes["MultiProcessorCount"], attributes["MaxThreadsPerMultiProcessor"]


def upload(array: NDArray[Any]) -> Any:
    """A copy on the GPU."""
    array = np.ascontiguousarray(array)
    copy = xp.empty(array.shape, array.dtype)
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
    _transfer(copy, xp.ascontiguousarray(array), is_upload=False)
    return copy


def _transfer(host: NDArray[Any], device: Any, is_upload: bool) -> None:
    """The bus is several times as fast as one thread can copy, so each passes its share through a pinned buffer."""
    xp.cuda.get_current_stream().synchronize()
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
    return cupyx.empty_pinned(CHUNK_BYTES, np.uint8), xp.cuda.Stream(non_blocking=True)
