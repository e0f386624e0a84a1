"""Many users' lists as a table of user, rank, item and score, made and written in batches."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress
from pathlib import Path
from typing import IO, Literal

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from streamrec.engine import NO_MODEL, Engine, Query, QueryEngine
from streamrec.errors import InputError
from streamrec.models.contract import RankedLists
from streamrec.preprocessing.partitioners import key_hashes
from streamrec.shards import Partitioner, Shard
from streamrec.state.arrays import I64
from streamrec.state.vocabulary import StringColumn, Vocabulary, stored_ids

Format = Literal["csv", "jsonl", "parquet"]
FORMATS: dict[str, Format] = {
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
}
SCHEMA = pl.Schema({"user": pl.String, "rank": pl.Int32, "item": pl.String, "score": pl.Float64})
_USERS_PER_FRAME = 4096


class ListTable:
    """The lists for a query, of the given users or else of all. An unknown user has a list too.

    In an experiment each user has their arm's list, and so no rows in an arm without a model.
    """

    def __init__(
        self, engine: Engine, query_engine: QueryEngine, query: Query, users: Sequence[str] | None
    ) -> None:
        self._engine, self._query, self.rows = engine, query, 0
        self._query_engine = query_engine
        if users is None:
            is_person = query_engine.people()
            self.users = [*compress(_all_ids(engine.user_ids), is_person.tolist())]
            self._numbers = np.flatnonzero(is_person).astype(np.uint32)
        else:
            self.users = [*dict.fromkeys(users)]
            self._numbers = engine.user_ids.numbers(self.users)

    @property
    def unknown_users(self) -> int:
        return len(self._numbers) - int(np.count_nonzero(self._numbers))

    def keep_shard(self, shard: Shard, partitioner: Partitioner) -> None:
        """Leave out other shards' users."""
        ids = StringColumn.of([*map(str.encode, self.users)])
        ours = key_hashes(partitioner, ids) % shard.total == shard.number
        self.users, self._numbers = [*compress(self.users, ours.tolist())], self._numbers[ours]

    def collect(self) -> pl.DataFrame:
        return pl.concat([SCHEMA.to_frame(), *self.frames(str, lambda _: None)])

    def frames(
        self, spell: Callable[[str], str], advance: Callable[[int], object]
    ) -> Iterator[pl.DataFrame]:
        """The table in batches, with ids as `spell` has them. `advance` is told of users done."""
        users, items = (
            pl.Series([*map(spell, ids)], dtype=pl.String)
            for ids in (self.users, _all_ids(self._engine.item_ids))
        )
        for start in range(0, max(len(self.users), 1), _USERS_PER_FRAME):
            positions = np.arange(start, min(start + _USERS_PER_FRAME, len(self.users)))
            if parts := [*self._rows_of(positions)]:
                rows = parts[0] if len(parts) == 1 else pl.concat(parts).sort("user", "rank")
                self.rows += len(rows)
                yield rows.with_columns(
                    user=users.gather(rows["user"]), item=items.gather(rows["item"])
                )
            advance(len(positions))

    def _rows_of(self, positions: I64) -> Iterator[pl.DataFrame]:
        """The rows of the users at these positions, in parts."""
        for query, members in self._by_arm(positions):
            for lists in self._query_engine.answer_all(query, self._numbers[members]):
                ranked, members = np.split(members, [len(lists.size)])
                yield _as_rows(ranked, lists)

    def _by_arm(self, positions: I64) -> Iterator[tuple[Query, I64]]:
        """Each arm's variant of the query, with the positions of its users among these."""
        config, counts = self._engine.config, self._engine.experiment
        if config.experiment is None or counts is None:
            yield self._query, positions
            return
        with self._engine.lock.shared:
            arms = np.array([counts.arm_of(self.users[at]) for at in positions.tolist()])
        for number, (name, arm) in enumerate(config.experiment.arms.items()):
            if arm.model != NO_MODEL:
                scenario = config.variant(self._query.scenario, name)
                yield replace(self._query, scenario=scenario), positions[arms == number]


def _as_rows(users: I64, lists: RankedLists) -> pl.DataFrame:
    """A row for each listed item, with numbers in place of the user's and the item's ids."""
    count, width = lists.items.shape
    ranks = np.broadcast_to(np.arange(1, width + 1, dtype=np.int32), (count, width))
    is_listed = ranks <= lists.size[:, np.newaxis]
    scores = lists.scores[is_listed].astype(np.float64).round(6)
    columns = users.repeat(lists.size), ranks[is_listed], lists.items[is_listed], scores
    return pl.DataFrame(dict(zip(SCHEMA, columns, strict=True)))


def write_table(frames: Iterator[pl.DataFrame], file: IO[bytes], format_: Format) -> None:
    """Stream a table to a file."""
    failures: list[InputError] = []

    def guarded() -> Iterator[pl.DataFrame]:
        """The frames, with our error kept aside: Polars would hide it within its own."""
        try:
            yield from frames
        except InputError as error:
            failures.append(error)

    first = next(frames, SCHEMA.to_frame())  # A bad query fails before anything is written.
    table = register_io_source(lambda *_: chain([first], guarded()), schema=SCHEMA)
    if format_ == "csv":
        table.sink_csv(file)
    elif format_ == "jsonl":
        table.sink_ndjson(file)
    else:
        table.sink_parquet(file, compression="snappy", statistics=False)  # Twice as fast.
    if failures:
        raise failures[0]


def save_table(frames: Iterator[pl.DataFrame], path: Path) -> None:
    """Write a file in the format of its suffix. It appears whole or not at all."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            write_table(frames, file, format_of(path))
        partial.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        partial.unlink(missing_ok=True)


def format_of(path: Path) -> Format:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"cannot tell the format of {path}. End its name in {', '.join(FORMATS)}.")
    return FORMATS[path.suffix.lower()]


def _all_ids(vocabulary: Vocabulary) -> list[str]:
    """Each number's id, or empty text for a free number."""
    return [*map(bytes.decode, stored_ids(vocabulary.save()))]
