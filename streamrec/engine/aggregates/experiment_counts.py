"""An experiment's state: each user's arm and outcome, and the sums of those by arm.

A user's arm follows from a salted hash of their id. A guest who logs in hands their arm on to an
account that has none yet, and from then on counts as that account.

The sums follow from the events that were learned, and from nothing else. So every instance has the
same, and a crash cannot count an event twice. A user costs 26 bytes, and 12 for each recent click.
"""

from typing import Any, NamedTuple

import numpy as np

from streamrec.engine.aggregates.base import Aggregate, AggregateContext
from streamrec.engine.batch import IMPRESSION, IN_EXPERIMENT, LEARN, Batch
from streamrec.engine.experiment import RERANKING, Experiment
from streamrec.engine.store.identity import IdentityLinks, link
from streamrec.jit import jitable, kernel
from streamrec.jit.hashing import hash_bytes, hash_text, utf8
from streamrec.models.contract import Events
from streamrec.preprocessing.types import EventTypes
from streamrec.state.arrays import F64, I64, NULL_NUMBER, U32, U64, Arrays, Bytes, Mask
from streamrec.state.id_table import IdTable, span_of
from streamrec.state.rows import RaggedArray, append, keep_last, read

# What a user has done since the experiment began.
_NOTHING, _VISITED, _CONVERTED = range(3)
# The columns of an arm's sums, and of its sums for a scenario.
_USERS, _CONVERSIONS, _VALUE, _VALUE_SQUARES = range(4)
_IMPRESSIONS, _CLICKS, _ATTRIBUTED = range(3)
_SCENARIO_ROWS = 512  # The first is for list ids that name no scenario.
_OTHER = "(other)"
_RECENT_CLICKS = 32  # for each user: a goal on one of their items is credited to its list
_SEPARATOR = ord(":")  # after the scenario's name in a list's id


class _Tables(NamedTuple):
    salt: np.uint64
    bounds: F64  # by arm: where its share ends
    goal: int  # as `Events.kind`
    user_ids: IdTable
    # The engine's own links are a whole step ahead, so these follow them event by event.
    identities: IdentityLinks
    arm: Bytes  # by user: their arm plus one, or 0 until it is fixed
    outcome: Bytes
    value: F64
    clicks: RaggedArray  # by user and item: a hash of the list's id, above the scenario's row
    sums: F64
    list_sums: F64
    scenarios: U64  # by row of `list_sums`: a hash of its name
    changes: I64


