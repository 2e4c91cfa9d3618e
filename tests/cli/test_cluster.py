from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import B, U, recovers, rng
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import adjusted_rand_score

import shoal


def labels(path):
    return pd.read_csv(path)["cluster"].to_numpy()


def test_the_worked_example_from_spaced_text(command):
    Path("v.txt").write_text("".join(f"{v} {v} {v}\n" for v in [0, 0.1, 0.2, 9, 9.1, 9.2]))
    found = command.json("cluster v.txt -k 2")
    assert (found["k"], found["rows"], found["columns"], found["sizes"]) == (2, 6, ["x0", "x1", "x2"], [3, 3])
    assert_allclose(sorted(found["centers"]), [[0.1] * 3, [9.1] * 3])
    assert found["cost"] == pytest.approx(0.12)


SAVERS = {
    "b.npy": lambda path: np.save(path, B),
    "b.tsv": lambda path: np.savetxt(path, B, delimiter="\t"),
    "b.svm": lambda path: dump_svmlight_file(B, np.zeros(600), path),
    "b.parquet": lambda path: pq.write_table(pa.table({"id": range(600), "embedding": list(B)}), path),
}


@pytest.mark.parametrize("name", SAVERS)
def test_matrices_and_embeddings_stay_as_they_are(command, name):
    SAVERS[name](name)
    found = command.json(f"cluster {name} -k 3 -o out.parquet --model m.shoal --distance")
    out = pd.read_parquet("out.parquet")
    assert found["cost"] == pytest.approx(2393.167) == np.square(out["distance"]).sum()
    assert recovers(out["cluster"], 3)
    assert "embedding" not in out
    command(f"predict m.shoal {name} -o again.parquet --distance")
    assert pd.read_parquet("again.parquet").equals(out)


def test_an_export_needs_no_flag(command, customers):
    printed = command("cluster customers.csv -o out.csv")
    assert_array_equal(labels("out.csv"), np.array([2, 0, 1])[customers.index])  # by falling size
    assert "using 4 columns: age, income, visits, member" in printed
    assert "CustomerID (an identifier, by its name)" in printed
    assert "Next best" in printed
    assert f"high income ({customers['income'][1].median():,.0f} vs" in printed
    typed = Path("customers.csv").read_text().splitlines()
    assert [line.rpartition(",")[0] for line in Path("out.csv").read_text().splitlines()] == typed


def test_centres_are_in_the_tables_own_units(command, customers):
    found = command.json("cluster customers.csv -k 3")
    assert_allclose(found["centers"], customers[found["columns"]].groupby(level=0).mean().loc[[1, 2, 0]])


def test_no_scale_gives_the_librarys_fit(command, customers):
    found = command.json("cluster customers.csv -k 4 --columns 'age, VISITS' --no-scale --seed 3")
    model = shoal.KMeans(4, random_state=3).fit(customers[["age", "visits"]])
    assert found["cost"] == pytest.approx(model.inertia_)


def test_cosine_compares_the_rows_own_directions(command):
    pd.DataFrame((B + 3) * rng(0).lognormal(0, 2, (600, 1)), columns=[*"abcd"]).to_csv("t.csv", index=False)
    command("cluster t.csv -k 3 --metric cosine -o out.csv")
    assert recovers(labels("out.csv"), 3)


def test_a_rerun_gives_the_same_files_also_on_its_own_output(command, customers):
    for name in "ab":
        command(f"cluster customers.csv -k 5 -o {name}.csv --model {name}.shoal --distance")
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes()
    assert Path("a.shoal").read_bytes() == Path("b.shoal").read_bytes()
    command("cluster a.csv -k 5 -o c.csv --keep name,cluster")
    again = pd.read_csv("c.csv")
    assert list(again) == ["name", "cluster", "cluster_2"]
    assert_array_equal(again["cluster"], again["cluster_2"])


def test_rows_with_gaps_are_labelled_and_marked(command, customers):
    frame = customers.reset_index(drop=True).astype({"age": float})
    frame.loc[[150, 151], "member"] = frame.loc[152, ["age", "member"]] = np.nan
    frame.loc[9, ["age", "income", "visits"]] = np.nan
    frame.to_csv("gaps.csv", index=False, na_rep="n/a")
    found = command.json("cluster gaps.csv -k 3 -o out.csv --model m.shoal")
    out = pd.read_csv("out.csv")
    assert out.index[out["filled"] == 1].tolist() == [150, 151, 152]
    assert out.index[out["cluster"].isna()].tolist() == [9]
    assert (found["sizes"], found["filled"], found["unlabelled"]) == ([300, 200, 99], 3, 1)
    command("predict m.shoal gaps.csv -o again.csv")
    assert Path("again.csv").read_text() == Path("out.csv").read_text()


@pytest.mark.parametrize("k", ["", "-k 4"])
def test_noise_is_called_a_convenient_split(command, k):
    pd.DataFrame(U[:400, :3], columns=[*"abc"]).to_csv("noise.csv", index=False)
    assert "convenient split" in command(f"cluster noise.csv {k}")


