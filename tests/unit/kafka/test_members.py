"""Listing a group's members, which librdkafka may answer by aborting its process."""

import sys

import pytest

from streamrec.kafka.admin import Admin, Unavailable
from streamrec.kafka.mock import mock_cluster
from streamrec.kafka.settings import KafkaSettings


def test_a_crash_while_asking_is_only_a_failed_request(tmp_path, monkeypatch):
    (python := tmp_path / "python").write_text("#!/bin/sh\nkill -KILL $$\n")
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    with mock_cluster() as bootstrap, pytest.raises(Unavailable, match="ours: it crashed"):
        Admin(KafkaSettings(bootstrap=bootstrap)).member_names("ours")
