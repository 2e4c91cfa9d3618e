"""The drop-ins' names, signatures and Params are PySpark's."""

import inspect
from importlib import import_module

import pytest

pytest.importorskip("pyspark")

MODULES = ["mllib.clustering", "mllib.classification", "mllib.tree", "ml.clustering", "ml.classification"]


def replaced(module):
    """Pairs of shoal's class and PySpark's."""
    ours, theirs = import_module(f"shoal.{module}"), import_module(f"pyspark.{module}")
    pairs = [(getattr(ours, name), getattr(theirs, name)) for name in theirs.__all__]
    return [pair for pair in pairs if pair[0] is not pair[1]]


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("mllib.clustering", "LDA"),
        ("mllib.tree", "GradientBoostedTrees"),
        ("mllib.regression", "LabeledPoint"),
        ("mllib.linalg.distributed", "RowMatrix"),
        ("ml", "Pipeline"),
        ("ml.clustering", "LDA"),
        ("ml.classification", "OneVsRest"),
        ("ml.param.shared", "HasTol"),
    ],
)
def test_other_names_are_pysparks_own(module, name):
    assert getattr(import_module(f"shoal.{module}"), name) is getattr(
        import_module(f"pyspark.{module}"), name
    )


def test_every_form_of_import():
    names = {}
    exec("from shoal.ml.clustering import *; from shoal.mllib import tree, linalg", names)
    assert names["KMeans"].__module__ == "shoal.ml.clustering"
    assert names["LDA"].__module__ == "pyspark.ml.clustering"
    assert names["tree"].DecisionTree.__module__ == "shoal.mllib.tree"
    assert names["linalg"].Vectors.dense([1]).size == 1
    for statement in "import shoal.ml.nothing", "from shoal.ml.feature import Nothing":
        with pytest.raises(ImportError, match="othing"):
            exec(statement)


@pytest.mark.parametrize("module", MODULES)
def test_every_member_is_there(module):
    pairs = [pair for pair in replaced(module) if "Summary" not in pair[0].__name__]
    assert len(pairs) >= 4
    for ours, theirs in pairs:
        missing = {name for name in dir(theirs) if not name.startswith("_")} - set(dir(ours))
        assert missing <= {"call"}, ours  # That one calls into the JVM.


@pytest.mark.parametrize("module", MODULES[:3])
def test_trainers_take_the_same_arguments(module):
    def arguments(function):
        listed = inspect.signature(function).parameters.values()
        return [(each.name, each.default) for each in listed if each.name != "runs"]

    for ours, theirs in replaced(module):
        for name in {"train", "trainClassifier"} & set(dir(theirs)):
            assert arguments(getattr(ours, name)) == arguments(getattr(theirs, name))


@pytest.mark.parametrize("module", MODULES[3:])
def test_stages_have_the_same_params(module, spark):
    def defaults(stage):
        params = [param for param in stage.params if param.name not in ("seed", "initialModel")]
        return {param.name: stage.getOrDefault(param) if stage.isDefined(param) else None for param in params}

    for ours, theirs in replaced(module):
        if not ours.__name__.endswith(("Summary", "Model")):
            assert defaults(ours()) == defaults(theirs())
            with pytest.raises(TypeError, match="maxIterations"):
                ours(maxIterations=3)
