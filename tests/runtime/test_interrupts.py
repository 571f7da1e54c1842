"""Holding signals back loses neither a signal nor a handler."""

import faulthandler
import os
import signal

import pytest

from bellwright.runtime.interrupts import HeldCtrlC, HeldSignals

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs the user's signals")


@pytest.fixture
def heard():
    """The signals whose handlers have run. Each of them raises."""

    def handle(number, _):
        heard.append(number)
        raise TimeoutError

    heard, before = [], {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGUSR1)}
    yield heard
    assert [signal.signal(*pair) for pair in before.items()] == [handle, handle]


def send(held, *numbers, error=None):
    with held:
        for number in numbers:
            signal.raise_signal(number)
        if error:
            raise error


def test_every_handler_runs_at_the_end_though_the_first_raises(heard):
    with pytest.raises(TimeoutError):
        send(HeldSignals(), signal.SIGUSR1, signal.SIGINT)
    assert heard == [signal.SIGUSR1, signal.SIGINT]


@pytest.mark.parametrize(("keep_error", "raised"), [(False, TimeoutError), (True, KeyError)])
def test_an_error_in_the_block_does_not_lose_the_signal(heard, keep_error, raised):
    with pytest.raises(raised):
        send(HeldSignals(keep_error=keep_error), signal.SIGUSR1, error=KeyError)
    assert heard == [signal.SIGUSR1]


def test_ctrl_c_that_was_taken_is_not_handled_again(heard):
    with HeldCtrlC() as ctrl_c:
        send(HeldSignals(), signal.SIGINT)
        assert [ctrl_c.take(), ctrl_c.take()] == [True, False]
    assert heard == []


def test_a_native_handler_hears_its_signal_within_the_block_and_after_it(heard, tmp_path):
    with (tmp_path / "dumps").open("w") as dumps:
        faulthandler.register(signal.SIGINT, dumps, all_threads=False, chain=True)
        try:
            for held in HeldSignals(), HeldSignals([]):
                with pytest.raises(TimeoutError):
                    send(held, signal.SIGINT)
        finally:
            faulthandler.unregister(signal.SIGINT)
    assert (tmp_path / "dumps").read_text().count("Stack (most recent call first)") == 2
