"""`read_events`: detects each file's format, validates its rows, and sorts all events by time."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from streamrec.datasets import cells, pages, users
from streamrec.datasets.access_log import is_access_log, read_access_log
from streamrec.datasets.dataset import CONTEXT, Columns, Dataset
from streamrec.datasets.delimited import read_delimited
from streamrec.datasets.json_lines import is_json, read_json_lines
from streamrec.datasets.parquet import is_parquet, read_parquet
from streamrec.datasets.roles import assign_roles
from streamrec.datasets.source import Source, as_text, load
from streamrec.datasets.table import GUEST, ROW_ERROR, ROW_NUMBER, Rows, Table, counted, named
from streamrec.datasets.times import convert_times
from streamrec.errors import InputError
from streamrec.preprocessing.shares import ADVICE
from streamrec.urls import UrlOptions, Urls

_EVENT_COLUMNS = ("user", "item", "timestamp", "type", "referrer", "order", "value", GUEST)
_UNTIMED_START = 946_684_800_000
"""Rows without times are set a second apart from 2000-01-01 on."""


@dataclass(frozen=True)
class _ParsedFile:
    """The events of one file, in the file's order."""

    name: str
    events: pl.DataFrame
    description: str
    notes: list[str]


def read_events(
    paths: Sequence[Path],
    *,
    columns: Columns = Columns(),  # noqa: B008 - it is frozen
    limit: int | None = None,
    urls: UrlOptions = UrlOptions(),  # noqa: B008
) -> Dataset:
    """Read files as one dataset, sorted by time. Ties keep the order of the files and their rows.

    The path `-` is standard input. `limit` keeps the earliest events. Whatever cannot be read, or
    could be read in two ways, raises an `InputError` that says where, and what to do.
    """
    if not paths:
        raise InputError("No file was given. Name one, or - for standard input.")
    if limit is not None and limit < 1:
        raise InputError(f"--limit {limit} leaves no events. Give 1 or more.")
    cleaner = Urls(urls)
    parsed = [_read_file(Path(path), columns, cleaner) for path in paths]
    events = pl.concat([file.events for file in parsed], how="diagonal")
    if events.is_empty():
        cause = "No row is left" if any(file.notes for file in parsed) else "There are no rows"
        raise InputError(f"{cause} in {_describe(parsed)}. Check the export and the flags.")

    if GUEST in events.columns:
        events = users.erase_guests(events)
    if "timestamp" not in events.columns:
        times = _UNTIMED_START + 1000 * pl.int_range(pl.len(), dtype=pl.Int64)
        events = events.insert_column(2, times.alias("timestamp"))
    elif not events["timestamp"].is_sorted():
        events = events.sort("timestamp", maintain_order=True)
    taken = counted(len(events), "event")
    if limit is not None and limit < len(events):
        events, taken = events.head(limit), f"the first {limit:,} of {taken}"
    description = f"{taken} from {_describe(parsed)}"
    if "referrer" in events.columns:
        given = (events["referrer"] != "").sum()
        events = pages.clean_referrers(events, cleaner)
        kept = events["referrer"].count() if "referrer" in events.columns else 0
        if kept < given:
            description += f"; dropped {counted(int(given) - kept, 'referrer')} of {given:,}"
    implausible = users.describe_implausible(events)
    warnings = [f"{phrase}. {ADVICE}" for phrase in implausible]
    return Dataset(events.rechunk(), "; ".join([description, *implausible]), warnings=warnings)


def _read_file(path: Path, columns: Columns, urls: Urls) -> _ParsedFile:
    rows, roles, file_format = _read_rows(load(path), columns, urls.options)
    rows.reject(pl.col(ROW_ERROR).is_not_null(), ROW_ERROR, "{value}")
    cells.require_single_values(rows, roles)
    cells.reject_totals(rows)
    if "type" in roles:
        cells.convert_types(rows)
    if urls.options.enabled:  # Early, since the checks of ids quote the item.
        pages.clean_items(rows, urls)
    cells.convert_ids(rows, "user")
    if guests := {role: roles.pop(role) for role in list(roles) if role.startswith(GUEST)}:
        users.fill_missing_users(rows, guests)
    cells.check_ids(rows, "user")
    cells.convert_ids(rows, "item")
    cells.check_ids(rows, "item")
    context = [role for role in roles if role.startswith(CONTEXT)]
    for role in {"referrer", "order", "value", *context} & set(roles):
        cells.convert_optional(rows, role)
    if "clock" in roles:
        rows.frame = rows.frame.with_columns(time=pl.concat_str("time", "clock", separator=" "))
        roles["time"] += "+" + roles.pop("clock")
    if "time" in roles:
        roles["time"] += f" as {convert_times(rows, columns)}"
    else:
        roles["time"] = "none, so in row order"
    if columns.min_rating is not None:
        cells.keep_rated(rows, columns.min_rating)

    kept = [name for name in (*_EVENT_COLUMNS, *context) if name in rows.frame.columns]
    description = ", ".join(f"{role}={column}" for role, column in roles.items())
    return _ParsedFile(
        rows.name, rows.frame.select(kept), f"{file_format}; {description}", rows.notes
    )


def _read_rows(
    source: Source, columns: Columns, urls: UrlOptions
) -> tuple[Rows, dict[str, str], str]:
    """The chosen columns under the names of their roles, each role's column, and the format."""
    try:
        try:
            return _select_roles(_read_table(source, columns, urls, lenient=False), columns)
        except pl.exceptions.PolarsError:
            # Polars is quick, but strict, and does not say on which line it gave up.
            return _select_roles(_read_table(source, columns, urls, lenient=True), columns)
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{source.name} cannot be read ({cause}). Export it again.") from None


def _read_table(source: Source, columns: Columns, urls: UrlOptions, *, lenient: bool) -> Table:
    if is_parquet(source):
        return read_parquet(source)
    text = as_text(source)
    if is_json(text):
        return read_json_lines(text, columns, lenient=lenient)
    if is_access_log(text):
        return read_access_log(text, columns, urls)
    return read_delimited(text, columns, lenient=lenient)


def _select_roles(table: Table, columns: Columns) -> tuple[Rows, dict[str, str], str]:
    roles = assign_roles(table, columns)
    chosen = {role: named(column) for role, column in roles.items()}
    frame = table.frame.select(ROW_NUMBER, ROW_ERROR, **chosen).collect(engine="streaming")
    rows = Rows(table.name, table.unit, frame, columns.skip_bad_rows, table.notes)
    return rows, roles, table.file_format


def _describe(parsed: list[_ParsedFile]) -> str:
    names = [file.name for file in parsed]
    files = ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more files"
    descriptions = " | ".join(dict.fromkeys(file.description for file in parsed))
    notes = [
        note if len(parsed) == 1 else f"{file.name}: {note}"
        for file in parsed
        for note in file.notes
    ]
    return "; ".join([f"{files} ({descriptions})", *notes])
