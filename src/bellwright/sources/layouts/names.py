"""What people call the columns of a model. Case, punctuation and a unit in brackets do not count."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any, NamedTuple

from bellwright.model import ModelError
from bellwright.model.spelling import spell
from bellwright.runtime.messages import ColumnOption, Option
from bellwright.tables import Sheet
from bellwright.tables.account import several
from bellwright.tables.sheet import is_total
from bellwright.tables.spelling import key, label_in, words

STATE = ("state", "from_state", "state_from", "current_state", "from", "source_state", "start_state", "source", "src",
         "origin", "states", "current", "s", "状态", "当前状态")  # fmt: skip
ACTION = ("action", "decision", "choice", "control", "actions", "act", "a", "动作", "行动", "决策")
NEXT_STATE = ("next_state", "to_state", "state_to", "state_next", "to", "next", "successor", "new_state",
              "target_state", "destination_state", "end_state", "destination", "target", "dest", "dst", "s'", "s_next",
              "next_s", "s2", "sp", "下一状态")  # fmt: skip
PROBABILITY = ("probability", "prob", "transition_probability", "transition_prob", "probabilities", "probs", "proba",
               "chance", "likelihood", "percent", "percentage", "pct", "pr", "p", "概率", "转移概率")  # fmt: skip
COUNT = ("count", "counts", "frequency", "freq", "weight", "n", "次数")
ENDS = ("terminal", "terminated", "done", "is_terminal", "is_terminated", "is_done", "dones")
START = ("start_probability", "initial_probability", "start_prob", "initial_prob", "initial_distribution")
DISCOUNT = ("discount", "discount_factor")
STEP = ("step", "time_step", "cycle", "age", "age_group", "age_band", "year", "quarter", "month", "week", "day",
        "period", "stage", "t", "年龄")  # fmt: skip
NEEDED = {"state": STATE, "next_state": NEXT_STATE, "probability": PROBABILITY + COUNT}  # by a list of transitions
ROLES = NEEDED | {"action": ACTION}
SET_PREFIX = "set:"

REWARD = ("reward", "rewards", "r", "奖励", "收益")
COST = ("cost", "costs", "c", "成本", "费用")
_REWARD_WORDS = {"reward", "rewards", "profit", "profits", "payoff", "payoffs", "revenue", "revenues", "utility",
                 "qaly", "qalys",
                 "奖励", "收益"}  # fmt: skip
_COST_WORDS = {"cost", "costs", "loss", "expense", "expenses", "penalty", "成本", "费用"}
EARNING_WORDS = _REWARD_WORDS | _COST_WORDS
_OUTCOME_WORDS = {"loss", "payoff", "penalty"}  # which are also what becomes of a loan or a game

COUNT_WORDS = {"count", "counts", "frequency", "frequencies", "number", "numbers", "observed"}  # these two in titles
SHARE_WORDS = {"probability", "probabilities", "percent", "percentage", "percentages"}
_SUMMARIES = {"average", "mean", "min", "max", "all"}
ENDING_WORDS = {"end", "ends", "ended", "final", "finished", "absorbing", "terminal", "done"}
REMARK_WORDS = {"note", "notes", "remark", "remarks", "comment", "comments", "description", "source", "sources",
                "reference", "references", "citation", "by", "author", "checked", "verified", "备注"}  # fmt: skip

_RATE = r"rates?|intensit(?:y|ies)|hazards?|generator|lambda|λ|速率"
_DURATION = r"durations?|sojourns?|dwell|(?:holding|waiting|mean|average|expected|travel|transition|residence) times?"
_PERIOD = r"(?:second|minute|hour|day|week|month|year)"
_KIND_OF_RATE = r"(?:transition|jump|exit|flow|failure|hazard)"
_TIME_IN_HEADING = {
    "rate": re.compile(rf"(?:{_KIND_OF_RATE} )?(?:{_RATE})(?: per \w+| \w)?|q|per {_PERIOD}"),
    "duration": re.compile(
        rf".*\b(?:{_DURATION}|length of stay|(?:cycle|step) length)\b.*|(?:.* )?time|time .*"
        rf"|(?:(?:mean|average|avg|expected) ?)?{_PERIOD}s|tau|τ|dt|delay"
    ),
}
_TIME_IN_TITLE = {
    "rate": re.compile(rf"\b(?:{_RATE}|q matrix|per {_PERIOD})\b|^q$|^1 (?:s|min|h|d|yr|{_PERIOD})$"),
    "duration": re.compile(rf"\b(?:{_DURATION})\b|^times?$"),
}
_INTENSITY = re.compile(r"\b(?:intensit(?:y|ies)|hazards?|lambda|λ|速率)\b")
_SCALE = re.compile(
    r"(?:\bper ?|/ ?|\b[x\u00d7] ?)(?:10[0, ]*0|10 ?[\^*]|1e|(?:a |one )?(?:hundred|thousand|million|billion|mille))"
    r"|10 ?(?:\^|\*\*|⁻)|\b1?e-\d|‰|\((?:fits?|fpmh|ppm|bps?|log|ln)\)|\b(?:ratios?|log (?:rate|hazard))\b"
)
_OTHER_RATE = re.compile(r"\b(?:discount|interest|inflation|exchange|tax|growth|conversion|success|cost|reward) rates?")
_LENGTH = re.compile(
    r"(?:(?:mean|average|expected) )?(?:duration|sojourn|(?:sojourn|dwell|holding|transition|residence) time)"
    rf"(?: (?:in )?{_PERIOD}s)?"
)
_SHORT_PERIODS = {
    "s": "second",
    "sec": "second",
    "min": "minute",
    "h": "hour",
    "hr": "hour",
    "d": "day",
    "wk": "week",
    "mo": "month",
    "y": "year",
    "yr": "year",
    "annum": "year",
    "annual": "year",
    "dai": "day",
}
_PER_PERIOD = re.compile(
    rf"(?:\bper[ _]|/ ?)({_PERIOD}|{'|'.join(_SHORT_PERIODS)})s?\b|(hour|dai|week|month|year)ly|(annual)"
)
PER_TIME, ONCE = "per time", "once"  # when a reward is paid
_BASES = {
    ONCE: re.compile(
        r"\b(?:once|lump|one (?:off|time)|impulse|transition (?:cost|reward)s?"
        r"|per (?:transition|event|jump|move|switch|failure|repair|replacement|occurrence|decision))\b"
    ),
    PER_TIME: re.compile(r"\bper (?:unit (?:of )?)?time\b|\b(?:cost|reward|profit|revenue) rates?\b"),
}
UNIT_KEYS = {"unit", "units", "timeunit", "per"}
EVENT_KEYS = {"event", "cause", "transition", "reaction", "symbol", "parameter"}  # these name a rate, and no action


def keys(*synonyms: Iterable[str]) -> set[str]:
    """These names as they are compared."""
    return {key(name) for names in synonyms for name in names}


_ROLE_KEYS = {role: keys(synonyms) for role, synonyms in ROLES.items()}
WEIGHT_KEYS, STEP_KEYS = _ROLE_KEYS["probability"], keys(STEP)
AXES = keys(STATE, NEXT_STATE, ["from/to", "from state/to state"]) - {"s", "s2", "sp"}  # as in a matrix's corner
PAIRED_COLUMNS = 50  # a wider header is that of a matrix
_SIDES = dict.fromkeys(["from", "current", "previous", "prev", "before", "old"], -1)
_SIDES |= dict.fromkeys(["to", "next", "after", "new"], 1)
_NO_STATES = keys(STEP, ACTION, REWARD, COST, PROBABILITY, COUNT, ["date", "time"]) - {"stage"}
LABEL_WORDS = AXES | keys(ACTION) - {"a"}


@dataclass(frozen=True)
class Named:
    """The columns that the user named. `reward` and `cost` may each be several."""

    state: Any = None
    action: Any = None
    next_state: Any = None
    probability: Any = None
    reward: Any = None
    cost: Any = None
    step: Any = False  # None to look for one
    duration: Any = None
    terminal: Sequence[Any] = ()  # states, which may head the columns of a matrix
    rates: bool | None = None  # whether `probability` holds rates, or None to judge by the table

    def find(self, sheet: Sheet, role: str) -> str | None:
        """The column that plays one of `ROLES`, unless the user gave it another."""
        taken = keys(self._given())
        found = sheet.find([name for name in ROLES[role] if key(name) not in taken], getattr(self, role))
        if found is None and role == "probability":
            return next((name for name in sheet.columns if time_in(name) == "rate" and key(name) not in taken), None)
        if found is None and role != "action":
            return self._pair_in(sheet.columns).get(role)
        return found

    def hints(self) -> set[str]:
        """The names by which a header is recognised."""
        return keys(STATE, ACTION, NEXT_STATE, PROBABILITY, COUNT, REWARD, COST, ["rate"], self._given())

    def numbers(self) -> set[str]:
        """The names of columns that hold no labels."""
        given = [*several(self.probability), *several(self.reward), *several(self.cost), "rate", "duration"]
        return keys(PROBABILITY, COUNT, REWARD, COST, given) - keys([self.state, self.action, self.next_state])

    def roles_in(self, header: Sequence[Any]) -> set[str]:
        """Which of state, action, next_state and probability have a column in this header."""
        present = set(map(key, header))
        roles = {role for role, known in _ROLE_KEYS.items() if present & (known | keys(several(getattr(self, role))))}
        roles |= self._pair_in(header).keys() if "probability" in roles or "rate" in map(time_in, header) else set()
        has_rates = roles >= {"state", "next_state"} and "rate" in map(time_in, header)
        return roles | {"probability"} if has_rates else roles

    def heads_list(self, header: Sequence[Any]) -> bool:
        """Whether a row has the columns that a list of transitions needs."""
        return self.roles_in(header) >= NEEDED.keys()

    def _pair_in(self, header: Sequence[Any]) -> dict[str, str]:
        """The one pair of columns such as "grade" and "next grade", where no other could hold the states."""
        header = [name for name in header[:PAIRED_COLUMNS] if isinstance(name, str)]
        if self.state or self.next_state or any(key(name) in AXES - {"source"} for name in header):
            return {}
        sides = {name: _side_of(name) for name in header}
        pairs = [
            {"state": one, "next_state": other}
            for (one, (early, stem)), (other, (late, its)) in permutations(sides.items(), 2)
            if early < late and stem == its and stem and stem not in _NO_STATES
        ]
        return pairs[0] if len(pairs) == 1 else {}

    def _given(self) -> list[Any]:
        roles = *ROLES, "reward", "cost", "duration"
        return [*(name for role in roles for name in several(getattr(self, role))), *several(self.step or None)]


def _side_of(heading: str) -> tuple[int, str]:
    """Whether a column is about before a step (-1), after it (1) or does not say (0), and what it is about."""
    parts = plain(heading).split()
    side = sum(_SIDES.get(word, 0) for word in parts)
    return side, "".join(word for word in parts if word not in _SIDES)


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


def has_column_word(row: Sequence[Any]) -> bool:
    """Whether a row has a cell such as "State", or one such as "Cost" where a label could not be meant."""
    texts = [cell for cell in row if isinstance(cell, str) and len(key(cell)) > 1]
    is_named = any(key(text) in LABEL_WORDS or key(text) in EARNING_WORDS for text in texts)
    return is_named or any(earning_in(text) for text in texts if text is not row[0])


def is_action(name: Any) -> bool:
    return len(key(name)) > 1 and key(name) in ACTION


def is_remark(name: Any) -> bool:
    return not REMARK_WORDS.isdisjoint(words(name))


def is_summary(name: Any) -> bool:
    return is_total(name) or key(name) in _SUMMARIES


def may_be_state(name: str) -> bool:
    """Whether the heading of a reward or a cost, such as "Loss" but not "Loss ($)", may as well name a state."""
    return not _OUTCOME_WORDS.isdisjoint(words(name)) and not re.search(r"[(\[:]|cost|reward", name.lower())


def time_in(heading: Any) -> str | None:
    """Whether a column of this name holds a "rate" or a "duration". An "interest rate" does not."""
    text = " ".join(words(heading))
    return next((kind for kind, pattern in _TIME_IN_HEADING.items() if pattern.fullmatch(text)), None)


def time_in_title(title: str) -> str | None:
    """Whether a title mentions a "rate" or a "duration"."""
    return next((kind for kind, pattern in _TIME_IN_TITLE.items() if pattern.search(plain(title))), None)


def plain(title: str) -> str:
    """Its words, those in brackets and in camel case too."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title[:200]).casefold()))


