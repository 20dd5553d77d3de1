"""Time and peak memory of the public functions and commands, by kind, shape and size of input."""

from __future__ import annotations

import contextlib
import io
import re
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path

import dask.array
import matplotlib
import networkx as nx
import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse
from threadpoolctl import threadpool_limits

import knockdag as kd
from benchmarks.harness import added_memory, duration, megabytes, option_parser, print_table, timed
from benchmarks.interfaces_shapes import ROWS, SHAPES
from knockdag import theory
from knockdag.cli import main as command_line
from knockdag.systems import DiscreteModel, erdos_renyi, model_on, scale_free

TINY, SIZES = 10, (50, 500)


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
    def counts(self) -> object:
        """Sparse counts whose log rates are these rows."""
        cells, rates = self.cells.copy(), np.exp(np.tanh(self.rows - self.rows[:ROWS].mean(axis=0)))
        cells.X = sparse.csr_matrix(np.random.default_rng(0).poisson(rates).astype(np.float32))
        return cells

    @cached_property
    def gates(self) -> DiscreteModel:
        """The same graph, in which a node tends to follow most of its first three parents."""
        parents = {node: [] for node in self.nodes}
        for source, target in sorted(self.model.arcs):
            parents[target] = [*parents[target], source][:3]
        tables = {}
        for node, own in parents.items():
            on = 0.1 + 0.8 * (np.indices([2] * len(own)).sum(axis=0) + 0.25) / (len(own) + 0.5)
            tables[node] = np.stack([1 - on, on], axis=-1)
        return DiscreteModel(dict.fromkeys(self.nodes, (0, 1)), parents, tables)

    @cached_property
    def effects(self) -> kd.Effects:
        return kd.effects(self.screen)

    @property
    def screen(self) -> kd.Screen:
        """A new one each time, since a screen keeps its fit."""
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
        path = self.path(f"screen.{suffix}")
        if not Path(path).exists():
            self._write(path, suffix)
        return path

    def _write(self, path: str, suffix: str) -> None:
        import pyarrow
        import pyarrow.csv

        if suffix in ("h5ad", "zarr"):
            getattr(self.cells, f"write_{suffix}")(path)
        elif suffix in ("parquet", "feather"):
            getattr(self.frame, f"to_{suffix}")(path)
        elif suffix == "mtx":
            folder = Path(path)
            folder.mkdir()
            scipy.io.mmwrite(folder / "matrix.mtx", self.counts.X.T.astype(int))
            (folder / "features.tsv").write_text("".join(f"{n}\t{n}\n" for n in self.nodes))
            (folder / "barcodes.tsv").write_text("\n".join(self.counts.obs_names))
        elif suffix == "arcs.csv":
            arcs = [(*arc, weight) for arc, weight in self.model.arc_weights.items()]
            pd.DataFrame(arcs, columns=["source", "target", "weight"]).to_csv(path, index=False)
        elif suffix == "samples.csv":
            self.counts.obs.rename(index="s{}".format).to_csv(path, index_label="sample")
        elif suffix == "genes.csv":
            table = self.counts.to_df().astype(int).rename(index="s{}".format).T
            table.to_csv(path, index_label="gene")
        else:
            with pyarrow.output_stream(path) as stream:
                pyarrow.csv.write_csv(pyarrow.Table.from_pandas(self.frame.round(4)), stream)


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


