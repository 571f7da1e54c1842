"""What every operator must do, held against exact arithmetic. Whoever imports these tests supplies the `subject`."""

from fractions import Fraction
from functools import cache

import exact
import numpy as np
import pytest
from devices import has_gpu

from bellwright.model import Draft, Labels, Rows, assemble
from bellwright.operators.devices import operator_for
from bellwright.runtime.arrays import offsets_of, owners
from bellwright.runtime.rounding import UNIT_ROUNDOFF

DISCOUNT = 0.97
SHAPES = {  # states, most actions, longest row, and how many rows the pairs share
    "one state": (1, 2, 1, 0),
    "short rows": (21, 4, 3, 0),
    "many actions": (3, 40, 2, 0),
    "middling rows": (9, 4, 14, 0),
    "long rows": (5, 2, 150, 0),
    "chain": (19, 1, 3, 0),
    "chain of long rows": (4, 1, 70, 0),
    "few shared rows": (7, 9, 12, 4),
    "many shared rows": (4, 12, 3, 15),
    "few long shared rows": (7, 9, 60, 4),
    "many long shared rows": (4, 12, 90, 15),
}
if has_gpu():
    SHAPES |= {"several blocks": (700, 5, 4, 0), "several blocks of middling rows": (200, 7, 40, 0)}


@cache
def model_of(shape):
    states, actions, length, shared = SHAPES[shape]
    rng = np.random.default_rng(list(SHAPES).index(shape))
    first_pair = offsets_of(rng.integers(1, actions + 1, states))
    state = owners(first_pair)
    lengths = rng.integers(1, length + 1, shared or len(state))
    weights = np.concatenate([rng.dirichlet(np.ones(entries)) for entries in lengths])
    draft = Draft(
        states=Labels(states),
        actions=Labels(actions, "action"),
        pair_state=state,
        pair_action=np.arange(len(state)) - first_pair[state],
        rows=Rows.of(offsets_of(lengths), rng.integers(states, size=len(weights)), weights),
        shared_row=rng.integers(shared, size=len(state)) if shared else None,
        pair_rewards={"reward": rng.integers(-2, 3, len(state)) / 3},
    )
    return assemble(draft)


class Subject:
    """An operator, and the states and pairs of the model that this process sees of it."""

    def __init__(self, model, device):
        self.model, self.states, self.pairs = model, slice(None), slice(0, None)
        self.bellman = operator_for(device)(model.dynamics, model.reward().per_pair, DISCOUNT)
        self.space, self.exact = self.bellman.space, exact.pairs_of(model)
        self.values = np.random.default_rng(1).normal(size=model.n_states)

    def put(self, values):
        return self.space.put(np.array(values[self.states]))

    def backed_up(self, values, pairs=None):
        return exact.backed_up(pairs or self.exact, list(map(Fraction, values)), DISCOUNT)

    def worths(self, values, discount=DISCOUNT):
        return exact.backed_up(
            [[pair] for pairs in self.exact for pair in pairs], list(map(Fraction, values)), discount
        )

    def assert_close(self, vector, truth, error):
        found = self.space.get(vector).tolist()
        assert all(abs(Fraction(one) - other) <= error for one, other in zip(found, truth, strict=True))


def test_a_backup_is_within_its_stated_rounding_and_leaves_the_values_alone(subject):
    backup, truth = subject.bellman.backup(subject.put(subject.values)), subject.backed_up(subject.values)
    error = subject.bellman.rounding.of(backup)
    subject.assert_close(backup.image, truth[subject.states], error)
    changes = [new - Fraction(old) for new, old in zip(truth, subject.values, strict=True)]
    assert backup.residual == pytest.approx((min(changes), max(changes)), rel=0, abs=error)
    assert backup.extent == pytest.approx((min(truth), max(truth)), rel=0, abs=error)
    assert (subject.space.get(backup.values) == subject.values[subject.states]).all()
    worths, chosen = subject.worths(subject.values), subject.space.get(backup.choice) + subject.pairs.start
    assert [worths[pair] for pair in chosen] == pytest.approx(truth[subject.states], rel=0, abs=2 * error)


def test_ties_go_to_the_first_pair(subject):
    rewards, model = subject.model.reward().per_pair, subject.model
    first = [model.pairs_of(s).start + rewards[model.pairs_of(s)].argmax() for s in range(model.n_states)]
    choice = subject.space.get(subject.bellman.backup(subject.space.zeros()).choice)
    assert (choice + subject.pairs.start).tolist() == first[subject.states]


def test_a_run_of_sweeps_describes_the_last(subject):
    images = [subject.values]
    for _ in range(4):
        images.append(np.array(subject.backed_up(images[-1]), float))
    start = subject.put(subject.values)
    sweep = subject.bellman.sweep(start, 4)
    for vector, truth in (start, images[0]), (sweep.values, images[3]), (sweep.image, images[4]):
        subject.assert_close(vector, truth[subject.states], 1e-13)
    subject.assert_close(subject.bellman.advance(start, 2), images[2][subject.states], 1e-13)
    assert sweep.residual == pytest.approx((min(images[4] - images[3]), max(images[4] - images[3])), abs=1e-13)


def test_expectations_are_those_of_each_pair(subject):
    truth = np.array(subject.worths(subject.values, 1), float) - subject.model.reward().per_pair
    subject.assert_close(subject.bellman.expect(subject.put(subject.values)), truth[subject.pairs], 1e-13)


def test_advantages_keep_their_digits_beside_huge_values(subject):
    """With rewards that all but cancel the discounting, one fused or reordered operation would lose them."""
    values, model = 1e12 + subject.values, subject.model
    rewards = np.full(model.n_pairs, 1e12 * (1 - DISCOUNT))
    changes = zip(subject.worths(values), model.reward().per_pair, model.dynamics.pair_state, strict=True)
    truth = [worth - Fraction(old) + Fraction(rewards[0]) - Fraction(values[state]) for worth, old, state in changes]
    bellman = subject.bellman.with_rewards(subject.space.put(rewards[subject.pairs]))
    error = bellman.advantage_rounding(1.1e12) + 2 * UNIT_ROUNDOFF * float(max(map(abs, truth)))
    assert error < 1e-12
    subject.assert_close(bellman.advantages(subject.put(values)), truth[subject.pairs], error)


def test_a_fixed_policy_takes_its_own_pairs(subject):
    last = subject.model.dynamics.first_pair[1:] - 1
    chain = subject.bellman.fix(subject.put(last - subject.pairs.start))
    truth = subject.backed_up(subject.values, [pairs[-1:] for pairs in subject.exact])
    subject.assert_close(chain.sweep(subject.put(subject.values)).image, truth[subject.states], 1e-13)
    subject.assert_close(chain.rewards, subject.model.reward().per_pair[last][subject.states], 0)


def test_a_value_that_is_no_number_makes_the_residual_infinite(subject):
    subject.values[-1] = np.nan
    assert subject.bellman.backup(subject.put(subject.values)).residual.high == np.inf
    assert np.isnan(subject.space.range(subject.put(subject.values)).high)


def test_the_space_looks_at_all_states(subject):
    space, one, other = subject.space, subject.values, np.cos(subject.values)
    assert space.size == len(one)
    assert space.range(subject.put(one)) == (one.min(), one.max())
    assert space.sum(subject.put(one)) == pytest.approx(one.sum())
    assert space.sum(subject.put(one) > 0) == (one > 0).sum()
    assert space.dot(subject.put(one), subject.put(other)) == pytest.approx(one @ other)
