"""Telling the types of NumPy, SciPy, pandas, polars, torch and CuPy apart, without importing any that is not in use."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellwright.model.errors import ModelError
from bellwright.runtime.arrays import Vector


def is_frame(given: Any) -> bool:
    """Whether this is a table of pandas, polars or Arrow."""
    return is_lazy_frame(given) or hasattr(given, "columns")


def is_lazy_frame(given: Any) -> bool:
    """Whether this is a table of polars that has yet to be collected."""
    return hasattr(given, "collect") and hasattr(given, "lazy")


def is_pandas_frame(given: Any) -> bool:
    return hasattr(given, "iloc") and given.ndim == 2


def is_pandas_series(given: Any) -> bool:
    return hasattr(given, "iloc") and given.ndim == 1


def is_keyed(given: Any) -> bool:
    """Whether this has a label for each of its values, as a dict or a Series has."""
    return hasattr(given, "items") and not is_frame(given) and not is_sparse(given)


def is_array(given: Any) -> bool:
    """Whether this has one type for all of its elements, unlike a list."""
    return hasattr(given, "dtype")


def is_sparse(given: Any) -> bool:
    """Whether this is one of SciPy's sparse types."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(given))


def on_host(given: Any) -> Any:
    """A torch or CuPy array as a NumPy or SciPy one, or as a number if it has no axes. Anything else stays as it is."""
    if type(given).__module__.startswith("cupy"):
        array = given.get()
    elif hasattr(given, "detach"):
        array = _from_torch(given.detach().cpu())
    else:
        return given
    return array if array.ndim else array.item()


def all_on_host(given: Any) -> Any:
    """Like `on_host`, also for the arrays within lists."""
    return [all_on_host(part) for part in given] if isinstance(given, list | tuple) else on_host(given)


def as_numpy(given: Any, what: str = "the array") -> NDArray[Any]:
    """Any dense array-like as a NumPy array of its own element type, with no copy where none is needed."""
    array = on_host(given)
    if is_sparse(array):
        raise ModelError(f"{what} must be a dense array, not a sparse one.")
    if hasattr(array, "mask") and np.ma.is_masked(array):
        raise ModelError(f"{what} has masked entries. Fill them in first, as with .filled(0).")
    try:
        with suppress(RuntimeError, TypeError):  # from a tensor in a list that requires gradients, or lies on a GPU
            numbers = np.asarray(array)
            if numbers.dtype.kind != "O":
                return numbers
        return np.asarray(all_on_host(array))
    except ValueError:
        raise ModelError(f"{what} has rows of different lengths.") from None


def as_floats(given: Any, what: str = "the array") -> Vector:
    """Any dense array-like of real numbers as float64."""
    numbers = as_numpy(given, what)
    if numbers.dtype.kind not in "biufO":
        raise ModelError(f"{what} must hold real numbers, not {numbers.dtype.name} values.")
    try:
        return numbers.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise ModelError(f"{what} must hold real numbers ({error}).") from None


def _from_torch(tensor: Any) -> Any:
    if "bfloat" in str(getattr(tensor, "dtype", "")):  # NumPy has no such type
        tensor = tensor.float()
    if "sparse" not in str(getattr(tensor, "layout", "")):
        return tensor.numpy()
    from scipy.sparse import coo_array

    tensor = tensor.to_sparse_coo().coalesce()
    return coo_array((tensor.values().numpy(), tuple(tensor.indices().numpy())), tuple(tensor.shape))
