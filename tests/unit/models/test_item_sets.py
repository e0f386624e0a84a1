"""Tables of sets, which kernels read by address."""

import weakref

import numpy as np

from streamrec.models.item_sets import ItemSet, contains, table_of


def set_of(*items):
    return ItemSet(np.array([sum(1 << item for item in items)], np.uint64), None)


def test_each_query_has_its_own_set_unless_there_is_one_for_all():
    def members(table):
        return [[item for item in range(64) if contains(table, query, item)] for query in (0, 1)]

    assert members(table_of([set_of(1, 63), set_of(2)])) == [[1, 63], [2]]
    assert members(table_of([set_of(5)])) == [[5], [5]]


def test_a_table_keeps_its_bitmaps_alive():
    only = set_of(1)
    table, bitmap = table_of([only]), weakref.ref(only.bitmap)
    del only
    assert bitmap() is not None
    del table
    assert bitmap() is None
