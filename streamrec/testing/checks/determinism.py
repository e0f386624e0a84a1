"""Checks that the same events give the same state and the same lists."""

from pathlib import Path
from tempfile import TemporaryDirectory

from streamrec.engine import EVALUATE, LEARN, RECOMMEND, Limits
from streamrec.storage import checkpoint
from streamrec.testing.assertions import require_same_state
from streamrec.testing.harness import ModelUnderTest, require
from streamrec.testing.streams import EVENTS, clicks


def check_ranking_changes_nothing(model: ModelUnderTest) -> None:
    """The same query gives the same list, and leaves the state as it was."""
    with model.running() as driver:
        driver.feed(EVENTS)
        before = driver.state(served=False)
        first, second = ([driver.recommend(user) for user in ("u1", "new")] for _ in range(2))
        require_same_state(before, driver.state(served=False), "`rank` must write only its lists")
        require(
            first == second,
            "the same query gave two different lists. Take randomness only from `queries.key`",
        )


def check_learning_is_independent_of_ranking(model: ModelUnderTest) -> None:
    """It learns the same whether or not lists are evaluated or published."""
    states = []
    for flags in (LEARN, LEARN | EVALUATE, LEARN | RECOMMEND):
        with model.running(batch=100) as driver:
            driver.feed(EVENTS, flags)
            states.append(driver.state(served=False))
    for state in states[1:]:
        require_same_state(states[0], state, "what is learned must not depend on calls to `rank`")


def check_workers_and_resuming(model: ModelUnderTest) -> None:
    """Lists and state are the same bytes with any number of workers, and after a restart."""
    # Limits this low put evictions and sweeps into the comparison too.
    events, limits = clicks(6000, users=300, items=200), Limits(users=250, items=190, history=15)
    runs = []
    with TemporaryDirectory() as folder:
        half = Path(folder, "half")
        for workers in model.workers:
            with model.running(workers, batch=200, limits=limits) as driver:
                driver.feed(events[:3000])
                checkpoint.write(half, driver.engine.snapshot())
                cause = f"with {workers} workers: `learn` must write only the rows of its `share`"
                runs.append((driver.feed(events[3000:]), driver.state(), cause))
        with model.running(checkpoint=checkpoint.read(half), batch=200, limits=limits) as driver:
            cause = "after a restart: `refresh` must rebuild whatever is not saved"
            runs.append((driver.feed(events[3000:]), driver.state(), cause))
    for output, state, cause in runs[1:]:
        advice = f"{cause}, and all that is learned must be declared in `section`"
        require(output == runs[0][0], f"the lists differ {advice}")
        require_same_state(runs[0][1], state, f"that is so {advice}")
