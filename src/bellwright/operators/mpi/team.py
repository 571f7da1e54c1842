"""The ranks of a communicator, which succeed or fail together.

Every exchange opens with the same roll call, in which each rank says what it is about to do. A rank that has failed
says that instead, so the others learn of it wherever they are, and nobody is left waiting.
"""

from __future__ import annotations

import os
import pickle
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from enum import IntEnum, auto
from typing import Any, TypeVar

import numpy as np

from bellwright.model import ModelError
from bellwright.runtime.arrays import LARGEST_INDEX, Index, Vector
from bellwright.runtime.extras import MissingExtraError, require
from bellwright.runtime.interrupts import HeldSignals

T = TypeVar("T")

NUMBERS_PER_CALL = 4  # a roll call has room for this many, beside the step
MOST_BYTES = LARGEST_INDEX  # before version 4, MPI counts in 32 bits
SPIN_SECONDS = 1e-4  # a rank that has waited this long naps, which costs a little delay and frees its core
NAP_SHARE = 1 / 32  # of the time waited so far, which bounds the delay
LONGEST_NAP_SECONDS = 1e-3
SPIN_SECONDS_PER_BYTE = 1e-9  # large messages move only while MPI is being polled
# What launchers tell a rank of the job's size. Slurm is last, since the others also run inside its steps.
LAUNCHERS = {
    "OMPI_COMM_WORLD_SIZE": "Open MPI's mpiexec",
    "MV2_COMM_WORLD_SIZE": "MVAPICH's launcher",
    "PMI_SIZE": "a launcher for MPICH or Intel MPI",
    "SLURM_STEP_NUM_TASKS": "Slurm's srun",
}


class _Step(IntEnum):
    BEGIN = auto()
    SHARE_NUMBERS = auto()
    SHARE = auto()
    GATHER = auto()
    SCATTER = auto()
    TRADE = auto()
    END = auto()
    FAIL = auto()


class _OutOfStep(BaseException):
    """The ranks gave different answers to a roll call. This is no ordinary error, so only `together` catches it."""


