"""Attribution, against chains that are written out and solved channel by channel."""

from collections import Counter, defaultdict
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest

import bellwright as bw

PATHS = {"path": ["ad > mail", "ad", "mail"], "conversions": [30, 0, 10], "nulls": [20, 50, 40], "revenue": [90, 0, 70]}
TOUCHES = """user,time,channel,conversion,revenue
ann,2024-01-03,mail,1,50
bob,2024-01-02,ad,0,
ann,2024-01-01,ad,0,
ann,2024-02-01,search,0,
cy,2024-01-05,search,1,20
cy,2024-01-04,search,0,
"""
TOUCHES_AS_PATHS = {
    "path": ["ad > mail", "search", "ad", "search > search"],
    "conversions": [1, 0, 0, 1],
    "nulls": [0, 1, 1, 0],
    "revenue": [50, 0, 0, 20],
}


def effects_of(rows, order, channels):
    """Rows of a path, a weight and an outcome. The share of the outcome that is lost without each channel."""
    steps, left, earned = Counter(), Counter(), defaultdict(float)
    for path, weight, outcome in rows:
        states = [tuple(path[max(end - order, 0) : end]) for end in range(len(path) + 1)]
        for state, following in zip(states, [*states[1:], None], strict=True):
            steps[state, following] += weight
            left[state] += weight
        earned[states[-1]] += weight * outcome
    index = {state: i for i, state in enumerate(left)}
    matrix, rewards = np.zeros((len(index), len(index))), np.array([earned[state] / left[state] for state in index])
    for (state, following), count in steps.items():
        if following is not None:
            matrix[index[state], index[following]] = count / left[state]

    def value(removed):
        kept = np.array([removed not in state for state in index])
        return np.linalg.solve(np.eye(kept.sum()) - matrix[kept][:, kept], rewards[kept])[0]

    return 1 - np.array([value(channel) for channel in channels]) / value(None)


def random_rows(rng, count, channels, mean_length=3):
    paths = ([f"c{i}" for i in rng.choice(channels, rng.geometric(1 / mean_length))] for _ in range(count))
    return [(path, int(rng.integers(1, 5)), rng.integers(1, 9) * (rng.random() < 0.4)) for path in paths]


def table_of(rows):
    columns = [(" > ".join(path), n * (worth > 0), n * (worth == 0), n * worth) for path, n, worth in rows]
    return pd.DataFrame(columns, columns=["path", "total_conversions", "total_null", "total_conversion_value"])


def converted(rows):
    return [(path, weight, worth > 0) for path, weight, worth in rows]


def assert_same(found, paths):
    pd.testing.assert_frame_equal(found.table(), bw.attribution(paths).table(), rtol=1e-4)


@pytest.fixture
def file(tmp_path):
    def write(text):
        (path := tmp_path / "touches.csv").write_text(text)
        return path

    return write


def test_a_chain_that_can_be_solved_by_hand():
    # Two in three start at the ad, and half of those go on to the mail, where the others start.
    table = bw.attribution(PATHS).table().set_index("channel")
    assert table.removal_effect.to_dict() == pytest.approx({"mail": 1, "ad": 0.5})
    assert table.conversions.to_dict() == pytest.approx({"mail": 80 / 3, "ad": 40 / 3})
    assert table.last_touch.to_dict() == {"mail": 40, "ad": 0}
    second = bw.attribution(PATHS, order=2)
    assert second.conversions.removal_effect == pytest.approx([1, 30 / 40])
    assert second.revenue.removal_effect == pytest.approx([1, 90 / 160])


@pytest.mark.parametrize(("order", "channels"), [(1, 4), (2, 4), (3, 3), (4, 3), (1, 35), (2, 18), (20, 18)])
def test_effects_are_those_of_the_chain_without_the_channel(order, channels):
    rows = random_rows(np.random.default_rng(order), 50, channels, mean_length=4)
    found = bw.attribution(table_of(rows), order=order)
    for credit, outcomes in (found.conversions, converted(rows)), (found.revenue, rows):
        effects, total = effects_of(outcomes, order, found.channels), sum(n * worth for _, n, worth in outcomes)
        np.testing.assert_allclose(credit.removal_effect, effects, atol=1e-9)
        np.testing.assert_allclose(credit.attributed, total * effects / effects.sum(), atol=1e-6)