def is_intensity(title: str) -> bool:
    """Whether it has a word for rates that nobody uses for shares."""
    return _INTENSITY.search(plain(title)) is not None


def surely_rates(title: str) -> bool:
    """Whether it speaks of the rates of transitions, unlike "discount rate" or "moves per year"."""
    return is_intensity(title) or re.search(r"\brates?\b|\bq matrix", _OTHER_RATE.sub("", plain(title))) is not None


def has_scale(title: str) -> bool:
    """Whether it says that numbers are not plain rates, as "per 1,000", "(FIT)" and "hazard ratio" do."""
    return _SCALE.search(title[:400].casefold().replace("_", " ")) is not None


def surely_durations(heading: str) -> bool:
    """Whether a column holds how long a transition takes. "Days" may as well be those that are paid for."""
    return _LENGTH.fullmatch(" ".join(words(heading))) is not None


def speaks_of_shares(title: str) -> bool:
    """Whether it mentions probabilities or counts, or what rating agencies and demographers call shares."""
    return not {*SHARE_WORDS, *COUNT_WORDS, "migration", "roll"}.isdisjoint(plain(title).split())


def period_in(title: str) -> str | None:
    """The unit of time in "per hour", "($/h)" or "hourly"."""
    match = _PER_PERIOD.search(title[:400].casefold().replace("_", " "))
    return match and _SHORT_PERIODS.get(word := match[match.lastindex or 0], word)


