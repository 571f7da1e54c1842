"""The names of `operators/cuda/gpu.py` for Numba's CUDA simulator, in which each lane is a Python thread."""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Callable
from queue import SimpleQueue
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
from numba import cuda
from numba.cuda.simulator.kernelapi import FakeCUDAShared
from numpy.typing import NDArray

from bellwright.runtime.rounding import two_product

__all__ = ["two_product"]

WARP = 4  # with real sizes, one sweep would take seconds
BLOCK = 8
BLOCKS = 2
PATIENCE = 20  # seconds that a lane waits for its partner, before a kernel that would hang a GPU fails

_mail: dict[tuple[int, int], SimpleQueue[Any]] = {}
_allocating, _allocate = threading.Lock(), FakeCUDAShared.array


class DeviceArray(np.ndarray[Any, Any]):
    """Like CuPy's arrays, these refuse to be combined with arrays in main memory."""

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        return self.__array_function__(getattr(ufunc, method), (), args, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        result = function(*_bare(tuple(args)), **{name: _bare(option) for name, option in options.items()})
        return result.view(DeviceArray) if isinstance(result, np.ndarray) else result


def _bare(arg: Any) -> Any:
    if type(arg) is np.ndarray and arg.ndim:
        raise TypeError("an array in main memory was used on the GPU")
    if isinstance(arg, tuple | list):
        return tuple(map(_bare, arg))
    return arg.view(np.ndarray) if type(arg) is DeviceArray else arg


xp = SimpleNamespace(
    zeros=lambda size, dtype=float: upload(np.zeros(size, dtype)),
    empty=lambda size, dtype=float: upload(np.full(size, -1234567, dtype)),  # junk, so that a missed write shows
    arange=lambda size, dtype: upload(np.arange(size, dtype=dtype)),
)


def upload(array: NDArray[Any]) -> DeviceArray:
    return np.array(array).view(DeviceArray)


def download(array: DeviceArray) -> NDArray[Any]:
    return np.array(_bare(array))


def helper(function: Any) -> Any:
    return function


def swap(value: Any, distance: int) -> Any:
    """The simulator has no warp shuffles, so lanes write to each other."""
    lane = threading.current_thread().threadIdx.x
    _mail.setdefault((lane, lane ^ distance), SimpleQueue()).put(value)
    return _mail.setdefault((lane ^ distance, lane), SimpleQueue()).get(timeout=PATIENCE)


def in_any_lane(is_so: bool) -> bool:
    for power in range(WARP.bit_length() - 1):
        is_so |= swap(is_so, 1 << power)
    return is_so


def resident_threads() -> int:
    return BLOCKS * BLOCK


def free_memory() -> int:
    return sys.maxsize


def _allocate_in_turn(*args: Any) -> Any:
    """Left to Numba, two lanes that ask for a kernel's shared array at once can each be given one of their own."""
    with _allocating:
        return _allocate(*args)


def launch(kernel: Callable[..., None], threads: int, *args: Any) -> int:
    blocks, interval = max(1, min(BLOCKS, -(-threads // BLOCK))), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)  # the simulator polls its lanes without ever letting go of the interpreter
    try:
        with (
            mock.patch.object(FakeCUDAShared, "array", _allocate_in_turn),
            warnings.catch_warnings(action="ignore", category=RuntimeWarning),  # a GPU overflows in silence
        ):
            cuda.jit(kernel)[blocks, BLOCK](*_bare(args))
    finally:
        sys.setswitchinterval(interval)
    return blocks
