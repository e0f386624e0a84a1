"""The contract checks: one function for each promise that a model makes to the engine."""

from collections.abc import Callable

from streamrec.testing.checks.candidates import check_ranking_candidates, check_scoring_candidates
from streamrec.testing.checks.determinism import (
    check_learning_is_independent_of_ranking,
    check_ranking_changes_nothing,
    check_workers_and_resuming,
)
from streamrec.testing.checks.filters import check_dislikes, check_hidden_items, check_query_filters
from streamrec.testing.checks.forgetting import (
    check_eviction,
    check_links_to_evicted_items,
    check_stray_timestamps,
)
from streamrec.testing.checks.leakage import (
    check_no_leak_from_the_future,
    check_no_leak_of_the_next_item,
)
from streamrec.testing.checks.lists import (
    check_cold_start,
    check_lists_are_well_formed,
    check_repeats_can_be_allowed,
    check_unknown_context,
)
from streamrec.testing.harness import ModelUnderTest

CHECKS: list[Callable[[ModelUnderTest], None]] = [
    check_lists_are_well_formed,
    check_cold_start,
    check_repeats_can_be_allowed,
    check_unknown_context,
    check_hidden_items,
    check_query_filters,
    check_dislikes,
    check_scoring_candidates,
    check_ranking_candidates,
    check_ranking_changes_nothing,
    check_learning_is_independent_of_ranking,
    check_workers_and_resuming,
    check_no_leak_from_the_future,
    check_no_leak_of_the_next_item,
    check_eviction,
    check_links_to_evicted_items,
    check_stray_timestamps,
]
