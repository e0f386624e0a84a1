"""Every built-in model against every check of the contract."""

import numpy as np
import pytest

from streamrec.models.registry import MODELS
from streamrec.storage import checkpoint
from streamrec.testing import CHECKS, ModelUnderTest
from tests.conftest import FORMAT_1
from tests.support.streams import ask, clicks, engine_for, feed, state_of, step

EVENTS = clicks(3000)
VARIANTS = [
    "blend:content=true",
    "content:sources=3,impressions=20,min_ctr=0.02,patience=700",
    "igsi:sources=all,fade=sources,window=0.01",
    "igsi:walks=exact,forgetting=none",
    "igsi:walks=100,forgetting=window,days=0.005",
    "igsi:walks=100,forgetting=decay,days=0.005",
    "igsi:walks=100,forgetting=queue",
    "item-knn:score=share,span=all,recent=all,neighbours=10",
    "pigeon:order=1,topical=false,weights=pooled,candidates=1",
    "trending:hours=0.1",
]
CHEAPER = {"sequence": "sequence:effort=1"}
# Spawning is slow, so one model stands for each way of sharing memory between workers.
WORKERS = {"blend": (1, 2, 4), "igsi": (1, 2, 4), "session-knn": (1, 2), "raisgd": (1, 2)}
WORKERS |= {"pigeon": (1, 3), "content": (1, 2), "blend:content=true": (1, 2)}
# The quick run has the default model and a plain one.
every_model = pytest.mark.parametrize(
    "model",
    [
        pytest.param(model, marks=() if model in ("blend", "markov") else pytest.mark.slow)
        for model in (*(CHEAPER.get(name, name) for name in MODELS), *VARIANTS)
    ],
)


def under_test(model):
    return ModelUnderTest(model, workers=WORKERS.get(model, (1,)), catalog="content" in model)


@every_model
@pytest.mark.parametrize("check", CHECKS)
def test_the_contract(check, model):
    check(under_test(model))


@every_model
def test_it_beats_chance(model):
    with under_test(model).running(batch=50, top=5) as driver:
        ranks = np.array(driver.feed(clicks(4000, users=400)).fresh[2000:])
    assert np.mean(ranks[ranks >= 0] > 0) > 1.1 * 5 / 80


def test_with_the_default_model_a_heavy_event_outweighs_three_views():
    with engine_for("blend") as engine:
        feed(engine, EVENTS)
        for user, (item, weight) in enumerate([("seen", 1)] * 3 + [("bought", 10)]):
            step(engine, [(f"w{user}", "start", 0)])
            step(engine, [(f"w{user}", item, 30_000)], weight=weight)
        step(engine, [("asker", "start", 0)])
        assert list(ask(engine, "asker"))[:2] == ["bought", "seen"]


@pytest.mark.parametrize("model", [one for one in MODELS if one != "sequence"])  # It came later.
def test_a_stored_format_1_checkpoint_opens_whole(model):
    stored = checkpoint.read(FORMAT_1 / "models" / f"{model}.srec")
    with engine_for(model, checkpoint=stored) as engine:
        assert engine.learned == 600
        assert engine.sizes() == {
            "users": 60,
            "items": 30,
            "edges": stored.header.models[0].edges,
        }
        state = state_of(engine)
        assert all(state.pop(name) == one.tobytes() for name, one in stored.arrays.items())
        added = [one for name, one in state.items() if name.startswith(("models", "audiences"))]
        assert not any(map(any, added))
        assert len(ask(engine, "stranger")) == 20
        feed(engine, EVENTS)
        assert engine.learned == 3600
