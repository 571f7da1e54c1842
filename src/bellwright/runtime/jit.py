"""Kernels: plain Python functions that Numba compiles once that pays."""

from __future__ import annotations

import functools
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from bellwright.runtime.interrupts import HeldSignals

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

# Compiling takes seconds, so until a process has loaded Numba, small jobs run the same source in the interpreter.
# A step is one element of an argument. Counting those, not seconds, makes every run of a script round alike.
INTERPRETED_STEPS = 30_000  # in one call
INTERPRETED_STEPS_IN_ALL = 1_000_000  # about half a second
INTERPRETED_SECONDS_IN_ALL = 2.0  # for kernels that do far more than their steps suggest

HELPERS: dict[Callable[..., Any], dict[str, Any]] = {}  # each with its options for Numba
_INLINED = {"_nrt": False, "forceinline": True}


class Kernel(Generic[P, R]):
    """A loop over arrays that trusts its indices and releases the interpreter lock.

    It may call functions marked `helper`, but not other kernels.
    """

    _interpreted_steps = 0
    _interpreted_seconds = 0.0

    def __init__(self, function: Callable[P, R]) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._dispatcher: Any = None
        self._machine_code: Any = None  # the dispatcher, once it is known to need no guard

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if self._machine_code is not None:
            return self._machine_code(*args, **kwargs)  # type: ignore[no-any-return]
        if _may_interpret(_elements(args)):
            return self.interpreted(*args, **kwargs)
        return self.compiled(*args, **kwargs)

    def for_work(self, steps: int) -> Callable[P, R]:
        """The kernel for a run of about this many steps, where the size of its arguments does not tell."""
        return self if self._machine_code is None and _may_interpret(steps) else self.compiled

    def interpreted(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Run the source as it is. Like the machine code, it overflows in silence."""
        started = time.thread_time()
        with np.errstate(all="ignore"):
            result = self._function(*args, **kwargs)
        Kernel._interpreted_seconds += time.thread_time() - started
        return result

    def compiled(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Run the machine code, however small the arguments."""
        if self._machine_code is not None:
            return self._machine_code(*args, **kwargs)  # type: ignore[no-any-return]
        if self._dispatcher is None:
            self._dispatcher = _machine_code(self._function, {}, on_disk=True)
        if self._dispatcher is None:
            self._machine_code = self.interpreted
            return self.interpreted(*args, **kwargs)
        with HeldSignals():
            result: R = self._dispatcher(*args, **kwargs)
        if not self._dispatcher.needs_guard:
            self._machine_code = self._dispatcher
        return result

    def __repr__(self) -> str:
        return f"<kernel {self._function.__qualname__}>"


def kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """Mark a kernel whose floating-point operations happen exactly as written."""
    return Kernel(function)


def compile_function(function: Callable[P, R], *, on_disk: bool = False, **options: Any) -> Callable[P, R]:
    """`numba.njit(**options)` for a function that is known only at run time, such as a user's.

    Python and other compiled functions may call the result. Like a kernel it is safe from signal handlers, may call
    helpers, and defaults to `nogil=True` and `error_model="numpy"`. It is never interpreted.
    """
    return _machine_code(function, options, on_disk=on_disk) or function


def helper(function: F) -> F:
    """Mark a function that kernels call. It may neither make nor return an array.

    That lets it skip Numba's reference counts, which otherwise can cost ten times the arithmetic in a loop.
    """
    HELPERS[function] = _INLINED
    return function


def allocating_helper(function: F) -> F:
    """Mark a helper that makes arrays."""
    HELPERS[function] = {}
    return function


def summing_helper(function: F) -> F:
    """Mark a helper whose sums may be added in any order, which lets them use vector instructions."""
    HELPERS[function] = _INLINED | {"fastmath": {"reassoc", "contract"}}
    return function


def prefetch(array: NDArray[Any], position: Any) -> None:
    """Ask, from a kernel, for an element that will soon be read. A position past the end does no harm."""


def are_same(array: NDArray[Any], one: Any, other: Any, length: Any) -> bool:
    """Whether two stretches of a contiguous array have the same bits. In a kernel this is the system's `memcmp`."""
    return array[one : one + length].tobytes() == array[other : other + length].tobytes()


def _machine_code(function: Callable[P, R], options: dict[str, Any], *, on_disk: bool) -> Any:
    with HeldSignals():  # Numba cannot be imported a second time, if the first was cut short
        from bellwright.runtime.compiler import machine_code

        return machine_code(function, options, on_disk=on_disk)


def _may_interpret(steps: int) -> bool:
    """Whether the allowance for the interpreter covers these steps, which are then taken from it."""
    # Whoever loaded Numba, most of the wait is over, and machine code from the cache beats the interpreter.
    if steps > INTERPRETED_STEPS or "numba" in sys.modules:
        return False
    Kernel._interpreted_steps += steps
    return (
        Kernel._interpreted_steps <= INTERPRETED_STEPS_IN_ALL
        and Kernel._interpreted_seconds <= INTERPRETED_SECONDS_IN_ALL
    )


def _elements(args: Iterable[object]) -> int:
    return sum(_elements(arg) if isinstance(arg, tuple) else getattr(arg, "size", 1) for arg in args)
