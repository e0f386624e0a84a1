"""The hashes by which Kafka's producers choose a key's partition: the hash modulo their number.

murmur2  Java, KafkaJS, kafka-python, franz-go and `streamrec replay`
crc32    librdkafka, and so Confluent's Python, Go and .NET clients, and kcat
fnv1a    Sarama and kafka-go
"""

import zlib
from typing import get_args

import numpy as np

from streamrec.jit import jitable, kernel
from streamrec.shards import Partitioner
from streamrec.state.arrays import I64, Bytes
from streamrec.state.id_table import StringColumn

PARTITIONERS: tuple[Partitioner, ...] = get_args(Partitioner)

_WORD, _SIGN = 0xFFFFFFFF, 0x80000000
_MURMUR_SEED, _MURMUR_FACTOR = 0x9747B28C, 0x5BD1E995
_FNV_BASIS, _FNV_PRIME = 0x811C9DC5, 0x01000193
_CRC_TABLE = np.array([zlib.crc32(bytes([byte]), _WORD) ^ _WORD for byte in range(256)], np.int64)


def key_hashes(partitioner: Partitioner, keys: StringColumn) -> I64:
    """Each key's hash, which is not negative."""
    hashes = np.empty(len(keys.bounds) - 1, np.int64)
    _hash_all(PARTITIONERS.index(partitioner), keys, hashes)
    return hashes


@kernel
def _hash_all(partitioner: int, keys: StringColumn, hashes: I64) -> None:
    for row in range(len(hashes)):
        key = keys.data[keys.bounds[row] : keys.bounds[row + 1]]
        if partitioner == 0:
            hashes[row] = _murmur2(key)
        else:
            hashes[row] = _crc32(key) if partitioner == 1 else _fnv1a(key)


@jitable
def _murmur2(key: Bytes) -> int:
    state = _MURMUR_SEED ^ len(key)
    for start in range(0, len(key), 4):
        word = 0
        for at in range(start, min(start + 4, len(key))):
            word |= int(np.int64(key[at])) << 8 * (at - start)
        if start + 4 <= len(key):
            word = word * _MURMUR_FACTOR & _WORD
            state = (state * _MURMUR_FACTOR ^ (word ^ word >> 24) * _MURMUR_FACTOR) & _WORD
        else:
            state = (state ^ word) * _MURMUR_FACTOR & _WORD
    state = (state ^ state >> 13) * _MURMUR_FACTOR & _WORD
    return (state ^ state >> 15) & ~_SIGN


@jitable
def _crc32(key: Bytes) -> int:
    state = _WORD
    for byte in key:
        state = _CRC_TABLE[(state ^ int(np.int64(byte))) & 0xFF] ^ state >> 8
    return state ^ _WORD


@jitable
def _fnv1a(key: Bytes) -> int:
    state = _FNV_BASIS
    for byte in key:
        state = (state ^ int(np.int64(byte))) * _FNV_PRIME & _WORD
    return 2 * _SIGN - state if state & _SIGN else state  # The magnitude of a signed word.
