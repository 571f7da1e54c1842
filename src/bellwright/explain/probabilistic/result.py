"""What `sensitivity` returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bellwright.display.digits import at_most, number, percent
from bellwright.display.sections import Section, as_html, as_text
from bellwright.display.text import Numerals, TextTable, counted, html_paragraph, label_text, sentence
from bellwright.explain.probabilistic.study import Study
from bellwright.explain.probabilistic.tally import KEPT_VALUES, Tally
from bellwright.explain.strategies.outcomes import Benefits, Mean, Outcomes, standard_error
from bellwright.explain.strategies.result import CostEffectiveness, with_error, with_errors
from bellwright.explain.strategies.valuing import Valuer
from bellwright.model import ModelError
from bellwright.runtime.arrays import Vector
from bellwright.runtime.files import PathLike
from bellwright.runtime.messages import Option

if TYPE_CHECKING:
    import pandas as pd

SHOWN_ROWS = 12
UNASKED_RANGES = 500  # each takes two solves, so a tornado of more is made only on request


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity:
    """Values from the start over the draws, and the decisions that follow.

    Whatever is called `error`, or ends so, is a Monte Carlo standard error, which more draws reduce. It is apart
    from the numerical `gap`, and from the intervals `low` to `high`, which are the uncertainty of the inputs. Methods
    that take a `threshold` need one only for a cost and an effect, and use the analysis's own by default.
    """

    _study: Study
    _valuer: Valuer
    _base_case: Outcomes
    _tally: Tally
    seed: int  # which gives the same draws again
    confidence: float  # the share of the draws that an interval holds
    threshold: float | None  # the willingness to pay for one unit of effect

    @property
    def n_draws(self) -> int:
        """The number of draws."""
        return self._study.count

    @property
    def notes(self) -> tuple[str, ...]:
        """Which distributions were assumed, and why a function that takes arrays was not given them."""
        return tuple(self._study.notes)

    @property
    def has_effects(self) -> bool:
        """Whether there is a cost and an effect, and not one objective."""
        return len(self._valuer.kinds) == 2

    @cached_property
    def cost_effectiveness(self) -> CostEffectiveness:
        """The frontier and the ICERs of the mean costs and effects."""
        return self._economics(self._tally.outcomes)

    @cached_property
    def base_case(self) -> CostEffectiveness:
        """The same at the nominal values."""
        return self._economics(self._base_case)

    def table(self) -> pd.DataFrame:
        """For each `strategy` and `quantity`: the `nominal` value, the `mean`, its `error`, `sd`, `low` and `high`.

        `gap` is the width of the widest proven bounds of any draw. A lone model with choices has two strategies: its
        "nominal policy", and the "best in each draw", which only one who knew the inputs could follow.
        """
        import pandas as pd

        names, parts = self._tally.outcomes.names, []
        for drawn, base in zip(self._tally.outcomes.quantities, self._base_case.quantities, strict=True):
            labels = {"strategy": names, "quantity": drawn.name, "nominal": np.resize(base.values, len(names))}
            parts.append(labels | self._intervals(drawn.values) | {"gap": (drawn.upper - drawn.lower).max(axis=1)})
        return pd.concat(map(pd.DataFrame, parts), ignore_index=True)

    def states(self) -> pd.DataFrame:
        """The `mean`, its `error`, `sd`, `low` and `high` of the value from each `state`."""
        import pandas as pd

        if self._tally.by_state is None:
            raise ModelError(
                f"values by state are kept up to {KEPT_VALUES:,} in all. Take fewer " + Option("draws") + "."
            )
        parts = []
        for name, kept in self._tally.by_state.items():
            states = self._tally.models[name].states
            for quantity, values in zip(self._tally.outcomes.quantities, kept, strict=True):
                labels = {"strategy": [name] * len(states), "quantity": quantity.name, "state": list(states)}
                parts.append(labels | self._intervals(values.T))
        return pd.concat(map(pd.DataFrame, parts), ignore_index=True)

    def draws(self) -> pd.DataFrame:
        """A row for each `draw` and `strategy`, with its value, or its `cost` and `effect`."""
        import pandas as pd

        outcomes = self._tally.outcomes
        labels = {
            "draw": np.arange(self.n_draws).repeat(len(outcomes.names)),
            "strategy": outcomes.names * self.n_draws,
        }
        return pd.DataFrame(labels | {one.name: one.values.T.ravel() for one in outcomes.quantities})

    def parameters(self) -> pd.DataFrame:
        """A row for each draw, with a column for each number that varies."""
        import pandas as pd

        return pd.DataFrame(self._study.columns()).rename_axis("draw")

    def strategies(self, threshold: float | None = None) -> pd.DataFrame:
        """For each `strategy`, the `probability` that it is best and its expected `regret`, with their errors.

        A draw in which the bounds cannot tell several apart is shared equally among them. A nominal policy counts as
        best whenever no other is proven better from the start.
        """
        import pandas as pd

        benefits = self._benefits(self._tally.outcomes, threshold)
        table = pd.DataFrame({"strategy": self._tally.outcomes.names, **benefits.summary()})
        if self.compares_actions:
            is_best = (benefits.wins() > 0).astype(np.float64)
            table = table.assign(probability=is_best.mean(axis=1), probability_error=standard_error(is_best))
        return table

    def actions(self) -> pd.DataFrame:
        """For a lone model with choices: the `probability` that each `action` is best in each `state`, and its `error`.

        `is_nominal` marks the nominal policy's action, which also wins a tie. Under a horizon this is the first step.
        """
        import pandas as pd

        if (choices := self._tally.choices) is None:
            raise ModelError("actions are compared for one model with choices, under one objective. See strategies().")
        shares, model = np.array(list(choices.wins.values())).T / self.n_draws, next(iter(self._tally.models.values()))
        states, codes = shares.nonzero()
        labels, won = list(choices.wins), shares[states, codes]
        actions = [labels[code] for code in codes.tolist()]
        return pd.DataFrame(
            {
                "state": model.states.take(states),
                "action": actions,
                "probability": won,
                "error": np.sqrt(won * (1 - won) / (self.n_draws - 1)),
                "is_nominal": [ours == theirs for ours, theirs in zip(actions, choices.nominal[states], strict=True)],
            }
        )

    def regret(self, threshold: float | None = None) -> Mean:
        """What the strategy or policy that is best at the nominal values loses, on average, to each draw's best."""
        chosen = self._benefits(self._base_case, threshold).ranking()[0]
        return self._benefits(self._tally.outcomes, threshold).regret(chosen)

    def evpi(self, threshold: float | None = None) -> Mean:
        """The expected value of perfect information: the regret of the strategy that is best on average.

        For a lone model with choices it is the regret of the nominal policy, and so an upper bound: some other policy
        may do better on average.
        """
        benefits = self._benefits(self._tally.outcomes, threshold)
        return benefits.regret(0 if self.compares_actions else benefits.ranking()[0])

    def acceptability(self, thresholds: Any = None) -> pd.DataFrame:
        """The acceptability curves, as in `CostEffectiveness.acceptability`."""
        return self.cost_effectiveness.acceptability(thresholds)

    def switches(self) -> pd.DataFrame:
        """The thresholds at which the strategy that is best on average changes, as in `CostEffectiveness.switches`."""
        return self.cost_effectiveness.switches()

    def tornado(self, threshold: float | None = None, strategies: tuple[Any, Any] | None = None) -> pd.DataFrame:
        """Move each `parameter` alone from `nominal` to `low` and `high`, the widest `swing` first.

        `at_low` and `at_high` are the value of a lone strategy, or a lone model's best. Of several, they are what the
        first of two `strategies` gains over the second, by default the nominal best over the runner-up, and
        `best_at_low` and `best_at_high` name the best of all. They are NaN where the parameter cannot move alone. The
        frame's `attrs` have what is `measured`, and its `nominal` value. It takes two solves for each parameter.
        """
        import pandas as pd

        base, varied = (self._benefits(outcomes, threshold) for outcomes in (self._base_case, self._one_way))
        names, quantity = self._base_case.names, self._base_case.quantities[0]
        measured = "net benefit" if self.has_effects else quantity.name
        if len(names) == 1:
            sign = 1 if self.has_effects else quantity.sign
            nominal, ends = sign * base.values[0, 0], sign * varied.values[0]
            measured = f"best {measured}" if self.compares_actions else measured
        else:
            first, second = base.ranking()[:2] if strategies is None else map(self._base_case.position, strategies)
            nominal, ends = base.values[first, 0] - base.values[second, 0], varied.values[first] - varied.values[second]
            measured = "saving" if not self.has_effects and quantity.sign < 0 else f"gain in {measured}"
            measured += f" of {label_text(names[first])} over {label_text(names[second])}"
        table = pd.DataFrame(self._study.ranges()).assign(at_low=ends[::2], at_high=ends[1::2])
        table["swing"] = np.ptp([ends[::2], ends[1::2], np.full(len(table), nominal)], axis=0)
        if len(names) > 1:
            order = np.array(base.ranking())  # a tie goes to the better one at the nominal values
            with np.errstate(invalid="ignore"):
                winners = order[(varied.wins() > 0)[order].argmax(axis=0)]
            best = [None if np.isnan(end) else names[winner] for end, winner in zip(ends, winners, strict=True)]
            table = table.assign(best_at_low=best[::2], best_at_high=best[1::2])
        table = table.sort_values("swing", ascending=False, kind="stable", ignore_index=True)
        table.attrs = {"measured": measured, "nominal": float(nominal)}
        return table

    def report(
        self, path: PathLike, title: str = "Sensitivity analysis", *, units: Mapping[str, str] | None = None
    ) -> None:
        """Write one HTML page with the findings in words, the tables and the pictures.

        `units` are as for `bellwright.report`.
        """
        from bellwright.explain.report.api import report_result

        report_result(self, path, title, units)

    @property
    def compares_actions(self) -> bool:
        return self._tally.choices is not None

    @property
    def is_ranked(self) -> bool:
        return not self.has_effects or self.threshold is not None

    @property
    def shows_tornado(self) -> bool:
        return self.is_ranked and 0 < self._study.n_ranges <= UNASKED_RANGES

    def sections(self, rows: int = SHOWN_ROWS, with_means: bool = True) -> list[Section]:
        """The analysis as it prints, each table cut to `rows` rows unless that is 0."""
        outcomes, table = self._tally.outcomes, self.table()
        shown = {name: table[name] for name in ("strategy", "quantity") if table[name].nunique() > 1}
        shown |= {"nominal": table["nominal"], "mean": with_errors(table["mean"], table["error"])}
        interval = Numerals(f"{number(low, 4)} to {number(high, 4)}" for low, high in table[["low", "high"]].to_numpy())
        measured = sentence(",\nand ".join(one.description for one in outcomes.quantities))
        shown[f"{100 * self.confidence:g}% interval"] = interval
        sections = [Section(f"{measured}, {outcomes.start}", TextTable.of(shown, 0))]
        if with_means and self.has_effects and len(outcomes.names) > 1:
            sections.append(self.cost_effectiveness.sections()[0]._replace(heading="Cost-effectiveness of the means"))
        if self.is_ranked and len(outcomes.names) > 1:
            sections.append(self._decision())
        if self.compares_actions:
            sections += self._doubtful_actions(rows)
        if self.shows_tornado:
            tornado = self.tornado().rename(columns=lambda name: name.replace("_", " ")).drop(columns="swing")
            heading = (
                f"One input at a time: the {tornado.attrs['measured']}, nominally {number(tornado.attrs['nominal'])}"
            )
            sections.append(Section(heading, _first_rows(tornado, rows)))
        return sections

    def footnotes(self) -> list[str]:
        gap = at_most(self.table()["gap"].max(), 2)
        return [
            f"{counted(self.n_draws, 'draw')}, seed {self.seed}. \u00b1 is the Monte Carlo standard error. "
            f"Apart from that, each draw's bounds are at most {gap} apart.",
            *self.notes,
        ]

    def _decision(self) -> Section:
        table = self.strategies()
        shown = {
            "strategy": table["strategy"],
            "is best": Numerals(map(percent, table["probability"])),
            "expected regret": with_errors(table["regret"], table["regret_error"]),
        }
        heading = (
            "Perfect information" if self.threshold is None else f"At {number(self.threshold)}, perfect information"
        )
        heading += f" is worth {'at most ' if self.compares_actions else ''}{with_error(*self.evpi())}"
        return Section(heading, TextTable.of(shown, 0))

    def _doubtful_actions(self, rows: int) -> list[Section]:
        table = self.actions().query("probability < 1")
        shown = {
            "state": table["state"],
            "action": table["action"],
            "is best": Numerals(map(percent, table["probability"])),
            "nominal": ["yes" if is_nominal else "" for is_nominal in table["is_nominal"]],
        }
        return [Section("Where the best action is in doubt", TextTable.of(shown, rows))] if len(table) else []

    @cached_property
    def _one_way(self) -> Outcomes:
        if not self._study.n_ranges:
            raise ModelError("no parameter is a number, so none has a range.")
        return self._study.one_way(replace(self._valuer, optimizes=self.compares_actions))

    def _benefits(self, outcomes: Outcomes, threshold: float | None) -> Benefits:
        return outcomes.benefits(self.threshold if threshold is None else threshold)

    def _economics(self, outcomes: Outcomes) -> CostEffectiveness:
        if not self.has_effects:
            raise ModelError("this needs a cost and an effect, but the analysis has one objective. See strategies().")
        return CostEffectiveness(outcomes, self.threshold)

    @np.errstate(invalid="ignore")  # a state that the start never reaches may be worth infinity
    def _intervals(self, values: Vector) -> dict[str, Vector]:
        tails = (1 - self.confidence) / 2, (1 + self.confidence) / 2
        low, high = np.quantile(values, tails, axis=1, method="inverted_cdf")
        error = standard_error(values)
        return {"mean": values.mean(axis=1), "error": error, "sd": error * self.n_draws**0.5, "low": low, "high": high}

    def __repr__(self) -> str:
        return "\n".join([as_text(self.sections()), "", *self.footnotes()])

    def _repr_html_(self) -> str:
        return as_html(self.sections()) + html_paragraph(self.footnotes())


def _first_rows(table: pd.DataFrame, rows: int) -> TextTable:
    return replace(TextTable.of(table[: rows or None], 0, digits=4), n_rows=len(table))
