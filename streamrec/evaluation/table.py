"""Formats a comparison's summary as tables, for the terminal and the report alike."""

import textwrap
from collections.abc import Callable
from typing import NamedTuple

from streamrec.datasets.dataset import TypeCount
from streamrec.datasets.event_types import shown_types
from streamrec.evaluation.findings import Summary, caption, has_ties, notes
from streamrec.evaluation.result import CRITICAL_VALUE
from streamrec.evaluation.segments import BREAK_MINUTES, FEW
from streamrec.wording import aligned

_NOTE_WIDTH = 100


class Column(NamedTuple):
    """A column of the results table. `cell` formats it from one model's summary."""

    title: str
    meaning: str
    cell: Callable[[Summary], str]


def _rate(measures: Summary | None, name: str) -> str:
    if not measures or not measures["evaluated"] or measures[name] is None:
        return "-"
    return f"{measures[name]:.4f}"


def _horizon_rate(result: Summary, name: str) -> str:
    return _rate(result["horizon"], name) if result["horizon"]["followed"] else "-"


def _significance(result: Summary) -> str:
    if not (test := result["mcnemar"]):
        return "-"
    if abs(test["statistic"]) <= CRITICAL_VALUE:
        return "no clear difference"
    return "better" if test["statistic"] > 0 else "worse"


def _p_value(result: Summary) -> str:
    if not (test := result["mcnemar"]):
        return "-"
    return "<0.0001" if test["p_value"] < 0.0001 else f"{test['p_value']:.4f}"


def _windows(result: Summary) -> str:
    if not (test := result["mcnemar"]):
        return "-"
    return f"{test['windows_better']} / {test['windows_worse']} of {len(test['window_statistics'])}"


def _segment(name: str, events: str) -> Column:
    return Column(
        name.replace("_", " "),
        f"The hit rate on {events}.",
        lambda one: _rate(one["segments"][name], "hit_rate"),
    )


def _at_cutoff(title: str, name: str, cutoff: int) -> Column:
    return Column(
        f"{title}@{cutoff}",
        f"The {title} of each list's first {cutoff} items.",
        lambda one: _rate(one["cutoffs"][str(cutoff)], name),
    )


HIT_RATE = Column(
    "hit rate",
    "How often the item that came was in a list made just before it.",
    lambda one: _rate(one, "hit_rate"),
)
WEIGHTED = Column(
    "weighted",
    "The hit rate with each event counting by the weight of its type.",
    lambda one: _rate(one, "weighted_hit_rate"),
)
TIES = [
    _segment("tied", "events with the timestamp of the user's previous one"),
    _segment("untied", "the others, such as the first item of a basket"),
]
SEGMENTS = [
    _segment("after_break", f"events {BREAK_MINUTES} minutes or more after the user's last"),
    _segment("short_history", f"events of users with fewer than {FEW} earlier interactions"),
    _segment("rare_item", f"items with fewer than {FEW} earlier interactions"),
]
SERVED = Column(
    "served",
    "How often the item was in the list published after the user's previous event.",
    lambda one: _rate(one["served"], "hit_rate"),
)
QUALITY = [
    Column("DCG", "A hit counts 1 / log2(rank + 1).", lambda one: _rate(one, "dcg")),
    Column("MRR", "A hit counts 1 / rank.", lambda one: _rate(one, "mrr")),
    Column(
        "diversity",
        "The mean cosine distance between a list's items, as sets of users.",
        lambda one: _rate(one, "diversity"),
    ),
    Column(
        "coverage",
        "The share of all items that were ever listed.",
        lambda one: _rate(one, "coverage"),
    ),
]
HORIZON_COLUMNS = [
    Column(
        "precision",
        "The share of a served list that its user went on to, within the horizon.",
        lambda one: _horizon_rate(one, "precision"),
    ),
    Column(
        "recall",
        "The share of their items within the horizon that the list held.",
        lambda one: _horizon_rate(one, "recall"),
    ),
    Column(
        "list coverage",
        "The share of served lists in which the model had something of its own to offer.",
        lambda one: _rate(one["horizon"], "coverage"),
    ),
]
COST = [
    Column("edges", "Entries in the model's graph at the end.", lambda one: f"{one['edges']:,}"),
    Column("MB", "The model's size in a checkpoint.", lambda one: f"{one['bytes'] / 1e6:,.2f}"),
    Column("update µs", "Time to learn an event.", lambda one: f"{one['update_us']:,.1f}"),
    Column("rank µs", "Time to make a list.", lambda one: f"{one['rank_us']:,.1f}"),
]
SIGNIFICANCE = [
    Column("against the first", "McNemar's test of the hits, at the 1% level.", _significance),
    Column("p", "The chance of so large a difference between equally good models.", _p_value),
    Column("windows better / worse", "The same test in each window of 5,000 events.", _windows),
]


def groups(summary: Summary) -> list[list[Column]]:
    """The columns that apply to this run, in one group for each table."""
    served = summary["options"]["served"]
    quality = [
        HIT_RATE,
        *([WEIGHTED] if _weights_matter(summary) else []),
        *(TIES if has_ties(summary) else []),
        *([SERVED] if served else []),
        *QUALITY,
    ]
    cutoffs = [
        _at_cutoff(title, name, cutoff)
        for title, name in [("hit rate", "hit_rate"), ("DCG", "dcg")]
        for cutoff in summary["options"]["cutoffs"]
    ]
    ahead = HORIZON_COLUMNS if served else []
    significance = SIGNIFICANCE if len(summary["results"]) > 1 else []
    return list(filter(None, [quality, cutoffs, SEGMENTS, ahead, COST, significance]))


def _weights_matter(summary: Summary) -> bool:
    return any(one["weighted_hit_rate"] != one["hit_rate"] for one in summary["results"])


def segment_shares(summary: Summary) -> list[str]:
    """The last row of the table of `SEGMENTS`: how much of the scored events each has."""
    first = summary["results"][0]
    counts = (first["segments"][one.title.replace(" ", "_")]["evaluated"] for one in SEGMENTS)
    return [f"{count / max(first['evaluated'], 1):.1%}" for count in counts]


def type_rows(summary: Summary) -> list[list[str]]:
    """Each event type with its count and meaning."""
    counts = shown_types([TypeCount(**one) for one in summary["types"]])
    return [[one.type, f"{one.events:,}", one.meaning] for one in counts]


def as_text(summary: Summary) -> str:
    """The summary for a terminal: one table under another, and then the notes."""
    tables = []
    for columns in groups(summary):
        results = summary["results"][1:] if columns is SIGNIFICANCE else summary["results"]
        rows = [[one["model"], *(column.cell(one) for column in columns)] for one in results]
        if columns is SEGMENTS:
            rows.append(["(share of events)", *segment_shares(summary)])
        tables.append(aligned([["model", *(column.title for column in columns)], *rows]))
    if summary["types"]:
        tables.append(aligned([["type", "events", "meaning"], *type_rows(summary)]))
    sentences = [*caption(summary), *notes(summary)]
    wrapped = (
        textwrap.fill(one, _NOTE_WIDTH, break_long_words=False, break_on_hyphens=False)
        for one in sentences
    )
    return "\n\n".join([*tables, "\n".join(wrapped)])
