"""Markov chain attribution, and its result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bellwright.display.text import SHOWN_ROWS, Numerals, TextTable, counted
from bellwright.experience.arguments import check_confidence
from bellwright.experience.attributing.journeys import read_journeys
from bellwright.experience.attributing.removal import Removal, TouchChain
from bellwright.experience.logs.columns import Request
from bellwright.experience.logs.derived import HIGHEST_ORDER
from bellwright.experience.logs.reading import Column
from bellwright.model import Labels, ModelError
from bellwright.model.errors import check_count
from bellwright.runtime.arrays import Index, Vector, sums_by

if TYPE_CHECKING:
    import pandas as pd


class Credit(NamedTuple):
    """One outcome, by channel. Each interval is a row of lower limits above a row of upper ones, or None."""

    total: float
    attributed: Vector  # the total, shared out in proportion to the removal effects
    interval: Vector | None
    removal_effect: Vector  # the share of the total that is lost if a touch of the channel ends a journey
    removal_effect_interval: Vector | None
    last_touch: Vector  # the total, with each conversion given to its last channel


@dataclass(frozen=True, eq=False, repr=False)
class Attribution:
    """What each of `channels` is credited with. They are sorted by their `conversions`, the most first.

    `revenue` is None if there was none to read. The intervals are statistical, at this `confidence`.
    """

    channels: Labels
    conversions: Credit
    revenue: Credit | None
    order: int
    confidence: float | None
    n_journeys: float
    n_states: int
    notes: tuple[str, ...]

    @property
    def credits(self) -> dict[str, Credit]:
        """The conversions and any revenue, by those names."""
        return {"conversions": self.conversions} | ({} if self.revenue is None else {"revenue": self.revenue})

    @property
    def summary(self) -> str:
        """What was attributed, in words."""
        counts = {"conversion": self.conversions.total, "journey": self.n_journeys}
        sizes = " in ".join(counted(round(count), noun) for noun, count in counts.items())
        chain = f"order {self.order} with {counted(self.n_states, 'state')}"
        return f"{sizes}; {chain}" + (f"; {100 * self.confidence:g}% intervals" if self.confidence else "")

    def table(self) -> pd.DataFrame:
        """A frame with a row for each channel.

        It has `conversions` and `removal_effect`, each also with `_lower` and `_upper`, and `last_touch`. Then come
        `revenue`, `revenue_removal_effect` and `revenue_last_touch` likewise.
        """
        import pandas as pd

        return pd.DataFrame(self.columns())

    def columns(self) -> dict[str, Any]:
        columns: dict[str, Any] = {"channel": list(self.channels)}
        for name, credit in self.credits.items():
            prefix = "" if name == "conversions" else f"{name}_"
            effects = f"{prefix}removal_effect", credit.removal_effect, credit.removal_effect_interval
            for heading, values, interval in (name, credit.attributed, credit.interval), effects:
                columns[heading] = values
                if interval is not None:
                    columns[f"{heading}_lower"], columns[f"{heading}_upper"] = interval
            columns[f"{prefix}last_touch"] = credit.last_touch
        return columns

    def sections(self, rows: int = SHOWN_ROWS) -> list[tuple[str, TextTable]]:
        """The tables that printing shows, with their titles."""
        parts = []
        for name, credit in self.credits.items():
            amount = f"{{:,.{max(4 - int(np.log10(credit.total)), 0)}f}}"
            columns = {"channel": self.channels, **_shown(name, amount, credit.attributed, credit.interval)}
            columns["last touch"] = Numerals(map(amount.format, credit.last_touch))
            effects = _shown("removal effect", "{:.4f}", credit.removal_effect, credit.removal_effect_interval)
            columns |= {heading + " " * (heading in columns): cells for heading, cells in effects.items()}
            title = self.summary if name == "conversions" else f"Revenue of {amount.format(credit.total)}"
            parts.append((title, TextTable.of(columns, rows)))
        return parts

    def __repr__(self) -> str:
        return "\n\n".join([*(f"{title}\n{table}" for title, table in self.sections()), *self.notes])


def _shown(heading: str, style: str, values: Vector, interval: Vector | None) -> dict[str, Any]:
    columns = {heading: values} | ({} if interval is None else {"lower": interval[0], "upper": interval[1]})
    return {name: Numerals(map(style.format, numbers)) for name, numbers in columns.items()}


def attribution(
    source: Any,
    *,
    order: int = 1,
    confidence: float | None = 0.95,
    path: str | None = None,
    conversions: str | None = None,
    revenue: Column = None,
    nulls: Column = None,
    weight: Column = None,
    separator: str | None = None,
    channel: str | None = None,
    episode: str | Sequence[str] | None = None,
    time: Column | Sequence[str] = None,
    goal: Any = None,
    day_first: bool | None = None,
    match_case: bool | None = None,
    **options: Any,
) -> Attribution:
    """Credit marketing channels with conversions and revenue, by their removal effects in a Markov chain.

    `source` is a file, a frame or a dict of columns, with a row for each path or for each touch. A column that is not
    named here is found by its usual names, and `False` says that there is none.

    - `order`: how many of the latest touches decide what comes next, up to 50.
    - `confidence`: that of the intervals. `None` leaves them out, which is quicker.
    - `path`: the column of paths, as texts such as `a > b > c` or as lists. `separator` replaces the arrow.
    - `conversions`, `revenue`: how many of a row's journeys converted, or whether it did, and for how much in all.
    - `nulls`: how many took a path and did not convert. Or `weight`: how many took it in all.
    - `channel`, `episode`, `time`: in a log of touches, the columns that say what was touched, by whom and when.
    - `goal`: the label that marks a conversion: at the end of a path, or in the column of `conversions` or channels.
    - `day_first`, `match_case`, `ignore`, `sheet`, `encoding`, `delimiter`, `decimal`: as for `read_log`.

    Raises `ModelError`, naming the line, for a missing channel, a negative amount and revenue without a conversion.
    States times channels are limited to 150 million.

    >>> paths = {"path": ["ad > mail", "ad", "mail"], "conversions": [30, 0, 10], "nulls": [20, 50, 40]}
    >>> attribution(paths).conversions.removal_effect.round(2).tolist()
    [1.0, 0.5]
    """
    if check_count(order, "the order") > HIGHEST_ORDER:
        raise ModelError(f"the order may be at most {HIGHEST_ORDER}, not {order}.")
    confidence = None if confidence is None else check_confidence(confidence)
    named = {"path": path, "conversions": conversions, "revenue": revenue, "nulls": nulls, "weight": weight}
    given: dict[str, Any] = {**named, "channel": channel, "episode": episode, "time": time}
    given = {role: names for role, names in given.items() if names is not None}
    journeys = read_journeys(source, Request(given, None, False, day_first, match_case), goal, separator, **options)
    chain, last = TouchChain(journeys, int(order)), journeys.touches[journeys.offsets[1:] - 1]
    outcomes = [outcome for outcome in (journeys.conversions, journeys.revenue) if outcome is not None]
    removals = chain.removals(outcomes, with_variances=confidence is not None)
    rank = np.argsort(-removals[0].shares.round(9), kind="stable")
    credits = [_credit(*pair, last, rank, confidence) for pair in zip(removals, outcomes, strict=True)]
    return Attribution(
        channels=Labels(journeys.channels.take(rank).tolist(), "channel"),
        conversions=credits[0],
        revenue=credits[1] if len(credits) > 1 else None,
        order=int(order),
        confidence=confidence,
        n_journeys=float(journeys.conversions.sum() + journeys.nulls.sum()),
        n_states=chain.n_states,
        notes=journeys.notes,
    )


def _credit(removal: Removal, outcome: Vector, last: Index, rank: Index, confidence: float | None) -> Credit:
    total, effects, shares = float(outcome.sum()), removal.effects[rank], removal.shares[rank]
    of_effects = of_total = None
    if removal.variances is not None and confidence is not None:
        of_effects = _wilson(effects, removal.variances[0, rank], removal.size, confidence)
        of_total = total * _wilson(shares, removal.variances[1, rank], removal.size, confidence)
    return Credit(total, total * shares, of_total, effects, of_effects, sums_by(last, outcome, len(rank))[rank])


def _wilson(share: Vector, variance: Vector, size: float, confidence: float) -> Vector:
    """Wilson's interval for a sample in which the share would have this variance.

    The noise of one more conversion is added, so a channel that none of them touched is not sure to have no effect.
    """
    spread = NormalDist().inv_cdf((1 + confidence) / 2) ** 2 * (variance + size**-2) / (share * (1 - share) + 1 / size)
    half = np.sqrt(spread * share * (1 - share) + spread**2 / 4)
    lower, upper = (share + spread / 2 + np.outer([-1, 1], half)) / (1 + spread)
    return np.stack([np.clip(lower, 0, share), np.clip(upper, share, 1)])
