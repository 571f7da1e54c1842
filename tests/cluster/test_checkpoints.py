"""Stopping a run and resuming it."""

from dataclasses import replace

import exact
import numpy as np
import pytest
from rings import assert_overlap, ring, ring_pairs

import bellwright as bw
from bellwright.model import Labels

MODEL = ring(30)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.checkpoint"


def stop(path, rounds, objective, model=MODEL, **options):
    with pytest.raises(bw.ConvergenceError):
        bw.solve(model, objective, checkpoint=path, max_rounds=rounds, **options)


@pytest.mark.parametrize(
    "objective", [bw.Discounted(0.9), bw.Discounted(0.9, minimize=True), bw.Until(0, minimize=True)], ids=repr
)
def test_a_resumed_run_does_not_repeat_its_rounds(path, objective):
    whole = bw.solve(MODEL, objective, method="value_iteration")
    stop(path, whole.rounds // 2, objective, method="value_iteration")
    resumed = bw.solve(MODEL, objective, method="value_iteration", checkpoint=path)
    assert_overlap(resumed, whole)
    assert resumed.rounds < 0.7 * whole.rounds


def test_a_run_for_the_average_resumes(path):
    stop(path, 3, bw.Average(), method="value_iteration")
    assert_overlap(bw.solve(MODEL, bw.Average(), checkpoint=path), bw.solve(MODEL, bw.Average()))


@pytest.mark.parametrize(
    "objective", [bw.Horizon(20, 0.9, np.arange(30.0)), bw.Reach(0, 15, within=20)], ids=["horizon", "within"]
)
def test_a_horizon_resumes_bit_for_bit(path, objective):
    whole = bw.solve(MODEL, objective)
    stop(path, 1, objective)
    stop(path, 11, objective)
    for rounds in 8, 1:  # the second time, the checkpoint is that of a finished run
        resumed = bw.solve(MODEL, objective, checkpoint=path)
        assert resumed.rounds == rounds
        assert (resumed.lower.tolist(), resumed.upper.tolist()) == (whole.lower.tolist(), whole.upper.tolist())
        assert list(resumed.policy.steps) == list(whole.policy.steps)


def test_a_crash_loses_only_the_rounds_since_the_last_save(path):
    def crash(progress):
        if progress.rounds == 7:
            raise SystemExit

    with pytest.raises(SystemExit):
        bw.solve(MODEL, bw.Horizon(10), checkpoint=path, checkpoint_every=0, progress=crash)
    assert bw.solve(MODEL, bw.Horizon(10), checkpoint=path).rounds == 4


def test_a_run_passes_from_the_gpu_to_the_cpu(path, cuda):
    stop(path, 2, bw.Horizon(5), device=cuda)
    resumed = bw.solve(MODEL, bw.Horizon(5), checkpoint=path)
    assert resumed.rounds == 3
    assert_overlap(resumed, bw.solve(MODEL, bw.Horizon(5)))


def changed(position):
    rows, rewards, state, action = ring_pairs(30)
    arrays = rows.data[3:5], rows.indices[3:5], rewards[3:5]
    arrays[position][:] = arrays[position][::-1].copy()
    return bw.from_pairs(rows, rewards, state, action)


@pytest.mark.parametrize(
    "other", [ring(31), changed(0), changed(1), changed(2)], ids=["size", "probability", "successor", "reward"]
)
def test_a_checkpoint_of_another_model_is_refused_and_kept(path, other):
    stop(path, 1, bw.Horizon(5))
    before = path.read_bytes()
    with pytest.raises(bw.ModelError, match="is for another model"):
        bw.solve(other, bw.Horizon(5), checkpoint=path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("kind", ["states", "actions"])
def test_a_checkpoint_of_a_model_with_other_labels_is_refused(path, kind):
    stop(path, 1, bw.Horizon(5))
    with pytest.raises(bw.ModelError, match="other labels"):
        bw.solve(replace(MODEL, **{kind: Labels(getattr(MODEL, kind)[::-1])}), bw.Horizon(5), checkpoint=path)


@pytest.mark.parametrize(
    "change", [{"steps": 6}, {"discount": 0.9}, {"minimize": True}, {"terminal_values": {3: 1}}], ids=str
)
def test_a_checkpoint_of_another_objective_is_refused(path, change):
    stop(path, 1, bw.Horizon(5))
    with pytest.raises(
        bw.ModelError, match=r"is for Horizon\(minimize=False, steps=5, discount=1.0\), not for Horizon"
    ):
        bw.solve(MODEL, replace(bw.Horizon(5), **change), checkpoint=path)


def test_discounts_by_step_are_not_taken_for_the_same_numbers_by_state(path):
    discounts = np.linspace(0.5, 1, MODEL.n_states)
    stop(path, 1, bw.Horizon(len(discounts), discounts))
    with pytest.raises(bw.ModelError, match="not for Horizon"):
        bw.solve(MODEL, bw.Horizon(len(discounts), discounts[None]), checkpoint=path)


def test_a_checkpoint_of_another_policy_is_refused(path):
    objective = bw.Horizon(20)
    best, worst = bw.solve(MODEL, objective).policy, bw.solve(MODEL, replace(objective, minimize=True)).policy
    for policy, other in (best, worst), (best.at(0), worst.at(0)):
        path.unlink(missing_ok=True)
        exact.however_far(bw.evaluate, MODEL, objective, policy, checkpoint=path, max_rounds=5)
        with pytest.raises(bw.ModelError, match="another model, reward or policy"):
            bw.evaluate(MODEL, objective, other, checkpoint=path)
        assert_overlap(bw.evaluate(MODEL, objective, policy, checkpoint=path), bw.evaluate(MODEL, objective, policy))


def test_a_damaged_checkpoint_or_another_file_is_refused_and_kept(path):
    stop(path, 3, bw.Horizon(5))
    sound = path.read_bytes()
    middle = sound.index(b"values.npy") + 200
    for content in b"", b"state,action\n", sound[:-40], sound[:middle] + b"\xff" + sound[middle + 1 :]:
        path.write_bytes(content)
        with pytest.raises(bw.ModelError, match="not a checkpoint, or it is damaged"):
            bw.solve(MODEL, bw.Horizon(5), checkpoint=path)
        assert path.read_bytes() == content


def test_a_failed_save_leaves_the_last_one(path, monkeypatch):
    def fill_the_disk(file, **arrays):
        file.write(b"half")
        raise OSError("no space left")

    stop(path, 2, bw.Horizon(5))
    with monkeypatch.context() as patch, pytest.raises(OSError, match="no space"):  # noqa: PT012
        patch.setattr(np, "savez", fill_the_disk)
        bw.solve(MODEL, bw.Horizon(5), checkpoint=path)
    assert bw.solve(MODEL, bw.Horizon(5), checkpoint=path).rounds == 3


def test_a_folder_that_is_missing_is_found_in_the_first_round(tmp_path):
    rounds = []
    with pytest.raises(FileNotFoundError, match="nowhere"):
        bw.solve(MODEL, bw.Horizon(50), checkpoint=tmp_path / "nowhere" / "run", progress=rounds.append)
    assert len(rounds) == 1
