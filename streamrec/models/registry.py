"""The model registry: finds a model's class from the text that `--model` takes.

That text is `NAME[:option=value,...]` or `package.module:Class[:option=value,...]`. A name is
built in, given to `streamrec.register`, or an installed package's entry point, in that order.
"""

import inspect
import sys
from dataclasses import dataclass
from importlib.metadata import EntryPoints, entry_points
from typing import Any, Self

from streamrec.errors import InputError
from streamrec.models.contract import Model
from streamrec.options import Options, unknown
from streamrec.plugins import import_object, is_import_path

# Imported when chosen, so that no model slows another's start.
MODELS = {
    "blend": "streamrec.models.blend:Blend",
    "sequence": "streamrec.models.sequence:Sequence",
    "igsi": "streamrec.models.igsi:Igsi",
    "pigeon": "streamrec.models.pigeon:Pigeon",
    "content": "streamrec.models.content:Content",
    "session-knn": "streamrec.models.baselines.session_knn:SessionKnn",
    "item-knn": "streamrec.models.baselines.item_knn:ItemKnn",
    "markov": "streamrec.models.baselines.markov:Markov",
    "p3alpha": "streamrec.models.baselines.three_steps:P3Alpha",
    "rp3beta": "streamrec.models.baselines.three_steps:Rp3Beta",
    "bpr": "streamrec.models.baselines.bpr:Bpr",
    "isgd": "streamrec.models.baselines.isgd:Isgd",
    "raisgd": "streamrec.models.baselines.isgd:Raisgd",
    "trending": "streamrec.models.baselines.popularity:Trending",
    "popular": "streamrec.models.baselines.popularity:Popular",
}
DEFAULT_MODEL = "blend"
ENTRY_POINT_GROUP = "streamrec.models"


@dataclass(frozen=True)
class ModelSpec:
    """A model with its options.

    >>> spec = ModelSpec.parse("streamrec.models.baselines.markov:Markov:fade=0.1")
    >>> spec.name, spec.options.fade
    ('streamrec.models.baselines.markov:Markov', 0.1)
    """

    label: str  # the text as given, which names it in all output
    name: str  # a name or an import path, which matches it to a checkpoint's model
    options: Options

    @classmethod
    def parse(cls, text: str) -> Self:
        """From text that the user gave. It may import any module."""
        name, _ = _split(text)
        return cls(
            text, name, model_type(name).options_type.parse(options_in(text), f"model {name}")
        )

    @classmethod
    def from_checkpoint(cls, label: str) -> Self:
        """From a checkpoint's label. A file must not choose what code runs, so an import path
        counts only if it is registered or an entry point's, or if its module is imported already.
        """
        name, _ = _split(label)
        if is_import_path(name) and not (_is_imported(name) or _is_advertised(name)):
            raise InputError(
                f"a checkpoint may not import {name} by itself. If you trust that code, name it "
                f"with --model too, or in Python first import {name.partition(':')[0]}."
            )
        return cls.parse(label)


def model_names() -> list[str]:
    """The built-in and registered names, and then those of entry points. It imports no model."""
    return list(dict.fromkeys([*MODELS, *sorted(entry_points(group=ENTRY_POINT_GROUP).names)]))


def names_a_class(text: str) -> bool:
    """Whether a model's text begins with an import path, and not with a name."""
    return is_import_path(_split(text)[0])


def options_in(text: str) -> dict[str, str]:
    """The options that a model's text sets, unparsed.

    >>> options_in("shop.models:Latest:days=3,fill=false")
    {'days': '3', 'fill': 'false'}
    """
    name, rest = _split(text)
    values: dict[str, str] = {}
    for pair in filter(None, rest.split(",")):
        option, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"model {name}: write {pair!r} as option=value")
        if option in values:
            raise InputError(f"model {name}: {option} is given twice")
        values[option] = value
    return values


def model_type(name: str) -> type[Model[Any]]:
    """Import the class that a name or an import path stands for, and check that it is a model."""
    path = _path_of(name)
    found = import_object("model" if path == name else f"model {name}", path)
    if not (isinstance(found, type) and issubclass(found, Model)):
        raise InputError(f"model {name}: it is not a subclass of streamrec.models.contract.Model")
    if missing := sorted(found.__abstractmethods__):
        raise InputError(f"model {name}: the class must define {' and '.join(missing)}")
    options_type = getattr(found, "options_type", None)
    if not (isinstance(options_type, type) and issubclass(options_type, Options)):
        raise InputError(
            f"model {name}: set the class's options_type to streamrec.options.Options, "
            "or to a subclass of it"
        )
    return found


def import_path(model: type[Model[Any]]) -> str:
    """The path by which other processes find a model's class."""
    if not (isinstance(model, type) and issubclass(model, Model)):
        raise InputError("a model is a subclass of streamrec.models.contract.Model")
    if "<locals>" in model.__qualname__:
        raise InputError(f"define {model.__name__} at the top level, where it can be imported")
    return f"{model.__module__}:{model.__qualname__}"


def _split(text: str) -> tuple[str, str]:
    """The name or import path, and the text of the options."""
    first, _, rest = (part.strip() for part in text.partition(":"))
    second, _, options = (part.strip() for part in rest.partition(":"))
    path = f"{first}:{second}"
    # In `igsi:walks`, a known name is followed by an option that lacks its value.
    if not is_import_path(path) or (second.islower() and first in model_names()):
        return first, rest
    return path, options


def _path_of(name: str) -> str:
    if is_import_path(name):
        return name
    if name in MODELS:
        return MODELS[name]
    paths = sorted(_paths_of(entry_points(group=ENTRY_POINT_GROUP, name=name)))
    if len(paths) > 1:
        raise InputError(
            f"model {name}: several installed packages use this name. "
            f"Choose by import path: {' or '.join(paths)}"
        )
    if not paths:
        advice = "A class of your own is written as package.module:Class."
        raise InputError(f"{unknown('model', name, model_names())} {advice}")
    return paths[0]


def _paths_of(found: EntryPoints) -> set[str]:
    return {one.value.partition("[")[0].replace(" ", "") for one in found}  # Without extras.


def _is_advertised(path: str) -> bool:
    return path in MODELS.values() or path in _paths_of(entry_points(group=ENTRY_POINT_GROUP))


def _is_imported(path: str) -> bool:
    """Looks without running code, since a module's `__getattr__` may import others."""
    module, _, qualified_name = path.partition(":")
    found = sys.modules.get(module)
    for attribute in qualified_name.split("."):
        found = None if found is None else inspect.getattr_static(found, attribute, None)
    return found is not None