class Team:
    """All ranks must call the same methods in the same order, within `together`."""

    def __init__(self, comm: Any = None) -> None:
        self._mpi = _load_mpi()
        self.comm = self._mpi.COMM_WORLD if comm is None else comm
        if not isinstance(self.comm, self._mpi.Intracomm):
            raise TypeError(f"comm must be a communicator of mpi4py, such as MPI.COMM_WORLD, not {comm!r}.")
        self._check_usable()
        self._check_launcher()
        self.rank: int = self.comm.rank
        self.size: int = self.comm.size
        self._objects = require("mpi4py.util.pkl5", "mpi", "MPI").Intracomm(self.comm)  # of any size, uncopied

    def has_same_ranks(self, other: Team) -> bool:
        return self.comm.Compare(other.comm) in (self._mpi.IDENT, self._mpi.CONGRUENT)

    @contextmanager
    def divided(self, group: int) -> Iterator[Team]:
        """The team of the ranks that name the same group."""
        self.share_numbers()
        comm = self.comm.Split(group, self.rank)
        try:
            yield Team(comm)
        finally:
            comm.Free()

    def share_numbers(self, *numbers: float) -> Vector:
        """A row for each number, with that of every rank. All ranks then round their sums alike."""
        return self._roll_call(_Step.SHARE_NUMBERS, *numbers)

    def greatest(self, number: float) -> float:
        return float(self.share_numbers(number).max())

    def share(self, thing: T) -> list[T]:
        """What each rank gave."""
        own = pickle.dumps(thing, protocol=5)
        with self._transfer(_Step.SHARE, len(own)) as answers:
            sizes = answers[0].astype(np.int64)
            if sizes.sum() > MOST_BYTES:
                pickles = self._objects.allgather(np.frombuffer(own, np.uint8))
            else:
                everything = np.empty(sizes.sum(), np.uint8)
                _wait(self.comm.Iallgatherv(own, (everything, sizes)), everything.nbytes)
                pickles = np.split(everything, sizes.cumsum()[:-1])
        return [pickle.loads(one.data) for one in pickles]

    def gather(self, thing: T) -> list[T]:
        """What each rank gave, for rank 0. The others get nothing."""
        with self._transfer(_Step.GATHER):
            return self._objects.gather(thing) or []

    def scatter(self, things: Sequence[T] | None) -> T:
        """One for each rank, of those that rank 0 gave."""
        with self._transfer(_Step.SCATTER):
            own: T = self._objects.scatter(things)
        return own

    def trade(self, sent: tuple[Any, Index], received: tuple[Any, Index]) -> None:
        """Send part of a buffer to each rank, and fill another from them. Each comes with its counts by rank."""
        with self._transfer(_Step.TRADE):
            _wait(self.comm.Ialltoallv(sent, received), sent[0].nbytes + received[0].nbytes)

    @contextmanager
    def together(self) -> Iterator[None]:
        """If the block fails on any rank, it raises the same error on all: that of the lowest rank."""
        self._check_usable()
        failure: BaseException | None = None
        with ExitStack() as holding:
            holding.enter_context(HeldSignals(keep_error=True))
            self._roll_call(_Step.BEGIN)  # so that an earlier failure is left to the block around this one
            try:
                holding.close()
                yield
            except BaseException as error:
                failure = error
            holding.enter_context(HeldSignals(keep_error=True))
            self._conclude(failure)

    def _conclude(self, failure: BaseException | None) -> None:
        if isinstance(failure, _OutOfStep):
            failure = None
        else:
            with suppress(_OutOfStep):
                self._roll_call(_Step.END if failure is None else _Step.FAIL)
                if failure is None:
                    return
        errors = self._objects.allgather(None if failure is None else self._portable(failure))
        for rank, error in enumerate(errors):
            if error is not None:
                raise failure if failure is not None and rank == self.rank else error
        raise ModelError("the ranks are out of step. All of them must make the same calls, with the same options.")

    def _roll_call(self, step: _Step, *numbers: float) -> Vector:
        own, answers = np.zeros(1 + NUMBERS_PER_CALL), np.empty((self.size, 1 + NUMBERS_PER_CALL))
        own[: 1 + len(numbers)] = step, *numbers
        with HeldSignals(keep_error=True):  # MPI must not be left writing to a buffer that is gone
            _wait(self.comm.Iallgather(own, answers))
            if (answers[:, 0] != own[0]).any():
                raise _OutOfStep
        return answers.T[1 : 1 + len(numbers)]

    @contextmanager
    def _transfer(self, step: _Step, *numbers: float) -> Iterator[Vector]:
        """Past the roll call the others cannot be told of an error, so one ends the job."""
        with HeldSignals(keep_error=True):
            answers = self._roll_call(step, *numbers)
            try:
                yield answers
            except Exception as error:
                if self.size > 1:
                    message = f"Error: rank {self.rank} failed while exchanging data with the others: {error!r}"
                    print(message, file=sys.__stderr__, flush=True)
                    self.comm.Abort(1)
                raise

    def _check_usable(self) -> None:
        """MPI answers each of these mistakes with a crash."""
        mpi = self._mpi
        if not mpi.Is_initialized() or mpi.Is_finalized():
            raise ModelError("MPI is not running: it has not been initialized, or has been finalized.")
        if self.comm == mpi.COMM_NULL:
            raise ModelError("the communicator has been freed, or this rank is not in it.")
        if mpi.Query_thread() < mpi.THREAD_SERIALIZED and not mpi.Is_thread_main():
            raise ModelError("MPI was started for the main thread only. Solve there, or raise mpi4py.rc.thread_level.")

    def _check_launcher(self) -> None:
        """Under another library's launcher MPI starts each rank as a job of its own, and all would solve alone."""
        variable = next((name for name in LAUNCHERS if os.environ.get(name, "").isdecimal()), None)
        if variable is None or self._mpi.COMM_WORLD.size > 1 or self.comm == self._mpi.COMM_SELF:
            return
        if (started := int(os.environ[variable])) > 1:
            library, version = self._mpi.get_vendor()
            raise ModelError(
                f"{LAUNCHERS[variable]} started {started} ranks ({variable}={started}), but mpi4py's library, "
                f"{library} {'.'.join(map(str, version))}, sees each of them alone.\n"
                "Use the launcher that came with that library, or give srun its --mpi type. To use the site's own MPI, "
                "load it, and uninstall the wheel that hides it: pip uninstall mpich"
            )

    def _portable(self, error: BaseException) -> BaseException:
        """A copy that can be sent, with a note of where it came from."""
        try:
            copy: BaseException = pickle.loads(pickle.dumps(error))
        except Exception:
            copy = RuntimeError(f"{type(error).__name__}: {error}")
        copy.add_note(f"On rank {self.rank}:\n{''.join(traceback.format_tb(error.__traceback__, -3))}")
        return copy


def _load_mpi() -> Any:
    purpose = "solving on several ranks"
    require("mpi4py", "mpi", purpose)
    try:
        return require("mpi4py.MPI", "mpich", purpose)
    except MissingExtraError as error:  # mpi4py finds no MPI library
        raise MissingExtraError(f"{error}\nOn a cluster, load the site's own MPI instead.") from error.__cause__


def _wait(request: Any, n_bytes: int = 0) -> None:
    """MPI's own wait never lets go of its core, which stalls a machine that has fewer cores than work."""
    naps_from = time.monotonic() + SPIN_SECONDS + n_bytes * SPIN_SECONDS_PER_BYTE
    while not request.Test():
        if (waited := time.monotonic() - naps_from) > 0:
            time.sleep(min(NAP_SHARE * waited, LONGEST_NAP_SECONDS))
