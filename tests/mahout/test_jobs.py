import csv
import json
import os
import shutil
import struct
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from mahout_files import HADOOP, container, sized, vector, write_vectors
from numpy.testing import assert_allclose
from samples import B, recovers, rng
from scipy.spatial.distance import cdist
from typer.testing import CliRunner

from shoal.cli.app import app
from shoal.io.sequencefile.container import SequenceFile
from shoal.io.sources import find_files
from shoal.mahout.clusters import read_clusters
from shoal.mahout.dump import read_points
from shoal.mahout.points import java_double
from shoal.mahout.spark import configured_master

MEASURE = "org.apache.mahout.common.distance.{}DistanceMeasure"
DOCUMENTS = rng(0).random((60, 90)) * (
    rng(1).random((60, 90)) < 0.1 + 0.4 * np.eye(3).repeat(20, 0).repeat(30, 1)
)
DISTANCES = {
    "SquaredEuclidean": lambda a, b: cdist(a, b, "sqeuclidean"),
    "Euclidean": cdist,
    "WeightedEuclidean": cdist,
    "Manhattan": lambda a, b: cdist(a, b, "cityblock"),
    "WeightedManhattan": lambda a, b: cdist(a, b, "cityblock"),
    "Chebyshev": lambda a, b: cdist(a, b, "chebyshev"),
    "Minkowski": lambda a, b: cdist(a, b, "minkowski", p=3),
    "Cosine": lambda a, b: cdist(a, b, "cosine"),
    "Tanimoto": lambda a, b: 1 - a @ b.T / (cdist(a, b, "sqeuclidean") + a @ b.T),
}
JOB = "kmeans -i in -c seeds -o out -k 3 -x 3 -rs 1 -cl"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("MASTER", "SPARK_REMOTE", "SPARK_CONF_DIR", "SPARK_HOME"):
        monkeypatch.delenv(name, raising=False)
    write_vectors(Path("in/part-0"), B[::20])


def mahout(line, fails=False):
    result = CliRunner().invoke(app, ["mahout", *line.split()], catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result.output


def final(folder="out"):
    return read_clusters(f"{folder}/clusters-*-final")


def files(folder="."):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_file()
    }


def raw_records(path):
    file = SequenceFile(find_files(path)[0])
    return (
        file.key_class,
        file.value_class,
        [pair for r in file for pair in zip(r.keys, r.values, strict=True)],
    )


@pytest.fixture
def real(public_data):
    shutil.copytree(public_data / "mahout", "real", copy_function=shutil.copyfile)
    for folder in [Path("real"), *Path("real").rglob("*/")]:
        folder.chmod(0o755)
    return "kmeans -i real/points -c real/clusters -cd 0.001 -x 10 -cl"


def test_a_real_run_is_reproduced(real):
    assert "4 of them converged after 6 iterations" in mahout(f"{real} -o out")
    assert set(files("out")) == {name for name in files("real/output") if not name.endswith(".crc")}
    for folder in Path("out").glob("clusters-*"):
        theirs = {cluster.id: cluster for cluster in read_clusters(f"real/output/{folder.name}")}
        for ours in read_clusters(str(folder)):
            for name, value in vars(theirs.pop(ours.id)).items():
                assert getattr(ours, name) == (
                    value if isinstance(value, str) else pytest.approx(value, 1e-12)
                )
        assert not theirs
    for name in ["_policy", "clusters-1/_policy", "clusters-0/part-00002"]:
        assert raw_records(f"out/{name}") == raw_records(f"real/output/{name}")
    ours, theirs = (read_points(f"{folder}/clusteredPoints", None) for folder in ("out", "real/output"))
    for cluster in range(4):
        for a, b in zip(ours[cluster], theirs[cluster], strict=True):
            assert (a.name, a.weight, a.values.tolist()) == (b.name, b.weight, b.values.tolist())
            assert float(a.properties["distance"]) == pytest.approx(float(b.properties["distance"]), 1e-12)


def test_a_real_run_is_dumped_and_replaced(real):
    lines = mahout(
        "clusterdump -i real/output/clusters-6-final -p real/output/clusteredPoints -sp 1"
    ).splitlines()
    assert lines[0] == "VL-3{n=5 c=[11.400, 143.800, 39.600] r=[2.332, 11.071, 6.681]}"
    assert lines[-1] == "\t1.0 : [distance=35.40568457183112]: 0 = [10.000, 320.000, 10.000]"
    mahout(f"{real} -o real/output -ow -x 2")
    assert not list(Path("real/output").rglob("*.crc")) and len(final("real/output")) == 4


