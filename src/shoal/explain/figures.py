"""Drawing on Matplotlib axes. `shoal.plot` and the report decide what to draw."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager, patheffects, rcParams
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_hex, to_rgb
from matplotlib.ticker import FuncFormatter, MaxNLocator

from shoal.explain.choose import Comparison
from shoal.explain.profiles import Profile
from shoal.explain.scene import Scene
from shoal.explain.wording import amount, narrowed, percent, tally

#: Okabe and Ito's eight colours, and eight more that lie as far apart for each kind of colour blindness.
PALETTE = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#404040", "#F0E442"),
    *("#772200", "#AACC77", "#661166", "#9988FF", "#223399", "#DDAAAA", "#AA5533", "#775577"),
)
#: Clusters that share a colour differ in shape.
_MARKERS = "os^DvPX<>"
#: Blue against orange, which every common kind of colour blindness keeps apart.
SHADES = LinearSegmentedColormap.from_list("shoal", ["#4C94CC", "#B9D6EC", "#FFFFFF", "#FAD5A5", "#EE9636"])
INK, MUTED, RULE = "#1F2933", "#5F6B7A", "#D5DAE1"

MOST_CLUSTERS, MOST_COLUMNS = 40, 24
_MOST_NUMBERED = 64
_EAST_ASIAN_FONTS = (
    "Noto Sans CJK",
    "Noto Sans SC",
    "PingFang",
    "Hiragino Sans",
    "Microsoft YaHei",
    "WenQuanYi",
)


def color(cluster: int) -> str:
    return PALETTE[cluster % len(PALETTE)]


def ink_on(background: str) -> str:
    return "#000000" if np.dot(np.power(to_rgb(background), 2.2), [0.21, 0.72, 0.07]) > 0.18 else "#FFFFFF"


def shade(contrast: float) -> str:
    """The colour of a value from -1 to 1."""
    return to_hex(SHADES(float(np.nan_to_num(contrast)) / 2 + 0.5))


@cache
def _fallback_fonts() -> list[str]:
    return sorted(
        {font.name for font in font_manager.fontManager.ttflist if font.name.startswith(_EAST_ASIAN_FONTS)}
    )[:1]


def _as_typed() -> dict[str, Any]:
    """Options for a user's own words: dollar signs are no formula, and Chinese gets a font that has it."""
    return {"parse_math": False, "usetex": False, "family": [*rcParams["font.family"], *_fallback_fonts()]}


def _tidy(ax: Axes, x: str = "", y: str = "", spines: Sequence[str] = ("left", "bottom")) -> Axes:
    for side, spine in ax.spines.items():
        spine.set(visible=side in spines, color=RULE)
    ax.tick_params(color=RULE)
    ax.set_xlabel(x, **_as_typed())
    ax.set_ylabel(y, **_as_typed())
    return ax


def _plain_numbers() -> FuncFormatter:
    return FuncFormatter(lambda value, _: amount(round(value, 12), digits=10))


def _points(ax: Axes) -> np.ndarray:
    """The width and height of the axes."""
    return np.array([ax.bbox.width, ax.bbox.height]) * 72 / ax.figure.dpi


def _font_for(room: float) -> float:
    return min(room, rcParams["font.size"])


def sizes(ax: Axes, counts: np.ndarray) -> Axes:
    shown = np.sort(np.argsort(-counts, kind="stable")[:MOST_CLUSTERS])
    font = _font_for(0.9 * _points(ax)[1] / len(shown))
    bars = ax.barh([str(j) for j in shown], counts[shown], color=[color(j) for j in shown], height=0.7)
    texts = [f"{tally(counts[j])} ({percent(counts[j] / counts.sum())})" for j in shown]
    ax.bar_label(bars, texts, padding=4, size=font)
    ax.set(xlim=(0, 1.3 * counts.max()), ylim=(len(shown) - 0.4, -0.6), xticks=[])
    ax.tick_params(labelsize=font)
    return _tidy(ax, "rows", _clusters_label(len(shown), len(counts)), spines=["left"])


