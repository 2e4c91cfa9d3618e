"""Mahout's files, written byte by byte without shoal's help."""

import bz2
import gzip
import struct
import zlib

import numpy as np
import pyarrow as pa

HADOOP, VECTOR = "org.apache.hadoop.io.", "org.apache.mahout.math.VectorWritable"
SYNC = b"\xff" * 4 + bytes(range(16))


def snappy(data):
    chunks = [pa.compress(data[at : at + 50], "snappy", asbytes=True) for at in range(0, len(data), 50)]
    return len(data).to_bytes(4) + b"".join(len(chunk).to_bytes(4) + chunk for chunk in chunks)


PACKERS = {"Default": zlib.compress, "Gzip": gzip.compress, "BZip2": bz2.compress, "Snappy": snappy}


def vint(number):
    tail = number.to_bytes(8).lstrip(b"\0")
    return bytes([number]) if number < 128 else struct.pack("b", -112 - len(tail)) + tail


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def sized(data):
    return vint(len(data)) + data


def vector(row, flags=3, name=b""):
    def value(index):
        return struct.pack(">f" if flags & 8 else ">d", row[index])

    used = np.flatnonzero(row).tolist()
    if flags & 1:
        body = b"".join(map(value, range(len(row))))
    elif flags & 2:
        gaps = np.diff([0, *used]).tolist()
        body = varint(len(used)) + b"".join(
            varint(gap) + value(at) for gap, at in zip(gaps, used, strict=True)
        )
    else:
        body = varint(len(used)) + b"".join(varint(at) + value(at) for at in reversed(used))
    return bytes([flags]) + varint(len(row)) + body + (len(name).to_bytes(2) + name) * bool(flags & 4)


def container(records, key="Text", value=VECTOR, codec=None, blocks=False):
    parts = [b"SEQ\6", sized((HADOOP + key).encode()), sized(value.encode()), bytes([bool(codec), blocks])]
    parts += [sized(f"{HADOOP}compress.{codec}Codec".encode())] * bool(codec)
    parts += [(1).to_bytes(4), sized(b"made by"), sized(b"a test"), SYNC[4:]]
    pack = PACKERS.get(codec, bytes)
    for first in range(0, len(records), 7):
        some = records[first : first + 7]
        parts.append(SYNC)
        if blocks:
            parts.append(vint(len(some)))
            for column in zip(*some, strict=True):
                parts += [
                    sized(pack(b"".join(vint(len(each)) for each in column))),
                    sized(pack(b"".join(column))),
                ]
        else:
            packed = [(name, pack(data)) for name, data in some]
            parts += [struct.pack(">ii", len(name + data), len(name)) + name + data for name, data in packed]
    return b"".join(parts)


def write_vectors(path, X, flags=3, first=0, **options):
    """The keys are doc0, doc1, ..., and the names, if any, name0, name1, ..."""
    records = [(sized(b"doc%d" % i), vector(row, flags, b"name%d" % i)) for i, row in enumerate(X, first)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(container(records, **options))
    return path
