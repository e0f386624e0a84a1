"""Ranks the pages that are related to the user's latest ones, and filters them."""

from typing import NamedTuple

import numpy as np

from streamrec.content.pages import (
    FILTERED,
    LISTABLE,
    NO_PAGE,
    Related,
    first_recent,
    last_page,
    page_of,
    weight_of,
)
from streamrec.jit import jitable, kernel
from streamrec.models import trend
from streamrec.models.content import ctr_filter
from streamrec.models.content.ctr_filter import CtrFilter, has_low_ctr
from streamrec.models.contract import Events, ItemFilter, Queries, RankedLists, allows, history_of
from streamrec.models.selection import Board, add, mark, select
from streamrec.models.trend import Trend
from streamrec.state.arrays import F32, NULL_NUMBER, U32
from streamrec.state.rows import read

# The least score, since a `Board` takes zero to mean that a page is no candidate.
_MIN_SCORE = 1e-30


class Ranker(NamedTuple):
    """The model's state and options, as its kernels take them."""

    related: Related
    ctr: CtrFilter
    trend: Trend
    board: Board
    sources: int
    fade: float
    fill: bool


@kernel
def rank(
    ranker: Ranker, queries: Queries, which: U32, item_filter: ItemFilter, lists: RankedLists
) -> None:
    related = ranker.related
    for query in which:
        history = history_of(queries, query)[0]
        last = last_page(related, history)
        anchor = history[last] if last >= 0 else NULL_NUMBER
        count = _gather(ranker, history[: last + 1], anchor)
        _mark_near_duplicates(related, ranker.board.score, history, False)
        select(ranker.board, count, history, item_filter, lists, query)
        if ranker.fill and lists.size[query] < lists.items.shape[1]:
            _fill(ranker, history, anchor, item_filter, lists, query)


@kernel
def choose_shown(
    ranker: Ranker, events: Events, which: U32, item_filter: ItemFilter, chosen: U32
) -> int:
    """Write to `chosen` the events whose lists count as impressions. Returns how many.

    An event counts if its item could have been listed, and the site reports no impressions.
    """
    count, ctr = 0, ranker.ctr
    counts_own = ctr.min_ctr > 0 and not ctr.reported_ttl[0] and ranker.related.pages[0] > 0
    for event in which:
        ctr.listed[event] = NULL_NUMBER
        chosen[count] = event
        count += counts_own and (item_filter.repeats or not events.repeat[event])
    return count


@kernel
def record_shown(ranker: Ranker, which: U32, lists: RankedLists) -> None:
    for event in which:
        ctr_filter.record_list(ranker.ctr, lists, event)


@kernel
def learn(ranker: Ranker, events: Events, which: U32) -> None:
    for event in which:
        if not events.repeat[event]:  # A user counts once for an item, however busy they are.
            trend.record(ranker.trend, events.item[event], events.weight[event])
        ctr_filter.count(ranker.ctr, events, event, _end(ranker))


@jitable
def _gather(ranker: Ranker, history: U32, anchor: int) -> int:
    related, count, share = ranker.related, 0, 1.0
    for source in history[::-1][: ranker.sources]:
        if related.status[source] != NO_PAGE:
            for edge in related.edges[source]:
                page = page_of(edge)
                if related.status[page] == LISTABLE and _is_allowed(ranker, page, anchor):
                    amount = np.float32(max(share * weight_of(edge), _MIN_SCORE))
                    count = add(ranker.board, count, page, amount)
        share *= ranker.fade
    return count


@jitable
def _is_allowed(ranker: Ranker, item: int, anchor: int) -> bool:
    """Whether an item passes the filters. After a page, it must be a page of the same site."""
    status, site = ranker.related.status[item], ranker.related.site
    if anchor != NULL_NUMBER and (status == NO_PAGE or site[item] != site[anchor]):
        return False
    return status != FILTERED and not has_low_ctr(ranker.ctr, item)


@jitable
def _fill(
    ranker: Ranker,
    history: U32,
    anchor: int,
    item_filter: ItemFilter,
    lists: RankedLists,
    query: int,
) -> None:
    """Fill a short list at score 0, with trending items and then with the latest known."""
    items, size, taken = lists.items[query], lists.size[query], ranker.board.score
    top_items, end = ranker.trend.top_items, _end(ranker)
    seen = history[:0] if item_filter.repeats else history
    mark(taken, seen, True)
    mark(taken, items[:size], True)
    _mark_near_duplicates(ranker.related, taken, history, True)
    for nth in range(len(top_items) + end):
        item = top_items[nth] if nth < len(top_items) else len(top_items) + end - 1 - nth
        is_known = ranker.trend.counts[item] > 0 or ranker.related.status[item] != NO_PAGE
        if (
            is_known
            and not taken[item]
            and allows(item_filter, query, item)
            and _is_allowed(ranker, item, anchor)
        ):
            items[size], lists.scores[query, size], taken[item] = item, 0, 1
            size += 1
            if size == len(items):
                break
    mark(taken, seen, False)
    mark(taken, items[:size], False)
    _mark_near_duplicates(ranker.related, taken, history, False)
    lists.size[query] = size


@jitable
def _end(ranker: Ranker) -> int:
    return int(max(ranker.trend.items[0], ranker.related.end[0]))


@jitable
def _mark_near_duplicates(related: Related, marks: F32, history: U32, value: bool) -> None:
    for item in history[first_recent(history) :]:
        mark(marks, read(related.near_duplicates, item)[0], value)
