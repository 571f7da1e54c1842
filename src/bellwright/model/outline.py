"""Pairs without their rows, for a model that has no one set of transitions at hand."""

from __future__ import annotations

from typing import NoReturn

from bellwright.model.dynamics import Dynamics
from bellwright.model.errors import ModelError
from bellwright.runtime.arrays import Index, frozen


class PairsOnly(Dynamics):
    """Says which pairs each state has. Whatever asks where they lead gets the `refusal`, and no false answer."""

    refusal: str

    def __init__(self, first_pair: Index, refusal: str) -> None:
        vars(self).update(first_pair=frozen(first_pair), refusal=refusal)

    @property
    def n_pairs(self) -> int:
        return int(self.first_pair[-1])

    def __getattr__(self, name: str) -> NoReturn:
        if name not in Dynamics.__annotations__:
            raise AttributeError(name)
        raise ModelError(self.refusal)
