"""Converts a catalog's cells to the types of their fields, by which lists are filtered."""

import ast
import csv
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import orjson
import polars as pl

from streamrec.datasets.catalog.entries import Entries
from streamrec.datasets.catalog.naming import OWN_FIELDS
from streamrec.datasets.cells import as_ids
from streamrec.datasets.dataset import Columns
from streamrec.datasets.dates import NUMERIC_DATE
from streamrec.datasets.names import snake_case, split_type
from streamrec.datasets.numbers import parse_numbers
from streamrec.datasets.rows import Rows
from streamrec.datasets.table import ROW_NUMBER, quote
from streamrec.datasets.times import ROUNDED_NUMBER, convert_times
from streamrec.preprocessing.numbers import parse_amount
from streamrec.preprocessing.placeholders import PLACEHOLDER_USERS

_ABSENT = PLACEHOLDER_USERS | {"", "0000-00-00", "0000-00-00 00:00:00"}
_BOOLEANS = {"true": True, "false": False}
_FLAGS = {"true", "false", "t", "f", "yes", "no", "1", "0"}
_AVAILABLE = "true t yes y 1 instock preorder presale backorder onbackorder availablefororder"
_AVAILABLE += " limitedavailability available onlineonly"
_UNAVAILABLE = "false f no n 0 outofstock soldout discontinued unavailable"
_PRICE = re.compile(r"((sale|regular|variant|unit|list|original|compare_at)_)?price")
_PRICE_RANGE = r"(?i)^from | [-–] .*"  # all but its lowest price
# Fields whose digits are a name, and no amount.
_CODE = re.compile(
    r"(\w+_)?(id|ids|sku|gtin|ean|upc|isbn|mpn|asin|barcode|code|no|number|zip|phone|parent|name"
    r"|title|description|brand|model|size|handle|item|version)(_\d+)?|gtin_\w+|(item|product|parent)id"
)
_NO_CATEGORY = ("", "(no genres listed)")
_AVAILABILITY = dict.fromkeys(_AVAILABLE.split(), True)
_AVAILABILITY |= dict.fromkeys(_UNAVAILABLE.split(), False)


def with_decimal_mark(entries: Entries, columns: Columns) -> Columns:
    """Infer a decimal comma for all columns, if a file with semicolons has a cell like `1,5`."""
    table = entries.table
    if columns.decimal_mark is None and table.file_format.startswith("semicolon"):
        cells = chain.from_iterable(table.sample.values())
        if any(re.fullmatch(r"-?[\d.\s]*\d,\d\d?(\s?\D{1,3})?", cell) for cell in cells):
            return replace(columns, decimal_mark=",")
    return columns


def convert_prices(entries: Entries, columns: Columns, given: dict[str, str]) -> None:
    """Make prices numbers, and keep the currency that stood beside them as a field."""
    spellings = {name: snake_case(name) for name in entries.columns}
    spellings |= {column: name for name, column in given.items()}
    for name in (name for name, spelling in spellings.items() if _PRICE.fullmatch(spelling)):
        texts = pl.Series(entries.texts(name), dtype=pl.String)
        lowest = texts.str.replace(_PRICE_RANGE, "")
        prices = dict(zip(texts, parse_numbers(lowest, columns.decimal_mark, True), strict=True))
        unread = [text for text, price in prices.items() if price is None and text not in _ABSENT]
        if doubtful := [text for text in unread if re.search(r"\d", text)]:
            advice = "Mend it, say what 1,234 means with --decimal-mark, or keep text with --as-is"
            raise entries.error(name, doubtful[0], f"which is no clear number. {advice}")
        if unread:
            entries.notes.append(f"{name} is cleared where it is no number, as {quote(unread[0])}")
        signs = [parse_amount(text).currency for text in lowest]
        if spellings[name] == "price" and any(signs) and "currency" not in spellings.values():
            by_text = dict(zip(texts, signs, strict=True))
            for fields in entries.rows.values():
                if type(text := fields.get(name)) is str and by_text[text]:
                    fields["currency"] = by_text[text]
            entries.columns.append("currency")
        entries.replace(name, prices)


