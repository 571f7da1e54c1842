"""The methods on operators that have no row for each pair, and within limits."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from workloads import FAMILIES

import bellwright as bw
from bellwright.linear import highs
from bellwright.operators import Backup, Operator
from bellwright.operators.cpu import CpuBellman
from bellwright.solvers import methods


class Opaque(Operator):
    """A maximum, soft if it has a temperature, that shows nothing but backups and chains."""

    reward_range = smallest_reward = rounding = None

    def __init__(self, temperature=0.0, cost=1):
        rng = np.random.default_rng(0)
        self.P, self.R = rng.dirichlet(np.full(200, 0.005), (200, 4)), rng.normal(size=(200, 4))
        self.temperature, self.discount, self.backups = temperature, 0.99, 0
        self.plain = CpuBellman(bw.from_arrays(self.P, axes="state,action,next").dynamics, self.R.ravel(), 0.99)
        self.space, self.rounding, self.entries = self.plain.space, self.plain.rounding, cost * self.plain.entries

    def q(self, values):
        return self.R + self.discount * self.P @ values

    def backup(self, values):
        self.backups += 1
        q, t = self.q(values), self.temperature
        image = t * logsumexp(q / t, axis=1) if t else q.max(axis=1)
        choice = (4 * np.arange(200) + (0 if t else q.argmax(axis=1))).astype(np.int32)
        return Backup(values, image, self.space.range(image - values), self.space.range(image), choice)

    def linearize(self, values, choice):
        if not self.temperature:
            return self.plain.fix(choice)
        q = self.q(values) / self.temperature
        weights, logs = softmax(q, axis=1), q - logsumexp(q, axis=1, keepdims=True)
        dynamics = bw.from_arrays(np.einsum("sa,san->sn", weights, self.P)).dynamics
        return CpuBellman(dynamics, (weights * (self.R - self.temperature * logs)).sum(axis=1), self.discount)


def rounds_to_solve(method, operator):
    proposals = method(operator, methods.Start(None, None, methods.Techniques()))
    proposal, rounds = next(proposals), 1
    while proposal.backup.residual.span > 1e-9 and rounds < 100:
        proposal, rounds = proposals.send(1e-9), rounds + 1
    return rounds


@pytest.mark.parametrize("name", ["auto", "policy_iteration"])
def test_a_soft_maximum_is_linearised_anew_although_its_choices_stay(name):
    assert rounds_to_solve(methods.named(name), Opaque(temperature=0.5)) <= 10


def test_costly_backups_are_no_more_than_exact_policy_iteration_needs():
    costly, exact = Opaque(cost=10_000), Opaque()
    rounds_to_solve(methods.auto, costly)
    rounds_to_solve(methods.named("policy_iteration"), exact)
    assert costly.backups <= exact.backups + 1


def queues():
    w = FAMILIES["queues"](0.003)
    return bw.from_pairs(w.transitions, w.rewards, w.state, w.action), bw.Discounted(w.discount)


def test_a_long_linear_program_is_solved_in_its_own_process_with_progress(monkeypatch):
    monkeypatch.setattr(highs, "LONG_PROGRAM", 0)
    seen = []
    solution = bw.solve(*queues(), method="linear_program", progress=seen.append)
    assert "failed" not in solution.method
    assert len(seen) > solution.rounds
    np.testing.assert_allclose(solution.values, bw.solve(*queues()).values, rtol=1e-5)


def test_a_time_limit_ends_highs(monkeypatch):
    monkeypatch.setattr(highs, "LONG_PROGRAM", 0)
    monkeypatch.setattr(highs, "WORKER", "import time; time.sleep(600)")
    with pytest.raises(bw.ConvergenceError, match="time_limit"):
        bw.solve(*queues(), method="linear_program", time_limit=0.3)
