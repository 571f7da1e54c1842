"""When kernels are compiled, and what signals do to them."""

import ctypes
import logging
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import bellwright as bw
from bellwright.runtime import compiler
from bellwright.runtime.jit import compile_function, kernel

needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs the C library")


class Timeout(ValueError):
    """Of a kind that Numba catches."""


class Ends(NamedTuple):
    head: np.ndarray
    length: int


@pytest.fixture
def alarm():
    """The number of a signal whose handler raises."""

    def ring(*_):
        raise Timeout

    before = signal.signal(signal.SIGTERM, ring)
    yield int(signal.SIGTERM)
    assert signal.signal(signal.SIGTERM, before) is ring


@pytest.fixture(params=["tested Numba", "untested Numba"])
def any_numba(request, monkeypatch):
    monkeypatch.setattr(compiler, "IS_TESTED", compiler.IS_TESTED and request.param == "tested Numba")


def printed_by(code, **variables):
    environment = os.environ | {"PYTHONPATH": str(Path(bw.__file__).parents[1])} | variables
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_small_solves_need_no_compiler_until_they_add_up():
    code = """
import sys, numpy, bellwright as bw
from bellwright.runtime import jit
print(round(bw.solve(bw.examples.maintenance(), bw.Discounted(0.99)).value("new"), 5))
length = jit.kernel(lambda array: len(array))
for calls in 90, 11:
    print({length(numpy.zeros(10_000)) for _ in range(calls)}, "numba" in sys.modules)
"""
    assert printed_by(code, NUMBA_DISABLE_JIT="1") == ["15662.70964", "{10000} False", "{10000} True"]


def test_with_numba_turned_off_a_kernel_still_overflows_in_silence(numba_setting):
    numba_setting("NUMBA_DISABLE_JIT", 1)
    result = kernel(lambda x: x * x).compiled(np.uint64(2**63))
    assert (type(result), result) == (np.uint64, 0)


@needs_posix
def test_a_signal_during_a_kernel_that_returns_arrays_raises_what_its_handler_does(alarm, any_numba):
    send = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(("raise", ctypes.CDLL(None)))

    @kernel
    def interrupted(send, number, array):
        send(number)
        return array[1:], Ends(array[:1], len(array)), array[2:]

    for _ in range(2):
        with pytest.raises(Timeout):
            interrupted.compiled(send, alarm, np.zeros(3))
        tail, ends, _ = interrupted.compiled(send, 0, np.arange(3.0))
        assert (tail.tolist(), type(ends), ends.head.tolist(), ends.length) == ([1, 2], Ends, [0], 3)


def test_results_are_freed_once_dropped():
    array, ends = np.zeros(3), kernel(lambda array: (Ends(array, 3), array))
    ends.compiled(array)
    before = sys.getrefcount(array), sys.getrefcount(Ends)
    for _ in range(10):
        ends.compiled(array)
    assert (sys.getrefcount(array), sys.getrefcount(Ends)) == before


@pytest.mark.skipif(not compiler.IS_TESTED, reason="needs the cache")
def test_a_signal_waits_for_the_compiler(alarm, caplog, tmp_path, monkeypatch, numba_setting):
    numba_setting("NUMBA_CACHE_DIR", tmp_path)
    caplog.set_level(logging.INFO, "bellwright.compiler")
    monkeypatch.setattr(caplog.handler, "emit", lambda record: signal.raise_signal(alarm))
    twice = kernel(lambda x: 2 * x)
    with pytest.raises(Timeout):
        twice.compiled(21)
    assert twice.compiled(21) == 42
    with pytest.raises(Timeout):
        twice.compiled(0.5)
    assert len(list(tmp_path.rglob("*.kernel"))) == 2


def test_a_signal_waits_until_numba_is_imported():
    code = """
import signal, sys
from bellwright.runtime.jit import kernel
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
sys.addaudithook(lambda event, of: event == "import" and of[0] == "numba.core.cpu" and signal.raise_signal(15))
twice = kernel(lambda x: 2 * x)
try:
    twice.compiled(1)
except SystemExit:
    print("numba" in sys.modules, twice.compiled(21))
"""
    assert printed_by(code, NUMBA_DISABLE_JIT="1") == ["True 42"]


@pytest.mark.skipif(not compiler.IS_TESTED, reason="needs the cache")
def test_a_signal_waits_while_a_kernel_from_disk_imports_blas(tmp_path):
    code = """
import signal, sys, numpy
from bellwright.runtime.jit import kernel
square = kernel(lambda x, is_wanted: (x @ x)[0, 0] if is_wanted else 0.0)
square.compiled(numpy.ones((2, 2)), False)
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
sys.addaudithook(lambda event, of: event == "import" and "scipy.linalg" in of[0] and signal.raise_signal(15))
try:
    square.compiled(numpy.ones((2, 2)), True)
except SystemExit:
    print("stopped")
print(square.compiled(numpy.ones((2, 2)), True))
"""
    printed = [printed_by(code, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert printed == [["2.0"], ["stopped", "2.0"]]


def test_functions_known_only_at_run_time_call_each_other_and_leave_no_file(any_numba, tmp_path, numba_setting):
    numba_setting("NUMBA_CACHE_DIR", tmp_path)
    share = compile_function(lambda x: 1 / x, error_model="python")
    both = compile_function(lambda x: (share(x), share(2 * x)))
    assert (both(2), share(8), list(tmp_path.iterdir())) == ((0.5, 0.25), 0.125, [])
    with pytest.raises(ZeroDivisionError):
        both(0)


def test_an_untested_numba_solves_without_the_cache_or_private_names_and_says_so(tmp_path):
    code = """
import logging, sys, numba
numba.__version__ = "1.0.0"
logging.basicConfig(stream=sys.stdout, format="%(message).20s")
import bellwright as bw
print(round(bw.solve(bw.examples.maintenance(), bw.Discounted(0.99)).value("new"), 5))
print({"bellwright.runtime.dispatcher", "bellwright.runtime.kernel_cache"} & set(sys.modules))
"""
    assert printed_by(code, NUMBA_CACHE_DIR=str(tmp_path)) == ["Numba 1.0.0 is newer", "15662.70964", "set()"]
    assert not list(tmp_path.iterdir())
