import numpy as np
import pytest

from streamrec.engine import LEARN, Batch, Engine, EngineConfig
from streamrec.models.registry import ModelSpec
from streamrec.state.vocabulary import StringColumn

CONFIG = EngineConfig(models=(ModelSpec.parse("markov"),))
SIZE = 12


def views():
    users, items = (StringColumn.of([b"%d" % (at % n) for at in range(SIZE)]) for n in (3, 5))
    times = 1_700_000_000_000 + 1000 * np.arange(SIZE)
    return Batch.of_views(users, items, times, np.full(SIZE, LEARN, np.uint8))


def learned(engine):
    return {name: array.tobytes() for name, array in engine.snapshot().arrays.items()}


def test_strided_and_differently_typed_columns_are_read_as_what_they_are():
    plain = views()
    odd = plain._replace(
        times=np.repeat(plain.times, 2)[::2], weights=plain.weights.astype(np.float64)
    )
    with Engine(CONFIG) as first, Engine(CONFIG) as second:
        first.step(plain)
        second.step(odd)
        assert learned(first) == learned(second)


@pytest.mark.parametrize("column", Batch._fields)
def test_a_column_of_another_length_is_refused_and_nothing_is_learned(column):
    batch = views()
    with Engine(CONFIG) as engine:
        with pytest.raises(ValueError, match="one row for each event"):
            engine.step(batch._replace(**{column: getattr(batch.slice(0, 5), column)}))
        engine.step(batch)
        assert engine.learned == SIZE
