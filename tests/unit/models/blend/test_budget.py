"""The work for an event follows the stream, unless an option fixes it."""

import random

from streamrec.engine import LEARN
from streamrec.models.blend.budget import current_budget, widest_budget
from tests.support.streams import clicks, engine_for, feed


def test_it_narrows_while_lists_hit_and_widens_again_when_they_miss():
    rng = random.Random(0)
    easy = clicks(60_000, users=20_000, items=40)
    hard = [(f"v{at // 3}", f"r{rng.randrange(10_000)}", at) for at in range(60_000)]
    with engine_for("blend", "blend:sources=5,study=1") as engine:
        automatic, fixed = engine.models
        widest = widest_budget(automatic.options)
        assert current_budget(automatic.params.budgets) == widest
        feed(engine, easy, LEARN)
        narrow = current_budget(automatic.params.budgets)
        assert all(less < more for less, more in zip(narrow, widest, strict=True))
        assert current_budget(fixed.params.budgets)[::7] == (5, 1)
        feed(engine, hard, LEARN)
        assert current_budget(automatic.params.budgets) == widest
