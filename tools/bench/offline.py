"""`evaluate` against other programs, and against itself with one worker."""

import gzip
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

from tools.bench.common import (
    CHECKOUT,
    DATA,
    GLOBO,
    MOVIELENS,
    Absent,
    Figure,
    evaluate,
    in_turns,
    need,
    run_for_json,
    speeds,
)

STREAMS = {"ML-1M": MOVIELENS, "Globo": GLOBO}
_WARM_UP, _TIMED = 45_262, 8000


def igsi(directory: Path) -> Iterator[Figure]:
    """IGSI with LND and 1,000 walks, against a plain-Python version, on the same events."""
    reference, sample = DATA.parent / "reference" / "igsi.py", directory / "sample.csv.gz"
    if not reference.exists():
        raise Absent(f"the plain-Python baseline {reference} is missing")
    with gzip.open(need(MOVIELENS)) as whole, gzip.open(sample, "wb") as part:
        part.writelines(islice(whole, 1 + _WARM_UP + _TIMED))
    start = (_WARM_UP + 0.5) / (_WARM_UP + _TIMED)
    plain = run_for_json(
        sys.executable, reference, sample, "--forget", "--start", start, "--forget-from", start
    )
    run = partial(
        evaluate, sample, "--start", start, "--model", f"igsi:fill=false,forget_after={_WARM_UP}"
    )
    for batch, ours in zip((256, 1), in_turns(run, partial(run, "--batch", 1)), strict=True):
        assert ours["evaluated"] == plain["evaluated"]
        yield speeds(f"igsi, batch {batch}, against plain Python", ours, plain)


NARROW = "blend:sources=3,depth=20,hops=0,reach=2,shortlist=36,taste=16,negatives=4,study=0.042"


@cache
def beside_alpenglow(stream: Path, model: str = "blend") -> list[dict[str, Any]]:
    python = Path(os.environ.get("ALPENGLOW_PYTHON") or CHECKOUT / ".alpenglow" / "bin" / "python")
    if not python.exists():
        raise Absent(
            "Alpenglow is not installed. Run `micromamba create -p ./.alpenglow -c conda-forge "
            "alpenglow 'numpy<2'`, or name its Python with ALPENGLOW_PYTHON"
        )
    theirs = partial(
        run_for_json, python, Path(__file__).with_name("alpenglow_run.py"), need(stream)
    )
    return in_turns(partial(evaluate, stream, "--start", 0, "--model", model), theirs)


def alpenglow(_: Path) -> Iterator[Figure]:
    """The default model against Alpenglow's C++ transition model, both ranking every event."""
    for name, stream in STREAMS.items():
        yield speeds(f"evaluate on {name}, against Alpenglow", *beside_alpenglow(stream))
    yield speeds("the same on ML-1M at the narrow end", *beside_alpenglow(MOVIELENS, NARROW))


def workers(_: Path) -> Iterator[Figure]:
    """Two workers against one, and what the machine's second core is worth just then."""
    run = partial(evaluate, need(GLOBO), "--workers")

    def side_by_side() -> dict[str, float]:
        with ThreadPoolExecutor() as pool:
            both = list(pool.map(run, (1, 1)))
        return {name: sum(one[name] for one in both) for name in ("events_per_second", "peak_mb")}

    two, one, apart = in_turns(partial(run, 2), partial(run, 1), side_by_side)
    yield speeds("evaluate on Globo, two workers against one", two, one)
    yield speeds("two separate runs at once, against one", apart, one)


def start(directory: Path) -> Iterator[Figure]:
    """A whole `evaluate` of three events with warm caches, against importing its libraries."""
    tiny = directory / "tiny.csv"
    tiny.write_text("user,item,timestamp\nu,a,1700000000\nu,b,1700000001\nv,a,1700000002\n")

    def timed(action: Any) -> dict[str, float]:
        began = time.perf_counter()
        action()
        return {"seconds": time.perf_counter() - began}

    imports = partial(subprocess.run, [sys.executable, "-c", "import numba, polars"], check=True)
    ours, bare = in_turns(
        partial(timed, partial(evaluate, tiny)), partial(timed, imports), by="seconds"
    )
    yield Figure("start, against importing numba and Polars", ours["seconds"], bare["seconds"], "s")