def convert_own_fields(entries: Entries, columns: Columns) -> None:
    present = entries.sources
    if entries.table.is_text:
        if rounded := next(filter(re.compile(ROUNDED_NUMBER).match, entries.texts("item")), None):
            raise entries.error("item", rounded, "which a spreadsheet rounded. Export it as text")
        for name in present.keys() & {"item", "parent", "categories"}:
            texts = entries.texts(name)
            if (respelled := as_ids(pl.Series(texts, dtype=pl.String)).to_list()) != texts:
                entries.replace(name, dict(zip(texts, respelled, strict=True)))
    else:
        _convert_typed(entries)
    if "available" in present:
        entries.convert("available", availability, "true or false")
    if "boost" in present:
        entries.convert("boost", _numbers(entries.texts("boost"), columns).__getitem__, "a number")
    if "entities" in present:
        entries.convert("entities", orjson.loads, "JSON")
    if "embedding" in present:
        entries.convert("embedding", _vector, "a list of numbers")
    if "categories" in present:
        _convert_categories(entries, columns)
    if "published" in present:
        _take_flag_from_published(entries)
    if present.keys() & {"published", "expires"}:
        _convert_dates(entries, columns)


def convert_plain_fields(entries: Entries, columns: Columns) -> None:
    """Infer numbers and booleans for the site's own fields, in a format that has only text."""
    # `12,15` may as well be two ids, unless commas are known to be decimal marks.
    columns = replace(columns, decimal_mark=columns.decimal_mark or ".")
    marks = ".," if columns.decimal_mark == "," else "."
    whole = r"0|[1-9]\d{0,14}|[1-9]\d{0,2}([.,\s]\d{3}){1,4}"
    number = re.compile(rf"[-+]?({whole})([{marks}]\d+)?([eE][-+]\d+)?")
    for name, sources in entries.sources.items():
        if name in OWN_FIELDS or _CODE.fullmatch(snake_case(name)):
            continue
        absent = _ABSENT.intersection(texts := entries.texts(name))
        if not (texts := [text for text in texts if text not in absent]):
            continue
        converted: dict[str, Any] = {}
        if all(text.lower() in _BOOLEANS for text in texts):
            converted = {text: _BOOLEANS[text.lower()] for text in texts}
        elif split_type(sources[0])[1] == "float_seq":
            entries.convert(name, _vector, "a list of numbers")
        elif all(map(number.fullmatch, texts)):
            converted = _numbers(texts, columns)
            if all(value.is_integer() and abs(value) < 2**53 for value in converted.values()):
                converted = {text: int(value) for text, value in converted.items()}
        if len(converted) == len(texts):
            entries.replace(name, converted | dict.fromkeys(absent))


def availability(text: str) -> bool:
    """Whether a shop's word for availability means that it can be ordered. Raises `KeyError`.

    >>> availability("In stock"), availability("https://schema.org/OutOfStock")
    (True, False)
    """
    word = text.rpartition("schema.org/")[2].removesuffix(".0")
    return _AVAILABILITY[re.sub(r"[\s_]|(?<=\w)-", "", unicodedata.normalize("NFKC", word).lower())]


def split_list(text: str, separators: str) -> list[str]:
    """The parts of a cell. A backslash keeps a comma, as WooCommerce writes it."""
    parts = (part.replace("\\,", ",").strip() for part in re.split(rf"(?<!\\){separators}", text))
    return [part for part in parts if part]


def _numbers(texts: list[str], columns: Columns) -> dict[str, float]:
    numbers = parse_numbers(pl.Series(texts, dtype=pl.String), columns.decimal_mark)
    return {text: one for text, one in zip(texts, numbers, strict=True) if one is not None}


def _vector(text: str) -> list[float]:
    return [float(one) for one in re.split(r"[\s,;|]+", text.strip("[]{} ")) if one]


