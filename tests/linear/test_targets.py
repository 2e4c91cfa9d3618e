"""Labels of every type, and targets that cannot be learnt. All classifiers read them with the same code."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from samples import B, rng

import shoal

X, CODES = B + 10, np.arange(3).repeat(200)
every_reader = pytest.mark.parametrize("kind", [shoal.LogisticRegression, shoal.MultinomialNB])
LABELS = {
    "words": np.array(["b", "東京", "a"])[CODES],
    "list": [["b", "", "a"][code] for code in CODES],
    "flags": CODES == 1,
    "negative": np.array([-1, 7, 5], np.int8)[CODES],
    "beyond floats": 2**62 + CODES,
    "unsigned": CODES.astype(np.uint64),
    "halves": CODES / 2,
    "dates": np.datetime64("2024-01-01") + CODES,
    "objects": np.array([datetime.date(2024, 1, 3 - code) for code in CODES]),
    "categorical": pd.Series(pd.Categorical.from_codes(CODES, ["z", "y", "x", "unused"])),
    "nullable": pd.Series(CODES, dtype="Int64"),
    "Polars": pl.Series(np.array(["b", "c", "a"])[CODES]),
}


@every_reader
@pytest.mark.parametrize("y", LABELS.values(), ids=LABELS)
def test_predictions_are_the_labels_given(kind, y):
    model = kind().fit(X, y)
    assert model.predict(X).tolist() == np.asarray(y).tolist()
    assert model.score(X, y) == 1


@every_reader
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.full(600, "a"), "only one class, 'a'"),
        (rng(0).normal(size=600), "looks continuous"),
        (rng(0).integers(10**6, size=600), "looks continuous"),
        (rng(0).normal(size=600).astype(object), "looks continuous"),
        ([Decimal(cents) / 100 for cents in range(600)], "looks continuous"),
        (np.array([0, 1, np.inf] * 200, object), "2.*NaN or infinity"),
        (np.where(np.arange(600) == 7, np.nan, CODES), "7.*target that is empty"),
        (["a", "b", None] * 200, "2.*target that is empty"),
        (["a", "b", np.nan] * 200, "2.*target that is empty"),
        (["a", 1] * 300, "mixes int and str"),
        (CODES[1:], "599"),
        (None, "requires y"),
    ],
)
def test_unusable_targets_are_explained(kind, y, message):
    with pytest.raises(ValueError, match=message):
        kind().fit(X, y)


@every_reader
def test_a_missing_target_column_is_named(kind):
    with pytest.raises(ValueError, match="churn"):
        kind().fit(pd.DataFrame(X).add_prefix("x"), "churn")


@every_reader
def test_rows_of_no_weight_bring_no_class(kind):
    y = np.where(np.arange(600) < 5, np.nan, CODES)
    assert_array_equal(kind().fit(X, y, np.isin(y, [0, 2])).classes_, [0, 2])


@every_reader
def test_scores_are_weighted_and_an_unseen_class_is_wrong(kind):
    model = kind().fit(X[:400], CODES[:400])
    assert model.score(X, CODES, sample_weight=CODES + 1) == 0.5
    with pytest.raises(ValueError, match="labels such as '0'"):
        model.score(X, CODES.astype(str))


@every_reader
@pytest.mark.parametrize("unit", ["D", "ns"])
@pytest.mark.parametrize("day", [datetime.date.fromisoformat, pd.Timestamp, np.datetime64])
def test_a_date_is_one_label_in_any_form(kind, unit, day):
    y, days = LABELS["dates"].astype(f"M8[{unit}]"), [day(f"2024-01-0{number}") for number in (1, 2, 3)]
    assert kind().fit(X, y).score(X, [days[code] for code in CODES]) == 1
    by_date, by_code = kind(class_weight={days[1]: 9}).fit(X, y), kind(class_weight={1: 9}).fit(X, CODES)
    assert_array_equal(by_date.predict_proba(X), by_code.predict_proba(X))
    with pytest.raises(ValueError, match="labels such as 0, but the model's are such as 2024-01-01"):
        by_date.score(X, CODES)
