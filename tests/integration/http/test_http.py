"""One running service with the default model and a catalog, asked in many ways."""

import base64
import json

import pytest
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

from tests.conftest import with_topics
from tests.support.http_service import DAY, Shop, now, send, send_entries, visits
from tests.support.streams import clicks
from tests.support.timers import with_brief_windows
from tools.harness import Deployment, wait_for

TOKEN = "a-long-secret"
SCRIPT = "<script>document.title='owned'</script><img src=x>"
ODD_TYPE = '<img src="x">\\\n}'


@pytest.fixture(scope="module")
def shop(broker, tmp_path_factory):
    with Deployment(broker.bootstrap, tmp_path_factory.mktemp("shop")) as site:
        entries = {
            f"i{n}": {
                "title": f"Item {n}",
                "price": n,
                "categories": ["even" if n % 2 == 0 else "odd"],
                "site": "north" if n < 40 else "south",
                "available": n % 10 != 3,
            }
            for n in range(70)
        }
        entries["i4"]["expires"] = now() - 1
        entries |= {"unclicked": {"categories": ["even"], "published": now() - DAY}}
        send_entries(with_topics(site), **entries)
        site.send(clicks(5000, users=600))
        send(site, *visits(*[["tea", "pot"]] * 30), *visits(*[[SCRIPT]] * 300, name="fan"))
        send(site, {"user": "reader", "item": "tea"}, {"user": "broken"})
        send(site, {"user": "reader", "item": "tea", "type": "Refund"})
        send(site, {"user": "reader", "item": "tea", "type": ODD_TYPE})
        headers = {"Authorization": f"Bearer {TOKEN}"}
        with_brief_windows(site)
        shop = Shop(
            site,
            "--batch",
            10,
            headers=headers,
            web_token=TOKEN,
            web_public=True,
            only_types="view;refund",
        )
        site.await_answers()
        yield shop


def test_a_user_a_guest_and_unknown_ids(shop):
    assert shop.items(user="reader")[0] == shop.items(item=["i1", "tea"])[0] == "pot"
    assert shop.items(user="stranger")[0] == shop.items(item="unknown")[0] == SCRIPT
    reply = shop.reply(item=["i1", "tea"], n=7)
    assert (len(reply["items"]), len(reply["scores"]), reply["model"]) == (7, 7, "blend")
    assert not {"i1", "tea"} & set(reply["items"])


def test_items_can_be_joined_by_commas(shop):
    for path in ("recommendations", "public/recommendations"):
        apart = shop.get(path, item=["i1", "i20", "tea"])[2]
        assert (apart["items"][0], apart["unknown"]) == ("pot", [])
        for joined in ("i1,i20,tea", ["i1", "i20,tea,"]):
            assert shop.get(path, item=joined)[2] == apart
    assert shop.items(item=",".join(["i1"] * 199 + ["tea"]))[0] == "pot"


def test_a_reply_names_the_ids_that_are_unknown(shop):
    assert shop.reply(user="reader")["unknown"] == []
    assert shop.reply(user="stranger")["unknown"] == ["stranger"]
    long = "x" * 2000
    reply = shop.reply(item=["no,tea,such", "no", "tea, green", ",", long])
    assert (reply["items"][0], reply["unknown"]) == ("pot", ["no", "such", "tea, green", ",", long])


def test_reads_change_nothing(shop):
    def sizes():
        status = shop.get("dashboard/status")[2]
        return status["users"], status["items"], status["models"][0]["edges"]

    wait_for(lambda: shop.get("dashboard/status")[2]["events"] == 5361)
    before, first = sizes(), shop.reply(item="i7")
    for number in range(200):
        shop.reply(user=f"new-{number}")
        shop.reply(item=["i7", f"new-{number}"])
    assert (sizes(), shop.reply(item="i7")) == (before, first)


