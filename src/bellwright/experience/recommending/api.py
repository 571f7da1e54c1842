"""Safe policy improvement from a log. docs/logs.md gives the reasons why the bound holds."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bellwright.display.digits import at_least
from bellwright.display.text import counted
from bellwright.experience.arguments import Seed, check_confidence, generator_of
from bellwright.experience.logs.derived import random_half, recent
from bellwright.experience.logs.log import UNKNOWN_SHARE, Log, check_log
from bellwright.experience.markov import MarkovTest, markov_test
from bellwright.experience.recommending.evaluation import EmpiricalModel, gain_of
from bellwright.experience.recommending.problem import Problem
from bellwright.experience.recommending.proposal import best_policy, best_rule
from bellwright.model import Labels, ModelError, Objective, Policy, PolicyLike
from bellwright.runtime.arrays import Vector, sums_by
from bellwright.runtime.messages import ColumnOption, Option

if TYPE_CHECKING:
    import pandas as pd

CHANGE, KEEP = "change the policy", "not enough data: keep the present policy"
ASSUMPTION = (
    "This assumes that nothing unlogged drove the logged actions, that the state holds all that matters for what comes "
    "next, and that no outcome is worse than the worst in the log."
)
# Shares of the allowed error, which sum to 1 with two halves. The last bound has a high cost, and so misses it least.
HALF_SHARE, RULE_SHARE, WHOLE_SHARE = 0.3, 0.3, 0.1


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Recommendation:
    """A policy that a log supports, and what it gains over the baseline. Under costs, the gain is the saving."""

    policy: Policy  # the baseline itself where the data support no change; its action is None where none is known
    baseline: Policy  # the present policy
    gain: float  # an estimate of what `policy` earns beyond `baseline` from the start, and 0 if it is the baseline
    gain_lower: float  # the true gain is at least this, with probability `confidence`
    confidence: float  # as it was asked for
    baseline_value: float  # an estimate of what `baseline` earns, or NaN if over 5% of that rests on unseen steps
    order: int = 1  # how many of the last steps make up a state of the two policies
    notes: tuple[str, ...] = ()  # what whoever acts on it should be told
    assumption: str = ASSUMPTION  # what the bound rests on, in words
    _visits: Vector
    _test: Callable[[], MarkovTest]

    @property
    def verdict(self) -> str:
        """Either "change the policy" or "not enough data: keep the present policy"."""
        return KEEP if self.policy is self.baseline else CHANGE

    @property
    def summary(self) -> str:
        """The verdict in words."""
        if self.verdict == KEEP:
            return f"{KEEP.capitalize()}. The log shows no gain at {100 * self.confidence:g}% confidence."
        present = "" if math.isnan(self.baseline_value) else f" on the present {_figure(self.baseline_value)}"
        return (
            f"Change the policy in {counted(int(self._changed().sum()), 'state')}. That gains about "
            f"{_figure(self.gain)}{present}, and at least {_figure(float(at_least(self.gain_lower, 3)))} at "
            f"{100 * self.confidence:g}% confidence."
        )

    @cached_property
    def markov_test(self) -> MarkovTest:
        """The test of the same log at the same order, which is run when this is first read."""
        return self._test()

    @property
    def warning(self) -> str | None:
        """A sentence that says so if the log fails the `markov_test`, on which the bound rests. Otherwise None."""
        if not self.markov_test.has_memory:
            return None
        return "The log fails the Markov test, so the bound may not hold. " + self.markov_test.summary

    def action_after(self, history: Sequence[Any]) -> Any:
        """The action after a `history` of `[state, action, state, ...]`, or None if the log has no such history."""
        return self.policy.get(recent(history, self.order, True))

    def table(self) -> pd.DataFrame:
        """A frame with a row for each state that has an action.

        `advice` is "change" or "keep", `present_share` is how often the baseline takes the `action`, and `count` is how
        often the log does.
        """
        import pandas as pd

        model, choice = self.policy.model, self.policy.choice
        states = np.flatnonzero(model.pair_action[choice] >= 0)
        columns = {
            "state": model.states.take(states),
            "advice": np.where(self._changed()[states], "change", "keep"),
            "action": model.actions.take(model.pair_action[choice[states]]),
            "present_share": _weights(self.baseline)[choice[states]],
            "count": self._visits[choice[states]].astype(np.int64),
        }
        return pd.DataFrame(columns)

    def _changed(self) -> np.ndarray[Any, Any]:
        differs = _weights(self.policy) != _weights(self.baseline)
        return np.logical_or.reduceat(differs, self.policy.model.dynamics.first_pair[:-1])

    def __repr__(self) -> str:
        return "\n".join(filter(None, [self.summary, self.warning, self.assumption, *self.notes]))


def _weights(policy: Policy) -> Vector:
    return sums_by(*policy.support(), policy.model.n_pairs)


def _figure(estimate: float) -> str:
    return f"{estimate:,.0f}" if 100 <= abs(estimate) < 1e15 else f"{estimate:.3g}"


class Candidate(NamedTuple):
    """A proposed policy, with its estimated gain and a lower bound on that."""

    policy: Vector
    gain: float
    lower: float


def recommend(
    log: Log,
    objective: Objective,
    *,
    confidence: float = 0.95,
    seed: Seed = None,
    baseline: PolicyLike = None,
    start: Any = None,
    order: int = 1,
) -> Recommendation:
    """Find a policy that departs from the baseline only where the `log` supports it, or else keep the baseline.

    The `Recommendation` has the policy, its estimated gain, and a lower bound on the gain that allows for the policy
    having been chosen from the same log. The evaluation is off-policy, so it assumes no confounding: that
    nothing unlogged drove the logged actions.

    - `objective`: `Discounted`, `Total`, `Until`, or `Reach` without a step limit.
    - `confidence`: the probability with which the bound holds.
    - `seed`: decides how the log is split. Trying seeds until one pleases voids the confidence.
    - `baseline`: the present policy. By default it takes each action as often as the log does in that state.
    - `start`: a state or a distribution from which to count the gain. By default, where the logged episodes start.
    - `order`: make the last so many steps the state, as in `fit`.

    Raises `ModelError` if the log has no actions or rewards, if it leaves open which of its episodes ended (see
    `terminal` and `ended` of `read_log`), or if without a discount some state leads to no end.
    """
    error, rng = 1 - check_confidence(confidence), generator_of(seed)
    if check_log(log).action is None:
        raise ModelError(
            "the log has no actions to choose among. Name their column with " + ColumnOption("action") + "."
        )
    problem = Problem.of(log, objective, baseline, start, order)
    whole = EmpiricalModel.of(problem)
    if whole.baseline is None:
        state = problem.skeleton.states[int((whole.chain(problem.baseline).endless() & problem.visited).argmax())]
        raise ModelError(
            f"nothing in the log leads from state {state!r} to an end, so without a discount its value is not known.\n"
            "Name the states in which episodes end with " + Option("terminal") + ", or use a discount."
        )
    policy = present = Policy.from_weights(problem.skeleton, problem.baseline)
    best = max([Candidate(problem.baseline, 0.0, 0.0), *_candidates(whole, error, rng)], key=lambda found: found.lower)
    if best.lower > 0:
        policy = Policy.from_weights(problem.skeleton, best.policy)
    value = problem.sign * float(problem.start @ (whole.baseline.values + problem.head_start))
    is_known = whole.baseline.occupancy[problem.visits == 0].sum() <= UNKNOWN_SHARE
    return Recommendation(
        policy=policy,
        baseline=present,
        gain=best.gain,
        gain_lower=best.lower,
        confidence=confidence,
        baseline_value=value if is_known else math.nan,
        order=int(order),
        notes=(*log.notes, *_notes(problem)),
        _visits=problem.visits,
        _test=partial(markov_test, log, seed=seed if isinstance(seed, Integral) else rng, order=order),
    )


def _candidates(whole: EmpiricalModel, error: float, rng: np.random.Generator) -> Iterator[Candidate]:
    """Four policies, all of whose bounds hold but with probability `error`."""
    side = random_half(whole.problem.log, rng)
    halves = [EmpiricalModel.of(whole.problem, rows, whole) for rows in (side, ~side)]
    log_odds, held_out_gain = -math.log(HALF_SHARE * error), 0.0
    for training, held_out in (halves, halves[::-1]):
        policy = best_policy(training).policy
        unbiased = gain_of(policy, held_out)
        overall = unbiased and gain_of(policy, whole)
        if unbiased and overall:
            # The whole log flatters the proposal, so it may only lower the figures. That tempers a lucky half.
            lower = min(unbiased.lower(log_odds), overall.lower(log_odds))
            yield Candidate(policy, min(unbiased.estimate, overall.estimate), lower)
            held_out_gain += unbiased.estimate / 2

    # No steps are left to evaluate what the whole log proposes, so the bound must hold for all that it might have been.
    policy, cost = best_rule(whole)
    if overall := gain_of(policy, whole):
        yield Candidate(policy, overall.estimate, overall.lower(cost - math.log(RULE_SHARE * error)))
    policy, cost = best_policy(whole)
    if overall := gain_of(policy, whole):
        lower = overall.lower(cost - math.log(WHOLE_SHARE * error))
        yield Candidate(policy, min(max(held_out_gain, lower), overall.estimate), lower)


def _notes(problem: Problem) -> Iterator[str]:
    states, dead_ends = problem.skeleton.states, problem.dead_ends & problem.visited
    if dead_ends.any():
        yield (
            f"No step from {Labels(states.take(np.flatnonzero(dead_ends)))} was seen, so the bound assumes the "
            "worst there. If episodes really end there, say so with " + Option("terminal") + "."
        )
    if (untried := (problem.visits == 0) & (problem.over_pairs(problem.visits) > 0)[problem.pair_state]).any():
        pair = int(untried.argmax())
        yield (
            f"The baseline takes actions that the log never does, such as {problem.skeleton.action_of(pair)!r} in "
            f"state {states[int(problem.pair_state[pair])]!r}, so the bound assumes the best of them."
        )
    if not problem.skeleton.has_choices:
        yield "The log has only one action in each state, so more of the same data cannot show a better one."
