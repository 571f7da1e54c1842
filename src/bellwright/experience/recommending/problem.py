"""The decision problem that a log poses: its pairs, the baseline, and a reward to maximise."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bellwright.experience.logs.derived import unweighted, with_history
from bellwright.experience.logs.log import Log, check_endings, rewards_of, start_of_log
from bellwright.experience.logs.transitions import Transitions, numbered
from bellwright.experience.skeleton import log_skeleton, skeleton
from bellwright.model import NO_ACTION, Discounted, Labels, Model, ModelError, Objective, Policy, Reach, Total, Until
from bellwright.model.per_state import distribution_over, mask_over
from bellwright.runtime.arrays import Index, Mask, Vector, offsets_of, owners, spans, sums_by


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """Every state has a pair. One that was never seen has one stand-in transition, after those of the log."""

    log: Log
    skeleton: Model  # the pairs, without their dynamics
    entry: Index  # the transition of each row of the log, or -1
    entry_pair: Index  # the pair of each transition
    successors: Index
    rewards: Vector  # of each row, negated where less is better
    sign: int
    discount: float
    ends: Mask  # the states from which nothing more counts
    head_start: Vector  # what starting in each state is worth by itself
    baseline: Vector  # the probability of each pair
    is_logged: bool  # whether the baseline was estimated from the log
    start: Vector
    start_draws: float  # how many episodes the start was estimated from: infinitely many if it was given
    visits: Vector  # of each pair
    visited: Mask  # the states that occur in the log

    @classmethod
    def of(cls, given: Log, objective: Objective, baseline: Any, start: Any, order: int) -> Problem:
        plain = unweighted(given)
        goal = goal_of(plain, objective)
        check_endings(given, goal.ends)
        log = with_history(plain, order)
        present = np.arange(len(log.states))  # the last state of each history
        present[log.state] = plain.state
        seen = Transitions.of(log)
        states, actions, state, action = log.states, log.actions, seen.pair_state, seen.pair_action
        if baseline is not None:
            has_choice = np.bincount(state, minlength=len(states)) > 1
            baseline = given_baseline(baseline, plain, log, present, has_choice)
            states, actions = baseline.states, baseline.actions
            state, action = np.append(state, baseline.state), np.append(action, baseline.action)

        def padded(per_state: Any) -> Any:
            """With zeros for the states that only the baseline names."""
            return np.pad(per_state, (0, len(states) - len(log.states)))

        # The pairs are those seen, those that the baseline takes, and one without an action for any other state.
        bare = np.flatnonzero(np.bincount(state, minlength=len(states)) == 0)
        pair, pair_state, pair_action, _ = numbered(np.append(state, bare), np.append(action, [NO_ACTION] * len(bare)))
        visits = sums_by(pair[seen.entry_pair], seen.seen, len(pair_state))
        weights: Index = visits
        if baseline is not None:
            weights = np.bincount(pair[len(seen.pair_state) : len(state)], baseline.probability, len(visits))
        weights = weights + (np.bincount(pair_state, weights)[pair_state] == 0)
        ends, unseen = padded(goal.ends[present]), np.flatnonzero(visits == 0)
        # The bound allows for any outcome of a stand-in, so it need only lead somewhere of finite, usual value.
        usual = (ends if goal.discount == 1 else np.bincount(pair_state, visits)).argmax()
        return cls(
            log=log,
            skeleton=skeleton(states, actions, pair_state, pair_action, padded(log.terminal)),
            entry=seen.entry,
            entry_pair=np.append(pair[seen.entry_pair], unseen),
            successors=np.append(seen.successors, np.full(len(unseen), usual)),
            rewards=goal.sign * goal.rewards,
            sign=goal.sign,
            discount=goal.discount,
            ends=ends,
            head_start=goal.sign * padded(goal.head_start[present]),
            baseline=weights / np.bincount(pair_state, weights)[pair_state],
            is_logged=baseline is None,
            start=padded(start_of_log(log)) if start is None else _start(plain, states, start, order),
            start_draws=log.n_episodes if start is None else np.inf,
            visits=visits,
            visited=np.bincount(log.state, minlength=len(states)) > 0,
        )

    @property
    def pair_state(self) -> Index:
        return self.skeleton.dynamics.pair_state

    @cached_property
    def is_live(self) -> Mask:
        """The pairs whose rewards count."""
        is_live: Mask = ~self.ends[self.pair_state]
        return is_live

    @cached_property
    def dead_ends(self) -> Mask:
        """The states that count, and from which the log takes no step."""
        dead_ends: Mask = ~self.ends & (self.over_pairs(self.visits) == 0)
        return dead_ends

    @cached_property
    def departures(self) -> Mask:
        """The pairs that a state could switch to."""
        return (self.baseline < 1) & self.is_live

    def switched(self, pairs: Index) -> Vector:
        """The policy that takes these pairs, and follows the baseline in all other states."""
        switches = np.bincount(self.pair_state[pairs], minlength=len(self.ends)) > 0
        policy = np.where(switches[self.pair_state], 0.0, self.baseline)
        policy[pairs] = 1
        return policy

    def over_pairs(self, per_pair: Vector) -> Vector:
        """Add up a number over each state's pairs."""
        return np.add.reduceat(per_pair, self.skeleton.dynamics.first_pair[:-1])

    def over_entries(self, per_entry: Vector) -> Vector:
        """Add up a number over each pair's transitions."""
        return sums_by(self.entry_pair, per_entry, len(self.visits))


