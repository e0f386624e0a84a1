"""Gives a catalog's columns the names of our own fields, by flag or by their common names."""

import re
from collections.abc import Iterable
from typing import Any

from streamrec.datasets.catalog.entries import Entries, Fields
from streamrec.datasets.dataset import Columns
from streamrec.datasets.formats import HeaderScore
from streamrec.datasets.names import best_matches, column_named, snake_case, split_type
from streamrec.datasets.table import listed, quote
from streamrec.datasets.times import is_number_or_time, looks_like_time
from streamrec.errors import InputError
from streamrec.preprocessing.paths import dig, route_of

_BUILT_IN = "available boost categories entities expires html image published site text title url"
OWN_FIELDS = frozenset([*_BUILT_IN.split(), "embedding"])

# These names are the field's own, so the column is renamed.
SPELLINGS = {name: name for name in OWN_FIELDS} | {"category": "categories"}
SPELLINGS |= dict.fromkeys(["availability", "is_available", "in_stock", "instock"], "available")
# The first of these fills a field that the file lacks. The column also stays under its own name.
_FALLBACKS = {
    "title": "name product_name product_title item_name item_title movie_title book_title "
    "prod_name headline track_name",
    "url": "link product_url page_url permalink",
    "image": "image_link image_url img_url im_url image_src thumbnail",
    "html": "body_html",
    "text": "description abstract overview summary detail_desc",
    "categories": "genres genre product_type class google_product_category category_name "
    "product_type_name main_category category_code category_id",
    "published": "published_at publish_date published_date date_published pub_date",
    "expires": "expiration_date expires_at expiry_date expiry",
    "parent": "item_group_id",
}
_FALLBACK_NAMES = {name for names in _FALLBACKS.values() for name in names.split()}
_CODE = re.compile(r"[A-Z]+\d[\dA-Z]*")
_MOVIELENS = {"item": "1", "title": "2", "categories": "3"}


def header_score(columns: Columns) -> HeaderScore:
    """A function that scores a line as a header: it names the item's column, or two known ones."""
    given = {snake_case(name) for name in given_fields(columns).values() if not name.isdecimal()}

    def score(cells: list[str]) -> int:
        names = set(map(snake_case, cells))
        has_item = bool(names & {*given, "handle", "url_handle"} or _item_columns(cells))
        known = has_item + len(names & {*SPELLINGS, *_FALLBACK_NAMES, "price"})
        # One known word may be a value, such as the category `news`, if ids stand beside it.
        has_values = any(is_number_or_time(cell) or _CODE.fullmatch(cell) for cell in cells)
        if known < 2 and (not has_item or has_values):
            return 0
        return min(len(cells) + 1, 3)

    return score


def given_fields(columns: Columns) -> dict[str, str]:
    """The column that a flag names for each field."""
    pairs = [one.partition("=") for one in columns.fields]
    if bad := [name for name, _, column in pairs if not (name and column)]:
        raise InputError(f"--field {bad[0]} must be NAME=COLUMN, as in --field title=2.")
    given = {name: column for name, _, column in pairs}
    return given | ({"item": columns.item} if columns.item else {})


def find_given(entries: Entries, columns: Columns) -> dict[str, str]:
    """The file's column, or a path within one, for each field that a flag names."""
    found, table = {}, entries.table
    for name, given in given_fields(columns).items():
        column = column_named(given, entries.columns)
        if column is None and not any(dig(one, route_of(given)) for one in entries.rows.values()):
            raise InputError(
                f"{table.name} has no column {quote(given)}, but {listed(entries.columns)}. "
                f"Check {'--item' if name == 'item' else '--field'}."
            )
        found[name] = column or given
    return found


def value_at(fields: Fields, column: str) -> Any:
    if column in fields:
        return fields[column]
    found = dig(fields, route_of(column))
    return list(found) if isinstance(found, list) else found


