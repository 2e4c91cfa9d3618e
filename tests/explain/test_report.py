from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
from page_reader import Page
from samples import B, U, blobs, rng

import shoal
from shoal.explain.examples import association
from shoal.explain.training import interval, training_report
from shoal.plot import History

GROUPS = np.repeat([0, 1, 2], 200)
FRAME = pd.DataFrame(B, columns=list("abcd"))
SECTIONS = {"top", "sizes", "profiles", "map", "rows", "choice", "convergence", "settings"}


@pytest.fixture
def page(tmp_path):
    def write(model, X, **options):
        shoal.report(model, X, tmp_path / "page.html", **options)
        return Page(tmp_path / "page.html")

    return write


def in_order(X=FRAME):
    return shoal.KMeans(3, init=B[[0, 200, 400]]).fit(X)


@pytest.mark.parametrize(
    ("method", "more"),
    [
        ("KMeans", set()),
        ("BisectingKMeans", {"dendrogram"}),
        ("GaussianMixture", set()),
        ("FuzzyCMeans", set()),
        ("SpectralClustering", {"embedding"}),
    ],
)
def test_every_method_has_its_sections_and_settings_that_repeat_it(page, method, more):
    model = getattr(shoal, method)(3, random_state=4).fit(FRAME)
    text = page(model, FRAME).text
    assert set(text) == SECTIONS | more
    assert "600 rows in 3 clusters" in text["top"]
    assert "do fall into groups" in text["top"]
    call = text["settings"][text["settings"].index("shoal.") : text["settings"].rindex(")") + 1]
    assert eval(call).get_params() == model.get_params()


def test_a_graph_names_members(page):
    edges = [(f"{side}{i}", f"{side}{j}") for side in "ab" for i in range(6) for j in range(i)]
    table = pd.DataFrame([*edges, ("a0", "b0")], columns=["src", "dst"])
    text = page(shoal.PowerIterationClustering(2, random_state=0).fit(table), None).text
    assert "12 vertices in 2 clusters" in text["top"]
    assert "b0, b1, b2, b3, b4, b5" in text["sizes"]


def test_tables_equal_pandas(page):
    table = FRAME.assign(region=np.where(rng(0).random(600) < 0.2 + 0.3 * GROUPS, "north", "south"))
    rows = page(in_order(), table).rows
    shown = {row[0].split()[0]: [float(cell) for cell in row[1:4]] for row in rows["profiles"][1:]}
    for name, medians in FRAME.groupby(GROUPS).median().items():
        assert shown[name] == pytest.approx(medians.tolist(), rel=0.005)
    shares = pd.crosstab(table.region, GROUPS, normalize="columns")
    assert {row[0].strip(): row[1:4] for row in rows["categories"][1:]} == {
        name: [f"{share:.0%}" for share in line] for name, line in shares.iterrows()
    }


def test_a_rare_category_that_marks_a_cluster_is_shown(page):
    shop = np.array([f"shop{number}" for number in rng(0).integers(10, size=600)])
    shop[:30] = "kiosk"
    rows = page(in_order(), FRAME.assign(shop=shop)).rows["categories"]
    assert ["kiosk ", "15%", "0%", "0%", "5%"] in rows


def test_association_is_cramers_v_without_its_bias():
    table = np.array([[900, 100, 300], [200, 700, 400]])
    assert association(table) == pytest.approx(scipy.stats.contingency.association(table), abs=0.002)
    assert association(np.array([[5, 4], [4, 5]])) == 0


def test_typical_and_unusual_rows(page):
    typed = FRAME.copy()
    typed.loc[250, "d"] = 40
    rows = page(in_order(), typed).rows["rows"]
    nearest = np.linalg.norm(B[:200] - B[:200].mean(axis=0), axis=1).argmin()
    assert rows[1][:2] == ["0", str(nearest + 1)]
    assert any(row[:2] == ["1", "251"] and row[2].startswith("d is 40 (") for row in rows)


@pytest.mark.parametrize(
    ("X", "k", "verdict"),
    [
        (U[:500], 3, "Take the 3 clusters as a convenient split"),
        (B, 6, "3 clusters fit these rows better than 6"),
        (blobs(3, 30, 100, 4, 0), 3, "faint groups"),
    ],
)
def test_verdicts(page, X, k, verdict):
    assert verdict in page(shoal.KMeans(k, random_state=0).fit(X), X).text["top"]


def test_without_groups_no_other_k_is_advised(page):
    choice = shoal.choose_k(shoal.KMeans(random_state=0), U[:300], [2, 4])
    text = page(shoal.KMeans(3).fit(U[:300]), U[:300], choice=choice).text
    assert "No number gives clear groups" in text["choice"]


def test_a_near_tie_is_no_reason_for_another_k(page):
    choice = shoal.choose_k(shoal.KMeans(random_state=0), B, [3, 4])
    close = replace(choice, scores={3: 0.61, 4: 0.6})
    assert "4 clusters fit about as well" in page(shoal.KMeans(4).fit(B), B, choice=close).text["top"]


