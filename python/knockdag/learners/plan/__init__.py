"""The next batch of experiments, for a lab that runs them itself."""

from knockdag.learners.plan.planner import plan
from knockdag.learners.plan.proposals import Experiment, Plan

__all__ = ["Experiment", "Plan", "plan"]
