"""docs/guides/your-site.md, followed to the letter but for ports, topics' names and a timeout."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from confluent_kafka.admin import NewTopic
from playwright.sync_api import expect, sync_playwright

from tests.conftest import CHECKOUT
from tools.harness import wait_for
from tools.ports import reserve_port


class Guide:
    """A reader who has saved the guide's files, and whose shop has sent its example event."""

    def __init__(self, site, browser):
        self.site, self.folder, self._browser = site, site.directory, browser
        ports = {"8080": reserve_port(), "8000": reserve_port()}
        self.url = f"http://127.0.0.1:{ports['8000']}/"
        text = (CHECKOUT / "docs/guides/your-site.md").read_text()
        text = re.sub("|".join(ports), lambda port: str(ports[port[0]]), text)
        text = text.replace("shop-recs", site.prefix).replace("shop.clicks", site.topic())
        text = text.replace("timeout=2)", "timeout=60)")  # After it, the shop leaves a row empty.
        for name, content in re.findall(r"as `([\w.]+)`:\n\n```\w+\n(.*?)```", text, re.DOTALL):
            (self.folder / name).write_text(content)
        commands = re.findall(r"```sh\n(.*?)\n```", text, re.DOTALL)
        self.create, self.load, self.train, self._run, self.curl, self._serve = commands
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        variables = site.environment({"prefix": "", "model": ""}) | {"PATH": path, "no_proxy": "*"}
        self._shell = {"shell": True, "cwd": self.folder, "env": variables}

        site.admin.create_topics([NewTopic(site.topic(), 2)])[site.topic()].result()
        self._event = json.loads(re.search(r"```json\n(.*)", text)[1])
        self.view({"v-17": ["teapot"]})

    def view(self, skus_by_visitor):
        for visitor, skus in skus_by_visitor.items():
            for sku in skus:
                event = self._event | {"visitor": {"id": visitor}, "sku": sku}
                self.site.producer.produce(self.site.topic(), json.dumps(event), visitor)
        self.site.flush()

    def output(self, command):
        return subprocess.check_output(command, text=True, **self._shell)

    @contextmanager
    def running(self):
        for command in (self.create, self.load, self.train):
            self.output(command)
        with (
            subprocess.Popen(f"exec {self._run}", **self._shell) as service,
            subprocess.Popen(f"exec {self._serve}", **self._shell) as shop,
        ):
            try:
                self.site.await_answers(240)
                both = f"{self.curl} && curl -f {self.url}"
                wait_for(
                    lambda: not subprocess.run(both, capture_output=True, **self._shell).returncode
                )
                yield
            finally:
                service.terminate()
                shop.terminate()
        assert service.returncode == 0

    @contextmanager
    def visit(self, visitor):
        """The shop's home page, in a visitor's browser."""
        with self._browser.new_page() as page:
            page.context.add_cookies([{"name": "visitor", "value": visitor, "url": self.url}])
            page.goto(self.url)
            yield page

    def widget(self, sku):
        """The links' addresses by their texts, for a visitor whose browser has cached nothing."""
        file = self.folder / "product.html"
        html = (self.folder / "teapot.html").read_text().replace('"teapot"', f'"{sku}"')
        file.write_text(html)
        with self._browser.new_page() as page:
            page.goto(file.as_uri())
            links = page.locator("#related a")
            links.first.wait_for()
            return {link.inner_text(): link.get_attribute("href") for link in links.all()}

    def delete_product(self, sku):
        file = self.folder / "products.csv"
        lines = file.read_text().splitlines(keepends=True)
        file.write_text("".join(line for line in lines if not line.startswith(f"{sku},")))
        assert "Removed 1 entry" in self.output(self.load)


def rows(page, title="Home"):
    """The titles in each row by its name, once the page with this title is there."""
    expect(page.locator("h1")).to_have_text(title)
    page.wait_for_load_state()
    lists = page.locator("ul").all()
    return {one.get_attribute("aria-label"): one.locator("a").all_inner_texts() for one in lists}


def search(page, words):
    page.get_by_label("Search").fill(words)
    page.keyboard.press("Enter")
    return rows(page, words).get("Results", [])


