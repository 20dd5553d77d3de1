import re
import subprocess
import sys
from pathlib import Path

import pytest

import knockdag as kd

PACKAGE = Path(kd.__file__).parent
# A package may import only from those on earlier lines.
LAYERS = [
    {"_core"},
    {"support"},
    {"screen", "graphs"},
    {"systems", "changes", "contrasts"},
    {"readers"},
    {"effects"},
    {"results", "diagnostics"},
    {"learners", "outputs"},
    {"theory"},
    {"cli"},
]
LAYER_OF = {name: number for number, names in enumerate(LAYERS) for name in names}


@pytest.mark.parametrize("package", sorted(LAYER_OF.keys() - {"_core"}))
def test_imports_run_one_way(package):
    source = "\n".join(path.read_text("utf-8") for path in (PACKAGE / package).rglob("*.py"))
    imported = set(re.findall(r"^from knockdag(?:\.| import )([a-z_]+)", source, re.MULTILINE))
    imported -= {package, "__version__"}
    assert {name for name in imported if LAYER_OF[name] >= LAYER_OF[package]} == set()


def test_no_two_types_of_the_core_share_a_name():
    """The linker would merge their methods without a word, and the core would crash."""
    names = []
    for path in (Path(__file__).parents[1] / "cpp").rglob("*.hpp"):
        source = path.read_text("utf-8")
        space = re.findall(r"^namespace (\S+)", source, re.MULTILINE)[:1]
        found = re.findall(r"^(?:struct|class) (\w+)[^;]*?\{", source, re.MULTILINE)
        names += [(*space, name) for name in set(found)]
    assert len(names) > 50
    assert [name for name in names if names.count(name) > 1] == []


def test_every_public_name_is_in_the_reference():
    reference = (Path(__file__).parents[1] / "docs" / "api.md").read_text("utf-8")
    for module in (kd, kd.systems, kd.theory, kd.outputs):
        assert [n for n in module.__all__ if not re.search(rf"`(kd\.)?{n}\b", reference)] == []


def test_importing_loads_nothing_heavy():
    heavy = "{'causaldag', 'matplotlib', 'networkx', 'numpy', 'pandas', 'scipy'}"
    code = f"import sys, knockdag.cli; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
