"""Writes the stored models that the current format's folder lacks: `python tests/stored_models.py`."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import shoal
from shoal.catalog import ESTIMATORS
from shoal.io.model_file import FORMAT_VERSION

MODELS = Path(__file__).parent / "models"

_steps = np.arange(60)
ROWS = pd.DataFrame(
    {
        "width": _steps % 3 * 8 + _steps * 7 % 10 / 10,
        "高": _steps % 3 // 2 * 9 + _steps * 3 % 11 / 10,
        "colour": np.array(["red", "blue"])[_steps % 2],
        "kind": np.array(["a", "b", "c"])[_steps % 3],
    }
)
EDGES = [(a, b) for group in ("abcde", "vwxyz") for a in group for b in group if a < b] + [("e", "v")]
#: Models that hold the command's preparation of a table.
COMMANDS = {
    "command-cluster": "cluster -k 3",
    "command-forest": "train --target kind",
    "command-logistic": "train --target kind --method logistic",
}


def answers(model):
    if not hasattr(model, "predict"):
        return {"ids_": model.ids_.tolist(), "labels_": model.labels_.tolist()}
    methods = [name for name in ("predict", "predict_proba", "decision_function") if hasattr(model, name)]
    return {name: np.asarray(getattr(model, name)(ROWS[:6])).tolist() for name in methods}


def fitted(name):
    model = getattr(shoal, name)()
    wanted = {"n_clusters": 3, "n_components": 3, "n_estimators": 3, "random_state": 0, "binarize": 4.0}
    model.set_params(**{key: wanted[key] for key in wanted.keys() & model.get_params().keys()})
    if name == "PowerIterationClustering":
        return model.set_params(n_clusters=2).fit(pd.DataFrame(EDGES, columns=["from", "to"]))
    columns = ["width", "高", "colour"] if hasattr(model, "categorical_features") else ["width", "高"]
    return model.fit(ROWS[columns], ROWS["kind"])


def write(name, path):
    if name in ESTIMATORS:
        return fitted(name).save(path)
    with tempfile.TemporaryDirectory() as folder:
        ROWS.to_csv(table := Path(folder, "rows.csv"), index=False)
        command = [sys.executable, "-m", "shoal", *COMMANDS[name].split(), table, "--model", path]
        return subprocess.run(command, check=True)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else MODELS / f"v{FORMAT_VERSION}"
    for name in [*ESTIMATORS, *COMMANDS]:
        model_path, answers_path = folder / f"{name}.shoal", folder / f"{name}.json"
        if not model_path.exists():
            write(name, model_path)
        if not answers_path.exists():
            answers_path.write_text(json.dumps(answers(shoal.load(model_path))) + "\n")
