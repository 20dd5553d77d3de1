import pytest

from knockdag import InputError
from knockdag.readers.lists import read_arcs, read_names


@pytest.mark.parametrize(
    "text", ["A\nNA\n", "Panel 2\n\nGenes\nA\n NA\n", "gene;note\nA;x\nNA;\n", ",A,NA\nA,0,1\n"]
)
def test_names(text, tmp_path):
    (tmp_path / "list").write_text(text)
    assert read_names(tmp_path / "list") == ["A", "NA"]


@pytest.mark.parametrize(
    "text", ["A,B\n", "# mine\nA\tB\t\n", "Known arcs\nTarget;Source;why\nB;A;a paper\n"]
)
def test_arcs(text, tmp_path):
    (tmp_path / "list").write_text(text)
    assert read_arcs(tmp_path / "list") == [("A", "B")]


def test_a_third_column_needs_a_header(tmp_path):
    (tmp_path / "list").write_text("A,B\nA,C,0\n")
    with pytest.raises(InputError, match="line 2: this is not an arc"):
        read_arcs(tmp_path / "list")