def test_a_wrong_k_is_not_taken_for_noise(command, customers):
    assert "convenient split" not in command("cluster customers.csv -k 9")


def test_a_range_of_k(command, customers):
    found = command.json("cluster customers.csv -k 3-6")
    assert (found["k"], list(found["choice"]["scores"])) == (3, ["3", "4", "5", "6"])


def test_init_keeps_columns_and_numbers(command, customers):
    command("cluster customers.csv -k 3 --columns age,visits --model m.shoal -o before.csv")
    later = customers.iloc[:160, ::-1]  # The smallest cluster is now the largest.
    later.to_csv("later.csv", index=False)
    found = command.json("cluster later.csv --init m.shoal --model m.shoal -o after.csv --max-iter 1")
    assert found["columns"] == ["age", "visits"]
    assert np.bincount(labels("after.csv")[:100]).argmax() == labels("before.csv")[0] == 2
    for flags in ("-k 4", "--columns age", "--no-scale", "--method spectral"):
        assert flags.split()[0] in command.refuses(f"cluster later.csv --init m.shoal {flags}")


def test_a_sample_is_stated_and_every_row_counts(command):
    np.save("b.npy", B)
    found = command.json("cluster b.npy -k 3 --sample 60 -o out.csv --model m.shoal")
    assert (found["fitted_rows"], found["sizes"]) == (60, [200] * 3)
    assert recovers(labels("out.csv"), 3)
    assert 2394 < found["cost"] == pytest.approx(-shoal.load("m.shoal").score(B))


def test_a_small_budget_changes_nothing_and_parts_follow_the_input(command, customers):
    Path("in").mkdir()
    for number in range(12):
        customers.iloc[50 * number : 50 * number + 50].to_csv(f"in/part-{number}.csv", index=False)
    command("cluster customers.csv -k 6 -o whole.csv")
    command("cluster in -k 6 --memory 30KB --temp-dir . -o out/")
    assert_array_equal(np.concatenate([labels(f"out/part-{n}.csv") for n in range(12)]), labels("whole.csv"))


@pytest.mark.parametrize("method", ["bisecting", "gmm", "fuzzy", "spectral"])
def test_every_method_finds_the_kinds_and_predicts_alike(command, customers, method):
    flags = "--exclude member" * (method == "spectral")
    found = command.json(f"cluster customers.csv --method {method} -k 2-5 {flags} -o a.csv --model m.shoal")
    assert found["sizes"] == [300, 200, 100]
    assert adjusted_rand_score(customers.index, labels("a.csv")) == 1
    assert np.isfinite(found["cost"])
    command("predict m.shoal customers.csv -o b.csv")
    assert Path("a.csv").read_text() == Path("b.csv").read_text()


@pytest.mark.parametrize(
    ("flags", "name"),
    [("--method gmm --covariance diag", "probability"), ("--method fuzzy -m 3", "membership")],
)
def test_soft_columns(command, flags, name):
    np.save("u.npy", U[:300, :2])
    command(f"cluster u.npy -k 3 {flags} --soft --threshold 0.2 -o out.csv --model m.shoal")
    out, model = pd.read_csv("out.csv", dtype={"clusters": str}), shoal.load("m.shoal")
    shares = model.predict_proba(U[:300, :2])
    assert model.get_params().get("m", 3) == 3
    assert model.get_params().get("covariance_type", "diag") == "diag"
    assert_allclose(out[[f"{name}_{j}" for j in range(3)]], shares, atol=1e-9)
    assert_allclose(out[name], shares.max(axis=1), atol=1e-6)
    assert out["clusters"].tolist() == ["|".join(map(str, np.flatnonzero(row > 0.2))) for row in shares]
    resumed = command.json("cluster u.npy --init m.shoal")
    assert resumed["iterations"] <= 2
    assert_allclose(resumed["centers"], model.cluster_centers_, atol=0.02)


def test_names_reach_the_terminal_as_text(command):
    names = ["[bold red]a[/]", "年龄", "c\x1b[2Jd", "e,f"]
    pd.DataFrame(B, columns=names).to_csv("t.csv", index=False)
    printed = command("cluster t.csv -k 3")
    assert "[bold red]a[/], 年龄" in printed
    assert "\x1b" not in printed
    assert command.json("cluster t.csv -k 3 --columns 年龄,e,f")["columns"] == ["年龄", "e,f"]


def test_many_clusters_get_a_digest(command):
    np.save("u.npy", U)
    printed = command("cluster u.npy -k 200")
    assert "and 190 more" in printed
    assert len(printed.splitlines()) < 40


def test_the_report_shows_left_out_categories(command, customers):
    command("cluster customers.csv -k 3 --report r.html")
    assert "north" in Path("r.html").read_text()


def test_a_fit_that_is_cut_short_says_so(command):
    np.save("u.npy", U)
    command("cluster u.npy -k 20 --sample 50 --model m.shoal")
    assert "--max-iter" in command.warnings("cluster u.npy --init m.shoal --max-iter 1")
