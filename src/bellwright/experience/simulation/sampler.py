"""A model and a policy, laid out for drawing each step in constant time.

Each episode has a stream of its own, which depends on the seed and on the episode's number alone. That is why results
do not depend on the number of threads.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bellwright.model import Model, ModelError, Policy, PolicyLike, Reward, Rows, Schedule
from bellwright.model.per_state import distribution_over
from bellwright.model.start import start_weights
from bellwright.runtime.arrays import Index, Vector, mask_of, offsets_of
from bellwright.runtime.jit import helper, kernel, prefetch
from bellwright.runtime.splitmix import Bits, random_bits
from bellwright.runtime.threads import balanced_blocks, in_parallel

HALF, LOW_HALF = np.uint64(32), np.uint64(2**32 - 1)
LEVELS = 2**31 - 1  # a slot splits between its two outcomes in steps of 1 / LEVELS
FIELDS = 4  # of a slot
THRESHOLD, OWN, OTHER, OTHER_ENTRY = range(FIELDS)
LANES = 32  # the episodes that a thread advances in turn, so that one's wait for memory hides behind the others
CACHED_SLOTS = 2**16  # beyond a table of this size, fetching each slot ahead is worth working it out twice


class Alias(NamedTuple):
    """Walker's alias tables: each entry of a row is an equally likely slot that yields one of two outcomes."""

    offsets: Index  # int64
    slots: Index  # int32, four for each entry, so that a draw reads one cache line

    @classmethod
    def of(cls, rows: Rows) -> Alias:
        offsets, slots = rows.offsets.astype(np.int64), np.empty((len(rows.successors), FIELDS), np.int32)
        in_parallel(_fill_slots, balanced_blocks(offsets), offsets, rows.successors, rows.probabilities, slots)
        return cls(offsets, slots)

    @classmethod
    def over(cls, weights: Vector) -> Alias:
        """One row, whose outcomes are the positions of these probabilities."""
        possible = np.flatnonzero(weights)
        return cls.of(Rows.of(np.array([0, len(possible)]), possible, weights[possible]))


@helper
def uniform(bits: Bits) -> float:
    """A number above 0 and below 1."""
    return (float(np.int64(bits >> np.uint64(12))) + 0.5) * 2.0**-52


@helper
def scaled(bits: Bits, count: int) -> Bits:
    """A uniform number below `count`, with its whole part in the upper half of the bits."""
    return (bits >> HALF) * np.uint64(count) + (((bits & LOW_HALF) * np.uint64(count)) >> HALF)


@helper
def aim(offsets: Index, row: int, bits: Bits) -> tuple[Bits, Bits]:
    """The slot that a draw falls in, and where within it."""
    first = offsets[np.uint64(row)]
    point = scaled(bits, offsets[np.uint64(row + 1)] - first)
    return np.uint64(first) + (point >> HALF), (point & LOW_HALF) >> np.uint64(1)


@helper
def draw(offsets: Index, slots: Index, row: int, bits: Bits) -> tuple[int, int]:
    """An outcome of a row, and the position of its entry."""
    first, (slot, level) = offsets[np.uint64(row)], aim(offsets, row, bits)
    # Both outcomes are read and one is selected, since a branch here could not be predicted.
    own, other, other_entry = slots[slot, OWN], slots[slot, OTHER], first + slots[slot, OTHER_ENTRY]
    is_other = -np.int64(np.int64(level) >= slots[slot, THRESHOLD])
    entry: Any = np.int64(slot)
    return own + ((other - own) & is_other), entry + ((other_entry - entry) & is_other)


@kernel
def _fill_slots(start: int, stop: int, offsets: Index, outcomes: Index, probabilities: Vector, slots: Index) -> None:
    """Vose's construction: top up each light entry from a heavy one."""
    longest = 0
    for row in range(start, stop):
        longest = max(longest, offsets[row + 1] - offsets[row])
    mass, queue = np.empty(longest), np.empty(longest, np.int64)
    for row in range(start, stop):
        first, count = offsets[row], offsets[row + 1] - offsets[row]
        light, heavy = 0, count
        for k in range(count):
            mass[k] = probabilities[first + k] * count
            slots[first + k, OWN] = slots[first + k, OTHER] = outcomes[first + k]
            slots[first + k, THRESHOLD], slots[first + k, OTHER_ENTRY] = LEVELS, k
            queue[light] = queue[heavy - 1] = k
            light, heavy = light + int(mass[k] < 1), heavy - int(mass[k] >= 1)
        while light > 0 and heavy < count:
            light -= 1
            small, large = queue[light], queue[heavy]
            slots[first + small, THRESHOLD] = int(mass[small] * LEVELS + 0.5)
            slots[first + small, OTHER], slots[first + small, OTHER_ENTRY] = outcomes[first + large], large
            mass[large] = (mass[large] + mass[small]) - 1
            queue[light] = large
            light, heavy = light + int(mass[large] < 1), heavy + int(mass[large] < 1)


class Tables(NamedTuple):
    """What `advance` reads. An array is empty where its look-up would change nothing."""

    choice_offsets: Index  # with `choice_slots`, an alias table of the pairs of each step and state
    choice_slots: Index
    stride: int  # the number of states if the policy changes with the step, or else 0
    pair_row: Index
    offsets: Index  # with `slots`, an alias table of the successors of each row
    slots: Index
    rewards: Vector
    is_per_entry: bool


