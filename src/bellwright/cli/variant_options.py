"""Solving with uncertain probabilities, or within budgets."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import bellwright as bw
from bellwright.cli import output
from bellwright.cli.cluster_options import ClusterOptions
from bellwright.cli.options import by_name, flag, option, stated
from bellwright.cli.solutions import Addendum
from bellwright.cli.states import head_count_named

if TYPE_CHECKING:
    from bellwright.model import Objective

_UNCERTAIN, _BUDGETS = "Uncertain probabilities", "Budgets"


@dataclass(frozen=True)
class UncertaintyOptions:
    """How far the probabilities may be off."""

    radius: Annotated[float | None, option(_UNCERTAIN, "R", "The worst case if each may be off by R.")] = None
    intervals: Annotated[
        Path | None, option(_UNCERTAIN, "FILE", "The worst case within a table of lower and upper limits.")
    ] = None
    best_case: Annotated[bool, flag(_UNCERTAIN, "--best-case", "The best case instead.")] = False

    @property
    def is_given(self) -> bool:
        return bool(stated(radius=self.radius, intervals=self.intervals, best_case=self.best_case))

    def solve(
        self, model: bw.Model, objective: Objective, policy: bw.Policy | None = None, **options: Any
    ) -> bw.Solution:
        """The best policy for that case, or the values of a given one in it."""
        case = bw.best_case if self.best_case else bw.worst_case
        return case(model, objective, policy, radius=self.radius, intervals=self.intervals, **options)

    def addendum(self, solution: bw.Solution) -> Addendum:
        """What to say about a solution beyond the usual."""
        room = f"within {self.intervals}" if self.radius is None else f"off by up to {self.radius:g}"
        return Addendum(f", with probabilities {room}", {"case": solution.case})


@dataclass(frozen=True)
class BudgetOptions:
    """Limits on the expected totals of other rewards, or on their amounts in each step."""

    at_most: Annotated[
        list[str] | None, option(_BUDGETS, "NAME=X", "Keep this cost's expected total to X at most. Repeatable.")
    ] = None
    at_least: Annotated[list[str] | None, option(_BUDGETS, "NAME=X", "Or to X at least. Repeatable.")] = None
    each_step_at_most: Annotated[
        list[str] | None,
        option(_BUDGETS, "NAME=X", "With --horizon: to X in each step, or X0,X1,... Repeatable."),
    ] = None
    size: Annotated[float | None, option(_BUDGETS, "N", "How many units share the budgets. Default: 1.")] = None

    @property
    def is_given(self) -> bool:
        return bool(self.at_most or self.at_least or self.each_step_at_most) or self.size is not None

    def check_size(self, model: bw.Model, start: str | None) -> None:
        """A start in head counts leaves open whose budgets they are."""
        if self.is_given and self.size is None and start and (count := head_count_named(model, start)) != 1:
            doubt = f"--start has {count:,.15g} units. If they share the budgets, pass --size {count:.15g}"
            if self.each_step_at_most:
                raise bw.ModelError(f"{doubt}, and if each has its own, --size 1.")
            output.notes([f"The budgets are for each unit. {doubt}."])

    def solve(self, model: bw.Model, objective: Objective, **options: Any) -> bw.Solution:
        """The best policy within the budgets."""
        at_most, at_least = by_name(self.at_most, "--at-most"), by_name(self.at_least, "--at-least")
        caps = by_name(self.each_step_at_most, "--each-step-at-most", _one_or_each)
        options |= stated(size=self.size)
        return bw.solve_constrained(
            model, objective, at_most=at_most, at_least=at_least, each_step_at_most=caps, **options
        )

    def addendum(self, solution: bw.Solution) -> Addendum:
        """What to say about a solution beyond the usual."""
        from bellwright.solvers.constrained import BudgetedSolution

        assert isinstance(solution, BudgetedSolution)
        names = ["spending", "spending_bounds", "prices", "is_within_budgets"]
        if solution.spending_bounds_by_step:
            names += ["spending_by_step", "spending_bounds_by_step", "prices_by_step"]
        fields = {name: getattr(solution, name) for name in names}
        within = "within" if solution.is_within_budgets else "not yet within"
        shared = "" if self.size in (None, 1) else f" per unit, with all {self.size:,.15g}"
        return Addendum(f" from the start,{shared} {within} the budgets", fields, solution.sections)


def variant_of(
    cluster: ClusterOptions, *groups: UncertaintyOptions | BudgetOptions, temperature: float = 0.0
) -> UncertaintyOptions | BudgetOptions | None:
    """The one group whose options were given, if any."""
    given = [group for group in groups if group.is_given]
    if len(given) > 1:
        raise bw.ModelError("budgets and uncertain probabilities cannot be combined.")
    if given and (cluster.mpi or cluster.checkpoint):
        raise bw.ModelError("--mpi and --checkpoint do not work with budgets or uncertain probabilities.")
    if given and temperature:
        raise bw.ModelError("--temperature does not work with budgets or uncertain probabilities.")
    return given[0] if given else None


def _one_or_each(text: str) -> float | list[float]:
    return [float(part) for part in text.split(",")] if "," in text else float(text)
