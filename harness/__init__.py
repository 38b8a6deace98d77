"""Grade coding agents the SWE-bench way."""

__version__ = "0.2.0"