def test_unavailable_and_expired_items_are_on_no_list(shop):
    blocked = {f"i{n}" for n in (4, *range(3, 70, 10))}
    everything = set(shop.items(user="stranger", n=1000))
    assert everything == {f"i{n}" for n in range(80)} - blocked | {
        "tea",
        "pot",
        SCRIPT,
        "unclicked",
    }
    assert not blocked & set(shop.get("public/recommendations", item="i2")[2]["items"])
    assert not any(blocked & set(one["items"]) for one in shop.site.messages("recommendations"))


def test_filters_apply_before_the_list_is_cut(shop):
    even = {f"i{n}" for n in range(0, 70, 2)} - {"i4"} | {"unclicked"}
    assert set(shop.items(item="i1", category="even", n=100)) == even
    assert len(even & set(shop.items(item="i1", category="even"))) == 20
    both = shop.items(item="i1", category=["even", "none"], site="south", exclude="i40,i42")
    assert set(both) == {f"i{n}" for n in range(44, 70, 2)}
    assert shop.items(item="i1", category="none") == []


def test_age_is_from_publication_or_else_from_first_sight(shop):
    assert set(shop.items(user="stranger", max_age=3600)) == {"tea", "pot", SCRIPT}
    assert set(shop.items(user="stranger", max_age=90_000)) == {"tea", "pot", SCRIPT, "unclicked"}


def test_pages_add_up_to_the_long_list(shop):
    pages = [shop.items(user="u5", n=15, offset=offset) for offset in range(0, 90, 15)]
    assert [item for page in pages for item in page] == shop.items(user="u5", n=90)
    pages = [shop.items(item="i9", n=15, offset=offset) for offset in range(0, 90, 15)]
    assert [item for page in pages for item in page] == shop.items(item="i9", n=90)
    assert shop.items(item="i9", n=5, offset=10) == shop.items(item="i9", n=15)[10:]


def test_fields_and_explanations(shop):
    reply = shop.reply(item=["i20", "tea"], fields="title,price", explain="true", n=100)
    why = dict(zip(reply["items"], reply["explanations"], strict=True))
    assert why["pot"] == {"because": "item", "item": "tea"}
    assert why["i21"] == {"because": "item", "item": "i20"}
    assert (why[SCRIPT], why["unclicked"]) == ({"because": "trend"}, {"because": "catalog"})
    columns = zip(reply["fields"]["title"], reply["fields"]["price"], strict=True)
    fields = dict(zip(reply["items"], columns, strict=True))
    assert (fields["i21"], fields["pot"]) == (("Item 21", 21), (None, None))


@pytest.mark.parametrize(
    "parameters",
    [{}, {"user": "u", "item": "a"}, {"user": ""}, {"user": "u", "n": 0}, {"user": "u", "n": 10**6},
     {"user": "u", "max_age": "nan"}, {"user": "u", "catgory": "x"}, {"item": "a," * 201}],
)  # fmt: skip
def test_an_invalid_request_is_refused(shop, parameters):
    assert shop.get("recommendations", **parameters)[0] == 422


def test_all_but_health_and_the_public_route_need_the_token(shop):
    paths = [path[1:] for path in shop.get("openapi.json")[2]["paths"]]
    paths += ["", "openapi.json", "dashboard/status", "dashboard/lag.svg", "assets/index.html"]
    paths += [f"dashboard/{name}" for name in ("history", "search", "titles", "trending")]
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Basic é"}):
        opened = {path for path in paths if shop.get(path, headers)[0] != 401}
        assert opened == {"healthz", "readyz", "public/recommendations"}
    basic = "Basic " + base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
    status, headers, _ = shop.get("recommendations", {"Authorization": basic}, user="u1")
    assert (status, headers["Cache-Control"]) == (200, "no-store")
    assert "Access-Control-Allow-Origin" not in headers
    assert TOKEN not in shop.instance.text


def test_the_public_route_takes_items_only_and_can_be_cached(shop):
    status, headers, reply = shop.get("public/recommendations", {}, item="i20", fields="title")
    assert (status, reply["fields"]["title"][0][:5]) == (200, "Item ")
    assert headers["Access-Control-Allow-Origin"] == "*"
    assert headers["Cache-Control"] == "public, max-age=60"


