"""`bellwright sweep`."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

import bellwright as bw
from bellwright.cli import output
from bellwright.cli.model_options import ModelOptions
from bellwright.cli.objective_options import ObjectiveOptions
from bellwright.cli.options import flag, option, stated
from bellwright.cli.result_options import ResultOptions
from bellwright.cli.solver_options import SolverOptions
from bellwright.cli.states import label_named, states_named

if TYPE_CHECKING:
    from bellwright.explain import Sweep

_PANEL = "Sweep"


@dataclass(frozen=True)
class SweepOptions:
    """What to vary, and how far."""

    between: Annotated[tuple[float, float], option(_PANEL, "LOW HIGH", "The lowest and the highest value.")]
    vary: Annotated[str | None, option(_PANEL, "NAME", "discount, horizon, or an argument of the model.")] = None
    action: Annotated[str | None, option(_PANEL, "NAME", "Vary this action's reward or cost.")] = None
    state: Annotated[list[str] | None, option(_PANEL, "NAME", "With --action: only here. Repeatable.")] = None
    change: Annotated[str | None, option(_PANEL, "HOW", "With --action: set (the default), add or scale.")] = None
    whole: Annotated[bool, flag(_PANEL, "--whole", "Try whole numbers only.")] = False
    points: Annotated[int | None, option(_PANEL, "N", "The grid to start from. Default: 21.", min=2)] = None
    max_break_evens: Annotated[int | None, option(_PANEL, "N", "Locate at most so many.", min=0)] = None

    def arguments(self, objective: ObjectiveOptions, source: ModelOptions) -> dict[str, Any]:
        """For `bw.sweep`."""
        from bellwright.explain.sweeps.family import whole_grid

        between = whole_grid(*self.between) if self.whole else self.between
        vary = self.vary and self.vary.replace("-", "_")
        model: Any
        if vary not in (None, "discount", "horizon") and (builder := source.builder()):

            def model(**argument: float) -> bw.Model:
                return source.applied_to(builder(**argument))

            sample = model(**{str(vary): between[-1]})
        else:
            model = sample = source.read()
        # What is varied need not be given as well, so any value stands in for it.
        stand_in: Any = {"discount": {"discount": 0.5}, "horizon": {"horizon": 1}}.get(str(vary), {})
        problem = {"model": model, "objective": replace(objective, **stand_in).of(sample), "between": between}
        if self.state:
            problem["states"] = states_named(sample, self.state, "--state")
        return problem | stated(
            vary=vary,
            action=self.action and label_named(sample.actions, self.action),
            change=self.change,
            points=self.points,
            max_break_evens=self.max_break_evens,
        )


def sweep(
    varied: SweepOptions,
    objective: ObjectiveOptions,
    result: ResultOptions,
    source: ModelOptions,
    solver: SolverOptions,
) -> None:
    """Vary one number, and find the break-even points where the best policy changes."""
    arguments = varied.arguments(objective, source)
    with solver.running() as options:
        swept = bw.sweep(**arguments, **options)
    result.deliver(
        text=lambda rows: output.sections(swept.sections(rows)),
        json=lambda: _fields(swept),
        file=lambda out: output.save(swept.table(), out),
    )


def _fields(swept: "Sweep") -> dict[str, Any]:
    from bellwright.explain.sweeps.result import changed

    first = swept.segments[0].policy
    return {
        "name": swept.name,
        "minimize": swept.minimize,
        "parameters": swept.parameters,
        "start_values": swept.start_values,
        "states": first.model.states,
        "first_policy": first.actions,
        "break_evens": [
            {"at": one.at, "low": one.low, "high": one.high, "is_located": one.is_located} | changed(one)
            for one in swept.break_evens
        ],
    }
