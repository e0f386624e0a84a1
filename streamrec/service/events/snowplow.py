"""A `decoder` for Snowplow's enriched events, which are lines of 131 values with tabs between."""

from typing import Any

import orjson

from streamrec.errors import Rejected
from streamrec.pipeline.decoding import Record

_WIDTH = 131
_COLUMNS = {
    "app_id": 0,
    "platform": 1,
    "collector_tstamp": 3,
    "event": 5,
    "event_id": 6,
    "user_id": 12,
    "domain_userid": 15,
    "network_userid": 17,
    "page_url": 29,
    "page_referrer": 31,
    "page_urlhost": 33,
    "page_urlpath": 35,
    "se_category": 53,
    "se_action": 54,
    "se_label": 55,
    "se_property": 56,
    "ti_orderid": 67,
    "ti_sku": 68,
    "derived_tstamp": 124,
    "event_name": 126,
}
_CONTEXTS, _UNSTRUCTURED = 52, 58
_ECOMMERCE = "iglu:com.snowplowanalytics.snowplow.ecommerce/"


def decode(record: Record) -> dict[str, Any]:
    """The columns above by their names, `unstruct_event` as its data, and for an e-commerce
    event its `action` and `products`."""
    values = record.value.decode().split("\t")
    if len(values) != _WIDTH:
        raise Rejected(
            f"decoder failed: an enriched event has {_WIDTH} values, and this has {len(values)}"
        )
    fields: dict[str, Any] = {name: values[place] for name, place in _COLUMNS.items()}
    if values[_UNSTRUCTURED]:
        event = orjson.loads(values[_UNSTRUCTURED])["data"]
        fields["unstruct_event"] = event["data"]
        if event["schema"].startswith(f"{_ECOMMERCE}snowplow_ecommerce_action/"):
            entities = orjson.loads(values[_CONTEXTS])["data"] if values[_CONTEXTS] else []
            action = event["data"]["type"]
            # The older tracking has a `transaction` event too, which names no product.
            fields["action"] = "purchase" if action == "transaction" else action
            fields["products"] = [
                one["data"] for one in entities if one["schema"].startswith(f"{_ECOMMERCE}product/")
            ]
    return fields
