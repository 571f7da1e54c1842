"""`bellwright cohort`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

import bellwright as bw
from bellwright.cli import output
from bellwright.cli.model_options import ModelOptions
from bellwright.cli.objective_options import Counting, DiscountRate, factor, note_if_rate, steps_or_time
from bellwright.cli.options import flag, option
from bellwright.cli.policies import PolicyName, required_policy
from bellwright.cli.progress import working
from bellwright.cli.result_options import ResultOptions
from bellwright.cli.states import head_count_named

if TYPE_CHECKING:
    from bellwright.chains import Cohort

Steps = Annotated[
    int | None, option(None, "N", "Follow it for N steps. Default: all of a model that has steps.", min=0)
]
Time = Annotated[float | None, option(None, "T", "With rates: follow it up to the time T, a row for each unit.", min=0)]
Size = Annotated[float | None, option(None, "N", "The head count. Default: the sum of a --start table, or 1.")]
Discounts = Annotated[
    list[str] | None, option("Objective", "[NAME=]D", "Weigh step t by D to the power t. Repeatable, by reward.")
]
Part = Annotated[str | None, option("Output", "PART", "Group the states by this part: a name, or a position from 0.")]
BySets = Annotated[bool, flag("Output", "--by-sets", "Group the states by the model's sets.")]


def cohort(
    *,
    steps: Steps = None,
    time: Time = None,
    policy: PolicyName = None,
    size: Size = None,
    discount: Discounts = None,
    discount_rate: DiscountRate = None,
    counting: Counting = None,
    by: Part = None,
    by_sets: BySets = False,
    result: ResultOptions,
    source: ModelOptions,
) -> None:
    """Follow a cohort: how many are in each state at every step, with each reward and its running total."""
    if by is not None and by_sets:
        raise bw.ModelError("--by and --by-sets are different groupings. Choose one.")
    model = source.read()
    length = steps_or_time(model, steps, time)
    if (length := getattr(model, "n_steps", None) if length is None else length) is None:
        example = "--steps 20" if model.time == "steps" else "--time 20"
        raise bw.ModelError(f"say for how long to follow the cohort, as in {example}.")
    given, discounts = required_policy(policy, model), _discounts(discount or [], model)
    if size is None and source.start is not None:
        size = head_count_named(model, source.start)
    with working("Following the cohort"):
        found = bw.cohort(
            model, length, given, size=size, discount=discounts, counting=counting or "start", rate=discount_rate
        )
        if by is not None or by_sets:
            found = found.grouped(int(by) if by and by.isdecimal() else by)
    result.deliver(
        text=lambda rows: output.table(found.listing(rows)),
        json=partial(_fields, found),
        file=lambda out: output.save(found.columns(), out),
    )


def _discounts(texts: list[str], model: "bw.Model") -> dict[str, float]:
    """For each reward: its own, or else the one that names none, or else the model's."""
    named: dict[str, float] = {}
    for text in texts:
        name, _, number = text.rpartition("=")
        if name in named:
            raise typer.BadParameter(f"{name or 'the common one'} is given more than once.", param_hint="--discount")
        named[name] = factor(number)
        note_if_rate(named[name])
    if "" not in named and model.discount is not None and model.rewards.keys() - named.keys():
        output.notes([f"Using the model's own discount, {model.discount:.12g}. --discount sets another."])
    common = named.pop("", 1.0 if model.discount is None else model.discount)
    return dict.fromkeys(model.rewards, common) | named


def _fields(found: "Cohort") -> dict[str, Any]:
    def in_full(values: Any, bounds: Any) -> dict[str, Any]:
        return {"values": values, "lower": bounds[0], "upper": bounds[1]}

    return {
        "states": found.states,
        "size": found.size,
        **({} if found.times is None else {"times": found.times}),
        "shares": in_full(list(found.shares), (list(found.lower), list(found.upper))),
        "rewards": {name: in_full(values, found.reward_bounds[name]) for name, values in found.rewards.items()},
        "totals": {name: in_full(values, found.total_bounds[name]) for name, values in found.totals.items()},
    }
