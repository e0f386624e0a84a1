"""Reads XML feeds, such as Google Merchant's RSS and Atom: a record for each item or entry."""

import re
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from streamrec.datasets.formats.source import Source
from streamrec.datasets.table import Record, Table
from streamrec.errors import InputError

_RECORD_TAGS = ("item", "entry", "product")
_GOOGLE = "{http://base.google.com/"
_OPENS_XML = re.compile(r"<(\?xml|rss|feed|rdf:RDF|products|items)\b")


class XmlFeed(Table):
    """An XML feed, read a record at a time. The parser fetches nothing, and bounds entities."""

    unit = "entry"
    is_text = True

    def __init__(self, source: Source) -> None:
        super().__init__(source.name, "XML")
        self._source = source

    def records(self) -> Iterator[Record]:
        parents: list[Element] = []
        record, number = None, 0
        for event, element in self._events():
            if event == "start":
                parents.append(element)
                if record is None and _local(element.tag) in _RECORD_TAGS:
                    record = element
                continue
            parents.pop()
            if record is not None and element is record:
                record, number = None, number + 1
                yield Record(number, _fields(element))
            if record is None and parents:
                parents[-1].remove(element)

    def _events(self) -> Iterator[Any]:
        source = self._source
        parser: XMLPullParser[Element] = XMLPullParser(["start", "end"])
        try:
            # XML names its own encoding, unless one is given.
            for chunk in source.text() if source.encoding else source.chunks(1 << 16):
                parser.feed(chunk)
                yield from parser.read_events()
            parser.close()
            yield from parser.read_events()
        except (ParseError, LookupError, ValueError) as error:
            raise InputError(
                f"{self.name} is not valid XML ({error}). Export it again, or if its encoding is "
                "not the one that it declares, give --encoding."
            ) from None


def is_xml(source: Source) -> bool:
    return bool(_OPENS_XML.match(source.opening()))


def _fields(record: Element) -> dict[str, Any]:
    """An element's fields. A repeated one is a list, and Google's win over Atom's of one name."""
    own: dict[str, list[str]] = {name: [text] for name, text in record.items() if "}" not in name}
    googles: dict[str, list[str]] = {}
    for child in record:
        if child.get("rel", "alternate") == "alternate":  # Atom has other kinds of link too.
            parts = filter(None, map(str.strip, child.itertext()))
            text = child.get("href") or child.get("term") or " ".join(parts)
            fields = googles if child.tag.startswith(_GOOGLE) else own
            fields.setdefault(_local(child.tag), []).append(text)
    return {name: its if len(its) > 1 else its[0] for name, its in (own | googles).items()}


def _local(tag: str) -> str:
    return tag.rpartition("}")[2]
