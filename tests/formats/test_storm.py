"""Storm reads what Bellwright writes and gets the same answers, and the other way round."""

import numpy as np
import pytest
from file_models import members, random_model, rewards, transitions

import bellwright as bw
from bellwright.formats.export import identifiers

stormpy = pytest.importorskip("stormpy")

PROGRAM = """
{kind}
module walk
  x : [0..3];
  [go] x < 3 -> 1/3 : (x' = x + 1) + 2/3 : (x' = 0);
  [go] x = 1 -> (x' = 3);
  [] x = 2 -> (x' = 1);
endmodule
label "top" = x = 3;
rewards true : 1; endrewards
rewards "time" x = 1 : 5; [go] true : 1/7; endrewards
"""


def load(path):
    return (stormpy.build_model_from_drn if path.suffix == ".drn" else stormpy.build_model_from_umb)(path)


def values(model, formula):
    result = stormpy.model_checking(model, stormpy.parse_properties(formula)[0])
    return [result.get_value(state) for state in range(model.nr_states)]


def build(tmp_path, kind):
    (tmp_path / "walk.prism").write_text(PROGRAM.format(kind=kind))
    program = stormpy.parse_prism_program(tmp_path / "walk.prism", prism_compatibility=kind == "ctmc")
    return stormpy.build_model(program, options=stormpy.BuilderOptions(build_full=True))


@pytest.mark.parametrize("extension", [".drn", ".umb"])
def test_storm_gets_the_same_answers_from_a_written_file(extension, tmp_path):
    compared = 0
    for seed in range(60):
        model, path = random_model(seed), tmp_path / f"model{extension}"
        bw.write(model, path)
        theirs = load(path)
        assert (theirs.nr_states, theirs.nr_choices) == (model.n_states, model.n_pairs)
        assert list(theirs.initial_states) == ([0] if model.start is None else np.flatnonzero(model.start).tolist())
        for name, spelled in zip(model.rewards, identifiers(model.rewards, "r"), strict=True):
            if model.rewards[name].per_pair.any():  # Storm drops a reward that is 0 throughout
                ours = bw.solve(model, bw.Horizon(6, reward=name, minimize=False)).values
                assert values(theirs, f'R{{"{spelled}"}}max=? [C<=6]') == pytest.approx(ours, rel=1e-9, abs=1e-9)
                compared += 1
        for name, spelled in zip(model.sets, identifiers(model.sets, "s"), strict=True):
            if name != "init" and model.sets[name].any():
                assert list(theirs.labeling.get_states(spelled)) == np.flatnonzero(model.sets[name]).tolist()
    assert compared > 50


@pytest.mark.parametrize("extension", [".drn", ".umb"])
def test_storm_gets_the_published_answers_from_a_rewritten_benchmark(extension, corpus, tmp_path):
    bw.write(bw.read(corpus / "qvbs/wlan.0_COL0.drn"), path := tmp_path / f"model{extension}")
    assert values(load(path), 'R{"cost"}min=? [F "goal_cost_min"]')[0] == pytest.approx(7625, rel=1e-5)
    assert values(load(path), 'R{"time"}max=? [F "goal_time_max"]')[0] == pytest.approx(3791.904761904762, rel=1e-5)


@pytest.mark.parametrize("kind", ["mdp", "dtmc"])
def test_each_of_storm_s_exports_gives_the_same_model(kind, tmp_path):
    theirs, io = build(tmp_path, kind), stormpy.io
    exporting = io.DirectEncodingExporterOptions()
    exporting.output_precision = 17
    io.export_to_drn(theirs, tmp_path / "model.drn", options=exporting)
    model = bw.read(tmp_path / "model.drn")
    ours = bw.solve(model, bw.Horizon(9, reward="time")).values
    assert values(theirs, 'R{"time"}max=? [C<=9]') == pytest.approx(ours, rel=1e-12)
    for compression in (io.CompressionMode.GZIP, io.CompressionMode.XZ, io.CompressionMode.NO_COMPRESSION):
        options = io.UmbExportOptions()
        options.compression = compression
        io.export_to_umb(theirs, tmp_path / "model.umb", options=options)
        other = bw.read(tmp_path / "model.umb")
        assert (transitions(other), members(other)) == (transitions(model), members(model))
        assert (rewards(other, "time"), rewards(other, "default")) == (rewards(model, "time"), rewards(model, "reward"))


@pytest.mark.parametrize("extension", [".drn", ".umb"])
def test_a_ctmc_has_storm_s_answers_when_read_and_when_written(extension, tmp_path):
    theirs, path, query = build(tmp_path, "ctmc"), tmp_path / f"model{extension}", 'R{"time"}=? [C<=2.5]'
    (stormpy.io.export_to_drn if extension == ".drn" else stormpy.io.export_to_umb)(theirs, path)
    model = bw.read(path)
    assert bw.evaluate(model, bw.Horizon(2.5, reward="time")).values == pytest.approx(values(theirs, query), rel=1e-5)
    bw.write(model, path)
    assert values(load(path), query) == pytest.approx(values(theirs, query), rel=1e-5)


def test_storm_s_continuous_time_and_interval_exports_are_refused_by_name(tmp_path):
    stormpy.io.export_to_umb(build(tmp_path, "ma"), path := tmp_path / "model.umb")
    with pytest.raises(bw.ModelError, match="Markov automaton"):
        bw.read(path)
    options = stormpy.io.UmbExportOptions()
    options.value_type = stormpy.io.UmbExportValueType.DOUBLE_INTERVAL
    stormpy.io.export_to_umb(build(tmp_path, "mdp"), path, options=options)
    with pytest.raises(bw.ModelError, match="an interval model"):
        bw.read(path)
