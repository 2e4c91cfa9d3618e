"""The reference pages list what the code has."""

import inspect
import re
from pathlib import Path

import pytest
from sklearn.utils import all_estimators

import shoal
from shoal.catalog import ESTIMATORS

DOCS = Path(__file__).parents[1] / "docs"
FUNCTIONS = {name: getattr(shoal, name) for name in [*ESTIMATORS, "scan", "load", "choose_k", "report"]}
for _module in ("metrics", "plot"):
    FUNCTIONS |= {
        f"{_module}.{name}": getattr(getattr(shoal, _module), name)
        for name in getattr(shoal, _module).__all__
    }


def signature(name):
    parameters = inspect.signature(FUNCTIONS[name]).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    return name + str(bare).replace("'", '"')


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_reference_has_each_signature(name):
    assert signature(name) in " ".join((DOCS / "reference.md").read_text(encoding="utf-8").split())


@pytest.mark.parametrize("name", sorted(ESTIMATORS.keys() & dict(all_estimators()).keys()))
def test_the_migration_table_has_each_parameter_that_shoal_lacks(name):
    lacking = dict(all_estimators())[name]().get_params().keys() - FUNCTIONS[name]().get_params().keys()
    page = (DOCS / "scikit-learn.md").read_text(encoding="utf-8").partition("## Defaults")[0]
    row = re.search(rf"^\| `{name}` \|([^|]*)", page, re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", row[1]) if row else ()) == lacking