def test_a_widget_can_read_why_it_was_refused(shop):
    for parameters, refusal in [
        ({"user": "reader"}, 422),
        ({"n": 0}, 422),
        ({"item": "a," * 201}, 422),
        ({"fields": "price"}, 403),
    ]:
        status, headers, _ = shop.get("public/recommendations", {}, **parameters)
        assert (status, headers["Access-Control-Allow-Origin"]) == (refusal, "*")
    status, headers, _ = shop.get("recommendations", user="reader", n=0)
    assert (status, headers["Access-Control-Allow-Origin"]) == (422, None)


def test_prometheus_agrees_with_the_topics(shop):
    def samples():
        families = text_string_to_metric_families(shop.get("metrics")[2])
        return {(s.name, *s.labels.values()): s.value for one in families for s in one.samples}

    wait_for(
        lambda: sum(one["events"] + one["skipped"] for one in shop.site.messages("metrics")) == 5363
    )
    wait_for(lambda: sum(count for *_, count in shop.get("dashboard/status")[2]["types"]) == 5363)
    found, metrics = samples(), shop.site.messages("metrics")
    assert (found["streamrec_events_total",], found["streamrec_lag",]) == (5361, 0)
    assert found["streamrec_dead_letters_total", "missing field"] == 1
    assert {key[1:]: count for key, count in found.items() if "event_types" in key[0]} == {
        ("weight 1", "(none)"): 5361,
        ("undo, ignored", "refund"): 1,
        ("not in only_types", ODD_TYPE): 1,
    }
    evaluated = sum(one["served"]["evaluated"] for one in metrics)
    assert found["streamrec_evaluated_total", "served", "blend"] == evaluated


def test_the_dashboard_in_a_browser(shop, chromium):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(http_credentials={"username": "me", "password": TOKEN})
        requests, problems = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: problems.append(error))
        page.goto(shop.url)

        expect(page.locator("#state")).to_have_text("ready")
        expect(page.locator("#users")).to_have_text("931")
        expect(page.locator("#reasons td").first).to_have_text("missing field: item")
        expect(page.locator("#reasons-since")).to_contain_text("since this instance started")
        expect(page.locator("#trending li").first).to_have_text(SCRIPT)
        expect(page.locator("#types tr").first).to_have_text("(none)weight 15,361")
        expect(page.locator("#types")).to_contain_text('<img src="x">')
        page.fill("[name=user]", "reader")
        page.click("#recommend")
        expect(page.locator("#answer tr").first).to_contain_text("potfollows tea")
        expect(page.locator("#history li")).to_have_text(["tea"])
        page.fill("[name=user]", "stranger")
        page.click("#recommend")
        expect(page.locator("#answer td").first).to_have_text(SCRIPT)
        expect(page.locator("#problem")).to_contain_text("Not known: stranger")
        expect(page.locator("#past")).to_be_hidden()

        page.select_option("[name=scenario]", "together")
        page.fill("[name=filter]", "price = 21")
        page.fill("#search", "20 ITEM")
        expect(page.locator("#found li")).to_have_text(["Item 20 i20"])
        page.keyboard.press("Enter")
        page.keyboard.press("Enter")
        expect(page.locator("#answer td").first).to_have_text("Item 21 i21")
        expect(page.locator("#source")).to_have_text("By blend for Item 20 i20.")
        page.fill("[name=filter]", "prise = 21")
        page.keyboard.press("Enter")
        expect(page.locator("#problem")).to_contain_text("prise")
        for chart in page.locator("[data-chart]").all():
            expect(chart).not_to_have_js_property("naturalWidth", 0)
        assert (page.title(), page.locator("main script, td img").count()) == ("streamrec", 0)

        page.click("text=Storefront")
        page.locator("#trending a", has_text=SCRIPT).click()
        expect(page.locator("#title")).to_have_text(SCRIPT)
        assert page.locator("main script, main img").count() == 0
        browser.close()
    assert not problems
    assert all(url.startswith(shop.url) for url in requests), json.dumps(requests)
