"""Write a result in the format that the file's name asks for."""

from __future__ import annotations

from collections.abc import Iterable

from knockdag.outputs.files import PathLike, check_destination, write_whole
from knockdag.outputs.graph_files import dot, graphml
from knockdag.outputs.report import write_report
from knockdag.outputs.tables import TABLE_SUFFIXES, write_table
from knockdag.readers.record import record_of
from knockdag.results import Discovery

PICTURE_SUFFIXES = (".png", ".svg", ".pdf")
_GRAPH_FORMATS = {".graphml": graphml, ".dot": dot, ".gv": dot}
RESULT_SUFFIXES = (*TABLE_SUFFIXES, *_GRAPH_FORMATS, *PICTURE_SUFFIXES, ".html")


def write_result(
    found: Discovery,
    path: PathLike | None = None,
    *,
    truth: object = None,
    inputs: Iterable[PathLike] = (),
) -> None:
    """Write the arc table, the graph, its picture or the report, by the suffix of `path`.

    Without a path, the table goes to standard output. A picture marks its errors against `truth`.
    Neither `inputs` nor the files that `found` was learned from are overwritten.
    """
    if path is None:
        return write_table(found.to_frame())
    path = check_destination(path, inputs=inputs, suffixes=RESULT_SUFFIXES)
    check_destination(path, inputs=record_of(found.screen).files)
    suffix = path.suffix.lower()
    if suffix in _GRAPH_FORMATS:
        write_whole(path, _GRAPH_FORMATS[suffix](found))
    elif suffix in PICTURE_SUFFIXES:
        from knockdag.outputs.pictures.canvas import write_picture
        from knockdag.outputs.pictures.graph import plot_graph

        write_picture(plot_graph(found, truth=truth, managed=False), path)
    elif suffix == ".html":
        write_report(found, path, truth=truth)
    else:
        write_table(found.to_frame(), path)
