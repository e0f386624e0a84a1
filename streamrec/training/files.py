"""`read_dataset`: reads files under the service's settings, to learn from them what `run` would."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from streamrec.config.events import FieldNames
from streamrec.config.settings import Settings
from streamrec.datasets import Columns, Dataset
from streamrec.datasets.dataset import CONTEXT
from streamrec.datasets.formats import is_text, table_of
from streamrec.datasets.formats.layout import find_layout
from streamrec.datasets.formats.source import open_source
from streamrec.datasets.names import best_matches
from streamrec.datasets.partitions import with_partition
from streamrec.datasets.reading import FileEvents, events_of, merged, read_each
from streamrec.datasets.roles import header_score, holds_only_erasures
from streamrec.datasets.table import Table
from streamrec.training.records import Lines, map_records
from streamrec.training.selection import select_events
from streamrec.urls import Urls

# The option of `Columns` for each key of `[fields]`.
_ROLES = {"user": "user", "item": "item", "timestamp": "time", "type": "type"}
_ROLES |= {name: name for name in ("event_id", "referrer", "order")}


def read_dataset(
    paths: Sequence[Path], columns: Columns, settings: Settings, limit: int | None = None
) -> Dataset:
    """Read files as one dataset of the events that the settings keep.

    A file whose records fit the settings is decoded as a topic is. Any other is read by columns.
    """
    urls = Urls(settings.urls)
    files = read_each(paths, lambda path: _read_file(path, columns, settings, urls))
    return select_events(merged(files, urls, limit), settings)


def _read_file(path: Path, columns: Columns, settings: Settings, urls: Urls) -> FileEvents:
    # Column flags mean nothing to the service's decoder, so any of them selects the column reader.
    own = [getattr(columns, role) for role in (*_ROLES.values(), "split_by", "value", "min_rating")]
    may_map = not any([*own, columns.time_format, columns.date_order])
    mapping, skip_bad = _with_context(settings, columns.context), columns.skip_bad_rows
    with open_source(path, columns.encoding) as source:
        decodes = may_map and settings.decoder and is_text(source)
        if decodes and (found := map_records(Lines(source), mapping, skip_bad)):
            return found
        score = header_score(columns, also=_own_paths(settings.fields))
        layout_of = partial(find_layout, columns=columns, score=score)
        with table_of(source, columns, layout_of, settings.urls) as stored:
            table = with_partition(stored, path)
            maps = may_map and _needs_mapping(table, settings)
            if maps and (found := map_records(table, _with_types(mapping, table), skip_bad)):
                return found
            found = events_of(table, _with_paths(columns, table, settings.fields), urls)
    if settings.only:
        found.warnings.append(f"[only] is not applied to {found.name}, which is read by columns.")
    return found


def _needs_mapping(table: Table, settings: Settings) -> bool:
    """Whether a table needs the service's decoder, because the settings do more than name columns.

    If not, the column reader gives the same events, and also reads a spreadsheet's dates.
    """
    fields = settings.fields
    if not (settings.only or _own_paths(fields)):
        return False
    present = {key: [p for p in getattr(fields, key) if p in table.sample] for key in _ROLES}
    if any(path in table.sample for path in settings.only):
        return True
    if _other_type_columns(table, fields):
        return holds_only_erasures(table)
    return not table.is_text or any(len(paths) > 1 for paths in present.values())


def _other_type_columns(table: Table, fields: FieldNames) -> list[str]:
    """The columns that hold the types, if `[fields]` names none that the table has."""
    is_named = any(path in table.sample for path in fields.type)
    return [] if is_named else best_matches("type", table.sample)


def _with_types(settings: Settings, table: Table) -> Settings:
    """The settings, with an export's own column of types as the last resort for `fields.type`."""
    paths = (*settings.fields.type, *_other_type_columns(table, settings.fields))
    return settings.model_copy(
        update={"fields": settings.fields.model_copy(update={"type": paths})}
    )


def _own_paths(fields: FieldNames) -> list[str]:
    """The paths that are not the defaults."""
    defaults = FieldNames().all_paths
    return [path for path in fields.all_paths if path not in defaults]


def _with_paths(columns: Columns, table: Table, fields: FieldNames) -> Columns:
    """Let `[fields]` name the columns that the file has and no flag does."""
    own = set(_own_paths(fields)) & table.sample.keys()
    named: dict[str, Any] = {}
    for key, role in _ROLES.items():
        present = [path for path in getattr(fields, key) if path in table.sample]
        if own.intersection(present) and getattr(columns, role) is None:
            named[role] = ",".join(present) if role == "user" else present[0]
    context = [(name, own.intersection(paths)) for name, paths in fields.context_values.items()]
    named["context"] = columns.context or [f"{name}={min(its)}" for name, its in context if its]
    return replace(columns, **named)


def _with_context(settings: Settings, flags: Sequence[str]) -> Settings:
    """The settings, with any --context flags in place of `fields.context`."""
    if not flags:
        return settings
    pairs = (flag.rpartition("=") for flag in flags)
    context = {name or path.removeprefix(CONTEXT): (path,) for name, _, path in pairs}
    fields = settings.fields.model_copy(update={"context": context})
    return settings.model_copy(update={"fields": fields})
