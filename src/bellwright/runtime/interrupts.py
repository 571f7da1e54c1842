"""Keeping signal handlers out of code that an exception would leave broken.

Python runs a handler between any two lines of the main thread, and it may raise: Ctrl-C, an alarm, a test's timeout.
Handing the work to another thread would keep them out too, but Numba imports the module of what it compiles, and would
wait for ever where that module builds a model while it is being imported.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps this in enums, which take longer than an exchange
import ctypes
import os
import threading
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from types import FrameType
from typing import Any, Self

ALL_SIGNALS = tuple(_signal.valid_signals())

_sigaction = ctypes.CDLL(None).sigaction if os.name == "posix" else lambda *_: 0
_Action = ctypes.c_int64 * 64  # room for a `struct sigaction` on any system


class HeldSignals:
    """Within its `with` block signals are only noted. Their Python handlers run when it ends.

    With `keep_error`, an error that ends the block is not replaced by one that a handler raises.
    """

    def __init__(self, numbers: Iterable[int] = ALL_SIGNALS, *, keep_error: bool = False) -> None:
        self._numbers, self._keep_error = numbers, keep_error
        self._handlers: dict[int, Any] = {}
        self._pending: dict[int, FrameType | None] = {}
        self._is_holding = False

    def __enter__(self) -> Self:
        if threading.current_thread() is not threading.main_thread():
            return self
        try:
            self._is_holding = True
            for number in self._numbers:
                if callable(handler := _signal.getsignal(number)):
                    self._handlers[number] = handler
                    _set_python_handler(number, self._note)
        except BaseException:  # from a handler that was not held yet
            self._release()
            raise
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if self._keep_error and error_type is not None:
            with suppress(BaseException):
                self._release()
        else:
            self._release()

    def _note(self, number: int, frame: FrameType | None) -> None:
        if self._is_holding:
            self._pending[number] = frame
        else:  # a handler raised before this one was put back
            self._handlers[number](number, frame)

    def _release(self) -> None:
        try:
            for number, handler in self._handlers.items():
                if _signal.getsignal(number) == self._note:
                    _set_python_handler(number, handler)
        finally:
            self._is_holding = False
            if self._pending:
                with ExitStack() as handlers:  # each runs, though another raises
                    for number, frame in reversed(self._pending.items()):
                        handlers.callback(self._handlers[number], number, frame)


class HeldCtrlC(HeldSignals):
    """For a long run that looks for Ctrl-C itself, where it can stop."""

    def __init__(self) -> None:
        super().__init__([_signal.SIGINT], keep_error=True)

    def take(self) -> bool:
        """Whether Ctrl-C was pressed. If so, it is now the caller's to act on."""
        return self._pending.pop(_signal.SIGINT, False) is not False


def _set_python_handler(number: int, handler: Any) -> None:
    """Python also sets the system's handler, which would drop one that a library has put in front of Python's."""
    native = _Action()
    _sigaction(number, None, native)
    try:
        _signal.signal(number, handler)
    finally:
        _sigaction(number, native, None)
