import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamrec.service.sharding.coverage import Coverage
from streamrec.service.sharding.message import Span

POSITIONS = np.arange(30)


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 30), st.integers(0, 30))))
def test_each_position_is_new_once_in_whatever_order_the_spans_come(spans):
    coverage, seen = Coverage({}), set()
    for partition, start, stop in spans:
        span = Span("clicks", "id", partition, start, stop)
        new = {(partition, at) for at in POSITIONS[coverage.lacks(span, POSITIONS)].tolist()}
        assert new == {(partition, at) for at in range(start, stop)} - seen
        seen |= new
        coverage.add(span)
        coverage = Coverage(coverage.save())
