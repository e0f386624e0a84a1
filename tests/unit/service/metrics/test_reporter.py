"""What is reported when a transaction is aborted."""

import orjson
import pytest

from streamrec.config.settings import Settings
from streamrec.service.metrics.reporter import MetricsReporter
from tests.support.streams import engine_for


@pytest.mark.parametrize(("was_committed", "expected"), [(False, 5), (True, 0)])
def test_losses_are_reported_again_only_if_their_report_was_aborted(was_committed, expected):
    with engine_for("markov") as engine:
        ours, other = (MetricsReporter(engine, str, Settings().event_types()) for _ in range(2))
        ours.expired = 5
        before = orjson.dumps(ours.note())
        assert ours.report(0)[0]["expired"] == 5
        last = orjson.loads(orjson.dumps(ours.note()) if was_committed else before)
        for reporter in (ours, other):
            reporter.resume([last])
        assert [one.report(0)[0]["expired"] for one in (ours, other)] == [expected, 0]