class ExperimentCounts(Aggregate):
    """Assigns users to arms, and counts what they do."""

    def __init__(self, name: str, context: AggregateContext, experiment: Experiment) -> None:
        super().__init__(name, context)
        self._experiment, by_user, arms = experiment, self.by_user, len(experiment.arms)
        bounds = np.cumsum(experiment.shares)
        self._tables = _Tables(
            salt=np.uint64(hash_text(experiment.name)),
            bounds=bounds / bounds[-1],
            goal=EventTypes(context.config.types).resolve(experiment.goal).treatment.kind,
            user_ids=context.user_ids.table,
            identities=IdentityLinks(by_user.column("owner", np.uint32), np.zeros(1, np.int64)),
            arm=by_user.column("arm", np.uint8),
            outcome=by_user.column("outcome", np.uint8),
            value=by_user.column("value", np.float64),
            clicks=by_user.rows("clicks", context.capacity.interactions, np.int64),
            sums=by_user.fixed("sums", np.float64, arms, 4),
            list_sums=by_user.fixed("list_sums", np.float64, _SCENARIO_ROWS, arms, 3),
            scenarios=by_user.fixed("scenarios", np.uint64, _SCENARIO_ROWS),
            changes=by_user.fixed("changes", np.int64, 1),
        )
        self.of_step = by_user.unsaved(np.uint8, context.config.batch)  # each event's arm

    @property
    def changes(self) -> int:
        """How many events and erasures have counted."""
        return int(self._tables.changes[0])

    def arm_of(self, user: str) -> int:
        """A user's arm, whether or not they are known. Hold the shared lock."""
        return _arm_of_id(self._tables, self.context.user_ids.number(user), utf8(user))

    def report(self) -> dict[str, Any]:
        """The sums since the experiment began, for the metrics topic."""
        experiment, tables = self._experiment, self._tables
        names = self._list_names()
        arms, lists = [], []
        for number, (name, arm) in enumerate(experiment.arms.items()):
            users, conversions, value, squares = tables.sums[number].round(6).tolist()
            counts = {"users": int(users), "conversions": int(conversions)}
            sums = {"value": value, "value_squares": squares}
            arms.append({"arm": name, "share": arm.share} | counts | sums)
            for row in np.flatnonzero(tables.list_sums[:, number].any(axis=1)).tolist():
                impressions, clicks, value = tables.list_sums[row, number].round(6).tolist()
                scenario = names.get(int(tables.scenarios[row]), _OTHER)
                counts = {"impressions": int(impressions), "clicks": int(clicks)}
                lists.append({"scenario": scenario, "arm": name} | counts | {"value": value})
        settings = experiment.model_dump(include={"name", "goal", "decide_by"})
        counted = {"key": experiment.key, "changes": self.changes, "arms": arms, "lists": lists}
        shard = self.context.config.shard
        return settings | counted | ({} if shard.is_whole else {"shard": str(shard)})

    def ingest(self, batch: Batch, events: Events) -> None:
        _count(self._tables, batch, events, self.context.store.logins, self.of_step)

    def drop_users(self, gone: Mask, erased: bool) -> None:
        """An erased user leaves the sums, as they would were the topic learned again."""
        if erased:
            _withdraw_all(self._tables, np.flatnonzero(gone))
        self._tables.identities.drop(gone)
        super().drop_users(gone, erased)

    def hand_over(self, leaving: Mask, keeps_rest: bool) -> None:
        """Take out the users who now belong to other shards, which count them from here on.

        One shard `keeps_rest`: the sums by list, and those of users who have been evicted.
        """
        tables = self._tables
        _withdraw_all(tables, np.flatnonzero(leaving))
        tables.changes[0] += 1
        if not keeps_rest:
            tables.sums[:] = tables.list_sums[:] = 0
            _add_all(tables, len(leaving))

    def load(self, saved: Arrays) -> None:
        super().load(saved)
        tables, users = self._tables, self.context.user_ids.count
        owners, arms = tables.identities.owner[:users], tables.arm[:users]
        if owners.max() >= users or arms.max() > len(tables.bounds):
            raise ValueError("the experiment has an unknown user or arm")

    def rebuild(self) -> None:
        users = self.context.user_ids.count
        self._tables.identities.owner[:users] = self.context.store.identities.owner[:users]

    def refresh(self) -> None:
        """Give each scenario a row, which it keeps whatever others come and go."""
        rows = self._tables.scenarios
        for code in self._list_names():
            if code not in rows and 0 in rows[1:]:
                rows[1 + np.argmin(rows[1:])] = code

    def _list_names(self) -> dict[int, str]:
        """What a list's id may begin with, by its hash."""
        return {hash_text(name): name for name in (*self.context.config.scenario_names, RERANKING)}


@kernel
def _count(tables: _Tables, batch: Batch, events: Events, logins: U32, arms: Bytes) -> None:
    users, guests, lists = batch.users, batch.guests, batch.list_ids
    for event in range(len(batch.flags)):
        flags, user = batch.flags[event], events.user[event]
        if logins[event] != NULL_NUMBER:
            guest_id = guests.data[guests.bounds[event] : guests.bounds[event + 1]]
            _log_in(tables, logins[event], guest_id, user, flags & IN_EXPERIMENT != 0)
        user_id = users.data[users.bounds[event] : users.bounds[event + 1]]
        arm = arms[event] = _arm_of(tables, user, user_id)
        if not (flags & IN_EXPERIMENT and flags & (LEARN | IMPRESSION)):
            continue
        tables.changes[0] += 1
        list_id = lists.data[lists.bounds[event] : lists.bounds[event + 1]]
        if flags & IMPRESSION:
            tables.list_sums[_row_of(tables, list_id), arm, _IMPRESSIONS] += len(list_id) > 0
            continue
        person, is_goal = _person(tables, user), events.kind[event] == tables.goal
        value = batch.values[event] if is_goal else 0.0
        _record(tables, person, arm, _CONVERTED if is_goal else _VISITED, value)
        _attribute(tables, person, arm, events.item[event], list_id, value)


