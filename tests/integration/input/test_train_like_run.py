"""With one config, `train` learns from a file what `run` learns from the same records."""

import json

import numpy as np

from streamrec.config.loader import load_settings
from streamrec.datasets import Columns
from streamrec.storage.directory import StateDirectory
from streamrec.training.files import read_dataset
from tests.conftest import CHECKOUT
from tests.support.configured_site import configure, counted, histories, put
from tests.support.segment import segment_calls


def test_a_segment_stream_gives_the_same_model(bare_site):
    site, calls = bare_site, segment_calls(1500)
    text = (CHECKOUT / "configs/segment.toml").read_text()
    for topic in ('"segment"', '"streamrec.erasures"'):
        text = text.replace(topic, '"PREFIX.interactions"')
    text = text.replace("context = {}", 'context = { locale = "context.locale" }')
    # A service's steps end where its polls do, so only steps of one event are sure to be alike.
    configure(site, f"batch = 1\n{text}", partitions=1)
    (path := site.directory / "calls.jsonl").write_text("\n".join(map(json.dumps, calls)))

    events = read_dataset([path], Columns(), load_settings(site.settings["config"], {})).events
    assert {"guest", "order_key", "context_key.0"} <= set(events.columns)
    site.output("train", path, "--model", "blend", "--state-dir", site.directory / "trained")
    put(site, *calls)
    site.run("--model", "blend")

    counts = counted(site)
    assert (counts["erasures"] > 3, counts["skipped"] > 300, counts.get("dead_letters")) == (
        True,
        True,
        None,
    )
    assert histories(site, "trained") == histories(site)
    trained, served = (
        StateDirectory(site.directory / one).newest()[1] for one in ("trained", "state")
    )
    assert trained.header.events == served.header.events > 1000
    models = [name for name in trained.arrays if name.startswith("model")]
    assert len(models) > 5
    assert [n for n in models if not np.array_equal(trained.arrays[n], served.arrays[n])] == []
