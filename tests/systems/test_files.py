import contextlib
import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knockdag import InputError, load_model

WEIGHTS = {("NA", "lac Z"): 0.5, ("lac Z", "007"): -1.25}
NETWORK = {
    "nodes": ["b", "a"],
    "arcs": [["a", "b"]],
    "cpds": {
        "a": {"coefficients": {"(Intercept)": [1]}, "variance": [4], "parents": []},
        "b": {"coefficients": {"(Intercept)": [0.5], "a": [-2]}, "variance": [9], "parents": ["a"]},
    },
}
fuzz = settings(max_examples=150, deadline=None, derandomize=True, database=None)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")

    def write_and_load(content, name="model.csv", **options):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_model(folder / name, **options)

    return write_and_load


@pytest.mark.parametrize(
    "text",
    [
        "source,target,weight\nNA,lac Z,0.5\nlac Z,007,-1.25\n",
        "\ufeffMy model;;\r\n\r\nSource;Target;Weight\r\nNA;lac Z;0,5\r\n;;\r\nlac Z ; 007;-1,25",
        "weight\tto\tfrom\tnote\n.5\tlac Z\tNA\t\n−1.25\t007\tlac Z\tsure\n",
        '# source target weight\nNA  "lac Z" 5e-1\n# a remark\n"lac Z" 007 -1.25\n',
    ],
)
def test_an_arc_list_as_people_save_it(load, text):
    assert load(text).arc_weights == WEIGHTS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_an_arc_list_in_the_encodings_of_a_screen(load, encoding):
    assert load("source,target\ncafé,b\n".encode(encoding)).arcs == {("café", "b")}


def test_weights_with_thousands_separators(load):
    assert load("source;target;weight\na;b;1.200,5\n").arc_weights == {("a", "b"): 1200.5}


def test_json(load):
    model = load(json.dumps(NETWORK), "model.json")
    assert (model.nodes, model.arc_weights) == (("b", "a"), {("a", "b"): -2})
    assert (list(model.means()), list(model.noise_sd)) == ([-1.5, 1], [3, 2])


def test_a_structure_gets_seeded_weights_and_its_listed_nodes(tmp_path):
    path = tmp_path / "net.edges.csv"
    path.write_text("source,target\na,A\n")
    (tmp_path / "net.nodes.csv").write_text("node,intercept\nlone,3\nA,0\na,0\n")
    model = load_model(path)
    assert (model.nodes, model.arcs, model.means()[0]) == (("lone", "A", "a"), {("a", "A")}, 3)
    assert model.arc_weights == load_model(path).arc_weights != load_model(path, seed=1).arc_weights
    path.write_text("source,target\na,b\n")
    with pytest.raises(InputError, match=r"net.nodes.csv: net.edges.csv has arcs at 'b'"):
        load_model(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("a,b,1\n", "no header"),
        ("source,target\n", "no arcs"),
        ("source,target,weight\na,b,high\n", "line 2 has the weight 'high'"),
        ("source,target,weight\na,b,1\nb,c\n", "line 3 has no weight"),
        ("source,target,weight\na,b,0,5\n", "line 2 has more cells"),
        ("source;target;weight\na;b;1,250\n", "'1,250' could be a decimal or a whole number"),
        ("source,target,weight\na,b,1\na,b,2\n", "line 3 gives 'a' -> 'b' a second weight"),
        ("source,target,beta\na,b,1\n", "'beta' holds numbers"),
        ("source,target\na,b\nb,a\n", "cycle"),
        ("source,target\na,a\n", "line 2 has an arc from 'a' to itself"),
        ("source,target\na,lacZ\nLacZ,c\n", "'LacZ' and 'lacZ' are almost the same"),
        (b"source,target\n\0\1\2\3,b\n", "not plain text"),
        ('{"cpds": {', "not valid JSON"),
        ('{"a":' * 100_000, "not valid JSON"),
        ('{"cpds": {"a": 1, "a": 2}}', "'a' stands twice"),
        (json.dumps({**NETWORK, "arcs": []}), '"arcs" and the coefficients differ'),
        (json.dumps({**NETWORK, "nodes": ["a"]}), "differ in 'b'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_named_with_its_fault(load, content, message):
    with pytest.raises(InputError, match=f"model.csv: .*{message}"):
        load(content)


@pytest.mark.parametrize(
    ("name", "nnodes", "narcs"),
    [("ecoli70.json", 46, 70), ("magic-niab.json", 44, 66), ("andes.edges.csv", 223, 338)],
)
def test_published_networks(shared_data, name, nnodes, narcs):
    model = load_model(shared_data / "networks" / name)
    assert (len(model.nodes), len(model.arcs)) == (nnodes, narcs)


PIECES = ["a", "b", "c", ",", ",", ";", "\n", "\n", "\r", '"', "1", "-0.5", "1e999", " ", "\0", "#"]


@fuzz
@given(
    st.sampled_from(["source,target,weight\n", "from;to\n", "", "{"]),
    st.lists(st.sampled_from(PIECES)).map("".join)
    | st.binary().map(lambda raw: raw.decode(errors="ignore")),
)
def test_any_text_gives_a_model_or_an_input_error(load, header, body):
    with contextlib.suppress(InputError):
        assert load(header + body).nodes


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from(["a", "b", ""]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=4,
)


@fuzz
@given(st.lists(st.integers(0, 5), min_size=1, max_size=5), JSON_VALUES)
def test_any_damage_to_json_gives_a_model_or_an_input_error(load, route, value):
    document = inner = copy.deepcopy(NETWORK)
    for step in route:
        if inner and isinstance(inner, dict | list):
            holder = inner
            key = list(holder if isinstance(holder, dict) else range(len(holder)))[
                step % len(holder)
            ]
            inner = holder[key]
    holder[key] = value
    with contextlib.suppress(InputError):
        assert set(load(json.dumps(document), "model.json").nodes) == {"a", "b"}


@fuzz
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False).filter(bool), min_size=1, max_size=4)
)
def test_weights_are_read_exactly(load, weights):
    lines = "".join(f"n{at},n{at + 1},{weight!r}\n" for at, weight in enumerate(weights))
    assert list(load(f"source,target,weight\n{lines}").arc_weights.values()) == weights