def _convert_typed(entries: Entries) -> None:
    """Mend what a typed format often has: floats for ids, 1 for true, text in paragraphs."""
    for fields in entries.rows.values():
        if type(item := fields.get("item")) is float and item.is_integer() and abs(item) < 2**53:
            fields["item"] = int(item)
        if type(fields.get("available")) in (int, float):
            fields["available"] = str(fields["available"])
        if type(fields.get("text")) is list:
            fields["text"] = "\n".join(map(str, fields["text"]))


def _convert_categories(entries: Entries, columns: Columns) -> None:
    column, declared = split_type(entries.sources["categories"][0])
    separators = "[|;]"
    if columns.split_by:
        separators = re.escape(columns.split_by)
    elif declared == "token_seq":
        separators = "," if any("," in text for text in entries.texts("categories")) else " "
    elif snake_case(column) in ("genre", "genres"):
        separators = "[|;,]"
    for fields in entries.rows.values():
        if type(given := fields.get("categories")) is list:
            fields["categories"] = _categories(given)
    entries.convert("categories", lambda text: _categories(_list_in(text, separators)), "a list")


def _list_in(text: str, separators: str) -> list[Any]:
    """A list as JSON, Python, NumPy or PostgreSQL writes it, or with separators."""
    if re.fullmatch(r'\{(?!"[^"]*"\s*:).*\}', text):
        return next(csv.reader([text[1:-1]], escapechar="\\"))
    if not text.startswith(("[", "'")) or text[-1] not in "]'":
        return split_list(text, separators)
    try:
        return list(orjson.loads(text))
    except orjson.JSONDecodeError:
        text = re.sub(r"""(['"])\s+(['"])""", r"\1,\2", text)  # Else Python would join them.
        try:
            return list(ast.literal_eval(text if text[0] == "[" else f"[{text}]"))
        except (SyntaxError, TypeError, MemoryError, RecursionError) as error:
            raise ValueError from error


def _categories(given: list[Any]) -> list[Any]:
    return list({str(one): one for one in _levels(given)}.values())


def _levels(categories: list[Any]) -> Iterator[Any]:
    """Flatten categories. A path such as `Kitchen > Mugs` yields each level, and then itself."""
    for one in categories:
        one = one.get("name", one) if type(one) is dict else one
        if type(one) is list:
            yield from _levels(one)
        elif type(one) is not str:
            yield one
        elif (name := unicodedata.normalize("NFC", one)) not in _NO_CATEGORY:
            yield from (*split_list(name, " > "), name) if " > " in name else [name]


def _take_flag_from_published(entries: Entries) -> None:
    """Merge a `published` column of booleans into `available`, so that drafts are hidden."""
    values = {str(fields.get("published")).lower() for fields in entries.rows.values()} - {"none"}
    if values and values <= _FLAGS and values != {"0"}:
        for fields in entries.rows.values():
            if (flag := fields.pop("published", None)) is not None:
                is_published = availability(str(flag))
                fields["available"] = is_published and fields.get("available") is not False
        entries.sources.setdefault("available", []).extend(entries.sources.pop("published"))


def _convert_dates(entries: Entries, columns: Columns) -> None:
    """Rewrite in ISO 8601 the dates that need a flag or the other rows to be understood.

    One that cannot be read is left as it is, to be refused when its entry is checked.
    """
    numeric, cells = re.compile(NUMERIC_DATE), []
    for number, fields in entries.rows.items():
        for name in ("published", "expires"):
            if (value := fields.get(name)) is None:
                continue
            if str(value) in _ABSENT:
                fields[name] = None
            elif columns.time_format or numeric.match(str(value)):
                cells.append((number, name, str(value)))
    if cells:
        frame = pl.DataFrame(cells, [ROW_NUMBER, "field", "time"], orient="row")
        rows = Rows(entries.table, frame, skip_bad=True)
        convert_times(rows, columns)
        moment = pl.from_epoch("timestamp", "ms").dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ")
        for number, name, time in rows.frame.select(ROW_NUMBER, "field", moment).iter_rows():
            entries.rows[number][name] = time
