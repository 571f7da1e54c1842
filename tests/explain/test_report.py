import base64
import html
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
    bw.report(model.starting_at(SCRIPT), bw.Discounted(0.99), path, policies=policies, title=f"</title>{SCRIPT}")
    return path


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page.partition("<body>")[2])).split())


def test_the_decision_comes_first_in_plain_words(page):
    model = examples.maintenance().starting_at("new")
    text = words(page(model, bw.Discounted(0.99), policies={"run to failure": {"worn": "run", "poor": "run"}}))
    parts = [
        "run in state new. repair in states worn and poor. replace in state failed.",
        "From new, that gives 15,662.7.",
        "“run to failure” gives 40,634.2, so the best policy saves 24,971.5, or 61.5%.",
        "The policy The runner-up",
        "Compared with",
        "Pictures",
        "How sure",
        "rescaled",
    ]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)
    low, high = map(float, re.search(r"anywhere from (\d+) to (\d+)", text).groups())
    # At worst, 0.005 moves from each row's cheapest outcome to its dearest.
    worst = np.array([[0.845, 0.12, 0.035], [0.795, 0.205, 0], [1 / 3 - 0.005, 1 / 3, 1 / 3 + 0.005]])
    assert low < 15662.7
    assert 0 <= high - np.linalg.solve(np.eye(3) - 0.99 * worst, [0, 900, 900])[0] < 10


def test_neighbouring_states_are_worded_as_a_stretch(page):
    text = words(page(examples.car_replacement(), bw.Average()))
    assert "buy age 12 in states age 1, age 2 and age 26 to age 40. keep in states age 3 to age 25." in text
    assert "150.946" in text


@pytest.mark.parametrize(
    ("model", "objective", "said"),
    [
        (examples.corner_grid, bw.Total(), "equally often, gives -16,"),
        (examples.forest, bw.Horizon(0), "over 0 steps"),
        (examples.random_walk, bw.Until(10, reward=1), "is inf."),
        (lambda: bw.from_arrays(np.eye(2), [1, -1]), bw.Total(), "plus infinity from some states"),
    ],
)
def test_other_objectives_have_a_report(page, model, objective, said):
    assert said in words(page(model(), objective))


def test_a_log_gets_a_recommendation_and_its_assumptions(page):
    model = examples.maintenance().starting_at("new")
    log = bw.simulate(model, bw.Policy.uniform(model), episodes=400, steps=50, seed=0)
    text = words(page(log, bw.Discounted(0.9), seed=0))
    assert bw.recommend(log, bw.Discounted(0.9), seed=0).summary in text
    assert "repair in state poor" in text
    assert "nothing unlogged" in text
    assert "proven" not in text


def test_a_log_without_actions_is_said_to_be_an_estimate(page):
    text = words(page(bw.read_log([["a", "b", "won"], ["a", "lost"]], terminal=["won", "lost"]), bw.Reach("won")))
    assert re.search(r"reaching won is 0\.50*\.", text)
    assert "not statistical" in text


def test_the_page_does_not_grow_with_the_model(page, monkeypatch):
    # The limits are lowered in step with the model, which stands for one of a million states.
    monkeypatch.setattr("bellwright.explain.report.certainty.VARIED_ENTRIES", 1000)
    monkeypatch.setattr("bellwright.explain.report.of_model.COHORT_ENTRIES", 1000)
    n = 100_000
    stay = sparse.eye_array(n, format="csr")
    model = bw.from_arrays([stay, stay], np.random.default_rng(0).random((n, 2)), states=[f"s{i}" for i in range(n)])
    assert len(page(model, bw.Discounted(0.5))) < 500_000


def test_labels_stay_text_in_the_page_and_its_pictures(hostile):
    source = hostile.read_text("utf-8")
    assert "<script" not in source
    assert SCRIPT in words(source)
    assert set(re.findall(r'<img [^>]*src="(.{19})', source)) == {"data:image/svg+xml;"}
    pictures = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r'base64,([^"]*)"', source)]
    assert not any(part.tag.endswith(("script", "img")) for picture in pictures for part in picture.iter())
    assert any("$a$ & 磨损" in "".join(picture.itertext()) for picture in pictures)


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
    assert ">0.25" in (tmp_path / "page.html").read_text("utf-8")


def test_the_inputs_that_matter_most_are_ranked(page):
    model = bw.from_arrays([[0.75, 0.25], [0, 1]], costs={"care": [100, 0]}, terminal=[1], start=0)
    section = page(model, bw.Total()).split("The inputs that matter most")[1].split("</section>")[0]
    cells = re.findall(r"<td[^>]*>([^<]+)</td>", section)
    assert cells == [
        "care",
        "0",
        "100",
        "4",
        "probability",
        "0",
        "1",
        "0.25",
        "-3",
    ]


def test_a_model_from_counts_has_a_section_on_its_uncertain_inputs(tmp_path):
    counts = {"state": ["ill", "ill"], "to": ["ill", "dead"], "count": [30, 10], "cost": [5, 5]}
    bw.report(bw.from_table(counts, terminal="dead", start="ill"), bw.Total(), tmp_path / "page.html")
    assert "Dirichlet draws for 1 row" in (tmp_path / "page.html").read_text(encoding="utf-8")
