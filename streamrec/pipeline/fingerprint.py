"""Hashes of ids that are stored, and from which the id cannot be worked out."""

import hashlib
from collections.abc import Sequence

import numpy as np

from streamrec.state.arrays import I64

_new_hash = hashlib.blake2b(digest_size=8).copy  # Copying takes half as long as setting one up.
_NONE = bytes(8)


def fingerprint(text: bytes) -> int:
    return int.from_bytes(_digests([text]), signed=True)


def fingerprints(texts: Sequence[bytes]) -> I64:
    """The fingerprint of each text, and 0 for an empty one."""
    return np.frombuffer(_digests(texts), ">i8").astype(np.int64)


def _digests(texts: Sequence[bytes]) -> bytes:
    digests = []
    for text in texts:
        if text:
            state = _new_hash()
            state.update(text)
        digests.append(state.digest() if text else _NONE)
    return b"".join(digests)
