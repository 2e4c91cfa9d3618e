"""A job's output folder. Only what such a job writes is removed, and only for whole new results."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from shoal.io.atomic import has_ended
from shoal.io.sequencefile.container import SequenceFile
from shoal.io.sequencefile.writables import POINT, WEIGHTED_VECTOR
from shoal.io.sources import Location
from shoal.mahout.clusters import CLUSTER, POLICY, SEEDS

#: `clusters-0-final` is a canopy job's result, and the usual start of k-means.
_FOLDER = re.compile(r"clusters-(0|[1-9]\d*(-final)?)|clusteredPoints")
_FILE = re.compile(r"part-([mr]-)?\d+|_policy|_SUCCESS")
_ASIDE = re.compile(r"\.shoal-job-(\d{1,9})-\w{8}")
_VALUE_CLASSES = (CLUSTER, POLICY, POINT, WEIGHTED_VECTOR)


def local_path(flag: str, path: str) -> Path:
    if re.match(r"\w\w+://", path) and not path.startswith("file:///"):
        raise ValueError(f"{flag} must be a folder on this machine, not a URI; copy the result afterwards")
    folder = Path(path.removeprefix("file://")).expanduser()
    if not path or (os.path.lexists(folder) and not folder.is_dir()):
        raise NotADirectoryError(f"{flag} must be a folder, and {path!r} is not one")
    return folder


class Output:
    """Checks, before any work, what is in the way. `inputs` are the files that the job reads."""

    def __init__(
        self, folder: Path, overwrite: bool, vectors: list[Location], starts: list[Location]
    ) -> None:
        self.folder = folder
        self._vectors, self._starts = (
            {Path(file.path).resolve() for file in part} for part in (vectors, starts)
        )
        #: Whether the job starts from its own `clusters-0`, which then stays as it is.
        self.has_start = any(path.parent == (folder / "clusters-0").resolve() for path in self._starts)
        if (old := self._old_files()) and not overwrite:
            raise FileExistsError(
                f"{folder} already holds a job's results, such as {old[0]}; add -ow to replace them"
            )

    def check_seeds(self, path: Path) -> None:
        if path.parent.resolve() in {file.parent for file in self._vectors}:
            raise ValueError(f"-k would write {path} among the input's vectors; give -c another folder")
        # Seeds outrank a folder's other files, so there they would pass for a job's result.
        if (name := path.parent.resolve().name) != "clusters-0" and _FOLDER.fullmatch(name):
            raise ValueError(
                f"-k would put new random seeds in {path.parent}, where a job's results belong; "
                "leave -k out to start from those, or give -c another folder"
            )
        self._require_ours(path)

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yield an empty folder, whose contents replace the old results unless the block fails."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for left in self.folder.glob(".shoal-job-*"):
            if (process := _ASIDE.fullmatch(left.name)) and has_ended(int(process[1])):
                shutil.rmtree(left, ignore_errors=True)  # A killed job's drafts may be what fills the disk.
        with tempfile.TemporaryDirectory(prefix=f".shoal-job-{os.getpid()}-", dir=self.folder) as aside:
            (draft := Path(aside, "new")).mkdir()
            yield draft
            # The final clusters come last, so that whoever finds them finds the rest.
            new = sorted(
                filter(Path.is_file, draft.rglob("*")), key=lambda path: ("-final" in path.parent.name, path)
            )
            old, targets = self._old_files(), [self.folder / path.relative_to(draft) for path in new]
            old += filter(os.path.lexists, map(checksum_of, dict.fromkeys(old + targets)))
            moves = [(path, Path(aside, str(number))) for number, path in enumerate(old)]
            try:
                _move_all_or_none([*moves, *zip(new, targets, strict=True)])
            finally:
                for folder in self._old_folders():
                    with suppress(OSError):  # It holds results, or a user's file.
                        folder.rmdir()

    def _old_folders(self) -> list[Path]:
        folders = [path for path in sorted(self.folder.glob("cluster*")) if _FOLDER.fullmatch(path.name)]
        return [path for path in folders if not (self.has_start and path.name == "clusters-0")]

    def _old_files(self) -> list[Path]:
        files = list(self.folder.glob("_policy"))
        for folder in self._old_folders():
            if folder.is_symlink() or not folder.is_dir():
                raise FileExistsError(f"{folder} is in the way, and no job made it; move it or change -o")
            files += [path for path in sorted(folder.iterdir()) if _FILE.fullmatch(path.name)]
            files += [path for path in folder.glob(SEEDS) if folder.name == "clusters-0"]
        for path in files:
            self._require_ours(path)
        return files

    def _require_ours(self, path: Path) -> None:
        if path.resolve() in self._vectors | self._starts:
            raise ValueError(f"the job reads {path}, so it cannot replace it; change -o")
        if os.path.lexists(path) and not _written_by_a_job(path):
            raise FileExistsError(
                f"{path} is in the way, and no job wrote it; move it or choose another folder"
            )


def _written_by_a_job(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    info = path.stat()
    try:
        location = Location(str(path), str(path), info.st_size, info.st_mtime_ns)
        return not info.st_size or SequenceFile(location).value_class in _VALUE_CLASSES
    except ValueError:
        return False


def checksum_of(path: Path) -> Path:
    """Hadoop refuses a file whose checksum file is stale, and does without one."""
    return path.with_name(f".{path.name}.crc")


def _move_all_or_none(moves: list[tuple[Path, Path]]) -> None:
    def put_back(source: Path, target: Path) -> None:
        if not os.path.lexists(source):
            target.replace(source)

    with ExitStack() as undo:
        for source, target in moves:
            target.parent.mkdir(exist_ok=True)
            undo.callback(put_back, source, target)
            source.replace(target)
        undo.pop_all()
