"""Plain ways to ask for `similar` lists, and to make embeddings for them."""

import numpy as np

from streamrec.engine import Query
from tests.support.pages import NOW, stock


def like(engine, item, n=10, **query):
    """The items listed as similar, without those that only fill the list."""
    query = Query(n, NOW, history=[item], **{"scenario": "similar"} | query)
    answer = engine.query_engine().answer(query)
    return [one for one, score in zip(answer.items, answer.scores, strict=True) if score > 0]


def titled(engine, **titles):
    stock(engine, **{item: {"title": title} for item, title in titles.items()})


def embedded(engine, vectors, first=0, **fields):
    """The items are named by their row, counted from `first`."""
    rows = enumerate(vectors.tolist(), first)
    stock(engine, **{str(at): {"embedding": vector, **fields} for at, vector in rows})


def unit_vectors(count, length=16, seed=0):
    vectors = np.random.default_rng(seed).normal(size=(count, length))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
