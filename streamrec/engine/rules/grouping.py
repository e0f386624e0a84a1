"""The rule `one_per`: a list has at most one item for each value of a field."""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable, kernel
from streamrec.models.contract import RankedLists
from streamrec.state.arrays import I64, U32
from streamrec.state.field_table import FieldColumns, FieldTable, code_at

# The group of an item that lacks the field. Any number of those may be listed.
NO_GROUP = 0
_SIGN_BIT = -(2**63)


class Grouping(NamedTuple):
    """The columns of the field that items are grouped by. A list counts as its first member."""

    columns: FieldColumns
    text_column: int
    number_column: int

    @classmethod
    def by(cls, fields: FieldTable, name: str | None) -> Self:
        if name is None:
            return cls(fields.columns, 0, 0)
        return cls(fields.columns, fields.text_column(name), fields.number_column(name))


@jitable
def group_of(grouping: Grouping, item: int) -> int:
    """A key that items of equal value share."""
    columns, column = grouping.columns, grouping.number_column
    if column and columns.has_number[column, item]:
        return _group_of_number(columns.numbers[column, item])
    code = code_at(columns, grouping.text_column, item, 0) if grouping.text_column else NO_GROUP
    return _group_of_number(columns.code_numbers[code]) if columns.is_number[code] else code


@jitable
def _group_of_number(number: float) -> int:
    return int(np.float64(number + 0.0).view(np.int64) ^ _SIGN_BIT)


@jitable
def find_group(groups: I64, group: int) -> int:
    """The position of a group among those of a list, or -1."""
    position = -1
    for at in range(len(groups) if group != NO_GROUP else 0):
        position = max(position, at if groups[at] == group else -1)
    return position


@kernel
def cut(
    draft: RankedLists, which: U32, grouping: Grouping, groups: I64, size: int, lists: RankedLists
) -> None:
    """Copy the best `size` items of each draft, skipping any whose group is listed already."""
    for query in which:
        kept = 0
        for rank in range(draft.size[query]):
            if kept == size:
                break
            item = draft.items[query, rank]
            groups[kept] = group_of(grouping, item)
            if find_group(groups[:kept], groups[kept]) < 0:
                lists.items[query, kept] = item
                lists.scores[query, kept] = draft.scores[query, rank]
                kept += 1
        lists.size[query] = kept
