"""Decides what each event adds to edges and popularity, so that users count and not clicks.

A user's first event on an item counts with its weight. A later, heavier one is an *upgrade*: it
adds the difference to what the first one credited, so a purchase strengthens the edges that led to
the view. Any other repeat counts as a plain view at most, and `links` discounts it further.
"""

from typing import NamedTuple

from streamrec.jit import jitable, kernel
from streamrec.models.blend.budget import BudgetRange, current_budget
from streamrec.models.blend.context import SESSION_GAP
from streamrec.models.blend.parameters.popularity import Popularity, recent_weight
from streamrec.models.blend.training import rate_limit, user_log
from streamrec.models.blend.training.credit import Credits
from streamrec.models.blend.training.links import Arrival, link_history, link_referrer
from streamrec.models.blend.training.rate_limit import BURST, RateLimit
from streamrec.models.blend.training.user_log import Referrals, UserLog
from streamrec.models.blend.training.visits import count_visits, first_event
from streamrec.models.contract import Events, Queries, history_of
from streamrec.state.arrays import NULL_NUMBER, U32

# Event weights are held to this range, so that no sum overflows or vanishes.
_MIN_WEIGHT, _MAX_WEIGHT = 1e-3, 1e3
# Where lists may repeat, this many of a user's visits to an item add to its popularity.
_POPULAR_VISITS = 2
# Repeats are found in the history, which has a limit. A user whose load is more than this many
# times its length has pushed events out of it, and is not learned from. Any user may have the
# minimum.
_LOAD_PER_EVENT, _MIN_LOAD = 2, 32
# Past this load a user's links count for less, in proportion. They are not cut off, because an id
# that many people share still shows where people go.
_FULL_LOAD = 1000


class Attribution(NamedTuple):
    """The state that credit is assigned from, and where it is written."""

    credits: Credits
    limit: RateLimit
    log: UserLog
    budgets: BudgetRange
    popularity: Popularity


@kernel
def assign_credit(
    state: Attribution, events: Events, queries: Queries, which: U32, repeats: bool
) -> None:
    """Write each event's credit."""
    user_log.begin_step(state.log, which)
    reach = current_budget(state.budgets).reach
    mean_weight = recent_weight(state.popularity)
    for event in which:
        rate_limit.prefetch_bucket(state.limit, events.user[event])
    for event in which:
        credit, item = state.credits.heads[event], events.item[event]
        history = history_of(queries, event)[0]
        load = rate_limit.add_event(state.limit, events.user[event], events.serial[event])
        credit["links"], credit["popular"], credit["upgrade"] = 0, False, False
        state.credits.trainable[event] = False
        if load > max(_LOAD_PER_EVENT * len(history), _MIN_LOAD):
            continue
        state.credits.trainable[event] = in_burst = load <= BURST

        weight, visits = min(max(events.weight[event], _MIN_WEIGHT), _MAX_WEIGHT), 0
        given = user_log.weight_given(state.log, events, event) if events.repeat[event] else 0.0
        credit["upgrade"] = 0 < given < weight
        if weight > given:
            state.log.new_weight[event] = weight if given or weight != 1 else 0
            credit["weight"] = weight - given
        elif history[-1] == item:
            continue
        else:
            credit["weight"], visits = min(weight, 1), count_visits(history, item)
        credit["popular"] = in_burst and visits < (_POPULAR_VISITS if repeats else 1)
        credit["first_visit"] = visits == 0
        _link(state, events, queries, event, visits, int(load), mean_weight, reach)
        if load > _FULL_LOAD:
            for link in state.credits.links[event, : credit["links"]]:
                link["forward"] *= _FULL_LOAD / load
                link["backward"] *= _FULL_LOAD / load
        user_log.add_pending(state.log, event)


@jitable
def _link(
    state: Attribution,
    events: Events,
    queries: Queries,
    event: int,
    visits: int,
    recent: int,
    mean_weight: float,
    reach: int,
) -> None:
    """Write the event's links. An upgrade has those of the user's first visit to the item."""
    credit, links = state.credits.heads[event], state.credits.links[event]
    item, source, gap = events.item[event], events.source[event], queries.idle[event]
    history, gaps = history_of(queries, event)
    # A referrer says where the user came from, whatever the history and the clock say.
    is_referred = source != NULL_NUMBER and (len(history) == 0 or source != history[-1])
    earlier = Referrals(0, 0, False, NULL_NUMBER)
    if is_referred or credit["upgrade"]:
        earlier = user_log.referrals_of(state.log, events, event, recent)
    if credit["upgrade"]:
        first = first_event(history, item)
        history, gap = history[:first], gaps[first]
        source, is_referred = earlier.first_referrer, earlier.first_referrer != NULL_NUMBER
        earlier = Referrals(0, 0, False, NULL_NUMBER)
    elif is_referred and source != item and not earlier.is_known:
        state.log.new_referrer[event] = source

    plain = 0.0 if credit["upgrade"] else 1 / max(credit["weight"], 1.0)
    arrival = Arrival(item, visits, recent, plain, mean_weight / credit["weight"], reach)
    credit["opens_session"] = gap >= SESSION_GAP
    if is_referred:
        if source != item and not earlier.is_known:
            credit["links"] = link_referrer(links, source, earlier, arrival)
    elif source != NULL_NUMBER or credit["upgrade"]:
        credit["links"] = link_history(links, history, gaps, gap, arrival)
