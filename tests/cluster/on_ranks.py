"""Tests that every rank runs. test_mpiexec.py starts them."""

import signal
from pathlib import Path

import conformance
import exact
import numpy as np
import pytest
from conformance import *  # noqa: F403
from devices import has_gpu
from mpi4py import MPI
from rings import assert_overlap, ring, ring_pairs

import bellwright as bw
from bellwright.operators.devices import operator_for
from bellwright.operators.mpi import Halo, MpiBellman, Team, team
from bellwright.solvers.cluster import spreading
from bellwright.solvers.cluster.parts import share_of

COMM = MPI.COMM_WORLD
IS_LAST = COMM.rank == COMM.size - 1
OBJECTIVES = [bw.Discounted(0.9), bw.Horizon(30, minimize=True)]


@pytest.fixture
def folder(request):
    """The same for all ranks, which are started in a temporary one."""
    (folder := Path(request.node.name)).mkdir(exist_ok=True)
    return folder


@pytest.fixture(params=["short rows", "chain", "few shared rows"])
def subject(request):
    subject = conformance.Subject(conformance.model_of(request.param), "cpu")
    part, first_pair = share_of(subject.model, Team()), subject.model.dynamics.first_pair
    local = operator_for("cpu")(part.block.dynamics, part.block.reward().per_pair, conformance.DISCOUNT)
    subject.bellman = MpiBellman(local, Halo(part.team, part.own, part.ghosts))
    subject.space, subject.states = subject.bellman.space, slice(part.own.start, part.own.stop)
    subject.pairs = slice(first_pair[part.own.start], first_pair[part.own.stop])
    return subject


def ring_part(n_states, comm=COMM):
    return bw.part_from_pairs(*ring_pairs(n_states, np.array_split(range(n_states), comm.size)[comm.rank]), comm=comm)


def assert_gathers_to(own, expected):
    whole = bw.gather(own)
    assert (whole is None) == (COMM.rank > 0)
    if whole:
        assert_overlap(whole, expected)
        assert whole.policy == expected.policy
        assert whole.table().shape[0] == expected.model.n_states


@pytest.mark.parametrize("method", ["auto", "policy_iteration", "modified_policy_iteration"])
def test_bounds_hold_the_exact_values_even_with_more_ranks_than_states(method):
    for seed in range(8):
        model, discount = exact.random_model(seed), [0.5, 0.9, 0.999999][seed % (3 if method == "auto" else 2)]
        solution = bw.solve(model, bw.Discounted(discount), method=method, comm=COMM, seed=seed, trace=True)
        exact.assert_proven(solution, truth := exact.best_values(model, discount))
        exact.assert_between(solution.trace[0].lower, truth, solution.trace[0].upper)


