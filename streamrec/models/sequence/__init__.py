"""Sequence: blend's list, reordered with a small attention network that trains all the time.

`network` defines the network, `trainer` trains it on minibatches from the `replay` log, and
`reranking` makes lists with it, by the weights of the `mixer`. See docs/internals/sequence.md.
"""

from importlib.util import find_spec

import numpy as np

from streamrec.errors import InputError
from streamrec.models.blend import Blend
from streamrec.models.contract import Events, ItemFilter, Model, ModelContext, Queries, RankedLists
from streamrec.models.sequence.embeddings import Embeddings, count_events
from streamrec.models.sequence.inference import Activations
from streamrec.models.sequence.mixer import FEATURES, NO_SAMPLE, Mixer
from streamrec.models.sequence.options import SequenceOptions
from streamrec.models.sequence.replay import ReplayLog, log_events, rebuild_index
from streamrec.models.sequence.reranking import CANDIDATES, Reranker, measure_samples, rerank
from streamrec.models.sequence.trainer import Trainer
from streamrec.models.sequence.weights import Weights
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, U32, Arrays, Mask
from streamrec.state.rows import leads

# The mixer learns from all of the first events, and then from fewer and fewer, down to this share.
_SAMPLE_ALL_UNTIL, _MIN_SAMPLE_SHARE = 20_000, 1 / 16
# After `_FULL_EFFORT_UNTIL` events, training slows in proportion as the network's weight falls
# below `_FULL_EFFORT_WEIGHT`. It never stops, so that the weight can rise again.
_FULL_EFFORT_UNTIL, _FULL_EFFORT_WEIGHT, _MIN_EFFORT_SHARE = 30_000, 0.3, 1 / 16


class Sequence(Model[SequenceOptions]):
    """Blend with an attention network: more accurate on long histories, at far more CPU."""

    options_type = SequenceOptions
    state_version = Blend.state_version

    def __init__(
        self, options: SequenceOptions, section: ArrayGroup, context: ModelContext
    ) -> None:
        if not (find_spec("jax") and find_spec("optax")):
            raise InputError(
                "the model sequence needs JAX and Optax. They are in the extra "
                "streamrec[sequence]. In a clone, run: pip install '.[sequence]'"
            )
        super().__init__(options, section, context)
        self.blend = Blend(options, section, context)
        self.content_index = self.blend.content_index
        self._blend_lists = RankedLists.empty(context.batch, context.top)
        self.mixer = Mixer.declare(section, context.batch)
        self.log = ReplayLog.declare(section, context)
        self._embeddings = Embeddings.declare(section)
        self._trainer = Trainer(section, self.log, self._embeddings, context.repeats)
        self._reranker = Reranker(
            Weights.of(self._trainer.averaged),
            self._embeddings,
            self.mixer,
            now=section.fixed("sequence_now", np.int64, 1),
            activations=Activations.empty(),
            features=np.zeros((CANDIDATES, FEATURES), np.float32),
            probabilities=np.zeros(CANDIDATES, np.float32),
        )
        self._is_main = False

    def start(self) -> None:
        self.blend.start()
        self._trainer.start()
        self.mixer.start()
        self._is_main = True  # Only the main process calls `start`.

    def rank(
        self, queries: Queries, which: U32, item_filter: ItemFilter, lists: RankedLists
    ) -> None:
        # A call without queries is a warm-up, which must reach every kernel.
        if len(which) and not self.mixer.network_weight():
            self.blend.rank(queries, which, item_filter, lists)
        else:
            wide = self._wide_lists(queries, which, item_filter, lists.items.shape[1])
            is_untrained = item_filter.repeats and not self.context.repeats
            rerank(self._reranker, queries, which, wide, lists, is_untrained)

    def score(self, queries: Queries, query: int, candidates: U32) -> F32:
        scores = self.blend.score(queries, query, candidates)
        order = np.lexsort((candidates, -scores))
        wide, lists = (RankedLists.empty(len(queries.start), len(order)) for _ in range(2))
        wide.items[query], wide.scores[query] = candidates[order], scores[order]
        wide.size[query] = len(order)
        which = np.array([query], np.uint32)
        rerank(self._reranker, queries, which, wide, lists, not self.context.repeats)
        scores[np.argsort(candidates)] = lists.scores[query, np.argsort(lists.items[query])]
        return scores

    def observe(
        self,
        events: Events,
        queries: Queries,
        which: U32,
        item_filter: ItemFilter,
        lists: RankedLists,
    ) -> None:
        self.blend.observe(events, queries, which, item_filter, self._blend_lists)
        samples = self._choose_samples(events, queries, which, item_filter.repeats)
        self.mixer.contexts[which] = NO_SAMPLE
        wide = self._wide_lists(queries, samples, item_filter)
        measure_samples(self._reranker, events, queries, samples, wide)
        if self._is_main and not len(which) and not self.log.logged[0]:
            self._trainer.warm_up()
        # One worker trains: the one with the step's first event to be learned, which is worker 0.
        if len(which) and events.serial[which[0]] == events.serial[0]:
            self._trainer.train(seed=int(queries.key[which[0]]))

    def notice(self, shown: U32) -> None:
        self.blend.notice(shown)

    def learn(self, events: Events, queries: Queries, which: U32, share: int) -> None:
        self.blend.learn(events, queries, which, share)
        if leads(share):
            log_events(self.log, events, queries, which, self.context.repeats)
            count_events(self._embeddings, events, queries, which)
            self._trainer.average()
            if len(which):
                self._reranker.now[0] = events.serial[which[-1]] + 1
                self.mixer.learn(which, events.weight)
                self._trainer.schedule(len(which) * self.effort())

    def effort(self) -> float:
        """How many events are replayed for each new one at present."""
        if self.log.logged[0] < _FULL_EFFORT_UNTIL:
            return self.options.effort
        share = self.mixer.network_weight() / _FULL_EFFORT_WEIGHT
        return self.options.effort * min(max(share, _MIN_EFFORT_SHARE), 1)

    def migrate(self, saved: Arrays, version: int) -> Arrays:
        return self.blend.migrate(saved, version)

    def drop(self, gone: Mask) -> None:
        self.blend.drop(gone)  # It clears the whole section, which the two share.

    def refresh(self, items: int) -> None:
        self.blend.refresh(items)
        rebuild_index(self.log)

    def _wide_lists(
        self, queries: Queries, which: U32, item_filter: ItemFilter, at_least: int = 0
    ) -> RankedLists:
        wide = RankedLists.empty(len(queries.start), max(CANDIDATES, at_least))
        self.blend.rank(queries, which, item_filter, wide)
        return wide

    def _choose_samples(self, events: Events, queries: Queries, which: U32, repeats: bool) -> U32:
        """The events that the mixer may learn from."""
        share = max(_SAMPLE_ALL_UNTIL / (self.log.logged[0] + 1), _MIN_SAMPLE_SHARE)
        is_drawn = (queries.key[which] >> 8 & 0xFFFF) < share * 0x10000
        samples: U32 = which[is_drawn & (repeats | ~events.repeat[which])]
        return samples
