"""`bellwright simulate`."""

from pathlib import Path
from typing import Annotated

import typer

import bellwright as bw
from bellwright.cli import output
from bellwright.cli.model_options import ModelOptions
from bellwright.cli.options import Seed, option
from bellwright.cli.policies import PolicyName, required_policy
from bellwright.cli.progress import working
from bellwright.cli.result_options import ResultOptions
from bellwright.cli.rewards import RewardName, read_reward

STEPS = 100


def simulate(
    *,
    policy: PolicyName = None,
    episodes: Annotated[int, typer.Option(metavar="N", min=1, help="How many episodes to run.")] = 1,
    steps: Annotated[
        int | None, option(None, "N", f"Cut an episode off after N steps (default {STEPS}).", min=0)
    ] = None,
    time: Annotated[
        float | None, option(None, "T", "With rates or durations, cut it off at this time instead.")
    ] = None,
    seed: Seed = None,
    reward: RewardName = None,
    result: ResultOptions,
    source: ModelOptions,
) -> None:
    """Run episodes of a model under a policy, and print or save the log."""
    model = source.read()
    given, logged = required_policy(policy, model), read_reward(reward, model)
    steps = STEPS if steps is None and time is None else steps
    with working("Simulating"):
        log = bw.simulate(model, given, episodes=episodes, steps=steps, time=time, seed=seed, reward=logged)

    def save(out: Path) -> None:
        if out.suffix.lower() == ".json":
            output.save(log.table(), out)
        else:
            log.write(out)

    def show(rows: int) -> None:
        output.say(log.summary, "bold")
        if result.out is None:
            output.table(log.table(), rows)

    result.deliver(text=show, json=log.table, file=save)