@pytest.mark.parametrize("name", DISTANCES)
@pytest.mark.parametrize(("flags", "m"), [(0, None), (3, 1.7), (6, 3)])
def test_each_measure_follows_mahouts_formulas(name, flags, m):
    X, command = DOCUMENTS, "kmeans" if m is None else f"fkmeans -m {m} -e false -t 0.3"
    write_vectors(Path("in/part-0"), X, flags)
    mahout(f"{command} -i in -c seeds -o out -k 3 -rs 2 -x 3 -cd 0 -cl -dm {MEASURE.format(name)}")

    def shares(centers):
        d = DISTANCES[name](X, centers)
        d[d < 1e-14] = 1e-10
        if m is None:
            return np.eye(3)[d.argmin(axis=1)]
        return 1 / ((d[:, :, None] / d[:, None, :]) ** (2 / (float(np.float32(m)) - 1))).sum(axis=2)

    ids = [seed.id for seed in read_clusters("seeds")]
    centers = X[ids]
    for _ in range(3):
        u = shares(centers)
        centers = u.T @ X / u.sum(axis=0)[:, None]
    variances = u.T @ X**2 / u.sum(axis=0)[:, None] - centers**2
    assert_allclose([cluster.center for cluster in final()], centers, atol=1e-8)
    assert_allclose([cluster.radius**2 for cluster in final()], variances, atol=1e-8)
    assert [cluster.observations for cluster in final()] == u.sum(axis=0).astype(int).tolist()
    points, u = read_points("out/clusteredPoints", None), shares(centers)
    for j, cluster in enumerate(ids):
        rows = np.flatnonzero(u[:, j] >= 0.3)
        assert [point.name for point in points[cluster]] == [
            f"{'name' if flags & 4 else 'doc'}{i}" for i in rows
        ]
        assert_allclose([point.weight for point in points[cluster]], u[rows, j], atol=1e-7)


def test_the_textbook_command_line_runs_twice():
    write_vectors(Path("vector/tfidf-vectors/part-r-00000"), DOCUMENTS, 4, codec="Default")
    for _ in range(2):
        mahout(
            "fkmeans --input vector/tfidf-vectors --output fkmeans "
            f"--distanceMeasure {MEASURE.format('Cosine')} --clusters fkmeans --numClusters 3 "
            "--convergenceDelta 0.1 --maxIter 5 --overwrite -m 3 --clustering --emitMostLikely"
        )
        assert [cluster.identifier[0] for cluster in final("fkmeans")] == ["S"] * 3
        assert sum(map(len, read_points("fkmeans/clusteredPoints", None).values())) == 60
        assert len(read_clusters("fkmeans")) == 3


def test_a_sequential_run_has_its_own_layout_and_weights():
    write_vectors(Path("in/part-0"), np.array([[0.0], [2.0], [10.0], [12.0], [6.5]]), flags=7)
    mahout("kmeans -i in -c seeds -o out -k 2 -rs 1 -x 9 -cd 0 -cl -xm sequential -outlierThreshold 0.8")
    assert {"clusters-1/part-00001", "clusteredPoints/part-m-0"} < set(files("out"))
    scores = 1 / (1 + cdist([[0], [2], [10], [12], [6.5]], [each.center for each in final()], "sqeuclidean"))
    best = scores.max(axis=1) / scores.sum(axis=1)
    found = {p.name: p.weight for part in read_points("out/clusteredPoints", None).values() for p in part}
    assert len(found) == 4 and found == pytest.approx({f"doc{i}": p for i, p in enumerate(best) if p >= 0.8})


def test_given_clusters_bring_their_measure():
    mahout(f"{JOB} -dm manhattan")
    said = mahout(
        "fkmeans -i in -c seeds -o soft -x 1 -m 2 -e -dm cosine -Dmapred.reduce.tasks=2 --tempDir t"
    )
    assert "-dm counts only with -k" in said and "no effect" in said
    assert final("soft")[0].measure == MEASURE.format("Manhattan")


