"""Following a fit: its progress on the terminal, and its state in a file from which it can resume."""

import shlex
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from shoal.cli.terminal import Status, tell
from shoal.progress import Progress

#: A fit that is over sooner is not worth resuming.
FIRST_SAVE_SECONDS = 2.0
_SECONDS_BETWEEN_SAVES = 5.0


def state_file(model_file: str) -> Path:
    """`segments.partial.shoal` for `segments.shoal`."""
    path = Path(model_file)
    return path.with_name(f"{path.stem}.partial{path.suffix}")


class Watch:
    """An estimator's callback. As a context, it saves the latest state on Ctrl-C, and drops it on success."""

    def __init__(
        self,
        status: Status,
        model_file: str | None = None,
        preparation: Any = None,
        history: Callable[[Progress], None] | None = None,
    ) -> None:
        self._status, self._preparation, self._history = status, preparation, history
        self._file = None if model_file is None else state_file(model_file)
        self._last_call = time.monotonic()
        self._due = self._last_call + FIRST_SAVE_SECONDS
        self._latest: Any = None
        self._saved = False
        #: The time between the last two iterations.
        self.seconds_a_pass: float | None = None

    def __call__(self, progress: Progress) -> None:
        now = time.monotonic()
        self.seconds_a_pass = now - self._last_call if progress.iteration > 1 else None
        pace = "" if self.seconds_a_pass is None else f", {self.seconds_a_pass:.2g} s a pass"
        self._status(f"Fitting: pass {progress.iteration}{pace}, objective {progress.objective:.7g}")
        if self._history:
            self._history(progress)
        self._latest = progress.model
        if self._file and now >= self._due:
            self._save(self._file)
            # However large the model, saving it takes a small share of the time.
            self._due = now + max(_SECONDS_BETWEEN_SAVES, 20 * (time.monotonic() - now))
        self._last_call = time.monotonic()

    def _save(self, file: Path) -> None:
        self._latest.preparation_ = self._preparation
        self._latest.save(file)
        self._latest = None
        if not self._saved:
            tell(
                f"Saving the fit as it goes; if it is cut short, resume with --init {shlex.quote(str(file))}"
            )
        self._saved = True

    def __deepcopy__(self, _: Any) -> "Watch":
        return self  # A clone of the estimator must report to this one.

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._file and kind is None:
            self._file.unlink(missing_ok=True)
        elif self._file and kind is KeyboardInterrupt and self._saved and self._latest:
            self._save(self._file)
