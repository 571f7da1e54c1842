import inspect

import numpy as np
import pytest

import bellwright as bw
from bellwright import examples


def values(solution, states):
    return [solution.values[solution.policy.model.states.index(state)] for state in states]


def kept_ages(solution):
    return [age for age in range(1, 41) if solution.policy[f"age {age}"] == "keep"]


@pytest.mark.parametrize("name", examples.__all__)
def test_every_example_needs_no_arguments_and_says_what_it_is(name):
    example = getattr(examples, name)
    assert example().n_states > 1
    assert example.__doc__


def test_the_five_state_walk_has_its_known_values():
    solution = bw.evaluate(examples.five_state_walk(), bw.Discounted(0.5), tol=1e-9)
    assert solution.values == pytest.approx([1.55967886, 0.45887600, 0.50526316, 1.81480821, 7.66137377], abs=1e-8)


def test_the_machine_is_repaired_until_it_fails():
    solution = bw.solve(examples.maintenance(), bw.Discounted(0.99), tol=1e-6)
    assert list(solution.policy.actions) == ["run", "repair", "repair", "replace"]
    assert solution.values[0] == pytest.approx(15662.70964, abs=1e-5)


def test_howards_car_is_kept_from_age_4_to_26_when_discounted():
    solution = bw.solve(examples.car_replacement(), bw.Discounted(0.97), tol=1e-7)
    assert solution.start_value == pytest.approx(3924.709294, abs=1e-6)
    assert kept_ages(solution) == list(range(4, 27))
    assert solution.policy["age 1"] == "buy age 12"


def test_howards_car_is_kept_from_age_3_to_25_on_average():
    solution = bw.solve(examples.car_replacement(), bw.Average(), tol=1e-8)
    assert solution.start_value == pytest.approx(150.9458363, abs=1e-7)
    assert kept_ages(solution) == list(range(3, 26))


def test_the_jump_grid_has_the_published_top_row():
    model, objective = examples.jump_grid(), bw.Discounted(0.9)
    assert bw.evaluate(model, objective, bw.Policy.uniform(model)).values[:5] == pytest.approx(
        [3.3, 8.8, 4.4, 5.3, 1.5], abs=0.05
    )
    assert bw.solve(model, objective).values[:5] == pytest.approx([22.0, 24.4, 22.0, 19.4, 17.5], abs=0.05)


def test_the_corner_grid_has_the_published_total():
    model = examples.corner_grid()
    assert bw.evaluate(model, bw.Total(), bw.Policy.uniform(model)).values[:4] == pytest.approx([0, -14, -20, -22])


def test_russell_and_norvigs_world_has_the_published_total():
    solution = bw.solve(examples.russell_norvig(), bw.Total(), tol=1e-9)
    assert solution.values[-4:] == pytest.approx([0.70530822, 0.65530822, 0.61141553, 0.38792491], abs=1e-8)
    assert solution.start_value == pytest.approx(0.70530822)


def test_jacks_car_rental_has_its_known_values():
    solution = bw.solve(examples.jacks_car_rental(), bw.Discounted(0.9), tol=1e-8)
    assert values(solution, [(0, 0), (10, 10), (20, 20)]) == pytest.approx(
        [421.4140634, 574.9483240, 636.9896068], abs=1e-7
    )


def test_the_gambler_has_the_known_total():
    solution = bw.solve(examples.gambler(), bw.Total(), tol=1e-9)
    assert solution.values[[25, 50, 75, 99]] == pytest.approx([0.16, 0.4, 0.64, 0.96433297], abs=1e-8)


def test_the_forest_has_the_published_values():
    assert bw.solve(examples.forest(), bw.Discounted(0.9)).values == pytest.approx([26.244, 29.484, 33.484])


def test_the_forest_has_the_published_average():
    assert bw.solve(examples.forest(), bw.Average()).values == pytest.approx([3.24] * 3)


def test_inventory_orders_up_to_one_level_from_below_a_threshold():
    orders = bw.solve(examples.inventory(), bw.Discounted(0.95)).policy.actions
    ordering = np.flatnonzero(orders)
    assert ordering.tolist() == list(range(len(ordering)))
    assert len(set(ordering + orders[ordering])) == 1


@pytest.mark.parametrize(("penalty", "cost"), [(4, 4.40), (9, 6.09)])
def test_lost_sales_has_zipkins_optimal_costs(penalty, cost):
    assert bw.solve(examples.lost_sales(2, penalty=penalty), bw.Average()).start_value == pytest.approx(cost, abs=0.005)


def test_perishable_stock_that_is_never_ordered_loses_the_mean_demand():
    never = bw.evaluate(examples.perishable(1), bw.Discounted(0.5), lambda state: 0)
    assert never.start_value == pytest.approx(2 * 5 * 4, abs=0.01)


def test_the_queue_admits_below_a_threshold():
    actions = list(bw.solve(examples.admission_queue(), bw.Discounted(0.99)).policy.actions)
    assert 0 < actions.count("admit") < 30
    assert actions == sorted(actions)


def test_the_richer_save_more():
    saved = bw.solve(examples.savings(30, 5), bw.Discounted(0.96)).policy.actions.reshape(30, 5)
    assert (np.diff(saved, axis=0) >= 0).all()
    assert saved[-1, -1] > saved[0, 0]


@pytest.mark.parametrize(("layout", "message"), [("S.?", "holds '\\?'"), ("S..\n.G", "differ in length")])
def test_a_faulty_map_is_refused(layout, message):
    with pytest.raises(bw.ModelError, match=message):
        examples.gridworld(layout)


def test_without_demand_nothing_is_ordered():
    solution = bw.solve(examples.inventory(capacity=3, demand=0), bw.Discounted(0.5))
    assert solution.values == pytest.approx([0, -0.5, -1, -1.5], abs=1e-5)


@pytest.mark.parametrize("name", examples.__all__)
def test_a_nonsense_argument_is_refused_by_name(name):
    example = getattr(examples, name)
    for argument, parameter in inspect.signature(example).parameters.items():
        nonsense = [[1], float("nan"), float("inf"), 10**400, 1j, *([] if argument == "layout" else ["many"])]
        for value in nonsense + [2.5, -1] * (parameter.annotation is int):
            with pytest.raises(bw.ModelError, match=f"^{argument} must"):
                example(**{argument: value})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: examples.gambler(win=1.5), "win must be a finite number from 0 to 1, not 1.5"),
        (lambda: examples.inventory(10**9), "capacity must be a whole number from 0 to 10,000"),
        (lambda: examples.garnet(10**6, 10**3, 10**3), "past the limit"),
        (lambda: examples.admission_queue(arrival=0.6), "must not pass 1"),
        (lambda: examples.gridworld("##"), "layout must"),
        (lambda: examples.gridworld("SG", exits={"G": "much"}), r"exits\['G'\] must"),
    ],
)
def test_an_argument_out_of_range_is_refused(make, message):
    with pytest.raises(bw.ModelError, match=message):
        make()


def test_the_least_of_each_range_gives_a_model():
    least = [
        examples.gambler(0, 2.0),
        examples.inventory(0),
        examples.jacks_car_rental(0, 0),
        examples.savings(1, 1, -1),
    ]
    least += [examples.admission_queue(0, 1, 0), examples.tandem_queues(1, 0.3), examples.garnet(1, 1, 1)]
    least += [examples.forest(2, 0), examples.random_walk(1), examples.ehrenfest(1)]
    assert [model.n_states for model in least] == [3, 1, 1, 1, 1, 4, 1, 2, 2, 2]
