"""Catalog changes, event types, erasure and challengers, against the running service."""

from tests.integration.delivery.test_run import validate
from tests.support.http_service import Shop, now, send, send_entries, visits
from tests.support.streams import clicks
from tests.support.timers import without_timers
from tools.audit import learned_edges
from tools.harness import wait_for


def test_catalog_changes_take_effect_live_and_hold_after_a_restart(site):
    send(site, *visits("ab", "ab", "ac", "ad"))
    shop = Shop(site)
    wait_for(lambda: shop.items(item="a")[:1] == ["b"] and len(shop.items(item="a")) == 3)
    assert shop.get("recommendations", {"Host": "rebound.example"}, item="a")[0] == 403
    assert shop.get("public/recommendations", item="a")[0] == 404

    send_entries(site, b={"available": False}, c={"expires": now() + 1500}, pick={"boost": 100})
    wait_for(lambda: shop.items(item="a") == ["pick", "d"])
    send_entries(site, **{"sku:d": {"item": "d", "available": False}})
    wait_for(lambda: shop.items(item="a") == ["pick"])
    send_entries(site, **{"sku:d": None})
    send_entries(site, b={})
    wait_for(lambda: set(shop.items(item="a")) == {"pick", "b"})
    send_entries(site, b=None, c={}, pick={"boost": 0.5}, d=b'{"available": "no"}')
    wait_for(lambda: shop.items(item="a") == ["c", "pick"])
    wait_for(lambda: [*site.read("dead-letters")])
    shop.instance.stop()

    send(site, {"user": "late", "item": "a"})
    site.run()
    site.run(state="strict", catalog_only=True)
    (late,) = (one for one in site.messages("recommendations") if one["user"] == "late")
    assert late["items"] == ["c", "pick"]
    assert Shop(site, state="strict", catalog_only=True).items(item="a") == ["c", "pick"]
    (letter,) = site.read("dead-letters")
    assert b"available must be true or false" in dict(letter.headers())["reason"]


def test_any_instance_answers_for_any_user_and_pages_hold_while_the_model_moves(site):
    send(site, *visits("ab", "ab", "ac"), *({"user": f"u{n}", "item": "a"} for n in range(8)))
    shops = [Shop(site, "--publish", "none", state=state) for state in ("one", "two")]
    for shop in shops:
        wait_for(lambda s=shop: all(s.items(user=f"u{n}") == ["b", "c"] for n in range(8)))
    assert shops[0].items(user="u1", n=1) == ["b"]
    send(site, *visits(*["ac"] * 5, name="later"), {"user": "u2", "type": "request"})
    wait_for(lambda: shops[0].items(user="u3") == ["c", "b"])
    assert shops[0].items(user="u1", n=1, offset=1) == ["c"]
    site.await_answers()
    assert [one["user"] for one in site.messages("recommendations")] == ["u2"]


def test_binding_beyond_loopback_without_a_token_is_refused(site):
    instance = site.start("--http", "0.0.0.0:0")
    assert instance.wait() == 2
    assert "STREAMREC_WEB_TOKEN" in instance.text


def test_types_weigh_hide_or_are_ignored_and_duplicates_are_dropped(site):
    without_timers(site)
    config = site.directory / "streamrec.toml"
    config.write_text(
        'duplicate_window = 4\n[types]\npurchase = 4\nhover = "ignore"\ndislike = "negative"\n'
    )
    bought = {"user": "buyer", "item": "p", "type": "purchase", "event_id": 7}
    send(site, *visits("av", "av", "av"), {"user": "buyer", "item": "a"}, bought, partition=0)
    site.run("--config", config)
    picky = [{"item": "a"}, {"item": "v", "type": "hover"}, {"item": "p", "type": "dislike"}]
    send(site, bought, *(event | {"user": "picky"} for event in picky), bought, partition=0)
    site.run("--config", config)

    # The third copy is outside the window.
    assert learned_edges(site) == {("a", "v"): 3, ("a", "p"): 4, ("p", "p"): 4}
    assert [one["items"] for one in site.messages("recommendations") if one["user"] == "picky"][
        -1
    ] == ["v"]
    assert [(one["events"], one["skipped"]) for one in site.messages("metrics")] == [(8, 0), (3, 2)]
    shop = Shop(site, "--config", config, repeats=True)
    assert set(shop.items(user="picky")) == {"a", "v"}
    assert shop.items(item="a")[:2] == ["p", "v"]


