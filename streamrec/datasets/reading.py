"""`read_events`: reads each file's columns as events, validates them, and sorts all by time."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from streamrec.datasets import cells, checks, pages, users
from streamrec.datasets.dataset import CONTEXT, Columns, Dataset
from streamrec.datasets.formats import EmptyFile, open_table
from streamrec.datasets.lists import expand_lists
from streamrec.datasets.partitions import files_in, with_partition
from streamrec.datasets.roles import assign_roles, header_score
from streamrec.datasets.rows import GUEST, Rows
from streamrec.datasets.table import ROW_ERROR, ROW_NUMBER, Table, listed, named
from streamrec.errors import InputError
from streamrec.preprocessing.shares import ADVICE
from streamrec.urls import UrlOptions, Urls
from streamrec.wording import counted

_OPTIONAL_COLUMNS = ("type", "referrer", "order", "value", "event_id", GUEST)
_MAX_NOTES = 20
UNTIMED_START, UNTIMED_GAP = 946_684_800_000, 1000
"""Rows without times are set a second apart from 2000-01-01 on."""


class FileEvents(NamedTuple):
    """The events of one file, in the file's order."""

    name: str
    events: pl.DataFrame
    description: str
    notes: list[str]
    warnings: list[str]
    has_guests: bool = True  # whether logins can matter
    is_mapped: bool = False  # whether the service's decoder read it, and not `events_of`


def read_events(
    paths: Sequence[Path],
    *,
    columns: Columns = Columns(),  # noqa: B008 - it is frozen
    limit: int | None = None,
    urls: UrlOptions = UrlOptions(),  # noqa: B008
    needs_values: bool = False,
) -> Dataset:
    """Read files as one dataset, sorted by time. Ties keep the order of the files and their rows.

    A folder stands for its files, and `-` for standard input. `limit` keeps the earliest events.
    Whatever cannot be read, or could be read in two ways, raises an `InputError` that says where,
    and what to do. So does a `value` that is no number, with `needs_values` or if `columns` names
    its column.
    """
    cleaner = Urls(urls)

    def read(path: Path) -> FileEvents:
        with open_table(path, columns, header_score(columns), urls) as table:
            return events_of(with_partition(table, path), columns, cleaner, needs_values)

    return merged(read_each(paths, read), cleaner, limit)


def read_each(paths: Sequence[Path], read: Callable[[Path], FileEvents]) -> list[FileEvents]:
    """Each file's events. Empty files among others, as in Spark's folders, give a warning."""
    files, empty = [], []
    paths = [file for path in paths for file in files_in(Path(path))]
    for path in paths:
        try:
            files.append(read(path))
        except EmptyFile:
            empty.append(str(path))
            if len(empty) == len(paths):
                raise
    if empty:
        left_out = counted(len(empty), "empty file")
        files[0].warnings.append(f"Left out {left_out}: {listed(empty, 3)}.")
    return files


def events_of(table: Table, columns: Columns, urls: Urls, needs_values: bool = False) -> FileEvents:
    """A table's rows as events, by the roles of its columns."""
    rows, roles = _rows_of(table, columns)
    rows.reject(pl.col(ROW_ERROR).is_not_null(), ROW_ERROR, "{value}")
    expand_lists(rows, columns)
    cells.require_single_values(rows, roles, columns)
    cells.reject_totals(rows)
    if "type" in rows:
        cells.convert_types(rows)
    if not columns.as_is:
        checks.leave_out_non_events(rows)
    if urls.options.enabled:  # Early, since the checks of ids quote the item.
        pages.clean_items(rows, urls)
    cells.convert_ids(rows, "user")
    guests = {role: roles.pop(role) for role in list(roles) if role.startswith(GUEST)}
    has_guests = users.fill_missing_users(rows, guests, columns.as_is) or len(columns.users) > 1
    cells.check_ids(rows, "user")
    cells.convert_ids(rows, "item")
    cells.check_ids(rows, "item")
    if "clock" in roles:
        roles["time"] += "+" + roles.pop("clock")
    if "time" in roles:
        roles["time"] += f" as {cells.convert_event_times(rows, columns)}"
        if not columns.as_is:
            checks.put_oldest_first(rows)
    else:
        roles["time"] = "none, so in row order"
    if columns.min_rating is not None:
        cells.keep_rated(rows, columns.min_rating, columns)
    context = [role for role in roles if role.startswith(CONTEXT)]
    for role in filter(roles.get, ("referrer", "order", "event_id", *context)):
        cells.convert_optional_text(rows, role)
    if "event_id" in rows:
        cells.number_repeated_ids(rows)
    if "value" in rows:
        cells.convert_values(rows, columns, needs_values or columns.value is not None)

    kept = ("user", "item", "timestamp", *_OPTIONAL_COLUMNS, *context)
    events = rows.frame.select(named(name) for name in kept if name in rows)
    shown = (f"{role}={name}" for role, name in roles.items() if role not in checks.FILTER_ROLES)
    description = f"{table.file_format}; {', '.join(shown)}"
    notes = table.notes + rows.notes
    return FileEvents(table.name, events, description, notes, rows.warnings, has_guests)


