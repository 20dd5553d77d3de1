"""Run the examples of each page in order, in one namespace and one empty folder."""

import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]+)")


def examples(page):
    """Each Python block and `knockdag` command: its language, its first line's number, its text."""
    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        line, code = text.count("\n", 0, block.start(3)), textwrap.dedent(block[3])
        if block[2] == "python":
            yield "python", line, code
        elif block[2] == "sh":
            for command in code.replace("\\\n", " ").splitlines():
                if command.startswith("knockdag "):
                    yield "sh", line, command


def run_page(page):
    namespace = {"__name__": "__main__"}
    function = f'knockdag() {{ {shlex.quote(sys.executable)} -m knockdag "$@"; }}'
    for language, line, code in examples(page):
        if language == "python":
            exec(compile("\n" * line + code, page, "exec"), namespace)
        else:
            shell = ["bash", "-o", "pipefail", "-c", f"{function}\n{code}"]
            done = subprocess.run(shell, capture_output=True, text=True, timeout=300)
            assert done.returncode == 0, f"{code}\n{done.stderr}"


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


def name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=name)
def test_examples_run(page, empty_folder):
    run_page(page)


@pytest.mark.parametrize(
    ("block", "error"),
    [("python\nx / 0", ZeroDivisionError), ("sh\nknockdag nope", AssertionError)],
)
def test_a_broken_example_fails(block, error, empty_folder):
    page = empty_folder / "page.md"
    page.write_text(f"```python\nx = 1\n```\n\n```text\nnot run\n```\n\n```{block}\n```\n")
    with pytest.raises(error):
        run_page(page)


def test_links_lead_to_files():
    links = [
        (page, to) for page in PAGES for to in LINK.findall(BLOCK.sub("", page.read_text("utf-8")))
    ]
    assert [f"{name(page)}: {to}" for page, to in links if not (page.parent / to).exists()] == []
