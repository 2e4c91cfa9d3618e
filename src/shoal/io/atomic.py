"""Writing a file so that an interrupted run leaves the old one whole."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_NAME_KEPT = 50
_DRAFT = re.compile(r"\.shoal-(\d{1,9})-[0-9a-f]{8}-(.+)")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty file beside `path`, which takes its place if the block ends without an error."""
    if Path(path).is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)  # A pipe or a device is written to, never replaced.
        return
    target = Path(path).resolve()
    # The name keeps its suffixes, from which writers tell the format.
    draft = target.with_name(f".shoal-{os.getpid()}-{secrets.token_hex(4)}-{target.name[-_NAME_KEPT:]}")
    try:
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        draft.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(draft)):
            raise
        raise OSError(error.errno, f"cannot write {path}: {os.strerror(error.errno)}") from error
    finally:
        draft.unlink(missing_ok=True)


def remove_abandoned_drafts(path: str | os.PathLike[str]) -> None:
    """Delete the drafts of this file, or of this folder's files, whose process was killed."""
    target = Path(path).resolve()
    is_folder = target.is_dir()
    for draft in target.rglob(".shoal-*") if is_folder else target.parent.glob(".shoal-*"):
        match = _DRAFT.fullmatch(draft.name)
        if match and (is_folder or match[2] == target.name[-_NAME_KEPT:]) and has_ended(int(match[1])):
            with suppress(OSError):
                draft.unlink()


def has_ended(process: int) -> bool:
    if os.name != "posix":  # Elsewhere no signal merely asks.
        return False
    try:
        os.kill(process, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
