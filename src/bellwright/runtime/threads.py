"""How many threads there are, and running a kernel over blocks of work on all of them.

Numba's own threading layers are each unsafe either after a fork or when called from several threads. Kernels release
the interpreter lock, so ordinary threads serve, and they are safe in both cases.
"""

from __future__ import annotations

import functools
import logging
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import copy_context
from itertools import pairwise
from numbers import Integral
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from bellwright.runtime.arrays import Index, even_cuts, frozen
from bellwright.runtime.interrupts import HeldSignals
from bellwright.runtime.jit import kernel

R = TypeVar("R")
Block = tuple[int, int]

WORK_PER_THREAD = 100_000  # with fewer entries than this, waking a thread costs more than it saves
LOOK_UP_COST = 4  # in entries of a sweep
CONTROL_GROUP = Path("/sys/fs/cgroup")
# joblib sets the second in its workers, so that together they use each core once.
VARIABLES = "BELLWRIGHT_THREADS", "NUMBA_NUM_THREADS"

_chosen: int | None = None


def set_threads(count: int | None) -> None:
    """Use `count` threads from now on, in the whole process.

    `None` goes back to the default. That is the environment's `BELLWRIGHT_THREADS`, or else its `NUMBA_NUM_THREADS`, or
    else one for each core that the process may use, given its CPU affinity and its container's quota.

    Raises `ValueError` unless `count` is `None` or a whole number from 1.
    """
    global _chosen
    if count is not None and not (isinstance(count, int | Integral) and count >= 1):
        raise ValueError(f"the number of threads must be a whole number from 1, not {count!r}.")
    _chosen = count and int(count)


def thread_count() -> int:
    """How many threads kernels use."""
    return _chosen or _threads_in_environment() or core_count()


@contextmanager
def at_most_threads(count: int) -> Iterator[None]:
    """Use no more threads than this within the block."""
    before = _chosen
    set_threads(min(count, thread_count()))
    try:
        yield
    finally:
        set_threads(before)


def own_cores() -> set[int]:
    """The cores that this process may run on."""
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def core_count() -> int:
    """How many cores this process can keep busy."""
    cores = len(own_cores())
    return min(cores, _quota(CONTROL_GROUP) or cores)


@functools.cache
def _quota(group: Path) -> int | None:
    """The cores' worth of time that a container is allowed, from either version of Linux's control groups."""
    for files in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:
        with suppress(OSError, ValueError):
            allowed, period = (int(word) for file in files for word in (group / file).read_text().split())
            return math.ceil(allowed / period) if allowed > 0 else None
    return None


def _threads_in_environment() -> int | None:
    return next(filter(None, (_parsed(name, os.environ.get(name, "")) for name in VARIABLES)), None)


@functools.cache  # so that it warns once
def _parsed(name: str, text: str) -> int | None:
    if text.strip().isdecimal() and int(text):
        return int(text)
    if text:
        logging.getLogger("bellwright").warning("%s=%r is ignored: it must be a whole number from 1.", name, text)
    return None


def even_blocks(items: int, work: int | None = None) -> list[Block]:
    """Ranges of equally many items, one for each thread that `work` entries in all can keep busy."""
    count = _block_count(items if work is None else work)
    if count == 1:
        return [(0, items)]
    return list(pairwise(sorted({items * block // count for block in range(count + 1)})))


def balanced_blocks(offsets: Index, within: Index | None = None) -> list[Block]:
    """Ranges of segments that hold equally many entries, or ranges of the groups of segments that start `within`."""
    work, items = int(offsets[-1]), len(offsets if within is None else within) - 1
    count = _block_count(work)
    if count == 1:
        return [(0, items)]
    cuts = even_cuts(offsets, count)
    if within is not None:
        cuts = within.searchsorted(cuts.astype(within.dtype))
    return list(pairwise(sorted({0, *cuts.tolist(), items})))


def in_parallel(function: Callable[..., R], blocks: Sequence[Block], *args: Any) -> list[R]:
    """Call `function(start, stop, *args)` for every block, and return the results in order.

    After an error or a signal no further block is started, and none is still running when the caller hears of it.
    """
    if len(blocks) == 1:
        return [function(*blocks[0], *args)]
    # The context holds the caller's `np.errstate`.
    jobs = [_Job(functools.partial(copy_context().run, function, *block, *args)) for block in blocks]
    try:
        _pool.offer(jobs[1:])
        # The caller takes whatever no worker has started, so a busy core delays nothing.
        for job in jobs:
            job.run()
        return [job.result() for job in jobs]
    except BaseException:
        with HeldSignals():  # a second signal must not cut the wait short
            for job in jobs:
                job.call = None
            for job in jobs:
                job.wait()
        raise


def in_batches(make: Callable[[int, int], R], count: int, size: int) -> Iterator[R]:
    """`make(start, stop)` for ranges of `size` that cover `count` things, in order, made one a thread at a time."""
    blocks = [(start, min(start + size, count)) for start in range(0, count, size)]
    for first in range(0, len(blocks), threads := thread_count()):
        yield from in_parallel(make, blocks[first : first + threads])


def gather(numbers: NDArray[Any], places: Index) -> NDArray[Any]:
    """`numbers[places]` on all cores, without the copy that NumPy makes of 32-bit places. They are trusted."""
    gathered, blocks = np.empty(len(places), numbers.dtype), even_blocks(len(places), LOOK_UP_COST * len(places))
    in_parallel(_gather, blocks, frozen(numbers), frozen(places), gathered)
    return gathered


@kernel
def _gather(start: int, stop: int, numbers: NDArray[Any], places: Index, gathered: NDArray[Any]) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        gathered[i] = numbers[places[i]]


def _block_count(work: int) -> int:
    return 1 if work < 2 * WORK_PER_THREAD else min(thread_count(), work // WORK_PER_THREAD)


class _Job:
    """One call, made by the first thread to get to it. Handing one over costs a fraction of what a `Future` does."""

    def __init__(self, call: Callable[[], Any]) -> None:
        self.call: Callable[[], Any] | None = call  # until it is taken or cancelled
        self._running = threading.Lock()
        self._result: Any = None
        self._error: BaseException | None = None

    def run(self) -> None:
        if self.call is None:
            return
        with self._running:
            call, self.call = self.call, None
            try:
                if call is not None:
                    self._result = call()
            except BaseException as error:
                self._error = error
                raise

    def wait(self) -> None:
        with self._running:
            pass

    def result(self) -> Any:
        self.wait()
        if self._error is not None:
            raise self._error
        result, self._result = self._result, None  # the queue may hold on to the job for a while
        return result


class _Pool:
    """Daemon threads that serve one queue."""

    def __init__(self) -> None:
        self.forget_threads()

    def forget_threads(self) -> None:
        self._jobs: SimpleQueue[Iterator[_Job]] = SimpleQueue()
        self._threads = 0

    def offer(self, jobs: list[_Job]) -> None:
        """As many threads as are allowed now share the jobs, however many were started before."""
        helpers, shared = min(len(jobs), thread_count() - 1), iter(jobs)
        if self._threads < helpers:
            self._grow_to(helpers)
        for _ in range(min(helpers, self._threads)):
            self._jobs.put(shared)

    def _grow_to(self, count: int) -> None:
        with HeldSignals(), suppress(RuntimeError):  # the system allows no more threads, or Python is exiting
            while self._threads < count:
                threading.Thread(target=self._serve, name="bellwright", daemon=True).start()
                self._threads += 1

    def _serve(self) -> None:
        while True:
            for job in self._jobs.get():
                with suppress(BaseException):  # the job keeps it for the caller
                    job.run()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.forget_threads)
