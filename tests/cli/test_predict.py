from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal
from samples import B

import shoal


def test_columns_are_found_by_name_and_the_library_agrees(command, customers):
    command("cluster customers.csv -k 5 -o fitted.csv --model m.shoal")
    fitted, new = pd.read_csv("fitted.csv")["cluster"], customers.iloc[:120, ::-1].assign(extra=7)
    new.to_csv("new.csv", index=False, sep=";", decimal=",")
    found = command.json("predict m.shoal new.csv -o out.csv")
    assert_array_equal(pd.read_csv("out.csv", sep=";")["cluster"], fitted[:120])
    assert found["counts"] == {str(label): count for label, count in fitted[:120].value_counts().items()}
    assert_array_equal(shoal.load("m.shoal").predict(new), fitted[:120])
    assert_array_equal(shoal.load("m.shoal").predict(shoal.scan("new.csv")).collect(), fitted[:120])


def test_one_row_with_a_gap_where_the_fit_saw_none(command, customers):
    command("cluster customers.csv -k 3 --model m.shoal")
    Path("one.csv").write_text("age,income,visits,member\n70,,5,1\n")
    assert "1 row had gaps" in command("predict m.shoal one.csv -o out.csv")
    assert Path("out.csv").read_text() == "age,income,visits,member,cluster,filled\n70,,5,1,1,1\n"


def test_a_model_from_the_library_takes_columns_by_position(command):
    model = shoal.KMeans(3, random_state=0).fit(B)
    model.save("m.shoal")
    pd.DataFrame(B[:, ::-1], columns=[*"dcba"]).to_csv("t.csv", index_label="id")
    assert "5 features" in command.refuses("predict m.shoal t.csv -o out.csv")
    command("predict m.shoal t.csv --columns a,b,c,d -o out.csv")
    assert_array_equal(pd.read_csv("out.csv")["cluster"], model.labels_)


def test_libsvm_keeps_its_base_and_width(command):
    Path("train.svm").write_text("0 0:1 2:5\n1 1:2\n")
    Path("new.svm").write_text("1 1:2\n")
    command("cluster train.svm -k 2 --model m.shoal")
    command("predict m.shoal new.svm --distance -o out.csv")
    assert pd.read_csv("out.csv")["distance"].tolist() == [0]


def test_what_cannot_be_labelled_is_refused(command, customers):
    np.save("b.npy", B)
    np.save("wider.npy", np.c_[B, B])
    command("cluster b.npy -k 3 --model b.shoal")
    command("cluster customers.csv -k 3 --model m.shoal")
    customers.drop(columns="age").to_csv("less.csv", index=False)
    Path("cut.shoal").write_bytes(Path("m.shoal").read_bytes()[:-50])
    assert "8 features" in command.refuses("predict b.shoal wider.npy -o out.csv")
    assert "less.csv has no column 'age'" in command.refuses("predict m.shoal less.csv -o out.csv")
    assert "cut.shoal is damaged" in command.refuses("predict cut.shoal customers.csv -o out.csv")
    assert "none.shoal" in command.refuses("predict none.shoal customers.csv -o out.csv")
    assert "--soft" in command.refuses("predict m.shoal customers.csv -o out.csv --soft")
    assert not Path("out.csv").exists()
