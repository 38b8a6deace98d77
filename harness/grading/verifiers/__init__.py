"""The ways in which a task can be verified."""
