"""Building the service: check the settings against Kafka, restore the model, connect the parts."""

import gc
import threading
from contextlib import ExitStack, closing, suppress
from functools import partial

import structlog

from streamrec.config.settings import Settings
from streamrec.garbage import tune_collector
from streamrec.http.process import HttpProcess
from streamrec.kafka.admin import Admin, Unavailable
from streamrec.kafka.probe import KafkaProbe
from streamrec.pipeline.decoding import Decoder
from streamrec.service.assembly import Overrides, assemble
from streamrec.service.delivery.instance_id import InstanceId
from streamrec.service.outage import Stopped, serve_until_kafka_returns
from streamrec.service.restore import Restorer
from streamrec.service.service import Service
from streamrec.service.sharding.requirements import predecessor, require_shardable
from streamrec.state.arena import Arena
from streamrec.storage.directory import StateDirectory

__all__ = ["Overrides", "build_service", "serve"]

log = structlog.get_logger()


def serve(
    settings: Settings, stop: threading.Event, until_caught_up: bool, overrides: Overrides
) -> None:
    with ExitStack() as resources, suppress(Stopped):
        service = build_service(settings, resources, overrides, stop, until_caught_up)
        gc.collect()
        tune_collector()
        service.run(stop, until_caught_up)


def build_service(
    settings: Settings,
    resources: ExitStack,
    overrides: Overrides,
    stop: threading.Event,
    until_caught_up: bool = False,
    connect: type[Admin] = Admin,
) -> Service:
    """A service that is ready to run. Closing `resources` closes it. It raises `Stopped` on `stop`.

    It serves lists from its checkpoint while Kafka is away, provided that the checkpoint shows that
    Kafka has been there. A job that is to run `until_caught_up` fails instead.
    """
    settings.service_config().check_models()
    arena, directory = Arena(), StateDirectory(settings.state_dir)
    instance = InstanceId(directory, resources.enter_context(directory.claimed()))
    # HTTP comes first, so that liveness probes are answered during a long restore.
    http = resources.enter_context(closing(HttpProcess(settings, arena)))
    for topic in settings.inputs:
        Decoder(settings, topic)
    restorer = Restorer(
        settings, directory, overrides.discard_models, http, arena, resources, until_caught_up
    )
    if http.url:
        resources.enter_context(closing(KafkaProbe(settings, http.vitals.note_kafka)))

    def stand_by_for(parent: Settings) -> None:
        """Stand by for the shard that ours is split from, until that has stopped."""
        with ExitStack() as attempt:
            standby = assemble(
                parent, overrides, connect(parent), instance, restorer, attempt, is_successor=True
            )
            standby.run(stop)
            if not standby.ownership.has_ended:
                raise Stopped
            restorer.resume_from(*standby.checkpointer.view())

    def start(admin: Admin) -> Service:
        sharding = None if settings.shard.is_whole else require_shardable(admin, settings)
        if sharding and (parent := predecessor(admin, restorer.checkpoint)):
            stand_by_for(settings.model_copy(update={"shard": parent}))
        with ExitStack() as attempt:
            service = assemble(settings, overrides, admin, instance, restorer, attempt, sharding)
            resources.push(attempt.pop_all())
        log.info(
            "started",
            instance=instance.id,
            **({"shard": str(settings.shard)} if sharding else {}),
            model=service.engine.config.models[0].label,
            checkpoint=restorer.path and restorer.path.name,
            events=service.engine.learned,
            workers=settings.workers,
        )
        return service

    try:
        return start(connect(settings))
    except Unavailable as error:
        if until_caught_up or not restorer.topics:
            raise
        log.warning("starting without Kafka, from the checkpoint", cause=str(error))
    return serve_until_kafka_returns(restorer, stop, partial(connect, settings), start)
