"""Saved trees: a whole file gives the same answers, and a tree that points astray reaches no kernel."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from samples import rng

import shoal
from shoal.classify.trees.model import Trees

r = rng(0)
FRAME = pd.DataFrame(
    {"x": r.normal(size=200), "word": r.choice(list("abcdef"), 200), "code": r.integers(5, size=200)}
)
LABELS = np.array(["no", "maybe", "yes"])[(FRAME["x"] > 0) * 1 + FRAME["word"].isin(["a", "d"])]


def forest():
    options = {"max_depth": 3, "categorical_features": ["code"], "max_samples": 0.2, "random_state": 0}
    return shoal.RandomForestClassifier(8, oob_score=True, **options).fit(FRAME, LABELS)


def test_a_saved_model_gives_the_same_answers(tmp_path):
    model = forest()
    model.save(tmp_path / "forest.shoal")
    loaded = shoal.load(tmp_path / "forest.shoal")
    assert_array_equal(loaded.predict_proba(FRAME), model.predict_proba(FRAME))
    assert_array_equal(loaded.feature_importances_, model.feature_importances_)
    assert loaded.oob_score_ == model.oob_score_
    model.estimators_[3].save(tmp_path / "tree.shoal")
    assert shoal.load(tmp_path / "tree.shoal").to_text() == model.estimators_[3].to_text()


def set_field(name, value, kind):
    def damage(model):
        nodes = model.trees_.nodes
        leaf = nodes["feature"] < 0
        chosen = {
            "leaf": leaf,
            "numeric": ~leaf & (nodes["count"] == 0),
            "categorical": ~leaf & (nodes["count"] > 0),
        }
        nodes[name][np.flatnonzero(chosen[kind])[-1]] = value

    return damage


def change(**changes):
    def damage(model):
        model.trees_ = replace(model.trees_, **{k: f(getattr(model.trees_, k)) for k, f in changes.items()})

    return damage


DAMAGE = {
    "child past the end": set_field("left", 10**6, "numeric"),
    "child before the start": set_field("left", -3, "numeric"),
    "cycle": set_field("left", 0, "numeric"),
    "shared child": set_field("left", 1, "categorical"),
    "feature past the end": set_field("feature", 3, "numeric"),
    "feature before the start": set_field("feature", -2, "numeric"),
    "leaf that splits": set_field("feature", 0, "leaf"),
    "leaf past the weights": set_field("start", 2**31 - 1, "leaf"),
    "leaf before the weights": set_field("start", -1, "leaf"),
    "empty leaf": set_field("count", 0, "leaf"),
    "categories past the end": set_field("count", 60_000, "categorical"),
    "categories before the start": set_field("start", -5, "categorical"),
    "no threshold": set_field("threshold", np.nan, "numeric"),
    "unknown category": change(members=lambda members: members + 100),
    "unknown class": change(codes=lambda codes: codes + 1),
    "too few codes": change(codes=lambda codes: codes[:-1]),
    "wrong type": change(codes=lambda codes: codes.astype(np.int8)),
    "negative weights": change(weights=np.negative),
    "too few nodes": change(nodes=lambda nodes: nodes[:-2]),
    "nodes of another shape": change(nodes=lambda nodes: nodes[None]),
    "starts out of order": change(starts=lambda starts: starts[[0, 2, 1, -1]]),
    "empty tree": change(starts=lambda starts: starts[[0, *range(9)]]),
    "no trees": change(starts=lambda starts: starts[:1]),
    "more classes": change(n_classes=lambda k: k + 1),
    "fewer labels": lambda model: setattr(model, "classes_", model.classes_[:2]),
    "not trees": lambda model: setattr(model, "trees_", [1, 2]),
    "categories of no feature": lambda model: model.categories_.update({7: np.zeros(1)}),
    "text with no names": lambda model: delattr(model, "feature_names_in_"),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_tree_that_points_astray_is_refused(damage, tmp_path):
    model = forest()
    damage(model)
    model.save(tmp_path / "a.shoal")
    with pytest.raises(ValueError, match="is damaged"):
        shoal.load(tmp_path / "a.shoal")


@given(st.data())
def test_whatever_passes_the_check_can_be_walked_within_its_arrays(data):
    trees = forest().trees_
    fields = [trees.nodes[name] for name in ("feature", "left", "start", "count")] + [
        trees.codes,
        trees.starts.ravel(),
    ]
    field = data.draw(st.sampled_from(range(len(fields))))
    fields[field][data.draw(st.integers(0, len(fields[field]) - 1))] = data.draw(st.integers(0, 12))
    try:
        Trees.check(trees, n_features=3)
    except ValueError:
        return
    for tree in trees:
        waiting = [0]
        while waiting:
            node = tree.nodes[number := waiting.pop()]
            run = range(node["start"], node["start"] + node["count"])
            if node["feature"] < 0:
                assert max(tree.codes[at] for at in run) < 3
            else:
                assert node["feature"] < 3
                assert node["left"] > number
                assert all(at < len(tree.members) for at in run)
                waiting += [node["left"], node["left"] + 1]
