"""The HTTP process's statistics."""

import pytest

from streamrec import clock
from streamrec.engine import EngineStats
from streamrec.http.monitoring.charts import draw
from streamrec.http.monitoring.dead_letters import DeadLetterCounts
from streamrec.http.monitoring.health import Status
from streamrec.http.monitoring.stats import Stats


@pytest.fixture
def report(monkeypatch):
    """Gives the statistics a window at some second, in which `popular` challenges `blend`."""
    stats = Stats()
    stats.record_sizes(EngineStats(1, 1, 1, {"blend": 0, "popular": 0}), 0, Status())

    def report(second, evaluated=0, hits=0, wins=0, losses=0):
        monkeypatch.setattr(clock, "now_ms", lambda: 1000 * second)
        common = dict.fromkeys(stats.losses, 0) | {"types": {}, "timestamp": 1000 * second}
        messages = [
            common
            | {"model": model, "fresh": {"evaluated": 0}}
            | {"served": {"evaluated": evaluated, "hit_rate": found / max(evaluated, 1)}}
            for model, found in [("blend", hits), ("popular", hits + wins - losses)]
        ]
        messages[1]["mcnemar"] = {"served": {"wins": wins, "losses": losses}}
        stats.record_metrics(messages)
        return stats

    return report


def served(stats):
    return [model["served"] for model in stats.summary()["models"]]


def test_one_event_after_a_quiet_minute_does_not_upset_the_rates(report):
    report(0, evaluated=999, hits=500, wins=20, losses=320)
    assert [one["is_old"] for one in served(report(100))] == [True, True]
    stats = report(110, evaluated=1, wins=1)
    sample = {"evaluated": 1000, "seconds": 120, "is_old": False}
    assert served(stats) == [
        sample | {"rate": 0.5, "lead": 0},
        sample | {"rate": 0.201, "lead": -1},
    ]
    assert len(stats.series("hit-rate")["served: popular"]) == 1


def test_a_small_sample_has_no_rate_and_a_small_lead_is_not_significant(report):
    _, challenger = served(report(0, evaluated=20, wins=20))
    assert (challenger["rate"], challenger["lead"]) == (None, 0)
    assert served(report(10, evaluated=980, hits=500, wins=90, losses=90))[1]["lead"] == 0
    assert served(report(20, evaluated=1000, hits=500, wins=60))[1]["lead"] == 1


def test_a_busy_minute_stands_alone(report):
    for second in range(0, 300, 10):
        stats = report(second, evaluated=5000, hits=1000 if second < 200 else 2000)
    assert served(stats)[0]["rate"] == 0.4


@pytest.mark.parametrize("width", [200, 2000])
@pytest.mark.parametrize("now", [0, 1799, 5000])
def test_a_chart_can_be_drawn_however_old_its_points_are(report, now, width):
    report(0, evaluated=100, hits=10)
    svg = draw("hit-rate", report(now).series("hit-rate"), width)
    assert (b">Nothing measured lately<" in svg) == (now == 5000)


def test_reasons_are_whole_and_one_kind_cannot_crowd_out_another():
    counts = DeadLetterCounts()
    counts.add(f"too large: {size} bytes" for size in range(1000))
    counts.add(["missing field: item"] * 2)
    found = [(reason, count) for reason, count, _ in counts.most_common()]
    assert found[:2] == [("too large: (other details)", 990), ("missing field: item", 2)]
    assert (len(found), counts.by_kind["too large"].total()) == (12, 1000)


def test_types_are_bounded_over_many_windows():
    stats, unscored = Stats(), {"evaluated": 0}
    message = dict.fromkeys(stats.losses, 0) | {"served": unscored, "fresh": unscored}
    for window in range(1000):
        seen = {"count": 2, "meaning": "weight 1"}
        stats.record_metrics([message | {"types": {"view": seen, f"junk-{window}": seen}}] * 2)
    types = stats.summary()["types"]
    assert types[:2] == [("view", "weight 1", 2000), ("(other)", "various", 2 * 951)]
    assert len(types) == 51
