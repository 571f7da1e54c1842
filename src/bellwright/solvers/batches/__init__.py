"""Many models in one call: the one seam at which a batch enters `solve` and `evaluate`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

from bellwright.model import Model
from bellwright.model.batch import is_batch

if TYPE_CHECKING:
    from bellwright.solvers.batches.result import BatchSolution

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)


class Solver(Protocol[P, R_co]):
    @overload
    def __call__(self, model: Model, /, *args: P.args, **kwargs: P.kwargs) -> R_co: ...
    @overload
    def __call__(self, model: Iterable[Model], /, *args: P.args, **kwargs: P.kwargs) -> BatchSolution: ...


def over_draws(solver: Callable[Concatenate[Model, P], R]) -> Solver[P, R]:
    """Let a function that solves one model take a batch in its place."""

    @functools.wraps(solver)
    def either(model: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(model, Model) or not is_batch(model):
            return solver(model, *args, **kwargs)
        from bellwright.solvers.batches.driver import solve_batch  # a single solve starts sooner without it

        return solve_batch(either, model, args, kwargs)

    return cast("Solver[P, R]", either)
