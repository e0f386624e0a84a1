"""Keeping a group's instances agreed on how events are read.

Each member's name in the group ends in a digest of the settings that decide it, so that one that
is about to join can compare its own with those of whoever is there.
"""

import time
import zlib
from typing import Any

import orjson

from streamrec.config.settings import Settings
from streamrec.errors import InputError
from streamrec.kafka.admin import Admin

_COMPARED = (
    "fields",
    "types",
    "only",
    "only_types",
    "decoder",
    "collapse_repeats",
    "duplicate_window",
    "erase_from",
    "urls",
    "topics",
    "experiment",
)
_TABLES = ("fields", "urls", "topics")  # compared setting by setting


class SettingsCheck:
    """Compares our settings with the members'. With `waived`, no difference is refused."""

    def __init__(self, admin: Admin, settings: Settings, waived: bool) -> None:
        self._admin, self._waived = admin, waived
        # Settings at their default are left out, so that a version which adds one still agrees.
        changed = _by_name(settings.model_dump(include={*_COMPARED}, exclude_defaults=True))
        # Digests ignore the order of keys, but that of the arms decides who is in which.
        if settings.experiment:
            changed["experiment"] = changed["experiment"], settings.experiment.key
        if settings.only_types:
            changed["only_types"] = sorted(settings.only_types)
        self._digests = {_digest(name): _digest(value) for name, value in changed.items()}
        self._names = {_digest(name): name for name in _by_name(settings.model_dump())}

    def member_name(self, instance: str) -> str:
        pairs = "".join(name + value for name, value in sorted(self._digests.items()))
        return f"{instance}.{pairs}"

    def require(self, wait: float = 0) -> None:
        """Refuse to differ from a member. One that has crashed is gone after `wait` seconds.

        Call it at the start, and again once we have joined, since another may have meanwhile.
        """
        deadline, group = time.monotonic() + wait, self._admin.settings.group
        while not self._waived and (differing := self._differences(group)):
            if time.monotonic() >= deadline:
                raise InputError(
                    f"an instance of this group is running with another {', '.join(differing)}, "
                    "so it reads events otherwise. Give all instances the same settings. To change "
                    "them one instance at a time, start the changed ones with --rolling-change."
                )
            time.sleep(0.5)

    def _differences(self, group: str) -> list[str]:
        differing: set[str] = set()
        for member in self._admin.member_names(group)[0]:
            _, has_digests, pairs = member.partition(".")
            theirs = {pairs[at : at + 4]: pairs[at + 4 : at + 8] for at in range(0, len(pairs), 8)}
            if has_digests:
                differing |= {name for name, _ in theirs.items() ^ self._digests.items()}
        return sorted({self._names.get(name, "setting") for name in differing})


def _by_name(values: dict[str, Any]) -> dict[str, Any]:
    tables = {name: values.pop(name, {}) for name in _TABLES}
    return values | {
        f"{t}.{name}": one for t, table in tables.items() for name, one in table.items()
    }


def _digest(value: object) -> str:
    text = orjson.dumps(value, default=_plain, option=orjson.OPT_SORT_KEYS)
    return f"{zlib.crc32(text) & 0xFFFF:04x}"


def _plain(value: object) -> object:
    return sorted(value) if isinstance(value, set | frozenset) else str(value)
