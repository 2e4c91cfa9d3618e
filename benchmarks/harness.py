"""Timing contestants side by side, and printing the result as a Markdown table."""

import importlib
import importlib.util
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

#: Every table by name: a function that takes `quick` and returns a Table.
TABLES = {}


def benchmark(name):
    def register(function):
        TABLES[name] = function
        return function

    return register


@dataclass
class Timing:
    seconds: float
    result: object


def race(contestants: dict[str, Callable], rounds=3, slow_seconds=5) -> dict[str, Timing]:
    """Warm each contestant once, then alternate them and keep the best of three.

    A peer whose first run is slow is not run again, since warming makes no difference to it.
    """
    first = {name: timed(run) for name, run in contestants.items()}
    best = {
        name: timing for name, timing in first.items() if timing.seconds > slow_seconds and name != "shoal"
    }
    repeated = [name for name in contestants if name not in best]
    for _ in range(rounds):
        for name in repeated:
            timing = timed(contestants[name])
            best[name] = min(best.get(name, timing), timing, key=lambda each: each.seconds)
    return {name: best[name] for name in contestants}


def timed(run):
    time.sleep(0.05)  # The last contestant's idle threads spin for a moment.
    start = time.perf_counter()
    result = run()
    return Timing(time.perf_counter() - start, result)


def optional(module):
    """A peer's module, or None where it is not installed."""
    return importlib.import_module(module) if importlib.util.find_spec(module.partition(".")[0]) else None


def seconds(value):
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def geometric_mean(values):
    return math.exp(sum(map(math.log, values)) / len(values))


@dataclass
class Table:
    title: str
    #: The method, in a sentence or two.
    note: str = ""
    rows: list[dict] = field(default_factory=list)

    def add(self, **cells):
        self.rows.append({name.replace("_", " "): cell for name, cell in cells.items()})

    def add_race(self, job, timings, quality=None, peers=()):
        """Add each time, with `quality(result)` beside it. Returns the ratio to the fastest peer.

        `peers` names all that should have run, so that one that is not installed shows as missing.
        """
        row = {"job": job}
        for name in dict.fromkeys([*timings, *peers]):
            timing = timings.get(name)
            row[name] = seconds(timing.seconds) if timing else "missing"
            if timing and quality:
                row[name] += f" ({quality(timing.result)})"
        ratio = min(t.seconds for name, t in timings.items() if name != "shoal") / timings["shoal"].seconds
        self.rows.append(row | {"speed-up": f"**{ratio:.1f}×**" if ratio >= 0.995 else f"**{ratio:.2f}×**"})
        return ratio

    def markdown(self):
        columns = list(dict.fromkeys(name for row in self.rows for name in row))
        columns.sort(key=lambda name: name == "speed-up")
        lines = [
            columns,
            ["---"] * len(columns),
            *([row.get(name, "") for name in columns] for row in self.rows),
        ]
        grid = "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
        return "\n\n".join(filter(None, [f"### {self.title}", self.note, grid]))
