import json

import numpy as np
import pytest
from continuous import stiff_rates, with_durations

import bellwright as bw


def chain(seed):
    rng = np.random.default_rng(seed)
    rates = stiff_rates(rng, 6, ring=False)[0]
    rates[4] = 0
    options = {"costs": {"wear": rng.random((6, 6))}, "once": {"net gain": rng.normal(size=(6, 6))}, "terminal": ["f"]}
    return bw.from_rates(rates, {"net gain": rng.normal(size=6)}, states="abcdef", start="b", **options)


@pytest.mark.parametrize("extension", [".npz", ".drn", ".umb", ".tra"])
def test_a_chain_with_rates_reads_back_with_the_same_answers(extension, tmp_path):
    for seed in range(5):
        bw.write(model := chain(seed), tmp_path / f"model{extension}")
        again = bw.read(tmp_path / f"model{extension}")
        assert (again.time, list(again.states), again.terminal.sum()) == ("rates", list("abcdef"), 1)
        assert again.generator().toarray() == pytest.approx(model.generator().toarray(), rel=1e-14, abs=0)
        assert again.holding_times == pytest.approx(model.holding_times)
        for name, reward in model.rewards.items():
            objective = bw.Discounted(rate=0.01, reward=name)
            assert again.rewards[name].is_cost == reward.is_cost
            assert bw.evaluate(again, objective).start_value == pytest.approx(bw.evaluate(model, objective).start_value)


def test_only_the_native_file_holds_durations_and_it_has_a_new_version_for_them(tmp_path):
    rng = np.random.default_rng(0)
    model = with_durations(rng.dirichlet(np.ones(3), (2, 3)), rng.random((2, 3, 3)), *rng.random((2, 3, 2)))
    bw.write(model, tmp_path / "timed.npz")
    bw.write(model.jump_chain(), tmp_path / "plain.npz")
    again = bw.read(tmp_path / "timed.npz")
    assert (again.durations == model.durations).all()
    assert (again.reward().per_time == model.reward().per_time).all()
    for name, version in (("timed.npz", 2), ("plain.npz", 1)):
        with np.load(tmp_path / name) as arrays:
            assert json.loads(arrays["bellwright"].tobytes())["version"] == version
    for extension in (".drn", ".umb", ".tra", ".mdp"):
        with pytest.raises(bw.ModelError, match="durations"):
            bw.write(model, tmp_path / f"model{extension}")


def test_a_tra_file_holds_rates_only_if_it_or_the_user_says_so(tmp_path):
    path, body = tmp_path / "model.tra", "2 2\n0 1 3.5\n1 0 0.2\n"
    path.write_text(body)
    with pytest.raises(bw.ModelError, match="rates=True"):
        bw.read(path)
    assert bw.read(path, rates=True).exit_rates.tolist() == [3.5, 0.2]
    path.write_text("# Transitions (CTMC)\n" + body)
    assert bw.read(path).time == "rates"
    path.write_text("# Transitions (DTMC)\n2 2\n0 1 1\n1 0 1\n")
    with pytest.raises(bw.ModelError, match="these are probabilities"):
        bw.read(path, rates=True)


def test_the_workstation_cluster_has_its_published_availability(corpus):
    model = bw.read(corpus / "refused/ctmc_cluster2.drn")
    assert np.asarray(bw.long_run(model))[model.sets["premium"]].sum() == pytest.approx(0.9999615335623628, rel=1e-9)
