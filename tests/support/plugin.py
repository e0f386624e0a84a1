"""The project's pytest plugin: which tests run, in what order, and when a skip is a failure."""

import json
import math
import os
from collections import Counter
from importlib import import_module

import pytest

MARKER_OF_FIXTURE = {
    "kafka_tools": "kafka",
    "data": "data",
    "chromium": "browser",
    "promtool": "promtool",
}
NOT_QUICK = {*MARKER_OF_FIXTURE.values(), "slow"}
WITHOUT_DATA = "needs the real datasets, and --without-data was given"
DURATIONS = "tests/durations.json"


def pytest_addoption(parser):
    group = parser.getgroup("streamrec")
    for flag, text in {
        "--quick": "leave out tests that are slow or need a broker, the real datasets or a browser",
        "--without-data": "skip the tests that need the real datasets, even in CI",
        "--record-durations": f"write each test file's seconds to {DURATIONS}",
    }.items():
        group.addoption(flag, action="store_true", help=text)


def pytest_ignore_collect(collection_path):
    """Import a module for its doctests only if it has some, since many are slow to import."""
    is_module = collection_path.suffix == ".py" and not collection_path.name.startswith("test_")
    return True if is_module and b">>>" not in collection_path.read_bytes() else None


def pytest_collect_file(file_path, parent):
    """Import a module with doctests in the ordinary way, before pytest does so in its own.

    Pytest's way runs a module twice if its package imports it, and fails on pygal's import hook.
    """
    root = parent.config.rootpath
    if file_path.suffix == ".py" and file_path.is_relative_to(root / "streamrec"):
        name = ".".join(file_path.relative_to(root).with_suffix("").parts)
        import_module(name.removesuffix(".__init__"))


def pytest_itemcollected(item):
    """Mark a test by the fixtures that it uses, directly or through others."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    for fixture, marker in MARKER_OF_FIXTURE.items():
        if fixture in item.fixturenames and fixture not in parameters:
            item.add_marker(marker)
    if item.config.option.without_data and item.get_closest_marker("data"):
        item.add_marker(pytest.mark.skip(reason=WITHOUT_DATA))


def pytest_collection_modifyitems(config, items):
    """Apply --quick, and start the longest files first, so that the workers finish together."""
    if config.option.quick:
        config.hook.pytest_deselected(items=[item for item in items if not _is_quick(item)])
        items[:] = filter(_is_quick, items)
    if hasattr(config, "workerinput"):
        seconds = json.loads((config.rootpath / DURATIONS).read_text())
        items.sort(key=lambda item: -seconds.get(_file_of(item), math.inf))


def pytest_terminal_summary(terminalreporter, config):
    if config.option.record_durations:
        seconds = Counter()
        for reports in terminalreporter.stats.values():
            for report in reports:
                if isinstance(report, pytest.TestReport):
                    seconds[_file_of(report)] += report.duration
        rounded = {file: round(total) for file, total in seconds.most_common()}
        (config.rootpath / DURATIONS).write_text(json.dumps(rounded, indent=2) + "\n")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skip_in_ci((yield))


def _fail_skip_in_ci(report):
    """In CI a skip would hide untested code, so it fails unless it was asked for."""
    is_skip = report.skipped and not hasattr(report, "wasxfail")
    if os.environ.get("CI") and is_skip and WITHOUT_DATA not in (reason := report.longrepr[2]):
        report.outcome = "failed"
        report.longrepr = f"{reason} (no test may be skipped in CI)"
    return report


def _is_quick(item):
    return NOT_QUICK.isdisjoint(marker.name for marker in item.iter_markers())


def _file_of(test):
    return test.nodeid.partition("::")[0]
