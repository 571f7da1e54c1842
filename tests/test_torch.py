import subprocess
import sys

import numpy as np
import pytest

import bellwright as bw

torch = pytest.importorskip("torch")
from bellwright.torch import solve  # noqa: E402

RNG = np.random.default_rng(0)
P = RNG.dirichlet(np.full(3, 5.0), (3, 2))
D = bw.Discounted(0.9)


def variable(numbers):
    return torch.tensor(numbers, dtype=torch.float64, requires_grad=True)


@pytest.mark.parametrize("shape", [(3,), (3, 2), (3, 2, 3)])
@pytest.mark.parametrize("objective", [D, bw.Horizon(3, minimize=True)], ids=["discounted", "horizon"])
def test_a_soft_solve_passes_gradcheck(objective, shape):
    def outputs(P, R, temperature):
        return solve(P, R, objective, temperature=temperature)[:2]

    assert torch.autograd.gradcheck(outputs, [variable(P), variable(RNG.normal(size=shape)), variable(0.5)])


@pytest.mark.parametrize("objective", [D, bw.Horizon(3), bw.Total()], ids=["discounted", "horizon", "total"])
def test_a_hard_solve_passes_gradcheck(objective):
    def values(logits, R):
        return solve(logits.softmax(2), R, objective, axes="action,state,next", terminal=[2], tol=1e-12).values

    assert torch.autograd.gradcheck(values, [variable(RNG.normal(size=(2, 3, 3))), variable(RNG.normal(size=(3, 2)))])


def test_a_model_keeps_its_rows_and_an_action_that_is_not_offered_gets_no_gradient():
    model, R = bw.from_arrays(P, available=[[1, 0], [1, 1], [1, 1]]), torch.ones(3, 2, requires_grad=True)
    values, logs, solution = solve(model, R, D, temperature=1)
    (values[0] + logs.exp()[:, 1].sum()).backward()
    assert solution.model.dynamics is model.dynamics
    assert values.dtype == R.grad.dtype == torch.float32
    assert (R.grad[0, 1], R.grad.sum()) == (0, pytest.approx(10))


def test_tensors_that_would_get_no_gradient_are_refused():
    with pytest.raises(bw.ModelError, match="one tensor"):
        solve([variable(P[:, 0]), variable(P[:, 1])], np.ones(3), D)


def test_torch_is_not_imported_with_the_package():
    code = "import sys, bellwright as bw; bw.gradient, bw.solve, bw.from_arrays; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
