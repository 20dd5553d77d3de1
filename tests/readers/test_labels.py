import contextlib
import csv
import re

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from knockdag import InputError, Regime
from knockdag.readers.labels import LabelParser, label_of
from knockdag.readers.options import Reading

GENES = ["A", "B", "KLF1", "MAP2K6", "ZAP70", "HLA-F", "NA", "ir_1", "vis_1", "CD4+", "p44/42"]
LIBRARY = {"ABC-1": "ABC-1", "ABC-7": "ABC-7", "A-1": "A", "g7": "LCK", "B": "KLF1"}
LIBRARY |= {"n1": "Non-Targeting", "pair": "A+LCK"}


def parse(*labels, variables=GENES, library=None, **options):
    return LabelParser(variables, Reading(**options), library).parse(labels)


@pytest.mark.parametrize(
    ("label", "meaning"),
    [
        ("A+B", "AB"),
        ("b + a", "AB"),
        ("A,B", "AB"),
        ("A; B", "AB"),
        ("A+ctrl", "A"),
        ("ctrl+A", "A"),
        ("A+A", "A"),
        ("{'B', 'A'}", "AB"),
        ("frozenset({'A'})", "A"),
        ("['A' 'B']", "AB"),
        ("('A',)", "A"),
        ('c("A", "B")', "AB"),
        ("[np.str_('A'), 'ZAP70_1']", ["A", "ZAP70"]),
        ("{'A': np.float64(0.5), 'B': None}", {"A": 0.5, "B": None}),
        ("ZAP70-1|ATF4-1", ["ZAP70", "ATF4"]),
        ("KLF1_+_1001.23-P1P2|LCK_-_1002.23-P1", ["KLF1", "LCK"]),
        ("set()", ""),
        ("[]", ""),
        ("Ctrl+ctrl", ""),
        ("non-targeting_00020", ""),
        ("NegCtrl10_NegCtrl0", ""),
        ("KLF1_MAP2K6", ["KLF1", "MAP2K6"]),
        ("NegCtrl0_KLF1", ["KLF1"]),
        ("ZAP70_1", ["ZAP70"]),
        ("ZAP70g2+sgKLF1-3", ["ZAP70", "KLF1"]),
        ("hla-f", ["HLA-F"]),
        ("HLA-F-2", ["HLA-F"]),
        ("NA", ["NA"]),
        ("ir_1_vis_1", ["ir_1", "vis_1"]),
        ("CD4++A", ["CD4+", "A"]),
        ("p44/42", ["p44/42"]),
        ("A=0+B=-1.5", {"A": 0.0, "B": -1.5}),
        ("A:Inhibit+B_OE", {"A": "inhibit", "B": "oe"}),
        ("do(A, B)", "AB"),
        ("ZAP70#2", ["ZAP70"]),
        ("KO-ZAP70", {"ZAP70": "ko"}),
        ("ZAP70_KO_2", {"ZAP70": "ko"}),
        ("ZAP70-/-", {"ZAP70": "-/-"}),
        ("ΔZAP70", {"ZAP70": "δ"}),
        ("IFNGR1g2", ["IFNGR1"]),
        ("NKX2-1", ["NKX2-1"]),
        ("Atg5", ["Atg5"]),
        ("Drug (XY-1, Z)", ["Drug (XY-1, Z)"]),
        ("ZAP70-AS1", ["ZAP70-AS1"]),
        ("chr11:205-210_4_+", ["chr11:205-210_4_+"]),
    ],
)
def test_a_label_alone(label, meaning):
    assert parse(label) == [Regime(meaning if isinstance(meaning, dict) else list(meaning))]


@pytest.mark.parametrize("label", ["gKLF1_1", "KLF1+", "KLF1*", "KLF1@2h"])
def test_a_variable_with_an_unknown_affix_is_not_an_unmeasured_target(label):
    with pytest.raises(InputError, match="holds the variable 'KLF1'"):
        parse(label)


