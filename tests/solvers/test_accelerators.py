"""Each accelerator of the default method, forced on against exact arithmetic, and broken to show its fallback."""

from dataclasses import replace

import exact
import numpy as np
import pytest
from more_workloads import MORE_FAMILIES, shuffled
from scipy import sparse
from scipy.sparse.linalg import spsolve
from workloads import FAMILIES

import bellwright as bw
from bellwright.linear import core, multilevel, preconditioners
from bellwright.model import sharing
from bellwright.operators.cpu import CpuBellman, screening, worklist
from bellwright.runtime import threads
from bellwright.solvers.methods import automatic, evaluation, ladder, ordered, pace


def only(name):
    """Make this the one rung of the ladder above plain Krylov steps, and those hopeless."""
    return [
        (evaluation, "SLOW_CONTRACTION", 0),
        (ladder, "SWEEPS", 1),
        (ladder, "STEPS_PER_DIGIT", {ladder.PROBE: 0}),
        (ladder, "rungs_for", lambda chain: [ladder.PROBE, name]),
        (multilevel, "COARSEST_STATES", 2),
        (ordered.OrderedSweeps, "would_settle", False),
    ]


FORCED = {
    "modified policy iteration": [(threads, "WORK_PER_THREAD", 1), (threads, "_chosen", 3)],
    "value iteration": [(automatic, "COPIED_ENTRIES", 0)],
    "BiCGStab": [(evaluation, "SLOW_CONTRACTION", 0)],
    "runs of sweeps": only("runs of sweeps"),
    "incomplete factors": only("incomplete factors"),
    "multilevel": only("multilevel"),
    "elimination": only("elimination"),
    "ordered Gauss-Seidel": [(pace, "IDLE_ROUNDS", 0)],
    "local backups": [(pace.Pace, "is_creeping", True), (worklist, "UPDATED_SHARE", 5)],
    "entered states first": [(evaluation, "CORE_STATES", 0), (core, "CORE_SHARE", 0.9)],
}
SHARING = [(sharing, "SHARED_ENTRIES", 0), (sharing, "SHARED_ROW_LENGTH", 0), (sharing, "_sample_has_twins", bool)]
SCREENING = [(screening, "SCREENED_ENTRIES", 0), (screening, "SKIPPED_ENTRIES", 0), (screening, "SCATTER_COST", -1e9)]


@pytest.fixture
def force(monkeypatch):
    def force(settings):
        for setting in [(automatic, "DENSE_STATES", 0), *settings]:
            monkeypatch.setattr(*setting)

    return force


def solved_exactly():
    for seed in range(60):
        model, discount = exact.random_model(seed, 6, 2), exact.DISCOUNTS[seed % len(exact.DISCOUNTS)]
        truth = exact.best_values(model, discount)
        exact.assert_proven(exact.however_far(bw.solve, model, bw.Discounted(discount), max_rounds=2), truth)
        solution = bw.solve(model, bw.Discounted(discount))
        exact.assert_proven(solution, truth)
        yield solution


@pytest.mark.parametrize("name", FORCED)
def test_bounds_hold_with_an_accelerator_forced_on(name, force):
    force(FORCED[name])
    assert sum(name in solution.method for solution in solved_exactly()) >= 5


def test_bounds_hold_without_chance(force):
    force([])
    for seed, discount in enumerate(exact.DISCOUNTS * 2):
        rng = np.random.default_rng(seed)
        model = bw.from_arrays(np.eye(6)[rng.integers(6, size=(6, 2))], rng.normal(size=(6, 2)))
        solution = bw.solve(model, bw.Discounted(discount))
        exact.assert_proven(solution, exact.best_values(model, discount))
        assert "path doubling" in solution.method or solution.rounds == 1
        assert solution.rounds < 12


def test_bounds_hold_with_shared_rows(force):
    force(SHARING)
    assert sum(solution.model.dynamics.shared_row is not None for solution in solved_exactly()) >= 3


