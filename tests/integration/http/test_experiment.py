"""The guide's experiment on a running site, from its start to its verdict."""

import json
import re
from itertools import product

from tests.conftest import CHECKOUT
from tests.support.configured_site import configure
from tests.support.http_service import Shop, send, visits
from tests.support.timers import with_brief_windows
from tools.audit import audit_experiment
from tools.harness import wait_for

GUIDE = (CHECKOUT / "docs/guides/experiments.md").read_text()


def test_from_a_first_experiment_to_a_decision(site):
    site.settings["workers"] = 1
    send(site, *visits(*["abc"] * 50, name="earlier"))
    site.run(model="blend;popular")
    assert "has no results of an experiment" in site.command("experiment").stderr

    configure(site, re.search(r"```toml\n(.*?)```", GUIDE, re.DOTALL)[1])
    with_brief_windows(site)
    shop, users = Shop(site, checkpoint_every=3600), [f"u{n}" for n in range(600)]
    replies = {user: shop.reply(user=user) for user in users}
    arms = {user: reply["arm"] for user, reply in replies.items()}
    assert {(one["arm"], one["model"]) for one in replies.values()} == {
        ("control", "popular"),
        ("new", "blend"),
    }
    assert "arm" not in shop.reply(item="a")
    shown = ({"user": user, "item": "a", "type": "impression"} for user in users)
    send(site, *(one | {"list_id": "next:1"} for one in shown))
    send(site, *({"user": user, "item": "a", "list_id": "next:1"} for user in users))
    site.await_answers()
    wait_for(lambda: any("experiment" in one for one in site.messages("metrics")))
    assert site.output("experiment").count("It is too early") == 1

    # A crash loses all that was counted, and a second instance starts from nothing.
    shop.instance.kill()
    buyers = [user for n, user in enumerate(users) if n % (2 if arms[user] == "new" else 10) == 0]
    send(site, *({"user": u, "item": "a", "type": "purchase", "value": 9.5} for u in buyers))
    for instance in [site.start("--until-caught-up", state=one) for one in ("state", "other")]:
        assert instance.wait() == 0, instance.text

    result = json.loads(site.output("experiment", "--json"))
    assert (result["winner"], result["verdict"][:13]) == ("new", "new is ahead:")
    published = {one["user"]: one.get("arm") for one in site.messages("recommendations")}
    assert {user: published[user] for user in users} == arms
    audit_experiment(site, {user: [9.5] * (user in buyers) for user in users})
    for arm, row in product(result["arms"], result["lists"]):
        if arm["arm"] == row["arm"]:
            counts = row["scenario"], row["impressions"], row["clicks"], row["value"]
            assert counts == ("next", arm["users"], arm["users"], 9.5 * arm["conversions"])
    assert len(result["lists"]) == 2
    assert "new is ahead:" in site.output("experiment")