def _clusters_label(n_shown: int, k: int) -> str:
    return "cluster" if n_shown == k else f"cluster (the {n_shown} largest of {k:,})"


def heat_map(ax: Axes, found: Profile) -> Axes:
    clusters, columns = found.largest(MOST_CLUSTERS), found.telling_columns(MOST_COLUMNS)
    contrasts = np.c_[found.contrasts[np.ix_(clusters, columns)].T, np.zeros(len(columns))]
    image = ax.imshow(contrasts, cmap=SHADES, vmin=-1, vmax=1, aspect="auto")
    wide, high = _points(ax) * [0.75, 0.9] / contrasts.shape[::-1]  # The names and the key take the rest.
    texts = [
        [found.shown(value, j) for value in (*found.values[clusters, j], found.overall[j])] for j in columns
    ]
    font = 0.85 * _font_for(min(high, 1.8 * wide / np.strings.str_len(texts).max()))
    for (y, x), text in np.ndenumerate(texts if font >= 5 else []):
        ax.text(x, y, text, ha="center", va="center", color=INK, size=font)
    ax.set_xticks(range(len(clusters) + 1), [*map(str, clusters), "all"], size=_font_for(wide / 1.4))
    names = [narrowed(found.columns[j], 28) for j in columns]
    ax.set_yticks(range(len(columns)), names, size=_font_for(high), **_as_typed())
    ax.tick_params(length=0)
    key = ax.figure.colorbar(image, ax=ax, shrink=0.6, aspect=25)
    key.set_ticks([-1, 0, 1], labels=["lower", "like the rest", "higher"])
    key.ax.spines["outline"].set_visible(False)
    return _tidy(ax, _clusters_label(len(clusters), len(found.clusters)), spines=[])


def scatter(ax: Axes, scene: Scene, small: bool = False) -> Axes:
    labels = scene.labels
    area = (0.5 if small else 1) * float(np.clip(900 / max(len(labels), 1) ** 0.55, 9, 50))
    shapes = labels // len(PALETTE) % len(_MARKERS)
    for shape in np.unique(shapes):
        x, y = scene.places[shapes == shape].T
        colors = np.take(PALETTE, labels[shapes == shape], mode="wrap")
        ax.scatter(x, y, area, colors, marker=_MARKERS[shape], alpha=0.75, linewidths=0, rasterized=True)
    if len(labels):
        _number_clusters(ax, scene, small)
    if scene.in_units:
        ax.xaxis.set_major_formatter(_plain_numbers())
        ax.yaxis.set_major_formatter(_plain_numbers())
        ax.locator_params(nbins=6)
    else:
        ax.set_aspect("equal" if scene.places.any() else "auto", adjustable="datalim")
        ax.set_xticks([])
    if not (scene.in_units and scene.axis_names[1]):
        ax.set_yticks([])
    return _tidy(ax, *scene.axis_names)


def _number_clusters(ax: Axes, scene: Scene, small: bool) -> None:
    """Put each number on the free dot nearest to its cluster's middle, or above a cluster it would hide."""
    present, counts = np.unique(scene.labels, return_counts=True)
    small = small or len(present) > 20
    badge = 15 if small else 20
    scale = _points(ax) / np.maximum(np.ptp(scene.places, axis=0), 1e-100)
    on_page = (scene.places - scene.places.min(axis=0)) * (scale if scene.in_units else scale.min())
    taken = np.empty((0, 2))
    for cluster in present[np.argsort(-counts, kind="stable")[:_MOST_NUMBERED]]:
        own = np.flatnonzero(scene.labels == cluster)
        away = np.linalg.norm(on_page[own] - np.median(on_page[own], axis=0), axis=1)
        lift = 0.9 * badge * (np.quantile(away, 0.75) < badge / 2)
        spots = on_page[own] + [0, lift]
        room = np.linalg.norm(spots[:, None] - taken, axis=2).min(axis=1, initial=badge)
        best = np.lexsort((away, -room))[0]
        taken = np.vstack([taken, spots[best]])
        x, y = scene.places[own[best]]
        _number(ax, cluster, x, y, small, lift)
        if lift:
            ax.margins(0.1)


