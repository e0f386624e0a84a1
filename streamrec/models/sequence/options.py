"""The options of `sequence`. Each may change between runs without losing what was learned."""

from typing import Annotated

from pydantic import Field

from streamrec.models.blend.options import BlendOptions


class SequenceOptions(BlendOptions):
    """Blend's options, and how much the attention network trains."""

    effort: Annotated[float, Field(ge=0, le=64)] = 8
    """How many past events the network trains on for each new one. 0 stops its training."""
