"""Agents: the closed box that one works in, its limits and its record. `run.py` runs one; `adapters/` lists them."""
