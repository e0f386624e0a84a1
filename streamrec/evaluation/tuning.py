"""Tunes a model's options on an early slice of a stream, and tests the winner on the rest."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import polars as pl

from streamrec.datasets import Dataset
from streamrec.engine import Engine, EngineConfig
from streamrec.errors import InputError
from streamrec.evaluation import prequential
from streamrec.evaluation.comparison import Comparison, compare
from streamrec.evaluation.leave_one_out import split_last
from streamrec.evaluation.protocols import Method
from streamrec.evaluation.spaces import Range, Space, varied
from streamrec.models.registry import ModelSpec
from streamrec.training.catalog_replay import Catalog
from streamrec.training.trainer import Advance

if TYPE_CHECKING:
    import optuna

Measure = Literal["hit_rate", "weighted_hit_rate", "dcg", "mrr"]
# Significant digits in a suggested value. More would change no result, and lengthen the label.
_DIGITS = 3


class Trial(NamedTuple):
    """A model with options, as `--model` takes it, and its score."""

    model: str
    score: float


@dataclass
class Tuner:
    """Tunes the one model in `config`. A trial sees only the first `split` of the events.

    Under leave-one-out it sees all but each user's last, and is scored on the one before that.
    """

    dataset: Dataset
    config: EngineConfig
    method: Method
    split: float
    measure: Measure = "hit_rate"
    workers: int = 1
    catalog: Catalog | None = None
    trials: list[Trial] = field(default_factory=list)

    @property
    def given(self) -> ModelSpec:
        return self.config.models[0]

    @property
    def best(self) -> Trial:
        """The best trial. A tie goes to the earliest, and the first is the model as given."""
        return max(self.trials, key=lambda trial: trial.score)

    def grid_search(self, grid: Space, advance: Advance = lambda _: None) -> None:
        """Try the model as given, and then every combination."""
        if ranges := [name for name, values in grid.items() if isinstance(values, Range)]:
            raise InputError(f"--grid takes lists, as in {ranges[0]}=1,2,4. Ranges go to --search.")
        for spec in [self.given, *self._combinations(grid)]:
            self._run_trial(spec)
            advance(1)

    def search(self, space: Space, trials: int, advance: Advance = lambda _: None) -> None:
        """Try the model as given, and then what Optuna's Parzen estimator suggests."""
        import optuna

        # A value that the model refuses should fail before any work is done.
        for name, values in space.items():
            list(self._combinations({name: values}))
        self._run_trial(self.given)
        advance(1)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(
            seed=self.config.seed % 2**32, n_startup_trials=min(trials // 3 + 1, 10)
        )
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for _ in range(trials):
            trial = study.ask()
            suggested = {name: _suggest(trial, name, one) for name, one in space.items()}
            study.tell(trial, self._run_trial(varied(self.given, suggested)))
            advance(1)

    def evaluate_holdout(self, advance: Advance = lambda _: None) -> Comparison:
        """The model as given and the winner, scored on the events that no trial saw."""
        labels = dict.fromkeys([self.given.label, self.best.model])
        config = replace(self.config, models=tuple(map(ModelSpec.parse, labels)))
        method = self.method if self.method.leaves_one_out else self.method.starting_at(self.split)
        return compare(self.dataset, config, method, self.workers, advance, self.catalog)

    def _combinations(self, space: Space) -> Iterator[ModelSpec]:
        for values in itertools.product(*space.values()):
            yield varied(self.given, dict(zip(space, values, strict=True)))

    def _run_trial(self, spec: ModelSpec) -> float:
        """A model's score. Options that were tried before are not run again."""
        if spec.label not in dict(self.trials):
            self.trials.append(Trial(spec.label, self._score(spec)))
        return dict(self.trials)[spec.label]

    @cached_property
    def _events(self) -> pl.DataFrame:
        return self.method.ordered(self.dataset.events, self.config.seed)

    @cached_property
    def _trial_events(self) -> tuple[pl.DataFrame, int | None]:
        """What a trial runs on, and how many events at its end are held out."""
        events, types = self._events, self.config.types
        if not self.method.leaves_one_out:
            return events[: max(int(len(events) * self.split), 1)], None
        learned, last = split_last(split_last(events, types)[0], types)
        if last.is_empty():
            raise InputError("no user has two interactions, so there is nothing to tune on")
        return pl.concat([learned, last]), len(last)

    def _score(self, spec: ModelSpec) -> float:
        events, method = self._events, self.method
        early, held_out = self._trial_events
        warm_up, end = method.splits.tuning
        config = method.applied(replace(self.config, models=(spec,)), events)
        with Engine(config.for_evaluation(), self.workers) as engine:
            (result,) = prequential.evaluate(
                engine,
                early,
                warm_up / end,
                sample=method.sample,
                catalog=self.catalog,
                held_out=held_out,
            )
        rates = result.rates()
        if not rates["evaluated"]:
            raise InputError(
                f"none of the first {len(early):,} events can be scored, so there is nothing to "
                "tune on. Raise --split or --sample, or give more data."
            )
        return rates[self.measure]


def _suggest(trial: "optuna.Trial", name: str, values: Range | list[str]) -> str:
    if not isinstance(values, Range):
        return trial.suggest_categorical(name, values)
    low, high = values
    if isinstance(low, int) and isinstance(high, int):
        return str(trial.suggest_int(name, low, high, log=values.logarithmic))
    rounded = float(f"{trial.suggest_float(name, low, high, log=values.logarithmic):.{_DIGITS}g}")
    return f"{min(max(rounded, low), high):.12g}"
