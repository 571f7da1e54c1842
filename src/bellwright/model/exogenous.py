"""Parts of a grid's states that move by Markov chains of their own, whatever else happens."""

from __future__ import annotations

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bellwright.model.assemble import rescaled, sound_dynamics
from bellwright.model.dynamics import Dynamics, Rows
from bellwright.model.errors import ModelError
from bellwright.model.grid import Grid
from bellwright.model.inputs import as_floats
from bellwright.model.sums import NEGATIVE_ROUNDING, unexplained_misses
from bellwright.runtime.arrays import Index, Mask, Vector, mask_of, offsets_of, owners
from bellwright.runtime.rounding import SMALLEST_FLOAT, roundings

DENSE_SHARE = 0.05  # of a matrix's entries: with more that are not 0, a dense product is the faster
# BLAS gives a larger product to threads of its own, which then spin while ours need the cores.
SMALL_PRODUCT, FEW_LEVELS = 2**18, 180  # with more levels, so small a product has too few columns to be quick


class Component(NamedTuple):
    """One part, which is `position // stride % rows.n_rows` in the state at a position."""

    name: str
    stride: int
    rows: Rows
    matrix: Any  # the same, dense or sparse

    def levels(self, positions: Index) -> Index:
        levels: Index = positions // self.stride % self.rows.n_rows
        return levels

    def expect(self, values: Vector) -> Vector:
        count, moved = self.rows.n_rows, np.empty(len(values))
        given, found = (one.reshape(-1, count, self.stride) for one in (values, moved))
        if not isinstance(self.matrix, np.ndarray):
            product = self.matrix @ given.swapaxes(0, 1).reshape(count, -1)
            return np.ravel(product.reshape(count, -1, self.stride).swapaxes(0, 1))
        if self.stride == 1:
            given, found = given.T, found.T
        width = SMALL_PRODUCT // count**2 if count <= FEW_LEVELS else given.shape[2]
        for start in range(0, given.shape[2], width):
            np.matmul(self.matrix, given[:, :, start : start + width], out=found[:, :, start : start + width])
        return moved


