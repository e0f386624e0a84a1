"""Reads the product exports of Shopify and WooCommerce, which have a row for each variant.

A product becomes one entry. It is available if it is on sale and any variant can be ordered, and
its price is the lowest of those. Columns that are not named here are left out: an export also has
what a shop would not show, such as its costs.
"""

import re
from collections import defaultdict
from functools import cache
from typing import Any

from streamrec import clock
from streamrec.datasets.catalog.entries import Entries, Fields
from streamrec.datasets.catalog.naming import value_at
from streamrec.datasets.catalog.values import split_list
from streamrec.datasets.names import snake_case
from streamrec.errors import InputError
from streamrec.preprocessing.times import from_text

_DAY = 86_400_000
# Shopify has renamed its columns. Each has its older name first.
_HANDLE, _PRICE = "handle url_handle", "variant_price price"
_PUBLISHED = "published published_on_online_store"
_STOCK = "variant_inventory_qty inventory_quantity"


class _Export:
    """Reads an export's cells, and records which columns each field came from.

    `names` are a column's alternative names in snake case, joined by spaces.
    """

    def __init__(self, entries: Entries) -> None:
        self._entries = entries
        by_name = {snake_case(name): name for name in entries.columns}
        self._columns = cache(lambda names: [by_name[n] for n in names.split() if n in by_name])

    def column(self, names: str) -> str | None:
        return next(iter(self._columns(names)), None)

    def cell(self, row: Fields, names: str, field: str) -> Any:
        """The first of the columns that has a value in this row."""
        found = None
        for column in self._columns(names):
            self.note(field, column)
            found = row.get(column) if found is None else found
        return found

    def word(self, row: Fields, names: str, field: str = "available") -> str:
        """A cell as lower-case text, without the quote that exports put before -1."""
        found = self.cell(row, names, field)
        return "" if found is None else str(found).lower().removeprefix("'")

    def copy(self, row: Fields, fields: dict[str, str]) -> Fields:
        """The fields for which the file has a column."""
        return {one: self.cell(row, its, one) for one, its in fields.items() if self.column(its)}

    def note(self, field: str, column: str) -> None:
        if column not in (columns := self._entries.sources.setdefault(field, [])):
            columns.append(column)


def read_shop_export(entries: Entries, given: dict[str, str]) -> bool:
    """Turn the rows into entries with our own fields, if they are such an export."""
    if not entries.table.is_text:
        return False
    export, rows = _Export(entries), entries.rows
    shopify = "variant_sku variant_price option1_name body_html published_on_online_store"
    if export.column(_HANDLE) and export.column(shopify):
        entries.shop, products = "Shopify", _shopify(entries, export, given.get("item"))
    elif all(map(export.column, ["regular_price", "name", "published visibility_in_catalog"])):
        entries.shop, products = "WooCommerce", _woocommerce(entries, export)
    else:
        return False
    for name, column in given.items():
        entries.sources[name] = [column]
        for number, fields in products.items():
            # A product that has no SKU keeps its handle or ID.
            if (value := value_at(rows[number], column)) is not None or name != "item":
                # Shopify puts a quote before digits, so that spreadsheets keep them as text.
                fields[name] = re.sub(r"^'(?=\d)", "", value) if type(value) is str else value
    entries.rows = products
    return True


def _shopify(entries: Entries, export: _Export, item: str | None) -> dict[int, Fields]:
    """The entries of a Shopify export: one for each product, or with `item` for each variant."""
    groups: dict[Any, dict[int, Fields]] = defaultdict(dict)
    for number, row in entries.rows.items():
        if not (handle := export.cell(row, _HANDLE, "item")):
            raise InputError(f"{entries.table.where(number)}: the handle is missing. Mend the row.")
        groups[handle][number] = row
    by_variant = item is not None and bool(re.search("sku|barcode|variant", snake_case(item)))
    # A row with none of these only adds a picture.
    marks = list(
        filter(None, map(export.column, f"option1_value variant_sku sku {_PRICE}".split()))
    )
    has_prices = bool(export.column(_PRICE))
    products = {}
    for handle, rows in groups.items():
        number, first = next(iter(rows.items()))
        product = {"item": handle, "url": f"/products/{handle}"} | _shopify_fields(export, first)
        export.cell(first, _HANDLE, "url")
        is_listed = export.word(first, "status") in ("", "active")
        is_listed &= export.word(first, _PUBLISHED) not in ("false", "0")
        variants = {at: row for at, row in rows.items() if any(map(row.get, marks))} or rows
        offers = {at: _shopify_offer(export, row) for at, row in variants.items()}
        if not export.column(f"status {_PUBLISHED} {_STOCK}"):
            offers = {at: {"price": offer["price"]} for at, offer in offers.items()}
        if not (by_variant and any(row.get(item or "") for row in variants.values())):
            products[number] = product | _best_offer(list(offers.values()), is_listed, has_prices)
            continue
        export.cell(first, _HANDLE, "parent")
        for at, row in variants.items():
            if row.get(item or ""):
                offer = _best_offer([offers[at]], is_listed, has_prices)
                products[at] = product | offer | {"parent": handle}
                if image := export.cell(row, "variant_image variant_image_url", "image"):
                    products[at]["image"] = image
    return products


