"""Growing trees on any engine: by passes while a node's rows are too many, and in memory from there."""

import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from shoal.classify.trees.grower import Grower, Job
from shoal.classify.trees.model import Tree, Trees
from shoal.classify.trees.passes import GatherBins, GatherNodes, OpenNodes, TallyNodes
from shoal.classify.trees.sapling import Plan, Sapling
from shoal.data.block import Block
from shoal.data.dataset import Dataset
from shoal.data.threads import thread_count
from shoal.kernels.tree_rows import ENTRY
from shoal.kernels.tree_splits import begin_node, child_keys, draw_candidates, search_slot, settle_node

#: Every block returns a pass's histograms, and several blocks' are alive at once.
_HISTOGRAM_SHARE, _MOST_HISTOGRAM_BYTES = 1 / 16, 32 << 20
_ROWS_SHARE = 1 / 2
_MOST_GATHERED = 2**31 - 1


def grow_trees(data: Dataset, plan: Plan) -> Iterator[Tree]:
    """One pass if the binned rows fit in memory, and the first tree then comes before the others are begun.

    The trees are the same if the rows do not fit.
    """
    data.require_memory(
        plan.span * plan.stride * 8 * (2 + thread_count(data.n_jobs)),
        f"the histograms of {plan.binning.width - 1:,} bins and {plan.n_classes:,} classes",
        "lower max_bins",
    )
    saplings = [Sapling(plan) for _ in range(plan.n_trees)]
    roots = [Job(tree, 0, 0, plan.bagging.root_key(tree)) for tree in range(plan.n_trees)]
    if data.n_rows <= _rows_that_fit(data, plan, entries_per_row=2 * thread_count(data.n_jobs)):
        grower = Grower(data, plan, Block.join(data.run(GatherBins(plan.binning)).items))
        grower.finish(roots[:1], saplings)
        yield saplings[0].finish()
        grower.finish(roots[1:], saplings)
        del grower
    else:
        _InPasses(data, plan, saplings).grow([_Bud(job, plan.bagging.n_rows) for job in roots])
        yield saplings[0].finish()
    saplings.reverse()
    while len(saplings) > 1:
        yield saplings.pop(-2).finish()


def _rows_that_fit(data: Dataset, plan: Plan, entries_per_row: int) -> int:
    # Gathered rows are there twice while their blocks are joined, and sparse ones also by column.
    row_bytes = (plan.binning.row_bytes + 12) * (2 + data.schema.sparse) + entries_per_row * ENTRY.itemsize
    return min(int(data.memory * _ROWS_SHARE / row_bytes), _MOST_GATHERED)


@dataclass(eq=False)
class _Bud:
    """A node that is not settled, and how far its search has come."""

    job: Job
    n_rows: int
    #: How many candidates it has drawn, and those whose histograms it has not seen yet.
    drawn: int = 0
    untried: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint32))
    #: The search's state, its chosen bins and the left child's totals, for the best split so far.
    best: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
    #: Its class weights and its count of rows; unknown for a root until its first pass.
    totals: np.ndarray | None = None


