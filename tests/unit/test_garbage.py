"""The garbage collector's thresholds are set in one module."""

import gc

from streamrec.garbage import rare_collection
from tests.conftest import CHECKOUT


def test_no_other_module_sets_a_threshold():
    files = (CHECKOUT / "streamrec").rglob("*.py")
    assert [file.name for file in files if "gc.set_threshold" in file.read_text()] == ["garbage.py"]


def test_rare_collection_ends_with_its_block():
    before = gc.get_threshold()
    with rare_collection():
        assert gc.get_threshold() != before
    assert gc.get_threshold() == before
