"""Korb and Nyberg's Theorem 3 as a learner."""

from knockdag.learners.augmented.learner import augmented

__all__ = ["augmented"]
