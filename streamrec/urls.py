"""Canonicalises URLs that serve as item ids, and refuses private ones.

Parsing follows the WHATWG URL standard, as browsers do. Nothing is fetched or looked up.
"""

import fnmatch
import ipaddress
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal
from urllib.parse import unquote

from ada_url import URL, HostType
from pydantic import field_validator, model_validator

from streamrec.ids import MAX_ID_BYTES
from streamrec.options import Options, Strings

MAX_URL_LENGTH = 4096
_CACHE_SIZE = 1 << 16
# The parser needs a base for a bare path.
_PLACEHOLDER_ORIGIN = "https://site.invalid"

_TRACKING = (
    "utm_* mtm_* pk_* hsa_* _hs* __hs* mc_cid mc_eid mkt_tok _ga _gl gad_* gclid gclsrc gbraid "
    "wbraid dclid srsltid fbclid igshid msclkid twclid ttclid yclid li_fat_id ref_src vero_* "
    "oly_* s_kwcid phpsessid jsessionid aspsessionid* sessionid"
)
_SECRET = re.compile(r"pass(word|wd)|pwd|(\w+[_-])?(token|secret|signature)|api[_-]?key")
_EMAIL_ADDRESS = re.compile(r"\w@[a-z][\w-]*\.[a-z]", re.IGNORECASE)
_LOCAL_NAME = re.compile(r"[^.]*|.*\.(localhost|localdomain|local|internal|lan|home\.arpa)")
_SESSION_IN_PATH = re.compile(r";jsessionid=[^/]*", re.IGNORECASE)
_ESCAPE = re.compile(r"%(?:[0-9a-fA-F]{2})?")
_UNRESERVED = re.compile(r"[A-Za-z0-9._~-]")
_SITE = re.compile(r"https?://(?:www\.)?([^/]*)")


class Refused(ValueError):
    """A URL cannot be an item. The message says why, and never quotes it: it may be private."""


class Private(Refused):
    """A URL is valid, but must not be shown or copied, not even into a dead letter."""


class UrlOptions(Options):
    """The `[urls]` table of the settings."""

    enabled: bool = False
    """Items are URLs: clean them, refuse private ones, and keep sites apart."""

    site: str | None = None
    """The site of bare paths, as https://example.org. All its spellings become this one."""

    query: Literal["keep", "drop"] = "keep"
    """With `drop`, the whole query goes, and not only its tracking parameters."""

    tracking: Strings = ()
    """More parameters to drop. `*` stands for any text."""

    private: Strings = ("/admin", "/wp-admin", "/wp-login.php", "/login", "/account", "/checkout")
    """Paths that are refused, with all that lies under them. `*` stands for any text."""

    @model_validator(mode="before")
    @classmethod
    def _enable_if_configured(cls, values: Any) -> Any:
        """Any option turns cleaning on: whoever lists private paths wants them refused."""
        if isinstance(values, bool):
            return {"enabled": values}
        return {"enabled": True, **values} if values and isinstance(values, Mapping) else values

    @field_validator("site")
    @classmethod
    def _check_site(cls, site: str | None) -> str | None:
        if site is None:
            return None
        url = URL(site) if URL.can_parse(site) else None
        if url is None or url.protocol not in ("http:", "https:") or url.href != url.origin + "/":
            raise ValueError("give a scheme and a host alone, as in https://example.org")
        return url.origin

    @field_validator("private")
    @classmethod
    def _check_private(cls, paths: tuple[str, ...]) -> tuple[str, ...]:
        if not all(path.startswith(("/", "*")) for path in paths):
            raise ValueError("each is a path, and begins with / or *")
        return paths


