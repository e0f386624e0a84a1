"""Runs the service with one worker, and prints the share of its time that workers cannot divide.

That is all of the loop's time outside the calls that the pool deals out, waits included.
"""

import json
import threading
from contextlib import ExitStack
from time import perf_counter

from streamrec.config.loader import load_settings
from streamrec.garbage import tune_collector
from streamrec.service.bootstrap import Overrides, build_service


def main() -> None:
    stop = threading.Event()
    with ExitStack() as resources:
        service = build_service(load_settings(None, {"workers": 1}), resources, Overrides(), stop)
        tune_collector()
        run, calls = service.engine.pool.run, []

        def timed(*arguments):
            began = perf_counter()
            results = run(*arguments)
            calls.append((began, perf_counter()))
            return results

        service.engine.pool.run = timed
        service.run(stop, until_caught_up=True)
    whole, divided = calls[-1][1] - calls[0][0], sum(ended - began for began, ended in calls)
    print(json.dumps({"whole": whole, "serial": whole - divided}))


if __name__ == "__main__":
    main()
