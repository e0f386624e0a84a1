"""`similar` by titles, descriptions and categories, before any event."""

import math
import random
from collections import Counter

import pytest

from streamrec.engine import Query, Scenario
from streamrec.urls import UrlOptions
from tests.support.pages import NOW, about, stock
from tests.support.similar import like, titled
from tests.support.streams import engine_for

OTHERS = {"x": "garden hose", "y": "怪物電影", "z": "красный диван"}


@pytest.fixture
def engine():
    with engine_for("popular") as engine:
        yield engine


@pytest.mark.parametrize(
    ("title", "relative"),
    [
        ("LUNCH BAG WOODLAND", "Lunch-bag, spotted"),
        ("Walking boots", "Leather boot"),
        ("Winterjacke für Herren", "Leichte Jacke"),
        ("Кожаная сумка", "Дорожные сумки"),
        ("不锈钢保温杯", "儿童保温杯带吸管"),
        ("ワイヤレスイヤホン", "防水ｲﾔﾎﾝ"),
        ("무선 청소기를", "로봇청소기"),
        ("รองเท้าวิ่งผู้ชาย", "รองเท้าแตะ"),
        ("حقيبة جلدية", "حقيبة سفر"),
        ("सूती कुर्ता", "रेशमी कुर्ता"),
    ],
)
def test_titles_in_any_language(engine, title, relative):
    titled(engine, a=title, b=relative, **OTHERS)
    assert like(engine, "a") == ["b"]
    assert like(engine, "b") == ["a"]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"description": "A kettle of steel"}, {"Description": "<p>Glass kettle</p>"}),
        ({"name": "Kettle"}, {"text": "How to descale a kettle"}),
        ({"categories": ["Kitchen", 7]}, {"categories": [7]}),
        ({"brand": "Acme"}, {"tags": ["acme", "sale"]}),
        (about("Q1", "Q2"), about("Q2", "Q3")),
    ],
)
def test_each_field_counts(engine, ours, theirs):
    titled(engine, **OTHERS)
    stock(engine, a=ours, b=theirs)
    assert like(engine, "a") == ["b"]


def test_markup_and_fields_of_other_types_say_nothing(engine):
    odd = {"title": 5, "description": ["p"], "tags": {"p": 1}, "brand": True}
    stock(engine, a={"description": "<p>Kettle</p>"}, b={"description": "<p>Sofa</p>"}, c=odd)
    assert like(engine, "a") == like(engine, "c") == []


def test_changes_show_at_once(engine):
    titled(engine, a="red kettle", b="blue kettle", c="oak table", **OTHERS)
    titled(engine, b="pine table")
    assert (like(engine, "a"), like(engine, "c")) == ([], ["b"])
    stock(engine, b=None)
    assert like(engine, "c") == like(engine, "b") == []


def test_scores_are_the_cosines_of_tf_idf_after_many_changes(engine):
    rng, words, texts = random.Random(0), [f"w{number}" for number in range(150)], {}
    for _ in range(12):
        changes = {
            f"i{rng.randrange(150)}": rng.choices(words, k=rng.choice([0, 2, 9, 30]))
            for _ in range(60)
        }
        stock(engine, **{item: {"description": " ".join(one)} for item, one in changes.items()})
        texts |= changes
    counts = {item: Counter(text) for item, text in texts.items() if text}
    holders = Counter(word for one in counts.values() for word in one)
    idf = {
        word: math.log((len(counts) + 1) / count) * (1 if count > 1 else 0.5)
        for word, count in holders.items()
    }
    vectors = {
        item: {word: count**0.5 * idf[word] for word, count in one.items()}
        for item, one in counts.items()
    }
    answer = engine.query_engine().answer
    for item, ours in vectors.items():
        cosines = {
            other: sum(ours.get(word, 0) * weight for word, weight in theirs.items())
            / (math.hypot(*ours.values()) * math.hypot(*theirs.values()))
            for other, theirs in vectors.items()
            if other != item
        }
        listed = answer(Query(3, NOW, history=[item], scenario="similar"))
        assert listed.scores == pytest.approx(sorted(cosines.values())[:-4:-1], abs=1e-5)
        assert listed.scores == pytest.approx([cosines[one] for one in listed.items], abs=1e-5)


def test_rewriting_the_catalog_reuses_its_memory(engine):
    index, used = engine.state.aggregates.similarity.terms, []
    for turn in range(12):
        titled(engine, **{f"i{at}": f"common t{turn}x{at} t{turn}y{at % 7}" for at in range(600)})
        used.append(int(index.blocks.last[0]))
    assert used[-1] < 1.1 * used[2]
    stock(engine, **dict.fromkeys(f"i{at}" for at in range(600)))
    assert index.items[0] == 0


def test_the_best_match_is_found_among_thousands_with_the_same_words(engine):
    rng = random.Random(0)
    titled(engine, a="blue wool coat", b="long blue wool coat")
    words = [["blue", "red"], ["silk", "linen"], ["hat", "coat"], ["of wool", "for men"]]
    titled(engine, **{f"i{at}": " ".join(map(rng.choice, words)) for at in range(6000)})
    assert like(engine, "a")[0] == "b"


def test_a_narrow_filter_still_gets_its_most_similar():
    with engine_for(
        "popular", scenarios={"cheap": Scenario(kind="similar", filter="price < 5")}
    ) as engine:
        stock(engine, b={"title": "steel mug", "price": 1}, c={"title": "oak table", "price": 1})
        stock(engine, **{f"i{at}": {"title": f"mug {at}", "price": 9} for at in range(6000)})
        titled(engine, **{f"j{at}": "lamp" for at in range(3000)})
        assert like(engine, "i0", scenario="cheap") == ["b"]


def test_unlisted_entries_and_other_sites_are_left_out():
    with engine_for("popular", urls=UrlOptions(enabled=True)) as engine:
        kettle, site = {"title": "kettle"}, "https://a.example"
        entries = {f"{site}/{name}": kettle for name in "ab"} | {"https://b.example/a": kettle}
        entries[f"{site}/sold"] = kettle | {"available": False}
        entries[f"{site}/soon"] = kettle | {"published": NOW + 1000}
        stock(engine, **entries)
        assert like(engine, f"{site}/a") == [f"{site}/b"]


def test_explain_tells_matches_from_what_fills_the_list(engine):
    titled(engine, a="red kettle", b="blue kettle", c="oak table")
    answer = engine.query_engine().answer(
        Query(2, NOW, history=["a"], scenario="similar", explain=True)
    )
    assert answer.items == ["b", "c"]
    assert [one.to_dict() for one in answer.reasons] == [
        {"because": "similar", "item": "a"},
        {"because": "catalog"},
    ]
