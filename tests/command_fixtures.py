"""Running the command in the test's own process, and the tables that it is tried on."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner


class Command:
    def __call__(self, line):
        """What a successful run printed."""
        result = self._run(line)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    def json(self, line):
        return json.loads(self(f"{line} --json"))

    def refuses(self, line):
        """The one line with which a run failed."""
        result = self._run(line)
        [message] = [each for each in result.stderr.splitlines() if each.startswith("error: ")]
        assert (result.exit_code, result.stdout) == (1, "")
        return message

    def warnings(self, line):
        return self._run(line).stderr

    def _run(self, line):
        from shoal.cli.app import app

        return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs `shoal ...` in an empty folder, which is also the test's working folder."""
    monkeypatch.chdir(tmp_path)
    return Command()


@pytest.fixture
def customers(command):
    """An export of three kinds of customer, saved as customers.csv. Its index holds the true kinds."""
    r, kinds = np.random.default_rng(0), np.repeat([0, 1, 2], [100, 300, 200])
    frame = pd.DataFrame(
        {
            "CustomerID": r.choice(90_000, 600, replace=False),
            "name": [f"Person {number}" for number in range(600)],
            "area": [f"{code:04}" for code in r.integers(1, 2000, 600)],
            "age": (np.array([22, 45, 70])[kinds] + r.normal(0, 2, 600)).round().astype(int),
            "income": (np.array([25e3, 90e3, 50e3])[kinds] * r.lognormal(0, 0.06, 600)).round(2),
            "visits": (np.array([30, 18, 5])[kinds] + r.normal(0, 1, 600)).round(1),
            "member": (r.random(600) < 0.5).astype(int),
            "region": r.choice(["north", "south", "east"], 600),
        },
        index=kinds,
    )
    frame.to_csv("customers.csv", index=False)
    return frame
