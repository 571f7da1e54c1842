"""What compiled functions may use of Numba's NumPy.

Numba has more, but some of that reads past the end of an array (`take_along_axis`, `flat`) or writes to one that is
read-only (`fill_diagonal`, `ascontiguousarray`, an `out` argument).
"""
# ruff: noqa: SIM905

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

import numpy as np

_FUNCTIONS = """
    all allclose amax amin any append arange argmax argmin argsort argwhere array array_equal asarray average bincount
    bool column_stack concatenate convolve copy count_nonzero cumprod cumsum diag diff digitize empty empty_like
    eye flatnonzero flip float64 full full_like geomspace hstack identity insert int8 int16 int32 int64 interp isclose
    isin kron linspace logspace max mean median min ndenumerate ndindex nonzero ones ones_like prod quantile ravel
    repeat reshape roll searchsorted shape size sort stack std sum trace transpose tril triu uint8 uint16 uint32 unique
    var vdot vstack where zeros zeros_like
    det inv matrix_power norm solve
""".split()
_WITH_TWO_ARGUMENTS = "around dot outer round take".split()  # a third says where to write, or is an unchecked axis
_METHODS = """
    append clear copy extend get insert pop remove reverse sort
    all any argmax argmin argsort astype cumprod cumsum fill flatten max mean min nonzero prod ravel repeat reshape std
    sum transpose var
""".split()
ARRAY_ATTRIBUTES = "T", "dtype", "ndim", "shape", "size"


def is_function(function: Any, positional: int, keywords: Collection[str]) -> bool:
    name, arguments = getattr(function, "__name__", ""), positional + len(keywords)
    if "out" in keywords:
        return False
    if isinstance(function, np.ufunc):
        return arguments <= function.nin and getattr(np, name, None) is function
    if any(getattr(module, name, None) is function for module in (np, np.linalg)):
        return name in _FUNCTIONS or (name in _WITH_TWO_ARGUMENTS and arguments <= 2)
    return getattr(math, name, None) is function


def is_method(name: str, positional: int, keywords: Collection[str]) -> bool:
    """Of a list, a dict or an array."""
    arguments = positional + len(keywords)
    if "out" in keywords:
        return False
    return name in _METHODS or (name in _WITH_TWO_ARGUMENTS and arguments < 2) or (name == "clip" and arguments <= 2)
