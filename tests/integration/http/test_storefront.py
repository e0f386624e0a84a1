"""The demo's storefront in a browser."""

import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from tools.harness import STREAMREC, wait_for


@pytest.fixture
def demo_url():
    command = [*STREAMREC, "demo", "--seconds", "300"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            yield next(line.split()[-1] for line in demo.stdout if "storefront is at" in line)
        finally:
            demo.terminate()
            demo.communicate()
    assert demo.returncode == 0


def test_the_rows_follow_a_visitor_with_a_keyboard_on_a_phone(chromium, demo_url):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 360, "height": 740})
        requests, problems = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: problems.append(error))
        page.goto(demo_url)
        expect(page.locator("#trending a")).to_have_count(6)
        expect(page.locator("#new a").first).to_have_text("Teal kettle46.00")
        expect(page.locator("#next")).to_be_hidden()

        page.locator("#new a").first.press("Enter")
        expect(page.locator("#title")).to_be_focused()
        expect(page.locator("#title")).to_have_text("Teal kettle")
        # Nobody has clicked it, so only its title and categories can relate it to these.
        expect(page.locator("#similar a").first).to_contain_text("kettle")
        expect(page.locator("#next a")).to_have_count(6)
        expect(page.locator("#trending")).to_be_hidden()

        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator("#cart li")).to_have_text(["Teal kettle ×"])
        expect(page.locator("#for-cart code")).to_contain_text("together&item=teal-kettle")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.go_back()
        rows = page.locator(".row:visible h2")
        expect(rows).to_have_text(["Picked for you", "Trending now", "Just in"])

        def has_complements():
            page.locator("#trending a").first.click()
            page.wait_for_timeout(1000)
            return page.locator("#together").is_visible() or bool(page.click("h1 a"))

        wait_for(has_complements)
        page.click("#add")
        expect(rows).to_have_text(["Goes with your cart", "Similar products", "Picked for you"])
        page.click("text=Start over")
        expect(page.locator("section:visible h2")).to_have_text(["Trending now", "Just in"])
        browser.close()
    assert not problems
    assert all(url.startswith(demo_url.removesuffix("shop")) for url in requests)
