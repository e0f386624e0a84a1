"""Tokens for SASL/OAUTHBEARER from a function of the user's own."""

import time
from typing import Any

import structlog

from streamrec import clock
from streamrec.errors import InputError
from streamrec.plugins import load_plugin

log = structlog.get_logger()

# Clients are made in bursts, and each asks.
_REUSE_SECONDS = 1.0
# No client can be made with an expired token. So one that could not be renewed is said to last this
# much longer, and the broker refuses it: an outage, which is waited out.
_RETRY_SECONDS = 10.0


class Tokens:
    """librdkafka's token callback. Making one gets a first token, so a broken one fails at once."""

    def __init__(self, path: str, config: str | None) -> None:
        self._path, self._callback = path, load_plugin("oauth_callback", path)
        self._latest, self._called_at = self._call(config), time.monotonic()

    def __call__(self, config: str | None) -> tuple[Any, ...]:
        """librdkafka calls this from its own threads, well before the token expires."""
        if time.monotonic() > self._called_at + _REUSE_SECONDS:
            try:
                self._latest, self._called_at = self._call(config), time.monotonic()
            except InputError as error:
                # The old one may still be good, and we are asked again as it runs out.
                log.warning("could not renew the OAuth token", cause=str(error))
                token, expiry, *rest = self._latest
                self._latest = token, max(expiry, clock.now_ms() / 1000 + _RETRY_SECONDS), *rest
        return self._latest

    def _call(self, config: str | None) -> tuple[Any, ...]:
        try:
            answer = self._callback(config)
        except Exception as error:
            # Its message could hold a credential.
            raise InputError(f"oauth_callback {self._path} raised {type(error).__name__}") from None
        match answer:
            case (str() as token, int() | float() as expiry, *rest) if len(rest) <= 2:
                if clock.now_ms() / 1000 < expiry < 1e11:
                    return token, float(expiry), *rest
        raise InputError(
            f"oauth_callback {self._path} must return a token and the time when it will expire, "
            "in epoch seconds"
        )
