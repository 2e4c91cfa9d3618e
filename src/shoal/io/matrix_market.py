"""Matrix Market's coordinate files, which below their heading are plain lists of edges."""

import re
from collections.abc import Sequence

from shoal.io.sources import find_files

_BANNER = b"%%matrixmarket"
_OF_A_GRAPH = re.compile(_BANNER + rb"\s+matrix\s+coordinate\s+(pattern|real|integer|double)\b")


def heading_lines(paths: Sequence[str]) -> int:
    """The number of lines above the edges, or 0 for another format. The last of them gives the size."""
    first, *others = find_files(paths)
    with first.open() as stream:
        if stream.read(len(_BANNER)).lower() != _BANNER:
            return 0
        banner, *lines = (_BANNER + stream.read(1 << 20).lower()).splitlines()
    if others:
        raise ValueError(f"{first.name} is a Matrix Market file, which holds a whole graph; give it alone")
    if not _OF_A_GRAPH.match(banner):
        raise ValueError(f"{first.name} is no list of edges; save it in coordinate form, with real values")
    count, size = next(
        ((n, line.split()) for n, line in enumerate(lines, start=2) if line.strip()[:1] not in b"%"), (0, [])
    )
    if len(size) != 3 or not all(map(bytes.isdigit, size)):
        raise ValueError(f"{first.name} lacks the line that counts its rows, columns and entries")
    if (n_rows := int(size[0])) != (n_columns := int(size[1])):
        raise ValueError(f"a similarity matrix must be square, and {first.name} is {n_rows} by {n_columns}")
    return count
