"""Fixtures for the GPU. Without one, Numba's simulator runs the same kernels."""

import sys
from functools import cache

import pytest

from bellwright.operators import devices


@cache
def has_gpu():
    try:
        import cupy

        return cupy.cuda.runtime.getDeviceCount() > 0
    except (ImportError, RuntimeError):
        return False


@pytest.fixture
def cuda(monkeypatch):
    """The name of the device, made usable for this test alone."""
    if not has_gpu():
        from numba.core import config

        monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
        config.reload_config()
        import cuda_simulator

        sys.modules["bellwright.operators.cuda.gpu"] = cuda_simulator  # for good, as the kernels keep what they import
        monkeypatch.setattr(devices, "_claim_gpu", lambda local_rank: None)
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"
