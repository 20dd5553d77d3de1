"""Find the files of a screen that has several, and give each a short name."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from knockdag.readers.labels import fold
from knockdag.readers.options import Reading, is_path
from knockdag.readers.tables import SUFFIXES, is_folder, suffix_of
from knockdag.readers.tables.formats import require_existing
from knockdag.support.checks import InputError
from knockdag.support.labels import listed


def stem_of(path: Path) -> str:
    position = path.name.lower().rfind(suffix_of(path))
    return path.name[:position] if position > 0 else path.name


def files_in(folder: Path, reading: Reading) -> list[Path]:
    lists = [reading.design, reading.library, reading.variables]
    apart = [Path(path).resolve() for path in lists if is_path(path)]
    files = [
        path
        for path in sorted(folder.iterdir())
        if (suffix_of(path) in SUFFIXES or (path.is_dir() and not is_folder(path)))
        and path.name[0] not in "._~"
        and path.resolve() not in apart
    ]
    if not files:
        raise InputError(f"the folder {folder} holds no {', '.join(SUFFIXES)} file; name a file")
    return files


def condition_names(tables: list[Any] | tuple[Any, ...]) -> list[str]:
    if not all(map(is_path, tables)):
        return [f"table {number}" for number in range(1, len(tables) + 1)]
    paths = [Path(table).resolve() for table in tables]
    if len(set(paths)) < len(paths):
        twice = next(path for path in paths if paths.count(path) > 1)
        raise InputError(f"{twice.name} is given twice, which would count its rows twice; drop one")
    stems = list(map(stem_of, paths))
    return stems if len(set(stems)) == len(stems) else [f"{p.parent.name} {p.name}" for p in paths]


def available_files(data: Any, reading: Reading) -> list[Path]:
    """The files that a design table may name: those given, or those in or just below a folder."""
    if data is None and is_path(reading.design):
        data = Path(reading.design).parent
    places = [data] if is_path(data) else data
    if not isinstance(places, list | tuple) or not all(map(is_path, places)):
        raise InputError("design= lists files; give their folder, or the files, as the data")
    files = []
    for place in map(Path, places):
        require_existing(place)
        files += [*place.glob("*"), *place.glob("*/*")] if is_folder(place) else [place]
    return files


def locate(name: str, available: list[Path], design: str) -> Path:
    parts = Path(name.replace("\\", "/")).parts
    found = [path for path in available if parts and path.parts[-len(parts) :] == parts]
    found = [path for path in found if not is_folder(path)] or [
        path for path in available if fold(name) in (fold(path.name), fold(stem_of(path)))
    ]
    depths = np.array([len(path.parts) for path in found])
    if found and np.count_nonzero(depths == depths.min()) == 1:
        return found[int(depths.argmin())]
    problem = f"could be any of {listed(map(str, found))}" if found else "is not among the data"
    raise InputError(f"{design}: the file {name!r} {problem}; correct its name or the folder")
