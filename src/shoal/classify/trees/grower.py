"""Growing trees and subtrees from binned rows that are in memory."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shoal.classify.trees.sapling import Plan, Sapling, enlarged
from shoal.data.block import Block
from shoal.data.dataset import Dataset
from shoal.data.memory import MemoryDataset
from shoal.data.threads import thread_count
from shoal.kernels.tree_growth import BUD, Workspace, grow
from shoal.kernels.tree_rows import ENTRY, LINK, SparseBins

_MOST_SLOTS = 32
_NODES_AT_ONCE = 1024
#: Below this many rows times candidates, a subtree is not worth sharing between threads.
_WORTH_SHARING = 200_000
#: Below this many, threads spend longer waiting for the GIL than they save.
_WORTH_THREADS = 500


@dataclass(frozen=True, eq=False)
class Job:
    """A node whose whole subtree is to be grown."""

    tree: int
    node: int
    depth: int
    key: int
    #: None for a root, whose entries are drawn when its turn comes.
    entries: np.ndarray | None = None


class Grower:
    """A block of binned rows from `data`, and working space that threads borrow."""

    def __init__(self, data: Dataset, plan: Plan, block: Block) -> None:
        self.plan, self.block, self.n_jobs, self.stopped = plan, block, data.n_jobs, False
        if len(block) * plan.rules.n_candidates < _WORTH_THREADS:
            self.n_jobs = 1
        self._idle: list[tuple[Workspace, Any, np.ndarray]] = []
        rows: Any = block.rows
        self._dense = None if rows.sparse else rows.values
        if rows.sparse:
            columns = rows.to_scipy().tocsc()
            by_column = columns.indptr.astype(np.int64), columns.indices.astype(np.uint32), columns.data
            by_row = rows.offsets, rows.indices, rows.values
            self._sparse = *by_row, *by_column, plan.binning.zero_bins(data.schema.dtype)

    def finish(self, jobs: list[Job], saplings: list[Sapling]) -> None:
        """Grow each job's subtree into its tree.

        A job that would leave threads idle grows one level, and its children become jobs.
        """
        plan, threads = self.plan, thread_count(self.n_jobs)
        largest = max(sum(map(self._size, jobs)) / (2 * threads), _WORTH_SHARING / plan.rules.n_candidates)

        def work(_: Any, job: Job) -> tuple[Sapling, list[Job]]:
            return self._grow(job, threads > 1 and plan.max_leaves is None and self._size(job) > largest)

        waiting: list[Job] = []
        with MemoryDataset.of(self.block, self.n_jobs) as pool:
            try:
                while jobs or waiting:
                    # Large jobs are divided first, so that the rest can be shared out in one go.
                    if not jobs:
                        jobs, waiting = sorted(waiting, key=self._size, reverse=True), []
                    done, jobs = zip(jobs, pool.each(work, jobs), strict=True), []
                    for job, (branch, children) in done:
                        shift = saplings[job.tree].graft(branch, job.node)
                        for child in children:
                            queue = jobs if self._size(child) > largest else waiting
                            queue.append(replace(child, node=child.node + shift))
            except BaseException:
                self.stopped = True
                raise

    def _size(self, job: Job) -> int:
        return self.plan.bagging.n_rows if job.entries is None else len(job.entries)

    def _grow(self, job: Job, one_level: bool) -> tuple[Sapling, list[Job]]:
        """The job's subtree, and the jobs that it leaves."""
        plan = self.plan
        entries = plan.bagging.entries(self.block, job.tree) if job.entries is None else job.entries
        branch = Sapling(plan, min(len(entries), _NODES_AT_ONCE))
        buds = np.array([(0, job.depth, job.key, 0, len(entries))], BUD)
        try:
            space = self._idle.pop()
        except IndexError:
            space = self._new_space()
        if len(space[2]) < len(entries):
            space = *space[:2], np.empty(len(entries) + len(entries) // 50, ENTRY)
        if plan.max_leaves is None:
            buds = self._settle(
                branch, entries, buds, job.depth if one_level else plan.rules.max_depth, space
            )
        while plan.max_leaves is not None and len(buds):
            depth = int(buds["depth"][0])
            buds["depth"][~branch.may_grow(buds["node"])] = plan.rules.max_depth
            buds = self._settle(branch, entries, buds, depth, space)
            buds["depth"] = depth + 1
        self._idle.append(space)
        left = [
            Job(job.tree, node, depth, key, entries[first:stop])
            for node, depth, key, first, stop in buds.tolist()
        ]
        return branch, left

    def _settle(
        self, branch: Sapling, entries: np.ndarray, buds: np.ndarray, last_depth: int, space: Any
    ) -> np.ndarray:
        """Settle the buds and their descendants down to `last_depth`. Returns the buds below that."""
        plan, (work, sparse, spare) = self.plan, space
        height, paused, n_paused = len(buds), np.empty(2 * len(buds) + 2, BUD), 0
        while height:
            if self.stopped:
                raise RuntimeError("the fit was stopped")
            branch.make_room(min(len(entries), _NODES_AT_ONCE) or 1)
            buds = enlarged(buds, height + 64)
            rows = self._dense, sparse, entries, spare, plan.binning.bins
            tree = branch.arrays, branch.used
            height, n_paused = grow(
                *rows, plan.rules, work, *tree, buds, height, last_depth, paused, n_paused
            )
        return paused[:n_paused]

    def _new_space(self) -> tuple[Workspace, Any, np.ndarray]:
        plan, rows = self.plan, self.block.rows
        n_features, n_slots = plan.n_features, 1 if rows.sparse else min(plan.rules.n_candidates, _MOST_SLOTS)
        histograms = plan.new_histograms(n_slots, counted=rows.sparse or plan.rules.min_leaf_rows > 1)
        features = np.arange(n_features, dtype=np.uint32)
        classes = np.zeros(plan.n_classes), np.zeros(plan.n_classes, np.int64)
        work = Workspace(plan.new_search(), histograms, features, features.copy(), *classes)
        sparse = None
        if rows.sparse:
            links = np.empty(min(max(rows.values.size // 4, 1 << 16), 2**31 - 1), LINK)
            chains = np.zeros(n_features + 64, np.uint8), np.empty(n_features, np.int32)
            sparse = SparseBins(*self._sparse, np.zeros(len(rows), np.uint32), links, *chains)
        return work, sparse, np.empty(0, ENTRY)
