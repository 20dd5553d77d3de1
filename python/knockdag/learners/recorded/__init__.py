"""Learn a graph from a recorded screen."""

from knockdag.learners.recorded.learner import learn

__all__ = ["learn"]
