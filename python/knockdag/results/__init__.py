"""What a learner returns, and how it is scored."""

from knockdag.results.acyclic import DroppedArcsWarning
from knockdag.results.comparison import Comparison, compare
from knockdag.results.discovery import Discovery
from knockdag.results.pairs import OtherPairs, PairTable, Status

__all__ = [
    "Comparison",
    "Discovery",
    "DroppedArcsWarning",
    "OtherPairs",
    "PairTable",
    "Status",
    "compare",
]
