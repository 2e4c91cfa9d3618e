"""Missing values, categories and text columns, in memory and from files."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from samples import rng
from sklearn.base import clone

import shoal
from shoal import DecisionTreeClassifier, RandomForestClassifier
from shoal.classify.trees import bagging, fit
from shoal.data.categories import MOST_COUNTED, category_codes, find_categories
from shoal.data.request import Request
from shoal.data.sources import as_source

HALVES = np.arange(100) >= 50
both = pytest.mark.parametrize(
    "model",
    [DecisionTreeClassifier(max_depth=1), RandomForestClassifier(25, max_depth=1, random_state=0)],
    ids=["tree", "forest"],
)


def customers(n=600):
    r = rng(0)
    frame = pd.DataFrame(
        {
            "age": np.where(r.random(n) < 0.1, np.nan, r.integers(18, 80, n)),
            "plan": r.choice(np.array(["free", "team", "pro", "7", None]), n),
            "region": pd.Categorical(r.choice([10, 20, 30], n)),
        }
    )
    left = frame["plan"].isin(["free", "7"]) ^ ((frame["region"] == 20) & ~(frame["age"] < 50))
    return frame, np.where(left, "left", "stayed")


@both
def test_a_column_of_one_value_and_gaps_is_not_constant(model):
    X = np.where(HALVES, np.nan, 1.0)[:, None]
    assert clone(model).fit(X, HALVES).score(X, HALVES) == 1


@both
def test_missing_values_learn_their_side(model, tmp_path):
    x = np.where(np.arange(100) < 10, np.nan, np.arange(100.0))
    assert clone(model).fit(x[:, None], HALVES).score(x[:, None], HALVES) == 1
    pq.write_table(pa.table({"x": pa.array(x, from_pandas=True), "y": HALVES}), tmp_path / "a.parquet")
    assert clone(model).fit(shoal.scan(tmp_path / "a.parquet"), "y").score(x[:, None], HALVES) == 1


@both
@pytest.mark.parametrize("values", [np.arange(40), np.arange(40) * -2.5 + 90210, np.arange(1000)])
def test_categories_split_as_sets(model, values):
    X, y = np.tile(values, 10)[:, None], np.tile(np.arange(len(values)) % 2, 10)
    assert clone(model).set_params(categorical_features=[0]).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("heavier", [0, 1])
def test_what_a_node_has_not_seen_goes_with_its_missing_values_or_else_to_the_heavier_child(heavier):
    c = np.tile(np.arange(40.0), 10)
    model = DecisionTreeClassifier(max_depth=1, categorical_features=[True])
    model.fit(c[:, None], c % 2, 1 + (c % 2 == heavier))
    assert_array_equal(model.predict_proba([[40], [np.nan], [0.5]]), np.eye(2)[[heavier] * 3])
    model.fit(np.r_[c, np.nan][:, None], np.r_[c % 2, 1 - heavier], np.r_[1 + (c % 2 == heavier), 1])
    assert_array_equal(model.predict([[40], [np.nan]]), [1 - heavier] * 2)
    left = model.tree_.left_categories(0, np.arange(41))
    assert_array_equal(left, np.flatnonzero(model.apply(np.arange(41)[:, None]) == 1))


def test_many_categories_and_many_classes():
    c = rng(0).integers(200, size=4000)
    y = rng(1).integers(12, size=200)[c]
    model = DecisionTreeClassifier(categorical_features=[0]).fit(c[:, None], y)
    assert model.score(c[:, None], y) == 1
    assert model.get_n_leaves() < 30


def test_every_kind_of_table_gives_the_same_rules(tmp_path):
    frame, y = customers()
    rules = DecisionTreeClassifier().fit(frame, y).to_text()
    assert "plan in {7, free}" in rules
    assert "age > 49.5 or missing" in rules
    table = pa.Table.from_pandas(frame.assign(y=y))
    assert DecisionTreeClassifier().fit(table, "y").to_text() == rules
    polars = pl.from_pandas(frame.astype({"region": int})).with_columns(pl.col("plan").cast(pl.Categorical))
    declared = DecisionTreeClassifier(categorical_features=["region"])
    assert declared.fit(polars, y).to_text() == rules
    frame.assign(y=y).to_csv(tmp_path / "a.csv", index=False)
    assert declared.fit(shoal.scan(tmp_path / "a.csv"), "y").to_text() == rules


@pytest.mark.parametrize("class_weight", [None, "balanced_subsample"])
def test_a_forest_grown_from_files_by_passes_is_the_one_grown_in_memory(class_weight, tmp_path, monkeypatch):
    frame, y = customers(6000)
    frame["shop"] = rng(2).zipf(1.3, 6000).astype(str)
    frame = frame.assign(region=frame["region"].astype(str), w=rng(1).random(6000), y=np.roll(y, 1))
    for part, rows in enumerate(np.split(np.arange(6000), [100, 2500])):
        frame.iloc[rows].to_parquet(tmp_path / f"part-{part}.parquet", index=False)
    model = RandomForestClassifier(4, max_depth=7, max_samples=0.05, oob_score=True, random_state=0)
    expected = clone(model.set_params(class_weight=class_weight)).fit(frame, "y", "w")
    monkeypatch.setattr(bagging, "_ROWS_AT_ONCE", 700)
    monkeypatch.setattr(fit, "_MOST_GATHERED", 100)
    model.fit(shoal.scan(tmp_path), "y", "w")
    assert_array_equal(model.trees_.nodes, expected.trees_.nodes)
    assert model.oob_score_ == pytest.approx(expected.oob_score_)
    assert not hasattr(model, "oob_decision_function_")


def test_new_rows_may_have_other_types_in_their_columns():
    frame, y = customers()
    model = DecisionTreeClassifier().fit(frame, y)
    new = {"age": [20.0], "plan": ["7"], "region": [10]}
    for change in [
        {},
        {"plan": [7]},
        {"plan": [7.0]},
        {"plan": [" free "]},
        {"region": ["10"]},
        {"age": ["20"]},
    ]:
        assert model.predict(pd.DataFrame(new | change)) == ["left"]
    for plan in [None, np.nan, "", "unheard of"]:
        assert model.predict(pd.DataFrame(new | {"plan": [plan]})) == ["stayed"]


@pytest.mark.parametrize("columns", [["age"], ["age", "plan"]])
def test_a_word_in_a_numeric_column_is_refused(columns):
    frame, y = customers()
    model = DecisionTreeClassifier().fit(frame[columns], y)
    with pytest.raises(ValueError, match=r"column 'age' .*numbers"):
        model.predict(pd.DataFrame({"age": ["old"], "plan": ["free"]}))


@pytest.mark.parametrize("rows_each", [1, 2, 5])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_column_of_ids_changes_no_rule(rows_each, class_weight, tmp_path):
    frame = pd.DataFrame({"x": rng(0).normal(size=1000)})
    y = frame["x"] + rng(1).normal(size=1000) > 1
    model = DecisionTreeClassifier(max_depth=3, class_weight=class_weight)
    rules = model.fit(frame, y).to_text()
    frame["id"] = [f"u{row // rows_each}" for row in range(1000)]
    assert model.fit(frame, y).to_text() == rules
    model.save(tmp_path / "a.shoal")
    assert_array_equal(shoal.load(tmp_path / "a.shoal").predict(frame), model.predict(frame))
    assert "id in" in model.set_params(categorical_features=["id"]).fit(frame, y).to_text()


def test_rare_categories_that_tell_the_class_are_kept():
    shops = np.arange(300) % 100
    frame, y = pd.DataFrame({"shop": [f"s{shop}" for shop in shops]}), shops % 3
    assert DecisionTreeClassifier().fit(frame, y).score(frame, y) == 1
    assert DecisionTreeClassifier().fit(frame[:100], y[:100], np.full(100, 3)).score(frame, y) == 1


@pytest.mark.parametrize("values", [[False, True], [10**10, 10**15 + 1], [-0.0, 1e12], [0.1, 1e30]])
@pytest.mark.parametrize("kinds", [("category", None), (None, "category"), ("str", None)])
def test_a_value_is_the_same_in_a_plain_column_and_among_categories(values, kinds):
    plain = pd.DataFrame({"a": values * 2, "b": "word"})
    fitted, new = (plain.astype({"a": kind}) if kind else plain for kind in kinds)
    if kinds[0] == "str":
        fitted["a"] = fitted["a"].str.removesuffix(".0").replace("-0", "0")
    for y in ([0, 1, 0, 1], [1, 0, 1, 0]):
        assert_array_equal(DecisionTreeClassifier().fit(fitted, y, [1, 2, 1, 2]).predict(new), y)
        assert_array_equal(DecisionTreeClassifier().fit(fitted, y, [2, 1, 2, 1]).predict(new), y)


def test_long_whole_numbers_find_their_categories_or_are_refused():
    hashes = pd.DataFrame({"a": [2**62 + 1, 7, 7, -(2**60) - 1, 7]})
    y = hashes["a"] == 7
    assert DecisionTreeClassifier().fit(hashes.astype("category"), y).score(hashes, y) == 1
    serials = pd.DataFrame({"a": [2**60, 2**60 + 1]})
    with pytest.raises(ValueError, match="column 'a' has categories too long"):
        DecisionTreeClassifier().fit(serials.astype("category"), [0, 1]).predict(serials)


@pytest.mark.parametrize("new", [7, np.nan, "u7"])
def test_a_column_with_no_category_left_takes_any_value(new):
    frame = pd.DataFrame({"id": [f"u{row}" for row in range(100)], "x": HALVES})
    assert DecisionTreeClassifier().fit(frame, HALVES).score(frame.assign(id=new), HALVES) == 1


def test_dates_and_ids_are_refused_by_name():
    with pytest.raises(ValueError, match="column 'day' holds timestamp"):
        DecisionTreeClassifier().fit(pd.DataFrame({"day": pd.date_range("2020", periods=100)}), HALVES)
    numbers = np.arange(MOST_COUNTED + 1)
    with pytest.raises(ValueError, match="column 'id' has over 100,000 different values"):
        DecisionTreeClassifier().fit(pa.table({"id": numbers.astype(str)}), numbers % 2)


@pytest.mark.parametrize("rare", [0, 1])
def test_rules_give_the_listed_categories_first(rare):
    frame, y = pd.DataFrame({"a": list("xyyy")}), [rare, *[1 - rare] * 3]
    assert DecisionTreeClassifier().fit(frame, y).to_text().splitlines() == [
        f"a in {{x}}: {rare} (1)",
        f"a not in {{x}}: {1 - rare} (3)",
    ]


def test_rules_quote_what_could_pass_for_a_rule():
    frame = pd.DataFrame({"a|b": ["x, y", "z\nz", "w", "w", "w"]})
    rules = DecisionTreeClassifier().fit(frame, [1, 1, 0, 0, 0]).to_text()
    assert rules.splitlines()[0] == "'a|b' in {'x, y', 'z\\nz'}: 1 (2)"


def test_the_commonest_categories_are_kept_and_weightless_rows_have_none():
    table = pa.table({"a": ["x", " y", "y", None, "", "w", "z"], "b": [1.0, 2, None, -0.0, 0, 1, 5]})
    with as_source(table).open(Request(allow_text=True, weight=[1, 1, 1, 1, 1, 1, 0])) as data:
        words, numbers = find_categories(data, ["a", 1], limit=2)
    assert (words.tolist(), numbers.tolist()) == (["w", "y"], [0, 1])
    assert category_codes(table["a"].chunk(0), words).tolist() == [-1, 1, 1, -1, -1, 0, -1]


def test_ranges_from_cut_are_categories():
    frame = pd.DataFrame({"age": pd.cut(np.arange(100), 5)})
    y = np.arange(100) // 20 % 2
    assert DecisionTreeClassifier(max_depth=1).fit(frame, y).score(frame, y) == 1


def test_codes_from_a_frame_stay_text_in_a_file_where_they_look_like_numbers(tmp_path):
    frame = pd.DataFrame({"code": ["01", "02", "1.10", "x"] * 20, "noise": np.arange(80.0) % 7})
    model = DecisionTreeClassifier().fit(frame, [0, 1, 2, 3] * 20)
    frame[:3].to_csv(tmp_path / "new.csv", index=False)
    assert model.predict(shoal.scan(tmp_path / "new.csv")).collect().tolist() == [0, 1, 2]
