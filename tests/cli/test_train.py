from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from samples import B, rng
from sklearn.datasets import dump_svmlight_file, load_digits

import shoal

METHODS = ["forest --trees 20", "tree", "logistic", "svm", "bayes"]


@pytest.fixture
def churn(customers):
    """Customers leave if they live in the north, or if their income is unknown."""
    frame = customers.reset_index(drop=True)
    frame.loc[::5, "income"] = np.nan
    frame["left"] = np.where((frame["region"] == "north") | frame["income"].isna(), "yes", "no")
    frame.assign(left=frame["left"].mask(frame.index < 4)).to_csv("churn.csv", index=False)
    return frame


@pytest.mark.parametrize("method", METHODS)
def test_every_method_uses_categories_and_gaps(command, churn, method):
    found = command.json(f"train churn.csv --target left --method {method} --model m.shoal")
    assert (found["rows"], found["no_target"], found["classes"]) == (596, 4, ["no", "yes"])
    assert found["accuracy"] == np.trace(found["confusion"]) / 596 > 0.98
    assert found["baseline"] == churn["left"][4:].value_counts(normalize=True).max()
    assert list(found["importances"])[:2] == ["region", "income"]

    new = churn.drop(columns="left").iloc[:, ::-1].copy()
    new.loc[:1, "region"] = ["west", None]
    new.to_csv("new.csv", index=False)
    assert "values of region: 'west'" in command("predict m.shoal new.csv -o out.csv")
    out = pd.read_csv("out.csv")
    assert (out["prediction"] == churn["left"]).mean() > 0.98
    assert out["probability"].between(0.5, 1).all() if method != "svm" else "probability" not in out
    assert_array_equal(shoal.load("m.shoal").predict(new), out["prediction"])


@pytest.mark.parametrize("method", ["tree", "logistic", "bayes"])
def test_categories_alone_which_later_look_like_numbers(command, method):
    Path("t.csv").write_text("rooms,big\n" + "1,0\n2,1\nstudio,0\nloft,1\nhall,1\n,\n" * 20)
    Path("new.csv").write_text("rooms\n2\n1\n")
    command(f"train t.csv --target big --method {method} --model m.shoal")
    command("predict m.shoal new.csv -o out.csv --keep rooms --soft")
    out = pd.read_csv("out.csv", dtype=str)
    assert out["prediction"].tolist() == ["1", "0"]
    assert list(out)[-2:] == ["probability_0", "probability_1"]


@pytest.mark.parametrize("n_rows", [400, 3000])
def test_the_score_is_on_unseen_rows(command, n_rows):
    noise = pd.DataFrame(rng(0).random((n_rows, 3)), columns=[*"abc"]).assign(
        y=rng(1).integers(2, size=n_rows)
    )
    noise.to_csv("noise.csv", index=False)
    found = command.json("train noise.csv --target y --method tree --model m.shoal")
    assert abs(found["accuracy"] - 0.5) < 0.08
    assert found["held_out"] == pytest.approx(n_rows if n_rows == 400 else n_rows / 5, rel=0.1)
    assert shoal.load("m.shoal").score(noise, "y") > 0.98  # The saved tree has seen every row.


def test_the_summary_and_the_report(command, churn):
    printed = command("train churn.csv --target left --method logistic --report r.html")
    for part in ("Always guessing the commonest class, no,", "Confusion matrix", "Left out 4 rows"):
        assert part in printed
    assert "region" in Path("r.html").read_text()


def test_sparse_counts(command):
    dump_svmlight_file(*load_digits(return_X_y=True), "digits.svm")
    assert command.json("train digits.svm --target label --method bayes --model m.shoal")["accuracy"] > 0.88
    assert isinstance(shoal.load("m.shoal"), shoal.MultinomialNB)
    dump_svmlight_file(B, np.arange(600) // 200, "signed.svm")
    assert "egative" in command.refuses("train signed.svm --target label --method bayes")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--target lef", "did you mean 'left'"),
        ("--target income", "'income' looks continuous"),
        ("", "--target, such as member, region, left"),
        ("--target name", "names rows, not classes"),
        ("--target left --columns left,age", "is the target"),
        ("--target left --method svm --trees 5", "--trees does not apply"),
    ],
)
def test_bad_targets_and_flags(command, churn, flags, cause):
    assert cause in command.refuses(f"train churn.csv {flags}")


