"""Whole solves through the CUDA kernels."""

import os
import subprocess
import sys
import time

import exact
import numpy as np
import pytest
from devices import has_gpu
from rings import assert_overlap, ring

import bellwright as bw
from bellwright.operators.devices import operator_for

SEEDS = range(40 if has_gpu() else 2)


@pytest.mark.parametrize("method", ["auto", "policy_iteration", "value_iteration", "modified_policy_iteration"])
def test_bounds_hold_the_exact_values(cuda, method):
    for seed in SEEDS:
        model = exact.random_model(seed)
        solution = bw.solve(model, bw.Discounted(0.3), method=method, device=cuda, seed=seed, trace=True)
        exact.assert_proven(solution, exact.best_values(model, 0.3))


def test_refinement_gets_below_the_rounding_of_a_sweep(cuda):
    model = bw.from_arrays([[0.25, 0.75], [0.5, 0.5]], [1.0, 3.0])
    solution = bw.solve(model, bw.Discounted(1 - 1e-9), device=cuda)
    exact.assert_proven(solution, exact.best_values(model, 1 - 1e-9))
    assert solution.gap < 1e-4


def test_a_slowly_mixing_model_agrees_with_the_cpu(cuda):
    model, objective = (ring(5000), bw.Discounted(0.999)) if has_gpu() else (ring(4), bw.Discounted(0.9))
    assert_overlap(bw.solve(model, objective, device=cuda), bw.solve(model, objective))


@pytest.mark.parametrize("objective", [bw.Discounted(0.7), bw.Horizon(4, terminal_values=[1, 2, 3])], ids=repr)
def test_policies_are_found_and_evaluated_as_on_the_cpu(cuda, objective):
    model = ring(3)
    best, uniform = bw.solve(model, objective), bw.Policy.uniform(model)
    assert_overlap(bw.solve(model, objective, device=cuda, warm_start=best), best)
    assert_overlap(bw.evaluate(model, objective, best.policy, device=cuda), best)
    assert_overlap(bw.evaluate(model, objective, uniform, device=cuda), bw.evaluate(model, objective, uniform))


def test_a_method_that_needs_main_memory_is_refused(cuda):
    with pytest.raises(bw.ModelError, match="'gauss_seidel' runs only"):
        bw.solve(ring(3), bw.Discounted(0.9), method="gauss_seidel", device=cuda)


def test_a_model_too_large_for_the_gpu_is_told_what_it_needs(cuda, monkeypatch):
    from bellwright.operators.cuda import gpu

    monkeypatch.setattr(gpu, "free_memory", lambda: 1000)
    with pytest.raises(bw.ModelError, match=r"needs about 2\.\d+e-05 GB on the GPU, which has 1e-06 GB free"):
        bw.solve(ring(100), bw.Discounted(0.9), device=cuda)


def test_without_a_gpu_there_is_a_message_and_no_answer():
    command = [sys.executable, "-m", "bellwright", "solve", "forest", "--discount", "0.9", "--device", "cuda"]
    hidden = os.environ | {
        "CUDA_VISIBLE_DEVICES": "",
        "NUMBA_ENABLE_CUDASIM": "0",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    result = subprocess.run(command, env=hidden, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert '[cuda]"' in result.stderr or "needs an NVIDIA GPU" in result.stderr


@pytest.mark.skipif(not has_gpu(), reason="needs a GPU")
def test_arrays_on_the_gpu_are_taken_as_input():
    import cupy
    from cupyx.scipy.sparse import csr_matrix

    rows, rewards = np.array([[0.5, 0.5], [0, 1], [0, 1]]), np.array([5.0, 10, -1])
    given = [(csr_matrix(cupy.asarray(rows)), cupy.asarray(rewards), cupy.asarray([0, 0, 1]), cupy.asarray([0, 1, 0]))]
    torch = pytest.importorskip("torch")
    given.append([torch.tensor(array, device="cuda") for array in (rows, rewards, [0, 0, 1], [0, 1, 0])])
    for arrays in given:
        solution = bw.solve(bw.from_pairs(*arrays), bw.Discounted(0.95), device="cuda")
        assert solution.values == pytest.approx([-60 / 7, -20])


@pytest.mark.skipif(not has_gpu(), reason="needs a GPU")
def test_large_arrays_cross_the_bus_unchanged():
    from bellwright.operators.cuda.gpu import download, upload

    array = np.random.default_rng(0).integers(2**31, size=17_000_003, dtype=np.int32)
    assert (upload(array).get() == array).all()
    assert (download(upload(array)) == array).all()


@pytest.mark.parametrize(
    "objective",
    [bw.Total(), bw.Average(), bw.Reach(3, avoid=0), bw.Reach(3, within=3), bw.Until([0, 3], reward=1)],
    ids=repr,
)
def test_objectives_without_a_discount_agree_with_the_cpu(cuda, objective):
    rows = np.random.default_rng(0).dirichlet([1, 1, 1, 40], 8)
    terminal = [3] if isinstance(objective, bw.Total) else []
    model = bw.from_pairs(rows, np.cos(np.arange(8)), np.arange(8) // 2, np.arange(8) % 2, terminal=terminal)
    best, uniform = bw.solve(model, objective), bw.Policy.uniform(model)
    assert_overlap(bw.solve(model, objective, device=cuda), best)
    assert_overlap(bw.evaluate(model, objective, uniform, device=cuda), bw.evaluate(model, objective, uniform))


@pytest.mark.skipif(has_gpu(), reason="it is about the simulator")
def test_simulated_lanes_share_one_array_however_slowly_it_is_made(cuda, monkeypatch):
    model, empty = ring(16), np.empty
    space = operator_for(cuda)(model.dynamics, model.reward().per_pair, 0.5).space
    vector = space.put(np.arange(16.0))
    monkeypatch.setattr(np, "empty", lambda *args: time.sleep(0.02) or empty(*args))
    assert space.sum(vector) == 120
