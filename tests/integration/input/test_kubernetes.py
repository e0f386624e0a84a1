import io
import os
import subprocess
import tomllib
import urllib.error
import urllib.request
from pathlib import Path

import kubernetes_validate
import loky.backend.context
import pytest
import yaml

from streamrec.cli.commands.run import default_workers
from streamrec.config.settings import Settings
from tests.conftest import CHECKOUT
from tests.support.streams import clicks
from tools.harness import wait_for

OBJECTS = {
    one["kind"]: one
    for one in yaml.safe_load_all((CHECKOUT / "docker/kubernetes.yaml").read_text())
}
(CONTAINER,) = OBJECTS["StatefulSet"]["spec"]["template"]["spec"]["containers"]


@pytest.mark.parametrize("kind", OBJECTS)
def test_each_object_fits_the_schema_and_a_slip_would_not(kind):
    version = kubernetes_validate.latest_version()
    kubernetes_validate.validate(OBJECTS[kind], version, strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(OBJECTS[kind] | {"spek": {}}, version, strict=True)


def test_its_config_is_valid_and_listens_where_the_probes_ask():
    settings = Settings.parse(tomllib.loads(OBJECTS["ConfigMap"]["data"]["streamrec.toml"]), "")
    assert settings.http == f"0.0.0.0:{CONTAINER['ports'][0]['containerPort']}"


def test_each_shard_gets_two_pods(tmp_path):
    (fake := tmp_path / "streamrec").write_text('#!/bin/sh\necho "$5"')
    fake.chmod(0o755)
    variables = {one["name"]: one["value"] for one in CONTAINER["env"]}
    variables["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    command, pods = (
        CONTAINER["command"] + CONTAINER["args"],
        OBJECTS["StatefulSet"]["spec"]["replicas"],
    )
    shards = [
        subprocess.check_output(command, env=variables | {"HOSTNAME": f"streamrec-{n}"}, text=True)
        for n in range(pods)
    ]
    assert "".join(shards).split() == ["0/2", "1/2", "0/2", "1/2"]


def test_liveness_answers_during_a_restore_and_readiness_after_it(site):
    site.send(clicks(300))
    site.run()
    site.settings |= {"http": "127.0.0.1:0", "web_token": "a long secret"}

    def status(instance, probe):
        url = instance.await_log("serving HTTP")["url"].rstrip("/")
        try:
            return urllib.request.urlopen(url + CONTAINER[probe]["httpGet"]["path"]).status
        except urllib.error.HTTPError as error:
            return error.code

    # Opening a pipe blocks, so this restore takes for ever.
    pipe = site.directory / "state" / "checkpoint-9999999990.srec"
    os.mkfifo(pipe)
    stuck = site.start()
    assert (status(stuck, "livenessProbe"), status(stuck, "readinessProbe")) == (200, 503)
    assert not stuck.logged("started")
    stuck.kill()
    pipe.unlink()
    restored = site.start()
    wait_for(lambda: status(restored, "readinessProbe") == 200)
    assert restored.await_log("started")["events"] == 300


@pytest.mark.parametrize(
    ("quota", "workers"), [("50000", 1), ("200000", 1), ("300000", 2), ("max", 4)]
)
def test_the_default_workers_follow_the_containers_quota(monkeypatch, quota, workers):
    limit = Path("/sys/fs/cgroup/cpu.max")
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(os.path, "exists", lambda path: Path(path) == limit)
    monkeypatch.setattr(
        loky.backend.context, "open", lambda _: io.StringIO(f"{quota} 100000\n"), raising=False
    )
    assert default_workers() == workers
