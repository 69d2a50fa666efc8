from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ggmstudy.simulation.replicates import ReplicateRange, combine_ids
from ggmstudy.simulation.sampling import iter_batches
from ggmstudy.simulation.shard import Cell


@given(start=st.integers(0, 50), size=st.integers(1, 50), matrix_count=st.integers(1, 12))
def test_range_matches_a_literal_enumeration(start, size, matrix_count):
    replicates = ReplicateRange(start=start, stop=start + size, matrix_count=matrix_count)
    in_turn = [(matrix, index) for index in range(100) for matrix in range(matrix_count)]
    expected_ids = [combine_ids(*pair) for pair in in_turn[start : start + size]]
    assert replicates.get_ids().tolist() == sorted(expected_ids)
    assert replicates.get_ids()[replicates.get_rows()].tolist() == expected_ids
    assert replicates.get_ordinals(np.array(expected_ids)).tolist() == [*range(start, start + size)]


@given(
    pairs=st.sets(st.tuples(st.integers(0, 4), st.integers(0, 20)), min_size=1),
    max_size=st.integers(1, 12),
)
def test_batches_cover_any_replicates_once_and_stay_in_one_block(pairs, max_size):
    cell = Cell(
        matrices_path="",
        matrix_count=5,
        segment_size=9,
        p=200,
        n=300,
        distribution=SimpleNamespace(),
        distribution_label="",
        draws_scatter=True,
        seed=0,
    )
    ids = np.array([combine_ids(*pair) for pair in pairs])
    batches = list(iter_batches(cell, ids, max_size))
    assert sorted(np.concatenate([batch.get_ids() for batch in batches])) == sorted(ids)
    for batch in batches:
        assert batch.size <= max_size
        assert batch.stop - 1 in cell.locate_block(batch.start)
