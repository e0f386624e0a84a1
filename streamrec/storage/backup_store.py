"""The place where backups lie: S3, GCS, Azure or a shared folder, through obstore."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple
from urllib.parse import unquote, urlsplit

from streamrec import clock
from streamrec.errors import InputError

if TYPE_CHECKING:
    from obstore.store import ObjectStore

_SCHEMES = ("s3", "gs", "az", "abfs", "abfss", "file")
_NAME = re.compile(r"checkpoint-\d{13}-\w+\.srec")
_PART_BYTES, _PARTS_AT_ONCE = 8 << 20, 4
# A folder's half-written file that has not grown for this long was left by a crash.
_ABANDONED_SECONDS = 60
# All that is repeated of an error. The rest may quote a signed address, or a request's headers.
_HARMLESS = re.compile(
    r"\b[345]\d\d [A-Z][a-z]+(?: [A-Z][a-z]+)*|(?<=<Code>)\w+|timed out|TimedOut|dns error"
    r"|Connection (?:refused|reset)|Permission denied|No space left|certificate|credential|token"
)


class StoreError(Exception):
    """The store failed. The message holds no secret."""


class Backup(NamedTuple):
    """A checkpoint in the store. They sort by the store's clock, which all instances share."""

    stored: datetime
    name: str
    size: int


class BackupStore:
    """The backups of the group `prefix`. Credentials come from the cloud's usual variables."""

    def __init__(self, url: str, prefix: str) -> None:
        if not find_spec("obstore"):
            raise InputError(
                "backups need obstore. It is in the extra streamrec[backup]. "
                "In a clone, run: pip install '.[backup]'"
            )
        self._folder, self._prefix = _folder_of(url), prefix
        self.url = f"{url.rstrip('/')}/{prefix}"
        self._store: ObjectStore | None = None

    def all(self) -> list[Backup]:
        """Oldest first."""
        with self._connected() as store:
            found = store.list_with_delimiter()["objects"]
        backups = (Backup(one["last_modified"], one["path"], one["size"]) for one in found)
        return sorted(backup for backup in backups if _NAME.fullmatch(backup.name))

    def upload(self, file: BinaryIO, saved: int, instance: str) -> str:
        """Store a checkpoint, which appears whole or not at all. Returns its name."""
        name = f"checkpoint-{saved:013}-{instance}.srec"
        file.seek(0)
        with self._connected() as store:
            store.put(name, file, chunk_size=_PART_BYTES, max_concurrency=_PARTS_AT_ONCE)
        return name

    def download(self, backup: Backup) -> Iterator[memoryview]:
        """Its bytes, in parts, so that no request takes long."""
        for start in range(0, backup.size, _PART_BYTES):
            end = min(start + _PART_BYTES, backup.size)
            with self._connected() as store:
                part = store.get_range(backup.name, start=start, end=end)
            yield memoryview(part)

    def delete(self, backup: Backup) -> None:
        with self._connected() as store, suppress(FileNotFoundError):  # Another has deleted it.
            store.delete(backup.name)

    def delete_unfinished(self, however_young: bool) -> None:
        """Delete what crashed uploads left in a folder. A bucket needs a lifecycle rule."""
        oldest = clock.now_ms() / 1000 - _ABANDONED_SECONDS
        for path in (self._folder / self._prefix).glob("*.srec#*") if self._folder else ():
            with suppress(FileNotFoundError):
                if however_young or path.stat().st_mtime < oldest:
                    path.unlink()

    @contextmanager
    def _connected(self) -> Iterator["ObjectStore"]:
        from obstore.exceptions import BaseError

        try:
            # A folder may have been mounted anew.
            if self._store is None or self._folder:
                self._store = self._connect()
            yield self._store
        except (BaseError, OSError, ValueError) as error:
            known = dict.fromkeys(_HARMLESS.findall(str(error)))
            cause = getattr(error, "strerror", None) or ", ".join(known) or type(error).__name__
            raise StoreError(cause) from None
        except BaseException as error:
            # A panic in Rust is no `Exception`, and its class cannot be imported.
            if type(error).__name__ != "PanicException":
                raise
            raise StoreError(
                "a variable is malformed, such as a key with a line break, or an endpoint without "
                "https://"
            ) from None

    def _connect(self) -> "ObjectStore":
        from obstore.store import LocalStore, from_url

        if self._folder:
            # Its parent is not made: if that is missing, so is a mount.
            self._folder.mkdir(exist_ok=True)
            (self._folder / self._prefix).mkdir(mode=0o700, exist_ok=True)
            return LocalStore(self._folder / self._prefix)
        return from_url(
            self.url,
            # Only an endpoint that is given as http:// is reached so.
            client_options={"allow_http": True},
            retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=15)},
        )


def _folder_of(url: str) -> Path | None:
    """The folder that `url` names, if it is no bucket. Errors do not quote it."""
    if "://" not in url:
        return Path(url)
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    if ":" in parts.netloc or parts.query or parts.fragment:
        raise InputError(
            "backup takes no credentials, port or query. Give those in the store's own variables, "
            "such as AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
        )
    if parts.scheme not in _SCHEMES or bool(parts.netloc) == (parts.scheme == "file"):
        raise InputError(
            "backup must be s3://BUCKET/PATH, gs://BUCKET/PATH, az://CONTAINER/PATH or a folder"
        )
    return Path(unquote(parts.path)) if parts.scheme == "file" else None