def _start(plain: Log, states: Labels, start: Any, order: int) -> Vector:
    if order == 1:
        return distribution_over(states, start)
    weights = distribution_over(plain.states, start)
    firsts = {i: plain.states[i] if plain.terminal[i] else (plain.states[i],) for i in weights.nonzero()[0].tolist()}
    return distribution_over(states, {first: weights[i] for i, first in firsts.items()})


class Goal(NamedTuple):
    """Any objective that is a discounted sum of rewards until some states."""

    rewards: Vector  # of each row
    sign: int  # -1 where less is better
    discount: float
    ends: Mask  # the states from which nothing more counts
    head_start: Vector  # what starting in each state is worth by itself


def goal_of(log: Log, objective: Objective) -> Goal:
    """Refuses an objective that is no such sum."""
    if isinstance(objective, Reach) and objective.within is None:
        target = mask_over(log.states, objective.target)
        ends = target | log.terminal | (objective.avoid is not None and mask_over(log.states, objective.avoid))
        prize = target.astype(np.float64)
        return Goal(prize[np.roll(log.state, -1)], -1 if objective.minimize else 1, 1.0, ends, prize)
    if not isinstance(objective, Discounted | Total | Until):
        raise ModelError(
            f"recommend takes Discounted, Total, Until, or Reach without a step limit, not {objective!r}.\n"
            "To look about n steps ahead, use Discounted(1 - 1 / n)."
        )
    ends = log.terminal
    if isinstance(objective, Until):
        ends = mask_over(log.states, objective.target)
        if (log.terminal & ~ends)[log.state[log.last_rows]].any():
            raise ModelError("some episodes end without reaching the target, so Until is infinite. Use Reach or Total.")
    minimize = (log.is_cost and objective.reward != 1) if objective.minimize is None else objective.minimize
    discount = objective.discount if isinstance(objective, Discounted) else 1.0
    return Goal(rewards_of(log, objective.reward), -1 if minimize else 1, discount, ends, np.zeros(len(ends)))


class Baseline(NamedTuple):
    """A state, an action and a probability for each pair that the baseline takes."""

    states: Labels  # the log's, and after them any that only the baseline names
    actions: Labels
    state: Index
    action: Index
    probability: Vector


def given_baseline(given: Any, plain: Log, log: Log, present: Index, has_choice: Mask) -> Baseline:
    """Read a policy over the `plain` log's states for `log`, whose states may be histories that end in `present`."""
    policy = _as_policy(given, plain)
    model, (pairs, probabilities) = policy.model, policy.support()
    acts = model.pair_action[pairs] != NO_ACTION
    pairs, probabilities = pairs[acts], probabilities[acts]
    # One more state, which has no pairs, stands for those that the policy does not know.
    offsets = offsets_of(np.bincount(model.dynamics.pair_state[pairs], minlength=model.n_states + 1))
    rule = _found(plain.states, model.states) % (model.n_states + 1)
    is_other = (np.diff(offsets) > 0) & (log is plain)
    is_other[rule] = False
    others = np.flatnonzero(is_other)
    rule = np.append(np.where(log.terminal, model.n_states, rule[present]), others)

    counts = np.diff(offsets)[rule]
    lacking = has_choice & (counts[: len(has_choice)] == 0)
    if lacking.any():
        name = plain.states[int(present[lacking.argmax()])]
        raise ModelError(f"the baseline has no action for state {name!r}.{model.states.suggestion(name)}")
    taken = spans(offsets, rule)
    action, code = model.pair_action[pairs[taken]], _found(model.actions, log.actions)
    untried = np.unique(action[code[action] < 0])
    code[untried] = len(log.actions) + np.arange(len(untried))
    actions = _extended(log.actions, model.actions, untried)
    states = _extended(log.states, model.states, others)
    return Baseline(states, actions, owners(offsets_of(counts)), code[action], probabilities[taken])


def _found(names: Labels, among: Labels) -> Index:
    """The position of each name, or -1."""
    return np.arange(len(names)) if names == among else np.fromiter(map(among.find, names), np.int64)


def _extended(labels: Labels, source: Labels, added: Index) -> Labels:
    return Labels([*labels, *source.take(added).tolist()], labels.kind) if len(added) else labels


def _as_policy(given: Any, log: Log) -> Policy:
    """A dict brings its own states and actions, which the log may lack. Any other form is read against the log's."""
    if isinstance(given, Policy):
        return Policy.of(given.model, given)
    if hasattr(given, "columns") or not hasattr(given, "items"):
        return Policy.of(log_skeleton(log), given)
    rules = {state: rule if isinstance(rule, Mapping) else {rule: 1} for state, rule in given.items()}
    rules = {state: rule for state, rule in rules.items() if rule and None not in rule}
    if not rules:
        raise ModelError("the baseline names no action. Give it as {state: action}.")
    taken = [action for rule in rules.values() for action in rule]
    actions = Labels(dict.fromkeys(taken), "action")
    state = np.repeat(range(len(rules)), list(map(len, rules.values())))
    return Policy.of(skeleton(Labels(rules), actions, state, actions.indices(taken)), rules)