@pytest.fixture
def guide(bare_site, chromium):
    with sync_playwright() as playwright:
        yield Guide(bare_site, playwright.chromium.launch(executable_path=chromium))


def test_from_an_existing_topic_to_a_shops_pages(guide):
    guide.view({f"visitor-{n}": ["teapot", "no-such-code"] for n in range(20)})
    with guide.running():
        reply = json.loads(guide.output(guide.curl))
        assert reply["fields"]["title"][0] == "Green tea"
        assert reply["explanations"][0] == {"because": "item", "item": "teapot"}

        with guide.visit("v-17") as page:
            home = rows(page)
            assert home["Recently viewed"] == ["Teapot"]
            assert set(home["Bestsellers"][:2]) == {"Teapot", "Green tea"}
            assert set(home["For you"]) == {"Teapot", "Green tea", "Glass teapot", "Two cups"}
            page.get_by_label("Recently viewed").get_by_text("Teapot").click()
            assert "Glass teapot" in rows(page, "Teapot")["Alternatives"][:2]
            page.click("text=Add to cart")
            add_ons = rows(page, "Cart")["Goes well with these"]
            assert (add_ons[0], set(add_ons[1:])) == ("Green tea", {"Black tea", "Two cups"})
            assert search(page, "<b>") == []
            found = search(page, "e")
            assert (found.index("Green tea") < found.index("Black tea"), found[-1]) == (
                True,
                "Kettle",
            )
        with guide.visit("v-1") as page:
            assert not {"Teapot", "Green tea", "Kettle"} & set(rows(page)["For you"])

        links = guide.widget("teapot")
        assert (links["Green tea"], "Kettle" in links) == ("/p/green-tea", False)
        guide.delete_product("green-tea")
        wait_for(lambda: set(guide.widget("teapot")) == set(links) - {"Green tea"})


def test_with_a_real_shops_products_and_orders(guide, data):
    shutil.copyfile(data / "online-retail-products.csv", guide.folder / "products.csv")
    shutil.copyfile(data / "online-retail-orders.csv.gz", guide.folder / "history.csv")
    with (data / "online-retail-products.csv").open() as file:
        products = {f"/p/{row['item']}": row for row in csv.DictReader(file)}
    titles = {address: " ".join(row["title"].split()) for address, row in products.items()}
    green_teacup, pink_teacup, lunch_bag, alarm_clock = "22697", "22698", "20725", "22727"
    guide.view({f"visitor-{n}": ["no-such-code"] for n in range(200)})
    guide.view({"tea-lover": [green_teacup], "early-riser": [alarm_clock]})

    with guide.running():
        with guide.visit("tea-lover") as page:
            home = rows(page)
            assert [len(row) for row in home.values()] == [4, 1, 4]
            assert sum("REGENCY" in title for title in home["For you"]) >= 3, home
            page.goto(f"{guide.url}p/{lunch_bag}")
            alternatives = rows(page, titles[f"/p/{lunch_bag}"])["Alternatives"]
            assert sum("LUNCH BAG" in title for title in alternatives) >= 3, alternatives

            page.goto(f"{guide.url}cart?sku={green_teacup}&sku={pink_teacup}")
            cart = rows(page, "Cart")["Goes well with these"]
            assert sum("REGENCY" in title for title in cart) >= 2, cart
            page.goto(f"{guide.url}cart?sku={pink_teacup}&sku={green_teacup}")
            assert rows(page, "Cart")["Goes well with these"] == cart
            assert "REGENCY TEACUP" in search(page, "pink")[0]
        with guide.visit("early-riser") as page:
            assert "ALARM CLOCK" in search(page, "pink")[0]

        for sku, word in [(green_teacup, "REGENCY"), (lunch_bag, "BAG"), (alarm_clock, "ALARM")]:
            links = guide.widget(sku)
            assert [titles[address] for address in links.values()] == list(links)
            assert (len(links), f"/p/{sku}" in links.values()) == (4, False)
            assert sum(word in title for title in links) >= 3, links

        assert f"/p/{pink_teacup}" in guide.widget(green_teacup).values()
        guide.delete_product(pink_teacup)
        wait_for(lambda: f"/p/{pink_teacup}" not in guide.widget(green_teacup).values())
        assert len(guide.widget(green_teacup)) == 4
