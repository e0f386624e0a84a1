"""Intervals and tests that stay valid however often one looks.

They are asymptotic confidence sequences: a normal interval, widened by the boundary of Robbins's
normal mixture. Sample size is counted in conversions, not users. Where the arms are equal,
each new conversion falls in an arm by its share, whether the user is new or comes back.
"""

import math
from typing import NamedTuple

ALPHA = 0.05
SPLIT_ALPHA = 0.001  # A false alarm voids an experiment, so it must be rare.
# The mixture's variance. The boundary is near 3 standard errors from 40 to 100,000 conversions.
_MIXTURE = 0.1
# Below this a normal approximation cannot be trusted.
_MIN_INFORMATION = 5


class Sample(NamedTuple):
    """The sufficient statistics of one measure over an arm's users."""

    users: int
    conversions: int
    total: float
    squares: float

    @property
    def mean(self) -> float:
        return self.total / self.users if self.users else 0.0

    @property
    def variance(self) -> float:
        return max(self.squares / self.users - self.mean**2, 0.0)


def boundary(information: float, alpha: float) -> float:
    """The always-valid critical value, in standard errors, for a sum with this variance.

    >>> [round(boundary(conversions / 4, ALPHA), 1) for conversions in (40, 1000, 100_000)]
    [3.7, 3.1, 3.7]
    """
    scaled = information * _MIXTURE
    return math.sqrt((1 + 1 / scaled) * math.log((1 + scaled) / alpha**2))


def difference(arm: Sample, control: Sample, alpha: float) -> tuple[float, float] | None:
    """A confidence interval for the arm's mean minus the control's. None with too little data."""
    both = Sample._make(map(sum, zip(arm, control, strict=True)))
    information = both.conversions * arm.users * control.users / max(both.users, 1) ** 2
    if information < _MIN_INFORMATION:
        return None
    # A small arm that has not yet had its big spender seems steadier than it is. The pooled
    # variance allows for that, and the arms' own for a real difference.
    pooled = both.variance * (1 / arm.users + 1 / control.users)
    separate = arm.variance / arm.users + control.variance / control.users
    radius = boundary(information, alpha) * math.sqrt(max(pooled, separate))
    return arm.mean - control.mean - radius, arm.mean - control.mean + radius


def has_sample_ratio_mismatch(users: list[int], shares: list[float]) -> bool:
    """Whether some arm has significantly more or fewer users than its share should give it."""
    for count, share in zip(users, shares, strict=True):
        part = share / sum(shares)
        variance = sum(users) * part * (1 - part)
        if variance >= _MIN_INFORMATION:
            allowed = boundary(variance, SPLIT_ALPHA / len(users)) * math.sqrt(variance)
            if abs(count - sum(users) * part) > allowed:
                return True
    return False
