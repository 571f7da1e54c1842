import base64
import html
import pickle
import re
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import sparse

import bellwright as bw
from bellwright import examples
from bellwright.model import Labels

SCRIPT = "<script>document.title='run'</script>"
HOSTILE = [SCRIPT, '"><img src=x onerror=document.title=1>', "$a$ & 磨损\x1b", "long " * 100]
# Added to a copy of the page, without its ban on scripts, to ask the browser what it made of it.
PROBE = """<script>onload = () => {
  const facts = [document.title, document.scripts.length, [...document.images].filter(i => !i.naturalWidth).length,
    document.documentElement.scrollWidth > innerWidth, performance.getEntriesByType("resource").length];
  document.body.append("FACTS " + facts.join("|") + " END");
}</script>"""


@pytest.fixture
def page(tmp_path):
    def write(source, objective, **options):
        bw.report(source, objective, tmp_path / "report.html", **options)
        return (tmp_path / "report.html").read_text("utf-8")

    return write


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    model = replace(
        examples.maintenance(), states=Labels(HOSTILE), actions=Labels(HOSTILE[:3], "action"), notes=(SCRIPT,)
    )
    path = tmp_path_factory.mktemp("report") / "report.html"
    policies = {SCRIPT: bw.Policy.uniform(model)}
    bw.report(
        model.starting_at(SCRIPT),
        bw.Discounted(0.99),
        path,
        policies=policies,
        title=f"</title>{SCRIPT}",
        units={"cost": "<script>$x$", "time": "<script>$\\y$"},
    )
    return path


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page.partition("<body>")[2])).split())


def pictures(page):
    return [base64.b64decode(data).decode() for data in re.findall(r'base64,([^"]*)"', page)]


def test_the_decision_comes_first_in_plain_words(page):
    model, policies = examples.maintenance().starting_at("new"), {"run to failure": {"worn": "run", "poor": "run"}}
    text = words(page(model, bw.Discounted(0.99), policies=policies, units={"cost": "$", "time": "weeks"}))
    parts = [
        "For the lowest expected cost (discounted by a factor of 0.99 per week), choose:",
        "run in state new. repair in states worn and poor. replace in state failed.",
        "From “new”, that gives $15,663.",
        "“run to failure” gives $40,634, so the best policy saves $24,971, or 61.5%.",
        "State by state The runner-up",
        "Compared with",
        "How sure",
        "rescaled",
    ]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)
    assert not re.search(r"(?<![.\d])\d{4}", text)
    low, high = (float(end.replace(",", "")) for end in re.search(r"from \$([\d,]+) to \$([\d,]+)", text).groups())
    # At worst, 0.005 moves from each row's cheapest outcome to its dearest.
    worst = np.array([[0.845, 0.12, 0.035], [0.795, 0.205, 0], [1 / 3 - 0.005, 1 / 3, 1 / 3 + 0.005]])
    assert low < 15662.7
    assert 0 <= high - np.linalg.solve(np.eye(3) - 0.99 * worst, [0, 900, 900])[0] < 100


def test_neighbouring_states_are_worded_as_a_stretch(page):
    text = words(page(examples.car_replacement(), bw.Average()))
    assert "buy age 12 in states age 1, age 2 and age 26 to age 40. keep in states age 3 to age 25." in text
    assert "That gives 150.9." in text


@pytest.mark.parametrize(
    ("model", "objective", "said"),
    [
        (examples.corner_grid, bw.Total(), "equally often, gives -16,"),
        (examples.forest, bw.Horizon(0), "over 0 steps"),
        (examples.random_walk, bw.Until(10, reward=1), "is infinite."),
        (lambda: bw.from_arrays(np.eye(2), [1, -1]), bw.Total(), "between minus infinity (from state 1) and infinite"),
    ],
)
def test_other_objectives_have_a_report(page, model, objective, said):
    assert said in words(page(model(), objective))


def test_a_log_gets_a_recommendation_and_its_assumptions(page):
    model = examples.maintenance().starting_at("new")
    log = bw.simulate(model, bw.Policy.uniform(model), episodes=400, steps=50, seed=0)
    text = words(page(log, bw.Discounted(0.9), seed=0))
    gain = float(re.search(r"That saves about ([\d,.]+) an", text)[1].replace(",", ""))
    assert gain == pytest.approx(bw.recommend(log, bw.Discounted(0.9), seed=0).gain, rel=0.005)
    assert "fails the Markov test" not in text
    assert "repair in state poor" in text
    assert "nothing unlogged" in text
    assert "proven" not in text