class _InPasses:
    def __init__(self, data: Dataset, plan: Plan, saplings: list[Sapling]) -> None:
        self.data, self.plan, self.saplings = data, plan, saplings
        self.key, self.search = secrets.token_hex(8), plan.new_search()
        self.histograms = plan.new_histograms(1, counted=True)
        self.zero_bins = plan.binning.zero_bins(data.schema.dtype) if data.schema.sparse else None
        self.widths, self.cell_bytes = np.diff(plan.binning.bins.starts) + 1, (plan.n_classes + 1) * 8
        histogram_bytes = min(data.memory * _HISTOGRAM_SHARE, _MOST_HISTOGRAM_BYTES)
        self.most_cells = max(int(histogram_bytes / self.cell_bytes), plan.binning.width)
        self.most_rows = _rows_that_fit(data, plan, entries_per_row=5)

    def grow(self, buds: list[_Bud]) -> None:
        """Each pass serves as many nodes as fit, from any trees."""
        small: list[_Bud] = []
        while buds := self._still_wanted(buds):
            small += [bud for bud in buds if self._is_small(bud)]
            large = [bud for bud in buds if not self._is_small(bud)]
            batch, buds = _fill(large, lambda bud: self.widths[self._candidates(bud)].sum(), self.most_cells)
            buds += self._split(batch) if batch else []
        while small := self._still_wanted(small):
            batch, small = _fill(small, lambda bud: bud.n_rows, self.most_rows)
            self._gather_and_finish(batch)

    def _is_small(self, bud: _Bud) -> bool:
        """Whether the node's rows fit, and take less than all the histograms below it would."""
        nodes_below = 2.0 ** min(self.plan.rules.max_depth - bud.job.depth, 64) - 1
        cells = nodes_below * self.plan.rules.n_candidates * self.plan.binning.mean_width
        row_bytes = bud.n_rows * (self.plan.binning.row_bytes + ENTRY.itemsize)
        return bud.n_rows <= self.most_rows and row_bytes <= cells * self.cell_bytes

    def _candidates(self, bud: _Bud) -> np.ndarray:
        """The node's candidates for the next pass, in order of index. It draws more if it has none."""
        if not len(bud.untried):
            features = np.arange(self.plan.n_features, dtype=np.uint32)
            ranks, first, drawn = features.copy(), bud.drawn, 0
            while drawn <= first:
                drawn = draw_candidates(bud.job.key, self.plan.rules, drawn, features, ranks)
            bud.drawn, bud.untried = drawn, features[first:drawn].copy()
        return np.sort(bud.untried[self.widths[bud.untried].cumsum() <= self.most_cells])

    def _split(self, buds: list[_Bud]) -> list[_Bud]:
        """One pass for the nodes' histograms. Returns their children, and those that need to look further."""
        candidates = list(map(self._candidates, buds))
        starts, slots = np.cumsum([0, *map(len, candidates)]), np.concatenate(candidates)
        bases = np.append(0, self.widths[slots].cumsum())
        tallies = self.data.run(TallyNodes(self._open_nodes(buds), starts, slots, bases))
        later = []
        for bud, features, start, totals in zip(buds, candidates, starts, tallies.totals, strict=False):
            bud.totals = totals
            if self._begin(bud):
                self._search(
                    bud, features, tallies.histograms[bases[start] : bases[start + len(features)]], totals
                )
                if len(bud.untried) or (bud.best is None and bud.drawn < self.plan.n_features):
                    later.append(bud)
                    continue
            later += self._settle(bud)
        return later

    def _begin(self, bud: _Bud) -> bool:
        assert bud.totals is not None
        return begin_node(bud.totals[:-1], int(bud.totals[-1]), bud.job.depth, self.plan.rules, self.search)

    def _search(self, bud: _Bud, features: np.ndarray, histograms: np.ndarray, totals: np.ndarray) -> None:
        """Try the candidates in the order of their drawing, just as the grower in memory does."""
        search, loaded, widths = self.search, self.histograms, self.widths[features]
        bases = widths.cumsum() - widths
        if self.zero_bins is not None:
            histograms[bases + self.zero_bins[features]] += totals - np.add.reduceat(histograms, bases)
        if bud.best is not None:
            search.state[:], search.chosen[:], _ = bud.best
        state, classes = search.state[0], np.flatnonzero(totals[:-1])
        cells = loaded.weights[: loaded.span * state["stride"]].reshape(loaded.span, -1)
        slots = np.searchsorted(features, bud.untried[: len(features)])
        bud.untried = bud.untried[len(features) :]
        for slot in slots[np.add.reduceat(histograms[:, -1] > 0, bases)[slots] > 1]:
            feature, width = int(features[slot]), int(widths[slot])
            histogram = histograms[bases[slot] :][:width]
            cells[:width, : len(classes)] = histogram[:, classes]
            loaded.counts[:width], loaded.seen[:width] = histogram[:, -1], histogram[:, -1] > 0
            search_slot(loaded, 0, feature, (0, width - 1), self.plan.binning.bins, self.plan.rules, search)
            if state["feature"] == feature:
                left = histogram[search.chosen[: state["cut"]]].sum(axis=0)
                bud.best = search.state.copy(), search.chosen.copy(), left

    def _settle(self, bud: _Bud) -> list[_Bud]:
        """Write the node that the search is on. Returns those of its children that may be split."""
        job, sapling = bud.job, self.saplings[bud.job.tree]
        sapling.make_room(1)
        if not settle_node(
            sapling.arrays, sapling.used, job.node, self.plan.binning.bins, self.plan.rules, self.search
        ):
            return []
        assert bud.best is not None and bud.totals is not None
        left, children = int(sapling.arrays.nodes["left"][job.node]), []
        sides = zip(child_keys(job.key), (bud.best[2], bud.totals - bud.best[2]), strict=True)
        for node, (key, totals) in enumerate(sides, start=left):
            child = _Bud(Job(job.tree, node, job.depth + 1, key), int(totals[-1]), totals=totals)
            children += [child] if self._begin(child) else self._settle(child)
        return children

    def _still_wanted(self, buds: list[_Bud]) -> list[_Bud]:
        """Make leaves of the nodes that the limit on leaves has ruled out."""
        if self.plan.max_leaves is None:
            return buds
        trees = {bud.job.tree: self.saplings[bud.job.tree] for bud in buds}
        wanted = {tree: sapling.may_grow(np.arange(sapling.used[0])) for tree, sapling in trees.items()}
        for bud in buds:
            if not wanted[bud.job.tree][bud.job.node]:
                self._begin(bud)
                self._settle(bud)
        return [bud for bud in buds if wanted[bud.job.tree][bud.job.node]]

    def _gather_and_finish(self, buds: list[_Bud]) -> None:
        parts, entry_lists, place_lists = zip(
            *self.data.run(GatherNodes(self._open_nodes(buds))).items, strict=True
        )
        for some, first in zip(entry_lists, np.cumsum([0, *map(len, parts)]).tolist(), strict=False):
            some["row"] += first
        block, places = Block(parts[0].join(parts)), np.concatenate(place_lists)
        entries = np.concatenate(entry_lists, dtype=ENTRY)[np.argsort(places, kind="stable")]
        by_node = np.split(entries, np.cumsum(np.bincount(places, minlength=len(buds)))[:-1])
        del parts, entry_lists, place_lists, places
        jobs = [replace(bud.job, entries=own) for bud, own in zip(buds, by_node, strict=True) if len(own)]
        if jobs:
            Grower(self.data, self.plan, block).finish(jobs, self.saplings)

    def _open_nodes(self, buds: list[_Bud]) -> OpenNodes:
        trees = {tree: Trees.of([self.saplings[tree].tree()]) for tree in {bud.job.tree for bud in buds}}
        places = {tree: np.full(len(trees[tree].nodes), -1, np.int32) for tree in trees}
        for place, bud in enumerate(buds):
            places[bud.job.tree][bud.job.node] = place
        involved = tuple((tree, trees[tree], places[tree]) for tree in sorted(trees))
        return OpenNodes(self.plan.binning, self.plan.bagging, self.key, involved)


def _fill(buds: list[_Bud], cost: Callable[[_Bud], int], room: int) -> tuple[list[_Bud], list[_Bud]]:
    """The first nodes that fit in `room` together, and the others."""
    for count, bud in enumerate(buds):
        room -= cost(bud)
        if room < 0 < count:
            return buds[:count], buds[count:]
    return buds, []
