"""A running service with HTTP, and helpers that send it events, entries and requests."""

import json
import time
import urllib.error
import urllib.request
from contextlib import suppress
from urllib.parse import urlencode

from tools.harness import wait_for

DAY = 86_400_000


def now():
    return int(time.time() * 1000)


class Shop:
    """Starts an instance with HTTP, waits until it is ready, and makes requests to it."""

    def __init__(self, site, *flags, headers=None, **settings):
        self.site, self.headers = site, headers or {}
        self.instance = site.start("--http", "127.0.0.1:0", *flags, **settings)
        self.url = self.instance.await_log("serving HTTP")["url"]
        wait_for(lambda: self.get("readyz")[0] == 200)

    def get(self, path, headers=None, **parameters):
        """Status, headers and body."""
        address = f"{self.url}{path}?{urlencode(parameters, doseq=True)}"
        request = urllib.request.Request(
            address, headers=self.headers if headers is None else headers
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            response = direct.open(request, timeout=60)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            body = response.read().decode()
        with suppress(ValueError):
            body = json.loads(body)
        if isinstance(body, dict):
            body.pop("list_id", None)  # It differs between replies that are otherwise equal.
        return response.status, response.headers, body

    def reply(self, **parameters):
        status, _, body = self.get("recommendations", **parameters)
        assert status == 200, body
        return body

    def items(self, **parameters):
        return self.reply(**parameters)["items"]


def send(site, *events, partition=-1):
    """Events as dictionaries."""
    for event in events:
        site.producer.produce(site.topic(), json.dumps(event), event["user"], partition)
    site.flush()


def send_entries(site, **entries):
    """Send catalog entries by key. None is a tombstone."""
    for item, entry in entries.items():
        value = entry if entry is None or isinstance(entry, bytes) else json.dumps(entry)
        site.producer.produce(site.topic("catalog"), value, item)
    site.flush()


def visits(*histories, name="visitor"):
    """An event for each item of each history, each history by a user of its own."""
    return [
        {"user": f"{name}-{number}", "item": item}
        for number, history in enumerate(histories)
        for item in history
    ]
