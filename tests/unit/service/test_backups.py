"""Backups, in a bucket on a local S3 server and in a folder."""

import io
import secrets
from contextlib import closing

import numpy as np
import pytest
from structlog.testing import capture_logs

from streamrec.errors import InputError, ServiceError
from streamrec.kafka.settings import KafkaSettings
from streamrec.service.backups import BackupUploader, ShardBackups, restore_backup
from streamrec.storage.backup_store import BackupStore
from streamrec.storage.checkpoint import Checkpoint
from streamrec.storage.directory import StateDirectory
from streamrec.storage.header import Header
from tests.support.s3 import SECRETS, local_s3


@pytest.fixture
def s3(monkeypatch):
    with local_s3(monkeypatch) as server:
        yield server


@pytest.fixture(params=["s3", "folder"])
def store(request, tmp_path):
    is_bucket = request.param == "s3"
    url = request.getfixturevalue("s3").url if is_bucket else (tmp_path / "shared files").as_uri()
    return BackupStore(url, "shop")


class Instance:
    def __init__(self, store, folder, shard="0/1"):
        folder.mkdir()
        self.directory = StateDirectory(folder)
        backups = ShardBackups(
            store.url.rpartition("/")[0], KafkaSettings(prefix="shop", shard=shard)
        )
        self.uploader = BackupUploader(backups, 3600, folder.name, lambda: True)

    def back_up(self, events, erasures=0, size=10):
        header = Header(events=events, users=0, items=0, top=20, room={}, models=[])
        content = Checkpoint(header, {"data": np.arange(size)})
        self.uploader.offer(self.directory.save(content), erasures)
        self.uploader.upload_last()


def restored(store, folder, shard="0/1"):
    folder.mkdir()
    backups = ShardBackups(store.url.rpartition("/")[0], KafkaSettings(prefix="shop", shard=shard))
    restore_backup(backups.lineage(), directory := StateDirectory(folder))
    return (newest := directory.newest()) and newest[1]


def test_a_new_instance_gets_the_newest_of_all_instances_backups(store, tmp_path):
    assert restored(store, tmp_path / "first") is None
    one, other = Instance(store, tmp_path / "one"), Instance(store, tmp_path / "other")
    for events, instance in enumerate([one, other, other]):
        instance.back_up(events)
    one.back_up(3, size=1_200_000)  # in two parts
    assert len(store.all()) == 2
    content = restored(store, tmp_path / "new")
    assert (content.header.events, content.arrays["data"][-1]) == (3, 1_199_999)
    assert not BackupStore(store.url.removesuffix("/shop"), "blog").all()


def test_an_erasure_removes_all_older_backups_even_of_an_instance_that_lagged(store, tmp_path):
    one, lagging = Instance(store, tmp_path / "one"), Instance(store, tmp_path / "lagging")
    counts = []
    for events in range(3):
        lagging.back_up(events)
        one.back_up(events, erasures=1)
        counts.append(len(store.all()))
    assert counts == [1, 1, 2]


def test_a_damaged_backup_is_passed_over_and_never_taken_for_none(store, tmp_path):
    Instance(store, tmp_path / "one").back_up(7)
    store.upload(io.BytesIO(b"x" * 100), 9 * 10**12, "broken")
    assert restored(store, tmp_path / "new").header.events == 7
    store.delete(store.all()[0])
    with pytest.raises(InputError, match="none of the 1 backups"):
        restored(store, tmp_path / "newer")
    assert not list((tmp_path / "newer").iterdir())


def test_a_damaged_checkpoint_is_not_uploaded(store, tmp_path):
    instance = Instance(store, tmp_path / "one")
    instance.back_up(1)
    (path,) = instance.directory.checkpoints()
    path.write_bytes(path.read_bytes().replace(b"\x09\0\0\0", b"\x08\0\0\0"))
    instance.uploader.offer(path, 1)
    instance.uploader.upload_last()
    assert instance.uploader.status()["backup_failing"]
    assert restored(store, tmp_path / "new").header.events == 1


def test_a_store_that_is_down_is_reported_without_secrets_and_refuses_an_empty_start(s3, tmp_path):
    store = BackupStore(s3.url, "shop")
    instance = Instance(store, tmp_path / "one")
    s3.stop()
    with capture_logs() as logs, pytest.raises(ServiceError, match="cannot read the") as refusal:
        instance.back_up(1)
        restored(store, tmp_path / "new")
    assert [(line["event"], line["cause"]) for line in logs] == [
        ("could not back up a checkpoint", "Connection refused")
    ]
    assert not [secret for secret in SECRETS.values() if secret in f"{logs} {refusal.value}"]
    assert instance.uploader.status()["backup_failing"]
    s3.start()
    instance.uploader.upload_last()
    status = instance.uploader.status()
    assert (status["backup_failing"], status["backup_failures"]) == (False, 1)
    with pytest.raises(ServiceError, match="404 Not Found, NoSuchBucket"):
        restored(BackupStore("s3://no-such-bucket", "shop"), tmp_path / "newer")
    with pytest.raises(ServiceError, match="No such file"):
        restored(BackupStore(str(tmp_path / "not-mounted" / "backups"), "shop"), tmp_path / "last")


def test_a_key_that_ends_in_a_line_break_is_a_failure_like_any_other(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", SECRETS["AWS_ACCESS_KEY_ID"] + "\n")
    instance = Instance(store := BackupStore(s3.url, "shop"), tmp_path / "one")
    instance.back_up(1)
    assert instance.uploader.status()["backup_failing"]
    with pytest.raises(ServiceError, match="line break"):
        restored(store, tmp_path / "new")


def test_a_large_checkpoint_is_not_uploaded_again_at_once(tmp_path):
    store = BackupStore(str(tmp_path / "shared"), "shop")
    instance = Instance(store, tmp_path / "one")
    instance.back_up(1, size=2_000_000)
    with closing(instance.uploader) as uploader:
        uploader.offer(instance.directory.save(instance.directory.newest()[1]), 0)
        uploader.poll()
    assert len(store.all()) == 1


def test_what_a_killed_upload_left_in_a_folder_goes_with_the_next_erasure(tmp_path):
    instance = Instance(BackupStore(str(tmp_path / "shared"), "shop"), tmp_path / "one")
    instance.back_up(1)
    (left := tmp_path / "shared" / "shop" / "checkpoint-1700000000000-dead.srec#1").touch()
    instance.back_up(2, erasures=1)
    assert not left.exists()
    assert left.parent.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "url",
    ["s3://me:hunter2@bucket/x", "az://box/x?sig=hunter2", "ftp://hunter2", "s3://", "s3://["],
)
def test_a_bad_url_is_refused_and_not_repeated(url):
    with pytest.raises(InputError, match=r"^backup ") as refusal:
        BackupStore(url, "shop")
    assert "hunter2" not in str(refusal.value)


def test_a_new_shard_starts_from_its_parents_backup_which_goes_once_no_part_needs_it(
    store, tmp_path
):
    def events_for(shard):
        return restored(store, tmp_path / secrets.token_hex(4), shard).header.events

    Instance(store, tmp_path / "whole").back_up(1)
    Instance(store, tmp_path / "first", "0/2").back_up(2)
    assert [events_for(shard) for shard in ("0/2", "1/2", "2/4", "3/4")] == [2, 1, 2, 1]
    Instance(store, tmp_path / "second", "1/2").back_up(3)
    assert events_for("3/4") == 3
    assert store.all() == []