def test_ctrl_beside_a_target_is_no_target_whatever_the_control_is_called():
    found = parse("NT", "A+ctrl", "ctrl+LCK", control="NT")
    assert found == [Regime(), Regime(["A"]), Regime(["LCK"])]


def test_labels_show_how_the_others_are_built():
    assert parse("ZAP70_1", "LCK_1", "lck_2")[1:] == [Regime(["LCK"])] * 2
    assert parse("LCK", "KLF1_LCK")[1] == Regime(["KLF1", "LCK"])
    assert parse("LPS", "LPS_2H")[1] == Regime(["LPS_2H"])
    assert parse("drug_1", "drug_2") == [Regime(["drug_1"]), Regime(["drug_2"])]


def test_an_empty_label_is_never_a_control():
    assert parse("", "unassigned", "N/A", "junk7", unassigned="junk*") == [None] * 4


@pytest.mark.parametrize(
    ("labels", "variables", "options", "remedy", "meaning"),
    [
        (["KLF1_LCK"], GENES, {}, {"separator": "_"}, ["KLF1", "LCK"]),
        (["lib_KLF1_2"], GENES, {}, {"pattern": "lib_{target}_{guide}"}, ["KLF1"]),
        (["HLA.F"], ["HLA-F"], {}, {"aliases": {"HLA.F": "HLA-F"}}, ["HLA-F"]),
        (["8-Mar"], GENES, {}, {"aliases": {"8-Mar": "MARCH8"}}, ["MARCH8"]),
        (["\x1b[32mctrl"], GENES, {}, {"aliases": {"\x1b[32mctrl": "ctrl"}}, []),
        (["A-B"], GENES, {}, {"separator": "-"}, ["A", "B"]),
        (["NA"], ["A"], {}, {"aliases": {"NA": "NA"}}, ["NA"]),
        (["ATF4;LCK"], GENES, {}, {"separator": ";"}, ["ATF4", "LCK"]),
        (["KLF1-1_LCK-2"], GENES, {}, {"separator": "_"}, ["KLF1", "LCK"]),
        (["ATF4_LCK", "A_B"], GENES, {}, {"separator": "_"}, ["ATF4", "LCK"]),
        (["ATF4_LCK", "ATF4"], GENES, {}, {"separator": "_"}, ["ATF4", "LCK"]),
        (["shLuc", "shA"], GENES, {}, {"control": "shLuc"}, []),
        (["sgNeg1"], GENES, {}, {"control": "sgNeg"}, []),
        (["sgScramble"], GENES, {}, {"control": "sgScramble"}, []),
        (["sgLacZ_1"], GENES, {}, {"control": "sgLacZ"}, []),
        (["ABC-1", "ABC-7", "A-1"], GENES, {}, {"library": LIBRARY}, ["ABC-1"]),
        (["NT5E_1", "NT_1"], GENES, {"control": "NT*"}, {"control": "NT"}, ["NT5E"]),
        (["GFP"], GENES, {}, {"control": "GFP"}, []),
        (["GFP"], GENES, {}, {"aliases": {"GFP": "ctrl"}}, []),
        (["WT"], GENES, {}, {"control": "WT"}, []),
        (["NTC"], GENES, {"control": "ctrl"}, {"control": ["ctrl", "NTC"]}, []),
        (["WT1"], GENES, {"control": "WT"}, {"aliases": {"WT1": "WT1"}}, ["WT1"]),
        (["ctrl"], ["CTRL"], {}, {"control": "ctrl"}, []),
        (["A+B"], ["A", "B", "A+B"], {}, {"aliases": {"A+B": ["A", "B"]}}, ["A", "B"]),
        (["A_B", "A_C"], ["A", "B", "C", "A_B"], {}, {"aliases": {"A_B": "A_B"}}, ["A_B"]),
        (["1_2"], ["1", "2"], {}, {"pattern": "{target}_{guide}"}, ["1"]),
    ],
)
def test_a_doubtful_label_is_named_with_the_option_that_settles_it(
    labels, variables, options, remedy, meaning
):
    with pytest.raises(InputError, match=f"{re.escape(repr(labels[0]))}.*{next(iter(remedy))}="):
        parse(*labels, variables=variables, **options)
    assert parse(*labels, variables=variables, **options | remedy)[0] == Regime(meaning)