def merged(files: Sequence[FileEvents], urls: Urls, limit: int | None = None) -> Dataset:
    """The files' events in time order, with what was read and what looks wrong."""
    if not files:
        raise InputError("No file was given. Name one, or - for standard input.")
    if limit is not None and limit < 1:
        raise InputError(f"--limit {limit} leaves no events. Give 1 or more.")
    events = pl.concat([file.events for file in files], how="diagonal")
    if events.is_empty():
        cause = "No row is left" if any(file.notes for file in files) else "There are no rows"
        raise InputError(f"{cause} in {_describe(files)}. Check the export and the flags.")

    if not any(file.has_guests for file in files):
        events = events.drop(GUEST, strict=False)
    has_times = "timestamp" in events.columns
    if not has_times:
        times = UNTIMED_START + UNTIMED_GAP * pl.int_range(pl.len(), dtype=pl.Int64)
        events = events.insert_column(2, times.alias("timestamp"))
    elif events["timestamp"].has_nulls():  # A file of erasures needs no times, and comes last.
        last = pl.col("timestamp").max().fill_null(UNTIMED_START)
        events = events.with_columns(pl.col("timestamp").fill_null(last + 1))
    if not events["timestamp"].is_sorted():
        events = events.sort("timestamp", maintain_order=True)
    taken = counted(len(events), "event")
    if limit is not None and limit < len(events):
        events, taken = events.head(limit), f"the first {limit:,} of {taken}"
    phrases = [f"{taken} from {_describe(files)}"]
    if "referrer" in events.columns and not all(file.is_mapped for file in files):
        given = int((events["referrer"] != "").sum())
        events = pages.clean_referrers(events, urls)
        kept = events["referrer"].count() if "referrer" in events.columns else 0
        if kept < given:
            phrases.append(f"dropped {counted(given - kept, 'referrer')} of {given:,}")
    events = events.rechunk()
    # The decoder leaves nothing but the type of an event that it skips.
    with_items = events.filter(pl.col("item") != "") if "type" in events.columns else events
    implausible = users.describe_implausible(with_items["user"])
    warnings = list(dict.fromkeys(warning for file in files for warning in file.warnings))
    warnings += [f"{phrase}. {ADVICE}" for phrase in implausible]
    warnings += checks.warnings_about(with_items)
    description = "; ".join([*phrases, *checks.describe_ties(with_items), *implausible])
    return Dataset(events, description, warnings=warnings, has_times=has_times)


def _rows_of(table: Table, columns: Columns) -> tuple[Rows, dict[str, str]]:
    """The chosen columns under the names of their roles, and each role's column."""
    if not table.sample and (bad := next((one for one in table.records() if one.error), None)):
        raise InputError(
            f"{table.where(bad.number)}: {bad.error}. Write one whole object a line, as "
            "`jq -c .` does."
        )
    roles = assign_roles(table, columns)
    ids = [
        name for role, name in roles.items() if role in ("user", "item") or name in columns.users
    ]
    frame = table.read(list(dict.fromkeys(roles.values())), ids)
    chosen = {"item": pl.lit("")} | {role: named(name) for role, name in roles.items()}
    return Rows(table, frame.select(ROW_NUMBER, ROW_ERROR, **chosen), columns.skip_bad_rows), roles


def _describe(files: Sequence[FileEvents]) -> str:
    names = [file.name for file in files]
    shown = ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more files"
    descriptions = " | ".join(dict.fromkeys(file.description for file in files))
    notes = [
        note if len(files) == 1 else f"{file.name}: {note}" for file in files for note in file.notes
    ]
    if len(files) > 1 and len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = [f"and {len(notes) - _MAX_NOTES:,} more such notes"]
    return "; ".join([f"{shown} ({descriptions})", *notes])
