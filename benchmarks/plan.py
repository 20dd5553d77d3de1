"""Errors of `learn` after more knockouts that `plan` chose, and after as many random ones."""

from __future__ import annotations

import numpy as np

import knockdag as kd
from benchmarks.harness import option_parser, print_table
from knockdag.systems import workload

BUDGETS = (34, 33, 33)
K = 3


class Table:
    """A workload's screen, to which knockouts can be appended."""

    def __init__(self, name: str, seed: int) -> None:
        self.workload, self.rng = workload(name, seed), np.random.default_rng(seed)
        self.values, self.targets = self.workload.screen_rows()

    def knock_out(self, target_sets: list[frozenset]) -> None:
        system, nsamples = self.workload.system, self.workload.nsamples
        rows = [system.sample(nsamples, dict.fromkeys(s, 0.0), seed=self.rng) for s in target_sets]
        self.values = np.vstack([self.values, *rows])
        self.targets = [*self.targets, *(s for s in target_sets for _ in range(nsamples))]

    def learn(self) -> kd.Discovery:
        return kd.learn(self.values, self.targets, progress=False)

    def errors(self) -> int:
        return kd.compare(self.learn(), self.workload.arcs).shd


def planned(name: str, seed: int) -> int:
    table = Table(name, seed)
    for budget in BUDGETS:
        table.knock_out([one.targets for one in kd.plan(table.learn(), k=K, budget=budget)])
    return table.errors()


def at_random(name: str, seed: int, size: int) -> int:
    table = Table(name, seed)
    nnodes = len(table.workload.nodes)
    draws = (table.rng.choice(nnodes, size, replace=False) for _ in range(sum(BUDGETS)))
    table.knock_out([frozenset(draw.tolist()) for draw in draws])
    return table.errors()


def row(name: str, seeds: range) -> list[object]:
    before = np.mean([Table(name, seed).errors() for seed in seeds])
    chance = [np.mean([at_random(name, seed, size) for seed in seeds]) for size in range(1, K + 1)]
    ours = np.mean([planned(name, seed) for seed in seeds])
    return [name, before, *chance, ours, ours / min(chance) if min(chance) else "-"]


def main() -> None:
    options = option_parser(__doc__).parse_args()
    seeds = range(options.seed, options.seed + (1 if options.quick else 20))
    header = ["workload", "before", "random singles", "random pairs", "random triples", "planned"]
    print_table(
        f"Mean SHD over {len(seeds)} graphs after {sum(BUDGETS)} more knockouts",
        [*header, "planned ÷ best random"],
        (row(name, seeds) for name in ("hidden", "noisy")),
    )


if __name__ == "__main__":
    main()
