"""Saving the shared state as a checkpoint, and restoring it from one."""

import numpy as np
import structlog

from streamrec.engine import rollback
from streamrec.engine.config import EngineConfig, Limits
from streamrec.engine.rules.sites import assign_sites
from streamrec.engine.shared_state import ModelSlot, SharedState
from streamrec.errors import InputError
from streamrec.models.registry import ModelSpec
from streamrec.shards import Shard
from streamrec.state.array_group import prefixed, under
from streamrec.state.arrays import Arrays, Views
from streamrec.storage.blocks import copies
from streamrec.storage.checkpoint import Checkpoint
from streamrec.storage.header import Header, StoredModel

log = structlog.get_logger()


def take(state: SharedState) -> Checkpoint:
    """A copy of all that has been learned. Equal states give equal bytes."""
    header, arrays = view(state)
    return Checkpoint(header, copies(arrays))


def view(state: SharedState) -> tuple[Header, Views]:
    """What `take` copies, in place."""
    users, items = state.user_ids.count, state.item_ids.count
    arrays = prefixed("user_ids", state.user_ids.view())
    arrays |= prefixed("item_ids", state.item_ids.view())
    arrays |= prefixed("users", state.users.view(users))
    arrays |= prefixed("accounts", state.store.identities.view(users))
    arrays |= prefixed("items", state.items.view(items))
    arrays |= prefixed("aggregates", state.aggregates.save())
    models = []
    for number, slot in enumerate(state.all_slots):
        arrays |= prefixed(f"models/{number}", slot.model.section.view(items))
        arrays |= prefixed(f"audiences/{number}", slot.user_arrays.view(users, items))
        arrays |= prefixed(f"served/{number}", slot.by_user.view(users))
        models.append(
            StoredModel(
                label=slot.spec.label,
                name=slot.spec.name,
                options=slot.spec.options.model_dump(),
                edges=slot.model.edges(),
                slot=number,
                state_version=slot.model.state_version,
                set_aside=number >= len(state.slots),
            )
        )
    header = Header(
        events=int(state.store.learned[0]),
        users=state.user_count,
        items=len(state.item_ids),
        top=state.config.top,
        room=state.capacity.model_dump(),
        models=models,
        urls=state.config.urls.model_dump(mode="json") if state.config.urls.enabled else None,
        rules=state.config.rules(),
    )
    return header, arrays


def capacity_for(config: EngineConfig, checkpoint: Checkpoint | None) -> Limits:
    """The limits to reserve space for: the configured ones, or the checkpoint's if greater."""
    if checkpoint is None:
        return config.limits
    return config.limits.covering(Limits.parse(checkpoint.header.room, "the checkpoint"))


def resume(state: SharedState, checkpoint: Checkpoint | None) -> None:
    """Load any checkpoint into empty state, and rebuild all that is derived."""
    if checkpoint is not None:
        try:
            _restore(state, checkpoint)
            resume_rules(state, has_visitors="items/visitors" in checkpoint.arrays)
        except (ValueError, KeyError, TypeError, IndexError) as error:
            raise InputError(f"the checkpoint does not hold a model: {error!r}") from error
    for slot in state.all_slots:
        slot.model.refresh(state.item_ids.count)
    items = np.arange(state.item_ids.count, dtype=np.uint32)
    assign_sites(state.store.sites, state.item_ids.table, items)


def resume_rules(state: SharedState, has_visitors: bool) -> None:
    users, items = state.user_ids.count, state.item_ids.count
    state.item_table.resume(items)
    state.visitors.resume(state.store.histories, users, items, has_visitors)


def _restore(state: SharedState, checkpoint: Checkpoint) -> None:
    """Load a checkpoint's arrays. Stored models that are not running are set aside."""
    header, arrays = checkpoint.header, checkpoint.arrays
    state.user_ids.load(under("user_ids", arrays))
    state.item_ids.load(under("item_ids", arrays))
    str(arrays["item_ids/text"].data, "utf-8")  # Lists are encoded from these bytes unchecked.
    users, items = state.user_ids.count, state.item_ids.count
    state.users.load(under("users", arrays), users, items)
    state.store.identities.load(under("accounts", arrays), users)
    state.items.load(under("items", arrays), items, items)
    state.store.learned[0] = header.events
    # A shard keeps a whole checkpoint's users until it knows the partitioner.
    has_all_users = Shard.parse(header.shard).is_whole or header.partitioner is None
    state.aggregates.load(under("aggregates", arrays), has_all_users)
    if header.events and (new := sorted(state.config.types.keys() - header.rules.get("types", {}))):
        log.info("these types are newly named, so only later events have them", types=new)

    matches = [_match(slot, checkpoint) for slot in state.slots]
    if header.models and not any(matches):
        stored = header.models[0].label
        raise InputError(
            f"the checkpoint holds the model {stored}, and none that is named now. Keep it with "
            f"--model {stored}, alone or after another, or use a new --state-dir."
        )
    for slot, match in zip(state.slots, matches, strict=True):
        if match is None:
            log.warning("the checkpoint lacks this model; it starts empty", model=slot.spec.label)
        else:
            _load(state, slot, match, checkpoint)
    for unnamed in (model for model in header.models if model not in matches):
        _load(state, state.set_aside(_spec_of(unnamed)), unnamed, checkpoint)
    rollback.finish(state, arrays)


def _load(state: SharedState, slot: ModelSlot, stored: StoredModel, checkpoint: Checkpoint) -> None:
    users, items, arrays = state.user_ids.count, state.item_ids.count, checkpoint.arrays
    slot.model.section.load(_migrated(slot, stored, arrays), items, items)
    slot.user_arrays.load(under(f"audiences/{stored.slot}", arrays), users, items)
    # Lists of another length cannot be scored by today's measure.
    if checkpoint.header.top == state.config.top:
        slot.by_user.load(under(f"served/{stored.slot}", arrays), users, items)
        if slot.served.items[:users].max() >= items:
            raise ValueError("a served list holds an unknown item")


def _match(slot: ModelSlot, checkpoint: Checkpoint) -> StoredModel | None:
    """The stored model of the same name that differs in the fewest options.

    A few options decide which arrays a model has, and then another's are of no use.
    """
    options = slot.spec.options.model_dump()
    fitting = [
        model
        for model in checkpoint.header.models
        if model.name == slot.spec.name
        and slot.model.section.fits(_migrated(slot, model, checkpoint.arrays))
    ]
    return min(fitting, key=lambda model: model.differences(options), default=None)


def _migrated(slot: ModelSlot, stored: StoredModel, arrays: Arrays) -> Arrays:
    if stored.state_version > slot.model.state_version:
        raise InputError(f"a later version of the model {stored.name} saved this. Upgrade it.")
    saved = under(f"models/{stored.slot}", arrays)
    for version in range(stored.state_version, slot.model.state_version):
        saved = slot.model.migrate(saved, version)
    return saved


def _spec_of(stored: StoredModel) -> ModelSpec:
    try:
        return ModelSpec.from_checkpoint(stored.label)
    except InputError as error:
        raise InputError(
            f"cannot keep the checkpoint's model {stored.label}: {error} To give it up, run once "
            f"with --discard-model {stored.label}"
        ) from None