def test_a_choice_and_its_history_are_shown_as_they_were(page):
    choice = shoal.choose_k(shoal.GaussianMixture(random_state=0, callback=History()), B, [2, 3, 4])
    text = page(choice, B).text
    assert choice.summary() in text["choice"]
    assert "rerun" not in text["convergence"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("X", "k"),
    [
        ([[1.0, 2]], 1),
        ([[0], [1], [9]], 2),
        (np.ones((50, 3)), 1),
        (B * 1e100, 3),
        (scipy.sparse.csr_array(np.maximum(blobs(3, 500, 40, 30, 0) - 2, 0)), 3),
    ],
)
def test_odd_shapes(page, X, k):
    text = page(shoal.KMeans(k, random_state=0).fit(X), X).text
    assert f"in {k} cluster" in text["top"]
    assert not {"nan", "inf", "None"} & set(" ".join(text.values()).split())


def test_many_rows_clusters_columns_and_notes_stay_small(tmp_path):
    X = pd.DataFrame(rng(0).random((60_000, 30), "f4")).add_prefix("<" * 500)
    model = shoal.KMeans(100, init=X[:100].to_numpy(), tol=1).fit(X)
    others = {f"c{j}": ((X.iloc[:, j] * 60).astype(int).astype(str) + "&" * 70) for j in range(9)}
    shoal.report(model, X.assign(**others), tmp_path / "page.html", notes=["<" * 5000] * 1000)
    assert (tmp_path / "page.html").stat().st_size < 5_000_000
    assert "lists the 40 largest" in Page(tmp_path / "page.html").text["sizes"]


def test_files_give_the_same_page_and_are_never_replaced(page, tmp_path):
    table, path = FRAME.assign(region=list("xyz" * 200)), tmp_path / "rows.parquet"
    table.to_parquet(path)
    assert page(in_order(), shoal.scan(path)).text == page(in_order(), table).text
    with pytest.raises(ValueError, match=r"rows\.parquet"):
        shoal.report(in_order(), shoal.scan(path), path)
    assert pd.read_parquet(path).equals(table)


@pytest.mark.parametrize(
    ("model", "message"), [(shoal.KMeans(), "not fitted"), (shoal.GaussianNB(), "clustering estimators")]
)
def test_bad_models(page, model, message):
    with pytest.raises(ValueError, match=message):
        page(model, B)


def trained(folder, confusion, importances):
    counts = np.array(confusion)
    training_report(
        folder / "page.html",
        target="left",
        method="forest",
        classes=["no", "yes"],
        confusion=counts,
        baseline=counts.sum(axis=1).max() / counts.sum(),
        importances=importances,
        importance_note="",
        n_rows=5000,
    )
    return Page(folder / "page.html")


def test_the_confusion_matrix_with_recall_and_precision(tmp_path):
    assert trained(tmp_path, [[700, 100], [50, 150]], {"age": 1}).rows["confusion"][2:] == [
        ["no 800 rows", "700", "100", "88%"],
        ["yes 200 rows", "50", "150", "75%"],
        ["Right when it said so", "93%", "60%", ""],
    ]


@pytest.mark.parametrize(
    ("confusion", "verdict", "ranks_columns"),
    [
        ([[700, 100], [50, 150]], "The model beats guessing.", True),
        ([[790, 10], [120, 80]], "misses over half of the rows that are really “yes”", True),
        ([[750, 200], [5, 45]], "only where rare classes count as much", True),
        ([[800, 0], [0, 200]], "“age”, all but gives the answer", True),
        ([[26, 24], [23, 27]], "may be no better than guessing", False),
        ([[790, 10], [198, 2]], "is no better than guessing", False),
    ],
)
def test_verdicts_on_a_classifier(tmp_path, confusion, verdict, ranks_columns):
    text = trained(tmp_path, confusion, {"age": 0.9, "income": 0.1}).text
    assert verdict in text["top"]
    assert ("columns" in text) == ranks_columns


@pytest.mark.parametrize(("right", "n"), [(0, 5), (17, 30), (996, 996)])
def test_the_interval_is_wilsons(right, n):
    expected = scipy.stats.binomtest(right, n).proportion_ci(method="wilson")
    assert interval(right / n, n) == pytest.approx(tuple(expected), abs=1e-4)


def test_the_page_gives_the_commands_verdict_for_a_given_k(command):
    """Two groups draw apart, through the range in which the verdict depends on the sample."""
    verdicts = []
    for gap in (2.0, 2.8, 4.0):
        X = rng(0).normal(size=(3000, 2)) + gap * (rng(1).random((3000, 1)) < 0.5) * [1, 0]
        pd.DataFrame(X, columns=["a", "b"]).to_csv("rows.csv", index=False)
        verdicts.append(command.json("cluster rows.csv -k 2 --no-scale --report page.html")["clear"])
        assert verdicts[-1] == ("no clear groups" not in Page(Path("page.html")).text["top"])
    assert (verdicts[0], verdicts[-1]) == (False, True)


def test_a_given_k_is_compared_with_many_more_where_they_fit(page):
    X = 12 * np.indices((4, 4)).reshape(2, -1).T.repeat(30, axis=0) + rng(0).normal(size=(480, 2))
    assert "16 clusters fit these rows better than 3" in page(shoal.KMeans(3).fit(X), X).text["top"]


def test_a_table_of_categories_in_parts_leaves_out_its_empty_lines(page):
    X = pd.DataFrame({"x": 10.0 * np.arange(24).repeat(6) + rng(0).random(144)})
    model = shoal.KMeans(24, init=10.0 * np.arange(24)[:, None]).fit(X)
    text = page(model, X.assign(shop=[f"shop{n // 6}." for n in range(144)])).text["categories"]
    assert [text.count(f"shop{n}.") for n in range(24)] == [1] * 24
