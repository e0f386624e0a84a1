"""What the metrics count."""

from streamrec.config.settings import Settings
from streamrec.engine import Engine
from streamrec.service.metrics.window import MetricsWindow
from streamrec.service.sink.encoding import ListEncoder
from tests.support.records import Processing


def decode(record):
    return fields if "item" in (fields := record.fields()) else None


def test_a_record_that_the_decoder_skips_has_no_type():
    settings = Settings.parse({"model": "popular", "decoder": f"{__name__}:decode"}, "")
    records = [{"user": "ann", "item": "tea"}, {}, {}]
    with Engine(settings.engine_config(), encoder=ListEncoder("popular", "json")) as engine:
        output = Processing(settings, engine).run(
            (0, at, one | {"timestamp": 1_700_000_000_000}) for at, one in enumerate(records)
        )
    window = MetricsWindow(["popular"])
    window.record(output.counts, output.types, [])
    assert (+window.counts, window.types) == ({"events": 1, "skipped": 2}, {"(none)": 1})
