"""Finds a task's answer in an agent's box, and removes it."""
