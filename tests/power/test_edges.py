"""The forms in which edges may come, their ids, and bad ones."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from graph_samples import G, planted
from numpy.testing import assert_allclose, assert_array_equal
from samples import recovers
from scipy import sparse

import shoal
from shoal import PowerIterationClustering
from shoal.cluster.power import edges as edges_module
from shoal.cluster.power.inputs import choose_columns

pytestmark = pytest.mark.filterwarnings("error")

FRAME = pd.DataFrame(G, columns=["a", "b", "w"])
MATRIX = sparse.coo_array((FRAME.w, (FRAME.a, FRAME.b)), shape=(40, 40))


def fit(edges, k=2, columns=None):
    return PowerIterationClustering(k, random_state=0).fit(edges, columns=columns)


FORMS = {
    "tuples": G,
    "pairs": [edge[:2] for edge in G],
    "floats": np.array(G),
    "float32": np.array(G, np.float32),
    "int8": np.array(G)[:, :2].astype(np.int8),
    "records": FRAME.to_records(index=False),
    "pandas": FRAME,
    "unnamed pandas": pd.DataFrame(G),
    "categories": FRAME.astype({"a": "category"}),
    "usual names in any order": FRAME.set_axis(["Source", "Target", "Weight"], axis=1)
    .iloc[:, ::-1]
    .assign(x=-1),
    "polars": pl.from_pandas(FRAME),
    "arrow": pa.table(FRAME),
    "triangle": MATRIX,
    "symmetric": sparse.csr_matrix(MATRIX + MATRIX.T),
    "dense": (MATRIX + MATRIX.T).toarray(),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_two_cliques(form):
    model = fit(FORMS[form])
    assert model.ids_.tolist() == list(range(40)) and model.ids_.dtype == np.int64
    assert recovers(model.labels_, 2) and model.cluster_sizes_.tolist() == [20, 20]


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        ("a,b,c", "a,b,c"),
        ("Unnamed: 0,a,b", "a,b"),
        ("column 1,a,b,c", "a,b,c"),
        ("column 1,column 2,column 3", "column 1,column 2,column 3"),
        ("id,source,target", "source,target"),
        ("Source,Target,Type,Id,value", "Source,Target,value"),
        ("a,b,timestamp", "a,b"),
        ("id,label,count", "id,label,count"),
        ("weight,to,a", "a,to,weight"),
    ],
)
def test_columns_are_chosen_by_name_and_then_by_order(names, chosen):
    assert ",".join(choose_columns(names.split(","), None)) == chosen


def test_columns_can_be_named():
    frame = FRAME.assign(year=-1).iloc[:, ::-1]
    assert recovers(fit(frame, columns=["a", "b", "w"]).labels_, 2)
    assert recovers(fit(frame, columns=["a", "b"]).labels_, 2)


@pytest.mark.parametrize(
    "name",
    [
        lambda i: 2**53 + 1 + 7 * i,
        lambda i: 2**63 - 1 + i,
        lambda i: 2**70 + i,
        lambda i: (i - 20) * 10**17,
        lambda i: f"é {i:02}",
        lambda i: f"{i:03}",
    ],
)
def test_ids_come_back_unchanged(name):
    model = fit([(name(a), name(b), weight) for a, b, weight in G])
    assert model.ids_.tolist() == [name(i) for i in range(40)] and recovers(model.labels_, 2)


def test_a_number_in_one_column_is_the_same_vertex_as_its_text_in_the_other():
    model = fit(pd.DataFrame({"src": [1, 2, 3, 3], "dst": ["2", "3", "1", "x"]}))
    assert model.ids_.tolist() == ["1", "2", "3", "x"]


def test_a_vertex_with_no_edge_to_another_is_labelled_and_counted():
    with pytest.warns(UserWarning, match="1 vertex has no edge"):
        model = fit([*G, (99, 99, 1)])
    assert recovers(model.labels_[:40], 2) and model.labels_[40] == -1
    with pytest.warns(UserWarning, match="3 vertices have no edge"):
        assert fit(sparse.block_diag([MATRIX, np.zeros((3, 3))])).labels_[40:].tolist() == [-1] * 3


@pytest.mark.parametrize("name", [int, "v{:04}".format])
def test_streamed_edges_give_what_gathered_ones_do(name, tmp_path, monkeypatch):
    pairs, _ = planted([1500] * 3, degree=20, mixing=0.2)
    frame = pd.DataFrame(pairs, columns=["src", "dst"]).map(name).assign(weight=1.0 + pairs[:, 0] % 3)
    for number, rows in enumerate(np.split(np.arange(len(frame)), [10, 2000, 30_000])):
        frame.iloc[rows].to_parquet(tmp_path / f"part-{number}.parquet")
    in_memory, gathered = fit(frame, 3), fit(shoal.scan(tmp_path), 3)
    monkeypatch.setattr(edges_module, "_MOST_GATHERED_BYTES", 0)
    for model in (gathered, fit(shoal.scan(tmp_path), 3)):
        assert_array_equal(model.ids_, in_memory.ids_)
        assert_array_equal(model.labels_, in_memory.labels_)
        assert_allclose(model.embedding_, in_memory.embedding_, atol=1e-8)


def test_a_published_edge_list(tmp_path):
    lines = [f"{2**53 + 1 + 7 * a}\t{2**53 + 1 + 7 * b}\n" for a, b, _ in G]
    (tmp_path / "edges.txt").write_text("".join(["# Two cliques\n", "# FromNodeId\tToNodeId\n", *lines]))
    model = fit(shoal.scan(tmp_path / "edges.txt"))
    assert model.ids_.tolist() == [2**53 + 1 + 7 * i for i in range(40)] and recovers(model.labels_, 2)


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([*G, (3, 27, -0.5)], r"row 381 .* from 3 to 27, whose similarity \(-0.5\) is negative"),
        ([("a", "b", 1), ("b", "c", np.inf)], r"from 'b' to 'c', whose similarity \(inf\) is not finite"),
        ([(1, 2, 1), (2, 3, None)], "from 2 to 3, .*empty or NaN"),
        (sparse.csr_array([[0, 1, 0], [1, 0, np.nan], [0, 1, 0]]), "from 1 to 2"),
        ([(1, 2, "3"), (2, 3, "strong"), (3, 1, "1")], "row 1 .*'strong', but is taken as the similarity"),
        (FRAME[["a", "w"]].set_axis(["a", "weight"], axis=1), "only 'a', 'weight'"),
        ([(1, 2), (None, 3)], "row 1 .*has no id"),
        (np.array([[1, 2], [np.nan, 3]]), "row 1 .*has no id"),
        (np.array([[1, 2], [2.5, 3]]), "the id 2.5"),
        (np.array([[1, 2.0**53 + 2]]), "no exact whole number"),
        (sparse.eye_array(3, 5), r"must be square.*\(3, 5\)"),
        (np.ones((7, 5)), r"\(7, 5\).*must be square"),
        ([(1, 2, 1), (2, 3)], "2 or 3 values each"),
        ([], "no edges"),
        (FRAME[["a"]], "only 'a'"),
        (FRAME.assign(z=1), "4 columns"),
        ([(1, 1), (2, 2)], "n_clusters=2 exceeds the graph's 0 vertices"),
    ],
)
def test_bad_edges_are_named(edges, message):
    with pytest.raises(ValueError, match=message):
        fit(edges)


def test_too_many_clusters_or_vertices_are_refused(tmp_path):
    with pytest.raises(ValueError, match="n_clusters=41 exceeds the graph's 40 vertices"):
        fit(G, 41)
    pd.DataFrame(np.arange(400_000).reshape(-1, 2), columns=["a", "b"]).to_parquet(tmp_path / "e.parquet")
    with pytest.raises(ValueError, match="over 400,000 vertices"):
        fit(shoal.scan(tmp_path / "e.parquet", memory="64MB"))


TRIANGLES = [(0, 1), (1, 2), (2, 0), (2, 3), (3, 4), (4, 5), (5, 3)]


@pytest.mark.parametrize("form", [set, iter, lambda edges: dict.fromkeys(edges).keys()])
def test_any_collection_of_edges_is_read(form):
    labels = PowerIterationClustering(2, random_state=0).fit_predict(form(TRIANGLES))
    assert labels.tolist() == [0, 0, 0, 1, 1, 1]


def test_columns_may_be_labelled_by_numbers():
    edges = pd.DataFrame(TRIANGLES).assign(note="x")
    labels = PowerIterationClustering(2, random_state=0).fit_predict(edges, columns=[0, 1])
    assert labels.tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("name", ["calls", "weight"])
def test_a_column_of_counts_is_not_the_similarity_too(name):
    edges, counts = pd.DataFrame(TRIANGLES, columns=["src", "dst"]), np.arange(1.0, 8)
    by_name = PowerIterationClustering(2, random_state=0).fit(
        edges.assign(**{name: counts}), sample_weight=name
    )
    expected = PowerIterationClustering(2, random_state=0).fit(edges, sample_weight=counts)
    assert_array_equal(by_name.embedding_, expected.embedding_)
