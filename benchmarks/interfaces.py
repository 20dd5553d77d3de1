"""Time and peak memory of the public functions and commands, by kind and size of input."""

from __future__ import annotations

import contextlib
import io
import tempfile
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

import matplotlib
import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

import knockdag as kd
from benchmarks.harness import duration, megabytes, option_parser, peak_memory, print_table, timed
from knockdag import theory
from knockdag.cli import main as command_line
from knockdag.systems import erdos_renyi, model_on, scale_free

ROWS = 60
SIZES = (10, 100, 1000)


class Inputs:
    """One scale-free model with string labels, in each form that users bring."""

    def __init__(self, nnodes: int, seed: int) -> None:
        names = [f"g{number}x" for number in range(nnodes)]
        weights = scale_free(nnodes, 2 * nnodes, seed=seed).weights
        self.model, self.nodes = kd.LinearModel(weights, nodes=names), names
        self.order = [names[place] for place in self.model.order]
        self._folder = tempfile.TemporaryDirectory()

    def path(self, name: str) -> str:
        return str(Path(self._folder.name) / name)

    @cached_property
    def rows(self) -> np.ndarray:
        regimes = [{}, *({node: 0} for node in self.nodes)]
        return np.vstack([self.model.sample(ROWS, do, seed=n) for n, do in enumerate(regimes)])

    @cached_property
    def labels(self) -> np.ndarray:
        return np.repeat(["control", *self.nodes], ROWS)

    @cached_property
    def sets(self) -> list[set]:
        return [{str(label)} - {"control"} for label in self.labels]

    @cached_property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows, columns=self.nodes).assign(target=self.labels)

    @cached_property
    def cells(self) -> object:
        import anndata

        obs = pd.DataFrame({"target": self.labels}, index=map(str, range(len(self.rows))))
        return anndata.AnnData(self.rows, obs=obs, var=pd.DataFrame(index=self.nodes))

    @cached_property
    def screen(self) -> kd.Screen:
        return kd.read_screen(self.rows, self.sets, nodes=self.nodes)

    @cached_property
    def found(self) -> kd.Discovery:
        return kd.learn(self.screen, progress=False)

    def graph(self, kind: str) -> object:
        if kind == "networkx":
            return nx.DiGraph(list(self.model.arcs))
        if kind == "cd.DAG":
            return self.model.to_dag()
        return self.model.weights if kind == "sparse" else self.model.weights.toarray()

    def file(self, suffix: str) -> str:
        import pyarrow
        import pyarrow.csv

        path = self.path(f"screen.{suffix}")
        if suffix == "h5ad":
            self.cells.write_h5ad(path)
        elif suffix == "parquet":
            self.frame.to_parquet(path)
        elif suffix == "arcs.csv":
            arcs = [(*arc, weight) for arc, weight in self.model.arc_weights.items()]
            pd.DataFrame(arcs, columns=["source", "target", "weight"]).to_csv(path, index=False)
        else:
            pyarrow.csv.write_csv(pyarrow.Table.from_pandas(self.frame.round(4)), path)
        return path


def command(*words: str) -> Callable[[], None]:
    def run() -> None:
        with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
            command_line(words, standalone_mode=False)

    return run


def drawn(plot: Callable[..., object], *arguments: object) -> Callable[[], None]:
    def draw() -> None:
        from matplotlib import pyplot

        plot(*arguments)
        pyplot.close("all")

    return draw


def of_graph(function: Callable[..., object], kind: str, *arguments: object) -> Callable:
    return lambda x: partial(function, x.graph(kind), *arguments)


def as_function(model: kd.LinearModel) -> Callable:
    return lambda do, nsamples: model.sample(nsamples, do)


kric, uic, learn = (partial(f, progress=False) for f in (kd.kric, kd.uic, kd.learn))
order_pc = partial(kd.order_pc, progress=False)
READING = ("--targets", "target", "--control", "control")
KINDS = ("sparse", "dense", "networkx", "cd.DAG")