def test_one_class(command):
    Path("t.csv").write_text("a,y\n1,no\n7,no\n3,\n")
    assert "only one class" in command.refuses("train t.csv --target y")


@pytest.mark.parametrize(
    ("words", "classes"),
    [
        ("None mild NA #N/A", ["None", "mild"]),
        ("EU NA n/a", ["EU", "NA"]),
        ("true false NA", ["false", "true"]),
    ],
)
def test_which_words_are_no_target(command, words, classes):
    Path("t.csv").write_text(
        "a,y\n" + "".join(f"{len(word) + 0.5 * i},{word}\n" for i, word in enumerate(words.split())) * 5
    )
    assert command.json("train t.csv --target y --method bayes")["classes"] == classes


def save(**columns):
    pd.DataFrame({"noise": rng(0).random(300), **columns}).to_csv("t.csv", index=False)


@pytest.mark.parametrize(
    ("words", "classes"),
    [
        ("Gold Gold gold Gold. Ｇold café café cafe\u0301", ["Gold", "café"]),
        ("Yes Yes YES no no No", ["Yes", "no"]),
        ("AA Aa aa", ["AA", "Aa", "aa"]),
    ],
)
def test_spellings_of_one_class_are_merged(command, words, classes):
    save(y=np.resize(words.split(), 300))
    found = command.json("train t.csv --target y --method bayes --model m.shoal")
    assert found["classes"] == shoal.load("m.shoal").classes_.tolist() == classes
    assert found["held_out"] == 300


def test_whole_amounts_are_no_classes(command):
    save(price=500 + rng(1).integers(140, size=300), age=20 + np.arange(300) % 30)
    assert "'price' looks continuous" in command.refuses("train t.csv --target price")
    assert "near miss" in command("train t.csv --target age --method bayes")


@pytest.mark.parametrize("method", ["tree", "logistic", "bayes"])
@pytest.mark.parametrize(
    ("name", "steps"), [("store_id", "11 12 13 14"), ("area", "01 02 30 40"), ("children", "0 1 2 3 4 5+")]
)
def test_codes_and_open_scales_are_categories(command, method, name, steps):
    steps = np.array(steps.split())
    place = rng(1).integers(len(steps), size=300)
    save(**{name: steps[place]}, patient_id=np.arange(300) // 30, y=place % 2)
    found = command.json(f"train t.csv --target y --method {method} --model m.shoal")
    assert (found["accuracy"], found["columns"], found["giveaways"]) == (1, ["noise", name], [name])
    Path("new.csv").write_text(f"noise,{name}\n0.5,{steps[2]}\n0.5,{steps[3]}\n")
    command("predict m.shoal new.csv -o out.csv")
    assert pd.read_csv("out.csv")["prediction"].tolist() == [0, 1]


def test_a_high_accuracy_does_not_hide_a_rare_class(command):
    save(y=["lone", *np.where(np.arange(299) % 20, "stays", "leaves")])
    printed = command("train t.csv --target y --method logistic")
    for part in ("not clearly better", "scores 50.0%", "misses most rows of leaves", "be tested: lone"):
        assert part in printed


@pytest.mark.parametrize("n_rows", [200, 1500])
def test_copied_rows_do_not_raise_the_score(command, n_rows):
    r = rng(0)
    noise = pd.DataFrame(r.integers(50, size=(n_rows, 3)), columns=[*"abc"])
    noise = noise.assign(d=r.choice([*"pqrs"], n_rows), y=r.integers(2, size=n_rows))
    pd.concat([noise] * 3).to_csv("t.csv", index=False)
    found = command.json("train t.csv --target y --method tree")
    assert abs(found["accuracy"] - 0.5) < 0.1
    assert (
        f"({3 * n_rows - len(noise.drop_duplicates([*'abcd'])):,}) were held out together"
        in found["notes"][-1]
    )


def test_rows_that_are_equal_by_chance_are_held_out_singly(command):
    codes = rng(0).integers(50, size=400)
    pd.DataFrame({"a": codes, "y": codes % 2}).to_csv("t.csv", index=False)
    assert command.json("train t.csv --target y --method tree")["accuracy"] > 0.97