class Urls:
    """Turns URLs into canonical item ids, with a cache. Unless enabled, it changes nothing.

    >>> urls = Urls(UrlOptions(enabled=True))
    >>> urls.page("https://Example.org/a?utm_source=mail&b=2&a=1#top")
    'https://example.org/a?a=1&b=2'
    >>> urls.pages(["/shoes", "/admin/users"])
    ['/shoes']
    """

    def __init__(self, options: UrlOptions) -> None:
        self.options = options
        self._tracking = _any_of([*_TRACKING.split(), *options.tracking])
        folders = [unquote(path).rstrip("/") for path in options.private]
        self._private = _any_of(f"{folder}/*" for folder in folders)
        self._cached = lru_cache(_CACHE_SIZE)(self._canonicalise)

    def page(self, url: str) -> str:
        """The item that a URL or a path stands for. Raises `Refused`."""
        if not self.options.enabled:
            return url
        if len(url) > MAX_URL_LENGTH:
            raise Refused("too long")
        page, refusal = self._cached(url)
        if refusal is not None:
            raise refusal(page)
        return page

    def pages(self, items: Iterable[str]) -> list[str]:
        """`page` of each item. Refused ones are left out, since none was ever learned."""
        pages = []
        for item in items:
            with suppress(Refused):
                pages.append(self.page(item))
        return pages

    def referrer(self, url: str, page: str) -> str:
        """A referrer URL as an item id. Empty unless it is another page of `page`'s site."""
        if not self.options.enabled:
            return url
        if url.startswith("/") and (origin := _SITE.match(page)):
            url = origin[0] + url
        try:
            source = self.page(url)
        except Refused:
            return ""
        return source if source != page and site_of(source) == site_of(page) else ""

    def _canonicalise(self, text: str) -> tuple[str, type[Refused] | None]:
        """(page, None), or (reason, exception class): `lru_cache` does not keep exceptions."""
        try:
            url, origin = self._parse(text.strip())
            page = origin + self._path(url) + self._query(url)
        except Refused as reason:
            return str(reason), type(reason)
        except ValueError:
            return "not a URL", Refused
        return (page, None) if len(page) <= MAX_ID_BYTES else ("too long", Refused)

    def _parse(self, text: str) -> tuple[URL, str]:
        """The parsed URL and its canonical origin, which is empty for a path if no site is set."""
        home, relative = self.options.site or "", text.startswith("/")
        url = URL(_PLACEHOLDER_ORIGIN + text if relative else text)
        if url.protocol not in ("http:", "https:"):
            raise Refused("not http or https")
        if url.username or url.password:
            raise Private("holds credentials")
        # Both go through the parser again: what is left may be an address, or a dot segment.
        url.hostname = url.hostname.rstrip(".")
        url.pathname = _SESSION_IN_PATH.sub("", _ESCAPE.sub(_normalise_escape, url.pathname))
        if relative:
            if url.pathname.startswith("//"):  # As a link, it would lead to another host.
                raise Refused("not a URL")
            return url, home
        if home and site_of(url.origin) == site_of(home):
            return url, home
        if _is_local(url):
            raise Private("local host")
        return url, url.origin

    def _path(self, url: URL) -> str:
        path: str = url.pathname
        # As lenient as any server, so that no spelling of a private path gets through.
        if self._private.match(re.sub(r"(;[^/]*)?[/\\]+", "/", unquote(path) + "/")):
            raise Private("private path")
        return path

    def _query(self, url: URL) -> str:
        if self.options.query == "drop":
            return ""
        pairs = filter(None, _ESCAPE.sub(_normalise_escape, url.search[1:]).split("&"))
        kept = sorted(
            (pair for pair in pairs if not self._tracking.match(_parameter(pair))), key=_parameter
        )
        names = {_parameter(pair).lower() for pair in kept}
        # OAuth sends users back with those two.
        if any(map(_SECRET.fullmatch, names)) or names >= {"code", "state"}:
            raise Private("holds credentials")
        if any(_EMAIL_ADDRESS.search(unquote(pair)) for pair in kept):
            raise Private("holds an email address")
        return "?" + "&".join(kept) if kept else ""


def site_of(page: str) -> str:
    """A clean page's host and port, without `www.`. Paths are all of one site, the empty one.

    >>> site_of("https://www.example.org:8080/a"), site_of("/a")
    ('example.org:8080', '')
    """
    found = _SITE.match(page)
    return found[1] if found else ""


def _is_local(url: URL) -> bool:
    if url.host_type == HostType.DEFAULT:
        return bool(_LOCAL_NAME.fullmatch(url.hostname))
    address = ipaddress.ip_address(url.hostname.strip("[]"))
    return not (getattr(address, "ipv4_mapped", None) or address).is_global or address.is_multicast


def _normalise_escape(escape: re.Match[str]) -> str:
    """A percent-escape in the normal form of RFC 3986. The WHATWG parser leaves it as it is."""
    if escape[0] == "%":  # Left bare, it could join what follows into a new escape.
        return "%25"
    character = unquote(escape[0])
    return character if _UNRESERVED.fullmatch(character) else escape[0].upper()


def _parameter(pair: str) -> str:
    return pair.partition("=")[0]


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    """One expression that matches any of the glob patterns, in which only `*` is special."""
    escaped = (re.sub(r"[?\[]", r"[\g<0>]", pattern) for pattern in patterns)
    return re.compile("|".join(map(fnmatch.translate, escaped)) or "(?!)", re.IGNORECASE)
