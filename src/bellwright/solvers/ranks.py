"""What a solver needs to know of the other processes that work on the same model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from bellwright.operators.devices import OperatorFactory
from bellwright.runtime.arrays import Index
from bellwright.runtime.interrupts import HeldCtrlC

T = TypeVar("T")


class Collective(Protocol):
    """What solvers use of `operators.mpi.Team`, which describes each method."""

    rank: int

    def greatest(self, number: float) -> float: ...

    def share(self, thing: T) -> list[T]: ...

    def gather(self, thing: T) -> list[T]: ...

    def scatter(self, things: Sequence[T] | None) -> T: ...


class Alone:
    """The team of one."""

    rank = 0

    def greatest(self, number: float) -> float:
        return number

    def share(self, thing: T) -> list[T]:
        return [thing]

    gather = share

    def scatter(self, things: Sequence[T] | None) -> T:
        assert things is not None
        return things[0]


class Ranks(NamedTuple):
    """On several ranks a solver sees one block of states. A number that steers it must come from the whole team."""

    team: Collective = Alone()
    first_state: int = 0  # the position of the block in the whole model
    ghosts: Index = np.zeros(0, np.int32)  # the positions of the other states that it leads to
    ctrl_c: HeldCtrlC | None = None  # the ranks look for Ctrl-C together, between rounds
    operator: OperatorFactory | None = None  # in place of the device's own
    crew: Collective | None = None  # if this rank solves alone, and the others only call the model's functions for it


ALONE = Ranks()
