"""The base class of all settings and model options, with one-sentence validation errors."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from streamrec.errors import InputError

# Lets text stand for a list: one value, or several joined by semicolons, as in a variable.
Several = BeforeValidator(lambda value: value.split(";") if isinstance(value, str) else value)
Strings = Annotated[tuple[str, ...], Several]


class Options(BaseModel):
    """A frozen, typed set of options that refuses unknown names.

    Each field's docstring is its help text and its entry in the manual.
    """

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str) -> Self:
        """Validate `values`. Raises `InputError`, whose message begins with `where`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            # Values stay out of the message: one may be a password.
            problem = error.errors()[0]
            field = ".".join(_path_to(problem["loc"], values))
            cause = problem["msg"].removeprefix("Value error, ")
            raise InputError(": ".join(filter(None, [where, field, cause]))) from None

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown(cls, values: Any) -> Any:
        if isinstance(values, Mapping):
            for name in values:
                if name not in cls.model_fields:
                    raise ValueError(unknown("option", name, cls.model_fields))
        return values


def unknown(kind: str, name: str, valid: Iterable[str]) -> str:
    """The error message for an unknown name, with what was probably meant.

    >>> unknown("model", "blnd", ["blend", "igsi"])
    "unknown model 'blnd'. Did you mean 'blend'?"
    """
    choices = list(valid)
    near = difflib.get_close_matches(name, choices, n=1)
    advice = f"Did you mean {near[0]!r}?" if near else f"Choose from: {', '.join(choices)}."
    return f"unknown {kind} {name!r}. {advice}"


def _path_to(location: Iterable[int | str], values: Any) -> Iterator[str]:
    """The keys in an error's location, without list positions and pydantic's labels for unions."""
    for key in location:
        if isinstance(values, Mapping) and key in values:
            values = values[key]
            yield str(key)
        elif str(key).isidentifier():  # Such as a field that is missing.
            yield str(key)
