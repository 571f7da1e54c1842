import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest
from stepwise import model_of, random_step

import bellwright as bw
from bellwright.sources import by_step as source


def ageing(step, **options):
    dies = 0.1 * (step + 1)
    options = {"states": ["alive", "dead"], "terminal": "dead", "start": "alive"} | options
    return bw.from_arrays([[1 - dies, dies], [0, 1]], {"years": [1, 0]}, **options)


@pytest.fixture
def remade(monkeypatch):
    """Even the smallest steps are then made anew whenever they are needed."""
    monkeypatch.setattr(source, "KEPT_ENTRIES", 0)


def test_a_list_and_a_function_give_each_step_its_own_model():
    for model in bw.by_step(map(ageing, range(3))), bw.by_step(ageing, steps=3):
        assert bw.evaluate(model, bw.Horizon(3)).start_value == pytest.approx(1 + 0.9 + 0.9 * 0.8)
        assert bw.evaluate(model, bw.Horizon(2)).start_value == pytest.approx(1 + 0.9)
        assert bw.evaluate(model, bw.Reach("dead", within=3)).start_value == pytest.approx(1 - 0.9 * 0.8 * 0.7)
        assert bw.evaluate(model.starting_at("dead"), bw.Horizon(3)).start_bounds == (0, 0)
    assert repr(model) == "<Model: 3 steps on 2 states; years>"


def test_small_steps_are_made_before_a_loop_variable_can_change():
    models = [bw.by_step(lambda step: ageing(step + older), steps=2) for older in (0, 5)]  # noqa: B023
    deaths = [bw.evaluate(model, bw.Reach("dead", within=2)).start_value for model in models]
    assert deaths == pytest.approx([0.28, 0.88])


@pytest.mark.parametrize("counting", ["start", "simpson"])
def test_large_steps_are_held_two_at_a_time_and_made_once_for_a_solve(remade, counting):
    made, most = [], 0

    def build(step):
        nonlocal most
        gc.collect(0)
        model = bw.examples.garnet(1000, 3, 4, seed=step)
        made.append(weakref.ref(model.dynamics))
        most = max(most, sum(one() is not None for one in made))
        return model

    objective = bw.Horizon(8, counting=counting)
    best = bw.solve(bw.by_step(build, steps=8), objective)
    assert most <= 3
    assert len(made) == 9  # the first is also made to learn the states
    assert np.array_equal(best.values, bw.solve(bw.by_step([*map(build, range(8))]), objective).values)


def test_a_function_that_answers_differently_is_caught(remade):
    rng = np.random.default_rng(0)
    model = bw.by_step(lambda step: ageing(rng.random()), steps=3)
    with pytest.raises(bw.ModelError, match="another model for step 0"):
        bw.evaluate(model, bw.Horizon(3))


def test_a_choice_that_only_a_later_step_offers_counts_in_the_loss(remade):
    steps = [bw.from_arrays({"a": [[1]]}, [[0]]), bw.from_arrays({"a": [[1]], "b": [[1]]}, [[0, 5]])]
    assert bw.evaluate(bw.by_step(steps.__getitem__, steps=2), bw.Horizon(2), {0: "a"}).policy_loss == pytest.approx(5)


def test_a_terminal_state_may_come_to_life_only_where_all_steps_are_known(remade):
    steps = [ageing(0), bw.from_arrays([[1, 0], [1, 0]], {"years": [1, 2]}, states=["alive", "dead"])]
    assert bw.evaluate(bw.by_step(steps), bw.Horizon(2)).value("dead") == pytest.approx(2)
    with pytest.raises(bw.ModelError, match="'dead' is terminal at step 0, but not at step 1"):
        bw.evaluate(bw.by_step(steps.__getitem__, steps=2), bw.Horizon(2))


def test_states_in_another_order_are_matched_by_their_labels():
    swapped = bw.from_arrays([[1, 0], [0.2, 0.8]], {"years": [[0, 0], [0.5, 1.125]]}, states=["dead", "alive"])
    model = bw.by_step([ageing(0), swapped, swapped])
    assert bw.evaluate(model, bw.Horizon(3)).start_value == pytest.approx(1 + 0.9 + 0.9 * 0.8)


