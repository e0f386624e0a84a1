"""From text and HTML to entities, with a dictionary and without."""

import sys

import pytest

import streamrec
from streamrec.content.dictionary import Dictionary
from streamrec.content.dictionary_file import read_dictionary
from streamrec.content.markup import read_article
from streamrec.content.phrases import key_phrases
from streamrec.errors import InputError
from tests.support.pages import attributes, prose, scored, stock, topicality_of
from tests.support.streams import engine_for

SPANS = "<table>" + "<tr><td colspan=99999 rowspan=9999>x</td></tr>" * 2000
# Two on one subject, and one on another.
LANGUAGES = {
    "English": [
        "The central bank raised interest rates in March.",
        "Interest rates will fall, says the bank's governor.",
        "The team won the cup final in extra time.",
    ],
    "German": [
        "Die Zentralbank hat die Zinsen im März erhöht.",
        "Sinkende Zinsen erwartet der Chef der Zentralbank.",
        "Die Mannschaft hat das Finale im Stadion gewonnen.",
    ],
    "Russian": [
        "Центральный банк повысил ставки в марте.",
        "Банк обещает снизить ставки осенью.",
        "Команда выиграла финал в субботу.",
    ],
    "Arabic": [
        "رفع البنك المركزي أسعار الفائدة في مارس",
        "يتوقع محافظ البنك خفض الفائدة قريبا",
        "فاز الفريق في المباراة النهائية",
    ],
    "Hindi": [
        "रिज़र्व बैंक ने मार्च में ब्याज दरें बढ़ाईं।",
        "बैंक के गवर्नर ने ब्याज घटाने का वादा किया।",
        "टीम ने शनिवार को फाइनल जीता।",
    ],
    "Chinese": ["中央银行三月提高了利率。", "行长表示银行明年将降低利率。", "球队周六赢得了决赛。"],
    "Japanese": [
        "中央銀行は三月に金利を引き上げました。",
        "総裁は銀行の金利が下がると述べました。",
        "チームは土曜日に決勝で勝ちました。",
    ],
    "Korean": [
        "중앙은행이 삼월에 금리를 올렸다.",
        "총재는 은행의 금리가 내릴 것이라 말했다.",
        "대표팀이 토요일 결승에서 이겼다.",
    ],
    "Thai": ["ธนาคารกลางขึ้นดอกเบี้ยเดือนมีนาคม", "ผู้ว่าธนาคารคาดว่าดอกเบี้ยจะลดลง", "ทีมฟุตบอลชนะเลิศวันเสาร์"],
}


@pytest.fixture(scope="module")
def engine():
    with engine_for("content") as running:
        yield running


@pytest.mark.parametrize("language", LANGUAGES)
def test_key_phrases_join_the_texts_on_one_subject(engine, language):
    stock(
        engine,
        **{
            f"{language}{at}": {"text": text, "site": language}
            for at, text in enumerate(LANGUAGES[language])
        },
    )
    assert list(scored(engine, f"{language}0")) == [f"{language}1"]


def test_key_phrases_are_words_and_repeated_pairs_but_no_stop_words():
    found = key_phrases("The Solar Wind of 1859: solar wind, and a storm. Storm, solar. C++ too.")
    assert found == {"solar": 3, "wind": 2, "solar wind": 2, "storm": 2, "c++": 1}


def test_a_dictionary_matches_aliases_whole_words_and_the_longest_name():
    names = {
        "NYC": ["New York City", "the Big Apple"],
        "NY": ["New York"],
        "York": ["York"],
        "WHO": ["WHO"],
        "planet": ["Mercury"],
        "metal": ["Mercury"],
        "Tokyo": ["東京"],
        "Istanbul": ["Istanbul"],
        "C": ["C"],
    }
    mentions = Dictionary([(entity, one) for entity in names for one in names[entity]]).mentions
    assert mentions("NEW  YORK\ncity, or the big apple's Yorkshire") == {"NYC": 2}
    assert mentions("York York, New York") == {"York": 2, "NY": 1}
    assert mentions("Who writes C++ in İSTANBUL?") == {"Istanbul": 1}
    assert mentions("WHO bans mercury") == {"WHO": 1, "planet": 0.5, "metal": 0.5}
    assert mentions("Who knows THE WHOLE story?") == {}
    assert mentions("Those who ask the WHO, who ask WHO's chief") == {"WHO": 2}
    assert mentions("私は東京に住む") == {"Tokyo": 1}
    assert mentions("東京でWHOが") == {"Tokyo": 1, "WHO": 1}


