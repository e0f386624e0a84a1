"""Candidates by the catalog: pages about the same things as the latest, or items with its tags.

A page's row is read as probabilities, and each expert weights them another way. The mixture learns
which to believe, such as how much a page deserves that has had no interaction yet. Their evidence
lies in the half of a slot's `trends` that popularity leaves empty, so it needs no extra weights.
An item that is not a page has its siblings by `tags` in the place of a row.
"""

import math

import numpy as np

from streamrec.content.pages import (
    LISTABLE,
    NO_PAGE,
    Related,
    first_recent,
    last_page,
    page_of,
    weight_of,
)
from streamrec.jit import jitable
from streamrec.jit.intrinsics import prefetch
from streamrec.models.blend.parameters.graph import NEXT, Graph
from streamrec.models.blend.parameters.popularity import (
    HORIZON_COUNT,
    Popularity,
    prefetch_counts,
    recent_share,
)
from streamrec.models.blend.parameters.tags import SIBLINGS, Tags, bucket_of, has_tag, prefetch_tags
from streamrec.models.blend.ranking.candidates import (
    RELATED_DEPTHS,
    RESERVED,
    SIBLING_TAGS,
    Admission,
    Candidates,
    add_candidate,
    admits,
)
from streamrec.models.blend.simd import load8, store
from streamrec.state.arrays import F32, U32, Array
from streamrec.state.rows import read

# Three lanes for the last page's row and three for earlier ones': as it is, for rarely visited
# pages, and for common ones. Then the last page's again: for lately published pages, and for as
# long as few users have gone on from it.
_LAST, _EARLIER, _FRESH, _UNVISITED = (
    HORIZON_COUNT,
    HORIZON_COUNT + 3,
    HORIZON_COUNT + 6,
    HORIZON_COUNT + 7,
)
_PLAIN, _RARE, _COMMON = range(3)
# Interactions or visits that halve the lanes for pages that have few.
_FEW = 4.0
_LONGEST_HORIZON = 4
_ORDINARY_SHARE = 1e-3
_DAY = 86_400_000
_ZEROS = np.zeros(HORIZON_COUNT, np.float32)


@jitable
def add_related(
    candidates: Candidates,
    count: int,
    related: Related,
    graph: Graph,
    popularity: Popularity,
    history: U32,
) -> int:
    """Add the related pages to `count` slots. Returns how many are in use."""
    last = last_page(related, history)
    for back in range(min(last + 1, len(RELATED_DEPTHS))):
        source, site = history[last - back], related.site[history[last]]
        row = related.edges[source, : RELATED_DEPTHS[back] * (related.status[source] != NO_PAGE)]
        # Squares, since a row's weights fall off more slowly than its readers' interest.
        norm = 0.0
        for edge in row:
            norm += np.float64(weight_of(edge)) ** 2
        unvisited = _FEW / (_FEW + graph.totals[source, NEXT])
        for edge in row:
            page = page_of(edge)
            if related.status[page] == LISTABLE and related.site[page] == site:
                count = add_candidate(candidates, count, page)
                lanes = candidates.trends[candidates.slot_of[page]]
                probability = float(np.float64(weight_of(edge)) ** 2 / norm)
                if back == 0:
                    _add_evidence(lanes, _LAST, popularity, page, probability)
                    lanes[_UNVISITED] = probability * unvisited
                    lanes[_FRESH] = probability * _freshness(related, page)
                else:
                    _add_evidence(lanes, _EARLIER, popularity, page, probability / back)
    for item in history[first_recent(history) :]:
        for duplicate in read(related.near_duplicates, item)[0]:
            _clear(candidates, candidates.slot_of[duplicate])
    return count


@jitable
def prefetch_siblings(
    candidates: Candidates, tags: Tags, popularity: Popularity, own: Array, admission: Admission
) -> None:
    """Start fetching what `add_siblings` will read."""
    for tag in own[:SIBLING_TAGS]:
        for item in tags.siblings[bucket_of(tag)][: SIBLINGS * (tag != 0)]:
            prefetch_tags(tags, item)
            admitted = item * admits(admission, item)
            prefetch_counts(popularity, admitted)
            prefetch(candidates.slot_of, admitted // 2)


@jitable
def add_siblings(
    candidates: Candidates,
    count: int,
    tags: Tags,
    graph: Graph,
    popularity: Popularity,
    last: int,
    own: Array,
    admission: Admission,
) -> int:
    """Add the items that share one of the last item's `own` tags. Returns the slots in use."""
    tag_count = 0
    while tag_count < SIBLING_TAGS and own[tag_count]:
        tag_count += 1
    unvisited = _FEW / (_FEW + graph.totals[last, NEXT])
    for tag in own[:tag_count]:
        siblings, size = tags.siblings[bucket_of(tag)], 1
        for item in siblings:
            size += has_tag(tags, item, tag)
        for item in siblings:
            if item != last and admits(admission, item) and has_tag(tags, item, tag):
                count = add_candidate(candidates, count, item)
                lanes = candidates.trends[candidates.slot_of[item]]
                _add_evidence(lanes, _LAST, popularity, item, 1 / (size * tag_count))
                lanes[_UNVISITED] += unvisited / (size * tag_count)
    return count


@jitable
def reset_related(candidates: Candidates) -> None:
    """Clear the content half of the reserved slots. Their popularity half stays."""
    for slot in range(RESERVED):
        _clear(candidates, slot)


@jitable
def _add_evidence(
    lanes: F32, first: int, popularity: Popularity, page: int, probability: float
) -> None:
    lanes[first + _PLAIN] += probability
    lanes[first + _RARE] += probability * _FEW / (_FEW + popularity.counts[page, _LONGEST_HORIZON])
    lanes[first + _COMMON] += probability * math.sqrt(
        recent_share(popularity, page) / _ORDINARY_SHARE
    )


@jitable
def _freshness(related: Related, page: int) -> float:
    """Age is measured from the newest page, because ranking does not know the time."""
    days = max(related.latest[0] - related.published[page], 0) / _DAY
    return float((related.published[page] != 0) / (1 + days))


@jitable
def _clear(candidates: Candidates, slot: int) -> None:
    store(candidates.trends, 2 * slot + 1, load8(_ZEROS, 0))
