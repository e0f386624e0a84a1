"""The table of entities."""

from contextlib import closing

from streamrec.content.extraction import Extraction
from streamrec.content.index import ContentIndex
from streamrec.content.options import GraphOptions
from streamrec.content.topicality import EntityStatistics
from streamrec.state.arena import Arena
from streamrec.state.array_group import ArrayGroup


def test_removing_pages_makes_room_in_a_full_table():
    with closing(Arena()) as arena:
        index = ContentIndex(GraphOptions(), ArrayGroup(arena, 2000))
    statistics = EntityStatistics(index)

    def add(page):
        mentions = statistics.add("", Extraction([f"{page}-{n}" for n in range(500)], [1] * 500))
        statistics.sweep()
        return mentions

    pages = [add(page) for page in range(index.max_entities // 500)]
    assert not len(pages[-1].entities)
    statistics.remove(pages[0])
    statistics.sweep()
    assert len(add("new").entities) == 500
