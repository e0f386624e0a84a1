"""The mixer: a softmax regression that learns how far to trust blend, and how far the network.

It learns from events that neither has seen yet, by online Newton steps. Each of four contexts has
its own weights: within a session or after a break, and with a short or a long history.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, F64, I64, U32

# A candidate's features: the logs of its score and of its inverse rank in blend's list, its score
# by the network, and the log of its frequency, which that score is relative to.
BLEND, RANK, NETWORK, FREQUENCY = range(FEATURES := 4)
CONTEXTS = 4
NO_SAMPLE = -1
# A smaller weight of the network counts as zero, and the list is then blend's own.
MIN_WEIGHT = 0.05
# A context remembers about this many samples.
_MEMORY = 2000
# The curvature that is added to the samples' own, which keeps early steps small.
_DAMPING = 50 * np.eye(FEATURES)
# Newton's method overshoots where the curvature changes, so no step moves a weight further.
_MAX_STEP = 0.25
# An event's weight counts up to this, so that no single one can throw the weights far.
_MAX_EVENT_WEIGHT = 20


class Mixer(NamedTuple):
    """The weights by context, and each event's gradient and Hessian for the next update."""

    weights: F64
    curvature: F64  # the fading sum of the samples' `covariances`
    contexts: I64  # NO_SAMPLE for an event that teaches nothing
    gradients: F64  # the features of the event's item, less their expected values
    covariances: F64  # the features' covariance among the candidates

    @classmethod
    def declare(cls, section: ArrayGroup, batch: int) -> Self:
        return cls(
            weights=section.fixed("mixer_weights", np.float64, CONTEXTS, FEATURES),
            curvature=section.fixed("mixer_curvature", np.float64, CONTEXTS, FEATURES, FEATURES),
            contexts=section.unsaved(np.int64, batch),
            gradients=section.unsaved(np.float64, batch, FEATURES),
            covariances=section.unsaved(np.float64, batch, FEATURES, FEATURES),
        )

    def start(self) -> None:
        self.weights[:, BLEND] = 1

    def network_weight(self) -> float:
        """The network's greatest weight in any context, or 0."""
        weight = float(self.weights[:, NETWORK].max())
        return weight if weight >= MIN_WEIGHT else 0.0

    def learn(self, which: U32, event_weights: F32) -> None:
        """Take one Newton step in each context that has samples among these events."""
        contexts = self.contexts[which]
        for context in set(contexts.tolist()) - {NO_SAMPLE}:
            samples = which[contexts == context]
            counts = np.minimum(event_weights[samples], _MAX_EVENT_WEIGHT)
            curvature = self.curvature[context]
            curvature *= np.exp(-len(samples) / _MEMORY)
            curvature += np.einsum("s,sij->ij", counts, self.covariances[samples])
            gradient = np.einsum("s,si->i", counts, self.gradients[samples])
            step = np.linalg.solve(curvature + _DAMPING, gradient)
            self.weights[context] += step / max(np.abs(step).max() / _MAX_STEP, 1)
