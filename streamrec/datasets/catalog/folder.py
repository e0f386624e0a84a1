"""Reads a folder of HTML files as the catalog of the site that serves it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from streamrec import clock
from streamrec.content.html_limits import check_tags
from streamrec.datasets.formats.source import open_source
from streamrec.errors import InputError, Rejected
from streamrec.preprocessing.times import FIRST_MILLISECONDS, from_datetime

_SUFFIXES = (".html", ".htm", ".xhtml")
_ERROR_PAGES = ("403", "404", "500", "50x")
_MAX_PAGE_BYTES = 20_000_000
# What a server may leave off a file's path.
_ENDING = re.compile(r"(/index)?\.x?html?$|/$", re.IGNORECASE)
_INDEX = re.compile(r"(?<=/)index\.x?html?$", re.IGNORECASE)


def read_folder(folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """An entry for each page, by its path. Hidden, error, noindex and future pages are skipped."""
    from streamrec.content import markup

    for file in sorted(folder.rglob("*")):
        relative = file.relative_to(folder)
        is_hidden = any(part.startswith(".") for part in relative.parts)
        is_hidden |= file.stem in _ERROR_PAGES
        if is_hidden or file.suffix.lower() not in _SUFFIXES or not file.is_file():
            continue
        if file.stat().st_size > _MAX_PAGE_BYTES:
            raise InputError(
                f"{file} has over {_MAX_PAGE_BYTES:,} bytes. Move it out of the folder."
            )
        with open_source(file) as source:
            html = markup.decode(source.read(_MAX_PAGE_BYTES))
        try:
            check_tags(html)
        except Rejected as reason:
            raise InputError(f"{file}: {reason}. Mend it, or move it out of the folder.") from None
        tree = markup.parse(html)
        if re.search(r"\b(noindex|none)\b(?<!:none)", markup.meta(tree, "robots").lower()):
            continue
        path = _item_path(
            "/" + quote(bytes(relative), safe="/!$&'()*+,;=:@"), markup.canonical(tree)
        )
        fields = {"item": path, "url": path, "title": markup.title_of(tree)}
        if published := markup.meta(tree, "article:published_time"):
            # A date that no machine can read does not make the page a bad one.
            with suppress(ValueError):
                time = from_datetime(datetime.fromisoformat(published))
                if time is None or time > clock.now_ms():
                    continue
                if time >= FIRST_MILLISECONDS:
                    fields["published"] = published
        yield str(file), fields | {"html": markup.without_boilerplate(tree)}


def _item_path(path: str, canonical: str) -> str:
    """A page's path. A canonical link wins if it names this file, as /post may name /post.html."""
    with suppress(ValueError):
        named = urlsplit(canonical).path
        if named and _ENDING.sub("", named) == _ENDING.sub("", path):
            return named
    return _INDEX.sub("", path)
