"""The Bellman operator on a GPU."""

from __future__ import annotations

import numpy as np

from bellwright.model import Dynamics
from bellwright.operators.cuda import gpu, kernels
from bellwright.operators.cuda.storage import CudaSpace, Storage, packed
from bellwright.operators.protocol import Backup, Bellman, PreconditionerFactory, Range, Sweep
from bellwright.runtime.arrays import Index, Vector


class CudaBellman(Bellman):
    """A `Bellman` on CuPy's arrays. The host waits for the GPU only where it needs a number from it."""

    is_local = can_precondition = False

    def __init__(self, storage: Storage, space: CudaSpace, rewards: Vector, discount: float) -> None:
        self.storage, self.rewards, self.discount = storage, packed(rewards), float(discount)
        self.space = space
        self._space = space
        self.longest_row, self.row_error = storage.longest_row, storage.row_error
        self.entries = len(storage.rows.successors) + (0 if storage.shared_row is None else len(rewards))
        self.is_chain = len(rewards) == space.size

    @classmethod
    def of(cls, dynamics: Dynamics, rewards: Vector, discount: float) -> CudaBellman:
        """Copy a model to the GPU."""
        return cls(Storage.of(dynamics), CudaSpace(dynamics.n_states), gpu.upload(rewards), discount)

    def backup(self, values: Vector) -> Backup:
        choice = self._room_for_choices()
        return Backup(*self._last_sweep(values, choice), choice)

    def sweep(self, values: Vector, count: int = 1) -> Sweep:
        return self._last_sweep(self.advance(values, count - 1), self._room_for_choices())

    def advance(self, values: Vector, count: int) -> Vector:
        """The image after this many sweeps, which are only queued."""
        values, images = packed(values), [gpu.xp.empty(len(values)) for _ in range(min(count, 2))]
        for sweep in range(count):
            self._launch(values, images[sweep % 2], self.storage.first_pair, is_last=False)
            values = images[sweep % 2]
        return values

    def expect(self, values: Vector) -> Vector:
        return self._per_pair(self._expect_rows(packed(values)))

    def advantages(self, values: Vector) -> Vector:
        rows, size, values = self.storage.rows, self.space.size, packed(values)
        heads, tails, out = gpu.xp.empty(rows.n_rows), gpu.xp.empty(rows.n_rows), gpu.xp.empty(len(self.rewards))
        gpu.launch(kernels.expect_precisely, rows.n_rows, rows.n_rows, *rows, self.discount, values, heads, tails)
        heads, tails = self._per_pair(heads), self._per_pair(tails)
        gpu.launch(kernels.add_precisely, size, size, self.storage.first_pair, self.rewards, values, heads, tails, out)
        return out  # type: ignore[no-any-return]

    def fix(self, choice: Index) -> CudaBellman:
        if self.is_chain:
            return self
        choice = choice.astype(np.int32, order="C", copy=False)
        return CudaBellman(self.storage.select(choice), self._space, self.rewards.take(choice), self.discount)

    def with_rewards(self, rewards: Vector) -> CudaBellman:
        return CudaBellman(self.storage, self._space, rewards, self.discount)

    def preconditioner(self, make: PreconditionerFactory, values: Vector) -> None:
        return None

    def _room_for_choices(self) -> Index:
        return self.storage.first_pair[:-1] if self.is_chain else gpu.xp.empty(self.space.size, np.int32)

    def _per_pair(self, per_row: Vector) -> Vector:
        return per_row if self.storage.shared_row is None else per_row.take(self.storage.shared_row)

    def _expect_rows(self, values: Vector) -> Vector:
        rows, lanes = self.storage.rows, self.storage.row_lanes
        expected: Vector = gpu.xp.empty(rows.n_rows)
        gpu.launch(kernels.expect_rows(lanes), rows.n_rows * lanes, rows.n_rows, *rows, values, expected)
        return expected

    def _last_sweep(self, values: Vector, choice: Index) -> Sweep:
        image = gpu.xp.empty(len(values))
        low, high, least, greatest = self._space.reported(self._launch(packed(values), image, choice, is_last=True))
        residual, extent = Range(float(low.min()), float(high.max())), Range(float(least.min()), float(greatest.max()))
        return Sweep(values, image, residual, extent)

    def _launch(self, values: Vector, image: Vector, choice: Index, is_last: bool) -> int:
        storage, size, is_shared = self.storage, self.space.size, self.storage.shared_row is not None
        ahead = self._expect_rows(values) if is_shared else values
        kernel = kernels.sweep_states(storage.lanes, self.is_chain, is_shared, is_last)
        model = storage.first_pair, storage.shared_row if is_shared else storage.first_pair, *storage.rows, self.rewards
        threads = size * storage.lanes.per_state * storage.lanes.per_row
        return gpu.launch(
            kernel, threads, size, *model, self.discount, ahead, values, image, choice, self._space.reports
        )