def test_overwriting_removes_only_a_jobs_files():
    mahout(f"{JOB} -x 2 -cd 0")
    own = ["out/notes.txt", "out/clusters-1/plot.png", "out/clusters-old/part-00000", "seeds/part-00000"]
    own += ["out/clusters-0-final/part-r-00000", "out/part-00000", "out/clusteredPoints/sub/part-m-0"]
    for path in map(Path, own):
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    before = files()
    assert "add -ow" in mahout(JOB, fails=True) and files() == before
    mahout("kmeans -i in -c seeds -o out -k 2 -x 1 -ow")
    kept = {name for name, data in files().items() if data == before.get(name) and "_" not in name}
    assert kept == {*own, "in/part-0"}
    assert not Path("out/clusters-2-final").exists() and not Path("out/clusteredPoints/part-m-00000").exists()


@pytest.mark.parametrize("place", ["in/", "~/in", "file://{}/in", "in/part-*"])
def test_subfolders_of_the_input_are_skipped(place, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_vectors(Path("in/older/part-0"), B[:5])
    assert "30 vectors" in mahout(f"kmeans -i {place.format(tmp_path)} -c seeds -o out -k 2 -x 1")


def test_inputs_inside_the_output_survive():
    shutil.copytree("in", "out/vectors")
    mahout("kmeans -i out/vectors -c out/clusters-0 -o out -k 3 -x 1 -ow")
    before = files("out/vectors"), files("out/clusters-0")
    mahout("kmeans -i out/vectors -c out/clusters-0 -o out -x 2 -ow")
    assert (files("out/vectors"), files("out/clusters-0")) == before and len(final()) == 3
    assert "30 vectors" in mahout("kmeans -i in -c seeds -o in/results -k 2 -x 1")
    assert "30 vectors" in mahout("kmeans -i in -c seeds -o in/results -k 2 -x 1 -ow")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("kmeans -i in -c in -o new -k 3 -x 1", "among the input's vectors"),
        ("kmeans -i in -c in/part-0 -o new -k 3 -x 1", "must be a folder"),
        ("kmeans -i in -c out/clusters-1-final -o out -x 1 -ow", "cannot replace it"),
        ("kmeans -i out/clusteredPoints -c seeds -o out -x 1 -ow", "cannot replace it"),
        ("kmeans -i in -c seeds -o mine -x 1 -ow", "no job wrote it"),
        ("kmeans -i in -c mine -o new -k 3 -x 1", "no job wrote it"),
        ("kmeans -i in -c seeds -o linked -x 1 -ow", "no job made it"),
        ("kmeans -i in -c seeds -o scheme:///out -x 1", "on this machine"),
        ("kmeans -i in -c in -o new -x 1", "not Mahout's clusters"),
        ("kmeans -i wide -c seeds -o new -x 1", "have 4 columns"),
        ("kmeans -i cut -c seeds -o out -k 3 -x 1 -ow", "cut short"),
        ("kmeans -i mine/clusters-1 -c seeds -o new -x 1", "not a SequenceFile"),
        ("kmeans -i in -c seeds -o out -k 31 -x 1 -ow", "31 exceeds"),
        ("kmeans -i in -c seeds -o new -k 0 -x 1", "at least 1"),
        ("kmeans -i in -c seeds -o new -k 3 -x 1 -xm fast", "mapreduce or sequential"),
        (f"kmeans -i in -c seeds -o new -k 3 -x 1 -dm {MEASURE.format('Mahalanobis')}", "configuration"),
        ("fkmeans -i in -c seeds -o new -x 1 -m 1", "m must exceed 1"),
        ("kmeans -i in -c seeds -o new -k 3 -x 1 -overwrite", "No such option: -overwrite"),
        ("clusterdump -i out", "only folders"),
        ("clusterdump -i seeds -d twice.txt", "index 0 belongs to both 'ant' and 'bee'"),
        ("clusterdump -i seeds -o seeds/part-randomSeed", "would destroy"),
        ("clusterdump -i seeds -o in/part-0", "would destroy"),
        ("clusterdump -i seeds -d terms.txt -o ./terms.txt", "is the dictionary"),
        ("clusterdump -i seeds -Ddistance.weights=w", "always 1"),
        ("kmeans -i in -c out/clusters-1-final -o out -k 2 -x 1 -ow", "leave -k out"),
        ("kmeans -i in -c out/clusters-1-final -o new -k 2 -x 1", "leave -k out"),
        ("kmeans -i in -c terms.txt/seeds -o out -k 2 -x 1 -ow", "terms.txt"),
        ("clusterdump -i seeds -d mine/clusters-1/part-00000", "line 1"),
    ],
)
def test_a_refused_job_changes_nothing(line, message):
    mahout(f"{JOB} -x 1")
    Path("mine/clusters-1").mkdir(parents=True)
    for name in ("clusters-1/part-00000", "part-randomSeed"):
        Path("mine", name).write_text("mine")
    Path("terms.txt").write_text("1\nant\t1\t0\n")
    Path("linked").mkdir()
    Path("linked/clusters-1").symlink_to(Path("out/clusters-0").resolve())
    Path("twice.txt").write_text("2\nant\t1\t0\nbee\t2\t0\n")
    write_vectors(Path("wide"), DOCUMENTS[:2])
    Path("cut").write_bytes(Path("in/part-0").read_bytes()[:-3])
    before = files()
    assert message in mahout(line, fails=True)
    assert files() == before


