"""Fills in missing users from guest ids, and deals with ids that have implausibly many events."""

import polars as pl

from streamrec.datasets.cells import as_ids
from streamrec.datasets.rows import GUEST, Rows
from streamrec.datasets.table import quote
from streamrec.ids import MAX_ID_BYTES
from streamrec.preprocessing.placeholders import PLACEHOLDER_USERS
from streamrec.preprocessing.shares import MIN_SHARE, implausible_shares
from streamrec.wording import counted

_USER, _GUEST = pl.col("user"), pl.col(GUEST)
# What programs write for everybody who is not logged in. A real user may have such an id too.
_DEFAULT_IDS = {"0", "-1", "guest", "anonymous", "anon", "unknown", "default", "(none)", "false"}
_MIN_USERS = 10
# Up to this many events, a dominant id may be real: one person can fill a small file, and datasets
# number their users from 0.
_MAX_BURST = 5000


def fill_missing_users(rows: Rows, guest_columns: dict[str, str], as_is: bool) -> bool:
    """Give rows without a user their first id in `guest_columns`, the file's names by role.

    A row with both ids is a login, and keeps the second in the column `guest`. An id that plainly
    stands for many people is no user. Returns whether any row went by a guest's id.
    """
    count = 0
    shared = {} if as_is else _shared_ids(rows.frame["user"], bool(guest_columns))
    if guest_columns:
        ids = [_guest_id(rows.frame[role], name) for role, name in guest_columns.items()]
        rows.set(**{GUEST: pl.coalesce(ids)})
        lacks_user = ~_is_valid_id(_USER) | _USER.is_in(list(shared))
        filled = rows.frame.select(lacks_user & _GUEST.is_not_null()).to_series()
        if count := int(filled.sum()):
            names = " or ".join(guest_columns.values())
            rows.notes.append(f"{counted(count, 'row')} without a user went by {names}")
        rows.set(user=pl.when(filled).then(_GUEST).otherwise(_USER))
        rows.set(**{GUEST: pl.when(_USER != _GUEST).then(_GUEST)})
    for user, share in shared.items():
        rows.leave_out(_USER.eq(user), f"of the user {quote(user)}")
        rows.warnings.append(
            f"{_share_of(user, share)}, so it was taken for a missing id. --as-is keeps it."
        )
    return count > 0


def describe_implausible(users: pl.Series) -> list[str]:
    """A phrase for each user id that has too large a share of the events to be one person."""
    return [_share_of(user, share) for user, share in _implausible(users).items()]


def _share_of(user: str, share: float) -> str:
    return f"the user {quote(user)} has an implausible {share:.0%} of the events"


def _shared_ids(users: pl.Series, has_guests: bool) -> dict[str, float]:
    """The ids that stand for many people, such as `guest`, each with its share of the events."""
    shares = _implausible(users)
    if not shares or users.n_unique() < _MIN_USERS:
        return {}
    shared = {}
    for user, share in shares.items():
        is_default = user.lower() in _DEFAULT_IDS
        may_be_real = share * len(users) <= _MAX_BURST and (user == "0" or not is_default)
        # With guest ids no row is lost, so less proof is needed.
        is_shared = (is_default or share > 0.5) and (has_guests or not may_be_real)
        if is_shared and user and user not in PLACEHOLDER_USERS:
            shared[user] = share
    return shared


def _implausible(users: pl.Series) -> dict[str, float]:
    # A sample that shows no such id spares counting all.
    sample = users.sample(20_000, seed=0, with_replacement=True) if len(users) > 20_000 else users
    if not (sample.unique_counts() >= MIN_SHARE * len(sample) / 2).any():
        return {}
    return implausible_shares(dict(users.fill_null("").value_counts().sort("user").iter_rows()))


def _guest_id(given: pl.Series, name: str) -> pl.Expr:
    """A column's valid ids. A number gets its column's name in front: session 77 is no user 77."""
    ids = pl.lit(as_ids(given))
    named = pl.when(ids.str.contains("^[0-9]+$")).then(pl.lit(f"{name}:") + ids).otherwise(ids)
    return pl.when(_is_valid_id(ids) & (named.str.len_bytes() <= MAX_ID_BYTES)).then(named)


def _is_valid_id(ids: pl.Expr) -> pl.Expr:
    return ~ids.fill_null("").is_in(["", *PLACEHOLDER_USERS])