@pytest.mark.parametrize("objective", OBJECTIVES, ids=repr)
@pytest.mark.parametrize("n_states", [3, 40])
def test_generated_and_read_parts_agree_with_one_process(folder, objective, n_states):
    model = ring(n_states)
    if COMM.rank == 0:
        bw.write(model, folder / "ring.npz")
    COMM.Barrier()
    expected = bw.solve(model, objective)
    for part in ring_part(n_states), bw.read_part(folder / "ring.npz"):
        assert part.n_states <= -(-n_states // COMM.size)
        own = bw.solve(part, objective, comm=COMM)
        assert_gathers_to(own, expected)
        assert_gathers_to(bw.evaluate(part, objective, own.policy), expected)
        assert_gathers_to(bw.evaluate(part, objective, expected.policy, warm_start=expected), expected)


def test_a_slowly_mixing_chain_gets_a_preconditioner_on_each_rank():
    model, objective = ring(3000), bw.Discounted(0.9999)
    found = bw.evaluate(model, objective, [1] * 3000, comm=COMM)
    assert_overlap(found, bw.evaluate(model, objective, [1] * 3000))
    assert "multigrid" in found.method
    assert found.rounds < 20


@pytest.mark.parametrize("objective", [*OBJECTIVES, bw.Average()], ids=repr)
def test_ranks_share_the_calls_of_a_model_without_stored_rows(objective):
    def step(state, move):
        return [(0.75, (state + move) % 20, state % 7 - move), (0.25, 0, 0)]

    stored, unstored = (bw.from_function(0, [1, 2, 5], step, store=store) for store in (True, False))
    solution, expected = bw.solve(unstored, objective, comm=COMM), bw.solve(stored, objective)
    assert_overlap(solution, expected)
    assert solution.q_values[3] == pytest.approx(expected.q_values[3], rel=1e-5)
    assert_overlap(bw.evaluate(unstored, objective, solution.policy, comm=COMM), expected)


def test_a_model_without_stored_rows_may_have_several_gains():
    model = bw.from_function(0, [1, 2], lambda state, move: [(1, state or move, state)], store=False)
    assert bw.solve(model, bw.Average(), comm=COMM).values == pytest.approx([2, 1, 2])


def test_a_schedule_has_every_step():
    model, objective = ring(40), bw.Horizon(25, terminal_values=np.arange(40.0))
    expected, found = bw.solve(model, objective), bw.solve(model, objective, comm=COMM)
    assert list(found.policy.steps) == list(expected.policy.steps)
    assert np.asarray(found.q_values) == pytest.approx(np.asarray(expected.q_values))


def test_a_random_policy_is_evaluated():
    model, objective = ring(9), bw.Discounted(0.9)
    policy = {state: {0: 0.25, 1: 0.75} if state > 5 else 1 for state in model.states}
    found, expected = bw.evaluate(model, objective, policy, comm=COMM), bw.evaluate(model, objective, policy)
    assert_overlap(found, expected)
    assert found.policy == expected.policy
    assert found.policy_loss == pytest.approx(expected.policy_loss)


def test_states_worth_nothing_do_not_hold_up_the_rest():
    model = bw.from_arrays(np.eye(8)[[1, 2, 3, 4, 5, 6, 7, 7]], [1.0, 0, 0, 0, 2, 0, 0, 0])
    exact.assert_proven(bw.solve(model, bw.Discounted(0.5), comm=COMM), exact.best_values(model, 0.5))


def test_ranks_wrap_the_gpu_operator(cuda):
    model, objective = ring(8), bw.Discounted(0.2)
    assert_overlap(bw.solve(model, objective, comm=COMM, device=cuda), bw.solve(model, objective))


@pytest.mark.skipif(not has_gpu(), reason="the simulator would take minutes")
def test_ranks_precondition_on_the_gpu():
    model, objective = ring(3000), bw.Discounted(0.999)
    found = bw.solve(model, objective, method="policy_iteration", comm=COMM, device="cuda")
    assert_overlap(found, bw.solve(model, objective))
    assert "Neumann series" in found.method


@pytest.mark.parametrize("objective", OBJECTIVES, ids=repr)
def test_a_checkpoint_passes_between_ranks_and_one_process(folder, objective):
    model, options = ring(50), {"method": "value_iteration", "checkpoint": folder / "run"}
    expected = bw.solve(model, objective, method="value_iteration")
    with pytest.raises(bw.ConvergenceError, match="max_rounds"):
        bw.solve(ring_part(50), objective, max_rounds=10, **options)
    if COMM.rank == 0:
        exact.however_far(bw.solve, model, objective, max_rounds=10, **options)
    resumed = bw.solve(model, objective, comm=COMM, **options)
    assert_overlap(resumed, expected)
    assert resumed.rounds <= expected.rounds - 18


def test_a_limit_that_one_rank_meets_stops_all():
    with pytest.raises(bw.ConvergenceError, match="time_limit") as stopped:
        bw.solve(ring(50), bw.Discounted(0.999), method="value_iteration", time_limit=1e-9, comm=COMM)
    assert len(set(COMM.allgather(str(stopped.value)))) == 1
    assert len(stopped.value.solution.lower) == 50


def test_an_error_on_one_rank_is_raised_on_all():
    def progress(progress):
        if IS_LAST and progress.rounds == 3:
            raise MemoryError("too little")

    with pytest.raises(MemoryError, match="too little"):
        bw.solve(ring(50), bw.Discounted(0.999), method="value_iteration", progress=progress, comm=COMM)
    assert_overlap(bw.solve(ring(5), OBJECTIVES[0], comm=COMM), bw.solve(ring(5), OBJECTIVES[0]))


def test_a_fault_in_one_block_is_named_on_all_ranks():
    rows, *rest = ring_pairs(12, np.array_split(range(12), COMM.size)[COMM.rank])
    rows.data[-1] += 0.5 * IS_LAST
    with pytest.raises(bw.ModelError, match=r"state 11, action 1 sum to 1\.5"):
        bw.part_from_pairs(rows, *rest)
    with pytest.raises(bw.ModelError, match="start at 1, not 0"):
        bw.part_from_pairs(*ring_pairs(12, [1]))


@pytest.mark.parametrize("objective", [bw.Total(), bw.Average(), bw.Reach(0), bw.Until(0)], ids=repr)
def test_objectives_that_need_the_whole_graph_are_refused_by_name(objective):
    with pytest.raises(bw.ModelError, match=f"{type(objective).__name__} needs the whole graph"):
        bw.solve(ring_part(8), objective)


def test_a_part_cannot_be_mistaken_for_the_model():
    with pytest.raises(bw.ModelError, match="spread over several ranks"):
        bw.q_values(ring_part(8), bw.Discounted(0.5), {})


@pytest.mark.skipif(COMM.size == 1, reason="one rank agrees with itself")
def test_ranks_that_would_not_solve_the_same_are_refused(folder):
    rows, rewards, *pairs = ring_pairs(8)
    same = {"model": ring(8), "objective": bw.Discounted(0.5)}
    for name, other in [
        ("model", ring(9)),
        ("model", bw.from_pairs(rows, rewards[::-1], *pairs)),
        ("objective", bw.Discounted(0.6)),
        ("method", "value_iteration"),
        ("warm_start", np.ones(8)),
    ]:
        with pytest.raises(bw.ModelError, match=f"rank {COMM.size - 1} has another {name} than rank 0"):
            bw.solve(**same | ({name: other} if IS_LAST else {}), comm=COMM)
    rows, rewards, *pairs = ring_pairs(200)
    rewards[1] += 1e-12 * IS_LAST
    with pytest.raises(bw.ModelError, match="another model"):
        bw.solve(bw.from_pairs(rows, rewards, *pairs), same["objective"], comm=COMM)
    with pytest.raises(bw.ModelError, match=r"out of step|another checkpoint"):
        bw.solve(**same, checkpoint=folder / "run" if IS_LAST else None, comm=COMM)
    part = ring_part(8)
    with pytest.raises(bw.ModelError, match="out of step"):
        bw.gather(part) if IS_LAST else bw.solve(part, OBJECTIVES[0])


def test_each_group_of_ranks_solves_its_own_model_until_it_is_freed():
    group = COMM.Split(COMM.rank % 2, -COMM.rank)
    part = ring_part(n_states := 10 + COMM.rank % 2, group)
    whole = bw.gather(bw.solve(part, OBJECTIVES[0], comm=group))
    assert (whole is None) == (group.rank > 0)
    if whole:
        assert_overlap(whole, bw.solve(ring(n_states), OBJECTIVES[0]))
    if COMM.size > 1:
        with pytest.raises(bw.ModelError, match="not the communicator that this part was made with"):
            bw.solve(part, OBJECTIVES[0], comm=COMM)
    group.Free()
    with pytest.raises(bw.ModelError, match="has been freed"):
        bw.solve(part, OBJECTIVES[0])


def test_labels_need_not_be_pickled_and_messages_may_pass_the_largest_count(monkeypatch):
    class Local: ...

    monkeypatch.setattr(team, "MOST_BYTES", 100)
    model = bw.from_pairs(*ring_pairs(6), states=[Local() for _ in range(6)], actions=[Local(), Local()])
    objective = bw.Horizon(3, terminal_values={model.states[2]: 5})
    assert_overlap(bw.solve(model, objective, comm=COMM), bw.solve(model, objective))


def test_a_sum_of_rewards_is_solved():
    rows, rewards, *pairs = ring_pairs(9)
    model = bw.from_pairs(rows, {"sales": rewards}, *pairs, costs={"wages": rewards**2})
    objective = bw.Discounted(0.9, reward={"sales": 3, "wages": -1})
    assert_overlap(bw.solve(model, objective, comm=COMM), bw.solve(model, objective))


def test_ctrl_c_on_all_ranks_gives_each_the_bounds_even_if_it_has_no_states_or_hears_late(monkeypatch):
    def press(*_):
        signal.raise_signal(signal.SIGINT)

    def progress(progress):
        if progress.rounds == 2:
            press()

    def joined(*arguments, join=spreading.joined):
        press()
        return join(*arguments)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(spreading, "joined", joined)
    with pytest.raises(KeyboardInterrupt, match="after 2 rounds") as stopped:
        bw.solve(ring(3), bw.Discounted(0.999), method="value_iteration", progress=progress, comm=COMM)
    assert len(stopped.value.solution.lower) == 3


def test_an_error_just_before_a_nested_block_reaches_the_outer_one():
    with pytest.raises(KeyError, match="early"), Team().together():  # noqa: PT012
        if IS_LAST:
            raise KeyError("early")
        with Team().together():
            pass


def test_a_rank_without_states_has_an_empty_table():
    own = bw.solve(ring_part(1), OBJECTIVES[0])
    assert len(own.table()) == own.model.n_states
