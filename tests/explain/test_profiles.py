import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from samples import blobs, rng
from scipy.stats import mannwhitneyu

import shoal
from shoal.data.prepare.preparation import Filled, Preparation
from shoal.explain.profiles import profile
from shoal.explain.wording import amount, percent

RICH = np.arange(400) >= 300
PEOPLE = pd.DataFrame(
    {
        "income": np.where(RICH, 90_000, 30_000) + 1000 * rng(0).normal(size=400),
        "height": rng(1).normal(170, 8, 400),
        "member": 1 * (rng(2).random(400) < np.where(RICH, 0.9, 0.1)),
    }
)


def fitted(frame=PEOPLE):
    return shoal.KMeans(2, init=PEOPLE.iloc[[0, -1]].to_numpy()).fit(frame)


def test_figures_equal_pandas():
    found, groups = profile(fitted(), PEOPLE), PEOPLE.groupby(RICH)
    assert [(cluster.size, cluster.share) for cluster in found.clusters] == [(300, 0.75), (100, 0.25)]
    assert_allclose(found.means, groups.mean())
    assert_allclose(found.medians, groups.median())
    wins = mannwhitneyu(PEOPLE[RICH], PEOPLE[~RICH]).statistic
    assert_allclose(found.contrasts[1], 2 * wins / (100 * 300) - 1)


def test_the_sentence_names_only_what_differs():
    found, rich = profile(fitted(), PEOPLE), PEOPLE[RICH]
    assert found.clusters[1].description == (
        f"high income ({rich.income.median():,.0f} vs {PEOPLE.income.median():,.0f}), "
        f"more often member ({rich.member.mean():.0%} vs {PEOPLE.member.mean():.0%})"
    )
    assert json.loads(json.dumps(found.to_dict()))["clusters"][1]["traits"][0]["column"] == "income"


def test_a_typing_error_changes_no_word():
    typed = PEOPLE.copy()
    typed.loc[typed.height[RICH].idxmax(), "height"] *= 100
    assert profile(fitted(), typed).clusters == profile(fitted(), PEOPLE).clusters


def test_gaps_count_in_no_figure_and_hollow_rows_in_no_cluster():
    model, gapped = fitted(), PEOPLE.astype(float)
    model.preparation_ = Preparation(tuple(PEOPLE), 3, (Filled(np.zeros(3)),), skips_hollow_rows=True)
    gapped.loc[::3, "height"] = gapped.loc[1, ["height", "member"]] = np.nan
    found, groups = profile(model, gapped[["member", "income", "height"]]), gapped.drop(1).groupby(RICH[1:])
    assert (found.unlabelled, found.clusters[0].size) == (1, 299)
    assert_allclose(found.means, groups.mean())
    assert_allclose(found.medians, groups.median())


def test_figures_have_the_digits_that_tell_clusters_apart():
    X = [[42.0211, 1 / 3], [42.0213, 1 / 3], [42.0561, 1 / 3]]
    found = profile(shoal.KMeans(2, init=X[::2]).fit(X), X)
    shown = [[found.shown(value, j) for j, value in enumerate(row)] for row in found.values]
    assert shown == [["42.02", "0.333"], ["42.06", "0.333"]]


def test_weights_act_as_copies():
    weights = rng(3).integers(0, 4, 400)
    ours, theirs = (
        profile(fitted(), PEOPLE, sample_weight=weights),
        profile(fitted(), PEOPLE.iloc[np.arange(400).repeat(weights)]),
    )
    for name in ("values", "overall", "contrasts"):
        assert_allclose(getattr(ours, name), getattr(theirs, name))


def test_a_cluster_between_others_and_one_with_no_rows():
    X = pd.DataFrame({"age": np.r_[20:29, 40:49, 60:69]})
    model = shoal.KMeans(4, init=[[20], [40], [60], [200]]).fit(pd.DataFrame({"age": [*X.age, 200]}))
    words = [cluster.description for cluster in profile(model, X).clusters]
    assert words == ["low age (24 vs 44)", "middling age (44)", "high age (64 vs 44)", "no rows"]


def test_a_small_cluster_in_large_data_is_described_exactly(tmp_path):
    X = pd.DataFrame(rng(0).normal(size=(110_000, 20)).astype("f4")).add_prefix("x")
    X.iloc[-9:, 3] += 1000
    X.to_parquet(tmp_path / "rows.parquet")
    model = shoal.KMeans(2, init=X.iloc[[0, -1]].to_numpy()).fit(X)
    found = profile(model, shoal.scan(tmp_path))
    assert len(found.sample) < 5000
    assert (found.clusters[1].size, found.clusters[1].traits[0].column) == (9, "x3")
    assert_allclose(found.medians[1], X[-9:].median())
    assert_allclose(found.medians[0], 0, atol=0.08)
    assert_allclose(found.medians, profile(model, X).medians)


def test_sparse_rows_name_their_columns():
    X = scipy.sparse.csr_array(np.maximum(blobs(3, 500, 40, 30, 0) - 2, 0))
    found = profile(shoal.KMeans(3, init=X[[0, 40, 80]]).fit(X), X)
    assert [str(cluster.traits[0])[:13] for cluster in found.clusters] == [
        f"high x{j} (mean" for j in range(3)
    ]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (2019, "2019"),
        (82_345.6, "82,346"),
        (0.012345, "0.0123"),
        (-4.5, "-4.5"),
        (-0.0, "0"),
        (100, "100"),
        (3e-9, "3e-09"),
    ],
)
def test_amounts(value, text):
    assert amount(value) == text


def test_only_none_and_all_read_as_such():
    assert [percent(x) for x in (0, 1e-5, 0.004, 0.5, 0.996, 0.99999, 1)] == [
        "0%",
        "<0.1%",
        "0.4%",
        "50%",
        "99.6%",
        ">99.9%",
        "100%",
    ]