def test_a_full_disk_leaves_the_old_results(full_disk):
    mahout(JOB)
    before = files()
    with full_disk():
        mahout(f"{JOB} -ow -rs 5", fails=True)
    assert files() == before


@pytest.mark.parametrize("n_moves", [0, 3, 20, 30])
def test_ctrl_c_while_results_change_places_leaves_the_old_ones(n_moves, monkeypatch):
    mahout(JOB)
    before, moves, move = files(), count(), Path.replace

    def interrupted(source, target):
        move(source, target)
        if next(moves) == n_moves:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    assert "Stopped" in mahout(f"{JOB} -ow -k 9", fails=True)
    assert files() == before


def test_a_killed_jobs_drafts_are_cleared():
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        ended.wait()
    killed, running = (Path(f"out/.shoal-job-{number}-abcd_123") for number in (ended.pid, os.getpid()))
    for folder in (killed, running):
        (folder / "new").mkdir(parents=True)
    mahout(JOB)
    assert list(Path("out").glob(".*")) == [running]


def test_a_dump_beside_its_clusters_can_be_written_again():
    mahout(f"{JOB} -x 1")
    for _ in range(2):
        mahout("clusterdump -i out/clusters-1-final -o out/clusters-1-final/dump.txt")
    assert len(Path("out/clusters-1-final/dump.txt").read_text().splitlines()) == 3


def test_a_dump_to_standard_output_replaces_no_file():
    mahout(JOB)
    assert mahout("clusterdump -i seeds -o /dev/stdout") == mahout("clusterdump -i seeds")


def test_drawn_seeds_outrank_the_clusters_that_mahout_would_have_deleted():
    mahout(JOB)
    shutil.copytree("out/clusters-1", "start")
    mahout("kmeans -i in -c start -o drawn -k 2 -x 1")
    assert "only part-randomSeed" in mahout("kmeans -i in -c start -o again -x 1")
    assert len(final("again")) == 2 and len(read_clusters("start/part-r-00000")) == 3


def test_dumps_with_a_dictionary():
    write_vectors(Path("in/part-0"), np.array([[0, 1.0005, 3], [0, 1.0005, 3]]), flags=0)
    mahout("kmeans -i in -c seeds -o out -k 1 -rs 1 -x 1 -cl")
    terms = [(sized(term.encode()), struct.pack(">i", i)) for i, term in enumerate(["ant", "bee", "café"])]
    Path("dictionary.file-0").write_bytes(container(terms, value=f"{HADOOP}IntWritable"))
    Path("terms.txt").write_bytes(
        "\ufeff3\r\n#term\tdoc freq\tidx\r\nant\t1\t0\r\n bee \t1\t1\r\n\r\ncafe\u0301\t1\t2\r\n".encode()
    )
    dump, name = "clusterdump -i out/clusters-1-final", final()[0].identifier
    assert mahout(dump) == f"{name}{{n=2 c=[1:1.001, 2:3.000] r=[]}}\n"
    expected = f"{name}{{n=2 c=[bee:1.001, café:3.000] r=[]}}\n\tTop Terms: \n\t\t{'café':40}=>{'3.0':>20}\n"
    assert mahout(f"{dump} -n 1 -d terms.txt") == expected
    mahout(f"{dump} -n 1 -d dictionary.file-* -dt sequencefile -o dump.txt")
    assert Path("dump.txt").read_text("utf-8") == expected
    assert mahout(f"{dump} -b 2") == ":VL\n"
    assert mahout(f"{dump} -p out/clusteredPoints -of CSV") == f"{final()[0].id},doc0,doc1\n"
    found = json.loads(mahout(f"{dump} -p out/clusteredPoints -d terms.txt -of JSON"))
    assert found["top_terms"][1] == {"term": "bee", "weight": 1.0005} and len(found["points"]) == 2


