import pytest

from tools.chaos.faults import FAULTS
from tools.chaos.run import run_chaos

KINDS = list(FAULTS)


@pytest.mark.timeout(480)
@pytest.mark.parametrize("shards", [1, pytest.param(2, marks=pytest.mark.soak)])
def test_each_kind_of_fault_once(kafka_tools, tmp_path, shards):
    report = run_chaos(tmp_path, KINDS, faults=len(KINDS), instances=2, seed=0, shards=shards)
    assert report["faults"] == dict.fromkeys(KINDS, 1)
    assert report["events"] > 1000
    assert report["dead_letters"] > 10
    assert report["conversions"] > 10
    assert report["available_entries"] > 2000
    assert report["http_requests"]["200"] > 50
