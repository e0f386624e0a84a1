"""Instances with other values for the timers that are not settings."""

import sys

from tools.harness import wait_for

_PROGRAM = """
import pkgutil, streamrec.cli
for module, name, seconds in {}:
    assert hasattr(pkgutil.resolve_name(module), name), name
    setattr(pkgutil.resolve_name(module), name, seconds)
streamrec.cli.main()
"""
_WINDOW = "streamrec.service.metrics.reporter", "WINDOW_SECONDS"
_STARVATION = "streamrec.service.source.reader", "_STARVATION_SECONDS"
_NEVER = 3600


def without_timers(site):
    """Make the site's metrics windows, and its merge of partitions, depend on the input alone.

    Otherwise a stall ends a window early, or has a partition's backlog overtake another's.
    """
    _set_timers(site, (*_WINDOW, _NEVER), (*_STARVATION, _NEVER))


def with_brief_windows(site):
    """Have the site's instances report their metrics after one second instead of ten."""
    _set_timers(site, (*_WINDOW, 1))


def with_patient_stops(site):
    """Have the site's instances wait for any rebalance as they stop, however slow it is."""
    _set_timers(site, ("streamrec.service.service", "_REBALANCE_SECONDS", _NEVER))


def await_report(site, events):
    """Wait until the metrics count so many events.

    An instance that is out of its group as it stops leaves its last counts to the next owner.
    So call this before stopping one that has short timeouts.
    """
    wait_for(lambda: sum(one["events"] for one in site.messages("metrics")) >= events)


def _set_timers(site, *timers):
    site.program = [sys.executable, "-c", _PROGRAM.format(timers)]