@pytest.mark.parametrize("order", [1, 3])
def test_a_bot_that_goes_round_for_long_does_not_stall_the_solve(order):
    rng = np.random.default_rng(0)
    rows = [*random_rows(rng, 40, 6), (["c0", *(f"c{i}" for i in rng.integers(3, 6, 30_000))], 1, 2)]
    found = bw.attribution(table_of(rows), order=order)
    np.testing.assert_allclose(found.revenue.removal_effect, effects_of(rows, order, found.channels), atol=1e-6)


@pytest.mark.parametrize(("order", "channels"), [(2, 3), (1, 18)])
def test_intervals_are_as_wide_as_each_journeys_influence_says(order, channels):
    rows = [(path, 10_000 * n, worth) for path, n, worth in random_rows(np.random.default_rng(1), 50, channels)]
    found = bw.attribution(table_of(rows), order=order, confidence=0.9)

    def both(rows):
        effects = effects_of(rows, order, found.channels)
        return np.stack([effects, found.revenue.total * effects / effects.sum()])

    more = ([*rows, (path, 1, worth)] for path, _, worth in rows)
    variances = sum(n * (both(one) - both(rows)) ** 2 for (_, n, _), one in zip(rows, more, strict=True))
    widths = [np.diff(limits, axis=0)[0] for limits in (found.revenue.removal_effect_interval, found.revenue.interval)]
    is_inner = found.revenue.removal_effect > 0
    expected = 2 * NormalDist().inv_cdf(0.95) * np.sqrt(variances)
    np.testing.assert_allclose(np.array(widths)[:, is_inner], expected[:, is_inner], rtol=0.01)


def test_intervals_cover_where_journeys_are_not_markov():
    rng = np.random.default_rng(2)
    rows = converted(random_rows(rng, 40, 4))
    weights, truth = np.array([n for _, n, _ in rows]), effects_of(rows, 1, names := ["c0", "c1", "c2", "c3"])
    hits = []
    for counts in rng.multinomial(400, weights / weights.sum(), 150):
        sample = [(path, n, worth) for (path, _, worth), n in zip(rows, counts, strict=True)]
        found = bw.attribution(table_of(sample), revenue=False, confidence=0.8)
        lower, upper = found.conversions.removal_effect_interval[:, found.channels.indices(names)]
        hits.append((lower <= truth) & (truth <= upper))
    assert 0.74 < np.mean(hits) < 0.86


def test_a_channel_that_no_buyer_touched_is_not_sure_to_be_worthless():
    found = bw.attribution({"path": ["a", "b"], "conversions": [100, 0], "nulls": [5, 5]})
    assert found.conversions.removal_effect.tolist() == [1, 0]
    assert found.conversions.removal_effect_interval[:, 1] == pytest.approx([0, 0.037], abs=1e-4)  # Wilson's, 0 of 100


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({"path": [["ad", "mail"], ["ad"], ["mail"]]}, {}),
        ({"path": ["ad->mail", " ad", "mail "]}, {}),
        ({"path": ["ad → mail", "ad", "mail"]}, {}),
        ({"path": pd.Categorical(["ad>mail", "ad", "mail"])}, {}),
        ({"path": ["ad, mail", "ad", "mail"]}, {"separator": ","}),
        ({"nulls": None, "users": [50, 50, 50]}, {}),
        ({"nulls": None, "lost": [20, 50, 40]}, {"nulls": "lost"}),
        ({name: [*PATHS[name], 9] for name in PATHS} | {"path": [*PATHS["path"], "Total"]}, {}),
        ({name: [*PATHS[name], 0] for name in PATHS} | {"path": [*PATHS["path"], "tv"]}, {}),
    ],
)
def test_paths_are_read_however_they_are_written(changes, options):
    table = {name: cells for name, cells in (PATHS | changes).items() if cells is not None}
    assert_same(bw.attribution(table, **options), PATHS)


def test_a_path_may_say_how_it_ended():
    paths, counts = ["ad > mail", "ad > mail", "ad", "mail", "mail"], [30, 20, 50, 10, 40]
    won, shared = np.array([True, False, False, True, False]), {"count": counts, "revenue": [90, 0, 0, 70, 0]}
    spelled = [f"(start) > {path} > {'(conversion)' if w else '(null)'}" for path, w in zip(paths, won, strict=True)]
    assert_same(bw.attribution({"path": spelled, **shared}), PATHS)
    assert_same(bw.attribution({"path": paths, "converted": won, **shared}), PATHS)
    ordered = [path + " > sale" * bool(w) for path, w in zip(paths, won, strict=True)]
    assert_same(bw.attribution({"path": ordered, **shared}, goal="sale"), PATHS)


