"""`Recommender`, the Python API's class for training and querying one model."""

import warnings
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, NoReturn, Self, TypeGuard
from uuid import UUID

import numpy as np
import polars as pl

from streamrec import clock
from streamrec.api.advice import in_python_terms
from streamrec.api.export import ListTable
from streamrec.api.inputs import (
    Data,
    Entries,
    UrlSettings,
    catalog_of,
    config_of,
    dataset_of,
    require_html_reader,
)
from streamrec.api.rows import RowReader, train_on_few
from streamrec.catalog.stored import catalog_arrays, has_content, lacks_content, stored_entries
from streamrec.datasets import Columns
from streamrec.datasets.reading import UNTIMED_GAP, UNTIMED_START
from streamrec.engine import DEFAULT_SCENARIO, Engine, Query, Recommendations, Spellings
from streamrec.errors import InputError
from streamrec.models.registry import DEFAULT_MODEL, ModelSpec
from streamrec.shards import WHOLE, Shard
from streamrec.storage.checkpoint import Checkpoint
from streamrec.storage.directory import StateDirectory
from streamrec.training.catalog_replay import Catalog, upsert_in_batches
from streamrec.training.checkpoint_files import open_checkpoint
from streamrec.training.trainer import train
from streamrec.urls import Urls
from streamrec.wording import counted

Id = str | int
# The tables `[scenarios.NAME]` and `[types]` of a config file, as dicts.
Table = Mapping[str, Any]
_LACKS_CONTENT = (
    "lists are poorer than before the model was saved, since a checkpoint lacks the catalog's "
    "text, html, entities and embeddings. Give the catalog to stock() again."
)


