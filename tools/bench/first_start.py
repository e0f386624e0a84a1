"""The first start, which compiles, against that of the first release."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tools.bench.common import CHECKOUT, Absent, Figure
from tools.bench.online import deployment
from tools.harness import STREAMREC, Deployment

RELEASE = "1fde995"
_EVENTS = [(f"u{at % 7}", f"i{at % 11}", 1_700_000_000_000 + 1000 * at) for at in range(50)]


def evaluate(directory: Path) -> Iterator[Figure]:
    """A whole `evaluate` of 50 events with an empty kernel cache, against the first release's."""
    file = directory / "events.csv"
    file.write_text("user,item,timestamp\n" + "".join(f"{u},{i},{t}\n" for u, i, t in _EVENTS))
    ours, theirs = (
        _cold(source, dict(os.environ), "evaluate", file) for source in _sources(directory)
    )
    yield _figure("evaluate", ours, theirs)


def run(directory: Path) -> Iterator[Figure]:
    """A whole `run` of 50 events with an empty kernel cache, against the first release's."""
    sources, seconds = _sources(directory), []
    with deployment(directory) as first:
        for source in sources:
            with Deployment(first.settings["bootstrap"], directory) as site:
                environment = site.environment({"state_dir": directory / site.prefix})
                _cold(source, environment, "topics", "create")
                site.send(_EVENTS)
                seconds.append(_cold(source, environment, "run", "--until-caught-up"))
    yield _figure("run", *seconds)


def _sources(directory: Path) -> tuple[Path, Path]:
    """The folders with today's package, and with the release's from the git history."""
    archive, released = directory / "released.tar", directory / "released"
    command = ["git", "-C", CHECKOUT, "archive", "--output", archive, RELEASE]
    if subprocess.run(command, capture_output=True).returncode:
        raise Absent(f"this clone lacks commit {RELEASE}: run `git fetch --unshallow`")
    released.mkdir()
    subprocess.run(["tar", "-xf", archive, "-C", released], check=True)
    return CHECKOUT, released


def _cold(source: Path, environment: dict[str, str], *arguments: object) -> tuple[float, float]:
    """The seconds that a command takes with an empty cache: by the clock, and of CPU."""
    with tempfile.TemporaryDirectory() as cache:
        before = os.times()
        began = time.perf_counter()
        done = subprocess.run(
            [*STREAMREC, *map(str, arguments)],
            cwd=source,
            env=environment | {"XDG_CACHE_HOME": cache, "PYTHONPATH": str(source)},
            capture_output=True,
            text=True,
        )
        elapsed, after = time.perf_counter() - began, os.times()
    assert done.returncode == 0, done.stderr
    user = after.children_user - before.children_user
    return elapsed, user + after.children_system - before.children_system


def _figure(command: str, ours: tuple[float, float], theirs: tuple[float, float]) -> Figure:
    note = f"{ours[1]:.1f} s of CPU against {theirs[1]:.1f} s"
    return Figure(f"first start of {command}, against {RELEASE}", ours[0], theirs[0], "s", note)
