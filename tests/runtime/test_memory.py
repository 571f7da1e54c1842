from itertools import pairwise

import numpy as np

from bellwright.runtime import memory


def test_a_growing_array_keeps_its_elements_as_it_is_mapped_and_remapped():
    growing, cuts = memory.Growing(np.int32), [0, 3, 1000, 400_000, 900_000, 3_000_000]
    for start, stop in pairwise(cuts):
        growing.extend(np.array_split(np.arange(start, stop), 3))
    assert np.array_equal(growing.array(), np.arange(cuts[-1]))


def test_a_containers_limit_counts_against_the_free_memory(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text("5000\n")
    (tmp_path / "memory.stat").write_text("file 9000\nanon 3000\n")
    monkeypatch.setattr(memory, "CONTROL_GROUP", tmp_path)
    assert memory.available_bytes() == 2000
