"""The arguments of a user's function: their draws, their nominal values and their one-way ranges."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bellwright.display.digits import number
from bellwright.display.text import label_text
from bellwright.model import Labels, ModelError
from bellwright.model.errors import check_count
from bellwright.model.inputs import is_frame, is_keyed
from bellwright.runtime.arrays import Vector

DRAWS = 1_000  # unless told otherwise: a probability is then known to within about 0.016
SPELLED_COMPONENTS = 8  # of a vector, in the message about a bad draw

Array = np.ndarray[Any, Any]


class Range(NamedTuple):
    """One number that is moved alone."""

    parameter: str
    nominal: float
    low: float
    high: float


class Uncertain(NamedTuple):
    """One argument that varies. It may be a vector."""

    draws: Array
    nominal: Any
    limits: Array | None  # the low and the high end of each component, unless it is no number


@dataclass(frozen=True)
class Parameters:
    """A value of each argument, for each of `count` draws."""

    uncertain: dict[str, Uncertain]
    constants: dict[str, Any]
    count: int

    @classmethod
    def of(cls, given: Any, draws: int | None, seed: int, confidence: float, nominal: Any) -> Parameters:
        tails = np.array([1 - confidence, 1 + confidence]) / 2
        if is_frame(given):
            parameters = _in_frame(given, draws, tails)
        elif is_keyed(given):
            count, named = draws or DRAWS, {str(name): one for name, one in given.items()}
            drawn = {name: _drawn(name, one, count, seed, tails) for name, one in named.items() if _is_random(one)}
            parameters = cls(drawn, {name: one for name, one in named.items() if name not in drawn}, count)
        else:
            raise ModelError(
                f"parameters must be a dict of distributions or a frame of draws, not {type(given).__name__}."
            )
        if not parameters.uncertain:
            raise ModelError(
                "no parameter varies. Give one a SciPy distribution, such as stats.beta(2, 8), or pass draws that you "
                "have made as a DataFrame."
            )
        return parameters._with_nominal({} if nominal is None else nominal)

    def _with_nominal(self, given: Mapping[str, Any]) -> Parameters:
        uncertain = dict(self.uncertain)
        for name, value in given.items():
            if name not in uncertain:
                raise ModelError(f"nominal names {name!r}, but the parameters that vary are {Labels(uncertain)}.")
            if np.shape(value) != (shape := uncertain[name].draws.shape[1:]):
                raise ModelError(f"the nominal {name!r} has shape {np.shape(value)}, but its draws have {shape}.")
            uncertain[name] = uncertain[name]._replace(nominal=np.array(value))
        return replace(self, uncertain=uncertain)

    def one(self, draw: int) -> dict[str, Any]:
        """Plain numbers, and copies of vectors, since a function may change what it is given."""
        drawn = {name: one.draws[draw : draw + 1].copy() for name, one in self.uncertain.items()}
        return self.constants | {name: one.tolist()[0] if one.ndim == 1 else one[0] for name, one in drawn.items()}

    def arrays(self, draws: range) -> dict[str, Any]:
        return self.constants | {
            name: one.draws[draws.start : draws.stop].copy() for name, one in self.uncertain.items()
        }

    def describe(self, draw: int) -> str:
        return ", ".join(f"{name}={_spelled(one.draws[draw])}" for name, one in self.uncertain.items())

    def columns(self) -> dict[str, Array]:
        """The draws of each number that varies."""
        return {
            label: self.uncertain[name].draws[_at(component)] for name, component, label in self._components(every=True)
        }

    def ranges(self) -> list[Range]:
        ranges = []
        for name, component, label in self._components():
            _, nominal, limits = self.uncertain[name]
            assert limits is not None
            ranges.append(Range(label, float(np.asarray(nominal)[component]), *map(float, limits[_at(component)])))
        return ranges

    def at_nominal(self, count: int = 1) -> Parameters:
        """So many draws, all of the nominal values."""
        uncertain = {
            name: one._replace(draws=np.repeat(np.asarray(one.nominal)[None], count, axis=0))
            for name, one in self.uncertain.items()
        }
        return replace(self, uncertain=uncertain, count=count)

    def one_way(self) -> Parameters:
        """Two draws for each of `ranges`, at its ends. The rest of a vector of shares makes room in proportion."""
        components = list(self._components())
        varied = self.at_nominal(2 * len(components))
        for name, one in varied.uncertain.items():
            if one.limits is not None:
                varied.uncertain[name] = one._replace(draws=one.draws.astype(np.result_type(one.draws, one.limits)))
        for row, (name, component, _) in enumerate(components):
            one, ends = self.uncertain[name], varied.uncertain[name].draws[2 * row : 2 * row + 2]
            assert one.limits is not None
            if one.draws.ndim == 2 and np.allclose(one.draws.sum(axis=1), 1):
                ends[:] = with_share(one.nominal, component[0], one.limits[_at(component)])
            else:
                ends[_at(component)] = one.limits[_at(component)]
        return varied

    def _components(self, every: bool = False) -> Iterator[tuple[str, tuple[int, ...], str]]:
        for name, one in self.uncertain.items():
            for component in np.ndindex(one.draws.shape[1:]) if every or one.limits is not None else ():
                yield name, component, f"{name}{list(component)}" if component else name


def with_share(shares: Vector, which: int, ends: Vector) -> Vector:
    """A row for each of `ends`: the shares with one of them set to that, and the others scaled to keep a sum of 1."""
    moved = np.outer((1 - ends) / (np.delete(shares, which).sum() or 1), shares)
    moved[:, which] = ends
    return moved


def _at(component: tuple[int, ...]) -> Any:
    """The index of one component in every row."""
    return slice(None), *component


def _is_random(given: Any) -> bool:
    return hasattr(given, "rvs") or hasattr(given, "icdf")


def _drawn(name: str, law: Any, count: int, seed: int, tails: Vector) -> Uncertain:
    """Each name has a random stream of its own, so that adding a parameter leaves the draws of the others alone."""
    if callable(law):
        raise ModelError(f"the parameter {name!r} is a family of distributions. Give it its numbers, as in beta(2, 8).")
    rng, quantile = np.random.default_rng([seed, zlib.crc32(name.encode())]), None
    try:
        if hasattr(law, "icdf"):
            draws, quantile = law.sample(count, rng=rng), law.icdf
        elif hasattr(law, "ppf"):
            draws, quantile = law.rvs((count, *np.shape(law.ppf(0.5))), random_state=rng), law.ppf
        else:
            draws = law.rvs(size=count, random_state=rng)
    except ValueError as error:
        raise ModelError(f"the parameter {name!r} cannot be drawn: {error}") from None
    sampled, mean = _of_sample(name, np.asarray(draws), tails), getattr(law, "mean", None)
    if sampled.draws.dtype.kind != "f":
        return sampled
    if hasattr(law, "icdf") and ((draws % 1 == 0) & (abs(draws) < 2**31)).all():  # whole numbers come as floats
        return _of_sample(name, draws.astype(np.int64), tails)
    if quantile is not None:
        sampled = sampled._replace(nominal=quantile(0.5), limits=np.array([quantile(tail) for tail in tails]))
    mean = mean() if callable(mean) else mean
    if mean is None or not np.isfinite(mean).all():
        return sampled
    return sampled._replace(nominal=np.reshape(mean, sampled.draws.shape[1:]))


def _of_sample(name: str, draws: Array, tails: Vector) -> Uncertain:
    """A whole number stays whole, at its median, and anything but a number is at its most common."""
    if draws.dtype.kind not in "fiu":
        distinct, counts = np.unique(draws, return_counts=True)
        return Uncertain(draws, distinct[counts.argmax()], None)
    if not (is_finite := np.isfinite(draws).reshape(len(draws), -1).all(axis=1)).all():
        draw = int(is_finite.argmin())
        raise ModelError(f"draw {draw}: the parameter {name!r} is {_spelled(draws[draw])}, not a finite number.")
    low, median, high = np.quantile(draws, [tails[0], 0.5, tails[1]], axis=0, method="inverted_cdf")
    return Uncertain(draws, draws.mean(axis=0) if draws.dtype.kind == "f" else median, np.array([low, high]))


def _in_frame(frame: Any, draws: int | None, tails: Vector) -> Parameters:
    rows = check_count(len(frame), "the number of rows of draws", 2)
    if draws is not None and draws > rows:
        raise ModelError(f"the frame has {rows:,} draws, not {draws:,}.")
    uncertain, constants = {}, {}
    for name in getattr(frame, "column_names", frame.columns):
        column = np.array(np.asarray(frame[name])[:draws].tolist())
        if (column == column[0]).all():
            constants[str(name)] = column[0] if column.ndim > 1 else column.tolist()[0]
        else:
            uncertain[str(name)] = _of_sample(str(name), column, tails)
    return Parameters(uncertain, constants, draws or rows)


def _spelled(value: Any) -> str:
    if np.ndim(value):
        shown = [*map(_spelled, value[:SPELLED_COMPONENTS]), *(["..."] if len(value) > SPELLED_COMPONENTS else [])]
        return f"[{', '.join(shown)}]"
    return number(value) or "nan" if isinstance(value, float) else label_text(value)
