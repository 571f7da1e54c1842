"""One elimination for fractions and decimals, against Gauss-Jordan elimination."""

from decimal import Decimal
from fractions import Fraction

import long_run
import numpy as np
import pytest
from exact import chain_of

import bellwright as bw
from bellwright.linear.exact import Budget, Elimination, TooLargeError
from bellwright.runtime.limits import UNLIMITED


@pytest.mark.parametrize(("number", "error"), [(Fraction, 0), (Decimal, 1e-24)])
def test_totals_and_gains_are_right_in_any_order(number, error):
    def converted(fraction):
        return number(fraction.numerator) / fraction.denominator

    for seed in range(30):
        chain = chain_of(bw.Policy.uniform(long_run.cyclic_model(seed, most_states=7, signs=(1,))))
        rows = [{end: converted(chance) for end, chance in row.items() if chance} for _, row in chain]
        order = np.random.default_rng(seed).permutation(len(chain)).tolist()
        solver, rewards = Elimination(rows, order, number(1), Budget(1e4, UNLIMITED)), [r for r, _ in chain]
        found = solver.total(list(map(converted, rewards))) + solver.gain(list(map(converted, rewards)))
        truth = long_run.gathered(chain, rewards, dict.fromkeys(solver.references, 0)) + long_run.gain(chain)
        assert all(abs(Fraction(x) - exact) <= error * exact for x, exact in zip(found, truth, strict=True))


def test_long_fractions_use_up_a_budget_sooner():
    budget = Budget(1000, UNLIMITED)
    budget.spend(100, Fraction(1, 3))
    with pytest.raises(TooLargeError):
        budget.spend(100, Fraction(1, 2**5000))
