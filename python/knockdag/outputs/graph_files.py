"""The graph as GraphML and as DOT."""

from __future__ import annotations

import io
from typing import Any

from knockdag.outputs.styles import LINES, NODE_FILL, SIGNS, TARGET_FILL, drawn_arcs, signs
from knockdag.results import Discovery, Status
from knockdag.results.nodes import targeted
from knockdag.support.wording import display_names, printable


def graphml(found: Discovery) -> bytes:
    import networkx as nx

    names = dict(zip(found.nodes, display_names(found.nodes), strict=True))
    graph: nx.DiGraph = nx.DiGraph(method=found.method)
    whole = found.to_nx()
    for node, columns in whole.nodes(data=True):
        graph.add_node(names[node], **_known(columns))
    for source, target, columns in whole.edges(data=True):
        graph.add_edge(names[source], names[target], **_known(columns))
    content = io.BytesIO()
    nx.write_graphml(graph, content, named_key_ids=True)
    return content.getvalue()


def _known(columns: dict[str, Any]) -> dict[str, Any]:
    """Without NaN and infinity, which other programs spell in other ways than Python does."""
    return {
        name: printable(value) if isinstance(value, str) else min(max(value, -1e308), 1e308)
        for name, value in columns.items()
        if value == value
    }


def dot(found: Discovery) -> bytes:
    names = [_quoted(name) for name in display_names(found.nodes)]
    mark = f', fillcolor="{TARGET_FILL}", penwidth=2'
    lines = [
        "digraph {",
        f'  node [shape=box, style="rounded,filled", fillcolor="{NODE_FILL}", fontname=Helvetica];',
        # Graphviz reads entities such as &lt; in a label, but not in a name.
        *(
            f"  {name} [label={name.replace('&', '&amp;')}{mark * hit}];"
            for name, hit in zip(names, targeted(found).tolist(), strict=True)
        ),
    ]
    arcs = drawn_arcs(found.arc_table)
    for entry, sign in enumerate(signs(arcs)):
        status = Status(arcs.status[entry])
        head = "dir=none" if status == Status.UNDIRECTED else f"arrowhead={SIGNS[sign].head}"
        lines.append(
            f"  {names[arcs.source[entry]]} -> {names[arcs.target[entry]]} "
            f'[status={status.name.lower()}, effect="{arcs.effect[entry]:.6g}", '
            f'style={LINES[status].dot_style}, color="{SIGNS[sign].colour}", {head}];'
        )
    return "\n".join([*lines, "}\n"]).encode()


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
