"""What an instance serves and says when Kafka goes away or its own process freezes."""

import re
import shutil
from contextlib import contextmanager

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from streamrec.storage.directory import StateDirectory
from tests.conftest import CHECKOUT, with_topics
from tests.support.configured_site import configure, counted
from tests.support.http_service import Shop, send, send_entries, visits
from tests.support.monitoring import ALERTS, GRAFANA, samples_in
from tests.support.streams import clicks
from tests.support.timers import with_brief_windows
from tools.broker import Broker
from tools.harness import Deployment, wait_for

EXPERIMENT = """
model = ["markov", "popular"]
[web]
processes = 2
[experiment]
name = "spring"
goal = "purchase"
arms = { control = { share = 0.5, model = "popular" }, new = { share = 0.5, model = "markov" } }
"""
CHEAP = '[scenarios.cheap]\nkind = "new"\nfilter = "price < 10"\n'


@pytest.fixture(scope="module")
def own_broker(kafka_tools, tmp_path_factory):
    """It would create any topic that a careless client asked about."""
    settings = {"auto.create.topics.enable": "true"}
    broker = Broker(tmp_path_factory.mktemp("kafka"), settings=settings)
    yield broker
    broker.kill()


@pytest.fixture
def own_site(own_broker, tmp_path):
    own_broker.start()
    with Deployment(own_broker.bootstrap, tmp_path, workers=1) as site:
        yield site


@contextmanager
def frozen(pid):
    psutil.Process(pid).suspend()
    try:
        yield
    finally:
        psutil.Process(pid).resume()


def metrics(shop):
    return samples_in(shop.get("metrics")[2])


def saved_catalog(site):
    newest = StateDirectory(site.directory / "state").newest()
    return newest[1].arrays["service/catalog/words"].tobytes() if newest else b""


def await_metrics(shop, condition):
    return wait_for(lambda: condition(found := metrics(shop)) and found)


def await_state(shop, state):
    return await_metrics(shop, lambda found: found["state", state])


def test_a_dead_pipeline_is_never_shown_as_healthy(own_broker, own_site, chromium):
    site = own_site
    configure(site, EXPERIMENT, partitions=1)
    send_entries(site, i1={"title": "Teapot"})
    with_brief_windows(site)
    shop = Shop(site, backup=site.directory / "backups", checkpoint_every=1)
    site.send(clicks(3000, users=400))
    buys = ({"user": f"u{n}", "item": "i1", "type": "purchase", "value": 9} for n in range(100))
    send(site, *(one | {"list_id": "next:1"} for one in buys), {"user": "broken"})
    site.await_answers()
    await_metrics(shop, lambda found: ("hits_total", "served", "popular") in found)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page, problems = browser.new_page(viewport={"width": 360, "height": 740}), []
        page.on("pageerror", lambda error: problems.append(error))
        page.goto(shop.url)

        def shows(state, is_grey):
            expect(page.locator("#state")).to_have_text(state)
            expect(page.locator("#figures")).to_have_css("opacity", "0.65" if is_grey else "1")

        shows("ready", is_grey=False)
        published, challenger = page.locator("#models tr").all()
        expect(published).to_contain_text("markovpublished")
        expect(challenger).to_contain_text(
            re.compile(r"events in the last \d+ \w+significantly worse")
        )
        expect(page.locator("#verdict")).to_contain_text("too early")
        expect(page.locator("#lists")).to_contain_text("nextcontrol")
        assert page.evaluate("document.documentElement.scrollWidth") == 360

        # A quiet night is healthy, and the shipped files and the manual name what is there.
        found = await_metrics(
            shop, lambda some: some.get("commit_age_seconds", 0) > 2 and some["kafka_reachable"]
        )
        assert (found["backlog"], found["catalog_entries"]) == (0, 1)
        assert (
            sum(found["experiment_conversions", arm, "spring"] for arm in ("control", "new")) == 100
        )
        names = {key if isinstance(key, str) else key[0] for key in found}
        for file in (ALERTS, GRAFANA):
            used = set(re.findall(r"streamrec_(\w+)", file.read_text())) - {"updates_backlog"}
            assert used and used <= names
        manual = (CHECKOUT / "docs/guides/monitoring.md").read_text()
        stems = {re.sub("_(bucket|count|sum)$", "", name) for name in names}
        assert {name for name in stems if f"`{name}`" not in manual} == set()

        with frozen(shop.instance.process.pid):
            shows("frozen", is_grey=True)
            assert metrics(shop)["commit_age_seconds"] > found["commit_age_seconds"] + 4
        shows("ready", is_grey=False)

        with frozen(own_broker.pid):
            shows("Kafka is away", is_grey=True)
            assert metrics(shop)["kafka_reachable"] == 0
            assert shop.get("readyz")[::2] == (200, "ready, but behind: Kafka is away\n")
        shows("ready", is_grey=False)

        shop.instance.kill()
        shows("page is stale", is_grey=True)
        page.click("#recommend")
        expect(page.locator("#problem")).to_have_text("No list: the service does not answer")
        browser.close()
    assert not problems


