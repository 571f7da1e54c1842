"""The one loop: a method proposes, a certifier proves, and the driver decides when to stop."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias, TypeVar

from bellwright.linear.stagnation import Stagnation
from bellwright.model import ModelError
from bellwright.operators import Backup
from bellwright.runtime.arrays import Index
from bellwright.runtime.limits import OutOfTime
from bellwright.runtime.messages import Option
from bellwright.solvers.ranks import ALONE, Ranks
from bellwright.solvers.solution import Round

if TYPE_CHECKING:
    from bellwright.solvers.checkpoints import Checkpoint

PATIENCE = 20  # rounds in which a gap that may be down to rounding has to halve
HEARTBEAT_SECONDS = 0.1  # between two reports from within a long step


class Proposal(NamedTuple):
    """A candidate with its backup. Methods and certifiers share that sweep, but only the operator is trusted."""

    backup: Backup
    policy: Index | None = None  # for the trace: the pairs whose value the candidate is
    is_relative: bool = False  # for the trace: the candidate is only right up to a constant


# A method yields proposals, and is sent back the span of the residual that would be good enough.
Proposals: TypeAlias = Generator[Proposal, float, None]


class AnyVerdict(Protocol):
    """What the driver reads of a `Verdict`."""

    @property
    def gap(self) -> float: ...
    @property
    def goal(self) -> float: ...
    @property
    def is_accurate(self) -> bool: ...
    @property
    def is_at_floor(self) -> bool: ...
    @property
    def may_stall(self) -> bool: ...


P = TypeVar("P", bound=tuple[Any, ...])  # its first part is what is certified: a backup, or the prices of budgets
V = TypeVar("V", bound=AnyVerdict)


class Progress(NamedTuple):
    """How far a solve has come."""

    rounds: int
    seconds: float
    gap: float


def check_positive(name: str, limit: object) -> None:
    """Refuse an option that is neither None nor a number above 0."""
    if limit is not None and not (isinstance(limit, float | Real) and float(limit) > 0):
        raise ModelError(Option(name, python=name) + f" must be a number above 0, not {limit!r}.")


@dataclass
class Run:
    """The limits, progress, trace and checkpoint of one solve, over all the equations that it takes."""

    max_rounds: float = math.inf
    time_limit: float = math.inf
    progress: Callable[[Progress], object] | None = None
    trace: list[Round] | None = None
    ranks: Ranks = ALONE
    checkpoint: Checkpoint | None = None
    rounds: int = 0
    stopped: str | None = None  # why the run may not go on
    was_interrupted: bool = False
    started: float = field(default_factory=time.monotonic)
    reported: Progress = Progress(0, 0.0, math.inf)

    @classmethod
    def within(cls, time_limit: float | None, progress: Callable[[Progress], object] | None) -> Run:
        """From a user's options."""
        check_positive("time_limit", time_limit)
        return cls(time_limit=time_limit or math.inf, progress=progress)

    def drive(
        self,
        proposals: Generator[P, float, None],
        certify: Callable[[Any], V],
        describe: Callable[[P, V], Round] | None = None,
    ) -> V:
        """The best verdict by the time that it is accurate, or that rounding, the method or a limit ends it.

        There is always one round, so there are always bounds. `describe` lifts a round to the model, for the trace
        and the checkpoint.
        """
        proposal = next(proposals)
        best = latest = certify(proposal[0])
        stagnation = Stagnation()
        lifted = None if describe is None else lambda: describe(proposal, latest)
        try:
            while True:
                self.rounds += 1
                if self.trace is not None and describe:
                    self.trace.append(describe(proposal, latest))
                self.report(best.gap)
                if latest.is_accurate:
                    best = latest
                    break
                idle = stagnation.observe(best.gap)
                if self.is_over() or latest.is_at_floor or (best.may_stall and idle >= PATIENCE):
                    break
                if self.checkpoint:
                    self.checkpoint.save(lifted, if_due=True)
                proposal = proposals.send(latest.goal)
                latest = certify(proposal[0])
                best = best if best.gap < latest.gap else latest
        except (StopIteration, OutOfTime):
            pass
        except KeyboardInterrupt:
            self.interrupt()
        if self.checkpoint:
            self.checkpoint.save(lifted)
        return best

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        """For work on other equations, which neither the trace nor a checkpoint may take for the answer.

        Ctrl-C ends the block and the run, so that the caller goes on with the bounds that it has.
        """
        kept, self.trace, self.checkpoint = (self.trace, self.checkpoint), None, None
        try:
            with self.interruptible():
                yield
        finally:
            self.trace, self.checkpoint = kept

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Ctrl-C ends the block and the run, but not the caller."""
        try:
            yield
        except KeyboardInterrupt:
            self.interrupt()

    def child(self, max_rounds: int) -> Run:
        """For a search within one round of this run, which has the same limits but counts its own rounds."""
        return _ChildRun(max_rounds, parent=self)

    def report(self, gap: float) -> None:
        """Show progress."""
        if self.progress:
            self.reported = Progress(self.rounds, time.monotonic() - self.started, gap)
            self.progress(self.reported)

    def seconds_left(self) -> float:
        """For a long step to ask now and then, which also shows progress. Unlike `is_over`, it waits for no rank."""
        seconds = time.monotonic() - self.started
        if seconds >= self.reported.seconds + HEARTBEAT_SECONDS:
            self.report(self.reported.gap)
        if seconds >= self.time_limit:
            self._stop_for_time()
        return 0.0 if self.was_interrupted else max(self.time_limit - seconds, 0.0)

    def interrupt(self) -> None:
        self.stopped, self.was_interrupted = "interrupted", True

    def is_over(self) -> bool:
        """Whether a limit or Ctrl-C has ended the run."""
        greatest, ctrl_c = self.ranks.team.greatest, self.ranks.ctrl_c
        if ctrl_c is not None and greatest(ctrl_c.take()):
            self.interrupt()
        elif self.rounds >= self.max_rounds:
            self.stopped = self.stopped or "stopped at " + Option("max_rounds", self.max_rounds)
        elif self.time_limit < math.inf and greatest(time.monotonic() - self.started) >= self.time_limit:
            self._stop_for_time()
        return self.stopped is not None

    def _stop_for_time(self) -> None:
        self.stopped = self.stopped or "stopped at " + Option("time_limit", self.time_limit) + " s"


@dataclass(kw_only=True)
class _ChildRun(Run):
    parent: Run

    def report(self, gap: float) -> None:
        """Its gap is not that of the answer, so it only shows that time passes."""
        self.parent.seconds_left()

    def seconds_left(self) -> float:
        return self.parent.seconds_left()

    def interrupt(self) -> None:
        self.parent.interrupt()

    def is_over(self) -> bool:
        return self.parent.is_over() or self.rounds >= self.max_rounds
