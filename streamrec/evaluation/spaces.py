"""Search spaces: the values of a model's options that `tune` tries."""

from typing import Any, NamedTuple

from streamrec.errors import InputError
from streamrec.models.registry import ModelSpec, options_in


class Range(NamedTuple):
    """A range of values to search: of whole numbers if both ends are whole."""

    low: float
    high: float

    @property
    def logarithmic(self) -> bool:
        return self.low > 0 and self.high >= 10 * self.low


Space = dict[str, Range | list[str]]

_FACTORS = "factors=16,32,64 rate=0.005..0.5 regularisation=0.0001..0.3 iterations=1..16"
_WALKS = "alpha=0.5..1.8 recent=1,2,3,5,10,all visitors=30,100,300,1000,all"
# In the notation of --search.
_SPACES = {
    "blend": "sources=2..16 depth=16..256 hops=0..8 reach=1..8 memory=30..10000 taste=0..64",
    "sequence": "effort=4..32",
    "igsi": "sources=1..8 steps=1..4 gamma=0.3..0.95",
    "pigeon": "order=1,2 topical=true,false weights=similarity,equal,pooled neighbours=30..500 "
    "candidates=1..10 penalty=0.05..1.0",
    "content": "entities=16..256 neighbours=32..256 sources=1..8 fade=0.05..1.0",
    "session-knn": "neighbours=50..500 visitors=50..1000 trail=0.3..8.0 memory=1000..1000000 "
    "distance=0.5..20.0 backward=0.0..1.0",
    "item-knn": "neighbours=20..300 span=1,2,3,5,10,20,50 recent=1,2,3,5,10,all",
    "markov": "fade=0.00001..0.1",
    "p3alpha": _WALKS,
    "rp3beta": f"{_WALKS} beta=0.0..0.8",
    "bpr": "factors=32,64 rate=0.02..0.3 regularisation=0.0001..0.01 iterations=8..32 "
    "user_regularisation=0.01..0.5",
    "isgd": _FACTORS,
    "raisgd": f"{_FACTORS} negatives=1..10",
    "trending": "hours=0.1..10000.0",
}
_BY_FORGETTING = {
    "lnd": "alpha=0.95..0.999 beta=0.0..1.0 tau=0.0..1.0 x=5..100 fade=last,sources",
    "window": "days=0.05..400.0",
    "decay": "days=0.05..400.0 alpha=0.5..0.99",
    "queue": "alpha=0.5..0.99 x=1..20",
}


def default_space(spec: ModelSpec) -> Space:
    """A model's default search space, without the options that its label fixes."""
    forgetting = spec.options.model_dump().get("forgetting", "")
    texts = f"{_SPACES.get(spec.name, '')} {_BY_FORGETTING.get(forgetting, '')}".split()
    fixed = options_in(spec.label)
    space = {name: one for name, one in parse_space(texts).items() if name not in fixed}
    if not space:
        raise InputError(
            f"{spec.label} leaves nothing to search. "
            "Name what to try with --search OPTION=LOW..HIGH or --grid OPTION=A,B,C."
        )
    return space


def parse_space(texts: list[str]) -> Space:
    """A space from texts of the forms `option=low..high` and `option=a,b,c`.

    >>> parse_space(["steps=1..4", "order=1,2"])
    {'steps': Range(low=1, high=4), 'order': ['1', '2']}
    """
    space: Space = {}
    for text in texts:
        name, _, values = (part.strip() for part in text.partition("="))
        if not name or not values:
            raise InputError(f"write {text!r} as OPTION=LOW..HIGH or OPTION=A,B,C")
        if name in space:
            raise InputError(f"{name} is given twice. Put all its values in one place.")
        listed = list(dict.fromkeys(value.strip() for value in values.split(",")))
        space[name] = _range(text, values) if ".." in values else listed
    return space


def _range(text: str, values: str) -> Range:
    try:
        low, high = (int(end) if end.isdigit() else float(end) for end in values.split(".."))
    except ValueError:
        raise InputError(f"{text}: a range is two numbers, as in 1..8 or 0.1..0.9") from None
    if not low < high:
        raise InputError(f"{text}: put the lower end first")
    return Range(low, high)


def with_fractions(spec: ModelSpec, space: Space) -> Space:
    """The space with ranges such as `0..1` made continuous, for options that take fractions."""
    space = dict(space)
    for name, values in space.items():
        if isinstance(values, Range):
            parsed = varied(spec, {name: values.low}).options.model_dump()[name]
            space[name] = Range(*map(float, values)) if isinstance(parsed, float) else values
    return space


def varied(spec: ModelSpec, values: dict[str, Any]) -> ModelSpec:
    """The same model with some options replaced."""
    pairs = (f"{name}={value}" for name, value in (options_in(spec.label) | values).items())
    return ModelSpec.parse(f"{spec.name}:{','.join(pairs)}")
