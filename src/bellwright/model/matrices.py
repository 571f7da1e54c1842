"""From a dense or sparse matrix to rows, at the speed of memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from bellwright.model.dynamics import Rows
from bellwright.model.errors import ModelError
from bellwright.model.inputs import as_floats, is_sparse, on_host
from bellwright.model.validate import RowSurvey, SurveyedRows, are_offsets, sum_of
from bellwright.runtime.arrays import Index, Vector, frozen, offsets_of
from bellwright.runtime.jit import kernel
from bellwright.runtime.threads import even_blocks, in_parallel

SAMPLED_ROWS = 64  # if these have no zero, betting that no row has one saves the pass that counts


def as_matrix(matrix: Any, what: str = "P") -> Any:
    """A SciPy sparse array as it is, and anything else as float64."""
    matrix = on_host(matrix)
    return matrix if is_sparse(matrix) else as_floats(matrix, what)


def as_rows(matrix: Any, what: str = "P") -> tuple[Rows, int]:
    """The rows of a dense or sparse matrix, and its number of columns. CSR arrays are not copied.

    The offsets are checked here. The successors are left for `assemble` to check, so nothing may index with them.
    """
    matrix = as_matrix(matrix, what)
    if matrix.ndim != 2:
        raise ModelError(f"{what} must be a matrix, not of shape {matrix.shape}.")
    if not is_sparse(matrix):
        return dense_rows(matrix), matrix.shape[1]
    if matrix.format != "csr":
        matrix = checked(matrix, what).tocsr()
    offsets, stored = matrix.indptr, min(len(matrix.indices), len(matrix.data))
    if len(offsets) != matrix.shape[0] + 1 or offsets[-1] > stored or not are_offsets(frozen(offsets), offsets[-1]):
        raise ModelError(f"{what} is a damaged sparse matrix: its row offsets do not rise from 0 to its entries.")
    successors: Index = matrix.indices[: offsets[-1]]
    if successors.dtype != np.int32:  # narrowing could wrap a wild index around to a valid one
        checked(matrix, what)
    return Rows.of(offsets, successors, as_floats(matrix.data[: offsets[-1]], what)), matrix.shape[1]


def checked(matrix: Any, what: str) -> Any:
    """A sparse array whose indices SciPy's own compiled code may trust."""
    try:
        if matrix.format in ("csr", "csc", "bsr"):
            if (np.diff(matrix.indptr) < 0).any():
                raise ValueError("its offsets fall")
            matrix = type(matrix)((matrix.data, matrix.indices, matrix.indptr), matrix.shape)
            matrix.check_format(full_check=True)
        elif matrix.format == "coo":
            matrix = type(matrix)((matrix.data, matrix.coords), matrix.shape)
    except ValueError as error:
        raise ModelError(f"{what} is a damaged sparse matrix: {error}.") from None
    return matrix


def dense_rows(matrix: Vector, taken: Index | None = None, *, copy: bool = True) -> Rows:
    """The nonzero entries of a matrix's rows, or of the rows `taken`, in that order.

    Unless `copy` is set, a matrix that seems to have no zero is kept as it is. `assemble` drops any that it does have.
    """
    matrix = frozen(np.ascontiguousarray(matrix))
    taken = np.arange(len(matrix)) if taken is None else taken.astype(np.int64)
    width = matrix.shape[1]
    blocks = even_blocks(len(taken), len(taken) * width)
    lengths = np.full(len(taken), width)
    if matrix[taken[:: len(taken) // SAMPLED_ROWS + 1]].all():
        successors = np.empty(len(taken) * width, np.int32)
        if not copy and np.array_equal(taken, np.arange(len(matrix))):
            in_parallel(_count_up, blocks, successors.reshape(matrix.shape))
            return Rows.of(offsets_of(lengths), successors, matrix.ravel())
        probabilities = np.empty(len(taken) * width)
        miss = max(in_parallel(_copy_full, blocks, matrix, taken, successors, probabilities))
        if miss < np.inf:
            rows = SurveyedRows.of(offsets_of(lengths), successors, probabilities)
            rows.survey = RowSurvey(True, width, float(miss))
            return rows
    in_parallel(_count_nonzero, blocks, matrix, taken, lengths)
    offsets = offsets_of(lengths).astype(np.int64)
    successors, probabilities = np.empty(offsets[-1], np.int32), np.empty(offsets[-1])
    in_parallel(_copy_nonzero, blocks, matrix, taken, offsets, successors, probabilities)
    return Rows.of(offsets, successors, probabilities)


def _count_up(start: int, stop: int, successors: Index) -> None:
    successors[start:stop] = np.arange(successors.shape[1], dtype=np.int32)


@kernel
def _copy_full(start: int, stop: int, matrix: Vector, taken: Index, successors: Index, probabilities: Vector) -> float:
    """Copy whole rows, and return by how much their sums miss 1: infinity at the first that is not all positive."""
    width, miss = matrix.shape[1], 0.0
    for i in range(start, stop):
        row, first, full = matrix[taken[i]], np.uint64(i * width), True
        for k in range(np.uint64(width)):
            successors[first + np.uint64(k)] = k
            probabilities[first + np.uint64(k)] = row[k]
            full &= row[k] > 0
        if not full:
            return np.inf
        miss = max(miss, abs(sum_of(row, np.uint64(0), np.uint64(width)) - 1))
    return miss


@kernel
def _count_nonzero(start: int, stop: int, matrix: Vector, taken: Index, lengths: Index) -> None:
    for i in range(start, stop):
        row, count = matrix[taken[i]], 0
        for k in range(np.uint64(len(row))):
            count += row[k] != 0
        lengths[i] = count


@kernel
def _copy_nonzero(
    start: int, stop: int, matrix: Vector, taken: Index, offsets: Index, successors: Index, probabilities: Vector
) -> None:
    for i in range(start, stop):
        row, entry, last = matrix[taken[i]], np.uint64(offsets[i]), np.uint64(offsets[i + 1])
        for k in range(np.uint64(len(row))):
            if entry == last:
                break
            # A zero is written and then overwritten, since a branch on it could not be predicted.
            successors[entry], probabilities[entry] = k, row[k]
            entry += np.uint64(row[k] != 0)