# Each case takes the inputs, prepares what it needs, and returns the call to time.
CASES: dict[str, Callable[[Inputs], Callable[[], object]]] = {
    "kric, LinearModel": lambda x: partial(kric, x.model, 4, 200),
    "kric, cd.GaussDAG": lambda x: partial(kric, x.model.to_gauss_dag(numbered=True), 4, 200),
    "kric, function": lambda x: partial(kric, as_function(x.model), 4, 200, nodes=x.nodes),
    "kric, knockouts": lambda x: partial(kric, x.model, 4, 50, value=0),
    "kric, exact": lambda x: partial(kric, x.model, 4, exact=True),
    "kric, exact, paper": lambda x: partial(kric, x.model, 4, exact=True, preset="paper"),
    "kric, distribution": lambda x: partial(kric, x.model, 4, 30, test="distribution"),
    "uic, exact": lambda x: partial(uic, x.model, exact=True),
    "learn, array and sets": lambda x: partial(learn, x.rows, x.sets, nodes=x.nodes),
    "learn, array and mask": lambda x: partial(learn, x.rows, x.labels[:, None] == x.nodes),
    "learn, sparse": lambda x: partial(learn, sparse.csr_array(x.rows), x.sets, nodes=x.nodes),
    "learn, DataFrame": lambda x: partial(learn, x.frame, "target", control="control"),
    "learn, AnnData": lambda x: partial(learn, x.cells, "target", control="control"),
    **{
        f"learn, .{suffix}": lambda x, suffix=suffix: partial(
            learn, x.file(suffix), "target", control="control"
        )
        for suffix in ("csv", "parquet", "h5ad")
    },
    "learn, Screen": lambda x: partial(learn, x.screen),
    "learn, interventions": lambda x: partial(learn, x.screen, evidence="interventions"),
    "plan": lambda x: partial(kd.plan, x.found),
    "order_pc": lambda x: partial(order_pc, x.model.sample(1000), x.order, 1e-3, nodes=x.nodes),
    "augmented": lambda x: partial(kd.augmented, *theory.augment(x.model).sample(5000)),
    "change_set": lambda x: partial(kd.change_set, x.screen, x.order[0]),
    "check_controls": lambda x: partial(kd.check_controls, x.screen, progress=False),
    "describe": lambda x: partial(kd.describe, x.screen),
    "compare": lambda x: partial(kd.compare, x.found, x.model),
    "to_frame": lambda x: x.found.to_frame,
    "to_frame, all pairs": lambda x: partial(x.found.to_frame, all_pairs=True),
    "to_dag": lambda x: x.found.to_dag,
    "to_nx": lambda x: x.found.to_nx,
    "explain": lambda x: partial(x.found.explain, x.order[0], x.order[-1]),
    "predict": lambda x: partial(x.found.predict, {x.order[0]: 0}),
    "plot": lambda x: drawn(x.found.plot),
    "plot_changes": lambda x: drawn(x.found.plot_changes),
    "plot_evidence": lambda x: drawn(x.found.plot_evidence, *min(x.found.arcs)),
    **{
        f"write, .{suffix}": lambda x, suffix=suffix: partial(x.found.write, x.path(f"a.{suffix}"))
        for suffix in ("csv", "graphml", "dot", "html")
    },
    **{f"transitive_closure, {kind}": of_graph(kd.transitive_closure, kind) for kind in KINDS},
    **{f"transitive_reduction, {kind}": of_graph(kd.transitive_reduction, kind) for kind in KINDS},
    **{f"robust_closure, {kind}": of_graph(kd.robust_closure, kind, 3) for kind in KINDS},
    "required_cardinality": of_graph(kd.required_cardinality, "networkx"),
    "min_vertex_cut": lambda x: partial(
        kd.min_vertex_cut, x.graph("networkx"), x.order[0], x.order[-1]
    ),
    "min_vertex_cuts, each arc": lambda x: partial(
        kd.min_vertex_cuts, x.graph("networkx"), list(x.model.arcs)
    ),
    "erdos_renyi": lambda x: partial(erdos_renyi, len(x.nodes), 2 * len(x.nodes)),
    "model_on": lambda x: partial(model_on, list(x.model.arcs)),
    "load_model": lambda x: partial(kd.load_model, x.file("arcs.csv")),
    "sample, 1,000 rows": lambda x: partial(x.model.sample, 1000),
    "intervention_faithfulness": lambda x: partial(theory.intervention_faithfulness, x.model),
    "ci_faithfulness": lambda x: partial(theory.ci_faithfulness, x.model),
    "cancelling_paths": lambda x: partial(theory.cancelling_paths, x.model),
    "equivalence_class": of_graph(theory.equivalence_class, "networkx", 2),
    "path_coefficients": lambda x: partial(theory.path_coefficients, x.model),
    "knockdag run": lambda x: command("run", x.file("arcs.csv"), "-k", "3"),
    "knockdag learn": lambda x: command("learn", x.file("csv"), *READING),
    "knockdag plan": lambda x: command("plan", x.file("csv"), *READING),
    "knockdag check": lambda x: command("check", x.file("csv"), *READING),
}


def prepared(name: str, nnodes: int, seed: int) -> tuple[Callable[[], object], Inputs]:
    matplotlib.use("agg")
    inputs = Inputs(nnodes, seed)
    return CASES[name](inputs), inputs


def warmed_up(name: str, nnodes: int, seed: int) -> Callable[[], object]:
    """The call, once a tiny one has done the imports. It keeps the inputs' files alive."""
    tiny, _inputs = prepared(name, SIZES[0], seed)
    tiny()
    call, inputs = prepared(name, nnodes, seed)
    return lambda: (call(), inputs)


def row(name: str, sizes: tuple[int, ...], seed: int, memory: bool) -> list[str]:
    cells = [name]
    for nnodes in sizes:
        try:
            cells.append(duration(timed(warmed_up(name, nnodes, seed), repeats=3, budget=0.5)[0]))
        except (kd.InputError, kd.TooLargeError):
            return [*cells, *["refused"] * (len(sizes) + 2 - len(cells))]
    return [*cells, megabytes(peak_memory(warmed_up, name, sizes[-1], seed)) if memory else "-"]


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--only", default="", help="the cases whose name holds this text")
    parser.add_argument("--no-memory", action="store_true", help="times only")
    options = parser.parse_args()
    sizes, memory = SIZES[:1] if options.quick else SIZES, not (options.quick or options.no_memory)
    print_table(
        f"Scale-free graphs with two arcs for each node; screens of {ROWS} rows for each knockout",
        ["call", *(f"{nnodes:,} nodes" for nnodes in sizes), "peak memory, largest"],
        (row(name, sizes, options.seed, memory) for name in CASES if options.only in name),
    )


if __name__ == "__main__":
    main()
