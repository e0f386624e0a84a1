"""What the released version stored, and state that changes its shape."""

import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

from streamrec.errors import InputError
from streamrec.models.baselines.popularity import Popular
from streamrec.state.arena import Arena
from streamrec.state.array_group import ArrayGroup
from streamrec.storage import checkpoint
from streamrec.storage.directory import OLD_FORMAT_SECONDS, StateDirectory
from streamrec.storage.rotation import Rotation
from tests.conftest import FORMAT_1
from tests.support.streams import clicks, engine_for, feed, histories_of, state_of

RELEASED = FORMAT_1 / "models" / "igsi.srec"


@pytest.mark.parametrize("ended_by", ["age", "an erasure"])
def test_the_last_file_of_the_old_format_stays_for_a_while(tmp_path, ended_by):
    *_, last = (shutil.copy(RELEASED, tmp_path / f"checkpoint-{n:010}.srec") for n in (1, 2))
    directory, content = StateDirectory(tmp_path), checkpoint.read(RELEASED)
    for _ in range(5):
        directory.save(content)
    assert [checkpoint.format_of(path) for path in directory.checkpoints()] == [1, 2, 2, 2]
    assert last.exists()
    if ended_by == "age":
        os.utime(last, (0, time.time() - OLD_FORMAT_SECONDS - 1))
        directory.save(content)
    else:
        rotation = Rotation(directory)
        draft = rotation.begin(content.header, content.arrays, erasures=1)
        draft.capture(content.arrays)
        rotation.finish(draft, content.header, erasures=1)
    assert {checkpoint.format_of(path) for path in directory.checkpoints()} == {2}


def test_new_arrays_start_at_their_stated_value_and_others_must_be_there():
    section = ArrayGroup(Arena(), 4)
    old, new = section.column("old", np.int64), section.column("new", np.float32, default=0.5)
    section.rows("links", 8, optional=True)
    assert not section.fits({})
    saved = {"old": np.array([0, 7])}
    assert section.fits(saved)
    section.load(saved, 2, 2)
    assert (old.tolist(), new.tolist()) == ([0, 7, 0, 0], [0.5, 0.5, 0, 0])


def test_a_model_migrates_each_version_in_turn_and_refuses_a_later_one(monkeypatch):
    with engine_for("popular") as engine:
        feed(engine, clicks(100))
        first = engine.snapshot()
    steps = []
    with monkeypatch.context() as patch:
        patch.setattr(Popular, "state_version", 3)
        patch.setattr(Popular, "migrate", lambda _, saved, at: steps.append(at) or saved)
        with engine_for("popular", checkpoint=first) as engine:
            third = engine.snapshot()
    assert (steps[:2], third.header.models[0].state_version) == ([1, 2], 3)
    with pytest.raises(InputError, match="later version of the model popular"):
        engine_for("popular", checkpoint=third)


def test_a_model_that_is_not_named_is_set_aside_erased_from_and_brought_back():
    events = clicks(600)
    with engine_for("markov", "session-knn") as engine:
        feed(engine, events)
        both, edges = engine.snapshot(), engine.sizes(1)["edges"]
        engine.erase(["u1"])
        expected = {n: a for n, a in state_of(engine).items() if "/1/" in n}
    with engine_for("markov", checkpoint=both) as engine:
        engine.erase(["u1"])
        alone = engine.snapshot()
    assert [model.set_aside for model in alone.header.models] == [False, True]
    with engine_for("markov", "session-knn", checkpoint=alone) as engine:
        assert {n: a for n, a in state_of(engine).items() if "/1/" in n} == expected
        assert 0 < engine.sizes(1)["edges"] < edges
        assert "u1" not in histories_of(engine)
        assert len(feed(engine, events)[0]) == 600
    with engine_for("markov", checkpoint=alone.without_models(["session-knn"])) as engine:
        assert [model.label for model in engine.snapshot().header.models] == ["markov"]


def test_an_address_is_no_state_directory():
    with pytest.raises(InputError, match="local folder, not a s3://"):
        StateDirectory(Path("s3://bucket/x"))
