"""Hadoop's compression codecs. Each raises ValueError for a stream that is damaged or unpacks to too much."""

import bz2
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa

#: For one record or block. Hadoop's blocks hold about 1 MB.
MOST_BYTES = 256 << 20
_TOO_LARGE = f"it unpacks to more than {MOST_BYTES >> 20} MiB"


def _stream(new_decompressor: Callable[[], Any], packed: Any) -> bytes:
    decompressor = new_decompressor()
    try:
        plain: bytes = decompressor.decompress(packed, MOST_BYTES)
    except (zlib.error, OSError) as error:
        raise ValueError(error) from None
    if not decompressor.eof:
        raise ValueError(_TOO_LARGE if len(plain) == MOST_BYTES else "it ends early")
    return plain


def _snappy(packed: Any) -> bytes:
    """Runs of a plain length and then chunks, each with its packed length first."""
    chunks, at, promised, found = [], 0, 0, 0
    while at < len(packed):
        length, at = int.from_bytes(packed[at : at + 4]), at + 4
        if found == promised:
            promised += length
            continue
        chunk, at, size = packed[at : at + length], at + length, 0
        for place, byte in enumerate(chunk[:5]):  # Snappy states the plain size, seven bits at a time.
            size |= (byte & 127) << 7 * place
            if byte < 128:
                break
        found += size
        if not found <= promised <= MOST_BYTES:
            raise ValueError(_TOO_LARGE if promised > MOST_BYTES else "its lengths disagree")
        try:
            chunks.append(pa.decompress(chunk, size, "snappy", asbytes=True))
        except OSError as error:
            raise ValueError(error) from None
    if found < promised or at > len(packed):
        raise ValueError("it ends early")
    return b"".join(chunks)


_BY_NAME: dict[str, Callable[[Any], bytes]] = {
    "Default": partial(_stream, zlib.decompressobj),
    "Deflate": partial(_stream, zlib.decompressobj),
    "Gzip": partial(_stream, partial(zlib.decompressobj, 16 + zlib.MAX_WBITS)),
    "BZip2": partial(_stream, bz2.BZ2Decompressor),
    "Snappy": _snappy,
}
CODECS = {f"org.apache.hadoop.io.compress.{name}Codec": unpack for name, unpack in _BY_NAME.items()}