def test_names_stay_text_in_a_csv_dump():
    Path("in/part-0").write_bytes(container([(sized(name), vector([1.0])) for name in (b"=1+1", b'a,"b')]))
    mahout("kmeans -i in -c seeds -o out -k 1 -x 1 -cl")
    [cells] = csv.reader([mahout("clusterdump -i out/clusters-1-final -p out/clusteredPoints -of csv")])
    assert cells[1:] == ["'=1+1", 'a,"b']


@pytest.mark.parametrize("flags", [4, 7])
def test_shoal_cluster_reads_the_vectors(flags):
    topics = np.eye(3).repeat(20, 0).repeat(30, 1)
    write_vectors(Path("in/part-0"), DOCUMENTS + topics, flags, codec="Default")
    assert CliRunner().invoke(app, "cluster in -k 3 --metric cosine -o labelled.csv").exit_code == 0
    rows = list(csv.DictReader(Path("labelled.csv").read_text("utf-8-sig").splitlines()))
    assert [row["name"] for row in rows] == [f"name{i}" for i in range(60)]
    assert recovers([row["cluster"] for row in rows], 3)


def test_doubles_print_as_in_java():
    numbers = [0.0, 0.001, 1e-4, -1.25e-7, 9999999.0, 1e7, 12345678.5, float("nan")]
    expected = ["0.0", "0.001", "1.0E-4", "-1.25E-7", "9999999.0", "1.0E7", "1.23456785E7", "NaN"]
    assert list(map(java_double, numbers)) == expected


def test_the_master_comes_from_the_environment_or_sparks_defaults(monkeypatch):
    monkeypatch.setenv("SPARK_HOME", ".")
    assert configured_master() is None
    Path("conf").mkdir()
    Path("conf/spark-defaults.conf").write_bytes(b"# spark.master local[9]\r\n  spark.master = local[3]\r\n")
    assert configured_master() == "local[3]"
    monkeypatch.setenv("MASTER", "local[4]")
    assert configured_master() == "local[4]"


@pytest.mark.parametrize("flags", [0, 3])
def test_spark_gives_the_same_clusters(spark, on_executors, monkeypatch, flags):
    write_vectors(Path("in/part-0"), DOCUMENTS[:25], flags)
    write_vectors(Path("in/part-1"), DOCUMENTS[25:], flags, first=25)
    job = "fkmeans -i in -c seeds -k 3 -rs 1 -x 2 -m 1.5 -dm cosine -cl"
    mahout(f"{job} -o here")
    monkeypatch.setenv("MASTER", "local[2]")
    spark.sparkContext.setJobGroup(f"mahout{flags}", "")
    mahout(f"{job} -o out")
    assert len(spark.sparkContext.statusTracker().getJobIdsForGroup(f"mahout{flags}")) > 2
    assert_allclose([each.center for each in final()], [each.center for each in final("here")], atol=1e-12)
    Path("in/part-1").write_bytes(Path("in/part-1").read_bytes() * 2)
    assert "part-1, byte" in mahout(f"{job} -o bad", fails=True)


def test_hadoop_opens_every_file_of_a_job(spark):
    mahout(f"{JOB} -x 1")
    java, context = spark._jvm.org.apache.hadoop, spark.sparkContext._jsc.hadoopConfiguration()
    for name in [name for name in files() if not name.endswith("_SUCCESS")]:
        place = java.io.SequenceFile.Reader.file(java.fs.Path(Path(name).resolve().as_uri()))
        options = spark.sparkContext._gateway.new_array(java.io.SequenceFile.Reader.Option, 1)
        options[0] = place
        _, value_class, records = raw_records(name)
        # Mahout's classes are not at hand, so another stands in and the records are read raw.
        java.io.WritableName.addName(java.io.BytesWritable().getClass(), value_class)
        reader = java.io.SequenceFile.Reader(context, options)
        assert reader.getValueClassName() == value_class
        for key, value in records:
            found, raw = java.io.DataOutputBuffer(), reader.createValueBytes()
            reader.nextRaw(found, raw)
            raw.writeUncompressedBytes(found)
            assert found.getData()[: found.getLength()] == key + value
        assert reader.getPosition() == Path(name).stat().st_size
        reader.close()
