"""The Bellman operator on the CPU."""

from __future__ import annotations

import numpy as np

from bellwright.model import Dynamics
from bellwright.operators.cpu import precise, sweeps
from bellwright.operators.cpu.action_elimination import ActionElimination, suits_action_elimination
from bellwright.operators.cpu.space import HostSpace
from bellwright.operators.cpu.transposed import TransposedChain
from bellwright.operators.protocol import Backup, Backups, Bellman, Preconditioner, PreconditionerFactory, Range, Sweep
from bellwright.runtime.arrays import Index, Vector, frozen
from bellwright.runtime.threads import WORK_PER_THREAD, balanced_blocks, gather, in_parallel

BATCHED_SWEEPS = 64  # a longer run of sweeps of a small model is made in one call


class CpuBellman(Bellman):
    """A `Bellman`, with the further abilities that come with having the matrix in main memory."""

    def __init__(self, dynamics: Dynamics, rewards: Vector, discount: float) -> None:
        self.dynamics, self.rewards, self.discount = dynamics, frozen(rewards), float(discount)
        self.space = HostSpace(dynamics.n_states)
        self.longest_row, self.row_error = dynamics.longest_row, dynamics.row_error
        self.entries = len(dynamics.rows.successors)
        self.is_chain = len(rewards) == self.space.size
        self._elimination = (
            ActionElimination(dynamics, self.rewards, self.discount) if suits_action_elimination(dynamics) else None
        )
        if dynamics.shared_row is None:
            self._blocks = balanced_blocks(dynamics.rows.offsets, dynamics.first_pair)
        else:
            self.entries += len(rewards)
            self._blocks = balanced_blocks(dynamics.first_pair)

    def backup(self, values: Vector) -> Backup:
        if self.is_chain:
            return Backup(*self._sweep(values, None), self.dynamics.first_pair[:-1])
        choice = np.empty(self.space.size, np.int32)
        return Backup(*self._sweep(values, choice), choice)

    def sweep(self, values: Vector, count: int = 1) -> Sweep:
        choice = None if self.is_chain else np.empty(self.space.size, np.int32)
        return self._sweep(self.advance(values, count - 1), choice)

    def advance(self, values: Vector, count: int) -> Vector:
        if count >= BATCHED_SWEEPS and self.is_small:
            return self._repeat(values, count, None, None)
        for _ in range(count):
            values = self._image(values) if self.is_chain else self.backup(values).image
        return values

    def expect(self, values: Vector) -> Vector:
        expected, shared_row = self._expect_rows(values), self.dynamics.shared_row
        return expected if shared_row is None else expected.take(shared_row)

    def ahead(self, values: Vector) -> Vector:
        """What the kernels look up: the values, or the expected value of each row if rows are shared."""
        return values if self.dynamics.shared_row is None else self._expect_rows(values)

    def advantages(self, values: Vector) -> Vector:
        dynamics, rows = self.dynamics, self.dynamics.rows
        heads, tails, advantages = np.empty(rows.n_rows), np.empty(rows.n_rows), np.empty(len(self.rewards))
        in_parallel(precise.expect_precisely, balanced_blocks(rows.offsets), rows, self.discount, values, heads, tails)
        precise.add_precisely(dynamics.first_pair, dynamics.pair_row, self.rewards, values, heads, tails, advantages)
        return advantages

    def fix(self, choice: Index) -> CpuBellman:
        if self.is_chain:
            return self
        return CpuBellman(self.dynamics.select(choice), gather(self.rewards, choice), self.discount)

    def with_rewards(self, rewards: Vector) -> CpuBellman:
        return CpuBellman(self.dynamics, rewards, self.discount)

    def preconditioner(self, make: PreconditionerFactory, values: Vector) -> Preconditioner | None:
        return make(self.dynamics, self.discount, values, None)

    def transposed(self) -> TransposedChain:
        """The map from the mass on each pair to the mass that arrives in each state, without the discount."""
        return TransposedChain(self.dynamics)

    @property
    def explicit(self) -> CpuBellman:
        return self

    @property
    def is_small(self) -> bool:
        """Whether a run of sweeps is best made in one call."""
        return len(self._blocks) == 1 and self.dynamics.shared_row is None

    def backups(self, values: Vector, count: int) -> Backups | None:
        if not self.is_small:
            return None
        ranges, choices = np.empty((count, 4)), np.empty((count, len(values)), np.int32)
        image = self._repeat(values, count, ranges, choices)
        return Backups(image, ranges, choices - self.dynamics.first_pair[:-1])

    def in_place(self, values: Vector, order: Index, count: int = 1) -> Vector:
        """Back up these states one by one, each seeing the results before it, and go over them `count` times."""
        dynamics, values = self.dynamics, values.copy()
        back_up = sweeps.back_up_in_place.for_work(self.entries * (1 + count * len(order) // len(values)))
        storage = dynamics.first_pair, dynamics.pair_row, dynamics.rows
        back_up(order.astype(np.int32, copy=False), *storage, self.rewards, self.discount, values, count)
        return values

    def _repeat(self, values: Vector, count: int, ranges: Vector | None, choices: Index | None) -> Vector:
        problem = self.dynamics.first_pair, self.dynamics.rows, self.rewards, self.discount
        return sweeps.sweep_repeatedly.for_work(count * self.entries)(*problem, values, count, ranges, choices)

    def _expect_rows(self, values: Vector) -> Vector:
        rows = self.dynamics.rows
        expected = np.empty(rows.n_rows)
        in_parallel(sweeps.expect_rows, balanced_blocks(rows.offsets), rows, values, expected)
        return expected

    def _image(self, values: Vector) -> Vector:
        """A chain's sweep without its ranges, which on short rows are a third of the work."""
        dynamics, image = self.dynamics, np.empty(len(values))
        problem = None, dynamics.shared_row, dynamics.rows, self.rewards, self.discount
        in_parallel(sweeps.sweep_states, self._blocks, *problem, self.ahead(values), None, image, None, None)
        return image

    def _sweep(self, values: Vector, choice: Index | None) -> Sweep:
        dynamics, image = self.dynamics, np.empty(len(values))  # one rank of several also reads states of the others
        storage = None if self.is_chain else dynamics.first_pair, dynamics.shared_row, dynamics.rows
        problem = *storage, self.rewards, self.discount
        if self.entries > WORK_PER_THREAD and choice is not None and values[0] == values[-1] == 0 and not values.any():
            parts = self._by_rewards_alone(problem, values, image, choice)
        elif self._elimination is not None and choice is not None:
            if not self._elimination.has_incumbent:  # a warm start: the best rewards are a good first guess
                self._by_rewards_alone(problem, values, image, choice)
            parts = self._elimination.sweep(self._blocks, values, image, choice)
        else:
            ahead = self.ahead(values)
            parts = in_parallel(sweeps.sweep_states, self._blocks, *problem, ahead, values, image, choice, None)
        return Sweep(values, image, *merged(parts))

    def _by_rewards_alone(
        self, problem: tuple[object, ...], values: Vector, image: Vector, choice: Index
    ) -> list[sweeps.Ranges]:
        """The sweep of values that are all 0, which reads no row. Its choices are the first incumbents."""
        parts = in_parallel(sweeps.sweep_states, self._blocks, *problem, None, values, image, choice, None)
        if self._elimination is not None:
            self._elimination.suggest(choice)
        return parts


def merged(parts: list[sweeps.Ranges]) -> tuple[Range, Range]:
    low, high, least, greatest = parts[0]
    for part in parts[1:]:
        low, high, least, greatest = min(low, part[0]), max(high, part[1]), min(least, part[2]), max(greatest, part[3])
    return Range(float(low), float(high)), Range(float(least), float(greatest))
