"""Trains the network on replayed events, and keeps a moving average of its weights for ranking.

Training is the slow part of a step, so it runs in the read phase, where it holds up no HTTP request
and no other worker. It changes only weights that no list is made from. The write phase then moves
the averages towards them.
"""

import math
from functools import cached_property

import numpy as np

from streamrec.models.sequence.embeddings import Embeddings, apply_gradients, update_averages
from streamrec.models.sequence.minibatch import ROWS, TARGETS, Minibatch, draw_minibatch
from streamrec.models.sequence.replay import ReplayLog
from streamrec.models.sequence.weights import SIZE, initial_weights
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32

_DROPOUT, _DROPOUT_POOL = 0.2, 1 << 20
# The averages remember this share of all updates, and at most this many.
_AVERAGED_SHARE, _MAX_AVERAGED = 0.05, 400
# Adam's bias correction has vanished long before, and its counter has only 32 bits.
_MAX_ADAM_COUNT = 1_000_000


class Trainer:
    """The dense weights, their optimiser, and how much training is due."""

    def __init__(
        self, section: ArrayGroup, log: ReplayLog, embeddings: Embeddings, repeats: bool
    ) -> None:
        self._log, self._embeddings, self._repeats = log, embeddings, repeats
        self._dense = section.fixed("network_trained", np.float32, 3, SIZE)  # as in `DenseState`
        self.averaged = section.fixed("network_averaged", np.float32, SIZE)
        self._updates = section.fixed("network_updates", np.int64, 1)
        self._averaged_at = section.fixed("network_averaged_at", np.int64, 1)
        self._due = section.fixed("network_due", np.float64, 1)  # in targets
        self._slot_of = np.zeros(section.capacity, np.uint32)

    def start(self) -> None:
        self._dense[0] = self.averaged[:] = initial_weights()

    def warm_up(self) -> None:
        """Load JAX and compile an update, changing nothing."""
        batch, _, gradients = self._compute(np.random.default_rng(0))
        apply_gradients(self._embeddings, batch.items[:0], gradients, self._slot_of)

    def schedule(self, targets: float) -> None:
        """Ask for training on so many more replayed events."""
        self._due[0] += targets

    def train(self, seed: int) -> None:
        """Make the updates that are due."""
        while self._due[0] >= ROWS * TARGETS:
            rng = np.random.default_rng([seed, self._updates[0]])
            batch, self._dense[:], gradients = self._compute(rng)
            apply_gradients(self._embeddings, batch.items, gradients, self._slot_of)
            self._due[0] -= ROWS * TARGETS
            self._updates[0] += 1

    def average(self) -> None:
        """Move the averages by the updates since the last call."""
        updates = int(self._updates[0])
        memory = float(min(1 + _AVERAGED_SHARE * updates, _MAX_AVERAGED))
        update_averages(self._embeddings, updates, memory)
        if behind := updates - int(self._averaged_at[0]):
            self.averaged += (1 - math.exp(-behind / memory)) * (self._dense[0] - self.averaged)
            self._averaged_at[0] = updates

    def _compute(self, rng: np.random.Generator) -> tuple[Minibatch, F32, F32]:
        """Draw a minibatch. Returns it, the next dense state and its embeddings' gradients."""
        from streamrec.models.sequence import network

        batch = Minibatch.empty()
        key = rng.integers(2**63, dtype=np.uint64)
        draw_minibatch(self._log, batch, self._slot_of, key, self._repeats)
        state, gradients = network.update(
            network.DenseState(*self._dense),
            min(int(self._updates[0]), _MAX_ADAM_COUNT),
            self._embeddings.trained.take(batch.items, axis=0),
            batch,
            [self._dropout(shape, rng) for shape in network.DROPOUT_SHAPES],
        )
        return batch, np.array(state), np.array(gradients)

    def _dropout(self, shape: tuple[int, ...], rng: np.random.Generator) -> F32:
        """Dropout's factors, as a random stretch of a pool, since new ones are slow to draw."""
        start = rng.integers(_DROPOUT_POOL - math.prod(shape))
        return self._dropout_pool[start : start + math.prod(shape)].reshape(shape)

    @cached_property
    def _dropout_pool(self) -> F32:
        is_kept = np.random.default_rng(0).random(_DROPOUT_POOL) >= _DROPOUT
        return (is_kept / (1 - _DROPOUT)).astype(np.float32)
