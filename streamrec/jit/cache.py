"""The on-disk cache of compiled kernels.

Each module's kernels have a folder that is named by a hash of the module and of all that it
imports, which is all that they can call. A file holds one kernel for one list of argument types:
a SHA-256, and then its `MachineCode` in MessagePack.
"""

import fcntl
import hashlib
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

import msgpack

from streamrec import clock
from streamrec.jit.machine_code import MachineCode

UNUSED_SECONDS = 30 * 86_400
_DIGEST_BYTES = 32
_IMPORT = re.compile(r"^(?:from (\S+) import (\([^)]*|.*)|import ([\w.]+))", re.MULTILINE)


def load_or_compile(
    path: Path, compile_: Callable[[], MachineCode], wait: bool = True
) -> MachineCode:
    """The code in a cache file, which is written first if it is missing or damaged.

    Of several processes that need it at once, one compiles and the others `wait`, or else
    raise BlockingIOError.
    """
    if code := _read(path):
        return code
    with ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("ab"))
            fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError:
            pass  # Without the lock, the worst is that two compile it.
        if code := _read(path):
            return code
        code = compile_()
        if code.is_portable:
            with suppress(OSError):  # On a full disk, the next start compiles again.
                content = msgpack.packb(code)
                path.write_bytes(hashlib.sha256(content).digest() + content)
        return code


def is_stored(path: Path) -> bool:
    """Whether a cache file holds its code, whole."""
    return _read(path) is not None


@cache
def folder_of(module: str) -> Path | None:
    """The folder for a module's kernels. None if it has no source file or nothing is writable."""
    sources = sources_of(module)
    if not sources:
        return None
    digest = hashlib.sha256(module.encode())
    for name in sorted(sources):
        digest.update(_text(sources[name]).encode())
    try:
        folder = _root() / digest.hexdigest()[:16]
        folder.mkdir(parents=True, exist_ok=True)
        folder.touch()
    except (OSError, RuntimeError):
        return None
    return folder if os.access(folder, os.W_OK) else None


def sources_of(module: str) -> dict[str, Path]:
    """The files of a module and of all that it imports from its own package or from streamrec."""
    packages = {"streamrec", module.partition(".")[0]}
    sources: dict[str, Path] = {}
    queue = [module]
    while queue:
        name = queue.pop()
        if name not in sources and name.partition(".")[0] in packages and (path := _file(name)):
            sources[name] = path
            queue += _imports(name, path)
    return sources


def remove_unused(root: Path) -> None:
    """Delete the folders that no process has opened for a month, such as an older version's."""
    for folder in root.glob("*"):
        with suppress(OSError):
            if folder.stat().st_mtime < clock.now_ms() / 1000 - UNUSED_SECONDS:
                shutil.rmtree(folder)


def _read(path: Path) -> MachineCode | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    is_whole = hashlib.sha256(content).digest() == digest
    return MachineCode(*msgpack.unpackb(content)) if is_whole else None


@cache
def _root() -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "streamrec", "kernels")
    remove_unused(root)
    return root


@cache
def _imports(module: str, path: Path) -> list[str]:
    return list(_imported(_text(path), module if _is_package(path) else module.rpartition(".")[0]))


def _imported(source: str, package: str) -> Iterator[str]:
    for origin, names, whole in _IMPORT.findall(source):
        origin = whole or resolve_name(origin, package)
        submodules = [f"{origin}.{name}" for name in re.findall(r"(\w+)(?: as \w+)?", names)]
        is_package = (path := _file(origin)) and _is_package(path)
        yield from (one if is_package and _file(one) else origin for one in submodules or [""])


@cache
def _file(module: str) -> Path | None:
    top, *rest = module.split(".")
    anchor = getattr(sys.modules.get(top), "__file__", None)
    if anchor is None:
        return None
    stem = Path(anchor).parent.joinpath(*rest)
    paths = [stem.with_suffix(".py"), stem / "__init__.py"] if rest else [Path(anchor)]
    return next(filter(Path.is_file, paths), None)


def _is_package(path: Path) -> bool:
    return path.name == "__init__.py"


@cache
def _text(path: Path) -> str:
    return path.read_text("utf-8", "replace")
