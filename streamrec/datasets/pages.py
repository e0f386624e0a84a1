"""Canonicalises a dataset's item URLs, and drops referrers that are not items."""

from collections import Counter

import polars as pl

from streamrec.datasets.rows import Rows
from streamrec.preprocessing.types import RESERVED
from streamrec.urls import Refused, Urls
from streamrec.wording import counted, tallied

_ITEM, _REFERRER = pl.col("item"), pl.col("referrer")


def clean_items(rows: Rows, urls: Urls) -> None:
    """Give each page its one spelling, and leave out the rows whose URL is refused."""
    frame = rows.frame.with_columns(_ITEM.cast(pl.String))
    if "type" in frame.columns:  # These need no item, so none may stand in their way.
        itemless = pl.col("type").is_in(list(RESERVED))
        frame = frame.with_columns(item=pl.when(itemless).then(pl.lit("")).otherwise(_ITEM))

    pages: dict[str, str] = {}
    refused: list[str] = []
    reasons: Counter[str] = Counter()
    for url, count in frame.filter(_ITEM != "")["item"].value_counts().iter_rows():
        try:
            pages[url] = urls.page(url)
        except Refused as reason:
            refused.append(url)
            reasons[str(reason)] += count
    kept = frame.filter(~_ITEM.is_in(refused).fill_null(False))
    rows.frame = kept.with_columns(_ITEM.replace(pages))

    if reasons:
        count = counted(reasons.total(), "row")
        rows.notes.append(f"refused the URL of {count}: {tallied(reasons)}")
    if len(distinct := set(pages.values())) < len(pages):
        rows.notes.append(f"{len(pages):,} URLs are {counted(len(distinct), 'page')}")


def clean_referrers(events: pl.DataFrame, urls: Urls) -> pl.DataFrame:
    """Set to null each referrer that is not a page of the item's site. An empty column is dropped.

    Where items are not URLs, a referrer must be one of the items, and not `google` or `email`.
    """
    if urls.options.enabled:
        transitions = events.select(_REFERRER, _ITEM).drop_nulls().unique()
        sources = pl.Series(
            [urls.referrer(*pair) for pair in transitions.iter_rows()], dtype=pl.String
        )
        events = events.join(
            transitions.with_columns(source=sources),
            ["referrer", "item"],
            "left",
            maintain_order="left",
        )
        events = events.with_columns(referrer="source").drop("source")
        usable = _REFERRER != ""
    else:
        usable = _REFERRER.is_in(_ITEM.unique().implode()) & (_REFERRER != "")
    usable &= (_REFERRER != _ITEM) & (_ITEM != "")
    events = events.with_columns(pl.when(usable).then(_REFERRER))
    return events if events["referrer"].count() else events.drop("referrer")
