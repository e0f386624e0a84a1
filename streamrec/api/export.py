"""Many users' lists as a table of user, rank, item and score, made and written in batches."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, compress, pairwise
from pathlib import Path
from typing import IO, Literal

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from streamrec.csv_text import as_cell
from streamrec.engine import Engine, Query, QueryEngine
from streamrec.errors import InputError
from streamrec.state.vocabulary import Vocabulary

Format = Literal["csv", "jsonl", "parquet"]
FORMATS: dict[str, Format] = {
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
}
SCHEMA = pl.Schema({"user": pl.String, "rank": pl.Int32, "item": pl.String, "score": pl.Float64})


class ListTable:
    """The lists for a query, of the given users or else of all. An unknown user has a list too."""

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

    def collect(self) -> pl.DataFrame:
        return pl.concat([SCHEMA.to_frame(), *self._frames(str, lambda _: None)])

    def write(self, file: IO[bytes], format_: Format, advance: Callable[[int], object]) -> None:
        """Stream the table to a file. `advance` is told how many more users are done."""
        frames = self._frames(as_cell if format_ == "csv" else str, advance)
        # A bad query fails here, and not within the library.
        first = next(frames, SCHEMA.to_frame())
        table = register_io_source(lambda *_: chain([first], frames), schema=SCHEMA)
        if format_ == "csv":
            table.sink_csv(file)
        elif format_ == "jsonl":
            table.sink_ndjson(file)
        else:
            table.sink_parquet(file, compression="snappy", statistics=False)  # Twice as fast.

    def save(self, path: Path, advance: Callable[[int], object]) -> None:
        """Write a file in the format of its suffix. It appears whole or not at all."""
        partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
        try:
            with partial.open("wb") as file:
                self.write(file, format_of(path), advance)
            partial.replace(path)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror or error}") from None
        finally:
            partial.unlink(missing_ok=True)

    def _frames(
        self, spell: Callable[[str], str], advance: Callable[[int], object]
    ) -> Iterator[pl.DataFrame]:
        users, items = (
            pl.Series([*map(spell, ids)], dtype=pl.String)
            for ids in (self.users, _all_ids(self._engine.item_ids))
        )
        done = 0
        for lists in self._query_engine.answer_all(self._query, self._numbers):
            count, width = lists.items.shape
            ranks = np.broadcast_to(np.arange(1, width + 1, dtype=np.int32), (count, width))
            is_listed = ranks <= lists.size[:, np.newaxis]
            owners = np.arange(done, done + count, dtype=np.uint32).repeat(lists.size)
            scores = lists.scores[is_listed].astype(np.float64).round(6)
            columns = users.gather(owners), ranks[is_listed], items.gather(lists.items[is_listed])
            yield pl.DataFrame(dict(zip(SCHEMA, (*columns, scores), strict=True)))
            done, self.rows = done + count, self.rows + len(owners)
            advance(count)


def format_of(path: Path) -> Format:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"cannot tell the format of {path}. End its name in {', '.join(FORMATS)}.")
    return FORMATS[path.suffix.lower()]


def _all_ids(vocabulary: Vocabulary) -> list[str]:
    """By number: its id, which is empty for a free one."""
    saved = vocabulary.save()
    text, bounds = saved["text"].tobytes(), [0, *np.cumsum(saved["lengths"]).tolist()]
    return [text[start:stop].decode() for start, stop in pairwise(bounds)]
