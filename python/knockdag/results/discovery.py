"""The result of every learner."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np

from knockdag.results import views
from knockdag.results.acyclic import acyclic_arcs
from knockdag.results.pairs import OtherPairs, PairTable
from knockdag.screen import Screen
from knockdag.support.causaldag import make_dag
from knockdag.support.checks import InputError
from knockdag.support.labels import Arc, Node, NodeIndex
from knockdag.support.resources import require_memory
from knockdag.support.wording import joined

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from knockdag.changes import ChangeTest
    from knockdag.effects import Effects
    from knockdag.outputs.files import PathLike
    from knockdag.systems import LinearModel


class Predictor(Protocol):
    def predict(self, do: Mapping[Node, Any] | None) -> np.ndarray:
        """The mean of each measured node under an intervention."""


class Mechanisms(Protocol):
    """Fitted mechanisms of which some are not linear."""

    @property
    def families(self) -> Mapping[Node, str]: ...

    def predict(self, do: Mapping[Node, Any] | None) -> pd.Series: ...

    def response(self, source: Node, target: Node) -> pd.DataFrame | None:
        """The target at each of some values of the source; None unless that is a fitted parent.

        The columns are the chances of its categories, or else `mean`, `low` and `high`.
        """

    def to_discrete_dag(self) -> Any: ...


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Discovery:
    """A learned graph, with the evidence for and against each arc.

    Every learner returns one. It cannot be changed. It can be pickled for another process, but a
    pickle is not for storage: `write` its table to keep it.

    Examples
    --------
    >>> import knockdag as kd
    >>> model = kd.LinearModel([[0, 0.8, 0], [0, 0, -0.5], [0, 0, 0]], nodes=["a", "b", "c"])
    >>> found = kd.kric(model, k=2, seed=0)
    >>> sorted(found.arcs)
    [('a', 'b'), ('b', 'c')]
    >>> found.explain("a", "c").splitlines()[0]
    'a -> c is absent: no direct effect was found.'
    """

    method: str
    nodes: tuple[Node, ...]  # The measured nodes, then any unmeasured targets.
    pairs: PairTable  # Every arc, and any other pair that the learner looked at closely.
    other_pairs: OtherPairs
    screen: Screen | None = None
    test: ChangeTest = "means"  # The change test behind the p-values.
    nexperiments: int = 0
    nrounds: int = 0
    feedback: tuple[frozenset[Node], ...] = ()  # Groups of nodes that lie on common loops.
    confounded: frozenset[frozenset[Node]] = frozenset()  # Pairs that seem to share a hidden cause.
    unmoved: frozenset[Node] = frozenset()  # Nodes that no experiment moved.
    notes: tuple[str, ...] = ()  # Sentences that the reader of the result should see.
    model: LinearModel | None = None  # The fitted equations, where the learner has them.
    equations: Predictor | None = None  # The same with their loops and programs.
    mechanisms: Mechanisms | None = None  # In place of `equations`, unless all are linear.
    effects: Effects | None = None  # What each perturbation changed.
    perturbations: pd.DataFrame | None = None  # A row for each guide or regime.
    programs: pd.DataFrame | None = None  # Responses that many perturbations share.

    def __post_init__(self) -> None:
        frozen = {
            "nodes": tuple(self.nodes),
            "feedback": tuple(map(frozenset, self.feedback)),
            "confounded": frozenset(map(frozenset, self.confounded)),
            "unmoved": frozenset(self.unmoved),
            "notes": tuple(self.notes),
        }
        vars(self).update(frozen)

    @cached_property
    def arcs(self) -> frozenset[Arc]:
        """The (source, target) pairs. An undirected pair is there in both directions."""
        return frozenset(self._labelled(self.pairs.take(self.pairs.selected)))

    @property
    def nmeasured(self) -> int:
        """How many of `nodes` were measured; they come first."""
        return len(self.nodes if self.screen is None else self.screen.nodes)

    @property
    def families(self) -> dict[Node, str]:
        """Each measured node's mechanism by `learn`: linear, smooth, categorical or count."""
        if self.mechanisms is not None:
            return dict(self.mechanisms.families)
        return dict.fromkeys(self.nodes[: self.nmeasured] if self.equations else (), "linear")

    @property
    def exact(self) -> bool:
        """Whether the experiments gave population means, which have no sampling error."""
        return self.screen is not None and self.screen.exact

    @property
    def arc_table(self) -> PairTable:
        """The entries of `pairs` that are arcs, from the highest score to the lowest."""
        return self.pairs.take(self.pairs.selected).ranked()

    def entry(self, source: Node, target: Node) -> PairTable:
        """The evidence on one pair, as a table of one entry."""
        ((tail, head),) = NodeIndex(self.nodes).arcs([(source, target)], "the arc")
        listed = (self.pairs.source == tail) & (self.pairs.target == head)
        if listed.any():
            return self.pairs.take(listed)
        return self.other_pairs.table(np.array([tail], np.intp), np.array([head], np.intp))

    def explain(self, source: Node, target: Node) -> str:
        """The evidence for or against the arc from `source` to `target`, in sentences."""
        from knockdag.results.explanation import explain

        return explain(self, source, target)

    def summary(self) -> str:
        """A few lines: the counts, the loops and hidden causes, and the learner's notes."""
        return "\n".join([views.headline(self), *views.remarks(self)])

    def to_frame(self, *, all_pairs: bool = False) -> pd.DataFrame:
        """A table with a row for each arc, from the highest score to the lowest.

        The columns are `source`, `target`, `status`, `effect` (the change in the target for a unit
        of the source), `pvalue`, `score`, `held` (the nodes that the deciding experiment held
        fixed), `low` and `high` (a 95% interval of the effect), `evidence`, `probability` (the
        chance that the pair is an arc) and, if it was asked of the learner, `stability`.
        NaN stands for a number that is not known.

        With `all_pairs`, every ordered pair has a row, and the column `arc` marks the arcs. A
        rejected pair is "absent"; one that the data cannot decide is "unresolved".
        """
        from knockdag.results import frames

        return frames.all_pairs_frame(self) if all_pairs else frames.arc_frame(self)

    def to_dag(self, *, undirected: Literal["drop", "orient"] = "drop") -> Any:
        """The graph as a `causaldag.DAG`, on all of `nodes`.

        A DAG holds neither loops nor undirected pairs. The weakest arcs of each loop and the
        undirected pairs are left out, with a `DroppedArcsWarning` that names them. With
        `undirected="orient"`, undirected pairs are kept, in arbitrary directions that close no
        loop and, where that is possible, make no new collider.
        """
        kept = acyclic_arcs(self.arc_table, self.nodes, undirected)
        return make_dag(self.nodes, self._labelled(kept))

    def to_nx(self) -> nx.DiGraph:
        """The whole graph, with the columns of `to_frame` as attributes of its edges.

        A node has `measured`, `targeted`, `unmoved`, `feedback`, `nparents` and `nchildren`, and
        from `learn` also its strongest `knockdown` and its main `program`.
        """
        import networkx as nx

        from knockdag.results.nodes import node_frame

        graph: nx.DiGraph = nx.DiGraph()
        graph.add_nodes_from(zip(self.nodes, node_frame(self).to_dict("records"), strict=True))
        rows = self.to_frame().to_dict("records")
        for row in rows:  # As text, so that networkx's own writers take every attribute.
            row["held"] = joined(row["held"])
        graph.add_edges_from((row.pop("source"), row.pop("target"), row) for row in rows)
        return graph

    def to_amat(self, *, sparse: bool = False) -> Any:
        """The adjacency matrix in the order of `nodes`: 1 at [i, j] for an arc from i to j.

        It is a numpy array, or with `sparse` a `scipy.sparse.csr_array`.
        """
        nnodes = len(self.nodes)
        matrix = self.arc_table.matrix(nnodes)
        if sparse:
            return matrix
        require_memory(8 * nnodes**2, f"a matrix of {nnodes:,} nodes", "pass sparse=True")
        return matrix.toarray()

    def to_model(self) -> LinearModel:
        """The fitted linear equations, as a `LinearModel`.

        It leaves out the arcs that close loops. Counts and logged nodes are on a log scale, and a
        target that was not measured is 0, or -1 where it is knocked out.
        """
        if self.model is None and self.mechanisms is not None:
            raise InputError("categories have no linear equations; use predict or to_discrete_dag")
        if self.model is None:
            raise self._no_equations()
        return self.model

    def _no_equations(self) -> InputError:
        data = "data, targets" if self.screen is None else "found.screen"
        return InputError(
            f"this result of {self.method} has no fitted equations; kd.learn({data}) fits them"
        )

    def to_gauss_dag(self, *, numbered: bool = False) -> Any:
        """The fitted linear equations as a `causaldag.GaussDAG`.

        causaldag can sample only from nodes 0, 1, 2, ...; `numbered=True` labels them so.
        """
        return self.to_model().to_gauss_dag(numbered=numbered)

    def to_discrete_dag(self) -> Any:
        """The fitted tables of a categorical result, as a `causaldag.DiscreteDAG`.

        An undirected pair points one way. Its alphabets are the categories, and causaldag's own
        samplers are right only if those are 0, 1, 2, ...; `kric` takes any.
        """
        if self.mechanisms is None:
            raise InputError(
                'this result has no tables; kd.learn(..., mechanisms="categorical") fits them'
            )
        return self.mechanisms.to_discrete_dag()

    def predict(self, do: Mapping[Node, Any] | None = None) -> pd.Series:
        """The mean of each node under the intervention `do`, by the fitted equations.

        `do` maps nodes to values, to causaldag's interventions, or to None for the intervention
        that the screen made; without it, the means are those of the control. Loops and programs
        take part, and so does whatever the screen saw a target do beyond its arcs.

        Mechanisms that are not linear are sampled, the same way every time. A categorical node is
        set to one of its categories, and has an entry "node=category" with the chance of each.
        """
        import pandas as pd

        if self.mechanisms is not None:
            return self.mechanisms.predict(do)
        if self.equations is None:
            raise self._no_equations()
        nodes = pd.Index(self.nodes[: self.nmeasured], tupleize_cols=False)
        return pd.Series(self.equations.predict(do), nodes, name="mean")

    def plot(
        self,
        truth: object = None,
        *,
        node: Node | None = None,
        steps: int = 1,
        max_arcs: int = 250,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the graph in layers: the line shows an arc's status, its colour and head the sign.

        Parameters
        ----------
        truth : graph, optional
            Anything that `compare` takes. Extra, reversed and missing arcs are marked.
        node : label, optional
            Draw only the nodes within `steps` arcs of this one.
        max_arcs : int
            The most arcs to draw. Of a larger graph an excerpt is drawn, from the targeted nodes
            outwards, and the title says so.
        ax : matplotlib Axes, optional
            By default, a new figure of a fitting size. Save it with `ax.figure.savefig`.
        """
        from knockdag.outputs.pictures.graph import plot_graph

        return plot_graph(self, truth=truth, node=node, steps=steps, max_arcs=max_arcs, ax=ax)

    def plot_changes(self, nodes: Iterable[Node] | None = None, *, ax: Axes | None = None) -> Axes:
        """A heat map of how each single intervention changed each node, with the arcs marked.

        It shows `nodes`; by default all, or the 60 on the strongest arcs.
        """
        from knockdag.outputs.pictures.changes import plot_changes

        return plot_changes(self, nodes, ax=ax)

    def plot_evidence(self, source: Node, target: Node) -> Figure:
        """Draw the regimes that `explain` cites, and any fitted curve or table of the arc."""
        from knockdag.outputs.pictures.evidence import plot_evidence

        return plot_evidence(self, source, target)

    def annotate(self, adata: Any, *, key: str = "knockdag") -> None:
        """Write the result into an AnnData, in place, under names that start with `key`.

        `varp` gets the sparse matrices `_arcs`, `_weights` and `_probabilities`, with rows as
        sources. `varm` gets `_effects` and `_qvalues`, with a column for each perturbed target.
        `uns[key]` gets the names of those targets and the tables, which also hold the nodes that
        are not among the variables.
        """
        from knockdag.outputs.annotate import annotate

        annotate(self, adata, key)

    def write(self, path: PathLike, *, truth: object = None) -> None:
        """Write a file, whole or not at all, in the format of its suffix.

        `.csv`, `.tsv` and `.parquet` hold the arc table; `.graphml` and `.dot` the graph; `.png`,
        `.svg` and `.pdf` its picture, with the errors against `truth` marked; `.html` the report.
        """
        from knockdag.outputs import write_result

        write_result(self, path, truth=truth)

    def __repr__(self) -> str:
        return views.text_view(self)

    def _repr_html_(self) -> str:
        return views.html_view(self)

    def _labelled(self, table: PairTable) -> list[Arc]:
        ends = zip(table.source.tolist(), table.target.tolist(), strict=True)
        return [(self.nodes[source], self.nodes[target]) for source, target in ends]
