"""HTML to its title and main text. The only module that needs the `web` extra."""

import warnings
from typing import Any, NamedTuple

from ahocorasick_rs import AhoCorasick, Implementation, MatchKind

from streamrec.errors import InputError

try:
    # It warns of what it would need to fetch pages, which it is never asked to.
    with warnings.catch_warnings(action="ignore"):
        import trafilatura
    from lxml import etree, html
except ImportError as error:
    raise InputError(
        "reading HTML needs the extra streamrec[web]. In a clone, run: pip install '.[web]'"
    ) from error

_PARSER = html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True)
_INVISIBLE = ("script", "style", "template", "svg")
# The extractor would make a cell of every one that a span covers.
_UNUSED_ATTRIBUTES = ("src", "srcset", "style", "colspan", "rowspan")
_BOILERPLATE = ("head", "nav", "footer", "aside")
# Extraction takes more than proportionally longer, and no reader gets this far down a page.
_MAX_ELEMENTS = 5000
# With less main text than this, the extractor may have thrown the page's substance away as links.
_MIN_TEXT = 300


class Article(NamedTuple):
    """What is extracted from a page of HTML."""

    title: str
    text: str
    links: float  # the share of its text that is in links


def read_article(markup: str) -> Article:
    tree = parse(markup)
    title = title_of(tree)
    _prune(tree)
    text = trafilatura.extract(tree, fast=True, include_comments=False) or ""

    etree.strip_elements(tree, *_BOILERPLATE, with_tail=False)
    anchors = {_plain(link.text_content()) for link in tree.iter("a")} - {""}
    measured = _plain(text if len(text) >= _MIN_TEXT else tree.text_content())
    # This kind of automaton is built in linear time, however long a link.
    matcher = AhoCorasick(
        anchors, MatchKind.LeftmostLongest, False, Implementation.NoncontiguousNFA
    )
    matches = matcher.find_matches_as_indexes(measured)
    linked = sum(stop - start for _, start, stop in matches)
    return Article(title, text, linked / (len(measured) or 1))


def parse(markup: str) -> Any:
    """A whole document, also of a fragment or of nothing. It must have passed `check_tags`."""
    tree = etree.fromstring(markup.encode(), _PARSER)
    return html.Element("html") if tree is None else tree


def decode(data: bytes) -> str:
    return str(trafilatura.utils.decode_file(data))


def without_boilerplate(tree: Any) -> str:
    """The document without what `read_article` passes over, which is most of many a page."""
    _prune(tree)
    return str(html.tostring(tree, encoding="unicode"))


def canonical(tree: Any) -> str:
    return _plain(tree.xpath("string(//link[@rel='canonical']/@href)"))


def title_of(tree: Any) -> str:
    """The page's title. `og:title` goes first, since <title> tends to add the site's name."""
    return meta(tree, "og:title") or _plain(
        tree.xpath("string(//head/title)") or tree.xpath("string(//h1)")
    )


def meta(tree: Any, name: str) -> str:
    named = (tag for tag in tree.iter("meta") if name in _names(tag))
    return _plain(next((tag.get("content", "") for tag in named), ""))


def _names(tag: Any) -> tuple[str, str]:
    return tag.get("property", "").lower(), tag.get("name", "").lower()


def _prune(tree: Any) -> None:
    etree.strip_elements(tree, *_INVISIBLE, with_tail=False)
    etree.strip_attributes(tree, *_UNUSED_ATTRIBUTES)
    for element in list(tree.iter())[:_MAX_ELEMENTS:-1]:
        element.getparent().remove(element)


def _plain(text: str) -> str:
    return " ".join(text.split())
