from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver
from matplotlib.text import Text

import bellwright as bw
from bellwright import examples, plot
from bellwright.explain import compare, sweep
from bellwright.explain.plots.layouts import find_grid
from bellwright.explain.plots.style import SIZE
from bellwright.model import Labels

OBJECTIVE = bw.Discounted(0.99)
AWKWARD = ["$x_1$ and $\\unknown$", "_hidden", "a very long name for a state, which goes on and on", "W" * 40]
RUN_TO_FAILURE = {"worn": "run", "poor": "run"}


@cache
def solved(name):
    models = {
        "small": lambda: examples.maintenance().starting_at("new"),
        "awkward": lambda: replace(
            solved("small").model, states=Labels(AWKWARD), actions=Labels(AWKWARD[:3], "action")
        ),
        "large": lambda: examples.garnet(3000, 2, 2).starting_at(0),
        "maze": examples.gridworld,
        "field": lambda: examples.gridworld(("." * 45 + "\n") * 30 + "." * 44 + "G"),
        "queues": lambda: examples.tandem_queues(12),
    }
    return bw.solve(models[name](), OBJECTIVE, trace=True)


def drawn(draw, *arguments, **options):
    ax = Figure(SIZE, layout="constrained").subplots()
    assert draw(*arguments, ax=ax, **options) is ax
    return ax


def texts(ax):
    """The words that really get drawn, with their boxes."""
    found, original = {}, Text.draw

    def draw(text, renderer):
        original(text, renderer)
        if text.get_visible() and text.get_text().strip():
            box = text.get_window_extent(renderer)
            # Slanted labels run side by side though their boxes overlap, so only their ends must be apart.
            found[text] = box.shrunk(0.05, 0.05).anchored("NE", box) if text.get_rotation() % 90 else box

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", draw)
        ax.figure.draw_without_rendering()
    return [(text.get_text(), box) for text, box in found.items()]


def assert_legible(ax):
    found, frame = texts(ax), ax.figure.bbox.padded(0.5)
    assert len(found) >= 3
    assert [words for words, box in found if frame.count_contains(box.corners()) < 4] == []
    assert [(a, b) for (a, one), (b, other) in combinations(found, 2) if one.padded(-0.5).overlaps(other)] == []


PICTURES = {
    "diagram": lambda best: drawn(plot.diagram, best),
    "line": lambda best: drawn(plot.line, best),
    "bounds": lambda best: drawn(plot.bounds, best),
    "gap": lambda best: drawn(plot.gap, best),
    "rounds": lambda best: drawn(plot.rounds, best),
    "cohort": lambda best: drawn(plot.cohort, best, 12),
    "comparison": lambda best: drawn(plot.comparison, compare(best.model, OBJECTIVE, bw.Policy.uniform(best.model))),
    "sweep": lambda best: drawn(
        plot.sweep, sweep(best.model, OBJECTIVE, (0.3, 0.9), vary="discount", points=4, max_break_evens=3)
    ),
}


@pytest.mark.parametrize("model", ["awkward", "large"])
@pytest.mark.parametrize("picture", PICTURES)
def test_no_label_overlaps_another_or_is_cut_off(picture, model):
    assert_legible(PICTURES[picture](solved(model)))


@pytest.mark.parametrize(
    ("model", "color"), [("maze", "value"), ("field", "value"), ("queues", "value"), ("queues", "action")]
)
def test_nor_on_a_grid(model, color):
    assert_legible(drawn(plot.grid, solved(model), color=color))


def test_nor_in_a_crowded_diagram():
    assert_legible(drawn(plot.diagram, examples.garnet(10, 2, 2)))


def arrows(ax):
    (quiver,) = (part for part in ax.collections if isinstance(part, Quiver))
    names = {(1, 0): ">", (-1, 0): "<", (0, 1): "^", (0, -1): "v"}
    return {
        (round(y), round(x)): names[u, v] for x, y, u, v in zip(quiver.X, quiver.Y, quiver.U, quiver.V, strict=True)
    }


def test_russell_and_norvigs_arrows_are_the_books():
    ax = drawn(plot.grid, bw.solve(examples.russell_norvig(), bw.Discounted(0.9999)))
    shown = arrows(ax)
    assert ["".join(shown.get((row, column), " ") for column in range(4)) for row in range(3)] == [
        ">>> ",
        "^ ^ ",
        "^<<<",
    ]
    assert ax.yaxis_inverted()
    assert ax.images[-1].get_array()[2].tolist() == pytest.approx([0.705, 0.655, 0.611, 0.388], abs=0.001)


@pytest.mark.parametrize(
    ("name", "shape", "moves"),
    [("FrozenLake-v1", (4, 4), "<v>^"), ("FrozenLake8x8-v1", (8, 8), "<v>^"), ("CliffWalking-v1", (4, 12), "^>v<")],
)
def test_gymnasiums_grids_and_moves_are_found_from_the_transitions(name, shape, moves):
    best = bw.solve(bw.from_gymnasium(name), OBJECTIVE)
    ax = drawn(plot.grid, best)
    assert ax.images[-1].get_array().shape == shape
    assert arrows(ax) == {divmod(s, shape[1]): moves[action] for s, action in best.policy.items() if action is not None}


