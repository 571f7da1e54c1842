"""A test of the Markov property, and a choice of order. docs/logs.md gives the reasons why the test holds its level."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bellwright.experience.arguments import Seed, check_confidence, generator_of
from bellwright.experience.contingency import Contingency, GTest
from bellwright.experience.logs.derived import earlier, random_half, sample, unweighted, with_history
from bellwright.experience.logs.log import Log, check_log
from bellwright.experience.logs.transitions import Transitions, numbered
from bellwright.runtime.arrays import Index, Vector
from bellwright.runtime.messages import Option

if TYPE_CHECKING:
    import pandas as pd

MEMORY, NO_MEMORY, TOO_LITTLE = "memory found", "none found", "too little data"
HIGHEST_ORDER = 3  # of those that are scored on held-out episodes
RESERVE = 1.2  # p-values are raised by this factor, because shuffling is only nearly exact
LISTED_CONTEXTS = 10
REPEATS = 5  # a history seen less often than this can hardly show that it matters
VISIBLE_EFFECT = 0.3  # "none found" needs the power to see an effect of this size, which Cohen calls medium
POWER_MARGIN = 3  # in standard deviations: the critical value, and then room for four chances in five
LEAST_EVIDENCE = 9  # the excess of G that gives that power in the smallest table
SCORED_ROWS = 1_000_000  # of a longer log, so many rows of episodes drawn at random are used
SHRINKAGES = (0.02, 0.5, 4, 32, 256)  # how many steps a shorter history's prediction counts for; the best wins
STANDARD_ERRORS = 2**0.5  # a longer history must win by one, widened since each step is used twice
NEGLIGIBLE_BITS = 1e-3  # and by this much more


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MarkovTest:
    """Whether the next state depends on earlier history once the present state and action are known."""

    verdict: str  # "memory found", "none found" or "too little data"
    p_value: float  # the chance of so much apparent memory in a process that has none
    clue: str  # the feature of the history that tells most, such as "the previous state"
    effect: float  # what that tells about the next state, in bits per step, beyond chance
    contexts: pd.DataFrame  # where it tells most: there `next_state` follows `after` with this `share`, not the `usual`
    best_order: int  # the order that predicts held-out episodes best; at 0 not even the present state helps
    held_out_loss: dict[int, float]  # how badly each order predicts them, in bits per step
    pearson: float  # the classical statistic for the previous state, whose chi-square law fails on sparse counts
    degrees_of_freedom: int  # of `pearson`
    steps: int  # how many steps had a past to test
    notes: tuple[str, ...] = ()  # those of the log

    @property
    def has_memory(self) -> bool:
        """Whether the verdict is "memory found"."""
        return self.verdict == MEMORY

    @property
    def summary(self) -> str:
        """The verdict in words."""
        findings = {
            MEMORY: f"{self.clue.capitalize()} tells {self.effect:.2g} bits per step about the next state. Add what "
            "is missing to the state, or make recent history the state with " + Option("order") + ".",
            NO_MEMORY: "Earlier history adds nothing that this log can show.",
            TOO_LITTLE: "Too few histories repeat for memory to show, so this is no evidence either way.",
        }
        p = "p < 0.0001" if self.p_value < 1e-4 else f"p = {self.p_value:.2g}"
        return f"{self.verdict.capitalize()} ({p}). " + findings[self.verdict]

    def __repr__(self) -> str:
        return "\n".join([self.summary, f"Order {self.best_order} predicts held-out episodes best.", *self.notes])


class Feature(NamedTuple):
    """One feature of the history, such as the previous state."""

    name: str
    share: float  # of the level: more for the likelier kinds of memory
    transitions: Transitions  # within whose pairs it is tested
    codes: Index
    label: Callable[[int, int], Any]  # of a code and one of those pairs


def markov_test(log: Log, *, seed: Seed = None, level: float = 0.05, order: int = 1) -> MarkovTest:
    """Test whether the `log`'s next states depend on earlier history once the present state and action are known.

    The verdict of the `MarkovTest` is "memory found" if the p-value is at most `level`. Otherwise it is "none found" if
    the log is large enough to have shown memory of medium strength, and "too little data" if not.

    - `seed`: decides the shuffles that the p-value comes from.
    - `order`: count the last so many steps as the present.

    Raises `ModelError` if the log's weights are not whole numbers.
    """
    level, rng = check_confidence(level, "the level"), generator_of(seed)
    plain = unweighted(check_log(log))
    log = with_history(plain, order)
    features = _features(log)
    nearest = next(features)
    tables = Contingency.of(nearest.transitions, nearest.codes)
    found = tables.compare(rng)
    classical = tables.pearson(), int(tables.freedom.sum()), int(tables.pair_count.sum())
    has_power = _has_power(tables, found)

    # Weighted Bonferroni. A feature that cannot vary takes no share, and the margins alone decide that.
    shares = nearest.share * tables.freedom.any()
    strongest = nearest, tables, found
    for feature in features:
        tables = Contingency.of(feature.transitions, feature.codes)
        if tables.freedom.any():
            found = tables.compare(rng)
            if not shares or found.p_value / feature.share < strongest[2].p_value / strongest[0].share:
                strongest = feature, tables, found
            shares += feature.share
    feature, tables, found = strongest
    p_value = min(RESERVE * found.p_value * shares / feature.share, 1.0) if shares else 1.0
    best, losses = best_order(plain, max(HIGHEST_ORDER, order + 1), rng)
    return MarkovTest(
        verdict=MEMORY if p_value <= level else NO_MEMORY if has_power else TOO_LITTLE,
        p_value=float(p_value),
        clue=feature.name,
        effect=float(_bits(found.excess.sum(), max(tables.pair_count.sum(), 1))),
        contexts=_contexts(log, feature, tables, found),
        best_order=best,
        held_out_loss=losses,
        pearson=classical[0],
        degrees_of_freedom=classical[1],
        steps=classical[2],
        notes=log.notes,
    )


def _features(log: Log) -> Iterator[Feature]:
    """Coarse features find plain memory in little data, and fine ones find what shows only in combination."""
    transitions, previous = Transitions.of(log), earlier(log.state, log)

    def step(pair: int) -> tuple[Any, ...]:
        code = int(transitions.pair_action[pair])
        return (log.states[int(transitions.pair_state[pair])], *([log.actions[code]] if code >= 0 else []))

    yield Feature("the previous state", 6, transitions, previous, lambda code, _: log.states[code])
    pair = np.append(transitions.entry_pair, -1).astype(np.int32)[transitions.entry]
    if log.action is not None:
        yield Feature(
            "the previous action", 2, transitions, earlier(log.action, log), lambda code, _: log.actions[code]
        )
        yield Feature("the previous state and action", 2, transitions, earlier(pair, log), lambda code, _: step(code))

    # The step between must be held fixed too. Otherwise a return to a pair ties that visit's feature to the last one's
    # outcome in a way that shuffling does not, and over many sparse tables that adds up to a false alarm.
    both = numbered(np.where(pair < 0, pair, earlier(pair, log)), pair)
    longer = Transitions(
        *numbered(both.codes, np.roll(log.state, -1)),
        transitions.pair_state[both.second],
        transitions.pair_action[both.second],
    )
    codes = earlier(previous, log)
    yield Feature(
        "the state two steps back", 1, longer, codes, lambda code, i: (log.states[code], *step(both.first[i]))
    )


def _has_power(tables: Contingency, found: GTest) -> bool:
    """An effect of Cohen's size w raises G by about w squared for each step whose history repeats."""
    repeated = tables.group_count[tables.group_count >= REPEATS].sum()
    needed = POWER_MARGIN * math.sqrt(found.variance.sum()) + LEAST_EVIDENCE
    return bool(2 * repeated >= tables.group_count.sum() and VISIBLE_EFFECT**2 * repeated >= needed)


