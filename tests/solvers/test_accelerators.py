"""Each accelerator of the default method, forced on against exact arithmetic, and broken to show its fallback."""

from dataclasses import replace
from functools import partial

import exact
import numpy as np
import pytest
from banded_workloads import BANDED
from more_workloads import MORE_FAMILIES, shuffled
from scipy import sparse
from scipy.sparse.linalg import spsolve
from workloads import FAMILIES, Workload, _all_pairs, _rows

import bellwright as bw
from bellwright.linear import diagonals, krylov, preconditioners, solver
from bellwright.model import sharing
from bellwright.operators.cpu import CpuBellman, action_elimination
from bellwright.runtime import threads
from bellwright.solvers.driver import Proposal
from bellwright.solvers.methods import AutoSettings

ITERATING = AutoSettings().without("policy iteration", "banded elimination")
STAGES = [stage.name for stage in ITERATING.chain.stages]


def always(_):
    return True


def forced(name, **fields):
    """Settings in which this accelerator is taken up at once, and nothing takes its place."""
    if name == "policy iteration":
        return AutoSettings().changing(name, **fields)
    settings = AutoSettings().without("policy iteration") if name == "banded elimination" else ITERATING
    settings = settings.changing(name, applies=always, setup=0, **fields)
    if name == STAGES[0]:
        return settings
    if name not in (*STAGES, "topological Gauss-Seidel"):
        return settings.changing(STAGES[0], setup=0)
    hopeless = {"applies": always, "setup": 0, "run": lambda *args: lambda residual: 0 * residual}
    return settings.without(*{"topological Gauss-Seidel", *STAGES[1:-1]} - {name}).changing(STAGES[0], **hopeless)


NAMES = [accelerator.name for accelerator in AutoSettings().accelerators]
FORCED = {name: forced(name) for name in NAMES if name != "pointer jumping"} | {
    "multigrid": forced("multigrid", run=partial(preconditioners.multigrid, coarsest=2)),
    "entered states first": forced("entered states first", run=partial(solver.by_entered_states, most=0.9)),
}
SHARING = [(sharing, "SHARED_ENTRIES", 0), (sharing, "SHARED_ROW_LENGTH", 0), (sharing, "_sample_has_twins", bool)]
ELIMINATING = [
    (action_elimination, "LEAST_ENTRIES", 0),
    (action_elimination, "SKIPPED_ENTRIES", 0),
    (action_elimination, "SCATTER_COST", -1e9),
]


@pytest.fixture
def force(monkeypatch):
    def force(settings):
        for setting in settings:
            monkeypatch.setattr(*setting)

    return force


def solved_exactly(method=ITERATING):
    for seed in range(60):
        model, discount = exact.random_model(seed, 6, 2), exact.DISCOUNTS[seed % len(exact.DISCOUNTS)]
        truth = exact.best_values(model, discount)
        exact.assert_proven(
            exact.however_far(bw.solve, model, bw.Discounted(discount), method=method, max_rounds=2), truth
        )
        solution = bw.solve(model, bw.Discounted(discount), method=method)
        exact.assert_proven(solution, truth)
        yield solution


@pytest.mark.parametrize("name", FORCED)
def test_bounds_hold_with_an_accelerator_forced_on(name, force):
    force([(diagonals, "LEAST_FILL", 0)])
    assert sum(name in solution.method for solution in solved_exactly(FORCED[name])) >= 5


def test_bounds_hold_on_several_threads(force):
    force([(threads, "WORK_PER_THREAD", 1), (threads, "_chosen", 3)])
    assert sum("modified policy iteration" in solution.method for solution in solved_exactly()) >= 5


def test_bounds_hold_without_chance():
    for seed, discount in enumerate(exact.DISCOUNTS * 2):
        rng = np.random.default_rng(seed)
        model = bw.from_arrays(np.eye(6)[rng.integers(6, size=(6, 2))], rng.normal(size=(6, 2)))
        solution = bw.solve(model, bw.Discounted(discount), method=ITERATING)
        exact.assert_proven(solution, exact.best_values(model, discount))
        assert "pointer jumping" in solution.method or solution.rounds == 1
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
        solution = bw.evaluate(model, bw.Discounted(0.99), policy, method=ITERATING)
        exact.assert_between(solution.lower, exact.chain_values(exact.chain_of(policy), 0.99), solution.upper)


def test_bounds_hold_with_action_elimination(force):
    force(ELIMINATING)
    assert len(list(solved_exactly())) == 60


def test_action_elimination_changes_no_bit_of_a_sweep(force):
    w, rng = FAMILIES["garnet"](0.002), np.random.default_rng(0)
    dynamics, rewards = model_of(w).dynamics, np.round(w.rewards, 1)
    plain = CpuBellman(dynamics, rewards, 0.9)
    force(ELIMINATING)
    skipping, values = CpuBellman(dynamics, rewards, 0.9), np.zeros(dynamics.n_states)
    for step in range(40):
        one, other = plain.backup(values), skipping.backup(values)
        assert np.array_equal(one.image, other.image)
        assert np.array_equal(one.choice, other.choice)
        values = one.image + (rng.normal(size=len(values)) if step % 10 == 9 else 0)
    assert skipping._elimination._rise != 0  # a full sweep would have reset it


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


