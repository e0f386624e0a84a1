"""A site with a config file of its own, and records as it sends them."""

import json
from collections import Counter

from streamrec.config.loader import load_settings
from streamrec.kafka.admin import Admin
from streamrec.kafka.provision import create_topics
from streamrec.state.array_group import under
from streamrec.storage.directory import StateDirectory

NOON = 1_767_182_400_000


def configure(site, text, partitions=None):
    """PREFIX in the text stands for the site's. Its topics are created."""
    path = site.settings["config"] = site.directory / "streamrec.toml"
    path.write_text(text.replace("PREFIX", site.prefix))
    flags = {name: site.settings[name] for name in ("bootstrap", "prefix")}
    list(create_topics(Admin(load_settings(path, flags)), partitions))


def put(site, *values, role="interactions", **placing):
    """All to one partition, unless `placing` says otherwise."""
    for value in values:
        value = json.dumps(value) if isinstance(value, dict) else value
        site.producer.produce(site.topic(role), value, **{"partition": 0} | placing)
    site.flush()


def counted(site):
    names = ("events", "skipped", "dead_letters", "erasures", "requests", "impressions")
    return dict(
        sum((Counter({n: one[n] for n in names}) for one in site.messages("metrics")), Counter())
    )


def reasons(site):
    return [dict(letter.headers())["reason"].decode() for letter in site.read("dead-letters")]


def tombstones(site):
    return sorted(one.key().decode() for one in site.read("recommendations") if one.value() is None)


def histories(site, state="state"):
    """Each known user's items, from the newest checkpoint."""
    arrays = StateDirectory(site.directory / state).newest()[1].arrays
    users, items = (_names(under(table, arrays)) for table in ("user_ids", "item_ids"))
    keys = iter(arrays["users/history/keys"])
    rows = zip(users, arrays["users/history/sizes"], strict=True)
    return {user: [items[next(keys)] for _ in range(size)] for user, size in rows if user}


def _names(table):
    ends = table["lengths"].cumsum().tolist()
    spans = zip([0, *ends], ends, strict=False)
    return [table["text"][start:stop].tobytes().decode() for start, stop in spans]
