"""Names for the kinds of array that pass between layers."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float64]
Index: TypeAlias = NDArray[Any]  # signed integers, left open so that an element passes for an int
Mask: TypeAlias = NDArray[np.bool_]

LARGEST_INDEX = 2**31 - 1

_Array = TypeVar("_Array", bound=NDArray[Any])


def frozen(array: _Array) -> _Array:
    """A read-only view, which leaves the caller's own array writable."""
    view = array.view()
    view.setflags(write=False)
    return view


def index_type(largest: int) -> type[np.int32] | type[np.int64]:
    """32 bits where they suffice, since sweeps are bound by memory traffic."""
    return np.int32 if largest <= LARGEST_INDEX else np.int64


def offsets_of(lengths: Index) -> Index:
    """Where each of consecutive segments starts, and where the last one ends."""
    offsets: Index = np.zeros(len(lengths) + 1, index_type(int(lengths.sum())))
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def owners(offsets: Index) -> Index:
    """The segment that each element belongs to."""
    count = len(offsets) - 1
    return np.repeat(np.arange(count, dtype=index_type(count)), np.diff(offsets))


def positions_within(offsets: Index) -> Index:
    """The position of each element within its segment."""
    within: Index = np.arange(offsets[-1], dtype=offsets.dtype) - np.repeat(offsets[:-1], np.diff(offsets))
    return within


def even_cuts(offsets: Index, count: int) -> Index:
    """Where to cut the segments into `count` runs with equally many elements, as nearly as can be."""
    # Keys of another type would make NumPy convert the whole array.
    cuts: Index = offsets.searchsorted((np.arange(1, count) * int(offsets[-1]) // count).astype(offsets.dtype))
    return cuts


def positions(mask: Mask) -> Index:
    """Where a mask is true."""
    return np.flatnonzero(mask)


def mask_of(members: Index | list[int], size: int) -> Mask:
    """A mask that is true at these positions."""
    mask = np.zeros(size, np.bool_)
    mask[members] = True
    return mask


def sums_by(group: Index, numbers: Index | None, count: int = 0) -> Vector:
    """The sum of the numbers in each of at least `count` groups. Without numbers, each element counts 1."""
    return np.bincount(group, numbers, count).astype(np.float64, copy=False)


def combined(codes: Index, *others: Index) -> Index:
    """A number from 0 for each combination of these codes, none below -1, in their order. One alone stays as it is."""
    for column in others:
        keys = (codes + np.int64(1)) * (np.int64(column.max(initial=0)) + 2) + column + 1
        if keys.max(initial=0) < len(keys):
            codes = (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
        else:
            codes = np.unique(keys, return_inverse=True)[1]
    return codes


def first_greatest(offsets: Index, numbers: Vector) -> Index:
    """The position of the first of each segment's greatest numbers. No segment is empty, and no number NaN."""
    tops = np.flatnonzero(numbers == np.repeat(np.maximum.reduceat(numbers, offsets[:-1]), np.diff(offsets)))
    return tops[tops.searchsorted(offsets[:-1])].astype(np.int32)


def spans(offsets: Index, segments: Index) -> Index:
    """The positions of all elements of these segments, in turn."""
    return ranges(offsets[segments], offsets[segments + 1] - offsets[segments])


def ranges(starts: Index, lengths: Index) -> Index:
    """So many consecutive numbers from each of these starts, in turn."""
    elements: Index = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
    return elements