@pytest.mark.parametrize(
    "label", ["Negative", "no_guide", "QC fail", "lowQuality", "Not assigned", "scrambled2", "7"]
)
def test_a_cell_without_a_call_is_not_a_node(label):
    with pytest.raises(InputError, match="unassigned="):
        parse("A", label)
    assert parse(label, "excluded", unassigned=label) == [None, None]


def test_genes_that_resemble_such_words_are_nodes():
    genes = ["NONO", "NT5E", "SCRIB", "LUC7L", "NOTCH1", "UNC5B", "EVI2A", "WT1", "NEGR1", "BAD"]
    genes += ["SHH", "SIN3A", "SGO1", "SHC1", "lacZ"]
    assert parse(*genes) == [Regime([gene]) for gene in genes]


def test_members_of_a_family_are_not_guides():
    found = parse("A-1", "A-2", "NKX2-1", "NKX2-5", "NKX2-5-1", "XY-2", variables=["A", "XY-1"])
    assert found[2:] == [Regime([name]) for name in ("NKX2-1", "NKX2-5", "NKX2-5", "XY-2")]


def test_a_library_leaves_nothing_to_guess():
    found = parse("B", "g7|A-1", "n1", "pair", frozenset(["g7", "n1"]), library=LIBRARY)
    assert found == list(map(Regime, [["KLF1"], ["LCK", "A"], [], ["A", "LCK"], ["LCK"]]))
    with pytest.raises(InputError, match="'A-2' is not in the library"):
        parse("A-2", library=LIBRARY)


@pytest.mark.parametrize("kind", [frozenset, tuple, lambda names: str(list(names))])
def test_members_of_a_list_follow_the_rules_for_labels(kind):
    calls = kind(["A_1", "LCK_2"]), kind([]), kind(["NTC_1"])
    assert parse(*calls) == [Regime(["A", "LCK"]), None, Regime()]
    assert parse(*calls[:2], None, control="")[1:] == [Regime(), Regime()]
    assert parse(kind(["A"]), kind([]))[1] == Regime()
    with pytest.raises(InputError, match="without a guide could be controls"):
        parse(*calls[:2])


@pytest.mark.parametrize("options", [{}, {"pattern": "{target}_*", "separator": "|"}])
def test_a_strand_is_not_a_separator(options):
    labels = "non-targeting_1|non-targeting_2", "A_+_11.23-P1|A_-_12.23-P1", "LCK_+_3.23|B_+_4.23"
    assert parse(*labels, **options) == [Regime(), Regime(["A"]), Regime(["LCK", "B"])]


def test_letter_case_matters_only_between_variables():
    assert parse("ab", "AB", variables=["ab", "AB"]) == [Regime(["ab"]), Regime(["AB"])]
    with pytest.raises(InputError, match="'Ab' could be any of 'ab', 'AB'"):
        parse("Ab", variables=["ab", "AB"])
    assert parse("CTRL", "ctrl", variables=["CTRL"], control="ctrl") == [Regime(["CTRL"]), Regime()]


def test_a_wildcard_control_does_not_swallow_a_target():
    labels = "safe3_KLF1", "safe3+LCK", "safe3_safe4"
    assert parse(*labels, control="safe*") == [Regime(["KLF1"]), Regime(["LCK"]), Regime()]
    labels = "NT-1", "NT-1|A-2", "NT-2_A-1", "NT-1;A-1", "NT5E_1"
    found = parse(*labels, variables=["A", "NT5E"], control="NT*")
    assert found == [Regime(), *[Regime(["A"])] * 3, Regime(["NT5E"])]
    assert parse("A_scrambled", control="*_scrambled") == [Regime()]


