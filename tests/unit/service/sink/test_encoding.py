import json

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamrec.kafka.settings import TopicPartition
from streamrec.models.contract import RankedLists
from streamrec.service.sink.encoding import ListEncoder
from streamrec.service.source.offsets import PartitionOffsets
from streamrec.state.arena import Arena
from streamrec.state.vocabulary import StringColumn, Vocabulary

MODEL, TOPICS = 'igsi:"odd"', ("web", "app")
texts = st.text(min_size=1, max_size=40) | st.just('"' * 1024)
scores = st.floats(-(2.0**30), 2.0**30, width=32)
answers = st.tuples(
    texts,
    st.dictionaries(texts, scores, max_size=3),
    st.integers(-(10**14), 10**14),
    st.fixed_dictionaries(
        {
            "partition": st.integers(0, 10_000),
            "offset": st.integers(0, 2**63 - 1),
            "topic": st.sampled_from(TOPICS),
        },
        optional={"index": st.integers(0, 999)},
    ),
)


@pytest.mark.parametrize(("output", "read"), [("json", json.loads), ("msgpack", msgpack.unpackb)])
def test_a_message_reads_back_as_it_was_meant(output, read):
    render, ids = ListEncoder(MODEL, output, TOPICS), Vocabulary(Arena(), 10_000)
    ids.load()

    @given(st.lists(answers, min_size=1, max_size=4))
    def check(given_answers):
        size = len(given_answers) + 1
        lists = RankedLists(
            np.zeros((size, 3), np.uint32), np.zeros((size, 3), np.float32), np.zeros(size, int)
        )
        labels = np.zeros((size, 4), np.int64)
        for event, (_, listed, time, source) in enumerate(given_answers, 1):
            lists.size[event] = len(listed)
            lists.items[event, : len(listed)] = ids.numbers(list(listed), create=True)
            lists.scores[event, : len(listed)] = list(listed.values())
            key = PartitionOffsets(TopicPartition(source["topic"], source["partition"]), 0, 0).key
            labels[event] = time, key, source["offset"], source.get("index", -1)
        users = StringColumn.of([b"unanswered", *(answer[0].encode() for answer in given_answers)])
        messages = render(np.arange(1, size, dtype=np.uint32), users, labels, lists, ids)
        if output == "msgpack":
            assert messages == [msgpack.packb(read(message)) for message in messages]
        assert list(map(read, messages)) == [
            {
                "user": user,
                "items": list(listed),
                "scores": pytest.approx(list(listed.values()), abs=6e-7, rel=1e-12),
                "model": MODEL,
                "timestamp": time,
                "source": source,
            }
            for user, listed, time, source in given_answers
        ]

    check()
