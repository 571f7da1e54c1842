"""Where a cohort is at every step, what it earns there, and the running totals."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from bellwright.certify.cohorts import Amounts, Drift, running_totals
from bellwright.chains.continuous import checked_times, followed
from bellwright.chains.results import SHOWN_DIGITS, Listed
from bellwright.chains.structure import start_of
from bellwright.display.text import SHOWN_ROWS, Bounded, TextTable, counted
from bellwright.model import Horizon, Labels, Model, ModelError, Policy, PolicyLike, Reward, Schedule, check_model
from bellwright.model.batch import is_batch
from bellwright.model.by_step import ByStep, small_steps, unrolled_policy
from bellwright.model.counting import check_counting, counting_weights, step_rewards
from bellwright.model.discounts import check_length, check_rate
from bellwright.model.errors import check_count
from bellwright.model.inputs import is_keyed
from bellwright.model.labels import unused_label
from bellwright.model.mixing import mixing_error
from bellwright.model.objectives import NEEDS_TIME
from bellwright.model.per_state import head_count, mask_over
from bellwright.model.schedule import schedule_for
from bellwright.model.timed import TimedModel
from bellwright.operators.cpu.transposed import ROUNDINGS, TransposedChain
from bellwright.runtime.arrays import Index, Vector, frozen, positions, sums_by
from bellwright.runtime.rounding import SMALLEST_NORMAL, roundings

if TYPE_CHECKING:
    import pandas as pd

    from bellwright.chains.cohort_batches import BatchCohort

MOST_SHARES = 500_000_000  # steps times states, at 8 bytes each
SHOWN_STATES = 8  # as columns, when a cohort is printed


@dataclass(frozen=True, eq=False, repr=False)
class Cohort(Listed):
    """A cohort at each of `steps + 1` times, from the start to the end of the last step.

    - `shares[step, state]` is the share of the cohort in each of `states`, and lies between `lower` and `upper`.
      `counts` is that times `size`.
    - `rewards[name][step]` is what the whole cohort earns or costs in a step from there, undiscounted.
    - `totals[name][step]` adds up the steps before that, discounted and counted as asked. The last is the grand total.
    - `reward_bounds[name]` and `total_bounds[name]` are pairs of arrays between which those two lie.

    With rates there is a row for each of `times`, and `rewards` are per unit of time.
    """

    model: Model
    states: Labels
    size: float
    shares: Vector
    drift: Drift
    _rewards: Mapping[str, Amounts]
    _totals: Mapping[str, Amounts]
    times: Vector | None = field(default=None, kw_only=True)

    @cached_property
    def lower(self) -> Vector:
        return self.drift.bounds(self.shares).lower

    @cached_property
    def upper(self) -> Vector:
        return self.drift.bounds(self.shares).upper

    @cached_property
    def counts(self) -> Vector:
        return frozen(self.size * self.shares)

    @property
    def rewards(self) -> dict[str, Vector]:
        return {name: amounts.values for name, amounts in self._rewards.items()}

    @property
    def totals(self) -> dict[str, Vector]:
        return {name: amounts.values for name, amounts in self._totals.items()}

    @property
    def reward_bounds(self) -> dict[str, tuple[Vector, Vector]]:
        return {name: amounts.bounds for name, amounts in self._rewards.items()}

    @property
    def total_bounds(self) -> dict[str, tuple[Vector, Vector]]:
        return {name: amounts.bounds for name, amounts in self._totals.items()}

    @property
    def amounts(self) -> tuple[Mapping[str, Amounts], Mapping[str, Amounts]]:
        return self._rewards, self._totals

    def grouped(self, by: Any = None) -> Cohort:
        """The same cohort with groups in place of its states.

        `by` is the name or the position of a part of the state, a function from a state to its group, or a dict from
        each group to its states. By default the groups are the model's sets. Those and a dict's may overlap.
        """
        if self.states is not self.model.states:
            raise ModelError("this cohort is grouped already. Group the one that it was made from.")
        if by is None or isinstance(by, Mapping):
            groups = self.model.sets if by is None else by
            if not groups:
                raise ModelError("there are no sets to group by. Give a part of the state, a function or a dict.")
            masks = [mask_over(self.states, members, self.model.sets) for members in groups.values()]
            names, shares = list(groups), np.stack([self.shares.sum(axis=-1, where=mask) for mask in masks], axis=-1)
        else:
            names, codes = _groups(self.states, by)
            shares = _sums_by_group(self.shares, codes, len(names))
        drift = self.drift.after(len(self.states))
        return replace(self, states=Labels(names, "group"), shares=frozen(shares), drift=drift)

    def table(self) -> pd.DataFrame:
        """A DataFrame with a row for each step: the `counts` by state, and each reward with its running total."""
        import pandas as pd

        return pd.DataFrame(self.columns())

    def columns(self) -> dict[Hashable, Any]:
        return self._named(self.states, np.moveaxis(self.counts, -1, 0), lambda amounts: amounts.values)

    def listing(self, rows: int = SHOWN_ROWS) -> TextTable:
        """The table that printing shows, with the fullest states, cut short to this many `rows`."""
        shown = np.sort(np.argsort(-self.shares.sum(axis=0), kind="stable")[:SHOWN_STATES])
        shown_as = partial(Bounded, digits=SHOWN_DIGITS)
        lower, upper = self.drift.after(1).bounds(self.shares[:, shown])
        counts: list[Any] = [*map(shown_as, self.size * lower.T, self.size * upper.T)]
        names = [self.states[state] for state in shown.tolist()]
        if hidden := len(self.states) - len(shown):
            names, counts = [*names, f"({hidden:,} more)"], [*counts, ["..."] * len(self.shares)]
        return TextTable.of(self._named(names, counts, lambda amounts: shown_as(*amounts.bounds)), rows)

    def _named(
        self, states: Iterable[Hashable], counts: Iterable[Any], column: Callable[[Amounts], Any]
    ) -> dict[Hashable, Any]:
        """The states keep their labels, and any other column of the same name gets a prime."""
        by_state, steps = dict(zip(states, counts, strict=True)), np.arange(self.shares.shape[-2])
        before: dict[Hashable, Any] = {unused_label("step", by_state): steps}
        if self.times is not None:
            before = {unused_label("time", by_state): self.times}
        if isinstance(self.model, ByStep) and (clock := self.model.clock) is not None:
            before[unused_label(clock.name, before | by_state)] = clock.first + clock.stride * steps
        columns = before | by_state
        for name in self._rewards:
            columns[unused_label(name, columns)] = column(self._rewards[name])
            columns[unused_label(f"total {name}", columns)] = column(self._totals[name])
        return columns


@overload
def cohort(model: Model, steps: Any, policy: PolicyLike = None, **options: Any) -> Cohort: ...
@overload
def cohort(model: Iterable[Model], steps: Any, policy: PolicyLike = None, **options: Any) -> BatchCohort: ...
def cohort(  # type: ignore[misc]
    model: Any,
    steps: Any,
    policy: PolicyLike = None,
    *,
    start: Any = None,
    size: float | None = None,
    discount: Any = 1.0,
    counting: str = "start",
    rate: Any = None,
) -> Cohort | BatchCohort:
    """Follow a cohort for `steps` steps: its share in each state, each reward and their totals, with proven bounds.

    - `model` may come from `by_step`, and `policy` is anything that `evaluate` takes.
    - `start` is a state, or probabilities or head counts by state, and by default `model.start`.
    - `size` scales the counts and the rewards. It is the sum of the start's head counts, or else 1.
    - `discount` is a number or one for each step, or a dict with either for each reward by its name.
    - `counting` is as for `Horizon`. Both only affect the totals.

    With rates, `steps` is a time, with a row for each whole unit up to it, or a rising list of times. Totals are exact
    integrals, discounted at the `rate`: a number, or a dict with one for each reward.

    A `Batch`, or a list of models, gives a `BatchCohort`.

    Raises `ModelError` if the start or a policy is missing, and for more than 500 million shares.
    """
    if isinstance(model, TimedModel):
        for one in dict(discount.items()).values() if is_keyed(discount) else [discount]:
            Horizon(0, one, counting=counting).discount_rate(model)  # which refuses what only steps have
        return _in_time(model, steps, policy, start, _size(model, start, size), rate or 0.0)
    if is_batch(model):
        from bellwright.chains.cohort_batches import Following

        shared = {"start": start, "size": size, "discount": discount, "counting": counting, "rate": rate}
        single = partial(cohort, steps=steps, policy=policy, **shared)
        length = max(len(steps) - 1, 0) if np.ndim(steps) else math.ceil(check_length(steps, "steps"))
        return Following(single, length, policy, start is not None, discount, check_counting(counting)).of(model)
    if rate is not None:
        raise ModelError(NEEDS_TIME)
    steps, counting = check_count(steps, "steps", 0), check_counting(counting)
    check_model(model, steps)
    check_shares(steps, model.n_states)
    first, discounts = start_of(model, start).values, discounts_by_reward(model, steps, discount)
    size = _size(model, start, size)

    walked, policy = model, schedule_for(model, policy, steps, at_end=True)
    if not model.is_stored:
        walked, policy = model.following(policy)
    walk = _Walk(walked, first, steps, with_earlier=counting != "start")
    for stretch in _stretches(walked, schedule_for(walked, policy, steps, at_end=True)):
        walk.follow(stretch)
    drift, weights, rewards, totals = walk.drift(), counting_weights(counting, steps), {}, {}
    for name in model.rewards:
        amounts = partial(drift.amounts, terms=walk.terms, largest=walk.largest[name], scale=size)
        rewards[name], earlier = (amounts(*sums) for sums in walk.sums[name])
        totals[name] = running_totals(rewards[name], earlier, weights, discounts[name])
    return Cohort(model, model.states, size, frozen(walk.shares), drift, rewards, totals)


def _size(model: Model, start: Any, size: float | None) -> float:
    size = (1.0 if start is None else head_count(model.states, start)) if size is None else size
    if not (isinstance(size, Real) and 0 < float(size) < np.inf):
        raise ModelError(f"the size of a cohort must be a number above 0, not {size!r}.")
    return float(size)


def _in_time(model: TimedModel, times: Any, policy: PolicyLike, start: Any, size: float, rate: Any) -> Cohort:
    if not np.ndim(times):
        check_shares(int(last := checked_times(model, [times])[0]), model.n_states)
        times = np.append(np.arange(math.ceil(last)), last)
    if (np.diff(times := checked_times(model, times)) <= 0).any():
        raise ModelError("the times of a cohort must rise.")
    rates = dict(rate.items()) if is_keyed(rate) else dict.fromkeys(model.rewards, rate)
    if rates.keys() != model.rewards.keys():
        raise ModelError(f"a cohort's dict of rates needs one for each reward, which are {Labels(model.rewards)}.")
    rates, first = {name: check_rate(one) for name, one in rates.items()}, start_of(model, start).values
    found = followed(model, times, Policy.of(model, policy), first, rates, size)
    return Cohort(model, model.states, size, *found, times=frozen(times))


def check_shares(steps: int, n_states: int, draws: int = 1) -> None:
    if draws * (steps + 1) * n_states > MOST_SHARES:
        asked = f"{counted(steps, 'step')} of {counted(n_states, 'state')}" + (
            f" in {draws:,} draws" if draws > 1 else ""
        )
        raise ModelError(
            f"{asked} are more than {MOST_SHARES:,} shares. "
            "Ask for fewer, or use distribution for the last step alone, or evaluate for a total."
        )


class _Stretch(NamedTuple):
    """Consecutive times, and the policy that moves the cohort on from each."""

    times: Index
    policy: Policy
    is_unrolled: bool  # or else it is that of one model, for all these times


def _stretches(model: Model, schedule: Schedule) -> Iterator[_Stretch]:
    """Small steps go together, as do those of a large model that have one rule."""
    time, stop, turns = 0, len(schedule.steps), np.array([*schedule.turns(), len(schedule.steps)])
    while time < stop:
        if steps := small_steps(model.at(later).dynamics for later in range(time, stop)):
            times = np.arange(time, time + len(steps))
            is_forced = all(step.n_pairs == step.n_states for step in steps)
            rules = None if is_forced else [schedule.steps[later] for later in times.tolist()]
            yield _Stretch(times, unrolled_policy(steps, rules), is_unrolled=True)
        else:
            # What the step before would pay differs only at the first time after the model has changed.
            is_turn = not model.is_stationary and time > 0 and time in turns
            times = np.arange(time, time + 1 if is_turn else turns[turns.searchsorted(time, "right")])
            yield _Stretch(times, schedule.steps[time], is_unrolled=False)
        time += len(times)


class _Walk:
    """The shares, and for each reward the sums of what they earn. Only non-negative shares are ever added."""

    def __init__(self, model: Model, first: Vector, steps: int, *, with_earlier: bool) -> None:
        self._model, self._with_earlier = model, with_earlier
        self.shares = np.empty((steps + 1, model.n_states))
        self.shares[0] = first
        self._errors = np.full(steps + 1, roundings(len(positions(first > 0)) + 1))  # that each step adds, as a share
        self._least_probability, self.terms = 1.0, 0
        # By reward, for its own step and the one before: the sum, and the sum of the sizes, at each time.
        self.sums = {name: np.zeros((2, 2, steps + 1)) for name in model.rewards}
        self.largest = dict.fromkeys(model.rewards, 0.0)

    def follow(self, stretch: _Stretch) -> None:
        times, policy, is_unrolled = stretch
        reached = self.shares[times[0] + 1 : times[-1] + 2]
        if len(reached):
            chain = policy.reward_process({}).dynamics
            forwards = TransposedChain(chain)
            if is_unrolled:
                reached[:] = forwards.onwards(self.shares[times[0]]).reshape(len(times) + 1, -1)[1 : 1 + len(reached)]
            else:
                for time in times[: len(reached)].tolist():
                    self.shares[time + 1] = forwards(self.shares[time])
            sharers = 0 if chain.shared_row is None else chain.n_states
            mixing = 0.0 if policy.weights is None else 2 * mixing_error(policy.model.dynamics)
            self._errors[times[0] + 1 : times[-1] + 2] = roundings(ROUNDINGS + sharers) + mixing
            self._least_probability = min(self._least_probability, float(chain.rows.probabilities.min()))
        if self.sums:
            self._earn(stretch)

    def drift(self) -> Drift:
        least = self.shares.min(where=self.shares > 0, initial=1.0) * self._least_probability
        return Drift.of(self._errors, may_underflow=bool(least < 4 * SMALLEST_NORMAL))

    def _earn(self, stretch: _Stretch) -> None:
        times, policy, is_unrolled = stretch
        distinct, n_states = times if is_unrolled else times[:1], self._model.n_states
        pairs, weights = policy.support()
        states = policy.model.dynamics.pair_state[pairs]
        taken = states.searchsorted(len(distinct) * n_states)  # the rest are those after an unrolled model's last step
        pairs, states, weights = pairs[:taken], states[:taken], weights[:taken]
        if policy.weights is not None:
            weights = weights / sums_by(states, weights)[states]
        self.terms = max(self.terms, n_states + 2 * (int(np.bincount(states).max()) if taken > n_states else 1))
        shares = self.shares[times[0] : times[-1] + 1]
        for name, sums in self.sums.items():
            both = step_rewards(self._model, partial(_reward, name), distinct, with_earlier=self._with_earlier)
            for rewards, (totals, sizes) in zip(both[: 1 + self._with_earlier], sums, strict=False):
                terms = weights * rewards[pairs]
                self.largest[name] = max(self.largest[name], float(np.abs(rewards).max()))
                for by_pair, by_time in (terms, totals), (np.abs(terms), sizes):
                    by_state = np.broadcast_to(sums_by(states, by_pair).reshape(-1, n_states), shares.shape)
                    by_time[times] = np.einsum("ts,ts->t", shares, by_state)


def _reward(name: str, model: Model) -> Reward:
    return model.rewards[name]


def discounts_by_reward(model: Model, steps: int, given: Any) -> dict[str, Vector]:
    """For each reward, the discount of each step."""
    by_name = dict(given.items()) if is_keyed(given) else dict.fromkeys(model.rewards, given)
    if by_name.keys() != model.rewards.keys():
        raise ModelError(
            f"a cohort's dict of discounts needs one for each reward, which are {Labels(model.rewards)}, "
            f"not {Labels(by_name)}. For a discount by state, use evaluate."
        )
    tables = {name: Horizon(steps, one).discounts(model, np.arange(steps)) for name, one in by_name.items()}
    if any(table.shape[1] > 1 for table in tables.values()):
        raise ModelError("a cohort's discounts can differ by step and by reward. For one by state, use evaluate.")
    return {name: table[:, 0] for name, table in tables.items()}


def _groups(states: Labels, by: Any) -> tuple[list[Any], Index]:
    """The groups in the order in which they first occur, and that of each state."""
    parts = states.parts(np.arange(len(states))) if isinstance(by, str) else {}
    if by in parts:
        return list(range(parts[by].max() + 1)), parts[by]
    if callable(by):
        members = [*map(by, states)]
    else:
        try:
            members = [getattr(state, by) if isinstance(by, str) else _tuple(state)[by] for state in states]
        except (AttributeError, IndexError, TypeError):
            known = f" Its parts are {Labels(parts)}." if parts else ""
            raise ModelError(f"a state such as {states[0]!r} has no part {by!r} to group by.{known}") from None
    groups = Labels(dict.fromkeys(members), "group")
    return list(groups), groups.indices(members)


def _sums_by_group(shares: Vector, codes: Index, count: int) -> Vector:
    from scipy.sparse import csr_array

    members = csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), (len(codes), count))
    sums: Vector = shares.reshape(-1, len(codes)) @ members
    return sums.reshape(*shares.shape[:-1], count)


def _tuple(state: object) -> tuple[Any, ...]:
    """A letter is no part of a text."""
    return state if isinstance(state, tuple) else ()
