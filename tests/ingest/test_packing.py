"""The cache's rows come back bit for bit, from as few bytes as hold them."""

import io

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from arcuate.assets.ingest.parsing import packing

VALUES = st.integers(-40, 300).map(float) | st.floats(width=32)


@given(st.lists(arrays(np.float32, st.tuples(st.integers(0, 4), st.just(3)), elements=VALUES), min_size=1, max_size=3))
def test_any_rows_come_back_exactly(batches):
    file = io.BytesIO()
    slots = np.concatenate([packing.append(file, batch) for batch in batches])
    found = packing.rows_at(np.frombuffer(file.getvalue(), np.uint8), slots[::-1], 3)
    assert found.tobytes() == np.concatenate(batches)[::-1].tobytes()


def test_each_row_takes_its_own_narrowest_type():
    file = io.BytesIO()
    packing.append(file, np.float32([[0.1, 2], [0, 255], [-3, np.nan]]))
    assert file.tell() == 2 * (4 + 1 + 2)
