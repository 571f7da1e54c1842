import numpy as np
import pytest

import bellwright as bw


def test_a_return_discounts_from_the_second_reward_on():
    assert bw.discounted_return([1, 2, 4], 0.5) == 3
    assert bw.discounted_return(iter([7, 9]), 0) == 7
    assert bw.discounted_return([], 0.9) == 0
    assert bw.discounted_return(np.ones(5000), 0.5) == pytest.approx(2)


@pytest.mark.parametrize(
    ("rewards", "discount"), [([1, np.nan], 0.5), ([[1]], 0.5), (["a"], 0.5), ([1], 1.5), (3, 0.5)]
)
def test_a_return_of_nonsense_is_refused(rewards, discount):
    with pytest.raises(bw.ModelError):
        bw.discounted_return(rewards, discount)
