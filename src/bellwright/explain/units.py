"""Amounts and times in the user's units, for pages and pictures."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from bellwright.display.digits import factor, grouped, number, percent, percent_digits, proven
from bellwright.display.text import Numerals, label_text
from bellwright.model import Model, ModelError, Objective
from bellwright.model.objectives import RewardObjective
from bellwright.model.rewards import RewardLike
from bellwright.model.start import start_phrase
from bellwright.model.wording import Wording
from bellwright.runtime.messages import Option
from bellwright.solvers import Solution
from bellwright.solvers.display import at_temperature, in_its_case

DIGITS = 4  # more would not be read out at a meeting
PLAIN_SIZES = 1e-6, 1e15  # amounts outside these get a power of ten
LONGEST_UNIT = 30  # characters
CLOCK_KEYS = ("step", "time")  # the first is for a model with a reward called "time"

UnitsLike: TypeAlias = "Mapping[str, str] | Units | None"


class Unit(NamedTuple):
    """How amounts of one kind are written: "$1,200", "21.03 QALYs" or, for a share, "4.5%"."""

    name: str = ""
    is_share: bool = False

    @property
    def is_currency(self) -> bool:
        return bool(self.name) and unicodedata.category(self.name[-1]) == "Sc"

    def heading(self, words: str) -> str:
        """For a column or an axis, whose numbers are bare."""
        if _singular(words).casefold() == _singular(self.name).casefold():
            return self.name
        return f"{words} ({self.name})" if self.name else words

    def amount(self, lower: float, upper: float | None = None) -> str:
        """A number with its unit. Given bounds, it has proven digits only."""
        (figure,) = self.column([lower], [lower if upper is None else upper])
        return self._named(figure) if math.isfinite(lower) else figure

    def about(self, value: float, digits: int = 3) -> str:
        """An estimate or an allowance, to so many digits."""
        value = float(f"{value:.{digits}g}")
        if self.is_share or not PLAIN_SIZES[0] <= abs(value) < PLAIN_SIZES[1]:
            return self.amount(value)
        has_cents = self.is_currency and value % 1 and round(value, 2) == value
        return self._named(f"{value:,.2f}" if has_cents else grouped(np.format_float_positional(value, trim="-")))

    def _named(self, figure: str) -> str:
        if not self.name:
            return figure
        if self.is_currency:
            return " to ".join("-" * (end[0] == "-") + self.name + end.lstrip("-") for end in figure.split(" to "))
        return f"{figure}{' ' * (self.name != '%')}{self.name}"

    def column(self, lower: Iterable[float], upper: Iterable[float] | None = None) -> Numerals:
        """Bare numbers with equally many decimals, but for those that would then say too little."""
        low = np.array(list(lower), np.float64)
        high = low if upper is None else np.array(list(upper), np.float64)
        if self.is_share:
            return Numerals(map(_share, low.tolist(), high.tolist()))
        finite = np.abs(high[np.isfinite(high)])
        are_whole = np.allclose(finite, finite.round(), rtol=1e-6, atol=0)
        decimals = 0 if are_whole else self._decimals(float(finite.max()))
        return Numerals(_figure(*ends, decimals) for ends in zip(low.tolist(), high.tolist(), strict=True))

    def _decimals(self, size: float) -> int:
        if self.is_currency and 0.1 <= size < 1000:
            return 2
        digits = percent_digits(size, DIGITS) if size < 1 - 1e-9 else DIGITS
        return max(digits - 1 - math.floor(math.log10(size * (1 + 1e-6))), 0)


SHARE = Unit(is_share=True)


@dataclass(frozen=True)
class Units(Wording):
    """The unit of each reward and of time, and the plain words that go with them."""

    rewards: Mapping[str, str] = field(default_factory=dict)
    time: str = ""

    @classmethod
    def of(cls, given: UnitsLike, *names: Iterable[str]) -> Units:
        """From a dict whose keys are among these names of rewards, or "time"."""
        if given is None or isinstance(given, Units):
            return given or cls()
        if not (isinstance(given, Mapping) and all(isinstance(unit, str) for unit in given.values())):
            raise ModelError(f"units are a dict of texts, such as {{'cost': '$', 'time': 'year'}}, not {given!r}.")
        known = list(dict.fromkeys(name for some in names for name in some))
        clocks = [key for key in CLOCK_KEYS if key not in known]
        for key in given:
            if key not in [*known, *clocks]:
                choices = ", ".join(map(repr, [*known, *clocks[-1:]]))
                raise ModelError(Option("units") + f" names {key!r}, which is not one of {choices}.")
        units = {key: label_text(unit.strip(), LONGEST_UNIT) for key, unit in given.items()}
        return cls(units, _singular(next((units.pop(key) for key in clocks if key in units), "")))

    def unit(self, model: Model, which: RewardLike) -> Unit:
        """A sum has the unit of the rewards that it takes as they are, since the weights of the others are prices."""
        if which == 1:
            return Unit(self.periods(model) if self.time or model.time == "steps" else "")
        if not isinstance(which, Mapping):
            return Unit(self.rewards.get(model.reward_name(which), ""))
        names = {self.rewards.get(name) for name, weight in which.items() if abs(weight) == 1} - {None}
        return Unit(names.pop() or "") if len(names) == 1 else Unit()

    def reward(self, model: Model, which: RewardLike) -> str:
        if which == 1:
            return "time" if self.time or model.time != "steps" else "number of steps"
        if isinstance(which, Mapping):
            is_net = min(which.values()) < 0 or len(set(which.values())) > 1
            return f"{'net' if is_net else 'combined'} {'cost' if model.reward(which).is_cost else 'benefit'}"
        name = super().reward(model, which)
        return self.unit(model, which).heading(name).removesuffix(f" ({self.unit(model, which).name})")

    def state(self, label: object) -> str:
        """In quotes, since a name such as "both up" would otherwise melt into its sentence."""
        return f"\u201c{label_text(label)}\u201d" if isinstance(label, str) else super().state(label)

    def period(self, model: Model) -> str:
        return self.time or super().period(model)

    def periods(self, model: Model) -> str:
        """The plural of `period`."""
        if not self.time:
            return "steps" if model.time == "steps" else "units of time"
        if self.time[0].isdigit():
            return f"periods of {self.time}"
        return self.time + "s" * _is_word(self.time)

    def length(self, model: Model, length: float) -> str:
        return f"{grouped(number(length, DIGITS))} {self.period(model) if length == 1 else self.periods(model)}"

    def time_axis(self, model: Model) -> str:
        return self.periods(model) if self.time else "step" if model.time == "steps" else "time"

    def discount(self, model: Model, discount: float | None) -> str:
        """As the factor or as the interest, whichever the user seems to have had in mind."""
        if discount is None:
            return " (discounted at varying rates)"
        if discount > 1 or float(factor(discount)) == discount:
            return f" (discounted by a factor of {factor(discount)} per {self.period(model)})"
        return f" (discounted at {percent(1 / discount - 1)} per {self.period(model)})"

    def rate(self, model: Model, rate: float) -> str:
        return f" (discounted continuously at {percent(rate)} per {self.period(model)})"

    def counting(self, rule: str) -> str:
        """It belongs in the small print."""
        return ""


class Measure(NamedTuple):
    """What an objective measures in a model."""

    objective: Objective
    model: Model
    units: Units = Units()
    solution: Solution | None = None  # which may be a soft one or a worst case

    @classmethod
    def of(cls, solution: Solution, units: UnitsLike = None) -> Measure:
        return cls(solution.objective, solution.model, Units.of(units, solution.model.rewards), solution)

    @property
    def reward(self) -> RewardLike:
        return self.objective.reward if isinstance(self.objective, RewardObjective) else None

    @property
    def unit(self) -> Unit:
        if not isinstance(self.objective, RewardObjective):
            return SHARE
        return Unit() if self.reward == 1 and self.objective.is_per_step else self.units.unit(self.model, self.reward)

    @property
    def name(self) -> str:
        """Such as "cost per week"."""
        name = "probability" if self.unit.is_share else self.units.reward(self.model, self.reward)
        name += f" per {self.units.period(self.model)}" * self.objective.is_per_step
        return name if self.solution is None else in_its_case(self.solution, name)

    @property
    def heading(self) -> str:
        """Such as "cost ($)"."""
        return self.unit.heading(self.name)

    @property
    def start(self) -> str:
        return start_phrase(self.model, self.units)

    @property
    def terse(self) -> str:
        """As the terminal has it."""
        return self.objective.describe(self.model)

    @property
    def phrase(self) -> str:
        """Such as "expected cost over 75 years (discounted at 3% per year)"."""
        text = self.objective.describe(self.model, self.units)
        if self.solution is None:
            return text
        heat = self.solution.temperature
        return at_temperature(text, heat) if heat else in_its_case(self.solution, text)

    @property
    def definition(self) -> str | None:
        """What a sum of rewards is made of, such as "net benefit is qaly at $100,000 per QALY, less cost"."""
        if not isinstance(self.reward, Mapping):
            return None
        terms = ""
        for name, weight in sorted(self.reward.items(), key=lambda term: term[1] < 0):
            terms += (", less " if terms else "minus ") if weight < 0 else ", plus " * bool(terms)
            terms += self.units.reward(self.model, name)
            if abs(weight) != 1:
                terms += f" at {self.unit.amount(abs(weight))} {per(self.units.unit(self.model, name), 'unit')}"
        return f"{self.units.reward(self.model, self.reward)} is {terms}"


def per(unit: Unit, otherwise: str) -> str:
    """Such as "per QALY"."""
    return f"per {_singular(unit.name) or otherwise}"


def _is_word(unit: str) -> bool:
    """Whether it takes an "s", which a symbol such as "h" or "ms" does not."""
    return len(unit) > 2 and unit.isascii() and unit[-1].islower() and not unit.endswith("s")


def _singular(unit: str) -> str:
    is_plural = len(unit) > 3 and unit.endswith("s") and not unit.endswith(("ss", "us", "ies"))
    return unit[:-1] if is_plural and not unit[0].isdigit() else unit


def _share(lower: float, upper: float) -> str:
    if (text := percent(lower)) == percent(upper):
        return text
    return proven(100 * lower, 100 * upper, percent_digits(lower, DIGITS - 1)) + "%"


def _figure(lower: float, upper: float, decimals: int) -> str:
    size = max(abs(lower), abs(upper))
    if math.isinf(lower) and lower == upper:
        return "infinite" if lower > 0 else "minus infinity"
    if size == 0:
        return "0"
    if 10.0**-decimals <= size < PLAIN_SIZES[1] and size >= PLAIN_SIZES[0]:
        for kept in (decimals, decimals + 1):  # bounds may lie on either side of a half
            if (text := f"{lower:,.{kept}f}") == f"{upper:,.{kept}f}":
                return text
    return grouped(proven(lower, upper, 2 if size < 10.0**-decimals else DIGITS))
