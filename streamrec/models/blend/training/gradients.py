"""The gradients that the read phase computes for each event, for the write phase to apply."""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable
from streamrec.models.blend.budget import HIT_RANK
from streamrec.models.blend.parameters import network
from streamrec.models.blend.parameters.popularity import Popularity, mean_weight
from streamrec.models.blend.ranking import mixture
from streamrec.models.blend.ranking.stages import Parameters, RankState, Workspace
from streamrec.models.blend.simd import LANES
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, U32, Array
from streamrec.state.rows import find

NOT_SAMPLED = -1
UPDATE = np.dtype(
    [
        ("rarity", np.float32),  # of the item
        ("embedding_steps", np.uint8),  # how often the embeddings count it
        ("embeds", np.bool_),  # they train on it, beside drawing its item as a negative
        ("reads_tags", np.bool_),  # its item's tags are to be read from the catalog
        ("is_sample", np.bool_),
        ("is_hit", np.bool_),
        ("shortlisted", np.bool_),  # so the network has something to learn
        ("bucket", np.int16),  # of the context, if the mixture has
    ],
    align=True,
)


class PendingUpdates(NamedTuple):
    """A step's gradients, by event. All but `heads` is written only for training samples."""

    heads: Array
    shares: F32  # the mixture's
    gradient: F32  # the network's

    @classmethod
    def declare(cls, section: ArrayGroup, batch: int) -> Self:
        return cls(
            heads=section.unsaved(UPDATE, batch),
            shares=section.unsaved(np.float32, batch, mixture.SHARES, LANES),
            gradient=section.unsaved(np.float32, batch, network.ROWS, LANES),
        )


@jitable
def compute_gradients(
    params: Parameters,
    workspace: Workspace,
    state: RankState,
    item: int,
    updates: PendingUpdates,
    event: int,
) -> None:
    """Compute the gradients of the ranking in `workspace`, given that `item` came next.

    This uses up the shortlist's probabilities.
    """
    candidates, shortlist, update = workspace.candidates, workspace.shortlist, updates.heads[event]
    slot = candidates.slot_of[item]
    if candidates.scores[slot] == 0:
        return
    update["bucket"] = state.bucket
    shares = updates.shares[event]
    mixture.e_step(params.mixture, state.bucket, candidates, state.extent, slot, shares)

    items, errors = shortlist.items[: state.size], shortlist.probabilities[: state.size]
    target, ahead = find(items, item), 0
    if target < 0:
        return
    for probability in errors:
        ahead += probability > errors[target]
    update["shortlisted"], update["is_hit"] = True, ahead < HIT_RANK
    if params.popularity.weighted[0]:
        _remove_weights(params.popularity, items, errors)
    for position in range(state.size):
        errors[position] = np.float32(position == target) - errors[position]
    network.backward(
        shortlist.weights,
        shortlist.context_features,
        shortlist.features,
        shortlist.hidden,
        errors,
        updates.gradient[event],
    )


@jitable
def _remove_weights(popularity: Popularity, items: U32, probabilities: F32) -> None:
    """Turn scores into interaction probabilities, by dividing each by its item's mean weight.

    A score stands for that probability times the weight. Trained on the scores as they are, the
    network would learn to cancel the weights. This is a logit adjustment.
    """
    norm = np.float32(0)
    for position, item in enumerate(items):
        probabilities[position] /= mean_weight(popularity, item)
        norm += probabilities[position]
    for position in range(len(items)):
        probabilities[position] /= norm
