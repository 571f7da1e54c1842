"""The words that an objective describes itself with."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bellwright.display.digits import factor, number
from bellwright.display.text import counted, label_text

if TYPE_CHECKING:
    from bellwright.model.model import Model
    from bellwright.model.rewards import RewardLike


class Wording:
    """The terse words of the terminal. A page or a picture has plainer ones, with the user's units."""

    def reward(self, model: Model, which: RewardLike) -> str:
        return label_text(model.reward_name(which))

    def state(self, label: object) -> str:
        return label_text(label)

    def period(self, model: Model) -> str:
        """What an average is taken per."""
        return "step" if model.time == "steps" else "unit of time"

    def length(self, model: Model, length: float) -> str:
        return counted(int(length), "step") if model.time == "steps" else f"a time of {length:,.6g}"

    def discount(self, model: Model, discount: float | None) -> str:
        """None stands for discounts that vary."""
        return " at varying discounts" if discount is None else f" at discount {factor(discount)}"

    def rate(self, model: Model, rate: float) -> str:
        return f" at discount rate {number(rate, 4)}"

    def counting(self, rule: str) -> str:
        return {
            "start": "",
            "end": ", counted at each step's end",
            "trapezoid": ", counted by the trapezoid rule",
            "simpson": ", counted by Simpson's rule",
        }[rule]


TERSE = Wording()
