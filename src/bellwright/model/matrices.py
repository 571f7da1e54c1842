"""From a dense or sparse matrix to rows, at the speed of memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from bellwright.model.dynamics import ONE, Rows
from bellwright.model.errors import ModelError
from bellwright.model.inputs import as_floats, is_sparse, on_host
from bellwright.model.validate import RowSurvey, SurveyedRows, are_offsets, sum_of
from bellwright.runtime.arrays import Index, Vector, frozen, offsets_of
from bellwright.runtime.jit import helper, kernel, prefetch
from bellwright.runtime.lanes import CACHE_LINE
from bellwright.runtime.threads import Block, even_blocks, in_parallel

SAMPLED_ROWS = 64  # if these have no zero, betting that no row has one saves the pass that counts
WORD, ALL_BITS = 64, np.uint64(2**64 - 1)  # of a mask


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
    if matrix[taken[:: len(taken) // SAMPLED_ROWS + 1]].all():
        offsets = np.arange(len(taken) + 1) * width
        if not copy and np.array_equal(taken, np.arange(len(matrix))):
            successors = np.empty(matrix.shape, np.int32)
            in_parallel(_count_up, blocks, successors)
            return Rows.of(offsets, successors.ravel(), matrix.ravel())
        rows = _copied(blocks, matrix, taken, None, offsets)
        if isinstance(rows, SurveyedRows):
            return rows
    masks, lengths = np.empty((len(taken), -(-width // WORD)), np.uint64), np.empty(len(taken), np.int64)
    in_parallel(_find_nonzero, blocks, matrix, taken, masks, lengths)
    return _copied(blocks, matrix, taken, masks, offsets_of(lengths).astype(np.int64))


def _copied(blocks: list[Block], matrix: Vector, taken: Index, masks: Index | None, offsets: Index) -> Rows:
    """The entries that the masks mark, or all. They come with their survey, unless one is no probability."""
    successors, probabilities = np.empty(offsets[-1], np.int32), np.empty(offsets[-1])
    miss = max(in_parallel(_copy, blocks, matrix, taken, masks, offsets, successors, probabilities))
    if miss == np.inf:
        return Rows.of(offsets, successors, probabilities)
    rows = SurveyedRows.of(offsets, successors, probabilities)
    rows.survey = RowSurvey(True, int(np.diff(offsets).max(initial=0)), float(miss))
    return rows


def _count_up(start: int, stop: int, successors: Index) -> None:
    successors[start:stop] = np.arange(successors.shape[1], dtype=np.int32)


@kernel
def _find_nonzero(start: int, stop: int, matrix: Vector, taken: Index, masks: Index, lengths: Index) -> None:
    """Write down a bit for each entry, so that the copy need not look at the zeros again."""
    width = np.uint64(matrix.shape[1])
    for i in range(start, stop):
        row, count = np.uint64(taken[i]), 0
        for word in range(masks.shape[1]):
            first, bits = np.uint64(word * WORD), np.uint64(0)
            for k in range(min(np.uint64(WORD), width - first)):
                is_kept = matrix[row, first + np.uint64(k)] != 0
                bits, count = bits | (np.uint64(is_kept) << np.uint64(k)), count + int(is_kept)
            masks[i, word] = bits
        lengths[i] = count


@kernel
def _copy(
    start: int,
    stop: int,
    matrix: Vector,
    taken: Index,
    masks: Index | None,
    offsets: Index,
    successors: Index,
    probabilities: Vector,
) -> float:
    """Return by how much the rows' sums miss 1, or infinity if an entry is not positive."""
    miss = 0.0
    for i in range(start, stop):
        row, entry, following = np.uint64(taken[i]), np.uint64(offsets[i]), min(i + 1, stop - 1)
        if masks is None:
            _copy_run(matrix, row, np.uint64(0), np.uint64(matrix.shape[1]), entry, successors, probabilities)
        else:
            for word in range(masks.shape[1]):
                first, bits = np.uint64(word * WORD), masks[i, word]
                for k in range(0, WORD if masks[following, word] else 0, CACHE_LINE):
                    prefetch(matrix, taken[following] * matrix.shape[1] + word * WORD + k)
                if bits == ALL_BITS:
                    _copy_run(matrix, row, first, np.uint64(WORD), entry, successors, probabilities)
                    entry, bits = entry + np.uint64(WORD), np.uint64(0)
                while bits:
                    rest = bits & (bits - ONE)
                    column = first + _exponent(bits ^ rest)
                    successors[entry], probabilities[entry] = column, matrix[row, column]
                    entry, bits = entry + ONE, rest
        low, high, are_positive = np.uint64(offsets[i]), np.uint64(offsets[i + 1]), True
        for k in range(low, high):
            are_positive &= probabilities[k] > 0
        miss = max(miss, abs(sum_of(probabilities, low, high) - 1)) if are_positive else np.inf
        if masks is None and not are_positive:
            break  # the bet on full rows is lost
    return miss


@helper
def _copy_run(
    matrix: Vector,
    row: np.uint64,
    first: np.uint64,
    count: np.uint64,
    entry: np.uint64,
    successors: Index,
    probabilities: Vector,
) -> None:
    for k in range(count):
        column = first + np.uint64(k)
        successors[entry + np.uint64(k)], probabilities[entry + np.uint64(k)] = column, matrix[row, column]


@helper
def _exponent(power_of_two: np.uint64) -> np.uint64:
    return (np.float64(power_of_two).view(np.uint64) >> np.uint64(52)) - np.uint64(1023)
