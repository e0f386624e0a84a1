"""Checks that a model applies filters before it cuts a list to length."""

from streamrec.engine import DISLIKE
from streamrec.testing.assertions import require_filtered
from streamrec.testing.harness import ModelUnderTest, require
from streamrec.testing.streams import MOST_ITEMS, SHORT_VISITS, START


def check_hidden_items(model: ModelUnderTest) -> None:
    """Hidden items are left out before a list is cut to length, so that it is still full."""
    with model.running(top=5) as driver:
        driver.feed(SHORT_VISITS)
        ids, hidden = driver.engine.item_ids, {*driver.recommend("u1").items, *MOST_ITEMS}
        driver.engine.state.item_filter.hidden[ids.numbers(sorted(hidden))] = True
        for listed in map(driver.recommend, ("u1", "new")):
            require_filtered(model, listed, hidden, "hidden")


def check_query_filters(model: ModelUnderTest) -> None:
    """A query's own filter is applied before its list is cut to length, and to no other query."""
    with model.running(top=5) as driver:
        driver.feed(SHORT_VISITS)
        for user in ("u1", "new"):
            plain = driver.query(5, user=user)
            unwanted = {*plain.items, *MOST_ITEMS}
            listed = driver.query(5, user=user, exclude=sorted(unwanted))
            require_filtered(model, listed, unwanted, "excluded")
            require(driver.query(5, user=user) == plain, "a query's filter changed a later list")
        driver.categorise({f"i{at}": "common" if at < 60 else "rare" for at in range(80)})
        for user in ("u1", "new"):
            listed = driver.query(5, user=user, having={"categories": ["rare"]})
            require_filtered(model, listed, MOST_ITEMS, "of another category than the query's")


def check_dislikes(model: ModelUnderTest) -> None:
    """Items that a user dislikes are left out of their list, which is still full."""
    with model.running(top=5) as driver:
        driver.feed(SHORT_VISITS)
        disliked = {*driver.recommend("u1").items, *MOST_ITEMS}
        driver.feed([("u1", item, START) for item in sorted(disliked)], DISLIKE)
        for listed in (driver.recommend("u1"), driver.query(5, user="u1")):
            require_filtered(model, listed, disliked, "disliked")