@pytest.mark.parametrize(
    "text",
    [
        "entity\tname\nQ1\tParis, France\nQ1\tParis\nQ2\tRome\n",
        '\ufeffMy export\r\n\r\nID,Label,Alias,X\r\nQ1,"Paris, France",Paris,x\r\n,,,\r\nQ2, Rome',
        "aliases;entity;name\nParis |;Q1;Paris, France\n;Q2;Rome\n",
    ],
)
def test_a_dictionary_may_be_saved_in_many_ways(text, tmp_path):
    (tmp_path / "names").write_bytes(text.encode())
    expected = [("Q1", "Paris, France"), ("Q1", "Paris"), ("Q2", "Rome")]
    assert read_dictionary(tmp_path / "names") == expected


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (None, "cannot read the dictionary"),
        (b"Q1,Paris\n", "no header"),
        (b"entity,name\n", "no entities"),
        (b"entity,name\nQ1,Z\xfcrich\n", "not UTF-8"),
        (b"entity,name\nQ1,Paris, France\n", "line 2: more cells"),
        (b"entity,name\n\n,Paris\n", "line 3: the entity is missing"),
        (b'entity,name\nQ1,"Paris\nQ2,Rome\n', "line 2: a name runs on"),
        (b"name\n" + b"x" * 201, "line 2: the name has over 200 bytes"),
    ],
)
def test_a_bad_dictionary_is_refused_at_the_start(data, cause, tmp_path):
    if data is not None:
        (tmp_path / "names").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        streamrec.Recommender(f"blend:dictionary={tmp_path / 'names'}")


def test_only_the_title_and_main_text_of_html_count(engine):
    html = f"""<?xml version="1.0" encoding="latin-1"?><html><head><title>Café</title>
        <script>var tracker = 1</script></head><body><nav><a href="/">Homepage</a></nav>
        <article><p>{prose("tea", words=40)}</p></article><footer>Imprint</footer></body></html>"""
    stock(engine, page={"html": html})
    found = topicality_of(engine, "page").keys()
    assert {"café", prose("tea").split()[0]} <= found
    assert not {"tracker", "homepage", "imprint"} & found


@pytest.mark.parametrize(
    "html",
    [
        " ",
        "<!-- -->",
        "\0<",
        "<div>" * 20_000,
        "<p>x</p>" * 50_000,
        SPANS,
        "<a>" + "x x " * 200_000,
        "<select>" + "<option>x " * 30_000,
        "<font><b>x " * 9000,
        "<pre>" + "x\n" * 400_000,
        "<svg>" + "<path d='M0 0L1 1'/>" * 40_000,
    ],
    ids=len,
)
def test_odd_html_is_read_as_far_as_it_goes(html):
    assert set(read_article(html).text.split()) <= {"x", "|", "\ufffd<", "<"}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"text": 7}, "text must be text"),
        ({"html": f"\n<p {attributes(90_000)}>"}, "a tag on line 2 of the HTML has over 1,000"),
        ({"entities": ["a"]}, "entities must be an object"),
        ({"entities": {"a": "high"}}, "topicality must be a number"),
        ({"entities": {"a": -1}}, "topicality must be a number"),
        ({"entities": {"a" * 201: 1}}, "1 to 200 bytes"),
    ],
)
def test_bad_content_is_refused_with_its_cause(engine, fields, cause):
    with pytest.raises(InputError, match=f"entry 1: .*{cause}"):
        stock(engine, bad=fields)


def test_without_the_extra_only_html_is_missed_and_that_is_said(monkeypatch):
    monkeypatch.setitem(sys.modules, "trafilatura", None)
    monkeypatch.delitem(sys.modules, "streamrec.content.markup")
    shop = [{"item": f"p{at}", "text": prose("tea", at)} for at in range(2)]
    page = {"item": "page", "html": f"<p>{prose('tea')}</p>"}
    listed = streamrec.Recommender("blend").stock([*shop, page]).recommend(items="p0")
    assert [(item, score > 0) for item, score in listed] == [("p1", True), ("page", False)]
    with pytest.raises(InputError, match=r"the extra streamrec\[web\]"):
        streamrec.Recommender("content").stock([page])
