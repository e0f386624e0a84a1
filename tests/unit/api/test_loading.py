"""What `Recommender.load` finds, and what comes back with the model."""

import json
from dataclasses import replace

import pytest

from streamrec import Recommender
from streamrec.errors import InputError
from streamrec.storage import checkpoint

ROWS = [("ann", "tea", 1_700_000_000), *[("ann", one, 1_700_000_001) for one in ("jam", "pot")]]
CHEAP = {"cheap": {"filter": "price < 5"}}
CATALOG = [
    {"item": "jam", "price": 3},
    {"item": "pot", "price": 2, "available": False},
    {"item": "urn", "price": 30},
    {"item": "cup", "price": 4, "published": "2024-06-01"},
]


def cheap(path):
    model = Recommender.load(path, scenarios=CHEAP)
    return [item for item, _ in model.recommend(items="tea", scenario="cheap")]


def test_the_catalog_comes_back_with_its_changes(tmp_path):
    Recommender("markov").learn(ROWS).stock(CATALOG).save(tmp_path)
    assert cheap(tmp_path) == ["jam", "cup"]
    Recommender.load(tmp_path).unstock("jam").save(tmp_path)
    assert cheap(tmp_path) == ["cup"]


def test_the_rules_come_back_unless_others_are_given(tmp_path):
    scenarios = CHEAP | {"bought": {"kind": "recent", "types": ["buy"], "hide": "none"}}
    saved = Recommender("markov", repeats=True, types={"ping": "ignore"}, scenarios=scenarios)
    saved.learn(ROWS).stock(CATALOG).save(tmp_path)
    loaded = Recommender.load(tmp_path)
    for scenario in (None, *scenarios):
        assert loaded.recommend("ann", scenario=scenario) == saved.recommend(
            "ann", scenario=scenario
        )
    loaded.learn([{"user": "bob", "item": "urn", "type": "ping"}, {"user": "bob", "item": "cup"}])
    assert loaded.facts["events"] == len(ROWS) + 1

    plain = Recommender.load(tmp_path, repeats=False, scenarios={})
    assert "tea" in dict(loaded.recommend("ann")).keys() - dict(plain.recommend("ann"))
    with pytest.raises(InputError, match="cheap"):
        plain.recommend("ann", scenario="cheap")


def test_train_saves_its_whole_catalog(command, tmp_path):
    events, catalog = tmp_path / "events.csv", tmp_path / "catalog.jsonl"
    events.write_text("user,item,timestamp\n" + "".join(f"{u},{i},{t}\n" for u, i, t in ROWS))
    catalog.write_text("\n".join(map(json.dumps, CATALOG)))
    command("train", events, "--catalog", catalog, "--model=markov", "--state-dir", tmp_path / "s")
    assert cheap(tmp_path / "s") == ["jam", "cup"]


def test_catalog_only_comes_back_only_with_a_catalog(command, tmp_path):
    events, catalog, config = (tmp_path / name for name in ("e.csv", "c.jsonl", "s.toml"))
    events.write_text("user,item,timestamp\nann,tea,1\nann,jam,2\nann,cup,3\n")
    catalog.write_text('{"item": "cup"}')
    config.write_text('model = "markov"\ncatalog_only = true')

    def listed(state, *flags):
        command("train", events, "--config", config, "--state-dir", tmp_path / state, *flags)
        return set(dict(Recommender.load(tmp_path / state).recommend(items="tea")))

    assert listed("with", "--catalog", catalog) == {"cup"}
    assert listed("without") == {"jam", "cup"}


def test_rules_without_a_catalog_are_refused(tmp_path):
    with pytest.raises(InputError, match="the scenario cheap needs a catalog"):
        cheap(Recommender("markov").learn(ROWS).save(tmp_path))


def test_the_newest_intact_backup_opens(command, tmp_path):
    (group := tmp_path / "backups/shop").mkdir(parents=True)
    model = Recommender("markov")
    for time, row in enumerate(ROWS):
        file = group / f"checkpoint-{time:013}-{9 - time}abc.srec"
        model.learn([row]).save(tmp_path / "state").rename(file)
    file.write_bytes(b"damaged")
    for path in (group, group.parent):
        assert Recommender.load(path).facts["events"] == 2
    file.unlink()
    assert json.loads(command("inspect", group.parent, "--json"))["events"] == 2

    (other := group.with_name("blog")).mkdir()
    (other / file.name).touch()
    with pytest.raises(InputError, match=r"several prefixes or shards\. Give .*blog or .*shop"):
        Recommender.load(group.parent)


@pytest.mark.filterwarnings("error::UserWarning")
def test_lost_content_is_warned_of_until_it_is_stocked_again(tmp_path):
    entries = [{"item": "jam", "price": 3, "embedding": [1, 0]}]
    Recommender("markov").learn(ROWS).stock(entries).save(tmp_path)
    model = Recommender.load(Recommender.load(tmp_path).save(tmp_path))
    with pytest.warns(UserWarning, match="stock.. again"):
        model.recommend(items="tea")
    assert model.stock(entries).recommend(items="tea")[0][0] == "jam"


def test_a_shard_loads_with_a_warning_and_is_not_saved_as_the_whole(tmp_path):
    whole = checkpoint.read(path := Recommender("markov").learn(ROWS).save(tmp_path))
    checkpoint.write(path, replace(whole, header=whole.header.model_copy(update={"shard": "1/2"})))
    with pytest.warns(UserWarning, match="shard 1/2"):
        model = Recommender.load(tmp_path)
    with pytest.raises(InputError, match="shard 1/2"):
        model.save(tmp_path)
