"""The command as a process: signals, and how it starts and ends."""

import _thread
import gc
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import Any


def run() -> None:
    # Imports make a million objects that last to the end; looking for garbage among them only costs time.
    gc.set_threshold(200_000)
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)
    sys.unraisablehook = _interrupt_again
    status: Any = 0
    try:
        from shoal.cli.app import app

        app(prog_name="shoal")
    except SystemExit as stop:
        status = stop.code or 0
    except KeyboardInterrupt:
        status = 130
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    # Every file is closed by now. Python would go on to wait for threads that Ctrl-C left in a kernel.
    os._exit(status)


def _interrupt_again(unraisable: Any) -> None:
    """Ctrl-C is swallowed when it lands in a callback from the compiler, so send it once more."""
    if issubclass(unraisable.exc_type, KeyboardInterrupt):
        threading.Timer(0.02, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(unraisable)