@jitable
def _log_in(tables: _Tables, guest: int, guest_id: Bytes, user: int, counts: bool) -> None:
    """Hand a guest's arm, outcome and clicks on to the account, the first time."""
    arm, before = _arm_of(tables, guest, guest_id), tables.identities.owner[guest]
    if link(tables.identities, guest, user) and before != user and counts:
        if not tables.arm[user]:
            tables.arm[user] = arm + 1
        outcome, value = tables.outcome[guest], tables.value[guest]
        if outcome != _NOTHING:
            _withdraw(tables, guest)
            _record(tables, user, tables.arm[user] - 1, outcome, value)
            items, lists = read(tables.clicks, guest)
            for at in range(len(items)):
                append(tables.clicks, user, items[at], lists[at])
                keep_last(tables.clicks, user, _RECENT_CLICKS)
            keep_last(tables.clicks, guest, 0)


@kernel
def _arm_of_id(tables: _Tables, user: int, user_id: Bytes) -> int:
    return _arm_of(tables, user, user_id)


@jitable
def _arm_of(tables: _Tables, user: int, user_id: Bytes) -> int:
    person = _person(tables, user)
    if tables.arm[person]:
        return int(np.int64(tables.arm[person]) - 1)
    if person != user:
        start, length = span_of(tables.user_ids, person)
        user_id = tables.user_ids.text[start : start + length]
    point, arm = (hash_bytes(tables.salt, user_id) >> np.uint64(11)) / 2.0**53, 0
    while arm + 1 < len(tables.bounds) and point >= tables.bounds[arm]:
        arm += 1
    return arm


@jitable
def _person(tables: _Tables, user: int) -> int:
    """The account that a guest has logged in as, or else the user."""
    owner = tables.identities.owner[user]
    return int(np.int64(user if owner == NULL_NUMBER else owner))


@jitable
def _record(tables: _Tables, person: int, arm: int, outcome: int, value: float) -> None:
    tables.arm[person] = arm + 1
    if outcome > tables.outcome[person] or value != 0:
        _add(tables, person, -1)
        tables.outcome[person] = max(tables.outcome[person], outcome)
        tables.value[person] += value
        _add(tables, person, 1)


@kernel
def _withdraw_all(tables: _Tables, users: I64) -> None:
    for user in users:
        tables.changes[0] += tables.outcome[user] != _NOTHING
        _withdraw(tables, user)


@kernel
def _add_all(tables: _Tables, users: int) -> None:
    for user in range(users):
        _add(tables, user, 1)


@jitable
def _withdraw(tables: _Tables, person: int) -> None:
    _add(tables, person, -1)
    tables.outcome[person], tables.value[person] = _NOTHING, 0


@jitable
def _add(tables: _Tables, person: int, sign: int) -> None:
    """Add a person's outcome to their arm's sums, or take it out."""
    if tables.outcome[person] != _NOTHING:
        arm, value = np.int64(tables.arm[person]) - 1, tables.value[person]
        tables.sums[arm, _USERS] += sign
        tables.sums[arm, _CONVERSIONS] += sign * (tables.outcome[person] == _CONVERTED)
        tables.sums[arm, _VALUE] += sign * value
        tables.sums[arm, _VALUE_SQUARES] += sign * value * value


@jitable
def _attribute(
    tables: _Tables, person: int, arm: int, item: int, list_id: Bytes, value: float
) -> None:
    """Count a click on a list once, and credit a goal to the last list that its item came from."""
    items, lists = read(tables.clicks, person)
    latest = -1
    for at in range(len(items)):
        latest = lists[at] if items[at] == item else latest
    if len(list_id):
        row = _row_of(tables, list_id)
        click = np.int64(hash_bytes(tables.salt, list_id) >> np.uint64(16)) * _SCENARIO_ROWS + row
        if click != latest:
            tables.list_sums[row, arm, _CLICKS] += 1
            append(tables.clicks, person, item, int(click))
            keep_last(tables.clicks, person, _RECENT_CLICKS)
        latest = int(click)
    if latest >= 0:
        tables.list_sums[latest % _SCENARIO_ROWS, arm, _ATTRIBUTED] += value


@jitable
def _row_of(tables: _Tables, list_id: Bytes) -> int:
    """The row of the scenario whose name a list's id begins with."""
    end = 0
    while end < len(list_id) and list_id[end] != _SEPARATOR:
        end += 1
    code, row = hash_bytes(np.uint64(0), list_id[:end]), 1
    while row < _SCENARIO_ROWS and tables.scenarios[row] != 0:
        if tables.scenarios[row] == code:
            return row
        row += 1
    return 0
