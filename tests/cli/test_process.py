"""The command as a real process: its start, and being stopped at each stage."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from samples import U

import shoal
from shoal.cli import watch
from shoal.io.atomic import replacing

# Runs the command, which sends itself a signal once the named function has returned so many times.
STOPPED_AT = """
import os, pkgutil, sys
from shoal.cli import main, watch
watch.FIRST_SAVE_SECONDS = 0
home, name, calls, number = sys.argv[1:5]
del sys.argv[1:5]
home, left = pkgutil.resolve_name(home), [None] * int(calls)
function = getattr(home, name)
def stopping(*args, **more):
    result = function(*args, **more)
    if left and not left.pop() and not left:
        os.kill(os.getpid(), int(number))
    return result
setattr(home, name, stopping)
main()
"""
READING = ("shoal.data.layout:Layout", "block", "1")
FITTING = ("shoal.cli.watch:Watch", "__call__", "2")
WRITING = ("shoal.io.sinks", "write_text", "1")
LINE = "cluster u.npy -k 20 --sample 500 -o out.csv --model m.shoal"


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120)


def test_help_loads_no_heavy_library():
    done = python("-X", "importtime", "-m", "shoal", "--help")
    assert done.returncode == 0
    assert all(name in done.stdout for name in ("cluster", "predict", "train", "graph", "mahout"))
    assert not any(f" {name}\n" in done.stderr for name in ("numpy", "numba", "sklearn", "pyarrow"))


@pytest.mark.parametrize(
    ("stage", "number"),
    [
        (READING, signal.SIGTERM),
        (FITTING, signal.SIGINT),
        (WRITING, signal.SIGHUP),
        (WRITING, signal.SIGKILL),
    ],
)
def test_a_stopped_run_leaves_old_files_whole_and_the_next_works(command, stage, number):
    np.save("u.npy", U)
    for name in ("out.csv", "m.shoal"):
        Path(name).write_text("old")
    done = python("-c", STOPPED_AT, *stage, str(int(number)), *LINE.split())
    assert done.returncode == (-number if number == signal.SIGKILL else 130)
    assert "Traceback" not in done.stderr
    assert Path("out.csv").read_text() == Path("m.shoal").read_text() == "old"
    if number != signal.SIGKILL:
        assert set(os.listdir()) - {"m.partial.shoal"} == {"u.npy", "out.csv", "m.shoal"}
    command(LINE)
    assert len(Path("out.csv").read_text().splitlines()) == 1 + len(U)
    assert set(os.listdir()) == {"u.npy", "out.csv", "m.shoal"}


@pytest.mark.parametrize(
    ("line", "stage"),
    [
        ("cluster customers.csv -o old --report new", "shoal.explain.segments.choose_k"),
        ("cluster customers.csv -k 2 --model old", "zipfile.ZipFile.writestr"),
        ("cluster customers.csv -k 2 --report old", "pathlib.Path.replace"),
        ("train customers.csv --target region --method bayes --model old", "shoal.explain.holdout._losses"),
        ("predict m.shoal customers.csv -o old", "shoal.io.sinks._quote"),
    ],
)
def test_ctrl_c_at_the_other_stages(command, customers, monkeypatch, line, stage):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    command("cluster customers.csv -k 2 --model m.shoal")
    Path("old").write_text("old")
    monkeypatch.setattr(stage, interrupt)
    assert "Stopped." in command.warnings(line)
    assert (Path("old").read_text(), set(os.listdir())) == ("old", {"customers.csv", "m.shoal", "old"})


def test_a_running_commands_draft_is_left_alone(command, customers):
    with replacing("out.csv") as draft:
        command("cluster customers.csv -k 2 -o out.csv")
        assert draft.exists()


def test_an_interrupted_fit_resumes_to_the_same_end(command, customers, monkeypatch):
    command("cluster customers.csv -k 12 --sample 20 --model start.shoal")
    whole = command.json("cluster customers.csv --init start.shoal")
    call = watch.Watch.__call__

    def interrupted(self, progress):
        call(self, progress)
        if progress.iteration == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(watch, "FIRST_SAVE_SECONDS", 0)
        patch.setattr(watch.Watch, "__call__", interrupted)
        told = command.warnings("cluster customers.csv --init start.shoal --model m.shoal")
    assert "--init m.partial.shoal" in told
    assert shoal.load("m.partial.shoal").n_iter_ == 3
    resumed = command.json("cluster customers.csv --init m.partial.shoal --model m.shoal")
    assert resumed["iterations"] == whole["iterations"] - 3
    assert resumed["cost"] == pytest.approx(whole["cost"])