def test_a_log_without_actions_is_said_to_be_an_estimate(page):
    text = words(page(bw.read_log([["a", "b", "won"], ["a", "lost"]], terminal=["won", "lost"]), bw.Reach("won")))
    assert "reaching “won” is 50%." in text
    assert "not statistical" in text


def test_the_page_does_not_grow_with_the_model(page, monkeypatch):
    # The limits are lowered in step with the model, which stands for one of a million states.
    monkeypatch.setattr("bellwright.explain.report.certainty.VARIED_ENTRIES", 1000)
    monkeypatch.setattr("bellwright.explain.report.pictures.COHORT_WORK", 1000)
    n = 100_000
    stay = sparse.eye_array(n, format="csr")
    model = bw.from_arrays([stay, stay], np.random.default_rng(0).random((n, 2)), states=[f"s{i}" for i in range(n)])
    assert len(page(model, bw.Discounted(0.5))) < 500_000


def test_labels_stay_text_in_the_page_and_its_pictures(hostile):
    source = hostile.read_text("utf-8")
    assert "<script" not in source
    assert SCRIPT in words(source)
    assert set(re.findall(r'<img [^>]*src="(.{19})', source)) == {"data:image/svg+xml;"}
    drawn = [ElementTree.fromstring(picture.encode()) for picture in pictures(source)]
    assert not any(part.tag.endswith(("script", "img")) for picture in drawn for part in picture.iter())
    assert any("$a$ & 磨损" in "".join(picture.itertext()) for picture in drawn)


@pytest.mark.parametrize("width", [1280, 500])
def test_a_browser_runs_no_label_and_fits_the_page_to_its_window(hostile, tmp_path, width):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    source = re.sub("<meta http-equiv[^>]*>", "", hostile.read_text("utf-8"))
    (probed := tmp_path / "probed.html").write_text(source.replace("</body>", f"{PROBE}</body>"), "utf-8")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--no-first-run"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server", f"--user-data-dir={tmp_path / 'profile'}"]
    command = [browser, *flags, f"--window-size={width},900", "--dump-dom", probed.as_uri()]
    shown = subprocess.run(command, capture_output=True, timeout=600, check=True).stdout.decode()
    title, scripts, broken_pictures, overflows, requests = re.findall("FACTS (.*?) END", shown)[-1].split("|")
    assert html.unescape(title) == f"</title>{SCRIPT}"
    assert (scripts, broken_pictures, overflows, requests) == ("1", "0", "false", "0")


def test_a_report_is_only_written_as_html(tmp_path):
    with pytest.raises(bw.ModelError, match=r"\.html"):
        bw.report(examples.forest(), bw.Discounted(0.5), tmp_path / "model.csv")


