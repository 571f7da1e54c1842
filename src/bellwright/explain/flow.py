"""Following a policy step by step."""

from collections.abc import Iterator

from bellwright.model import Policy, Schedule


def runs_of(policy: Policy, n_steps: int) -> Iterator[tuple[range, Policy]]:
    """Each stretch of steps with one policy: all of them, unless this is a schedule."""
    return policy.runs() if isinstance(policy, Schedule) else iter([(range(n_steps), policy)])
