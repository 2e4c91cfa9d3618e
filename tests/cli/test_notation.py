"""A later table is read as the model's own was, however few rows it has."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import shoal

KINDS = np.arange(90) % 3
SIZES = (KINDS * 5 + 1 + np.arange(90) % 7 / 10).round(1)


def save(name, **columns):
    (frame := pd.DataFrame(columns)).to_csv(name, index=False)
    return frame


@pytest.mark.parametrize(
    "fit",
    [
        "cluster t.csv -k 3",
        "cluster t.csv -k 2-4 --sample 60",
        "train t.csv --target kind --method tree",
        "train t.csv --target kind --method logistic",
    ],
)
def test_the_model_keeps_the_marks_for_no_value(command, fit):
    gaps, rest = np.arange(90) % 9 == 2, {"b": np.arange(90) % 4, "kind": np.array([*"xyz"])[KINDS]}
    marked = save("t.csv", a=np.where(gaps, -999, SIZES), **rest)
    empty = save("empty.csv", a=np.where(gaps, np.nan, SIZES), **rest)
    command(f"{fit} --missing -999 --model m.shoal")
    command("predict m.shoal t.csv -o marked.csv")
    command("predict m.shoal empty.csv -o blank.csv")
    assert pd.read_csv("marked.csv").iloc[:, 1:].equals(pd.read_csv("blank.csv").iloc[:, 1:])
    assert pd.read_csv("marked.csv")["a"].equals(marked["a"])
    model = shoal.load("m.shoal")
    assert_array_equal(model.predict(shoal.scan("t.csv")).collect(), model.predict(empty))
    assert_array_equal(model.predict(marked), model.predict(empty))
    assert_array_equal(model.predict(marked[["a", "b"]]), model.predict(empty))
    assert_array_equal(model.predict(marked[["a", "b"]].to_numpy()), model.predict(empty))


def test_a_fit_that_starts_from_a_model_inherits_its_marks(command):
    save("t.csv", a=np.where(np.arange(90) < 9, -999, SIZES), b=np.arange(90) % 4)
    command("cluster t.csv -k 3 --missing -999 --model m.shoal")
    assert command.json("cluster t.csv --init m.shoal --missing lost --model next.shoal")["filled"] == 9
    assert command.json("cluster t.csv --init next.shoal")["filled"] == 9


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "jsonl"])
def test_marks_stay_in_the_output(command, suffix):
    frame = save("t.csv", id=np.arange(90), a=np.where(np.arange(90) < 9, 77, SIZES), b=np.arange(90) % 4)
    command(f"cluster t.csv -k 3 --missing 77 -o out.{suffix}")
    command(f"cluster out.{suffix} -k 3 --keep id,a -o back.csv")
    assert_array_equal(pd.read_csv("back.csv")[["id", "a"]], frame[["id", "a"]])


@pytest.mark.parametrize(("cell", "mark"), [("-99,9", "-99.9"), ("-9.999,00", "-9999")])
def test_a_mark_is_found_in_the_notation_of_the_file(command, cell, mark):
    cells = [cell] * 9 + [str(size).replace(".", ",") for size in SIZES[9:]]
    Path("t.csv").write_text("a;b\n" + "".join(f"{a};{i % 4}\n" for i, a in enumerate(cells)))
    assert command.json(f"cluster t.csv -k 3 --missing {mark}")["filled"] == 9
    assert "--missing -99.9" in command.refuses("cluster t.csv -k 3 --missing -99,9")


@pytest.mark.parametrize("method", ["tree", "logistic"])
@pytest.mark.parametrize(
    ("seen", "new"),
    [(["01", "02", "A3"], "01 02"), (["1.10", "1.1", "beta"], "1.10 1.1"), (["1", "2", "more"], "1.0 2.0")],
)
def test_categories_that_look_like_numbers(command, method, seen, new):
    save("t.csv", shop=np.array(seen)[KINDS], b=np.arange(90) % 4, kind=np.array([*"xyz"])[KINDS])
    save("new.csv", shop=new.split(), b=1)
    command(f"train t.csv --target kind --method {method} --model m.shoal")
    command("predict m.shoal new.csv -o out.csv")
    assert pd.read_csv("out.csv")["prediction"].tolist() == ["x", "y"]


@pytest.mark.parametrize("text", ['a,b\n"1,250",2\n', "a\tb\n1.250\t2\n"])
def test_a_doubtful_number_after_decimal_commas(command, text):
    save("t.csv", a=[str(size).replace(".", ",") for size in SIZES], b=np.arange(90) % 4)
    command("cluster t.csv -k 3 --model m.shoal")
    Path("new.txt").write_text(text)
    assert "--decimal" in command.refuses("predict m.shoal new.txt -o out.csv")
    command("predict m.shoal new.txt --decimal , -o out.csv")
    save("clear.csv", a=[1.125, 6.5], b=2)
    assert command.json("predict m.shoal clear.csv -o out.csv")["notes"] == []


def test_percentages_without_their_sign(command):
    rates = [f"{size}%" for size in SIZES]
    save("t.csv", rate=rates, kind=np.array([*"xyz"])[KINDS])
    command("train t.csv --target kind --method tree --model m.shoal")
    save("new.csv", rate=[1.5, 6.5])
    assert "line 2, column 'rate'" in command.refuses("predict m.shoal new.csv -o out.csv")
    save("new.csv", rate=[0.015, 0.065, 1.2])
    command("predict m.shoal new.csv -o out.csv")
    assert pd.read_csv("out.csv")["prediction"].tolist() == [*"xyz"]
    save("mixed.csv", rate=["0", *rates, "6.5"])
    assert "'6.5' has no % sign" in command.refuses("cluster mixed.csv -k 3")


def test_percentages_where_the_model_saw_none(command):
    save("bare.csv", rate=SIZES)
    save("signed.csv", rate=[f"{size}%" for size in SIZES])
    for name in ("bare", "signed"):
        command(f"cluster {name}.csv -k 3 --model {name}.shoal")
    assert "5% was read as 0.05" in command("predict bare.shoal signed.csv -o out.csv")
    assert "5% was read" not in command("predict signed.shoal signed.csv -o out.csv")


def test_a_report_does_not_replace_the_model_that_the_fit_starts_from(command, customers):
    command("cluster customers.csv -k 3 --model m.shoal")
    assert "both be m.shoal" in command.refuses("cluster customers.csv --init m.shoal --report m.shoal")
    command("cluster customers.csv --init m.shoal --model m.shoal")