@dataclass(frozen=True)
class Stock:
    shop: int
    depot: str


@pytest.mark.parametrize("label", [lambda *parts: parts, Stock, lambda *parts: str(parts)])
def test_any_two_part_state_has_a_cell(label):
    states = [label(shop, depot) for shop in (10, 2) for depot in ("low", "high")]
    cells = find_grid(bw.from_arrays(np.eye(4), states=states))
    assert cells.image(np.arange(4)).tolist() == [[2, 3], [0, 1]]


def test_a_diagram_labels_the_policys_transitions_only():
    words = [text.get_text() for text in drawn(plot.diagram, solved("small")).texts]
    assert sorted(word for word in words if word[0].isdigit()) == sorted(
        ["0.85", "0.12", "0.03", "0.8", "0.2", "0.333", "0.333", "0.333", "1"]
    )
    assert "worn\n▸ repair" in words


def test_a_line_puts_named_ages_at_their_numbers():
    ax = drawn(plot.line, bw.solve(examples.car_replacement(), bw.Discounted(0.97)))
    assert ax.get_xlabel() == "age"
    assert list(range(4, 27)) in [curve.get_xdata().tolist() for curve in ax.lines]


def test_a_cohorts_bands_follow_the_chain():
    chain = bw.from_arrays([[0.5, 0.5], [0, 1]])
    corners = drawn(plot.cohort, chain, 3, start=0).collections[0].get_paths()[0].vertices.tolist()
    assert all([step, 0.5**step] in corners for step in range(4))


def test_a_cohort_follows_a_schedule():
    # With one step left nothing is worth repairing, so a quarter of the worn machines turn poor.
    best = bw.solve(solved("small").model, bw.Horizon(1))
    corners = drawn(plot.cohort, best, 1, start="worn").collections[0].get_paths()[0].vertices
    assert corners[corners[:, 0] == 1, 1].max() == pytest.approx(0.667)


def test_a_sweep_names_its_break_even_points():
    ax = drawn(plot.sweep, sweep(solved("small").model, OBJECTIVE, (500, 2500), action="repair"))
    assert [text.get_text().split("\n")[0] for text in ax.get_legend().texts] == ["at 1,306.1", "at 1,879.7"]


def test_the_bars_of_a_comparison_add_up_to_the_gap():
    ax = drawn(plot.comparison, compare(solved("small").model, OBJECTIVE, RUN_TO_FAILURE))
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(40634.19861 - 15662.70964)


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda best: drawn(plot.grid, best), "not on a grid"),
        (lambda best: drawn(plot.grid, best, shape=(3, 3)), "a cell for each"),
        (lambda best: drawn(plot.grid, best, shape=(2, 2), round=99), "not 99"),
        (lambda best: drawn(plot.bounds, replace(best, trace=())), "trace=True"),
        (lambda best: drawn(plot.diagram, best, states=[]), "room for 1 to 10"),
        (lambda best: drawn(plot.cohort, best, 0), "1 or more"),
    ],
)
def test_a_picture_that_cannot_be_drawn_says_why(draw, cause):
    with pytest.raises(bw.ModelError, match=cause):
        draw(solved("small"))


def test_round_0_is_refused_with_the_rounds_that_exist():
    traced = bw.solve(examples.russell_norvig(), OBJECTIVE, method="policy_iteration", trace=True)
    with pytest.raises(bw.ModelError, match=f"rounds 1 to {len(traced.trace)}, not 0"):
        plot.grid(traced, round=0)


@pytest.mark.parametrize("draw", [plot.grid, plot.line, plot.rounds, plot.gap, plot.bounds])
def test_a_model_in_place_of_a_solution_is_refused(draw):
    with pytest.raises(TypeError, match="what solve or evaluate returns, not a Model"):
        draw(examples.maintenance())


def test_a_goal_is_told_from_a_hole_and_a_cliff_from_the_path():
    lake, cliff = (
        drawn(plot.grid, bw.solve(bw.from_gymnasium(name), OBJECTIVE)) for name in ("FrozenLake-v1", "CliffWalking-v1")
    )
    assert [text.get_text() for text in lake.texts if "end" in text.get_text()] == [*["end"] * 4, "end +1"]
    assert len(cliff.collections[0].get_paths()) == 10


def test_no_line_falls_to_a_terminal_state():
    curve = drawn(plot.line, bw.solve(examples.gambler(), bw.Total())).lines[0].get_ydata()
    assert np.flatnonzero(np.isnan(curve)).tolist() == [0, 100]


