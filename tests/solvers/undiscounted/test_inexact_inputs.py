"""A reduction that rounds hands on a process with an `InputError`. The bounds must hold for the exact one."""

from dataclasses import replace
from functools import partial
from itertools import product

import long_run
import numpy as np
import pytest
from exact import assert_between, chain_of, however_far, pairs_of
from long_run import cyclic_model

import bellwright as bw
from bellwright.certify import InputError
from bellwright.solvers.api import follow, problem_for, solution_of
from bellwright.solvers.process import process_of


def solve_with(error, model, objective, policy=None, **options):
    problem = problem_for(model, objective, lambda *given: replace(process_of(*given), error=error), **options)
    if policy is not None:
        follow(problem, policy)
    return however_far(solution_of, problem)


def misread(model, seed):
    """The model with errors far above the tolerance, some of which make a reward 0, and the bounds on those."""
    rng, dynamics, rewards = np.random.default_rng([seed, 2]), model.dynamics, model.reward().per_pair
    share = rng.choice([0, 1e-4])
    rows = dynamics.pair_rows().matrix(model.n_states).toarray()
    rows *= 1 + share / 2.1 * rng.choice([-1, 1], rows.shape)
    stored = rewards * rng.choice([1, 1 - 1e-3, 1 + 1e-3, 0], len(rewards), p=[0.3, 0.3, 0.3, 0.1])
    misread = bw.from_pairs(rows / rows.sum(1, keepdims=True), stored, dynamics.pair_state, model.pair_action)
    return misread, InputError.of_pairs(share + 1e-15, 1.001 * np.abs(stored - rewards))


def cases(minimize):
    yield bw.Total(minimize=minimize), long_run.total
    yield bw.Average(minimize=minimize), long_run.gain
    yield bw.Until(0, minimize=minimize), partial(long_run.until, target={0})
    yield bw.Reach(0, minimize=minimize), partial(long_run.reach_probability, target={0})


@pytest.mark.parametrize("minimize", [False, True])
@pytest.mark.parametrize("case", range(4), ids=["Total", "Average", "Until", "Reach"])
def test_the_best_values_and_the_policys_own_lie_within_the_bounds(case, minimize):
    (objective, value_of), closed = list(cases(minimize))[case], 0
    for seed in range(50):
        model = cyclic_model(seed, signs=[(1,), (-1,), (-1, 1)][seed % 3])
        stored, error = misread(model, seed)
        try:
            solution = solve_with(error, stored, objective)
        except bw.ModelError:  # some cycle gains or may cancel
            continue
        columns = zip(*map(value_of, product(*pairs_of(model))), strict=True)
        assert_between(solution.lower, [(min if minimize else max)(column) for column in columns], solution.upper)
        if solution.policy_loss < np.inf:
            chain = chain_of(bw.Policy(model, solution.policy.choice))
            assert_between(solution.lower, value_of(chain), solution.upper)
            if isinstance(objective, bw.Average):
                assert_between(solution.bias_bounds[0], long_run.bias(chain), solution.bias_bounds[1])
            closed += 1
    assert closed > 30


@pytest.mark.parametrize("is_stochastic", [False, True])
def test_a_policy_keeps_the_errors_of_the_pairs_that_it_takes(is_stochastic):
    evaluated = 0
    for seed in range(30):
        model = cyclic_model(seed, signs=(1,))
        stored, error = misread(model, seed)
        own, given = (
            bw.Policy.uniform(m) if is_stochastic else bw.Policy.of(m, [0] * m.n_states) for m in (model, stored)
        )
        for objective, value_of in cases(minimize=False):
            try:
                solution = solve_with(error, stored, objective, given)
            except bw.ModelError:
                continue
            assert_between(solution.lower, value_of(chain_of(own)), solution.upper)
            evaluated += 1
    assert evaluated > 100


@pytest.mark.parametrize("objective", [bw.Total(), bw.Until(1), bw.Discounted(1 - 2**-20), bw.Horizon(2**10)], ids=repr)
def test_the_error_of_a_reward_that_is_stored_as_0_counts_in_every_step(objective):
    model = bw.from_pairs([[1 - 2**-20, 2**-20], [0, 1], [0, 1]], [0, 0, 0], [0, 0, 1], [0, 1, 0])
    solution = solve_with(InputError.of_pairs(0.0, np.array([1e-9, 0, 0])), model, objective)
    exact = bw.solve(
        bw.from_pairs([[1 - 2**-20, 2**-20], [0, 1], [0, 1]], [1e-9, 0, 0], [0, 0, 1], [0, 1, 0]), objective
    )
    assert exact.values[0] > 1e-6
    assert solution.lower[0] <= 0 < exact.lower[0] <= solution.upper[0] < 3 * exact.upper[0]
