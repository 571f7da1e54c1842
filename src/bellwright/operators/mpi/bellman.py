"""The Bellman operator over several ranks, around the operator of each one's block."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from numpy.typing import NDArray

from bellwright.operators.mpi.blockwise import for_block
from bellwright.operators.mpi.halo import Halo
from bellwright.operators.mpi.team import Team
from bellwright.operators.protocol import Backup, Bellman, Preconditioner, PreconditionerFactory, Range, Space, Sweep
from bellwright.runtime.arrays import Index, Vector


class MpiSpace(NamedTuple):
    """A vector holds the entries of this rank's states, in main memory too."""

    size: int
    local: Space
    team: Team

    def zeros(self) -> Vector:
        return self.local.zeros()

    def range(self, vector: Vector) -> Range:
        return _around(*self.team.share_numbers(*self.local.range(vector)))

    def sum(self, vector: Vector) -> float:
        return sum(self.team.share_numbers(self.local.sum(vector))[0].tolist(), 0.0)

    def dot(self, one: Vector, other: Vector) -> float:
        return sum(self.team.share_numbers(self.local.dot(one, other))[0].tolist(), 0.0)

    def put(self, array: NDArray[Any]) -> NDArray[Any]:
        return self.local.put(array)

    def get(self, vector: NDArray[Any]) -> NDArray[Any]:
        return self.local.get(vector)


class MpiBellman(Bellman):
    """Every number that it gives is the same on all ranks, so they all decide alike."""

    is_local = False

    def __init__(self, local: Bellman, halo: Halo) -> None:
        self.local, self.halo = local, halo
        self.space = MpiSpace(halo.n_states, local.space, halo.team)
        self.discount, self.rewards = local.discount, local.rewards
        entries, longest, error, pairs = halo.team.share_numbers(
            local.entries, local.longest_row, local.row_error, len(self.rewards)
        )
        self.entries, self.longest_row, self.row_error = int(entries.sum()), int(longest.max()), float(error.max())
        self.can_precondition = local.can_precondition
        self.is_chain = bool(pairs.sum() == halo.n_states)

    def backup(self, values: Vector) -> Backup:
        backup = self.local.backup(self._extended(values))
        return Backup(*self._merged(values, backup), backup.choice)

    def sweep(self, values: Vector, count: int = 1) -> Sweep:
        values = self.advance(values, count - 1)
        return self._merged(values, self.local.sweep(self._extended(values)))

    def advance(self, values: Vector, count: int) -> Vector:
        for _ in range(count):
            values = self.halo.trimmed(self.local.advance(self._extended(values), 1))
        return values

    def expect(self, values: Vector) -> Vector:
        return self.local.expect(self._extended(values))

    def advantages(self, values: Vector) -> Vector:
        return self.local.advantages(self._extended(values))

    def fix(self, choice: Index) -> MpiBellman:
        return self if self.is_chain else MpiBellman(self.local.fix(choice), self.halo)

    def with_rewards(self, rewards: Vector) -> MpiBellman:
        return MpiBellman(self.local.with_rewards(rewards), self.halo)

    def preconditioner(self, make: PreconditionerFactory, values: Vector) -> Preconditioner | None:
        """One that needs no exchange. It is None on all ranks unless all can make it."""
        made = self.local.preconditioner(partial(for_block, make), values)
        return None if self.halo.team.greatest(made is None) else made

    def _extended(self, values: Vector) -> Vector:
        return self.halo.extended(self.local.space, values)

    def _merged(self, values: Vector, local: Sweep | Backup) -> Sweep:
        low, high, least, greatest = self.halo.team.share_numbers(*local.residual, *local.extent)
        return Sweep(values, self.halo.trimmed(local.image), _around(low, high), _around(least, greatest))


def _around(lows: Vector, highs: Vector) -> Range:
    return Range(float(lows.min()), float(highs.max()))
