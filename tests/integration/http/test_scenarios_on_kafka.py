"""A scenario against the catalog topic: at the start, in `check` and in `export`."""

import polars as pl

from tests.support.http_service import Shop, send, send_entries, visits
from tools.harness import wait_for


def test_a_filter_holds_in_published_lists_and_in_an_export_and_a_typo_is_refused(site):
    config, output = site.directory / "site.toml", site.directory / "lists.csv"
    config.write_text('model = "popular"\n[scenarios.next]\nfilter = "prise < 50"')
    assert "WARNING the catalog is empty" in site.output("check", "--config", config)
    send_entries(site, a={"price": 1}, b={"price": 2}, c={"price": 3}, dear={"price": 99})
    send(site, *visits(["dear", "b", "c"], ["dear", "b"], ["a"]))

    refused = site.start("--config", config)
    assert refused.wait() == 2
    assert "scenario next: unknown catalog field 'prise'" in refused.text
    checked = site.command("check", "--config", config)
    assert checked.returncode == 2
    assert "FAILED  scenario next" in checked.stdout

    config.write_text(config.read_text().replace("prise", "price"))
    assert "ok      scenario next" in site.output("check", "--config", config)
    shop, state = Shop(site, "--config", config, checkpoint_every=1), site.directory / "state"
    site.await_answers()
    assert shop.items(user="visitor-2") == ["b", "c"]
    assert {item for one in site.messages("recommendations") for item in one["items"]} == {*"abc"}

    def exported():
        site.output("export", "--config", config, "--state-dir", state, "--output", output)
        return pl.read_csv(output).filter(user="visitor-2")["item"].to_list()

    send_entries(site, b={"price": 2, "available": False})
    wait_for(lambda: any(state.glob("*.srec")))
    wait_for(lambda: exported() == ["c"])
