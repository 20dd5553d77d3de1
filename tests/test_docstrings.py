import doctest
import importlib
import pkgutil

import pytest

import knockdag

MODULES = [
    module.name
    for module in pkgutil.walk_packages(knockdag.__path__, "knockdag.")
    if module.name.count("._") == 0
]


@pytest.mark.parametrize("package", sorted({name.split(".")[1] for name in MODULES}))
def test_examples_in_docstrings(package, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [name for name in MODULES if name.split(".")[1] == package]
    assert [name for name in names if doctest.testmod(importlib.import_module(name)).failed] == []