def test_a_random_policy_is_not_shown_as_its_likeliest_action():
    model = solved("small").model
    words = [
        text.get_text() for text in drawn(plot.comparison, compare(model, OBJECTIVE, bw.Policy.uniform(model))).texts
    ]
    assert [word.partition("(")[2] for word in words] == ["a mix → repair)", "run 50%, repair 50% → repair)"]


def test_a_range_of_changes_is_not_drawn_as_a_point():
    swept = sweep(solved("small").model, OBJECTIVE, (500, 2500), action="repair", points=2, max_break_evens=0)
    ax = drawn(plot.sweep, swept)
    assert (len(ax.lines), len(ax.patches)) == (1, 1)


def test_a_cohort_is_followed_through_the_runs_of_a_long_schedule():
    best = bw.solve(solved("small").model, bw.Horizon(300))
    shares = np.eye(4)[0]
    for policy in best.policy.steps:
        shares = shares @ best.model.dynamics.rows.matrix(4).toarray()[best.model.dynamics.pair_row[policy.choice]]
    corners = drawn(plot.cohort, best, 300).collections[0].get_paths()[0].vertices
    assert corners[corners[:, 0] == 300, 1].max() == pytest.approx(shares[0], rel=1e-5)
    with pytest.raises(bw.ModelError, match="covers 300 steps, not 301"):
        drawn(plot.cohort, best, 301)


def test_all_rounds_stand_side_by_side_on_one_colour_scale():
    watched = bw.solve(bw.from_gymnasium("FrozenLake-v1"), bw.Total(), method="policy_iteration", trace=True)
    panels = drawn(plot.grid, watched, round="all").child_axes
    assert [panel.get_title("left") for panel in panels] == [f"Round {i + 1}" for i in range(len(watched.trace))]
    for panel, one in zip(panels, watched.trace, strict=True):
        assert panel.images[0].get_clim() == pytest.approx((0, 16 / 17))
        assert np.allclose(panel.images[0].get_array().ravel(), one.values)
    assert drawn(plot.rounds, watched).get_title("left") == "Policy iteration, round by round"


def test_a_line_shows_the_bias_where_every_state_has_the_same_average():
    ax = drawn(plot.line, bw.solve(bw.from_arrays([[0, 1], [1, 0]], [4, 0]), bw.Average()))
    assert ax.lines[0].get_ydata() == pytest.approx([1, -1])
    assert "bias" in ax.get_ylabel()


def test_rates_are_drawn_as_rates_and_over_time():
    unit = bw.from_rates([[0, 0.002], [30, 0]], states=["up", "down"], start="down")
    for draw in (plot.diagram, plot.matrix):
        assert {"0.002", "30", "Rates per hour"} <= {w for w, _ in texts(drawn(draw, unit, units={"time": "hour"}))}
    assert drawn(plot.cohort, bw.cohort(unit, [0, 0.1, 0.25])).get_xlim() == (0, 0.25)
    times, shares = drawn(plot.reach, unit, bw.Reach("up", within=0.2)).lines[0].get_data()
    assert shares == pytest.approx(1 - np.exp(-30 * times), abs=1e-6)


def test_each_step_of_a_changing_model_is_drawn_with_its_own_numbers():
    model = bw.by_step([bw.from_arrays([[[1]], [[1]]], [[step, 1.5]], start=0) for step in range(4)])
    best = bw.solve(model, bw.Horizon(4))
    assert drawn(plot.schedule, best).images[0].get_array().tolist() == [[1, 1, 0, 0]]
    (stairs,) = drawn(plot.rewards, bw.cohort(model, 4, best.policy)).patches
    assert list(stairs.get_data().values) == [1.5, 1.5, 2, 3]


def test_logit_choices_are_drawn_as_probabilities():
    soft = bw.solve(bw.from_arrays([np.eye(2)] * 2, [[1, 0], [2, 0]]), bw.Discounted(0), temperature=1)
    assert drawn(plot.choices, soft).lines[0].get_ydata() == pytest.approx(1 / (1 + np.exp([1, 2])))


def test_no_line_joins_named_states():
    names = [first + second for first in "ab" for second in "cdefghij"]
    ax = drawn(plot.line, bw.evaluate(bw.from_arrays(np.eye(16), np.arange(1, 17), states=names), OBJECTIVE))
    assert {line.get_linestyle() for line in ax.lines} == {"None"}


def test_many_states_are_grouped_by_their_named_part():
    model = bw.from_function(("ill", 0), None, lambda s: [(0.5, ("ill", min(s[1] + 1, 9))), (0.5, ("well", 0))])
    assert {text.get_text() for text in drawn(plot.cohort, model, 12).get_legend().texts} == {"ill", "well"}


@pytest.mark.parametrize("draw", [plot.diagram, plot.matrix, plot.cohort, plot.line, plot.grid])
def test_a_batch_is_refused_by_name(draw):
    batch = bw.from_arrays(np.array([np.eye(2)] * 3), [1, 2], axes="draw,state,next")
    with pytest.raises(TypeError, match=r"batch\[draw\]"):
        draw(bw.solve(batch, OBJECTIVE))