@pytest.mark.parametrize(
    ("later", "cause"),
    [
        (ageing(1, states=["alive", "gone"], terminal="gone"), "step 1 has the state 'gone'"),
        (ageing(1, costs={"care": [1, 0]}), "step 1 has the reward 'years' and the cost 'care', but step 0"),
        (ageing(1, sets={"well": ["alive"]}), "the set 'well' has other states at step 1"),
        (replace(ageing(1), discount=0.5), "list with the discount of each step"),
        (bw.by_step([ageing(1)]), "does not itself change"),
    ],
)
def test_steps_that_do_not_fit_together_are_refused(later, cause):
    with pytest.raises(bw.ModelError, match=cause):
        bw.by_step([ageing(0), later])


def test_faulty_arguments_are_refused():
    for arguments, cause in [((ageing,), "steps=75"), (([],), "one step at least"), (([ageing(0)], 2), "leave out")]:
        with pytest.raises(bw.ModelError, match=cause):
            bw.by_step(*arguments)
    for models in ageing(0), [np.eye(2)], "ages.csv":
        with pytest.raises(TypeError):
            bw.by_step(models)
    with pytest.raises(bw.ModelError, match="has 2 steps, and 3 are asked for"):
        bw.solve(bw.by_step(ageing, steps=2), bw.Horizon(3))


SHORT, FOR_EVER = bw.Horizon(2), bw.Discounted(0.9)
REFUSED = {
    "discounted": lambda model, path: bw.solve(model, FOR_EVER),
    "total": lambda model, path: bw.evaluate(model, bw.Total(), bw.Policy.uniform(model)),
    "average": lambda model, path: bw.solve(model, bw.Average()),
    "reach": lambda model, path: bw.solve(model, bw.Reach(0)),
    "until": lambda model, path: bw.solve(model, bw.Until(0)),
    "checkpoint": lambda model, path: bw.solve(model, SHORT, checkpoint=path / "run.npz"),
    "worst_case": lambda model, path: bw.worst_case(model, SHORT, radius=0.01),
    "q_values": lambda model, path: bw.q_values(model, SHORT, [0, 0]),
    "improve": lambda model, path: bw.improve(model, SHORT, [0, 0]),
    "backup_along": lambda model, path: bw.backup_along(model, FOR_EVER, [[0]]),
    "monte_carlo": lambda model, path: bw.monte_carlo(model, FOR_EVER, bw.Policy.uniform(model)),
    "q_learning": lambda model, path: bw.q_learning(model, FOR_EVER, steps=10),
    "to_gymnasium": lambda model, path: bw.to_gymnasium(model),
    "to_arrays": lambda model, path: model.to_arrays(),
    "with_rewards": lambda model, path: model.with_rewards([1, 2]),
    "other rewards": lambda model, path: replace(model, rewards={}),
    "distribution": lambda model, path: bw.distribution(model.under(bw.Policy.uniform(model)), 1),
    **{
        name: lambda model, path, name=name: getattr(bw, name)(model.under(bw.Policy.uniform(model)))
        for name in ("stationary", "long_run", "classes", "absorption", "visits", "return_times")
    },
    **{
        suffix: lambda model, path, suffix=suffix: bw.write(model, path / f"model{suffix}")
        for suffix in (".npz", ".csv", ".drn", ".umb", ".tra", ".mdp")
    },
}


@pytest.mark.parametrize("name", REFUSED)
def test_nothing_takes_the_first_step_for_the_whole(name, tmp_path):
    model = bw.by_step([model_of(random_step(np.random.default_rng(1), 2, ["a", "b"])) for _ in range(2)])
    with pytest.raises(bw.ModelError, match="changes with the step"):
        REFUSED[name](model, tmp_path)
    assert not list(tmp_path.iterdir())
