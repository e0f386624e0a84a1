"""Blend's options. Each may change between runs without losing what was learned."""

from typing import Annotated, Literal

from pydantic import Field

from streamrec.options import Options

# An amount of work that follows the stream, within the range that `budget` gives it.
Auto = Literal["auto"]


class BlendOptions(Options):
    """How much blend reads, keeps and trains."""

    sources: Annotated[int, Field(ge=1, le=16)] | Auto = "auto"
    """How many of the user's latest items have their rows read. Auto: 3 to 16."""

    depth: Annotated[int, Field(ge=1, le=256)] | Auto = "auto"
    """Edges read from a row: twice as many for the last item, a quarter from the fifth
    back. Auto: 20 to 64."""

    hops: Annotated[int, Field(ge=0, le=16)] | Auto = "auto"
    """How many of the last item's strongest neighbours have their rows read too. Auto: 0 to 6."""

    reach: Annotated[int, Field(ge=1, le=16)] | Auto = "auto"
    """How many earlier items each event is linked with. Auto: 2 to 8."""

    degree: Annotated[int, Field(ge=1, le=1024)] = 128
    """Edges in one item's row. Past it, a new edge replaces the weakest."""

    memory: Annotated[float, Field(ge=1, le=100_000)] = 300
    """Roughly how many of its latest visits an item's row remembers."""

    shortlist: Annotated[int, Field(ge=0, le=256)] | Auto = "auto"
    """The most candidates that the network reorders. 0 turns it off. Auto: 36 to 64."""

    taste: Annotated[int, Field(ge=0, le=256)] | Auto = "auto"
    """How many of the user's latest items make up their embedding. Auto: 16 to 32."""

    negatives: Annotated[int, Field(ge=0, le=15)] | Auto = "auto"
    """How many other items the embeddings compare each event's with. 0 stops their training.
    Auto: 4 to 15."""

    study: Annotated[float, Field(ge=0, le=1)] | Auto = "auto"
    """The share of events that train the mixture and the network; more while young.
    Auto: 1/24 to 1/4."""

    fields: bool = True
    """Also draw on the catalog's categories, brands and other short text fields."""

    content: bool = True
    """Also draw on what pages are about, if the catalog has their entities, text or HTML."""

    dictionary: str | None = None
    """A file of entities and their names, to find in pages' text. Without one, key phrases."""
