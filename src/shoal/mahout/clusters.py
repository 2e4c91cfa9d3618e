"""Mahout's clusters, policies and distance measures, as its files name and hold them."""

import os
import struct
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shoal.cluster.fuzzy import measures
from shoal.cluster.fuzzy.passes import Measure
from shoal.data.budget import usable_memory
from shoal.io.sequencefile.container import SequenceFile, text, write_sequence_file
from shoal.io.sequencefile.writables import INT, TEXT, Fields, utf, vector
from shoal.io.sources import Location, find_files
from shoal.kernels.writables import DENSE

_PACKAGE = "org.apache.mahout.clustering"
KLUSTER, SOFT_CLUSTER = f"{_PACKAGE}.kmeans.Kluster", f"{_PACKAGE}.fuzzykmeans.SoftCluster"
_CANOPY = f"{_PACKAGE}.canopy.Canopy"
CLUSTER, POLICY = f"{_PACKAGE}.iterator.ClusterWritable", f"{_PACKAGE}.iterator.ClusteringPolicyWritable"
SEEDS = "part-randomSeed"
#: How a cluster's identifier starts, before and after it has converged.
_PREFIXES = {KLUSTER: ("CL", "VL"), SOFT_CLUSTER: ("SC", "SV"), _CANOPY: ("C", "C")}

_MEASURE = "org.apache.mahout.common.distance.{}DistanceMeasure"
_MEASURES: dict[str, Measure] = {
    "SquaredEuclidean": measures.squared_euclidean,
    "Euclidean": measures.euclidean,
    "Manhattan": measures.manhattan,
    "Chebyshev": measures.chebyshev,
    "Minkowski": measures.cubic,
    "Cosine": measures.cosine,
    "Tanimoto": measures.tanimoto,
    # Their weights are 1 unless Hadoop's configuration names a file.
    "WeightedEuclidean": measures.euclidean,
    "WeightedManhattan": measures.manhattan,
}
MEASURES = {_MEASURE.format(name): measure for name, measure in _MEASURES.items()}
DEFAULT_MEASURE = _MEASURE.format("SquaredEuclidean")


def measure_class(name: str) -> str:
    """The full name of a measure's class, from that or from a short one such as "cosine"."""
    for short in _MEASURES:
        if name == _MEASURE.format(short) or name.lower().removesuffix("distancemeasure") == short.lower():
            return _MEASURE.format(short)
    cause = "needs Hadoop's configuration" if "Mahalanobis" in name else "is unknown"
    raise ValueError(
        f"the distance measure {name!r:.100} {cause}; choose {_MEASURE.format('NAME')}, "
        f"where NAME is one of {', '.join(_MEASURES)}"
    )


@dataclass(frozen=True, eq=False)
class Cluster:
    kind: str
    measure: str
    id: int
    center: np.ndarray
    radius: np.ndarray
    #: Whether its vectors are stored sparsely, like the rows they came from.
    sparse: bool
    #: The weight of its rows in the last iteration, rounded down, and the sum of that over all iterations.
    observations: int = 0
    total_observations: int = 0
    converged: bool = False

    @property
    def identifier(self) -> str:
        return f"{_PREFIXES[self.kind][self.converged]}-{self.id}"

    def to_bytes(self, seed: bool = False) -> bytes:
        """A ClusterWritable. Its running sums are zero, except that a `seed` has seen its own row."""
        sums = self.center if seed else np.zeros_like(self.center)
        return b"".join(
            [
                utf(self.kind) + utf(self.measure),
                struct.pack(">iqq", self.id, self.observations, self.total_observations),
                vector(self.center, self.sparse) + vector(self.radius, self.sparse),
                struct.pack(">d", seed) + vector(sums, self.sparse) + vector(sums**2, self.sparse),
                struct.pack(">?", self.converged),
            ]
        )


def files_in(path: str) -> list[Location]:
    """A file, a glob's files, or those that lie directly in a folder: Hadoop skips subfolders."""
    found, place = find_files(path), os.path.abspath(os.path.expanduser(path))
    if found[0].filesystem:
        direct = [file for file in found if "*" in path or os.path.dirname(file.path) in path]
    else:
        direct = [file for file in found if not os.path.isdir(place) or os.path.dirname(file.path) == place]
    if not direct:
        raise FileNotFoundError(f"{path} holds no files, only folders such as {Path(found[0].name).parent}")
    return direct


def cluster_files(path: str) -> list[Location]:
    files = files_in(path)
    parts = [file for file in files if Path(file.name).name.startswith("part-")]
    if not parts and Path(path).is_dir():
        raise FileNotFoundError(f"{path} holds no clusters: none of its files is named part-*")
    seeds = [file for file in parts if Path(file.name).name == SEEDS]
    if 0 < len(seeds) < len(parts):  # Mahout's -k would have deleted the others.
        warnings.warn(f"only {SEEDS} is read in {path}; remove it to use the other files", stacklevel=2)
    return seeds or parts or files


def read_clusters(path: str) -> list[Cluster]:
    """The clusters in a file or in a folder's `part-*` files, in their order there."""
    clusters: list[Cluster] = []
    for file in map(SequenceFile, cluster_files(path)):
        file.require([CLUSTER, *_PREFIXES], "Mahout's clusters")
        for records in file:
            for number in range(len(records)):
                clusters.append(_read_cluster(Fields(records, number), file.value_class, len(clusters)))
    if not clusters:
        raise ValueError(f"{path} holds no clusters")
    return clusters


def _read_cluster(fields: Fields, value_class: str, n_read: int) -> Cluster:
    kind = fields.utf() if value_class == CLUSTER else value_class
    if kind not in _PREFIXES:
        raise fields.error(f"the cluster class {kind!r:.100} is unknown")
    measure, (number, observations, total) = fields.utf(), fields.numbers("iqq")
    center, radius = fields.vector(), fields.vector()
    fields.numbers("d"), fields.vector(), fields.vector()  # The running sums.
    converged = kind != _CANOPY and fields.numbers("?")[0]
    size = int(center.sizes[0])
    if size == 0 or radius.sizes[0] != size or not np.isfinite(center.values).all():
        raise fields.error("a cluster's centre is empty, is not finite or differs from its radius in size")
    if 16 * size * (n_read + 1) > usable_memory() // 2:
        raise fields.error(f"clusters of {size:,} columns do not fit in memory")
    sparse = not center.flags[0] & DENSE
    vectors = center.to_dense()[0].copy(), radius.to_dense()[0].copy()
    return Cluster(kind, measure, number, *vectors, sparse, observations, total, converged)


def write_clusters(path: Path, clusters: list[Cluster], first_key: int = 0) -> None:
    records = ((key.to_bytes(4), each.to_bytes()) for key, each in enumerate(clusters, first_key))
    write_sequence_file(path, INT, CLUSTER, records)


def write_policy(path: Path, m: float | None, delta: float) -> None:
    name, numbers = ("KMeans", [delta]) if m is None else ("FuzzyKMeans", [m, delta])
    policy = utf(f"{_PACKAGE}.iterator.{name}ClusteringPolicy") + np.array(numbers, ">f8").tobytes()
    write_sequence_file(path, TEXT, POLICY, [(text(""), policy)])
