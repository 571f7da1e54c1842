import numpy as np
import pytest

import bellwright as bw
from bellwright.operators.intervals import IntervalBellman, Intervals


@pytest.mark.parametrize("is_pessimistic", [True, False])
@pytest.mark.parametrize("is_mixed", [True, False])
def test_a_vertex_is_a_sound_model_with_the_same_backup(is_pessimistic, is_mixed):
    model, room = bw.examples.garnet(40), np.array([0.3])
    bellman = IntervalBellman(
        model.dynamics, model.reward().per_pair, 0.9, Intervals(room, room, np.zeros(0)), is_pessimistic=is_pessimistic
    )
    bellman, values = bellman.under(bw.Policy.uniform(model) if is_mixed else None), np.random.default_rng(0).random(40)
    backup = bellman.backup(values)
    for plain in (bellman.at_vertex(values), bellman.at_vertex(values, backup.choice)):
        rows = plain.dynamics.rows
        assert rows.probabilities.min() > 0
        assert rows.sums(rows.probabilities) == pytest.approx(1)
        assert plain.backup(values).image == pytest.approx(backup.image)