def name_fields(entries: Entries, given: dict[str, str], as_is: bool) -> None:
    """Rename the columns that are our own fields. Others stay, unless they have no name."""
    table, columns = entries.table, entries.columns
    if table.file_format.startswith("'::'") and not table.has_header and len(columns) == 3:
        given = _MOVIELENS | given if len(given) < 2 else given
    items = [given["item"]] if "item" in given else _item_columns(columns)
    if not items:
        how = "NAME" if table.has_header else "NUMBER, and others as in --field title=2"
        first = next(iter(entries.rows.values()))
        examples = listed(f"{name} ({quote(first.get(name))})" for name in columns)
        raise InputError(
            f"{table.name}: no column is clearly the item. It has {examples}. "
            f"Name it with --item {how}."
        )
    renamed = {name: _own_name(name, given) for name in columns if not _is_unnamed(name, columns)}
    renamed = {name: own for name, own in renamed.items() if name not in given.values()}
    copied = given.copy()
    if "item" not in given:
        renamed |= dict.fromkeys(items, "item")
    elif (also := snake_case(given["item"])) in ("url", "title"):
        copied.setdefault(also, given["item"])
    if not as_is:
        copied |= _fallback_columns(entries, taken={*renamed.values(), *copied})

    for number, fields in entries.rows.items():
        named = {renamed[name]: value for name, value in fields.items() if name in renamed}
        if len(named) < len(fields):
            _refuse_duplicates([renamed[n] for n in fields if n in renamed], table.where(number))
        for name, column in copied.items():
            if (value := value_at(fields, column)) is not None or column in fields:
                named[name] = value
        entries.rows[number] = named
    for name, column in [*((own, name) for name, own in renamed.items()), *copied.items()]:
        entries.sources.setdefault(name, []).append(column)


def _is_unnamed(name: str, columns: list[str]) -> bool:
    return name.isdecimal() and columns[int(name) - 1 : int(name)] == [name]


def _own_name(column: str, given: dict[str, str]) -> str:
    name = SPELLINGS.get(snake_case(column), split_type(column)[0])
    return f"{name}_2" if name in given else name  # A flag has taken its name.


def _item_columns(columns: Iterable[str]) -> list[str]:
    """The columns that could be the item. A row that has two of them is an error."""
    others = [name for name in columns if snake_case(name) not in {*SPELLINGS, *_FALLBACK_NAMES}]
    coded = [
        n for n in best_matches("item", others) if not snake_case(n).endswith(("name", "title"))
    ]
    exact = [name for name in others if snake_case(name) == "item"]
    return exact or coded + [name for name in others if snake_case(name) == "id"]


def _fallback_columns(entries: Entries, taken: set[str]) -> dict[str, str]:
    """For each field that is not taken, the first fallback column whose values fit it."""
    by_name, found = {snake_case(name): name for name in entries.columns}, {}
    for name, fallbacks in _FALLBACKS.items():
        present = [by_name[one] for one in fallbacks.split() if one in by_name]
        fitting = (column for column in present if _fits(entries, name, column))
        if name not in taken and (column := next(fitting, None)):
            found[name] = column
    return found


def _fits(entries: Entries, name: str, column: str) -> bool:
    values = [value for fields in entries.rows.values() if (value := fields.get(column))]
    if not values:  # An empty column clears the field, unless another could fill it.
        return name != "categories"
    if name in ("published", "expires"):
        return 2 * sum(looks_like_time(str(value)) for value in values[:100]) >= len(values[:100])
    kinds = {"categories": (str, list), "text": (str, list), "html": (str,)}.get(name, (str, int))
    return all(isinstance(value, kinds) for value in values)


def _refuse_duplicates(names: list[str], where: str) -> None:
    for name in {name for name in names if names.count(name) > 1}:
        flag = ", or choose with --item" if name == "item" else ""
        raise InputError(
            f"{where}: two columns could be {name}. Name only the right one {name}{flag}."
        )
