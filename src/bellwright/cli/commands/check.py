"""`bellwright check`."""

import typer

import bellwright as bw
from bellwright.cli import output
from bellwright.cli.errors import BAD_INPUT
from bellwright.cli.model_options import ModelOptions
from bellwright.cli.result_options import Json
from bellwright.display.text import counted
from bellwright.runtime.messages import Message


def check(source: ModelOptions, as_json: Json = False) -> None:
    """List everything that is wrong with a model, or describe it if nothing is."""
    from bellwright.model.display import facts
    from bellwright.model.errors import LISTED_PROBLEMS

    try:
        model = source.read()
    except bw.ModelError as error:
        problems = error.problems
        if as_json:
            output.json({"valid": False, "problems": problems})
        else:
            count = f"{'at least ' * (len(problems) >= LISTED_PROBLEMS)}{counted(len(problems), 'problem')}"
            output.complain("Error", Message("\n\n").join([f"{source.model} has {count}.", *problems]))
        raise typer.Exit(BAD_INPUT) from None
    if as_json:
        sizes = {"n_states": model.n_states, "n_actions": len(model.actions), "n_pairs": model.n_pairs}
        named = {"rewards": list(model.rewards), "sets": list(model.sets), "notes": list(model.notes)}
        output.json({"valid": True, "problems": [], **sizes, **named, "discount": model.discount, "time": model.time})
        return
    output.say(f"{source.model} has no problems.", "bold")
    for name, fact in facts(model).items():
        output.say(f"  {name:<13}{fact}")
