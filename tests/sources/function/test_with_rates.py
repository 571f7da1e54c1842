"""Functions that give rates."""

import pytest

import bellwright as bw
from bellwright.sources.function.compiled import program


def queue(waiting, speed, room):
    yield 3.0, min(waiting + 1, room), 7 * (waiting == room)
    yield speed * waiting, waiting - 1, 0


def holding(waiting, speed, room):
    return waiting + speed**2


def build(**options):
    return bw.from_function(0, [2, 4], queue, rates=True, costs=True, parameters=2, **options)


@pytest.mark.parametrize("compile", [False, True])
def test_rates_and_both_kinds_of_reward_are_kept(compile, monkeypatch):
    monkeypatch.setattr(program, "COMPILED_SET", 1)
    model = build(per_time=holding, compile=compile)
    rows = [[-3, 3, 0], [-3, 3, 0], [2, -5, 3], [4, -7, 3], [0, 4, -4], [0, 8, -8]]
    assert model.generator().toarray().tolist() == rows
    assert model.reward("cost").per_time.tolist() == [4, 16, 5, 17, 6, 18]
    assert model.reward().per_pair * model.exit_rates == pytest.approx([0, 0, 0, 0, 21, 21])
    assert model.with_parameters(5).n_states == 6


def test_a_chain_ends_where_nothing_is_yielded_and_accrues_by_name():
    model = bw.from_function(2, None, lambda n: [(n / 2, n - 1)][:n], rates=True, per_time={"up": bool, "load": float})
    assert model.terminal.tolist() == [False, False, True]
    assert [reward.per_time.tolist() for reward in model.rewards.values()] == [[1, 1, 0], [2, 1, 0]]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: bw.from_function(0, None, lambda n: [(-1, 0)], rates=True), "whose rate is not"),
        (lambda: bw.from_function(0, None, lambda n: [(1, 0)], per_time=float), "needs rates=True"),
        (lambda: build(per_time=lambda *_: {"a": 1}), "a dict of functions"),
        (lambda: build(per_time=lambda *_: float("nan")), "finite"),
        (lambda: build(normalize=True), "for probabilities"),
    ],
)
def test_faults_are_named(make, cause):
    with pytest.raises(bw.ModelError, match=cause):
        make()
