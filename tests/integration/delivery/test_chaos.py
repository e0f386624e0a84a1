import pytest

from tools.chaos.faults import FAULTS
from tools.chaos.run import run_chaos

BASIC = [
    "kill the consumer",
    "kill a worker under the write lock",
    "kill the broker",
    "freeze past the timeouts",
    "kill with a checkpoint half written",
    "abort a transaction",
    "lose the disk",
]


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("kinds", "shards"),
    [
        pytest.param(BASIC, 1, id="basic"),
        pytest.param([*FAULTS], 1, id="all", marks=pytest.mark.soak),
        pytest.param([*FAULTS], 2, id="all on shards", marks=pytest.mark.soak),
    ],
)
def test_each_kind_of_fault_once(kafka_tools, tmp_path, kinds, shards):
    report = run_chaos(tmp_path, kinds, faults=len(kinds), instances=2, seed=0, shards=shards)
    assert report["faults"] == dict.fromkeys(kinds, 1)
    assert report["events"] > 1000
    assert report["dead_letters"] > 10
    assert report["conversions"] > 10
    assert report["available_entries"] > 2000
    assert report["http_requests"]["200"] > 50