@dataclass(frozen=True, eq=False)
class Sampler:
    """The part of a model that a policy uses, with its pairs numbered anew."""

    model: Model
    pairs: Index  # the model's number for each pair
    tables: Tables

    @classmethod
    def of(cls, model: Model, policy: PolicyLike, steps: int | None = None) -> Sampler:
        """A sampler that pays nothing. A `Schedule` needs the number of `steps` that it will be followed for."""
        policies = _policies(model, policy, steps)
        supports = [policy.support() for policy in policies]
        taken, weights = (np.concatenate(parts) for parts in zip(*supports, strict=True))
        used = mask_of(taken, model.n_pairs)
        pairs, choices = np.flatnonzero(used), Alias(np.empty(0, np.int64), np.empty((0, FIELDS), np.int32))
        if len(pairs) > model.n_states:
            counts = np.concatenate([np.bincount(model.dynamics.pair_state[pairs]) for pairs, _ in supports])
            choices = Alias.of(Rows.of(offsets_of(counts), (np.cumsum(used) - 1)[taken], weights))
        dynamics = model.dynamics if used.all() else model.dynamics.select(pairs)
        pair_row = np.empty(0, np.int32) if dynamics.shared_row is None else dynamics.shared_row.copy()
        stride = model.n_states if len(policies) > 1 else 0
        return cls(
            model, pairs, Tables(*choices, stride, pair_row, *Alias.of(dynamics.rows), np.zeros(len(pairs)), False)
        )

    def paying(self, reward: Reward) -> Sampler:
        """The same sampler with one of the model's rewards."""
        if reward.per_entry is None:
            rewards = reward.per_pair[self.pairs]
        else:
            rewards = reward.per_entry[self.model.dynamics.rows.entries(self.pairs)]
        return replace(self, tables=self.tables._replace(rewards=rewards, is_per_entry=reward.per_entry is not None))


def start_of(model: Model, start: Any) -> Vector:
    """Where episodes start: as given, or as the model says, or else evenly over the states that are not terminal."""
    return start_weights(model) if start is None else distribution_over(model.states, start)


@helper
def advance(tables: Tables, state: int, step: int, stream: Bits) -> tuple[int, float, int]:
    """The pair that the policy takes, its reward and the next state. It uses the stream from position 1 on."""
    pair = _pair(tables, state, step, stream)
    reward, successor = respond(tables, pair, outcome_bits(stream, step))
    return pair, reward, successor


@helper
def fetch_ahead(tables: Tables, lanes: int, state: Index, step: Index, stream: Index, pair: Index) -> None:
    """Ask for what `advance` will read in each lane, if the cache cannot hold it all. `pair` is scratch space.

    Each read depends on the one before, so all lanes ask for one before any waits for it.
    """
    if len(tables.slots) <= CACHED_SLOTS:
        return
    for lane in range(lanes if len(tables.choice_offsets) else 0):
        prefetch(tables.choice_offsets, step[lane] * tables.stride + state[lane])
    for lane in range(lanes if len(tables.choice_offsets) else 0):
        prefetch(tables.choice_slots, FIELDS * tables.choice_offsets[step[lane] * tables.stride + state[lane]])
    for lane in range(lanes):
        pair[lane] = _pair(tables, state[lane], step[lane], stream[lane])
        prefetch(tables.offsets, _row(tables, pair[lane]))
        prefetch(tables.rewards, pair[lane])
    for lane in range(lanes):
        slot, _ = aim(tables.offsets, _row(tables, pair[lane]), outcome_bits(stream[lane], step[lane]))
        prefetch(tables.slots, FIELDS * np.int64(slot))


@helper
def outcome_bits(stream: Bits, step: int) -> Bits:
    """The random number that decides the next state. The one before it decides the action."""
    return random_bits(stream, 2 * step + 2)


@helper
def respond(tables: Tables, pair: int, bits: Bits) -> tuple[float, int]:
    """The reward and the next state that follow a pair."""
    successor, entry = draw(tables.offsets, tables.slots, _row(tables, pair), bits)
    return tables.rewards[np.uint64(entry if tables.is_per_entry else pair)], successor


@helper
def _pair(tables: Tables, state: int, step: int, stream: Bits) -> int:
    if not len(tables.choice_offsets):
        return state
    bits = random_bits(stream, 2 * step + 1)
    return draw(tables.choice_offsets, tables.choice_slots, step * tables.stride + state, bits)[0]


@helper
def _row(tables: Tables, pair: int) -> Any:
    return np.int64(tables.pair_row[np.uint64(pair)]) if len(tables.pair_row) else pair


def _policies(model: Model, policy: PolicyLike, steps: int | None) -> list[Policy]:
    if not isinstance(policy, Schedule) or steps is None:
        return [Policy.of(model, policy)]
    if steps > len(policy.steps):
        raise ModelError(f"the policy has a rule for {len(policy.steps)} steps, not for {steps}.")
    return [Policy.of(model, rule) for rule in policy.steps[:steps]] or [Policy.uniform(model)]
