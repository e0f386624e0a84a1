"""Listing groups' members from a process of its own.

If the group's coordinator goes away during a DescribeGroups request, librdkafka aborts the process
(confluentinc/librdkafka#5397). A running service must outlive that.
"""

import os
import pickle
import subprocess
import sys

import orjson

from streamrec.kafka.admin import Admin, Unavailable
from streamrec.kafka.settings import KafkaSettings


def member_names(settings: KafkaSettings, *groups: str) -> list[list[str]]:
    """`Admin.member_names` of each group."""
    # Without the other sections, whose imports are slow.
    values = {name: getattr(settings, name) for name in KafkaSettings.model_fields}
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__, *groups],
        input=pickle.dumps(values),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    if child.returncode != 0:
        cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Unavailable(
            f"cannot list the members of {', '.join(groups)}: {cause or 'it crashed'}"
        )
    names: list[list[str]] = orjson.loads(child.stdout.splitlines()[-1])
    return names


if __name__ == "__main__":
    admin = Admin(KafkaSettings(**pickle.load(sys.stdin.buffer)))
    print(orjson.dumps([*map(admin.member_names, sys.argv[1:])]).decode())
