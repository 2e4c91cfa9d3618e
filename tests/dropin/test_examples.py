"""Each example prints the same with shoal and, after one word of its import is changed, with PySpark."""

from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
PRINTED = {
    "kmeans": "centres: [[0.5, 0.5], [8.5, 8.5]]\ncost: 2.0\n",
    "kmeans_from_text": "centres: [[0.1, 0.1, 0.1], [9.1, 9.1, 9.1]]\ncost: 0.12\n",
    "bisecting_kmeans": "centres: [[0.5, 0.5], [3.5, 3.0], [4.5, 4.5], [8.5, 8.5]]\ncost: 5.5\n",
    "gaussian_mixture": "groups: [[0, 1], [2, 3], [4, 5]]\nevery row is above 0.97: True\n",
    "power_iteration": "vertices: [(0, 9, 10), (10, 49, 40)]\n",
}


@pytest.mark.parametrize("library", ["shoal", "pyspark"])
@pytest.mark.parametrize("name", PRINTED)
def test_example(name, library, spark, capsys):
    path = EXAMPLES / f"{name}.py"
    source = path.read_text()
    assert source.count("shoal") == 1
    exec(source.replace("shoal", library), {"__name__": "__main__", "__file__": str(path)})
    assert capsys.readouterr().out == PRINTED[name]


def test_the_circles_from_a_random_start(spark, capsys):
    source, settings = (EXAMPLES / "power_iteration.py").read_text(), 'maxIterations=10, initMode="degree"'
    assert settings in source
    exec(source.replace(settings, "maxIterations=40"), {"__name__": "__main__"})
    assert capsys.readouterr().out == PRINTED["power_iteration"]
