"""Every long step heeds the limits and shows progress, and nothing overflows aloud."""

import time
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

import bellwright as bw
from bellwright.linear import exact as arithmetic
from bellwright.solvers import driver
from bellwright.solvers.undiscounted import exact, methods


def slippery_grid(side):
    """Whoever wants to stay away from the corner can do so for about 17 ** side steps."""
    cell = np.arange(n := side * side)
    down, right = cell + side * (cell + side < n), cell + (cell % side < side - 1)
    ends = np.stack([down, right, cell - side * (cell >= side), cell - (cell % side > 0)], 1)
    chances = np.tile((0.1 + 0.6 * np.eye(4)).ravel(), n)
    rows = sparse.csr_array((chances, np.repeat(ends, 4, 0).ravel(), np.arange(0, 16 * n + 1, 4)), (4 * n, n))
    return bw.from_pairs(rows, 1 + np.random.default_rng(0).random(4 * n), np.repeat(cell, 4), np.tile(np.arange(4), n))


def cancelling_ring(n):
    """Each state may step on, for rewards that cancel, or stop for a prize. Only fractions can solve that."""
    state, action = np.divmod(np.arange(2 * n + 1), 2)
    ends = np.where((action == 1) | (state == n), n, (state + 1) % n)
    rewards = np.where(state == n, 0, np.where(action, 5, 1 - 2 * (state % 2)))
    return bw.from_pairs(sparse.eye_array(n + 1, format="csr")[ends], rewards, state, action)


def stiff_ring(n):
    """Its bias takes decimals, since the last digit of each reward counts for 2 ** 70 steps."""
    rows = sparse.eye_array(n, format="csr") + 2.0**-70 * sparse.eye_array(n, format="csr")[np.roll(np.arange(n), 1)]
    return bw.from_arrays(rows, np.resize([1 / 3, np.nextafter(1 / 3, 1), 1], n))


@pytest.fixture
def time_passes_in(monkeypatch):
    """Stop the clock, and have it jump by an hour in each call of this function. Return the calls so far."""
    clock = SimpleNamespace(now=time.monotonic() + 1)
    monkeypatch.setattr(driver, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def patch(owner, name):
        function, calls = getattr(owner, name), []

        def slow(*args, **options):
            calls.append(name)
            clock.now += 3600
            return function(*args, **options)

        monkeypatch.setattr(owner, name, slow)
        return calls

    return patch


def test_fractions_are_not_begun_where_they_would_grow_too_long(monkeypatch):
    monkeypatch.setattr(exact, "Elimination", None)
    with pytest.raises(bw.ConvergenceError, match="ill-conditioned") as caught:
        bw.solve(slippery_grid(22), bw.Until(0))
    assert caught.value.solution.lower.max() > 1e20


def test_round_numbers_keep_fractions_short_enough_for_a_large_model():
    solution = bw.solve(cancelling_ring(2000), bw.Total())
    assert "exact fractions" in solution.method
    assert solution.values[:-1] == pytest.approx(np.resize([6, 5], 2000), rel=1e-15)
    assert bw.evaluate(solution.model, bw.Total(), solution.policy).values == pytest.approx(solution.values)


def test_fractions_show_progress_and_stop_at_the_time_limit(time_passes_in):
    pivots, shown = time_passes_in(arithmetic.Elimination, "_eliminate"), []
    with pytest.raises(bw.ConvergenceError, match="time_limit") as caught:
        bw.solve(cancelling_ring(4000), bw.Total(), time_limit=1000, progress=shown.append)
    assert 0 < len(pivots) < 2000
    assert shown[-1].seconds > 3000
    assert (caught.value.solution.upper[:-1] >= 6).all()


def test_ctrl_c_within_fractions_leaves_bounds(monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(exact, "Elimination", interrupt)
    switching = bw.from_pairs([[1, 1e-20], [1, 3e-20], [1e-20, 1]], [0, 0, 4], [0, 0, 1], [0, 1, 0])
    for model, objective, truth in ((cancelling_ring(2), bw.Total(), 6), (switching, bw.Average(), 3)):
        with pytest.raises(bw.Interrupted) as caught:
            bw.solve(model, objective)
        assert caught.value.solution.lower[0] <= truth <= caught.value.solution.upper[0]


def test_the_bias_has_the_time_limit_anew_and_shows_progress(time_passes_in):
    model, shown = stiff_ring(3000), []
    unlimited = bw.evaluate(model, bw.Average()).bias
    solution = bw.evaluate(model, bw.Average(), time_limit=1e5, progress=shown.append)
    shown.clear()
    pivots = time_passes_in(arithmetic.Elimination, "_eliminate")
    lower, upper = solution.bias_bounds
    assert 0 < len(pivots) < 1500
    assert shown[-1].seconds > 1e5
    assert (lower <= unlimited).all()
    assert (unlimited <= upper).all()


def test_the_search_for_a_margin_stops_at_the_time_limit(time_passes_in):
    rounds = time_passes_in(methods, "values_of")
    with pytest.raises(bw.ConvergenceError, match="time_limit"):
        bw.solve(slippery_grid(14), bw.Until(0), time_limit=1000)
    assert len(rounds) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["auto", "policy_iteration"])
@pytest.mark.parametrize("step", [1e270, 3.5e277, 7e277, 1.5e278, 1e279])
def test_a_first_policy_whose_cost_is_near_overflow_raises_no_warning(method, step):
    """Going round looks cheapest for one step, but lasts for 1e30."""
    rows = [[0, 1, 1e-30], [0, 0, 1], [1, 0, 1e-30], [0, 0, 1], [0, 0, 1]]
    model = bw.from_pairs(rows, [step, 2 * step, step, 2 * step, 0], [0, 0, 1, 1, 2], [0, 1, 0, 1, 0])
    try:
        solution = bw.solve(model, bw.Until(2, minimize=True), method=method)
    except bw.ModelError as error:
        assert "too large" in str(error)  # noqa: PT017
        assert method == "policy_iteration"
    else:
        assert solution.values == pytest.approx([2 * step, 2 * step, 0])
