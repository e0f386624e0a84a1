"""Which topic each kind of output goes to."""

from typing import Any

import msgpack
import orjson

from streamrec.kafka.admin import Admin
from streamrec.kafka.cluster import OUTPUTS
from streamrec.kafka.outlet import Outlet
from streamrec.service.answering import Results


class Outputs:
    """Making one checks that the topics exist."""

    def __init__(self, admin: Admin, output: str) -> None:
        names = [admin.topic(admin.cluster.topic(role)).name for role in OUTPUTS]
        self._lists, self._metrics, self._dead_letters = names
        self._encode = orjson.dumps if output == "json" else msgpack.packb
        self.largest = min(map(admin.largest_message, names))

    def send(self, outlet: Outlet, results: Results) -> None:
        outlet.send_all(self._lists, results.lists)
        for partition, offset, letter in results.rejects:
            outlet.send(self._dead_letters, *letter.fitted(partition, offset, self.largest))

    def send_metrics(self, outlet: Outlet, messages: list[dict[str, Any]]) -> None:
        outlet.send_all(
            self._metrics, [(one["model"].encode(), self._encode(one)) for one in messages]
        )
