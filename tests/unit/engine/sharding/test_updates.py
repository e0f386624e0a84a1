"""Engines that divide the users between them, and tell each other what they learn."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from streamrec.api.inputs import config_of
from streamrec.config.settings import Settings
from streamrec.datasets import read_events
from streamrec.engine import EVALUATE, IMPRESSION, IN_EXPERIMENT, LEARN, Engine, Limits
from streamrec.errors import InputError
from streamrec.experiments.results import combined
from streamrec.pipeline.columns import strings_of, take
from streamrec.preprocessing.partitioners import key_hashes
from streamrec.service.sink.encoding import ListEncoder
from streamrec.shards import Shard
from streamrec.state.array_group import under
from streamrec.state.vocabulary import StringColumn
from streamrec.training.batches import as_batch
from streamrec.training.trainer import step_ranges
from tests.support.scenarios import DAY, HOUR, MINUTE, NOW, Event, Site
from tests.support.streams import batch_of, clicks, edges_of, histories_of

COUNTS = "igsi:forgetting=none,walks=50"


def shard_of(user, total):
    return key_hashes("murmur2", StringColumn.of([user.encode()])).item() % total


def users_in(number, total, count):
    return [user for n in range(50 * count) if shard_of(user := f"u{n}", total) == number][:count]


def ids_in(updates):
    return [*map(bytes.decode, strings_of(updates.item_ids))]


class ExportingEngine(Engine):
    def step(self, batch, provenance=None, pipelined=False):
        provenance = np.zeros((len(batch.times), 4), np.int64) if provenance is None else provenance
        return super().step(batch, provenance, pipelined, exports=not self.config.shard.is_whole)


class Shards:
    def __init__(self, engines):
        self.engines, self.sites = engines, [*map(Site, engines)]

    def learn(self, events, max_bytes=10**6):
        events = [Event(*event) for event in events]
        for number, site in enumerate(self.sites):
            site.learn(one for one in events if shard_of(one.user, len(self.sites)) == number)
        return self.exchange(max_bytes)

    def exchange(self, max_bytes=10**6):
        sent = []
        for sender in self.engines:
            for updates, _ in sender.exporter.take(max_bytes):
                sent.append(updates)
                for receiver in self.engines:
                    if receiver is not sender:
                        receiver.apply_updates(updates, np.ones(len(updates.events), bool))
        return sent


@contextmanager
def shards(total, model="popular", workers=1, checkpoint=None, changes=(), **settings):
    config, encoder = (
        replace(config_of(model, **settings), **dict(changes)),
        ListEncoder("m", "json"),
    )
    with ExitStack() as stack:
        configs = (replace(config, shard=Shard(number, total)) for number in range(total))
        yield Shards(
            [
                stack.enter_context(ExportingEngine(one, workers, checkpoint, encoder))
                for one in configs
            ]
        )


@pytest.mark.parametrize("max_bytes", [10**6, 300])
def test_every_shard_has_all_transitions_and_only_its_own_users(max_bytes):
    events = clicks(1500)
    with shards(1, COUNTS) as whole, shards(3, COUNTS) as three:
        whole.learn(events)
        sent = three.learn(events, max_bytes)
        assert all(edges_of(one) == edges_of(whole.engines[0]) for one in three.engines)
        assert sum(len(histories_of(one)) for one in three.engines) == 60
    assert (len(sent) > 100) == (max_bytes == 300)
    assert not {user for user, _, _ in events} & {one for its in sent for one in ids_in(its)}


def test_blend_learns_from_another_shards_events_what_it_would_from_its_own():
    """Its sums are the same but for `lift`, which depends on where steps begin."""
    users = {f"u{n}": user for n, user in enumerate(users_in(0, 2, 60))}
    events = [
        (users[user], item, time, "buy" if time % 7 == 0 else "view")
        for user, item, time in clicks(3000)
    ]
    with shards(2, "blend", types={"buy": 5}) as two:
        two.learn(events, max_bytes=20_000)
        own, told = ({}, {})
        for engine, found in zip(two.engines, (own, told), strict=True):
            arrays = under("models/0", engine.snapshot().arrays)
            rows = engine.item_ids.numbers(sorted({event[1] for event in events}))
            found["totals"], found["heat"] = arrays["totals"][rows, :3], arrays["crowd/heat"][rows]
            found["visits"], vectors = arrays["taste/visits"], arrays["taste/vectors"]
            assert not vectors[0].any() and np.abs(vectors[rows]).max() > 0.2
        assert two.engines[1].learned == 0
    for name, values in own.items():
        assert told[name] == pytest.approx(values, rel=1e-4)


def test_a_busy_items_row_is_thinned_and_a_rare_items_is_whole():
    users = users_in(0, 2, 2000)
    pairs = [("hub", "a" if n % 4 else f"rare{n}") for n in range(len(users))]
    with shards(2, "blend:memory=20,degree=1024") as two:
        two.learn(
            (user, item, NOW + at)
            for user, pair in zip(users, pairs, strict=True)
            for at, item in enumerate(pair)
        )
        own, told = (under("models/0", one.snapshot().arrays) for one in two.engines)
        ours, theirs = (
            one.item_ids.numbers(["hub", *(f"rare{n}" for n in range(0, 2000, 4))])
            for one in two.engines
        )
    assert told["crowd/heat"][theirs] == pytest.approx(own["crowd/heat"][ours], rel=1e-3)
    assert (told["totals"][theirs[1:]] == own["totals"][ours[1:]]).all()
    assert 0.02 < told["edges/sizes"][theirs[0]] / own["edges/sizes"][ours[0]] < 0.2


@pytest.mark.slow
def test_four_shards_are_as_accurate_as_one_and_far_more_so_than_four_that_share_nothing(data):
    stream = as_batch(read_events([data / "ml-1m-5star.csv.gz"], limit=60_000).events, {})
    stream.flags[30_000:] |= EVALUATE
    hashes = key_hashes("murmur2", stream.users)

    def hit_rate(total, shares):
        ranks = []
        with shards(total, "blend") as group:
            for start in range(0, 60_000, 300):
                for number, engine in enumerate(group.engines):
                    ours = take(
                        stream,
                        start + np.flatnonzero(hashes[start : start + 300] % total == number),
                    )
                    for bounds in step_ranges(engine, len(ours.times)):
                        ranks += engine.step(ours.slice(*bounds)).fresh[0].tolist()
                if shares:
                    group.exchange()
        return np.mean([rank > 0 for rank in ranks if rank >= 0])

    whole, sharded, apart = hit_rate(1, False), hit_rate(4, True), hit_rate(4, False)
    assert sharded > whole - 0.01
    assert sharded > apart + 0.03


def test_the_updates_are_the_same_for_any_number_of_workers():
    def sent_by(workers):
        with shards(2, "blend", workers) as two:
            sent = two.learn(
                (user, item, time + n) for n, (user, item, time) in enumerate(clicks(2000))
            )
        return [(ids_in(one), one.events.tobytes(), one.records) for one in sent]

    assert sent_by(1) == sent_by(2)


def test_scenarios_count_all_shards_users_once_each():
    rng = np.random.default_rng(0)
    events = [
        (f"u{rng.integers(40)}", f"i{int(rng.exponential(4))}", NOW - 3 * DAY + n * 5 * MINUTE)
        for n in range(800)
    ]
    with shards(1) as whole, shards(2) as two:
        for start in range(0, len(events), 20):
            whole.learn(events[start : start + 20])
            two.learn(events[start : start + 20])
        for site in two.sites:
            assert site.scores("popular") == whole.sites[0].scores("popular")
            assert site.items("trending", n=3) == whole.sites[0].items("trending", n=3)
            assert site.items("new", n=3) == whole.sites[0].items("new", n=3)


@pytest.mark.parametrize(("kind", "items"), [("popular", 200), ("trending", 20)])
def test_ties_are_broken_alike_though_shards_number_items_differently(kind, items):
    events = [(f"u{n}", f"i{n}") for n in range(items)]
    with shards(1) as whole, shards(2) as two:
        whole.learn(events)
        two.learn(events)
        assert [site.items(kind) for site in two.sites] == [whole.sites[0].items(kind)] * 2


def visits(users, item, time):
    return [(user, item, time) for user in users]


def test_a_shard_without_events_of_its_own_keeps_time_with_the_others():
    busy, quiet = users_in(0, 2, 5), users_in(1, 2, 7)
    with shards(1) as whole, shards(2) as two:
        for events in (visits(quiet, "old", NOW), visits(busy, "fresh", NOW + 9 * DAY)):
            whole.learn(events)
            two.learn(events)
        for site in two.sites:
            assert site.scores("popular") == {"fresh": 5}
            assert site.scores("trending") == pytest.approx(whole.sites[0].scores("trending"))


@pytest.mark.parametrize("spell", [10 * HOUR, 30 * DAY])
def test_the_first_picks_after_a_quiet_spell_trend_alike_and_by_their_own_times(spell):
    first, second = users_in(0, 2, 5), users_in(1, 2, 5)
    morning = [(first[0], "a"), (second[0], "a"), (first[0], "a"), (first[1], "b")]
    with shards(2) as two:
        two.learn(visits(first + second, "old", NOW))
        for user, item in morning:
            two.learn([(user, item, NOW + spell)])
        two.learn(visits(second[1:], "c", NOW + spell + 3 * HOUR))
        for site in two.sites:
            scores = site.scores("trending")
            assert [scores[item] for item in "abc"] == pytest.approx([1, 0.5, 4], rel=1e-3)


def test_the_first_picks_after_a_quiet_spell_leave_every_shards_window_by_their_own_times():
    first, second = users_in(0, 2, 5), users_in(1, 2, 5)
    with shards(2) as two:
        two.learn(visits(first + second, "old", NOW))
        two.learn(visits(first[:2], "early", NOW + 3 * DAY))
        two.learn(visits(second, "late", NOW + 3 * DAY))
        two.learn(visits(second, "last", NOW + 10 * DAY))
        expected = {"early": 2, "late": 5, "last": 5}
        assert [site.scores("popular") for site in two.sites] == [expected] * 2


def test_a_new_scenario_counts_other_shards_regular_users_from_their_next_pick():
    first, second = users_in(0, 2, 3), users_in(1, 2, 5)
    scenarios = {"month": {"kind": "popular", "days": 30}, "hot": {"kind": "trending", "days": 9}}
    config, encoder = config_of("popular", scenarios=scenarios), ListEncoder("m", "json")
    with shards(2) as before, shards(1, scenarios=scenarios) as whole, ExitStack() as stack:
        for group in (before, whole):
            group.learn(visits(first + second, "tea", NOW))
        engines = []
        for old in before.engines:
            saved, shard = old.snapshot(), old.config.shard
            header = saved.header.model_copy(update={"shard": str(shard), "partitioner": "murmur2"})
            new = ExportingEngine(
                replace(config, shard=shard), 1, replace(saved, header=header), encoder
            )
            engines.append(stack.enter_context(new))
        two = Shards(engines)
        for days in (5, 10):
            for group in (two, whole):
                group.learn(visits(first + second, "tea", NOW + days * DAY))
            for site, name in product(two.sites, scenarios):
                assert site.scores(name) == pytest.approx(whole.sites[0].scores(name), rel=1e-4)


def test_shards_agree_on_trending_at_all_times_of_a_sparse_stream():
    rng, time = np.random.default_rng(0), NOW
    with shards(3) as three:
        three.learn((f"u{n}", "first") for n in range(30))
        for _ in range(40):
            times = time + np.cumsum(rng.integers(HOUR, size=5))
            three.learn((f"u{rng.integers(30)}", f"i{rng.integers(9)}", at) for at in times)
            one, *others = (site.scores("trending") for site in three.sites)
            assert others == [pytest.approx(one, rel=1e-3)] * 2
            time = times[-1]


def test_a_backfill_into_a_quiet_shard_empties_no_window():
    busy, quiet = users_in(0, 2, 10), users_in(1, 2, 5)
    with shards(2) as two:
        two.learn(visits(busy, "best", NOW) * 10 + visits(quiet, "good", NOW))
        for days in (300, 200, 100):
            two.learn(visits(quiet, "old", NOW - days * DAY) * 300)
        two.learn(visits(quiet, "fresh", NOW))
        for site in two.sites:
            assert site.scores("popular") == {"best": 10, "good": 5, "fresh": 5}
            assert site.scores("trending") == pytest.approx(site.scores("popular"))


def test_a_shard_that_is_far_behind_another_sets_no_clock_back():
    with shards(2) as two:
        two.learn(visits(users_in(0, 2, 5), "fresh", NOW + 9 * DAY))
        two.learn(visits(users_in(1, 2, 5), "old", NOW) * 300)
        assert [site.scores("popular") for site in two.sites] == [{"fresh": 5}] * 2


def test_a_wrong_clock_moves_nothing_though_it_is_a_shards_first():
    with shards(2) as two:
        two.learn(visits(users_in(0, 2, 5), "best", NOW))
        two.learn(visits(users_in(1, 2, 1), "early", NOW + 900 * DAY))
        assert {one.stream_time for one in two.engines} == {NOW}


def test_all_clocks_go_back_with_one_that_had_run_into_the_future():
    wrong, right = users_in(0, 3, 5), users_in(1, 3, 5)
    with shards(3) as three:
        three.learn(visits(wrong, "a", NOW + 900 * DAY) + visits(right, "a", NOW))
        assert {one.stream_time for one in three.engines} == {NOW + 900 * DAY}
        three.learn(visits(wrong, "b", NOW) * 300)
        three.learn(visits(right, "c", NOW + MINUTE))
        assert {one.stream_time for one in three.engines} == {NOW + MINUTE}
        assert [site.scores("popular")["c"] for site in three.sites] == [5] * 3


def test_baskets_reach_the_other_shard_and_one_user_counts_once_there():
    regular, *others = users_in(0, 2, 4)
    orders = [(user, ["pan", "lid"]) for user in others] + [(regular, ["pan", "spam"])] * 30
    events = [
        (user, item, NOW + n * DAY) for n, (user, items) in enumerate(orders) for item in items
    ]
    with shards(2) as two:
        for event in events:  # A basket may span several messages.
            two.learn([event])
        own, told = (site.scores("together", items=["pan"]) for site in two.sites)
    assert [*own] == ["lid", "spam"]
    assert told == own


def test_impressions_count_towards_exposure_in_every_shard():
    with shards(2, scenarios={"next": {"explore": 0.5}}) as two:
        two.learn([("u1", "known")])
        sender, receiver = two.engines
        sender.step(batch_of([("u1", "known", NOW)] * 7, IMPRESSION))
        two.exchange()
        counts = [
            one.state.aggregates.exposure.arrays.counts[one.item_ids.number("known")]
            for one in two.engines
        ]
        assert counts == [27, 27]
        assert receiver.state.aggregates.overall.users_of(
            np.array([1], np.uint32)
        ) == pytest.approx(1, abs=0.01)


def test_a_page_is_public_everywhere_once_one_shard_has_three_visitors():
    """Two visitors in each shard may be the ids of two people."""
    first, second = users_in(0, 2, 3), users_in(1, 2, 2)
    with shards(2) as two:
        two.learn((user, "page") for user in (*first[:2], *second))
        assert [site.items("popular", public=True) for site in two.sites] == [[], []]
        two.learn([(first[2], "page")])
        assert [site.items("popular", public=True) for site in two.sites] == [["page"], ["page"]]


def test_items_that_are_evicted_before_their_updates_are_taken_keep_their_ids():
    (user,) = users_in(0, 2, 1)
    events = [(user, f"i{n}", NOW + n) for n in range(600)]
    with shards(2, COUNTS, batch=16, changes={"limits": Limits(items=100)}) as two:
        sent = two.learn(events)
        assert two.engines[0].evictions.items > 400
    assert [ids_in(one)[item] for one in sent for item in one.events["item"]] == [
        e[1] for e in events
    ]


def test_malformed_updates_are_refused_before_anything_changes():
    with shards(2, "blend") as two:
        two.sites[0].learn(clicks(300))
        ((updates, _),) = two.engines[0].exporter.take(10**6)
        ids = strings_of(updates.item_ids)
        name = max(updates.records, key=lambda one: len(updates.records[one]))
        for change in (
            {"item_ids": StringColumn.of(ids[:-1])},
            {"item_ids": StringColumn.of([*ids[:-1], b"x" * 2000])},
            {"item_ids": StringColumn.of([*ids[:-2], b"\xc3", b"\xa9"])},
            {"events": updates.events[:100]},
            {"records": updates.records | {name: updates.records[name][1:]}},
            {"records": updates.records | {name: updates.records[name] * 2}},
        ):
            bad = replace(updates, **change)
            with pytest.raises(ValueError):
                two.engines[1].apply_updates(bad, np.ones(len(bad.events), bool))
        assert two.engines[1].sizes() == {"users": 0, "items": 0, "edges": 0}


@pytest.mark.parametrize("model", ["session-knn", "igsi", "sequence"])
def test_a_model_that_needs_all_histories_is_refused(model):
    with pytest.raises(InputError, match=f"{model} cannot be sharded.*Use blend"), shards(2, model):
        pass


def test_a_split_divides_the_users_and_the_experiments_sums():
    experiment = {"name": "x", "goal": "buy", "arms": {"a": {"share": 0.5}, "b": {"share": 0.5}}}
    config = Settings.parse(
        {"model": "popular", "experiment": experiment, "limits": {"users": 50}}, ""
    ).engine_config()
    batch = batch_of(clicks(200), LEARN | IN_EXPERIMENT)
    batch.kinds[::9], batch.values[:] = 1, 2.5
    with Engine(config) as whole:
        whole.step(batch)
        before, checkpoint, users = whole.experiment.report(), whole.snapshot(), histories_of(whole)
        assert whole.evictions.users > 0
    reports, kept = [], {}
    for number in range(2):
        with Engine(replace(config, shard=Shard(number, 2)), checkpoint=checkpoint) as part:
            part.keep_users(
                lambda ids, number=number: key_hashes("murmur2", ids) % 2 == number,
                keeps_rest=number == 0,
            )
            reports.append(part.experiment.report())
            assert not kept.keys() & histories_of(part).keys()
            kept |= histories_of(part)
    assert kept == users
    assert sum(arm["conversions"] for arm in before["arms"]) > 10
    assert combined([before, *reports])["arms"] == before["arms"]
