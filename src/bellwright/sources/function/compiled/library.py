"""Functions of Python's library that Numba lacks, or has with another meaning. These are translated like a user's."""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterator
from typing import Any

import numpy as np


def each(items: Any) -> Iterator[Any]:
    yield from items


def count(items: Any, wanted: Any) -> int:
    return sum(item == wanted for item in items)


def index(items: Any, wanted: Any) -> int:
    for position, item in enumerate(items):
        if item == wanted:
            return position
    raise ValueError


def rounded(number: float, digits: int) -> float:
    """Python rounds the exact decimal, which this matches except near a tie."""
    assert 0 <= digits <= 15
    scaled = number * 10**digits
    assert abs(scaled) < 1e9
    assert abs(scaled % 1 - 0.5) > 1e-6
    return math.copysign(round(scaled) / 10**digits, number)


def _sum(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def _prod(items: Any, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def _factorial(n: int) -> int:
    assert n >= 0
    return math.prod(range(2, n + 1))


def _comb(n: int, k: int) -> int:
    assert min(n, k) >= 0
    ways = int(k <= n)
    for i in range(min(k, n - k)):
        ways = ways * (n - i) // (i + 1)
    return ways


def _divmod(a: Any, b: Any) -> tuple[Any, Any]:
    return a // b, a % b


def _pow(base: Any, exp: Any) -> Any:
    return base**exp


def _reversed(items: Any) -> list[Any]:
    return list(items)[::-1]


def _clip(a: Any, a_min: Any, a_max: Any) -> Any:
    return np.minimum(np.maximum(a, a_min), a_max)


def _bisect(items: Any, x: Any, is_right: bool) -> int:
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) // 2
        is_past = not x < items[middle] if is_right else items[middle] < x
        low, high = (middle + 1, high) if is_past else (low, middle)
    return low


def _bisect_left(a: Any, x: Any) -> int:
    return _bisect(a, x, False)


def _bisect_right(a: Any, x: Any) -> int:
    return _bisect(a, x, True)


REPLACEMENTS: dict[Any, Any] = {
    sum: _sum,
    divmod: _divmod,
    pow: _pow,
    reversed: _reversed,
    math.prod: _prod,
    math.factorial: _factorial,
    math.comb: _comb,
    np.clip: _clip,
    bisect.bisect_left: _bisect_left,
    bisect.bisect_right: _bisect_right,
}