def test_guides_can_be_kept_apart():
    first, second, control = parse("A_1", "A_2", "ctrl_1", guides="separate")
    assert first.targets == second.targets == {"A"}
    assert first != second
    assert control == Regime()


def test_two_values_for_one_node_are_refused():
    with pytest.raises(InputError, match="sets 'A' to"):
        parse("A=0+A=1")


names = st.lists(
    st.from_regex(r"[A-Z][A-Za-z]{2}[0-9](-[A-Z]|_x|\+|/4)?", fullmatch=True),
    min_size=2,
    max_size=5,
    unique_by=lambda name: name[:4].casefold(),
)
values = st.none() | st.floats(allow_nan=False, allow_infinity=False)
values |= st.sampled_from(["ko", "0.5", "guide 2", "4. cd3cd28 g0076"])
spellings = st.sampled_from([{}, {"separator": "_"}, {"pattern": "lib_{target}_{guide}"}])


@settings(max_examples=100, derandomize=True, deadline=None, phases=[Phase.generate])
@given(names, st.data(), spellings)
def test_a_written_label_reads_back_as_its_regime(nodes, data, options):
    regime = Regime(data.draw(st.dictionaries(st.sampled_from([*nodes, "LCK"]), values)))
    seen = "lib_LCK_1" if "pattern" in options else "LCK"
    assert parse(label_of(regime), seen, variables=nodes, **options)[0] == regime


pieces = st.sampled_from([*GENES, *"+_-:=, 1g*", "ctrl", "sg", "ko", "x", "é", "ß", "\0"])
labels = st.lists(st.lists(pieces, max_size=7).map("".join) | st.text(max_size=6), max_size=4)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(labels, spellings)
def test_any_text_is_read_in_any_order_or_refused(labels, options):
    with contextlib.suppress(InputError):
        regimes = parse(*labels, **options)
        assert parse(*labels[::-1], **options) == regimes[::-1]


def test_the_labels_of_norman(shared_data):
    with (shared_data / "labels" / "norman_optimal_umap_layout.csv").open() as file:
        labels = [row[0] for row in csv.reader(file)][1:]
    expected = [Regime([p for p in label.split("_") if "NegCtrl" not in p]) for label in labels]
    genes = sorted(set().union(*expected))
    assert parse(*labels, variables=genes) == expected
    assert parse(*labels, variables=genes[::2], separator="_", control="NegCtrl*") == expected


@pytest.mark.parametrize(
    ("dataset", "options"),
    [
        ("PapalexiSatija2021_eccite_RNA", {}),
        ("DatlingerBock2017", {"pattern": "Tcrlibrary_{target}_{guide}"}),
        ("ShifrutMarson2018", {"pattern": "ES.sg*.{target}", "control": ["control", "*NonT*"]}),
        ("DixitRegev2016", {"pattern": "p_sg{target}_{guide}", "control": ["control", "p_INT*"]}),
        ("TianKampmann2019_iPSC", {"separator": "_"}),
        ("FrangiehIzar2021_RNA", {}),
    ],
)
def test_the_labels_of_published_screens_give_gene_symbols(shared_data, dataset, options):
    with (shared_data / "labels" / "scperturb_SuppTab4.csv").open() as file:
        labels = [row["perturbation"] for row in csv.DictReader(file) if row["dataset"] == dataset]
    regimes = parse(*labels, variables=["ACTB"], **options)
    assert Regime() in regimes
    for label, regime in zip(labels, regimes, strict=True):
        assert regime or re.search("control|NonTarget|INTERGENIC", label)
        for gene in regime:
            assert gene in label
            assert re.fullmatch(r"[A-Z][A-Z0-9.\-]*(orf\d+)?", gene)
