"""Reading ids and times a column at a time.

Each function takes the common forms at once and hands any other value to the exact rule in
`preprocessing.values`. Where that might reject a value, it marks the row as `doubtful`.
"""

from collections.abc import Container, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import repeat
from operator import floordiv, sub
from types import NoneType
from typing import Any

import numpy as np

from streamrec.errors import Rejected
from streamrec.ids import MAX_ID_BYTES
from streamrec.pipeline.columns import bounds_of, no_strings
from streamrec.pipeline.projection import Column
from streamrec.preprocessing.times import NANOSECONDS, YEAR_10000, epoch_unit
from streamrec.preprocessing.values import UNDATED, read_time
from streamrec.state.arrays import I64, Mask
from streamrec.state.vocabulary import StringColumn

Texts = Sequence[str]  # empty where a row has no value
_EPOCH = datetime(1970, 1, 1)
_SAFE_INTEGERS = range(-(2**63), 2**63)


def read_texts(columns: Sequence[Column], placeholders: frozenset[str], doubtful: Mask) -> Texts:
    """Each row's first real id among `columns`, with integers as their digits."""
    found: Texts = ()
    for column in columns:
        if texts := _texts(column, placeholders, doubtful):
            found = [a or b for a, b in zip(found, texts, strict=True)] if found else texts
    return found


def encode(texts: Texts, doubtful: Mask) -> StringColumn:
    """Ids as UTF-8."""
    if not texts:
        return no_strings(len(doubtful))
    if (joined := "".join(texts)).isascii():
        lengths, data = np.fromiter(map(len, texts), np.int64, len(texts)), joined.encode()
    else:
        encoded = [text.encode(errors="replace") for text in texts]
        lengths, data = np.fromiter(map(len, encoded), np.int64, len(texts)), b"".join(encoded)
        if data.decode() != joined:
            doubtful |= [one.decode() != text for one, text in zip(encoded, texts, strict=True)]
    doubtful |= lengths > MAX_ID_BYTES
    return StringColumn(np.frombuffer(bytearray(data), np.uint8), bounds_of(lengths))


def first_present(columns: Sequence[Column]) -> Column:
    """Each row's first value among `columns` that is neither null nor empty text."""
    found = columns[0]
    for column in columns[1:]:
        if set(map(type, found)) != {str} or not all(found):
            pairs = zip(found, column, strict=True)
            found = [b if a is None or (type(a) is str and not a) else a for a, b in pairs]
    return found


def read_times(column: Column, doubtful: Mask) -> I64:
    """Epoch milliseconds, or UNDATED."""
    types = set(map(type, column))
    if types == {NoneType}:
        return np.full(len(column), UNDATED)
    with suppress(OverflowError, TypeError, ValueError):
        if types == {int}:
            times = np.array(column, np.int64)
            unit = epoch_unit(times.min())
            if unit and unit == epoch_unit(times.max()):
                factor = NANOSECONDS[unit]
                return times * (factor // 10**6) if unit == "s" else times // (10**6 // factor)
        elif types == {str} and all(map(str.__contains__, column, repeat(":"))):
            return _since_epoch(list(map(datetime.fromisoformat, column)), max(map(len, column)))
        elif types == {datetime}:
            return _since_epoch(column)
    times = np.empty(len(column), np.int64)
    for row, value in enumerate(column):
        try:
            times[row] = read_time(value, "")
        except Rejected:
            times[row], doubtful[row] = UNDATED, True
    return times


def _since_epoch(moments: Sequence[datetime], longest: int = 0) -> I64:
    """It raises unless all have a zone or none has, and all are in range."""
    epoch = _EPOCH.replace(tzinfo=UTC) if moments[0].tzinfo else _EPOCH
    spans = map(floordiv, map(sub, moments, repeat(epoch)), repeat(timedelta(milliseconds=1)))
    times = np.fromiter(spans, np.int64, len(moments))
    if times.max() >= YEAR_10000 or longest > len("2000-01-01T00:00:00.000000000+00:00"):
        raise ValueError
    return times


def _texts(column: Column, placeholders: frozenset[str], doubtful: Mask) -> Texts:
    """One column's ids, or nothing at all if no row has one."""
    types = set(map(type, column))
    if types == {NoneType}:
        return ()
    if types == {int} and min(column) in _SAFE_INTEGERS and max(column) in _SAFE_INTEGERS:
        return list(map(str, column))
    if types == {str, NoneType}:
        column = [value or "" for value in column]
    elif types != {str}:
        column = [_text(value, row, doubtful) for row, value in enumerate(column)]
    return column if placeholders.isdisjoint(column) else _without(column, placeholders)


def _text(value: Any, row: int, doubtful: Mask) -> str:
    if type(value) is str or (type(value) is int and value in _SAFE_INTEGERS):
        return str(value)
    doubtful[row] |= value is not None
    return ""


def _without(texts: Texts, placeholders: Container[str]) -> Texts:
    return ["" if text in placeholders else text for text in texts]
