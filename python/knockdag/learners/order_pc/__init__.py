"""The PC algorithm when the causal order is known."""

from knockdag.learners.order_pc.learner import order_pc

__all__ = ["order_pc"]
