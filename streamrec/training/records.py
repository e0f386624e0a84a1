"""Reads a file of a site's records as the service reads a topic: by `[fields]` or `decoder`."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np
import polars as pl

from streamrec.config.settings import Settings
from streamrec.datasets.cells import convert_ids, number_repeated_ids
from streamrec.datasets.dataset import CONTEXT_KEY, ORDER_KEY
from streamrec.datasets.formats.delimited import DelimitedTable
from streamrec.datasets.formats.frames import FrameTable
from streamrec.datasets.formats.json_records import JsonLines
from streamrec.datasets.formats.source import Source
from streamrec.datasets.reading import FileEvents
from streamrec.datasets.roles import holds_only_erasures
from streamrec.datasets.rows import Rows
from streamrec.datasets.table import ROW_ERROR, ROW_NUMBER, Record, Table
from streamrec.pipeline.columns import lengths_of, strings_of
from streamrec.pipeline.decoding import Decoder
from streamrec.pipeline.events import REJECTED, EventBatch
from streamrec.preprocessing.types import NO_TYPE, Action
from streamrec.preprocessing.values import UNDATED
from streamrec.state.vocabulary import StringColumn
from streamrec.wording import counted

_CHUNK_RECORDS = 4096
_UNTRUSTED = "untrusted erase"
_TIME, _IS_ERASURE = pl.col("timestamp"), pl.col("type").eq_missing("erase")

Element = TypeVar("Element")
Chunk = tuple[Sequence[int], EventBatch]  # the rows' numbers, and their events


class Lines(Table):
    """Text with a record on each line, in a format that only the `decoder` knows."""

    def __init__(self, source: Source) -> None:
        super().__init__(source.name, "lines")
        self.source = source

    def records(self) -> Iterator[Record]:
        return (Record(number, {"line": line}) for number, line in self.source.lines())


def map_records(table: Table, settings: Settings, skip_bad: bool) -> FileEvents | None:
    """A table's events by the service's decoder, or None if its records do not fit.

    That shows in the first records that are not all skipped.
    """
    if isinstance(table.unpartitioned, DelimitedTable):
        table = _with_exact_ids(table, settings, skip_bad)
    chunks, frames, fits = _decode(table, settings), [], False
    for numbers, batch in chunks:
        frames.append(_frame(numbers, batch))
        if (batch.actions != Action.IGNORE.value).any():
            fits = _fits(batch, needs_times=not isinstance(table, Lines))
            break
        fits = fits or _are_rightly_skipped(batch, table, settings)
    if not fits:
        return None
    frame = table.joined(chain(frames, (_frame(*chunk) for chunk in chunks)))
    rows = Rows(table, frame, skip_bad)
    untrusted = pl.col(ROW_ERROR).str.starts_with(_UNTRUSTED)
    rows.reject(untrusted, ROW_ERROR, "{value}", "Put your own erasures in a file of their own")
    rows.reject(pl.col(ROW_ERROR).is_not_null(), ROW_ERROR, "{value}")
    # An undated record takes the previous one's time. An erasure sorts after all rows above it.
    arrival = _TIME.forward_fill().backward_fill()
    if undated := rows.frame.filter(_TIME.is_null() & (pl.col("item") != "")).height:
        rows.notes.append(f"{counted(undated, 'event')} without a time took the previous one's")
    rows.set(timestamp=pl.when(_IS_ERASURE).then(arrival.cum_max()).otherwise(arrival))
    if "event_id" in rows:
        number_repeated_ids(rows)
    events = rows.frame.drop(ROW_NUMBER, ROW_ERROR)
    how = f"by the decoder {settings.decoder}" if isinstance(table, Lines) else "by [fields]"
    notes = table.notes + rows.notes
    return FileEvents(table.name, events, f"{table.file_format}; {how}", notes, [], is_mapped=True)


def _decode(table: Table, settings: Settings) -> Iterator[Chunk]:
    topic = settings.topic("interactions")
    if not isinstance(table, Lines):
        settings = settings.model_copy(update={"decoder": None})
        # A partition of erasures was cut from among other records, and is trusted as they are.
        if "type" not in table.partition and holds_only_erasures(table):
            settings = settings.model_copy(update={"erase_from": (topic,)})
    decoder = Decoder(settings, topic)
    if isinstance(table, Lines | JsonLines):
        lines = (found for found in table.source.lines() if not found[1].isspace())
        for some in _chunks(lines):
            yield [at for at, _ in some], decoder([line.rstrip("\n").encode() for _, line in some])
    else:
        for records in _chunks(table.records()):
            parsed: list[Any] = [record.error or record.fields for record in records]
            yield [record.number for record in records], decoder.map_fields(parsed)


def _with_exact_ids(table: Table, settings: Settings, skip_bad: bool) -> Table:
    """The columns that the settings name, with ids such as `501.0` spelled as on the topic."""
    fields = settings.fields
    wanted = {*fields.all_paths, *settings.only, "type", "user"}
    rows = Rows(table, table.read([name for name in table.sample if name in wanted]), skip_bad)
    for name in (*fields.user, *fields.item, *fields.referrer):
        if name in rows:
            convert_ids(rows, name)
    exact = FrameTable(table.name, table.file_format, rows.frame.lazy())
    exact.unit, exact.notes = table.unit, table.notes + rows.notes
    exact.partition = table.partition
    return exact


def _chunks(elements: Iterator[Element]) -> Iterator[list[Element]]:
    return iter(lambda: list(islice(elements, _CHUNK_RECORDS)), [])


def _fits(events: EventBatch, needs_times: bool) -> bool:
    """Whether most records are valid, and some are events that the file itself dates."""
    erases, has_item = events.actions == Action.ERASE.value, lengths_of(events.items) > 0
    for at in np.flatnonzero(events.actions == REJECTED):
        erases[at] = events.details[at].startswith(_UNTRUSTED)
    is_dated = (events.times != UNDATED) | (not needs_times)
    is_mostly_valid = 2 * np.count_nonzero(events.actions == REJECTED) <= len(erases)
    return bool(erases.all() or (is_mostly_valid and (has_item & is_dated).any()))


def _are_rightly_skipped(events: EventBatch, table: Table, settings: Settings) -> bool:
    """Whether records were skipped for what they say, and not for lack of the filters' fields."""
    types = set(events.types.tolist()) - {""}
    if not settings.event_types().allows(None):
        types.discard(NO_TYPE)
    return bool(types) and (isinstance(table, Lines) or table.sample.keys() >= settings.only.keys())


