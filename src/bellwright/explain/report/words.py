"""Sentences that several pages share, and a policy in plain words."""

from __future__ import annotations

import numpy as np

from bellwright.display.digits import percent
from bellwright.display.text import counted, label_text
from bellwright.experience.markov import MarkovTest
from bellwright.explain.plots.layouts import positions_on_line
from bellwright.explain.plots.style import MOST_SHAPES, are_numbers, numeral
from bellwright.model import Model, Objective, Policy
from bellwright.model.wording import TERSE
from bellwright.runtime.arrays import Index

MOST_ACTIONS = 8  # that get a line each
MOST_PLACES = 8  # states, or stretches of states, that are named in a line
LONGEST_NAME = 60  # characters
SHORTEST_STRETCH = 3


def instructions(policy: Policy) -> list[tuple[str, str]]:
    """Each action that the policy takes, and where."""
    model, codes = policy.model, policy.model.action_codes(policy.choice)
    counts = np.bincount(codes[codes >= 0])
    if np.count_nonzero(counts) > MOST_SHAPES and are_numbers(model.actions):
        amounts = model.actions.take(np.flatnonzero(counts)).tolist()
        span = f"An amount from {numeral(min(amounts))} to {numeral(max(amounts))},"
        return [(span, "which the table below gives for each state.")]
    commonest = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MOST_ACTIONS)]
    line = positions_on_line(model)
    order = np.arange(model.n_states) if line is None else np.argsort(line[0], kind="stable")
    ranks = {code: np.flatnonzero(codes[order] == code) for code in commonest.tolist()}
    lines = [
        (action_name(model.actions[code]), _where(model, order, taken, line is not None))
        for code, taken in sorted(ranks.items(), key=lambda item: item[1][0])
    ]
    if others := int(np.count_nonzero(counts)) - len(commonest):
        states = counted(int(counts.sum() - counts[commonest].sum()), "state")
        lines.append((counted(others, "other action"), f"in the remaining {states}."))
    return lines


def chances(policy: Policy) -> list[tuple[str, str]]:
    """The commonest actions of a random policy, each with the range of its probability."""
    model, shares, lines = policy.model, policy.per_pair, []
    is_action = model.pair_action >= 0
    totals = np.bincount(model.pair_action[is_action], shares[is_action])
    for code in np.sort(np.argsort(-totals, kind="stable")[: min(np.count_nonzero(totals), MOST_ACTIONS)]).tolist():
        pairs = np.flatnonzero(model.pair_action == code)
        least, most = (
            f"{percent(shares[pair])} in state {label_text(model.states[int(model.transitions.pair_state[pair])])}"
            for pair in pairs[[shares[pairs].argmin(), shares[pairs].argmax()]]
        )
        lines.append((action_name(model.actions[code]), f"from {least} to {most}." if least != most else f"{most}."))
    return lines


def memory_warning(test: MarkovTest, whose: str = "The log") -> str:
    return (
        f"{whose} fails the Markov test, so the figures on this page may be wrong. They assume that the present state "
        f"alone decides what comes next, but {test.clue} matters too."
    )


def markov_note(test: MarkovTest) -> tuple[str, str]:
    return "Markov test.", f"It looks for memory of earlier states. {test.summary}"


def counting_note(objective: Objective) -> list[tuple[str, str]]:
    rule = TERSE.counting(getattr(objective, "counting", "start"))
    return [("Counting.", f"Amounts are{rule.removeprefix(',')}.")] if rule else []


def action_name(action: object) -> str:
    """An action at the head of a line, where a bare number would read as a count."""
    return f"{'' if isinstance(action, str) else 'action '}{label_text(action, LONGEST_NAME)}"


def _where(model: Model, order: Index, ranks: Index, is_ordered: bool) -> str:
    """Such as "in age 1 to age 3 and age 40", or a count and a few examples."""

    def name(rank: int) -> str:
        return label_text(model.states[int(order[rank])], LONGEST_NAME)

    if len(ranks) == model.n_states:
        return "in every state."
    starts = np.flatnonzero(np.diff(ranks, prepend=-2) > 1) if is_ordered else np.arange(len(ranks))
    if len(starts) > MOST_PLACES:
        return f"in {len(ranks):,} of the {model.n_states:,} states, such as {joined(list(map(name, ranks[:3])))}."
    places: list[str] = []
    for stretch in np.split(ranks, starts[1:]):
        is_long = len(stretch) >= SHORTEST_STRETCH
        places += [f"{name(stretch[0])} to {name(stretch[-1])}"] if is_long else map(name, stretch)
    return f"in state{'s' * (len(ranks) > 1)} {joined(places)}."


def joined(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
