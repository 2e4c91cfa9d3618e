"""From the flags of `shoal cluster` to an estimator."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import shoal
from shoal.cli.options import METHOD, MaxIter, Seed, option, with_flags

ESTIMATORS = {
    "kmeans": "KMeans",
    "bisecting": "BisectingKMeans",
    "gmm": "GaussianMixture",
    "fuzzy": "FuzzyCMeans",
    "spectral": "SpectralClustering",
}
_MOST_KS = 1000


@dataclass(frozen=True)
class Method:
    k: Annotated[
        str | None,
        option(
            METHOD,
            "-k",
            "--clusters",
            metavar="N",
            help="How many clusters, or a range such as 2-60; chosen from the data unless given.",
        ),
    ] = None
    method: Annotated[
        Literal["kmeans", "bisecting", "gmm", "fuzzy", "spectral"] | None,
        option(METHOD, metavar="NAME", help="kmeans (the default), bisecting, gmm, fuzzy or spectral."),
    ] = None
    metric: Annotated[
        Literal["euclidean", "cosine"] | None,
        option(METHOD, metavar="NAME", help="euclidean (the default), or cosine to compare directions."),
    ] = None
    m: Annotated[
        float | None,
        option(METHOD, "-m", "--fuzziness", metavar="M", help="For fuzzy: the fuzziness, above 1."),
    ] = None
    covariance: Annotated[
        Literal["full", "tied", "diag", "spherical"] | None,
        option(METHOD, metavar="NAME", help="For gmm: full (the default), tied, diag or spherical."),
    ] = None
    max_iter: MaxIter = None
    init: Annotated[
        str | None,
        option(METHOD, metavar="MODEL", help="Start from a saved model, and keep its columns and numbers."),
    ] = None
    sample: Annotated[
        int | None, option(METHOD, metavar="N", min=1, help="Fit on N random rows, and label every row.")
    ] = None
    seed: Seed = 0

    def ks(self) -> int | range | None:
        if self.k in (None, "auto"):
            return None
        match = re.fullmatch(r"\s*(\d+)(?:\s*(?:-|–|\.\.|:)\s*(\d+))?\s*", str(self.k))
        least, most = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 1 <= least <= most:
            raise ValueError(
                f"-k {self.k} is neither a number of clusters, such as 5, nor a range, such as 2-20"
            )
        if most - least >= _MOST_KS:
            raise ValueError(f"-k {self.k} spans over {_MOST_KS:,} values; give a narrower range")
        return least if least == most else range(max(least, 2), most + 1)

    def estimator(self, start: Any) -> Any:
        """Unfitted, and with its k if that is settled. `start` is the model that `--init` names, or None."""
        name = self.method or (name_of(start) if start else "kmeans")
        estimator = getattr(shoal, ESTIMATORS[str(name)])(random_state=self.seed)
        if start:
            estimator.set_params(**_continuing(start, name, self))
        if isinstance(k := self.ks(), int):
            estimator.set_params(**{_count_name(name): k})
        if self.m is not None and not self.m > 1:
            raise ValueError(f"-m {self.m:g} is out of range: m must exceed 1")
        flags = {
            "--metric": ("metric", None if (name, self.metric) == ("gmm", "euclidean") else self.metric),
            "-m": ("m", self.m),
            "--covariance": ("covariance_type", self.covariance),
            "--max-iter": ("max_iter", self.max_iter),
        }
        return with_flags(estimator, str(name), flags)


def name_of(model: Any) -> str | None:
    return next((name for name, kind in ESTIMATORS.items() if kind == type(model).__name__), None)


def _count_name(method: str | None) -> str:
    return "n_components" if method == "gmm" else "n_clusters"


def load_start(path: str) -> Any:
    start = shoal.load(path)
    if name_of(start) in (None, "spectral"):
        raise ValueError(f"--init needs centres to start from, and {path} holds a {type(start).__name__}")
    return start


def check_same_columns(
    start: Any, path: str, columns: list[str], exclude: list[str], scale: bool | None
) -> None:
    """Centres mean something only in their own columns and units, so flags may not ask for others."""
    preparation = start.preparation_
    own = set((preparation.columns if preparation else start.input_columns_) or columns)
    if set(columns) not in (set(), own) or own & set(exclude):
        raise ValueError(f"--init keeps the columns of {path}; leave out --columns and --exclude")
    if scale not in (None, bool(preparation and preparation.rescales)):
        raise ValueError(f"--init keeps the scaling of {path}; leave out --{'no-' * (not scale)}scale")


def _continuing(start: Any, name: str | None, flags: Method) -> dict[str, Any]:
    """The parameters that take a fit on from where `start` stands."""
    if name in ("bisecting", "spectral"):
        raise ValueError(
            f"--method {name} cannot start from a model; leave out --init, or give --method kmeans"
        )
    centers = start.cluster_centers_
    if flags.ks() not in (None, len(centers)):
        raise ValueError(
            f"-k {flags.k} differs from the {len(centers)} clusters of {flags.init}; leave -k out"
        )
    parameters: dict[str, Any] = {_count_name(name): len(centers)}
    if name != "gmm":
        parameters |= {"init": centers, "metric": getattr(start, "metric", "euclidean")}
        return parameters | ({"m": start.m_} if name == name_of(start) == "fuzzy" else {})
    parameters["means_init"] = centers
    if name_of(start) == "gmm" and flags.covariance in (None, start.covariance_type):
        parameters["covariance_type"] = start.covariance_type
        parameters |= {"weights_init": start.weights_, "precisions_init": start.precisions_}
    return parameters
