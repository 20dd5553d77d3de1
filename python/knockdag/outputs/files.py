"""Write a file whole or not at all, and never over an input."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TypeAlias

from knockdag.support.checks import InputError

PathLike: TypeAlias = str | os.PathLike[str]


def check_destination(
    path: PathLike, *, inputs: Iterable[PathLike] = (), suffixes: Collection[str] | None = None
) -> Path:
    """Refuse a path that cannot be written. Call it before long work, so that none is lost."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"the path is {path!r:.60}; give the name of a file")
    path = Path(path).expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file")
    for given in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
        if path.is_file() and os.path.exists(given) and path.samefile(given):
            raise InputError(f"{path} is an input, and would be overwritten; choose another name")
    if suffixes is not None and path.suffix.lower() not in suffixes and not _is_stream(path):
        raise InputError(f"{path} has no known format; end its name in {', '.join(suffixes)}")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}; create it first")
    places = [path] if _is_stream(path) else [path, path.resolve().parent]
    if not all(os.access(place, os.W_OK) for place in places if place.exists()):
        raise InputError(f"cannot write {path}: permission denied; choose another place")
    return path


def write_whole(path: Path, content: bytes) -> None:
    """Put `content` at a checked path. If that fails, what was there stays."""
    if _is_stream(path):
        path.write_bytes(content)
        return
    final = path.resolve()  # A symlink stays one.
    draft = final.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with draft.open("xb") as file:
            if final.exists():
                shutil.copymode(final, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file()
