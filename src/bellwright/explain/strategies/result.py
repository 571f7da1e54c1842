"""What `cost_effectiveness` returns."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bellwright.certify import Interval
from bellwright.display.digits import number
from bellwright.display.sections import Section, as_html, as_text
from bellwright.display.text import Bounded, Numerals, TextTable, counted, label_text, sentence
from bellwright.explain.strategies.frontier import Frontier, find_frontier, icer_bounds
from bellwright.explain.strategies.outcomes import Mean, Outcomes, check_thresholds, standard_error
from bellwright.runtime.arrays import Vector
from bellwright.runtime.files import PathLike

if TYPE_CHECKING:
    import pandas as pd

SHOWN_DIGITS = 7
CURVE_POINTS = 101  # thresholds, unless they are given: more are smoother, and each takes a pass over the draws
CURVE_REACH = 1.5  # times the last switch, so that the curves are seen to part again
KINDS = {0: "", 1: "strict", 2: "extended"}  # by how many strategies it takes to dominate one


@dataclass(frozen=True, eq=False, repr=False)
class CostEffectiveness:
    """The strategies' costs and effects, or their means over draws. Amounts whose bounds overlap count as equal."""

    _outcomes: Outcomes
    threshold: float | None  # the willingness to pay that methods use unless they are given one

    @property
    def n_draws(self) -> int:
        """The number of draws, which is 1 unless the strategies are batches."""
        return self._outcomes.n_draws

    @property
    def frontier(self) -> list[Any]:
        """The strategies that are not dominated, the cheapest first."""
        return [self._outcomes.names[strategy] for point in self._frontier.points for strategy in point]

    def table(self, threshold: float | None = None) -> pd.DataFrame:
        """Each `strategy`, the cheapest first, with its `cost`, `effect`, `icer` and whether it is `dominated`.

        `dominance` is "strict", "extended" or empty, and `dominated_by` names the strategy or the two that are better.
        `icer`, `incremental_cost` and `incremental_effect` are against the strategy before on the frontier, and NaN off
        it. Columns that end in `_lower` and `_upper` are proven bounds. With a threshold there is `net_benefit`, and
        with draws `cost_error`, `effect_error` and `icer_error` are Monte Carlo standard errors.
        """
        import pandas as pd

        return pd.DataFrame(self._columns(self.threshold if threshold is None else threshold))

    def net_benefit(self, threshold: float | None = None) -> pd.Series:
        """Each strategy's net monetary benefit: the threshold times its effect, less its cost."""
        import pandas as pd

        means = self._outcomes.benefits(self.threshold if threshold is None else threshold).values.mean(axis=1)
        return pd.Series(
            means, pd.Index(self._outcomes.names, name="strategy", tupleize_cols=False), name="net_benefit"
        )

    def best(self, threshold: float | None = None) -> Any:
        """The strategy with the highest net benefit, and of equal ones the first that was given."""
        benefits = self._outcomes.benefits(self.threshold if threshold is None else threshold)
        return self._outcomes.names[benefits.ranking()[0]]

    def switches(self) -> pd.DataFrame:
        """Each `threshold` at which the best strategy changes, from `below` to `above`, with its `error`."""
        import pandas as pd

        names, ratios = self._outcomes.names, self._ratios
        steps = dict(reversed(self._frontier.steps()))  # the first of equal strategies stands for all
        rows = [
            (ratios["icer"][above], ratios["icer_error"][above], names[below], names[above])
            for below, above in reversed(steps.items())
        ]
        return pd.DataFrame(rows, columns=["threshold", "error", "below", "above"])

    def acceptability(self, thresholds: Any = None) -> pd.DataFrame:
        """The acceptability curves (CEAC): a row for each `threshold` and `strategy`.

        It has the `probability` that the strategy is best, and its expected `regret`, each with its Monte Carlo error.
        `is_best` marks the strategy with the highest mean, whose rows are the acceptability frontier and whose regret
        is the EVPI. By default there are 101 thresholds, from 0 to beyond the last switch.
        """
        import pandas as pd

        prices = self._thresholds() if thresholds is None else check_thresholds(thresholds)
        names, rows = self._outcomes.names, []
        for benefits in self._outcomes.along(prices):
            rows.append(benefits.summary() | {"is_best": np.arange(len(names)) == benefits.ranking()[0]})
        columns = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
        return pd.DataFrame({"threshold": prices.repeat(len(names)), "strategy": names * len(prices), **columns})

    def evpi(self, threshold: float | None = None) -> Mean:
        """The expected value of perfect information: what knowing the draw before choosing would gain, on average."""
        benefits = self._outcomes.benefits(self.threshold if threshold is None else threshold)
        return benefits.regret(benefits.ranking()[0])

    def report(
        self, path: PathLike, title: str = "Cost-effectiveness", *, units: Mapping[str, str] | None = None
    ) -> None:
        """Write one HTML page with the decision in words, the table and the pictures.

        `units` are as for `bellwright.report`.
        """
        from bellwright.explain.report.api import report_result

        report_result(self, path, title, units)

    def sections(self) -> list[Section]:
        """The analysis as it prints. Without draws, every digit of a cost, an effect or an ICER is proven."""
        columns, (cost, effect) = self._columns(self.threshold), self._outcomes.quantities
        shown = {"strategy": columns["strategy"]}
        for name, heading in (("cost", "cost"), ("effect", "effect"), ("icer", "ICER")):
            if self.n_draws > 1:
                shown[heading] = with_errors(columns[name], columns[f"{name}_error"])
            else:
                shown[heading] = Bounded(columns[f"{name}_lower"], columns[f"{name}_upper"], SHOWN_DIGITS)
        if self.threshold is not None:
            shown[f"net benefit at {number(self.threshold)}"] = columns["net_benefit"]
        pairs = zip(columns["dominance"], columns["dominated_by"], strict=True)
        shown["dominated"] = [kind and f"{kind}, by {others}" for kind, others in pairs]
        heading = f"{sentence(cost.description)},\nand {effect.description}, {self._outcomes.start}"
        if effect.sign < 0:
            heading += ". ICERs are for each unit averted"
        if self.n_draws > 1:
            heading += f".\nMeans of {counted(self.n_draws, 'draw')}, \u00b1 their Monte Carlo errors"
        return [Section(heading, TextTable.of(shown, 0))]

    @cached_property
    def _bounds(self) -> tuple[Interval, Interval]:
        """Of the mean costs, and of the mean effects signed so that more is better."""
        cost, effect = self._outcomes.quantities
        return cost.mean_bounds(), effect.mean_bounds().signed(effect.sign)

    @cached_property
    def _frontier(self) -> Frontier:
        return find_frontier(*self._bounds)

    @cached_property
    def _ratios(self) -> dict[str, Vector]:
        cost, effect = self._outcomes.quantities
        names = "icer", "incremental_cost", "incremental_effect", "icer_lower", "icer_upper", "icer_error"
        ratios = np.full((len(cost.values), len(names)), np.nan)
        for before, after in self._frontier.steps():
            paid, gained = (one.values[after] - one.values[before] for one in (cost, effect))
            icer = paid.mean() / abs(gained.mean())
            error = standard_error(paid - icer * effect.sign * gained) / abs(gained.mean())  # by the delta method
            ratios[after] = icer, paid.mean(), gained.mean(), *icer_bounds(*self._bounds, before, after), error
        return dict(zip(names, ratios.T, strict=True))

    def _columns(self, threshold: float | None) -> dict[str, Any]:
        outcomes, order, ratios = self._outcomes, self._frontier.order, self._ratios
        means = {one.name: one.values.mean(axis=1) for one in outcomes.quantities}
        numbers = {name: ratios[name] for name in ("incremental_cost", "incremental_effect")}
        if threshold is not None:
            numbers["net_benefit"] = outcomes.benefits(threshold).values.mean(axis=1)
        for one in outcomes.quantities:
            numbers[f"{one.name}_lower"], numbers[f"{one.name}_upper"] = one.mean_bounds()
        numbers |= {name: ratios[name] for name in ("icer_lower", "icer_upper")}
        if self.n_draws > 1:
            numbers |= {f"{one.name}_error": standard_error(one.values) for one in outcomes.quantities}
            numbers["icer_error"] = ratios["icer_error"]
        better = [self._frontier.dominators.get(strategy, ()) for strategy in order]
        return {
            "strategy": [outcomes.names[strategy] for strategy in order],
            **{name: column[order] for name, column in (means | {"icer": ratios["icer"]}).items()},
            "dominated": [bool(others) for others in better],
            "dominance": [KINDS[len(others)] for others in better],
            "dominated_by": [" and ".join(label_text(outcomes.names[i]) for i in others) for others in better],
            **{name: column[order] for name, column in numbers.items()},
        }

    def _thresholds(self) -> Vector:
        """Where nothing switches, the scale is what the strategies differ by in cost for each unit of effect."""
        cost, effect = (np.ptp(one.values, axis=0).mean() for one in self._outcomes.quantities)
        last = np.nanmax([*self._ratios["icer"], self.threshold or 0]) or (effect and cost / effect) or 1.0
        unit = 10.0 ** math.floor(math.log10(CURVE_REACH * last))
        return np.linspace(0, unit * math.ceil(CURVE_REACH * last / unit), CURVE_POINTS)

    def __repr__(self) -> str:
        return as_text(self.sections())

    def _repr_html_(self) -> str:
        return as_html(self.sections())


def with_errors(means: Iterable[float], errors: Iterable[float]) -> Numerals:
    return Numerals(map(with_error, means, errors))


def with_error(mean: float, error: float) -> str:
    """A mean, to the second digit of its error."""
    if not (math.isfinite(mean) and error > abs(mean) * 10.0**-SHOWN_DIGITS):
        return number(mean, SHOWN_DIGITS)
    decimals = max(1 - math.floor(math.log10(error)), 0)
    return f"{mean:.{decimals}f} \u00b1 {error:.{decimals}f}"
