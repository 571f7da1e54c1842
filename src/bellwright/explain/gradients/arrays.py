"""Derivatives in the form of the user's own arrays.

An array is copied with a serial number in place of each of its numbers, and that copy is read as `from_arrays` reads
it. Where the serial numbers end up says whose derivative is whose, whatever the axes, the labels or the storage.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from bellwright.explain.gradients.adjoint import product
from bellwright.model import Model, ModelError, Rows
from bellwright.model.inputs import as_floats, is_pandas_frame, is_pandas_series, is_sparse, on_host
from bellwright.model.layout import Layout, of_pairs, places_of, without_frames
from bellwright.model.matrices import checked
from bellwright.model.stack import Stack, gathered, is_listed, shape_of
from bellwright.runtime.arrays import Vector, sums_by


class ArrayGradients(NamedTuple):
    """The derivatives with respect to `P`, `R` and `costs`, or None for one that was not given."""

    P: Any
    R: Any
    costs: Any


class Numbered:
    """The numbers of an array, or of a list or a dict of arrays, with serial numbers from 1."""

    def __init__(self, given: Any, what: str) -> None:
        self._what, self._parts = what, [np.zeros(1)]
        self.size = 1
        self.serials = _mapped(given, what, self._take)

    @property
    def numbers(self) -> Vector:
        """By serial number."""
        return np.concatenate(self._parts)

    def holding(self, serials: Vector, derivatives: Vector) -> Any:
        """The same form, with the sum of the derivatives of each serial number in its place."""
        sums = sums_by(serials.astype(np.int64), derivatives, self.size)
        return _mapped(self.serials, self._what, lambda own: sums[own.astype(np.int64)])

    def _take(self, numbers: Vector) -> Vector:
        self._parts.append(numbers)
        self.size += len(numbers)
        return np.arange(self.size - len(numbers), self.size, dtype=np.float64)


def like_rewards(model: Model, layout: Layout, given: Any, name: str, derivatives: Vector) -> Any:
    """From the derivative for each pair's mean reward."""
    numbered = Numbered(given, f"the {name}")
    serials = layout.rewards(numbered.serials, f"the {name}", model.n_pairs)
    if not isinstance(serials, Stack):
        return numbered.holding(of_pairs(model, serials), derivatives)
    rows = model.dynamics.pair_rows()
    of_entries = derivatives.repeat(np.diff(rows.offsets)) * rows.probabilities
    return numbered.holding(serials.at(*places_of(model), rows, name), of_entries)


def like_probabilities(
    model: Model,
    layout: Layout,
    P: Any,
    rewards: list[tuple[float, Any]],
    derivatives_at: Callable[[Rows, Vector | None], Vector],
    *,
    is_centred: bool,
) -> Any:
    """`rewards` has the arrays of the objective's rewards, each with its weight."""
    numbered, (states, actions) = Numbered(P, "P"), places_of(model)
    serials = numbered.serials
    if isinstance(P, Mapping):
        if set(P) != set(model.actions):
            raise ModelError(f"P has matrices for the actions {list(P)}, not for {list(model.actions)}.")
        serials = [serials[action] for action in model.actions]
    array = gathered(without_frames(serials, model.states)[0], "P")
    stack = Stack.of(array, layout.axes, "P")
    if (stack.n_states, stack.n_actions) != (model.n_states, max(1, len(model.actions))):
        raise ModelError(f"P has shape {shape_of(array)}, which is not that of this model.")
    rows = stack.rows(states, actions)
    earned = np.zeros(len(rows.successors))
    for weight, given in rewards:
        if isinstance(laid_out := layout.rewards(given, "a reward", model.n_pairs), Stack):
            earned += weight * laid_out.at(states, actions, rows, "a reward")
    derivatives = derivatives_at(rows, earned)
    if is_centred:
        own = numbered.numbers[rows.probabilities.astype(np.int64)]
        derivatives = centred(rows._replace(probabilities=own), derivatives)
    return numbered.holding(rows.probabilities, derivatives)


def centred(rows: Rows, derivatives: Vector) -> Vector:
    """The derivatives with respect to numbers that are divided by their row's sum to give the probabilities."""
    lengths, totals = np.diff(rows.offsets), rows.sums(rows.probabilities)
    totals[~(totals > 0)] = 1  # a terminal state's row may hold anything
    means = rows.sums(product(rows.probabilities, derivatives)) / totals
    return (derivatives - means.repeat(lengths)) / totals.repeat(lengths)


def _mapped(given: Any, what: str, change: Callable[[Vector], Vector]) -> Any:
    """The same form, with each array's numbers changed as one flat vector."""
    given = on_host(given)
    if isinstance(given, Mapping):
        return {key: _mapped(part, what, change) for key, part in given.items()}
    if is_listed(given):
        return [_mapped(part, what, change) for part in given]
    if is_sparse(given):
        distinct = checked(given, what).tocoo(copy=True)
        distinct.sum_duplicates()
        keeps_order = given.format in ("csr", "csc", "coo") and distinct.nnz == given.nnz
        matrix = given.copy() if keeps_order else distinct
        matrix.data = change(as_floats(matrix.data, what))
        return matrix.asformat(given.format)
    numbers = as_floats(given, what)
    changed = change(numbers.ravel()).reshape(numbers.shape)
    if is_pandas_frame(given) or is_pandas_series(given):
        return type(given)(changed, *given.axes)
    return changed if changed.ndim else float(changed)
