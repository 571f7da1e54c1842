"""The transition diagram."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from bellwright.explain.plots import style
from bellwright.explain.plots.sketch import Sketch
from bellwright.explain.units import Units, UnitsLike
from bellwright.model import Model, ModelError, Policy, PolicyLike, Rows, Schedule, check_model
from bellwright.model.timed import TimedModel
from bellwright.solvers import Solution

MOST_STATES = 10  # more do not fit around the ellipse with their names
MOST_ARROWS = 40  # the least likely are left out
MOST_PAIRS = 50  # of one state that are looked at


class Arrow(NamedTuple):
    source: int  # a position among the states that are shown
    target: int
    action: int
    probability: float  # or rate
    is_taken: bool


@style.picture
def diagram(
    model: Model | Solution,
    policy: PolicyLike = None,
    *,
    states: Sequence[Hashable] | None = None,
    units: UnitsLike = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw states and transitions, coloured by action. With a `policy`, or a solution's own, other actions are faint.

    Of a model with more than ten states it shows those nearest to the start, or else up to ten `states`, and of their
    transitions the 40 likeliest. Where they tangle, `matrix` is clearer. It draws on `ax`, or on a new figure, and
    returns the `Axes`.
    """
    case = None
    if isinstance(model, Solution):
        case = model.case if policy is None else None
        policy = model.policy if policy is None else policy
        model = model.model
    check_model(model, 0, timed=True)
    is_first = not model.is_stationary
    policy, model = policy.at(0) if is_first and isinstance(policy, Schedule) else policy, model.at(0)
    if policy is not None and not (isinstance(policy, Policy) and policy.model is model):
        policy = Policy.of(model, policy)
    marked = policy if model.has_choices else None
    shown = _nearest(model, marked) if states is None else list(dict.fromkeys(model.states.indices(states).tolist()))
    if not 0 < len(shown) <= MOST_STATES:
        raise ModelError(f"a diagram has room for 1 to {MOST_STATES} states, not {len(shown)}.")
    every = _arrows(model, marked, shown)
    arrows, ax = every[:MOST_ARROWS], style.axes(ax)
    groups = style.Groups.of_actions(model.actions, np.array([a.action for a in arrows if a.is_taken], np.int64))
    colors = [*groups.colors, style.INK]
    has_rates, period = model.time == "rates", Units.of(units, model.rewards).period(model)
    words = f"Rates per {period}" if has_rates else "Transition probabilities"
    words += " under the policy" * (marked is not None) + ", at first" * is_first
    if case is not None:
        words = f"The model's own transitions, under the {case}-case policy"
    _caption(ax, model, words, groups, arrows, len(shown), len(every))

    sketch = Sketch(ax)
    names = [[model.states[state]] for state in shown]
    if marked is not None:
        for name, action in zip(names, map(model.action_of, marked.choice[shown].tolist()), strict=True):
            name += [] if action is None else [f"\u25b8 {action}"]
    sketch.add_nodes(names, model.terminal[shown].tolist())
    drawn = Counter[tuple[int, int]]()
    for arrow in arrows:
        color = colors[groups.of_code[arrow.action]] if arrow.is_taken else None
        sketch.add_arrow(arrow.source, arrow.target, drawn[arrow[:2]], color, 0.3 if has_rates else arrow.probability)
        drawn[arrow[:2]] += 1
    sketch.add_labels([style.numeral(arrow.probability) if arrow.is_taken else "" for arrow in arrows])
    return ax


def _caption(
    ax: Axes, model: Model, words: str, groups: style.Groups, arrows: list[Arrow], states: int, found: int
) -> None:
    entries: list[tuple[Artist, str]] = [
        (Line2D([], [], color=color, linewidth=2), name)
        for color, name in zip(groups.colors, groups.names, strict=True)
    ]
    if not all(arrow.is_taken for arrow in arrows):
        entries.append((Line2D([], [], color=style.GREY, linewidth=0.8, linestyle="--"), "not taken"))
    style.legend(ax, entries)
    if states < model.n_states:
        words += f", among {states} of {model.n_states:,} states"
    if sum(arrow.is_taken for arrow in arrows) == MOST_ARROWS < found:
        words += f"; the {MOST_ARROWS} likeliest"
    style.title(ax, words)


def _pairs(model: Model, policy: Policy | None, state: int) -> dict[int, bool]:
    """A state's pairs and whether each is taken, those that are first."""
    pairs = range(model.n_pairs)[model.pairs_of(state)]
    if policy is None:
        return dict.fromkeys(pairs[:MOST_PAIRS], True)
    weights = policy.weights
    taken = [int(policy.choice[state])] if weights is None else [p for p in pairs if weights[p] > 0][:MOST_PAIRS]
    return dict.fromkeys(taken, True) | {pair: False for pair in pairs[:MOST_PAIRS] if pair not in taken}


def numbered_rows(model: Model) -> Rows:
    """The transitions with the numbers that the user gave: probabilities or rates."""
    return model.rate_rows() if isinstance(model, TimedModel) and model.time == "rates" else model.transitions.rows


def _outcomes(model: Model, pair: int) -> Counter[int]:
    rows = numbered_rows(model)
    entries = slice(*rows.offsets[model.transitions.pair_row[pair] :][:2])
    successors, merged = np.unique(rows.successors[entries], return_inverse=True)
    return Counter(dict(zip(successors.tolist(), np.bincount(merged, rows.probabilities[entries]), strict=True)))


def _nearest(model: Model, policy: Policy | None) -> list[int]:
    """The states to show, in the model's order: all of them, or the first that a search from the start finds."""
    if model.n_states <= MOST_STATES:
        return list(range(model.n_states))
    found = [int((~model.terminal).argmax() if model.start is None else model.start.argmax())]
    for state in found:
        for pair, is_taken in _pairs(model, policy, state).items():
            likeliest = _outcomes(model, pair).most_common(MOST_STATES) if is_taken else []
            found += [successor for successor, _ in likeliest if successor not in found][: MOST_STATES - len(found)]
    return sorted(found)


def _arrows(model: Model, policy: Policy | None, shown: list[int]) -> list[Arrow]:
    """The transitions among the shown states, the most important first."""
    arrows: list[Arrow] = []
    for source, state in enumerate(shown):
        reached = set()
        for pair, is_taken in ({} if model.terminal[state] else _pairs(model, policy, state)).items():
            outcomes = _outcomes(model, pair)
            for target, successor in enumerate(shown):
                # One faint arrow stands for all the actions that are not taken.
                if outcomes[successor] and (is_taken or target not in reached):
                    arrows.append(Arrow(source, target, int(model.pair_action[pair]), outcomes[successor], is_taken))
                    reached.add(target)
    arrows.sort(key=lambda arrow: (not arrow.is_taken, -arrow.probability))
    # Too many faint arrows would bury the policy's.
    return arrows if len(arrows) <= MOST_ARROWS else [arrow for arrow in arrows if arrow.is_taken]
