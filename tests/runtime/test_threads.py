"""Spreading work over threads, and solving from threads and from forked workers."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
from workloads import garnet

import bellwright as bw
from bellwright.runtime import threads
from bellwright.runtime.jit import kernel
from bellwright.runtime.threads import at_most_threads, balanced_blocks, in_batches, in_parallel

PATIENCE = 600  # seconds, after which a wait counts as a hang


def values_of(seed):
    w = garnet(0.04, seed)
    return bw.solve(bw.from_pairs(w.transitions, w.rewards, w.state, w.action), bw.Discounted(w.discount)).values


@pytest.fixture
def alone():
    bw.set_threads(1)
    values = [values_of(seed) for seed in range(4)]
    bw.set_threads(3)
    yield values
    bw.set_threads(None)


def test_several_threads_can_solve_at_once(alone):
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(values_of, range(4))), alone)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_worker_that_is_forked_while_its_parent_compiles_can_solve_and_compile(alone):
    from numba.core.compiler_lock import global_compiler_lock

    def compile_slowly():
        with global_compiler_lock:
            is_compiling.set()
            time.sleep(0.05)

    def work():
        results.send((values_of(1), kernel(lambda x: x + 1).compiled(1)))

    values_of(0)
    is_compiling, (received, results) = threading.Event(), multiprocessing.Pipe()
    threading.Thread(target=compile_slowly).start()
    is_compiling.wait()
    multiprocessing.get_context("fork").Process(target=work, daemon=True).start()
    results.close()
    assert received.poll(PATIENCE)
    values, two = received.recv()
    assert (values.tolist(), two) == (alone[1].tolist(), 2)


def test_blocks_hold_equally_many_entries_not_rows(alone):
    offsets = np.array([0, 300_000, 400_000, 500_000, 600_000, 600_001, 900_000])
    assert balanced_blocks(offsets) == [(0, 1), (1, 4), (4, 6)]


def test_batches_come_in_order_and_are_made_no_sooner_than_needed(alone):
    made = []
    batches = in_batches(lambda *batch: made.append(batch) or batch, 9, 2)
    assert (next(batches), len(made)) == ((0, 2), 3)
    assert list(batches) == [(2, 4), (4, 6), (6, 8), (8, 9)]


def test_threads_that_were_started_earlier_stay_idle_once_fewer_are_allowed(alone):
    def work(start, stop):
        time.sleep(0.002)  # lets any other thread take a block
        return threading.get_ident()

    blocks = [(i, i + 1) for i in range(12)]
    in_parallel(work, blocks)
    with at_most_threads(1):
        assert set(in_parallel(work, blocks)) == {threading.get_ident()}


def test_an_error_in_a_worker_reaches_the_caller(alone):
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda start, stop: 1 / (start - 1), [(0, 1), (1, 2), (2, 3)])


def test_no_block_runs_on_after_ctrl_c(alone):
    has_started, was_pressed, finished = threading.Event(), threading.Event(), []

    def work(start, stop):
        if start == 0:
            has_started.wait(PATIENCE)
            was_pressed.set()
            raise KeyboardInterrupt
        has_started.set()
        was_pressed.wait(PATIENCE)
        time.sleep(0.02)  # only lets a caller that does not wait get ahead
        finished.append(start)

    with pytest.raises(KeyboardInterrupt):
        in_parallel(work, [(0, 1), (1, 2)])
    assert finished == [1]


def test_no_block_runs_on_after_a_second_signal(alone):
    has_started, finished = threading.Event(), []

    def work(start, stop):
        if start == 0:
            has_started.wait(PATIENCE)
            raise KeyboardInterrupt
        has_started.set()
        deadline = time.monotonic() + 5
        while signal.getsignal(signal.SIGTERM) is signal.default_int_handler and time.monotonic() < deadline:
            time.sleep(0.001)  # until the caller waits
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(0.02)
        finished.append(start)

    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        in_parallel(work, [(0, 1), (1, 2)])
    signal.signal(signal.SIGTERM, before)
    assert finished == [1]


def test_a_worker_overflows_as_quietly_as_its_caller(alone):
    both = threading.Barrier(2, timeout=PATIENCE)

    def work(start, stop):
        both.wait()
        return np.geterr()["over"]

    with np.errstate(over="ignore"):
        assert in_parallel(work, [(0, 1), (1, 2)]) == ["ignore", "ignore"]


def test_the_caller_works_alone_where_no_thread_can_be_started(alone, monkeypatch):
    monkeypatch.setattr(threads, "_pool", threads._Pool())
    monkeypatch.setattr(threading.Thread, "start", Mock(side_effect=RuntimeError("can't start new thread")))
    assert in_parallel(lambda start, stop: stop, [(0, 1), (1, 2)]) == [1, 2]
