"""The same arithmetic on several numbers at once, in a processor's vector registers.

A tiled array has the axes (tile, item, lane), and number `n` of a long series lies in tile `n // LANES`, on lane
`n % LANES`. Kernels add, subtract, multiply and divide what `load` gives, but never in place. Here those are NumPy
rows; `lane_code` has the machine code. Numba's own vectoriser would keep every running sum in memory.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.jit import helper

LANES = 16  # more would spill out of the registers, and fewer leave the multipliers waiting for the last sum
LANE_COST = 3  # of an operation on lanes, in entries of a single sweep
CACHE_LINE, HUGE_PAGE = 8, 2**18  # in numbers

Lanes: TypeAlias = Vector


def tile_count(count: int) -> int:
    return -(-count // LANES)


def empty_tiles(tiles: int, items: int) -> Vector:
    """A tiled array that starts on a cache line, so that no load straddles two.

    One that would fill half of a huge page gets whole ones, since small pages take longer to fault in than to fill.
    NumPy asks for them once an array is the size of two, and what is never touched takes no memory.
    """
    size = tiles * items * LANES
    unit = CACHE_LINE if 2 * size < HUGE_PAGE else HUGE_PAGE
    room = np.empty(size + 2 * unit)
    first = -(room.ctypes.data // room.itemsize) % unit
    return room[first : first + size].reshape(tiles, items, LANES)


def alike(numbers: Vector, tiles: int = 1) -> Vector:
    """Tiles with these numbers on every lane."""
    tiled = empty_tiles(tiles, len(numbers))
    tiled[:] = numbers[:, None]
    return tiled


def untiled(tiles: Vector, count: int) -> Vector:
    """A row for each of the first `count` lanes."""
    return tiles.transpose(0, 2, 1).reshape(-1, tiles.shape[1])[:count]


def load(tiles: Vector, tile: int, item: Any) -> Lanes:
    lanes: Lanes = tiles[tile, item].copy()
    return lanes


def store(tiles: Vector, tile: int, item: Any, lanes: Lanes) -> None:
    tiles[tile, item] = lanes


def load_from(numbers: NDArray[Any], position: Any) -> Lanes:
    """From anywhere in a plain vector, in its precision. Singles go only with singles, into `add_product`."""
    return numbers[int(position) : int(position) + LANES].copy()


def look_up(numbers: Vector, places: Index, first: Any) -> Lanes:
    """The numbers at the `LANES` places from the `first` on."""
    return numbers[places[int(first) : int(first) + LANES]]


def store_at(numbers: NDArray[Any], position: int, lanes: Lanes) -> None:
    numbers[position : position + LANES] = lanes


def filled(number: float) -> Lanes:
    return np.full(LANES, float(number))


def add_product(total: Lanes, one: Lanes, other: Lanes) -> Lanes:
    """`total + one * other`, rounded once or twice."""
    return total + one * other


def where_above(one: Lanes, other: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    return np.where(one > other, then, otherwise)


def any_above(one: Lanes, other: Lanes) -> bool:
    return bool((one > other).any())


@helper
def larger(one: Lanes, other: Lanes) -> Lanes:
    return where_above(other, one, other, one)


@helper
def smaller(one: Lanes, other: Lanes) -> Lanes:
    return where_above(one, other, other, one)


@helper
def magnitude(lanes: Lanes) -> Lanes:
    return larger(lanes, filled(0.0) - lanes)
