"""Scratch for more blocks than the budget has room for."""

import sys

from shoal.data.block import Scratch
from shoal.data.budget import Budget, MemoryScratch


class OrderedScratch:
    """Each block's scratch, charged to one budget in the blocks' order.

    Results round differently with scratch and without. If threads raced for the budget, the last bits of a
    model would depend on their timing; so a block keeps what it likes until its turn comes to pay.
    """

    def __init__(self, n_blocks: int, n_bytes: int) -> None:
        self._left = n_bytes
        self._meters = [Budget(sys.maxsize) for _ in range(n_blocks)]
        self._scratch = [MemoryScratch(meter) for meter in self._meters]
        self._paid = [0] * n_blocks

    def __getitem__(self, number: int) -> Scratch:
        return self._scratch[number]

    def settle(self, number: int) -> None:
        """Pay for what a block's scratch now holds, or empty it."""
        self._left += self._paid[number]
        held = sys.maxsize - self._meters[number].left
        if held > self._left:
            self._scratch[number].clear()
            held = 0
        self._left -= held
        self._paid[number] = held

    def shrink(self, n_bytes: int) -> None:
        self._left -= n_bytes
        for number in reversed(range(len(self._paid))):
            self.settle(number)
