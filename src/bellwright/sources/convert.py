"""Assembling a draft whose rows came from a matrix."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bellwright.model import Draft, Model, ModelError, Rows, assemble
from bellwright.runtime.arrays import owners


def assemble_summed(draft: Draft, normalize: bool, copy: bool = False) -> Model:
    """`assemble`, where entries at one place add up as SciPy's do. That matters only if some are negative."""
    offsets, successors, probabilities = draft.rows
    try:
        return assemble(draft, normalize=normalize, copy=copy)
    except ModelError:
        if not (probabilities < 0).any():
            raise
    _, first, place = np.unique(owners(offsets) * np.int64(2**32) + successors, return_index=True, return_inverse=True)
    summed = np.zeros(len(probabilities))
    summed[first] = np.bincount(place, probabilities)
    return assemble(replace(draft, rows=Rows.of(offsets, successors, summed)), normalize=normalize, copy=copy)
