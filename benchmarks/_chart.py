"""The README's chart, drawn from the published tables."""

import re

#: A bar's label, its table, and how its row begins.
HEADLINES = [
    ("k-means, 20 iterations (mean of five)", "kmeans-float32", "geometric mean"),
    ("k-means, default fit (beside scikit-learn)", "kmeans-default", "geometric mean"),
    ("Bisecting k-means", "bisecting", "patches"),
    ("Gaussian mixture", "mixture", "full"),
    ("Fuzzy c-means", "fuzzy", "m = 2"),
    ("Spectral clustering", "spectral", "two moons, 100,000"),
    ("Logistic regression", "linear", "LogisticRegression"),
    ("Linear SVM", "linear", "LinearSVC"),
    ("Gaussian naive Bayes", "linear", "GaussianNB"),
    ("Decision tree", "trees", "tree, depth 12: fit"),
    ("Random forest", "trees", "20 trees, depth 12: fit"),
    ("The command, CSV to labelled CSV", "command-csv", "1,000,000"),
    ("k-means on Spark, 20 iterations", "spark-kmeans", "20 iterations"),
    ("Power iteration on Spark", "power-iteration-spark", "shoal on Spark"),
]


def speed_up(page, table, job):
    section = re.search(f"<!-- {table} -->(.*)<!-- /{table} -->", page, re.DOTALL)[1]
    row = next(line for line in section.splitlines() if line.startswith(f"| {job}"))
    return float(re.findall(r"\*\*([\d.]+)×\*\*", row)[0])


def draw_chart(docs):
    from matplotlib.figure import Figure

    page = (docs / "benchmarks.md").read_text(encoding="utf-8")
    bars = {label: speed_up(page, table, job) for label, table, job in HEADLINES}
    figure = Figure(figsize=(8, 0.3 * len(bars) + 0.9), dpi=130, layout="constrained")
    axes = figure.subplots()
    drawn = axes.barh(
        list(bars), [ratio - 1 for ratio in bars.values()], left=1, height=0.68, color="#0072B2"
    )
    axes.bar_label(
        drawn, [f"{ratio:.1f}×" if ratio < 10 else f"{ratio:.0f}×" for ratio in bars.values()], padding=4
    )
    axes.set(xscale="log", xlim=(1, 1.5 * max(bars.values())), ylim=(len(bars) - 0.4, -0.6))
    axes.set_xticks(
        ticks := [tick for tick in (1, 2, 5, 10, 20, 50, 100) if tick < 1.5 * max(bars.values())],
        [f"{tick}×" for tick in ticks],
    )
    axes.set_xlabel("Times as fast as the fastest peer, on two cores (log scale)")
    axes.tick_params(which="both", length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.grid(axis="x", color="0.9")
    axes.set_axisbelow(True)
    figure.savefig(docs / "speed.png")
