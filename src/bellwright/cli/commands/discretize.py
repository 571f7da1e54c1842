"""`bellwright discretize`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import bellwright as bw
from bellwright.cli import output
from bellwright.cli.model_options import ModelOptions
from bellwright.cli.options import fraction, option
from bellwright.cli.policies import PolicyName, required_policy
from bellwright.cli.progress import working
from bellwright.cli.result_options import Json

MATRIX_STATES = 12  # a chain with more is printed as a list
DIGITS = 6
_STEP = "The new step, in the model's own time or steps: 1/12 makes a yearly matrix monthly."


def discretize(
    *,
    step: Annotated[str | None, option(None, "LENGTH", _STEP)] = None,
    to_rates: Annotated[bool, typer.Option("--to-rates", help="Give the generator instead.")] = False,
    nearest: Annotated[bool, typer.Option("--nearest", help="If none is valid, take the nearest that is.")] = False,
    policy: PolicyName = None,
    out: Annotated[Path | None, option(None, "FILE", "Save the model, in any format that convert writes.")] = None,
    as_json: Json = False,
    source: ModelOptions,
) -> None:
    """Turn rates into steps, steps into longer or shorter ones, or steps into rates."""
    from bellwright.formats import writer_for

    if to_rates == (step is not None):
        raise bw.ModelError("give either --step LENGTH or --to-rates.")
    if out is not None:
        writer_for(out)
    length, model = None if step is None else fraction(step, "--step"), source.read()
    model = model if policy is None else model.under(required_policy(policy, model))
    with working("Converting"):
        found = bw.to_rates(model, nearest=nearest) if length is None else bw.discretize(model, length, nearest=nearest)
    output.notes(found.notes[len(model.notes) :])
    if out is not None:
        bw.write(found, out)
        output.wrote(out)
    if as_json:
        output.json({"transitions": _transitions(found), "notes": list(found.notes)})
    elif out is None:
        output.table(_transitions(found) if found.has_choices or found.n_states > MATRIX_STATES else _matrix(found))


def _transitions(model: "bw.Model") -> Any:
    import pandas as pd

    from bellwright.formats.tables import columns_of
    from bellwright.model import Labels
    from bellwright.tables import Coded

    columns = columns_of(model, "the table").items()
    return pd.DataFrame({n: Labels(c.values).take(c.codes) if isinstance(c, Coded) else c for n, c in columns})


def _matrix(model: Any) -> dict[Any, Any]:
    stored = model.generator() if model.time == "rates" else model.dynamics.pair_rows().matrix(model.n_states)
    cells = stored.toarray()
    columns = {state: [f"{x:.{DIGITS}g}" for x in cells[:, i]] for i, state in enumerate(model.states)}
    return {"from/to": model.states, **columns}
