"""`Recommender.stock` applies all of a change, or none."""

import sys

import pytest

from streamrec import Recommender
from streamrec.errors import InputError


def test_a_catalog_that_needs_the_missing_extra_changes_nothing(monkeypatch):
    monkeypatch.setitem(sys.modules, "trafilatura", None)
    monkeypatch.delitem(sys.modules, "streamrec.content.markup", raising=False)
    model = Recommender("content")
    with pytest.raises(InputError, match=r"the extra streamrec\[web\]"):
        model.stock([{"item": "tea"}, {"item": "page", "html": "<p>Green tea</p>"}])
    assert model.facts["items"] == 0
    model.stock({"item": "cup", "entities": {"tea": 1}, "html": "<p>Not read</p>"})
    assert model.facts["items"] == 1