kric, uic, learn, effects = (
    partial(f, threads=1, progress=False) for f in (kd.kric, kd.uic, kd.learn, kd.effects)
)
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
    "kric, DiscreteModel": lambda x: partial(kric, x.gates, 3, 500),
    "uic, exact": lambda x: partial(uic, x.model, exact=True),
    "effects, array and sets": lambda x: partial(effects, x.rows, x.sets, nodes=x.nodes),
    "effects, array and mask": lambda x: partial(effects, x.rows, x.labels[:, None] == x.nodes),
    "effects, sparse": lambda x: partial(effects, sparse.csr_array(x.rows), x.sets, nodes=x.nodes),
    "effects, Dask array": lambda x: partial(
        effects, dask.array.from_array(x.rows, (5000, -1)), x.sets, nodes=x.nodes
    ),
    "effects, DataFrame": lambda x: partial(effects, x.frame, "target"),
    "effects, AnnData": lambda x: partial(effects, x.cells, "target"),
    "effects, AnnData of counts": lambda x: partial(effects, x.counts, "target"),
    **{
        f"effects, .{suffix}": lambda x, suffix=suffix: partial(effects, x.file(suffix), "target")
        for suffix in ("csv", "csv.gz", "parquet", "feather", "h5ad", "zarr")
    },
    "effects, Matrix Market": lambda x: partial(effects, x.file("mtx"), x.labels),
    "effects, genes in rows": lambda x: partial(
        effects, x.file("genes.csv"), "target", design=x.file("samples.csv")
    ),
    "Effects.to_frame": lambda x: replace(x.effects).to_frame,
    "Effects.summary": lambda x: replace(x.effects).summary,
    "Effects.plot": lambda x: drawn(replace(x.effects).plot),
    "learn, array": lambda x: partial(learn, x.rows, x.sets, nodes=x.nodes),
    "learn, AnnData of counts": lambda x: partial(learn, x.counts, "target"),
    "learn, .csv": lambda x: partial(learn, x.file("csv"), "target"),
    "learn, .h5ad": lambda x: partial(learn, x.file("h5ad"), "target"),
    "learn, distribution": lambda x: partial(learn, x.screen, test="distribution"),
    "learn, bootstrap=2": lambda x: partial(learn, x.screen, bootstrap=2),
    "learn, interventions": lambda x: partial(learn, x.screen, evidence="interventions"),
    "plan": lambda x: partial(kd.plan, x.found),
    "plan, pools": lambda x: partial(kd.plan, nodes=x.nodes, k=4, budget=len(x.nodes) // 3),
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
    "to_model": lambda x: x.found.to_model,
    "annotate": lambda x: partial(x.found.annotate, x.cells.copy()),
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
    "knockdag effects": lambda x: command("effects", x.file("csv"), *READING),
    "knockdag learn": lambda x: command("learn", x.file("csv"), *READING),
    "knockdag plan": lambda x: command("plan", x.file("csv"), *READING),
    "knockdag check": lambda x: command("check", x.file("csv"), *READING),
}


inputs_of = cache(Inputs)
_once = partial(timed, repeats=1, clock=time.process_time)


def _measured(call: Callable[[], object]) -> tuple[float, int, object]:
    added, (seconds, result) = added_memory(partial(_once, call))
    return seconds, added, result


def call_row(name: str, sizes: Sequence[int], seed: int) -> list[str]:
    CASES[name](inputs_of(TINY, seed))()  # So that imports are not counted.
    cells, added = [name], 0
    for nnodes in sizes:
        try:
            seconds, added, _ = _measured(CASES[name](inputs_of(nnodes, seed)))
        except (kd.InputError, kd.TooLargeError):
            return [*cells, *["refused"] * (len(sizes) + 2 - len(cells))]
        cells.append(duration(seconds))
    return [*cells, megabytes(added)]


def shape_row(name: str, factors: Sequence[int], seed: int) -> list[str]:
    size, make = SHAPES[name]
    cells = [name, " and ".join(f"{size * factor:,}" for factor in factors)]
    for factor in factors:
        values, targets, options = make(size * factor, seed)
        seconds, added, found = _measured(partial(learn, values, targets, **options))
        cells.append(duration(seconds))
    with tempfile.TemporaryDirectory() as folder:
        calls = [
            partial(effects, values, targets, **options),
            partial(found.predict, {found.nodes[0]: None}),
            partial(kd.plan, found),
            partial(found.write, Path(folder, "report.html")),
        ]
        return [*cells, megabytes(added), *(duration(_once(call)[0]) for call in calls)]


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--only", default="", help="a pattern for the names of the cases")
    parser.add_argument(
        "--parts", nargs="+", choices=["calls", "shapes"], default=["calls", "shapes"]
    )
    options = parser.parse_args()
    sizes, factors = ([TINY], [1]) if options.quick else (SIZES, [1, 10])
    wanted, seed = re.compile(options.only).search, options.seed
    matplotlib.use("agg")
    warnings.filterwarnings("ignore", "Writing zarr")
    if "calls" in options.parts:
        print_table(
            f"Scale-free graphs with two arcs a node; screens of {ROWS} rows a knockout",
            ["call", *(f"{nnodes:,} nodes" for nnodes in sizes), "memory, larger"],
            (call_row(name, sizes, seed) for name in filter(wanted, CASES)),
        )
    if "shapes" in options.parts:
        for name in ("write, .html", "plan", "learn, AnnData of counts"):
            call_row(name, [], seed)
        learning = ["learn, smaller", "learn, larger"][: len(factors)]
        print_table(
            "Shapes; the columns from memory on are of the larger",
            [
                "shape; what grows",
                "sizes",
                *learning,
                "memory",
                "effects",
                "predict",
                "plan",
                "report",
            ],
            (shape_row(name, factors, seed) for name in filter(wanted, SHAPES)),
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
