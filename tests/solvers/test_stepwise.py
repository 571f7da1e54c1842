import pickle
from fractions import Fraction

import numpy as np
import pytest
from stepwise import COUNTINGS, exact_values, model_of, random_step, sick_sicker

import bellwright as bw
from bellwright.model.counting import counting_weights

ACTIONS = ["a", "b", "c"]


def assert_holds(solution, exact):
    size = max(map(abs, exact))
    for lower, value, upper in zip(solution.lower, exact, solution.upper, strict=True):
        assert Fraction(lower) <= value <= Fraction(upper)
        assert upper - lower <= 1e-9 * size + 1e-290


def random_case(seed):
    rng = np.random.default_rng(seed)
    steps, n_states, counting = int(rng.integers(1, 8)), int(rng.integers(1, 5)), COUNTINGS[seed % 4]
    actions = ACTIONS if seed % 3 else ACTIONS[:1]
    is_stationary = seed % 5 == 0
    models = [model_of(random_step(rng, n_states, actions)) for _ in range(1 if is_stationary else steps + seed % 2)]
    table = 1.2 * rng.random([(1, 1), (steps, 1), (1, n_states), (steps, n_states)][seed // 4 % 4])
    given = [table[0, 0], table[:, 0].tolist(), dict(enumerate(table[0])), table][seed // 4 % 4]
    last, minimize = rng.normal(size=n_states), bool(rng.integers(2))
    objective = bw.Horizon(steps, given, last, counting=counting, minimize=minimize)
    model, models = (models[0], models * steps) if is_stationary else (bw.by_step(models), models)
    oracle = models, steps, np.broadcast_to(table, (steps, n_states)), counting, last
    return model, objective, oracle


@pytest.mark.parametrize("seed", range(80))
def test_bounds_hold_the_exact_values(seed):
    model, objective, oracle = random_case(seed)
    exact = exact_values(*oracle, best=min if objective.minimize else max)
    for trace in False, True:  # all steps in one call, and one by one
        best = bw.solve(model, objective, trace=trace)
        assert_holds(best, exact)
        own = exact_values(*oracle, lambda time, state, best=best: best.policy.at(time).probabilities(state))
        assert_holds(bw.evaluate(model, objective, best.policy, trace=trace), own)
        assert max(abs(ours - value) for ours, value in zip(own, exact, strict=True)) <= best.policy_loss
    q = best.q_values
    for pair, value in zip(best.policy.choice, exact, strict=True):
        assert abs(Fraction(q.per_pair[pair]) - value) <= Fraction(q.error[pair]) + Fraction(best.policy_loss)

    rules = [bw.Policy.uniform(model.at(time)) for time in range(objective.n_decisions)]
    random = bw.evaluate(model, objective, bw.Schedule.from_steps(model, rules))
    assert_holds(random, exact_values(*oracle, lambda time, state: rules[time].probabilities(state)))


def test_the_weights_are_the_textbook_ones():
    def weights(counting, steps):
        return list(24 * np.add(*counting_weights(counting, steps)))

    assert weights("start", 3) == [24, 24, 24, 0]
    assert weights("end", 3) == [0, 24, 24, 24]
    assert weights("trapezoid", 3) == [12, 24, 24, 12]
    assert weights("simpson", 0) == [0]
    assert weights("simpson", 1) == [12, 12]
    assert weights("simpson", 4) == pytest.approx([8, 32, 16, 32, 8])
    assert weights("simpson", 5) == pytest.approx([8, 32, 17, 27, 27, 9])


@pytest.mark.parametrize(("strategy", "cost", "qalys"), [("SoC", 152_282, 21.03), ("AB", 380_378, 23.46)])
def test_simpsons_rule_gives_the_published_sick_sicker_totals(strategy, cost, qalys):
    matrix, costs, utilities = sick_sicker(strategy)
    model = bw.from_arrays(matrix, {"qaly": utilities}, costs={"cost": costs}, start=0)
    totals = [
        bw.evaluate(model, bw.Horizon(75, 1 / 1.03, reward=name, counting="simpson")) for name in ("cost", "qaly")
    ]
    assert (round(totals[0].start_value), round(totals[1].start_value, 2)) == (cost, qalys)


@pytest.mark.parametrize("counting", COUNTINGS)
def test_a_policy_is_worth_what_the_process_that_it_leaves_is(plant, counting):
    policy, objective = bw.solve(plant, bw.Discounted(0.99)).policy, bw.Horizon(9, 0.9, counting=counting)
    expected = bw.evaluate(plant.under(policy), objective).values
    assert bw.evaluate(plant, objective, dict(policy)).values == pytest.approx(expected, rel=1e-13)
    assert bw.evaluate(bw.by_step([plant] * 9).under(policy), objective).values == pytest.approx(expected, rel=1e-13)


def test_one_large_discount_does_not_widen_the_bounds_of_all_steps():
    model = bw.from_arrays([[0.5, 0.5], [0.5, 0.5]], [-1, 3])
    solution = bw.evaluate(model, bw.Horizon(200, [1] * 100 + [2] + [1] * 99))
    assert_holds(solution, [-1 + 100 + 2 * 99, 3 + 100 + 2 * 99])


def test_a_long_horizon_is_counted_in_several_calls():
    model = bw.from_arrays([[0.5, 0.5], [0.5, 0.5]], [0, 2])
    assert bw.evaluate(model, bw.Horizon(12_001, counting="simpson")).values == pytest.approx(
        12_001 + np.array([-1, 1]) / 3
    )


@pytest.mark.parametrize("seed", range(6))
def test_reaching_within_some_steps_follows_each_steps_own_model(seed):
    rng = np.random.default_rng(seed)
    steps = [random_step(rng, 4, ACTIONS, scale=0) for _ in range(5)]
    ended = [step | {state: {"a": (0.0, np.eye(4)[state])} for state in (2, 3)} for step in steps]
    exact = exact_values([*map(model_of, ended)], 5, np.ones((5, 4)), "start", [0, 0, 0, 1], best=(max, min)[seed % 2])
    objective = bw.Reach(3, avoid=2, within=5, minimize=bool(seed % 2))
    for trace in False, True:
        assert_holds(bw.solve(bw.by_step(map(model_of, steps)), objective, trace=trace), exact)


def test_a_policy_that_a_later_step_does_not_offer_is_refused_with_the_step():
    young, old = (
        bw.from_arrays({name: [[1]] for name in names}, [[1, 2]]) for names in (["work", "rest"], ["rest", "ail"])
    )
    model = bw.by_step([young, young, old])
    assert bw.evaluate(model, bw.Horizon(3), {0: "rest"}).values == pytest.approx([5])
    with pytest.raises(bw.ModelError, match=r"at step 2, .*'work'"):
        bw.evaluate(model, bw.Horizon(3), {0: "work"})


def test_a_table_of_one_rule_is_read_for_each_step():
    young = bw.from_arrays({"rest": [[1]]}, [[1]])
    model = bw.by_step([young, bw.from_arrays({"rest": [[1]], "retire": [[1]]}, [[1, 2]])])
    policy = bw.read_policy({"state": [0], "action": ["retire"]}, model)
    assert [rule[0] for rule in policy.steps] == ["rest", "retire"]
    assert bw.evaluate(model, bw.Horizon(1), policy).values == pytest.approx([1])


def test_a_solve_that_is_cut_short_still_has_a_schedule():
    rng = np.random.default_rng(0)
    model = bw.by_step([model_of(random_step(rng, 3, actions)) for actions in (["a"], ACTIONS, ACTIONS, ACTIONS)])
    with pytest.raises(bw.ConvergenceError) as caught:
        bw.solve(model, bw.Horizon(4), max_rounds=2)
    assert list(caught.value.solution.policy.values()) == ["a"] * 3
    assert np.isinf(caught.value.solution.gap)


@pytest.mark.parametrize("seed", [1, 2, 5, 7, 8, 10, 13, 14, 19])
def test_a_solution_is_saved_and_read_again(seed, tmp_path):
    model, objective, _ = random_case(seed)
    best = bw.solve(model, objective)
    bw.write_solution(best, tmp_path / "best.json")
    for again in bw.read_solution(tmp_path / "best.json", model), pickle.loads(pickle.dumps(best)):
        assert again.policy == best.policy
        assert np.array_equal(again.q_values.per_pair, best.q_values.per_pair)
        assert np.array_equal(bw.solve(again.model, again.objective).values, best.values)
    assert repr(again) == repr(best)


def test_a_saved_solution_belongs_to_all_steps(plant, tmp_path):
    cheaper = bw.by_step([plant, model := plant.starting_at("new")])
    bw.write_solution(bw.solve(cheaper, bw.Horizon(2)), tmp_path / "best.json")
    assert bw.read_solution(tmp_path / "best.json", bw.by_step([model, model])).objective.steps == 2
    rng = np.random.default_rng(0)
    one, other = (model_of(random_step(rng, 2, ["a"])) for _ in range(2))
    bw.write_solution(bw.solve(bw.by_step([one, one]), bw.Horizon(2)), tmp_path / "best.json")
    with pytest.raises(bw.ModelError, match="another model"):
        bw.read_solution(tmp_path / "best.json", bw.by_step([one, other]))


def test_a_checkpoint_belongs_to_its_counting(plant, tmp_path):
    objective, path = bw.Horizon(7, counting="simpson"), tmp_path / "run.npz"
    with pytest.raises(bw.ConvergenceError):
        bw.solve(plant, objective, checkpoint=path, max_rounds=3)
    with pytest.raises(bw.ModelError, match="counting=simpson"):
        bw.solve(plant, bw.Horizon(7), checkpoint=path)
    resumed, whole = bw.solve(plant, objective, checkpoint=path), bw.solve(plant, objective)
    assert resumed.policy == whole.policy
    assert resumed.values == pytest.approx(whole.values, rel=1e-14)


@pytest.mark.parametrize("options", [{"counting": "end"}, {"discount": [0.9, 0.8]}])
def test_what_knows_only_one_weight_for_all_steps_refuses_others(plant, options):
    objective = bw.Horizon(2, **options)
    for call in lambda: bw.worst_case(plant, objective, radius=0.01), lambda: bw.q_values(plant, objective, [0] * 4):
        with pytest.raises(bw.ModelError, match=r"counting|one discount"):
            call()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"counting": "half"}, "one of 'start', 'end', 'trapezoid', 'simpson'"),
        ({"discount": [0.9] * 4}, "one for each of 3 steps"),
        ({"discount": [0.9, 3, 0.9]}, "from 0 to 2"),
        ({"discount": [0.9, np.nan, 0.9]}, "from 0 to 2"),
        ({"discount": {"new": 0.9}}, "has no discount"),
        ({"discount": np.ones((3, 2))}, "2 columns, for 4 states"),
    ],
)
def test_faulty_weights_are_refused(plant, options, cause):
    with pytest.raises(bw.ModelError, match=cause):
        bw.solve(plant, bw.Horizon(3, **options))
