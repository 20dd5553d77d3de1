"""Tell a path's format, and refuse by name those that are not read."""

from __future__ import annotations

from pathlib import Path

from knockdag.support.checks import InputError
from knockdag.support.text import COMPRESSIONS

_KINDS = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "text"),
    **dict.fromkeys((".xlsx", ".xlsm"), "excel"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".feather", ".arrow"), "feather"),
    **dict.fromkeys((".h5ad", ".h5mu", ".h5", ".zarr"), "store"),
    ".mtx": "matrix",
}
# How files begin, whatever they are called.
_SIGNATURES = {b"\x89HDF": ".h5", b"PAR1": ".pq", b"ARROW1": ".arrow", b"PK\3\4": ".xlsx"}
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_FOREIGN = {
    ".xls .xlsb .ods .numbers": ("a spreadsheet that is not .xlsx", "save it as .xlsx or .csv"),
    ".rds .rda .rdata .qs .h5seurat": ("an R object", "export it from R as .h5ad or .csv"),
    ".loom": ("a Loom file", "convert it to .h5ad with anndata's read_loom"),
    ".cloupe": ("a Loupe file", "give Cell Ranger's filtered_feature_bc_matrix"),
    ".npy .npz": ("a NumPy file", "give the array from numpy.load, or save it as .csv"),
    ".pkl .pickle .joblib .pt": ("a Python pickle", "give the loaded table, or save it as .csv"),
    ".zip .tar .tgz .7z .rar": ("an archive", "unpack it, and give the file or folder in it"),
    ".json .jsonl .ndjson": ("JSON", "give the table from pandas.read_json, or save it as .csv"),
    ".fcs": ("a flow cytometry file", "export its events as .csv"),
    ".mat": ("a MATLAB file", "save its table as .csv"),
    ".sav .dta .sas7bdat": ("a file of SPSS, Stata or SAS", "save its table as .csv"),
    ".db .sqlite .duckdb .orc .avro": ("a database", "export its table as .parquet or .csv"),
    ".bam .sam .fastq .fq": ("sequencing reads", "count them, and give the matrix of counts"),
    ".pdf .docx .html .xml": ("a document", "save its table as .csv"),
}

SUFFIXES = tuple(_KINDS)


def suffix_of(path: Path) -> str:
    """The suffix that tells a file's format, before that of any compression."""
    compressed = path.suffix.lower() in COMPRESSIONS
    return (path.with_suffix("") if compressed else path).suffix.lower()


def matrix_in(path: Path) -> Path | None:
    """The matrix of a Cell Ranger folder, or of the `outs` folder above it."""
    for pattern in ("*.mtx*", "*filtered_feature_bc_matrix/matrix.mtx*"):
        if len(found := list(path.glob(pattern))) == 1:
            return found[0]
    return None


def calls_beside(path: Path) -> tuple[Path | None, Path | None]:
    """Cell Ranger's calls of guides and its list of them, where it puts them for this matrix."""
    path = path.expanduser()
    if suffix_of(path) in (".h5ad", ".h5mu", ".zarr"):
        return None, None
    folders = [path, path / "crispr_analysis", path.parent / "crispr_analysis"]
    for folder in folders if path.is_dir() else folders[-1:]:
        if (calls := folder / "protospacer_calls_per_cell.csv").exists():
            library = folder / "feature_reference.csv"
            return calls, library if library.exists() else None
    return None, None


def is_folder(path: Path) -> bool:
    """Whether a path holds several tables. Zarr, Parquet and Cell Ranger keep one in a folder."""
    return path.is_dir() and _kind_of_folder(path) is None


def _kind_of_folder(path: Path) -> str | None:
    if suffix_of(path) == ".zarr":
        return "store"
    if suffix_of(path) == ".parquet" or any(path.glob("*=*/**/*.parquet")):
        return "parquet"
    return "matrix" if matrix_in(path) else None


def require_existing(path: Path) -> None:
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist; check the name and the folder")


def kind_of(path: Path) -> str:
    require_existing(path)
    if path.is_dir() and (kind := _kind_of_folder(path)):
        return kind
    if not path.is_file():
        raise InputError(f"{path} is a stream or a folder; save it as a file, or give it alone")
    with path.open("rb") as file:
        start = file.read(8)
    suffix = ".xls" if start.startswith(_OLD_EXCEL) else suffix_of(path)
    if suffix == ".xls" and not start.startswith(_OLD_EXCEL):
        suffix = ".tsv"  # Many programs call their text files so.
    for suffixes, (what, remedy) in _FOREIGN.items():
        if suffix in suffixes.split():
            raise InputError(f"{path} is {what} ({suffix}), which is not read; {remedy}")
    kind = _KINDS.get(suffix, "text")
    if path.suffix.lower() in COMPRESSIONS and kind not in ("text", "matrix"):
        raise InputError(
            f"{path} is a {suffix} file compressed with {COMPRESSIONS[path.suffix.lower()]}, "
            "which cannot be read in parts; unpack it first"
        )
    return next((_KINDS[to] for sign, to in _SIGNATURES.items() if start.startswith(sign)), kind)
