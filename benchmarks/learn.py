"""The accuracy, honesty and calibration of `learn` beside its peers, and each term's worth."""

from __future__ import annotations

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks import learn_ablation, learn_cellbox, learn_papalexi, learn_public
from benchmarks.harness import duration, figure, option_parser, print_table, timed
from benchmarks.learn_families import SIMULATED, STORED, cases
from benchmarks.learn_peers import LEARNERS, Peer, Runner
from benchmarks.learn_promises import broken_promises
from benchmarks.learn_scores import LIMITS, Score, plot_reliability
from benchmarks.screens_mixed import FAULTS, Recipe, mixed
from knockdag.systems.workloads import WORKLOADS

PARTS = ["families", "promises", "ablation", "papalexi", "cellbox", "graphs"]


def _peer_cell(peer: Peer) -> str:
    if not peer.settings:
        return peer.failure
    errors = peer.best.errors
    return f"{figure(errors.shd)} ({errors.precision:.2f} / {errors.recall:.2f})"


def _own_cells(score: Score) -> list[object]:
    errors = score.errors
    shares = (
        f"**{share:.1%}**" if name in score.broken_limits else f"{share:.1%}"
        for name, share in score.shares.items()
    )
    accuracy = f"{errors.precision:.2f} / {errors.recall:.2f}"
    return [errors.shd, accuracy, *shares, f"{score.other_pairs_absent:.0%}"]


def family_rows(
    options: argparse.Namespace, run: Runner, scores: dict[str, Score]
) -> Iterator[list]:
    """A row for each family. The score of `learn`, where it runs, also goes to `scores`."""
    SIMULATED["paper"](0).learning()()  # So that imports are not timed.
    for family in options.families or [*SIMULATED, *STORED]:
        peers, seconds, ngraphs = [Peer(name, run) for name in options.peers], 0.0, 0
        for case in cases(family, options.seeds, options.data):
            ngraphs += 1
            if "learn" in options.learners:
                spent, found = timed(case.learning(), repeats=1, clock=time.process_time)
                seconds += spent
                scores.setdefault(family, Score()).add(found, case)
            for peer in peers:
                peer.add(case)
        if ngraphs:
            own = [*_own_cells(scores[family]), duration(seconds / ngraphs)] if seconds else []
            yield [family, ngraphs, *own, *map(_peer_cell, peers)]


def mixed_rows(seeds: range) -> Iterator[list]:
    """All the screens, and then those with each reading, each design and each fault."""
    scores: dict[str, Score] = defaultdict(Score)
    for seed in seeds:
        recipe = Recipe.drawn(seed)
        case = recipe(seed)
        found = case.learning()()
        design = f"{recipe.rows} rows a target", f"{recipe.targeted:.0%} targeted"
        for name in ("anything", recipe.reading, *design, *recipe.faults):
            scores[name].add(found, case)
    for name in sorted(scores, key=lambda name: (name != "anything", name in FAULTS, name)):
        yield [name, scores[name].errors.ngraphs, *_own_cells(scores[name])]


def _group(family: str) -> str:
    if family in WORKLOADS:
        return "Linear workloads"
    if family in STORED:
        return "Others' simulators"
    if family == "mixed":
        return "Mixed screens"
    return "Cells and bulk" if family.startswith(("cells", "bulk")) else "Faults, loops and hubs"


def ablation_rows(options: argparse.Namespace) -> Iterator[list]:
    for family in options.families or learn_ablation.FAMILIES:
        if drawn := list(cases(family, options.seeds[:2], options.data)):
            scores = learn_ablation.scores_without(drawn).values()
            yield [family, *(figure(s.errors.shd) + " !" * bool(s.broken_limits) for s in scores)]


def _options() -> argparse.Namespace:
    parser = option_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--families", nargs="+", choices=[*SIMULATED, *STORED])
    usual = ["learn", "z-scores", "rank tests", "GIES"]
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=usual)
    parser.add_argument("--graphs", type=int, default=3, help="a fifth of it in costly families")
    parser.add_argument("--limit", type=int, default=10, help="processor seconds for a peer's run")
    parser.add_argument("--data", type=Path, help="the folder of public data")
    parser.add_argument("--plot", type=Path, default="reliability.png", help="the picture to write")
    options = parser.parse_args()
    options.peers = [name for name in options.learners if name != "learn"]
    if options.quick:
        options.families, options.graphs = options.families or ["paper", "stress"], 1
        options.peers, options.plot = ["z-scores", "rank tests"], None
    options.seeds = range(options.seed, options.seed + options.graphs)
    return options


def main() -> None:
    options = _options()
    data, peers, run = options.data, options.peers, Runner(options.limit)
    if "families" in options.parts:
        scores: dict[str, Score] = {}
        own = ["SHD", "precision / recall", *LIMITS, "others absent", "time"]
        header = ["family", "graphs", *own * ("learn" in options.learners)]
        title = "`learn`, and each peer's SHD (precision / recall); bold is past a limit on honesty"
        print_table(title, [*header, *peers], family_rows(options, run, scores))
        if options.plot and scores:
            groups = dict.fromkeys(map(_group, scores), 0)
            for family, score in scores.items():
                groups[_group(family)] += score.bins
            plot_reliability(groups, options.plot)
    if "promises" in options.parts:
        header = ["screens with", "graphs", "SHD", "precision / recall", *LIMITS, "others absent"]
        print_table("Mixed screens", header, mixed_rows(options.seeds))
        rows = broken_promises(map(mixed, options.seeds[: options.graphs // 10 + 1]), options.seed)
        print_table("Promises that need no graph", ["what", "pairs", "of", "screens"], rows)
    if "ablation" in options.parts:
        title = "Mean SHD without each term; ! is past a limit on honesty"
        print_table(title, ["family", *learn_ablation.TERMS], ablation_rows(options))
    if data and "papalexi" in options.parts:
        rows = learn_papalexi.rows(data, options.seed, repeats=1 if options.quick else 2)
        print_table("Papalexi", ["what", "learn", "peer"], rows)
    if data and "cellbox" in options.parts:
        title = "CellBox: squared error on unseen pairs of drugs, over that of no change"
        rows = learn_cellbox.rows(data, options.seed)
        print_table(title, ["learned from", "`predict`", "additive least squares"], rows)
    if data and "graphs" in options.parts:
        print_table(
            "F1 / SHD", ["data", "learn", *peers], learn_public.graph_rows(data, peers, run)
        )
        header = ["network", "regimes", "learn", "z-scores", "ratio"]
        print_table("Average precision on DREAM4", header, learn_public.ranking_rows(data))


if __name__ == "__main__":
    main()