def test_erasure_reaches_memory_checkpoints_and_the_topic_and_holds(site):
    name, state = "someone-who-left", site.directory / "state"
    send(site, *visits("ab", "ac", "ab"), {"user": name, "item": "a"}, partition=0)
    shop = Shop(site, "--checkpoint-every", 0.2)

    def is_on_disk():
        found = shop.instance.logged("saved")
        try:
            return (
                any(name.encode() in path.read_bytes() for path in state.glob("*.srec")) and found
            )
        except FileNotFoundError:
            return True

    wait_for(is_on_disk)
    wait_for(lambda: "a" not in shop.items(user=name))
    send(site, {"user": name, "type": "erase"}, partition=0)
    wait_for(lambda: not is_on_disk())
    assert shop.items(user=name) == shop.items(user="stranger")
    shop.instance.kill()

    send(site, {"user": name, "item": "b", "timestamp": now() - 60_000}, partition=1)
    site.run()
    assert not is_on_disk()
    assert [one for one in site.read("recommendations") if one.key() == name.encode()][
        -1
    ].value() is None
    assert learned_edges(site) == {("a", "b"): 2, ("a", "c"): 1}

    # They may come back, and then start from nothing, even within one step.
    back = [
        {"item": "b"},
        {"type": "erase", "timestamp": "unreadable"},
        {"item": "c"},
        {"item": "a"},
    ]
    send(site, *(event | {"user": name} for event in back), partition=0)
    site.run()
    assert learned_edges(site) == {("a", "b"): 2, ("a", "c"): 1, ("c", "a"): 1}
    assert sum(one["erasures"] for one in site.messages("metrics")) == 2


def test_challengers_are_scored_and_changing_the_line_up_keeps_what_each_learned(site):
    without_timers(site)
    plain, weak = site.settings["model"], "igsi:walks=1,fill=false"
    events = clicks(4000, users=500)
    site.send(events[:3000])
    site.run("--model", plain, "--model", weak, "--batch", 20)
    first, second = site.messages("metrics")
    validate("metrics", [first, second])
    assert {one["model"] for one in site.messages("recommendations")} == {plain}
    assert ("mcnemar" in first, second["mcnemar"]["against"]) == (False, plain)
    test, evaluated = second["mcnemar"]["served"], first["served"]["evaluated"]
    lead = second["served"]["hit_rate"] - first["served"]["hit_rate"]
    assert test["wins"] - test["losses"] == round(lead * evaluated) < 0
    assert test["p_value"] < 0.01

    site.run("--model", f"{weak},steps=2", "--model", "blend", "--model", plain)
    edges = [model["edges"] for model in site.summary()["models"]]
    assert edges == [second["edges"], 0, first["edges"]]


def test_train_warms_a_state_directory(site):
    history, state = site.directory / "history.csv", site.directory / "state"
    rows = [
        "1,a,1,view",
        "1,b,2,buy",
        "2,a,3,",
        "2,c,4,view",
        "3,a,5,view",
        "3,d,6,view",
        "3,,7,erase",
    ]
    history.write_text("\n".join(["user,item,timestamp,type", *rows]))
    assert "6 events of 2 users" in site.output("train", history, "--state-dir", state, types_buy=3)
    assert site.command("train", history, "--state-dir", state).returncode == 2
    send(site, {"user": "new", "item": "a"})
    site.run()
    assert site.messages("recommendations")[0]["items"] == ["b", "c", "d"]
