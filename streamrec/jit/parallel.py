"""Compiling many kernels on several cores. The processes share out the work by the cache's locks.

Run as a module, this is one of those processes.
"""

import os
import pickle
import pkgutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress

from streamrec.jit.cache import folder_of, load_or_compile
from streamrec.jit.dispatch import Variant, postponed

# Another process takes about as long to start as this many kernels take to compile.
_KERNELS_PER_PROCESS = 8
# More would only wait for the largest kernel, and each takes 250 MB.
_MAX_PROCESSES = 3


def compile_together(warm_up: Callable[[], object]) -> None:
    """Run `warm_up`, having first compiled in parallel whatever kernels it lacks.

    They are found by a trial run, in which they do nothing and return 0. So `warm_up` must run
    its kernels on no data, go on if they return 0, and be harmless to repeat.
    """
    missing: dict[Variant, int] = {}
    token = postponed.set(missing)
    try:
        warm_up()
    finally:
        postponed.reset(token)
    if not missing:
        return
    # The kernels that take the most arguments are the largest, so they start first.
    variants = sorted(missing, key=missing.__getitem__, reverse=True)
    with ExitStack() as stack:
        for _ in range(1, _process_count(len(variants))):
            stack.callback(_stop, _start(variants))
        _compile_unclaimed(variants)
        warm_up()


def _process_count(kernels: int) -> int:
    import loky  # Only now, since it is slow to import.

    return min(int(loky.cpu_count()), kernels // _KERNELS_PER_PROCESS, _MAX_PROCESSES)


def _start(variants: Iterable[Variant]) -> subprocess.Popen[bytes]:
    """It may fail unheard: this process compiles what is left, and reports any error."""
    with tempfile.TemporaryFile() as jobs:
        for function, *rest in variants:
            with suppress(pickle.PicklingError, AttributeError):  # It takes a local class.
                jobs.write(pickle.dumps((f"{function.__module__}:{function.__qualname__}", rest)))
        jobs.seek(0)
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=jobs,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()


def _compile_unclaimed(variants: Iterable[Variant]) -> None:
    for variant in variants:
        assert variant.path is not None
        with suppress(BlockingIOError):
            load_or_compile(variant.path, variant.compile, wait=False)


def _received() -> Iterator[Variant]:
    """The variants on standard input, but for those whose source has changed since."""
    with suppress(EOFError):
        while True:
            name, rest = pickle.load(sys.stdin.buffer)
            variant = Variant(pkgutil.resolve_name(name).__wrapped__, *rest)
            if variant.folder == folder_of(variant.function.__module__):
                yield variant


if __name__ == "__main__":
    _compile_unclaimed(_received())
