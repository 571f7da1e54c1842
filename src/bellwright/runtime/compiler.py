"""From a function to machine code, by Numba's public names. Importing this loads Numba."""

from __future__ import annotations

import functools
import hashlib
import logging
import os
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
from numba.extending import register_jitable, typeof_impl

from bellwright.runtime import intrinsics, lane_code  # noqa: F401  # they register themselves
from bellwright.runtime.interrupts import HeldSignals
from bellwright.runtime.jit import HELPERS

NEWEST_TESTED = (0, 68)  # raise it once the tests pass with a newer Numba
IS_TESTED = tuple(map(int, numba.__version__.split(".")[:2])) <= NEWEST_TESTED

_registered: set[Callable[..., Any]] = set()
_registering = threading.Lock()


def machine_code(function: Callable[..., Any], options: dict[str, Any], *, on_disk: bool) -> Callable[..., Any] | None:
    """A function that is compiled for the types that it is called with, unless Numba is turned off."""
    if numba.config.DISABLE_JIT:
        return None
    _register_helpers()
    options = {"nogil": True, "error_model": "numpy"} | options
    if not IS_TESTED:
        _warn_of_untested_numba()
        return _PlainDispatcher(numba.njit(**options)(function))
    from bellwright.runtime.dispatcher import CachedDispatcher, Dispatcher

    return (CachedDispatcher if on_disk else Dispatcher)(function, options)


def compiled_for(function: Any, kinds: tuple[Any, ...]) -> Any:
    """Numba's result of compiling a function from `machine_code` for these types, for other code to link."""
    dispatcher = getattr(function, "dispatcher", function)
    dispatcher.compile(kinds)
    return dispatcher.overloads[kinds]


def with_numbas_cache(jit: Callable[..., Any], function: Any, signature: Any, facts: object) -> Any:
    """`jit(signature, cache=True)(function)`, made safe for processes that share the cache. It serves the GPU.

    Numba numbers a function's variants in an index that has no lock, so that two processes can give one number to
    different variants. Here each variant is a function of another name, and processes that race write the same thing.
    The `facts` must tell apart all that the machine code depends on, other than the signature and the closure.
    """
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    variant = hashlib.sha256(repr((numba.__version__, signature, closure, facts)).encode()).hexdigest()[:16]
    renamed = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    renamed.__qualname__ = f"{function.__name__}_{variant}"
    with HeldSignals():
        try:
            return jit(signature, cache=True)(renamed)
        except Exception:  # no folder is writable, or a file is damaged; any other error comes again
            return jit(signature)(renamed)


def _register_helpers() -> None:
    with _registering:
        for helper in set(HELPERS) - _registered:
            options = {name: value for name, value in HELPERS[helper].items() if IS_TESTED or name[0] != "_"}
            register_jitable(error_model="numpy", **options)(helper)
            _registered.add(helper)


@functools.cache
def _warn_of_untested_numba() -> None:
    logging.getLogger("bellwright").warning(
        "Numba %s is newer than this Bellwright, so every run compiles anew and some kernels are slower. "
        "Upgrade Bellwright, or install numba==%d.%d.*",
        numba.__version__,
        *NEWEST_TESTED,
    )


class _PlainDispatcher:
    """Numba's own dispatcher. Any call may compile, or run Python code for its result, so all hold signals back."""

    needs_guard = False  # it is its own

    def __init__(self, dispatcher: Any) -> None:
        self.dispatcher = dispatcher

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with HeldSignals():
            return self.dispatcher(*args, **kwargs)


typeof_impl.register(_PlainDispatcher, lambda plain, _: numba.typeof(plain.dispatcher))  # so compiled code can call it

if hasattr(os, "register_at_fork"):
    _release = _registering.release
    os.register_at_fork(before=_registering.acquire, after_in_parent=_release, after_in_child=_release)