def unit_in(heading: str) -> str | None:
    """The unit of time in "duration (days)"."""
    return period_in("per " + plain(heading).rpartition(" ")[2])


def basis_in(title: str) -> str | None:
    """Whether a heading says that its reward is paid `ONCE`, or accrues `PER_TIME`."""
    found = {basis for basis, pattern in _BASES.items() if pattern.search(plain(title))}
    found |= {PER_TIME} if period_in(title) else set()
    return found.pop() if len(found) == 1 else None


def refuse_time(place: str, headings: Iterable[Any], *, are_beside: bool = False) -> None:
    """Refuse rates or durations that got no role. Only columns that `are_beside` the transitions can be given one."""
    for heading in headings:
        if kind := time_in(heading):
            raise time_refusal(place, heading, kind, is_beside=are_beside)


def time_refusal(place: str, name: str, kind: str, *, is_beside: bool = False) -> ModelError:
    """The one refusal of rates or durations that would change every answer, and that are not read as they stand."""
    if kind == "rate":
        remedy = "A model has one rate for each transition, in one column or matrix, in place of probabilities."
    elif is_beside:
        remedy = "If it is how long each transition takes, pass " + ColumnOption("duration", name) + "."
    else:
        remedy = "Put them in a column 'duration' beside the probabilities."
    message = f"{place}{name!r} stands for {kind}s, which would change every answer.\n" + remedy
    return ModelError(message + " If it is no part of the model, leave it out with " + Option("ignore") + ".")