def test_a_random_policy_over_shared_rows_is_evaluated_within_its_bounds(force):
    force(SHARING)
    models = [model for model in map(exact.random_model, range(200)) if model.dynamics.shared_row is not None]
    assert len(models) >= 10
    for model in models:
        policy = bw.Policy.uniform(model)
        solution = bw.evaluate(model, bw.Discounted(0.99), policy)
        exact.assert_between(solution.lower, exact.chain_values(exact.chain_of(policy), 0.99), solution.upper)


def test_bounds_hold_with_screening(force):
    force(SCREENING)
    assert len(list(solved_exactly())) == 60


def test_screening_changes_no_bit_of_a_sweep(force):
    w, rng = FAMILIES["garnet"](0.002), np.random.default_rng(0)
    dynamics, rewards = model_of(w).dynamics, np.round(w.rewards, 1)
    plain = CpuBellman(dynamics, rewards, 0.9)
    force(SCREENING)
    screened, values = CpuBellman(dynamics, rewards, 0.9), np.zeros(dynamics.n_states)
    for step in range(40):
        one, other = plain.backup(values), screened.backup(values)
        assert np.array_equal(one.image, other.image)
        assert np.array_equal(one.choice, other.choice)
        values = one.image + (rng.normal(size=len(values)) if step % 10 == 9 else 0)
    assert screened._screen._rise != 0  # a full sweep would have reset it


def model_of(w):
    return bw.from_pairs(w.transitions, w.rewards, w.state, w.action)


def assert_optimal(solution, w):
    """By SciPy: the policy's own values lie in the bounds, and no action improves on them."""
    choice = solution.policy.choice
    system = sparse.eye(len(choice), format="csc") - w.discount * w.transitions[choice].tocsc()
    values = spsolve(system, w.rewards[choice])
    noise = 1e-12 * np.abs(values).max() / (1 - w.discount) ** 0.5
    assert (solution.lower - noise <= values).all()
    assert (values <= solution.upper + noise).all()
    assert (w.rewards + w.discount * (w.transitions @ values) - values[w.state]).max() <= solution.gap + noise


@pytest.mark.parametrize("name", [*FAMILIES, *MORE_FAMILIES])
def test_each_family_is_solved_however_it_is_numbered_and_discounted(name):
    workload = (FAMILIES | MORE_FAMILIES)[name](0.02, seed=3)
    for w in (workload, shuffled(workload), replace(workload, discount=0.97)):
        assert_optimal(bw.solve(model_of(w), bw.Discounted(w.discount), tol=1e-6), w)


def nonsense(self, *args):
    return np.random.default_rng(0).normal(size=len(args[0].image))


BROKEN = {
    "Krylov steps break down": [(evaluation, "bicgstab", lambda *args: iter(()))],
    "no preconditioner can be had": [(preconditioners.Preconditioners, "make", lambda *args: None)],
    "preconditioners give NaN": [(preconditioners.Preconditioners, "make", lambda *args: lambda r: r * np.nan)],
    "ordered sweeps give nonsense": [
        (ordered.OrderedSweeps, "would_settle", True),
        (ordered.OrderedSweeps, "settle", nonsense),
    ],
    "local backups give nonsense": [(pace, "CREEPING_SHARE", 1), (ordered.OrderedSweeps, "follow", nonsense)],
    "the entered states' values are wrong": [
        (evaluation, "CORE_STATES", 0),
        (evaluation, "core_of", lambda chain: (np.arange(chain.space.size), chain.with_rewards(0 * chain.rewards))),
        (evaluation.Evaluator, "exactly", lambda self, chain, values: values),
    ],
}


@pytest.mark.parametrize("fault", BROKEN)
def test_plain_sweeps_finish_the_job_when(fault, force):
    force(BROKEN[fault])
    w = FAMILIES["queues"](0.01)
    assert_optimal(bw.solve(model_of(w), bw.Discounted(w.discount), max_rounds=2000), w)


def test_a_wrong_answer_for_a_small_model_is_put_right(monkeypatch):
    monkeypatch.setattr(automatic, "solve_small", lambda bellman, choice: np.arange(bellman.space.size, dtype=float))
    w = FAMILIES["queues"](0.001)
    assert_optimal(bw.solve(model_of(w), bw.Discounted(w.discount)), w)
