"""Reads web server logs in common and combined format, keeping only people's page views."""

import re

import polars as pl

from streamrec.datasets.dataset import Columns
from streamrec.datasets.formats.frames import FrameTable
from streamrec.datasets.formats.source import Source
from streamrec.datasets.names import snake_case
from streamrec.datasets.table import ROW_ERROR, ROW_NUMBER, Table
from streamrec.datasets.traffic import describe_skipped, skip_reason
from streamrec.urls import UrlOptions, site_of

_QUOTED = r'(?:[^"\\]|\\.)*'
# The header X-Forwarded-For: the client, then each proxy. The server may add its own peer.
_FORWARDED = r"[^\s,]+(?: ?, *[^\s,]+)+(?: [^\s,]+)?"
_IP = r"(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]+)"
# The agent needs no closing quote, because servers cut long lines short. nginx's stock
# format has X-Forwarded-For after it.
_LINE = (
    rf"^(?:(?P<host>[^\s,]+) )?(?P<addresses>{_FORWARDED}|\S+) \S+ (?P<login>\S+) "
    r"\[(?P<time>[^\]]+)\] "
    rf'"(?P<request>{_QUOTED})" (?P<status>[0-9]{{3}}) \S+'
    rf'(?: "(?P<referrer>{_QUOTED})" "(?P<agent>{_QUOTED})(?:" "(?P<forwarded>{_IP})[,"])?)?'
)
# Squid writes "unknown" for an address that it withholds.
_FIRST_ADDRESS = r'^"?(?:unknown ?, *)*([^\s,"]+)'
_WITH_PORT = r"^(?:([0-9.]+):[0-9]+|\[(.+)\](?::[0-9]+)?)$"
_HOST = r"(?i)^([a-z0-9.-]+\.[a-z]{2,})(?::[0-9]+)?$"
_REFERRER = r"(?i)^https?://(?:www\.)?(?P<site>[^/?#]+)(?P<path>[^?#]*)(?P<query>[^#]*)"


def is_access_log(source: Source) -> bool:
    return any(re.match(_LINE, line[:10_000]) for line in source.head[:5])


def read_access_log(source: Source, columns: Columns, urls: UrlOptions) -> Table:
    requests = pl.concat(_requests(*block) for block in source.blocks())
    pages = requests.filter(pl.col("reason").is_null()).drop("reason")
    with_query = urls.enabled or snake_case(columns.item or "") == "page_and_query"
    pages = _with_own_referrers(pages, urls.site, with_query)
    if urls.enabled:  # Cleaning decides about queries, and each virtual host is a site.
        origin = ("https://" + pl.col("host")).fill_null("")
        pages = pages.with_columns(page=origin + pl.col("page_and_query"))
    unused = ["host"] if pages["referrer"].count() or columns.referrer else ["host", "referrer"]
    table = FrameTable(source.name, "web server log", pages.drop(unused).lazy())
    table.unit, table.notes = "line", describe_skipped(requests["reason"])
    return table


def _requests(number: int, block: str) -> pl.DataFrame:
    line, request, url = pl.col("line"), pl.col("request"), pl.col("url")
    unreadable = "'" + line.str.head(80) + "' is not in common or combined log format"
    return (
        pl.scan_lines(block.encode(), row_index_name=ROW_NUMBER, row_index_offset=number)
        .filter(line.str.contains(r"\S"))
        .with_columns(line.str.extract_groups(_LINE).struct.unnest())
        .with_columns(url=request.str.extract(r"^GET (\S+)"), address=_client())
        .with_columns(method=pl.when(url.is_null() & request.is_not_null()).then(pl.lit("other")))
        .select(
            pl.col("address").alias("client"),
            url.str.replace(r"[?#].*", "").alias("page"),
            "time",
            pl.concat_str("address", "agent", separator=" ", ignore_nulls=True).alias("browser"),
            pl.col("login").replace("-", None),
            url.alias("page_and_query"),
            "referrer",
            pl.col("host").str.extract(_HOST).str.to_lowercase(),
            ROW_NUMBER,
            pl.when(pl.col("status").is_null()).then(unreadable).alias(ROW_ERROR),
            skip_reason(url, ["status", "method", "agent"]).alias("reason"),
        )
        .collect()
    )


def _client() -> pl.Expr:
    """The address that a request began at. Its port changes with each connection."""
    first = pl.col("addresses").str.extract(_FIRST_ADDRESS).str.replace(_WITH_PORT, "${1}${2}")
    return pl.coalesce("forwarded", first)


def _with_own_referrers(pages: pl.DataFrame, home: str | None, with_query: bool) -> pl.DataFrame:
    """Keep the referrers that are pages of this log, as paths like theirs.

    A log seldom says whose it is. Then it belongs to the host that refers from most of its pages.
    """
    parts = pages["referrer"].str.extract_groups(_REFERRER).struct.unnest()
    sites, paths = parts["site"].str.to_lowercase(), parts["path"].replace("", "/")
    logged = paths.is_in(pages["page"].drop_nulls().unique().implode())
    # Every site has a front page, so a referrer from one is no evidence.
    evidence = pl.DataFrame([sites, paths]).filter(logged & (paths != "/")).unique()
    likeliest = evidence["site"].mode().sort().first()
    own = pages["host"].str.strip_prefix("www.").fill_null(site_of(home or "") or likeliest or "")
    referrers = paths + parts["query"] if with_query else paths
    return pages.with_columns(referrer=pl.when(logged & (sites == own)).then(referrers))
