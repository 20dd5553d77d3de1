from collections.abc import Callable, Sequence
from typing import type_check_only

import numpy as np
from numpy.typing import ArrayLike, NDArray

@type_check_only
class _Bound(type): ...

class CycleError(ValueError): ...

class Digraph(metaclass=_Bound):
    def __init__(self, nnodes: int, sources: ArrayLike, targets: ArrayLike) -> None: ...
    def find_cycle(self) -> NDArray[np.int32]: ...
    def min_vertex_cuts(
        self, sources: ArrayLike, targets: ArrayLike, bound: int, threads: int
    ) -> list[list[int] | None]: ...
    def required_cardinality(self, threads: int) -> int: ...
    def robust_closure(self, k: int, threads: int) -> tuple: ...
    def robust_closure_size(self, k: int, harmless: float, threads: int) -> float: ...
    def strong_components(self) -> NDArray[np.int32]: ...
    def topological_order(self) -> NDArray[np.int32]: ...
    def transitive_reduction(self, threads: int) -> tuple: ...

class Contrasts(metaclass=_Bound):
    def __init__(self, nnodes: int) -> None: ...
    def cover(
        self,
        arcs: ArrayLike,
        pairs: ArrayLike,
        blind: ArrayLike,
        holdable: ArrayLike,
        bases: Sequence[Sequence[int]] | None,
        most_held: int,
        threads: int,
    ) -> list: ...
    def judge(
        self, known: ArrayLike, forbidden: ArrayLike, thresholds: Sequence[float]
    ) -> tuple: ...
    def moved_blind_node(self, level: float) -> NDArray[np.uint8]: ...
    def plainest(self) -> NDArray[np.int32]: ...
    def put(
        self,
        numbers: Sequence[int],
        sources: ArrayLike,
        targeted: Sequence[Sequence[int]],
        rows: Sequence[float],
        nonlinear: ArrayLike,
        difference: ArrayLike,
        error: ArrayLike | None,
        z: ArrayLike,
        shape_z: ArrayLike | None,
        thresholds: Sequence[float],
        least: float,
        threads: int,
    ) -> None: ...
    def replay_published(
        self, holdable: ArrayLike, most_held: int, hold_parents: bool, thresholds: Sequence[float]
    ) -> tuple: ...
    def responses(self, numbers: ArrayLike, targets: ArrayLike) -> tuple: ...

class Equations(metaclass=_Bound):
    def __init__(
        self,
        first_term: ArrayLike,
        parents: ArrayLike,
        weights: ArrayLike,
        mechanisms: ArrayLike,
        order: ArrayLike,
    ) -> None: ...
    def means(
        self, first: ArrayLike, targets: ArrayLike, mechanisms: ArrayLike, threads: int
    ) -> tuple[NDArray[np.float64], bool]: ...
    def sample(
        self,
        rows: int,
        targets: ArrayLike,
        mechanisms: ArrayLike,
        given: dict,
        seed: int,
        threads: int,
    ) -> tuple[NDArray[np.float64], bool]: ...

class MeansModel(metaclass=_Bound):
    def __init__(
        self,
        observed: ArrayLike,
        unread: tuple[ArrayLike, ArrayLike],
        order: ArrayLike,
        parents: tuple[ArrayLike, ArrayLike],
        effects: ArrayLike,
        own_units: tuple[ArrayLike, ArrayLike],
        shifts: ArrayLike,
    ) -> None: ...
    def sweep(
        self,
        order: ArrayLike,
        precision: tuple[ArrayLike, ArrayLike],
        precision_values: ArrayLike,
        shared: ArrayLike,
        sampling: ArrayLike,
        run_effect: ArrayLike,
        lack_of_fit: float,
        slab: ArrayLike,
        base_odds: ArrayLike,
        pairs: tuple[ArrayLike, ArrayLike],
        pair_priors: ArrayLike,
        reverse: ArrayLike,
        own_units: tuple[ArrayLike, ArrayLike],
        shift_priors: ArrayLike,
        silent_odds: ArrayLike,
        off_target_odds: ArrayLike,
        hit_size: float,
        proxy_odds: ArrayLike,
        background: ArrayLike,
        siblings: ArrayLike,
        depth_weights: ArrayLike,
    ) -> dict[str, np.ndarray]: ...
    def drop(self, sources: ArrayLike, targets: ArrayLike) -> None: ...
    def tables(self) -> dict[str, np.ndarray]: ...

