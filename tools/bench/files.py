"""How the time and memory of reading a file grow with its size, and with its unused columns."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from tools.bench.common import Figure, run_for_json

# A fresh process reads a small file first, so that imports are not measured. It needs Linux.
_READ = """
import json, re, sys, time
from pathlib import Path
from streamrec.datasets import read_events
from streamrec.datasets.catalog import read_catalog

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) / 1024

read = read_catalog if sys.argv[1] == "catalog" else lambda path: read_events([path])
read(Path(sys.argv[2]))
began, before = time.process_time(), peak()
read(Path(sys.argv[3]))
print(json.dumps({"seconds": time.process_time() - began, "mb": peak() - before}))
"""
_ROW = pl.col("row")


def reading(directory: Path) -> Iterator[Figure]:
    """Reading ten times the rows, against ten times the cost of the smaller file."""
    kinds = [("events", "csv", 400_000), ("events", "jsonl", 400_000), ("catalog", "csv", 40_000)]
    for kind, form, rows in kinds:
        small, large = (_cost(directory, kind, form, size) for size in (rows, 10 * rows))
        what = f"reading {10 * rows:,} rows of {kind} as {form}, against 10 × {rows:,}"
        yield Figure(what, large["seconds"], 10 * small["seconds"], "CPU s")
        yield Figure(f"{what}: memory", large["mb"], 10 * small["mb"], "MB")
    narrow, wide = (_cost(directory, "events", "csv", 1_000_000, extra) for extra in (0, 10))
    yield Figure(
        "memory with ten times the bytes in unused columns", wide["mb"], narrow["mb"], "MB"
    )


def write_file(path: Path, kind: str, rows: int, unused: int = 0) -> None:
    """Synthetic events or a catalog, as CSV or JSON Lines."""
    frame = pl.select(row=pl.int_range(rows)).lazy().select(**_columns(kind, unused))
    (frame.sink_csv if path.suffix == ".csv" else frame.sink_ndjson)(path)


def _cost(directory: Path, kind: str, form: str, rows: int, unused: int = 0) -> dict[str, Any]:
    paths = directory / f"warm-up.{form}", directory / f"measured.{form}"
    for path, size in zip(paths, (200, rows), strict=True):
        write_file(path, kind, size, unused)
    return run_for_json(sys.executable, "-c", _READ, kind, *paths)


def _columns(kind: str, unused: int) -> dict[str, pl.Expr]:
    if kind == "catalog":
        return {
            "sku": pl.format("s{}", _ROW),
            "title": pl.format("Product number {}", _ROW),
            "price": pl.format("{}.99 USD", _ROW % 500),
            "categories": pl.format("c{}|d{}", _ROW % 50, _ROW % 7),
            "stock": _ROW % 300,
        }
    events = {
        "user": pl.format("u{}", _ROW.hash(1) % 200_000),
        "item": _ROW.hash(2) % 30_000,
        "timestamp": 10**12 + _ROW.hash(3) % 10**9,
    }
    return events | {
        f"note{at}": pl.format("some words about row {}", _ROW) for at in range(unused)
    }
