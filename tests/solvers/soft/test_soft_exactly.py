"""Soft bounds hold, with no slack, against arithmetic with 100 digits."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from exact import pairs_of, random_model

import bellwright as bw
from bellwright.solvers.errors import best_effort
from bellwright.solvers.methods import AutoSettings

DISCOUNTS = [0, 0.5, 0.99, 0.9999, 1 - 1e-9, 1 - 1e-13]
WARMTHS = [1e-300, 1e-15, 1e-3, 1, 1e3, 1e15]  # temperatures, as a share of a typical reward
METHODS = ["auto", "policy_iteration", AutoSettings()]  # the last is what a large model gets


@pytest.fixture(autouse=True)
def hundred_digits():
    with localcontext(prec=100):
        yield


class Exact:
    """A model to maximise, in decimals."""

    def __init__(self, model, discount, temperature):
        self.sign = -1 if model.reward().is_cost else 1
        self.discount, self.temperature = Decimal(discount), Decimal(temperature)
        self.states = [
            [(self.sign * decimal(reward), {s: decimal(p) for s, p in row.items()}) for reward, row in pairs]
            for pairs in pairs_of(model)
        ]

    def q_values(self, values):
        return [
            [reward + self.discount * sum(p * values[s] for s, p in row.items()) for reward, row in pairs]
            for pairs in self.states
        ]

    def backup(self, values):
        """The image, and the log probabilities."""
        image, logs = [], []
        for q in self.q_values(values):
            gaps = [(one - max(q)) / self.temperature for one in q]
            log_sum = sum(gap.exp() for gap in gaps).ln()
            image.append(max(q) + self.temperature * log_sum)
            logs.append([gap - log_sum for gap in gaps])
        return image, logs

    def under(self, weights, values):
        """One step of a policy, with its entropy."""
        return [
            sum(w * (one - self.temperature * w.ln()) for w, one in zip(own, q, strict=True) if w)
            for own, q in zip(weights, self.q_values(values), strict=True)
        ]

    def evaluate(self, weights):
        n = len(self.states)
        rows = [[Decimal(i == j) for j in range(n)] + [b] for i, b in enumerate(self.under(weights, [0] * n))]
        for equation, own, pairs in zip(rows, weights, self.states, strict=True):
            for w, (_, row) in zip(own, pairs, strict=True):
                for s, p in row.items():
                    equation[s] -= self.discount * w * p
        for i in range(n):
            rows[i] = [entry / rows[i][i] for entry in rows[i]]
            for j in set(range(n)) - {i}:
                rows[j] = [a - rows[j][i] * b for a, b in zip(rows[j], rows[i], strict=True)]
        return [row[-1] for row in rows]

    def solve(self):
        values = [Decimal(0)] * len(self.states)
        for _ in range(200):
            image, logs = self.backup(values)
            if max(abs(a - b) for a, b in zip(image, values, strict=True)) <= max(map(abs, image)) / 10**80:
                return values
            values = self.evaluate([[log.exp() for log in own] for own in logs])
        raise AssertionError("Newton's method did not converge")

    def check(self, solution, values):
        noise = max(map(abs, values)) / 10**65  # of these decimals
        for lower, value, upper in zip(solution.lower, values, solution.upper, strict=True):
            assert Decimal(lower) - noise <= self.sign * value <= Decimal(upper) + noise


def decimal(fraction):
    return Decimal(fraction.numerator) / fraction.denominator


def weights_of(policy):
    weights = [[*map(Decimal, policy.per_pair[policy.model.pairs_of(state)])] for state in range(len(policy))]
    return [[w / sum(own) for w in own] for own in weights]


def case(seed):
    model, rng = random_model(seed), np.random.default_rng(seed)
    typical = float(np.median(np.abs(model.reward().per_pair))) or 1.0
    return model, max(WARMTHS[seed % 6] * typical, 1e-320), rng


@pytest.mark.parametrize("discount", DISCOUNTS)
def test_values_q_values_and_the_loss_of_the_policy_are_within_their_bounds(discount):
    for seed in range(36):
        model, temperature, _ = case(seed + 100 * DISCOUNTS.index(discount))
        exact, method = Exact(model, discount, temperature), METHODS[seed // 6 % 3]
        solution = bw.solve(model, bw.Discounted(discount), temperature=temperature, method=method, max_rounds=2000)
        values = exact.solve()
        exact.check(solution, values)
        q = [exact.sign * one for own in exact.q_values(values) for one in own]
        for right, found, error in zip(q, solution.q_values.per_pair, solution.q_values.error, strict=True):
            assert abs(right - Decimal(found)) <= Decimal(error) + max(map(abs, values)) / 10**65
        if model.has_choices:
            earned = exact.evaluate(weights_of(solution.policy))
            assert max(a - b for a, b in zip(values, earned, strict=True)) <= Decimal(solution.policy_loss)


@pytest.mark.parametrize("method", ["value_iteration", "modified_policy_iteration"])
def test_a_solve_that_is_cut_short_has_bounds_that_hold(method):
    for seed in range(18):
        model, temperature, _ = case(seed)
        exact = Exact(model, 0.99, temperature)
        options = {"temperature": temperature, "method": method, "max_rounds": 3}
        exact.check(best_effort(bw.solve, model, bw.Discounted(0.99), **options), exact.solve())


@pytest.mark.parametrize("discount", [0.9, 1 - 1e-9])
def test_a_given_policy_earns_its_entropy_within_the_bounds(discount):
    for seed in range(36):
        model, temperature, rng = case(seed)
        weights, states = rng.random(model.n_pairs) ** rng.choice([1, 40]), model.dynamics.pair_state
        policy = bw.Policy.from_weights(model, weights / np.bincount(states, weights)[states])
        exact = Exact(model, discount, temperature)
        solution = best_effort(bw.evaluate, model, bw.Discounted(discount), policy, temperature=temperature)
        exact.check(solution, exact.evaluate(weights_of(policy)))


@pytest.mark.parametrize("discount", [0.9, 1, 1.5])
def test_a_horizon_and_its_schedule_are_within_their_bounds(discount):
    for seed in range(24):
        model, temperature, rng = case(seed)
        last = rng.normal(size=model.n_states) * rng.choice([0, 1, 1e6])
        objective, exact = bw.Horizon(8, discount, last), Exact(model, discount, temperature)
        solution = bw.solve(model, objective, temperature=temperature, trace=seed % 5 == 0)
        best = earned = [exact.sign * Decimal(value) for value in last]
        for policy in reversed(solution.policy.steps):
            best, earned = exact.backup(best)[0], exact.under(weights_of(policy), earned)
        exact.check(solution, best)
        exact.check(solution, earned)
        exact.check(bw.evaluate(model, objective, solution.policy, temperature=temperature), earned)


@pytest.mark.parametrize("discount", [0.9, 1 - 1e-12])
@pytest.mark.parametrize("temperature", [1e-4, 1])
def test_log_probabilities_keep_their_digits_in_the_far_tails_and_beside_huge_values(discount, temperature):
    rng = np.random.default_rng(0)
    model = bw.from_arrays(rng.dirichlet(np.ones(4), (4, 3)), rng.normal(size=(4, 3)) * [1, 1, 1000])
    exact = Exact(model, discount, temperature)
    right = np.array(exact.backup(exact.solve())[1], float)
    found = bw.solve(model, bw.Discounted(discount), temperature=temperature).log_choice_probabilities
    assert right.min() < -746
    np.testing.assert_allclose(found, right, rtol=1e-7, atol=1e-98)