def test_a_standby_sees_the_groups_commits(own_site):
    site = with_topics(own_site, partitions=1)
    site.settings["model"] = "popular"
    shops = [Shop(site, state=name) for name in ("first", "second")]

    def standby_of_the_two():
        counts = [await_state(one, "ready")["partitions"] for one in shops]
        return sorted(counts) == [0, 1] and shops[counts.index(0)]

    standby = wait_for(standby_of_the_two)
    send(site, *visits("ab"))
    # The items are counted as a status arrives, so they can be ahead of its other figures.
    await_metrics(standby, lambda some: some["items"] == 2)
    found = await_metrics(standby, lambda some: "event_age_seconds" in some and not some["backlog"])
    assert max(found["commit_age_seconds"], found["event_age_seconds"]) < found["uptime_seconds"]
    assert found["events_total"] == 0


def test_an_instance_starts_without_kafka_and_joins_when_it_returns(own_broker, own_site):
    site = own_site
    site.settings["model"] = "markov"
    configure(site, CHEAP)
    send_entries(site, **{item: {"title": item.upper(), "price": 5} for item in "abcde"})
    send(site, *visits(*["abcde", "ac", "ad"] * 10))
    shop = Shop(site, checkpoint_every=0.2)
    site.await_answers()
    wait_for(lambda: any(one["events"] == 90 for one in shop.instance.logged("saved a checkpoint")))
    # A change to the catalog alone is saved too.
    send_entries(site, b={"price": 5, "available": False}, c={"title": "C", "price": 50})
    wait_for(lambda: "c" not in shop.items(scenario="cheap"))
    wait_for(lambda: b'"price":50' in saved_catalog(site))

    def lists(shop):
        queries = [{"item": "a"}, {"scenario": "cheap"}, {"item": "a", "filter": "price > 10"}]
        return [shop.reply(fields="title,price", **query) for query in queries]

    before = lists(shop)
    assert [sorted(one["items"]) for one in before] == [[*"cde"], [*"ade"], ["c"]]
    shop.instance.stop()
    send(site, *visits(*["xy"] * 10, name="meanwhile"))
    send_entries(site, d=None, b={"price": 5})
    own_broker.kill()

    first_start, job = site.start(state="new"), site.start("--until-caught-up")
    for instance in (first_start, job):
        assert (instance.wait(), "cannot reach Kafka" in instance.text) == (1, True)

    shutil.copytree(site.directory / "state", site.directory / "copy")
    misspelled = site.start("--http", "127.0.0.1:0", state="copy", topics_interactions="missing")
    shop = Shop(site)
    assert shop.instance.logged("starting without Kafka")
    assert lists(shop) == before
    assert await_state(shop, "kafka_away")["catalog_entries"] == 5
    assert shop.get("readyz")[2] == "ready, but behind: Kafka is away\n"
    shop.instance.stop()

    shop = Shop(site)
    misspelled.await_log("starting without Kafka")
    own_broker.start()
    assert (misspelled.wait(), "the topic missing does not exist" in misspelled.text) == (2, True)
    assert await_state(shop, "ready")["kafka_reachable"] == 1
    site.await_answers()
    assert sorted(shop.items(scenario="cheap")) == [*"abe"]
    assert shop.items(item="x")[0] == "y"
    shop.instance.stop()
    sources = [str(one["source"]) for one in site.messages("recommendations")]
    assert len(sources) == len(set(sources)) == counted(site)["events"] == 110
    assert shop.instance.logged("saved a checkpoint")[-1]["events"] == 110
