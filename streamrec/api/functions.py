"""Comparing models, and adding one's own."""

from collections.abc import Iterable, Mapping
from typing import Any

from streamrec.api.inputs import Data, Entries, UrlSettings, catalog_of, config_of, dataset_of
from streamrec.datasets import Columns
from streamrec.errors import InputError
from streamrec.evaluation.comparison import Comparison, compare
from streamrec.evaluation.protocols import HORIZON, Method, ProtocolName
from streamrec.evaluation.ties import Ties
from streamrec.models.contract import Model
from streamrec.models.registry import DEFAULT_MODEL, MODELS, import_path

_BUILT_IN = frozenset(MODELS)


def evaluate(
    data: Data,
    models: str | Iterable[str] = DEFAULT_MODEL,
    *,
    columns: Columns | None = None,
    protocol: ProtocolName | None = None,
    start: float | None = None,
    sample: float = 1.0,
    ties: Ties = "keep",
    served: bool | None = None,
    horizon: float = HORIZON,
    top: int = 20,
    cutoffs: Iterable[int] = (),
    batch: int | None = None,
    seed: int = 0,
    urls: UrlSettings = False,
    repeats: bool = False,
    types: Mapping[str, float | str] | None = None,
    catalog: Entries | None = None,
    catalog_columns: Columns | None = None,
) -> Comparison:
    """What `streamrec evaluate` does. `types` is the table `[types]` of the settings.

    Served lists are scored too, unless the protocol has none. The result prints as its table.
    """
    served = protocol != "leave-one-out" if served is None else served
    flags = {"protocol": protocol, "start": start, "sample": sample, "served": served}
    method = Method.parse(flags | {"horizon": horizon, "ties": ties, "cutoffs": cutoffs}, "")
    batch = method.batch(batch)
    config = config_of(
        models, top=top, seed=seed, batch=batch, urls=urls, repeats=repeats, types=dict(types or {})
    )
    method.check_cutoffs(config.top)
    entries = None
    if catalog is not None:
        entries = catalog_of(catalog, config.urls, catalog_columns, "catalog_columns")
    return compare(dataset_of(data, columns, config.urls), config, method, catalog=entries)


def register(name: str, model: type[Model[Any]]) -> None:
    """Let `name` choose a model class of yours, in this process."""
    if name in _BUILT_IN or not name.replace("-", "_").isidentifier():
        raise InputError(f"{name!r} cannot name a model. Use a new word, such as 'my-model'.")
    MODELS[name] = import_path(model)
