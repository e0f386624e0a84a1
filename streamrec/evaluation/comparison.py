"""Compares several models in one pass over a dataset, and records what is needed to repeat it."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
import structlog

from streamrec import __version__
from streamrec.datasets import Dataset
from streamrec.datasets.event_types import count_types
from streamrec.engine import UNSCORED, Engine, EngineConfig, McNemar
from streamrec.errors import InputError
from streamrec.evaluation import prequential, table
from streamrec.evaluation.leave_one_out import split_last
from streamrec.evaluation.protocols import Method
from streamrec.evaluation.result import CRITICAL_VALUE, WINDOW, Result
from streamrec.preprocessing.types import EventTypes
from streamrec.training.catalog_replay import Catalog
from streamrec.training.trainer import Advance

# Rows turned into text at a time, so that hashing needs little memory.
_HASHED_ROWS = 1_000_000

log = structlog.get_logger()


@dataclass(frozen=True, repr=False)
class Comparison:
    """The results of several models on one dataset. Each is tested against the first."""

    dataset: Dataset
    events: pl.DataFrame  # the dataset's, in the order in which they were evaluated
    config: EngineConfig
    method: Method
    workers: int
    results: list[Result]

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        events, first = self.dataset.events, self.results[0]
        types = count_types(self.dataset, EventTypes(self.config.types))
        return {
            "events": len(events),
            "results": [
                one.summary(None if one is first else first, self.method.cutoffs)
                for one in self.results
            ],
            "winner": self._winner(),
            "repeat_share": first.repeat_share,
            "types": [one._asdict() for one in types],
            "warnings": list(self.dataset.warnings),
            "data": {
                "description": self.dataset.description,
                "users": events["user"].n_unique(),
                "items": events["item"].n_unique(),
                "sha256": fingerprint(events),
            },
            "options": {
                **self.method.starting_at(self.method.scored_from).model_dump(mode="json"),
                "top": self.config.top,
                "batch": self.config.batch,
                "repeats": self.config.repeats,
                "workers": self.workers,
                "window": WINDOW,
                "limits": self.config.limits.model_dump(),
            },
            "seed": self.config.seed,
            "version": __version__,
        }

    def per_event(self) -> pl.DataFrame:
        """Each event with its rank in each model's list: from 1, 0 for a miss, null if unscored."""
        ranks = {one.spec.label: one.ranks for one in self.results}
        ranks |= {
            f"served {one.spec.label}": one.served for one in self.results if one.served is not None
        }
        columns = [
            pl.Series(name, values).replace(UNSCORED, None) for name, values in ranks.items()
        ]
        return self.events.select("user", "item", "timestamp").with_columns(columns)

    def write_report(self, path: str | Path) -> None:
        """One HTML page with the table and the plots, which needs no other file."""
        from streamrec.evaluation.report import page

        Path(path).write_text(page(self), "utf-8")

    def __repr__(self) -> str:
        return table.as_text(self.summary)

    def _winner(self) -> dict[str, Any] | None:
        """The model with the most hits, tested against the next. Of equals, the first is best."""
        if len(self.results) < 2 or not self.results[0].rates()["evaluated"]:
            return None
        best, second, *_ = sorted(self.results, key=lambda one: -int((one.ranks > 0).sum()))
        test = McNemar.of(best.ranks, second.ranks).summary()
        return {
            "model": best.spec.label,
            "runner_up": second.spec.label,
            "significant": test["statistic"] > CRITICAL_VALUE,
            "p_value": test["p_value"],
        }


def compare(
    dataset: Dataset,
    config: EngineConfig,
    method: Method,
    workers: int = 1,
    advance: Advance = lambda _: None,
    catalog: Catalog | None = None,
) -> Comparison:
    if config.catalog_only and not catalog:
        log.warning("every list is empty, since catalog_only is set and there is no --catalog")
    events, held_out = method.ordered(dataset.events, config.seed), None
    if method.leaves_one_out:
        learned, last = split_last(events, config.types)
        events, held_out = pl.concat([learned, last]), len(last)
    config = method.applied(config, events)
    with Engine(config.for_evaluation(), workers) as engine:
        results = prequential.evaluate(
            engine,
            events,
            method.scored_from,
            advance,
            served=method.served,
            sample=method.sample,
            minutes=method.horizon,
            catalog=catalog,
            held_out=held_out,
        )
        if method.served:
            _warn_of_missing_fields(engine)
    return Comparison(dataset, events, config, method, workers, results)


def _warn_of_missing_fields(engine: Engine) -> None:
    """Name any field that the served scenario reads and the catalog lacks."""
    try:
        engine.check_scenarios()
    except InputError as problem:
        log.warning(str(problem))


def fingerprint(events: pl.DataFrame) -> str:
    """The SHA-256 of the events as CSV without a header, whatever form their files had."""
    digest = hashlib.sha256()
    for rows in events.iter_slices(_HASHED_ROWS):
        digest.update(rows.write_csv(include_header=False).encode())
    return digest.hexdigest()
