"""Blend, the default model: an item graph, popularity and embeddings, with a neural reranker.

`parameters` has what it learns, `ranking` how a list is made, and `training` what an event teaches.
`read_phase` and `write_phase` are its parts of a step, `budget` says how much work an event gets,
and `updates` what shards tell each other. docs/internals/blend.md has what each component is worth.
"""

from collections.abc import Sequence

import numpy as np

from streamrec.content.index import ContentIndex
from streamrec.content.options import GraphOptions
from streamrec.models.blend import updates as shard_updates
from streamrec.models.blend.budget import BudgetRange, widest_budget
from streamrec.models.blend.fast_math import scratch
from streamrec.models.blend.options import BlendOptions
from streamrec.models.blend.parameters.embeddings import Embeddings
from streamrec.models.blend.parameters.graph import Graph
from streamrec.models.blend.parameters.network import Network
from streamrec.models.blend.parameters.popularity import Popularity, Scratch
from streamrec.models.blend.parameters.tags import Tags
from streamrec.models.blend.ranking.mixture import Mixture
from streamrec.models.blend.ranking.stages import Parameters, Workspace
from streamrec.models.blend.read_phase import Ranker, find_unvisited, rank, sample_for_training
from streamrec.models.blend.training.attribution import Attribution, assign_credit
from streamrec.models.blend.training.credit import Credits
from streamrec.models.blend.training.embedding_training import EmbeddingTrainer
from streamrec.models.blend.training.gradients import PendingUpdates
from streamrec.models.blend.training.rate_limit import RateLimit
from streamrec.models.blend.training.user_log import UserLog
from streamrec.models.blend.write_phase import AHEAD, POPULARITY_STRIPE, Learner, learn
from streamrec.models.contract import (
    MAX_CANDIDATES,
    Events,
    ItemFilter,
    Model,
    ModelContext,
    Queries,
    RankedLists,
    UpdateTypes,
)
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, U32, Array, Mask
from streamrec.state.rows import ALL_ROWS, has_stripe

_NO_ITEMS = np.zeros(0, np.uint32)


class Blend(Model[BlendOptions]):
    """An item graph, popularity and embeddings, with a reranker that learns online."""

    options_type = BlendOptions

    def __init__(self, options: BlendOptions, section: ArrayGroup, context: ModelContext) -> None:
        super().__init__(options, section, context)
        content_index = ContentIndex(GraphOptions(dictionary=options.dictionary), section)
        self.content_index = content_index if options.content else None
        self.params = Parameters(
            Graph.declare(section, context.edges),
            Popularity.declare(section),
            Mixture.declare(section),
            Network.declare(section),
            Embeddings.declare(section),
            content_index.related,
            Tags.declare(section),
            BudgetRange.declare(section, options),
        )
        widest, batch, by_user = widest_budget(options), context.batch, context.user_arrays.by_user
        updates = PendingUpdates.declare(section, batch)
        workspace = Workspace.of(section.capacity, widest, uses_tags=options.fields)
        self._ranker = Ranker(self.params, workspace, updates)
        self._sampled = np.zeros(batch, np.uint32)
        self._no_filter = ItemFilter(np.zeros(0, np.bool_), context.repeats)

        credits = Credits.declare(section, batch, widest.reach)
        limit = RateLimit.declare(section, by_user)
        log = UserLog.declare(section, by_user, context)
        self._attribution = Attribution(
            credits, limit, log, self.params.budgets, self.params.popularity
        )
        links = 2 * widest.reach * batch + 2 * AHEAD
        self._learner = Learner(
            degree=min(options.degree, context.row),
            memory=float(options.memory),
            params=self.params,
            updates=updates,
            credits=credits,
            limit=limit,
            log=log,
            trainer=EmbeddingTrainer.declare(section),
            top_scratch=Scratch.of(section.capacity, batch),
            ends=np.zeros((links, 2), np.uint32),
            gains=scratch(links, 4),
            ageing=scratch(links),
        )
        self._exported = shard_updates.Updates.for_step(batch, widest)
        self._quota = shard_updates.quota_for(options.memory, context.shards)
        self._remote_histories = shard_updates.Histories.for_step(batch)

    def start(self) -> None:
        self.params.mixture.start()
        self.params.network.start()

    def rank(
        self, queries: Queries, which: U32, item_filter: ItemFilter, lists: RankedLists
    ) -> None:
        self._rank(queries, which, item_filter, lists)

    def score(self, queries: Queries, query: int, candidates: U32) -> F32:
        """Rank among the candidates, even the user's own and those that no edge leads to."""
        if len(candidates) > MAX_CANDIDATES:
            raise ValueError(f"give at most {MAX_CANDIDATES:,} candidates")
        lists, which = RankedLists.empty(1, len(candidates)), np.array([query], np.uint32)
        if len(candidates):
            given = np.ascontiguousarray(candidates, np.uint32)
            self._rank(queries, which, self._no_filter, lists, given=given)
        scores: F32 = lists.scores[0]
        return scores

    def observe(
        self,
        events: Events,
        queries: Queries,
        which: U32,
        item_filter: ItemFilter,
        lists: RankedLists,
    ) -> None:
        assign_credit(self._attribution, events, queries, which, item_filter.repeats)
        ranker, credits = self._ranker, self._attribution.credits
        count = sample_for_training(
            ranker, credits, events, queries, which, item_filter, self._reads_tags, self._sampled
        )
        self._rank(queries, self._sampled[:count], item_filter, lists, next_items=events.item)

    def learn(self, events: Events, queries: Queries, which: U32, share: int) -> None:
        if has_stripe(share, POPULARITY_STRIPE) and self._reads_tags:
            chosen = which[self._ranker.updates.heads["reads_tags"][which]]
            self.params.tags.read(self.context.catalog, events.item[chosen])
        learn(self._learner, events, queries, which, share)

    @classmethod
    def update_types(cls, options: BlendOptions) -> UpdateTypes:
        return shard_updates.UPDATE_TYPES

    def export_updates(self, events: Events, queries: Queries, which: U32) -> Sequence[Array]:
        return shard_updates.export(
            self._learner, self._quota, events, queries, which, self._exported
        )

    def apply_updates(
        self, events: Events, queries: Queries, which: U32, updates: Sequence[Array]
    ) -> None:
        histories, given = self._remote_histories, shard_updates.Updates(*updates)
        queries = queries._replace(items=histories.items, gaps=histories.gaps)
        shard_updates.load(
            self._learner, events, queries, which, given, histories, self._reads_tags
        )
        self.learn(events, queries, which, ALL_ROWS)

    def drop(self, gone: Mask) -> None:
        super().drop(gone)
        self._attribution.log.drop(gone)

    def refresh(self, items: int) -> None:
        self.params.popularity.refresh(items)
        last_seen = self.params.popularity.last_seen[:items]
        self.params.tags.refresh(last_seen)
        self._learner.trainer.refresh(last_seen)

    def _rank(
        self,
        queries: Queries,
        which: U32,
        item_filter: ItemFilter,
        lists: RankedLists,
        next_items: U32 = _NO_ITEMS,
        given: U32 = _NO_ITEMS,
    ) -> None:
        # A call without queries is a warm-up, which must reach every kernel.
        if self.params.tags.in_use[0] or len(which) == 0:
            items = np.empty(len(which), np.uint32)
            if count := find_unvisited(self.params, queries, which, items):
                self.params.tags.read_unvisited(self.context.catalog, items[:count])
        rank(self._ranker, queries, which, item_filter, lists, next_items, given)

    @property
    def _reads_tags(self) -> bool:
        return self.options.fields and self.context.catalog.revision > 0
