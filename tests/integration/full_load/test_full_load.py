"""Everything on at once, at a real size, on a busy machine, with a crash in the middle.

To cover a new feature, turn it on and feed it in `shoppers`, work out its result in `expected`,
add any phase that it needs to `scenario`, and compare here.
"""

import re
from collections import Counter

import orjson
import polars as pl
import pytest

from tests.integration.full_load.expected import Expected
from tests.integration.full_load.scenario import PRODUCTS, Scenario, busy_cores
from tools.harness import Deployment

pytestmark = pytest.mark.timeout(600)
MODELS = ("blend", "igsi:walks=50")


@pytest.fixture(scope="module")
def running(broker, tmp_path_factory):
    with Deployment(broker.bootstrap, tmp_path_factory.mktemp("full-load")) as site:
        scenario = Scenario(site)
        with busy_cores():
            scenario.play()
        yield scenario


@pytest.fixture(scope="module")
def stopped(running):
    """Tests that take this must follow those that ask the running service."""
    running.instance.stop()
    return running


@pytest.fixture(scope="module")
def expected(running):
    return Expected(running.site)


def test_the_input_has_all_that_it_should(expected):
    assert expected.counts["events"] > 90_000
    assert min(expected.duplicates, expected.counts["requests"]) > 1000
    assert len(expected.erased) > 1.5 * expected.counts["erasures"] == 300
    assert set(expected.dead_letters.values()) == {"invalid JSON", "untrusted erase"}


def test_requests_were_answered_under_load(running):
    """`HttpLoad` has checked each reply."""
    assert running.http_outcomes["200"] > 200


def test_the_catalog_is_served_as_the_topic_has_it(running):
    assert running.catalog.audit(running.client) > 0.85 * PRODUCTS


def test_scenarios_have_full_lists_under_their_rules(running):
    def categories(**parameters):
        reply = running.client.list(fields="categories", **parameters)
        return [category for (category,) in reply["fields"]["categories"]]

    assert categories(user="a stranger")[2] == "category-1"
    assert len(set(categories(scenario="sellers"))) == 20
    cart = categories(scenario="cart", item=running.catalog.items[0])
    assert (len(cart), len(set(cart))) == (20, 1)


def test_an_export_beside_the_service_has_no_item_that_the_catalog_withholds(running):
    path = running.site.directory / "lists.parquet"
    flags = "--config", running.config, "--state-dir", running.state_dir, "--output", path
    running.site.output("export", *flags)
    lists = pl.read_parquet(path)
    assert lists["user"].n_unique() * 20 == len(lists) > 300_000
    assert set(lists["item"]) <= set(running.catalog.items) - running.catalog.never_available


def test_erased_users_are_unknown_unless_they_returned(running, expected):
    unknown = {user for user in expected.erased if running.client.list(user=user)["unknown"]}
    assert unknown == expected.erased - set(running.returned)


def test_each_event_has_one_list_that_keeps_the_rules(stopped, expected):
    listable = set(stopped.catalog.items) - stopped.catalog.never_available
    answered, tombstoned, is_last_a_tombstone = Counter(), set(), {}
    for record in stopped.site.read("recommendations"):
        user = record.key().decode()
        is_last_a_tombstone[user] = record.value() is None
        if record.value() is None:
            tombstoned.add(user)
            continue
        message = orjson.loads(record.value())
        place, items = (
            (message["source"]["partition"], message["source"]["offset"]),
            message["items"],
        )
        answered[place] += 1
        assert (user, message["model"]) == (expected.lists[place].user, "blend")
        assert len(listable.intersection(items)) == len(items) == 20, message
        # An event that is answered again may find its guest's history moved on by a login.
        if not user.startswith("guest"):
            assert expected.lists[place].excluded.isdisjoint(items), message
    assert (answered.total(), answered.keys() ^ expected.lists.keys()) == (
        len(expected.lists),
        set(),
    )
    assert tombstoned == expected.erased
    gone = {user for user, is_tombstone in is_last_a_tombstone.items() if is_tombstone}
    assert gone == expected.erased - set(stopped.returned)


def test_each_bad_record_has_one_dead_letter(stopped, expected):
    headers = [dict(record.headers()) for record in stopped.site.read("dead-letters")]
    found = [
        ((int(one["partition"]), int(one["offset"])), one["reason"].decode().partition(":")[0])
        for one in headers
    ]
    assert sorted(found) == sorted(expected.dead_letters.items())


@pytest.mark.parametrize("model", MODELS)
def test_the_metrics_add_up(stopped, expected, model):
    messages = [one for one in stopped.site.messages("metrics") if one["model"] == model]
    assert {name: sum(one[name] for one in messages) for name in expected.counts} == expected.counts
    types = Counter()
    for message in messages:
        types.update({name: seen["count"] for name, seen in message["types"].items()})
    assert types == expected.types
    assert sum(one["served"]["evaluated"] for one in messages) > 10_000
    assert all(("mcnemar" in one) == (model != "blend") for one in messages)


def test_the_checkpoint_has_each_pick_once_and_no_erased_guest(stopped, expected):
    assert stopped.site.summary()["events"] == expected.picks
    stored = set()
    for path in stopped.state_dir.glob("*.srec"):
        stored.update(one.decode() for one in re.findall(rb"guest-\w{16}", path.read_bytes()))
    assert stored >= {user for user, items in expected.items.items() if items and "guest" in user}
    assert not stored & expected.erased