def _frame(numbers: Sequence[int], events: EventBatch) -> pl.DataFrame:
    """The columns of a dataset. An optional one is there only if it has values."""
    rejected = np.flatnonzero(events.actions == REJECTED)
    errors = pl.repeat(None, len(events.times), dtype=pl.String, eager=True)
    if len(rejected):
        errors.scatter(rejected, events.details[rejected].tolist())
    columns = {
        ROW_NUMBER: pl.Series(np.array(numbers)[events.records]),
        ROW_ERROR: errors,
        "user": _texts(events.users),
        "item": _texts(events.items),
        "timestamp": pl.Series(events.times).replace(UNDATED, None),
        "type": pl.Series(events.types.tolist(), dtype=pl.String).replace(NO_TYPE, None),
    }
    for name, ids in {"referrer": events.referrers, "guest": events.guests}.items():
        if lengths_of(ids).any():
            columns[name] = _texts(ids).replace("", None)
    if events.event_ids.any():
        columns["event_id"] = pl.Series(events.event_ids).replace(0, None).cast(pl.String)
    keys = {ORDER_KEY: events.orders}
    keys |= {f"{CONTEXT_KEY}{place}": column for place, column in enumerate(events.context.T)}
    return pl.DataFrame(columns | {name: its.copy() for name, its in keys.items() if its.any()})


def _texts(column: StringColumn) -> pl.Series:
    return pl.Series(strings_of(column), dtype=pl.Binary).cast(pl.String)