def _contexts(log: Log, feature: Feature, tables: Contingency, found: GTest) -> pd.DataFrame:
    import pandas as pd

    transitions, rows = tables.transitions, []
    for pair in np.argsort(-found.excess, kind="stable")[:LISTED_CONTEXTS]:
        if found.excess[pair] <= 0 or found.variance[pair] <= 0:
            break
        first, last = transitions.entry_pair.searchsorted([pair, pair + 1])
        cells = np.flatnonzero((tables.cell_entry >= first) & (tables.cell_entry < last))
        seen, expected = tables.cell_count[cells], tables.expected(cells)
        plainest = int((np.sqrt(seen) - np.sqrt(expected)).argmax())
        group, code = tables.cell_group[cells[plainest]], int(transitions.pair_action[pair])
        rows.append(
            (
                log.states[int(transitions.pair_state[pair])],
                log.actions[code] if code >= 0 else None,
                int(tables.pair_count[pair]),
                _bits(found.excess[pair], tables.pair_count[pair]),
                feature.label(int(tables.group_feature[group]), int(pair)),
                log.states[int(transitions.successors[tables.cell_entry[cells[plainest]]])],
                seen[plainest] / tables.group_count[group],
                expected[plainest] / tables.group_count[group],
            )
        )
    table = pd.DataFrame(rows, columns=["state", "action", "steps", "bits", "after", "next_state", "share", "usual"])
    return table if log.action is not None else table.drop(columns="action")


def _bits(excess: float, steps: float) -> float:
    return max(excess, 0) / (2 * steps * math.log(2))


def best_order(log: Log, highest: int, rng: np.random.Generator) -> tuple[int, dict[int, float]]:
    """The lowest order that no other clearly beats, and each order's held-out loss in bits per step."""
    log = sample(log, SCORED_ROWS, rng)
    is_step = np.ones(len(log), np.bool_)
    is_step[log.last_rows] = False
    if not is_step.any():
        return 1, {}
    side, following = random_half(log, rng)[is_step], np.roll(log.state, -1)[is_step]
    action = np.zeros(len(log), np.int32) if log.action is None else log.action + 1
    past, context = numbered(log.state, action).codes, action[is_step]

    def in_other_half(codes: Index) -> Index:
        counts = np.bincount(2 * codes.astype(np.int64) + side, minlength=2 * int(codes.max()) + 2)
        return counts[2 * codes.astype(np.int64) + ~side]

    prediction: Vector = np.full(len(side), 1 / len(log.states))
    losses, trials = [], np.full(len(side), -1)
    for order in range(highest + 1):
        if order:
            context, past = numbered(context, past[is_step]).codes, earlier(past, log)
        hits, shorter, trials = in_other_half(numbered(context, following).codes), trials, in_other_half(context)
        # A history that singles out no steps adds nothing, and its counts must not be used twice.
        is_same = trials == shorter
        candidates = [np.where(is_same, prediction, (hits + k * prediction) / (trials + k)) for k in SHRINKAGES]
        prediction = max(candidates, key=lambda candidate: np.log(candidate).sum())
        losses.append(-np.log2(prediction))
    least = min(losses, key=np.sum)
    gaps = [loss - least for loss in losses]
    are_close = [gap.mean() <= STANDARD_ERRORS * gap.std() / np.sqrt(len(gap)) + NEGLIGIBLE_BITS for gap in gaps]
    return are_close.index(True), {order: float(loss.mean()) for order, loss in enumerate(losses)}
