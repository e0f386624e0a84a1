"""Rolling back: putting a snapshot's item models into a checkpoint, in place of its own.

`rolled_back` works on stored arrays, so that it needs no settings and no model's code. The next
engine that loads its result calls `finish`, for the part that only their owners know.

A model may hold item numbers anywhere, so the snapshot's numbers stand. Where an item has got
another since, the users' arrays are renumbered. That can only be so for users who have been active
since, and all that models keep about those is dropped, since it comes from the span to be undone.
"""

import re
from collections.abc import Iterable

import numpy as np

from streamrec.engine.shared_state import SharedState
from streamrec.errors import InputError
from streamrec.state.array_group import prefixed, under
from streamrec.state.arrays import NULL_NUMBER, U32, Arrays, Mask
from streamrec.state.vocabulary import stored_ids
from streamrec.storage.checkpoint import Checkpoint, names_no_user
from streamrec.storage.header import StoredModel

_UNFINISHED = "rollback"  # the prefix of the arrays that `finish` takes
_ITEM_NUMBERS = re.compile(r"(users|(aggregates|audiences)/[^/]+/by_user)/.+/keys|served/\d+/items")


def rolled_back(current: Checkpoint, snapshot: Checkpoint) -> Checkpoint:
    """`current`, with what it knows about items as in `snapshot`."""
    now, then = current.header, snapshot.header
    if then.events > now.events:
        raise InputError(
            f"the snapshot has learned {then.events:,} events and the checkpoint only "
            f"{now.events:,}. Let the instance catch up first, or choose an earlier time. If it "
            "has relearned the topic, give it another's rolled-back checkpoint instead of its own."
        )
    ids, numbers = _merged_ids(
        *(stored_ids(under("item_ids", c.arrays)) for c in (current, snapshot))
    )
    models, model_arrays = _models(current, snapshot)
    arrays = {
        name: numbers[array] if _ITEM_NUMBERS.fullmatch(name) else array
        for name, array in current.arrays.items()
        if not names_no_user(name)
    }
    arrays |= prefixed("items", _item_columns(current, snapshot, numbers, len(ids)))
    arrays["item_ids/lengths"] = np.array([len(one) for one in ids], np.uint16)
    arrays["item_ids/text"] = np.frombuffer(b"".join(ids), np.uint8)
    arrays = _with_aggregates(arrays, current, snapshot) | model_arrays
    arrays |= prefixed(_UNFINISHED, _unfinished(current, then.events, numbers))

    room = {name: max(size, then.room.get(name, 0)) for name, size in now.room.items()}
    room["items"] = max(room["items"], len(ids))
    update = {"models": models, "items": sum(map(bool, ids)), "room": room}
    return Checkpoint(now.model_copy(update=update), arrays)


def finish(state: SharedState, arrays: Arrays) -> None:
    """Complete a rollback, if the checkpoint that has just been loaded comes from one."""
    if not (unfinished := under(_UNFINISHED, arrays)):
        return
    users, numbers = unfinished["users"], unfinished["numbers"]
    items_fit = max(int(numbers.max()) + 1, len(numbers)) <= state.item_ids.count
    if len(users) != state.user_ids.count or not items_fit:
        raise ValueError("the rollback does not fit the users and items")
    for slot in state.all_slots:
        slot.user_arrays.drop_users(users, state.item_ids.count)
        slot.user_arrays.by_item.drop(_is_renumbered(numbers))
    state.aggregates.roll_back(numbers)


def _merged_ids(current: list[bytes], earlier: list[bytes]) -> tuple[list[bytes], U32]:
    """The ids of both by number, and each current number's new one. Free numbers have no id."""
    ids = earlier + [b""] * (len(current) - len(earlier))
    known = {one: number for number, one in enumerate(earlier)} | {b"": NULL_NUMBER}
    numbers = np.zeros(len(current), np.uint32)
    for number, one in enumerate(current):
        if one in known:
            numbers[number] = known[one]
        elif ids[number]:
            numbers[number] = len(ids)
            ids.append(one)
        else:
            numbers[number], ids[number] = number, one
    return ids, numbers


def _item_columns(current: Checkpoint, snapshot: Checkpoint, numbers: U32, count: int) -> Arrays:
    """The engine's own arrays by item, renumbered."""
    columns, used = {}, np.flatnonzero(numbers)
    for name, column in under("items", current.arrays).items():
        columns[name] = np.zeros((count, *column.shape[1:]), column.dtype)
        columns[name][numbers[used]] = column[used]
    seen, born = snapshot.arrays["items/seen"], snapshot.arrays["items/born"]
    # The span is not idle time, or the items that it has pushed out would be the first to go.
    span = current.header.events - snapshot.header.events
    np.maximum(
        columns["seen"][: len(seen)], (seen + span) * (seen > 0), out=columns["seen"][: len(seen)]
    )
    np.copyto(columns["born"][: len(born)], born, where=born > 0)
    return columns


def _models(current: Checkpoint, snapshot: Checkpoint) -> tuple[list[StoredModel], Arrays]:
    """The models that the snapshot has too, and their arrays. The others will start empty."""
    models, arrays = [], Arrays()
    for model in current.header.models:
        widths = _widths(current, model)
        earlier = [
            one
            for one in snapshot.header.models
            if one.label == model.label
            or (one.name == model.name and _widths(snapshot, one) == widths)
        ]
        if earlier:
            match = min(earlier, key=lambda one: one.differences(model.options))
            models.append(
                model.model_copy(update=match.model_dump(include={"edges", "state_version"}))
            )
            arrays |= prefixed(
                f"models/{model.slot}", under(f"models/{match.slot}", snapshot.arrays)
            )
        elif not models:
            raise InputError(
                f"the snapshot is from before the model {model.label} ran. Choose a later time."
            )
    return models, arrays


def _widths(checkpoint: Checkpoint, model: StoredModel) -> dict[str, tuple[int, ...]]:
    arrays = under(f"models/{model.slot}", checkpoint.arrays)
    return {name: array.shape[1:] for name, array in arrays.items()}


def _with_aggregates(arrays: Arrays, current: Checkpoint, snapshot: Checkpoint) -> Arrays:
    """Add the aggregates' arrays by item. One that the snapshot lacks is left to be rebuilt."""

    def owners(names: Iterable[str]) -> set[str]:
        of_items = (
            name for name in names if name.startswith("aggregates/") and names_no_user(name)
        )
        return {name[: name.index("/by_item/") + 1] for name in of_items}

    ours, theirs = owners(current.arrays), owners(snapshot.arrays)
    shared, lacking = tuple(ours & theirs), tuple(ours - theirs)
    kept = {name: array for name, array in arrays.items() if not name.startswith(lacking)}
    return kept | {
        name: array for name, array in snapshot.arrays.items() if name.startswith(shared)
    }


def _unfinished(current: Checkpoint, events_then: int, numbers: U32) -> Arrays:
    """The users whom models must forget, and items' new numbers, with any earlier rollback's."""
    users = current.arrays["users/seen"] > events_then
    # A snapshot that another instance took may differ in any item's number.
    history = under("users/history", current.arrays)
    renumbered = np.flatnonzero(_is_renumbered(numbers)[history["keys"]])
    users[np.cumsum(history["sizes"]).searchsorted(renumbered, "right")] = True
    if earlier := under(_UNFINISHED, current.arrays):
        return {"users": users | earlier["users"], "numbers": numbers[earlier["numbers"]]}
    return {"users": users, "numbers": numbers}


def _is_renumbered(numbers: U32) -> Mask:
    is_renumbered: Mask = numbers != np.arange(len(numbers))
    return is_renumbered
