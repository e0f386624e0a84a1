"""Each user's topics, as a row of keywords in ascending order. The row's keys are not used."""

import numpy as np

from streamrec.jit import jitable, kernel
from streamrec.models.pigeon.visits import UNDECIDED
from streamrec.state.arrays import F64, I64, NULL_NUMBER, U32, Array
from streamrec.state.rows import RaggedArray, append, read, resize

# A profile holds a user's largest topics only, which bounds the cost of a matching.
MAX_TOPICS = 16

KEYWORD = np.dtype([("word", np.uint32), ("topic", np.uint32), ("relevance", np.float32)])


def profile_of(words: I64, relevance: F64) -> Array:
    columns, topics = np.nonzero(relevance[:MAX_TOPICS].T)
    profile = np.empty(len(topics), KEYWORD)
    profile["word"], profile["topic"] = words[columns], topics
    profile["relevance"] = relevance[topics, columns]
    return profile


@kernel
def replace(profiles: RaggedArray, users: U32, keywords: Array, bounds: I64) -> None:
    """Give each user their slice of `keywords`."""
    for at, user in enumerate(users):
        resize(profiles, user, 0)
        for keyword in keywords[bounds[at] : bounds[at + 1]]:
            append(profiles, user, NULL_NUMBER, keyword)


@kernel
def count_topics(profiles: RaggedArray, users: U32, counts: I64) -> None:
    for at, user in enumerate(users):
        counts[at] = _topics_in(read(profiles, user)[1])


@jitable
def _topics_in(profile: Array) -> int:
    count = 0
    for keyword in profile:
        count = max(count, keyword["topic"] + 1)
    return count


@kernel
def suggest(profiles: RaggedArray, users: U32, words: U32, bounds: I64, topics: I64) -> None:
    """For each user, the topic nearest to their slice of `words`. The larger wins a tie."""
    for at, user in enumerate(users):
        profile, best = read(profiles, user)[1], 0.0
        topics[at] = UNDECIDED
        for topic in range(_topics_in(profile)):
            nearness = 0.0
            for keyword in profile:
                if keyword["topic"] == topic:
                    for word in words[bounds[at] : bounds[at + 1]]:
                        nearness += keyword["relevance"] * (keyword["word"] == word)
            if nearness > best:
                topics[at], best = topic, nearness


@kernel
def weigh_edges(
    profiles: RaggedArray, ones: U32, others: U32, starts: I64, widths: I64, edges: F64
) -> None:
    """For each pair of users, write the dot products of their topics as a matrix in `edges`."""
    for pair in range(len(ones)):
        ours, theirs, first = read(profiles, ones[pair])[1], read(profiles, others[pair])[1], 0
        for keyword in ours:
            while first < len(theirs) and theirs[first]["word"] < keyword["word"]:
                first += 1
            line = starts[pair] + keyword["topic"] * widths[pair]
            for match in theirs[first:]:
                if match["word"] != keyword["word"]:
                    break
                edges[line + match["topic"]] += keyword["relevance"] * match["relevance"]
