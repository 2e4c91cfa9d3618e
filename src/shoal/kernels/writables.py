"""Walking the bytes of Hadoop's records and Mahout's vectors. No length in `data` (uint8) is trusted."""

import numpy as np

from shoal.kernels.jit import inline, kernel

DENSE, SEQUENTIAL, NAMED, LAX = 1, 2, 4, 8
SYNC_BYTES = 20
#: What `read_vectors` finds wrong.
BAD_FLAGS, BAD_LENGTH, BAD_INDEX = 1, 2, 3


@inline
def _big_endian(data: np.ndarray, at: int, count: int) -> int:
    number = 0
    for place in range(count):
        number = number << 8 | data[np.uint64(at + place)]
    return number


@inline
def _varint(data: np.ndarray, at: int, stop: int) -> tuple[int, int]:
    """Mahout's integer and the place after it. One that is cut short or over 31 bits is -1."""
    number = shift = 0
    while at < stop and shift < 35:
        byte = data[np.uint64(at)]
        number, shift, at = number | (byte & 127) << shift, shift + 7, at + 1
        if byte < 128:
            return (number if number < 1 << 31 else -1), at
    return -1, at


@kernel
def split_records(data: np.ndarray, sync: np.ndarray, edges: np.ndarray) -> tuple[int, int]:
    """Fill `edges` (len(data) / 8, 3) with where each record's key starts, its value starts, and it ends.

    Stop at the first that is not whole and sound, and return the count of records and that place.
    """
    count = at = 0
    while at + 8 <= len(data):
        length, key_length = _big_endian(data, at, 4), _big_endian(data, at + 4, 4)
        if length == 0xFFFFFFFF:
            for place in range(SYNC_BYTES):
                if at + place == len(data) or data[at + place] != sync[place]:
                    return count, at
            at += SYNC_BYTES
        elif key_length > length or at + 8 + length > len(data):
            break
        else:
            edges[count, 0], edges[count, 1], edges[count, 2] = at + 8, at + 8 + key_length, at + 8 + length
            count, at = count + 1, at + 8 + length
    return count, at


@kernel
def add_up_lengths(data: np.ndarray, ends: np.ndarray) -> bool:
    """Fill `ends` (n + 1,) from 0 with the running sum of n of Hadoop's integers, which must fill `data`."""
    at = ends[0] = 0
    for i in range(1, len(ends)):
        if at == len(data):
            return False
        length, more = _big_endian(data, at, 1), 0
        if length >= 128:
            more = 144 - length
            if not (1 <= more <= 4 and at + more < len(data)):
                return False
            length = _big_endian(data, at + 1, more)
        ends[i], at = ends[i - 1] + length, at + 1 + more
    return at == len(data)


@inline
def _element(data: np.ndarray, at: int, lax: bool) -> float:
    if lax:
        return np.float64(np.uint32(_big_endian(data, at, 4)).view(np.float32))
    return np.int64(_big_endian(data, at, 8)).view(np.float64)


@kernel
def read_vectors(
    data: np.ndarray,
    starts: np.ndarray,  # (n,) where each vector starts
    stops: np.ndarray,  # (n,) where it must have ended
    facts: np.ndarray,  # (n, 4) filled with its flags, its size, and the ends of its elements and of its name
    values: np.ndarray,  # filled as CSR, like the next two; a quarter as long as all the vectors' bytes
    indices: np.ndarray,
    offsets: np.ndarray,
) -> tuple[int, int]:
    """Return the count of sound vectors, and what is wrong with the next one."""
    offsets[0] = 0
    for i in range(len(starts)):
        stop, filled = stops[i], offsets[i]
        if starts[i] >= stop:
            return i, BAD_LENGTH
        flags = data[starts[i]]
        if flags >= 16:
            return i, BAD_FLAGS
        lax, width = flags & LAX > 0, 4 if flags & LAX else 8
        size, at = _varint(data, starts[i] + 1, stop)
        count, at = (size, at) if flags & DENSE else _varint(data, at, stop)
        if not 0 <= count <= size or at + count * width > stop:
            return i, BAD_LENGTH
        if flags & DENSE:
            row, where = values[filled:], indices[filled:]
            for index in range(count):
                row[index], where[index] = _element(data, at + index * width, lax), index
            at += count * width
        else:
            index = 0
            for place in range(np.uint64(filled), np.uint64(filled + count)):
                number, at = _varint(data, at, stop)
                index = index + number if flags & SEQUENTIAL else number
                if at + width > stop:
                    return i, BAD_LENGTH
                if number < 0 or index >= size:
                    return i, BAD_INDEX
                values[place], indices[place], at = _element(data, at, lax), index, at + width
        end = at
        if flags & NAMED:
            end = at + 2 + (_big_endian(data, at, 2) if at + 2 <= stop else 0)
            if end > stop:
                return i, BAD_LENGTH
        facts[i, 0], facts[i, 1], facts[i, 2], facts[i, 3] = flags, size, at, end
        offsets[i + 1] = filled + count
    return len(starts), 0
