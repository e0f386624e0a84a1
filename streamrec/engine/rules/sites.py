"""The site of each item, when items are URLs. No list or learned transition spans two sites."""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable, kernel
from streamrec.jit.hashing import hash_bytes
from streamrec.models.conditions import ANY_SITE
from streamrec.state.arena import Arena
from streamrec.state.arrays import U32, U64, Bytes, Mask
from streamrec.state.id_table import IdTable, span_of

_SLASH, _COLON, _DOT, _W = b"/:.w"


class Sites(NamedTuple):
    """Each item's site. It is derived from the ids, so no checkpoint holds it."""

    of: U64  # by item: a hash of its site
    first: U64  # the first site that was seen
    several: Mask  # whether another has been
    enabled: bool

    @classmethod
    def declare(cls, arena: Arena, items: int, enabled: bool) -> Self:
        of, first = arena.array(items, np.uint64), arena.array(1, np.uint64)
        return cls(of, first, arena.array(1, np.bool_), enabled)


@kernel
def assign_sites(sites: Sites, ids: IdTable, items: U32) -> None:
    for item in items:
        assign_site(sites, ids, item)


@jitable
def assign_site(sites: Sites, ids: IdTable, item: int) -> None:
    """Set an item's site, since its number may have been another's."""
    start, length = span_of(ids, item)
    if sites.enabled and length:
        site = sites.of[item] = site_key(ids.text[start : start + length])
        if sites.first[0] == ANY_SITE:
            sites.first[0] = site
        elif sites.first[0] != site:
            sites.several[0] = True


@kernel
def site_key(page: Bytes) -> np.uint64:
    """A hash of what `urls.site_of` gives for a clean page."""
    start = stop = _next_slash(page, 0)
    if 0 < start < len(page) and page[start - 1] == _COLON:
        start = min(start + 2, len(page))
        host = page[start:]
        if len(host) >= 4 and host[0] == host[1] == host[2] == _W and host[3] == _DOT:
            start += 4
        stop = _next_slash(page, start)
    return hash_bytes(np.uint64(0), page[start:stop]) | np.uint64(1)


@jitable
def _next_slash(page: Bytes, at: int) -> int:
    while at < len(page) and page[at] != _SLASH:
        at += 1
    return at
