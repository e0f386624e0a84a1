"""The interaction store: ids, users' histories and dislikes, and when each was last seen."""

from typing import NamedTuple

from streamrec.engine.rules.sites import Sites
from streamrec.engine.store.identity import IdentityLinks
from streamrec.state.arrays import I64, U32
from streamrec.state.id_table import IdTable
from streamrec.state.rows import RaggedArray


class InteractionStore(NamedTuple):
    """The arrays that ingest writes. All models share them."""

    user_ids: IdTable
    item_ids: IdTable
    histories: RaggedArray  # by user: items, each with the seconds since the one before
    dislikes: RaggedArray  # by user: items never to list
    user_time: I64  # of the latest event
    user_seen: I64  # how many events had been learned, with the latest that named them
    item_seen: I64
    item_first_time: I64  # the time of its first event
    sites: Sites
    identities: IdentityLinks
    logins: U32  # by event of the last ingest: the guest whom it linked to its user, if any
    learned: I64
    history_limit: int
    seed: int
    is_sharded: bool
