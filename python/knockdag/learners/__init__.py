"""The learners: each turns a system, a screen or a table into a Discovery."""
