"""What people call the columns of a model. Case, punctuation and a unit in brackets do not count."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from bellwright.tables.spelling import key, label_in, spell, words

STATE = ("state", "from_state", "state_from", "current_state", "from", "source_state", "start_state", "source", "src",
         "origin", "states", "current", "s", "状态", "当前状态")  # fmt: skip
ACTION = ("action", "decision", "choice", "control", "actions", "act", "a", "动作", "行动", "决策")
NEXT_STATE = ("next_state", "to_state", "state_to", "state_next", "to", "next", "successor", "new_state",
              "target_state", "destination_state", "end_state", "destination", "target", "dest", "dst", "s'", "s_next",
              "next_s", "s2", "sp", "下一状态")  # fmt: skip
PROBABILITY = ("probability", "prob", "transition_probability", "transition_prob", "probabilities", "probs", "proba",
               "chance", "likelihood", "percent", "percentage", "pct", "pr", "p", "概率", "转移概率")  # fmt: skip
COUNT = ("count", "counts", "frequency", "freq", "weight", "n", "次数")
ENDS = ("terminal", "terminated", "done", "is_terminal")
START = ("start_probability", "initial_probability")
DISCOUNT = ("discount", "discount_factor")
OPTIONAL = (*COUNT, *ENDS, *START, *DISCOUNT, "")
NEEDED = {"state": STATE, "next_state": NEXT_STATE, "probability": PROBABILITY + COUNT}  # by a list of transitions
SET_PREFIX = "set:"

REWARD = ("reward", "rewards", "r", "奖励", "收益")
COST = ("cost", "costs", "c", "成本", "费用")
_REWARD_WORDS = {"reward", "rewards", "profit", "profits", "payoff", "payoffs", "revenue", "revenues", "utility",
                 "奖励", "收益"}  # fmt: skip
_COST_WORDS = {"cost", "costs", "loss", "expense", "expenses", "penalty", "成本", "费用"}
EARNING_WORDS = _REWARD_WORDS | _COST_WORDS


def keys(*synonyms: Iterable[str]) -> set[str]:
    """These names as they are compared."""
    return {key(name) for names in synonyms for name in names}


AXES = keys(STATE, NEXT_STATE, ["from/to", "from state/to state"]) - {"s", "s2", "sp"}  # as in a matrix's corner


@dataclass(frozen=True)
class Named:
    """The columns that the user named. `reward` and `cost` may each be several."""

    state: Any = None
    action: Any = None
    next_state: Any = None
    probability: Any = None
    reward: Any = None
    cost: Any = None

    def hints(self) -> set[str]:
        """The names by which a header is recognised."""
        given = [name for names in vars(self).values() for name in several(names)]
        return keys(STATE, ACTION, NEXT_STATE, PROBABILITY, COUNT, REWARD, COST, given)

    def numbers(self) -> set[str]:
        """The names of columns that hold no labels."""
        given = [*several(self.probability), *several(self.reward), *several(self.cost)]
        return keys(PROBABILITY, COUNT, REWARD, COST, given) - keys([self.state, self.action, self.next_state])

    def roles_in(self, header: Iterable[Any]) -> set[str]:
        """Which of state, action, next_state and probability have a column in this header."""
        present, roles = set(map(key, header)), NEEDED | {"action": ACTION}
        return {role for role, synonyms in roles.items() if present & keys(synonyms, several(getattr(self, role)))}


class Earning(NamedTuple):
    """What a column or a table of rewards is called in the model, and whether less is better."""

    name: str
    is_cost: bool

    def plain(self) -> Earning:
        """The same kind under the name "cost" or "reward"."""
        return Earning("cost" if self.is_cost else "reward", self.is_cost)


def earning_in(title: Any) -> Earning | None:
    """The reward or cost that a title such as "Cost ($)", "repair costs" or "cost:fuel" announces."""
    text = spell(title).strip()
    kind, colon, name = text.partition(":")
    if colon and kind.lower() in ("reward", "cost"):
        return Earning(name.strip(), kind.lower() == "cost")
    if key(text) in (*REWARD, *COST):
        return Earning("cost" if key(text) in COST else "reward", key(text) in COST)
    is_reward, is_cost = (not known.isdisjoint(words(text)) for known in (_REWARD_WORDS, _COST_WORDS))
    return Earning(text, is_cost) if is_reward != is_cost else None


def title_in(row: Sequence[Any]) -> str:
    """The text of a row with one cell, such as "repair" or "Action: repair". "From" and "To" are not titles."""
    texts = [text for cell in row if (text := label_in(cell)) and key(text) not in AXES]
    return re.sub(r"(?i)^(action|decision)\s*[:=]\s*", "", texts[0]) if len(texts) == 1 else ""


def several(names: Any) -> list[Any]:
    """None, one name or a list of names as a list."""
    return [] if names is None else list(names) if isinstance(names, list | set) else [names]