def _number(ax: Axes, cluster: int, x: float, y: float, small: bool, lift: float = 0) -> None:
    shadow = patheffects.withSimplePatchShadow((0, -0.8), shadow_rgbFace=INK, alpha=0.5)
    badge = {"boxstyle": "circle,pad=0.28", "fc": color(cluster), "ec": "white", "lw": 1.4}
    ax.annotate(
        str(cluster),
        (x, y),
        (0, lift),
        textcoords="offset points",
        ha="center",
        va="center_baseline",
        weight="bold",
        size=7 if small else 10,
        color=ink_on(color(cluster)),
        bbox=badge | {"path_effects": [shadow]},
    )


def k_curve(ax: Axes, comparison: Comparison, used: int | None = None) -> Axes:
    ks, scores = list(comparison.scores), comparison.scores
    ax.plot(ks, list(scores.values()), "o-", color=PALETTE[0], markersize=4, label="these rows")
    if comparison.by_chance:
        chance = comparison.by_chance
        ax.plot(list(chance), list(chance.values()), "--", color=MUTED, label="similar rows with no groups")
    best = comparison.best_k
    ax.plot(best, scores[best], "o", color=PALETTE[1], markersize=11, label=f"best: {best}")
    if used in scores and used != best:
        ax.plot(used, scores[used], "s", color=INK, fillstyle="none", markersize=11, label=f"used: {used}")
    if "silhouette" in comparison.criterion:
        ax.set_ylim(
            min(0, *scores.values()), 1.12 * max(0.05, *scores.values(), *comparison.by_chance.values())
        )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(_plain_numbers())
    across = 4 if _points(ax)[0] > 450 else 2
    ax.legend(frameon=False, ncols=across, loc="lower left", bbox_to_anchor=(0, 1), borderpad=0)
    better = "higher" if comparison.higher_is_better else "lower"
    return _tidy(ax, "number of clusters", f"{comparison.criterion} ({better} is better)")


def convergence(
    ax: Axes, runs: list[list[float]], objective: str = "objective", kept: float | None = None
) -> Axes:
    if kept is not None:
        ax.axhline(kept, color=PALETTE[1], linestyle="--", zorder=3, label="the clusters on this page")
        ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), borderpad=0)
    for run in runs:
        marker = "o" if len(run) <= 40 else None
        ax.plot(
            range(1, len(run) + 1),
            run,
            marker=marker,
            markersize=4,
            color=PALETTE[0],
            alpha=0.9 / len(runs) ** 0.4,
        )
    low, high = ax.get_ylim()
    if high - low < (least := abs(high) / 500):  # Rounding must not look like progress, or like a setback.
        ax.set_ylim((low + high - least) / 2, (low + high + least) / 2)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(_plain_numbers())
    return _tidy(ax, "iteration", objective)


def dendrogram(ax: Axes, linkage: np.ndarray) -> Axes:
    from scipy.cluster import hierarchy

    k = len(linkage) + 1
    n_leaves = max(int(_points(ax)[0] / 15), 2)
    tree = hierarchy.dendrogram(linkage, p=n_leaves, truncate_mode="lastp", no_plot=True)
    for x, y in zip(tree["icoord"], tree["dcoord"], strict=True):
        ax.plot(x, y, color=MUTED, linewidth=1.4)
    for place, leaf in enumerate(tree["leaves"]):
        if leaf < k:
            _number(ax, leaf, 5 + 10 * place, 0, small=k > 0.6 * n_leaves)
        else:
            ax.text(5 + 10 * place, 0, tree["ivl"][place], ha="center", va="top", size=7, color=MUTED)
    top = linkage[:, 2].max() or 1
    ax.set(xlim=(0, 10 * len(tree["leaves"])), ylim=(-0.08 * top, 1.05 * top), xticks=[], yticks=[])
    label = "cluster" + ", or in brackets a count of clusters" * (k > n_leaves)
    return _tidy(ax, label, "spread before the split →", spines=[])
