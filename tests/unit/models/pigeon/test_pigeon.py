"""The paper's examples, topics planted in made-up URLs, and what streaming adds."""

import random
import sys

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from streamrec.engine import LEARN
from streamrec.engine.query import Query, QueryEngine
from streamrec.errors import InputError
from streamrec.models.pigeon import refitting
from streamrec.models.pigeon.discovery import propagate
from streamrec.models.pigeon.keywords import keywords
from streamrec.models.pigeon.similarity import matched
from streamrec.state.array_group import under
from streamrec.state.arrays import NULL_NUMBER
from tests.support.streams import ask, engine_for, step

START = 1_700_000_000_000


def browse(engine, user, pages, start=START):
    for at, page in enumerate(pages.split()):
        step(engine, [(user, page, start + 1000 * at)], LEARN)


def after(engine, *history):
    answer = QueryEngine(engine.state).answer(Query(20, now=0, history=history))
    return dict(zip(answer.items, answer.scores, strict=True))


def visits_of(engine, user):
    rows = engine.state.slots[0].model._visits.rows
    start, size, _ = rows.heads[engine.state.user_ids.numbers([user])[0]]
    return rows.values[start : start + size]


def test_the_papers_similarity_example_is_0_9():
    """The text gives the matched edges. The others are such that greed would miss them."""
    edges = np.array([[0.9, 0.95, 0.0, 0.1], [0.2, 0.8, 0.0, 0.3], [0.0, 0.4, 0.5, 1.0]])
    assert matched(edges) == matched(edges.T) == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("http://dblp.uni-trier.de/db/index.html", "dblp uni trier de db"),
        ("/2024/05/The_Art-of-War.php?tag=old+books&page=2#top", "art war old books"),
        ("/wiki/%E0%A4%B9%E0%A4%BF%E0%A4%82%E0%A4%A6%E0%A5%80", "wiki हिंदी"),
        ("12345", "12345"),
    ],
)
def test_keywords(url, words):
    assert keywords(url) == words.split()


def test_a_page_takes_nothing_from_successors_with_which_it_shares_no_keyword():
    frequencies = np.array([[1.0, 1, 0, 0], [0, 1, 1, 0], [0, 0, 0, 1]])
    jumps = np.array([[0.0, 1, 5], [0, 0, 1], [0, 0, 0]])
    expected = [[0.25, 0.375, 0.125, 0], [0, 0.25, 0.25, 0], [0, 0, 0, 0.5]]
    assert propagate(frequencies, jumps, 0.5) == pytest.approx(np.array(expected))


def planted(seed):
    """Four topics of 12 pages. A URL has two of its topic's eight words, and one of no topic.

    Returns one user's visits, of which one in ten changes topic, and the topic of each.
    """
    rng, visits, topic = random.Random(seed), [], 0

    def url(topic, number):
        words = [f"t{topic}w{word}" for word in rng.sample(range(8), 2)]
        return f"https://example.org/{words[0]}/{words[1]}-any{rng.randrange(6)}/{number}"

    pages = [[url(topic, number) for number in range(12)] for topic in range(4)]
    for _ in range(200):
        topic = rng.randrange(4) if rng.random() < 0.1 else topic
        visits.append((rng.choice(pages[topic]), topic))
    return visits


def recovered(model):
    """The mean adjusted Rand index of found against planted topics: 1 is perfect, 0 is chance."""
    seeds = range(20)
    with engine_for(model) as engine:
        for seed in seeds:
            step(engine, [(f"u{seed}", page, START) for page, _ in planted(seed)], LEARN)
        found = [visits_of(engine, f"u{seed}")["topic"] for seed in seeds]
    truths = ([topic for _, topic in planted(seed)] for seed in seeds)
    return np.mean(list(map(adjusted_rand_score, truths, found)))


def test_it_recovers_planted_topics_and_does_worse_without_propagation():
    index = {
        model: recovered(model) for model in ("pigeon", "pigeon:alpha=0", "pigeon:common=true")
    }
    print(*(f"{model} {found:.2f}" for model, found in index.items()), sep="\n")
    assert index["pigeon"] > 0.9
    assert max(index["pigeon:alpha=0"], index["pigeon:common=true"]) < 0.5


