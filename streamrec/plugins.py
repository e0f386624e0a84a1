"""Functions of the user's own, named in the settings as `module:function`."""

import pkgutil
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator

from streamrec.errors import InputError


def _well_formed(path: str) -> str:
    module, _, name = path.partition(":")
    if not all(word.isidentifier() for word in f"{module}.{name}".split(".")):
        raise ValueError("write it as module:function")
    return path


ImportPath = Annotated[str, AfterValidator(_well_formed)]


def load_plugin(setting: str, path: str) -> Callable[..., Any]:
    try:
        found: Callable[..., Any] = pkgutil.resolve_name(path)
    except Exception as error:
        cause = f"{setting}: cannot import {path} ({type(error).__name__}: {error})"
        if isinstance(error, ModuleNotFoundError):
            cause += ". That module must be installed, on PYTHONPATH, or beside the config file."
        raise InputError(cause) from error
    if not callable(found):
        raise InputError(f"{setting}: {path} is not a function")
    return found
