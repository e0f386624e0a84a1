"""Checks of how a model scores and orders given candidates."""

import numpy as np

from streamrec.models.contract import NO_GAP, Queries
from streamrec.testing.assertions import require_ordered, require_same_state, require_valid
from streamrec.testing.harness import ModelUnderTest, require
from streamrec.testing.streams import SHORT_VISITS


def check_scoring_candidates(model: ModelUnderTest) -> None:
    """`score` gives each candidate a float32, in the candidates' order, and changes nothing."""
    with model.running(top=5) as driver:
        driver.feed(SHORT_VISITS)
        before, plain = driver.state(), driver.query(5, user="u1")
        numbers, score = driver.engine.item_ids.numbers, driver.engine.models[0].score
        candidates = numbers([f"i{at}" for at in range(12, 32)])
        for history, gaps in [(["i10", "i11"], [NO_GAP, 30]), ([], [])]:
            queries = Queries.single(numbers(history), gaps)
            scores = np.copy(score(queries, 0, candidates.copy()))
            require(
                scores.shape == candidates.shape and scores.dtype == np.float32,
                f"`score` must give 20 candidates 20 float32, not {scores.shape} of {scores.dtype}",
            )
            require_valid(scores.tolist())
            require(
                np.array_equal(score(queries, 0, candidates.copy()), scores),
                "`score` gave the same candidates two different results",
            )
            require(
                np.allclose(score(queries, 0, candidates[::-1].copy())[::-1], scores, rtol=1e-3),
                "`score` must return scores in the order of its candidates, whatever that is",
            )
        require_same_state(before, driver.state(), "`score` must change nothing")
        require(driver.query(5, user="u1") == plain, "`score` changed a later list")


def check_ranking_candidates(model: ModelUnderTest) -> None:
    """A query with candidates gets each back once, best first, with the filtered ones last."""
    candidates = [f"i{at}" for at in range(0, 80, 8)]
    with model.running() as driver:
        driver.feed(SHORT_VISITS)
        listed = driver.query(20, history=["i8", "i15"], candidates=candidates, exclude=["i24"])
    require_ordered(listed)
    require(
        sorted(listed.items) == sorted(candidates),
        f"it ranked the candidates {candidates} as {listed.items}",
    )
    require(
        (listed.items[-1], listed.scores[-1]) == ("i24", 0),
        f"the excluded i24 must come last at score 0, and not as in {listed}",
    )
