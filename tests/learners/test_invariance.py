"""The same data in another form give the same graph, from every learner that reads a table."""

import numpy as np
import pytest

import knockdag as kd
from knockdag.systems import erdos_renyi
from tests.core.tasks import knockouts

MODEL = erdos_renyi(12, 20, seed=3)
SCREEN, TARGETS = knockouts(MODEL, 200)
MASK = np.array([[node in targets for node in MODEL.nodes] for targets in TARGETS])
SOFT = [np.asarray(table) for table in kd.theory.augment(MODEL, seed=0).sample(len(MASK), seed=0)]
ORDER = MODEL.order.tolist()

LEARNERS = {
    "learn": (SCREEN, MASK, lambda x, mask, order, nodes: kd.learn(x, mask, nodes=nodes)),
    "interventions": (
        SCREEN,
        MASK,
        lambda x, mask, order, nodes: kd.learn(x, mask, nodes=nodes, evidence="interventions"),
    ),
    "order_pc": (
        MODEL.sample(len(MASK), seed=0),
        MASK,
        lambda x, mask, order, nodes: kd.order_pc(x, order, nodes=nodes),
    ),
    "augmented": (
        SOFT[0],
        SOFT[1],
        lambda x, mask, order, nodes: kd.augmented(x, mask, nodes=nodes),
    ),
}


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


FORMS = {
    "near 1e150": lambda x: x * 1e150,
    "near 1e-150": lambda x: x * 1e-150,
    "mixed units": lambda x: x * 10.0 ** np.linspace(-150, 150, x.shape[1]),
    "negated": lambda x: x * (-1) ** np.arange(x.shape[1]),
    "mean 1e9": lambda x: x + 1e9,
    "float32": lambda x: x.astype(np.float32),
    "integers": lambda x: np.round(x * 1e6).astype(np.int64),
    "read-only": read_only,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "Fortran order": np.asfortranarray,
}


@pytest.fixture(scope="module", params=LEARNERS)
def case(request):
    values, mask, learner = LEARNERS[request.param]
    arcs = learner(values, mask, ORDER, MODEL.nodes).arcs
    assert len(arcs & MODEL.arcs) > 12
    return values, mask, learner, arcs


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_the_numbers_changes_nothing(case, form):
    values, mask, learner, arcs = case
    assert learner(FORMS[form](values), mask, ORDER, MODEL.nodes).arcs == arcs


@pytest.mark.parametrize("seed", range(3))
def test_names_and_the_order_of_rows_and_columns_change_nothing(case, seed):
    values, mask, learner, arcs = case
    rng = np.random.default_rng(seed)
    rows, columns = rng.permutation(len(values)), rng.permutation(12)
    name = [f"gene {number}" for number in rng.permutation(12)]
    found = learner(
        values[rows][:, columns],
        mask[rows][:, columns],
        [name[node] for node in ORDER],
        [name[node] for node in columns],
    )
    assert found.arcs == {(name[source], name[target]) for source, target in arcs}
