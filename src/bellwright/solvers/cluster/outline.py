"""A model without its transitions."""

from __future__ import annotations

import html
from dataclasses import dataclass
from typing import Any

import numpy as np

from bellwright.model import Model, Reward
from bellwright.model.outline import PairsOnly

SPREAD = "this needs the model's transitions, which are spread over several ranks. Read it with bw.read."


@dataclass(frozen=True, eq=False, repr=False)
class Outline(Model):
    """A model's labels and pairs: enough to state a policy or print a solution."""

    def _repr_html_(self) -> str:
        return html.escape(repr(self))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of a model: {self.n_states:,} states, {self.n_pairs:,} pairs>"


def outline_fields(model: Model) -> dict[str, Any]:
    """What an `Outline` keeps of a model. Of the rewards, that is their names and whether they are costs."""
    unchanged = "states", "actions", "pair_action", "terminal", "discount", "notes"
    return {
        **{name: getattr(model, name) for name in unchanged},
        "dynamics": PairsOnly(model.dynamics.first_pair, SPREAD),
        "rewards": {name: Reward(np.zeros(0), None, reward.is_cost) for name, reward in model.rewards.items()},
    }
