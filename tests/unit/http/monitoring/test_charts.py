"""The dashboard's charts."""

from typing import get_args

import pytest

from streamrec.http.monitoring.charts import Chart, draw
from streamrec.http.monitoring.stats import Stats


@pytest.mark.parametrize("chart", get_args(Chart))
def test_a_chart_is_drawn_before_the_first_status(chart):
    assert b"Nothing measured lately" in draw(chart, Stats().series(chart), 540)