TWO_MISSIONS = " ".join(f"/sport/ball/s{n} /food/soup/f{n}" for n in range(6))


@pytest.mark.parametrize(("topical", "pages"), [("true", "f4 s5"), ("false", "f4")])
def test_a_topical_state_skips_the_pages_of_another_topic(topical, pages):
    with engine_for(f"pigeon:fill=false,candidates=1,topical={topical}") as engine:
        browse(engine, "ann", TWO_MISSIONS)
        assert sorted(page[-2:] for page in after(engine, "/sport/ball/s4")) == pages.split()


def test_the_same_page_leads_each_user_where_their_like_went():
    with engine_for("pigeon:fill=false") as engine:
        browse(engine, "fan", "/sport/a /sport/b /home /sport/final")
        browse(engine, "cook", "/food/a /food/b /home /food/cake")
        browse(engine, "ann", "/sport/c /sport/d /home")
        browse(engine, "bob", "/food/c /food/d /home")
        assert list(ask(engine, "ann")) == ["/sport/final", "/food/cake"]
        assert list(ask(engine, "bob")) == ["/food/cake", "/sport/final"]
        assert after(engine, "/home") == {"/sport/final": 1, "/food/cake": 1}


def test_only_a_referrer_joins_two_sessions():
    with engine_for("pigeon:fill=false") as engine:
        for user, referrer in [("ann", ""), ("bob", "/a")]:
            browse(engine, user, "/a")
            step(engine, [(user, f"/{user}", START + 31 * 60_000)], referrers=[referrer])
        assert after(engine, "/a") == {"/bob": 1}


def test_only_the_latest_users_and_the_querying_user_are_consulted():
    with engine_for("pigeon:fill=false,neighbours=2,order=1", repeats=True) as engine:
        for user in "abcde":
            browse(engine, user, f"/home /{user}")
        assert after(engine, "/home").keys() == {"/d", "/e"}
        browse(engine, "a", "/home", START + 3_600_000)
        assert ask(engine, "a").keys() == {"/a", "/d", "/e"}


def test_fits_grow_rarer_and_a_step_has_a_budget(monkeypatch):
    fits, discover = [], refitting.discover
    monkeypatch.setattr(
        refitting,
        "discover",
        lambda pages, *rest: fits.append(len(pages)) or discover(pages, *rest),
    )
    with engine_for("pigeon:visits=40") as engine:
        browse(engine, "ann", " ".join(f"/p{n}" for n in range(70)))
        assert fits == [1, 2, 3, 5, 8, 12, 18, 27, 40, 40]

    with engine_for("pigeon:growth=0") as engine:
        for user in range(10):
            step(engine, [(f"u{user}", f"/p{n}", START) for n in range(39)])
        fits.clear()
        step(engine, [(f"u{user}", "/new", START) for user in range(10)])
        assert sum(fits) == 10 * refitting.VISITS_PER_EVENT
        step(engine, [("u9", "/p0", START)])  # Left over, and still due.
        assert fits == [40, 40, 40]


def test_an_erased_users_pages_and_topics_are_gone():
    with engine_for("pigeon:fill=false") as engine:
        browse(engine, "ann", TWO_MISSIONS)
        kept = under("audiences/0", engine.snapshot().arrays)
        assert all(one.any() for name, one in kept.items() if name.endswith("values"))
        assert after(engine, "/sport/ball/s0")
        engine.erase(["ann"])
        assert not any(one.any() for one in under("audiences/0", engine.snapshot().arrays).values())
        assert after(engine, "/sport/ball/s0") == {}


def test_an_evicted_page_is_no_state_of_whatever_takes_its_number():
    with engine_for("pigeon:fill=false", limits={"items": 20}) as engine:
        browse(engine, "ann", "/old /kept")
        for number in range(60):
            browse(engine, f"u{number}", f"/kept /new{number}")
        assert visits_of(engine, "ann")[["source", "topic_source"]].tolist() == [
            (NULL_NUMBER, NULL_NUMBER)
        ]


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    with pytest.raises(InputError, match=r"the extra streamrec\[web\]"):
        engine_for("pigeon")