def test_a_state_where_a_log_was_cut_off_is_not_taken_to_be_worth_nothing(tmp_path):
    log = bw.read_log({"state": [*"ababab", "c"], "reward": [7.0] * 7})
    bw.report(log, bw.Discounted(0.99), tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert re.search(r">700(\.0*)?<", page)
    assert "1 of the steps are left out" in page


def test_a_target_that_a_log_never_leaves_needs_no_declaring(tmp_path):
    log = bw.read_log({"a > won": 30, "a > lost": 90})
    bw.report(log, bw.Reach("won", avoid="lost"), tmp_path / "page.html")
    assert ">25%" in (tmp_path / "page.html").read_text("utf-8")


def test_the_inputs_that_matter_most_are_ranked(page):
    model = bw.from_arrays([[0.75, 0.25], [0, 1]], costs={"care": [100, 0]}, terminal=[1], start=0)
    section = page(model, bw.Total()).split("The inputs that matter most")[1].split("</section>")[0]
    cells = re.findall(r"<td[^>]*>([^<]+)</td>", section)
    assert cells == ["care in state 0", "100", "+4", "moving from state 0 to 1", "25%", "-3"]


def test_a_model_from_counts_has_a_section_on_its_uncertain_inputs(tmp_path):
    counts = {"state": ["ill", "ill"], "to": ["ill", "dead"], "count": [30, 10], "cost": [5, 5]}
    bw.report(bw.from_table(counts, terminal="dead", start="ill"), bw.Total(), tmp_path / "page.html")
    assert "Dirichlet draws for 1 row" in (tmp_path / "page.html").read_text(encoding="utf-8")


def ageing(step):
    dies = 0.1 * (step + 1)
    P, states = [[1 - dies, dies], [0, 1]], ["alive", "dead"]
    return bw.from_arrays(P, {"qaly": [0.5, 0]}, costs={"cost": [2000, 0]}, states=states, start="alive")


def test_a_sum_is_explained_and_each_reward_is_shown_apart(page):
    objective = bw.Horizon(2, 1 / 1.03, reward={"qaly": 100_000, "cost": -1})
    source = page(bw.by_step(ageing, steps=2), objective, units={"cost": "€", "qaly": "QALYs", "time": "year"})
    text, years = words(source), 1 + 0.9 / 1.03
    assert f"net benefit over 2 years (discounted at 3% per year) is €{48_000 * years:,.0f}." in text
    assert "Net benefit is QALYs at €100,000 per QALY, less cost." in text
    assert f"QALYs {0.5 * years:.4f} QALYs cost €{2000 * years:,.0f}" in text


def test_a_cohort_is_drawn_over_the_whole_horizon_and_the_dead_get_no_row(page):
    model = bw.from_arrays([[0.99, 0.01], [0, 1]], [1, 0], states=["alive", "dead"], start="alive")
    source = page(model, bw.Horizon(300))
    assert any("cohort" in picture and ">300<" in picture for picture in pictures(source))
    assert re.findall(r"<td[^>]*>(alive|dead)</td>", source) == ["alive"]


def test_rates_and_durations_have_a_report(page):
    unit = bw.from_rates([[0, 0.002], [0.5, 0]], states=["up", "down"], start="up")
    text = words(page(unit, bw.Reach("down", within=100.0), units={"time": "hour"}))
    assert f"“down” within 100 hours is {1 - np.exp(-0.2):.1%}." in text
    shifts = {"state": ["a", "b"], "next_state": ["b", "a"], "probability": [1, 1], "cost": [8, 0], "duration": [1, 3]}
    text = words(page(bw.from_table(shifts), bw.Average(), units={"cost": "$", "time": "day"}))
    assert "average cost per day is $2." in text
    assert "a 25% b 75%" in text


def test_rows_that_are_not_stored_are_not_written_out(page, monkeypatch):
    def step(state, order):
        yield 1.0, (order, state[0]), state[1] - order / 4

    model = bw.from_function(bw.Grid(a=7, b=7), range(7), step, store=False).starting_at((0, 0))
    monkeypatch.setattr("bellwright.sources.function.implicit.model.Factors.whole", None)
    # Ordering 6 costs 1.5 a step, and pays 6 from the third step on.
    assert f"that gives {(6 * 0.9**2 - 1.5) / 0.1:.2f}." in words(page(model, bw.Discounted(0.9)))


def test_a_failed_markov_test_heads_every_page_from_a_log(page, tmp_path):
    log = bw.read_log({"x > m > x > won": 20, "y > m > y > lost": 20}, terminal=["won", "lost"])
    fitted, path = bw.fit(log).model, tmp_path / "other.html"
    priced = fitted.with_rewards(np.ones(5), costs=np.ones(5))
    sources = [page(log, bw.Reach("won")), page(priced, bw.Total(reward="cost"))]
    for result in (
        bw.sensitivity(fitted, bw.Reach("won"), draws=10),
        bw.cost_effectiveness({"one": priced, "two": priced}, cost=bw.Total(), effect=bw.Total()),
    ):
        result.report(path)
        sources.append(path.read_text("utf-8"))
    for source in sources:
        assert re.search(r'</h2>\s*<p class="warning">The log fails the Markov test', source)


def test_a_pickled_model_does_not_take_its_log_along():
    model = bw.fit(bw.read_log([["a", "b"] * 5000])).model
    assert len(pickle.dumps(model)) < 5000


def test_a_unit_must_name_a_reward_or_the_time(page):
    with pytest.raises(bw.ModelError, match="'costs', which is not one of 'cost', 'time'"):
        page(examples.maintenance(), bw.Average(), units={"costs": "$"})


def test_a_long_table_opens_with_the_commonest_state_and_has_its_parts(page):
    def step(state, action):
        yield 1.0, (9, 5), state[0] * (action == "work")

    text = words(page(bw.from_function(bw.Grid(stock=11, day=11), ["rest", "work"], step), bw.Average()))
    assert "stock day action share of the time runner-up would lose 9 5 work 100% rest 9 " in text
