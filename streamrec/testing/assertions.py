"""What several checks require of lists and of state. Each raises `ContractError`."""

import math
from collections.abc import Collection, Mapping

from streamrec.testing.harness import ModelUnderTest, ScoredList, require


def require_filtered(
    model: ModelUnderTest, listed: ScoredList, unwanted: Collection[str], reason: str
) -> None:
    require_ordered(listed)
    require_none_of(listed, unwanted, reason)
    require_full(model, listed, 5)


def require_ordered(listed: ScoredList) -> None:
    items, scores = listed
    require(len(set(items)) == len(items), f"a list holds an item twice: {items}")
    require_valid(scores)
    require(scores == sorted(scores, reverse=True), f"a list is not best first: {scores}")


def require_valid(scores: list[float]) -> None:
    require(
        all(math.isfinite(score) and score >= 0 for score in scores),
        f"scores must be finite and not negative: {scores}",
    )


def require_none_of(listed: ScoredList, items: Collection[str], reason: str) -> None:
    wrong = [item for item in listed.items if item in items]
    require(not wrong, f"it listed {wrong}, which are {reason}. `selection.select` filters a list")


def require_full(model: ModelUnderTest, listed: ScoredList, size: int) -> None:
    require(
        len(listed.items) == size or not model.full_lists,
        f"a list has {len(listed.items)} items where {size} could be listed. Fill it with "
        "`selection.backfill`, or check the model with full_lists=False",
    )


def require_same_state(one: Mapping[str, bytes], other: Mapping[str, bytes], cause: str) -> None:
    different = sorted(
        name for name in one.keys() | other.keys() if one.get(name) != other.get(name)
    )
    require(not different, f"the saved arrays {different} differ: {cause}")
