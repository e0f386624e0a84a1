"""Going on from a deployment of the released version."""

import io
import json
import shutil
import subprocess
import sys
import tarfile

import pytest

from streamrec.storage import checkpoint
from streamrec.storage.directory import StateDirectory
from tests.conftest import CHECKOUT, FORMAT_1
from tests.support.streams import clicks
from tools.audit import learned_edges, transitions

RELEASE = "1fde995"
MODELS = "igsi:forgetting=none,walks=50;blend"
EVENTS = clicks(2000)
# What the release saved in the first test, where it is copied out. It is never made again.
STORED = FORMAT_1 / "service-on-kafka.srec"


def send_before_the_upgrade(site):
    site.send([*EVENTS[:1000], ("leaver", "i1", EVENTS[0][2]), ("leaver", "i2", EVENTS[1][2])])
    erasure = {"user": "leaver", "type": "erase", "timestamp": EVENTS[999][2]}
    site.producer.produce(site.topic(), json.dumps(erasure), "leaver")
    site.flush()


def go_on_and_check(site):
    """Returns how many lists and tombstones there are."""
    site.send(EVENTS[1000:])
    # A late event of the erased user, in a partition that is not theirs.
    home = next(one for one in site.read("interactions") if one.key() == b"leaver").partition()
    late = {"user": "leaver", "item": "i3", "timestamp": EVENTS[2][2]}
    site.producer.produce(site.topic(), json.dumps(late), "leaver", (home + 1) % 4)
    site.flush()
    assert not site.run(model=MODELS).logged("the checkpoint lacks")
    assert learned_edges(site) == transitions([*EVENTS, ("leaver", "i1"), ("leaver", "i2")])
    directory = StateDirectory(site.directory / "state")
    assert (directory.newest()[1].header.events, directory.newest()[1].header.users) == (2002, 60)
    assert checkpoint.format_of(directory.checkpoints()[0]) == 1
    return len(list(site.read("recommendations")))


@pytest.mark.soak
@pytest.mark.timeout(1200)
def test_from_the_released_commit_with_its_state_directory_and_group(bare_site, tmp_path):
    site, release = bare_site, tmp_path / "release"
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=CHECKOUT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(release, filter="data")

    def released(*arguments):
        env = site.environment({"model": MODELS}) | {"PYTHONPATH": str(release)}
        command = [sys.executable, "-m", "streamrec", *arguments]
        return subprocess.check_output(command, cwd=release, env=env, text=True)

    assert released("topics", "create").count("created") == 5
    send_before_the_upgrade(site)
    state = site.directory / "state"
    released("run", "--until-caught-up", "--state-dir", state)
    shutil.copy(StateDirectory(state).checkpoints()[-1], tmp_path / STORED.name)
    edges, before = (released("inspect", state, flag) for flag in ("--edges", "--json"))

    site.run(model=MODELS)
    assert site.output("inspect", state, "--edges") == edges
    after = json.loads(site.output("inspect", state, "--json"))
    assert after["format"] == 2
    for old, new in zip(json.loads(before)["models"], after["models"], strict=True):
        assert (old["label"], old["edges"]) == (new["label"], new["edges"])
    assert go_on_and_check(site) == 2002 + 1
    counted = [one["events"] for one in site.messages("metrics") if one["model"] == "blend"]
    assert sum(counted) == 2002


def test_from_a_checkpoint_that_the_release_wrote_on_kafka(site):
    stored = checkpoint.read(STORED)
    (topic,) = stored.header.topics
    assert sum(topic.learned) == sum(topic.answered) == 1003
    # Only the names of the cluster and the topic are changed, to those of this test's.
    site.run(state="probe")
    here = StateDirectory(site.directory / "probe").newest()[1].header.topics[0]
    moved = topic.model_copy(update=here.model_dump(include={"cluster", "topic", "id"}))
    directory = StateDirectory(site.directory / "state")
    directory.path.mkdir()
    shutil.copy(STORED, directory.path / "checkpoint-0000000001.srec")
    directory.save(stored.with_service([moved], {}))
    send_before_the_upgrade(site)
    assert go_on_and_check(site) == 1000
