"""Splits a URL into keywords (section IV-A). Any other id is read in the same way."""

import re
import zlib
from functools import lru_cache
from urllib.parse import unquote, unquote_plus

_MAX_KEYWORDS = 32
_SCHEME = re.compile(r"^https?://", re.IGNORECASE)
# Only spaces and ASCII punctuation separate words, so that combining marks stay within them.
_WORD = re.compile(r"[^\s!-/:-@\[-`{-~]{2,}")
_WEB_WORDS = "www index default html htm shtml php asp aspx jsp cgi"
_ENGLISH_WORDS = "an and are as at be by for from in is it of on or the to with"
_STOP_WORDS = frozenset(f"{_WEB_WORDS} {_ENGLISH_WORDS}".split())


def keywords(url: str) -> list[str]:
    """The words of the host, the path and the parameters' values. There is always one.

    >>> keywords("http://dblp.uni-trier.de/db/index.html")
    ['dblp', 'uni', 'trier', 'de', 'db']
    """
    address, _, query = _SCHEME.sub("", url).partition("#")[0].partition("?")
    values = (unquote_plus(pair.rpartition("=")[2]) for pair in query.split("&"))
    words = _WORD.findall(" ".join([unquote(address), *values]).casefold())
    # Dates and serial numbers say nothing of a topic.
    informative = [word for word in words if word not in _STOP_WORDS and not word.isdecimal()]
    return informative[:_MAX_KEYWORDS] or [url]


@lru_cache(1 << 16)
def hashed_keywords(url: str) -> tuple[int, ...]:
    """The keywords as numbers, which all processes agree on without sharing a dictionary."""
    return tuple(zlib.crc32(word.encode()) for word in keywords(url))
