"""The contract checks pass the manual's model, and catch models that are broken on purpose."""

import subprocess
import sys

import pytest

from streamrec.api import register
from streamrec.errors import InputError
from streamrec.models.registry import MODELS, model_type
from streamrec.testing import CHECKS, ContractError, ModelUnderTest, check_model, checks
from tests.support.outside import LATEST
from tests.support.small_models import LATEST_BY_MASK

pytestmark = pytest.mark.usefixtures("site_packages")


def all_but(*kept):
    return [check.__name__ for check in CHECKS if check not in kept]


@pytest.mark.slow
def test_the_released_manuals_model_passes_with_two_workers():
    check_model(model_type(LATEST))


def test_a_model_that_reads_only_the_mask_passes_the_checks_of_filters():
    for check in (checks.check_query_filters, checks.check_dislikes):
        check(ModelUnderTest(LATEST_BY_MASK))


def test_a_registered_name_reaches_other_workers(monkeypatch):
    monkeypatch.setitem(MODELS, "latest", "")
    register("latest", model_type(LATEST))
    check_model("latest", skip=all_but(checks.check_workers_and_resuming))


@pytest.mark.parametrize(
    ("broken", "check", "cause"),
    [
        ("ListsSeenItems", checks.check_lists_are_well_formed, "in the user's history"),
        ("WorstFirst", checks.check_lists_are_well_formed, "not best first"),
        ("InventsItems", checks.check_lists_are_well_formed, "no item's"),
        ("ShortLists", checks.check_cold_start, "4 items where 20"),
        ("ShortLists", checks.check_query_filters, "4 items where 5"),
        ("IgnoresHidden", checks.check_hidden_items, "which are hidden"),
        ("NeverRepeats", checks.check_repeats_can_be_allowed, "`item_filter.repeats` is on"),
        ("Noisy", checks.check_ranking_changes_nothing, "queries.key"),
        ("LearnsInRank", checks.check_ranking_changes_nothing, "models/0/picked"),
        ("LearnsInRank", checks.check_learning_is_independent_of_ranking, "calls to `rank`"),
        ("PeeksAtTheItem", checks.check_no_leak_of_the_next_item, "not the one that `rank` makes"),
        ("LearnsInObserve", checks.check_no_leak_from_the_future, "later events"),
        ("KeepsPrivateState", checks.check_workers_and_resuming, "declared in `section`"),
        ("DependsOnWorkers", checks.check_workers_and_resuming, "with 2 workers"),
        ("NeverForgets", checks.check_eviction, "`drop` must forget"),
        ("KeepsLinks", checks.check_links_to_evicted_items, "number of an evicted item"),
        ("ScoresInDoubles", checks.check_scoring_candidates, "of float64"),
        ("ScoresBelowZero", checks.check_scoring_candidates, "not negative"),
        ("SortsItsScores", checks.check_scoring_candidates, "in the order of its candidates"),
        ("LearnsInScore", checks.check_scoring_candidates, "`score` must change nothing"),
        ("NeedsKnownContext", checks.check_unknown_context, "0 items where 5"),
        ("TrustsTheClock", checks.check_stray_timestamps, "4070908800000 changed its hits"),
    ],
)
def test_a_broken_promise_is_named(broken, check, cause):
    with pytest.raises(ContractError, match=cause):
        check(ModelUnderTest(f"shop_models.broken:{broken}"))


def test_all_failures_are_reported_together_and_short_lists_can_be_allowed():
    model = "shop_models.broken:ShortLists"
    skip = all_but(checks.check_cold_start, checks.check_dislikes)
    with pytest.raises(ContractError) as caught:
        check_model(model, skip=skip)
    assert [line.partition(": ")[0] for line in str(caught.value).splitlines()] == [
        f"{model} breaks the model contract:",
        "- check_cold_start",
        "- check_dislikes",
    ]
    check_model(ModelUnderTest(model, full_lists=False), skip=skip)


def test_a_models_own_exception_comes_through_and_names_the_check():
    with pytest.raises(ZeroDivisionError, match="during check_lists_are_well_formed"):
        check_model("shop_models.broken:Raises")


def test_mistakes_are_explained(monkeypatch):
    class Local(model_type(LATEST)):
        pass

    with pytest.raises(InputError, match="at the top level"):
        check_model(Local)
    with pytest.raises(InputError, match="Did you mean 'check_eviction'"):
        check_model(LATEST, skip=["check_evicton"])
    with pytest.raises(InputError, match="at least 1"):
        ModelUnderTest(LATEST, workers=[])
    Local.__module__, Local.__qualname__ = "__main__", "Local"
    monkeypatch.setattr(sys.modules["__main__"], "Local", Local, raising=False)
    with pytest.raises(InputError, match="Move it to a module"):
        check_model(Local)


def test_it_imports_neither_pytest_nor_kafka():
    script = "import sys, streamrec.testing; print({'pytest', 'confluent_kafka'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