def compare_exact(
    means: ArrayLike, units: ArrayLike, pairs: Sequence[ArrayLike], threads: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
def compare_histograms(counts: ArrayLike, samples: ArrayLike) -> NDArray[np.float64]: ...
def compare_ranks(
    columns: ArrayLike, group_bounds: ArrayLike, pairs: Sequence[ArrayLike], threads: int
) -> NDArray[np.float64]: ...
def compare_summaries(
    moments: Sequence[ArrayLike],
    pairs: Sequence[ArrayLike],
    student: bool,
    noise: tuple[ArrayLike, ArrayLike] | None,
    threads: int,
) -> list[NDArray[np.float64]]: ...
def conditional_dependence(
    codes: ArrayLike,
    rows: ArrayLike,
    bounds: ArrayLike,
    target: int,
    candidates: ArrayLike,
    width: int,
) -> NDArray[np.float64]: ...
def isolated_pairs(
    nnodes: int,
    routes: ArrayLike,
    pairs: ArrayLike,
    sources: ArrayLike,
    held_in: ArrayLike,
    held_nodes: ArrayLike,
    threads: int,
) -> tuple: ...
def order_pc_by_asking(
    nnodes: int,
    max_size: int,
    independent: Callable[[int, int, list[int]], bool],
    progress: Callable[[int], None],
) -> dict: ...
def order_pc_by_fisher(
    correlations: ArrayLike, critical: ArrayLike, threads: int, progress: Callable[[int], None]
) -> dict: ...
def regress_groups(
    correlations: ArrayLike, targets: ArrayLike, sizes: ArrayLike, members: ArrayLike
) -> tuple: ...
def sample_tables(
    order: ArrayLike,
    sizes: ArrayLike,
    parents: Sequence[ArrayLike],
    cumulative: ArrayLike,
    fixed: ArrayLike,
    rows: int,
    seed: int,
) -> NDArray[np.uint8]: ...
def has_duplicates(indices: ArrayLike, starts: ArrayLike, columns: int) -> bool: ...
def survey_columns(
    matrix: Sequence[ArrayLike], kept: ArrayLike, bin_of_column: ArrayLike, bins: int, threads: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
def count_distinct(
    values: NDArray[np.generic], kept: ArrayLike, columns: ArrayLike, most: int
) -> tuple[NDArray[np.float64], NDArray[np.int64], NDArray[np.uint8]]: ...
def add_power_sums(
    pieces: Sequence[Sequence[object]],
    scaled: ArrayLike,
    origin: ArrayLike,
    out: NDArray[np.float64],
    threads: int,
) -> None: ...
def pooled_squares(
    squares: Sequence[ArrayLike], left_out: tuple[ArrayLike, ArrayLike]
) -> NDArray[np.float64]: ...
def variance_ratios(squares: Sequence[ArrayLike], parts: ArrayLike) -> NDArray[np.float32]: ...
def residual_rows(
    matrix: Sequence[ArrayLike],
    stored: int,
    columns: ArrayLike,
    levels: ArrayLike,
    strata: ArrayLike,
    adjustments: ArrayLike,
    adjustment_of_row: ArrayLike,
    by_column: ArrayLike,
    by_row: ArrayLike,
    single: bool,
) -> np.ndarray: ...
def fold_changes(
    controls: Sequence[ArrayLike], sources: Sequence[ArrayLike], is_count: ArrayLike
) -> NDArray[np.float64]: ...
def block_scatter(
    values: np.ndarray,
    groups: ArrayLike,
    ngroups: int,
    groups_of: tuple[ArrayLike, ArrayLike],
    candidates: tuple[ArrayLike, ArrayLike],
    threads: int,
) -> NDArray[np.float64]: ...
def propose_parents(
    scatter: ArrayLike, df: float, rank: ArrayLike, penalty: float, most: int, threads: int
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.float64]]: ...
def search_order(
    candidates: tuple[ArrayLike, ArrayLike],
    total: ArrayLike,
    df: ArrayLike,
    targeted: ArrayLike,
    targeted_df: ArrayLike,
    required: ArrayLike,
    means: ArrayLike,
    weights: ArrayLike,
    own_units: tuple[ArrayLike, ArrayLike],
    penalty: float,
    edge_penalty: float,
    order: ArrayLike,
    earlier: ArrayLike,
    later: ArrayLike,
    costs: ArrayLike,
    turning: bool,
) -> tuple[
    NDArray[np.int32],
    NDArray[np.float64],
    NDArray[np.float64],
    NDArray[np.float64],
    NDArray[np.float64],
    bool,
]: ...
def normal_log_bayes(
    mean: ArrayLike, variance: ArrayLike, score: ArrayLike, information: ArrayLike
) -> NDArray[np.float64]: ...
def slab_log_bayes(
    slab: ArrayLike, score: ArrayLike, information: ArrayLike
) -> NDArray[np.float64]: ...
def logit_likelihood(
    places: ArrayLike, counts: ArrayLike, weights: ArrayLike
) -> tuple[float, NDArray[np.float32], NDArray[np.float64]]: ...
def run_network(features: ArrayLike, weights: ArrayLike) -> NDArray[np.float32]: ...
def search_block_order(
    features: ArrayLike,
    nodes: Sequence[tuple[int, int, int, bool, ArrayLike, ArrayLike, ArrayLike]],
    precedence: ArrayLike,
    start: ArrayLike,
    penalty: float,
    restarts: int,
    threads: int,
) -> tuple[NDArray[np.int32], NDArray[np.uint64]]: ...
def train_network(
    features: ArrayLike,
    response: ArrayLike,
    rows: ArrayLike,
    start: ArrayLike,
    steps: int,
    rate: float,
    decay: float,
    tails: float,
) -> NDArray[np.float32]: ...
def summarise_groups(
    values: ArrayLike, group_of_row: ArrayLike, groups: int, threads: int
) -> tuple[NDArray[np.float64], bool]: ...
def strongest_products(columns: ArrayLike, evidence: int, most_order: int) -> list[list[int]]: ...
def tally_cells(values: ArrayLike, marks: ArrayLike, discrete: ArrayLike) -> tuple: ...

AMPLE_ROWS: float
CERTAIN: float
NETWORK_UNITS: int
RANK_SCORES: int
