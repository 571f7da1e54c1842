"""Choosing the operator for a device."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from bellwright.model import Dynamics, ModelError
from bellwright.operators.cpu import CpuBellman
from bellwright.operators.protocol import Bellman
from bellwright.runtime.arrays import Vector
from bellwright.runtime.extras import require
from bellwright.runtime.interrupts import HeldSignals

OperatorFactory: TypeAlias = Callable[[Dynamics, Vector, float], Bellman]  # from dynamics, rewards and a discount


def operator_for(device: str, local_rank: int | None = None) -> OperatorFactory:
    """The operator of this device, or an error that says what it lacks. A machine's ranks take its GPUs in turn."""
    if device == "cpu":
        return CpuBellman
    if device != "cuda":
        raise ModelError(f"there is no device {device!r}. Use 'cpu' or 'cuda'.")
    with HeldSignals():  # this imports Numba
        _claim_gpu(local_rank)
        from bellwright.operators.cuda import CudaBellman

    return CudaBellman.of


def _claim_gpu(local_rank: int | None) -> None:
    runtime = require("cupy", "cuda", "the device 'cuda'").cuda.runtime
    require("numba_cuda", "cuda", "the device 'cuda'")
    if require("numba", "cuda", "the device 'cuda'").config.ENABLE_CUDASIM:
        raise ModelError("the device 'cuda' does not run in Numba's simulator. Unset NUMBA_ENABLE_CUDASIM.")
    try:
        count = runtime.getDeviceCount()
        runtime.setDevice(runtime.getDevice() if local_rank is None else local_rank % count)
        runtime.free(0)  # makes the context, which Numba then shares
    except RuntimeError as error:
        raise ModelError(
            f"the device 'cuda' needs an NVIDIA GPU with driver 580 or later, and none answers ({error}).\n"
            "Check that nvidia-smi lists one and that CUDA_VISIBLE_DEVICES does not hide it, or use the device 'cpu'."
        ) from None
