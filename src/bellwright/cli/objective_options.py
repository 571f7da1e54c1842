"""What to optimise."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

import bellwright as bw
from bellwright.cli import output
from bellwright.cli.options import flag, fraction, option, stated
from bellwright.cli.rewards import RewardName, read_reward
from bellwright.cli.states import states_named

if TYPE_CHECKING:
    from bellwright.model import Objective

_PANEL = "Objective"
_FOR_INTEREST = "For 5% interest a step, use 1/1.05, which is 0.9524."


Counting = Annotated[
    str | None, option(_PANEL, "RULE", "Count each step at its start (the default), end, or by trapezoid or simpson.")
]

DiscountRate = Annotated[float | None, option(_PANEL, "R", "With rates or durations: weigh time t by exp(-R t).")]


def factor(text: str) -> float:
    try:
        return fraction(text, "a discount")
    except bw.ModelError:
        raise typer.BadParameter(f"give a number from 0 to 1, such as 0.95, not {text}. {_FOR_INTEREST}") from None


@dataclass(frozen=True)
class ObjectiveOptions:
    """One of the objectives, and what qualifies it."""

    discount: Annotated[
        float | None, option(_PANEL, "D", f"Weigh step t by D to the power t. {_FOR_INTEREST}", parser=factor)
    ] = None
    discount_rate: DiscountRate = None
    horizon: Annotated[
        float | None, option(_PANEL, "N", "Add up N steps, or with rates a time of N. May go with a discount.")
    ] = None
    counting: Counting = None
    total: Annotated[bool, flag(_PANEL, "--total", "Add up all steps, undiscounted.")] = False
    average: Annotated[bool, flag(_PANEL, "--average", "The reward per step, or unit of time, in the long run.")] = (
        False
    )
    reach: Annotated[
        list[str] | None, option(_PANEL, "STATE", "The probability of reaching this state or set. Repeatable.")
    ] = None
    avoid: Annotated[list[str] | None, option(_PANEL, "STATE", "With --reach: without entering this first.")] = None
    within: Annotated[float | None, option(_PANEL, "N", "With --reach: in at most N steps, or a time of N.")] = None
    until: Annotated[
        list[str] | None, option(_PANEL, "STATE", "Add up the steps before this state or set. Repeatable.")
    ] = None
    reward: RewardName = None
    minimize: Annotated[
        bool | None, flag(_PANEL, "--minimize/--maximize", "By default costs are minimised, rewards maximised.")
    ] = None

    @property
    def kinds(self) -> list[str]:
        """The options that were given among those that each choose an objective."""
        given = stated(horizon=self.horizon, total=self.total, average=self.average, reach=self.reach, until=self.until)
        discounts = {"discount": self.discount, "discount-rate": self.discount_rate}
        return [*given, *(name for name, one in discounts.items() if one is not None and self.horizon is None)]

    def of(self, model: bw.Model) -> Objective:
        """The objective for this model, whose own discount is the default."""
        if len(self.kinds) > 1:
            raise bw.ModelError(f"--{self.kinds[0]} and --{self.kinds[1]} are different objectives. Choose one.")
        if self.counting is not None and self.horizon is None:
            raise bw.ModelError("--counting goes with --horizon.")
        if self.reach:
            if self.reward is not None:
                raise bw.ModelError("--reach is a probability, so it takes no --reward. Did you mean --until?")
            avoid = _states(model, self.avoid, "--avoid") if self.avoid else None
            return bw.Reach(_states(model, self.reach, "--reach"), avoid, self.within, minimize=self.minimize)
        if misplaced := stated(avoid=self.avoid, within=self.within):
            raise bw.ModelError(f"--{next(iter(misplaced))} goes with --reach.")
        common: dict[str, Any] = {"reward": read_reward(self.reward, model), "minimize": self.minimize}
        if self.until:
            return bw.Until(_states(model, self.until, "--until"), **common)
        if self.total or self.average:
            return bw.Total(**common) if self.total else bw.Average(**common)
        if self.discount_rate is not None:
            if self.discount is not None:
                raise bw.ModelError("--discount and --discount-rate are two ways to discount. Choose one.")
            common["rate"] = self.discount_rate
        discount = self._discount(model) if self.discount_rate is None else None
        if self.horizon is not None:
            common["counting"] = self.counting or "start"
            return bw.Horizon(self.horizon, 1.0 if discount is None else discount, **common)
        if discount is not None:
            return bw.Discounted(discount, **common)
        if self.discount_rate is None:
            example = "--discount-rate 0.05" if model.time == "rates" else "--discount 0.99"
            raise bw.ModelError(
                f"give an objective: {example}, --horizon 12, --total, --average, --reach STATE or --until STATE."
            )
        return bw.Discounted(**common)

    def _discount(self, model: bw.Model) -> float | None:
        if self.discount is None and model.discount is not None:
            output.notes([f"Using the model's own discount, {model.discount:.12g}. --discount sets another."])
            return model.discount
        if self.discount is not None and model.time != "rates":
            note_if_rate(self.discount)
        return self.discount


def steps_or_time(model: bw.Model, steps: int | None, time: float | None) -> float | None:
    """Whichever of `--steps` and `--time` the model takes."""
    if model.time == "steps" and time is not None:
        raise bw.ModelError("--time is for a model with rates, and this one moves in steps. Use --steps.")
    if model.time != "steps" and steps is not None:
        raise bw.ModelError(f"--steps is for a model that moves in steps, and this one has {model.time}. Use --time.")
    return steps if time is None else time


def note_if_rate(discount: float) -> None:
    from bellwright.model.objectives import LIKELY_RATE

    if 0 < discount < LIKELY_RATE:
        hint = f"If it is an interest rate, pass --discount {1 / (1 + discount):.6g}."
        output.notes([f"At --discount {discount:g}, the next step counts only {100 * discount:g}% as much. {hint}"])


def _states(model: bw.Model, names: list[str], option: str) -> Any:
    """The name of a set or the label of a state where there is only one, since results then repeat it."""
    members = states_named(model, names, option)
    if len(names) == 1 and names[0] in model.sets:
        return names[0]
    is_plain = len(names) == 1 and (label := model.states[int(members.argmax())]) not in model.sets
    return label if is_plain else members
