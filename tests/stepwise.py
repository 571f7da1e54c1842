"""Random models that change with the step, and their values in exact fractions."""

from fractions import Fraction

import numpy as np

import bellwright as bw

COUNTINGS = ["start", "end", "trapezoid", "simpson"]


def random_step(rng, n_states, actions, scale=1.0):
    """Each state offers some of the actions. Returns {state: {action: (reward, probabilities)}}."""
    step = {}
    for state in range(n_states):
        offered = [action for action in actions if rng.random() < 0.7] or actions[:1]
        rows = rng.random((len(offered), n_states)) * (rng.random((len(offered), n_states)) < 0.6)
        rows[:, rng.integers(n_states)] += 0.01
        rewards = scale * rng.normal(size=len(offered)) * 10.0 ** rng.integers(-3, 4, len(offered))
        step[state] = {a: (r, row / row.sum()) for a, r, row in zip(offered, rewards, rows, strict=True)}
    return step


def model_of(step):
    pairs = [(state, action, *outcome) for state, offers in step.items() for action, outcome in offers.items()]
    states, actions, rewards, rows = zip(*pairs, strict=True)
    return bw.from_pairs(np.array(rows), np.array(rewards), list(states), list(actions), start=0)


def exactly(model):
    """The numbers that a model really holds, with each row scaled to sum to 1."""
    matrix, step = model.dynamics.pair_rows().matrix(model.n_states).toarray(), {s: {} for s in range(model.n_states)}
    for pair, (state, reward) in enumerate(zip(model.dynamics.pair_state, model.reward().per_pair, strict=True)):
        row = [Fraction(p) for p in matrix[pair]]
        step[state][model.action_of(pair)] = Fraction(reward), [p / sum(row) for p in row]
    return step


def shares_at_end(counting, steps):
    """Of each step's reward, from the textbook's weight for each time and the rule that a step's shares add up to 1."""
    if counting == "simpson" and steps > 1:
        weights = [Fraction(0)] * (steps + 1)
        for first in range(0, steps - 3 * (steps % 2), 2):
            for offset, weight in enumerate([1, 4, 1]):
                weights[first + offset] += Fraction(weight, 3)
        for offset, weight in enumerate([3, 9, 9, 3] * (steps % 2)):
            weights[steps - 3 + offset] += Fraction(weight, 8)
        return [step + 1 - sum(weights[: step + 1]) for step in range(steps)]
    return [{"start": 0, "end": 1}.get(counting, Fraction(1, 2))] * steps


def exact_values(models, steps, discounts, counting, last, rules=None, best=max):
    """Backward induction. `discounts[step][state]`, and `rules(time, state)` gives {action: probability}."""
    tables = [exactly(model) for model in models]
    at_end, values = shares_at_end(counting, steps), [Fraction(value) for value in last]
    for time in reversed(range(steps + (counting != "start"))):
        now, image = tables[min(time, len(tables) - 1)], []
        for state, offers in now.items():
            worth = {}
            for action, (reward, row) in offers.items():
                worth[action] = values[state]
                if time < steps:
                    ahead = sum(p * value for p, value in zip(row, values, strict=True))
                    worth[action] = (1 - at_end[time]) * reward + Fraction(discounts[time][state]) * ahead
                if time:
                    before = tables[time - 1][state]
                    paid = next(iter(before.values())) if len(before) == 1 else before.get(action, (reward,))
                    worth[action] += at_end[time - 1] * paid[0]
            if rules is None or len(worth) == 1:
                image.append(best(worth.values()))
            else:
                chances = {action: Fraction(p) for action, p in rules(time, state).items()}
                image.append(sum(p * worth[action] for action, p in chances.items()) / sum(chances.values()))
        values = image
    return values


def sick_sicker(strategy, mortality=0.002, worsening=0.105):
    """The yearly matrix, costs and utilities of healthy, sick, sicker and dead, from the DARTH group's tutorials."""
    dies = -np.expm1(-mortality * np.array([1, 3, 10]))
    falls, heals, worsens = -np.expm1(-np.array([0.15, 0.5, worsening * (0.6 if "B" in strategy else 1)]))
    living = np.array([[1 - falls, falls, 0], [heals, 1 - heals - worsens, worsens], [0, 0, 1]])
    matrix = np.vstack([np.column_stack([living * (1 - dies[:, None]), dies]), [0, 0, 0, 1]])
    drugs = 12000 * ("A" in strategy) + 13000 * ("B" in strategy)
    utilities = np.array([1, 0.95 if "A" in strategy else 0.75, 0.5, 0])
    return matrix, np.array([2000, 4000 + drugs, 15000 + drugs, 0.0]), utilities