def test_a_log_of_touches_is_cut_at_each_conversion(file):
    assert_same(bw.attribution(file(TOUCHES)), TOUCHES_AS_PATHS)
    assert "(none)" in bw.attribution(file(TOUCHES.replace("search", "(none)"))).channels
    events = TOUCHES.replace(",1,", ",order,").replace(",0,", ",click,").replace("conversion", "event")
    assert_same(bw.attribution(file(events), conversions="event", goal="order"), TOUCHES_AS_PATHS)


def test_a_conversion_may_be_a_row_of_its_own_on_the_day_of_a_touch():
    log = {
        "user": ["ann", "ann", "ann", "ann", "bob", "cy", "cy", "cy", "dee"],
        "day": [3, 3, 1, 9, 1, 1, 2, 2, 1],
        "channel": ["purchase", "mail", "ad", "search", "ad", "search", "search", "purchase", "purchase"],
        "revenue": [50, 0, 0, 0, 0, 0, 0, 20, 5],
    }
    assert_same(found := bw.attribution(log), TOUCHES_AS_PATHS)
    assert found.notes == ("Conversions that follow no touch go to no channel, and are left out: 1.",)


def test_a_users_outcome_that_is_repeated_on_every_row_counts_once():
    log = {"user": [1, 1, 2, 3, 4, 4], "channel": ["ad", "mail", "search", "ad", "search", "search"]}
    log |= {"converted": [1, 1, 0, 0, 1, 1], "revenue": [50, 50, 0, 0, 0, 20]}
    assert_same(bw.attribution(log, time=False), TOUCHES_AS_PATHS)
    with pytest.raises(bw.ModelError, match="different revenues"):
        bw.attribution(log | {"revenue": [50, 40, 0, 0, 0, 20]}, time=False)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"path": ["ad > > mail", "ad", "mail"]}, "a channel is missing"),
        ({"path": ["ad > mail", None, "mail"]}, "'path' is empty"),
        ({"path": [["ad"], [], ["mail"]]}, "'path' is empty"),
        ({"path": ["ad, mail", "ad", "mail"]}, 'separator=","'),
        ({"path": ["ad > Mail", "ad", "mail"]}, "one channel, typed in two ways"),
        ({"path": ["ad > conversion > mail", "ad", "mail"]}, "goes on after 'conversion'"),
        ({"conversions": [30, -1, 10]}, "'conversions' is -1"),
        ({"conversions": [0, 0, 0], "revenue": None}, "nothing to attribute"),
        ({"conversions": None}, "how many converted"),
        ({"revenue": [90, 5, 70]}, "the row has no conversion"),
        ({"revenue": [None, 0, 70]}, "'revenue' is missing"),
        ({"nulls": None, "lost": [20, 50, 40]}, 'nulls="lost"'),
        ({"nulls": None, "users": [20, 50, 40]}, "less than its 'conversions'"),
    ],
)
def test_faulty_paths_are_refused_with_the_cause(changes, cause):
    with pytest.raises(bw.ModelError, match=cause):
        bw.attribution({name: cells for name, cells in (PATHS | changes).items() if cells is not None})


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("02,ad", "02,NULL", "line 3: the 'channel' is no channel"),
        ("ann,2024-01-01", "Ann,2024-01-01", "typed in two ways"),
        ("time", "when", "when each touch was"),
        ("user", "who", "whose touch"),
        ("conversion", "sold", "which rows are conversions"),
    ],
)
def test_faulty_touches_are_refused_with_the_cause(file, old, new, cause):
    with pytest.raises(bw.ModelError, match=cause):
        bw.attribution(file(TOUCHES.replace(old, new)))


def test_too_many_states_and_channels_are_refused():
    with pytest.raises(bw.ModelError, match="Group the channels"):
        bw.attribution({"path": [f"c{i}" for i in range(16_000)], "conversions": [1] * 16_000})


def test_the_picture_has_a_bar_for_each_channel():
    pytest.importorskip("matplotlib").use("agg")
    ax = bw.plot.attribution(bw.attribution(PATHS), "revenue")
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([320 / 3, 160 / 3])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["mail", "ad"]