def _shopify_fields(export: _Export, row: Fields) -> Fields:
    fields = export.copy(
        row,
        {
            "title": "title",
            "html": "body_html description",
            "image": "image_src product_image_url",
            "brand": "vendor",
            "tags": "tags",
        },
    )
    if export.column("type product_category"):
        kinds = (export.cell(row, name, "categories") for name in ("type", "product_category"))
        fields["categories"] = list(filter(None, kinds))
    return _with_lists(fields, "tags")


def _shopify_offer(export: _Export, row: Fields) -> Fields:
    tracker, policy = "variant_inventory_tracker inventory_tracker", "variant_inventory_policy"
    is_tracked = not export.column(tracker) or export.word(row, tracker)
    sells_on = export.word(row, f"{policy} continue_selling_when_out_of_stock")
    is_sold_out = re.fullmatch(r"0(\.0)?|-[\d.]+", export.word(row, _STOCK))
    return {
        "price": export.cell(row, _PRICE, "price"),
        "available": not (is_tracked and is_sold_out) or sells_on in ("continue", "true"),
    }


def _woocommerce(entries: Entries, export: _Export) -> dict[int, Fields]:
    """The entries of a WooCommerce export. The item is the SKU, or else the product's ID."""
    numbers = {}  # by each way in which a variation may name its parent
    for number, row in entries.rows.items():
        numbers[export.cell(row, "sku", "item")] = number
        numbers[f"id:{export.cell(row, 'id', 'item')}"] = number
    numbers.pop(None, None)
    variations = defaultdict(list)
    for number, row in entries.rows.items():
        is_variation = "variation" in str(row.get(export.column("type") or ""))
        parent = numbers.get(row.get(export.column("parent") or "")) if is_variation else None
        variations[parent or number].append(number)

    copied = {"item": "sku id", "title": "name", "html": "description short_description"}
    copied |= {"categories": "categories", "tags": "tags", "brand": "brands", "image": "images"}
    products = {}
    for number, members in sorted(variations.items()):
        row = entries.rows[number]
        fields = _with_lists(export.copy(row, copied), "categories", "tags", "image")
        if "image" in fields:
            fields["image"] = next(iter(fields["image"] or []), None)
        if fields.get("html"):
            fields["html"] = str(fields["html"]).replace("\\n", "\n")
        if url := export.cell(row, "external_url", "url"):
            fields["url"] = url
        variants = [at for at in members if at != number] or [number]
        offers = [_woocommerce_offer(export, entries.rows[at]) for at in variants]
        is_listed = export.word(row, "published") in ("", "1")
        is_listed &= export.word(row, "visibility_in_catalog") != "hidden"
        products[number] = fields | _best_offer(offers, is_listed, has_prices=True)
    return products


def _woocommerce_offer(export: _Export, row: Fields) -> Fields:
    starts, ends = (
        from_text(export.word(row, f"date_sale_price_{end}", "price").upper())
        for end in ("starts", "ends")
    )
    now = clock.now_ms()
    if ends is not None and ends % _DAY == 0:  # A sale lasts to the end of its last day.
        ends += _DAY
    is_on_sale = (starts or 0) <= now and (ends is None or now < ends)
    is_published = export.word(row, "published") in ("", "1")
    return {
        "price": export.cell(row, "sale_price " * is_on_sale + "regular_price", "price"),
        "available": is_published and export.word(row, "in_stock") != "0",
    }


def _best_offer(offers: list[Fields], is_listed: bool, has_prices: bool) -> Fields:
    in_stock = [offer for offer in offers if offer.get("available", True)]
    prices = [offer["price"] for offer in in_stock or offers if offer["price"] is not None]
    best = {"price": min(prices, default=None)} if has_prices else {}
    return best | ({"available": is_listed and bool(in_stock)} if "available" in offers[0] else {})


def _with_lists(fields: Fields, *names: str) -> Fields:
    return fields | {name: split_list(str(fields[name]), ",") for name in names if fields.get(name)}
