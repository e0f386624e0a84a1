"""The program that lists groups' members for `Admin.member_names`.

librdkafka can abort the process if a group's coordinator is slow, or goes away, during a
DescribeGroups request (confluentinc/librdkafka#5397). The service must outlive that.

It takes pickled settings on stdin and the groups as arguments. It prints, as JSON, each group's
members and the permissions that are missing.
"""

import pickle
import sys
from concurrent.futures import Future
from typing import Any

import orjson
from confluent_kafka import KafkaError

from streamrec.kafka.admin import REQUEST_TIMEOUT_SECONDS, Admin, lacks
from streamrec.kafka.permissions import Permission, on_group
from streamrec.kafka.settings import KafkaSettings


def main(settings: KafkaSettings, groups: list[str]) -> None:
    admin = Admin(settings)
    requests = admin.client.describe_consumer_groups(
        groups, include_authorized_operations=True, request_timeout=REQUEST_TIMEOUT_SECONDS
    )
    needs = [
        on_group(settings) if group == settings.group else Permission("Describe", "group", group)
        for group in groups
    ]
    missing = [[*need] for need in needs if lacks(requests[need.name], need.operation)]
    names = [] if missing else [_names(admin, requests[need.name], need) for need in needs]
    print(orjson.dumps([names, missing]).decode())


def _names(admin: Admin, request: "Future[Any]", need: Permission) -> list[str]:
    if (error := request.exception()) and error.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND:
        return []
    return [member.group_instance_id or "" for member in admin.result(request, need).members]


if __name__ == "__main__":
    main(KafkaSettings(**pickle.load(sys.stdin.buffer)), sys.argv[1:])
