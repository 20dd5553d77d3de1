"""Pools that cover every node and keep the nodes' effects apart.

Two nodes are confused in as far as they share pools. So each node gets the same number of pools,
give or take one, and nodes change places until few pairs meet twice: the interchange algorithm for
an incomplete block design.
"""

from __future__ import annotations

import itertools
from collections import Counter

import numpy as np

_MOST_SWEEPS = 30
_PARTNERS = 12  # Tried for each badly placed node in a sweep.
_MOST_WORK = 5_000_000  # Comparisons of two nodes' pools; then the design is taken as it is.


def design_pools(nnodes: int, npools: int, size: int) -> list[list[int]]:
    """`npools` sets of `size` nodes each, out of 0 to `nnodes` - 1."""
    pools = _dealt(nnodes, npools, size)
    homes: list[set[int]] = [set() for _ in range(nnodes)]
    for number, pool in enumerate(pools):
        for node in pool:
            homes[node].add(number)

    def confusion(node: int) -> int:
        """How often the node meets another again, plus the others that are always beside it."""
        met = Counter(itertools.chain.from_iterable(pools[home] for home in homes[node]))
        del met[node]
        twins = sum(homes[other] == homes[node] for other in met)
        return sum(times * (times - 1) // 2 for times in met.values()) + twins

    def exchange(node: int, home: int, other: int, other_home: int) -> None:
        for moving, leaves, joins in ((node, home, other_home), (other, other_home, home)):
            pools[leaves][pools[leaves].index(moving)] = node + other - moving
            homes[moving] ^= {leaves, joins}

    rng, work = np.random.default_rng(0), 0
    # With one pool for each node, every design is as good as any other.
    for _ in range(_MOST_SWEEPS if npools * size > nnodes else 0):
        for home, seat in itertools.product(range(npools), range(size)):
            node = pools[home][seat]
            work += len(homes[node]) * size
            if work > _MOST_WORK or not (own := confusion(node)):
                continue
            partners = rng.integers([npools, size], size=(_PARTNERS, 2)).tolist()
            for other_home, other_seat in partners:
                other = pools[other_home][other_seat]
                if home in homes[other] or other_home in homes[node]:
                    continue
                work += 3 * len(homes[node]) * size
                before = own + confusion(other)
                exchange(node, home, other, other_home)
                # An equal design is accepted too, as a way out of a local minimum.
                if confusion(node) + confusion(other) <= before:
                    break
                exchange(node, other_home, other, home)
    return [list(pool) for pool in sorted({tuple(sorted(pool)) for pool in pools})]


def _dealt(nnodes: int, npools: int, size: int) -> list[list[int]]:
    """Pools filled from one order of the nodes after another."""
    rng = np.random.default_rng(0)
    # The first order parts neighbours in the list, which are often members of one gene family.
    stride = -(-nnodes // size)
    seats = np.argsort(np.arange(nnodes) % stride, kind="stable").tolist()
    while len(seats) < npools * size:
        seated = seats[len(seats) - len(seats) % size :]  # In the pool that is half full.
        order = rng.permutation(nnodes)
        seats += order[np.argsort(np.isin(order, seated), kind="stable")].tolist()
    return [seats[start : start + size] for start in range(0, npools * size, size)]
