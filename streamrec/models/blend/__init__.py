"""Blend: a self-tuning mixture over the item graph and trends, corrected by a small network.

`ranking` shows how a list is made, `reading` and `learning` how the model takes part in a step,
and docs/blend.md what each part is worth.
"""

import numpy as np

from streamrec.models.blend.arithmetic import scratch
from streamrec.models.blend.candidates import Candidates
from streamrec.models.blend.crowd import Ballot, Crowd
from streamrec.models.blend.graph import Graph
from streamrec.models.blend.learning import AHEAD, Learner, learn
from streamrec.models.blend.lessons import Notes
from streamrec.models.blend.mixture import Mixture
from streamrec.models.blend.network import Network
from streamrec.models.blend.options import BlendOptions
from streamrec.models.blend.ranking import Desk, Knowledge, Setup
from streamrec.models.blend.reading import Reader, answer, take_notes
from streamrec.models.blend.shortlist import Shortlist
from streamrec.models.blend.taste import Tastes
from streamrec.models.content.library import Library
from streamrec.models.content.options import GraphOptions
from streamrec.models.contract import Asks, Bounds, Events, Lists, Model, Rules
from streamrec.state.arrays import Numbers
from streamrec.state.section import Section

_NO_PICKS = np.zeros(0, np.uint32)


class Blend(Model[BlendOptions]):
    """Transitions, trends and taste, weighed by a ranker that tunes itself."""

    options_type = BlendOptions

    def __init__(self, options: BlendOptions, section: Section, bounds: Bounds) -> None:
        super().__init__(options, section, bounds)
        setup = Setup(
            reach=options.reach,
            degree=min(options.degree, bounds.row),
            memory=float(options.memory),
            shortlist=options.shortlist,
            taste=options.taste,
            study=float(options.study),
        )
        library = Library(GraphOptions(dictionary=options.dictionary), section)
        self.library = library if options.content else None
        self.known = Knowledge(
            Graph.declare(section, bounds.edges),
            Crowd.declare(section),
            Mixture.declare(section),
            Network.declare(section),
            Tastes.declare(section),
            library.related,
        )
        notes = Notes.declare(section, bounds.batch, options.shortlist)
        candidates = Candidates.of(section.capacity, options)
        room = len(candidates.items) + options.shortlist
        desk = Desk(
            candidates,
            Shortlist.of(options.shortlist),
            keys=scratch(room),
            kept=scratch(room),
            places=np.zeros(room, np.uint32),
            taken=np.zeros(section.capacity, np.bool_),
        )
        links = 2 * options.reach * bounds.batch + 2 * AHEAD
        self._reader = Reader(setup, self.known, desk, notes)
        self._learner = Learner(
            setup,
            self.known,
            notes,
            Ballot.of(section.capacity, bounds.batch),
            ends=np.zeros((links, 2), np.uint32),
            gains=scratch(links, 4),
        )
        self._chosen = np.zeros(bounds.batch, np.uint32)

    def start(self) -> None:
        self.known.mixture.start()
        self.known.network.start()

    def rank(self, asks: Asks, which: Numbers, rules: Rules, lists: Lists) -> None:
        answer(self._reader, asks, which, rules, lists, _NO_PICKS)

    def observe(
        self, events: Events, asks: Asks, which: Numbers, rules: Rules, lists: Lists
    ) -> None:
        count = take_notes(self._reader, events, asks, which, rules, self._chosen)
        answer(self._reader, asks, self._chosen[:count], rules, lists, events.item)

    def learn(self, events: Events, asks: Asks, which: Numbers, share: int) -> None:
        learn(self._learner, events, asks, which, share)

    def refresh(self, items: int) -> None:
        self.known.crowd.refresh(items)
