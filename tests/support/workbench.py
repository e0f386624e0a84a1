"""Fixtures for tests of the offline commands and of the Python API."""

import polars as pl
import pytest
from click.testing import CliRunner

from streamrec.cli import streamrec
from tests.support.streams import clicks


@pytest.fixture(scope="session")
def events():
    rows = clicks(24_000, users=3000, items=120)
    return pl.DataFrame(rows, ["user", "item", "timestamp"], orient="row")


@pytest.fixture
def file(events, tmp_path):
    events.write_csv(tmp_path / "clicks.csv")
    return tmp_path / "clicks.csv"


@pytest.fixture
def command():
    """Runs a command in this process, where the kernels are loaded already, for its output."""

    def run(*arguments):
        done = CliRunner().invoke(streamrec, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == 0, done.stderr
        return done.stdout

    return run
