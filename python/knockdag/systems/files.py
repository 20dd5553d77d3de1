"""Models from files."""

from __future__ import annotations

import json
import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from knockdag.support.checks import InputError
from knockdag.support.labels import Arc, NodeIndex, listed
from knockdag.support.text import Text, bytes_of
from knockdag.systems.bif import is_bif, read_bif
from knockdag.systems.discrete import DiscreteModel
from knockdag.systems.generators import model_on
from knockdag.systems.linear import LinearModel
from knockdag.systems.lists import read_arc_list, read_node_list, refuse_lookalikes
from knockdag.systems.system import Seed

_LARGEST_FILE = 200_000_000
_INTERCEPT = "(Intercept)"


def load_model(path: str | os.PathLike[str], *, seed: Seed = 0) -> LinearModel | DiscreteModel:
    """Read a model from a text file of up to 200 MB, which may be compressed.

    - BIF, a discrete network, in a file whose name ends in `.bif` or `.bif.gz`.
    - JSON, as pgmpy saves a linear Gaussian network: `cpds[node]` holds the `coefficients` of the
      parents and of `(Intercept)`, and a `variance`.
    - An arc list with the columns source, target and weight. Intercepts are 1 and the noise has
      a standard deviation of 0.5.
    - An arc list without weights. They are drawn from ±U(0.25, 1) with `seed`.

    Beside `NAME.edges.csv`, the file `NAME.nodes.csv` may list the nodes, with any that have no
    arcs, in a column `node`, and give each an `intercept` and a `noise_sd`.

    Raises
    ------
    InputError
        With the file, the place in it and the remedy.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.csv")
    ...     _ = path.write_text("source,target,weight\\nrain,crop,0.8\\n")
    ...     load_model(path).arc_weights
    {('rain', 'crop'): 0.8}
    """
    reading = path = Path(path)
    try:
        text = _text_of(path)
        if is_bif(path):
            return read_bif(text)
        if path.suffix.lower() == ".json" or text.lstrip().startswith("{"):
            return _from_json(text)
        weights = read_arc_list(text)
        ends = {str(node) for arc in weights for node in arc}
        options: dict[str, Any] = {}
        sibling = node_list_of(path)
        if sibling != path and sibling.exists():
            reading = sibling
            options = read_node_list(_text_of(sibling))
            if unlisted := ends - set(options["nodes"]):
                raise InputError(f"{path.name} has arcs at {listed(sorted(unlisted))}; list them")
            reading = path
        elif weights:
            refuse_lookalikes(ends)
        else:
            raise InputError("it lists no arcs; give one on each line below the header")
        structure = model_on(weights, seed=seed, **options)
        if None in weights.values():
            return structure
        return LinearModel.from_arcs(weights, **{"nodes": structure.nodes, **options})
    except InputError as error:
        raise InputError(f"{reading}: {error}") from None


def node_list_of(path: Path) -> Path:
    """NAME.nodes.csv for NAME.edges.csv, and for any other name the path itself."""
    return path.with_name(re.sub(r"\.edges(?=\.\w+$)", ".nodes", path.name))


def _text_of(path: Path) -> str:
    with Text(lambda: bytes_of(path), "it").opened() as file:
        text = file.read(_LARGEST_FILE + 1)
    if len(text) > _LARGEST_FILE:
        raise InputError("it is over 200 MB; build a LinearModel from a sparse matrix instead")
    return unicodedata.normalize("NFC", text)


def _from_json(text: str) -> LinearModel:
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats, parse_int=float)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"it is not valid JSON ({error}); correct it or save it again") from None
    cpds = _member(document, "cpds", dict, "the model")
    index = NodeIndex(
        _member(document, "nodes", list, "the model") if "nodes" in document else cpds
    )
    if odd := index.keys() ^ cpds.keys():
        raise InputError(
            f'"nodes" and "cpds" differ in {listed(sorted(odd, key=str))}; give each node in both'
        )
    weights: dict[Arc, float] = {}
    intercepts, noise_sd = [], []
    for node in index:
        coefficients = dict(_member(cpds[node], "coefficients", dict, f"the cpd of {node!r}"))
        intercepts.append(_number(coefficients.pop(_INTERCEPT, 0.0), f"the intercept of {node!r}"))
        variance = _number(cpds[node].get("variance"), f"the variance of {node!r}")
        if variance < 0:
            raise InputError(f"the variance of {node!r} is {variance}; give 0 or more")
        noise_sd.append(variance**0.5)
        if "parents" in cpds[node]:
            parents = _member(cpds[node], "parents", list, f"the cpd of {node!r}")
            _require_same(f"the parents of {node!r}", parents, coefficients)
        for parent, weight in coefficients.items():
            weights[parent, node] = _number(weight, f"the weight of {parent!r} -> {node!r}")
    if "arcs" in document:
        _require_same('"arcs"', _member(document, "arcs", list, "the model"), map(list, weights))
    return LinearModel.from_arcs(weights, intercepts, noise_sd, index)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for name, value in pairs:
        if name in members:
            raise InputError(f"the key {name!r} stands twice in one object; remove one")
        members[name] = value
    return members


def _member(holder: object, name: str, kind: type, owner: str) -> Any:
    if not isinstance(holder, dict) or not isinstance(holder.get(name), kind):
        shape = "object" if kind is dict else "list"
        raise InputError(
            f'{owner} has no {shape} "{name}"; give a linear Gaussian '
            'network, in which "cpds" holds the "coefficients" and the "variance" of each node'
        )
    return holder[name]


def _number(value: object, what: str) -> float:
    number = value[0] if isinstance(value, list) and len(value) == 1 else value
    if not isinstance(number, float):
        raise InputError(f"{what} is {json.dumps(value)[:40]}; give one number")
    return number


def _require_same(what: str, stated: Iterable[object], implied: Iterable[object]) -> None:
    if odd := set(map(repr, stated)) ^ set(map(repr, implied)):
        raise InputError(f"{what} and the coefficients differ in {min(odd)}; make them agree")
