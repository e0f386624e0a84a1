"""Separates people's page views from bots, assets and errors in a web server's requests."""

from collections.abc import Collection

import polars as pl

from streamrec.wording import tallied

# What pages are made of, and what they offer for download.
PAGE_PARTS = (
    "css|m?js|map|webmanifest|wasm|png|jpe?g|gif|ico|svg|webp|avif|bmp|xbm|woff2?|ttf|otf|eot"
)
_FILES = (
    "json|xml|xsl|rss|atom|txt|tiff?|mp[34]|m4[asv]|m3u8|webm|ogg|wav|mov|avi|swf"
    "|pdf|zip|t?gz|bz2|xz|tar|jar|exe|dmg|deb|rpm|gem|iso|apk"
)
_BOT = (
    r"(?i)bot|crawl|spider|slurp|scrap|archiver|feed|rss|fetch|preview|monitor|validator"
    r"|headless|lighthouse|externalhit|https?://|\w@\w"  # A contact address declares a robot.
    r"|^(curl|wget|python|java|ruby|php|perl|libwww|go-http|apache-http|axios|chef|kube-probe)"
)
_PHONE_NAMED_LIKE_A_BOT = "(?i)cubot"


def ends_in(url: pl.Expr, extensions: str) -> pl.Expr:
    """Whether a URL's path has one of the extensions. A host such as example.zip has none."""
    return url.str.replace("^https?://[^/?#]*", "").str.contains(
        rf"(?i)^[^?#]*\.({extensions})([?#]|$)"
    )


def skip_reason(url: pl.Expr, columns: Collection[str]) -> pl.Expr:
    """Why a request is no page view, or null. It uses `status`, `method` and `agent` if present."""
    status, method, agent = (
        pl.col(name).cast(pl.String) if name in columns else pl.lit(None, pl.String)
        for name in ("status", "method", "agent")
    )
    return (
        pl.when(status.str.contains("^([145]..|3.[^4])$"))  # 304 is a page shown from a cache.
        .then(pl.lit("errors and redirects"))
        .when(~method.str.to_uppercase().is_in(["GET", ""]))
        .then(pl.lit("methods other than GET"))
        .when(ends_in(url, f"{PAGE_PARTS}|{_FILES}"))
        .then(pl.lit("assets"))
        .when(agent.str.replace_all(_PHONE_NAMED_LIKE_A_BOT, "").str.contains(_BOT))
        .then(pl.lit("bots"))
    )


def describe_skipped(reasons: pl.Series) -> list[str]:
    """A note that counts each reason, if there are any."""
    counts = dict(reasons.drop_nulls().value_counts().rows())
    return [f"left out: {tallied(counts)}"] if counts else []
