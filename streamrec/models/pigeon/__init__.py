"""PIGEON (Yang, Fan, Wang and Zhou, 2010): topic-aware Markov models of similar users."""

from importlib.util import find_spec

import numpy as np

from streamrec.errors import InputError
from streamrec.models.baselines.base import SingleWriterModel
from streamrec.models.contract import Events, ItemFilter, ModelContext, Queries, RankedLists
from streamrec.models.pigeon.chains import Candidates, Chains
from streamrec.models.pigeon.options import PigeonOptions
from streamrec.models.pigeon.scoring import (
    NeighbourIndex,
    Neighbours,
    find_neighbours,
    index_events,
    score_candidates,
)
from streamrec.models.pigeon.visits import UNDECIDED, Visits, record, sweep_states
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F64, NULL_NUMBER, U32, Mask
from streamrec.state.rows import SIZE, entries, owned

# Queries ranked at a time, which bounds the scratch space.
_CHUNK = 256


class Pigeon(SingleWriterModel[PigeonOptions]):
    """Where users with similar topics went next, by URLs and jumps alone (Yang et al. 2010)."""

    options_type = PigeonOptions
    trend_counts_repeats = False

    def __init__(self, options: PigeonOptions, section: ArrayGroup, context: ModelContext) -> None:
        if not (find_spec("sklearn") and find_spec("scipy")):
            raise InputError(
                "the model pigeon needs scikit-learn and SciPy. "
                "They are in the extra streamrec[web]. In a clone, run: pip install '.[web]'"
            )
        super().__init__(options, section, context)
        self._candidates = Candidates.empty()
        self._uses_topics = options.topical or options.weights == "similarity"
        # Not at the top, so that the model can be listed without the extra.
        from streamrec.models.pigeon.refitting import Refitter

        user_arrays = context.user_arrays
        self._visits = Visits.declare(user_arrays.by_user, options, context)
        self._refitter = Refitter(
            self._visits, user_arrays.by_user, context.item_ids, options, context
        )
        self._index = NeighbourIndex(
            chains=Chains(
                self._visits.rows,
                options.order,
                options.topical,
                options.candidates,
                float(options.penalty),
            ),
            recent_users=user_arrays.by_item.rows("leavers", context.edges),
            neighbours=min(options.neighbours, context.row),
            session=self._visits.session,
        )

    def edges(self) -> int:
        return entries(self._visits.rows)

    def rank_unfilled(
        self, queries: Queries, which: U32, item_filter: ItemFilter, lists: RankedLists
    ) -> None:
        index = self._index
        for chunk in np.split(which, range(_CHUNK, len(which), _CHUNK)):
            neighbours = Neighbours.of(len(chunk), index.neighbours)
            find_neighbours(index, queries, chunk, neighbours)
            weights = self._user_weights(neighbours, queries.user[chunk])
            score_candidates(
                index,
                neighbours,
                weights,
                self._candidates,
                self.board,
                queries,
                chunk,
                item_filter,
                lists,
            )

    def observe(
        self,
        events: Events,
        queries: Queries,
        which: U32,
        item_filter: ItemFilter,
        lists: RankedLists,
    ) -> None:
        self._refitter.read_counters(events, which)

    def update(self, events: Events, queries: Queries, which: U32) -> None:
        index_events(self._index, events, queries, which)

    def learn(self, events: Events, queries: Queries, which: U32, share: int) -> None:
        """Record the visits and refit topics, each worker for its share of the users."""
        super().learn(events, queries, which, share)
        ours = which[owned(share, events.user[which])]
        if self._uses_topics:
            record(self._visits, events, queries, ours, self._refitter.suggest(events, ours))
            self._refitter.refit(events, which, share)
        else:
            record(self._visits, events, queries, ours, np.full(len(ours), UNDECIDED))

    def drop(self, gone: Mask) -> None:
        super().drop(gone)
        rows = self._visits.rows
        sweep_states(rows, np.flatnonzero(rows.heads[:, SIZE]), gone)

    def _user_weights(self, neighbours: Neighbours, query_users: U32) -> F64:
        present = neighbours.user != NULL_NUMBER
        weights: F64 = present.astype(np.float64)
        if self.options.weights == "similarity":
            weights[present] = self._refitter.compare(
                np.repeat(query_users, present.sum(axis=1)), neighbours.user[present]
            )
        elif self.options.weights == "pooled":
            # A single chain would know the longest state that anybody has, and use no other.
            shorter = neighbours.order < neighbours.order.max(axis=1, keepdims=True)
            neighbours.user[shorter], neighbours.frequency[shorter] = NULL_NUMBER, 0
            totals = neighbours.frequency.sum(axis=1, keepdims=True)
            weights = neighbours.frequency / np.maximum(totals, 1)
        return weights