class Recommender:
    """One model that learns events and recommends items, in this process. It is not thread-safe.

    `model` is written as for `--model`, such as `igsi:sources=2`. Of several, scenarios choose.
    """

    def __init__(
        self,
        model: str | Iterable[str] = DEFAULT_MODEL,
        *,
        top: int = 20,
        batch: int = 256,
        seed: int = 0,
        urls: UrlSettings = False,
        repeats: bool = False,
        types: Table | None = None,
        scenarios: Table | None = None,
        _resumed: Checkpoint | None = None,
    ) -> None:
        stored = _resumed.service_arrays if _resumed else {}
        entries = dict(stored_entries(stored))
        # A model that was allowed more than the usual limits must not be cut down by loading it.
        saved = _resumed.header.rules | {"limits": _resumed.header.room} if _resumed else {}
        if not entries:  # As after `train` without --catalog. Every list would be empty.
            saved.pop("catalog_only", None)
        rules = {"repeats": repeats, "types": types or {}, "scenarios": scenarios or {}}
        config = config_of(model, top=top, batch=batch, seed=seed, urls=urls, **saved | rules)
        self._urls = Urls(config.urls)
        self._row_reader = RowReader(self._urls, config.types)
        self.last_read = ""
        """What the latest `learn` took, and what it left out."""
        self._engine = Engine(config, checkpoint=_resumed)
        # A service's offsets and erasure markers are kept, or it would learn its topic again.
        self._topics = _resumed.header.topics if _resumed else []
        self._shard = Shard.parse(_resumed.header.shard) if _resumed else WHOLE
        self._service_arrays = {name: array.copy() for name, array in stored.items()}
        self._query_engine = self._engine.query_engine()
        weakref.finalize(self, self._engine.__exit__)
        self._latest_time = int(
            self._engine.state.store.user_time[: self._engine.user_ids.count].max()
        )
        self._has_catalog = False
        self._had_content = self._lacks_content = lacks_content(stored)
        if entries:
            self._add_entries(entries)
            # The service withheld these, since it could not read their records.
            self._engine.remove_missing(clock.now_ms())

    def learn(self, data: Data, *, columns: Columns | None = None) -> Self:
        """Learn events in time order, after all that were learned before.

        Those without times follow the latest event, a second apart.
        """
        start = self._latest_time + UNTIMED_GAP if self._latest_time else UNTIMED_START
        if columns is None and (batch := self._row_reader.read(data, start)):
            train_on_few(self._engine, batch)
            self._latest_time = max(self._latest_time, int(batch.times[-1]))
            self.last_read = f"{counted(len(batch.times), 'event')} from the data (in memory)"
            return self
        dataset = dataset_of(data, columns, self._urls.options)
        events = dataset.events
        if not dataset.has_times:
            events = events.with_columns(pl.col("timestamp") + (start - UNTIMED_START))
        train(self._engine, events)
        last = int(events["timestamp"].to_numpy().max(initial=0))
        self._latest_time = max(self._latest_time, min(last, clock.now_ms()))
        self.last_read = in_python_terms(dataset.description)
        return self

    def stock(self, catalog: Entries, *, columns: Columns | None = None) -> Self:
        """Add or replace catalog entries: all of them, or none if one is bad.

        `save` keeps all but their content and embeddings.
        """
        self._add_entries(catalog_of(catalog, self._urls.options, columns))
        return self

    def _add_entries(self, entries: Catalog) -> None:
        # A model that has nothing but the pages cannot do without their HTML.
        if any(spec.name == "content" for spec in self._engine.config.models):
            require_html_reader(entries)
        upsert_in_batches(self._engine, entries, clock.now_ms())
        self._has_catalog |= bool(entries)
        if has_content(entries.values()):
            self._had_content, self._lacks_content = True, False

    def unstock(self, items: Iterable[Id]) -> Self:
        """Remove catalog entries, and keep their items off lists until they have one again."""
        pages = self._urls.pages(_ids(items, "items"))
        upsert_in_batches(self._engine, dict.fromkeys(pages), clock.now_ms())
        return self

    def recommend(
        self,
        user: Id | None = None,
        *,
        items: Iterable[Id] | None = None,
        n: int | None = None,
        scenario: str | None = None,
        filter: str | None = None,
        exclude: Iterable[Id] | None = None,
        context: Mapping[str, Id] | None = None,
    ) -> list[tuple[str, float]]:
        """(item, score), best first. `items` are a guest's, oldest first, or a page or a cart."""
        result = self._answer(self._query(user, items, n, scenario, filter, exclude, context))
        return list(zip(result.items, result.scores, strict=True))

    def explain(self, user: Id | None = None, **arguments: Any) -> dict[str, dict[str, Any]]:
        """The items of the list that `recommend` gives, each with its reason as HTTP gives it."""
        result = self._answer(replace(self._query(user, **arguments), explain=True))
        return {item: why.to_dict() for item, why in zip(result.items, result.reasons, strict=True)}

    def rank(
        self,
        candidates: Iterable[Id],
        user: Id | None = None,
        items: Iterable[Id] | None = None,
        *,
        scenario: str | None = None,
        filter: str | None = None,
        context: Mapping[str, Id] | None = None,
    ) -> list[tuple[str, float]]:
        """Every one of up to 1,000 candidates with its score, best first, spelled as given."""
        spellings = Spellings(self._urls, [*dict.fromkeys(_ids(candidates, "candidates"))])
        query = self._query(user, items, scenario=scenario, filter=filter, context=context)
        result = spellings.restore(self._answer(replace(query, candidates=spellings.pages)))
        return list(zip(result.items, result.scores, strict=True))

    def recommend_all(self, users: Iterable[Id] | None = None, **arguments: Any) -> pl.DataFrame:
        """The list of each of these users, or of all, as rows of user, rank, item and score.

        It takes the keywords of `recommend`, except `items`.
        """
        if "items" in arguments:
            raise InputError("recommend_all takes no items: each list is about its user's own")
        chosen = None if users is None else _ids(users, "users")
        query = self._query(None, **arguments)
        self._engine.advance_clock(query.now)
        return ListTable(self._engine, self._query_engine, query, chosen).collect()

    def _query(
        self,
        user: Id | None,
        items: Iterable[Id] | None = None,
        n: int | None = None,
        scenario: str | None = None,
        filter: str | None = None,
        exclude: Iterable[Id] | None = None,
        context: Mapping[str, Id] | None = None,
    ) -> Query:
        if n is not None and not (isinstance(n, Integral) and n >= 1):
            raise InputError(f"n is {n!r}; ask for 1 or more")
        if user is not None and not _is_id(user):
            raise InputError(f"user takes one id, text or an integer, not a {type(user).__name__}")
        if not (isinstance(scenario, str | None) and isinstance(filter, str | None)):
            raise InputError("scenario takes a name, and filter an SQL condition, as text")
        if not isinstance(context, Mapping | None):
            raise InputError("context takes named values, such as {'region': 'uk'}")
        if not self._has_catalog:
            self._refuse_catalog_rules(scenario, filter)
        if self._lacks_content:
            warnings.warn(_LACKS_CONTENT, stacklevel=3)
        # A page that is refused is as unknown as any other, and still an item that was given.
        history = _ids(items, "items")
        return Query(
            size=n and int(n),
            now=clock.now_ms(),
            user=None if user is None else str(user),
            history=self._urls.pages(history) or [""] * len(history),
            context={str(name): _level(one) for name, one in context.items()} if context else {},
            exclude=self._urls.pages(_ids(exclude, "exclude")),
            scenario=scenario,
            filter=filter,
            in_visit=True,
        )

    def _refuse_catalog_rules(self, scenario: str | None, filter: str | None) -> None:
        """Without a catalog, the list would be empty or ignore the rule."""
        name, scenarios = scenario or DEFAULT_SCENARIO, self._engine.config.scenarios
        if filter is not None or (name in scenarios and scenarios[name].reads_catalog):
            what = "the filter" if filter is not None else f"the scenario {name}"
            raise InputError(f"{what} needs a catalog, and there is none. Give it to stock().")

    def _answer(self, query: Query) -> Recommendations:
        self._engine.advance_clock(query.now)
        return self._query_engine.answer(query)

    def save(self, directory: str | Path) -> Path:
        """Add a checkpoint to a state directory, from which `streamrec run` can start too."""
        if not self._shard.is_whole:
            raise InputError(
                f"this model is of shard {self._shard}, which only `streamrec run` can save, "
                "since it must stay in step with the other shards"
            )
        state = StateDirectory(Path(directory))
        with state.claimed():
            if not self._topics and (newest := state.newest()) and newest[1].header.topics:
                raise InputError(
                    f"{directory} holds a service's model and offsets, which this would replace. "
                    "Load it from there first, or save to a new directory."
                )
            catalog = catalog_arrays(self._engine, self._had_content) if self._has_catalog else {}
            arrays = self._service_arrays | catalog
            return state.save(self._engine.snapshot().with_service(self._topics, arrays))

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        batch: int = 256,
        seed: int = 0,
        repeats: bool | None = None,
        types: Table | None = None,
        scenarios: Table | None = None,
    ) -> Self:
        """The first model in a checkpoint, or in the newest of a state directory or of backups.

        `repeats`, `types` and `scenarios` are as it was saved with, unless they are given. Its
        catalog is loaded too, and the other models that the scenarios name. A model that was named
        by import path opens only once its module has been imported.
        """
        _, stored = open_checkpoint(Path(path))
        if not (shard := Shard.parse(stored.header.shard)).is_whole:
            warnings.warn(f"{path} is of shard {shard}: others' users are unknown.", stacklevel=2)
        given: dict[str, Any] = {"repeats": repeats, "types": types, "scenarios": scenarios}
        rules = stored.header.rules | {name: one for name, one in given.items() if one is not None}
        parsed = config_of(DEFAULT_MODEL, **rules).scenarios
        named, (first, *others) = {one.model for one in parsed.values()}, stored.header.models
        models = [first, *(model for model in others if named & {model.label, model.name})]
        return cls(
            [ModelSpec.from_checkpoint(model.label).label for model in models],
            top=stored.header.top,
            batch=batch,
            seed=seed,
            urls=stored.header.urls or False,
            repeats=rules.get("repeats", False),
            types=rules.get("types"),
            scenarios=rules.get("scenarios"),
            _resumed=stored,
        )

    @property
    def facts(self) -> dict[str, Any]:
        """The model's name, and how many events, users, items and edges it holds."""
        engine = self._engine
        return {"model": engine.config.models[0].label, "events": engine.learned, **engine.sizes()}

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Recommender cannot be pickled or copied. Use its save and load.")

    def __repr__(self) -> str:
        return f"Recommender({', '.join(f'{name}={one!r}' for name, one in self.facts.items())})"


def _is_id(value: object) -> TypeGuard[Id]:
    return isinstance(value, str | Integral | UUID)


def _level(value: object) -> str:
    """A context value as events spell it: True is `true`, and 25.0 is `25`."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _ids(given: Iterable[Id] | None, name: str) -> list[str]:
    """One id or several, as text."""
    if given is None:
        return []
    if hasattr(given, "columns"):  # A pandas frame would give the names of its columns.
        raise InputError(f"{name} takes ids, not a data frame. Give one of its columns.")
    ids = [*given] if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(map(_is_id, ids)):
        raise InputError(f"{name} takes ids, each of them text or an integer")
    return [*map(str, ids)]
