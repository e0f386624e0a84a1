"""Settings for the HTTP API and the dashboard."""

from typing import Annotated

from pydantic import Field, SecretStr

from streamrec.options import Options, Strings


class WebOptions(Options):
    """The `[web]` table: who may call the HTTP API, and what its public route shows."""

    token: Annotated[SecretStr | None, Field(min_length=8)] = None
    """What callers must send, as a bearer token or as the password of basic authentication."""

    public: bool = False
    """Open /public/recommendations to anyone. It takes items, never users."""

    public_fields: Strings = ("title", "url", "image")
    """The catalog fields that the public route may show."""

    origins: Strings = ("*",)
    """The sites whose pages may call the public route."""

    cache_seconds: Annotated[int, Field(ge=0)] = 60
    """How long browsers and proxies may keep the public route's answers."""

    processes: Annotated[int, Field(ge=1, le=64)] = 1
    """How many processes serve HTTP. They share one copy of the model and the catalog."""


class HttpSettings(Options):
    """Whether and where HTTP is served, and to whom."""

    http: str | None = None
    """Serve lists, metrics and a dashboard at HOST:PORT. Beyond loopback it needs a token."""

    web: WebOptions = Field(default_factory=WebOptions)
