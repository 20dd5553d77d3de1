"""What a learner returns, and how it is scored."""

from knockdag.results.discovery import Discovery
from knockdag.results.pairs import OtherPairs, PairTable, Status

__all__ = ["Discovery", "OtherPairs", "PairTable", "Status"]
