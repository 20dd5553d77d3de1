"""The definitions and theorems of the two papers, to check on a model of your own."""

from knockdag.theory.admissibility import (
    Implausibilities,
    all_dags,
    fit,
    implausibilities,
    is_admissible,
)
from knockdag.theory.augmentation import AugmentedModel, augment, hesslow
from knockdag.theory.equivalence import EquivalenceClass, equivalence_class, indistinguishable
from knockdag.theory.faithfulness import (
    Faithfulness,
    ci_faithfulness,
    ia_faithfulness,
    intervention_faithfulness,
)
from knockdag.theory.paths import (
    Cancellation,
    cancelling_paths,
    implied_correlations,
    path_coefficients,
    wright_paths,
)
from knockdag.theory.power import Significance, rows_needed, significance
from knockdag.theory.reversal import reverse_arc
from knockdag.theory.study import paper_study
from knockdag.theory.volumes import violation_volumes

__all__ = [
    "AugmentedModel",
    "Cancellation",
    "EquivalenceClass",
    "Faithfulness",
    "Implausibilities",
    "Significance",
    "all_dags",
    "augment",
    "cancelling_paths",
    "ci_faithfulness",
    "equivalence_class",
    "fit",
    "hesslow",
    "ia_faithfulness",
    "implausibilities",
    "implied_correlations",
    "indistinguishable",
    "intervention_faithfulness",
    "is_admissible",
    "paper_study",
    "path_coefficients",
    "reverse_arc",
    "rows_needed",
    "significance",
    "violation_volumes",
    "wright_paths",
]
