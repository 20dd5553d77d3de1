"""From bytes to rows of cells, in whichever encoding and dialect a file has."""

from __future__ import annotations

import contextlib
import csv
import io
import lzma
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from knockdag.support.checks import InputError

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".xz": "xz"}

# Left to choose among all, a detector takes the one µ of a table for Chinese or Romanian.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SAMPLE_BYTES, _SAMPLE_CHARACTERS, _SAMPLE_LINES = 1 << 24, 1 << 16, 60
_SIGNS, _SIGNS_IN_LABELS = ",\t;", "| "


def bytes_of(path: Path) -> Any:
    """A file's contents as a stream, unpacked."""
    import pyarrow as pa

    compression = COMPRESSIONS.get(path.suffix.lower())
    return lzma.open(path) if compression == "xz" else pa.input_stream(path, compression)


class Text:
    """The text of the bytes that `opener` gives as a stream, each time that it is called."""

    def __init__(self, opener: Callable[[], Any], name: str, encoding: str | None = None) -> None:
        self._opener, self._name, self._encoding = opener, name, encoding
        if encoding is None:
            import chardet

            with self._bytes() as stream:
                sample = stream.read(_SAMPLE_BYTES + 1)
            self._encoding = (
                chardet.detect(
                    sample,
                    max_bytes=_SAMPLE_BYTES,
                    include_encodings=_ENCODINGS,
                    compat_names=False,
                )["encoding"]
                or "utf-8"
            )

    @contextlib.contextmanager
    def _bytes(self) -> Iterator[Any]:
        with self._opener() as stream:
            try:
                yield stream
            except UnicodeError:
                raise _not_text(self._name) from None
            except (OSError, EOFError, lzma.LZMAError) as error:
                if getattr(error, "errno", None) is not None:
                    raise
                raise InputError(
                    f"{self._name} is truncated or damaged ({error}); copy it again"
                ) from None

    @contextlib.contextmanager
    def opened(self) -> Iterator[io.TextIOWrapper]:
        with self._bytes() as stream:
            yield io.TextIOWrapper(stream, self._encoding)


def _not_text(name: str) -> InputError:
    return InputError(
        f"{name} is not plain text, or not in the expected encoding; give it the suffix of its "
        "format, such as .gz, or save it as UTF-8 (a screen's table also takes encoding=)"
    )


def split_lines(lines: list[str], name: str) -> tuple[str, list[tuple[int, list[str]]]]:
    """The separator, and the number and the cells of each line that is not blank."""
    import clevercsv

    if any("\0" in line for line in lines):
        raise _not_text(name)
    lines = [line.removeprefix("\ufeff") for line in lines]
    # The sample cuts long lines short, which must not leave a quote open.
    unquoted = re.sub(r'"[^"]*"', "text", "".join(lines))
    filled = [line for line in unquoted.splitlines() if line.strip()]
    filled = ([line for line in filled if not line.startswith("#")] or filled)[:_SAMPLE_LINES]
    sample = [line[: _SAMPLE_CHARACTERS // len(filled)] for line in filled]
    # A bar or a space is part of a label, unless some line has nothing else between its cells.
    bare = "".join(line for line in sample if not any(sign in line for sign in _SIGNS))
    signs = [*_SIGNS, *(sign for sign in _SIGNS_IN_LABELS if sign in bare)]
    try:
        dialect = clevercsv.Detector().detect("\n".join(sample) + "\n", signs) if sample else None
        delimiter = (dialect and dialect.delimiter) or ","
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows = [(reader.line_num, list(map(str.strip, row))) for row in reader]
    except (csv.Error, clevercsv.Error) as error:
        raise InputError(f"{name} is not a table ({error}); save it as CSV or TSV") from None
    if not (rows := [(line, row) for line, row in rows if any(row)]):
        raise InputError(f"{name} is empty; give a table with a header and rows below it")
    return delimiter, rows
