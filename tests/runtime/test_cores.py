"""The default number of threads."""

import os

import pytest

import bellwright as bw
from bellwright.runtime import threads


@pytest.fixture(autouse=True)
def eight_cores(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(8, 16)), raising=False)
    monkeypatch.setattr(threads, "CONTROL_GROUP", tmp_path)
    monkeypatch.setattr(threads, "_chosen", None)
    for name in threads.VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "20000 100000\n"}, 1),
        ({"cpu.max": "6400000 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
    ],
)
def test_there_is_a_thread_for_each_core_that_the_container_allows(tmp_path, files, expected):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert threads.thread_count() == expected


def test_the_most_specific_choice_wins(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "5")
    assert threads.thread_count() == 5
    monkeypatch.setenv("BELLWRIGHT_THREADS", "4")
    assert threads.thread_count() == 4
    bw.set_threads(3)
    with threads.at_most_threads(2):
        assert threads.thread_count() == 2
    assert threads.thread_count() == 3
    bw.set_threads(None)
    assert threads.thread_count() == 4


@pytest.mark.parametrize("text", ["many", "0", "-2"])
def test_a_variable_that_is_no_count_is_named_once_and_passed_over(monkeypatch, caplog, text):
    monkeypatch.setenv("BELLWRIGHT_THREADS", text)
    threads._parsed.cache_clear()
    assert threads.thread_count() == threads.thread_count() == 8
    assert caplog.text.count(f"BELLWRIGHT_THREADS={text!r} is ignored") == 1


@pytest.mark.parametrize("count", [0, 2.5, "2"])
def test_a_choice_that_is_no_count_is_refused(count):
    with pytest.raises(ValueError, match="a whole number from 1"):
        bw.set_threads(count)
