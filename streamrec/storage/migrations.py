"""Migrations that bring an older checkpoint to the current format, one format at a time.

A step works on plain data and uses no code that may change later. A model's own arrays are
migrated by the model; see `Model.migrate`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import orjson

from streamrec.state.arrays import Arrays

Stored = tuple[dict[str, Any], Arrays]  # a header and its arrays


def _from_format_1(header: dict[str, Any], arrays: Arrays) -> Stored:
    """List the topics and number the models, and put the service's arrays under one prefix."""
    sources = [header, *header.get("others", [])] if "source" in header else []
    kept = ("events", "users", "items", "top", "room", "urls", "version", "saved")
    new = {name: header[name] for name in kept if name in header}
    new["topics"] = [_topic_of_format_1(source) for source in sources]
    new["models"] = [
        model | {"slot": slot, "state_version": 1} for slot, model in enumerate(header["models"])
    ]
    of_service = ("duplicates/", "erasures/", "verdicts/", "trained/")
    arrays = {
        f"service/{name}" if name.startswith(of_service) else name: array
        for name, array in arrays.items()
    }
    if "service/erasures/count" in arrays:
        # It counts erasures since the upgrade, as only those make the last old file unsafe to keep.
        verdicts = arrays.get("service/verdicts/json")
        is_pending = verdicts is not None and any(ids for _, ids in orjson.loads(bytes(verdicts)))
        arrays["service/erasures/count"] = np.array([is_pending], np.int64)
        # Format 1 knew neither the erasure's offset nor when Kafka stamped it.
        user, partition, time, expires = arrays["service/erasures/markers"].reshape(-1, 4).T
        columns = [user, partition, np.full_like(user, -1), time, time, expires * 1000]
        arrays["service/erasures/markers"] = np.stack(columns, axis=1)
    return new, arrays


def _topic_of_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    partitions = [str(number) for number in range(len(stored["offsets"]))]
    return {
        **stored["source"],
        "learned": [stored["offsets"][number] for number in partitions],
        "answered": [stored["answered"][number] for number in partitions],
        "epochs": [0] * len(partitions),
    }


# By the format that each step reads.
_STEPS: dict[int, Callable[[dict[str, Any], Arrays], Stored]] = {1: _from_format_1}
FORMAT = len(_STEPS) + 1


def migrate(stored_format: int, header: dict[str, Any], arrays: Arrays) -> Stored:
    for step in range(stored_format, FORMAT):
        header, arrays = _STEPS[step](header, arrays)
    return header, arrays