@dataclass(frozen=True, eq=False)
class Exogenous:
    """The matrix `Q` that follows each step, as a product of independent components. With none, it is the identity."""

    n_states: int = 0
    components: tuple[Component, ...] = ()
    rescaled_rows: int = 0

    @classmethod
    def of(cls, grid: Grid | None, given: Any, *, normalize: bool) -> Exogenous:
        """From a user's dict of matrices."""
        if not isinstance(given, Mapping | None):
            raise ModelError("exogenous must be a dict from parts of the Grid to their matrices, as in {'income': Q}.")
        if not given:
            return cls()
        if grid is None:
            raise ModelError("exogenous names parts of a Grid. Pass one, such as bw.Grid(wealth=50, income=7).")
        names, components, rescaled_rows = list(grid.counts), [], 0
        for name, matrix in given.items():
            if name not in names:
                raise ModelError(f"exogenous names {name!r}, but the parts of the Grid are {names}.")
            count, stride = grid.counts[name], math.prod(grid.shape[names.index(name) + 1 :])
            rows, changed = _checked(matrix, name, count, normalize)
            components.append(Component(name, stride, rows, _as_matrix(rows)))
            rescaled_rows += changed
        return cls(len(grid), tuple(components), rescaled_rows)

    def __bool__(self) -> bool:
        return bool(self.components)

    def expect(self, values: Vector) -> Vector:
        """`Q v`."""
        for component in self.components:
            values = component.expect(values)
        return values

    @cached_property
    def terms(self) -> int:
        """How many roundings `expect` may add, with one for each component that is multiplied out."""
        return sum(int(np.diff(one.rows.offsets).max()) + 1 for one in self.components)

    @cached_property
    def row_error(self) -> float:
        """A bound on how far any row's exact sum is from 1."""
        misses = (np.abs(one.rows.sums(one.rows.probabilities) - 1).max() for one in self.components)
        return float(sum(misses)) + roundings(self.terms)

    @property
    def outcomes(self) -> float:
        """How many states follow each, on average."""
        return math.prod(len(one.rows.successors) / one.rows.n_rows for one in self.components)

    @property
    def digest(self) -> int:
        """A hash of the components."""
        each = [(one.stride, *(zlib.crc32(array.data) for array in one.rows)) for one in self.components]
        return zlib.crc32(repr(each).encode())

    @cached_property
    def levels(self) -> Index:
        """A number for each state, which two share if all their exogenous parts are equal."""
        positions = np.arange(self.n_states, dtype=np.int32)
        return np.asarray(sum(one.levels(positions) * one.stride for one in self.components), np.int32)

    def multiplied_out(self, dynamics: Dynamics, resting: Mask) -> tuple[Dynamics, Index]:
        """`P Q`, in which the `resting` states still stay put, and the entry of `P` that each entry comes from."""
        if dynamics.shared_row is not None and resting.any():
            dynamics = dynamics.resting_in(resting)  # or a pair that leads to such a state might share its row
        rows, origins = dynamics.rows, np.arange(len(dynamics.rows.successors))
        stays = mask_of(dynamics.pair_row[resting[dynamics.pair_state]], rows.n_rows)[owners(rows.offsets)]
        for component in self.components:
            count, levels = component.rows.n_rows, component.levels(rows.successors)
            moves, taken = Rows.of(*component.rows.with_loops(np.arange(count))), levels + count * stays[origins]
            moves = moves.take(taken)
            lengths = np.diff(moves.offsets)
            successors = np.repeat(rows.successors - levels * component.stride, lengths)
            successors += moves.successors * component.stride
            # A product that underflows must stay positive, or the graph would lose an edge.
            probabilities = np.maximum(np.repeat(rows.probabilities, lengths) * moves.probabilities, SMALLEST_FLOAT)
            rows, origins = Rows.of(moves.offsets[rows.offsets], successors, probabilities), origins.repeat(lengths)
        whole = sound_dynamics(dynamics.first_pair, rows, dynamics.shared_row, may_share=False)
        assert whole is not None
        return whole, origins


def _checked(matrix: Any, name: str, count: int, normalize: bool) -> tuple[Rows, int]:
    """Its rows, scaled to sum to 1, and how many that changed."""
    what = f"the exogenous matrix of {name}"
    matrix = matrix.tocoo() if hasattr(matrix, "tocoo") else as_floats(matrix, what)
    if matrix.shape != (count, count):
        raise ModelError(f"{what} needs a row and a column for each of its {count:,} levels, not shape {matrix.shape}.")
    if isinstance(matrix, np.ndarray):
        origins, successors = np.nonzero(matrix)
        probabilities = matrix[origins, successors]
    else:
        order = np.lexsort((matrix.col, matrix.row))
        origins, successors, probabilities = matrix.row[order], matrix.col[order], as_floats(matrix.data, what)[order]
    for k in np.flatnonzero(~((probabilities >= -NEGATIVE_ROUNDING) & (probabilities < np.inf))):
        raise ModelError(f"{what} has the probability {probabilities[k]} in row {origins[k]}, column {successors[k]}.")
    kept = probabilities > 0
    rows = Rows.of(offsets_of(np.bincount(origins[kept], minlength=count)), successors[kept], probabilities[kept])
    sums = rows.sums(rows.probabilities)
    for row in np.flatnonzero((sums == 0) | (sums == np.inf) if normalize else unexplained_misses(rows, sums)):
        is_transposed = np.allclose(np.bincount(rows.successors, rows.probabilities, count), 1)
        remedy = "Its columns do, so transpose it." if is_transposed else "Each row is where one level leads."
        raise ModelError(f"row {row} of {what} sums to {sums[row]:.7g}, not 1. {remedy}")
    return rescaled(rows, sums)


def _as_matrix(rows: Rows) -> Any:
    count = rows.n_rows
    if len(rows.successors) < DENSE_SHARE * count**2:
        return rows.matrix(count)
    matrix = np.zeros((count, count))
    np.add.at(matrix, (owners(rows.offsets), rows.successors), rows.probabilities)
    return matrix