@pytest.mark.parametrize("name", [*FAMILIES, *MORE_FAMILIES, *BANDED])
def test_each_family_is_solved_however_it_is_numbered_and_discounted(name):
    workload = (FAMILIES | MORE_FAMILIES | BANDED)[name](0.02, seed=3)
    for w in (workload, shuffled(workload), replace(workload, discount=0.97)):
        assert_optimal(bw.solve(model_of(w), bw.Discounted(w.discount), tol=1e-6), w)


def noise(size):
    return np.random.default_rng(0).normal(size=size)


def wrong_opening(operator, start):
    yield Proposal(operator.backup(noise(operator.space.size)))
    return start._replace(values=noise(operator.space.size))


def wrong_values(ordered, backup, *args):
    return noise(len(backup.image))


def wrong_search(bellman):
    return lambda values, choice: bellman.backup(noise(len(values)))


def wrong_sweep(solver, chain, values, goal):
    return chain.with_rewards(1.01 * chain.rewards).sweep(values, 50)


FAULTS = {
    **{one.name: [wrong_opening] for one in AutoSettings().openings},
    **{one.name: [wrong_values] for one in (*ITERATING.pushes, *ITERATING.bypasses)},
    **{one.name: [wrong_search] for one in ITERATING.searches},
    **{name: [lambda *args: lambda r: r * np.nan, lambda *args: lambda r: noise(len(r))] for name in STAGES},
}


@pytest.mark.parametrize("name", FAULTS)
def test_the_job_is_finished_although_an_accelerator_gives_nonsense(name):
    w = FAMILIES["queues"](0.001 if name == "policy iteration" else 0.01)
    for fault in FAULTS[name]:
        solution = bw.solve(model_of(w), bw.Discounted(w.discount), method=forced(name, run=fault), max_rounds=2000)
        assert name in solution.method
        assert_optimal(solution, w)


@pytest.mark.parametrize("name", [one.name for one in AutoSettings().chain.shortcuts])
def test_bounds_hold_although_a_shortcut_is_one_percent_off(name):
    for seed in range(10):
        model, method = exact.random_model(seed, 6, 2), forced(name, run=wrong_sweep)
        solution = exact.however_far(bw.solve, model, bw.Discounted(0.9), method=method, max_rounds=20)
        exact.assert_proven(solution, exact.best_values(model, 0.9))


@pytest.mark.parametrize("fault", ["Krylov steps break down", "no preconditioner can be had"])
def test_plain_sweeps_finish_the_job_when(fault, monkeypatch):
    w, method = FAMILIES["queues"](0.01), ITERATING
    if fault == "Krylov steps break down":
        monkeypatch.setattr(krylov, "bicgstab", lambda *args: iter(()))
    else:
        for name in STAGES[1:]:
            method = method.changing(name, run=lambda *args: None)
    assert_optimal(bw.solve(model_of(w), bw.Discounted(w.discount), method=method, max_rounds=2000), w)


def test_a_search_finds_both_peaks_of_a_fixed_cost():
    w = BANDED["warehouse"](0.3)
    solution = bw.solve(model_of(w), bw.Discounted(w.discount), tol=1e-6)
    assert_optimal(solution, w)
    assert solution.rounds <= 3


def ring_with_a_prize(size=4000):
    state, action = _all_pairs(size, 2)
    moves = _rows((state[:, None] + np.outer(2 * action - 1, [1, -1])) % size, np.array([0.9, 0.1]), size)
    return Workload(moves, (state == 5) - 0.001 * action, state, action, 0.9999)


@pytest.mark.parametrize(
    ("name", "family"),
    [("sweeps both ways", partial(BANDED["workforce"], 0.3)), ("Gauss-Seidel between policies", ring_with_a_prize)],
)
def test_a_slow_front_of_changes_takes_twice_the_rounds_without(name, family):
    w = family()
    solve = partial(bw.solve, model_of(w), bw.Discounted(w.discount), tol=1e-6)
    assert_optimal(pushed := solve(), w)
    with pytest.raises(bw.ConvergenceError):
        solve(method=AutoSettings().without(name), max_rounds=2 * pushed.rounds)


def test_a_search_among_nearby_actions_saves_backups_and_leaves_unordered_actions_alone():
    w = BANDED["fishery"](0.1)
    searched = bw.solve(model_of(w), bw.Discounted(w.discount), tol=1e-6)
    plain = bw.solve(model_of(w), bw.Discounted(w.discount), tol=1e-6, method=AutoSettings().without("nearby actions"))
    assert_optimal(searched, w)
    assert searched.rounds < plain.rounds
    w = FAMILIES["dense"](0.05)
    assert "nearby actions" not in bw.solve(model_of(w), bw.Discounted(w.discount), tol=1e-6).method
