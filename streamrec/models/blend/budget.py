"""The budget: how much work an event gets, which follows the model's own hit rate.

Where lists mostly hold the next item already, as on news, reading more history and more edges
gains nothing. Where they mostly miss, as on films and baskets, it gains much. The hit rate is a
moving average over training samples. It starts at zero, so a small stream gets the widest budget.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable
from streamrec.models.blend.options import BlendOptions
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F64

# A sample is a hit if its item is among this many best, whatever the length of the lists.
HIT_RANK = 20
# The budget is widest up to the first hit rate, and narrowest from the second.
_WIDEST_UNTIL, _NARROWEST_FROM = 0.6, 0.75
# Samples that the hit rate remembers.
_MEMORY = 16_384


class Budget(NamedTuple):
    """The options that may be `auto`, as numbers."""

    sources: int
    depth: int
    hops: int
    reach: int
    shortlist: int
    taste: int
    negatives: int
    study: float


_NARROWEST = Budget(3, 20, 0, 2, 36, 16, 4, 1 / 24)
_WIDEST = Budget(16, 64, 6, 8, 64, 32, 15, 1 / 4)


class BudgetRange(NamedTuple):
    """The least and the most work, and the hit rate that chooses between them."""

    narrowest: F64  # a `Budget`'s values
    widest: F64
    hit_rate: F64

    @classmethod
    def declare(cls, section: ArrayGroup, options: BlendOptions) -> Self:
        return cls(
            narrowest=np.array(_with_options(_NARROWEST, options), np.float64),
            widest=np.array(widest_budget(options), np.float64),
            hit_rate=section.fixed("budget/hit_rate", np.float64, 1, default=0),
        )


def widest_budget(options: BlendOptions) -> Budget:
    """The most work that the options allow, which space is reserved for."""
    return _with_options(_WIDEST, options)


def _with_options(budget: Budget, options: BlendOptions) -> Budget:
    given = options.model_dump(include=set(Budget._fields))
    return budget._replace(**{name: one for name, one in given.items() if one != "auto"})


@jitable
def current_budget(budgets: BudgetRange) -> Budget:
    width = (_NARROWEST_FROM - budgets.hit_rate[0]) / (_NARROWEST_FROM - _WIDEST_UNTIL)
    return budget_at(budgets, min(width, 1.0) if width > 0 else 0.0)


@jitable
def budget_at(budgets: BudgetRange, width: float) -> Budget:
    """The budget from the narrowest, at 0, to the widest, at 1."""
    # Hops and samples pay as soon as lists begin to miss, and links only once most do.
    early, late = min(2 * width, 1.0), width * width
    return Budget(
        sources=int(_between(budgets, 0, width) + 0.5),
        depth=int(_between(budgets, 1, width) + 0.5),
        hops=int(_between(budgets, 2, early) + 0.5),
        reach=int(_between(budgets, 3, late) + 0.5),
        shortlist=int(_between(budgets, 4, width) + 0.5),
        taste=int(_between(budgets, 5, width) + 0.5),
        negatives=int(_between(budgets, 6, width) + 0.5),
        study=_between(budgets, 7, early),
    )


@jitable
def record_sample(budgets: BudgetRange, is_hit: bool) -> None:
    budgets.hit_rate[0] += (is_hit - budgets.hit_rate[0]) / _MEMORY


@jitable
def _between(budgets: BudgetRange, field: int, width: float) -> float:
    narrowest, widest = budgets.narrowest[field], budgets.widest[field]
    return float(narrowest + (widest - narrowest) * width)
