"""Settings for the HTTP API and the dashboard."""

import re
from contextlib import suppress
from typing import Annotated

from ada_url import URL
from pydantic import Field, SecretStr, field_validator

from streamrec.options import Options, Strings

_ORIGINS_ADVICE = "List each site on its own, such as 'https://example.com', or give '*' for all."


class WebOptions(Options):
    """The `[web]` table: who may call the HTTP API, and what its public route shows."""

    token: Annotated[SecretStr | None, Field(min_length=8)] = None
    """What callers must send, as a bearer token or as the password of basic authentication."""

    public: bool = False
    """Open /public/recommendations to anyone. It takes items, never users."""

    public_fields: Strings = ("title", "url", "image")
    """The catalog fields that the public route may show."""

    origins: Strings = ("*",)
    """The sites whose pages may call the public route, such as https://example.com."""

    cache_seconds: Annotated[int, Field(ge=0)] = 60
    """How long browsers and proxies may keep the public route's answers."""

    advertise: Annotated[str | None, Field(pattern=r"^https?://[^/?#@\s]+/?$")] = None
    """The URL at which other shards reach this instance, if not its own address and port."""

    processes: Annotated[int, Field(ge=1, le=64)] = 1
    """How many processes serve HTTP. They share one copy of the model and the catalog."""

    @field_validator("token", mode="before")
    @classmethod
    def _stripped(cls, token: object) -> object:
        """Drop the line break of a secret that came from a file, since no header could match it."""
        return token.strip() if isinstance(token, str) else token

    @field_validator("origins")
    @classmethod
    def _can_match(cls, origins: tuple[str, ...]) -> tuple[str, ...]:
        """Refuse an origin that is not spelled as browsers send it, since it would never match."""
        for origin in origins:
            if origin not in ("*", "null") and origin != (sent := _as_sent(origin)):
                advice = f"Write {sent!r}." if sent else _ORIGINS_ADVICE
                raise ValueError(f"no browser sends the origin {origin!r}. {advice}")
        return origins


class HttpSettings(Options):
    """Whether and where HTTP is served, and to whom."""

    http: str | None = None
    """Serve lists, metrics and a dashboard at HOST:PORT. Beyond loopback it needs a token."""

    web: WebOptions = Field(default_factory=WebOptions)


def _as_sent(address: str) -> str | None:
    """The `Origin` header of a page at this address, if there can be such a page."""
    with suppress(ValueError):
        url = URL(address if "://" in address else f"https://{address}")
        if re.fullmatch(r"[\w.:\[\]-]+", url.host) and address.count("://") <= 1:
            return f"{url.protocol}//{url.host}"
    return None
