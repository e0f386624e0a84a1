"""Shared memory to a checkpoint and back."""

import structlog

from streamrec.engine.memory import Memory, Seat
from streamrec.engine.plan import Limits, Plan
from streamrec.errors import InputError
from streamrec.state.checkpoint import Checkpoint
from streamrec.state.section import prefixed, under

log = structlog.get_logger()


def take(memory: Memory) -> Checkpoint:
    """A copy of all that has been learned. Equal states give equal bytes."""
    users, items = memory.user_ids.count, memory.item_ids.count
    arrays = prefixed("user_ids", memory.user_ids.save())
    arrays |= prefixed("item_ids", memory.item_ids.save())
    arrays |= prefixed("users", memory.users.save(users))
    arrays |= prefixed("accounts", memory.ledger.accounts.save(users))
    arrays |= prefixed("items", memory.items.save(items))
    for place, seat in enumerate(memory.seats):
        arrays |= prefixed(f"models/{place}", seat.model.section.save(items))
        arrays |= prefixed(f"audiences/{place}", seat.audience.save(users, items))
        arrays |= prefixed(f"served/{place}", seat.by_user.save(users))
    facts = {
        "events": int(memory.ledger.learned[0]),
        "users": memory.people,
        "items": len(memory.item_ids),
        "top": memory.plan.top,
        "room": memory.room.model_dump(),
        "models": [
            {
                "label": seat.choice.label,
                "name": seat.choice.name,
                "options": seat.choice.options.model_dump(),
                "edges": seat.model.edges(),
            }
            for seat in memory.seats
        ],
    }
    if memory.plan.urls.enabled:
        facts["urls"] = memory.plan.urls.model_dump(mode="json")
    return Checkpoint(facts, arrays)


def room_for(plan: Plan, checkpoint: Checkpoint | None) -> Limits:
    if checkpoint is None:
        return plan.limits
    return plan.limits.covering(Limits.parse(checkpoint.facts.get("room", {}), "the checkpoint"))


def restore(memory: Memory, checkpoint: Checkpoint) -> None:
    facts, arrays = checkpoint.facts, checkpoint.arrays
    memory.user_ids.load(under("user_ids", arrays))
    memory.item_ids.load(under("item_ids", arrays))
    users, items = memory.user_ids.count, memory.item_ids.count
    memory.users.load(under("users", arrays), users, items)
    memory.ledger.accounts.load(under("accounts", arrays), users)
    memory.items.load(under("items", arrays), items, items)
    memory.ledger.learned[0] = facts["events"]

    places = [_place_of(seat, checkpoint) for seat in memory.seats]
    if all(place is None for place in places):
        stored = facts["models"][0]["label"]
        raise InputError(
            f"the checkpoint holds the model {stored}, which would be lost. Keep it with "
            f"--model {stored}, alone or after another, or use a new --state-dir."
        )
    for seat, place in zip(memory.seats, places, strict=True):
        if place is None:
            log.warning("the checkpoint lacks this model; it starts empty", model=seat.choice.label)
            continue
        seat.model.section.load(under(f"models/{place}", arrays), items, items)
        seat.audience.load(under(f"audiences/{place}", arrays), users, items)
        # Lists of another length cannot be scored by today's measure.
        if facts["top"] == memory.plan.top:
            seat.by_user.load(under(f"served/{place}", arrays), users, items)
            if seat.served.items[:users].max() >= items:
                raise ValueError("a served list holds an unknown item")


def _place_of(seat: Seat, checkpoint: Checkpoint) -> int | None:
    """The stored model of the same name that differs in the fewest options.

    A few options decide which arrays a model has, and then another's are of no use.
    """
    options = seat.choice.options.model_dump()
    differences = {
        place: sum(model["options"].get(name) != value for name, value in options.items())
        for place, model in enumerate(checkpoint.facts["models"])
        if model["name"] == seat.choice.name
        and seat.model.section.fits(under(f"models/{place}", checkpoint.arrays))
    }
    return min(differences, key=differences.__getitem__, default=None)
