import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import rng
from scipy.stats import skew
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.metrics import adjusted_rand_score

import shoal
from shoal.data.block import Block
from shoal.data.dense import DenseRows
from shoal.data.prepare.preparation import Gap, Preparation


def preparation_of(command, frame):
    frame.to_csv("t.csv", index=False)
    command("cluster t.csv -k 1 --model m.shoal")
    return shoal.load("m.shoal").preparation_


def prepared(command, frame):
    return preparation_of(command, frame)(Block(DenseRows(frame.to_numpy(float)))).rows.values


def by_the_recipe(column):
    x = column.clip(*column.quantile([0.01, 0.99]))
    size = x[x != 0].abs().median()
    if abs(skew(x.dropna())) > 2 and x.abs().max() > 5 * size:
        x = np.arcsinh(x / size)
        return (x.fillna(np.arcsinh(column.median() / size)) - x.mean()) / x.std(ddof=0)
    return (x.fillna(column.median()) - x.mean()) / x.std(ddof=0)


def test_columns_follow_the_recipe(command):
    r = rng(0)
    frame = pd.DataFrame(
        {
            "normal": 1e9 + r.normal(size=1000),
            "long": r.lognormal(0, 2, 1000),
            "debt": -r.lognormal(0, 2, 1000) * (r.random(1000) < 0.6),
            "skewed": 100 + r.lognormal(0, 1.2, 1000),
            "sex": r.integers(1, 3, 1000),
        }
    )
    frame.iloc[3::50, :2] = np.nan
    values = prepared(command, frame)
    assert_allclose(values[:, :4], frame.iloc[:, :4].apply(by_the_recipe), atol=1e-6)
    assert_array_equal(values[:, 4], frame["sex"] - 1)


def test_rare_values_and_mistyped_flags_become_0_and_1(command):
    rare, flag = np.r_[np.zeros(496), 5, 80, 900, 1e6], np.r_[1000, np.arange(1, 500) % 2]
    assert_array_equal(
        prepared(command, pd.DataFrame({"rare": rare, "flag": flag})), np.c_[rare > 0, flag > 0]
    )


@pytest.mark.parametrize(
    ("load", "k", "step"), [(load_wine, 3, 1), (load_iris, 3, 4), (load_breast_cancer, 2, 1)]
)
def test_no_unit_or_typing_error_decides_the_groups(command, load, k, step):
    frame = load(as_frame=True).data[::step].reset_index(drop=True)
    frame.to_csv("clean.csv", index=False)
    spoilt = frame * 10.0 ** rng(0).integers(-3, 4, frame.shape[1])
    spoilt.iloc[7, 1] *= 1000
    spoilt.to_csv("spoilt.csv", index=False)
    command(f"cluster clean.csv -k {k} -o a.csv")
    assert f"line 9, {frame.columns[1]} = " in command(f"cluster spoilt.csv -k {k} -o b.csv")
    before, after = (pd.read_csv(name)["cluster"].drop(7) for name in ("a.csv", "b.csv"))
    assert adjusted_rand_score(before, after) > 0.85


def test_a_preparation_travels_and_checks_itself(command, customers):
    preparation = preparation_of(command, customers)
    block = Block(DenseRows(customers[list(preparation.columns)].to_numpy(float)))
    assert_array_equal(
        pickle.loads(pickle.dumps(preparation))(block).rows.values, preparation(block).rows.values
    )
    [part] = preparation.parts
    for damaged in (replace(part, scale=part.scale * 0), replace(part, low=part.low[1:]), Gap(4), "part"):
        with pytest.raises(ValueError, match=r"preparation|shape"):
            Preparation(preparation.columns, 4, (damaged,))
