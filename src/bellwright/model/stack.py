"""An array by state, action and next state, whichever way its axes and its storage go."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bellwright.model.dynamics import Rows
from bellwright.model.errors import ModelError
from bellwright.model.inputs import as_floats, is_sparse
from bellwright.model.matrices import as_matrix, as_rows, checked, dense_rows
from bellwright.runtime.arrays import Index, Vector

Axes = tuple[str, ...]
STATE_FIRST: Axes = ("state", "action", "next")
ACTION_FIRST: Axes = ("action", "state", "next")


@dataclass(frozen=True)
class Stack:
    """One dense or sparse matrix with a row for each state and action, and a column for each next state."""

    matrix: Any
    axes: Axes  # as the user gave them; the rows go by action first only for ACTION_FIRST
    n_states: int
    n_actions: int

    @classmethod
    def of(cls, array: Any, axes: Axes | None, what: str) -> Stack:
        """Lay out what `gathered` returned. Without `axes`, its shape has to tell them."""
        shape = shape_of(array)
        if len(shape) == 2:
            if shape[0] != shape[1]:
                raise ModelError(
                    f"{what} has shape {shape}, but a matrix of transitions is square. "
                    "For one row per state and action, use from_pairs."
                )
            return cls(array, STATE_FIRST, shape[0], 1)
        if len(shape) != 3:
            raise ModelError(f"{what} must have 2 or 3 axes, or be a list of matrices, not of shape {shape}.")
        axes = axes or _inferred_axes(shape, isinstance(array, list))
        size = dict(zip(axes, shape, strict=True))
        if size["state"] != size["next"]:
            raise ModelError(
                f"{what} has shape {shape}, which as {','.join(axes)} gives {size['state']} states "
                f"but {size['next']} next states."
            )
        return cls(_flattened(array, axes, what), axes, size["state"], size["action"])

    def rows(self, state: Index, action: Index, copy: bool = True) -> Rows:
        """The rows of these pairs, which may share the user's memory unless `copy` is set."""
        taken = self.row(state, action)
        if not is_sparse(self.matrix):
            return dense_rows(self.matrix, taken, copy=copy)
        rows, _ = as_rows(self.matrix)
        return rows if not copy and np.array_equal(taken, np.arange(rows.n_rows)) else rows.take(taken)

    def at(self, state: Index, action: Index, rows: Rows, what: str) -> Vector:
        """The numbers at the places where these pairs' `rows` have entries."""
        row = np.repeat(self.row(state, action), np.diff(rows.offsets))
        column = np.clip(rows.successors, 0, self.n_states - 1)  # `assemble` names any that is out of range
        if not len(row):
            return np.zeros(0)
        matrix = checked(self.matrix, what).tocsr() if is_sparse(self.matrix) else self.matrix
        return as_floats(matrix[row, column], what).ravel()

    def row(self, state: Index, action: Index) -> Index:
        row: Index = action * self.n_states + state if self.axes == ACTION_FIRST else state * self.n_actions + action
        return row


def gathered(array: Any, what: str) -> Any:
    """A list of equally shaped matrices if that is what was given, and otherwise one dense or sparse array."""
    if isinstance(array, Mapping):
        parts = list(array.values())
    else:
        if not is_listed(array):
            return as_matrix(array, what)
        parts = list(array)
    matrices = [as_matrix(part, what) for part in parts]
    shapes = list(dict.fromkeys(matrix.shape for matrix in matrices))
    if len(shapes) != 1 or len(shapes[0]) != 2:
        raise ModelError(f"the matrices of {what} must all have one shape, with two axes, not {shapes}.")
    return matrices


def is_listed(array: Any) -> bool:
    """Whether this is a sequence of matrices, as opposed to an array or nested lists."""
    is_list = isinstance(array, list | tuple) or (getattr(array, "dtype", None) == np.dtype("O") and array.ndim == 1)
    return is_list and any(getattr(part, "ndim", 0) == 2 for part in array)


def shape_of(array: Any) -> tuple[int, ...]:
    """The shape of what `gathered` returned."""
    return (len(array), *array[0].shape) if isinstance(array, list) else tuple(array.shape)


def parse_axes(axes: Any) -> Axes:
    """The three names in an `axes` argument."""
    words = re.findall(r"[a-z]+", re.sub(r"next[ _]state", "next", str(axes).lower()))
    if sorted(words) != sorted(STATE_FIRST):
        raise ModelError(f'axes must put state, action and next in order, as in "state,action,next", not {axes!r}.')
    return tuple(words)


def _inferred_axes(shape: tuple[int, ...], is_list: bool) -> Axes:
    first, second, last = shape
    if second == last and (is_list or first != last or last == 1):
        return ACTION_FIRST
    if first == last != second:
        return STATE_FIRST
    if first == last:
        raise ModelError(
            f"P has shape {shape}, which does not tell the state axis from the action axis.\n"
            'Pass axes="state,action,next" (as in QuantEcon) or axes="action,state,next" (as in pymdptoolbox).'
        )
    remedy = '\nIf the action comes last, pass axes="state,next,action".' if first == second else ""
    raise ModelError(f"P has shape {shape}, but needs (states, actions, states) or (actions, states, states).{remedy}")


def _flattened(array: Any, axes: Axes, what: str) -> Any:
    shape = shape_of(array)
    order = [axes.index(name) for name in (axes if axes == ACTION_FIRST else STATE_FIRST)]
    flat = (shape[order[0]] * shape[order[1]], shape[order[2]])
    if not any(map(is_sparse, array if isinstance(array, list) else [array])):
        return np.asarray(array).transpose(order).reshape(flat)
    from scipy import sparse

    if isinstance(array, list):
        parts = [sparse.csr_array(checked(part, what) if is_sparse(part) else part) for part in array]
        array = sparse.vstack(parts, format="csr")
        if order == [0, 1, 2]:
            return array
        array = array.tocoo()
        places = (*np.divmod(array.row, shape[1]), array.col)
    else:
        places = checked(array, what).coords
    outer, inner, column = (places[axis] for axis in order)
    return sparse.csr_array((array.data, (outer.astype(np.int64) * shape[order[1]] + inner, column)), flat)
