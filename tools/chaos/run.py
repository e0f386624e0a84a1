"""The schedule of faults, and the verdict."""

import json
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import click
import orjson

from streamrec.shards import Shard
from tools.audit import audit, audit_experiment
from tools.broker import Broker
from tools.chaos.background import MAX_WAIT_SECONDS, Periodic, wait_until
from tools.chaos.catalog import Catalog
from tools.chaos.client import Client
from tools.chaos.faults import FAULTS
from tools.chaos.fleet import SETTINGS, Fleet
from tools.chaos.load import HttpLoad
from tools.chaos.traffic import Traffic
from tools.harness import Deployment

_SHARED_MEMORY = Path("/dev/shm")
_RATE = 1000
_PRODUCTS = 3000
# Enough that the first checkpoints are larger than a log, whatever the rate.
_FIRST_RECORDS = 5000
# Between bursts of records, between catalog changes, and between requests to an instance.
_INTERVAL = 0.1


def run_chaos(
    directory: Path,
    kinds: list[str],
    faults: int,
    instances: int,
    seed: int,
    rate: int = _RATE,
    shards: int = 1,
) -> dict[str, Any]:
    rng, shared_before = random.Random(seed), set(_SHARED_MEMORY.iterdir())
    rounds = -(-faults // len(kinds))
    schedule = [name for _ in range(rounds) for name in rng.sample(kinds, len(kinds))][:faults]
    with (
        Broker(directory / "kafka") as broker,
        Deployment(broker.bootstrap, directory, **SETTINGS) as site,
    ):
        site.output("topics", "create", "--shards", shards)
        _catch_up(site, "compiling", Shard(0, shards))
        catalog, traffic = Catalog(site, _PRODUCTS, seed), Traffic(site, seed)
        catalog.load()
        traffic.send(_FIRST_RECORDS)
        fleet = Fleet(broker, site, instances, shards)
        loads = [
            HttpLoad(partial(fleet.running.get, state), catalog, (seed, state))
            for state in fleet.running
        ]
        steps = [partial(traffic.send, round(rate * _INTERVAL)), partial(catalog.change, 1)]
        steps += [load.request for load in loads]
        with ExitStack() as stack:
            flows = [stack.enter_context(Periodic(step, _INTERVAL)) for step in steps]
            for number, name in enumerate(schedule, 1):
                state = rng.choice([*fleet.running])
                fleet.answering(state)
                time.sleep(rng.random() / 2)
                print(f"{time.strftime('%X')} {number}/{faults} {state}: {name}", file=sys.stderr)
                FAULTS[name](fleet, state)
                for flow in flows:
                    flow.check()
        counts = _audit(fleet, catalog) | audit_experiment(site, traffic.orders)
    wait_until(lambda: not fleet.orphans(), "child processes to end")
    # Other programs' files come and go, but a leak would stay.
    wait_until(lambda: set(_SHARED_MEMORY.iterdir()) <= shared_before, "shared memory to be freed")
    requests = sum((load.outcomes for load in loads), Counter())
    report = {
        "seed": seed,
        "shards": shards,
        "instances": instances,
        "rate": rate,
        "faults": Counter(schedule),
    }
    return report | counts | {"http_requests": requests}


def _audit(fleet: Fleet, catalog: Catalog) -> dict[str, int]:
    """Let the instances finish, stop them, and compare all that they did with the input."""
    site, shards = fleet.site, len({*fleet.shard_of.values()})
    wait_until(lambda: not site.producer.flush(1), "the input to be sent")
    wait_until(
        lambda: fleet.assert_running() or len(set(site.progress(shards))) == 1,
        "all answers",
        interval=1,
    )
    clients = [Client(fleet.answering(state)) for state in fleet.running]
    for client in clients:
        client.await_ready()
    entries = catalog.audit(*clients)
    for state in fleet.running:
        fleet.stop(state)
    # A standby may have stopped a moment short of the end.
    for state, shard in fleet.shard_of.items():
        _catch_up(site, state, shard)
    for record in site.read("recommendations"):
        listed = catalog.never_available.intersection(orjson.loads(record.value())["items"])
        assert not listed, f"{listed} were never available, but are in {record.value()}"
    return audit(site, *fleet.running) | {"available_entries": entries}


def _catch_up(site: Deployment, state: str, shard: Shard) -> None:
    instance = site.start("--until-caught-up", state=state, shard=shard)
    assert instance.wait(MAX_WAIT_SECONDS) == 0, instance.text


@click.command()
@click.option("--faults", default=10 * len(FAULTS), show_default=True)
@click.option("--shards", default=2, type=click.IntRange(1, 4), show_default=True)
@click.option(
    "--instances", default=2, type=click.IntRange(1, 4), show_default=True, help="In each shard."
)
@click.option("--seed", default=0, show_default=True, help="Decides the faults and the events.")
@click.option(
    "--rate", default=_RATE, type=click.IntRange(10), show_default=True, help="Records a second."
)
def main(faults: int, shards: int, instances: int, seed: int, rate: int) -> None:
    """Break streamrec on a real broker while it is under load, then check every count."""
    directory = Path(tempfile.mkdtemp(prefix="streamrec-chaos-"))
    click.echo(f"Logs and state are in {directory}", err=True)
    report = run_chaos(directory, [*FAULTS], faults, instances, seed, rate, shards)
    click.echo(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
