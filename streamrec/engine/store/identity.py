"""Identity links: which anonymous ids (guests) have logged in as which users.

A guest who logs in keeps their number, so that erasing either id can find the other. The link
goes when either is evicted.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable
from streamrec.state.arena import Arena
from streamrec.state.arrays import I64, NULL_NUMBER, U32, Arrays, Mask, Views


class IdentityLinks(NamedTuple):
    """The link from each guest to their account."""

    owner: U32  # by user: whom a guest last logged in as; for that user, themselves
    guests: I64  # how many have an owner other than themselves

    @classmethod
    def declare(cls, arena: Arena, users: int) -> Self:
        return cls(arena.array(users, np.uint32), arena.array(1, np.int64))

    def aliases(self, numbers: U32, users: int) -> I64:
        """The owners of these numbers, and all their guests."""
        owners = self.owner[numbers]
        owners = owners[owners != NULL_NUMBER]
        return np.flatnonzero(np.isin(self.owner[: users if len(owners) else 0], owners))

    def drop(self, gone: Mask) -> None:
        owner = self.owner[: len(gone)]
        if owner.any():
            owner[gone | gone[owner]] = NULL_NUMBER
            self._count(len(gone))

    def view(self, users: int) -> Views:
        return {"owner": self.owner[:users]} if self.owner[:users].any() else {}

    def load(self, saved: Arrays, users: int) -> None:
        if saved:
            if saved["owner"].shape != (users,) or saved["owner"].max() >= users:
                raise ValueError("a guest belongs to an unknown user")
            self.owner[:users] = saved["owner"]
            self._count(users)

    def _count(self, users: int) -> None:
        linked = np.flatnonzero(self.owner[:users])
        self.guests[0] = np.count_nonzero(self.owner[linked] != linked)


@jitable
def link(identities: IdentityLinks, guest: int, user: int) -> bool:
    """Link a guest to a user. A browser can claim any guest id, so an account's is refused."""
    owner = identities.owner
    if guest == user or owner[guest] == guest:
        return False
    identities.guests[0] += owner[guest] == NULL_NUMBER
    identities.guests[0] -= owner[user] != NULL_NUMBER and owner[user] != user
    owner[guest] = owner[user] = user
    return True
