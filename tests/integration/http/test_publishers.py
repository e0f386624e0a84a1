"""docs/guides/publishers.md, followed to the letter but for the port, and pages in the service."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.conftest import CHECKOUT
from tests.support.http_service import DAY, Shop, now, send_entries
from tests.support.pages import about, attributes, prose
from tools.harness import wait_for
from tools.ports import reserve_port

HOME = "https://example.org"


def test_from_an_access_log_and_a_folder_to_related_articles_and_a_front_page(bare_site, chromium):
    folder, port = bare_site.directory, str(reserve_port())
    guide = (CHECKOUT / "docs/guides/publishers.md").read_text().replace("8080", port)
    for name, content in re.findall(r"as `([\w./]+)`:\n\n```\w+\n(.*?)```", guide, re.DOTALL):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content)

    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = bare_site.environment({"prefix": "", "model": ""})
    shell = {"shell": True, "cwd": folder, "env": environment | {"PATH": path, "no_proxy": "*"}}
    evaluate, static, prepare, run, ask, publish, ask_again = re.findall(
        r"```sh\n(.*?)\n```", guide, re.DOTALL
    )
    assert b"blend:content=false" in subprocess.check_output(evaluate, **shell)
    subprocess.run(f"set -e\n{static}\n{prepare}", check=True, **shell)
    lists = json.loads((folder / "related.json").read_text())
    assert "comet" in lists["/comet.html"][f"{HOME}/telescope.html"]["entities"]

    def reply(curl, naming):
        wait_for(lambda: naming in subprocess.run(curl, capture_output=True, **shell).stdout)
        return json.loads(subprocess.check_output(curl, **shell))

    def front_page():
        """The titles in each list, for a reader whose browser has cached nothing."""
        with browser.new_page() as page:
            page.goto((folder / "front.html").as_uri())
            page.locator("[data-scenario=new] a").first.wait_for()
            return [one.locator("a").all_inner_texts() for one in page.locator("ol").all()]

    with sync_playwright() as playwright, subprocess.Popen(f"exec {run}", **shell) as service:
        try:
            browser = playwright.chromium.launch(executable_path=chromium)
            first, (top, latest) = reply(ask, b"items"), front_page()
            assert latest == ["A comet returns", "Choosing a telescope", "Slow bread"]
            assert sorted(top) == sorted(latest)
            subprocess.run(publish, check=True, **shell)
            second = reply(ask_again, b'"dough"')
            top, latest = front_page()
            assert (latest[0], len(top), "Sourdough bread" in top) == ("Sourdough bread", 3, True)
        finally:
            service.terminate()
    assert service.returncode == 0
    assert first["fields"] == {"title": ["Choosing a telescope"], "url": ["/telescope.html"]}
    assert set(first["explanations"][0]["entities"]) == {"comet", "telescope"}
    assert second["items"] == [f"{HOME}/sourdough.html"]


def test_pages_are_added_edited_merged_and_removed_live_and_after_a_restart(site):
    a, b, c = (f"{HOME}/{name}" for name in "abc")
    send_entries(site, **{a: {"text": prose("tea")}, b: {"html": f"<p>{prose('tea', 1)}</p>"}})
    flags, settings = ("--workers", 2, "--urls"), {"model": "content:fill=false"}
    shop = Shop(site, *flags, **settings)
    assert shop.items(item=f"{a}?utm_source=x#top") == [b]
    assert shop.items(item=a, exclude="HTTPS://EXAMPLE.org/b") == shop.items(item="mailto:a") == []

    old, tracked = now() - 9 * DAY, f"{c}?fbclid=1"
    send_entries(site, **{tracked: {"text": prose("tea", 2), "published": old}})
    wait_for(lambda: c in shop.items(item=a))
    send_entries(site, **{c: {"text": prose("tea", 2), "published": now()}, b: about("x", "y")})
    send_entries(site, **{f"{HOME}/admin/d": {"text": prose("tea", 3)}, f"{HOME}/e": {"text": 7}})
    send_entries(site, **{f"{HOME}/g": {"html": f"<p {attributes(2000)}>{prose('tea', 5)}</p>"}})
    wait_for(lambda: len([*site.read("dead-letters")]) == 3 and shop.items(item=a) == [c])
    assert shop.items(item=a, max_age=3600) == []
    shop.instance.stop()

    assert (site.directory / "state" / "pages.sqlite").exists()
    shop = Shop(site, *flags, **settings)
    assert (shop.items(item=a), shop.items(item=a, max_age=3600)) == ([c], [])
    send_entries(site, **{tracked: None})
    send_entries(site, **{f"{HOME}/f": {"text": prose("tea", 4)}})
    wait_for(lambda: set(shop.items(item=a)) == {c, f"{HOME}/f"})
    send_entries(site, **{c: None})
    wait_for(lambda: shop.items(item=a) == [f"{HOME}/f"])
