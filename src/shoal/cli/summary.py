"""What `shoal cluster` prints."""

from typing import Any

import numpy as np

from shoal.cli.methods import name_of
from shoal.cli.terminal import aligned
from shoal.data.prepare.choice import some_of
from shoal.data.prepare.prepared import PreparedTable
from shoal.explain.profiles import Profile
from shoal.explain.segments import Segments
from shoal.explain.wording import amount, counted, percent, shortened

_MOST_LINES = 25
_LINE_WIDTH = 100
_TITLES = {
    "kmeans": "k-means",
    "bisecting": "bisecting k-means",
    "gmm": "a Gaussian mixture",
    "fuzzy": "fuzzy c-means",
    "spectral": "spectral clustering",
}


def _own_centers(model: Any) -> np.ndarray | None:
    """The model's centres, if it has any and they are in the table's own units."""
    is_scaled = model.preparation_ is not None and model.preparation_.rescales
    return None if is_scaled else getattr(model, "cluster_centers_", None)


def as_json(rows: PreparedTable, found: Segments, described: Profile, notes: list[str]) -> dict[str, Any]:
    model, choice, centers = found.model, found.choice, _own_centers(found.model)
    result = {
        "method": name_of(model),
        "k": len(described.clusters),
        "rows": rows.raw.n_rows,
        "columns": list(rows.columns),
        "cost": found.cost,
        "sizes": [cluster.size for cluster in described.clusters],
        "centers": described.means if centers is None else centers,
        "iterations": getattr(model, "n_iter_", None),
        "converged": getattr(model, "converged_", True),
        "clear": found.clear,
        "fitted_rows": found.n_fitted,
        "filled": rows.findings.filled,
        **described.to_dict(),
        "left_out": rows.left_out,
        "notes": notes,
    }
    if choice is not None:
        result["choice"] = {
            "criterion": choice.criterion,
            "scores": {str(k): score for k, score in choice.scores.items()},
            "runners_up": list(choice.runners_up),
            "summary": choice.summary(),
        }
    return result


def read_line(rows: PreparedTable) -> str:
    width = rows.original.n_features
    what = f"vectors of {width:,} values" if width > len(rows.columns) > 0 else counted(width, "column")
    names = f": {some_of(rows.columns)}" if rows.table.named and rows.columns else ""
    return f"{rows.table.name}: {counted(rows.raw.n_rows, 'row')}, using {what}{names}"


def as_lines(rows: PreparedTable, found: Segments, described: Profile, notes: list[str]) -> list[str]:
    model, k = found.model, len(described.clusters)
    shown = described.largest(k if k <= _MOST_LINES else 10)
    fuzziness = f" with m = {model.m_:.3g}" if hasattr(model, "m_") else ""
    is_mixture = name_of(model) == "gmm"
    cost = f"log-likelihood {amount(-found.cost, 5)}" if is_mixture else f"cost {amount(found.cost, 5)}"
    lines = [read_line(rows), *notes, ""]
    lines.append(f"{counted(k, 'cluster')} by {_TITLES[str(name_of(model))]}{fuzziness}, {cost}.")
    if found.choice is not None:
        lines.append(found.choice.summary())
    elif found.clear is False:
        lines.append("There are no clear groups in these rows; take the clusters as a convenient split.")
    table = [["cluster", "rows", "share", "what sets it apart (its typical value vs that of all rows)"]]
    for cluster in (described.clusters[number] for number in shown):
        table.append([str(cluster.number), f"{cluster.size:,}", percent(cluster.share), cluster.description])
    lines += ["", *aligned(table, left=[3])]
    if len(shown) < k:
        rest = np.delete([cluster.size for cluster in described.clusters], shown)
        lines.append(
            f"... and {len(rest):,} more, of {rest.min():,} to {rest.max():,} rows; --json lists them all."
        )
    return [*lines, "", *_center_lines(_own_centers(model), described, shown)]


def _center_lines(centers: np.ndarray | None, described: Profile, shown: np.ndarray) -> list[str]:
    """All the columns if they fit on a line, and else those that tell the clusters apart best."""

    def cell(number: Any, j: Any) -> str:
        # A mean of the original values would follow the typing errors that the fit was kept from.
        return (
            described.shown(described.values[number, j], j)
            if centers is None
            else amount(centers[number, j], 4)
        )

    width = len(described.columns)
    for count in range(min(width, 12), 0, -1):
        places = np.arange(width) if count == width else described.telling_columns(count)
        table = [["cluster", *(shortened(described.columns[j], 30) for j in places)]]
        lines = aligned(table + [[str(number), *(cell(number, j) for j in places)] for number in shown])
        if max(map(len, lines)) <= _LINE_WIDTH:
            break
    title = "Centres" if centers is not None else "Centres, as typical values"
    return [title + f", in the most telling {count} of {width:,} columns" * (count < width) + ":", *lines]
