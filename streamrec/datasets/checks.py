"""Checks that valid rows also make sense as events, and mends what is plainly wrong."""

import polars as pl

from streamrec.datasets.names import best_matches
from streamrec.datasets.numbers import parse_numbers
from streamrec.datasets.rows import Rows
from streamrec.datasets.table import quote
from streamrec.datasets.traffic import PAGE_PARTS, describe_skipped, ends_in, skip_reason

FILTER_ROLES = ("status", "method", "agent", "quantity", "clicked")
_REQUEST_LINE = r"^([A-Z]+) (/\S*) HTTP/"
# Fewer events than this show no pattern.
MIN_EVENTS = 100
_NOTABLE_TIES, _IMPLAUSIBLE_ITEM_SHARE, _MIN_ITEMS = 0.1, 0.5, 20


def leave_out_non_events(rows: Rows) -> None:
    """Leave out a server's other traffic, returns, and what was shown but not clicked."""
    item = pl.col("item").cast(pl.String)
    if rows.frame.select(item.head(1).str.contains(_REQUEST_LINE).any()).item():
        rows.set(method=item.str.extract(_REQUEST_LINE, 1).fill_null("other"))
        rows.set(item=item.str.extract(_REQUEST_LINE, 2))
    if "status" in rows or "method" in rows:
        reasons = rows.frame.select(reason=skip_reason(item, rows.frame.columns))["reason"]
        rows.notes += describe_skipped(reasons)
        rows.frame = rows.frame.filter(reasons.is_null())
    elif rows.frame.select(item.head(MIN_EVENTS).str.contains("^(/|https?://)").any()).item():
        is_asset = ends_in(item, PAGE_PARTS)
        if not rows.frame.select(is_asset.all()).item():  # Else the items are pictures.
            rows.leave_out(is_asset, "of assets, such as images and scripts")
    if "quantity" in rows:
        is_return = pl.lit(parse_numbers(rows.frame["quantity"]) < 0)
        rows.leave_out(is_return, "with a negative quantity, which are returns")
    if "clicked" in rows:
        marks = rows.frame["clicked"].cast(pl.String).str.to_lowercase().str.strip_suffix(".0")
        is_apart = best_matches("clicked", rows.table.partition)  # The clicks are in other files.
        if is_apart or set(marks.drop_nulls().unique()) in ({"0", "1"}, {"false", "true"}):
            rows.leave_out(pl.lit(marks.is_in(["0", "false"])), "marked as not clicked")


def put_oldest_first(rows: Rows) -> None:
    """Reverse an export that begins with the newest, or events of one time would run backwards."""
    times = rows.frame["timestamp"]
    if len(times) >= MIN_EVENTS and times[0] > times[-1] and times.is_sorted(descending=True):
        rows.frame = rows.frame.reverse()
        rows.notes.append("the newest rows came first, so ties were reversed too")


def describe_ties(events: pl.DataFrame) -> list[str]:
    """A phrase, if the order of many events rests only on that of their rows."""
    if len(events) < MIN_EVENTS:
        return []
    moments = events["user"].hash() ^ events["timestamp"].hash(1)
    share = 1 - moments.n_unique() / len(events)
    phrase = (
        f"{share:.0%} of events tie in time with their user's previous one, and keep their order"
    )
    return [phrase] if share >= _NOTABLE_TIES else []


def warnings_about(events: pl.DataFrame) -> list[str]:
    """What suggests that a wrong column was taken for the time or the item."""
    if len(events) < MIN_EVENTS:
        return []
    warnings = []
    if events["timestamp"][0] == events["timestamp"][-1]:
        warnings.append("Every event has the same time. Check --time.")
    items = events["item"].gather_every(len(events) // 100_000 + 1)
    counts = items.filter(items != "").value_counts(sort=True, normalize=True)
    if len(counts) >= _MIN_ITEMS and (top := counts.row(0))[1] >= _IMPLAUSIBLE_ITEM_SHARE:
        warnings.append(f"The item {quote(top[0])} has {top[1]:.0%} of the events. Check --item.")
    return warnings
