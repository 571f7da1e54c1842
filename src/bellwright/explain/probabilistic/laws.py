"""The distributions of inputs that a table or a log describes. Each kind is drawn for all its inputs at once."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterator
from functools import cached_property

import numpy as np
from numpy.random import Generator

from bellwright.display.text import counted
from bellwright.model import ModelError
from bellwright.runtime.arrays import Index, Mask, Vector, offsets_of
from bellwright.runtime.rounding import SMALLEST_NORMAL

PERT_WEIGHT = 4  # of the likeliest value against each end of a range, as is usual
FAMILIES = {
    "gamma": "gamma with that mean and standard deviation",
    "beta": "beta with that mean and standard deviation",
    "normal": "normal with that mean and standard deviation",
    "pert": "PERT over the range, likeliest at the given value",
    "mean": "normal with the standard error of the logged mean",
}


class RowLaws:
    """Dirichlet distributions. Their shares stand one row after the other, and `len` counts those."""

    def __init__(self) -> None:
        self._first: dict[Hashable, int] = {}
        self._rows: list[Vector] = []
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def __contains__(self, key: Hashable) -> bool:
        return key in self._first

    def add(self, key: Hashable, counts: Vector) -> int:
        """The position of the row's first share."""
        if key not in self._first:
            self._first[key], self._size = self._size, self._size + len(counts)
            self._rows.append(counts)
        return self._first[key]

    def row_of(self, share: int) -> slice:
        row = self._offsets.searchsorted(share, "right") - 1
        return slice(*self._offsets[row : row + 2].tolist())

    def draw(self, count: int, rng: Generator) -> Vector:
        # A transition that was seen stays possible, however small its count.
        weights = np.maximum(rng.standard_gamma(self._counts, (count, len(self))), math.sqrt(SMALLEST_NORMAL))
        shares: Vector = weights / self._totals(weights)
        return shares

    def ranges(self, tails: Vector) -> Vector:
        """The means, and below them the quantiles of each share's own beta distribution."""
        from scipy.special import betaincinv

        totals = self._totals(self._counts)
        return np.vstack([self._counts / totals, betaincinv(self._counts, totals - self._counts, tails)])

    def notes(self) -> Iterator[str]:
        if self._rows:
            yield (
                f"Dirichlet draws for {counted(len(self._rows), 'row')} of counts, with the counts as parameters: "
                "a transition that was never seen stays impossible, unless a prior was fitted."
            )

    @cached_property
    def _counts(self) -> Vector:
        return np.concatenate([np.zeros(0), *self._rows])

    @cached_property
    def _offsets(self) -> Index:
        return offsets_of(np.array([len(row) for row in self._rows], np.int64))

    def _totals(self, shares: Vector) -> Vector:
        if not self._rows:
            return shares
        return np.add.reduceat(shares, self._offsets[:-1], axis=-1).repeat(np.diff(self._offsets), axis=-1)


class AmountLaws:
    """Rewards and costs. Each is `shift + scale * x`, where x is gamma(a), beta(a, b) or standard normal."""

    def __init__(self) -> None:
        self._position: dict[Hashable, int] = {}
        self._families: list[str] = []
        self._numbers: list[tuple[float, ...]] = []  # the nominal value, shift, scale, a and b

    def __len__(self) -> int:
        return len(self._families)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._position

    def add(self, key: Hashable, numbers: Vector, kind: str) -> int:
        """From its value, standard deviation, low and high. It is a "cost", a "utility", a "reward" or a "mean"."""
        if key not in self._position:
            family, *law = _law(kind, *numbers.tolist())
            self._position[key] = len(self)
            self._families.append(family)
            self._numbers.append((numbers[0], *law))
        return self._position[key]

    def draw(self, count: int, for_gamma: Generator, for_beta: Generator, for_normal: Generator) -> Vector:
        """With a stream for each family, the draws do not depend on how many are taken at a time."""
        (_, shift, scale, a, b), (gamma, beta, normal) = self._columns, self._masks
        standard = np.empty((count, len(self)))
        standard[:, gamma] = for_gamma.standard_gamma(a[gamma], (count, gamma.sum()))
        standard[:, beta] = for_beta.beta(a[beta], b[beta], (count, beta.sum()))
        standard[:, normal] = for_normal.standard_normal((count, normal.sum()))
        amounts: Vector = shift + scale * standard
        return amounts

    def ranges(self, tails: Vector) -> Vector:
        """The nominal values, and below them the ends of a range that was given, or else these quantiles."""
        from scipy.special import betaincinv, gammaincinv, ndtri

        (nominal, shift, scale, a, b), (gamma, beta, _) = self._columns, self._masks
        standard = np.where(gamma, gammaincinv(a, tails), np.where(beta, betaincinv(a, b, tails), ndtri(tails)))
        standard[:, np.array(self._families, str) == "pert"] = [[0], [1]]
        return np.vstack([nominal, np.sort(shift + scale * standard, axis=0)])

    def notes(self) -> Iterator[str]:
        for family, count in Counter(self._families).items():
            yield f"{counted(count, 'amount')}: {FAMILIES[family]}."
        if set(self._families) - {"mean"}:
            yield "Cells of one reward with the same value and the same spread are one input, also across strategies."

    @cached_property
    def _columns(self) -> Vector:
        return np.reshape(self._numbers, (-1, 5)).T

    @cached_property
    def _masks(self) -> list[Mask]:
        families = np.array(self._families, str)
        return [np.isin(families, names) for names in (["gamma"], ["beta", "pert"], ["normal", "mean"])]


def _law(kind: str, value: float, deviation: float, low: float, high: float) -> tuple[str, float, float, float, float]:
    """The family, shift, scale, a and b."""
    if math.isnan(deviation):
        place = (value - low) / (high - low)
        return "pert", low, high - low, 1 + PERT_WEIGHT * place, 1 + PERT_WEIGHT * (1 - place)
    if kind == "cost" and value:
        return "gamma", 0, deviation**2 / value, (value / deviation) ** 2, 1
    if kind == "utility" and 0 < value < 1:
        if (size := value * (1 - value) / deviation**2 - 1) <= 0:
            raise ModelError(
                f"is {value:g} with a standard deviation of {deviation:g}, which no number from 0 to 1 can have. "
                "Give the standard error of its mean, or a range."
            )
        return "beta", 0, 1, value * size, (1 - value) * size
    return "mean" if kind == "mean" else "normal", value, deviation, 1, 1
