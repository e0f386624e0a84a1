"""Orders, values and context, from a file's columns to the engine's batch."""

import polars as pl

from streamrec.datasets import Columns, read_events
from streamrec.jit.hashing import hash_text
from streamrec.models.contract import context_key
from streamrec.training.batches import as_batch


def test_they_reach_the_batch_as_keys(tmp_path):
    path = tmp_path / "orders.parquet"
    pl.DataFrame(
        {
            "user": ["a", "a", "b"],
            "item": ["x", "y", "x"],
            "time": [1, 2, 3],
            "Order ID": [7, 7, None],
            "revenue": ["1.5", "", "3"],
            "region": [25.0, None, 4.0],
            "device_group": ["phone", "", "tv"],
        }
    ).write_parquet(path)

    events = read_events([path], columns=Columns(context=["region", "device=device_group"])).events
    batch = as_batch(events, {})

    assert events["value"].to_list() == [1.5, None, 3.0]
    assert batch.orders.tolist() == [hash_text("7"), hash_text("7"), 0]
    assert batch.context.tolist() == [
        [context_key("device", "phone"), context_key("region", "25")],
        [0, 0],
        [context_key("device", "tv"), context_key("region", "4")],
    ]
